import shutil

import pytest

import feedline
from support import ALL_FIELDS, SHARED, recipe, stream

SCHEDULED = recipe({"resize": 64}, {"center_crop": {"size": {0: 40, 1: 50}}})
DRAWN_MODE = recipe({"resize": {"size": [30, 30], "mode": ["nearest", "bicubic"]}})
FIXED_THEN_DRAWN = recipe({"resize": 70}, {"random_crop": 60}, "flip")
DOWNSCALED = {
    "stages": [{"decode": {"downscale": True}}, {"resize": 20}, {"random_crop": 9}, "batch"]
}


def three_epochs(content, data, pixels):
    """The digests, and the daemon's figures after them."""
    options = {"overrides": {"cache.pixels": pixels}, "fields": ALL_FIELDS, "last_batch": "partial"}
    with feedline.Loader(content, data=data, batch_size=20, **options) as loader:
        return stream(loader, 3 * len(loader)), loader.stats()


@pytest.mark.parametrize(
    "content",
    ["imagenet-train", "imagenet-eval", SCHEDULED, DRAWN_MODE, FIXED_THEN_DRAWN, DOWNSCALED],
    ids=["train", "eval", "scheduled", "drawn mode", "fixed then drawn", "downscaled"],
)
def test_bytes_are_the_same_with_the_cache_off_on_and_full(tree, content):
    expected, off = three_epochs(content, tree, 0)
    assert off["pixel_cache_entries"] == 0
    digests, on = three_epochs(content, tree, "1G")
    assert digests == expected
    assert on["pixel_cache_entries"] == 40
    assert on["recipes"][0]["pixel_cache_hits"] >= 20
    digests, full = three_epochs(content, tree, on["pixel_cache_bytes"] // 2)
    assert digests == expected
    assert 0 < full["pixel_cache_entries"] < 40
    assert full["pixel_cache_bytes"] <= on["pixel_cache_bytes"] // 2


def test_evaluation_keeps_only_its_crop_and_needs_no_file_again(tree, tmp_path):
    data = shutil.copytree(tree, tmp_path / "data")
    with feedline.Loader("imagenet-eval", data=data, overrides={"cache.pixels": "1G"}) as loader:
        first = stream(loader, 1)
        shutil.rmtree(data)
        assert stream(loader, 6) == first * 6
        assert loader.stats()["pixel_cache_bytes"] == pytest.approx(40 * 224 * 224 * 3, rel=0.02)


def test_pixels_that_depend_on_the_draws_cannot_be_cached(tree):
    overrides = {"cache.pixels": "1G", "decode.downscale": True}
    with pytest.raises(feedline.Error, match="needs a fixed resize"):
        feedline.Loader("imagenet-train", data=tree, overrides=overrides)


def test_damage_outside_a_crop_is_no_verdict(tree, tmp_path):
    data = shutil.copytree(tree, tmp_path / "data")
    for path in data.glob("class0/*"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    content = recipe({"random_crop": 16})
    digests, stats = three_epochs(content, data, "1G")
    assert digests == three_epochs(content, data, 0)[0]
    assert stats["pixel_cache_entries"] == 30
    assert 0 < stats["recipes"][0]["bad_samples"] < 30


@pytest.mark.parametrize("content", ["imagenet-train", "imagenet-eval"])
@pytest.mark.parametrize("name", ["photos", "odd"])
def test_real_and_odd_files_give_the_same_bytes(tmp_path, content, name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"../shared/{name} is absent")
    files = [path for path in sorted((SHARED / name).rglob("*.*")) if path.suffix != ".tsv"]
    (tmp_path / "all").mkdir()
    for number, path in enumerate(files):
        (tmp_path / f"all/{number}.jpg").symlink_to(path)
    expected, _ = three_epochs(content, tmp_path, 0)
    assert three_epochs(content, tmp_path, "1G")[0] == expected
    assert three_epochs(content, tmp_path, "5M")[0] == expected
