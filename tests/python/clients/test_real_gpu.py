"""What the stand-in cannot show: a loader beside CUDA graphs, NCCL, JAX and a full GPU."""

import numpy as np
import pytest
import torch

import feedline
from stand_in_gpu import digest_on_gpu
from support import recipe, stream, wait_until

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")

CROPS = recipe({"random_resized_crop": 48}, "flip", "normalize", sampler={"shuffle": True})


def open_loader(data, device, content=CROPS, **options):
    options = {"framework": "torch", "to_device": "cuda", **options}
    return feedline.Loader(content, data=data, overrides={"device": device}, **options)


def assert_no_fallback(loader, device):
    if device == "trainer":
        assert loader.stats()["trainer_gpu"]["ordinary_batches"] == 0


@pytest.fixture
def expected(thumbnails):
    """The digests of four epochs."""
    with feedline.Loader(CROPS, data=thumbnails, framework="torch") as loader:
        return stream(loader, 4 * len(loader))


@pytest.mark.parametrize("device", ["cpu", "trainer"])
def test_real_gpu_captures_a_graph_while_the_loader_works(thumbnails, expected, device):
    """A capture fails if another thread allocates or waits in CUDA's default capture mode."""
    given = torch.zeros(8, 3, 48, 48, device="cuda")
    got = []
    with open_loader(thumbnails, device) as loader:
        for _ in range(4):
            for images, labels in loader:
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.stream(torch.cuda.Stream()):
                    # torch.cuda.graph would first wait for the GPU, and the loader would be done.
                    graph.capture_begin()
                    result = given
                    for _ in range(500):
                        result = -result
                    graph.capture_end()
                given.copy_(images)
                graph.replay()
                got.append(digest_on_gpu((result, labels)))
        assert_no_fallback(loader, device)
    assert got == expected


@pytest.fixture
def nccl(tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


def train(data, device):
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 48 * 48, 4))
    model = torch.nn.parallel.DistributedDataParallel(layers.cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    losses = []
    with open_loader(data, device) as loader:
        for _ in range(4):
            for images, labels in loader:
                loss = torch.nn.functional.cross_entropy(model(images), labels)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.detach())
        assert_no_fallback(loader, device)
    return torch.stack(losses).tolist()


def test_real_gpu_trains_under_nccl_to_the_same_losses_on_every_device(thumbnails, nccl):
    on_cpu = train(thumbnails, "cpu")
    assert len(set(on_cpu)) == 20
    assert train(thumbnails, "trainer") == on_cpu
    assert train(thumbnails, "cuda") == on_cpu


def test_real_gpu_without_room_leaves_the_work_to_the_cpu(
    thumbnails, expected, monkeypatch, caplog
):
    monkeypatch.setenv("FEEDLINE_GPU_MEMORY", str(2 * torch.cuda.mem_get_info()[1]))
    with open_loader(thumbnails, "trainer") as loader:
        assert [digest_on_gpu(batch) for _ in range(4) for batch in loader] == expected
    assert caplog.text.count("out of memory") == 1


def test_real_gpu_gets_its_memory_back_from_a_closed_loader(thumbnails, monkeypatch):
    """The work area is so large that other tests on the same GPU do not hide it."""
    work_area = torch.cuda.mem_get_info()[1] // 4
    monkeypatch.setenv("FEEDLINE_GPU_MEMORY", str(work_area))
    with open_loader(thumbnails, "trainer") as loader:
        next(iter(loader))
        assert_no_fallback(loader, "trainer")
        free = torch.cuda.mem_get_info()[0]
    wait_until(lambda: torch.cuda.mem_get_info()[0] > free + work_area // 2)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("device", ["cpu", "trainer"])
def test_real_gpu_gives_jax_batches_that_it_may_keep(thumbnails, monkeypatch, device, dtype):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX sees no GPU")
    gpu = jax.devices()[0]
    content = recipe({"random_resized_crop": 48}, batch={"size": 8, "dtype": dtype})
    with open_loader(thumbnails, device, content, framework="jax", to_device=gpu) as loader:
        got = [*loader, *loader]
        assert_no_fallback(loader, device)
    with feedline.Loader(content, data=thumbnails, framework="torch") as plain:
        for ours, theirs in zip(got, [*plain, *plain], strict=True):
            assert ours[0].dtype == dtype
            for array, tensor in zip(ours, theirs, strict=True):
                assert array.devices() == {gpu}
                assert np.array_equal(array.astype("float32"), tensor.float().numpy())
