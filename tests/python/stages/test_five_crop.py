"""`five_crop` and `ten_crop` against torchvision's FiveCrop and TenCrop."""

import numpy as np
import pytest
from torchvision import datasets, transforms

import feedline
from replay import NORMALIZE, box_of, load, normalized
from support import explain, recipe, run, save_recipe, write_tree

CROPS = [
    ({"five_crop": 32}, transforms.FiveCrop(32)),
    ({"five_crop": [40, 17]}, transforms.FiveCrop((40, 17))),
    ({"ten_crop": 33}, transforms.TenCrop(33)),
    ({"ten_crop": {"size": [21, 30], "axis": "vertical"}}, transforms.TenCrop((21, 30), True)),
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("crops"), 12, sides=(40, 120))


@pytest.mark.parametrize("cache", [0, "1M"])
@pytest.mark.parametrize(("stage", "transform"), CROPS, ids=str)
def test_views_are_torchvisions_crops_in_order(data, stage, transform, cache):
    content = recipe({"resize": 40}, stage, NORMALIZE, batch={"size": 12}, cache={"pixels": cache})
    theirs = datasets.ImageFolder(data, transforms.Compose([transforms.Resize(40), transform]))
    expected = [[normalized(crop) for crop in crops] for crops, _ in theirs]
    with feedline.Loader(content, data=data) as loader:
        for _ in range(2):
            [(views, labels)] = loader
            np.testing.assert_array_equal(np.stack(views, axis=1), expected)
            assert list(labels) == theirs.targets


def test_explain_gives_each_views_box(data):
    [line] = explain(recipe({"ten_crop": 30}), data, "--count", 1)
    views = [notes for notes in line["stages"] if notes["stage"] == "ten_crop"]
    assert [(notes["view"], notes["flipped"]) for notes in views] == [(v, v > 4) for v in range(10)]
    for notes, expected in zip(views, transforms.TenCrop(30)(load(line)), strict=True):
        source = transforms.functional.hflip(load(line)) if notes["flipped"] else load(line)
        assert transforms.functional.crop(source, *box_of(notes)).tobytes() == expected.tobytes()


def test_a_picture_that_is_too_small_fails_as_in_torchvision(data):
    with (
        feedline.Loader(recipe({"five_crop": 121}), data=data) as loader,
        pytest.raises(feedline.Error, match=r"five_crop: size is 121 .* resize or pad first"),
    ):
        next(iter(loader))


@pytest.mark.parametrize(
    ("stages", "words"),
    [
        ([{"five_crop": 8}, {"five_crop": 4}], "only one 'five_crop'"),
        ([{"views": ["flip"]}, {"ten_crop": 4}], "'views' and 'ten_crop' both make views"),
        ([{"five_crop": 8}, {"views": ["flip"]}], "'five_crop' and 'views' both make views"),
        ([{"views": [{"five_crop": 8}]}], "'five_crop' cannot stand inside 'views'"),
        ([{"one_of": [{"ten_crop": 8}]}], "'ten_crop' cannot stand inside 'one_of'"),
    ],
)
def test_only_one_stage_makes_views(tmp_path, stages, words):
    done = run("check", save_recipe(tmp_path / "r.yaml", recipe(*stages)))
    assert done.returncode != 0
    assert words in done.stderr
