"""The guides' pages that need heavy libraries or servers. tests/python/docs runs the others."""

import contextlib
from pathlib import Path

import pytest
from ray_cluster import only_loopback

import conftest
import remote_fixtures as shared
from docs.guides import pages_with, run_blocks, write_data

runtime_dir, isolated = conftest.runtime_dir, shared._isolated
site, minio, proxy_to, s3 = shared.site, shared.minio, shared.proxy_to, shared.s3


@pytest.mark.timeout(600)
@pytest.mark.parametrize("page", pages_with(mark="integration"), ids=lambda page: page.stem)
def test_the_code_runs(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    write_data(page)
    if Path("my-bucket").exists():
        request.getfixturevalue("s3")
        request.getfixturevalue("minio").upload(Path("my-bucket"), "my-bucket")
    with only_loopback() if "torchrun" in page.read_text() else contextlib.nullcontext():
        run_blocks(page, integration=True)
