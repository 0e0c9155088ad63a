"""Class trees, label lists and tar shards through the loader, and `feedline check --files`."""

import csv
import io
import os
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image
from torchvision.datasets import ImageFolder

import feedline
from support import ALL_FIELDS, SHARED, digest, epoch, explain, recipe, run, small_recipe

SETS = SHARED / "odd" / "sets"
needs_sets = pytest.mark.skipif(not SETS.is_dir(), reason="../shared/odd/sets is absent")


def plain_recipe(**source):
    content = recipe({"resize": {"size": [8, 8]}})
    return {**content, "source": source} if source else content


def samples(path, count):
    """The path and the label at each position of an epoch in order."""
    lines = explain(plain_recipe(), path, "--count", count)
    return [(line["path"], line["label"]) for line in lines]


def batches(path, **source):
    """A digest of a shuffled and augmented epoch."""
    return digest(epoch(small_recipe(source={"path": path, **source}), None, ALL_FIELDS))


def check_files(path):
    return run("check", "imagenet-eval", "--data", path, "--files")


def add_member(tar, name, content):
    info = tarfile.TarInfo(name)
    info.size = len(content)
    tar.addfile(info, io.BytesIO(content))


@pytest.fixture(scope="module")
def rows(tree):
    """The tree's relative paths and labels, in its order."""
    return [(os.path.relpath(path, tree), label) for path, label in ImageFolder(tree).samples]


@pytest.fixture
def tree_batches(tree):
    return batches(tree)


def test_a_tree_has_image_folders_order_whatever_its_names(tmp_path):
    parts = [b"a", b"B", b"a-b", b"a b", b"a.b", b"10", b"2", b"\xc3\xa9", b"\xe7\x8c\xab", b"\xc4"]
    rng = np.random.default_rng(0)
    for shade in range(200):
        names = [os.fsdecode(parts[i]) for i in rng.integers(len(parts), size=rng.integers(2, 5))]
        path = tmp_path / ("/".join(names) + rng.choice([".png", ".PNG", ".Jpeg"]))
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (1, 1), shade).save(path, "PNG")
    (tmp_path / "linked").symlink_to(tmp_path / "a")

    images, labels = epoch(recipe(), tmp_path, ("images", "labels"))
    expected = [(image.getpixel((0, 0))[0], label) for image, label in ImageFolder(tmp_path)]
    assert list(zip(images[:, 0, 0, 0], labels, strict=True)) == expected


def test_a_class_file_makes_validation_agree(tmp_path, tree):
    shutil.copytree(tree / "class2", tmp_path / "val" / "class2")
    (tmp_path / "names.txt").write_bytes("\ufeffclass0\r\nclass1\r\nclass2\r\n\r\n".encode())
    (tmp_path / "val.yaml").write_text(
        "source: {path: val, classes: names.txt}\nstages: [decode, batch: {size: 1}]\n"
    )
    with feedline.Loader(tmp_path / "val.yaml") as loader:
        assert loader.classes == ["class0", "class1", "class2"]
        assert {int(labels[0]) for _, labels in loader} == {2}

    (tmp_path / "names.txt").unlink()
    done = run("check", tmp_path / "val.yaml")
    assert done.returncode == 2
    assert "val.yaml:1:30" in done.stderr
    assert "names.txt" in done.stderr


@pytest.mark.parametrize(
    ("dialect", "top"),
    [
        ({"delimiter": " ", "lineterminator": "\n"}, []),
        ({}, [["path", "label"]]),
        ({"delimiter": "\t"}, []),
        ({"delimiter": ";", "quoting": csv.QUOTE_ALL}, [["Our photos", ""], [], ["Bild", "Art"]]),
    ],
)
@pytest.mark.parametrize("names", [False, True])
def test_a_list_gives_the_tree_s_batches(tmp_path, tree, rows, tree_batches, dialect, top, names):
    with (tmp_path / "list").open("w", encoding="utf-8-sig", newline="") as file:
        body = [[path, f"class{label}" if names else label] for path, label in rows]
        csv.writer(file, **dialect).writerows([*top, *body, []])
    assert batches(tmp_path / "list", root=tree) == tree_batches


def test_ids_and_real_labels_reach_the_trainer(tmp_path, tree):
    (tmp_path / "list.csv").write_text("id,x,y,note\n00004,0.5,-1,fine\n00000,2,1e-3,\n")
    source = {"root": tree, "pattern": "class0/{id}.jpg", "columns": ["id", "y", "x"]}
    content = plain_recipe(path=tmp_path / "list.csv", **source)
    images, labels = epoch(content, None, ("images", "labels"))
    np.testing.assert_array_equal(images, epoch(plain_recipe(), tree)[[1, 0]])
    np.testing.assert_array_equal(labels, np.float32([[-1, 0.5], [1e-3, 2]]), strict=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_from_a_windows_editor_gives_the_same_batches(tmp_path, tree, encoding):
    text = run("presets", "imagenet-train").stdout
    (tmp_path / "saved.yaml").write_text(text, encoding=encoding, newline="\r\n")
    expected = epoch("imagenet-train", tree, batch_size=8)
    np.testing.assert_array_equal(epoch(tmp_path / "saved.yaml", tree, batch_size=8), expected)


def test_a_no_break_space_in_a_recipe_is_named():
    done = run("check", "-", input="# pasted\nseed:\u00a07\nstages:\n  - decode\n  - batch\n")
    assert done.returncode == 2
    assert "line 2 has a no-break space" in done.stderr


@pytest.mark.parametrize("dialect", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_shards_give_the_tree_s_batches(tmp_path, tree, rows, tree_batches, dialect, cache_home):
    for shard in range(4):
        with tarfile.open(tmp_path / f"s-{shard:02}.tar", "w", format=dialect) as tar:
            for number, (path, label) in enumerate(rows[10 * shard : 10 * shard + 10]):
                key = f"{'long ' * 30}/猫{9 - number}"
                add_member(tar, f"{key}.jpg", (tree / path).read_bytes())
                add_member(tar, f"{key}.cls", b"%d\n" % label)
    assert batches(tmp_path / "s-{00..03}.tar") == tree_batches
    assert len(list(cache_home.glob("feedline/index/*.index"))) == 4
    assert batches(tmp_path / "s-*.tar") == tree_batches


def test_a_tar_of_the_tree_gives_its_batches(tmp_path, tree, tree_batches):
    with tarfile.open(tmp_path / "all.tar", "w") as tar:
        tar.add(tree, "data/train")
    assert batches(tmp_path / "all.tar") == tree_batches


def test_tars_joined_by_cat_lose_nothing(tmp_path, tree, tree_batches):
    with (tmp_path / "all.tar").open("wb") as file:
        for folder in tree.iterdir():
            with tarfile.open(fileobj=file, mode="w|") as tar:
                tar.add(folder, folder.name)
    assert batches(tmp_path / "all.tar") == tree_batches


def test_check_files_reports_classes_sizes_and_bad_files(tmp_path):
    for name, size in [("cat/1.png", (5, 70)), ("cat/2.jpg", (40, 30)), ("dog/3.bmp", (9, 8))]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", size).save(tmp_path / name)
    done = check_files(tmp_path)
    assert done.returncode == 0, done.stderr
    report = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert {"0 2 cat", "1 1 dog", "width from 5 to 40, median 9"} <= set(report)
    assert "height from 8 to 70, median 30" in report

    Image.new("RGB", (4, 4)).save(tmp_path / "dog/4.jpg", "QOI")
    (tmp_path / "dog/5.jpg").symlink_to("gone")
    done = check_files(tmp_path)
    assert done.returncode == 1
    assert "3 of 5 files decode" in done.stdout
    bad = [line for line in done.stdout.splitlines() if line.startswith("bad: ")]
    assert len(bad) == 2
    assert f"{tmp_path}/dog/4.jpg: the file is QOI" in bad[0]
    assert f"{tmp_path}/dog/5.jpg: No such file" in bad[1]


def test_check_files_gives_the_range_of_integer_labels(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg")
    (tmp_path / "list.txt").write_text("a.jpg 102\na.jpg -100\na.jpg 1\n")
    assert "labels from 1 to 102" in check_files(tmp_path / "list.txt").stdout
    assert "no sample has a label" in check_files(tmp_path).stdout


def test_check_files_sees_damage_below_the_crop(tmp_path, tree):
    tall = io.BytesIO()
    Image.open(tree / "class0/00000.jpg").resize((256, 1024)).save(tall, "JPEG")
    (tmp_path / "cut.jpg").write_bytes(tall.getvalue()[:-200])
    assert epoch("imagenet-eval", tmp_path, ("valid",)).all()
    done = check_files(tmp_path)
    assert "cut.jpg: JPEG: the file is truncated" in done.stdout


def write_shades(path, shades):
    """A shard in which each picture's grey level is its label."""
    with tarfile.open(path, "w") as tar:
        for shade in shades:
            picture = io.BytesIO()
            Image.new("L", (8, 8), shade).save(picture, "BMP")
            add_member(tar, f"{shade}.bmp", picture.getvalue())
            add_member(tar, f"{shade}.cls", b"%d" % shade)


def test_a_shard_replaced_during_a_run_stops_it_unless_its_index_is_the_same(tmp_path):
    def read_epochs(count):
        for _ in range(count):
            for images, labels in loader:
                np.testing.assert_array_equal(images[:, 0, 0, 0], labels)

    shard, new = tmp_path / "s.tar", tmp_path / "new"
    write_shades(shard, range(100))
    with feedline.Loader(recipe(), data=shard) as loader:
        write_shades(new, range(100))
        new.replace(shard)
        read_epochs(2)
        write_shades(new, reversed(range(100)))
        new.replace(shard)
        with pytest.raises(feedline.Error, match=r"s\.tar:.*the shard has changed") as caught:
            read_epochs(2)
    assert caught.value.status == "mismatch"


def test_check_fails_if_the_first_batch_has_no_picture(tmp_path):
    (tmp_path / "a.jpg").write_text("<html>404</html>")
    done = run("check", "imagenet-eval", "--data", tmp_path)
    assert done.returncode == 1
    assert "every sample of the first batch is bad" in done.stderr

    Image.new("RGB", (8, 8)).save(tmp_path / "b.jpg")
    assert run("check", "imagenet-eval", "--data", tmp_path).returncode == 0


def test_check_fails_if_samples_were_left_out(tmp_path):
    shard = tmp_path / "s.tar"
    write_shades(shard, range(3))
    assert run("check", "imagenet-eval", "--data", shard).returncode == 0
    with tarfile.open(shard, "a") as tar:
        add_member(tar, "unlabelled.bmp", b"")
    done = run("check", "imagenet-eval", "--data", shard)
    assert done.returncode == 1
    assert "lack of a label: 1, namely unlabelled.bmp" in done.stderr
    assert "samples were left out" in done.stderr


def stated(name):
    with (SETS / f"{name}.expected.tsv").open() as table:
        return [(row["sample"], int(row["label"])) for row in csv.DictReader(table, delimiter="\t")]


@needs_sets
@pytest.mark.parametrize(
    ("name", "report"),
    [
        ("shard_pax", None),
        ("shard_dots", None),
        ("shard_macos", None),
        ("shard_unsorted", None),
        ("shard_missing_label", "lack of a label: 1, namely b.jpg"),
        ("shard_truncated", "shard_truncated.tar: the shard is truncated inside c.jpg"),
    ],
)
def test_the_odd_shards(name, report):
    shard, expected = SETS / f"{name}.tar", stated(name)
    found = samples(shard, len(expected))
    keys = [path.removeprefix(f"{shard}:").rpartition(".")[0] for path, _ in found]
    assert list(zip(keys, [label for _, label in found], strict=True)) == expected
    done = check_files(shard)
    assert f"{len(expected)} of {len(expected)} files decode" in done.stdout
    assert done.returncode == (1 if report else 0)
    assert report is None or report in done.stderr


@pytest.fixture
def odd_tree(tmp_path):
    with tarfile.open(SETS / "class_tree.tar") as tar:
        tar.extractall(tmp_path)
    return tmp_path / "tree"


@needs_sets
def test_the_odd_tree_and_its_windows_list(odd_tree):
    shutil.copy(SETS / "list_windows.txt", odd_tree / "list.txt")
    for name, path in [("class_tree", odd_tree), ("list_windows", odd_tree / "list.txt")]:
        expected = [(f"{odd_tree}/{sample}", label) for sample, label in stated(name)]
        assert samples(path, len(expected)) == expected
        assert "9 of 9 files decode" in check_files(path).stdout
    assert "empty classes, which keep their labels: 1, namely empty" in check_files(odd_tree).stderr


def test_check_names_every_missing_file_when_none_can_be_read(tmp_path):
    (tmp_path / "list.txt").write_text("a.jpg 0\nb.jpg 1\n")
    done = check_files(tmp_path / "list.txt")
    assert done.returncode == 1
    assert "0 of 2 files decode" in done.stdout
    assert done.stdout.count("No such file") == 2


@needs_sets
def test_the_odd_list_with_bad_lines(odd_tree):
    lines = (SETS / "list_bad_lines.txt").read_text().splitlines(keepends=True)
    listed = odd_tree / "list.txt"
    for cause in ["line 2: the label 'cat'", "line 2: the row of '2/a.jpg'"]:
        listed.write_text("".join(lines))
        done = check_files(listed)
        assert done.returncode == 2
        assert cause in done.stderr
        del lines[1]

    listed.write_text("".join(lines))
    assert f"bad: {odd_tree}/2/gone.jpg: No such file" in check_files(listed).stdout
    with pytest.raises(feedline.Error, match=r"gone\.jpg"):
        epoch("imagenet-eval", listed)


def test_the_reference_says_that_classes_may_be_a_file():
    assert "classes: list, or path of a file of lines" in run("stages", "source").stdout


def write_shard(path, members):
    with tarfile.open(path, "w") as tar:
        for name, level in members:
            add_member(tar, name, b"P5 8 8 255\n" + bytes([level] * 64))


def test_the_release_s_state_and_address_open_where_the_fingerprint_had_to_change(tmp_path):
    for shard, level in ("a", 1), ("b", 2):
        write_shard(tmp_path / f"{shard}.tar", [("0.pgm", level), ("1.pgm", level + 2)])
    content = plain_recipe(columns=["pgm"])
    # As release 0.1.0 wrote them, for either order of the shards.
    state = {
        "version": 1,
        "dataset": "0ce34229b9a408ea",
        "recipe": "540bde6371103717",
        "seed": 0,
        "epoch": 0,
        "position": 0,
        "ended": False,
    }
    address = "s0-e0-p0-n4-0ce3540b"
    with (
        feedline.Loader(content, data=tmp_path / "{a,b}.tar") as loader,
        feedline.Loader(content, data=tmp_path / "{b,a}.tar") as swapped,
    ):
        loader.load_state_dict(state)
        assert loader.batch(address)[0][:, 0, 0, 0].tolist() == [1, 3, 2, 4]
        with pytest.raises(feedline.Error, match="saved with another dataset"):
            swapped.load_state_dict(loader.state_dict())


def test_a_state_that_a_correction_outdates_is_refused_with_the_reason(tmp_path):
    write_shard(tmp_path / "s.tar", [("0.pgm", 1), ("1.pgm", 2), ("0.pgm", 3)])
    with feedline.Loader(plain_recipe(columns=["pgm"]), data=tmp_path / "s.tar") as loader:
        state = loader.state_dict() | {"dataset": 16 * "0"}
        with pytest.raises(feedline.Error, match=r"0\.1\.0 kept only the last .* strict=False"):
            loader.load_state_dict(state)
