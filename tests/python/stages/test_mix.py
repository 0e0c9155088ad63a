import math
import shutil

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import feedline
from support import ALL_FIELDS, drawn, epoch, explain, recipe, write_tree


def mixing(mix=None, **batch):
    content = recipe({"resize": [21, 30]}, "normalize", batch={"size": 8, **batch})
    content["stages"] += [{"mix": mix}] if mix else []
    return content


def batches(content, data, **options):
    with feedline.Loader(
        content, data=data, fields=ALL_FIELDS, framework="torch", **options
    ) as loader:
        return list(loader)


def by_batch(lines):
    return [[drawn(line, "mix") for line in lines[at : at + 8]] for at in range(0, len(lines), 8)]


def test_mixup_and_cutmix_equal_torchvision_given_the_draws(tree):
    content = mixing({"mixup": 0.4, "cutmix": 1})
    content["sampler"] = {"shuffle": True}
    plain = batches(mixing() | {"sampler": {"shuffle": True}}, tree, seed=1)
    notes = by_batch(explain(content, tree, "--count", 40, "--seed", 1))
    assert {rows[0]["kind"] for rows in notes} == {"mixup", "cutmix"}
    for step, (mixed, source) in enumerate(zip(batches(content, tree, seed=1), plain, strict=True)):
        mix = notes[step][0]
        if mix["kind"] == "mixup":
            reference, params = v2.MixUp(num_classes=4), {"lam": mix["weight"]}
        else:
            box = (mix["left"], mix["top"], mix["left"] + mix["width"], mix["top"] + mix["height"])
            assert mix["weight"] == pytest.approx(1 - mix["width"] * mix["height"] / (21 * 30))
            reference, params = (
                v2.CutMix(num_classes=4),
                {"box": box, "lam_adjusted": mix["weight"]},
            )
        params |= {"labels": source[1], "batch_size": 8}
        assert torch.equal(mixed[0], reference.transform(source[0], params))
        assert torch.equal(mixed[1], reference.transform(source[1], params))
        assert [row["partner"] - 8 * step for row in notes[step]] == [7, *range(7)]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("disabled", ["", "simd"])
def test_half_precision_is_mixed_in_float32_and_rounded_once(tree, dtype, disabled, monkeypatch):
    monkeypatch.setenv("FEEDLINE_DISABLE", disabled)
    content = mixing({"mixup": 1}, dtype=dtype)
    weight = drawn(explain(content, tree, "--count", 1)[0], "mix")["weight"]
    source = batches(mixing(dtype=dtype), tree)[0][0]
    expected = source.float().roll(1, 0) * (1 - weight) + source.float() * weight
    assert torch.equal(batches(content, tree)[0][0], expected.to(source.dtype))


def test_cutmix_is_the_same_in_either_layout(tree):
    first, last = (batches(mixing({"cutmix": 1}, layout=at), tree) for at in ("nchw", "nhwc"))
    assert all(
        torch.equal(a[0].permute(0, 2, 3, 1), b[0]) for a, b in zip(first, last, strict=True)
    )


@pytest.mark.parametrize(
    ("partner", "expected"), [("roll", [4, 0, 2, 3]), ("reverse", [4, 3, 2, 0])]
)
def test_blank_and_padding_rows_are_nobodys_partner(tmp_path, partner, expected):
    data = write_tree(tmp_path, 5, classes=5, sides=(30, 40))
    (data / "class1/00001.jpg").write_bytes(b"")
    content = mixing({"mixup": 5, "smoothing": 0.1, "partner": partner, "classes": 6})
    [(images, labels, _, valid)] = batches(content, data, last_batch="pad")
    [(source, *_)] = batches(mixing(), data, last_batch="pad")
    notes = [drawn(line, "mix") for line in explain(content, data) if line["valid"]]
    assert [row["partner"] for row in notes] == expected
    weight, smooth = notes[0]["weight"], torch.eye(6) * 0.9 + 0.1 / 6
    assert torch.equal(images[valid], source[expected] * (1 - weight) + source[valid] * weight)
    assert torch.allclose(
        labels[valid], smooth[expected] * (1 - weight) + smooth[[0, 2, 3, 4]] * weight
    )
    assert not images[~valid].any()
    assert not labels[~valid].any()


@pytest.mark.parametrize("alpha", [0.2, 0.8, 3])
def test_the_weight_is_beta_distributed(tmp_path, alpha):
    data = write_tree(tmp_path, 1, sides=(8, 8))
    for number in range(2999):
        shutil.copy(data / "class0/00000.jpg", data / f"class0/copy{number}.jpg")
    lines = explain(mixing({"mixup": alpha, "p": 0.9}, size=1), data, "--count", 3000)
    weights = np.sort(
        [n["weight"] for n in (drawn(line, "mix") for line in lines) if n["kind"] == "mixup"]
    )
    assert abs(len(weights) - 2700) < 70
    reference = np.sort(np.random.default_rng(0).beta(alpha, alpha, 200_000))
    gap = np.searchsorted(reference, weights) / len(reference) - np.arange(len(weights)) / len(
        weights
    )
    assert np.abs(gap).max() < 1.95 / math.sqrt(len(weights))


def test_several_label_columns_are_mixed_as_they_are(tree, tmp_path):
    (tmp_path / "list.csv").write_text(
        f"{tree}/class0/00000.jpg,1,0.5\n{tree}/class1/00001.jpg,0,1\n"
    )
    content = mixing({"mixup": 5})
    weight = drawn(explain(content, tmp_path / "list.csv")[0], "mix")["weight"]
    [(_, labels, _, _)] = batches(content, tmp_path / "list.csv")
    assert labels[0].tolist() == pytest.approx([weight, 1 - weight / 2])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (mixing({"cutmix": 1, "classes": 3}), "mix.classes is 3, but the dataset has 4"),
        ({"stages": ["decode", "batch", {"mix": 1}]}, "mixup needs a float dtype"),
        (
            {
                "stages": [
                    "decode",
                    {"normalize": {"std": [1, 1e-5, 1]}},
                    {"batch": {"dtype": "float16"}},
                    {"mix": 1},
                ]
            },
            "std 1e-05 overflows float16",
        ),
        ({"stages": ["decode", {"views": ["flip"]}, "batch", "mix"]}, "views cannot mix"),
        ({"stages": ["decode", "mix", "batch"]}, "needs 'batch' before it"),
    ],
)
def test_impossible_mixing_is_refused(tree, content, words):
    with pytest.raises(feedline.Error, match=words):
        feedline.Loader(content, data=tree)


def test_mix_follows_a_schedule_but_its_classes_do_not(tmp_path):
    data = write_tree(tmp_path, 8, sides=(20, 30))
    stages = ["decode", {"resize": {"size": [8, 8]}}, "normalize", {"batch": {"size": 8}}]
    options = {"mixup": {0: 100, 1: 0}, "cutmix": {0: 0, 1: 100}, "p": {0: 1, 2: 0}}
    content = {"stages": [*stages, {"mix": options}]}
    plain = epoch({"stages": stages}, data)
    with feedline.Loader(content, data=data) as loader:
        for number, kind in enumerate(["mixup", "cutmix", "none"]):
            ((images, labels),) = loader
            assert drawn(explain(content, data, "--epoch", number)[0], "mix")["kind"] == kind
            assert (labels.max(1) == 1).all() == np.array_equal(images, plain) == (kind == "none")
            assert ((images == plain) | (images == np.roll(plain, 1, 0))).all() == (kind != "mixup")
    with pytest.raises(feedline.Error, match="classes cannot follow a schedule"):
        epoch({"stages": [*stages, {"mix": {"classes": {0: 4, 1: 5}}}]}, data)
