"""Albumentations as a sample_transform."""

import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import pytest
from albumentations.pytorch import ToTensorV2

import conftest
import feedline
from support import bytes_of, recipe

runtime_dir, tree = conftest.runtime_dir, conftest.tree  # the fixtures of tests/python
WHOLE = recipe(batch={"size": 8, "layout": "nhwc"})


def images(tree, epoch=0, **options):
    noise = A.OneOf([A.GaussNoise(), A.CoarseDropout()], p=1)
    augment = A.Compose([A.RandomResizedCrop((32, 32)), noise, A.Normalize(), ToTensorV2()])
    with feedline.Loader(
        WHOLE,
        data=tree,
        fields=("indices", "images"),
        sample_transform=lambda s, rng: {**s, "images": augment(image=s["images"])["image"]},
        **options,
    ) as loader:
        loader.set_epoch(epoch)
        rows = (row for batch in loader for row in zip(*batch, strict=True))
        return {index: bytes_of(image) for index, image in rows}


def test_a_compose_without_a_seed_draws_by_position(tree):
    alone = images(tree, sample_workers=1)
    options = {"world_size": 2, "batch_size": 5, "sample_workers": 3}
    assert alone == images(tree, rank=0, **options) | images(tree, rank=1, **options)
    assert len({*alone.values(), *images(tree, epoch=1).values()}) == 80


@pytest.mark.parametrize("argument", ["transform", "sample_transform"])
def test_a_bare_compose_is_told_what_to_write(tree, argument):
    with pytest.raises(feedline.Error, match=r"sample_transform=lambda .* t\(image=s"):
        feedline.Loader(WHOLE, data=tree, **{argument: A.Compose([A.HorizontalFlip()])})
