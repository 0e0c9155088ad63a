"""COCO files over HTTP and S3, loose and zipped."""

import shutil

import pytest

import feedline
import servers
from painted_objects import write_painted
from support import recipe


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """COCO's own layout in `loose`, and its two zip files in `packed`."""
    root, painted = tmp_path_factory.mktemp("coco"), tmp_path_factory.mktemp("painted")
    write_painted(painted, count=4)
    for name in "loose/annotations", "loose/val2017", "packed":
        (root / name).mkdir(parents=True)
    for path in painted.rglob("*.png"):
        shutil.copy(path, root / "loose/val2017")
    shutil.copy(next(painted.rglob("*.json")), root / "loose/annotations/instances_val2017.json")
    for name in "annotations", "val2017":
        shutil.make_archive(root / "packed" / name, "zip", root / "loose", name)
    return root


def assert_as_local(folder, url):
    def boxes(data):
        with feedline.Loader(recipe(batch={"size": 1}), data=data, timeout=60) as loader:
            return [(loader.address, batch[0].sum(), batch[1][0].tolist()) for batch in loader]

    file = "annotations/instances_val2017.json"
    expected = boxes(folder / "loose" / file)
    assert any(found for _, _, found in expected)
    assert boxes(f"{url}/loose/{file}") == expected
    assert boxes(f"{url}/packed/annotations.zip/{file}") == expected


def test_http(folder, tmp_path, proxy_to):
    if not servers.NGINX:
        pytest.skip("nginx is not installed; scripts/test installs it")
    server = servers.Nginx(folder, tmp_path)
    try:
        assert_as_local(folder, proxy_to(server).url)
    finally:
        server.close()


@pytest.mark.usefixtures("s3")
def test_s3(folder, minio):
    minio.upload(folder, "coco")
    assert_as_local(folder, "s3://coco")
