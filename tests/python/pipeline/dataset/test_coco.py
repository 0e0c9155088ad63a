"""COCO JSON as the listing holds it, against pycocotools."""

import codecs
import copy
import json
import math
import random
import re
import shutil
import subprocess
import zipfile

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

import feedline
from painted_objects import decode, mask_of, write_painted
from support import BUILD, SHARED, recipe, run

PROBLEMS = "empty overhang missing_file unknown_class bad_object bad_mask bad_image no_image"
ONE_BY_ONE = recipe(batch={"size": 1})


def probe(path, **source):
    content = {**ONE_BY_ONE, "source": {"path": path, **source}}
    text = json.dumps(content, default=str)
    command = [BUILD / "tests/annotation_probe", "-"]
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=60)


def listed(path, **source):
    done = probe(path, **source)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    kinds = zip(PROBLEMS.split(), result["problems"], strict=True)
    return result | {"log": done.stderr, "problems": {kind: met for kind, met in kinds if met}}


def refusal(path, **source):
    done = probe(path, **source)
    assert done.returncode == 1, done.stderr
    return done.stderr.splitlines()[-1]


def labels(result):
    return [[found["label"] for found in image["objects"]] for image in result["images"]]


def names(result):
    return [[result["classes"][label] for label in image] for image in labels(result)]


def box(image, category, bbox=(1, 1, 4, 4), **more):
    return {"image_id": image, "category_id": category, "bbox": list(bbox), **more}


def coco(annotations=None, categories=None, images=(1, 2, 3)):
    annotations = annotations or [box(2, 9), box(1, 3), box(2, 3, iscrowd=1), box(2, 5)]
    categories = categories or {9: "ant", 3: "dog", 5: "cat"}
    return {
        "images": [{"id": i, "file_name": f"{i}.png", "width": 12, "height": 10} for i in images],
        "annotations": [{"id": 100 + i} | each for i, each in enumerate(annotations)],
        "categories": [
            {"id": i} | (each if isinstance(each, dict) else {"name": each})
            for i, each in categories.items()
        ],
    }


def write_images(folder, content):
    for image in content["images"]:
        path = folder / image["file_name"]
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (12, 10)).save(path)


def save(path, content, images=None):
    """The images go beside the file, or else into the folder `images`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    write_images(images or path.parent, content)
    return path


@pytest.fixture
def write(tmp_path):
    return lambda *content, **more: save(tmp_path / "a.json", coco(*content, **more))


def assert_as_pycocotools(path, **source):
    oracle, result = COCO(path), listed(path, keep_crowds=True, **source)
    assert [image["id"] for image in result["images"]] == list(oracle.imgs)
    for image in result["images"]:
        record, expected = oracle.imgs[image["id"]], oracle.imgToAnns[image["id"]]
        assert image["path"].endswith(record["file_name"])
        assert image["size"] == [record["height"], record["width"]]
        for ours, theirs in zip(image["objects"], expected, strict=True):
            x, y, width, height = theirs["bbox"]
            assert ours["box"] == [x, y, x + width, y + height]
            assert result["class_ids"][ours["label"]] == str(theirs["category_id"])
            assert result["classes"][ours["label"]] == oracle.cats[theirs["category_id"]]["name"]
            assert ours["is_crowd"] == bool(theirs.get("iscrowd"))
            assert ours["keypoints"] == theirs.get("keypoints", [])
            if isinstance(theirs.get("segmentation", []), list):
                assert (ours["polygons"], ours["runs"]) == (theirs.get("segmentation", []), [])
            else:
                mask = np.repeat(np.arange(len(ours["runs"])) % 2, ours["runs"])
                assert np.array_equal(mask, decode(oracle.annToRLE(theirs)).ravel("F"))
    assert result["faults"] == 0
    return result


def random_coco(make_id, count=150):
    rng = random.Random(0)

    def number():
        return rng.choice(
            [
                rng.randrange(10 ** rng.randrange(1, 7)),
                round(rng.uniform(-9, 10 ** rng.randrange(5)), rng.randrange(13)),
                rng.uniform(0, 1e-5),
            ]
        )

    def mask():
        pixels = np.random.default_rng(rng.randrange(999)).random((10, 12)) < rng.random() ** 4
        packed = coco_masks.encode(np.asfortranarray(pixels, np.uint8))
        return rng.choice(
            [
                [],
                [[number() for _ in range(2 * rng.randrange(3, 20))] for _ in range(2)],
                {"size": [10, 12], "counts": packed["counts"].decode()},
                {"counts": [0, 7, 100, 13], "size": [10, 12]},
            ]
        )

    images, categories = [make_id(i) for i in (4, 0, 2, 3)], [make_id(i) for i in (7, 0, 1)]
    annotations = [
        box(rng.choice(images[:3]), rng.choice(categories), [number() for _ in range(4)])
        | {"segmentation": mask(), "iscrowd": rng.randrange(2)}
        | {"keypoints": [v for _ in range(3) for v in (number(), number(), rng.randrange(3))]}
        for _ in range(count)
    ]
    return coco(annotations, {i: f"class {i}" for i in categories}, images)


@pytest.mark.parametrize(
    "make_id",
    [int, lambda i: 2**63 - 1 - i, lambda i: -i, lambda i: f"é-{i}", str, lambda i: f"0{i}"],
)
def test_objects_and_ids_are_those_of_pycocotools(tmp_path, make_id):
    assert_as_pycocotools(save(tmp_path / "a.json", random_coco(make_id)))


@pytest.mark.parametrize(
    "name",
    [
        "coco/annotations/instances_train2017.json",
        "coco/annotations/instances_val2017.json",
        "coco/annotations/person_keypoints_train2017.json",
        "coco/annotations/person_keypoints_val2017.json",
        "annotations/roboflow-chess/test/_annotations.coco.json",
        "annotations/roboflow-facade/test/_annotations.coco.json",
        "annotations/voc2012/converted-coco/instances_v2.json",
        "annotations/voc2012/cvat-coco/instances_default.json",
        "annotations/lvis/lvis_val_100.json",
    ],
)
def test_real_files_are_read_as_by_pycocotools(name):
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is absent")
    result = assert_as_pycocotools(SHARED / name, **({"root": SHARED} if "lvis" in name else {}))
    assert len(result["problems"].get("overhang", [])) == (8 if "facade" in name else 0)
    if "keypoints" in name:
        assert result["flip_order"] == [0, *(i + 1 if i % 2 else i - 1 for i in range(1, 17))]


def test_a_loader_delivers_the_masks_of_pycocotools(tmp_path):
    write_painted(tmp_path, count=4)
    (path,) = tmp_path.rglob("*.json")
    oracle, fields = COCO(path), ("image_ids", "box_labels", "instance_masks")
    with feedline.Loader(ONE_BY_ONE, data=path, fields=fields) as loader:
        for (number,), (found,), (masks,) in loader:
            image, expected = oracle.imgs[int(number)], oracle.imgToAnns[int(number)]
            assert [loader.class_ids[i] for i in found] == [a["category_id"] for a in expected]
            for ours, theirs in zip(masks, expected, strict=True):
                assert np.array_equal(ours, mask_of(theirs, image["height"], image["width"]))


# The text of the file


def test_the_way_of_writing_changes_nothing(tmp_path):
    content = random_coco(int, count=20)
    path = save(tmp_path / "a.json", content)
    expected = listed(path)
    odd = copy.deepcopy(content) | {"info": {"images": [1], "note": 'NaN \\" Infinity \\'}}
    for each in odd["annotations"]:
        each |= {"area": math.nan, "score": [-math.inf, math.inf], "image_id": each["image_id"] / 1}
    odd["images"].append(odd["images"][0])
    odd["categories"].append(odd["categories"][0])
    for text in [
        codecs.BOM_UTF8 + json.dumps(content, indent=2).replace("\n", "\r\n").encode() + b" \r\n",
        json.dumps(content, sort_keys=True, separators=(",", ":")).encode(),
        json.dumps(dict(reversed(odd.items()))).encode(),
    ]:
        path.write_bytes(text)
        assert listed(path) == expected


def test_numbers_are_read_exactly_however_they_are_spelled(tmp_path):
    rng = random.Random(0)
    odd = [
        "0",
        "0.0",
        "10",
        "1e1",
        "2.5E-1",
        "-3",
        "-0.25",
        "0.0000000000001",
        "3.0000000000000004",
    ]
    plain = [f"{rng.uniform(0, 999):.{places}f}" for places in range(18) for _ in range(11)]
    polygons = [plain, *([*plain[:4], text, *plain[40:43]] for text in odd)]
    path = save(tmp_path / "a.json", coco([box(1, 3, segmentation="HERE")]))
    template = path.read_text()
    for comma in [",", ",\r\n\t ", " , "]:
        lists = ",".join(f"[ {comma.join(polygon)}]" for polygon in polygons)
        path.write_text(template.replace('"HERE"', f"[{lists}]"))
        (found,) = listed(path)["images"][0]["objects"]
        assert found["polygons"] == [list(map(float, polygon)) for polygon in polygons]


@pytest.mark.parametrize("wrong", ["2,]", "02,3]", "2.,3]", ".2,3]", "2,,3]", "2 3,4]", "2,3.4.5]"])
def test_a_wrong_list_of_numbers_is_refused_with_its_line(tmp_path, wrong):
    (tmp_path / "a.json").write_text('{"annotations": [{"bbox": [0,\n1,\n' + wrong + "}]}")
    assert re.search(r"line 3, byte \d+: this is not JSON", refusal(tmp_path / "a.json"))


def test_values_may_straddle_the_pieces_that_are_read(tmp_path):
    path = save(tmp_path / "a.json", coco([box(1, 3, [1.25, 2, 3.5, 4])]))
    expected, piece = listed(path), 256 << 10
    odd = '"x":[-Infinity,NaN,"\\"N[1,2"],"bbox":[1.25, 2'
    text = path.read_text().replace('"bbox": [1.25, 2', odd)
    start = text.index(odd)
    for cut in range(len(odd)):
        path.write_text(text[:start] + " " * (piece - start - cut) + text[start:])
        assert listed(path) == expected, cut


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(coco())[:-30], "ends too soon"),
        ('{"images": [\n{"id": 1,}]}', "line 2, byte 23: this is not JSON"),
        ('{"images": [Nope]}', "this is not JSON"),
        (json.dumps(coco()) * 2, "set source.format to jsonl"),
        (json.dumps(coco()).encode("utf-16"), "save it as UTF-8"),
        ('[{"image_id": 1, "score": 0.5}]', "as files of results are"),
        ('{"info": ' + "[" * 99, "limit of 64 levels"),
        ('{"info": {}}', "it lists no images"),
        ('{"images": [{"file_name": "1.png"}]}', "item 1 of 'images' has no id"),
        ('{"images": [{"id": 1}]}', "has no file_name or coco_url"),
        ('{"annotations": [{"image_id": 1, "segments_info": []}]}', "panoptic"),
        (json.dumps(coco()).replace('"id": 2,', '"id": 1,'), "'1.png' and '2.png' both have"),
        (json.dumps(coco()).replace('"id": 5,', '"id": 9,'), "'ant' and 'cat' both have"),
        (json.dumps(coco([box(1, 0)])), "annotations can be used, such as"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_wrong_files_are_refused(tmp_path, text, message):
    (tmp_path / "a.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    assert message in refusal(tmp_path / "a.json")


def test_an_endless_record_is_refused(tmp_path):
    (tmp_path / "a.json").write_text('{"images": [{"data": "' + "x" * (17 << 20))
    assert "over the limit of 16 MiB" in refusal(tmp_path / "a.json")


def test_json_lines_under_the_name_json_is_still_a_table(tmp_path):
    write_images(tmp_path, coco())
    rows = (json.dumps({"type": "photo", "file_name": f"{i}.png", "label": i}) for i in (1, 2))
    (tmp_path / "rows.json").write_text("\n".join(rows))
    assert len(listed(tmp_path / "rows.json")["images"]) == 2


def test_problems_are_recorded_by_id(write):
    square = [0, 0, 4, 0, 4, 4]
    annotations = [
        box(1, 3, [1, 1, 0, 4]),
        box(1, 3, [9, 1, 4, 4]),
        box(1, 4),
        box(7, 3),
        box(1, 3, [1, 1, math.nan, 4]),
        box(1, 3, [1, 1, 4]),
        box(1, 3, keypoints=[1, 1, 3]),
        box(2, 5, segmentation=[square, [1, 2, 3], [0, 0, 1, 1, math.inf, 2]]),
        box(2, 5, segmentation={"size": [10, 12], "counts": [3, 4]}),
        box(2, 5, segmentation={"size": [12, 10], "counts": [20, 100]}),
        box(2, 5, segmentation={"size": [10, 12], "counts": "~"}),
    ]
    result = listed(write(annotations))
    ids = {
        kind: sorted(int(text.split("a.json, id ")[1][:3]) - 100 for text in texts)
        for kind, texts in result["problems"].items()
    }
    assert ids == {
        "empty": [0],
        "overhang": [1],
        "unknown_class": [2],
        "no_image": [3],
        "bad_object": [4, 5, 6],
        "bad_mask": [7, 8, 9, 10],
    }
    assert names(result) == [["dog"] * 2, ["cat"] * 4, []]
    masks = [(each["polygons"], each["runs"]) for each in result["images"][1]["objects"]]
    assert masks == [([square], []), ([], []), ([], []), ([], [])]
    assert result["faults"] == 9
    assert result["log"].count("warning: ") == 4 + result["log"].count("have no segmentation") == 5


def test_a_missing_box_comes_from_the_mask_or_the_keypoints(write):
    runs = [{"size": [10, 12], "counts": counts} for counts in ([23, 4, 93], [28, 4, 88])]
    shapes = [{"segmentation": each} for each in [*runs, [2, 1, 7.5, 3, 4, 8]]]
    shapes.append({"keypoints": [0, 0, 0, 3, 4, 2, 5, 9, 1]})
    (image, _, _) = listed(write([box(1, 3, [], **shape) for shape in shapes]))["images"]
    bounds = coco_masks.toBbox(coco_masks.frPyObjects(runs, 10, 12))
    expected = [[x, y, x + width, y + height] for x, y, width, height in bounds]
    assert [each["box"] for each in image["objects"]] == [*expected, [2, 1, 7.5, 8], [3, 4, 5, 9]]


# Options


def test_objects_without_a_mask_among_those_with_one_get_a_warning(write):
    masked = box(1, 3, segmentation=[[1, 1, 5, 1, 5, 5]])
    log = listed(write([masked, box(2, 3), box(2, 5, segmentation=[])]))["log"]
    assert "2 of 3 objects have no segmentation, so their instance masks are empty" in log
    assert "a.json, id 101" in log
    for alike in ([masked], [box(2, 3)], [masked, box(2, 3, iscrowd=1)]):
        assert "no segmentation" not in listed(write(alike))["log"]


@pytest.mark.parametrize(
    ("file", "subset", "warns"),
    [
        ("val/b/a.json", "val", True),
        ("instances_train2017.json", "val", True),
        ("trainval.json", "train", True),
        ("instances_val2017.json", "val", False),
        ("valid/_annotations.coco.json", "val", False),
        ("a_holdout.json", "holdout", False),
        ("a.json", "all", False),
    ],
)
def test_a_subset_that_the_path_does_not_name_gets_a_warning(tmp_path, file, subset, warns):
    result = listed(save(tmp_path / "set" / file, coco()), subset=subset)
    assert len(result["images"]) == 3
    assert (f"source.subset is '{subset}', but all" in result["log"]) == warns


def test_classes_and_crowds(write):
    path = write()
    usual = listed(path)
    assert (usual["classes"], usual["class_ids"]) == (["dog", "cat", "ant"], ["3", "5", "9"])
    assert labels(usual) == [[0], [2, 1], []]
    assert labels(listed(path, keep_crowds=True)) == [[0], [2, 0, 1], []]
    assert labels(listed(path, drop_empty=True)) == [[0], [2, 1]]

    kept = listed(path, keep_class_ids=True)
    assert labels(kept) == [[3], [9, 5], []]
    assert kept["classes"] == [*["N/A"] * 3, "dog", "N/A", "cat", *["N/A"] * 3, "ant"]
    assert labels(listed(path, keep_class_ids=True, classes=["cat"])) == [[], [5], []]

    picked = listed(path, classes=["ant", "cot", "dog"])
    assert (labels(picked), picked["class_ids"]) == ([[2], [0], []], ["9", "", "3"])
    assert "warning: " in picked["log"]
    assert "'cat'" in picked["log"]
    assert "no such class" in refusal(path, classes=["cot"])
    assert len({each["fingerprint"] for each in (usual, kept, picked)}) == 3


def test_a_loader_has_the_class_ids_and_no_labels(write, tree):
    picking = {**ONE_BY_ONE, "source": {"classes": ["ant", "bee", "dog", "cat"]}}
    with feedline.Loader(picking, data=write(), fields=("labels",)) as loader:
        assert loader.class_ids == [9, None, 3, 5]
        assert [int(batch[0][0]) for batch in loader] == [-100] * 3
    with feedline.Loader(ONE_BY_ONE, data=write([box(1, "7")], {"x": "a", "7": "b"})) as loader:
        assert dict(zip(loader.classes, loader.class_ids, strict=True)) == {"a": "x", "b": "7"}
    with feedline.Loader(ONE_BY_ONE, data=tree) as loader:
        assert loader.class_ids == [None] * 4


def test_options_for_objects(write, tree):
    sized = [box(1, 3, [0, 0, 2, 2]), box(1, 5, [0, 0, 3, 3], ignore=1), box(1, 9, [5, 5, 2, 2])]
    path = write([*sized, box(2, 3, [0.1, 0, 1, 5])])
    assert labels(listed(path, object_order="largest_first"))[0] == [1, 0, 2]
    assert labels(listed(path, object_order="smallest_first"))[0] == [0, 2, 1]
    assert labels(listed(path, drop_difficult=True, drop_empty=True)) == [[0, 2]]
    assert "have no keypoints" in refusal(path, min_keypoints=1)
    assert "source.columns is for label lists" in refusal(path, columns=["a"])
    assert "source.drop_empty is for annotated objects" in refusal(tree, drop_empty=True)
    assert "only 0 to" in refusal(write([box(1, 2**40)], {2**40: "a"}), keep_class_ids=True)


def test_the_fingerprint_covers_every_number(write):
    def fingerprint(last):
        return listed(write([box(1, 3, segmentation=[[0, 0, 4, 0, 4, last]])]))["fingerprint"]

    assert fingerprint(4) == fingerprint(4.0) != fingerprint(math.nextafter(4, 5))


def test_roboflows_parent_is_no_class(write):
    categories = {0: {"name": "pets", "supercategory": "none"}}
    categories |= {
        i: {"name": name, "supercategory": "pets"} for i, name in [(1, "a"), (2, "pets")]
    }
    path = write([box(1, 2)], categories)
    assert (listed(path)["classes"], labels(listed(path))[0]) == (["a", "pets"], [1])
    assert listed(path, keep_class_ids=True)["classes"] == ["N/A", "a", "pets"]
    used = listed(write([box(1, 0)], categories))
    assert used["classes"] == ["pets", "a", "pets"]
    assert "warning: " in used["log"]


@pytest.mark.parametrize(
    ("points", "order"),
    [
        ("nose left_eye right_eye", [0, 2, 1]),
        ("RShoulder neck LShoulder", [2, 1, 0]),
        ("paw_L paw_R tail", [1, 0, 2]),
        ("topLeft topRight lip", [1, 0, 2]),
        ("left_eye right_ear nose", []),
        ("left_eye right_eye lwrist rwrist", []),
        ("1 2 3", []),
    ],
)
def test_the_flip_order_comes_from_the_names(write, points, order):
    path = write([box(1, 1)], {1: {"name": "a", "keypoints": points.split()}})
    assert listed(path)["flip_order"] == order


def test_options_for_keypoints(write):
    annotations = [box(1, 1, keypoints=[1, 2, 2, math.nan, math.nan, 0, 3, 4, 1])]
    annotations += [box(2, 1, keypoints=[1, 2, 2]), box(2, 1)]
    path = write(annotations, {1: "a"})
    points = [each["keypoints"] for image in listed(path)["images"] for each in image["objects"]]
    assert points == [[1, 2, 2, 0, 0, 0, 3, 4, 1], [1, 2, 2, *[0] * 6], [0] * 9]
    assert [image["id"] for image in listed(path, min_keypoints=2)["images"]] == [1]
    assert "leaves no image" in refusal(path, min_keypoints=3)
    assert listed(path, flip_order=[2, 1, 0])["flip_order"] == [2, 1, 0]
    assert "and not back" in refusal(path, flip_order=[1, 2, 0])
    assert "an object has 3 keypoints" in refusal(path, flip_order=[1, 0])


# Finding the files


@pytest.mark.parametrize(
    ("file", "folder"),
    [
        ("annotations/instances_val2017.json", "val2017"),
        ("annotations/person_keypoints_val2017.json", "images/val2017"),
        ("annotations/instances_default.json", "images"),
        ("annotations/my_split.json", "my_split"),
        ("labels.json", "data"),
        ("train.json", "train"),
    ],
)
def test_images_are_found_in_the_usual_places(tmp_path, monkeypatch, file, folder):
    path = save(tmp_path / file, coco(), tmp_path / folder)
    assert listed(path)["images"][0]["path"] == str(tmp_path / folder / "1.png")
    assert listed(tmp_path, format="coco")["images"] == listed(path)["images"]
    monkeypatch.chdir(path.parent)
    assert (tmp_path / folder / "1.png").samefile(listed(path.name)["images"][0]["path"])


def test_a_doubtful_folder_needs_the_option(tmp_path):
    path = save(tmp_path / "set/annotations/val.json", coco(), tmp_path / "elsewhere")
    assert "name their folder or zip file in source.root" in refusal(path)
    for folder in "val", "images":
        write_images(tmp_path / "set" / folder, coco())
    assert "name the right folder in source.root" in refusal(path)
    assert "/elsewhere/" in listed(path, root=tmp_path / "elsewhere")["images"][0]["path"]
    shutil.copy(path, path.with_name("train.json"))
    assert "there are 2 .json files" in refusal(tmp_path / "set", format="coco")


@pytest.mark.parametrize("name", [None, "COCO_val2014_1.png", "val2017\\1.png"])
def test_lvis_names_images_by_their_url(tmp_path, name):
    content = coco([box(1, 3)], images=[1])
    write_images(tmp_path / "val2017", content)
    content["images"][0] |= {"file_name": name, "coco_url": "http://coco.example/val2017/1.png"}
    (tmp_path / "lvis_v1_val.json").write_text(json.dumps(content))
    (image,) = listed(tmp_path / "lvis_v1_val.json")["images"]
    assert image["path"] == str(tmp_path / "val2017/1.png")


def test_a_roboflow_folder_needs_its_format(tmp_path):
    save(tmp_path / "_annotations.coco.json", coco())
    assert names(listed(tmp_path, format="coco")) == [["dog"], ["ant", "cat"], []]
    plain = listed(tmp_path)
    assert (plain["classes"], len(plain["images"])) == ([], 3)
    assert "set source.format to coco" in plain["log"]


def test_zip_files_need_no_unpacking(tmp_path):
    loose, packed = tmp_path / "loose", tmp_path / "packed"
    inner = "annotations/instances_val2017.json"
    expected = listed(save(loose / inner, coco(), loose / "val2017"))["fingerprint"]
    packed.mkdir()
    for name, pattern in [("val2017", "val2017/*"), ("trainval", inner), ("whole", "*/*")]:
        with zipfile.ZipFile(packed / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for path in loose.glob(pattern):
                archive.write(path, path.relative_to(loose))
    shutil.copytree(loose / "annotations", packed / "annotations")
    for path in packed / inner, packed / "trainval.zip" / inner:
        assert listed(path)["fingerprint"] == expected
    with feedline.Loader(ONE_BY_ONE, data=packed / "trainval.zip" / inner) as loader:
        assert [len(batch[1][0]) for batch in loader] == [1, 2, 0]
    assert listed(packed / "whole.zip", format="coco")["fingerprint"] == expected
    assert listed(loose / inner, root=packed / "val2017.zip")["fingerprint"] == expected


# With the other options of a source


def test_rows_are_chosen_by_keys_of_the_images_and_by_class(tmp_path):
    content = coco([box(i, 3 if i % 4 else 5) for i in range(12)], images=range(12))
    for image in content["images"]:
        image |= {"license": image["id"] % 3, "meta": {"video": f"v{image['id'] // 2}"}}
    path = save(tmp_path / "a.json", content)

    def ids(**source):
        result = listed(path, **source)
        assert names(result) == [["dog" if each["id"] % 4 else "cat"] for each in result["images"]]
        return [image["id"] for image in result["images"]]

    assert ids(where={"license": 1}) == [1, 4, 7, 10]
    assert ids(where={"class": "cat"}) == [0, 4, 8]
    assert len(ids(limit=5)) == 5
    for split in {"folds": 3}, {"folds": 3, "group": "meta.video"}:
        train, held = (ids(split={"part": part, **split}) for part in ("train", "validation"))
        assert (sorted(train + held), len(held)) == (list(range(12)), 4)
    assert len({number // 2 for number in held}) == 2
    assert "the first has 'id', 'file_name'" in refusal(path, where={"licence": 1})

    fields = {"video": {"from": "meta.video", "type": "text"}, "width": {"type": "int64"}}
    content = {**ONE_BY_ONE, "source": {"fields": fields, "where": {"license": 2}}}
    with feedline.Loader(content, data=path, fields=("video", "width")) as loader:
        assert [(video[0], width[0]) for video, width in loader][:2] == [("v1", 12), ("v2", 12)]


def test_a_saved_listing_has_it_all(tmp_path):
    path, saved = save(tmp_path / "a.json", random_coco(str, count=20)), tmp_path / "saved"
    options = {"keep_crowds": True, "flip_order": [1, 0, 2]}
    expected = listed(path, **options)
    settings = [f"--set=source.{name}={json.dumps(value)}" for name, value in options.items()]
    done = run("index", "imagenet-eval", "--data", path, "-o", saved, *settings)
    assert done.returncode == 0, done.stderr
    path.unlink()
    assert listed(saved) | {"log": ""} == listed(saved, **options) | {"log": ""}
    assert listed(saved) | {"log": ""} == expected | {"log": ""}
    assert "made without it" in refusal(saved, drop_empty=True)
    assert "another value, '1,0,2'" in refusal(saved, flip_order=[0, 1, 2])


def test_parts_unite_their_classes_by_name(tmp_path, tree):
    first = save(tmp_path / "a/a.json", coco())
    posed = box("x", 3, keypoints=[1, 2, 2], segmentation=[[0, 0, 4, 0, 4, 4]])
    second = save(tmp_path / "b/b.json", coco([posed, box("x", 1)], {1: "dog", 3: "bee"}, ["x"]))
    united = listed(None, parts=[first, second])
    assert names(united) == [["dog"], ["ant", "cat"], [], ["bee", "dog"]]
    assert united["classes"] == ["ant", "bee", "cat", "dog"]
    assert united["class_ids"] == ["9", "3", "5", ""]
    assert [image["id"] for image in united["images"]] == ["1", "2", "3", "x"]
    assert united["images"][3]["objects"][0]["polygons"] == posed["segmentation"]
    assert [image["objects"][0]["keypoints"] for image in united["images"][::3]] == [
        [0, 0, 0],
        [1, 2, 2],
    ]
    assert "has only boxes" in united["log"]

    assert listed(None, parts=[first, first])["classes"] == ["dog", "cat", "ant"]
    assert labels(listed(None, parts=[first, second], classes=["dog"])) == [[0], [], [], [0]]
    assert labels(listed(None, parts=[first, first], keep_class_ids=True))[4] == [9, 5]
    assert "the class id 3 is 'bee'" in refusal(None, parts=[first, second], keep_class_ids=True)
    assert "has annotated objects, but" in refusal(None, parts=[first, tree])
    other = save(tmp_path / "c/c.json", coco([box(1, 3, keypoints=[1, 2, 2, 3, 4, 2])]))
    assert "keypoints of" in refusal(None, parts=[second, other])


def test_a_file_of_captions_gives_texts_and_no_objects(write):
    texts = ['a "dog"\n', "é", "alone"]
    path = write([{"image_id": 1 + i // 2, "caption": text} for i, text in enumerate(texts)])
    found = [image.get("captions") for image in listed(path)["images"]]
    assert found == [texts[:2], texts[2:], None]
    with feedline.Loader(ONE_BY_ONE, data=path) as loader:
        assert (loader.classes, loader.schema["caption"]) == ([], "text")
        assert "boxes" not in loader.schema
    with feedline.Loader(ONE_BY_ONE, data=path, fields=("caption",)) as loader:
        first, second, third = (caption.strip() for ((caption,),) in loader)
    assert first in ('a "dog"', "é")
    assert (second, third) == ("alone", "")
