"""feedline.ops.flatten and its gradient against PyTorch, on seeded random shapes."""

import numpy as np
import pytest
import torch

from feedline import ops


def cases(count=60):
    """Yields a shape, which may be empty or of rank 0, and two axes of it."""
    rng = np.random.default_rng(7)
    for _ in range(count):
        shape = tuple(rng.choice([0, 1, 2, 3], rng.integers(0, 7), p=[0.04, 0.16, 0.4, 0.4]))
        rank = max(len(shape), 1)
        start, stop = np.sort(rng.integers(0, rank, 2)) - rank * rng.integers(0, 2, 2)
        yield rng.uniform(0, 100, shape), int(start), int(stop)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint8", "int32", "int64"])
@pytest.mark.parametrize("in_place", [False, True])
def test_is_pytorchs(dtype, in_place):
    for values, start, stop in cases():
        x = np.array(values, dtype)
        got = ops.flatten(x, start, stop, in_place=in_place)
        np.testing.assert_array_equal(got, torch.tensor(x).flatten(start, stop), strict=True)
        assert np.shares_memory(got, x) == (in_place and x.size > 0)


def test_gradient_is_pytorchs():
    for values, start, stop in cases():
        x = torch.tensor(values, requires_grad=True)
        flat = x.flatten(start, stop)
        out_grad = np.arange(flat.numel(), dtype=np.float64).reshape(flat.shape)
        flat.backward(torch.tensor(out_grad))
        xshape = ops.flatten_xshape(values)
        assert xshape == (0, *x.shape)
        np.testing.assert_array_equal(ops.flatten_grad(out_grad, xshape), x.grad, strict=True)


def test_takes_a_high_rank():
    x = np.zeros((1,) * 30 + (2, 3))
    assert ops.flatten(x, 1).shape == (1, 6)


def test_a_strided_array_is_copied_in_its_logical_order():
    x = np.arange(24).reshape(2, 3, 4).transpose(2, 0, 1)
    np.testing.assert_array_equal(ops.flatten(x, 0, 1), x.reshape(8, 3))


def test_in_place_never_copies():
    x = np.arange(48).reshape(4, 3, 4)[::2]
    assert np.shares_memory(ops.flatten(x, 1, 2, in_place=True), x)
    with pytest.raises(ValueError, match=r"strides \(192, 32, 8\)"):
        ops.flatten(x, 0, 1, in_place=True)


@pytest.mark.parametrize(
    ("attrs", "words"),
    [
        ({"start_axis": 3}, "start_axis is 3"),
        ({"stop_axis": -4}, "stop_axis is -4"),
        ({"stop_axis": 2**32}, "4294967296"),
        ({"start_axis": 1.0}, "start_axis is 1.0"),
        ({"start_axis": -1, "stop_axis": 0}, "start_axis -1 comes after stop_axis 0"),
        ({"in_place": "yes"}, "yes"),
    ],
)
def test_bad_attributes_are_named(attrs, words):
    with pytest.raises(ValueError, match=words):
        ops.flatten(np.zeros((2, 3, 4)), **attrs)


def test_bad_operands_are_named():
    with pytest.raises(ValueError, match="x is missing"):
        ops.flatten(None)
    with pytest.raises(TypeError, match="float16"):
        ops.flatten(np.zeros(3, np.float16))
    with pytest.raises(ValueError, match=r"xshape \[0, 2, 2\]"):
        ops.flatten_grad(np.zeros(5), (0, 2, 2))
