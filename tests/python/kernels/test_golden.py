"""The golden cases of the operators and the geometry, from ../shared/golden."""

import json
import subprocess

import numpy as np
import pytest

from feedline import ops
from support import BUILD, SHARED

GOLDEN = SHARED / "golden"
if not GOLDEN.is_dir():
    pytest.skip("../shared/golden is absent", allow_module_level=True)
CASES = json.loads((GOLDEN / "cases.json").read_text())["cases"]
ERRORS = {"invalid_value": ValueError, "invalid_type": TypeError}


def load(name):
    return None if name is None else np.load(GOLDEN / name)


def probe(*arguments, planes=b""):
    command = [BUILD / "tests/geometry_probe", *map(str, arguments)]
    return subprocess.run(command, input=planes, capture_output=True, check=True).stdout


def shorter_side(height, width, size, max_size=None):
    return json.loads(probe("shorter_side", height, width, size, max_size or 0))


def crop_box(height, width, scale, ratio, draws):
    return json.loads(probe("crop_box", height, width, *ratio, *np.ravel(draws).tolist()))


def center_crop(x, size):
    """The kernel crops bytes, so each byte of an element travels in a plane of its own."""
    planes = np.moveaxis(x[..., None].view(np.uint8), -1, 0)
    cropped = np.frombuffer(
        probe("center_crop", *x.shape[2:], *size, planes=planes.tobytes()), "u1"
    )
    cropped = cropped.reshape(*planes.shape[:3], *size)
    return np.moveaxis(cropped, 0, -1).copy().view(x.dtype)[..., 0]


def affine(x, angle, translate, scale, shear, mode="nearest"):
    numbers = ["bilinear", "nearest"].index(mode), angle, *translate, scale, *shear
    warped = probe("affine", *x.shape[2:], *numbers, planes=x.tobytes())
    return np.frombuffer(warped, np.float32).reshape(x.shape)


OPERATORS = {
    function.__name__: function
    for function in (
        *(ops.resize, ops.grid_sample, ops.flatten),
        *(shorter_side, crop_box, center_crop, affine),
    )
}


def assert_matches(got, name, tolerance):
    expected = load(name)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if tolerance == 0:
        np.testing.assert_array_equal(got, expected)
    else:
        np.testing.assert_allclose(got.astype(np.float64), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    operands = [load(case[key]) for key in ("input", "grid") if key in case]
    if "error" in case:
        with pytest.raises(ERRORS[case["error"]]):
            OPERATORS[case["op"]](*operands, **case["attrs"])
        return
    got = OPERATORS[case["op"]](*operands, **case["attrs"])
    if "expected_values" in case:
        assert got == case["expected_values"]
        return
    assert_matches(got, case["expected"], case["atol"])
    if "xshape" in case:
        assert list(ops.flatten_xshape(*operands)) == case["xshape"]
    if "out_grad" in case:
        grad = ops.flatten_grad(load(case["out_grad"]), case["xshape"])
        assert_matches(grad, case["expected_grad"], case["atol"])
