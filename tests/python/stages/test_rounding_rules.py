"""The names of the rounding rules, resizing to a frame, and the padding of a central crop."""

import numpy as np
import pytest
from PIL import Image

import feedline
from support import drawn, epoch, explain, recipe, write_blanks

RENAMED = {
    "resize": {
        "torchvision": "truncate",
        "paddleclas": "round",
        "shortest_size": "truncate_both",
        "detr": "round_shorter",
        "huggingface": "round_shorter_capped",
    },
    "center_crop": {"torchvision": "half_to_even", "paddleclas": "truncate"},
    "random_resized_crop": {"torchvision": "retry", "paddleclas": "limit_area"},
}


@pytest.mark.parametrize("stage", RENAMED)
def test_both_names_of_a_rule_give_one_state(tmp_path, stage):
    data = write_blanks(tmp_path, [(9, 14)])

    def state(rule):
        with feedline.Loader(recipe({stage: {"size": 6, "rule": rule}}), data=data) as loader:
            return str(loader.state_dict())

    old = list(map(state, RENAMED[stage]))
    assert list(map(state, RENAMED[stage].values())) == old
    assert len(set(old)) == len(old)


@pytest.mark.parametrize(
    ("fit", "rule", "expected"),
    [
        ("contain", "truncate", [(17, 30), (20, 11), (1, 30), (20, 30)]),
        ("contain", "round_both", [(18, 30), (20, 12), (1, 30), (20, 30)]),
        ("cover", "truncate", [(20, 34), (51, 30), (20, 2000), (20, 30)]),
        ("stretch", "truncate", [(20, 30)] * 4),
    ],
)
def test_a_resize_fits_into_a_frame_or_covers_it(tmp_path, fit, rule, expected):
    data = write_blanks(tmp_path, [(10, 17), (17, 10), (1, 100), (2, 3)])
    content = recipe({"resize": {"size": [20, 30], "fit": fit, "rule": rule}})
    notes = [drawn(line, "resize") for line in explain(content, data, "--count", 4)]
    assert [(each["height"], each["width"]) for each in notes] == expected


def test_a_fit_needs_both_sides(tree):
    with pytest.raises(feedline.Error, match=r"fit cover needs a size of \[height, width\]"):
        feedline.Loader(recipe({"resize": {"size": 8, "fit": "cover"}}), data=tree)


@pytest.mark.parametrize(
    ("rule", "offsets"),
    [("half_to_even", [2, 2, -1]), ("truncate", [1, 2, -1]), ("floor", [1, 2, -2])],
)
def test_each_rule_halves_an_odd_margin_in_its_own_way(tmp_path, rule, offsets):
    data = write_blanks(tmp_path, [(11, 11), (13, 13), (5, 5)])
    lines = explain(recipe({"center_crop": {"size": 8, "rule": rule}}), data, "--count", 3)
    for side in ("top", "left"):
        assert [drawn(line, "center_crop")[side] for line in lines] == offsets


def test_a_central_crop_pads_with_its_fill(tmp_path):
    (tmp_path / "a").mkdir()
    Image.new("RGB", (1, 1), (9, 9, 9)).save(tmp_path / "a" / "0.png")
    images = epoch(recipe({"center_crop": {"size": [1, 3], "fill": [1, 2, 3]}}), tmp_path)
    np.testing.assert_array_equal(images[0, :, 0].T, [[1, 2, 3], [9, 9, 9], [1, 2, 3]])
