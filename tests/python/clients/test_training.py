"""The training example, on two ranks, with and without a crash."""

import contextlib
import os
import re
import subprocess
import sys

import psutil
import torch

from support import ROOT, child_environment, run, wait_until


def start(data, checkpoint):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launcher += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    launcher += ["--local-addr", "127.0.0.1"]
    script = [ROOT / "clients/examples/train.py", data, "--checkpoint", checkpoint]
    environment = child_environment(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    return subprocess.Popen(launcher + script, stdout=subprocess.PIPE, text=True, env=environment)


def train(data, checkpoint):
    with start(data, checkpoint) as job:
        output = job.stdout.read()
    assert job.returncode == 0
    return output, torch.load(checkpoint)["model"]


def crash_mid_epoch(data, checkpoint):
    with start(data, checkpoint) as job:
        assert any(line.startswith("epoch 1:") for line in job.stdout)
        ranks = psutil.Process(job.pid).children()
        wait_until(lambda: stop_if_mid_epoch(ranks, checkpoint), seconds=60)
        job.kill()
        for rank in ranks:
            with contextlib.suppress(psutil.NoSuchProcess):
                rank.kill()


def stop_if_mid_epoch(ranks, checkpoint):
    for rank in ranks:
        rank.suspend()
    if 0 < torch.load(checkpoint)["loader"]["position"] < 256:
        return True
    for rank in ranks:
        rank.resume()
    return False


def test_it_learns_and_a_crash_changes_no_weight(tmp_path, runtime_dir):
    data = tmp_path / "shapes"
    assert run("demo", "--draw", data).returncode == 0
    output, expected = train(data, tmp_path / "quiet.pt")
    assert float(re.search(r"accuracy ([\d.]+) on 256 images", output)[1]) > 0.9

    crash_mid_epoch(data, tmp_path / "crashed.pt")
    wait_until(lambda: not os.listdir(runtime_dir))
    output, weights = train(data, tmp_path / "crashed.pt")
    assert re.match(r"resuming epoch \d+ at position [1-9]", output)
    assert weights.keys() == expected.keys()
    assert all(torch.equal(weights[name], expected[name]) for name in expected)
