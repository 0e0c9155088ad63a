"""YOLO and Pascal VOC datasets on S3 and over HTTP."""

import shutil

import pytest

from boxed import put, read_objects, refusal, voc_object, voc_xml


@pytest.fixture(scope="module")
def labelled(site):
    names = ["a b", "c", "é"]
    config = "path: /gone\ntrain: ../train/images\nval: lists/val.txt\nnames: [cat, dog]"
    files = {"yolo/data.yaml": config, "voc/ImageSets/Main/val.txt": "\n".join(names[:2])}
    files["yolo/lists/val.txt"] = "".join(f"./../train/images/{name}.jpg\n" for name in names)
    for index, name in enumerate(names):
        files[f"yolo/train/images/{name}.jpg"] = files[f"voc/JPEGImages/{name}.jpg"] = None
        files[f"voc/Annotations/{name}.xml"] = voc_xml(voc_object(f"kind{2 - index}"))
        if index > 0:
            files[f"yolo/train/labels/{name}.txt"] = f"{index % 2} .5 .5 .{index} .2"
    put(files, site / "labelled")
    shutil.make_archive(site / "labelled/yolo", "zip", site / "labelled/yolo")
    return site / "labelled"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_as_local(top, labelled, path, **source):
    remote, local = (read_objects(f"{start}/{path}", **source) for start in (top, labelled))
    assert any(local.objects)
    assert (remote.objects, remote.fingerprint) == (local.objects, local.fingerprint)


def test_s3_gives_the_local_objects(labelled, minio, s3):
    minio.upload(labelled, "labelled")
    assert_as_local("s3://labelled", labelled, "yolo/data.yaml")
    assert_as_local("s3://labelled", labelled, "yolo", format="yolo", subset="val")
    assert_as_local("s3://labelled", labelled, "voc", format="voc", subset="val")


def test_http_gives_them_where_nothing_has_to_be_listed(labelled, web):
    top = f"{web.url}/labelled"
    assert_as_local(top, labelled, "yolo/data.yaml", subset="val")
    assert_as_local(top, labelled, "yolo.zip/data.yaml")
    voc = {"format": "voc", "subset": "val"}
    assert_as_local(top, labelled, "voc/", classes=["kind1", "kind2"], **voc)
    assert "HTTP cannot list a folder" in refusal(f"{top}/yolo/data.yaml")
    assert "list the classes in source.classes" in refusal(f"{top}/voc/", **voc)
