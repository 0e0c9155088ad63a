"""The Python interface: arguments, passes and the life of a batch."""

import gc
import importlib.util
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

import feedline
from support import ALL_FIELDS, child_environment, digest, epoch, recipe, small_recipe


@pytest.fixture
def loader(tree):
    with feedline.Loader(small_recipe(), data=tree) as loader:
        yield loader


def test_a_batch_is_a_plain_tuple_of_its_fields(tree):
    with feedline.Loader(
        small_recipe(), data=tree, batch_size=16, fields=ALL_FIELDS[::-1]
    ) as loader:
        batches = list(loader)
        assert (len(loader), loader.num_samples, loader.batch_size) == (3, 40, 16)
    assert type(batches[0]) is tuple
    assert [array.dtype.name for array in batches[0]] == ["bool", "int64", "int64", "uint8"]
    assert [batch[3].shape[0] for batch in batches] == [16, 16, 8]


def test_a_pass_starts_at_its_first_next_and_follows_the_last_one_started(loader):
    epochs = [[digest(batch) for batch in loader] for _ in range(3)]
    assert loader.epoch == 3
    batches = iter(loader)
    iter(loader)
    loader.set_epoch(1)
    assert digest(next(batches)) == epochs[1][0]
    assert [digest(batch) for batch in loader] == epochs[2]
    assert [digest(batch) for batch in batches] == epochs[1][1:]


def test_overrides_take_python_values(tree):
    overrides = {"source.path": tree, "center_crop.size": (np.int64(8), 9), "batch.layout": "nhwc"}
    assert epoch("imagenet-eval", None, overrides=overrides).shape == (40, 8, 9, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_size": 0}, "batch_size must be from 1"),
        ({"batch_size": 70000}, "batch_size is 70000"),
        ({"seed": -1}, "seed must be from 0"),
        ({"seed": 2**64}, "seed must be from 0"),
        ({"prefetch": 65}, "prefetch is 65"),
        ({"timeout": 0}, "timeout must be"),
        ({"rank": 1}, "both rank and world_size"),
        ({"rank": 2, "world_size": 2}, "rank is 2"),
        ({"last_batch": "padd"}, "did you mean 'pad'"),
        ({"framework": "pytorch"}, "framework must be"),
        ({"fields": ["label"]}, "no field 'label'; the choices are images, labels"),
        ({"overrides": {"source.path": "x"}}, "names the dataset too"),
        ({"memory": "lots"}, "such as 512M"),
        ({"keys": "keys"}, "keys need an endpoint"),
        ({"overrides": {"batch.sise": 3}}, "did you mean 'size'"),
        ({"overrides": {"batch.size": ...}}, "cannot be written as JSON"),
        ({"data": "/no/such/folder"}, "/no/such/folder"),
        ({"data": None}, "names no dataset"),
        ({"endpoint": "local"}, "cannot have data"),
        ({"endpoint": "local", "data": None, "threads": 2}, "cannot have threads"),
        ({"endpoint": [], "data": None}, "1 to 256 endpoints"),
    ],
    ids=str,
)
def test_a_bad_argument_is_named_at_once(tree, runtime_dir, capfd, options, words):
    with pytest.raises(feedline.Error, match=words):
        feedline.Loader("imagenet-eval", **{"data": tree, **options})
    assert os.listdir(runtime_dir) == []
    assert capfd.readouterr().err == ""


def test_bfloat16_in_numpy_needs_ml_dtypes(tree):
    content = recipe({"center_crop": 8}, batch={"dtype": "bfloat16"})
    if importlib.util.find_spec("ml_dtypes"):
        assert epoch(content, tree).dtype.name == "bfloat16"
    else:
        with pytest.raises(feedline.Error, match="NumPy has no bfloat16"):
            epoch(content, tree)


def test_a_closed_loader_says_so(loader):
    batches = iter(loader)
    next(batches)
    loader.close()
    for use in (lambda: next(batches), lambda: len(loader), loader.state_dict):
        with pytest.raises(feedline.Error, match="closed"):
            use()


def test_a_forgotten_loader_stops_its_daemon(tree, runtime_dir):
    next(iter(feedline.Loader(small_recipe(), data=tree)))
    gc.collect()
    assert os.listdir(runtime_dir) == []


def test_threads_may_share_a_pass(loader):
    expected = sorted(digest(batch) for batch in loader)
    loader.set_epoch(0)
    batches, seen = iter(loader), []
    threads = [threading.Thread(target=seen.extend, args=[map(digest, batches)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(seen) == expected


def mapped_slots():
    with open("/proc/self/maps") as maps:
        return sum("feedline-slot" in line for line in maps)


def test_batches_come_through_shared_memory_and_slots_go_round(loader):
    for _ in range(20):
        for images, _ in loader:
            assert mapped_slots() > 0
            images.sum()
    stats = loader.stats()
    assert stats["batches_copied"] == 0
    assert stats["slots"] < 30 < stats["batches_leased"]


def test_kept_batches_stay_valid_and_a_hoarder_gets_copies(loader):
    expected = [digest(batch) for _ in range(20) for batch in loader]
    loader.set_epoch(0)
    kept = [batch for _ in range(20) for batch in loader]
    assert loader.stats()["batches_copied"] > 50
    loader.close()
    assert [digest(batch) for batch in kept] == expected
    del kept
    gc.collect()
    assert mapped_slots() == 0


def test_kept_labels_do_not_keep_pictures(loader):
    gc.collect()
    before = mapped_slots()
    labels = [labels for _, labels in loader]
    loader.close()
    assert (len(labels), mapped_slots()) == (5, before)


def test_it_works_with_a_small_dev_shm(tree):
    isolated = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=64m tmpfs /dev/shm"
    if not shutil.which("unshare") or subprocess.run([*isolated, mount]).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    code = f"""
import feedline
with feedline.Loader("imagenet-eval", data={str(tree)!r}, last_batch="pad") as loader:
    kept = [images for _ in range(4) for images, _ in loader]
    print(sum(images.nbytes for images in kept) >> 20, loader.stats()["batches_copied"])
"""
    command = [*isolated, f'{mount} && exec "$0" -c "$1"', sys.executable, code]
    assert subprocess.check_output(command, env=child_environment(), text=True) == "147 0\n"
