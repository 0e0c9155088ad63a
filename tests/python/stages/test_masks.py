import io
import shutil
import tarfile

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import interpolate

import feedline
from deep_files import npy_of
from support import drawn, epoch, explain, picture, recipe, run, save_recipe

NAMES = ["a", "b", "c"]
ONE_BY_ONE = {"size": 1}


def labels_for(height, width):
    y, x = np.mgrid[:height, :width]
    return ((y // 7 * 5 + x // 5) % 21).astype(np.uint8)


def save_palette(labels, path, **options):
    mask = Image.fromarray(labels, "P")
    mask.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    mask.save(path, **options)


@pytest.fixture
def voc(tmp_path):
    """images/ and masks/, with palette masks that have a transparent index."""
    rng = np.random.default_rng(0)
    (tmp_path / "images").mkdir()
    (tmp_path / "masks").mkdir()
    for name, size in zip(NAMES, [(50, 70), (64, 41), (33, 33)], strict=True):
        picture(rng, *size).save(tmp_path / f"images/{name}.jpg")
        save_palette(labels_for(*size), tmp_path / f"masks/{name}.png", transparency=0)
    return tmp_path


def with_masks(voc, *stages, **top):
    return recipe(*stages, batch=ONE_BY_ONE, source={"masks": voc / "masks"}, **top)


def masks_of(content, data):
    with feedline.Loader(content, data=data, fields=["masks"]) as loader:
        return [masks[0] for (masks,) in loader]


def assert_stored_labels(masks):
    assert [mask.dtype for mask in masks] == [np.int64] * 3
    assert all(np.array_equal(mask, labels_for(*mask.shape)) for mask in masks)
    assert [mask.shape for mask in masks] == [(50, 70), (64, 41), (33, 33)]


def test_a_mask_takes_its_pictures_geometry(voc):
    stages = [{"random_resize": {"range": [20, 90], "mode": "bicubic"}}, "flip"]
    stages += [{"random_crop": {"size": 60, "pad_if_needed": True, "fill": 9}}]
    content = with_masks(voc, *stages, mask_fill=200)
    masks = masks_of(content, voc / "images")
    for mask, line in zip(masks, explain(content, voc / "images", "--count", 3), strict=True):
        source, size, box = (
            drawn(line, name) for name in ("decode", "random_resize", "random_crop")
        )
        labels = torch.tensor(labels_for(source["height"], source["width"]))[None, None].float()
        labels = interpolate(labels, (size["height"], size["width"]), mode="nearest-exact")[0, 0]
        labels = labels.flip(1) if drawn(line, "flip")["applied"] else labels
        padded = np.pad(labels.numpy(), 60, constant_values=200)
        assert np.array_equal(mask, padded[box["top"] + 60 :, box["left"] + 60 :][:60, :60])
    assert any(200 in mask for mask in masks)


def test_a_warped_mask_equals_a_picture_of_it_warped_by_nearest(voc):
    warp = {"rotate": 40, "shear": 10, "scale": [0.6, 0.9]}
    for name in NAMES:
        size = Image.open(voc / f"images/{name}.jpg").size
        Image.fromarray(labels_for(*size[::-1])).save(voc / f"masks/{name}.png")
    as_pictures = recipe({"grid_sample": warp | {"mode": "nearest", "fill": 255}}, batch=ONE_BY_ONE)
    with feedline.Loader(as_pictures, data=voc / "masks") as loader:
        expected = [images[0, 0] for images, _ in loader]
    masks = masks_of(with_masks(voc, {"grid_sample": warp}), voc / "images")
    assert all(255 in a and np.array_equal(a, b) for a, b in zip(masks, expected, strict=True))


def test_masks_can_keep_their_size(voc):
    content = with_masks(voc, {"resize": [8, 8]}, keep_mask_size=True)
    assert_stored_labels(masks_of(content, voc / "images"))
    with pytest.raises(feedline.Error, match="masks of differing sizes need a batch size of 1"):
        epoch(content, voc / "images", batch_size=3)


def test_each_view_has_its_own_mask(voc):
    content = with_masks(voc, {"views": [[], {"flip": 1}]})
    with feedline.Loader(content, data=voc / "images", fields=["masks"]) as loader:
        ((plain, mirrored),) = next(iter(loader))
    assert np.array_equal(plain[0], labels_for(50, 70))
    assert np.array_equal(mirrored, plain[:, :, ::-1])


@pytest.mark.parametrize("form", ["L", "LA", "RGB", "I;16", "bmp"])
def test_grey_masks_in_any_form_keep_their_values(voc, form):
    suffix = "_gt.bmp" if form == "bmp" else "_gt.png"
    for name in NAMES:
        labels = np.asarray(Image.open(voc / f"masks/{name}.png"))
        mask = Image.fromarray(labels.astype(np.uint16) if form == "I;16" else labels)
        (mask if form in ("bmp", "I;16") else mask.convert(form)).save(
            voc / f"masks/{name}{suffix}"
        )
    content = recipe(batch=ONE_BY_ONE, source={"masks": voc / "masks", "mask_suffix": suffix})
    assert_stored_labels(masks_of(content, voc / "images"))


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_packed_palettes_keep_their_indices(voc, bits):
    labels = labels_for(50, 70) % (1 << bits)
    save_palette(labels, voc / "masks/a.png", bits=bits)
    assert np.array_equal(masks_of(with_masks(voc), voc / "images")[0], labels)


@pytest.mark.parametrize(
    ("header", "row", "source"),
    [
        ("", "images/{0}.jpg masks/{0}.png", {"mask_column": 2}),
        (
            "image,mask,kind\r\n",
            "images/{0}.jpg,{0}.png,3",
            {"mask_column": "mask", "masks": "masks"},
        ),
        ("", "{0}", {"root": "images", "pattern": "{id}.jpg", "masks": "masks"}),
    ],
)
def test_a_list_names_masks(voc, header, row, source):
    (voc / "list.txt").write_text(header + "\n".join(map(row.format, NAMES)))
    path = save_recipe(voc / "r.yaml", recipe(batch=ONE_BY_ONE, source=source))
    assert_stored_labels(masks_of(path, voc / "list.txt"))


def test_a_shard_holds_masks(voc, capfd):
    with tarfile.open(voc / "0.tar", "w") as shard:
        for name in NAMES:
            shard.add(voc / f"masks/{name}.png", f"{name}.png")
            shard.add(voc / f"images/{name}.jpg", f"{name}.jpg")
        shard.add(voc / "images/a.jpg", "lonely.jpg")
    source = {"mask_column": "png", "index_cache": voc / "cache"}
    assert_stored_labels(masks_of(recipe(batch=ONE_BY_ONE, source=source), voc / "0.tar"))
    assert "lack of a mask: 1, namely lonely.jpg" in capfd.readouterr().err


def png(array):
    file = io.BytesIO()
    Image.fromarray(array).save(file, "png")
    return file.getvalue()


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (png(labels_for(41, 64)), "it is 41 high x 64 wide, but the image is 64 high x 41 wide"),
        (png(np.full((64, 41, 3), [128, 0, 0], np.uint8)), "it has colors, such as 128,0,0"),
        (npy_of(np.full((64, 41), 65536)), "it has values above 65535"),
        (png(labels_for(64, 41))[:90], "truncated"),
    ],
    ids=["size", "colour", "large", "cut"],
)
def test_a_wrong_mask_makes_a_bad_sample(voc, capfd, contents, words):
    (voc / "masks/b.png").write_bytes(contents)
    content = with_masks(voc, {"resize": [8, 8]})
    masks, valid = epoch(
        content, voc / "images", ("masks", "valid"), batch_size=4, last_batch="pad"
    )
    assert valid.tolist() == [True, False, True, False]
    assert (masks[~valid] == 255).all()
    log = capfd.readouterr().err
    assert f"b.jpg: its mask {voc}/masks/b.png: " in log
    assert words in log
    survey = run("check", save_recipe(voc / "r.yaml", content), "--data", voc / "images", "--files")
    assert (survey.returncode, words in survey.stdout) == (1, True)


def test_missing_masks_are_named(voc):
    (voc / "masks/a.png").unlink()
    with pytest.raises(feedline.Error, match=r"its mask .*a\.png: No such file"):
        masks_of(with_masks(voc), voc / "images")
    shutil.rmtree(voc / "masks")
    with pytest.raises(feedline.Error, match=r"source\.masks, .* is not a folder"):
        masks_of(with_masks(voc), voc / "images")
    with pytest.raises(feedline.Error, match="no field 'masks'"):
        masks_of(recipe(batch=ONE_BY_ONE), voc / "images")
