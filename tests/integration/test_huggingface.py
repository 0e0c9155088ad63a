"""feedline.huggingface.Trainer. The data has 41 samples, so every epoch ends in an uneven step."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_job import make_trainer

import conftest
import feedline
from shapes import EVALUATE, TRAIN
from support import ROOT, child_environment, run, write_tree

runtime_dir = conftest.runtime_dir  # the fixture of tests/python
EXAMPLES = ROOT / "clients/examples"
pytestmark = pytest.mark.timeout(900)
SAMPLES = 41


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("data"), SAMPLES, sides=(40, 60))


def launch(processes, *arguments, cwd):
    """As torchrun would, but all on the loopback interface. Gives each one's status and output."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    environment = child_environment(
        GLOO_SOCKET_IFNAME="lo",
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(port),
        WORLD_SIZE=str(processes),
        LOCAL_WORLD_SIZE=str(processes),
        OMP_NUM_THREADS="1",
        HF_HUB_OFFLINE="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        ACCELERATE_USE_CPU="1",
        CUDA_VISIBLE_DEVICES="",
    )
    environment["PYTHONPATH"] += f"{os.pathsep}{EXAMPLES}"
    jobs = [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=environment | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            cwd=cwd,
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(processes)
    ]
    try:
        outputs = [job.communicate(timeout=600)[0] for job in jobs]
    finally:
        for job in jobs:
            job.kill()
    return [job.returncode for job in jobs], outputs


def on_two_processes(data, folder, name, fatal_batch=0):
    job = Path(__file__).with_name("huggingface_job.py")
    statuses, _ = launch(2, job, data, folder, name, fatal_batch, cwd=folder.parent)
    assert statuses == [-9 if fatal_batch else 0] * 2
    return [json.loads(folder.with_name(f"{name}-{rank}.json").read_text()) for rank in (0, 1)]


@pytest.fixture(scope="module")
def undisturbed(data, tmp_path_factory):
    """Three epochs of six batches on each rank, which make three steps."""
    folder = tmp_path_factory.mktemp("undisturbed") / "run"
    return folder, on_two_processes(data, folder, "whole")


def indices_of(seen):
    return [index for indices, _ in seen for index in indices]


def order(data, epoch, seed=42):
    options = {"fields": "indices", "last_batch": "partial", "seed": seed}
    with feedline.Loader(TRAIN, data=data, **options) as loader:
        loader.set_epoch(epoch)
        return np.concatenate([indices for (indices,) in loader]).tolist()


def test_a_vit_on_two_processes_is_killed_and_sees_the_batches_of_an_undisturbed_run(
    data, undisturbed, tmp_path
):
    before = on_two_processes(data, tmp_path / "run", "killed", fatal_batch=11)
    (tmp_path / "run/checkpoint-6").mkdir()  # as if the kill had come while it saved
    after = on_two_processes(data, tmp_path / "run", "resumed")
    for whole, killed, resumed in zip(undisturbed[1], before, after, strict=True):
        assert len(whole["seen"]) == 18
        assert killed["seen"] == whole["seen"][:11]
        assert resumed["seen"] == whole["seen"][8:]  # from step 4, in the middle of epoch 1
        assert resumed["logits"] == whole["logits"]


def test_two_processes_count_each_sample_once(data, undisturbed, tmp_path):
    folder, ranks = undisturbed
    model = transformers.ViTForImageClassification.from_pretrained(folder / "checkpoint-9")
    with feedline.Loader(EVALUATE, data=data, batch_size=SAMPLES, framework="torch") as loader:
        ((images, labels),) = loader
    expected = model(images, labels=labels)
    for rank in ranks:
        assert rank["labels"] == labels.tolist()
        np.testing.assert_allclose(rank["logits"], expected.logits.detach(), atol=1e-5)
        assert rank["loss"] == pytest.approx(expected.loss.item(), abs=1e-5)


def test_a_rank_without_a_row_adds_nothing_to_the_step(data, undisturbed, tmp_path):
    """Rank 1 has no row in an epoch's last batch."""
    first, second = (rank["seen"][:6] for rank in undisturbed[1])
    assert sorted(indices_of(first + second[:5])) == list(range(SAMPLES))
    trainer = make_trainer(data, tmp_path, {"rank": 1, "world_size": 2})
    trainer.get_total_train_batch_size = lambda arguments: 8
    trainer.current_gradient_accumulation_steps = 1
    batches = list(trainer.get_train_dataloader())
    for batch, counts in ((batches[5], False), (batches[4], True)):
        assert bool(trainer.training_step(trainer.model, batch)) == counts
        assert any(weight.grad.any() for weight in trainer.model.parameters()) == counts


@pytest.mark.parametrize(
    ("arguments", "steps"),
    [
        ({"num_train_epochs": 3}, 4 + 7 + 11),
        ({"num_train_epochs": 3, "gradient_accumulation_steps": 3}, 4 + 3 + 4),
        ({"max_steps": 24}, 24),
    ],
)
def test_another_world_size_goes_on_at_the_very_sample(
    data, undisturbed, tmp_path, arguments, steps
):
    trainer = make_trainer(data, tmp_path, save_strategy="no", **arguments)
    assert trainer.train(str(undisturbed[0] / "checkpoint-4")).global_step == steps
    rest = order(data, 1)[16:] + order(data, 2)
    if "max_steps" in arguments:
        rest += order(data, 3)[:8]
    assert indices_of(trainer.model.seen) == rest


@pytest.mark.parametrize(
    ("arguments", "checkpoints"),
    [
        # Four steps make an epoch, and the last of them has two batches.
        ({"num_train_epochs": 2, "gradient_accumulation_steps": 3}, {3: 9, 4: 11, 5: 14, 8: 22}),
        ({"num_train_epochs": 2, "save_strategy": "epoch"}, {11: 11}),
        ({"max_steps": 13, "dataloader_drop_last": True}, {10: 10, 12: 12, 13: 13}),
    ],
)
def test_it_resumes_at_any_step(data, tmp_path, arguments, checkpoints):
    def trained(folder, checkpoint=None):
        loader = {"last_batch": None} if "dataloader_drop_last" in arguments else {}
        trainer = make_trainer(data, tmp_path / folder, loader, **arguments)
        trainer.train(checkpoint)
        return trainer.model

    whole = trained("whole")
    for step, batches in checkpoints.items():
        resumed = trained(str(step), str(tmp_path / f"whole/checkpoint-{step}"))
        assert resumed.seen == whole.seen[batches:]
        assert torch.equal(resumed.classifier.weight, whole.classifier.weight)


def test_it_follows_the_arguments_and_starts_each_training_afresh(data, tmp_path):
    arguments = {"per_device_train_batch_size": 6, "data_seed": 7, "save_strategy": "no"}
    trainer = make_trainer(data, tmp_path, max_steps=9, eval_strategy="no", **arguments)
    trainer.args.eval_strategy, trainer.args.eval_steps = "steps", 2
    trainer.eval_dataset = trainer.train_dataset  # which must not disturb the training
    trainer.train()
    trainer.train()
    assert indices_of(trainer.model.seen) == 2 * (order(data, 0, 7) + order(data, 1, 7)[:12])
    assert len(trainer.model.seen[0][0]) == 6
    assert sum("eval_loss" in entry for entry in trainer.state.log_history) >= 4


@pytest.mark.parametrize(
    ("loader", "arguments", "words"),
    [
        ({"seed": 1}, {}, "has seed=1, but the seed of TrainingArguments makes it 42"),
        ({"batch_size": 2}, {}, "batch_size=2, but the per_device_train_batch_size .* it 4"),
        ({}, {"dataloader_drop_last": True}, "last_batch='partial', but the dataloader_drop_last"),
        ({"rank": 0, "world_size": 2}, {}, "among 2 ranks, but the Trainer among 1"),
    ],
)
def test_a_disagreement_is_named(data, tmp_path, loader, arguments, words):
    with pytest.raises(feedline.Error, match=words):
        make_trainer(data, tmp_path, loader, **arguments).train()


def test_a_checkpoint_that_would_resume_elsewhere_is_refused(data, undisturbed, tmp_path):
    checkpoint = shutil.copytree(undisturbed[0] / "checkpoint-4", tmp_path / "checkpoint-4")
    with pytest.raises(feedline.Error, match=r"saved with the seed 42, but .* give 1"):
        make_trainer(data, tmp_path, seed=1).train(str(checkpoint))
    other = {"overrides": {"flip.p": 0.1}}
    with pytest.raises(feedline.Error, match=r"another recipe.*ignore_data_skip=True"):
        make_trainer(data, tmp_path, other).train(str(checkpoint))
    (checkpoint / "feedline_state.json").unlink()
    with pytest.raises(feedline.Error, match=r"has no loader's state.*ignore_data_skip=True"):
        make_trainer(data, tmp_path).train(str(checkpoint))
    trainer = make_trainer(data, tmp_path, ignore_data_skip=True, max_steps=6)
    trainer.train(str(checkpoint))
    assert indices_of(trainer.model.seen) == order(data, 0)[:8]


@pytest.mark.parametrize("policy", ["blank", "replace"])
def test_bad_samples_are_left_out_and_predictions_keep_the_datasets_order(data, tmp_path, policy):
    trainer = make_trainer(data, tmp_path)
    sound = trainer.predict(feedline.Loader(EVALUATE, data=data))
    damaged = shutil.copytree(data, tmp_path / "damaged")
    for index in (3, 20):
        sorted(damaged.glob("*/*"))[index].write_bytes(b"no image")
    content = EVALUATE | {
        "on_bad_sample": policy,
        "sampler": {"shuffle": True, "last_batch": "drop"},
    }
    with pytest.warns(UserWarning, match="2 of 41 samples are bad"):
        result = trainer.predict(feedline.Loader(content, data=damaged))
    good = [index for index in range(SAMPLES) if index not in (3, 20)]
    assert trainer.sample_indices.tolist() == good
    assert result.label_ids.tolist() == sound.label_ids[good].tolist()
    np.testing.assert_allclose(result.predictions, sound.predictions[good], atol=1e-5)


def test_metrics_by_batch_named_datasets_and_ordinary_ones(data, tmp_path):
    counts = []

    def count(result, compute_result):
        counts.append(len(result.label_ids))
        return {"samples": sum(counts)} if compute_result else None

    listed = [{"pixel_values": torch.zeros(3, 32, 32), "labels": 1}] * 3
    datasets = {"ours": feedline.Loader(EVALUATE, data=data), "listed": listed}
    options = {"eval_dataset": datasets, "compute_metrics": count}
    metrics = make_trainer(data, tmp_path, trainer=options, batch_eval_metrics=True).evaluate()
    assert (metrics["eval_ours_samples"], metrics["eval_listed_samples"]) == (SAMPLES, SAMPLES + 3)


def test_the_example_learns_on_two_processes(tmp_path):
    assert run("demo", "--draw", tmp_path / "shapes").returncode == 0
    statuses, outputs = launch(2, EXAMPLES / "train_huggingface.py", "shapes", cwd=tmp_path)
    assert statuses == [0, 0]
    correct = re.findall(r"'eval_correct': '?(\d+)'?, 'eval_samples': '?256", outputs[0])
    assert len(correct) == 12
    assert int(correct[-1]) > 128
