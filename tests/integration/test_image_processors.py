"""Qwen2-VL's and SigLIP 2 NaFlex's preprocessing against the processors of transformers."""

import numpy as np
import pytest
from PIL import Image
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize
from transformers.models.siglip2.image_processing_pil_siglip2 import (
    get_image_size_for_max_num_patches,
)

from support import explain, recipe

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
