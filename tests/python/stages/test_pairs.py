"""Declared images and masks take the main image's geometry, also at a multiple of its size."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline
from replay import MEAN, NORMALIZE, STD, box_of, load, normalized
from support import drawn, epoch, explain, picture, recipe, run

SCALE, COUNT = 3, 12


def enlarged(array, scale=SCALE):
    """For arrays whose second and third axes are the height and the width."""
    return array.repeat(scale, 1).repeat(scale, 2)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """`small` has the images; `same` copies, `blocks` their pixels repeated, `large` others."""
    root, rng = tmp_path_factory.mktemp("pairs"), np.random.default_rng(0)
    for number in range(COUNT):
        height, width = rng.integers(50, 70, 2)
        image = picture(rng, height, width)
        blocks = image.resize((width * SCALE, height * SCALE), Image.NEAREST)
        large = picture(rng, height * SCALE, width * SCALE)
        files = {"small": image, "same": image, "blocks": blocks, "large": large}
        files |= {"labels": image.convert("L"), "label_blocks": blocks.convert("L")}
        for folder, content in files.items():
            (root / folder).mkdir(exist_ok=True)
            content.save(root / folder / f"{number:02}.png")
    return root


def pair(root, folder, kind="image", **options):
    rule = {"mask_labels": {"0-255": "0-255"}} if kind == "mask" else {}
    return {"type": kind, "folder": str(root / folder), **rule, **options}


def paired(fields, *stages, batch=None, **top):
    batch = {"size": 4, "layout": "nhwc", **(batch or {})}
    return recipe(*stages, batch=batch, source={"fields": fields}, **top)


def partner(root, folder, line):
    return Image.open(root / folder / line["path"].rpartition("/")[2])


def test_super_resolution_train_equals_pillow(root):
    field = f"source.fields.target={json.dumps(pair(root, 'large'))}"
    preset, fields = "super-resolution-train", ("images", "target")
    overrides = {"source.fields.target": pair(root, "large")}
    orientations = set()
    with feedline.Loader(
        preset, data=root / "small", overrides=overrides, fields=fields, batch_size=COUNT
    ) as loader:
        for number in range(4):
            (batch,) = loader
            lines = explain(
                preset, root / "small", "--set", field, "--epoch", number, "--count", COUNT
            )
            for image, target, line in zip(*batch, lines, strict=True):
                applied = tuple(notes["applied"] for notes in line["stages"] if notes.get("id"))
                orientations.add(applied)
                for ours, file, scale in (
                    (image, load(line), 1),
                    (target, partner(root, "large", line), SCALE),
                ):
                    top, left, height, width = np.multiply(
                        box_of(drawn(line, "random_crop")), scale
                    )
                    expected = file.crop((left, top, left + width, top + height))
                    moves = Image.FLIP_LEFT_RIGHT, Image.FLIP_TOP_BOTTOM, Image.ROTATE_270
                    for move, is_applied in zip(moves, applied, strict=True):
                        expected = expected.transpose(move) if is_applied else expected
                    np.testing.assert_array_equal(ours, normalized(expected, 0, 1))
    assert len(orientations) == 8
    assert batch[1].shape == (COUNT, 3, 48 * SCALE, 48 * SCALE)


WARP = {"rotate": 30, "scale": [0.8, 1.2], "perspective": 0.3, "lens": 0.2, "elastic": 3}


def test_pairs_take_all_geometry_and_no_color(root):
    geometry = [
        {"pad": {"padding": 5, "padding_mode": "reflect"}},
        {"grid_sample": {**WARP, "fill": [1, 2, 3]}},
        {"random_resized_crop": {"size": 30, "mode": ["nearest", "bicubic"]}},
        "flip",
        {"random_crop": {"size": 32, "padding": 4, "fill": 9}},
    ]
    colors = [{"color_jitter": {"hue": 0.3}}, {"gaussian_blur": 3}, "invert"]
    fields = {"clean": pair(root, "same"), "regions": pair(root, "labels", "mask")}
    content = paired(fields, *colors, *geometry, NORMALIZE, {"erase": {"p": 1}})
    images, clean, regions = epoch(content, root / "small", ("images", *fields))
    plain = paired({}, *geometry, NORMALIZE, mask_labels={"0-255": "0-255"})
    plain["source"] = {"masks": str(root / "labels")}
    expected, masks = epoch(plain, root / "small", ("images", "masks"))
    np.testing.assert_array_equal(clean, expected)
    np.testing.assert_array_equal(regions, masks)
    assert not np.array_equal(images, expected)


@pytest.mark.parametrize(
    ("stages", "batch"),
    [
        ([{"random_crop": {"size": [40, 72], "padding": 11, "fill": 7}}, "flip"], {}),
        ([{"pad": {"padding": [3, 9], "padding_mode": "symmetric"}}, {"center_crop": 55}], {}),
        ([{"pad": {"min_size": 70, "padding_mode": "edge"}}, {"flip": {"axis": "vertical"}}], {}),
        ([{"center_crop": 40}, {"grid_sample": {"translate": 0.3, "fill": 7}}], {}),
        (["flip"], {"pad_to": "largest", "pad_multiple": 8}),
        ([], {"pad_to": [70, 75]}),
    ],
)
def test_each_pixel_stands_for_one_block_of_a_larger_pair(root, stages, batch):
    fields = {
        "blocks": pair(root, "blocks"),
        "labels_1": pair(root, "labels", "mask", fill=200),
        "labels_3": pair(root, "label_blocks", "mask", fill=200),
    }
    content = paired(fields, *stages, batch={"size": 5, **batch})
    names = "images", *fields
    with feedline.Loader(content, data=root / "small", fields=names, last_batch="pad") as loader:
        for images, blocks, labels, label_blocks in loader:
            np.testing.assert_array_equal(blocks, enlarged(images))
            np.testing.assert_array_equal(label_blocks, enlarged(labels))
    assert (blocks[-1] == 0).all()
    assert (label_blocks[-1] == 200).all()


def test_a_larger_pair_is_resized_as_pillow_would(root):
    crop = {"random_resized_crop": {"size": [20, 24], "mode": "bicubic"}}
    content = paired({"large": pair(root, "large")}, crop, "flip")
    lines = explain(content, root / "small", "--count", COUNT)
    for ours, line in zip(epoch(content, root / "small", ["large"]), lines, strict=True):
        top, left, height, width = np.multiply(box_of(drawn(line, "random_resized_crop")), SCALE)
        expected = partner(root, "large", line).crop((left, top, left + width, top + height))
        expected = expected.resize((24 * SCALE, 20 * SCALE), Image.BICUBIC)
        expected = ImageOps.mirror(expected) if drawn(line, "flip")["applied"] else expected
        np.testing.assert_array_equal(ours, expected)


def test_a_larger_pair_is_warped_to_the_same_places(tmp_path):
    """Red and green say where a pixel came from, in sixths of the small image's pixels."""
    for folder, scale in ("small", 1), ("large", SCALE):
        places = (np.indices((40 * scale, 40 * scale)) + 0.5) * 6 / scale
        (tmp_path / folder).mkdir()
        image = Image.fromarray(np.dstack([*places, np.full_like(places[0], 255)]).astype(np.uint8))
        for number in range(8):
            image.save(tmp_path / folder / f"{number}.png")
    content = paired({"large": pair(tmp_path, "large")}, {"grid_sample": WARP})
    images, large = epoch(content, tmp_path / "small", ("images", "large"))
    centers = large[:, 1::SCALE, 1::SCALE].astype(int)
    inside = images[..., 2] == 255
    assert inside.mean() > 0.4
    errors = np.abs(centers - images)[inside]
    assert errors.max() <= 2
    assert errors.mean() < 0.4


def test_every_view_has_its_pairs(root):
    branches = [
        {"count": 2, "stages": [{"random_crop": 30}, "flip"]},
        {"stages": [{"random_crop": 9}]},
    ]
    content = paired({"blocks": pair(root, "blocks")}, {"views": branches})
    with feedline.Loader(content, data=root / "small", fields=("images", "blocks")) as loader:
        for views, blocks in loader:
            assert len(views) == 3
            for images, theirs in zip(views, blocks, strict=True):
                np.testing.assert_array_equal(theirs, enlarged(images))


def test_a_pair_has_its_bucket_at_its_scale(root):
    sampler = {"buckets": [[24, 32], [32, 24]], "group": 2}
    fields = {"large": pair(root, "large")}
    content = paired(fields, "resize_to_bucket", batch={"size": 2}, sampler=sampler)
    with feedline.Loader(content, data=root / "small", fields=("images", "large")) as loader:
        sizes = {(images.shape[1:3], large.shape[1:3]) for images, large in loader}
    assert sizes == {((24, 32), (72, 96)), ((32, 24), (96, 72))}


def test_the_pixel_cache_changes_no_pair(root):
    content = paired({"blocks": pair(root, "blocks")}, {"center_crop": 50}, {"random_crop": 20})
    content["cache"] = {"pixels": "8M"}
    with feedline.Loader(content, data=root / "small", fields=("images", "blocks")) as loader:
        for images, blocks in [*loader, *loader]:
            np.testing.assert_array_equal(blocks, enlarged(images))


def test_an_image_may_be_packed_in_its_own_way(root):
    fields = {
        "like": pair(root, "same"),
        "unit": pair(root, "same", std=1),
        "raw": pair(root, "same", dtype="uint8", fill=77),
        "gray": pair(root, "same", channels=1, mean=0.5, std=0.5, dtype="float16"),
    }
    crop = {"pad": {"min_size": 70, "fill": [10, 20, 30]}}
    content = paired(fields, crop, NORMALIZE, batch={"layout": "nchw"})
    images, like, unit, raw, gray = epoch(content, root / "small", ("images", *fields))
    file = Image.open(root / "same" / "00.png")

    def padded(image, fill):
        return ImageOps.expand(image, (0, 0, 70 - image.width, 70 - image.height), fill)

    np.testing.assert_array_equal(like, images)
    np.testing.assert_array_equal(like[0], normalized(padded(file, (10, 20, 30)), MEAN, STD))
    np.testing.assert_array_equal(unit[0], normalized(padded(file, (10, 20, 30)), 0, 1))
    np.testing.assert_array_equal(raw[0].transpose(1, 2, 0), padded(file, (77,) * 3))
    expected = normalized(padded(file.convert("L"), 0), 0.5, 0.5).astype(np.float16)
    np.testing.assert_array_equal(gray[0], expected)
    assert (raw.dtype, gray.dtype) == (np.uint8, np.float16)


def test_nearest_blends_no_colors(root):
    fields = {
        "map": pair(root, "labels", nearest=True),
        "regions": pair(root, "labels", "mask", fill=0),
    }
    content = paired(fields, {"resize": {"size": [33, 90]}}, {"grid_sample": {"rotate": 20}})
    colors, labels = epoch(content, root / "small", tuple(fields))
    np.testing.assert_array_equal(colors, np.stack([labels] * 3, -1))


def test_every_declared_field_may_be_a_pair(root):
    fields = {f"f{n}": pair(root, "blocks" if n % 2 else "same") for n in range(32)}
    content = paired(fields, {"random_crop": 8}, "flip", mask_labels={"0-255": "0-255"})
    content["source"]["masks"] = str(root / "labels")
    images, *others = epoch(content, root / "small", ("images", *fields))
    for number, other in enumerate(others):
        np.testing.assert_array_equal(other, enlarged(images) if number % 2 else images)


def test_a_wrong_size_is_a_bad_sample_that_says_both(tmp_path):
    sizes = [(20, 30), (40, 60), (41, 60), (40, 30), (40, 60), (5, 5)]
    for number, size in enumerate(sizes):
        for folder, (height, width) in ("small", (10, 15)), ("large", size):
            (tmp_path / folder).mkdir(exist_ok=True)
            Image.new("RGB", (width, height)).save(tmp_path / folder / f"{number}.png")
    content = paired({"large": pair(tmp_path, "large")})
    # A pair counts although it is not asked for, and the odd first one does not set the scale.
    assert list(epoch(content, tmp_path / "small", ["valid"])) == [0, 1, 0, 0, 1, 0]
    report = run("check", "-", "--data", tmp_path / "small", "--files", input=json.dumps(content))
    picture = "but the image is 10 high x 15 wide"
    assert f"large/2.png: it is 41 high x 60 wide, {picture}, of which" in report.stdout
    assert (
        f"large/0.png: it is 20 high x 30 wide, {picture}, and the field's scale is 4"
        in report.stdout
    )
    content = paired({"large": pair(tmp_path, "large", scale=2)})
    assert list(epoch(content, tmp_path / "small", ["valid"])) == [1, 0, 0, 0, 0, 0]


def test_swapped_folders_get_a_warning(root):
    content = paired({"small": pair(root, "small")}, {"center_crop": 8})
    with pytest.warns(feedline.DatasetWarning, match="make the smaller of the two the source"):
        feedline.Loader(content, data=root / "large").close()


@pytest.mark.parametrize(
    ("options", "stages", "message"),
    [
        ({}, [{"resize": {"size": [9, 9], "mode": "nearest"}}], "use mode nearest_exact"),
        ({}, [{"pad": {"min_size": 70, "padding_mode": "reflect"}}], "padding_mode symmetric"),
        ({"channels": 1}, [NORMALIZE], "its own mean and std"),
        ({"channels": 1, "mean": [0, 0, 0]}, [], "one for each of its channels"),
        ({"dtype": "uint8", "std": 1}, [], "uint8 cannot hold normalized values"),
        ({"missing": "none.png"}, [], "from 0 to 65535"),
        ({"mask_threshold": 1}, [], "a field of type image takes no `mask_threshold`"),
    ],
)
def test_what_cannot_work_is_refused(root, options, stages, message):
    content = paired({"large": pair(root, "large", **options)}, *stages)
    done = run("check", "-", "--data", root / "small", input=json.dumps(content))
    assert done.returncode != 0
    assert message in done.stderr


NEAREST = {"resize": {"size": [9, 9], "mode": "nearest"}}


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (NEAREST, "resize: the field 'large' is 3 times .* use mode nearest_exact"),
        ({"resize": {"size": [9, 9], "align_corners": True}}, "align_corners"),
        ({"random_resized_crop": {"size": 9, "mode": ["bicubic", "nearest"]}}, "nearest_exact"),
        ({"one_of": ["flip", NEAREST]}, "nearest_exact"),
        ({"views": ["flip", NEAREST]}, "nearest_exact"),
        ({"pad": {"padding": 3, "padding_mode": "reflect"}}, "pad: .* padding_mode symmetric"),
        ({"grid_sample": {"grid": "grid.npy"}}, "grid_sample: .* a grid has no points"),
        (
            {"grid_sample": {"p": 0.01, "padding_mode": "reflection", "align_corners": True}},
            "without align_corners",
        ),
    ],
    ids=str,
)
def test_a_stage_that_a_larger_pair_cannot_follow_is_refused_on_opening(
    root, stage, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    np.save("grid.npy", np.zeros((4, 4, 2)))
    content = paired({"large": pair(root, "large")}, {"center_crop": 20}, stage)
    with pytest.raises(feedline.Error, match=message):
        feedline.Loader(content, data=root / "small").close()


def test_such_a_stage_may_stay_if_it_is_never_applied(root):
    never = {"grid_sample": {"p": 0, "padding_mode": "reflection", "align_corners": True}}
    content = paired({"large": pair(root, "large")}, {"center_crop": 20}, never)
    assert epoch(content, root / "small", ["large"]).shape == (COUNT, 60, 60, 3)


def test_mixing_and_downscaling_are_refused(root):
    content = paired({"large": pair(root, "large")}, {"center_crop": 8}, "normalize")
    with pytest.raises(feedline.Error, match="cannot mix the field 'large'"):
        feedline.Loader({**content, "stages": [*content["stages"], "mix"]}, data=root / "small")
    with pytest.raises(feedline.Error, match=r"decode\.downscale moves"):
        feedline.Loader(content, data=root / "small", overrides={"decode.downscale": True})
