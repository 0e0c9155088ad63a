"""The data that the guides' code expects. A page's function has the page's name, and writes to the
working folder."""

import functools
import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

from masks import save
from support import picture


@functools.cache
def jpeg(height=48, width=64):
    picture(np.random.default_rng(0), height, width).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def write_files(files):
    for name, content in files.items():
        save(Path(name), content.encode() if isinstance(content, str) else content)


def write_shard(path, members):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as shard:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            shard.addfile(member, io.BytesIO(content))


def write_labelled_shards(folder):
    for shard in range(4):
        members = {}
        for key in range(16 * shard, 16 * shard + 16):
            members |= {f"{key}.jpg": jpeg(), f"{key}.cls": (b"cat", b"dog")[key % 2]}
        write_shard(f"{folder}/train-{shard:03}.tar", members)


def shapes(each=64):
    """The classes and counts of `feedline demo --draw shapes`, with files that take less time."""
    classes = ("cross", "disc", "ring", "stripes")
    write_files({f"shapes/{name}/{n:03}.jpg": jpeg() for name in classes for n in range(each)})


def nothing():
    pass


augmentation = bottlenecks = custom_transforms = debugging = distributed = shapes
frameworks = migrating = serving = upgrading = shapes
classification = gpu = install = known_datasets = nothing


def cloud_storage():
    """The test uploads this folder as the bucket."""
    write_labelled_shards("my-bucket/imagenet")


def data():
    import pyarrow as pa
    import pyarrow.parquet as pq

    classes = {f"photos/{name}/{n}.jpg": name for name in ("cat", "dog") for n in range(32)}
    breeds = {f"{n:04}": ("beagle", "pug")[n % 2] for n in range(64)}
    write_files(dict.fromkeys([*classes, *(f"train/{name}.jpg" for name in breeds)], jpeg()))
    write_files(
        {
            "labels.csv": "path,label\n" + "".join(f"{a},{b}\n" for a, b in classes.items()),
            "train.csv": "id,breed,age\n" + "".join(f"{a},{b},3\n" for a, b in breeds.items()),
        }
    )
    shutil.make_archive("photos", "zip", "photos")
    write_labelled_shards("shards")
    Path("parquet").mkdir()
    table = pa.table({"image": [jpeg()] * 64, "label": list(classes.values())})
    pq.write_table(table, "parquet/train-0.parquet")


def detection():
    from painted_objects import write_painted  # which imports torch

    for folder in ("coco/val2017", "coco/annotations"):
        Path(folder).mkdir(parents=True)
    written = write_painted(Path("coco/val2017"), count=12, suffix="jpg").path
    content = json.loads(written.read_text())
    for each in content["annotations"]:  # pycocotools needs areas, and takes id 0 for no match
        each |= {"id": each["id"] + 1, "area": each["bbox"][2] * each["bbox"][3]}
    written.unlink()
    write_files({"coco/annotations/person_keypoints_val2017.json": json.dumps(content)})
    for each in content["annotations"] + content["categories"]:  # as in COCO's own file
        each.pop("keypoints", None)
    write_files({"coco/annotations/instances_val2017.json": json.dumps(content)})


def diffusion():
    for n in range(4):
        write_files({f"photos/{n}.jpg": jpeg(64, 96), f"photos/{n}.txt": f"photo number {n}"})


def image_text():
    members = {}
    for key in range(64):
        members |= {f"{key}.jpg": jpeg(), f"{key}.txt": f"photo number {key}".encode()}
    write_shard("shards/00000.tar", members)
    write_files({f"photos/{n}.jpg": jpeg() for n in range(8)})


def paired_images():
    large = picture(np.random.default_rng(0), 200, 208)
    for n in range(16):
        save(Path(f"DIV2K_train_HR/{n:04}.png"), large, compress_level=0)
        save(Path(f"DIV2K_train_LR_bicubic/X4/{n:04}x4.png"), large.reduce(4))
    edges = Image.fromarray(np.indices((48, 64))[1] % 8 < 4)
    rows = []
    for n in range(4):
        names = {"file_name": f"images/{n}.jpg", "conditioning_file_name": f"edges/{n}.png"}
        write_files({f"train/images/{n}.jpg": jpeg(), f"train/edges/{n}.png": edges})
        rows.append(json.dumps(names | {"text": f"photo number {n}"}) + "\n")
    write_files({"train/metadata.jsonl": "".join(rows)})


def readme():
    shapes(each=16)  # one batch, since a step of ResNet-18 takes seconds


def scientific_images():
    import tifffile

    rng = np.random.default_rng(0)
    bands = {"photometric": "minisblack", "planarconfig": "contig"}
    for folder in ("tiles", "tile_masks", "scenes"):
        Path(folder).mkdir()
    for n in range(8):
        tifffile.imwrite(
            f"tiles/{n}.tif", rng.integers(4000, size=(72, 72, 13), dtype="u2"), **bands
        )
        tifffile.imwrite(f"tile_masks/{n}.tif", rng.integers(4, size=(72, 72), dtype="u1"))
    scene = rng.integers(4000, size=(600, 700, 4), dtype="u2")
    tifffile.imwrite("scenes/scene.tif", scene, tile=(256, 256), **bands)


def segmentation():
    stripes = (np.indices((48, 64))[1] // 8).astype(np.uint8)
    for n in range(8):
        masks = {f"masks/{n}.png": stripes, f"binary_masks/{n}.png": stripes % 2 * 255}
        write_files({f"images/{n}.jpg": jpeg(), **masks})
