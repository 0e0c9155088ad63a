"""Runs the recipes of docs/guide/known-datasets.md on small copies of the datasets' layouts."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import feedline
from labelled import put, write, write_tar
from masks import LABELS, save, save_image, with_palette
from support import ROOT, run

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


SAMPLES = 8  # a batch of segmentation-train


def masks_holding(values):
    """Each mask differs from the others, and holds all the values."""
    return [np.resize(np.roll(values, n), LABELS.shape).astype(np.uint8) for n in range(SAMPLES)]


# Each of these writes a layout into the working folder, and yields its samples' labels in order.


def cityscapes():
    evaluated = [7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33]
    train_ids = np.full(34, 255)
    train_ids[evaluated] = range(19)
    for n, ids in enumerate(masks_holding(range(34))):
        city = "aachen" if n < 5 else "bochum"
        name = f"train/{city}/{city}_{n:06}_000019"
        save_image(Path(f"leftImg8bit/{name}_leftImg8bit.png"))
        save(Path(f"gtFine/{name}_gtFine_labelIds.png"), ids)
        save(Path(f"gtFine/{name}_gtFine_instanceIds.png"), ids.astype(np.uint16) * 1000)
        save(Path(f"gtFine/{name}_gtFine_polygons.json"), b"{}")
        save_image(Path(f"gtFine/{name}_gtFine_color.png"))
        yield train_ids[ids]


def ade20k():
    for n, ids in enumerate(masks_holding(range(151))):
        save_image(Path(f"ADEChallengeData2016/images/training/ADE_train_{n + 1:08}.jpg"))
        save(Path(f"ADEChallengeData2016/annotations/training/ADE_train_{n + 1:08}.png"), ids)
        yield np.where(ids == 0, 255, ids.astype(int) - 1)


def voc():
    root = Path("VOCdevkit/VOC2012")
    names = [f"2007_{32 + n:06}" for n in range(SAMPLES)]
    palette = np.random.default_rng(0).integers(0, 256, (256, 3))
    save(root / "ImageSets/Segmentation/train.txt", "".join(f"{n}\n" for n in names).encode())
    save_image(root / "JPEGImages/2007_000027.jpg")  # it has no mask
    for name, labels in zip(names, masks_holding([*range(21), 255]), strict=True):
        save_image(root / f"JPEGImages/{name}.jpg")
        save(root / f"SegmentationClass/{name}.png", with_palette(labels, palette))
        yield labels


def camvid():
    lines = ["64 128 64\tAnimal", "128 0 0\t\tBuilding", "192 192 128\tColumn_Pole"]
    lines += ["128 128 128\tSky", "0 0 0\t\tVoid", "64 192 0\tWall"]
    save(Path("label_colors.txt"), "\n".join(lines).encode() + b"\n")
    colors = np.array([line.split()[:3] for line in lines]).astype(np.uint8)
    for n, classes in enumerate(masks_holding(range(len(lines)))):
        save_image(Path(f"701_StillsRaw_full/0001TP_{6690 + 30 * n:06}.png"))
        save(Path(f"LabeledApproved_full/0001TP_{6690 + 30 * n:06}_L.png"), colors[classes])
        yield np.where(classes == 4, 255, classes)


MASK_LAYOUTS = {"Cityscapes": cityscapes, "ADE20K": ade20k, "Pascal VOC": voc, "CamVid": camvid}


@pytest.mark.parametrize("title", sorted({*RECIPES, *LAYOUTS} - {*MASK_LAYOUTS}))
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


@pytest.mark.parametrize("title", MASK_LAYOUTS)
def test_the_guides_recipes_give_the_masks_their_labels(title, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected, (text,) = list(MASK_LAYOUTS[title]()), RECIPES[title]
    for name in ("train", "eval"):
        Path(f"{name}.yaml").write_text(run("presets", f"segmentation-{name}").stdout + text)

    overrides = {"keep_mask_size": True}
    with feedline.Loader("eval.yaml", fields=["masks"], overrides=overrides) as loader:
        np.testing.assert_array_equal([masks[0] for (masks,) in loader], expected)

    done = run("check", "train.yaml", "--files")
    assert (done.returncode, "mask" in done.stderr) == (0, False), done.stderr
    with feedline.Loader("train.yaml", fields=["masks"]) as loader:
        ((masks,),) = loader
    assert masks.shape == (SAMPLES, 480, 480)
    assert set(np.unique(masks)) == set(np.unique(expected))
