"""`p`, `one_of` and `views`."""

import numpy as np
import pytest
from PIL import Image
from torchvision.transforms import functional

import feedline
from support import drawn, epoch, explain, recipe, run, save_recipe

CROP = {"center_crop": 32}
MIRROR, UPEND = {"flip": {"p": 1}}, {"flip": {"p": 1, "axis": "vertical"}}


def notes_over_epochs(content, tree, stage):
    lines = [
        line for e in range(15) for line in explain(content, tree, "--epoch", e, "--count", 40)
    ]
    return [drawn(line, stage) for line in lines]


def test_one_of_runs_the_branch_that_explain_names(tree):
    content = recipe(CROP, {"one_of": [MIRROR, [MIRROR, UPEND], {"weight": 2, "stages": []}]})
    plain = epoch(recipe(CROP), tree)
    branches = [drawn(line, "one_of")["branch"] for line in explain(content, tree, "--count", 40)]
    assert set(branches) == {0, 1, 2}
    for image, source, branch in zip(epoch(content, tree), plain, branches, strict=True):
        assert np.array_equal(image, [source[:, :, ::-1], source[:, ::-1, ::-1], source][branch])


def test_weights_and_p_set_the_shares(tree):
    branches = [{"weight": weight, "stages": ["flip"]} for weight in (3, 0, 1, 0)]
    content = recipe(CROP, {"one_of": {"p": 0.8, "branches": branches}})
    taken = [notes.get("branch", 4) for notes in notes_over_epochs(content, tree, "one_of")]
    shares = np.bincount(taken) / len(taken)
    assert np.abs(shares - [0.6, 0, 0.2, 0, 0.2]).max() < 0.06
    assert shares[1] == shares[3] == 0


def test_p_changes_whether_a_stage_applies_but_not_what_it_draws(tree):
    def content(p):
        return recipe(CROP, {"one_of": {"p": p, "branches": [MIRROR, UPEND]}})

    always, some, plain = (
        epoch(content(1), tree),
        epoch(content(0.5), tree),
        epoch(content(0), tree),
    )
    lines = explain(content(0.5), tree, "--count", 40)
    applied = np.array([drawn(line, "one_of")["applied"] for line in lines])
    assert 8 < applied.sum() < 32
    assert np.array_equal(some, np.where(applied[:, None, None, None], always, plain))
    assert np.array_equal(plain, epoch(recipe(CROP), tree))


VIEWS = recipe(
    "flip",
    {
        "views": [
            {"count": 2, "stages": [{"random_resized_crop": {"size": 48, "scale": [0.4, 1]}}]},
            {"count": 3, "stages": [{"random_resized_crop": {"size": 16, "id": "small"}}]},
        ]
    },
    {"flip": {"axis": "vertical"}},
    batch={"size": 40, "layout": "nhwc"},
)


def test_views_share_what_comes_before_and_draw_the_rest_apart(tree):
    with feedline.Loader(VIEWS, data=tree) as loader:
        [(views, labels)] = list(loader)
    assert [view.shape for view in views] == [(40, 48, 48, 3)] * 2 + [(40, 16, 16, 3)] * 3
    assert labels.shape == (40,)
    all_differ = 0
    for row, line in enumerate(explain(VIEWS, tree)):
        source = Image.open(line["path"]).convert("RGB")
        source = functional.hflip(source) if drawn(line, "flip")["applied"] else source
        boxes = set()
        for number, view in enumerate(views):
            own = {"stages": [notes for notes in line["stages"] if notes.get("view") == number]}
            crop = drawn(own, "random_resized_crop")
            box = tuple(crop[key] for key in ("top", "left", "height", "width"))
            expected = functional.resized_crop(source, *box, view.shape[1:3])
            expected = functional.vflip(expected) if drawn(own, "flip")["applied"] else expected
            assert np.array_equal(view[row], expected)
            boxes.add(box)
        all_differ += len(boxes) == 5
    assert all_differ > 30  # a long, thin picture may give several views its fallback box


def test_views_take_overrides_padding_and_one_read(tree):
    options = {"overrides": {"small.size": 8}, "last_batch": "pad", "batch_size": 41, "prefetch": 1}
    with feedline.Loader(VIEWS, data=tree, **options) as loader:
        views, _ = next(iter(loader))
        size = sum(path.stat().st_size for path in tree.glob("*/*"))
        assert loader.stats()["recipes"][0]["bytes_read"] <= 2 * size
    assert views[4].shape == (41, 8, 8, 3)
    assert all(view[39].any() and not view[40].any() for view in views)


def test_check_and_preview_know_each_view(tree, tmp_path):
    path = save_recipe(tmp_path / "views.yaml", VIEWS)
    lines = run("check", path, "--data", tree).stdout.splitlines()
    assert any(line.startswith("    small") and "16 high x 16 wide x 3" in line for line in lines)
    sheets = [tmp_path / f"{view}.png" for view in (0, 4)]
    for sheet in sheets:
        run("preview", path, "--data", tree, "--view", sheet.stem, "-o", sheet)
    assert sheets[0].read_bytes() != sheets[1].read_bytes()


@pytest.mark.parametrize(
    ("stages", "words"),
    [
        ([{"one_of": []}], "takes a list of branches"),
        ([{"one_of": [{"weight": 0, "stages": []}]}], "weight above 0"),
        ([{"one_of": [{"weight": 1}]}], "needs 'stages'"),
        ([{"one_of": [{"wieght": 1, "stages": []}]}], "did you mean 'weight'"),
        ([{"one_of": ["flop"]}], "did you mean 'flip'"),
        ([{"one_of": ["normalize"]}], "'normalize' cannot stand inside 'one_of'"),
        ([{"one_of": [{"views": ["flip"]}]}], "'views' cannot stand inside"),
        ([{"one_of": {"p": 0.5, "branches": [CROP]}}], "its one_of takes no p"),
        ([{"center_crop": {"size": 8, "p": 0.5}}], "takes no p; use one_of"),
        ([{"views": ["flip"]}, {"views": ["flip"]}], "only one 'views'"),
        ([{"views": [{"count": 20, "stages": []}] * 2}], "limit of 24 views"),
        ([{"one_of": ["flip"] * 70}], "limit of 64 stages"),
    ],
)
def test_impossible_branches_are_refused(tree, stages, words):
    with pytest.raises(feedline.Error, match=words):
        feedline.Loader(recipe(*stages), data=tree)
