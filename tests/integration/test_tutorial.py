"""The tutorial notebook, in a real Jupyter kernel."""

import base64
import io
import re

import nbformat
import pytest
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from PIL import Image

import conftest
from support import ROOT, child_environment

runtime_dir = conftest.runtime_dir  # the fixture of tests/python
TUTORIAL = ROOT / "clients/examples/tutorial.ipynb"


def test_the_tutorial_is_stored_without_outputs():
    notebook = nbformat.read(TUTORIAL, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.timeout(600)
def test_the_tutorial_runs_and_shows_its_sheets(runtime_dir, tmp_path, monkeypatch):
    # With no kernel of the user's in sight, "python3" is this very Python.
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    kernel = AsyncKernelManager(kernel_name="python3", transport="ipc", ip=f"{runtime_dir}/kernel")
    notebook = nbformat.read(TUTORIAL, 4)
    client = NotebookClient(notebook, km=kernel, timeout=120, startup_timeout=120)
    client.execute(cwd=str(tmp_path), env=child_environment(), cleanup_kc=True)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}) for output in outputs]
    sheets = [
        Image.open(io.BytesIO(base64.b64decode(s["image/png"]))) for s in shown if "image/png" in s
    ]
    cell_counts = [(sheet.width // (256 + 8), sheet.height // (256 + 24)) for sheet in sheets]
    assert cell_counts[:3] == [(4, 3), (5, 2), (3, 3)]
    assert len(sheets) == 4
    text = "\n".join(o.get("text") or o["data"]["text/plain"] for o in outputs)
    assert re.search(r"<feedline.Loader .* 256 samples in \d classes .* batches of 32 ", text)
    assert "((32, 3, 128, 128)" in text
    assert "256 samples in 8 batches" in text
    assert "recipe: stages[2].resize.size: " in text
    assert "threads=4" in text
    assert "Warning" not in text
