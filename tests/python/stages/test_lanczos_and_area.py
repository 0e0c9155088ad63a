"""The two filters in every resizing stage. test_pillow_versions.py has the order of the passes."""

import cv2
import numpy as np
import pytest
from PIL import Image

from replay import assert_within_one_level, box_of, load, replay
from support import drawn, epoch, explain, picture, recipe, write_tree

STAGES = {
    "resize": {"size": 60},
    "random_resize": {"range": [20, 140]},
    "random_resized_crop": {"size": [40, 70]},
    "smart_resize": {"factor": 8, "max_pixels": 6000},
    "resize_to_patches": {"patch_size": 8, "max_patches": 60},
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("filters"), 10, sides=(30, 200))


def assert_resized(got, source, mode):
    size = got.shape[1::-1]
    if mode == "lanczos":
        np.testing.assert_array_equal(got, source.resize(size, Image.Resampling.LANCZOS))
    else:
        expected = cv2.resize(np.asarray(source), size, interpolation=cv2.INTER_AREA)
        assert_within_one_level(got, expected)


@pytest.mark.parametrize("mode", ["lanczos", "area"])
@pytest.mark.parametrize("stage", STAGES)
def test_each_stage_equals_the_reference(data, stage, mode):
    for image, line in replay([{stage: STAGES[stage] | {"mode": mode}}], data):
        source, notes = load(line), drawn(line, stage)
        if stage == "random_resized_crop":
            top, left, height, width = box_of(notes)
            source = source.crop((left, top, left + width, top + height))
        assert (notes["mode"], "pillow" in notes) == (mode, mode == "lanczos")
        assert_resized(image, source, mode)


@pytest.mark.parametrize("mode", ["lanczos", "area"])
def test_downscaling_resizes_the_draft(tmp_path, mode):
    (tmp_path / "a").mkdir()
    picture(np.random.default_rng(0), 300, 411).save(tmp_path / "a/0.jpg")
    content = recipe({"resize": {"size": [50, 60], "mode": mode}})
    content["stages"][0] = {"decode": {"downscale": True}}
    [line], [image] = explain(content, tmp_path, "--count", 1), epoch(content, tmp_path)
    assert drawn(line, "decode")["downscale"] == 4
    with Image.open(line["path"]) as source:
        source.draft("RGB", (60, 50))
        assert_resized(image.transpose(1, 2, 0), source, mode)


def test_area_is_the_same_under_either_pillow(tmp_path):
    """Both versions would filter this picture vertically first, and 12 in two ops."""
    (tmp_path / "a").mkdir()
    source = picture(np.random.default_rng(0), 901, 7)
    source.save(tmp_path / "a/0.png")
    stage = {"resize": {"size": [13, 30], "mode": "area"}}
    [old], [new] = (epoch(recipe(stage, pillow=version), tmp_path) for version in (12, 13))
    np.testing.assert_array_equal(old, new)
    assert_resized(new.transpose(1, 2, 0), source, "area")


@pytest.mark.parametrize("mode", ["lanczos", "area"])
def test_a_mask_takes_the_nearest_label(tmp_path, mode):
    labels = np.random.default_rng(0).integers(0, 20, (60, 90), dtype=np.uint8)
    for folder in "images", "masks":
        (tmp_path / folder / "a").mkdir(parents=True)
        Image.fromarray(labels).save(tmp_path / folder / "a/0.png")
    stage = {"resize": {"size": [20, 180], "mode": mode}}
    content = recipe(stage, source={"masks": str(tmp_path / "masks")})
    [mask] = epoch(content, tmp_path / "images", ("masks",))
    np.testing.assert_array_equal(mask, labels[1::3].repeat(2, axis=1))
