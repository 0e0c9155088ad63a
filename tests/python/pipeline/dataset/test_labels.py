"""What a label's cell, a path's folder, a class file and a JSON member stand for."""

import json
import os

import pytest

from labelled import put, read, refused, warned, write, write_tar

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

IMAGES = [f"{number}.jpg" for number in range(6)]


@pytest.fixture(autouse=True)
def images(in_scratch_folder):
    write(*IMAGES)


def write_cells(*cells, header="file,seen"):
    rows = [f"{image},{cell}" for image, cell in zip(IMAGES, cells, strict=False)]
    write(labels_csv="\n".join([header, *rows, ""]))


# Tags


def test_tags_between_bars_are_warned_of_and_become_multi_hot_rows():
    write_cells("haze", "haze|road", "water", "road|haze", "road|water")
    warned("labels.csv", 'source.tag_separator to "|"')
    got = read("labels.csv", tag_separator="|")
    assert got.classes == ["haze", "road", "water"]
    assert got.labels == [[1, 0, 0], [1, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1]]


@pytest.mark.parametrize(
    ("separator", "cells"),
    [
        ("|", ["", " owl | cat |", "owl|owl"]),
        ("space", ["", "owl  cat", "owl"]),
        ("comma", ['""', '"owl, cat"', "owl"]),
        ("semicolon", ["", "owl;cat", "owl"]),
        ("comma", ["[]", "\"['owl', 'cat']\"", "['owl']"]),
        ("space", ["[]", "['owl' 'cat']", "['owl']"]),
        ("comma", ["[]", '"[""\\u006fwl"", ""cat""]"', '"[""owl""]"']),
        ("space", ["", "1 0", "1.0"]),
    ],
)
def test_tags_are_read_however_they_are_written(separator, cells):
    write_cells(*cells)
    assert read("labels.csv", tag_separator=separator).labels == [[0, 0], [1, 1], [0, 1]]


def test_tags_may_have_the_lists_own_separator():
    write(labels_txt="0.jpg 2\n1.jpg\n2.jpg 0 2\n")
    assert read("labels.txt", tag_separator="space").labels == [[0, 0, 1], [0, 0, 0], [1, 0, 1]]


@pytest.mark.parametrize("option", [{"tag_separator": "comma"}, {"label_from": "first_word"}])
def test_a_further_column_is_not_taken_for_the_label(option):
    write_cells("train,owl", "train,cat", header="file,split,seen")
    refused("labels.csv", "source.columns", **option)
    assert read("labels.csv", columns=["file", "seen"], **option).classes == ["cat", "owl"]


def test_listed_classes_are_the_columns_of_tags():
    write_cells("cat", "owl|cat")
    got = read("labels.csv", tag_separator="|", classes=["owl", "bee", "cat"])
    assert got.labels == [[0, 0, 1], [1, 0, 1]]
    refused("labels.csv", "line 3", "'owl' is not in", tag_separator="|", classes=["bee", "cat"])


@pytest.mark.parametrize("cells", [["16 0", "7"], ["0|5", "3"], ["['cat']", "['owl']"]])
def test_what_may_be_tags_is_refused_with_the_option(cells):
    write_cells(*cells)
    refused("labels.csv", "source.tag_separator")


@pytest.mark.parametrize(
    ("cells", "options", "words"),
    [
        (["1|65536"], {}, "0 to 65535"),
        (["1|-1"], {}, "0 to 65535"),
        (["cat|Cat"], {}, "differ only in case"),
        (["cat", "nan"], {}, "source.blank_label"),
        (["", ""], {}, "no sample has a tag"),
        (["cat", ""], {"blank_label": -100}, "a blank cell has no tags"),
    ],
)
def test_wrong_tags_are_refused(cells, options, words):
    write_cells(*cells)
    refused("labels.csv", words, tag_separator="|", **options)


# Blanks


def test_blank_findings_take_the_blank_label():
    write_cells("6,1.0,,", "5,,-1.0,1.0", "4,,1.0,0.0", header="file,age,dent,rust,crack")
    columns = ["file", "dent", "rust", "crack"]
    refused("labels.csv", "line 2", "empty cell", "source.blank_label", columns=columns)
    got = read("labels.csv", columns=columns, blank_label=0)
    assert got.labels == [[1, 0, 0], [0, -1, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("cells", "blank", "labels"),
    [
        (["", "dog", "cat", ""], -100, [-100, 1, 0, -100]),
        (["", "dog", "#N/A", "NA"], "bee", [1, 2, 1, 0]),
        (["", "3", "NaN", "NA", "1"], -100, [-100, 3, -100, -100, 1]),
        (["", "0.5", ""], -100, [[-100], [0.5], [-100]]),
        (["2", " ", "1"], 0, [2, 0, 1]),
    ],
)
def test_a_blank_cell_of_one_column(cells, blank, labels):
    write_cells(*cells)
    refused("labels.csv", "source.blank_label")
    assert read("labels.csv", blank_label=blank).labels == labels


def test_a_row_that_is_cut_short_is_not_blank():
    write_cells("1,0", "1", header="file,dent,rust")
    refused("labels.csv", "line 3", "2 cells instead of 3", blank_label=0)


# Where the label comes from


def test_the_class_before_boxes():
    write_cells(*(f"k{number % 2} {number} 1 10 12 " for number in range(6)))
    warned("labels.csv", "as many classes as samples", "source.label_from to first_word")
    got = read("labels.csv", label_from="first_word")
    assert (got.classes, got.labels) == (["k0", "k1"], [0, 1, 0, 1, 0, 1])


def test_the_class_from_a_listed_paths_folder():
    write("images/pie/11.jpg", "images/pie/12.jpg", "images/soup/21.jpg")
    write(train_txt="pie/11\npie/12\nsoup/21\n", names_txt="pie\nsoup\n")
    options = {"root": "images", "pattern": "{id}.jpg"}
    refused("train.txt", "source.label_from to folder", classes="names.txt", **options)
    warned("train.txt", "source.label_from to folder", **options)
    for classes in (None, "names.txt"):
        got = read("train.txt", label_from="folder", classes=classes, **options)
        assert (got.classes, got.labels) == (["pie", "soup"], [0, 0, 1])
    assert read("train.txt", label_from="none", classes="names.txt", **options).labels == [-100] * 3


def test_the_class_from_the_top_folder_is_a_name_even_if_it_is_a_number():
    write("10/x/a.jpg", "9/x/a.jpg", list_txt="./9/x/a.jpg\n10\\x\\a.jpg\n", flat_txt="0.jpg\n")
    got = read("list.txt", label_from="top_folder")
    assert (got.classes, got.labels) == (["10", "9"], [1, 0])
    assert read("list.txt", label_from="top_folder", label_type="integer").labels == [9, 10]
    refused("flat.txt", "'0.jpg' names none", label_from="folder")


def test_leading_slashes_start_from_the_root():
    write("data/a/alley/1.jpg", "data/b/barn/1.jpg")
    write(train_txt="/a/alley/1.jpg 0\n/b/barn/1.jpg 1\n")
    got = read("train.txt", root="data")
    assert (got.paths, got.labels) == (["data/a/alley/1.jpg", "data/b/barn/1.jpg"], [0, 1])


def test_absolute_paths_that_exist_stay_as_they_are():
    here = os.getcwd()
    write(f"data{here}/0.jpg", f"data{here}/1.jpg", train_txt=f"{here}/0.jpg 0\n{here}/1.jpg 1\n")
    assert read("train.txt", root="data").paths == ["0.jpg", "1.jpg"]


def test_a_header_without_a_heading_for_the_paths():
    write(labels_txt="3\nGlasses Hat Scarf \n1.jpg -1  1  1\n2.jpg  1 -1 -1\n3.jpg -1 -1  1\n")
    assert read("labels.txt", columns=[1, "Hat"]).labels == [1, -1, -1]
    assert read("labels.txt", columns=[1, "Scarf", "Glasses"]).labels == [[1, -1], [-1, 1], [1, -1]]
    refused("labels.txt", "'Cap'", "'Glasses', 'Hat'", columns=[1, "Cap"])


@pytest.mark.parametrize("indent", [None, 2])
def test_json_is_not_read_as_a_list(indent):
    write(rows_txt=json.dumps([{"file": "0.jpg", "label": 0}], indent=indent))
    refused("rows.txt", "JSON")


# Class files

SIGNS = ["stop", "yield", "turn left"]


def test_a_class_file_with_a_header_and_ids():
    write_cells(0, 1, 2)
    write(names_csv="id,name\n0,stop\n1,yield\n2,turn left\n")
    refused("labels.csv", "header", "source.class_columns, such as [id, name]", classes="names.csv")
    got = read("labels.csv", classes="names.csv", class_columns=["id", "name"])
    assert (got.classes, got.labels) == (SIGNS, [0, 1, 2])


@pytest.mark.parametrize(
    ("text", "columns", "cells"),
    [
        ("1 stop\n2 yield\n3 turn left\n", [1, 2], [3, 1]),
        ("turn left 30\nstop 4\nyield 007\n", [2, 1], ["30.0", 4]),
        (
            "\ufeffName;Size;ID\r\nstop;1;0\r\nyield;;1\r\nturn left;2;2\r\n\r\n",
            ["id", "name"],
            [2, 0],
        ),
        (',name\n0,stop\n1,"yield"\n2, turn left \n', [1, "name"], [2, 0]),
        ("s9\tstop\ns1\tyield\ns5\tturn left\n", [1, 2], ["s5", "stop"]),
        ("class name\nstop\nyield\nturn left\n", ["class name"], [2, 0]),
        ("stop,9\nyield,8\nturn left,7\n", [1], [2, 0]),
    ],
)
def test_labels_are_looked_up_by_id_or_name(text, columns, cells):
    write_cells(*cells)
    write(names_txt=text)
    got = read("labels.csv", classes="names.txt", class_columns=columns)
    assert (got.classes, got.labels) == (SIGNS, [2, 0])


@pytest.mark.parametrize(
    ("text", "columns", "words"),
    [
        ("1,stop\n2,yield\n", [1, 2], "no such id"),
        ("0,stop\n00,yield\n", [1, 2], "two classes have the id"),
        ("id,name\n0,stop\n1,yield\n", [1, 2], "looks like a heading"),
        ("nr,sign\n0,stop\n1,yield\n", [1, 2], "looks like a heading"),
        ("id,name\n0,stop\n1\n", ["id", "name"], "line 3"),
        ("id,name\n0,stop\n", ["id", "title"], "'title'"),
        ("0\tstop\n1\tyield\n", None, "source.class_columns"),
        ('{\n"0": "stop",\n"1": "yield"\n}\n', None, "JSON"),
    ],
)
def test_a_doubtful_class_file_is_refused(text, columns, words):
    write_cells(0, 1)
    write(names_txt=text)
    refused("labels.csv", words, classes="names.txt", class_columns=columns)


@pytest.mark.parametrize("text", ["1 stop\n2 yield\n", "label\nstop\nyield\n", "wnid,name\na,b\n"])
def test_lines_that_may_shift_the_names_are_warned_of(text):
    write_cells(0, 1)
    write(names_txt=text)
    warned("labels.csv", "source.class_columns", classes="names.txt")
    assert (
        read("labels.csv", classes="names.txt", class_columns="line").classes == text.splitlines()
    )


def test_numbered_names_are_no_mistake_where_labels_are_names():
    write_cells("type 2", "type 1")
    write(names_txt="type 1\ntype 2\n")
    assert read("labels.csv", classes="names.txt").labels == [1, 0]


def test_a_name_may_recur_unless_a_label_uses_it():
    write_cells(0, 1, 2)
    write(names_txt="bat\nowl\nbat\n")
    got = read("labels.csv", classes="names.txt")
    assert (got.classes, got.labels) == (["bat", "owl", "bat"], [0, 1, 2])
    write_cells("owl", "bat")
    refused("labels.csv", "'bat' twice", classes="names.txt")


def test_folders_are_found_by_id_on_disk_and_in_a_tar():
    write("data/00002/a.jpg", "data/00010/a.jpg", names_csv="10,owl\n2,cat\n1,bee\n")
    write_tar("data.tar", ["data/00002/a.jpg", "data/00010/a.jpg"])
    for path in ("data", "data.tar"):
        refused(path, "not in source.classes", classes="names.csv")
        got = read(path, classes="names.csv", class_columns=[1, 2])
        assert (got.classes, got.labels) == (["bee", "cat", "owl"], [1, 2])


# JSON members


def write_json_shard(*documents):
    texts = [text if isinstance(text, str) else json.dumps(text, indent=1) for text in documents]
    pairs = [{f"{key}.jpg": None, f"{key}.json": text} for key, text in enumerate(texts)]
    write_tar("a.tar", {name: text for pair in pairs for name, text in pair.items()})


@pytest.mark.parametrize("padding", [0, 5000])
def test_a_json_member_needs_a_key(padding):
    write_json_shard(
        {"exif": "x" * padding, "label": 3, "a": {"name": "owl"}, "tags": ["été", "b"]},
        {"exif": "", "label": 1, "a": {"name": "cat"}, "tags": []},
    )
    for label_type in ("auto", "name"):
        refused("a.tar", "[jpg, json.label]", columns=["jpg", "json"], label_type=label_type)
    refused("a.tar", "whole JSON object", columns=["jpg", "json.a"])
    refused("a.tar", "source.tag_separator", columns=["jpg", "json.tags"])
    assert read("a.tar", columns=["jpg", "json.label"]).labels == [3, 1]
    got = read("a.tar", columns=["jpg", "json.a.name"])
    assert (got.classes, got.labels) == (["cat", "owl"], [1, 0])
    got = read("a.tar", columns=["jpg", "json.tags"], tag_separator="comma")
    assert (got.classes, got.labels) == (["b", "été"], [[1, 1], [0, 0]])


def test_a_json_member_that_is_a_bare_number_needs_none():
    write_json_shard("3", "1")
    assert read("a.tar", columns=["jpg", "json"]).labels == [3, 1]


def test_an_absent_key_is_a_blank():
    write_json_shard({"label": 3}, {"label": None}, {}, {"label": 1})
    options = {"columns": ["jpg", "json.label"]}
    refused("a.tar", "1.json", "'label'", "source.blank_label", **options)
    assert read("a.tar", blank_label=-100, **options).labels == [3, -100, -100, 1]


@pytest.mark.parametrize(
    "text",
    ["", '{"label": 1', {"label": "x" * 1025}, {"label": 1, "exif": "x" * 2**20}],
    ids=["empty", "cut", "long value", "long member"],
)
def test_a_broken_json_member_is_no_blank(text):
    write_json_shard({"label": 3}, text)
    refused("a.tar", "1.json is no well-formed", columns=["jpg", "json.label"], blank_label=0)


@pytest.mark.parametrize(
    "option", [{"tag_separator": "|"}, {"blank_label": 0}, {"label_from": "first_word"}]
)
def test_options_about_cells_are_refused_for_folders(option):
    put({"data/cat/a.jpg": ""})
    write_tar("data.tar", ["cat/a.jpg", "dog/a.jpg"])
    for path in ("data", "data.tar"):
        refused(path, f"source.{next(iter(option))}", "only folders", **option)
