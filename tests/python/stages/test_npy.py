"""NumPy's .npy files as images and masks, and where a dataset takes them for samples."""

import io
import itertools
import json
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import feedline
from arrays import HEIGHT, NUMBER_TYPES, WIDTH, Reader, noise, written


@pytest.fixture
def reader(tmp_path):
    return Reader(tmp_path)


def npy(array, version=None):
    return written(np.lib.format.write_array, array, version)


def test_every_type_order_and_version_gives_the_array(reader):
    cases = {}
    forms = itertools.product(NUMBER_TYPES, "<>", "CF", [(0, 1, 2), (2, 0, 1)])
    for (dtype, byte_order, order, axes), version in zip(forms, itertools.cycle([1, 2, 3])):
        array = noise(dtype, HEIGHT, WIDTH, 5)
        stored = array.transpose(axes).astype(byte_order + dtype, order=order)
        cases[dtype, byte_order, order, axes] = npy(stored, (version, 0)), array
    cases["a batch of one"] = npy(array[None]), array
    reader.assert_images(cases, channels=5, dtype="float32")
    crops = {name: (content, array[10:27, 16:37]) for name, (content, array) in cases.items()}
    reader.assert_images(crops, {"center_crop": {"size": [17, 21]}}, channels=5, dtype="float32")


def test_grey_and_rgb_arrays_are_ordinary_images(reader):
    grey, rgb = noise("u1"), noise("u1", HEIGHT, WIDTH, 3)
    images = [Image.fromarray(each) for each in [grey, grey, grey, grey > 99, rgb, rgb]]
    arrays = [grey, grey[None], grey[..., None], grey > 99, rgb, rgb.transpose(2, 0, 1)]
    for channels, mode in [(3, "RGB"), (1, "L")]:
        cases = zip(map(npy, arrays), [image.convert(mode) for image in images], strict=True)
        reader.assert_images(dict(enumerate(cases)), channels=channels)


@pytest.mark.parametrize(
    ("shape", "channels", "axes"),
    [
        ((13, 20, 30), 13, "chw"),
        ((13, 20, 30), 30, "hwc"),
        ((13, 20, 20), [0, 2], "chw"),
        ((20, 20, 13), [0, 2], "hwc"),
        ((4, 20, 30), [0, 2], "chw"),
        ((13, 20, 30), [0, 2], None),
        ((200, 20, 20), [0, 2], None),
        ((20, 20, 200), [0, 2], None),
        ((3, 20, 3), 3, None),
        ((8, 8, 8), 8, None),
    ],
)
def test_the_axis_of_the_channels_is_evident_or_must_be_named(reader, shape, channels, axes):
    array = noise("u1", *shape)
    images = {"hwc": array, "chw": array.transpose(1, 2, 0)}
    bands = channels if isinstance(channels, list) else slice(None)
    if axes:
        reader.assert_images({axes: (npy(array), images[axes][..., bands])}, channels=channels)
        return
    reader.assert_refused(npy(array), "set decode.axes to chw or hwc", channels=channels)
    for name, image in images.items():
        reader.assert_images({name: (npy(array), image[..., bands])}, channels=channels, axes=name)


def test_a_mask_gives_the_labels_that_were_saved(reader):
    labels = noise("u1") % 7
    arrays = [labels.astype(dtype) for dtype in NUMBER_TYPES]
    arrays += [labels[None], labels[..., None], np.asfortranarray(labels.astype(">i8"))]
    np.testing.assert_array_equal(reader.masks([*map(npy, arrays)]), [labels] * len(arrays))
    for options in [{}, {"mask_threshold": 128}]:
        np.testing.assert_array_equal(reader.masks([npy(labels > 3)], **options), [labels > 3])
    with pytest.raises(feedline.Error, match="values below 0"):
        reader.masks([npy(labels.astype("i8") - 1)])


SMALL = npy(np.zeros((10, 10), "u1"))
REFUSED = {
    "its 99 bytes of data are too few": SMALL[:-1],
    r"too few for the shape \(9999, 9999\)": SMALL.replace(b"(10, 10), }    ", b"(9999, 9999), }"),
    "ends within its header": SMALL[:50],
    "version 4": SMALL.replace(b"Y\1", b"Y\4"),
    "the header is damaged": SMALL.replace(b"False", b"Falze"),
    r"shape is \(512,\), not": npy(np.zeros(512)),
    r"shape is \(2, 3, 8, 8\), not": npy(np.zeros((2, 3, 8, 8))),
    r"shape is \(0, 4\)": npy(np.zeros((0, 4))),
    "dtype is '<c8'": npy(np.zeros((4, 4), "c8")),
    r"dtype is '\|O'": npy(np.zeros((4, 4), object)),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_is_no_image_is_named(reader, reason):
    reader.assert_refused(REFUSED[reason], reason)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_nodata_is_rounded_as_the_files_values_were(reader, dtype):
    content = npy(np.array([[-9999.9, 1]], dtype))
    cases = {dtype: (content, [[np.nan, 1]])}
    reader.assert_images(cases, channels=1, dtype="float32", nodata=-9999.9)


# Datasets

MEMBERS = {
    "cat/one.npy": npy(np.full((8, 8), 1, "u1")),
    "dog/two.npy": npy(np.full((8, 8), 2, "u1")),
}
PNG = written(Image.new("L", (8, 8), 9).save, "PNG")


def write(path, members):
    if path.suffix == ".tar":
        with tarfile.open(path, "w") as tar:
            for name, content in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as file:
            for name, content in members.items():
                file.writestr(name, content)
    else:
        for name, content in members.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    return path


def samples(data, field="labels", **source):
    """Each image's level, and its value of the field."""
    recipe = {"source": source, "stages": ["decode", {"batch": {"size": 1}}]}
    with feedline.Loader(recipe, data=data, fields=["images", field], threads=1) as loader:
        return [(images.max(), values.max()) for images, values in loader]


@pytest.mark.parametrize("name", ["tree", "tree.tar", "tree.zip"])
def test_a_class_tree_has_arrays_only_if_asked(tmp_path, name):
    tree = write(tmp_path / name, MEMBERS)
    with pytest.raises(feedline.Error, match=r"no images found.*source\.format set to tree"):
        samples(tree)
    assert samples(tree, format="tree") == [(1, 0), (2, 1)]
    wrapped = {f"data/{member}": content for member, content in MEMBERS.items()}
    if name != "tree":
        assert samples(write(tmp_path / f"wrapped-{name}", wrapped), format="tree") == [
            (1, 0),
            (2, 1),
        ]
    mixed = write(tmp_path / f"mixed-{name}", MEMBERS | {"cat/one.png": PNG, "dog/two.png": PNG})
    assert samples(mixed) == samples(mixed, format="tree") == [(9, 0), (9, 1)]


def test_a_glob_a_list_and_a_table_name_arrays(tmp_path):
    tree = write(tmp_path, MEMBERS)
    rows = [{"tile": name, "label": label} for label, name in enumerate(MEMBERS)]
    lists = {
        "plain.txt": "cat/one.npy 0\ndog/two.npy 1\n",
        "headed.csv": "tile,label\ncat/one.npy,0\ndog/two.npy,1\n",
        "names.csv": "cat/one.npy,cat\ndog/two.npy,dog\n",
        "rows.jsonl": "\n".join(map(json.dumps, rows)),
    }
    write(tmp_path, {name: text.encode() for name, text in lists.items()})
    pairs = [(str(tree / name), label) for label, name in enumerate(MEMBERS)]
    frame = pd.DataFrame(pairs, columns=["tile", "label"])
    for data in [tree / "*/*.npy", *(tree / name for name in lists), pairs, frame]:
        assert samples(data) == [(1, 0), (2, 1)], data


def test_shards_have_arrays_as_images_unless_they_have_images(tmp_path):
    one, two = MEMBERS.values()
    members = {"a.npy": one, "a.cls": b"0", "b.npy": two, "b.cls": b"1"}
    assert samples(write(tmp_path / "arrays.tar", members)) == [(1, 0), (2, 1)]
    assert samples(write(tmp_path / "mixed.tar", members | {"b.png": PNG})) == [(9, 1)]
    with pytest.raises(feedline.Error, match=r"no images found.*a format that is not read"):
        samples(write(tmp_path / "unread.tar", members | {"a.heic": b"", "b.heic": b""}))
    masked = write(tmp_path / "masked.tar", {"a.npy": one, "a.png": PNG})
    assert samples(masked, "masks", mask_column="png") == [(1, 9)]
    assert samples(masked, "masks", mask_column="npy") == [(9, 1)]


def test_masks_and_pairs_may_be_arrays(tmp_path):
    write(tmp_path / "arrays", MEMBERS)
    images = write(tmp_path / "images", {"cat/one.png": PNG, "dog/two.png": PNG})
    options = {"masks": str(tmp_path / "arrays"), "mask_suffix": ".npy"}
    assert samples(images, "masks", **options) == [(9, 1), (9, 2)]
    fields = {"depth": {"type": "image", "folder": str(tmp_path / "arrays")}}
    assert samples(images, "depth", fields=fields) == [(9, 1), (9, 2)]
    write(images, MEMBERS)
    assert samples(images, "masks", masks=str(images), mask_suffix=".npy") == [(9, 1), (9, 2)]


def test_arrays_of_any_axes_go_into_their_buckets(tmp_path):
    sizes = {"wide": (20, 40), "tall": (40, 20)}
    arrays = {f"a/{name}-chw.npy": npy(noise("u1", 13, *size)) for name, size in sizes.items()}
    arrays |= {f"a/{name}-hwc.npy": npy(noise("u1", *size, 13)) for name, size in sizes.items()}
    recipe = {
        "source": {"path": str(write(tmp_path, arrays)), "format": "tree"},
        "sampler": {"buckets": [*sizes.values()], "group": 2},
        "on_bad_sample": "fail",
        "stages": [{"decode": {"channels": 13}}, "resize_to_bucket", {"batch": {"size": 2}}],
    }
    with feedline.Loader(recipe, fields=["images"], threads=1) as loader:
        assert sorted(images.shape for (images,) in loader) == [(2, 13, 20, 40), (2, 13, 40, 20)]


@pytest.mark.parametrize("decode", [{"channels": 13}, {"channels": [0, 12], "axes": "hwc"}])
def test_buckets_go_by_the_axes_that_decode_takes(tmp_path, decode):
    """By its shape alone, the first would have 3 channels and the second 8."""
    sizes = [(3, 90), (8, 20), (40, 20)]
    arrays = {f"a/{height}.npy": npy(noise("u1", height, width, 13)) for height, width in sizes}
    recipe = {
        "source": {"path": str(write(tmp_path, arrays)), "format": "tree"},
        "sampler": {"buckets": sizes, "group": 1},
        "on_bad_sample": "fail",
        "stages": [{"decode": decode}, "resize_to_bucket", {"batch": {"size": 1}}],
    }
    with feedline.Loader(recipe, fields=["images"], threads=1) as loader:
        assert sorted(images.shape[2:] for (images,) in loader) == sizes
