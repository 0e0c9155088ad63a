"""The pixels of rows that are made of several samples."""

import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import feedline
from support import drawn, epoch, explain, picture, recipe, run, save_recipe

COUNT = 24
MOSAIC = {"mosaic": {"size": [90, 100], "fill": [1, 2, 3]}}
NESTED = (
    {"resize": {"size": 40}},
    "flip",
    {"mosaic": {"size": 96, "p": 0.7}},
    {"grid_sample": {"rotate": 20}},
    {"mixup": {"p": 0.6, "alpha": 2}},
    {"center_crop": 44},
)


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    """A list of images without labels."""
    folder, rng = tmp_path_factory.mktemp("unlabelled"), np.random.default_rng(0)
    for index in range(COUNT):
        picture(rng, *rng.integers(30, 90, 2)).save(folder / f"{index:02}.jpg")
    (folder / "list.txt").write_text("".join(f"{index:02}.jpg\n" for index in range(COUNT)))
    return folder / "list.txt"


def replay(line):
    """The image that an explanation describes, or that of one of its partners."""
    image = Image.open(line["path"]).convert("RGB")
    for stage in line["stages"]:
        others = [replay(partner) for partner in stage.get("partners", [])]
        if stage["stage"] == "flip" and stage["applied"]:
            image = image.transpose(Image.FLIP_LEFT_RIGHT)
        elif stage["stage"] == "mosaic" and stage["applied"]:
            canvas = Image.new("RGB", (100, 90), (1, 2, 3))
            for corner, tile in enumerate([image, *others]):
                left = stage["center_x"] - (0 if corner % 2 else tile.width)
                canvas.paste(tile, (left, stage["center_y"] - (0 if corner > 1 else tile.height)))
            image = canvas
        elif stage["stage"] == "mixup" and stage["applied"]:
            size = tuple(map(max, image.size, others[0].size))
            own, other = (Image.new("RGB", size, (114,) * 3) for _ in range(2))
            own.paste(image)
            other.paste(others[0])
            blend = np.asarray(own) * stage["weight"] + np.asarray(other) * (1 - stage["weight"])
            image = Image.fromarray(blend.astype(np.uint8))
    return image


@pytest.mark.parametrize(
    "stages",
    [
        ["flip", MOSAIC, "flip"],
        ["flip", {"mixup": 2}],
        ["flip", {"mosaic": {**MOSAIC["mosaic"], "p": 0.5}}, "flip", {"mixup": {"p": 0.7}}],
    ],
    ids=["mosaic", "mixup", "both at times"],
)
def test_rows_are_what_explain_says(unlabelled, stages):
    content = recipe(*stages, batch={"size": 5, "layout": "nhwc", "pad_to": "largest"})
    lines = iter(explain(content, unlabelled, "--count", COUNT))
    fields = ("images", "sizes")
    with feedline.Loader(content, data=unlabelled, fields=fields, last_batch="partial") as loader:
        for images, sizes in loader:
            for image, (height, width) in zip(images, sizes, strict=True):
                assert np.array_equal(image[:height, :width], replay(next(lines)))
    assert next(lines, None) is None


def test_threads_batch_size_caches_and_tuning_change_no_byte(unlabelled, monkeypatch):
    expected = epoch(recipe(*NESTED), unlabelled, threads=1, batch_size=COUNT)
    assert np.array_equal(epoch(recipe(*NESTED), unlabelled, threads=8, batch_size=5), expected)
    assert np.array_equal(epoch(recipe(*NESTED, cache={"pixels": "8M"}), unlabelled), expected)
    for disabled in ["narrow", "simd,narrow,fuse,index"]:
        monkeypatch.setenv("FEEDLINE_DISABLE", disabled)
        assert np.array_equal(epoch(recipe(*NESTED), unlabelled), expected), disabled


def partners_of(content, data, epochs):
    lines = [
        line for e in epochs for line in explain(content, data, "--epoch", e, "--count", COUNT)
    ]
    return [p["path"] for line in lines for p in drawn(line, "mosaic").get("partners", [])]


def test_partners_come_evenly_from_the_training_samples_alone(unlabelled):
    content = recipe(MOSAIC, source={"split": {"part": "train", "folds": 4}})
    own = {line["path"] for line in explain(content, unlabelled, "--count", COUNT)} - {None}
    lines = [
        line
        for e in range(10)
        for line in explain(content, unlabelled, "--epoch", e, "--count", 18)
    ]
    counts = Counter(p["path"] for line in lines for p in drawn(line, "mosaic")["partners"])
    assert len(own) == 18
    assert set(counts) == own
    assert max(counts.values()) < 55  # the mean is 30, and the deviation 5.3


def test_a_schedule_switches_mosaic_off_and_leaves_other_draws_alone(unlabelled):
    crop = {"random_resized_crop": 20}
    content = recipe({"mosaic": {"size": 96, "p": {0: 1, 2: 0}}}, crop)
    assert len(partners_of(content, unlabelled, [1])) == 3 * COUNT
    results = []
    for each in (content, recipe(crop)):
        with feedline.Loader(each, data=unlabelled, fields=("images",)) as loader:
            loader.set_epoch(2)
            results.append(np.concatenate([images for (images,) in loader]))
    assert np.array_equal(*results)


@pytest.mark.parametrize("policy", ["replace", "blank", "fail"])
def test_a_bad_partner_is_replaced_and_its_row_stays(unlabelled, tmp_path, policy):
    data = shutil.copytree(unlabelled.parent, tmp_path / "data") / "list.txt"
    (data.parent / "20.jpg").write_bytes(b"no image")
    content = recipe(MOSAIC, batch={"size": 20, "layout": "nhwc"}, on_bad_sample=policy)
    assert any(path.endswith("20.jpg") for path in partners_of(content, unlabelled, [0])[:60])
    with feedline.Loader(content, data=data, fields=("images", "indices", "valid")) as loader:
        if policy == "fail":
            with pytest.raises(feedline.Error, match=r"20\.jpg"):
                next(iter(loader))
            return
        images, indices, valid = next(iter(loader))
    assert valid.all()
    assert list(indices) == list(range(20))
    for image, line in zip(images, explain(content, data, "--count", 20), strict=True):
        assert np.array_equal(image, replay(line))


def test_a_stage_that_refuses_a_partner_blames_the_partner(unlabelled, tmp_path):
    data = shutil.copytree(unlabelled.parent, tmp_path / "data") / "list.txt"
    Image.new("RGB", (401, 2)).save(data.parent / "20.jpg")
    stages = "smart_resize", MOSAIC, "mixup"
    lines = explain(recipe(*stages, on_bad_sample="replace"), data, "--count", 20)
    assert [line["index"] for line in lines] == list(range(20))
    reasons = [reason for line in lines for reason in line.get("bad_samples", [])]
    assert reasons
    assert all("20.jpg" in reason for reason in reasons)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([MOSAIC, {"views": ["flip", []]}], "cannot have both views and a stage that joins"),
        ([{"ten_crop": 8}, "mixup"], "cannot have both views and a stage that joins"),
        ([{"one_of": [MOSAIC, []]}], "'mosaic' cannot stand inside 'one_of'"),
        ([MOSAIC, MOSAIC, "mixup"], "32 images could make one row, over the limit of 16"),
        ([MOSAIC], "this dataset has a label for each whole image"),
    ],
)
def test_what_partners_cannot_do_is_refused(tree, tmp_path, stages, message):
    path = save_recipe(tmp_path / "recipe.yaml", recipe(*stages))
    assert message in run("check", path, "--data", tree).stderr
