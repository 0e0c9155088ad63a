"""A JAX program of two processes, with two CPU devices each."""

import json
import subprocess

import conftest
from feedline._supervisor import choose_endpoint
from support import child_environment, start_python

runtime_dir, tree = conftest.runtime_dir, conftest.tree  # the fixtures of tests/python

PROGRAM = """
import json, sys, jax, feedline
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import NamedSharding, PartitionSpec

data, coordinator, process = sys.argv[1], sys.argv[2], int(sys.argv[3])
def load(**options):
    options = {"batch_size": 4, "fields": ("indices", "images"), "last_batch": "drop", **options}
    return feedline.Loader("imagenet-eval", data=data, framework="jax", **options)
def error_of(loader):
    try:
        next(iter(loader))
    except feedline.Error as error:
        return str(error)

older = load()
jax.distributed.initialize(coordinator, 2, process, coordinator_bind_address=coordinator)
mesh = jax.sharding.Mesh(jax.devices(), ("data",))
by_rows, replicated = (NamedSharding(mesh, PartitionSpec(*axes)) for axes in (["data"], []))
joined = list(load(to_device=by_rows))
print("RESULT", json.dumps({
    "own": [indices.tolist() for indices, _ in older],
    "shape": joined[0][1].shape,
    "joined": [process_allgather(indices, tiled=True).tolist() for indices, _ in joined],
    "replicated": error_of(load(to_device=replicated)),
    "replicated on purpose": error_of(load(to_device=replicated, rank=0, world_size=1)),
    "partial": error_of(load(to_device=by_rows, batch_size=6, last_batch="partial")),
    "epoch_size": error_of(
        load(to_device=by_rows, last_batch="partial", overrides={"sampler.epoch_size": 16})
    ),
}))
"""


def test_processes_get_their_own_rows_and_a_sharding_joins_them(tree):
    coordinator = choose_endpoint("127.0.0.1", None).removeprefix("tcp://")
    environment = child_environment(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")
    options = {"env": environment, "stderr": subprocess.PIPE}
    processes = [start_python(PROGRAM, tree, coordinator, rank, **options) for rank in range(2)]
    try:
        outputs = [process.communicate(timeout=150) for process in processes]
    finally:
        for process in processes:
            process.kill()
    steps = [list(range(start, start + 8)) for start in range(0, 40, 8)]
    for rank, (output, log) in enumerate(outputs):
        assert f"rank {rank} of 2, from the framework's process group" in log
        assert "RESULT" in output, log
        result = json.loads(output.partition("RESULT")[2].splitlines()[0])
        assert result["own"] == [step[4 * rank :][:4] for step in steps]
        assert (result["joined"], result["shape"]) == (steps, [8, 3, 224, 224])
        assert "among 1 of the processes, but the loader among 2 ranks" in result["replicated"]
        assert result["replicated on purpose"] is None
        assert "use 'drop' or 'pad'" in result["partial"]
        assert result["epoch_size"] is None
