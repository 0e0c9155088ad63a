"""The aarch64 build, under QEMU, gives the bytes of this machine's own. See scripts/test-arm."""

import os
import subprocess

import numpy as np
import pytest
from PIL import Image

import conftest
from epochs import two_epochs
from random_recipes import valid_recipes
from support import BUILD, PROGRAM, ROOT, picture, recipe, run, save_recipe, write_tree
from wire_client import WireClient

cache_home, runtime_dir, serve = conftest.cache_home, conftest.runtime_dir, conftest.serve

EMULATED = ROOT / "build-arm" / "emulated"
NATIVE = BUILD / "tests/arm/digest_epochs", PROGRAM
ARM = EMULATED / "digest_epochs", EMULATED / "feedline"


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("pictures"), 4, sides=(200, 600), classes=2)


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    from painted_objects import write_painted  # which imports torch

    return write_painted(tmp_path_factory.mktemp("objects"), 8, sides=(17, 150), suffix="jpg").path


def assert_same_epochs(*arguments):
    """The C client and its private daemon, both of one build, take the two epochs."""
    environment = os.environ | {"FEEDLINE_INDEX_CACHE_SIZE": "0"}  # so each makes its own indexes

    def digests(programs):
        done = subprocess.run(
            [*programs, *arguments], capture_output=True, text=True, env=environment
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    expected = digests(NATIVE)
    assert any(line.startswith("images") for line in expected)
    assert digests(ARM) == expected


@pytest.mark.parametrize(("disabled", "name"), [("avx2", "neon"), ("neon", "c"), ("simd", "c")])
def test_check_names_the_instruction_set(disabled, name, monkeypatch):
    monkeypatch.setenv("FEEDLINE_DISABLE", disabled)
    assert f"instruction set: {name}\n" in run("check", "deit", program=ARM[1]).stdout


@pytest.mark.parametrize(
    "preset", ["imagenet-train", "imagenet-warp", "paddleclas-eval", "deit", "simclr", "qwen2-vl"]
)
def test_a_preset(preset, pictures):
    assert_same_epochs(preset, pictures, "images", "labels", "indices")


def test_a_preset_with_objects(objects):
    assert_same_epochs("yolo-train", objects, "images", "boxes", "box_labels")


def test_plain_c(pictures, monkeypatch):
    monkeypatch.setenv("FEEDLINE_DISABLE", "neon")
    assert_same_epochs("imagenet-train", pictures, "images")


@pytest.mark.parametrize("side", [200, 90, 40, 20])
def test_the_decoders_own_vector_code(side, tmp_path):
    """libjpeg-turbo, libpng and libwebp have NEON too. The sides reach each scale of a JPEG."""
    kinds = [("jpg", "RGB", {"subsampling": sampling}) for sampling in range(3)]
    kinds += [("jpg", mode, {"progressive": True}) for mode in ("RGB", "L", "CMYK")]
    kinds += [("jpg", "RGB", {"quality": quality}) for quality in (1, 100)]
    kinds += [("png", mode, {}) for mode in ("RGB", "RGBA", "P", "L")]
    kinds += [("webp", "RGB", {}), ("webp", "RGBA", {"lossless": True})]
    kinds += [("bmp", "RGB", {}), ("gif", "P", {})]
    kinds += [("avif", "RGB", {"speed": 10}), ("avif", "L", {"speed": 10, "range": "limited"})]
    rng = np.random.default_rng(0)
    (tmp_path / "a").mkdir()
    for index, (suffix, mode, options) in enumerate(kinds):
        image = picture(rng, 203, 237)
        image.paste(Image.fromarray(rng.integers(0, 2, (40, 40, 3), dtype=np.uint8) * 255))
        image.convert(mode).save(tmp_path / "a" / f"{index}.{suffix}", **options)
    content = recipe({"resize": [side, side]})
    content["stages"][0] = {"decode": {"downscale": True}}
    assert_same_epochs(save_recipe(tmp_path / "r.yaml", content), tmp_path, "images")


def test_random_recipes(serve, tmp_path):
    recipes = valid_recipes(tmp_path, 128)
    for group in recipes[:64], recipes[64:]:  # as many as a daemon serves
        paths = [save_recipe(tmp_path / f"{each.name}.yaml", each.content) for each in group]
        native, arm = serve(*paths), serve(*paths, program=ARM[1])
        with WireClient(native.endpoint) as to_native, WireClient(arm.endpoint) as to_arm:
            for each, path in zip(group, paths, strict=True):
                fields = each.fields_among(to_native.hello(recipe=each.name)["schema"])
                request = each.request | {"fields": fields}
                expected = two_epochs(to_native, each.name, **request)
                assert two_epochs(to_arm, each.name, **request) == expected, path
