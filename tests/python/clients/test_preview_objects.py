"""Boxes, names, instance masks and keypoints are drawn where the annotation puts them."""

import numpy as np
import pytest
from PIL import Image

from painted_objects import KEYPOINTS, save_coco
from support import recipe, run, save_recipe

GAP, TITLE, SIDE = 8, 16, 200
LEFT, RIGHT, MIDDLE, DARK = (0, 255, 128), (255, 128, 0), (255, 255, 255), (0, 0, 0)
GRAY = 90


def write_scene(folder, name="thing"):
    """A gray picture, 100 high and 80 wide, with one object; and a wider one without any."""
    images = []
    for number, (height, width) in enumerate([(100, 80), (60, 100)]):
        Image.new("RGB", (width, height), (GRAY,) * 3).save(folder / f"{number}.png")
        images.append(
            {"id": number, "file_name": f"{number}.png", "height": height, "width": width}
        )
    thing = {
        "id": 1,
        "image_id": 0,
        "category_id": 1,
        "bbox": [10, 30, 50, 60],
        "segmentation": [[15, 60, 35, 60, 35, 80, 15, 80]],
        "keypoints": [40.2, 40.2, 2, 50.2, 50.2, 2, 20.2, 50.2, 1],
    }
    return save_coco(folder, images, [thing], [{"id": 1, "name": name, "keypoints": KEYPOINTS}])


def draw(folder, *stages, name="thing", flags=(), **batch):
    """The first picture as the sheet shows it, at twice its size, and the whole sheet."""
    content = recipe(*stages, batch={"size": 2, "pad_to": "largest", **batch})
    path, sheet = save_recipe(folder / "r.yaml", content), folder / "sheet.png"
    data = write_scene(folder, name)
    done = run("preview", path, "--data", data, "-o", sheet, "--size", SIDE, *flags)
    assert done.returncode == 0, done.stderr
    pixels = np.asarray(Image.open(sheet))
    return pixels[GAP : GAP + 200, GAP + 20 : GAP + 180], pixels


def test_each_part_of_an_object_lies_where_it_was_annotated(tmp_path):
    picture, sheet = draw(tmp_path)
    color = picture[60, 20]
    assert (color != GRAY).any()
    box = np.zeros((200, 160), bool)
    box[60:180, 20:120] = True
    box[61:179, 21:119] = False
    assert (picture[box] == color).all()
    assert (picture[180:] == GRAY).all()
    assert (picture[60:, :20] == GRAY).all()
    assert (picture[60:, 120:] == GRAY).all()

    mask = np.zeros((200, 160), bool)
    mask[120:160, 30:70] = True
    changed = (picture != GRAY).any(2)
    np.testing.assert_array_equal(changed[110:179, 21:119], mask[110:179, 21:119])
    assert tuple(picture[140, 50]) == tuple((2 * GRAY + color.astype(int)) // 3)

    assert [tuple(picture[at]) for at in [(80, 80), (100, 100)]] == [MIDDLE, LEFT]
    assert [tuple(picture[100, x]) for x in (40, 43)] == [DARK, RIGHT]  # hidden, so a ring

    name = picture[46:60, 20:45]
    assert (name == color).all(2).mean() > 0.4
    assert name.max(2).min() < 100
    assert (sheet[GAP + 40 : GAP + 160, SIDE + 2 * GAP : 2 * SIDE + 2 * GAP] == GRAY).all()


def test_the_name_is_the_classs(tmp_path):
    differs = (draw(tmp_path)[0] != draw(tmp_path, name="other")[0]).any(2)
    assert differs[:60].any()
    assert not differs[60:].any()


def test_a_flip_shows_as_swapped_sides(tmp_path):
    picture, _ = draw(tmp_path, {"flip": {"p": 1}})
    assert tuple(picture[100, 59]) == RIGHT


def test_every_format_of_boxes_gives_the_same_sheet(tmp_path):
    expected = draw(tmp_path)[1]
    for box_format in ("xyxy", "xywh", "cxcywh"):
        for coordinates in ("pixels", "shares", "padded_shares"):
            options = {"box_format": box_format, "coordinates": coordinates, "pad_multiple": 32}
            np.testing.assert_array_equal(draw(tmp_path, **options)[1], expected, str(options))


@pytest.mark.parametrize("view", [0, 1])
def test_each_view_has_its_own_objects(tmp_path, view):
    branches = [[{"flip": {"p": 0}}], [{"flip": {"p": 1}}]]
    shown = draw(tmp_path, {"views": branches}, flags=("--view", view))[1]
    np.testing.assert_array_equal(shown, draw(tmp_path, *branches[view])[1])
