"""`device: trainer` with real JAX and Paddle, whose CPUs read the stand-in's device memory.

Only two things differ from a GPU: the loader is told that the device is GPU 0, and DLPack calls
that memory the CPU's.
"""

from types import SimpleNamespace

import jax
import numpy as np
import paddle
import pytest

import conftest
import feedline
from feedline import _devices, _gpu_tensor
from stand_in_gpu import library_path
from support import ALL_FIELDS, BUILD, recipe

runtime_dir, thumbnails = conftest.runtime_dir, conftest.thumbnails  # the fixtures of tests/python
KINDS = {"jax": (jax.Array, jax.devices("cpu")[0]), "paddle": (paddle.Tensor, "cpu")}
DLPACK_CPU = 1
PADDLES_OWN_CHOICE = _devices._PaddleDevice.gpu


@pytest.fixture(autouse=True)
def stand_in(runtime_dir, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CUDA_LIBRARY", str(library_path(BUILD)))
    monkeypatch.setenv("STAND_IN_OPEN_MEMORY", "1")
    monkeypatch.setattr(_gpu_tensor, "_DLPACK_CUDA", DLPACK_CPU)
    for device in (_devices._JaxDevice, _devices._PaddleDevice):
        monkeypatch.setattr(device, "gpu", lambda self: 0)


def two_epochs(content, thumbnails, use=lambda batch: batch, **options):
    options |= {"fields": ALL_FIELDS, "overrides": {"device": "trainer"}}
    with feedline.Loader(content, data=thumbnails, **options) as loader:
        batches = [use(batch) for _ in range(2) for batch in loader]
        assert loader.stats()["trainer_gpu"]["ordinary_batches"] == 0
    return batches


def expected_of(content, thumbnails):
    with feedline.Loader(content, data=thumbnails, fields=ALL_FIELDS, framework="torch") as loader:
        return [*loader, *loader]


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("framework", KINDS)
def test_batches_may_be_kept_and_outlive_their_loader(thumbnails, framework, dtype):
    kind, device = KINDS[framework]
    views = {
        "views": [{"stages": [{"resize": [40, 52]}]}, {"stages": [{"random_resized_crop": 8}]}]
    }
    content = recipe(views, batch={"size": 4, "dtype": dtype, "layout": "nhwc"})
    ours = two_epochs(content, thumbnails, framework=framework, to_device=device)
    for (images, *rest), (theirs, *others) in zip(
        ours, expected_of(content, thumbnails), strict=True
    ):
        assert dtype in str(images[0].dtype)
        for array, tensor in zip(images + rest, theirs + others, strict=True):
            assert isinstance(array, kind)
            assert np.array_equal(np.asarray(array.astype("float32")), tensor.float().numpy())


def test_uint16_reaches_jax_and_is_refused_for_paddle(thumbnails):
    content = {
        "stages": [{"decode": {"dtype": "uint16"}}, {"resize": [9, 12]}, {"batch": {"size": 4}}]
    }
    ours = two_epochs(content, thumbnails, framework="jax", to_device=KINDS["jax"][1])
    for (images, *_), (theirs, *_) in zip(ours, expected_of(content, thumbnails), strict=True):
        np.testing.assert_array_equal(np.asarray(images), theirs.numpy(), strict=True)
    with pytest.raises(feedline.Error, match="Paddle has no uint16"):
        two_epochs(content, thumbnails, framework="paddle", to_device=KINDS["paddle"][1])


def test_jax_may_donate_a_batch_under_a_mesh(thumbnails):
    content = recipe({"resize": [40, 52]}, "normalize")
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:1], ("data",))
    by_rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("data"))
    negate = jax.jit(lambda images: -images, donate_argnums=0)
    with jax.set_mesh(mesh):
        ours = two_epochs(
            content, thumbnails, lambda b: negate(b[0]), framework="jax", to_device=by_rows
        )
    for array, (images, *_) in zip(ours, expected_of(content, thumbnails), strict=True):
        assert np.array_equal(array, -images.numpy())


def test_paddle_takes_packets_only_while_their_gpu_is_its_current_one(
    thumbnails, monkeypatch, caplog
):
    place = SimpleNamespace(is_gpu_place=lambda: True, gpu_device_id=lambda: 0)
    monkeypatch.setattr(_devices._PaddleDevice, "gpu", PADDLES_OWN_CHOICE)
    monkeypatch.setattr(_devices._PaddleDevice, "_place", place)
    receive, received = _devices._PaddleDevice.receive, []

    def counted(self, tensor):
        received.append(paddle.get_device())
        return receive(self, tensor)

    monkeypatch.setattr(_devices._PaddleDevice, "receive", counted)
    content = recipe({"resize": [40, 52]}, device="trainer")
    ours = []
    with feedline.Loader(content, data=thumbnails, framework="paddle", to_device="cpu") as loader:
        for current in ("gpu:0", "gpu:1"):
            monkeypatch.setattr(paddle, "get_device", lambda current=current: current)
            ours += [images for images, _ in loader]
    assert set(received) == {"gpu:0"}
    assert caplog.text.count("paddle.set_device") == 1
    for array, (images, *_) in zip(ours, expected_of(content, thumbnails), strict=True):
        assert np.array_equal(array.numpy(), images.numpy())
