"""Runs the recipes of docs/guide/known-datasets.md on small copies of the datasets' layouts."""

import re
import warnings
from pathlib import Path

import pytest
from labelled import put, write, write_tar

import feedline
from support import ROOT

PAGE = (ROOT / "docs/guide/known-datasets.md").read_text()
RECIPES = {
    section.partition("\n")[0]: re.findall(r"```yaml\n(.*?)```", section, re.DOTALL)
    for section in PAGE.split("\n## ")[1:]
}

# Each function writes a layout, and gives the classes and the labels that each recipe has to read.


def imagenet():
    ids = ["n01440764", "n02012849", "n03126707"]
    names = ["tench, Tinca tinca", "crane", "crane"]
    folder = "ILSVRC/Data/CLS-LOC"
    write(*(f"{folder}/train/{name}/{name}_18.JPEG" for name in ids))
    write(*(f"{folder}/val/ILSVRC2012_val_0000000{number}.JPEG" for number in (1, 2)))
    write(
        LOC_synset_mapping_txt="".join(f"{a} {b}\n" for a, b in zip(ids, names, strict=True)),
        LOC_val_solution_csv="ImageId,PredictionString\n"
        "ILSVRC2012_val_00000002,n03126707 85 1 499 272 \n"
        "ILSVRC2012_val_00000001,n01440764 1 2 3 4 n01440764 5 6 7 8 \n",
    )
    for name in ids:
        write_tar(f"train/{name}.tar", [f"{name}_18.JPEG"])
    return [(names, [0, 1, 2]), (names, [2, 0]), (ids, [0, 1, 2])]


def food():
    classes = ["apple_pie", "cheesecake", "cheese_plate"]  # the file's order is not Python's
    ids = ["apple_pie/1005649", "cheese_plate/7", "cheesecake/12"]
    write("images/apple_pie/1011328.jpg", *(f"images/{name}.jpg" for name in ids))
    put({"meta/train.txt": "\n".join([*ids, ""]), "meta/classes.txt": "\n".join([*classes, ""])})
    return [(classes, [0, 2, 1])]


def places():
    classes = ["/a/airfield", "/a/apartment_building/outdoor", "/z/zen_garden"]
    write(*(f"data_256{name}/00000001.jpg" for name in classes))
    write(
        categories_places365_txt="\n".join(f"{name} {n}" for n, name in enumerate(classes)),
        places365_train_standard_txt="".join(f"{classes[n]}/00000001.jpg {n}\n" for n in (2, 0, 1)),
    )
    return [(classes, [2, 0, 1])]


def celeba():
    write("img_align_celeba/000001.jpg", "img_align_celeba/000002.jpg")
    write(
        list_attr_celeba_txt="2\r\n5_o_Clock_Shadow Smiling Young \r\n"
        "000001.jpg -1  1  1\r\n000002.jpg  1 -1  1\r\n"
    )
    return [([], [[-1, 1, 1], [1, -1, 1]]), (["-1", "1"], [1, 0])]


def chexpert():
    files = [f"train/patient0000{number}/study1/view1_frontal.jpg" for number in (1, 2)]
    write(*files)
    write(
        train_csv="Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Cardiomegaly,Edema,Consolidation,"
        "Atelectasis,Pleural Effusion,Support Devices\n"
        f"CheXpert-v1.0-small/{files[0]},Female,68,Frontal,AP,1.0,,,,,,\n"
        f"CheXpert-v1.0-small/{files[1]},Male,87,Lateral,,,-1.0,1.0,0.0,,1.0,1.0\n"
    )
    return [([], [[0, 0, 0, 0, 0], [0, -1, 0, 1, 1]])]


def kaggle():
    breeds = {f"{number:03}bec180eb18c7604": ("pug", "dingo")[number // 5] for number in range(10)}
    write(
        *(f"train/{name}.jpg" for name in breeds), "train-jpg/train_0.jpg", "train-jpg/train_1.jpg"
    )
    write(
        labels_csv="id,breed\n" + "".join(f"{name},{breed}\n" for name, breed in breeds.items()),
        train_v2_csv="image_name,tags\ntrain_0,haze primary\ntrain_1,clear primary water\n",
    )
    return [
        (["dingo", "pug"], [1] * 4 + [0] * 4),
        (["clear", "haze", "primary", "water"], [[0, 1, 1, 0], [1, 0, 1, 1]]),
    ]


LAYOUTS = {
    "ImageNet": imagenet,
    "Food-101": food,
    "Places365": places,
    "CelebA": celeba,
    "CheXpert": chexpert,
    "A Kaggle CSV": kaggle,
}


@pytest.mark.parametrize("title", sorted({*RECIPES, *LAYOUTS}))
def test_the_guides_recipes_read_the_datasets_layout(title, tmp_path, monkeypatch):
    folder = tmp_path / ("CheXpert-v1.0-small" if title == "CheXpert" else "dataset")
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    warnings.simplefilter("error", feedline.DatasetWarning)
    for text, (classes, labels) in zip(RECIPES[title], LAYOUTS[title](), strict=True):
        Path("recipe.yaml").write_text(f"{text}stages: [decode, batch: {{size: 1}}]")
        options = {"overrides": {"sampler.shuffle": False}, "batch_size": len(labels), "threads": 1}
        with feedline.Loader("recipe.yaml", fields=("labels", "valid"), **options) as loader:
            assert (loader.classes, loader.num_samples) == (classes, len(labels))
            delivered, valid = next(iter(loader))
        assert (delivered.tolist(), valid.all()) == (labels, True)
