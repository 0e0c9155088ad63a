"""loader.address, and the three things that take one."""

import pickle

import numpy as np
import pytest
from PIL import Image

import feedline
from support import ALL_FIELDS, by_address, digest, explain, run, save_recipe, small_recipe, stream

MIXED = small_recipe()
MIXED["stages"][-1:] = ["normalize", {"batch": {"size": 8}}, {"mix": {"mixup": 1.0}}]


def loader(tree, content=MIXED, **options):
    return feedline.Loader(content, data=tree, fields=ALL_FIELDS, **options)


def test_any_loader_replays_any_ranks_batch_without_moving_its_pass(tree):
    with loader(tree, rank=1, world_size=3, batch_size=5, seed=9) as trainer:
        assert trainer.address is None
        trainer.set_epoch(4)
        log = by_address(trainer, digest)
    assert [address[:-9] for address in log] == ["s9-e4-p5-n5", "s9-e4-p20-n5", "s9-e4-p34-n3"]
    with loader(tree) as quiet, loader(tree) as other:
        got = []
        for batch in other:
            got.append(digest(batch))
            last, state = other.address, other.state_dict()
            assert {address: digest(other.batch(address)) for address in log} == log
            assert (other.address, other.state_dict()) == (last, state)
        assert got == stream(quiet, 5)


def test_explain_and_preview_take_an_address(tree, tmp_path):
    with loader(tree, batch_size=3, seed=2) as trainer:
        trainer.set_epoch(1)
        batches = iter(trainer)
        next(batches)
        indices, address = next(batches)[2], trainer.address
    lines = explain(MIXED, tree, "--at", address)
    assert [line["index"] for line in lines] == indices.tolist()
    assert [(line["epoch"], line["position"]) for line in lines] == [(1, 3), (1, 4), (1, 5)]

    def sheet(*place):
        content = save_recipe(tmp_path / "r.yaml", MIXED)
        done = run("preview", content, "--data", tree, *place, "-o", tmp_path / "s.png")
        assert done.returncode == 0, done.stderr
        return np.asarray(Image.open(tmp_path / "s.png"))

    flags = ["--set", "batch.size=3", "--seed", 2, "--epoch", 1, "--start", 3, "--count", 3]
    assert np.array_equal(sheet("--at", address), sheet(*flags))


def test_the_address_of_another_recipe_is_refused_unless_cut_short(tree):
    with loader(tree) as trainer, loader(tree, small_recipe()) as other:
        indices = next(iter(trainer))[2]
        with pytest.raises(feedline.Error, match="of another recipe"):
            other.batch(trainer.address)
        assert np.array_equal(other.batch(trainer.address[:-9])[2], indices)
    done = run("explain", "imagenet-eval", "--data", tree, "--at", trainer.address)
    assert (done.returncode, "of another recipe" in done.stderr) == (2, True)


def test_what_is_no_address_is_refused(tree):
    wrong = [None, "", "3:100", "s0-e0-p0", "s0-e0-p0-n0", "s0-e0-p0-n99999", "s0-e-1-p0-n1"]
    with loader(tree) as trainer:
        for address in [*wrong, "s0-e0-p0-n1-xyz", "s" + 500 * "0"]:
            with pytest.raises(feedline.Error, match="address"):
                trainer.batch(address)
        assert len(trainer.batch(" s0-e0-p0-n2\n")[0]) == 2


def test_a_pickled_loader_goes_on_from_its_state(tree):
    with loader(tree, seed=3) as first:
        batches = iter(first)
        next(batches)
        with pickle.loads(pickle.dumps(first)) as second:
            assert list(map(digest, second)) == list(map(digest, batches))
