"""The window shuffle, through loaders. tests/c has its statistics and the cache at full scale."""

import io
import re
import tarfile
from collections import OrderedDict

import numpy as np
import pytest
from PIL import Image

import feedline
from support import by_address, digest, epoch, recipe, run, save_recipe, small_recipe

SAMPLES, CLASSES = 2000, 10
WINDOW = {"shuffle": True, "window": 256, "block": 8, "streams": 8, "group": 4}


def write_shard(path, order, is_bad=lambda index: False):
    """The names are sorted by class. Every sound sample takes 1 KiB."""
    image = io.BytesIO()
    Image.new("L", (2, 2)).save(image, "PNG")
    with tarfile.open(path, "w") as tar:
        for index in order:
            member = tarfile.TarInfo(f"class{index * CLASSES // SAMPLES}/{index:04}.png")
            member.size = 9 if is_bad(index) else image.tell()
            tar.addfile(member, io.BytesIO(image.getvalue()))
    return path


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    return write_shard(tmp_path_factory.mktemp("window") / "sorted.tar", range(SAMPLES))


def windowed(source=None, **options):
    return recipe(sampler=WINDOW | options, source=source)


def indices(content, data, **options):
    return epoch(content, data, ["indices"], **options)


def fetched_chunks(order, chunk, room):
    """What a cache fetches that keeps the most recently used chunks of so many samples."""
    cache, fetches = OrderedDict(), 0
    for key in order // chunk:
        fetches += key not in cache
        cache[key] = cache.pop(key, None)
        if len(cache) > room:
            cache.popitem(last=False)
    return fetches


def test_the_order_is_a_permutation_that_does_not_depend_on_the_batch_size(shard):
    order = indices(windowed(), shard, batch_size=64)
    assert sorted(order) == list(range(SAMPLES))
    assert np.array_equal(indices(windowed(), shard, batch_size=37), order)
    assert np.mean(indices(windowed(), shard, batch_size=64, seed=1) == order) < 0.02


def test_the_order_and_the_fingerprint_never_change(shard):
    with feedline.Loader(windowed(), data=shard, fields=["indices"], seed=5) as loader:
        assert next(iter(loader))[0].tolist() == [1446, 1436, 1441, 1444, 1619, 1336, 855, 856]
        assert loader.state_dict()["recipe"] == "e0ef0eabc876d532"


@pytest.mark.parametrize("name", ["window", "block", "streams", "group"])
def test_a_state_is_refused_if_an_option_has_changed(shard, name):
    with feedline.Loader(windowed(), data=shard) as loader:
        state = loader.state_dict()
    changed = windowed(**{name: 512 if name == "window" else 2})
    with (
        feedline.Loader(changed, data=shard) as loader,
        pytest.raises(feedline.Error, match="another recipe"),
    ):
        loader.load_state_dict(state)


def test_four_daemons_with_caches_of_a_tenth_fetch_the_data_about_once(shard):
    def fetched(content):
        options = {"world_size": 4, "batch_size": 16, "shared": False}
        orders = [indices(content, shard, rank=rank, **options) for rank in range(4)]
        assert sorted(np.concatenate(orders)) == list(range(SAMPLES))
        return sum(fetched_chunks(order, 4, SAMPLES // 40) for order in orders) / (SAMPLES / 4)

    assert fetched(windowed(window=512, block=32, streams=4, group=16)) <= 1.3
    assert fetched(recipe(sampler={"shuffle": True})) > 3


def test_a_run_resumes_on_another_world_size_and_a_batch_replays(tree):
    content = small_recipe(sampler=WINDOW | {"window": 64, "streams": 2})
    whole = epoch(content, tree)
    with feedline.Loader(content, data=tree, batch_size=4, rank=1, world_size=2) as loader:
        batches = iter(loader)
        next(batches), next(batches)
        state = loader.state_dict()
    for rank in range(3):
        with feedline.Loader(content, data=tree, batch_size=2, rank=rank, world_size=3) as loader:
            loader.load_state_dict(state)
            rest = np.stack([images.copy() for images, _ in loader])
            assert np.array_equal(rest, whole[16:].reshape(4, 3, *rest.shape[1:])[:, rank])
            for address, expected in by_address(loader, digest).items():
                assert digest(loader.batch(address)) == expected


def test_repeats_stay_within_their_stream(shard):
    def streams(content):
        return indices(content, shard, batch_size=64)[:1920].reshape(-1, 8, 4).swapaxes(0, 1)

    plain, repeated = streams(windowed()), streams(windowed(repeats=3, repeat_gap=4))
    assert np.array_equal(repeated, plain[:, :20].repeat(3, axis=1))


@pytest.mark.parametrize(
    ("source", "size"), [({"split": {"part": "train", "folds": 5}}, 1600), ({"limit": 70}, 70)]
)
def test_it_shuffles_what_a_split_or_a_limit_leaves(shard, source, size):
    assert sorted(indices(windowed(source), shard, batch_size=64)) == list(range(size))


def test_a_bad_sample_is_replaced_from_its_own_window(shard, tmp_path):
    data = write_shard(tmp_path / "bad.tar", range(SAMPLES), lambda index: index % 50 == 0)
    sound, order = (indices(windowed(), each, batch_size=64) for each in (shard, data))
    is_bad = sound % 50 == 0
    assert np.array_equal(order[~is_bad], sound[~is_bad])
    assert np.all(order % 50 != 0)
    here, there = np.flatnonzero(is_bad), np.argsort(sound)[order[is_bad]]
    assert np.array_equal(here // 4 % 8, there // 4 % 8)
    assert np.abs(here - there).max() <= WINDOW["window"]


def test_a_window_that_is_all_bad_is_replaced_from_elsewhere(tmp_path):
    data = write_shard(tmp_path / "bad.tar", range(SAMPLES), lambda index: index < 64)
    order = indices(windowed(window=16, block=16, streams=1), data, batch_size=64)
    assert len(order) == SAMPLES
    assert set(order) == set(range(64, SAMPLES))


def notices(caplog, shard, batch_size, world_size, **options):
    caplog.clear()
    content = recipe(sampler={"shuffle": True, "window": 262144} | options)
    with feedline.Loader(
        content, data=shard, batch_size=batch_size, rank=1, world_size=world_size
    ) as loader:
        len(loader)
    return [message for message in caplog.messages if "streams" in message]


@pytest.mark.parametrize(
    ("batch_size", "world_size", "on_host", "times"),
    [(64, 3, 1, "3.0"), (16, 4, 1, "2.0"), (50, 8, 4, "2.0"), (256, 64, 8, "4.0")],
)
def test_hosts_that_overlap_are_told_numbers_that_work(
    caplog, monkeypatch, shard, batch_size, world_size, on_host, times
):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(on_host))
    (notice,) = notices(caplog, shard, batch_size, world_size)
    assert f"{times} times its share" in notice
    advice = {name: int(value) for name, value in re.findall(r"sampler\.(\w+): (\d+)", notice)}
    assert advice.keys() == {"streams", "group"}
    assert not notices(caplog, shard, batch_size, world_size, **advice)


@pytest.mark.parametrize(
    ("batch_size", "world_size", "on_host"), [(32, 4, 1), (256, 16, 8), (8, 16, 4), (50, 3, 3)]
)
def test_other_runs_get_no_warning(caplog, monkeypatch, shard, batch_size, world_size, on_host):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(on_host))
    assert not notices(caplog, shard, batch_size, world_size)


@pytest.mark.parametrize(
    ("hosts", "on_host", "batch_size", "options"),
    [
        (3, 8, 64, {"streams": 96}),
        (8, 8, 256, {"group": 128}),
        (2, 4, 50, {"group": 25}),
        *[(hosts, 8, 64, {"streams": 60, "group": 512}) for hosts in range(1, 7)],
    ],
)
def test_the_options_in_the_guide_keep_hosts_apart(
    caplog, monkeypatch, shard, hosts, on_host, batch_size, options
):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(on_host))
    assert not notices(caplog, shard, batch_size, hosts * on_host, **options)


def test_the_global_shuffle_gets_no_warning(caplog, shard):
    assert not notices(caplog, shard, 50, 7, window=0)


def test_check_says_what_a_rank_needs(shard, tmp_path):
    done = run("check", save_recipe(tmp_path / "r.json", windowed()), "--data", shard)
    assert done.returncode == 0, done.stderr
    assert "far apart" not in done.stdout
    assert "a stream mixes up to 32 samples, in blocks of 8" in done.stdout
    rows = re.findall(r"^ +(\d+) +(\d+) +(\d+) +[\d.]+ \w+ +([\d.]+)$", done.stdout, re.MULTILINE)
    assert rows[:4] == [
        ("1", "8", "256", "1.0"),
        ("2", "4", "128", "1.0"),
        ("4", "2", "64", "1.0"),
        ("8", "2", "64", "2.0"),
    ]
    ours, best = re.search(r"holds (\S+) classes, and (\S+) with the global", done.stdout).groups()
    labels = epoch(windowed(), shard, ["labels"], batch_size=64).reshape(-1, 8)
    assert float(ours) == pytest.approx(np.mean([len(set(batch)) for batch in labels]), abs=0.3)
    assert float(best) == pytest.approx(CLASSES * (1 - (1 - 1 / CLASSES) ** 8), abs=0.4)


def test_check_notices_a_tar_that_was_packed_out_of_order(tmp_path):
    data = write_shard(tmp_path / "mixed.tar", np.random.default_rng(0).permutation(SAMPLES))
    done = run("check", save_recipe(tmp_path / "r.json", windowed()), "--data", data)
    assert "consecutive samples lie far apart" in done.stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shuffle": False}, "sampler.window shuffles, so it needs shuffle: true"),
        ({"balance": True}, "cannot be combined with sampler.balance"),
        ({"weights": [1] * 40}, "cannot be combined with sampler.weights"),
        ({"window": 63}, "room for a block of 8 samples; raise it to at least 64"),
        ({"block": 100}, "room for a block of 100 samples; raise it to at least 800"),
        ({"window": 0}, "sampler.block belongs to the window shuffle"),
    ],
)
def test_what_cannot_work_is_refused(tree, options, words):
    with pytest.raises(feedline.Error, match=words):
        feedline.Loader(windowed(**options), data=tree)
