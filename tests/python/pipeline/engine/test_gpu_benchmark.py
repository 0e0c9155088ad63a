"""The GPU benchmark has no GPU to run on in CI, so this keeps it from rotting."""

import subprocess
import sys

from support import BUILD, ROOT


def test_a_rehearsal_reaches_every_row_and_prints_no_figure():
    command = [sys.executable, ROOT / "tests/bench/gpu.py", "--rehearse", "--build", BUILD]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    cells = {line[:28].strip(): line[28:].split() for line in lines.splitlines()}
    for name in "decode JPEG", "mixup", "resize, warp and pack", "operator warp bilinear":
        assert cells[name] == 3 * ["-"]
    assert cells["Huffman"] == 2 * ["-"]
    assert cells["1"] == cells["constant batch"] == cells["packets"] == 4 * ["-"]
    assert lines.count("not judged") == 3
