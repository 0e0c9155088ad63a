"""Daemons, and trainers in C (tests/cuda/trainer.c) that take their batches on a GPU."""

import json
import os
import subprocess

import pytest

from support import (
    ALL_FIELDS,
    BUILD,
    PROGRAM,
    recipe,
    run,
    save_recipe,
)

STAND_IN = BUILD / "tests/cuda"
ON_HOST = -1
SMALL = recipe({"random_resized_crop": 32}, "flip", "normalize", sampler={"shuffle": True})


class Trainer:
    def __init__(self, command, log_path, environment):
        self.log_path = log_path
        with log_path.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen(
                list(map(str, command)), **pipes, text=True, env={**os.environ, **environment}
            )

    def say(self, command):
        print(command, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, self.log_path.read_text()
        assert not answer.startswith("error"), answer
        return answer.strip()

    def take(self, count, how="next"):
        """The GPU that each batch was on."""
        return [int(self.say(how)) for _ in range(count)]

    def digests(self):
        return self.say("finish").split()

    def stats(self):
        return json.loads(self.say("stats"))

    def end(self):
        """Returns its notices. The exit status holds a sanitizer's verdict."""
        self.process.communicate(timeout=30)
        lines = self.log_path.read_text().splitlines()
        assert self.process.returncode == 0, "\n".join(lines)
        return [line for line in lines if line.startswith("notice: ")]


class Rig:
    """Starts daemons that serve one recipe as `cpu`, `cuda` and `trainer`, and their trainers."""

    def __init__(self, serve, folder, is_real):
        self._serve, self._folder, self.trainers = serve, folder, []
        self._program = PROGRAM if is_real else STAND_IN / "feedline-stand-in"
        self._trainer = STAND_IN / ("gpu_trainer" if is_real else "stand_in_trainer")
        library = "" if is_real else str(STAND_IN / "libfeedline_cuda_stand_in.so")
        self._environment = {"FEEDLINE_CUDA_LIBRARY": library}
        self.batch_size, self.prefetch, self.fields = 4, 3, ALL_FIELDS

    def daemon(self, content, data, *more, devices=("cpu", "trainer"), bind=None):
        if isinstance(content, dict):
            content = save_recipe(self._folder / "recipe.yaml", content)
        recipes = [(f"{d}={content}", "--data", data, "--set", f"device={d}") for d in devices]
        arguments = [argument for each in recipes for argument in each]
        return self._serve(*arguments, "--threads", 2, *more, program=self._program, bind=bind)

    def trainer(self, *daemons, name="trainer", gpu=0, **environment):
        command = [self._trainer, name, self.batch_size, self.prefetch, ",".join(self.fields)]
        command += [daemon.endpoint for daemon in daemons]
        log_path = self._folder / f"trainer-{len(self.trainers)}.log"
        self.trainers.append(Trainer(command, log_path, self._environment | environment))
        self.trainers[-1].say(f"use {gpu}")
        return self.trainers[-1]

    def expected(self, daemon, count):
        plain = self.trainer(daemon, name="cpu")
        assert plain.take(count) == count * [ON_HOST]
        digests = plain.digests()
        assert plain.end() == []
        return digests


@pytest.fixture
def rig(request, serve, tmp_path, monkeypatch):
    is_real = getattr(request, "param", "stand_in") == "real_gpu"
    if is_real and (why := run("check", "imagenet-eval", "--set", "device=cuda").stderr.strip()):
        pytest.skip(why)
    monkeypatch.setenv("FEEDLINE_INDEX_CACHE_SIZE", "0")  # so each recipe has its own first epoch
    made = Rig(serve, tmp_path, is_real)
    yield made
    for trainer in made.trainers:
        trainer.process.kill()
        trainer.process.wait()


@pytest.fixture
def daemon(rig, thumbnails):
    return rig.daemon(SMALL, thumbnails)
