"""Batches as JAX's and Paddle's arrays, and a Loader inside Lightning's loops."""

import gc

import accelerate
import jax
import lightning
import numpy as np
import paddle
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import conftest
import feedline
from support import ALL_FIELDS, recipe, small_recipe

runtime_dir, tree = conftest.runtime_dir, conftest.tree  # the fixtures of tests/python
KINDS = {"jax": (jax.Array, jax.devices("cpu")[0]), "paddle": (paddle.Tensor, "cpu")}


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("framework", KINDS)
def test_arrays_equal_torchs_and_outlive_their_loader(tree, framework, dtype):
    kind, device = KINDS[framework]
    content = recipe({"resize": [9, 12]}, batch={"size": 4, "dtype": dtype})

    def batches(**options):
        with feedline.Loader(content, data=tree, fields=ALL_FIELDS, **options) as loader:
            return list(loader)

    ours = batches(framework=framework) + batches(framework=framework, to_device=device)
    gc.collect()
    for got, expected in zip(ours, 2 * batches(framework="torch"), strict=True):
        assert dtype in str(got[0].dtype)
        for array, tensor in zip(got, expected, strict=True):
            assert isinstance(array, kind)
            assert np.array_equal(np.asarray(array.astype("float32")), tensor.float().numpy())


def test_jax_cuts_no_id_down_to_32_bits(tree, tmp_path):
    (tmp_path / "list.csv").write_text(f"path,id\n{next(tree.glob('*/*'))},{2**40}\n")
    content = recipe({"center_crop": 8}, source={"fields": {"id": {"type": "int64"}}})
    with feedline.Loader(
        content, data=tmp_path / "list.csv", fields="id", framework="jax"
    ) as loader:
        batches = iter(loader)
        with pytest.raises(feedline.Error, match="enable jax_enable_x64"):
            next(batches)
        with jax.enable_x64():
            assert next(batches)[0].tolist() == [2**40]


class Recorder(lightning.LightningModule):
    def __init__(self, log):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.log_path = log

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

    def training_step(self, batch):
        with self.log_path.open("a") as log:
            print(self.current_epoch, *batch[0].tolist(), file=log)
        return self.weight.sum()


def indices(tree, **options):
    return feedline.Loader(small_recipe(), data=tree, fields="indices", **options)


def fit(tree, folder, checkpoint=None, transform=None, **options):
    """Gives a line for each step of three epochs."""
    log = folder / "log"
    log.write_text("")
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=3, default_root_dir=folder, **quiet, **options
    )
    with indices(tree, framework="torch", transform=transform) as loader:
        trainer.fit(Recorder(log), loader, ckpt_path=checkpoint)
    return log.read_text().splitlines()


@pytest.fixture(scope="module")
def steps(tree):
    with indices(tree, rank=0, world_size=1) as loader:
        return [" ".join(map(str, [epoch, *batch[0]])) for epoch in range(3) for batch in loader]


@pytest.mark.parametrize("transform", [None, lambda batch, rng: batch])
@pytest.mark.parametrize("when", [{"every_n_train_steps": 1}, {"every_n_epochs": 1}])
def test_lightning_resumes_from_every_checkpoint(tree, tmp_path, steps, when, transform):
    saver = ModelCheckpoint(tmp_path / "saved", "{step}", save_top_k=-1, **when)
    assert fit(tree, tmp_path, None, transform, callbacks=[saver]) == steps
    saved = {int(path.stem.partition("=")[2]): path for path in tmp_path.glob("saved/*")}
    assert {5, 10, 15} <= saved.keys()
    for done, path in saved.items():
        assert fit(tree, tmp_path, path, transform) == steps[done:], done


def test_lightning_may_cut_epochs_short(tree, tmp_path, steps):
    assert fit(tree, tmp_path, limit_train_batches=2) == steps[:2] + steps[5:7] + steps[10:12]


@pytest.mark.parametrize("strategy", ["ddp_spawn", "ddp_fork"])
def test_lightning_may_spawn_or_fork(tree, tmp_path, steps, strategy, monkeypatch):
    def samples(lines):
        rows = map(str.split, lines)
        return sorted((row[0], index) for row in rows for index in row[1:])

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    assert samples(fit(tree, tmp_path, devices=2, strategy=strategy)) == samples(steps)


def test_lightning_does_not_take_a_loader_with_a_dataset_for_a_dataloader(tree, tmp_path, steps):
    with pytest.warns(UserWarning, match="You requested to overfit"):
        assert fit(tree, tmp_path, overfit_batches=2) == steps[:2] + steps[5:7] + steps[10:12]


def test_accelerate_leaves_a_loader_as_it_is(tree):
    with indices(tree) as loader:
        assert len(loader.dataset) == 40
        assert accelerate.Accelerator(cpu=True).prepare(loader) is loader
