"""The programs of clients/examples, run as a user would."""

import contextlib
import csv
import re
import shutil
import socket
import subprocess
import sys

import psutil
import pytest
import torch

import conftest
import feedline
from painted_objects import write_painted
from shapes import EVALUATE, TRAIN, make_model
from support import ROOT, child_environment, run

runtime_dir = conftest.runtime_dir  # the fixture of tests/python
EXAMPLES = ROOT / "clients/examples"
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """241 pictures, so that validation on two processes ends in an uneven step."""
    folder = tmp_path_factory.mktemp("examples") / "shapes"
    assert run("demo", "--draw", folder).returncode == 0
    for path in sorted(folder.glob("*/*"))[::17][:15]:
        path.unlink()
    return folder


def start(*arguments, cwd):
    variables = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    environment = child_environment(**variables, ACCELERATE_USE_CPU="1", CUDA_VISIBLE_DEVICES="")
    command = [sys.executable, "-u", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, cwd=cwd)


def finish(job):
    output = job.communicate()[0]
    assert job.returncode == 0, output
    return output


def test_fine_tuning_from_a_csv_writes_predictions_by_file_name(shapes, tmp_path):
    truth, rows = {}, [("id", "breed")]
    for name in ("train", "test"):
        (tmp_path / name).mkdir()
    for number, path in enumerate(sorted(shapes.glob("*/*"), key=lambda path: path.name)):
        copy = f"{'test' if number >= 200 else 'train'}/{number:06}.jpg"
        shutil.copy(path, tmp_path / copy)
        if number >= 200:
            truth[copy] = path.parent.name
        else:
            rows.append((f"{number:06}", path.parent.name))
    (tmp_path / "test/broken.jpg").write_text("not a picture")
    with (tmp_path / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)

    job = start(EXAMPLES / "fine_tune.py", "labels.csv", "train", "test", cwd=tmp_path)
    assert int(re.search(r"epoch 2: (\d+) of 40 held out", finish(job))[1]) >= 28
    with (tmp_path / "predictions.csv").open() as file:
        guesses = {row["file"]: row["class"] for row in csv.DictReader(file)}
    assert guesses.pop("test/broken.jpg") == ""
    assert guesses.keys() == truth.keys()
    assert sum(guesses[name] == truth[name] for name in truth) >= 28


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Lightning:
    @staticmethod
    def start(data, folder):
        return start(EXAMPLES / "train_lightning.py", data, "--devices=2", "--epochs=3", cwd=folder)

    @staticmethod
    def weights(folder):
        state = torch.load(folder / "run/last.ckpt")["state_dict"]
        return {name.removeprefix("network."): value for name, value in state.items()}


class Accelerate:
    @staticmethod
    def start(data, folder):
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        script = [EXAMPLES / "train_accelerate.py", data, "--epochs=3"]
        return start(*launcher, f"--master-port={free_port()}", *script, cwd=folder)

    @staticmethod
    def weights(folder):
        from safetensors.torch import load_file

        return load_file(max(folder.glob("run/step-*")) / "model.safetensors")


def crash_at(job, step):
    """Kill every process of the job once it reaches the step. Gives what it printed until then."""
    lines = []
    with job:
        while not lines or not lines[-1].startswith(f"step {step} "):
            lines.append(job.stdout.readline())
            assert lines[-1], "".join(lines)
        leader = psutil.Process(job.pid)
        for process in [leader, *leader.children()]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    return "".join(lines)


def steps_of(output):
    return [(int(step), at) for step, at in re.findall(r"step (\d+) at (\S+):", output)]


def count_correct(weights, data):
    model = make_model(4)
    model.load_state_dict(weights)
    with feedline.Loader(EVALUATE, data=data, framework="torch") as loader:
        return sum(int((model(images).argmax(1) == labels).sum()) for images, labels in loader)


@pytest.mark.parametrize("framework", [Lightning, Accelerate])
def test_two_processes_resume_mid_epoch(framework, shapes, tmp_path):
    """An epoch has 15 steps of 16 samples, and every fifth step saves a checkpoint."""
    before = steps_of(crash_at(framework.start(shapes, tmp_path), 21))
    output = finish(framework.start(shapes, tmp_path))
    after = steps_of(output)
    assert min(after)[0] == 20
    trained = sorted([(step, at) for step, at in before if step < 20] + after)
    assert [step for step, _ in trained] == sorted(2 * list(range(45)))

    with feedline.Loader(TRAIN, data=shapes, fields="indices") as loader:
        for epoch in range(3):
            got = [i for _, at in trained[30 * epoch :][:30] for i in loader.batch(at)[0]]
            assert sorted(got) == sorted(i for (indices,) in loader for i in indices)
            assert len(set(got)) == 240
    alone = count_correct(framework.weights(tmp_path), shapes)
    assert f"epoch 2: {alone} of 241 are right" in output


@pytest.mark.parametrize("name", ["train_jax.py", "train_paddle.py", "own_transform.py"])
def test_it_learns(name, shapes, tmp_path):
    output = finish(start(EXAMPLES / name, shapes, cwd=tmp_path))
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", output)]
    assert losses[-1] < losses[0] / 2
    if name == "own_transform.py":
        assert re.search(r"summed to (\d+); replayed, to \1\n", output)


def test_a_model_of_13_bands_tells_classes_apart_that_differ_only_in_the_infrared(tmp_path):
    output = finish(start(EXAMPLES / "segment_bands.py", "tiles", cwd=tmp_path))
    scores = dict(re.findall(r"IoU of (\w+) on held-out tiles: ([\d.]+)", output))
    assert scores.keys() == {"water", "soil", "crops", "forest"}
    assert min(map(float, scores.values())) > 0.8


@pytest.mark.parametrize("library", ["torchvision", "huggingface", "ultralytics"])
def test_a_detector_trains_on_drawn_shapes_and_on_a_users_data(library, tmp_path, monkeypatch):
    """test_detectors.py shows that the loss falls."""
    monkeypatch.setenv("YOLO_OFFLINE", "1")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    for data in ([], [write_painted(tmp_path).path]):
        job = start(EXAMPLES / f"detect_{library}.py", *data, "--steps=3", cwd=tmp_path)
        assert re.findall(r"step (\d): loss \d+\.\d+\n", finish(job)) == ["0", "1", "2"]
