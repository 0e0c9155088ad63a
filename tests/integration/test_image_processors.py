"""Qwen2-VL's and SigLIP 2 NaFlex's preprocessing against the processors of transformers."""

import numpy as np
import pytest
from PIL import Image
from transformers import Qwen2VLImageProcessorPil, Siglip2ImageProcessorPil
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize
from transformers.models.siglip2.image_processing_pil_siglip2 import (
    get_image_size_for_max_num_patches,
)

import feedline
from support import SHARED, drawn, explain, picture, recipe, write_tree

COUNT = 1500


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blank")
    (folder / "a").mkdir()
    rng = np.random.default_rng(0)
    for index in range(COUNT):
        sides = np.exp(rng.uniform(0, np.log(300), 2)).astype(int)
        Image.new("1", tuple(sides)).save(folder / "a" / f"{index}.png")
    return folder


def sizes(stage, options, data):
    """Sizes from 1 to thousands of pixels, each beside what the stage makes of it."""
    enlarge = {"one_of": [[], {"random_resize": {"range": [1, 600], "max_size": 4000}}]}
    content = recipe(enlarge, {stage: options}, {"center_crop": 1})
    for line in explain(content, data, "--count", COUNT):
        if not line["valid"]:
            assert "at most 200 times" in line["bad_samples"][0]
            continue
        steps = [(notes["height"], notes["width"]) for notes in line["stages"] if "mode" in notes]
        with Image.open(line["path"]) as image:
            *_, before, after = image.size[::-1], *steps
        yield before, after


@pytest.mark.parametrize(
    "options",
    [{}, {"factor": 32, "min_pixels": 65536, "max_pixels": 262144}, {"max_pixels": 3136}],
    ids=str,
)
def test_smart_resize_gives_qwens_sizes(blank, options):
    pairs = list(sizes("smart_resize", options, blank))
    assert len(pairs) > 0.95 * COUNT
    assert [(size, smart_resize(*size, **options)) for size, _ in pairs] == pairs


@pytest.mark.parametrize(("patch_size", "max_patches"), [(16, 256), (16, 1024), (14, 729), (8, 1)])
def test_resize_to_patches_gives_siglips_sizes(blank, patch_size, max_patches):
    options = {"patch_size": patch_size, "max_patches": max_patches}
    pairs = list(sizes("resize_to_patches", options, blank))
    assert len(pairs) == COUNT
    for size, ours in pairs:
        assert ours == get_image_size_for_max_num_patches(*size, patch_size, max_patches), size


PROCESSORS = {
    "qwen2-vl": (
        Qwen2VLImageProcessorPil,
        {"pixel_values": "images", "image_grid_thw": "patch_grid_thw"},
    ),
    "siglip2-naflex": (
        Siglip2ImageProcessorPil,
        {
            "pixel_values": "images",
            "pixel_attention_mask": "patch_mask",
            "spatial_shapes": "patch_grid",
        },
    ),
}


def assert_equal_to_the_processor(preset, data, batches):
    """`explain` says which files a shuffled batch has."""
    processor, fields = PROCESSORS[preset]
    lines = explain(preset, data, "--set", "sampler.shuffle=true", "--count", 6 * batches)
    overrides = {"sampler.shuffle": True}
    with feedline.Loader(
        preset, data=data, fields=fields, batch_size=6, overrides=overrides
    ) as loader:
        for start, ours in zip(range(0, len(lines), 6), loader, strict=False):
            rows = lines[start : start + 6]
            images = [Image.open(line["path"]) for line in rows]
            theirs = processor()(images, do_convert_rgb=True, return_tensors="np")
            assert ours.keys() == theirs.keys()
            for name in fields:
                np.testing.assert_array_equal(ours[name], theirs[name], name, strict=True)
            grids = theirs.get("image_grid_thw", theirs.get("spatial_shapes"))[:, -2:].tolist()
            notes = [drawn(line, "patchify") for line in rows]
            assert [[each["rows"], each["columns"]] for each in notes] == grids
    assert start == 6 * (batches - 1)


@pytest.mark.parametrize("preset", PROCESSORS)
def test_presets_give_the_processors_tensors(preset, tmp_path):
    write_tree(tmp_path, 12, sides=(20, 300))
    rng = np.random.default_rng(0)
    for mode, size in [("RGB", (1100, 1000)), ("RGB", (3, 400)), ("L", (90, 70)), ("P", (50, 99))]:
        picture(rng, *size).convert(mode).save(tmp_path / "class0" / f"{mode}{size[0]}.png")
    for mode in ("RGBA", "LA"):
        image = picture(rng, 80, 120).convert(mode)
        image.putalpha(picture(rng, 80, 120).convert("L"))
        image.save(tmp_path / "class1" / f"{mode}.png")
    assert_equal_to_the_processor(preset, tmp_path, 3)


@pytest.mark.skipif(not (SHARED / "photos").exists(), reason="there is no ../shared/photos")
@pytest.mark.parametrize("preset", PROCESSORS)
def test_presets_give_them_for_photographs(preset):
    assert_equal_to_the_processor(preset, SHARED / "photos", 8)
