"""Which file is an image's mask, and that no mask becomes a sample."""

import tarfile
from pathlib import Path

import pytest

import feedline
from masks import LABELS, assert_masks, check, delivered, one_by_one, save, save_image
from support import run, save_recipe


@pytest.fixture(autouse=True)
def within_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_pairs(image, mask):
    """Two of each, with a mask that tells which image it belongs to."""
    for offset, name in enumerate("ab"):
        save_image(Path(image.format(name)))
        save(Path(mask.format(name)), LABELS + offset)


def assert_paired(source, image):
    content = one_by_one(source)
    assert [Path(path).name for path in delivered(content, "paths")] == [
        Path(image.format(name)).name for name in "ab"
    ]
    assert_masks(content, LABELS, LABELS + 1)


@pytest.mark.parametrize(
    ("image", "mask", "options"),
    [
        ("data/{}.jpg", "data/{}.png", {}),
        ("data/{}.jpg", "data/{}.png", {"masks": "./data/../data/"}),
        ("data/x/{}.png", "data/x/{}_mask.png", {"mask_suffix": "_mask.png"}),
        ("data/{}_img.png", "data/{}.png", {"image_suffix": "_img"}),
        ("data/{}.png", "data/{}_m.png", {"image_suffix": ".png", "mask_suffix": "_m.png"}),
        ("data/{}.jpg", "data/masks/{}.png", {"masks": "data/masks"}),
    ],
)
def test_masks_among_the_images_are_no_samples(image, mask, options):
    write_pairs(image, mask)
    assert_paired({"path": "data", "masks": "data", **options}, image)


def test_masks_beside_their_images_in_a_tar():
    write_pairs("data/{}_sat.jpg", "data/{}_mask.png")
    save_image(Path("data/lonely_sat.jpg"))
    with tarfile.open("data.tar", "w") as tar:
        tar.add("data")
    source = {"path": "data.tar", "masks": "data.tar", "index_cache": "cache"}
    source |= {"image_suffix": "_sat", "mask_suffix": "_mask.png"}
    assert_paired(source, "data/{}_sat.jpg")
    assert "lack of a mask: 1, namely lonely_sat.jpg" in check(one_by_one(source)).stderr


@pytest.mark.parametrize("suffix", ["_left", "_left.png"])
def test_images_with_an_ending_that_their_masks_lack(suffix):
    write_pairs("images/north/{}_left.png", "masks/north/{}_labels.png")
    source = {"path": "images", "masks": "masks", "mask_suffix": "_labels.png"}
    with pytest.raises(feedline.Error, match=r"a_left_labels\.png.*source\.image_suffix") as raised:
        delivered(one_by_one(source))
    assert "allow_missing" not in str(raised.value)
    assert "source.image_suffix" in check(one_by_one(source | {"allow_missing": True})).stderr

    save_image(Path("images/north/a_right.png"))
    assert_paired(source | {"image_suffix": suffix}, "{}_left.png")


def test_a_list_and_a_saved_listing_follow_the_image_suffix():
    write_pairs("images/{}_left.png", "masks/{}.png")
    Path("list.txt").write_text("a_left.png\nb_left.png\n")
    source = {"path": "list.txt", "root": "images", "masks": "masks", "image_suffix": "_left"}
    path = save_recipe(Path("r.yaml"), one_by_one(source))
    assert run("index", path, "-o", "saved").returncode == 0
    assert_paired(source, "{}_left.png")
    assert_paired({"path": "saved"}, "{}_left.png")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"path": "data"}, "every name ends in source.mask_suffix, '.png'"),
        ({"path": "data", "mask_suffix": "_m.png", "image_suffix": "_x"}, "a.png does not end in"),
        ({"path": "data/list.txt"}, "a.png would be its own mask"),
        ({"path": "data/list.txt", "image_suffix": "_x"}, "a.png does not end in"),
        ({"path": "data/list.txt", "image_suffix": "_x", "mask_column": 2}, "has no use"),
    ],
)
def test_suffixes_that_pair_nothing_are_refused(source, words):
    write_pairs("data/{}.png", "data/{}_m.png")
    Path("data/list.txt").write_text("a.png\nb.png\n")
    done = check(one_by_one({"masks": "data", **source}))
    assert done.returncode != 0
    assert words in done.stderr


def test_an_image_that_passes_for_a_mask_is_reported():
    write_pairs("data/{}.jpg", "data/{}.png")
    save_image(Path("data/c.png"))
    said = check(one_by_one({"path": "data", "masks": "data"})).stderr
    assert "3 files were taken for masks, but there are only 2 images" in said
