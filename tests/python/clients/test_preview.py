"""The contact sheet shows the very pixels that trainers get."""

import numpy as np
import pytest
from PIL import Image

import feedline
from support import picture, recipe, run, save_recipe

SIDE, GAP, CAPTION = 48, 8, 16
AUGMENT = [{"random_resized_crop": {"size": SIDE}}, "flip"]
NORMALIZE = {"normalize": {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.25, 0.3]}}
SHUFFLED = {"sampler": {"shuffle": True}}


@pytest.fixture
def preview(tmp_path, tree):
    """The sheet's cells, by row and column."""

    def draw(content, *flags, side=SIDE):
        path, sheet = save_recipe(tmp_path / "r.yaml", content), tmp_path / "sheet.png"
        done = run("preview", path, "--data", tree, "-o", sheet, "--size", side, *flags)
        assert done.returncode == 0, done.stderr
        pixels = np.asarray(Image.open(sheet))[GAP:, GAP:]
        grid = pixels.reshape(
            -1, side + CAPTION + GAP, pixels.shape[1] // (side + GAP), side + GAP, 3
        )
        return grid.swapaxes(1, 2)[:, :, :side, :side]

    return draw


def delivered(content, data, epoch=0, **options):
    """An epoch's pictures as height x width x channels, and their indices."""
    with feedline.Loader(content, data=data, fields=("images", "indices"), **options) as loader:
        loader.set_epoch(epoch)
        rows = [row for batch in loader for row in zip(*batch, strict=True)]
    return [image.transpose(1, 2, 0) for image, _ in rows], [index for _, index in rows]


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("dtype", "normalize", "levels_off"),
    [
        ("uint8", False, 0),
        ("float32", True, 0),
        ("float16", True, 0),
        ("bfloat16", False, 0),
        ("bfloat16", True, 1),  # its 8 bits cannot keep all normalized levels apart
    ],
)
def test_every_format_shows_the_trainers_pixels(
    preview, tree, layout, dtype, normalize, levels_off
):
    batch = {"size": 8, "layout": layout, "dtype": dtype}
    content = recipe(*AUGMENT, *[NORMALIZE] * normalize, batch=batch, **SHUFFLED)
    content["stages"].append("flatten")
    cells = preview(content, "--epoch", 2, "--start", 5, "--seed", 9)
    expected, _ = delivered(recipe(*AUGMENT, **SHUFFLED), tree, epoch=2, seed=9)
    assert cells.shape[:2] == (4, 6)
    difference = cells.reshape(24, SIDE, SIDE, 3).astype(int) - expected[5:29]
    assert np.abs(difference).max() <= levels_off


def test_grey_is_magnified_pixel_for_pixel(preview, tree):
    content = recipe(*AUGMENT)
    content["stages"][0] = {"decode": {"channels": 1}}
    expected = delivered(content, tree)[0][39].repeat(2, 0).repeat(2, 1).repeat(3, 2)
    cells = preview(content, "--start", 39, side=2 * SIDE)
    np.testing.assert_array_equal(cells, [[expected]])


@pytest.mark.parametrize("shuffle", [False, True])
def test_draws_follow_one_picture_through_the_epochs(preview, tree, shuffle):
    content = recipe(*AUGMENT, sampler={"shuffle": shuffle})
    cells = preview(content, "--epoch", 1, "--count", 40, "--draws", 3)
    epochs = [delivered(content, tree, epoch) for epoch in (1, 2, 3)]
    expected = [[images[order.index(i)] for images, order in epochs] for i in epochs[0][1]]
    np.testing.assert_array_equal(cells, expected)


def test_pictures_of_differing_sizes_are_reduced_to_fit(preview, tree):
    cells = preview(recipe(), "--count", 6, side=64).reshape(6, 64, 64, 3)
    for cell, image in zip(cells, delivered(recipe(), tree, batch_size=1)[0], strict=False):
        height, width = (int(side * 64 / max(image.shape) + 0.5) for side in image.shape[:2])
        expected = Image.fromarray(image).resize((width, height), Image.BILINEAR)
        top, left = (64 - height) // 2, (64 - width) // 2
        np.testing.assert_array_equal(cell[top : top + height, left : left + width], expected)


def test_refusals(tree, tmp_path):
    sheet = tmp_path / "sheet.png"
    for flags, status, words in [
        ([], 2, "-o sheet.png"),
        (["-o", tmp_path / "sheet.webp"], 2, "ends in .png, .jpg or .jpeg, not in '.webp'"),
        (["-o", sheet, "--captions", "path"], 2, "no field of text; did you mean 'paths'"),
        (["-o", sheet, "--start", 40], 2, "only 40 positions"),
        (["-o", sheet, "--size", 16384], 2, "megapixels"),
        (["-o", tmp_path / "absent/sheet.png", "--count", 1], 1, "No such file"),
    ]:
        done = run("preview", "imagenet-eval", "--data", tree, *flags)
        assert done.returncode == status
        assert words in done.stderr
    assert not any(tmp_path.iterdir())


def test_the_name_chooses_the_format(tree, tmp_path):
    def draw(name):
        done = run("preview", "imagenet-eval", "--data", tree, "--at", "s0-e0-p0-n2", "-o", name)
        return Image.open(name) if done.returncode == 0 else done.stderr

    sheets = [draw(tmp_path / name) for name in ("a.png", "b.c.JPG", "c.jpeg", "d")]
    assert [sheet.format for sheet in sheets] == ["PNG", "JPEG", "JPEG", "PNG"]
    assert np.abs(np.asarray(sheets[1], int) - np.asarray(sheets[0])).mean() < 4
    (tmp_path / "full.jpg").symlink_to("/dev/full")
    assert "No space left" in draw(tmp_path / "full.jpg")


@pytest.mark.parametrize("padding", ["largest", [420, 420]], ids=str)
def test_the_batchs_padding_is_cut_away(preview, padding):
    padded = preview(recipe(NORMALIZE, batch={"size": 4, "pad_to": padding}), "--count", 6)
    np.testing.assert_array_equal(padded, preview(recipe(), "--count", 6))


def test_paired_images_and_masks_stand_beside_the_image(tmp_path):
    rng, pictures = np.random.default_rng(0), {}
    for number, size in enumerate([(24, 18), (20, 24)]):
        large = picture(rng, 2 * size[0], 2 * size[1])
        own = {"small": picture(rng, *size), "large": large, "gray": large.convert("L")}
        own["labels"] = Image.fromarray(rng.integers(0, 3, size, np.uint8))
        for folder, image in own.items():
            (tmp_path / folder).mkdir(exist_ok=True)
            image.save(tmp_path / folder / f"{number}.png")
        pictures[number] = own
    fields = {
        "large": {"type": "image", "folder": "large", "mean": 0.5, "std": 0.5},
        "gray": {"type": "image", "folder": "gray", "channels": 1, "dtype": "uint8"},
        "regions": {"type": "mask", "folder": "labels"},
    }
    content = recipe(NORMALIZE, batch={"size": 2, "pad_to": "largest"}, source={"fields": fields})
    path = save_recipe(tmp_path / "r.yaml", content)
    done = run("preview", path, "--data", "small", "--size", SIDE, "-o", "s.png", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    sheet = np.asarray(Image.open(tmp_path / "s.png"))
    palette = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]])
    for number, own in pictures.items():
        small, large, gray, labels = map(np.asarray, own.values())
        doubled = [each.repeat(2, 0).repeat(2, 1) for each in (small, palette[labels])]
        for column, expected in enumerate([doubled[0], large, np.dstack([gray] * 3), doubled[1]]):
            height, width, _ = expected.shape
            top = GAP + number * (SIDE + CAPTION + GAP) + (SIDE - height) // 2
            left = GAP + column * (SIDE + GAP) + (SIDE - width) // 2
            np.testing.assert_array_equal(sheet[top : top + height, left : left + width], expected)
