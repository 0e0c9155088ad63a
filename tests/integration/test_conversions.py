"""recipe_from on timm's configs and transforms, and on Hugging Face's image processors."""

import json

import numpy as np
import pytest
import timm
import timm.data
import transformers
import yaml
from PIL import Image
from transformers.image_utils import load_image

import feedline
from conversions import SIZES, assert_same_images, convert, opened, rows, write_mixed
from support import picture, run

TIMM_MODELS = ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"]
HUB_MODELS = ["microsoft/resnet-50", "google/vit-base-patch16-224", "facebook/dinov2-small"]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    sizes = np.random.default_rng(0).integers(8, 100, (30, 2)).tolist()
    return write_mixed(tmp_path_factory.mktemp("mixed"), SIZES + sizes)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_mixed(tmp_path_factory.mktemp("few"), [(301, 407)])


def registry_configs():
    """The distinct evaluation configs, at the size of training and at that of testing."""
    configs = (
        timm.data.resolve_data_config(
            pretrained_cfg=timm.get_pretrained_cfg(name).to_dict(), use_test_size=is_test
        )
        for name in timm.list_models(include_tags=True)
        for is_test in (False, True)
    )
    return list({json.dumps(config): config for config in configs}.values())


@pytest.mark.timeout(900)
def test_every_config_of_timms_registry_gives_its_pixels_or_is_refused(few):
    configs, refusals = registry_configs(), []
    for config in configs:
        try:
            content, warned = convert(config)
        except feedline.ConversionError as error:
            refusals.append(str(error))
            continue
        transform = timm.data.create_transform(**config)
        mode = "L" if config["input_size"][0] == 1 else "RGB"
        assert warned == [], config
        assert convert(transform)[0]["stages"][1:3] == content["stages"][1:3]
        assert_same_images(content, few, lambda path: transform(opened(path).convert(mode)))  # noqa: B023
    equal = len(configs) - len(refusals)
    print(f"{len(configs)} configs: {equal} give timm's pixels, and {len(refusals)} are refused")
    assert equal > 200
    assert all(text.startswith("timm's data config(") for text in refusals), refusals


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
@pytest.mark.parametrize("size", [(3, 24, 24), (3, 21, 35)])
def test_timms_crop_modes(mixed, crop_mode, size):
    config = {"input_size": size, "crop_mode": crop_mode, "crop_pct": 0.95}
    transform = timm.data.create_transform(**config)
    assert convert(transform) == convert(config)
    assert_same_images(config, mixed, lambda path: transform(opened(path)))


def test_a_models_pretrained_cfg_is_resolved_as_timm_does():
    model = timm.create_model("test_resnet")
    config = timm.data.resolve_model_data_config(model)
    assert convert(model.pretrained_cfg) == convert(config)
    further = {"re_prob": 0.25, "hflip": 0.1}
    content, _ = convert(model.pretrained_cfg | further, training=True)
    assert content == convert(config | further, training=True)[0]
    assert {"flip": {"p": 0.1}} in content["stages"]
    with pytest.raises(feedline.ConversionError, match="resolve_model_data_config"):
        feedline.recipe_from(model)


def test_a_timm_config_trains_only_when_asked():
    config = {"input_size": (3, 224, 224), "interpolation": "bicubic"}
    config |= {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    assert "center_crop" in str(convert(config)[0])
    content, warned = convert(config, training=True)
    assert [text.split(":")[0] for text in warned] == ["RandAugment", "RandomErasing"]
    assert content["sampler"] == {"shuffle": True}
    assert content["stages"][1:5] == yaml.safe_load(run("presets", "deit").stdout)["stages"][1:5]
    assert content["stages"][-2]["erase"] == {
        "p": 0.25,
        "scale": [0.02, 1 / 3],
        "ratio": [0.3, pytest.approx(10 / 3)],
        "noise": True,
    }


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"auto_augment": "original"}, "AutoAugment"),
        ({"auto_augment": "rand-m9-p0.7"}, r"RandAugment\(prob=0.7\)"),
        ({"auto_augment": "rand-m9-t3a"}, "RandAugment.*usual operations"),
        ({"re_prob": 0.5, "re_count": 2}, r"RandomErasing\(max_count=2\)"),
        ({"re_prob": 0.5, "re_mode": "rand"}, r"RandomErasing\(mode='rand'\)"),
        ({"train_crop_mode": "rkrc"}, r"ResizeKeepRatio\(random_scale_prob=0.5\)"),
        ({"input_size": (4, 32, 32)}, r"config\(input_size="),
        ({"crop_percent": 1}, "no argument crop_percent"),
    ],
)
def test_timms_steps_without_an_equal_are_refused_by_name(options, named):
    with pytest.raises(feedline.ConversionError, match=named):
        feedline.recipe_from({"input_size": (3, 32, 32), **options}, training=True)


def pixel_values(processor):
    """A function of a path, which load_image turns upright."""
    return lambda path: processor(load_image(path), return_tensors="np")["pixel_values"][0]


PROCESSORS = [
    ("ViT", {"size": {"height": 20, "width": 31}}),
    ("ViT", {"do_resize": False, "do_rescale": False, "do_normalize": False}),
    ("ViT", {"size": {"max_height": 30, "max_width": 41}, "do_normalize": False, "resample": 1}),
    ("ViT", {"size": {"shortest_edge": 20, "longest_edge": 31}, "do_pad": True, "pad_size": 32}),
    ("Bit", {"size": {"shortest_edge": 32}, "crop_size": 27}),
    ("CLIP", {"size": {"shortest_edge": 20}, "crop_size": {"height": 25, "width": 28}}),
    ("DeiT", {"size": 32, "crop_size": 29}),
    ("ConvNext", {"size": {"shortest_edge": 30}, "crop_pct": 0.9}),
    ("ConvNext", {}),
    ("Detr", {"size": {"shortest_edge": 40, "longest_edge": 66}}),
    ("ConditionalDetr", {"size": {"shortest_edge": 40, "longest_edge": 66}}),
    ("DeformableDetr", {"size": {"shortest_edge": 40, "longest_edge": 66}}),
    ("RTDetr", {"size": {"height": 32, "width": 32}}),
]


@pytest.mark.parametrize(("model", "options"), PROCESSORS, ids=str)
def test_a_pillow_processor_gives_every_bit(mixed, model, options):
    processor = getattr(transformers, f"{model}ImageProcessorPil")(**options)
    content, warned = convert(processor)
    assert warned == []
    assert_same_images(content, mixed, pixel_values(processor))


@pytest.mark.parametrize(("model", "options"), PROCESSORS, ids=str)
def test_a_torchvision_processor_is_close_and_says_so(mixed, model, options):
    processor = getattr(transformers, f"{model}ImageProcessor")(**options)
    content, [warning] = convert(processor)
    assert "torchvision backend rounds differently from Pillow" in warning
    for ours, path in rows(content, mixed):
        theirs = pixel_values(processor)(path)
        assert ours.shape == theirs.shape
        assert np.abs(ours.astype(float) - theirs).mean() < 0.01


def test_another_rescale_factor_is_warned_about(few):
    processor = transformers.ViTImageProcessorPil(size=16, rescale_factor=1 / 127.5)
    content, [warning] = convert(processor)
    assert "last bits" in warning
    for ours, path in rows(content, few):
        np.testing.assert_allclose(ours, pixel_values(processor)(path), atol=1e-6)


def test_a_processor_that_converts_to_rgb_blends_on_white(tmp_path):
    rng = np.random.default_rng(0)
    image = picture(rng, 30, 40)
    image.putalpha(picture(rng, 30, 40).convert("L"))
    (tmp_path / "a").mkdir()
    image.save(tmp_path / "a" / "0.png")
    processor = transformers.SiglipImageProcessorPil(size={"height": 16, "width": 16})
    assert_same_images(
        processor, tmp_path, lambda path: processor(Image.open(path))["pixel_values"][0]
    )


@pytest.mark.parametrize(
    ("model", "preset"),
    [("Detr", "detr-eval"), ("Qwen2VL", "qwen2-vl"), ("Siglip2", "siglip2-naflex")],
)
def test_a_processor_with_a_preset_becomes_that_preset(few, model, preset):
    processor = getattr(transformers, f"{model}ImageProcessorPil")(do_convert_rgb=model != "Detr")
    options = {"data": few, "overrides": {"source.subset": None}}
    with (
        feedline.Loader(processor, **options) as ours,
        feedline.Loader(preset, **options) as theirs,
    ):
        assert ours.state_dict() == theirs.state_dict()  # it has the recipe's fingerprint


@pytest.mark.parametrize(
    "processor",
    [
        transformers.Qwen2VLImageProcessorPil(max_pixels=4096, patch_size=4, merge_size=3),
        transformers.Siglip2ImageProcessorPil(max_num_patches=20, patch_size=6, resample=3),
    ],
    ids=["Qwen2VL", "Siglip2"],
)
def test_a_processor_of_patches_keeps_its_parameters(few, processor):
    with feedline.Loader(processor, data=few, fields=("images", "paths")) as loader:
        [(ours, paths)] = loader
    theirs = processor(list(map(load_image, paths)), return_tensors="np")["pixel_values"]
    np.testing.assert_array_equal(ours, theirs, strict=True)


class Darkening(transformers.ViTImageProcessorPil):
    def rescale(self, image, scale, **options):
        return super().rescale(image, scale / 2, **options)


@pytest.mark.parametrize(
    ("processor", "named"),
    [
        (Darkening(), "Darkening.*overrides PilBackend's rescale"),
        (transformers.DonutImageProcessorPil(), "DonutImageProcessorPil.*_preprocess"),
        (transformers.ViTImageProcessorPil(resample=4), r"Pil\(interpolation='box'\)"),
        (transformers.DetrImageProcessorPil(format="coco_panoptic"), "coco_panoptic"),
    ],
    ids=["subclass", "own code", "filter", "panoptic"],
)
def test_a_processor_without_an_equal_is_refused_by_name(processor, named):
    with pytest.raises(feedline.ConversionError, match=f"{named}.*sample_transform"):
        feedline.recipe_from(processor)


@pytest.mark.parametrize("name", TIMM_MODELS + HUB_MODELS)
def test_a_pretrained_model_gets_the_input_of_its_own_preprocessing(few, name):
    if name in TIMM_MODELS:
        cfg, *_ = timm.models.load_model_config_from_hf(name)
        source = timm.data.resolve_data_config(pretrained_cfg=cfg)
        transform = timm.data.create_transform(**source)
        assert_same_images(source, few, lambda path: transform(opened(path)))
    else:
        source = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
        assert_same_images(source, few, pixel_values(source))
