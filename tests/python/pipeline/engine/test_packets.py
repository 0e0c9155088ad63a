"""The packets of `device: trainer`: from a daemon that touches no GPU, through a client that is not
ours, to the executor on the stand-in for CUDA. They must give the bytes of the ordinary batch."""

import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from epochs import run_packet, stats_of
from random_recipes import valid_recipes
from support import COLOURFUL, recipe, save_recipe, write_tree
from wire_client import PACKET_VERSION, Refused, WireClient, end_of

MIB = 1 << 20
CROP = {"random_resized_crop": 48}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Eight JPEG files that can travel coded, and after them two PNG files."""
    folder = write_tree(tmp_path_factory.mktemp("images"), 10, sides=(64, 80), classes=1)
    for path in sorted(folder.glob("*/*"))[8:]:
        Image.open(path).save(path.with_suffix(".png"))
        path.unlink()
    return folder


@pytest.fixture
def start(serve, tmp_path, images):
    """Starts a daemon with `device: trainer` for the recipes, which are named 0, 1 and so on."""

    def start(*contents, data=images):
        arguments = []
        for name, content in enumerate(contents):
            path = save_recipe(tmp_path / f"{name}.yaml", {"device": "trainer"} | content)
            arguments += [f"{name}={path}", *(["--data", data] if data else [])]
        return serve(*arguments, "--threads", 3)

    return start


@pytest.fixture
def compare(tmp_path):
    """Gets a slice in both forms, requires the same bytes, and counts how the rows travelled."""

    def compare(daemon, start, count, name=0, work_area=64 * MIB, shared_memory=False, **keys):
        with WireClient(daemon.endpoint) as client:
            offer = {"packet_version": PACKET_VERSION, "work_area": work_area}
            assert client.hello(shared_memory, recipe=str(name), **offer)["sends_packets"]
            expected = client.get(start, count, **keys)
            assert "packet_tensors" not in client.header
            batch = client.get(start, count, packet=True, **keys)
            assert client.header["slot"] == shared_memory
            tensors = client.header["packet_tensors"]
        counts = run_packet(batch, tensors, tmp_path, work_area)
        assert batch.keys() == expected.keys()
        for key, array in expected.items():
            np.testing.assert_array_equal(batch[key], array, key, strict=True)
        return counts

    return compare


def forms(counts):
    return counts["coded"], counts["pixels"], counts["finished"]


def test_the_welcome_says_whether_packets_come_and_why_not(start):
    daemon = start(recipe(CROP), recipe(CROP, device="cpu"))
    offer = {"packet_version": PACKET_VERSION, "work_area": MIB}
    cases = [
        ({}, "did not ask"),
        (offer | {"packet_version": PACKET_VERSION + 1}, "lays packets out differently"),
        (offer | {"work_area": MIB - 1}, "work area"),
        (offer | {"work_area": 2**62}, "work area"),
    ]
    with WireClient(daemon.endpoint) as client:
        for keys, reason in cases:
            welcome = client.hello(recipe="0", **keys)
            assert welcome["runs_in_trainer"]
            assert not welcome["sends_packets"]
            assert reason in welcome["no_packets"]
            assert client.get(0, 2, packet=True)["images"].shape == (2, 3, 48, 48)
        on_cpu = client.hello(recipe="1", **offer)
        assert not (on_cpu["runs_in_trainer"])
        assert not (on_cpu["sends_packets"])
        assert "no_packets" not in on_cpu
        assert "images" in client.get(0, 2, packet=True)
        assert on_cpu["recipe_fingerprint"] == welcome["recipe_fingerprint"]
        client.hello(recipe="0", **offer)
        assert client.get(0, 2, packet=True, fields=["labels"]).keys() == {"labels"}


@pytest.mark.parametrize("shared_memory", [False, True])
def test_only_the_used_bytes_travel_and_coded_images_are_counted(start, compare, shared_memory):
    daemon = start(recipe({"random_resized_crop": 224}, "flip", "normalize"))
    fields = ["images", "labels", "paths", "matrices", "valid"]
    counts = compare(daemon, 0, 12, shared_memory=shared_memory, fields=fields)
    assert forms(counts) == (8, 2, 0)
    assert counts["bytes"] < 10 * 80 * 80 * 3
    with WireClient(daemon.endpoint) as client:
        stats = stats_of(client)["recipes"][0]
    assert (stats["gpu_decoded_images"], stats["images_computed"]) == (8, 20)


def test_a_slot_takes_memory_only_for_the_rows_as_they_come(start, compare):
    daemon = start(recipe({"resize": [700, 700]}, "flip", "invert", "normalize"))
    with WireClient(daemon.endpoint) as client:
        client.hello(packet_version=PACKET_VERSION, work_area=64 * MIB)
        client.get(0, 10, packet=True)
        assert end_of(client.header["packet_tensors"]) > 50 * MIB
        assert stats_of(client)["slot_bytes"] < 2 * MIB
    # These are finished, and so make a slot grow.
    assert compare(daemon, 0, 3, work_area=MIB)["finished"] == 3


def test_a_row_is_finished_if_it_would_be_larger_or_has_no_kernel(start, compare):
    noise = {"gaussian_noise": {"std": 0.1, "p": 0.5}}
    daemon = start(recipe({"resize": [8, 8]}), recipe(CROP, noise, "normalize"))
    assert forms(compare(daemon, 0, 10)) == (0, 0, 10)
    coded, _, finished = forms(compare(daemon, 0, 10, name=1))
    assert coded > 0
    assert finished > 0


def test_the_work_area_splits_the_batch_and_finishes_what_cannot_fit(start, compare):
    def blurred(side):
        return recipe({"resize": [side, side]}, "flip", "invert", {"center_crop": side - 1})

    daemon = start(blurred(300), blurred(500))
    assert compare(daemon, 0, 4)["gpu_batches"] == 1
    small = compare(daemon, 0, 4, work_area=MIB)
    assert small["gpu_batches"] > 1
    assert small["finished"] == 0
    # These rows are also larger than the staging memory.
    assert forms(compare(daemon, 0, 2, name=1, work_area=MIB)) == (0, 0, 2)


def test_a_result_too_wide_for_a_packet_is_refused_by_name(start, compare):
    wide = ({"resize": [2, 16384]}, {"pad": [16384, 0]})
    daemon = start(*(recipe(*wide, {"pad": [pad, 0]}) for pad in (8192, 8193)))
    compare(daemon, 0, 2, name=0)
    with pytest.raises(Refused, match="at most 65536 pixels on a side, but this one is 65538 wide"):
        compare(daemon, 0, 2, name=1)


def test_a_grid_travels_once(start, compare, tmp_path):
    np.save(tmp_path / "grid.npy", np.random.default_rng(0).uniform(-1, 1, (150, 150, 2)))
    daemon = start(recipe({"grid_sample": {"grid": tmp_path / "grid.npy", "elastic": 2}}))
    counts = compare(daemon, 0, 8)
    assert forms(counts) == (8, 0, 0)
    assert 1 < counts["bytes"] / (150 * 150 * 8) < 2


@pytest.mark.parametrize(
    ("mix", "batch"),
    [
        ({"mixup": 1}, {"dtype": "float32"}),
        ({"mixup": 1, "partner": "reverse"}, {"dtype": "float16"}),
        ({"cutmix": 1}, {"dtype": "float16", "layout": "nhwc"}),
        ({"cutmix": 1, "partner": "reverse"}, {"dtype": "uint8"}),
    ],
    ids=str,
)
def test_mix_skips_blank_rows_and_takes_every_form(start, compare, images, tmp_path, mix, batch):
    data = shutil.copytree(images, tmp_path / "data")
    (data / "class0/00004.jpg").write_bytes(b"")
    content = recipe({"random_resized_crop": 90}, {"clahe": {"p": 0.3}}, batch=batch)
    content["stages"].append({"mix": mix})
    daemon = start(content, data=data)
    counts = compare(daemon, 0, 12) + compare(daemon, 1, 12, epoch=1)
    assert min(forms(counts)) > 0
    assert sum(forms(counts)) == 17
    assert forms(compare(daemon, 10, 2)) == (0, 0, 0)


def with_patches(*stages, **options):
    return {"stages": [*recipe(*stages, "normalize", "erase")["stages"], {"patchify": options}]}


RECIPES = {
    "colours": COLOURFUL,
    "views": recipe({"views": [{"count": 2, "stages": [CROP]}, {"resize": [9, 40]}]}, "normalize"),
    "padded": recipe({"resize": 70}, "normalize", "erase", batch={"pad_multiple": 8}),
    "patches": with_patches({"smart_resize": {"factor": 6}}, size=3, merge=2, frames=2),
    "padded patches": with_patches({"smart_resize": {"factor": 8}}, size=8, pad_to=110),
    "turns": recipe("quarter_turn", "transpose", CROP, "hsv_shift", "rgb_shift", "normalize"),
    "partners": recipe(
        {"mosaic": {"size": 128, "p": 0.7}},
        {"resize": [128, 128]},
        {"mixup": {"p": 0.6}},
        "hsv_jitter",
        "normalize",
        source={"label_from": "none"},
    ),
    "cached pixels": recipe({"resize": 60}, CROP, "normalize", cache={"pixels": "1M"}),
}


@pytest.mark.parametrize("name", RECIPES)
def test_no_row_of_these_recipes_is_left_to_the_cpu(start, compare, name):
    assert compare(start(RECIPES[name]), 4, 8)["finished"] == 0


def test_images_of_their_own_sizes(start, compare):
    daemon = start(recipe("flip", "normalize"))
    counts = compare(daemon, 4, 8, own_sizes=True, fields=["images", "sizes"])
    assert forms(counts) == (4, 2, 0)


def test_random_recipes_travel_in_every_form(start, compare, tmp_path):
    recipes = valid_recipes(tmp_path, 40, without=["arrays", "tiffs"])
    daemon, counts = start(*(each.content for each in recipes), data=None), Counter()
    for name, each in enumerate(recipes):
        size = next(stage["batch"]["size"] for stage in each.content["stages"] if "batch" in stage)
        counts += compare(daemon, 0, size, name, **each.request)
    assert min(forms(counts)) > 10
    assert daemon.stop() == 0, daemon.log
