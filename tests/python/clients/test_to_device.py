"""Loader(to_device=...): with real PyTorch, and with a GPU if there is one."""

import pytest
import torch

import feedline
from support import ALL_FIELDS, small_recipe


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
