"""recipe_from on torchvision's transforms, and the recipes that it gives."""

import pickle

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import feedline
from conversions import assert_same_images, convert, opened, rows, write_mixed
from painted_objects import write_painted
from support import digest, start_python

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor", "ignore:Anti-alias")

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
both_versions = pytest.mark.parametrize("T", [v1, v2], ids=["v1", "v2"])


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return write_mixed(tmp_path_factory.mktemp("mixed"))


def as_array(result):
    if isinstance(result, tuple):
        return np.stack([as_array(each) for each in result])
    is_pillow = isinstance(result, Image.Image)
    return (v2.functional.pil_to_tensor(result) if is_pillow else result).numpy()


def stages_of(*steps):
    return convert(v2.Compose(steps))[0]["stages"][1:-1]


# Each has parameters that leave nothing to chance, so that its pixels can be compared.
EXACT = {
    "evaluation": lambda T: [T.Resize(32), T.CenterCrop(27), T.ToTensor(), T.Normalize(MEAN, STD)],
    "resizes": lambda T: [
        T.Resize(30, InterpolationMode.BICUBIC, max_size=45, antialias=False),
        T.Resize((24, 24), Image.LANCZOS),
        T.PILToTensor(),
        T.ToPILImage(),
    ],
    "crops": lambda T: [
        T.CenterCrop((30, 40)),
        T.RandomCrop((36, 44), padding=(1, 2, 3, 4), padding_mode="reflect"),
        T.RandomCrop((40, 48), padding=2, fill=(1, 2, 3)),
        T.Pad((1, 2), fill=7),
        T.RandomResizedCrop((9, 11), scale=(1, 1), ratio=(50 / 44, 50 / 44)),
    ],
    "colors": lambda T: [
        T.ColorJitter(contrast=(1.5, 1.5)),
        T.ColorJitter(hue=(0.1, 0.1)),
        T.RandomSolarize(199.5, p=1),
        T.RandomAdjustSharpness(2, p=1),
        T.RandomPosterize(5, p=1),
        T.RandomInvert(p=1),
        T.RandomAutocontrast(p=1),
        T.RandomEqualize(p=1),
        T.RandomGrayscale(p=0),
    ],
    "containers": lambda T: [
        T.RandomApply([T.RandomHorizontalFlip(1), T.Pad(1)], p=1),
        T.RandomApply([T.RandomInvert(1)], p=0),
        T.RandomChoice([T.RandomInvert(1), T.Compose([T.RandomVerticalFlip(1)])], p=[0, 1]),
        T.Grayscale(3),
    ],
    "one_channel": lambda T: [
        T.CenterCrop(20),
        T.Grayscale(),
        T.ToTensor(),
        T.Normalize([0.1], [0.3]),
    ],
    "moves_after_scaling": lambda T: [
        T.ToTensor(),
        T.Pad(8, fill=1),
        T.Normalize(torch.tensor(MEAN), torch.tensor(STD)),
        T.RandomHorizontalFlip(1),
        T.Pad(2, padding_mode="edge"),
    ],
    "ten_crop": lambda T: [T.Resize(20), T.TenCrop((15, 16), vertical_flip=True)],
}


@both_versions
@pytest.mark.parametrize("name", EXACT)
def test_a_conversion_without_warnings_gives_every_bit(mixed, T, name):
    transform = T.Compose(EXACT[name](T))
    content, warned = convert(transform)
    assert warned == []
    assert_same_images(content, mixed, lambda path: as_array(transform(opened(path))))


@pytest.mark.parametrize(
    "transform",
    [
        v2.Resize(None, max_size=29),
        v2.RandomShortestSize(24, 40),
        v2.RandomResize(20, 21),
        v2.RandomApply([v2.JPEG(40)], p=1),
        v2.ScaleJitter((20, 32), (1, 1)),
        v2.Compose([v2.ToImage(), v2.Resize((9, 31), InterpolationMode.NEAREST)]),
        v2.Compose([v2.RGB(), v2.ToImage(), v2.ToDtype(torch.float32), v2.ToPureTensor()]),
        v1.Compose([v1.PILToTensor(), v1.ConvertImageDtype(torch.float32)]),
        models.ResNet50_Weights.IMAGENET1K_V2.transforms(),
        models.EfficientNet_B1_Weights.IMAGENET1K_V1.transforms(),
        models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms(resize_size=30),
        models.detection.SSD300_VGG16_Weights.DEFAULT.transforms(),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_further_transforms_give_every_bit(mixed, transform):
    content, warned = convert(transform)
    assert warned == []
    assert_same_images(content, mixed, lambda path: as_array(transform(opened(path))))


FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


@pytest.mark.parametrize(
    ("steps", "warning", "tolerance"),
    [
        ([*FLOATS, v2.Normalize(MEAN, STD)], "ToDtype: it multiplies by 1/255", 1e-6),
        (
            [v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([120] * 3, [60] * 3)],
            "last bits",
            1e-6,
        ),
        ([v1.ToTensor(), v1.Normalize(0.5, 0.5), v1.Normalize(MEAN, STD)], "last bits", 1e-5),
        ([v2.ToImage(), v2.Resize(20)], "Resize: it runs on tensors", 1),
        ([v1.ToTensor(), v1.Resize(20, antialias=False)], "Resize: it runs on tensors", 1.1 / 255),
        ([v1.ToTensor(), v1.Normalize(0.5, 0.5), v1.Pad(2)], "Pad: what it fills with", 1.1 / 255),
        ([v1.ToTensor(), v1.RandomSolarize(0.6, 1)], "RandomSolarize: it runs on tensors", 1e-6),
        ([v1.GaussianBlur((3, 7), 1.5)], "GaussianBlur: a pixel may differ", 1),
        ([v1.Resize(20), v1.Grayscale()], "Grayscale: it is done as the file is decoded", 1),
    ],
)
def test_a_close_conversion_warns(mixed, steps, warning, tolerance):
    content, warned = convert(v2.Compose(steps))
    assert any(warning in text for text in warned), warned
    for ours, path in rows(content, mixed):
        theirs = as_array(v2.Compose(steps)(opened(path)))
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert np.abs(ours.astype(float) - theirs).max() <= tolerance


@both_versions
@pytest.mark.parametrize(
    ("name", "options"),
    [("RandomRotation", {}), ("RandomAffine", {"scale": (1.2, 1.2), "shear": (9, 9, -5, -5)})],
)
def test_warps_turn_the_same_way(mixed, T, name, options):
    transform = getattr(T, name)((20, 20), interpolation=InterpolationMode.BILINEAR, **options)
    content, warned = convert(transform)
    assert [text.split(",")[0] for text in warned] == [
        f"{name}: its warps are sampled as by PyTorch's grid_sample"
    ]
    for ours, path in rows(content, mixed):
        assert np.quantile(np.abs(ours.astype(int) - as_array(transform(opened(path)))), 0.7) <= 1


@both_versions
def test_random_steps_keep_their_parameters(T):
    assert stages_of(
        T.RandomResizedCrop(8, (0.2, 1), (1, 2), InterpolationMode.BICUBIC),
        T.RandomCrop(8, 4, pad_if_needed=True),
        T.RandomHorizontalFlip(),
        T.RandomApply([T.ColorJitter(0.4, (0.5, 1), 0, 0.1)], 0.8),
        T.RandomApply([T.RandomVerticalFlip(0.5)], 0.5),
        T.RandomApply([T.CenterCrop(4)], 0.3),
        T.RandomPerspective(0.3, 0.6, fill=5),
        T.RandAugment(3, 7, 21, fill=[1, 2, 3]),
        T.TrivialAugmentWide(interpolation=InterpolationMode.BILINEAR),
        T.ToTensor(),
        T.RandomErasing(0.1, value=0.25),
        T.Normalize([0.5] * 3, [0.25] * 3),
        T.RandomErasing(scale=(0.1, 0.2), value="random"),
    ) == [
        {"random_resized_crop": {"size": 8, "scale": [0.2, 1], "ratio": [1, 2], "mode": "bicubic"}},
        {"random_crop": {"size": 8, "padding": 4, "pad_if_needed": True}},
        "flip",
        {"color_jitter": {"brightness": 0.4, "contrast": [0.5, 1], "hue": 0.1, "p": 0.8}},
        {"flip": {"axis": "vertical", "p": 0.25}},
        {"one_of": {"p": 0.3, "branches": [{"stages": [{"center_crop": {"size": 4}}]}]}},
        {"grid_sample": {"perspective": 0.3, "p": 0.6, "fill": 5}},
        {
            "rand_augment": {
                "magnitude": 7,
                "num_ops": 3,
                "num_magnitude_bins": 21,
                "fill": [1, 2, 3],
            }
        },
        {"trivial_augment": {"mode": "bilinear"}},
        {"normalize": {"mean": 0.5, "std": 0.25}},
        {"erase": {"p": 0.1, "value": -1}},
        {"erase": {"scale": [0.1, 0.2], "noise": True}},
    ]


@pytest.mark.parametrize(
    ("steps", "erased"),
    [
        ([v1.PILToTensor(), v1.RandomErasing(1, value=77)], 77),
        ([v1.ToTensor(), v1.RandomErasing(1), v1.Normalize(0.5, 0.1)], -5),
        (
            [v1.PILToTensor(), v1.RandomErasing(1, value=51), v1.ConvertImageDtype(torch.float32)],
            0.2,
        ),
    ],
)
def test_an_erased_box_has_the_value_that_later_steps_would_make(mixed, steps, erased):
    for ours, _ in rows(convert(v1.Compose(steps))[0], mixed):
        assert (ours == ours.dtype.type(erased)).all(axis=0).mean() > 0.01


def test_noise_has_torchvisions_scale(tmp_path):
    (tmp_path / "a").mkdir()
    Image.new("RGB", (99, 99), (100, 100, 100)).save(tmp_path / "a" / "0.png")
    transform = v2.Compose([v2.RandomChannelPermutation(), *FLOATS, v2.GaussianNoise(0.1, 0.05)])
    content, warned = convert(transform)
    assert content["stages"][1] == "channel_shuffle"
    assert any(text.startswith("GaussianNoise: its noise") for text in warned)
    [(ours, path)] = rows(content, tmp_path)
    theirs = as_array(transform(opened(path)))
    np.testing.assert_allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()], atol=0.003)


def test_a_detection_pipeline_delivers_boxes(tmp_path):
    transform = v2.Compose(
        [
            v2.RandomPhotometricDistort(p=1),
            v2.RandomZoomOut({tv_tensors.Image: (123, 117, 104), "others": 0}, (1, 2)),
            v2.RandomIoUCrop(min_scale=0.5, trials=5),
            v2.ClampBoundingBoxes(),
            v2.SanitizeBoundingBoxes(2),
            v2.ConvertBoundingBoxFormat("XYWH"),
        ]
    )
    content, warned = convert(transform)
    assert warned == []
    assert content["source"] == {"keep_class_ids": True}
    assert content["stages"][1:] == [
        {"photometric_distort": {"p": 1}},
        {"zoom_out": {"scale": [1, 2], "fill": [123, 117, 104]}},
        {"iou_crop": {"scale": [0.5, 1], "trials": 5}},
        {"sanitize_boxes": {"min_size": 2}},
        {"batch": {"box_format": "xywh", "size": 2, "pad_to": "largest"}},
    ]
    with feedline.Loader(transform, data=write_painted(tmp_path).path) as loader:
        boxes = np.concatenate([each for _, boxes, _ in loader for each in boxes])
    assert boxes[:, 2:].min() >= 2


def test_a_detector_on_class_folders_says_what_its_labels_are(tree):
    with pytest.warns(feedline.DatasetWarning, match="labels are positions among its classes"):
        feedline.Loader(models.detection.SSD300_VGG16_Weights.DEFAULT, data=tree).close()


def test_v2_fills_masks_as_it_is_told():
    assert convert(v2.Pad(2, {tv_tensors.Mask: 9, "others": 0}))[0]["mask_fill"] == 9
    content, warned = convert(v2.Compose([v2.Pad(2), v2.Pad(2, 5)]))
    assert (content["mask_fill"], warned) == (
        0,
        ["Pad: masks are filled with 0, as in an earlier step"],
    )


class Thumbnail(v1.Resize):
    def __init__(self):
        super().__init__((8, 8))

    def describe(self):
        return "small"


class Unresized(Thumbnail):
    def forward(self, image):
        return image


class Resize:
    """Only its name is torchvision's."""

    size = 8


def patched():
    step = v2.RandomInvert()
    step.transform = lambda image, parameters: image
    return step


def hooked():
    step = v2.RandomInvert()
    step.register_forward_hook(lambda module, inputs, output: output)
    return step


def test_a_subclass_that_only_sets_parameters_is_its_base():
    assert stages_of(Thumbnail()) == [{"resize": {"size": [8, 8]}}]


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ([v1.Lambda(abs)], "Lambda"),
        ([lambda image: image], "<lambda>"),
        ([v2.AutoAugment()], "AutoAugment"),
        ([v1.RandomOrder([v1.RandomInvert()])], "RandomOrder"),
        ([v1.RandomApply([v1.ElasticTransform()])], "ElasticTransform"),
        ([Unresized()], "Unresized.*overrides Resize's forward"),
        ([Resize()], "Resize.*not a transform of torchvision"),
        ([patched()], "RandomInvert.*overrides RandomInvert's transform"),
        ([hooked()], "RandomInvert.*hooks"),
        ([v1.Resize(8, InterpolationMode.HAMMING)], r"Resize\(interpolation='hamming'\)"),
        ([v2.RandomRotation(9, expand=True)], r"RandomRotation\(expand=True\)"),
        ([v1.RandomAffine(9, center=(0, 0))], r"RandomAffine\(center="),
        ([v1.Pad(-1)], r"Pad\(padding=-1\)"),
        ([v1.RandomCrop(8, pad_if_needed=True, padding_mode="edge")], "RandomCrop.*edge"),
        ([v1.Normalize(MEAN, STD), v1.ToTensor()], "Normalize.*put ToTensor in front"),
        ([v1.ToTensor(), v1.Normalize(MEAN, STD), v1.ColorJitter(0.1)], "ColorJitter"),
        ([v1.ToTensor(), v1.Normalize(MEAN, STD), v1.ToPILImage()], "ToPILImage"),
        ([v1.ToTensor(), v1.RandomErasing(), v1.CenterCrop(8)], "CenterCrop.*RandomErasing"),
        ([v1.ToTensor(), v1.RandomErasing(value="random"), v1.Normalize(0, 2)], "Normalize.*noise"),
        ([v1.ToTensor(), v1.RandomApply([v1.Normalize(MEAN, STD)])], "RandomApply"),
        ([v2.FiveCrop(8), v2.RandomHorizontalFlip()], "RandomHorizontalFlip.*FiveCrop"),
        ([v1.RandomInvert(), v1.Grayscale()], "Grayscale.*put it first"),
        ([v2.ToImage(), v2.ToDtype(torch.float64)], r"ToDtype\(dtype=torch.float64\)"),
    ],
)
def test_what_has_no_equal_is_refused_by_name(steps, named):
    with pytest.raises(feedline.ConversionError, match=f"^{named}.*sample_transform"):
        feedline.recipe_from(v1.Compose(steps))


def test_other_objects_are_refused():
    with pytest.raises(feedline.Error, match=r"takes a torchvision transform.*not a list"):
        feedline.Loader([v1.ToTensor()])
    with pytest.raises(feedline.Error, match="training=True is for a timm data config"):
        feedline.recipe_from(v1.ToTensor(), training=True)


def test_a_chain_for_tensors_is_known_by_its_first_conversion():
    sequence = torch.nn.Sequential(v1.Resize(8), v1.ConvertImageDtype(torch.float32))
    assert "Resize: it runs on tensors" in convert(sequence)[1][0]
    assert convert(v1.Compose([v1.ToPILImage(), v1.Resize(8), v1.ToTensor()]))[1] == []


def test_a_warning_points_at_the_callers_line(mixed):
    with pytest.warns(feedline.ConversionWarning) as caught:
        feedline.Loader(v1.GaussianBlur(3), data=mixed).close()
    assert caught[0].filename == __file__


def test_an_older_pillow_is_followed(monkeypatch):
    monkeypatch.setattr("PIL.__version__", "12.3.0")
    assert feedline.recipe_from(v1.Resize(8))["pillow"] == 12


def test_a_recipe_prints_as_yaml_that_loads_back(mixed, tmp_path):
    choice = v1.RandomChoice([v1.RandomInvert(1e-6), v1.Compose([])], [2, 1])
    steps = [v1.RandomApply([choice, v1.GaussianBlur(3)]), v1.RandomResizedCrop(8), v1.ToTensor()]
    content, _ = convert(v1.Compose(steps), shuffle=True)
    assert yaml.safe_load(str(content)) == content == pickle.loads(pickle.dumps(content))
    assert "# GaussianBlur: a pixel may differ by one level.\n" in str(content)
    assert str(content).endswith("  - random_resized_crop: {size: 8}\n  - normalize\n  - batch")
    (tmp_path / "printed.yaml").write_text(str(content))
    with (
        feedline.Loader(content, data=mixed) as direct,
        feedline.Loader(tmp_path / "printed.yaml", data=mixed) as printed,
    ):
        assert direct.state_dict() == printed.state_dict()
        assert list(map(digest, direct)) == list(map(digest, printed))


def test_a_loader_takes_weights_in_order_and_is_pickled_without_torchvision(mixed):
    weights = models.ResNet18_Weights.DEFAULT
    assert feedline.recipe_from(weights) == feedline.recipe_from(weights.transforms())
    with feedline.Loader(weights, data=mixed, fields=("indices", "images")) as loader:
        pickled = pickle.dumps(loader)
        [batch] = loader
    assert batch[0].tolist() == list(range(11))
    assert b"torch" not in pickled
    with pickle.loads(pickled) as copy:
        assert list(map(digest, copy)) == [digest(batch)]
    assert feedline.recipe_from(weights, shuffle=True)["sampler"] == {"shuffle": True}


def test_a_timm_config_is_converted_without_any_framework(mixed):
    code = """if True:
        import sys, feedline
        config = {"input_size": [3, 8, 8], "interpolation": "bicubic", "crop_pct": 0.9}
        [(images, _)] = feedline.Loader(config, data=sys.argv[1])
        print(images.shape, {"torch", "torchvision", "timm", "yaml", "PIL"} & set(sys.modules))
    """
    assert start_python(code, mixed).communicate()[0] == "(11, 3, 8, 8) set()\n"
