"""Zip files as real programs write them give the folder's batches."""

import io
import json
import shutil
import subprocess
import zipfile
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import feedline
from support import digest, recipe, run, small_recipe, write_tree

SEVEN_ZIP = shutil.which("7zz") or "7z"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A class tree named pets, with an accent in a class's name."""
    pets = write_tree(tmp_path_factory.mktemp("zip") / "pets", 12, sides=(40, 60), classes=3)
    (pets / "class1").rename(pets / "café")
    return pets


def batches(data, content=None, **options):
    """The classes, the fingerprint and an epoch."""
    content = content or small_recipe()
    with feedline.Loader(content, data=data, last_batch="partial", **options) as loader:
        return loader.classes, loader.state_dict()["dataset"], [digest(batch) for batch in loader]


@pytest.fixture(scope="module")
def expected(folder):
    return batches(folder)


def files_of(folder):
    """In reverse, so that the order in the zip file cannot be the one that counts."""
    paths = sorted((path for path in folder.rglob("*") if path.is_file()), reverse=True)
    return {str(path.relative_to(folder.parent)): path.read_bytes() for path in paths}


def write_zip(file, members, method=zipfile.ZIP_DEFLATED, system=3):
    with zipfile.ZipFile(file, "w") as archive:
        for name, contents in members.items():
            info = zipfile.ZipInfo(name)
            info.create_system = system
            archive.writestr(info, contents, method)
    return file


def call(folder, program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed; scripts/test installs it")
    done = subprocess.run([program, *arguments], cwd=folder, capture_output=True, check=True)
    return done.stdout


def python_zip64(folder, path):
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 0):
        write_zip(path, files_of(folder), zipfile.ZIP_STORED)
    assert b"PK\6\6" in path.read_bytes()


class Pipe(io.BytesIO):
    """Makes zipfile write data descriptors."""

    def seek(self, *_):
        raise OSError


def like_macos(folder, path):
    """Decomposed names in UTF-8 without the flag, data descriptors and __MACOSX."""
    members = {"pets/": b"", "pets/.DS_Store": b"Bud1"}
    for name, contents in files_of(folder).items():
        name = name.replace("é", "e??")
        members[name] = contents
        members["__MACOSX/{}/._{}".format(*name.rsplit("/", 1))] = b"\0\5\x16\7"
    written = write_zip(Pipe(), members).getvalue()
    assert b"PK\7\10" in written
    path.write_bytes(written.replace(b"cafe??", "cafe\u0301".encode()))


def like_windows(folder, path):
    members = {k.replace("/", "\\").replace("é", "?"): v for k, v in files_of(folder).items()}
    written = write_zip(io.BytesIO(), members, system=0).getvalue()
    path.write_bytes(written.replace(b"\\caf?", "\\café".encode("cp437")))


WRITERS = {
    "shutil": lambda folder, path: shutil.make_archive(path.with_suffix(""), "zip", folder),
    "zipfile with ZIP64": python_zip64,
    "zip": lambda folder, path: call(folder.parent, "zip", "-r", path, "pets"),
    "zip -0 -fz": lambda folder, path: call(folder, "zip", "-r", "-0", "-fz", path, "."),
    "zip to a pipe": lambda folder, path: path.write_bytes(call(folder, "zip", "-r", "-", ".")),
    "7-Zip": lambda folder, path: call(folder.parent, SEVEN_ZIP, "a", path, "pets"),
    "Windows": like_windows,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_zipped_tree_gives_the_batches_of_the_folder(folder, expected, tmp_path, writer):
    WRITERS[writer](folder, tmp_path / "pets.zip")
    assert batches(tmp_path / "pets.zip") == expected


def test_a_zip_file_from_macos_does_too(folder, expected, tmp_path):
    like_macos(folder, tmp_path / "pets.zip")
    classes, _, epoch = batches(tmp_path / "pets.zip")
    assert (classes, epoch) == (expected[0], expected[2])


def test_a_list_with_masks_and_a_class_file(folder, tmp_path):
    data = tmp_path / "data"
    shutil.copytree(folder, data / "images")
    rows = ["file,kind"]
    for number, path in enumerate(sorted((data / "images").glob("*/*"))):
        name = path.relative_to(data)
        rows.append(f"{name},{path.parent.name}")
        (data / "masks" / name).parent.mkdir(parents=True, exist_ok=True)
        with Image.open(path) as image:
            mask = np.full((image.height, image.width), number, np.uint8)
        Image.fromarray(mask).save(data / "masks" / name.with_suffix(".png"))
    (data / "labels.csv").write_text("\n".join(rows), "utf-8")
    (data / "names.txt").write_text("class2\nclass0\ncafé\n", "utf-8")

    def read(top):
        source = {"masks": str(top / "masks"), "classes": str(top / "names.txt")}
        content = recipe({"random_resized_crop": {"size": 16}}, source=source)
        return batches(top / "labels.csv", content, fields=("images", "labels", "masks"))

    assert read(write_zip(tmp_path / "data.zip", files_of(data))) == read(data)


@pytest.mark.parametrize(
    ("within", "source"),
    [
        ("", {}),
        ("", {"format": "imagefolder"}),
        ("metadata.jsonl", {}),
        ("images/**/*.jpg", {}),
    ],
)
def test_metadata_and_globs_work_within_it(folder, tmp_path, within, source):
    data = tmp_path / "data"
    shutil.copytree(folder, data / "images")
    names = sorted(str(path.relative_to(data)) for path in data.glob("images/*/*"))
    rows = [json.dumps({"file_name": name, "label": i % 5}) for i, name in enumerate(names)]
    (data / "metadata.jsonl").write_text("\n".join(rows))
    path = write_zip(tmp_path / "data.zip", files_of(data))
    content = small_recipe(source=source)
    assert batches(path / within, content) == batches(data / within, content)


def test_masks_lie_beside_their_images(folder, tmp_path):
    data = shutil.copytree(folder, tmp_path / "data")
    for number, path in enumerate(sorted(data.glob("*/*"))):
        with Image.open(path) as image:
            Image.new("L", image.size, number).save(path.with_name(f"{path.stem}_mask.png"))

    def read(top):
        source = {"masks": str(top), "mask_suffix": "_mask.png"}
        content = recipe({"random_resized_crop": {"size": 16}}, source=source)
        return batches(top, content, fields=("images", "labels", "masks"))

    assert read(write_zip(tmp_path / "data.zip", files_of(data))) == read(data)


def test_paths_in_memory_may_lead_into_it(folder, tmp_path):
    members = files_of(folder)
    path = write_zip(tmp_path / "pets.zip", members)
    zipped, loose = (
        batches([(str(top / name), i) for i, name in enumerate(members)])
        for top in (path, folder.parent)
    )
    assert zipped[2] == loose[2]


@pytest.mark.parametrize("within", ["", "*.parquet", "a.parquet", "*.jsonl"])
def test_parquet_and_patterns_of_tables_within_it_are_refused(tmp_path, within):
    path = write_zip(tmp_path / "data.zip", {"a.parquet": b"PAR1\x15"})
    with pytest.raises(feedline.Error, match="unpack the outer zip file"):
        batches(path / within)


def test_a_saved_listing_works_from_any_folder(folder, expected, tmp_path):
    write_zip(tmp_path / "pets.zip", files_of(folder))
    done = run("index", "imagenet-train", "--data", "pets.zip", "-o", "saved", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert batches(tmp_path / "saved") == expected


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["zip", "-r", "-Z", "bzip2"], "bzip2"),
        (["zip", "-r", "-P", "secret"], "encrypted"),
        ([SEVEN_ZIP, "a", "-mm=Deflate64"], "Deflate64"),
        ([SEVEN_ZIP, "a", "-mm=LZMA"], "LZMA"),
        ([SEVEN_ZIP, "a", "-mem=AES256", "-psecret"], "encrypted"),
        (["zip", "-r", "-0", "-s", "64k"], "split archive"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, command, words):
    (tmp_path / "cat").mkdir()
    Image.new("RGB", (200, 200)).save(tmp_path / "cat" / "1.bmp")
    call(tmp_path, *command, "odd.zip", "cat")
    done = run("check", "imagenet-eval", "--data", "odd.zip", cwd=tmp_path)
    assert done.returncode == 2
    assert "odd.zip" in done.stderr
    assert words in done.stderr


def test_a_corrupt_member_is_named(folder, tmp_path):
    members = files_of(folder)
    name, contents = next(iter(members.items()))
    path = write_zip(tmp_path / "pets.zip", members, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(contents, contents[:-3] + b"???"))
    done = run("check", "imagenet-eval", "--data", path, "--files")
    assert done.returncode == 1
    assert f"{path}:{name}: the zip file is corrupt here" in done.stdout
