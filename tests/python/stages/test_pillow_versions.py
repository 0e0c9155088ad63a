"""A resize orders its two passes as Pillow 13 does, or with `pillow: 12` as Pillow 12 did."""

import numpy as np
import pytest
from PIL import Image

import feedline
from feedline import ops
from support import drawn, epoch, explain, picture, recipe, resize_in_two_passes

MODES = {mode: Image.Resampling[mode.upper()] for mode in ("bilinear", "bicubic", "lanczos")}

# A source size, an output size, and the versions that filter vertically first. Most lie on the edge
# of a rule. Pillow 13 itself is installed, so the tests check its column too.
ORDERS = [
    ((60, 40), (40, 30), ()),  # the height loses exactly twice as many pixels as the width
    ((61, 40), (40, 30), (13,)),
    ((41, 20), (40, 30), (13,)),  # the width grows
    ((39, 10), (40, 30), ()),  # the height grows too
    ((500, 375), (224, 224), ()),
    ((500, 333), (224, 224), (13,)),
    ((700, 7), (40, 30), (13,)),  # exactly 100 times as tall as wide
    ((701, 7), (40, 30), (12, 13)),
    ((1001, 10), (995, 4), (12,)),
    ((701, 7), (702, 30), ()),
]


def one_picture(folder, size, name="0.png"):
    (folder / "a").mkdir()
    picture(np.random.default_rng(0), *size).save(folder / "a" / name)
    return Image.open(folder / "a" / name)


def only_image(content, data, **options):
    [image] = epoch(content, data, **options)
    return image.transpose(1, 2, 0)


def expected_resize(image, size, mode, vertical_first):
    """Also makes sure that the other order would be noticed."""
    expected = resize_in_two_passes(image, size, MODES[mode], vertical_first)
    other = resize_in_two_passes(image, size, MODES[mode], not vertical_first)
    assert not np.array_equal(expected, other)
    return expected


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("source", "size", "vertical_in"), ORDERS, ids=str)
def test_the_stage_follows_each_version(tmp_path, mode, source, size, vertical_in):
    image = one_picture(tmp_path, source)
    stage = {"resize": {"size": size, "mode": mode}}
    by_default = only_image(recipe(stage), tmp_path)
    np.testing.assert_array_equal(by_default, image.resize(size[::-1], MODES[mode]))
    for version in 12, 13:
        np.testing.assert_array_equal(
            only_image(recipe(stage, pillow=version), tmp_path),
            expected_resize(image, size, mode, version in vertical_in),
        )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("source", "size", "vertical_in"), ORDERS, ids=str)
def test_the_operator_goes_horizontally_first_unless_told(mode, source, size, vertical_in):
    image = picture(np.random.default_rng(0), *source)
    x = np.asarray(image).transpose(2, 0, 1)[None]
    for told in {}, {"pillow": 12}, {"pillow": 13}:
        [got] = ops.resize(x, size, mode=mode, antialias=True, **told)
        expected = expected_resize(image, size, mode, told.get("pillow") in vertical_in)
        np.testing.assert_array_equal(got.transpose(1, 2, 0), expected)


@pytest.mark.parametrize(
    ("source", "window"),
    [
        ((260, 140), (4, 100)),  # goes vertically first, though this flat window alone would not
        ((200, 200), (100, 4)),  # and the reverse
    ],
    ids=str,
)
@pytest.mark.parametrize("cache", [0, "1M"])
def test_a_later_crop_and_flip_do_not_change_the_order(tmp_path, source, window, cache):
    image = one_picture(tmp_path, source)
    stages = {"resize": {"size": [100, 100]}}, {"flip": {"p": 1}}, {"center_crop": {"size": window}}
    top, left = ((100 - side) // 2 for side in window)
    whole = np.asarray(image.resize((100, 100), MODES["bilinear"]))[:, ::-1]
    np.testing.assert_array_equal(
        only_image(recipe(*stages, cache={"pixels": cache}), tmp_path),
        whole[top : top + window[0], left : left + window[1]],
    )


def downscaled(size, **top):
    return {**top, "stages": [{"decode": {"downscale": True}}, {"resize": {"size": size}}, "batch"]}


def test_downscaling_takes_the_order_from_the_decoded_size(tmp_path):
    """At full size this picture would go horizontally first."""
    image = one_picture(tmp_path, (400, 256), "0.jpg")
    image.draft("RGB", (30, 30))
    assert image.size == (32, 50)
    np.testing.assert_array_equal(
        only_image(downscaled([30, 30]), tmp_path),
        expected_resize(image, (30, 30), "bilinear", vertical_first=True),
    )


def test_version_12_does_not_downscale_a_very_tall_picture(tmp_path):
    """Release 0.1.0 did not."""
    image = one_picture(tmp_path, (3300, 32), "0.jpg")
    for version, factor in (12, 1), (13, 4):
        [line] = explain(downscaled([60, 7], pillow=version), tmp_path, "--count", 1)
        assert drawn(line, "decode")["downscale"] == factor
    np.testing.assert_array_equal(
        only_image(downscaled([60, 7], pillow=12), tmp_path),
        expected_resize(image, (60, 7), "bilinear", vertical_first=True),
    )


def test_a_mask_is_the_same_under_both(tmp_path):
    for folder in "images", "masks/a":
        (tmp_path / folder).mkdir(parents=True)
    one_picture(tmp_path / "images", (1200, 9))
    labels = np.random.default_rng(0).integers(0, 20, (1200, 9), dtype=np.uint8)
    Image.fromarray(labels).save(tmp_path / "masks/a/0.png")
    for version in 12, 13:
        content = recipe({"resize": {"size": [400, 3]}}, pillow=version)
        content["source"] = {"masks": str(tmp_path / "masks")}
        [mask] = epoch(content, tmp_path / "images", ("masks",))
        np.testing.assert_array_equal(mask, labels[1::3, 1::3])


@pytest.mark.parametrize(("saved_under", "opened_under"), [(12, 13), (13, 12)])
def test_states_and_addresses_open_under_the_other_version(tree, saved_under, opened_under):
    flat = {"random_resized_crop": {"size": [8, 400]}}  # version 13 goes vertically first
    with feedline.Loader(recipe(flat, pillow=saved_under), data=tree) as loader:
        batches = iter(loader)
        next(batches)
        state = loader.state_dict()
        (images, labels), address = next(batches), loader.address
    with feedline.Loader(recipe(flat, pillow=opened_under), data=tree) as loader:
        loader.load_state_dict(state)
        for other_images, other_labels in next(iter(loader)), loader.batch(address):
            np.testing.assert_array_equal(other_labels, labels)
            assert np.abs(other_images.astype(int) - images).max() == 1


def test_explain_names_the_version_that_replays_a_resize(tree):
    stages = {"resize": {"size": 50, "mode": "nearest"}}, {"random_resized_crop": 8}
    for overrides, version in ((), 13), (("--set", "pillow=12"), 12):
        [line] = explain(recipe(*stages), tree, "--count", 1, *overrides)
        assert drawn(line, "random_resized_crop")["pillow"] == version
        assert "pillow" not in drawn(line, "resize")
