"""Typed fields, from lists and shards to Python, to C and over the wire."""

import csv
import io
import json
import os
import pickle
import subprocess
import tarfile

import numpy as np
import pytest
from PIL import Image

import feedline
from support import BUILD, epoch, recipe, run, save_recipe, small_recipe
from wire_client import Refused, WireClient

CAPTIONS = [
    "a cat",
    "",
    'two lines,\nwith "quotes"; and cat.jpg',
    "  spaces around  ",
    "é, 猫 and 🐈",
    "long " * 60_000,
    "0",
]
IDS = [2**63 - 1, -(2**63), 2**53 + 1, 0, -1, 7, 1234567890123456789]
SCORES = [0.1, -2.5e-7, 3.0, 1e30, 0.0, 5.25, 1 / 3]
PARSED = {"caption": "caption", "id": "id", "score": "score", "label": "labels", "path": "paths"}


def jpeg(level):
    file = io.BytesIO()
    Image.new("RGB", (12, 10), (level,) * 3).save(file, "JPEG")
    return file.getvalue()


def write_list(folder, header, rows):
    with (folder / "list.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", *header])
        for number, row in enumerate(rows):
            (folder / f"{number}.jpg").write_bytes(jpeg(number))
            writer.writerow([f"{number}.jpg", number % 3, *row])
    return folder / "list.csv"


def write_shard(path, samples):
    with tarfile.open(path, "w") as tar:
        for number, members in enumerate(samples):
            for extension, content in {"jpg": jpeg(number), **members}.items():
                member = tarfile.TarInfo(f"{number:04}.{extension}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return path


def with_fields(fields, **top):
    return recipe({"center_crop": 8}, batch={"size": 4}, source={"fields": fields}, **top)


@pytest.fixture(params=["list", "shard"])
def captioned(request, tmp_path):
    """A recipe file and its data, which hold the values above."""
    rows = list(zip(CAPTIONS, IDS, SCORES, strict=True))
    types = {"caption": "text", "id": "int64", "score": "float32"}
    if request.param == "list":
        data = write_list(tmp_path, types, rows)
        fields = {name: {"type": kind} for name, kind in types.items()}
    else:
        noise = {"hash": 2**64 - 1, "similarity": float("nan"), "text": '"}]\\'}
        samples = [
            {
                "txt": caption.encode(),
                "json": json.dumps({**noise, "id": key, "model": {"score": score}}).encode(),
                "cls": b"%d" % (number % 3),
            }
            for number, (caption, key, score) in enumerate(rows)
        ]
        data = write_shard(tmp_path / "s.tar", samples)
        origins = {"caption": "txt", "id": "json.id", "score": "json.model.score"}
        fields = {name: {"from": origins[name], "type": kind} for name, kind in types.items()}
    return save_recipe(tmp_path / "r.yaml", with_fields(fields)), data


def joined(loader):
    """Each key of one epoch's dicts, as one list."""
    batches = list(loader)
    return {key: [row for batch in batches for row in batch[key]] for key in batches[0]}


@pytest.mark.parametrize("transport", ["shared memory", "tcp"])
def test_every_value_arrives_intact(serve, captioned, transport):
    path, data = captioned
    # A budget this small leaves no room for leases, so every tensor crosses the socket.
    limits = ["--memory", "1K"] * (transport == "tcp")
    daemon = serve(path, "--data", data, *limits, bind="tcp://127.0.0.1:*")
    fields = PARSED | {"pixel_values": "images"}
    with feedline.Loader("r", endpoint=daemon.endpoint, fields=fields) as loader:
        for _ in range(3):  # later epochs reuse the slots
            got = joined(loader)
            assert list(got) == list(fields)
            assert (got["caption"], got["id"]) == (CAPTIONS, IDS)
            assert got["score"] == np.float32(SCORES).tolist()
            assert got["label"] == [0, 1, 2, 0, 1, 2, 0]
            assert got["path"] == list(loader.paths)
            assert [image[0, 0, 0] for image in got["pixel_values"]] == list(range(7))
        unused = "batches_leased" if transport == "tcp" else "batches_copied"
        assert loader.stats()[unused] == 0


def test_a_c_program_gets_values_and_offsets(captioned):
    command = [BUILD / "clients/print_captions", *captioned]
    environment = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    printed = subprocess.check_output(command, env=environment, timeout=60).decode()
    assert printed == "".join(f"{key} {text}\n" for key, text in zip(IDS, CAPTIONS, strict=True))


def test_a_request_gets_just_the_fields_that_it_names(serve, captioned):
    path, data = captioned
    with WireClient(serve(path, "--data", data).endpoint) as client:
        schema = {field["name"]: field["type"] for field in client.hello()["schema"]}
        assert (schema["images"], schema["caption"], schema["id"]) == ("image", "text", "int64")
        assert list(client.get(0, 2)) == ["labels", "indices", "valid", "images"]
        batch = client.get(0, 3, fields=["caption", "id"])
        assert list(batch) == ["id", "caption.offsets", "caption.values"]
        assert batch["caption.offsets"].tolist() == [0, 5, 5, 5 + len(CAPTIONS[2])]
        assert batch["caption.values"].tobytes().decode() == "".join(CAPTIONS[:3])
        with pytest.raises(Refused, match="no field 'captoin'; did you mean 'caption'"):
            client.get(0, 2, fields=["captoin"])


def test_fields_follow_a_shuffle_a_transform_and_pickling(captioned):
    path, data = captioned
    options = {"fields": PARSED | {"index": "indices"}, "overrides": {"sampler.shuffle": True}}
    with (
        feedline.Loader(path, data=data, last_batch="pad", framework="torch", **options) as loader,
        pickle.loads(pickle.dumps(loader)) as copy,
    ):
        assert loader.schema["caption"] == "text"
        got = joined(copy)
    order = [int(index) for index in got["index"]]
    assert order[:7] != sorted(order[:7]) == list(range(7))
    assert got["caption"] == [CAPTIONS[index] for index in order[:7]] + [""]
    assert [int(key) for key in got["id"]] == [IDS[index] for index in order[:7]] + [0]
    assert got["path"][7] == ""
    with feedline.Loader(path, data=data, transform=lambda b, _: b["id"], **options) as loader:
        assert next(iter(loader)).tolist() == [IDS[index] for index in order[:4]]


def values(tmp_path, stored, field):
    """What a shard's samples give for one field, or None where the sample is bad."""
    data = write_shard(tmp_path / "s.tar", [{} if v is None else {"v": v} for v in stored])
    content = with_fields({"f": {"from": "v", **field}})
    with feedline.Loader(content, data=data, fields={"f": "f", "valid": "valid"}) as loader:
        got = joined(loader)
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in got["f"]]
    return [row if valid else None for row, valid in zip(rows, got["valid"], strict=True)]


INT, REAL, TEXT, BYTES = ({"type": name} for name in ("int64", "float32", "text", "bytes"))


@pytest.mark.parametrize(
    ("field", "cases"),
    [
        (INT, {b" 12\r\n": 12, b"+3": 3, b"4.0": 4, b"True": 1, b"": None, None: None}),
        (INT, {b"1": 1, b"1.5": None, b"1.23457E+18": None, b"9223372036854775808": None}),
        (INT, {b"1": 1, b"1,000": None, b"0x10": None, b"1 2": None, b"1\x002": None}),
        (INT | {"missing": -1}, {b"5": 5, b"": -1, b" \n": -1, None: -1, b"five": None}),
        (REAL, {b"0.5": 0.5, b"-inf": -np.inf, b"1e39": None, b"0,5": None, b"1e": None}),
        (REAL, {b"[1, 2]": [1, 2], b"[3. 4.]": [3, 4], b"(5,6)": [5, 6], b"7 8": [7, 8]}),
        (REAL, {b"x": None, b"[1, 2]": [1, 2], b"[1]": None, b"1": None, b"[]": None}),
        (REAL | {"missing": 9}, {None: [9, 9], b"[1, 2]": [1, 2]}),
        (INT | {"missing": [4, 5]}, {b"": [4, 5], b"1": None, b"[1,2]": [1, 2]}),
        (INT, {b"[7]": [7]}),
        (INT, {b"1": 1, b"4503599627370497.5": None, b"2.00000000000000000001": None}),
        (REAL, {b"1": 1, b"(5.00)": None, b"(5,)": 5}),
        (REAL | {"missing": 0}, {b"1": 1, b"nan": 0, b"NaN\n": 0}),
        (INT | {"missing": -1}, {b"nan": -1, b"2.0": 2}),
        (TEXT | {"missing": "?"}, {b"nan": "nan"}),
        (TEXT, {b"\xef\xbb\xbfcat\r\n": "cat", b"a\n\n": "a\n", b"": "", None: None}),
        (TEXT, {b"a\0b": "a\0b", b"caf\xe9": None}),
        (TEXT | {"missing": "none"}, {b"": "none", None: "none", b" ": " "}),
        (TEXT | {"missing": ""}, {None: "", b"a": "a"}),
        (BYTES, {b"\xef\xbb\xbf\0\xff\n": b"\xef\xbb\xbf\0\xff\n", b"": None}),
        (
            TEXT | {"from": "v.a.b", "missing": "?"},
            {
                rb'{"a": {"b": "\u00e9\n\"\ud83d\udc08"}}': 'é\n"🐈',
                b'{"a.b": "dotted", "a": {"b": "nested"}}': "dotted",
                rb'{"\u0061": {"b": [1, {"c": 2}]}}': '[1, {"c": 2}]',
                b'{"a": {"b": "first", "b": "last"}}': "last",
                b'{"a": {"b": null}}': "?",
                b'{"a": null, "b": "outer"}': "?",
                b"{}": "?",
                b'{"a": {"b": "cut"}': None,
                b"[1]": None,
            },
        ),
        (REAL | {"from": "v.x", "missing": 0}, {b'{"x": NaN}': 0, b'{"x": "2.5"}': 2.5}),
    ],
)
def test_what_each_type_makes_of_a_value(tmp_path, field, cases):
    assert values(tmp_path, cases, field) == list(cases.values())


def test_a_wrong_value_is_a_bad_sample_whatever_is_asked_for(tmp_path):
    data = write_list(tmp_path, ["age"], [["31"], ["unknown"], [""], ["4"]])
    content = with_fields({"age": INT})
    assert epoch(content, data, ["valid"]).tolist() == [True, False, False, True]
    done = run("check", save_recipe(tmp_path / "r.yaml", content), "--data", data, "--files")
    assert done.returncode == 1
    assert "1.jpg: its field 'age': 'unknown' is not a whole number" in done.stdout
    assert "2.jpg: its field 'age': the value is empty; give the field a `missing`" in done.stdout


@pytest.mark.parametrize("field", [REAL, TEXT])
@pytest.mark.parametrize("key", ["similarity", "simlarity"])
def test_a_key_that_no_sample_has_is_logged(tmp_path, capfd, field, key):
    values(tmp_path, [b"{}", b'{"similarity": 1}'], field | {"from": f"v.{key}", "missing": 0})
    line = f"none of the first 2 samples has a value under the key '{key}'"
    assert (line in capfd.readouterr().err) == (key == "simlarity")


def test_a_type_that_fits_no_value_is_refused_at_the_start(tmp_path):
    data = write_list(tmp_path, ["score"], [["0,5"], ["1,25"]])
    with pytest.raises(feedline.Error, match=r"0\.jpg: its field 'score': '0,5' has a comma"):
        feedline.Loader(with_fields({"score": REAL}), data=data)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (["a"], "fields must be a map"),
        ({"a": "text"}, "a must be a map, such as {type: text}"),
        ({"a": {"from": "x"}}, "a needs 'type'"),
        ({"a": {"type": "txt"}}, "did you mean 'text'"),
        ({"a": {"type": "text", "form": "x"}}, "did you mean 'from'"),
        ({"labels": INT}, "name of a built-in field"),
        ({"a.b": INT}, "no dot"),
        ({"a" * 64: INT}, "1 to 63 bytes"),
        ({"a": INT | {"missing": "x"}}, "missing: 'x' is not a whole number"),
        ({"a": TEXT | {"missing": ["x", "y"]}}, "missing must be one value"),
        ({f"f{number}": INT for number in range(33)}, "over the limit of 32"),
    ],
)
def test_a_wrong_declaration_is_named(tree, fields, words):
    with pytest.raises(feedline.Error, match=words):
        feedline.Loader(with_fields(fields), data=tree)


def test_the_most_fields_with_the_longest_names_arrive(tmp_path):
    names = [f"{number:x>63}" for number in range(32)]
    data = write_list(tmp_path, names, [[name[-2:] for name in names]])
    with feedline.Loader(
        with_fields(dict.fromkeys(names, TEXT)), data=data, fields=names
    ) as loader:
        assert next(iter(loader)) == tuple([name[-2:]] for name in names)


def test_declared_fields_are_in_the_recipe_s_fingerprint(tmp_path):
    data = write_list(tmp_path, ["a"], [["1"]])
    declarations = [INT, INT | {"from": "a"}, TEXT, INT | {"missing": 0}]
    prints = []
    for declaration in declarations:
        with feedline.Loader(with_fields({"a": declaration}), data=data) as loader:
            prints.append(loader.state_dict()["recipe"])
    assert [prints.index(each) for each in prints] == [0, 0, 2, 3]


def test_paths_name_a_bad_sample_and_keep_any_bytes(tmp_path):
    (tmp_path / "a").mkdir()
    names = [tmp_path / "a" / os.fsdecode(name) for name in (b"bad.jpg", b"caf\xe9.jpg")]
    names[0].write_bytes(b"rubbish")
    names[1].write_bytes(jpeg(0))
    with feedline.Loader(
        recipe(), data=tmp_path, fields=["paths", "valid", "source_sizes"]
    ) as loader:
        paths, valid, sizes = next(iter(loader))
    assert (paths, valid.tolist()) == (list(map(str, names)), [False, True])
    assert sizes.tolist() == [[0, 0], [10, 12]]


GEOMETRY = [
    {"random_resized_crop": {"size": [48, 64], "scale": [0.7, 1]}},
    "flip",
    {"grid_sample": {"rotate": 20, "perspective": 0.1}},
    {"pad": 3},
]


@pytest.mark.parametrize("cache", ["0", "64M"])
def test_matrices_say_where_a_point_of_the_upright_file_went(tmp_path, cache):
    (tmp_path / "a").mkdir()
    upright = np.zeros((90, 120), np.uint8)
    upright[36:44, 50:58] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    for number in range(8):
        Image.fromarray(np.rot90(upright)).save(tmp_path / f"a/{number}.jpg", quality=98, exif=exif)
    views = {"views": [{"count": 2, "stages": GEOMETRY}]}
    content = recipe({"resize": [45, 80]}, views, cache={"pixels": cache})
    with feedline.Loader(
        content, data=tmp_path, fields=["images", "matrices", "source_sizes"]
    ) as loader:
        batches = [batch for _ in range(2) for batch in loader]
    for images, matrices, sizes in batches:
        assert sizes.tolist() == [[90, 120]] * 8
        for image, matrix in zip(np.concatenate(images), np.concatenate(matrices), strict=True):
            weights = np.where(image[0] > 20, image[0], 0)
            y, x = (np.average(axis + 0.5, weights=weights) for axis in np.indices(weights.shape))
            point = matrix @ [54, 40, 1]
            assert point[:2] / point[2] == pytest.approx([x, y], abs=0.2)


def test_matrices_are_refused_for_a_warp_that_has_none(tree):
    content = recipe({"resize": [16, 16]}, {"grid_sample": {"elastic": 0.1}})
    assert len(epoch(content, tree)) == 40
    with pytest.raises(feedline.Error, match="no matrix describes a warp"):
        epoch(content, tree, ["matrices"])


def test_a_field_is_the_same_whichever_others_are_asked_for(tree):
    content = small_recipe()
    content["stages"] += [{"mix": {"cutmix": 1, "smoothing": 0.1}}]
    names = ["images", "labels", "matrices", "source_sizes", "paths"]
    for name, together in zip(names, epoch(content, tree, names), strict=True):
        assert np.array_equal(epoch(content, tree, [name]), together), name


@pytest.mark.parametrize("kind", [iter, lambda names: dict.fromkeys(names).keys()])
def test_any_iterable_may_name_the_fields(tree, kind):
    with (
        feedline.Loader(small_recipe(), data=tree, fields=kind(["valid", "images"])) as loader,
        pickle.loads(pickle.dumps(loader)) as copy,
    ):
        for each in (loader, copy):
            assert [array.shape for array in next(iter(each))] == [(8,), (8, 3, 32, 32)]


@pytest.mark.parametrize("images", [["images"], []])
def test_the_stand_in_gpu_gives_the_same_fields(serve, captioned, images):
    """The long caption makes a batch move to larger memory after the device has written to it."""
    path, data = captioned
    content = json.loads(path.read_text())
    content["stages"] += [{"mix": {"cutmix": 1, "classes": 3}}]
    save_recipe(path, content)
    words = [(f"{d}={path}", "--data", data, "--set", f"device={d}") for d in ("cpu", "cuda")]
    daemon = serve(*words[0], *words[1], program=BUILD / "tests/cuda/feedline-stand-in")
    fields = {name: name for name in [*images, "labels", "matrices", "caption", "id"]}
    with (
        feedline.Loader("cpu", endpoint=daemon.endpoint, fields=fields) as cpu,
        feedline.Loader("cuda", endpoint=daemon.endpoint, fields=fields) as gpu,
    ):
        for _ in range(3):
            np.testing.assert_equal(joined(gpu), joined(cpu))
    assert daemon.stop() == 0, daemon.log
