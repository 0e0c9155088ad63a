"""The stage `patchify`, against NumPy's reshaping of each row as it comes in a batch of its own."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import feedline
from painted_objects import write_painted
from support import drawn, explain, recipe, run, save_recipe, write_tree

QWEN = {"size": 14, "merge": 2, "frames": 2}
RESIZE = {"smart_resize": {"factor": 28, "min_pixels": 784, "max_pixels": 16000}}
NORMALIZE = {"normalize": {"mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4]}}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("patches"), 17, sides=(25, 150))


@pytest.fixture(scope="module")
def damaged(data, tmp_path_factory):
    """Some files have no header, and others promise a size in theirs but have no pixels."""
    folder = shutil.copytree(data, tmp_path_factory.mktemp("damaged") / "data")
    paths = sorted(folder.glob("*/*.jpg"))
    paths[3].write_bytes(b"no image")
    for path, size in [(paths[0], (300, 30)), (paths[9], (28, 28)), (paths[16], (90, 90))]:
        Image.effect_noise(size, 60).save(path, "PNG")
        path.write_bytes(path.read_bytes()[:60])
    return folder


def patches_of(image, layout="nchw", size=16, merge=1, frames=1, pad_to=None):
    pixels = image.transpose(1, 2, 0) if layout == "nchw" else image
    height, width, channels = pixels.shape
    block = size * merge
    cut = pixels.reshape(height // block, merge, size, width // block, merge, size, channels)
    patches = cut.transpose(0, 3, 1, 4, 2, 5, 6).reshape(-1, 1, size, size, channels)
    patches = patches.repeat(frames, 1)
    patches = patches.transpose(0, 4, 1, 2, 3) if layout == "nchw" else patches
    return patches.reshape(len(patches), -1), (height // size, width // size)


def with_patches(content, options):
    return content | {"stages": [*content["stages"], {"patchify": options}]}


def batches(content, data, fields, **options):
    options.setdefault("last_batch", "partial")
    with feedline.Loader(content, data=data, fields=fields, **options) as loader:
        return list(loader)


def as_bits(tensor):
    """NumPy has no bfloat16."""
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def assert_patches(content, options, data, view=None):
    """Returns how many rows had no sample."""
    fields = ["images", "valid", "patch_grid", "patch_grid_thw"]
    fields += ["patch_mask"] * ("pad_to" in options)
    layout = content["stages"][-1]["batch"].get("layout", "nchw")
    alone = iter(batches(content, data, fields[:2], batch_size=1, framework="torch"))
    cut = with_patches(content, options)
    blank_rows = 0
    for batch in batches(cut, data, fields, batch_size=7, last_batch="pad", framework="torch"):
        images, valid, grids, thw, *mask = (
            as_bits(field[view] if isinstance(field, list) else field) for field in batch
        )
        rows = []
        for is_valid in valid:
            own, own_valid = next(alone, (None, [False]))
            assert is_valid == own_valid[0]
            if is_valid:
                image = as_bits(own if view is None else own[view])[0]
                rows.append(patches_of(image, layout, **options))
            else:
                merge = options.get("merge", 1)
                rows.append((np.zeros((merge**2, images.shape[-1]), images.dtype), (merge, merge)))
                blank_rows += 1
        assert grids.dtype == thw.dtype == np.int64
        assert grids.tolist() == [[*grid] for _, grid in rows]
        assert thw.tolist() == [[1, *grid] for _, grid in rows]
        if mask:
            limit = options["pad_to"]
            expected = np.stack([np.pad(own, [(0, limit - len(own)), (0, 0)]) for own, _ in rows])
            inside = np.arange(limit) < grids.prod(1, keepdims=True)
            np.testing.assert_array_equal(mask[0], inside.astype(np.int32), strict=True)
        else:
            expected = np.concatenate([own for own, _ in rows])
        np.testing.assert_array_equal(images, expected, strict=True)
    assert next(alone, None) is None
    return blank_rows


@pytest.mark.parametrize(
    ("options", "batch", "stages"),
    [
        (QWEN, {}, [NORMALIZE]),
        (QWEN, {"dtype": "bfloat16"}, [NORMALIZE, {"erase": {"noise": True}}]),
        (QWEN | {"pad_to": 100}, {"dtype": "float16", "layout": "nhwc"}, [NORMALIZE]),
        ({"size": 4, "frames": 3}, {"layout": "nhwc"}, ["flip"]),
        ({"size": 7, "merge": 4, "pad_to": 330}, {}, ["erase"]),
        ({"size": 8, "pad_to": 12}, {"dtype": "float32"}, [{"random_crop": [24, 16]}]),
        ({"size": 8}, {}, [{"random_crop": [24, 16]}]),
        (QWEN, {}, [{"resize": {"size": [56, 532]}}, NORMALIZE]),  # several tiles wide
    ],
    ids=str,
)
def test_every_form_and_dtype(data, options, batch, stages):
    assert assert_patches(recipe(RESIZE, *stages, batch={"size": 1, **batch}), options, data) == 4


def test_grey(data):
    content = {"stages": [{"decode": {"channels": 1}}, RESIZE, "normalize", {"batch": {}}]}
    assert_patches(content, QWEN, data)


@pytest.mark.parametrize("padding", [{}, {"pad_to": 100}], ids=str)
@pytest.mark.parametrize(("policy", "blank_rows"), [("replace", 4), ("blank", 8)])
def test_bad_samples(damaged, policy, blank_rows, padding):
    content = recipe(RESIZE, NORMALIZE, on_bad_sample=policy)
    assert assert_patches(content, QWEN | padding, damaged) == blank_rows


@pytest.mark.parametrize("padding", [{}, {"pad_to": 100}], ids=str)
def test_batches_without_a_good_row(tmp_path, damaged, padding):
    (tmp_path / "a").mkdir()
    paths = sorted(damaged.glob("*/*.jpg"))
    for number, path in enumerate([paths[0]] * 7 + [paths[1]]):
        shutil.copy(path, tmp_path / f"a/{number}.jpg")
    content = recipe(RESIZE, on_bad_sample="blank")
    assert assert_patches(content, QWEN | padding, tmp_path) == 13
    beyond = {"last_batch": "pad", "batch_size": 8, "rank": 1, "world_size": 2}
    ((images,),) = batches(with_patches(content, QWEN | padding), tmp_path, ["images"], **beyond)
    assert images.shape == ((8, 100, 1176) if padding else (32, 1176))
    assert not images.any()


@pytest.mark.parametrize(("view", "padding"), [(0, {}), (1, {}), (1, {"pad_to": 100})], ids=str)
def test_each_view_has_its_own_patches(data, view, padding):
    content = recipe({"views": [{"resize": {"size": [28, 56]}}, RESIZE]})
    assert_patches(content, QWEN | padding, data, view)


@pytest.mark.parametrize("padding", [{}, {"pad_to": 100}], ids=str)
def test_other_fields_are_as_in_a_padded_batch(data, tmp_path, padding):
    for path in data.glob("*/*.jpg"):
        (tmp_path / path.parent.name).mkdir(exist_ok=True)
        with Image.open(path) as image:
            labels = image.convert("L").point(lambda level: level // 64)
        labels.save(tmp_path / path.parent.name / f"{path.stem}.png")
    pair = {"type": "image", "folder": str(tmp_path)}
    source = {"masks": str(tmp_path), "fields": {"target": pair}}
    padded = recipe(RESIZE, batch={"pad_to": "largest"}, source=source)
    cut = with_patches(recipe(RESIZE, batch={"size": 64}, source=source), QWEN | padding)
    for fields in (["masks", "images"], ["target", "images"], ["pixel_mask"], ["sizes", "images"]):
        ((ours, *_),), ((theirs, *_),) = batches(cut, data, fields), batches(padded, data, fields)
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("padding", [{}, {"pad_to": 100}], ids=str)
def test_objects_are_as_in_a_padded_batch(tmp_path, padding):
    path = write_painted(tmp_path, count=5).path
    fields = ["images", "boxes", "keypoints", "instance_masks"]
    batch = {"size": 5, "coordinates": "shares"}
    (ours,) = batches(with_patches(recipe(RESIZE, batch=batch), QWEN | padding), path, fields)
    (theirs,) = batches(recipe(RESIZE, batch=batch | {"pad_to": "largest"}), path, fields)
    assert sum(map(len, ours[1])) == 9
    np.testing.assert_equal(ours[1:], theirs[1:])


def test_the_fields_names_are_free_without_the_stage(data, tmp_path):
    rows = "".join(f"{path},7\n" for path in sorted(data.glob("*/*.jpg"))[:2])
    (tmp_path / "list.csv").write_text("path,patch_grid\n" + rows)
    content = recipe(
        RESIZE, batch={"size": 1}, source={"fields": {"patch_grid": {"type": "int64"}}}
    )
    assert batches(content, tmp_path / "list.csv", ["patch_grid"]) == [([7],), ([7],)]
    with pytest.raises(feedline.Error, match="patchify adds the field 'patch_grid', so give"):
        batches(with_patches(content, QWEN), tmp_path / "list.csv", ["patch_grid"])


def test_a_wide_table_makes_room_for_the_fields(data):
    pyarrow = pytest.importorskip("pyarrow")
    paths = [str(path) for path in sorted(data.glob("*/*.jpg"))[:2]]
    columns = {f"c{number}": [number] * 2 for number in range(70)}
    table = pyarrow.table({"path": paths, "label": [0, 1], "patch_grid": [7, 7], **columns})
    content = with_patches(recipe({"resize": {"size": [16, 32]}}), {"pad_to": 3})
    (batch,) = batches(content, table, ["patch_grid", "patch_grid_thw", "patch_mask", "c5"])
    assert [field[0].tolist() for field in batch] == [[1, 2], [1, 1, 2], [1, 1, 0], 5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (QWEN, r"\.jpg: patchify: the image is .* multiples of 28; `smart_resize: {factor: 28}`"),
        ({"size": 1, "pad_to": 9}, r"\.jpg: patchify: .* makes \d+ patches, but pad_to is 9"),
    ],
)
def test_a_picture_that_does_not_fit_is_named(data, options, message):
    with pytest.raises(feedline.Error, match=message):
        batches(with_patches(recipe(), options), data, ["images"])


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        (["batch", {"mix": {"cutmix": 1}}, "patchify"], "cannot have both 'mix' and 'patchify'"),
        (["batch", "patchify", {"mix": {"cutmix": 1}}], "cannot have both 'patchify' and 'mix'"),
        (["batch", "flatten", "patchify"], "cannot have both 'flatten' and 'patchify'"),
        (["batch", "patchify", "flatten"], "cannot have both 'patchify' and 'flatten'"),
        ([{"batch": {"pad_multiple": 16}}, "patchify"], "remove pad_to and pad_multiple"),
        ([{"batch": {"coordinates": "padded_shares"}}, "patchify"], "use `coordinates: shares`"),
        (["batch", {"patchify": {"merge": 2, "pad_to": 3}}], "one block has 4 patches"),
        (["batch", {"patchify": {"p": 0.5}}], "'p'"),
        (["patchify", "batch"], "needs 'batch' before it"),
    ],
)
def test_wrong_recipes_are_refused(tmp_path, stages, message):
    done = run("check", save_recipe(tmp_path / "r.yaml", {"stages": ["decode", *stages]}))
    assert done.returncode != 0
    assert message in done.stderr


@pytest.mark.parametrize(
    ("preset", "shape"), [("qwen2-vl", "? x 1176"), ("siglip2-naflex", "64 x 256 x 768")]
)
def test_check_and_explain(data, preset, shape):
    done = run("check", preset, "--data", data)
    assert done.returncode == 0, done.stderr
    assert f"patchify {shape} float32 cpu" in " ".join(done.stdout.split())
    ((grids,),) = batches(preset, data, ["patch_grid"], batch_size=17)
    notes = [drawn(line, "patchify") for line in explain(preset, data, "--count", 17)]
    assert [[each["rows"], each["columns"]] for each in notes] == grids.tolist()


def test_explain_gives_each_view_s_grid(data):
    content = with_patches(recipe({"views": [{"resize": {"size": [28, 56]}}, RESIZE]}), QWEN)
    ((grids,),) = batches(content, data, ["patch_grid"], batch_size=17)
    for row, line in enumerate(explain(content, data, "--count", 17)):
        notes = [each for each in line["stages"] if each["stage"] == "patchify"]
        assert [[each["view"], each["rows"], each["columns"]] for each in notes] == [
            [view, *grids[view][row]] for view in range(2)
        ]


@pytest.mark.parametrize("padding", [{}, {"pad_to": 100}], ids=str)
@pytest.mark.parametrize("resize", [RESIZE, {"resize": {"size": [56, 84]}}], ids=["own", "fixed"])
def test_preview_shows_the_whole_pictures(data, damaged, tmp_path, resize, padding):
    def sheet(content, folder):
        path = save_recipe(tmp_path / "r.yaml", content)
        done = run("preview", path, "--data", folder, "-o", tmp_path / "sheet.png", "--size", 64)
        assert done.returncode == 0, done.stderr
        return np.asarray(Image.open(tmp_path / "sheet.png"))

    content = recipe(resize, NORMALIZE, on_bad_sample="blank")
    cut = with_patches(content, QWEN | padding)
    np.testing.assert_array_equal(sheet(cut, data), sheet(content, data))
    assert sheet(cut, damaged).shape == sheet(content, damaged).shape
