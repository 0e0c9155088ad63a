"""Downloads that have not been read yet are part of --memory."""

import contextlib
import os

import numpy as np
import pytest
from PIL import Image

import servers
from remote_fixtures import run_epoch
from support import recipe

FILES = 32


def most_unfinished(requests):
    """The most files that have had their first request but not their last."""
    targets = [request.target for request in requests]
    return max(len(set(targets[:i]) & set(targets[i:])) for i in range(len(targets)))


def test_a_tight_budget_downloads_few_large_files_at_a_time(tmp_path, proxy_to):
    """Each file takes two rounds of requests, and the first has 1 MiB of the 8 that are allowed."""
    if not servers.NGINX:
        pytest.skip("nginx is not installed; scripts/test installs it")
    pixels = np.random.default_rng(0).integers(0, 256, (700, 700, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "0.ppm")
    for number in range(1, FILES):
        os.link(tmp_path / "0.ppm", tmp_path / f"{number}.ppm")
    (tmp_path / "list.txt").write_text("".join(f"{n}.ppm {n % 2}\n" for n in range(FILES)))
    content = recipe({"random_crop": 16}, batch={"size": FILES}, storage={"cache_size": 0})
    with contextlib.closing(servers.Nginx(tmp_path, tmp_path)) as nginx:
        web = proxy_to(nginx)
        web.delay = 0.02
        got = run_epoch(f"{web.url}/list.txt", content, memory="32M", prefetch=1)
    assert got == run_epoch(tmp_path / "list.txt", content)
    assert most_unfinished(web.requests) <= 12
