"""GPUs that cannot be used, fail or hang, on the stand-in for CUDA. None of that may end a run."""

import time
import warnings

import pytest

import feedline
from support import ALL_FIELDS, BUILD, digest, recipe, run, save_recipe, small_recipe, stream

STAND_IN = BUILD / "tests/cuda/feedline-stand-in"
MIXED = recipe({"random_resized_crop": 16}, batch={"size": 8, "dtype": "float32"})
MIXED["stages"].append({"mix": {"mixup": 1}})
PADDED = recipe({"resize": 12}, batch={"size": 8, "pad_to": "largest"})


@pytest.fixture
def start(serve, tree, tmp_path, monkeypatch):
    """Starts a daemon that serves a recipe as `cpu` and `gpu`, with those variables."""

    def started(content=None, device="cuda", data=tree, **variables):
        path = save_recipe(tmp_path / "recipe.yaml", content or small_recipe())
        for name, value in {"FEEDLINE_GPU_TIMEOUT": "1", **variables}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # a lost device keeps its memory
        on_gpu = f"gpu={path}", "--data", data, "--set", f"device={device}"
        return serve(f"cpu={path}", "--data", data, *on_gpu, "--threads", 2, program=STAND_IN)

    return started


def connect(daemon, name, fields=ALL_FIELDS, **options):
    return feedline.Loader(name, endpoint=daemon.endpoint, timeout=60, fields=fields, **options)


def stats_after_same_bytes(daemon, batches=8, **options):
    """Ends the daemon, and returns the stats of `gpu`."""
    with connect(daemon, "gpu", **options) as gpu, connect(daemon, "cpu", **options) as cpu:
        assert stream(gpu, batches) == stream(cpu, batches)
        stats = {each["name"]: each for each in gpu.stats()["recipes"]}
    assert daemon.stop() == 0, daemon.log
    return stats["gpu"]


@pytest.mark.parametrize(
    ("device", "variable", "value", "words"),
    [
        ("cuda", "STAND_IN_DEVICES", "0", "no GPU is visible"),
        ("cuda:2", "STAND_IN_DEVICES", "2", "device is cuda:2, but only 2 GPUs are visible"),
        ("cuda", "STAND_IN_FAULT", "cudaGetDeviceCount:1:35", "driver is for CUDA 12.4"),
        ("cuda", "STAND_IN_FAULT", "cudaFuncGetAttributes:1:209", "GPU 0 cannot be used"),
        ("cuda", "STAND_IN_COMPUTE_MODE", "2", "the compute mode of GPU 0 prohibits its use"),
        ("cuda", "STAND_IN_MEMORY", "600", "cuda:0: cannot set aside 1024 MiB"),
        ("cuda", "STAND_IN_FAULT", "cudaMallocHost:1:2", "cudaMallocHost: out of memory"),
        ("cuda", "STAND_IN_FAULT", "cudaEventCreate:70:2", "cudaEventCreate: out of memory"),
        ("cuda", "FEEDLINE_GPU_MEMORY", "lots", "FEEDLINE_GPU_MEMORY is 'lots'"),
    ],
)
def test_a_named_gpu_that_cannot_be_used_stops_the_daemon_at_its_start(
    tree, monkeypatch, device, variable, value, words
):
    monkeypatch.setenv(variable, value)
    done = run(
        "serve", "imagenet-train", "--data", tree, "--set", f"device={device}", program=STAND_IN
    )
    assert done.returncode in (1, 2)
    assert words in done.stderr
    assert "serving on" not in done.stderr


def test_auto_takes_the_cpu_if_the_gpu_lacks_memory(start):
    daemon = start(device="auto", STAND_IN_MEMORY="600")
    assert stats_after_same_bytes(daemon)["gpu_seconds"] == 0
    assert daemon.log.count("device auto is cpu after all; cuda:0: cannot set aside") == 1


def test_auto_makes_no_context_on_an_exclusive_gpu(start, tmp_path):
    daemon = start(device="auto", STAND_IN_COMPUTE_MODE="3", STAND_IN_TRACE=str(tmp_path / "calls"))
    stats_after_same_bytes(daemon, 1)
    assert "device auto is cpu, as GPU 0 is in exclusive-process mode" in daemon.log
    calls = (tmp_path / "calls").read_text().split()
    assert calls == ["cudaGetDeviceCount", "cudaDeviceGetAttribute"]


def test_a_named_exclusive_gpu_is_used_with_a_warning(start):
    daemon = start(STAND_IN_COMPUTE_MODE="3")
    with pytest.warns(UserWarning, match="no trainer could use it beside the daemon"):
        assert stats_after_same_bytes(daemon, 1)["gpu_seconds"] > 0


@pytest.mark.parametrize("fault", ["cudaLaunchKernel:2:2", "cudaMemcpyAsync:2:1"])
def test_a_passing_fault_costs_the_gpu_one_batch(start, fault):
    daemon = start(STAND_IN_FAULT=fault)
    assert stats_after_same_bytes(daemon)["gpu_fallback_batches"] == 1
    assert daemon.log.count("cuda:0 failed to make a batch") == 1
    assert fault.split(":")[0] in daemon.log


@pytest.mark.parametrize(
    ("fault", "words", "content"),
    [
        ("cudaLaunchKernel:1:700", "CUDA error 700", None),
        ("cudaEventQuery:5:702", "CUDA error 702", MIXED),
        ("cudaPointerGetAttributes:2:716", "CUDA error 716", MIXED),
        ("cudaMemcpyAsync:4:700", "CUDA error 700", PADDED),
        ("cudaLaunchKernel:3:600", "has not answered for 1 s", None),
        ("cudaPointerGetAttributes:2:600", "has not answered for 1 s", PADDED),
    ],
)
def test_a_lost_gpu_leaves_its_batches_to_the_cpu(start, fault, words, content):
    daemon = start(content, STAND_IN_FAULT=fault)
    assert stats_after_same_bytes(daemon, 20)["gpu_fallback_batches"] > 10
    (line,) = (line for line in daemon.log.splitlines() if "cuda:0 is lost" in line)
    assert words in line


def test_a_batch_that_is_repeated_after_a_lost_gpu_counts_its_samples_once(start, tree, tmp_path):
    data = tmp_path / "data/class"
    data.mkdir(parents=True)
    for path in sorted(tree.glob("*/*"))[:7]:
        (data / path.name).symlink_to(path)
    (data / "bad.jpg").write_bytes(b"no picture")
    content = small_recipe(on_bad_sample="blank")
    daemon = start(content, data=data.parent, STAND_IN_FAULT="cudaLaunchKernel:1:700")
    with connect(daemon, "gpu", fields=("images", "paths"), prefetch=1) as loader:
        assert len(next(iter(loader))[1]) == 8
        for _ in range(100):  # until the batch that is fetched ahead is there too
            stats = next(each for each in loader.stats()["recipes"] if each["name"] == "gpu")
            made = stats["gpu_fallback_batches"]
            if (stats["images_computed"], stats["bad_samples"]) == (7 * made, made):
                break
            time.sleep(0.1)
        else:
            pytest.fail(str(stats))


def test_a_lost_gpu_that_wakes_up_writes_into_no_later_batch(start):
    hangs = {"STAND_IN_FAULT": "cudaPointerGetAttributes:1:600", "STAND_IN_TIMING": "late"}
    daemon = start(STAND_IN_WAKE="3", **hangs)
    with connect(daemon, "gpu", prefetch=1) as gpu, connect(daemon, "cpu", seed=1) as later:
        stream(gpu, 1)
        awake = time.monotonic() + 2.5
        gpu.close()
        held = list(later)
        before = list(map(digest, held))
        time.sleep(max(0, awake - time.monotonic()))
        assert list(map(digest, held)) == before
    assert daemon.stop() == 0, daemon.log


def test_a_lost_gpu_does_not_stop_another(serve, tree, tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_FAULT", "cudaLaunchKernel:1:700")
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    path = save_recipe(tmp_path / "recipe.yaml", small_recipe(source={"path": tree}))
    words = f"a={path}", "--set", "device=cuda:1", f"b={path}", "--set", "device=cuda:0"
    daemon = serve(*words, program=STAND_IN)
    with connect(daemon, "a") as a:
        expected = stream(a, 5)
    with connect(daemon, "b") as b:
        assert stream(b, 5) == expected
        assert [each["gpu_fallback_batches"] > 0 for each in b.stats()["recipes"]] == [True, False]
    assert daemon.stop() == 0, daemon.log


def test_memory_that_cannot_be_pinned_is_logged_once_and_counted(start, tmp_path):
    """The results are larger than the staging, so they come back in pieces."""
    content = recipe({"center_crop": 8}, {"resize": 150}, batch={"size": 8, "dtype": "float32"})
    daemon = start(
        content,
        STAND_IN_FAULT="cudaHostRegister:1:2",
        STAND_IN_TRACE=str(tmp_path / "calls"),
        FEEDLINE_GPU_MEMORY="16M",
    )
    stats = stats_after_same_bytes(daemon, 10, prefetch=1)
    assert stats["gpu_unpinned_downloads"] > 0
    assert stats["gpu_fallback_batches"] == 0
    assert daemon.log.count("cannot pin a batch's memory") == 1
    calls = (tmp_path / "calls").read_text().split()
    assert calls.count("cudaHostRegister") == calls.count("cudaHostUnregister") + 1


@pytest.mark.parametrize(
    ("device", "shared", "ranks", "visible", "is_crowded"),
    [
        ("cuda", True, 8, 2, True),
        ("cuda:0", True, 8, 1, True),  # each rank sees only its own GPU
        ("cuda", False, 8, 2, True),
        ("cuda", False, 8, 1, False),
        ("cuda:1", True, 8, 2, False),
        ("cuda", True, 1, 2, False),
    ],
)
def test_ranks_that_would_all_load_one_gpu_are_told(
    tree, monkeypatch, capfd, device, shared, ranks, visible, is_crowded
):
    monkeypatch.setattr(feedline._library, "PROGRAM", STAND_IN)
    variables = {"RANK": 0, "WORLD_SIZE": 8, "LOCAL_WORLD_SIZE": ranks, "STAND_IN_DEVICES": visible}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))

    def warnings_with(name):
        options = {"overrides": {"device": name}, "shared": shared, "batch_size": 1}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            feedline.Loader(small_recipe(), data=tree, **options).close()
        return [str(each.message) for each in caught if "device: trainer" in str(each.message)]

    assert len(warnings_with(device)) == is_crowded
    if device == "cuda":
        assert not warnings_with("auto")
        assert ("device auto is cpu, as one GPU would do" in capfd.readouterr().err) == is_crowded
