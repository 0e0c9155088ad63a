"""Pascal VOC datasets."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from torchvision.datasets import VOCDetection
from torchvision.tv_tensors._dataset_wrapper import VOC_DETECTION_CATEGORIES

from boxed import check, put, read_objects, refusal, voc_object, voc_xml
from support import SHARED

BOX = [10, 10, 30, 20]
DOG = voc_xml(voc_object("dog"))


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(under="set", **files):
    put({f"Annotations/{name}.xml": xml for name, xml in files.items()}, under)
    put({f"JPEGImages/{name}.jpg": None for name in files}, under)
    return under


def read(path, **source):
    return read_objects(path, format="voc", **source)


def test_corners_are_unchanged_unless_they_count_from_one():
    path = write(b=voc_xml(voc_object("cat", (1.5, 2, 30.25, " 20\n"))), a=voc_xml())
    got = read(path)
    assert (got.image_ids, got.warnings) == (["a", "b"], "")
    assert got.objects == [[], [("cat", [1.5, 2, 30.25, 20])]]
    assert read(path, one_based_corners=True).objects[1] == [("cat", [0.5, 1, 30.25, 20])]


def test_parts_are_no_objects_and_difficult_ones_can_be_dropped():
    part = voc_object("head", (1, 1, 5, 5)).replace("object", "part")
    hard = voc_object("cat", more="<difficult>1</difficult>")
    path = write(a=voc_xml(voc_object("person", more=part + "<difficult/>"), hard))
    assert read(path).objects == [[("person", BOX), ("cat", BOX)]]
    assert read(path, drop_difficult=True).objects == [[("person", BOX)]]


def test_vocs_own_names_get_their_usual_labels():
    got = read(write(a=voc_xml(*map(voc_object, ["tvmonitor", "aeroplane", "dog", "person"]))))
    assert (len(got.classes), got.box_labels) == (20, [[19, 0, 11, 14]])


def test_kept_ids_count_from_one_as_torchvisions_do():
    path = write(a=voc_xml(*map(voc_object, ["tvmonitor", "aeroplane"])))
    got = read(path, keep_class_ids=True)
    assert (got.classes[1:], got.box_labels) == (VOC_DETECTION_CATEGORIES[1:], [[20, 1]])
    got = read(path, keep_class_ids=True, classes=["tvmonitor", "aeroplane", "ant"])
    assert (got.classes, got.box_labels) == (["N/A", "tvmonitor", "aeroplane", "ant"], [[1, 2]])


def test_subsets_have_the_same_labels_though_one_lacks_a_class():
    path = write(a=DOG, b=voc_xml(voc_object("ant")), c=voc_xml(voc_object("zebra")))
    put({"train.txt": "\ufeffc\r\na.jpg\r\n\r\n", "val.txt": "a"}, "set/ImageSets/Main")
    train, val = read(path, subset="train"), read("set/ImageSets/Main/val.txt")
    assert (train.image_ids, train.box_labels, val.box_labels) == (["c", "a"], [[2], [1]], [[1]])
    assert train.classes == val.classes == ["ant", "dog", "zebra"]
    assert train.warnings == val.warnings == read(path, subset="all").warnings == ""
    assert "including those of set/ImageSets/Main/val.txt" in read(path).warnings
    assert "no subset 'test'" in refusal(path, format="voc", subset="test")
    assert read(path, subset="val", classes=["dog", "ant"]).box_labels == [[0]]


def test_subsets_in_folders_have_the_same_labels_too(monkeypatch):
    put({"a.xml": voc_xml(voc_object("ant"), voc_object("dog")), "a.png": None}, "set/train")
    put({"b.xml": DOG, "b.JPG": None}, "set/valid")
    shutil.make_archive("set", "zip", "set")
    results = [read("set/valid"), read("set", subset="val"), read("set.zip", subset="val")]
    monkeypatch.chdir("set/valid")
    for got in *results, read("."):
        assert (got.names, got.classes, got.box_labels) == (["b.JPG"], ["ant", "dog"], [[1]])
        assert got.fingerprint == results[0].fingerprint


def test_files_as_they_are_saved_give_the_same_objects():
    xml = voc_xml(voc_object("é"))

    def declared(encoding):
        return f'<?xml version="1.0" encoding="{encoding}"?>\n{xml}'

    forms = {
        name: declared(name).encode(name) for name in ("utf-16", "iso-8859-1", "cp1252", "gb18030")
    }
    forms["bom"] = "\ufeff" + xml.replace("\n", "\r\n")
    forms["dotnet"] = declared("utf-16")
    forms["template"] = "\n  " + declared("utf-8")
    forms["pretty"] = xml.replace("é", "\n\t e\u0301 \n")
    forms["escaped"] = xml.replace("é", "<![CDATA[é]]>").replace("30", "&#51;0")
    forms["unsized"] = xml.replace(">100<", ">0<")
    got = read(write(**forms))
    assert (got.objects, got.warnings) == ([[("é", BOX)]] * len(forms), "")


def test_an_undeclared_code_page_matters_only_in_a_name():
    path = write(
        a=voc_xml(voc_object("dog"), more="<path>D:\\数据</path>").encode("gbk"),
        b=voc_xml(voc_object("狗")).encode("gbk"),
    )
    got = read(path)
    assert got.objects == [[("dog", BOX)]]
    assert "b.xml: line 2: the name is not in UTF-8" in got.warnings


def test_one_wrong_object_leaves_its_image_out_as_a_fault():
    dog = voc_object("dog")
    wrong = {
        "comma": (voc_object("dog", ("1,5", 2, 3, 4)), "<xmin>: '1,5' is no number"),
        "corner": (dog.replace("ymax", "top"), "the object that ends here has no <ymax>"),
        "unnamed": (voc_object(""), "the object's <name> is empty"),
        "twice": (voc_object("dog", more="<name>cat</name>"), "the object has a second <name>"),
        "nested": (f"<objects>{dog}</objects>", "an <object> must lie directly in <annotation>"),
        "hard": (voc_object("dog", more="<difficult>?</difficult>"), "<difficult> is '?'"),
        "unclosed": ("<object></name>", "its XML is malformed"),
        "deep": ("<a>" * 100, "nested deeper than the limit"),
    }
    entities = '<!DOCTYPE a [<!ENTITY e "dog">]>' + voc_xml(voc_object("&e;"))
    files = {name: voc_xml(dog, text) for name, (text, _) in wrong.items()}
    path = write(good=DOG, empty="", other="<svg/>", entities=entities, **files)
    assert read(path).names == ["good.jpg"]
    status, text = check(path, "--files", format="voc")
    assert status != 0
    assert "faults met while listing: 11" in text
    for name, (_, words) in wrong.items():
        assert f"set/Annotations/{name}.xml: line 3: {words}" in text


def test_images_go_by_the_xml_files_name_and_whatever_lacks_a_partner_is_named():
    stale, png = (voc_xml(more=f"<filename>{name}</filename>") for name in ("b.jpg", "C:\\b.png"))
    path = write(a=stale, b=png, gone=DOG)
    put({"b.png": None, "unseen.jpg": None}, "set/JPEGImages")
    Path("set/JPEGImages/gone.jpg").unlink()
    assert read(path).names == ["a.jpg", "b.png"]
    text = check(path, "--files", format="voc")[1]
    assert "gone.xml: set/JPEGImages/ has no image named gone" in text
    assert "set/JPEGImages/unseen.jpg: it has no XML file" in text


def test_check_names_empty_and_overhanging_boxes_by_line():
    path = write(a=voc_xml(voc_object("dog", (5, 5, 5, 9)), voc_object("dog", (5, 5, 101, 9))))
    status, text = check(path, "--files", format="voc")
    assert status == 0
    assert "\n  set/Annotations/a.xml, line 2: the box from (5, 5) to (5, 9) is empty" in text
    assert "\n  set/Annotations/a.xml, line 3: the box from (5, 5) to (101, 9) overhangs" in text
    assert "set source.format to voc" in check(path)[1]


@pytest.mark.parametrize("name", ["voc2012", "voc-bccd", "voc-labelme"])
def test_real_files_give_torchvisions_objects(name):
    folder = SHARED / "annotations" / name
    if not folder.is_dir():
        pytest.skip("../shared/annotations is absent")
    got, files = read(folder), sorted(folder.glob("Annotations/*.xml"))
    assert (got.image_ids, got.warnings) == ([file.stem for file in files], "")
    for file, objects in zip(files, got.objects, strict=True):
        # Its reader takes labelme's empty inner <annotation> for the whole, unless it is removed.
        root = ElementTree.parse(file).getroot()
        for inner in root.findall("annotation"):
            root.remove(inner)
        parsed = VOCDetection.parse_voc_xml(root)["annotation"]["object"]
        boxes = [[float(o["bndbox"][k]) for k in ("xmin", "ymin", "xmax", "ymax")] for o in parsed]
        # Empty boxes are not delivered.
        kept = [i for i, (x1, y1, x2, y2) in enumerate(boxes) if x1 < x2 and y1 < y2]
        assert [label for label, _ in objects] == [parsed[i]["name"] for i in kept]
        assert np.allclose([box for _, box in objects], [boxes[i] for i in kept], 0, 1e-3)
