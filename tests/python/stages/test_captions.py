"""Captions from each kind of source, one drawn of several, and dropped ones."""

import csv
import io
import json
import tarfile
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline
from support import explain, recipe, run

LOOKS_LIKE_A_LIST = '["a cat", "a dog"]'
FIVE = ["a cat", 'a "dog"\\', "two\nlines", " é 猫 🐈 ", LOOKS_LIKE_A_LIST]


def jpeg():
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG")
    return file.getvalue()


def name_files(samples):
    """Each sample maps extensions to contents."""
    for number, members in enumerate(samples):
        for extension, content in {"jpg": jpeg(), **members}.items():
            yield f"{number:09}.{extension}", content


def write_folder(folder, samples):
    folder = folder / "images"
    folder.mkdir()
    for name, content in name_files(samples):
        (folder / name).write_bytes(content)
    return folder


def write_shard(folder, samples):
    with tarfile.open(folder / "00000.tar", "w") as tar:
        for name, content in name_files(samples):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return folder / "00000.tar"


def write_metadata(folder, captions, column="caption"):
    folder = write_folder(folder, [{}] * len(captions))
    rows = [{"file_name": f"{n:09}.jpg", column: text} for n, text in enumerate(captions)]
    (folder / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


def captioned(caption=None, **top):
    source = {"fields": {"caption": caption}} if caption else {}
    return recipe(source=source | top.pop("source", {}), batch={"size": 50}, **top)


def read(content, data, field="caption", **options):
    """The field's rows in one epoch, with None for a bad sample."""
    fields = field, "valid"
    with feedline.Loader(content, data=data, fields=fields, last_batch="partial", **options) as it:
        return [text if ok else None for batch in it for text, ok in zip(*batch, strict=True)]


def faults(content, data):
    return run("check", "-", "--data", data, "--files", input=json.dumps(content)).stdout


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("write", [write_folder, write_shard])
@pytest.mark.parametrize("extension", ["txt", "caption"])
def test_a_caption_is_the_text_as_typed(tmp_path, write, extension):
    stored = [b"\xef\xbb\xbfa cat\r\n", b" two\n\nlines \n\n", LOOKS_LIKE_A_LIST.encode(), b""]
    stored += [b"caf\xe9", "a cat".encode("utf-16"), b'\xff["a cat"]']
    data = write(tmp_path, [*({extension: text} for text in stored), {}])
    typed = ["a cat", " two\n\nlines \n", LOOKS_LIKE_A_LIST]
    assert read(captioned(extension), data) == [*typed, "", None, None, None, None]
    content = captioned({"from": extension, "type": "text", "missing": "a photo"})
    assert read(content, data) == [*typed, "a photo", None, None, None, "a photo"]
    assert f"000000004.{extension}: byte 4 is not UTF-8" in faults(content, data)


def test_clip_train_needs_one_override(tmp_path):
    data = write_shard(tmp_path, [{"txt": b"a cat", "json": b"{}"}, {"json": b"{}"}] * 2)
    overrides = {"source.fields.caption": "txt"}
    assert read("clip-train", data, overrides=overrides, batch_size=4) == ["a cat"] * 4
    with pytest.raises(feedline.Error, match=r"source\.fields, as in \{caption: txt\}"):
        read("clip-train", data)


def several_under_a_key(folder, count):
    content = json.dumps({"captions": FIVE}).encode()
    data = write_shard(folder, [{"json": content}] * count)
    return captioned("json.captions"), data


def several_in_json_lines(folder, count):
    return captioned(), write_metadata(folder, [[*FIVE, None]] * count)


def several_in_parquet(folder, count):
    table = pa.table({"image": [jpeg()] * count, "meta": [{"all": FIVE}] * count})
    pq.write_table(table.append_column("caption", pa.array([FIVE] * count)), folder / "t.parquet")
    return captioned({"type": "text"}), folder / "t.parquet"


def several_in_coco(folder, count):
    images = [{"id": n, "file_name": f"{n:09}.jpg", "height": 8, "width": 8} for n in range(count)]
    captions = [{"image_id": n, "caption": text} for text in FIVE for n in range(count)]
    path = write_folder(folder, [{}] * count) / "captions.json"
    path.write_text(json.dumps({"images": images, "annotations": captions}))
    return captioned({"type": "text"}), path


def several_in_a_part(folder, count):
    """A part's values are copied into the listing if the parts store them differently."""
    shard = several_under_a_key(folder, count // 2)[1]
    table = several_in_parquet(folder, count // 2)[1]
    parts = [{"path": table, "columns": ["image"], "fields": {"caption": {"from": "meta.all"}}}]
    return captioned("json.captions", source={"parts": [*parts, {"path": shard}]}), None


@pytest.mark.parametrize(
    "make",
    [
        several_under_a_key,
        several_in_json_lines,
        several_in_parquet,
        several_in_coco,
        several_in_a_part,
    ],
)
def test_one_of_several_is_drawn_and_explained(tmp_path, make):
    content, data = make(tmp_path, 200)
    texts = read(content, data)
    assert set(texts) == set(FIVE)
    assert all(abs(count - 40) < 23 for count in Counter(texts).values())  # four deviations
    arguments = ["--data", data] if data else []
    done = run("explain", "-", *arguments, "--count", 200, input=json.dumps(content, default=str))
    notes = [json.loads(line)["fields"]["caption"] for line in done.stdout.splitlines()]
    assert [note["text"] for note in notes] == [FIVE[note["choice"]] for note in notes] == texts
    assert {note["count"] for note in notes} == {5}


def test_draws_depend_on_the_address_alone(tmp_path):
    data = write_metadata(tmp_path, [FIVE] * 60)
    content = captioned({"type": "text", "drop": 0.3})
    with feedline.Loader(content, data=data, fields=["caption"], batch_size=60) as loader:
        ((first,),), ((second,),) = loader, loader
        assert first != second
        assert loader.batch("s0-e1-p7-n9") == (second[7:16],)
    assert read(content, data, batch_size=7, threads=1) == first
    assert read(content, data, seed=1) != first


def test_dropping_changes_no_other_draw(tmp_path):
    data = write_metadata(tmp_path, [FIVE] * 400)
    content = captioned({"type": "text", "drop": 0.25, "missing": "a photo"})
    kept, texts = read(captioned(), data), read(content, data)
    dropped = [
        line["fields"]["caption"]["dropped"] for line in explain(content, data, "--count", 400)
    ]
    assert texts == ["" if gone else text for text, gone in zip(kept, dropped, strict=True)]
    assert abs(sum(dropped) - 100) < 35  # four deviations


def test_only_a_real_list_is_one(tmp_path):
    data = write_metadata(tmp_path, [LOOKS_LIKE_A_LIST, ["one"], [], [""], None, [1, "a"]])
    same = [LOOKS_LIKE_A_LIST, "one"]
    assert read(captioned({"type": "text"}), data) == [*same, None, "", None, '[1, "a"]']
    assert read(captioned({"type": "text", "missing": "-"}), data)[:5] == [*same, "-", "-", "-"]
    whole = [LOOKS_LIKE_A_LIST, '["one"]', "[]", '[""]', None, '[1, "a"]']
    assert read(captioned({"type": "text", "choose": "all"}), data) == whole
    assert read(captioned({"type": "bytes"}), data)[1] == b'["one"]'

    with (data / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["file", "caption"], ["000000000.jpg", LOOKS_LIKE_A_LIST]])
    assert read(captioned({"type": "text"}), data / "list.csv") == [LOOKS_LIKE_A_LIST]
    shard = write_shard(tmp_path, [{"json": json.dumps({"caption": LOOKS_LIKE_A_LIST}).encode()}])
    assert read(captioned("json.caption"), shard) == [LOOKS_LIKE_A_LIST]


def test_lines_are_captions_by_option(tmp_path):
    stored = b"\xef\xbb\xbf\r\nfirst\r\n \r\n second, too \rthird\n"
    data = write_folder(tmp_path, [*[{"txt": stored}] * 60, {"txt": b" \n\n"}, {"txt": b"a\n\xe9"}])
    field = {"from": "txt", "type": "text", "lines": True, "missing": "-"}
    *texts, blank, broken = read(captioned(field), data)
    assert (set(texts), blank, broken) == ({"first", " second, too ", "third"}, "-", None)
    assert set(read(captioned(field | {"choose": "first"}), data)[:60]) == {"first"}


def test_broken_text_in_a_table_spoils_only_its_sample(tmp_path):
    """Python's json writes half of a cut emoji as it is."""
    data = write_metadata(tmp_path, ["🐈\t\0/", "cut \ud83d", ["fine", "\udc00"], 'caf"X'], "text")
    metadata = data / "metadata.jsonl"
    metadata.write_bytes(metadata.read_bytes().replace(b"X", b"\xe9"))
    content = captioned({"from": "text", "type": "text", "choose": "first"})
    assert read(content, data) == ["🐈\t\0/", None, None, None]
    assert f"from {metadata}: text 2: byte 1 is not UTF-8" in faults(content, metadata)


def test_rows_are_chosen_by_a_key_within_a_column(tmp_path):
    data = write_metadata(tmp_path, [{"fold": n % 2, "text": str(n)} for n in range(4)], "meta")
    content = captioned("meta.text", source={"where": {"meta.fold": 1}})
    assert read(content, data) == ["1", "3"]


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"type": "int64", "drop": 0.1}, "a field of type int64 takes no `drop`"),
        ({"type": "text", "lines": True, "choose": "all"}, "`lines` has no use"),
        ({"type": "text", "drop": 10}, "drop"),
        ("text", "{from: text, type: text}"),
    ],
)
def test_wrong_options_are_refused(field, message):
    done = run("check", "-", input=json.dumps(captioned(field)))
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize("write", [write_folder, write_shard])
def test_utf16_without_a_byte_order_mark_is_a_bad_sample(tmp_path, write):
    files = ["a cat\r\n".encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")]
    data = write(tmp_path, [{"txt": file} for file in files])
    assert read(captioned("txt", on_bad_sample="blank"), data) == ["a cat", None, None]


@pytest.mark.parametrize("name", ["metadata.csv", "list.csv"])
@pytest.mark.parametrize(
    ("comma", "cells", "expected"),
    [
        (",", [" a cat ", "", '" a dog "', "007"], [" a cat ", "", " a dog ", "007"]),
        (", ", ["a cat", "", '"a dog, sitting"'], ["a cat", "", "a dog, sitting"]),
        (",", ["", ""], ["", ""]),
    ],
    ids=["as typed", "padded", "all empty"],
)
def test_a_metadata_csv_has_the_captions_of_a_list(tmp_path, name, comma, cells, expected):
    folder = write_folder(tmp_path, [{}] * len(cells))
    rows = [("file_name", "text")] + [(f"{n:09}.jpg", cell) for n, cell in enumerate(cells)]
    (folder / name).write_text("".join(comma.join(row) + "\n" for row in rows))
    is_list = name == "list.csv"
    source = {} if is_list else {"format": "imagefolder"}
    content = captioned({"from": "text", "type": "text"}, source=source, on_bad_sample="blank")
    assert read(content, folder / name if is_list else folder) == expected


def test_two_images_with_one_caption_file_get_a_warning(tmp_path):
    folder = write_folder(tmp_path, [{"txt": b"a cat", "old.jpg": jpeg(), "old.txt": b"a dog"}])
    assert read(captioned("txt"), folder) == ["a cat", "a dog"]
    Image.new("RGB", (8, 8)).save(folder / "000000000.png")
    with pytest.warns(feedline.DatasetWarning, match=r"0\.jpg and 0+\.png both take 0+\.txt"):
        assert read(captioned("txt"), folder) == ["a cat", "a dog", "a cat"]
