"""What the resizing stages do beyond torchvision: other conventions, batches and schedules."""

import cv2
import numpy as np
import pytest
from PIL import Image

import feedline
from support import drawn, epoch, explain, recipe, write_tree

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def pixels_of(line):
    return np.asarray(Image.open(line["path"]).convert("RGB"))


def assert_within_one_level(normalized, expected):
    levels = (normalized.transpose(1, 2, 0) * STD + MEAN) * 255
    assert np.abs(levels - expected).max() < 1.001


def test_paddleclas_eval_follows_opencv_and_paddleclas_rounding(dataset):
    images = epoch("paddleclas-eval", dataset)
    lines = explain("paddleclas-eval", dataset, "--count", len(images))
    for image, line in zip(images, lines, strict=True):
        source = pixels_of(line)
        height, width = (round(side * (256 / min(source.shape[:2]))) for side in source.shape[:2])
        resized = cv2.resize(source, (width, height), interpolation=cv2.INTER_LINEAR)
        top, left = (height - 224) // 2, (width - 224) // 2
        assert_within_one_level(image, resized[top : top + 224, left : left + 224])


def test_paddleclas_train_follows_opencv_given_its_draws(dataset):
    images = epoch("paddleclas-train", dataset)
    lines = explain("paddleclas-train", dataset, "--count", len(images))
    for image, line in zip(images, lines, strict=True):
        box = drawn(line, "random_resized_crop")
        cut = pixels_of(line)[box["top"] :, box["left"] :][: box["height"], : box["width"]]
        resized = cv2.resize(cut, (224, 224), interpolation=cv2.INTER_LINEAR)
        assert_within_one_level(
            image, resized[:, ::-1] if drawn(line, "flip")["applied"] else resized
        )


def test_one_size_is_drawn_for_each_batch(tree):
    stage = {"random_resize": {"sizes": [16, 24, 32], "square": True, "per": "batch"}}
    content = recipe(stage, batch={"size": 2})
    with feedline.Loader(content, data=tree) as loader:
        first, second = ([images.shape for images, _ in loader] for _ in range(2))
    assert set(first) == {(2, 3, side, side) for side in (16, 24, 32)}
    assert first != second
    lines = explain(content, tree, "--count", 40)
    assert [drawn(line, "random_resize")["width"] for line in lines] == [
        shape[3] for shape in first for _ in range(2)
    ]


def test_a_size_per_batch_keeps_the_aspect_of_a_crop(tree):
    stages = (
        {"center_crop": {"size": [20, 40]}},
        {"random_resize": {"range": [5, 30], "per": "batch"}},
    )
    with feedline.Loader(recipe(*stages), data=tree) as loader:
        shapes = {images.shape for images, _ in loader}
    assert len(shapes) > 1
    assert all(width == 2 * height for _, _, height, width in shapes)


def test_a_size_follows_its_schedule(tree):
    def crop(size):
        return recipe({"random_resized_crop": {"size": size}})

    with feedline.Loader(crop({0: 16, 2: 24, 3: [8, 12]}), data=tree) as loader:
        firsts = [list(loader)[0][0] for _ in range(5)]  # noqa: RUF015
    assert [images.shape[2:] for images in firsts] == [(16, 16)] * 2 + [(24, 24)] + [(8, 12)] * 2
    with feedline.Loader(crop(24), data=tree) as loader:
        loader.set_epoch(2)
        assert np.array_equal(next(iter(loader))[0], firsts[2])


def test_differing_sizes_need_a_batch_size_of_one(tree):
    with pytest.raises(
        feedline.Error, match=r"\.jpg: images of differing sizes .* batch size of 1"
    ):
        epoch(recipe({"resize": {"size": 32}}), tree)


def test_pictures_of_one_size_need_no_crop_even_for_padding(tmp_path):
    write_tree(tmp_path, 3, sides=(28, 28))
    assert epoch(recipe(), tmp_path).shape == (3, 3, 28, 28)
    images, valid = epoch(recipe(), tmp_path, ("images", "valid"), rank=3, world_size=4)
    assert (images.shape, valid.tolist()) == ((1, 3, 28, 28), [False])


def test_a_crop_larger_than_the_picture_names_the_file_and_the_remedy(tree):
    with pytest.raises(
        feedline.Error, match=r"\.jpg: random_crop: size is 401 high .* pad_if_needed"
    ):
        epoch(recipe({"random_crop": {"size": 401}}), tree)
