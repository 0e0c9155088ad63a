"""`smart_resize` and `resize_to_patches`. tests/integration holds them against transformers."""

import numpy as np
import pytest
from PIL import Image

import feedline
from replay import load, replay
from support import drawn, explain, picture, recipe

# Height and width of a picture, and what Qwen2-VL's and SigLIP 2's processors make of it.
SIZES = [
    ((375, 500), (364, 504), (224, 288)),
    ((640, 427), (644, 420), (304, 208)),
    ((256, 256), (252, 252), (256, 256)),
    ((70, 98), (56, 112), (208, 304)),
    ((126, 154), (112, 168), (224, 288)),
    ((1, 1), (56, 56), (112, 112)),
    ((13, 90), (28, 168), (96, 672)),
    ((30, 6000), (28, 5992), (16, 3200)),
    ((1080, 1920), (728, 1316), (192, 336)),
    ((1000, 1003), (980, 980), (256, 256)),
    ((3000, 2000), (1204, 812), (304, 208)),
]
RULES = [("smart_resize", 1, Image.BICUBIC), ("resize_to_patches", 2, Image.BILINEAR)]


def write_blanks(folder, sizes):
    (folder / "a").mkdir()
    for index, size in enumerate(sizes):
        Image.new("1", size[::-1]).save(folder / "a" / f"{index:02}.png")
    return folder


@pytest.mark.parametrize(("stage", "column"), [rule[:2] for rule in RULES])
def test_the_defaults_give_the_processors_sizes(tmp_path, stage, column):
    data = write_blanks(tmp_path, [row[0] for row in SIZES])
    lines = explain(recipe(stage, batch={"size": 1}), data, "--count", len(SIZES))
    sizes = [(drawn(line, stage)["height"], drawn(line, stage)["width"]) for line in lines]
    assert sizes == [row[column] for row in SIZES]


@pytest.mark.parametrize(("stage", "column", "resample"), RULES)
def test_the_defaults_give_the_processors_pixels(tmp_path, stage, column, resample):
    (tmp_path / "a").mkdir()
    picture(np.random.default_rng(0), *SIZES[0][0]).save(tmp_path / "a/0.png")
    [(image, line)] = replay([stage], tmp_path)
    np.testing.assert_array_equal(image, load(line).resize(SIZES[0][column][::-1], resample))


def test_pictures_of_one_size_share_a_batch(tree):
    stages = {"resize": [100, 150]}, "smart_resize", {"resize_to_patches": 12}
    with feedline.Loader(recipe(*stages), data=tree) as loader:
        assert next(iter(loader))[0].shape == (8, 3, 48, 64)


def test_a_sliver_that_qwen_refuses_is_a_bad_sample(tmp_path):
    data = write_blanks(tmp_path, [(2, 400), (2, 401), (401, 2)])
    lines = explain(recipe("smart_resize", batch={"size": 1}), data, "--count", 3)
    assert [line["valid"] for line in lines] == [True, False, False]
    assert "at most 200 times the other" in lines[1]["bad_samples"][0]
