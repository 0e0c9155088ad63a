import itertools
import os
import subprocess

import numpy as np
import pytest
import torch.distributed

import feedline
from support import (
    ALL_FIELDS,
    child_environment,
    epoch,
    recipe,
    save_recipe,
    small_recipe,
    start_python,
    write_tree,
)


@pytest.fixture
def connect(serve, tmp_path):
    """Makes a daemon on a set of `size` samples, and gives a way to open its loaders."""

    def start(size):
        data = write_tree(tmp_path / "data", size, sides=(8, 16))
        daemon = serve(save_recipe(tmp_path / "r.yaml", recipe({"center_crop": 8})), "--data", data)
        return lambda **options: feedline.Loader("r", endpoint=daemon.endpoint, **options)

    return start


def run_ranks(open_loader, world_size, **options):
    ranks = []
    for rank in range(world_size):
        with open_loader(rank=rank, world_size=world_size, fields=ALL_FIELDS, **options) as loader:
            ranks.append(list(loader))
            assert len(ranks[-1]) == len(loader)
    return ranks


@pytest.mark.parametrize("size", [1, 5, 8, 24, 67])
def test_evaluation_sees_each_sample_once_in_equal_steps(connect, size):
    open_loader = connect(size)
    for world_size, last_batch in itertools.product([1, 2, 3, 8], ["partial", "pad"]):
        ranks = run_ranks(open_loader, world_size, batch_size=8, last_batch=last_batch)
        assert {len(batches) for batches in ranks} == {-(-size // (8 * world_size))}
        in_order = [batch for step in zip(*ranks, strict=True) for batch in step]
        images, labels, indices, valid = map(np.concatenate, zip(*in_order, strict=True))
        assert indices[valid].tolist() == list(range(size))
        assert set(indices[~valid]) <= {-1}
        assert set(labels[~valid]) <= {-100}
        assert not images[~valid].any()
        if last_batch == "pad":
            assert {len(batch[0]) for batch in in_order} == {8}
        else:
            assert (~valid).sum() == max(
                world_size - (size % (8 * world_size) or 8 * world_size), 0
            )


def test_drop_leaves_out_the_incomplete_step(connect):
    open_loader = connect(27)
    ranks = run_ranks(open_loader, 3, batch_size=4, last_batch="drop")
    assert [batch[2].tolist() for batch in ranks[1]] == [[4, 5, 6, 7], [16, 17, 18, 19]]
    with pytest.raises(feedline.Error, match="27 samples do not fill one step"):
        run_ranks(open_loader, 8, batch_size=4, last_batch="drop")


def test_the_world_size_changes_no_byte(tree):
    whole = epoch(small_recipe(), tree, batch_size=4)
    second = epoch(small_recipe(), tree, batch_size=4, rank=1, world_size=2)
    assert np.array_equal(second, whole.reshape(5, 2, 4, 3, 32, 32)[:, 1].reshape(second.shape))


TORCHRUN = {"RANK": "1", "WORLD_SIZE": "2"}
PADDLE = {"PADDLE_TRAINER_ID": "2", "PADDLE_TRAINERS_NUM": "4"}
SBATCH = {"SLURM_PROCID": "3", "SLURM_NTASKS": "8"}
SRUN = SBATCH | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "5"}
OPEN_MPI = {"OMPI_COMM_WORLD_RANK": "4", "OMPI_COMM_WORLD_SIZE": "10"}
PMI = {"PMI_RANK": "2", "PMI_SIZE": "20"}
FROM_A_SHELL = {"SLURM_PTY_PORT": "4000"}


@pytest.mark.parametrize(
    ("variables", "rank", "world_size"),
    [
        ({}, 0, 1),
        (TORCHRUN | PADDLE | SRUN, 1, 2),
        (PADDLE | SRUN, 2, 4),
        (SRUN, 3, 5),
        (SBATCH, 0, 1),
        (SRUN | {"SLURM_STEP_ID": "4294967290"}, 0, 1),
        (OPEN_MPI | SRUN, 4, 10),
        (PMI | SRUN, 2, 20),
        (TORCHRUN | OPEN_MPI, 1, 2),
        ({"MV2_COMM_WORLD_RANK": "1", "MV2_COMM_WORLD_SIZE": "4"}, 1, 4),
        ({"HOROVOD_RANK": "1", "HOROVOD_SIZE": "5"}, 1, 5),
        ({"WORLD_SIZE": "8"}, 0, 1),
    ],
)
def test_the_launcher_is_read_at_first_use(connect, monkeypatch, variables, rank, world_size):
    with connect(20)(batch_size=1, fields=["indices"]) as loader:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert [batch[0][0] for batch in loader] == list(range(rank, 20, world_size))


ALONE = "feedline: this process is taken to be alone, as rank 0 of 1, although {} is set; "


@pytest.mark.parametrize(
    ("variables", "terminal", "first", "line"),
    [
        ({}, False, 0, ""),
        (TORCHRUN, False, 1, "feedline: this process is rank 1 of 2, from RANK and WORLD_SIZE"),
        (SRUN | FROM_A_SHELL, False, 3, "feedline: this process is rank 3 of 5, from SLURM_PROCID"),
        (SRUN, True, 3, "feedline: this process is rank 3 of 5, from SLURM_PROCID"),
        (SRUN | FROM_A_SHELL, True, 0, ALONE.format("SLURM_PROCID")),
        (SRUN | PMI | FROM_A_SHELL, True, 0, ALONE.format("PMI_RANK")),
        ({"PMIX_RANK": "3"}, False, 0, ALONE.format("PMIX_RANK")),
    ],
)
def test_the_rank_is_logged_once_and_only_a_terminal_makes_a_shell(
    tree, variables, terminal, first, line
):
    code = """if True:
        import sys, feedline
        for _ in range(2):
            options = {"data": sys.argv[1], "batch_size": 1, "fields": "indices"}
            with feedline.Loader("imagenet-eval", **options) as loader:
                print(next(iter(loader))[0][0], len(loader))
    """
    ends = os.openpty()
    options = {"stdin": ends[1] if terminal else subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with start_python(code, tree, env=child_environment(**variables), **options) as trainer:
        output, log = trainer.communicate(timeout=60)
    for end in ends:
        os.close(end)
    assert output.split()[::2] == [str(first)] * 2
    assert log.startswith(line)
    assert log.count("\n") == bool(line)


@pytest.mark.parametrize(("rank", "words"), [("two", "must be numbers"), ("2", "rank 2 of 2")])
def test_a_nonsensical_launcher_is_refused(connect, monkeypatch, rank, words):
    monkeypatch.setenv("RANK", rank)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with connect(4)() as loader, pytest.raises(feedline.Error, match=words):
        len(loader)


def test_a_process_group_comes_first_and_a_later_change_raises(connect, monkeypatch, tmp_path):
    open_loader = connect(20)
    for name, value in (TORCHRUN | {"GLOO_SOCKET_IFNAME": "lo"}).items():
        monkeypatch.setenv(name, value)
    early, late = open_loader(batch_size=1), open_loader(batch_size=1)
    explicit = open_loader(batch_size=1, rank=0, world_size=4)
    assert len(early) == 10
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        assert (len(late), len(explicit)) == (20, 5)
        with pytest.raises(feedline.Error, match=r"first used as rank 1 of 2 .* now rank 0 of 1"):
            next(iter(early))
    finally:
        torch.distributed.destroy_process_group()
