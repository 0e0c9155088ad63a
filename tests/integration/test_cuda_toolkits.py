"""Every kernel compiles without spills or local memory, with each toolkit, for each of its GPUs.

Each toolkit takes minutes. It comes from conda-forge, whichever nvcc is on
PATH, and is kept in the cache folder.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "feedline"
ARCHITECTURES = {
    "12.9": {70, 75, 80, 86, 89, 90, 100, 120},
    "13.0": {75, 80, 86, 89, 90, 100, 120},
}


def output(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    lines = done.stdout.splitlines()
    assert done.returncode == 0, "\n".join(each for each in lines if "ptxas info" not in each)
    return done.stdout


def install(version):
    prefix = CACHE / f"cuda-{version}"
    if not (prefix / "bin/nvcc").exists():
        if not shutil.which("micromamba"):
            pytest.skip("micromamba, which installs the toolkits, is not on PATH")
        channel = "--override-channels", "--channel", "conda-forge"
        packages = "cuda-nvcc-impl", "cuda-cudart-static", f"cuda-version={version}"
        output("micromamba", "create", "--yes", "--quiet", "--prefix", prefix, *channel, *packages)
    return prefix


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("version", ARCHITECTURES)
def test_no_kernel_spills(version, tmp_path):
    prefix = install(version)
    options = {
        "CMAKE_CUDA_COMPILER": prefix / "bin/nvcc",
        "CMAKE_PREFIX_PATH": next(prefix.glob("targets/*")),
        "CMAKE_CUDA_FLAGS": "--resource-usage",
        "FEEDLINE_CUDA": "ON",
        "FEEDLINE_CUDA_TUNED": "ON",
        "FEEDLINE_WERROR": "ON",
        "FEEDLINE_TESTS": "OFF",
    }
    defines = [f"-D{name}={value}" for name, value in options.items()]
    output("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", *defines)
    commands = json.loads((tmp_path / "compile_commands.json").read_text())
    sources = [each["command"] for each in commands if each["file"].endswith(".cu")]
    objects = [re.search(r" -o (\S+)", command)[1] for command in sources]
    assert len(objects) == len(list(ROOT.glob("kernels/cuda/*.cu")))

    log = output("ninja", "-C", tmp_path, "-k0", f"-j{len(os.sched_getaffinity(0))}", *objects)
    compiled = re.findall(r"Compiling entry function '(\w+)' for 'sm_(\d+)'", log)
    kernels = {name for name, _ in compiled}
    assert {int(number) for _, number in compiled} == ARCHITECTURES[version]
    assert len(set(compiled)) == len(kernels) * len(ARCHITECTURES[version])
    usage = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", log)
    assert len(usage) >= 3 * len(compiled)
    assert set(usage) == {"0"}
    print(f"CUDA {version}: {len(kernels)} kernels for {sorted(ARCHITECTURES[version])}, no spills")
