"""`device: trainer` from Python, with real PyTorch: on the stand-in, and on a GPU if there is one.

test_gpu_trainer.py and test_gpu_trainer_faults.py have the presets and the faults.
"""

import contextlib
import itertools

import pytest
import torch

import feedline
from stand_in_gpu import digest_on_gpu, on_host, torch_on_stand_in
from support import ALL_FIELDS, BUILD, interrupt_at, recipe, stream
from workloads import OBJECT_RECIPES

IN_TRAINER = {"device": "trainer"}
CROP = {"random_resized_crop": {"size": 48}}
SMALL = recipe({"random_resized_crop": 32}, "flip", "normalize", sampler={"shuffle": True})


@pytest.fixture(params=["stand_in", "real_gpu"])
def gpu(request, monkeypatch):
    if request.param == "real_gpu" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    monkeypatch.setenv("STAND_IN_TIMING", "late")
    with torch_on_stand_in(BUILD) if request.param == "stand_in" else contextlib.nullcontext():
        yield


def on_gpu(content, data, **options):
    options = {"to_device": "cuda", "framework": "torch", **options}
    return feedline.Loader(content, data=data, overrides=IN_TRAINER, **options)


def on_cpu(content, data, **options):
    return feedline.Loader(content, data=data, framework="torch", **options)


def assert_equal(got, expected):
    if isinstance(expected, torch.Tensor):
        assert got.dtype == expected.dtype
        assert torch.equal(got, expected)
    elif isinstance(expected, dict):
        assert_equal(list(got.items()), list(expected.items()))
    elif isinstance(expected, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_equal(*pair)
    else:
        assert got == expected


def compare(content, data, **options):
    """Two epochs, whose batches are all kept until the loader has closed."""
    with on_gpu(content, data, **options) as loader, on_cpu(content, data, **options) as plain:
        got, expected = [*loader, *loader], [*plain, *plain]
        stats = loader.stats()
    assert_equal(on_host(got), expected)
    assert stats["trainer_gpu"]["ordinary_batches"] == 0
    assert stats["trainer_gpu"]["batches"] >= len(got)
    assert stats["gpu_decoded_share"] > 0
    return stats


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16", "bfloat16"])
def test_dtypes_and_layouts(gpu, thumbnails, dtype, layout):
    content = recipe(CROP, batch={"size": 16, "dtype": dtype, "layout": layout})
    compare(
        content, thumbnails, last_batch="pad", fields=(*ALL_FIELDS, "paths", "sizes", "matrices")
    )


RECIPES = {
    "views": recipe({"views": [{"count": 2, "stages": [CROP]}, {"stages": [{"resize": [9, 12]}]}]}),
    "mix": {"stages": [*recipe(CROP, "normalize")["stages"], {"mix": {"mixup": 1, "cutmix": 1}}]},
    "patches": {"stages": [*recipe(CROP, "normalize")["stages"], {"patchify": {"size": 8}}]},
}


@pytest.mark.parametrize("name", RECIPES)
def test_views_and_stages_on_the_batch(gpu, thumbnails, name):
    compare(RECIPES[name], thumbnails, fields={"pixels": "images", "target": "labels"})


@pytest.mark.parametrize("workload", OBJECT_RECIPES, indirect=True)
def test_mosaics_padded_batches_and_their_objects(gpu, workload):
    compare(workload.as_float32(), workload.data, fields=workload.fields)


@pytest.mark.parametrize("style", ["torchvision", "huggingface", "ultralytics"])
def test_styles_also_with_rows_to_leave_out(gpu, annotated, style):
    stages = [{"resize_longer": 64}, *["normalize"] * (style != "ultralytics")]
    content = recipe(*stages, batch={"size": 16, "pad_to": [64, 64], "layout": "nhwc"})
    compare(content, annotated, style=style, last_batch="pad")


def test_stats_give_the_share_decoded_and_the_time_of_each_stage(gpu, thumbnails):
    stats = compare(SMALL, thumbnails)
    assert stats["gpu_decoded_share"] > 0.45  # the second epoch at least
    work = stats["trainer_gpu"]
    seconds = {stage["name"]: stage["seconds"] for stage in work["stages"]}
    assert list(seconds) == ["decode", "random_resized_crop", "flip", "normalize", "batch"]
    assert min(seconds["decode"], seconds["random_resized_crop"]) > 0
    assert work["seconds"] == pytest.approx(sum(seconds.values()))
    assert (work["device"], work["images"]) == (0, 8 * work["batches"])


def test_resuming_peeking_and_replaying(gpu, thumbnails):
    with on_cpu(SMALL, thumbnails) as plain:
        expected = stream(plain, 5)
    with on_gpu(SMALL, thumbnails) as first, on_gpu(SMALL, thumbnails) as second:
        batches = iter(first)
        got = [next(batches), next(batches)]
        assert digest_on_gpu(first.peek()) == expected[2]
        assert digest_on_gpu(first.batch(first.address)) == expected[1]
        second.load_state_dict(first.state_dict())
        assert list(map(digest_on_gpu, [*got, *second])) == expected
        assert list(map(digest_on_gpu, batches)) == expected[2:]
        assert second.stats()["trainer_gpu"]["ordinary_batches"] == 0


def test_an_interrupt_anywhere_in_next_loses_no_batch(gpu, thumbnails):
    content = recipe({"center_crop": 4}, source={"limit": 6}, batch={"size": 2})
    with on_cpu(content, thumbnails) as plain, on_gpu(content, thumbnails) as loader:
        expected = stream(plain, 3)
        for moment in itertools.count():
            loader.set_epoch(0)
            batches = iter(loader)
            got = [next(batches)]
            try:
                with interrupt_at(moment):
                    got.append(next(batches))
                break
            except KeyboardInterrupt:
                assert loader.state_dict()["position"] == 2, moment
            assert list(map(digest_on_gpu, [*got, *batches])) == expected, moment
    assert moment > 30


def notices(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "feedline"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"to_device": None}, "as to_device names no GPU"),
        ({"to_device": "cpu"}, "as to_device names no GPU"),
        ({"transform": lambda batch, rng: [t.clone() for t in batch]}, "in the host's memory"),
        ({"sample_transform": lambda sample, rng: sample}, "in the host's memory"),
    ],
)
def test_a_loader_that_needs_the_host_says_so_once(gpu, thumbnails, caplog, options, words):
    with on_gpu(SMALL, thumbnails, **options) as loader, on_cpu(SMALL, thumbnails) as plain:
        got = [*loader, *loader]
        assert "trainer_gpu" not in loader.stats()
        if "to_device" not in options:
            got = on_host(got)
        assert_equal(got, [*plain, *plain])
    [notice] = notices(caplog)
    assert words in notice


def test_without_the_library_batches_still_arrive_on_the_gpu(gpu, thumbnails, caplog, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("FEEDLINE_CUDA_LIBRARY", "/no/library.so")
        with on_gpu(SMALL, thumbnails) as loader, on_cpu(SMALL, thumbnails) as plain:
            assert_equal(on_host([*loader, *loader]), [*plain, *plain])
    [notice] = notices(caplog)
    assert "as GPU 0 cannot: /no/library.so" in notice


def test_a_recipe_for_the_cpu_opens_no_library_and_says_nothing(
    gpu, thumbnails, caplog, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setenv("FEEDLINE_CUDA_LIBRARY", "/no/library.so")
        with on_cpu(SMALL, thumbnails, to_device="cuda") as loader:
            assert len(on_host(list(loader))) == 5
            assert "trainer_gpu" not in loader.stats()
    assert notices(caplog) == []


def test_each_batch_is_made_on_the_gpu_that_is_current(thumbnails):
    with (
        torch_on_stand_in(BUILD),
        on_gpu(SMALL, thumbnails) as loader,
        on_cpu(SMALL, thumbnails) as plain,
    ):
        for index in (1, 0):
            with torch.cuda.device(index):
                batches = list(loader)
                assert {batch[0].device.index for batch in batches} == {index}
                assert_equal(on_host(batches), list(plain))
            work = loader.stats()["trainer_gpu"]
            assert (work["device"], work["ordinary_batches"]) == (index, 0)
