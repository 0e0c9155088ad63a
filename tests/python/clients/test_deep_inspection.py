"""What `check --files` and `preview` show of deep images."""

import re

import numpy as np
import pytest
import yaml
from PIL import Image

import feedline
from support import run, save_recipe

SIDE, GAP = 32, 8
RNG = np.random.default_rng(0)
BANDS = (RNG.integers(0, 300, (3, SIDE, SIDE, 13)) * np.arange(1, 14)).astype(np.uint16)


@pytest.fixture
def command(tmp_path):
    def call(images, decode, name, *flags, stages=()):
        (tmp_path / "data").mkdir(exist_ok=True)
        for number, image in enumerate(images):
            np.save(tmp_path / f"data/{number}.npy", image)
        (tmp_path / "data/list.txt").write_text("".join(f"{n}.npy 0\n" for n in range(len(images))))
        call.recipe = {
            "source": {"path": str(tmp_path / "data/list.txt")},
            "stages": [{"decode": decode}, {"center_crop": SIDE}, *stages, {"batch": len(images)}],
        }
        return run(name, save_recipe(tmp_path / "r.yaml", call.recipe), *flags)

    return call


@pytest.fixture
def first_cell(command, tmp_path):
    def draw(images, decode, *flags, stages=()):
        sheet = tmp_path / "sheet.png"
        done = command(
            images, decode, "preview", "-o", sheet, "--size", SIDE, *flags, stages=stages
        )
        assert done.returncode == 0, done.stderr
        return np.asarray(Image.open(sheet))[GAP : GAP + SIDE, GAP : GAP + SIDE].astype(int)

    return draw


def table(output):
    """Each channel's number, minimum, maximum, mean and standard deviation."""
    return np.array(re.findall(r"^ +(\d+)" + r" +([-+.e\d]+)" * 4, output, re.M), float)


def stage(output):
    return yaml.safe_load("\n".join(re.search(r" +- normalize:\n.*\n.*", output)[0].splitlines()))[
        0
    ]


def test_the_statistics_are_numpys_over_images_of_differing_sizes(command):
    images = [BANDS[0], np.tile(BANDS[1] // 2, (2, 3, 1))]
    output = command(images, {"dtype": "uint16", "channels": 13}, "check", "--files").stdout
    values = np.concatenate([image.reshape(-1, 13) for image in images]).astype(float)
    expected = [range(13), values.min(0), values.max(0), values.mean(0), values.std(0)]
    np.testing.assert_allclose(table(output).T, expected, rtol=1e-5)


@pytest.mark.parametrize(
    "decode",
    [
        {"dtype": "uint16", "channels": 13},
        {"dtype": "float32", "channels": [12, 0]},
        {"dtype": "float32", "channels": 13, "range": [100, 2000]},
        {"channels": [3, 2, 1], "range": [0, 1000]},
    ],
)
def test_the_printed_stage_standardizes_the_batches(command, decode):
    normalize = stage(command(BANDS, decode, "check", "--files").stdout)
    assert command(BANDS, decode, "check", stages=[normalize]).returncode == 0
    with feedline.Loader(command.recipe, fields=("images",)) as loader:
        (images,) = next(iter(loader))
    np.testing.assert_allclose(images.mean((0, 2, 3)), 0, atol=2e-3)
    np.testing.assert_allclose(images.std((0, 2, 3)), 1, atol=2e-3)


def test_missing_values_and_bad_samples_are_left_out_and_a_large_mean_keeps_its_spread(command):
    heights = (1e6 + RNG.integers(0, 8, (SIDE, SIDE))).astype(np.float32)
    known = heights[8:].astype(float)
    heights[:8] = -9999
    decode = {"dtype": "float32", "channels": 1, "nodata": -9999}
    output = command([heights, BANDS[0]], decode, "check", "--files").stdout
    assert "1 of 2 files decode" in output
    assert "25% missing" in output
    np.testing.assert_allclose(table(output)[0, 3:], [known.mean(), known.std()], rtol=1e-5)


def test_scaled_values_are_shown_as_stored_too_and_a_constant_channel_gets_a_std_of_one(command):
    scan = np.dstack([BANDS[0, ..., 12], np.full((SIDE, SIDE), 512, np.uint16)])
    output = command([scan], {"channels": 2}, "check", "--files").stdout
    assert f"stored as {scan[..., 0].min()} to {scan[..., 0].max()}\n" in output
    assert table(output)[1].tolist() == [1, 2, 2, 2, 0]
    assert stage(output)["normalize"]["std"][1] == 1


@pytest.mark.parametrize("stages", [[], [{"normalize": {"mean": 0.02, "std": 0.01}}]])
def test_preview_stretches_the_chosen_bands_between_their_percentiles(first_cell, stages):
    decode = {"dtype": "uint16", "channels": 13}
    for flags, bands in [
        ((), [0, 1, 2]),
        (("--bands=12, 7,3",), [12, 7, 3]),
        (("--bands=5",), [5] * 3),
    ]:
        values = BANDS[0][..., bands].astype(float)
        low, high = np.percentile(values, [2, 98])
        expected = np.clip((values - low) / (high - low), 0, 1) * 255
        assert np.abs(first_cell(BANDS, decode, *flags, stages=stages) - expected).max() < 2


def test_preview_keeps_to_a_range_that_the_recipe_gives(first_cell):
    cell = first_cell(BANDS, {"dtype": "float32", "channels": [0], "range": [0, 1020]})
    assert np.abs(cell - BANDS[0][..., :1] / 4).max() <= 0.51


def test_preview_shows_a_few_bright_spots_and_draws_nan_black(first_cell):
    sky = np.full((SIDE, SIDE), 100, np.float32)
    sky[3, 4], sky[5, 6], sky[7, 8] = 300, 150, np.nan
    cell = first_cell([sky], {"dtype": "float32", "channels": 1})[..., 0]
    assert (cell[3, 4], cell[5, 6], cell.sum()) == (255, 64, 255 + 64)


@pytest.mark.parametrize("bands", ["13", "1,2", "1,2,3,4", "red", "", "-1"])
def test_preview_refuses_bands_that_the_batch_lacks(command, tmp_path, bands):
    decode = {"dtype": "uint16", "channels": 13}
    done = command(BANDS, decode, "preview", "-o", tmp_path / "s.png", f"--bands={bands}")
    assert done.returncode == 2
    assert "one or three of the batch's channels, from 0 to 12" in done.stderr
