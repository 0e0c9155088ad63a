"""Rows of different sizes in one batch."""

import shutil

import numpy as np
import pytest
from PIL import Image

import feedline
from painted_objects import save_coco
from support import recipe, run, save_recipe

STAGES = ({"resize": {"size": 40}}, "flip", "normalize", {"erase": {"p": 0.5}})
FIELDS = ("images", "sizes", "pixel_mask", "valid", "indices")


def batches(content, data, fields=FIELDS, **options):
    options.setdefault("last_batch", "partial")
    with feedline.Loader(content, data=data, fields=fields, **options) as loader:
        return list(loader)


def assert_padded(data, batch, expected_size, **top):
    """Each row has the pixels that it has in a batch of its own, and zeros beside them."""
    layout = {key: batch[key] for key in ("layout", "dtype") if key in batch}
    alone = iter(batches(recipe(*STAGES, batch={"size": 1, **layout}, **top), data))
    padded = batches(recipe(*STAGES, batch={"size": 7, **batch}, **top), data)
    for images, sizes, pixel_mask, valid, indices in padded:
        assert pixel_mask.dtype == bool
        assert pixel_mask.shape == (len(images), *expected_size(sizes.max(0)))
        for row in range(len(images)):
            own, _, _, is_valid, index = next(alone)
            image, own = images[row], own[0]
            if layout.get("layout") == "nhwc":
                image, own = image.transpose(2, 0, 1), own.transpose(2, 0, 1)
            assert (valid[row], indices[row]) == (is_valid[0], index[0])
            height, width = sizes[row]
            assert (height, width) == (own.shape[1:] if valid[row] else (0, 0))
            expected = np.zeros_like(image)
            expected[:, :height, :width] = own[:, :height, :width]
            assert np.array_equal(image, expected)
            assert pixel_mask[row].sum() == pixel_mask[row, :height, :width].sum() == height * width
    assert next(alone, None) is None


@pytest.mark.parametrize(
    ("batch", "expected_size"),
    [
        ({"pad_to": "largest"}, tuple),
        ({"pad_to": "largest", "layout": "nhwc", "dtype": "float16"}, tuple),
        ({"pad_to": "largest", "pad_multiple": 32}, lambda sides: -(-sides // 32) * 32),
        ({"pad_multiple": 7}, lambda sides: -(-sides // 7) * 7),
        ({"pad_to": [190, 200]}, lambda _: (190, 200)),
    ],
)
def test_rows_keep_their_pixels_and_get_zeros(tree, batch, expected_size):
    assert_padded(tree, batch, expected_size)


@pytest.fixture(scope="module")
def damaged(tree, tmp_path_factory):
    """Some files have no header, and the widest and the tallest have nothing after theirs."""
    data = shutil.copytree(tree, tmp_path_factory.mktemp("damaged") / "data")
    paths = sorted(data.glob("*/*.jpg"))
    for path in paths[3::11]:
        path.write_bytes(b"no image")
    for path, size in zip(paths[1::13], [(600, 100), (100, 600), (500, 100)], strict=True):
        Image.effect_noise(size, 60).save(path, "PNG")
        path.write_bytes(path.read_bytes()[:60])
    return data


@pytest.mark.parametrize("policy", ["replace", "blank"])
def test_a_bad_sample_has_no_say_in_the_shape(damaged, policy):
    assert_padded(damaged, {"pad_to": "largest"}, tuple, on_bad_sample=policy)


def test_a_batch_without_a_good_row_still_has_a_shape(tmp_path):
    (tmp_path / "a").mkdir()
    for name in "012":
        Image.effect_noise((50, 60), 60).save(tmp_path / f"a/{name}.png")
        (tmp_path / f"a/{name}.png").write_bytes((tmp_path / f"a/{name}.png").read_bytes()[:60])
    Image.new("L", (60, 50)).save(tmp_path / "a/3.png")
    content = recipe(batch={"size": 3, "pad_multiple": 32}, on_bad_sample="blank")
    images, sizes, pixel_mask, valid, _ = batches(content, tmp_path)[0]
    assert images.shape == (3, 3, 64, 64)
    assert not any(field.any() for field in (images, sizes, pixel_mask, valid))


@pytest.mark.parametrize("side", [30, 16_000, 1 << 24])
def test_a_wrong_size_in_the_annotations_has_no_say_in_the_shape(tmp_path, side):
    """At 16,000 pixels a side, the batch would be over the limit of bytes."""
    Image.new("RGB", (12, 10), "white").save(tmp_path / "a.png")
    images = [{"id": i, "file_name": "a.png", "height": side, "width": side} for i in range(64)]
    content = recipe("zoom_out", "normalize", batch={"size": 64, "pad_to": "largest"})
    ((wrong,),) = batches(content, save_coco(tmp_path, images, []), ("images",))
    images = [image | {"height": 10, "width": 12} for image in images]
    ((right,),) = batches(content, save_coco(tmp_path, images, []), ("images",))
    assert np.array_equal(wrong, right)


def test_each_view_is_padded_by_itself(tree):
    views = {"views": [{"resize": {"size": 20}}, {"resize": {"size": [9, 11]}}]}
    for images, sizes, masks, _, _ in batches(recipe(views, batch={"pad_to": "largest"}), tree):
        for view in (0, 1):
            assert images[view].shape[2:] == masks[view].shape[1:] == tuple(sizes[view].max(0))
        assert masks[1].all()
        assert not masks[0].all()


def test_masks_are_padded_with_their_fill(tmp_path):
    for name, size in [("a", (30, 20)), ("b", (10, 25))]:
        for folder, value in [("images/x", 90), ("masks/x", 3)]:
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            Image.new("L", size, value).save(tmp_path / folder / f"{name}.png")
    source = {"masks": str(tmp_path / "masks")}
    content = recipe(batch={"size": 2, "pad_to": "largest"}, source=source, mask_fill=200)
    ((masks, inside),) = batches(content, tmp_path / "images", ("masks", "pixel_mask"))
    assert masks.shape == (2, 25, 30)
    assert np.array_equal(masks, np.where(inside, 3, 200))


def test_an_image_that_outgrows_pad_to_is_named(tree):
    content = recipe({"resize": {"size": 40}}, batch={"size": 8, "pad_to": [40, 41]})
    with pytest.raises(feedline.Error, match=r"\.jpg: it comes out .* not fit in pad_to, 40 high"):
        batches(content, tree)


@pytest.mark.parametrize(
    ("batch", "later", "message"),
    [
        ({"pad_to": "biggest"}, [], "pad_to is `largest`, or [height, width]"),
        ({"pad_to": [10, 0]}, [], "pad_to is `largest`, or [height, width]"),
        ({"pad_to": [64, 48], "pad_multiple": 32}, [], "no multiple of pad_multiple"),
        ({"pad_to": "largest"}, [{"mix": {"cutmix": 1}}], "a batch with padding cannot mix"),
    ],
)
def test_wrong_padding_is_refused(tmp_path, batch, later, message):
    content = recipe(batch=batch)
    content["stages"] += later
    assert message in run("check", save_recipe(tmp_path / "r.yaml", content)).stderr


@pytest.mark.parametrize("antialias", [True, False])
def test_a_resize_into_interleaved_bytes_gives_the_planar_pixels(tree, antialias):
    """Rows without padding are written by the resize itself, and the others by packing."""
    stages = {"resize": {"size": 40, "antialias": antialias}}, "flip"
    planar, interleaved = (
        batches(recipe(*stages, batch={"size": 2, "pad_to": "largest", "layout": layout}), tree)
        for layout in ("nchw", "nhwc")
    )
    is_padded = set()
    for (expected, *_), (images, _, pixel_mask, *_) in zip(planar, interleaved, strict=True):
        assert images.dtype == np.uint8
        assert np.array_equal(images.transpose(0, 3, 1, 2), expected)
        is_padded |= {not row.all() for row in pixel_mask}
    assert is_padded == {False, True}
