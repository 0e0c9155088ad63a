"""Runs what docs/guide/segmentation.md shows, on a small copy of each dataset's layout."""

import re
from pathlib import Path

import numpy as np
import pytest

import feedline
from masks import LABELS, save, save_image, with_palette
from support import ROOT, run

GUIDE = (ROOT / "docs/guide/segmentation.md").read_text()
SAMPLES = 8  # a batch of the training preset


def section(title):
    return re.search(rf"^#+ {title}\n(.*?)(?=^#|\Z)", GUIDE, re.DOTALL | re.MULTILINE)[1]


def code_in(title):
    return re.search(r"```\w+\n(.*?)```", section(title), re.DOTALL)[1]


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


LAYOUTS = {"Cityscapes": cityscapes, "ADE20K": ade20k, "Pascal VOC": voc, "CamVid": camvid}


@pytest.fixture(autouse=True)
def within_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("title", re.findall("^### (.*)", GUIDE, re.MULTILINE))
def test_a_well_known_dataset(title):
    expected = list(LAYOUTS[title]())
    for name in ("train", "eval"):
        preset = run("presets", f"segmentation-{name}").stdout
        Path(f"{name}.yaml").write_text(preset + code_in(title))

    overrides = {"keep_mask_size": True}
    with feedline.Loader("eval.yaml", fields=["masks"], overrides=overrides) as loader:
        np.testing.assert_array_equal([masks[0] for (masks,) in loader], expected)

    done = run("check", "train.yaml", "--files")
    assert (done.returncode, "mask" in done.stderr) == (0, False), done.stderr
    names = {}
    exec(code_in("Segmentation"), names)
    assert names["masks"].shape == (SAMPLES, 480, 480)
    assert set(np.unique(names["masks"])) == set(np.unique(expected))


@pytest.mark.parametrize(
    ("image", "mask", "source"),
    re.findall(r"^\| `(.*)` \| `(.*)` \| `(.*)` \|", section("Finding the masks"), re.MULTILINE),
)
def test_a_way_to_find_masks(image, mask, source):
    save_image(Path(image))
    save(Path(mask), LABELS)
    done = run("check", "-", "--files", input=f"source: {source}\nstages: [decode, batch]")
    assert (done.returncode, "1 of 1 files decode" in done.stdout) == (0, True), done.stderr
    assert re.search(r"^ +2 +2 +1 ", done.stdout, re.MULTILINE)


def test_the_tables_are_valid():
    Path("label_colors.txt").write_text("0 0 0 Void\n")
    lines = re.findall(r"`(mask_(?:labels|threshold): [^`]*)`", GUIDE)
    assert lines
    for line in lines:
        done = run("check", "-", input=f"{line}\nstages: [decode, batch]")
        assert done.returncode == 0, done.stderr
