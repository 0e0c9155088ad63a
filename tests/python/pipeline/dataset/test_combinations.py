"""Where two of a source's options meet: zip files, globs, masks, tags, filters and parts."""

import io
import os
import shutil
import warnings
import zipfile
from pathlib import Path

import pytest
from PIL import Image

import feedline
from labelled import IMAGE, put, read, refused, source_recipe, warned, write, write_tar
from support import run, save_recipe

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def png(value):
    Image.new("L", (4, 4), value).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write_zip(path, files, wrapper=""):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(wrapper + name, content)


def save_listing(path, **options):
    done = run("index", save_recipe(Path("r.yaml"), source_recipe(path, **options)), "-o", "saved")
    assert done.returncode == 0, done.stderr


def rows(source, field):
    """The classes, the fingerprint, and each sample's stem with its label or its mask's value."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", feedline.DatasetWarning)
        loader = feedline.Loader(source_recipe(**source), fields=("paths", field), threads=1)
    with loader:
        found = {
            Path(path.split(":")[-1]).stem[0]: (row.max() if field == "masks" else row).tolist()
            for paths, values in loader
            for path, row in zip(paths, values, strict=True)
        }
        assert len(found) == loader.num_samples
        return list(loader.classes or []), found, loader.state_dict()["dataset"]


BESIDE = {"x/a.jpg": IMAGE, "x/a.png": png(1), "y/b.jpg": IMAGE, "y/b.png": png(2)}
PNGS = {"a_i.png": png(9), "a_m.png": png(1), "b_i.png": png(9), "b_m.png": png(2)}
APART = {"i/a_l.jpg": IMAGE, "i/b_l.jpg": IMAGE, "m/a.png": png(1), "m/b.png": png(2)}
PETS = {"i/cat/a.jpg": IMAGE, "i/dog/b.jpg": IMAGE}
MASKS = ("masks", {"a": 1, "b": 2})
LABELS = ("labels", {"a": 0, "b": 1})

# The files, the source with @ for their folder, the field, and its values.
DATASETS = {
    "masks beside": (BESIDE, {"path": "@", "masks": "@"}, *MASKS),
    "masks beside a glob": (BESIDE, {"path": "@/**/*.{jpg,png}", "masks": "@"}, *MASKS),
    "masks as the glob": (BESIDE, {"path": "@/*/*.jpg", "masks": "@/*/*.jpg"}, *MASKS),
    "masks beside any name": (BESIDE, {"path": "@/*/*", "masks": "@/"}, *MASKS),
    "suffixes": (
        PNGS,
        {"path": "@/*.png", "masks": "@", "image_suffix": "_i", "mask_suffix": "_m.png"},
        *MASKS,
    ),
    "masks apart": (APART, {"path": "@/i/*.jpg", "masks": "@/m", "image_suffix": "_l"}, *MASKS),
    "mask column with slashes": (
        APART | {"l.txt": "/i/a_l.jpg /m/a.png\n/i/b_l.jpg /m/b.png\n"},
        {"path": "@/l.txt", "mask_column": 2},
        *MASKS,
    ),
    "glob without an extension": (PETS, {"path": "@/i/*/*"}, *LABELS),
    "class table and slashes": (
        PETS | {"l.txt": "/cat/a.jpg 1\n/dog/b.jpg 2\n", "c.txt": "2 dog\n1 cat\n"},
        {"path": "@/l.txt", "root": "@/i", "classes": "@/c.txt", "class_columns": [1, 2]},
        *LABELS,
    ),
    "no labels wanted": (
        PETS | {"l.csv": "cat/a.jpg,1\n"},
        {"path": "@", "label_from": "none"},
        "labels",
        {"a": -100, "b": -100},
    ),
    "imagefolder": (
        PETS | {"metadata.csv": "file_name,label\ni/cat/a.jpg,x\ni/dog/b.jpg,y\n"},
        {"path": "@"},
        *LABELS,
    ),
    "test rows without labels": (
        PETS | {"l.csv": "id,split,label\nc,test,\ncat/a,train,x\ndog/b,train,y\nd,test,\n"},
        {"path": "@/l.csv", "pattern": "i/{id}.jpg", "blank_label": -100}
        | {"where": {"split": "train"}},
        *LABELS,
    ),
    "tags in folds": (
        PETS | {"l.csv": "file,tags,fold\ni/cat/a.jpg,x y,0\ni/dog/b.jpg,,0\ni/c.jpg,z,1\n"},
        {"path": "@/l.csv", "tag_separator": "space", "where": {"fold": 0}},
        "labels",
        {"a": [1, 1, 0], "b": [0, 0, 0]},
    ),
}


@pytest.mark.parametrize("name", DATASETS)
def test_a_dataset_reads_alike_in_a_zip_file_as_a_part_and_saved(name):
    files, template, field, values = DATASETS[name]

    def at(place):
        return {k: v.replace("@", place) if isinstance(v, str) else v for k, v in template.items()}

    put({f"data/{name}": content for name, content in files.items()})
    expected = rows(at("data"), field)
    assert expected[1] == values
    shutil.rmtree("data")
    write_zip("flat.zip", files)
    write_zip("wrapped.zip", files, "data/")
    assert rows(at("flat.zip"), field)[1] == values
    assert rows(at("wrapped.zip/data"), field) == expected
    save_listing(**at("wrapped.zip/data"))
    assert rows(at("wrapped.zip/data") | {"path": "saved"}, field) == expected
    save_listing(None, parts=[at("wrapped.zip/data")])
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    assert rows({"path": "../saved"}, field)[:2] == expected[:2]


@pytest.mark.parametrize(
    "source",
    [
        {"path": "data/absolute.txt", "root": "."},
        {"path": "data/l.jsonl"},
        {"path": "data", "format": "imagefolder"},
        {"path": "data.zip/data", "masks": "data.zip"},
    ],
)
def test_an_image_is_never_its_own_mask(source):
    files = {"data/a.jpg": IMAGE, "data/a.png": png(1), "data/b.png": png(2)}
    table = '{"file_name": "a.jpg"}\n{"file_name": "b.png"}\n'
    put(files | {"data/l.jsonl": table, "data/metadata.jsonl": table})
    put({"data/absolute.txt": f"{Path.cwd()}/data/a.jpg\n{Path.cwd()}/data/b.png\n"})
    write_zip("data.zip", files)
    source = {"masks": "data"} | source
    refused(source.pop("path"), "its own mask", "source.mask_suffix", **source)


@pytest.mark.parametrize("inner", ["s.tar", "s.parquet", "s.arrow", "s.zip"])
@pytest.mark.parametrize("path", ["a.zip", "a.zip/{}", "a.zip/*.{extension}"])
def test_containers_within_a_zip_file_are_refused(inner, path):
    write_zip("a.zip", {inner: bytes(1024)})
    refused(path.format(inner, extension=inner[2:]), "within a zip file", "unpack")


def test_a_glob_of_zip_files_points_to_parts():
    write_zip("a.zip", PETS)
    write_zip("b.zip", PETS)
    refused("*.zip", "source.parts")


def test_a_glob_with_fields_warns_of_another_letter_case():
    write("p/a.jpg", "p/b.JPG", "p/c.JPG")
    put({"p/a.txt": "a cat"})
    warned("p/*.jpg", "letter case", fields={"caption": {"from": ".txt", "type": "text"}})


def test_warnings_from_after_the_listing_reach_the_trainer():
    put({"i/a.jpg": IMAGE, "m/a.png": png(255)})
    warned("i", "only 0 and 255", "mask_labels", masks="m")
    write("a.jpg", "b.jpg", l_csv="file,label,split\na.jpg,0,train\nb.jpg,1,Train\n")
    warned("l.csv", "'Train'", "letter case", where={"split": "train"})


def names(got):
    return "".join(Path(path.split(":")[-1]).stem for path in got.paths)


@pytest.mark.parametrize("choice", [{"where": {"fold": 0}}, {}])
def test_a_filter_hides_no_doubt_about_the_labels(choice):
    choice = choice or {"split": {"part": "train", "folds": 2, "group": "fold"}}
    images = ["cat/a.jpg", "cat/b.jpg", "dog/c.jpg", "dog/d.jpg"]
    write(*images, l_csv="file,fold\n" + "".join(f"{n},{i % 2}\n" for i, n in enumerate(images)))
    warned("l.csv", "no sample has a label", **choice)
    refused("l.csv", "source.label_from", classes=["cat", "dog"], **choice)
    write(l_csv="file,label,fold\n" + "".join(f"{n},x,{i % 2}\n" for i, n in enumerate(images)))
    warned("l.csv", "single class", **choice)


@pytest.mark.parametrize(("origin", "labels"), [("folder", [0, 1]), ("none", [-100, -100])])
def test_a_filter_reads_a_label_column_that_gives_no_labels(origin, labels):
    write("cat/a.jpg", "dog/b.jpg", "dog/c.jpg")
    write(l_csv="file,label\ncat/a.jpg,1\ndog/b.jpg,1\ndog/c.jpg,0\n")
    got = read("l.csv", label_from=origin, where={"label": 1})
    assert (names(got), got.labels) == ("ab", labels)


def test_a_filter_knows_a_class_by_the_id_that_its_list_has():
    write("a.jpg", "b.jpg", "c.jpg", c_txt="1 cat\n2 dog\n3 emu\n")
    write(l_csv="file,label\na.jpg,1\nb.jpg,2\nc.jpg,3\n")
    options = {"classes": "c.txt", "class_columns": [1, 2]}
    assert names(read("l.csv", where={"label": [1, "emu"]}, **options)) == "ac"
    refused("l.csv", "'0'", where={"label": 0}, **options)
    save_listing("l.csv", **options)
    assert names(read("saved", where={"label": 1}, **options)) == "a"
    refused("saved", "'1'", "'cat'", where={"label": 1})


def test_classes_of_one_name_stay_apart_in_filters_and_parts():
    write("x/n1/a.jpg", "x/n2/b.jpg", "x/n3/c.jpg", "y/n3/d.jpg", "y/n1/e.jpg")
    write(c_txt="n1 crane\nn2 tench\nn3 crane\n")
    options = {"classes": "c.txt", "class_columns": [1, 2]}
    for wanted, kept in [("n3", "c"), (0, "a"), ("crane", "ac"), (["n1", "n3"], "ac")]:
        assert names(read("x", where={"class": wanted}, **options)) == kept
    assert read(None, parts=["x", "y"], **options).labels == [0, 1, 2, 0, 2]


@pytest.mark.parametrize(
    ("cells", "wanted"), [(["x y", "y", "z x", ""], "x"), (["0 1", "1", "2 0", ""], 0)]
)
def test_a_filter_on_tags_keeps_each_sample_that_has_one(cells, wanted):
    lines = [f"{name}.jpg,{cell}\n" for name, cell in zip("abcd", cells, strict=True)]
    write("a.jpg", "b.jpg", "c.jpg", "d.jpg", l_csv="file,tags\n" + "".join(lines))
    for key in ["tags", "class"]:
        options = {"tag_separator": "space", "where": {key: wanted}}
        assert names(read("l.csv", **options)) == "ac"
        assert names(read(None, parts=["l.csv", "l.csv"], **options)) == "acac"
    assert names(read("l.csv", tag_separator="space", where={"tags": [None]})) == "d"
    refused("l.csv", "'w'", tag_separator="space", where={"tags": "w"})


@pytest.mark.parametrize("source", [{"path": "a.zip/twice.txt"}, {"parts": ["a.zip/once.txt"] * 2}])
def test_a_member_that_is_named_twice_stays_in_one_fold(source):
    once = "".join(f"{name}.jpg {i % 2}\n" for i, name in enumerate("abcdefgh"))
    images = {f"{name}.jpg": IMAGE for name in "abcdefgh"}
    write_zip("a.zip", images | {"once.txt": once, "twice.txt": once * 2})
    train, held_out = (
        names(read(**{"path": None} | source, split={"part": part, "folds": 2}))
        for part in ["train", "validation"]
    )
    assert len(train) == len(held_out) == 8
    assert not set(train) & set(held_out)


def test_the_window_shuffles_joined_parts_of_every_kind():
    write(*(f"tree/{kind}/{i}.jpg" for kind in ["cat", "dog"] for i in range(8)))
    write_zip("a.zip", {f"{kind}/{i}.jpg": IMAGE for kind in ["ant", "dog"] for i in range(8)})
    write_tar("a.tar", [f"{kind}/{i}.jpg" for kind in ["cat", "emu"] for i in range(8)])
    content = source_recipe(None, parts=["tree", "a.zip", "a.tar"])
    content["sampler"] |= {"shuffle": True, "window": 16, "block": 2, "streams": 2, "group": 4}
    with feedline.Loader(content, fields=("paths", "labels"), threads=1) as loader:
        got = [(p, loader.classes[k]) for ps, ks in loader for p, k in zip(ps, ks, strict=True)]
    assert len(set(got)) == len(got) == 48
    assert all(f"{name}/" in path for path, name in got)
    assert len({name for _, name in got[:16]}) > 2
