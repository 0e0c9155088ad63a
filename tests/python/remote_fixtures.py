"""For tests of remote storage: one dataset in every layout, and the servers that have it."""

import csv
import io
import json
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image

import feedline
import servers
from fault_proxy import Proxy
from support import digest, small_recipe, write_tree

ODD_NAMES = ("a b+c=d&e", "é中", "50%20off", "what?#1", "~!$'()*,;@[]")


def write_shards(folder, samples, count):
    """WebDataset shards of (JPEG bytes, label) pairs."""
    folder.mkdir(parents=True, exist_ok=True)
    each = -(-len(samples) // count)
    for number in range(count):
        with tarfile.open(folder / f"{number:03}.tar", "w", format=tarfile.USTAR_FORMAT) as shard:
            for index in range(number * each, min((number + 1) * each, len(samples))):
                image, label = samples[index]
                for extension, content in ("jpg", image), ("cls", str(label).encode()):
                    member = tarfile.TarInfo(f"{index:07}.{extension}")
                    member.size = len(content)
                    shard.addfile(member, io.BytesIO(content))


def write_parquet(folder, samples, count):
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder.mkdir(parents=True)
    each = -(-len(samples) // count)
    for number in range(count):
        images, labels = zip(*samples[number * each : (number + 1) * each], strict=True)
        table = pa.table({"image": images, "label": labels})
        pq.write_table(table, folder / f"{number:03}.parquet", row_group_size=100)


def write_triangles(path, images):
    """A COCO file, above the images, with up to five triangles on each."""
    rng, entries, objects = np.random.default_rng(0), [], []
    for index, file in enumerate(images):
        with Image.open(file) as image:
            width, height = image.size
        name = str(file.relative_to(path.parent))
        entries.append({"id": index, "file_name": name, "height": height, "width": width})
        for corners in rng.uniform(0, (width, height), (index % 6, 3, 2)).round(2):
            box = [*corners.min(0), *np.ptp(corners, 0)]
            shape = {"bbox": box, "segmentation": [corners.ravel().tolist()]}
            owner = {"image_id": index, "category_id": len(objects) % 3}
            objects.append({"id": len(objects), **owner, **shape})
    categories = [{"id": number, "name": name} for number, name in enumerate("abc")]
    path.write_text(
        json.dumps({"images": entries, "annotations": objects, "categories": categories})
    )


def noise_samples(count, side, seed=0):
    """JPEG files of about side * side bytes, no two of which are alike."""
    rng, samples = np.random.default_rng(seed), []
    for index in range(count):
        file = io.BytesIO()
        Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8)).save(
            file, "JPEG", quality=92
        )
        samples.append((file.getvalue(), index % 4))
    return samples


def write_layouts(root):
    tree = write_tree(root / "tree", 40, sides=(40, 300))
    for index, name in enumerate(ODD_NAMES):
        (tree / f"class{index % 4}/{index:05}.jpg").rename(tree / f"class{index % 4}/{name}.jpg")
    (tree / "class3").rename(tree / "class 3+é")
    paths = sorted(tree.rglob("*.jpg"))
    samples = [(path.read_bytes(), index % 4) for index, path in enumerate(paths)]
    for path in paths:
        mask = (root / "masks" / path.relative_to(tree)).with_suffix(".png")
        mask.parent.mkdir(parents=True, exist_ok=True)
        Image.open(path).convert("L").point(lambda value: value // 64).save(mask)
    with (root / "list.csv").open("w") as file, zipfile.ZipFile(root / "tree.zip", "w") as archive:
        csv.writer(file).writerow(["path", "label"])
        for path, (_, label) in zip(paths, samples, strict=True):
            csv.writer(file).writerow([path.relative_to(root), label])
            archive.write(path, path.relative_to(tree), zipfile.ZIP_DEFLATED * (label % 2))
    write_shards(root / "shards", samples, 4)
    write_parquet(root / "parquet", samples, 2)
    write_shards(root / "large", noise_samples(600, 100), 3)


def run_epoch(data, content=None, **options):
    """The address and the digest of each batch. The address holds the dataset's fingerprint."""
    options = {"last_batch": "partial", "threads": 2, "timeout": 60, **options}
    with feedline.Loader(content or small_recipe(), data=data, **options) as loader:
        return batches_of(loader)


def batches_of(loader):
    return [(loader.address, digest(batch)) for batch in loader]


def traffic(loader):
    return loader.stats()["recipes"][0]["storage"]


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    for name, value in servers.isolated_environment(tmp_path).items():
        monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The local copy."""
    root = tmp_path_factory.mktemp("site")
    write_layouts(root)
    return root


# The servers end with each module, since other tests assert that no child process is left.
@pytest.fixture(scope="module")
def nginx(site, tmp_path_factory):
    if not servers.NGINX:
        pytest.skip("nginx is not installed; scripts/test installs it")
    server = servers.Nginx(site, tmp_path_factory.mktemp("nginx"), tls=True)
    yield server
    server.close()


@pytest.fixture(scope="module")
def minio(site, tmp_path_factory):
    """Its bucket `data` is a copy of the site."""
    if not servers.MINIO:
        pytest.skip("MinIO is not installed; scripts/test installs it if micromamba is on PATH")
    server = servers.Minio(tmp_path_factory.mktemp("minio"))
    try:
        server.upload(site, "data")
        yield server
    finally:
        server.close()


@pytest.fixture
def proxy_to():
    proxies = []

    def start(server):
        proxies.append(Proxy(server.port))
        return proxies[-1]

    yield start
    for proxy in proxies:
        proxy.close()


@pytest.fixture
def web(nginx, proxy_to):
    """A proxy before nginx."""
    return proxy_to(nginx)


@pytest.fixture
def s3(minio, proxy_to, monkeypatch):
    """A proxy before MinIO, to which s3:// URLs lead."""
    proxy = proxy_to(minio)
    for name, value in servers.s3_environment(proxy.url).items():
        monkeypatch.setenv(name, value)
    return proxy
