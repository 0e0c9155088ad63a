"""Loader(to_device=...) with ordinary batches: on the stand-in, and on a GPU if there is one."""

import itertools
import threading

import pytest
import torch

import feedline
from stand_in_gpu import digest_on_gpu, torch_on_stand_in
from support import ALL_FIELDS, BUILD, small_recipe, stream, wait_until


def loader(tree, **options):
    options.setdefault("framework", "torch")
    return feedline.Loader(small_recipe(), data=tree, fields=ALL_FIELDS, **options)


def test_every_field_goes_to_the_device(tree):
    with loader(tree, to_device="meta") as moved:
        assert [tensor.device.type for tensor in next(iter(moved))] == 4 * ["meta"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"to_device": "cuda", "framework": "numpy"}, "needs framework='torch'"),
        ({"to_device": "gpu"}, "'gpu', which names no device"),
        ({"to_device": "cuda:99"}, "'cuda:99', but PyTorch sees"),
    ],
)
def test_refusals(tree, options, words):
    with pytest.raises(feedline.Error, match=words):
        loader(tree, **options)


@pytest.fixture
def pins(monkeypatch):
    """PyTorch is on the stand-in, whose streams run late. Gives the thread of each pinned batch."""
    monkeypatch.setenv("STAND_IN_TIMING", "late")
    threads = []
    with torch_on_stand_in(BUILD), monkeypatch.context() as patch:
        pin = torch.Tensor.pin_memory

        def note(tensor):
            if tensor.ndim == 4:
                threads.append(threading.current_thread().name)
            return pin(tensor)

        patch.setattr(torch.Tensor, "pin_memory", note)
        yield threads


def unchanged(value, rng):
    return value


@pytest.mark.parametrize("function", [None, "transform", "sample_transform"])
def test_one_batch_is_uploaded_ahead_on_another_thread(tree, pins, function):
    options = {function: unchanged} if function else {}
    with loader(tree, to_device="cuda:1", batch_size=2, **options) as moved:
        batches, taken = iter(moved), []
        while len(pins) <= len(taken):  # the next one must have come, and have been transformed
            taken.append(next(batches))
            threading.Event().wait(0.2)
        assert pins == (len(taken) + 1) * ["feedline-upload"]
        assert moved.state_dict()["position"] == 2 * len(taken)
        taken += batches
    trainer = torch.cuda.current_stream(torch.device("cuda:1"))
    assert all(tensor.block.users == {trainer} for batch in taken for tensor in batch)
    with loader(tree, batch_size=2) as plain:
        assert list(map(digest_on_gpu, taken)) == stream(plain, 20)


def test_a_plain_cuda_is_the_current_gpu(tree, pins):
    with loader(tree, to_device="cuda") as moved, torch.cuda.device(1):
        assert {tensor.device.index for batch in moved for tensor in batch} == {1}


def test_an_upload_that_fails_ahead_raises_when_its_batch_is_due(tree, pins, monkeypatch):
    pin, calls = torch.Tensor.pin_memory, itertools.count()
    with loader(tree) as plain, loader(tree, to_device="cuda") as moved:
        with monkeypatch.context() as patch:
            patch.setattr(torch.Tensor, "pin_memory", lambda t: 1 / (next(calls) != 8) and pin(t))
            batches = iter(moved)
            got = [next(batches), next(batches)]
            with pytest.raises(ZeroDivisionError):
                next(batches)
        assert moved.state_dict()["position"] == 16
        assert list(map(digest_on_gpu, [*got, *batches])) == stream(plain, 5)


def test_a_stuck_upload_times_out(tree, pins, monkeypatch):
    release = threading.Event()
    with loader(tree, to_device="cuda", timeout=2) as stuck, monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "pin_memory", lambda tensor: release.wait() / 0)
        with pytest.raises(feedline.Error, match="to_device took over 2 s at s0-e0-p0"):
            next(iter(stuck))
        release.set()


def test_the_thread_ends_with_the_loader(tree, pins):
    before = set(threading.enumerate())
    next(iter(loader(tree, to_device="cuda")))
    wait_until(lambda: set(threading.enumerate()) <= before)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")
def test_real_gpu_that_lags_the_loader_gets_every_batch_intact(tree):
    with loader(tree) as plain, loader(tree, to_device="cuda") as moved:
        expected, got = [], []
        for _ in range(10):
            expected += [batch[0].clone() for batch in plain]
            for images, *_ in moved:
                torch.cuda._sleep(20_000_000)
                got.append(images.clone())
    assert torch.equal(torch.cat(got).cpu(), torch.cat(expected))
