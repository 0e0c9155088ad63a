"""A table's columns of boxes."""

import json

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from boxed import IMAGE, box_recipe, check, put, read_objects, refusal
from support import epoch

NAMES = ["dog", "cat", "ant"]
BOXES, LABELS = [[[10, 10, 20, 10], [0, 0, 100, 50]], [], [[1.5, 2, 3, 4]]], [[1, 0], [], [1]]
EXPECTED = [[[10, 10, 30, 20], [0, 0, 100, 50]], [], [[1.5, 2, 4.5, 6]]]
FILES = ["a.jpg", "b.jpg", "c.jpg"]
STRUCTS = [{"bbox": b, "category": c} for b, c in zip(BOXES, LABELS, strict=True)]
LISTS = [[{"bbox": b, "label": c} for b, c in zip(*s.values(), strict=True)] for s in STRUCTS]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(dict.fromkeys(FILES), "set")


def write(*cells):
    rows = [{"file_name": FILES[i % 3], "objects": cell} for i, cell in enumerate(cells)]
    put({"set/metadata.jsonl": "\n".join(map(json.dumps, rows))})
    return "set"


def read(data, *more, **source):
    return read_objects(data, *more, **{"box_format": "xywh", **source})


@pytest.mark.parametrize("cells", [STRUCTS, LISTS])
def test_an_image_folders_metadata_keeps_its_numbers_as_labels(cells):
    got = read(write(*cells))
    assert (got.boxes, got.box_labels, got.image_ids) == (EXPECTED, LABELS, [0, 1, 2])
    assert (got.classes, got.warnings) == (["0", "1"], "")
    assert read("set", classes=NAMES).objects[2] == [("cat", EXPECTED[2][0])]


@pytest.mark.parametrize("as_structs", [False, True])
def test_class_labels_give_the_names_in_memory_and_in_parquet(as_structs):
    box, label = datasets.List(datasets.Value("float32")), datasets.ClassLabel(names=NAMES)
    objects = {"bbox": datasets.List(box), "category": datasets.List(label)}
    if as_structs:
        objects = datasets.List({"bbox": box, "label": label})
    features = {"image": datasets.Image(), "image_id": datasets.Value("int64"), "objects": objects}
    columns = {"image": [{"bytes": IMAGE, "path": None}] * 3, "image_id": [7, 8, 9]}
    columns["objects"] = LISTS if as_structs else STRUCTS
    dataset = datasets.Dataset.from_dict(columns, datasets.Features(features))
    dataset.to_parquet("rows.parquet")
    for data in dataset, "rows.parquet":
        got = read(data)
        assert (got.classes, got.image_ids, got.warnings) == (NAMES, [7, 8, 9], "")
        assert (got.boxes, got.box_labels) == (EXPECTED, LABELS)
    assert read(dataset, classes=["cat", "dog"]).box_labels == [[0, 1], [], [0]]


def test_two_columns_of_a_frame_or_a_csv_file_with_names():
    names = [[NAMES[label] for label in labels] for labels in LABELS]
    frame = pd.DataFrame({"path": [f"set/{f}" for f in FILES], "boxes": BOXES, "labels": names})
    frame.assign(labels=frame.labels.map(json.dumps)).to_csv("rows.csv", sep=";", index=False)
    for data in frame, "rows.csv":
        got = read(data)
        assert (got.classes, got.boxes, got.box_labels) == (
            ["cat", "dog"],
            EXPECTED,
            [[0, 1], [], [0]],
        )
        assert "a split that lacks one would get other labels" in got.warnings
    got = read("rows.csv", classes=NAMES)
    assert (got.box_labels, got.warnings) == (LABELS, "")


def write_parquet(**columns):
    paths = [f"set/{name}" for name in FILES]
    pq.write_table(pa.table({"path": paths, "objects": STRUCTS, **columns}), "rows.parquet")
    return "rows.parquet"


@pytest.mark.parametrize(
    ("first", "absent", "last"), [(1, -1, -7), (1, -1, 2**62 + 1), (1.0, -1, 9.0), ("1", "", "x")]
)
def test_a_row_without_an_id_does_not_take_that_of_another(first, absent, last):
    assert read(write_parquet(image_id=[first, None, last])).image_ids == [first, absent, last]


def test_a_declared_size_may_be_stored_as_reals():
    as_integers = read(write_parquet(width=[400, None, 400], height=[200, None, 200])).boxes
    as_reals = read(write_parquet(width=[400.0, None, 400.0], height=[200.0, None, 200.0])).boxes
    assert as_reals == as_integers != EXPECTED


def test_a_csv_file_with_boxes_may_name_a_second_image_for_some_rows():
    rows = "path;bbox;labels;other\nset/a.jpg;[[1, 2, 3, 4]];[0];set/b.jpg\nset/c.jpg;[];[];\n"
    put({"rows.csv": rows})
    second = {"from": "other", "type": "image", "missing": 0}
    content = box_recipe(box_format="xywh", fields={"second": second})
    seconds, names = epoch(content, "rows.csv", ("second", "other"))
    assert list(names) == ["set/b.jpg", ""]
    assert not seconds[1].any()


def test_the_images_may_lie_in_folders_that_are_named_after_the_classes():
    put({"cat/a.jpg": None, "rows.csv": "path;bbox;labels\ncat/a.jpg;[[1, 2, 3, 4]];[0]\n"})
    assert read("rows.csv", classes=NAMES).objects == [[("dog", [1, 2, 4, 6])]]


def test_a_csv_file_may_have_a_title_and_headings_in_capitals():
    put({"rows.csv": "My boxes\nPath|BBox|Labels\nset/a.jpg|[[1, 2, 3, 4]]|[1]\n"})
    assert "source.skip_rows" in refusal("rows.csv", box_format="xywh")
    assert read("rows.csv", skip_rows=1, delimiter="|").objects == [[("1", [1, 2, 4, 6])]]


@pytest.mark.parametrize(
    ("box", "options"),
    [
        ([10, 10, 30, 20], {"box_format": "xyxy"}),
        ([20, 15, 20, 10], {"box_format": "cxcywh"}),
        ([0.2, 0.3, 0.2, 0.2], {"box_format": "cxcywh", "box_coordinates": "shares"}),
    ],
)
def test_the_format_is_what_the_options_say(box, options):
    got = read(write({"bbox": [box], "category": [0]}), **options)
    assert got.objects == [[("0", [10, 10, 30, 20])]]


def test_options_that_the_numbers_belie_are_refused():
    path = write(*[{"bbox": [[40, 30, 5, 5]], "category": [0]}] * 3)
    assert "3 of 3 boxes end before they start" in refusal(path, box_format="xyxy")
    assert "but a box has 40" in refusal(path, box_format="xywh", box_coordinates="shares")
    assert "need source.box_format" in refusal(path, box_coordinates="pixels")
    assert "to read 'objects.bbox' as boxes, set source.box_format" in check(path)[1]
    path = write({"bbox": [[0.1, 0.1, 0.5, 0.5]], "category": [0]})
    assert "set source.box_coordinates" in refusal(path, box_format="xywh")


def test_columns_are_named_where_the_choice_is_not_evident():
    path = write({"bbox": [[1, 2, 3, 4]], "category": [0], "label": [2]})
    assert "could be in 'objects.category' or in 'objects.label'" in refusal(
        path, box_format="xywh"
    )
    assert read(path, box_columns=["objects.bbox", "objects.label"]).box_labels == [[2]]
    wrong = ["objects.box", "objects.label"]
    assert "it lacks the key 'box'" in refusal(path, box_format="xywh", box_columns=wrong)


def test_crowds_are_dropped_unless_they_are_kept():
    mixed = [LISTS[0][0], LISTS[0][1] | {"iscrowd": True}]
    assert read(write(LISTS[2], mixed)).box_labels == [[1], [1]]
    path = write(STRUCTS[2], STRUCTS[0] | {"iscrowd": [1, 0]}, None)
    assert read(path).box_labels == [[1], [0], []]
    assert read(path, keep_crowds=True).box_labels == [[1], [1, 0], []]


def test_rows_that_are_left_out_take_their_other_columns_with_them():
    cells = [STRUCTS[1], STRUCTS[0], {"bbox": BOXES[0], "category": [1]}, STRUCTS[2]]
    columns = {"image": [b"", IMAGE, b"", IMAGE], "objects": cells, "note": ["w", "xx", None, "z"]}
    pq.write_table(pa.table(columns), "rows.parquet")
    got = read("rows.parquet", "note", "valid", drop_empty=True)
    assert (got.image_ids, got.note, got.valid) == ([1, 3], ["xx", "z"], [True, True])
    assert got.boxes == [EXPECTED[0], EXPECTED[2]]
    assert "rows.parquet, row 2: it has 2 boxes but 1 classes" in got.warnings


def test_check_names_wrong_rows_and_boxes_beyond_the_real_image():
    path = write(
        {"bbox": [[90, 0, 20, 10]], "category": [0]},
        {"bbox": [[1, 2, 3]], "category": [0]},
        {"bbox": [[1, 2, 3, 4]], "category": [3]},
    )
    status, text = check(path, "--files", box_format="xywh", classes=NAMES)
    assert status != 0
    assert "a.jpg, object 0: the box from (90, 0) to (110, 10) overhangs" in text
    assert "metadata.jsonl, row 1: object 0: its box is [1, 2, 3], and not a list of four" in text
    assert "metadata.jsonl, row 2: object 0: the class 3 is unknown" in text


def test_check_names_a_coco_files_faults_by_id():
    images = [
        {"id": i, "file_name": f"{n}.jpg", "width": 100, "height": 50} for i, n in enumerate("az")
    ]
    objects = [
        {"id": 11, "image_id": 0, "category_id": 1, "bbox": [5, 5, 0, 5]},
        {"id": 12, "image_id": 0, "category_id": 1, "bbox": [90, 5, 20, 5]},
        {"id": 13, "image_id": 0, "category_id": 2, "bbox": [5, 5, 5, 5]},
    ]
    content = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "a"}]}
    put({"set/instances.json": json.dumps(content)})
    status, text = check("set/instances.json", "--files")
    assert status != 0
    assert "2 objects; images without any: 1" in text
    lines = [line for line in text.splitlines() if line.startswith(("  ", "bad: "))]
    for words in ("id 11", "is empty"), ("id 12", "overhangs"), ("id 13",), ("bad: set/z.jpg",):
        assert any(all(word in line for word in words) for line in lines), (words, text)


def test_a_subset_gets_a_warning():
    assert "source.subset is 'val', but all" in read(write(*STRUCTS), subset="val").warnings
