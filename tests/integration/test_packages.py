"""The wheel, the .deb and pip's own build, made from a copy of the checkout and used outside it."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import conftest
import feedline
from support import ROOT, digest, picture

pytestmark = pytest.mark.timeout(1800)  # each builds Feedline
runtime_dir = conftest.runtime_dir

WITHOUT_CUDA = "-DFEEDLINE_CUDA=OFF"
COLOURS = {"blue": (0, 0, 255), "green": (0, 255, 0), "red": (255, 0, 0)}
PER_CLASS = 32
# The manylinux standard takes these for granted.
BASE_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z))\.so.*")

# Softmax regression on the mean of each channel.
TRAINER = """
import hashlib, json, sys
import feedline, numpy as np

loader = feedline.Loader("imagenet-train", data=sys.argv[1], batch_size=16)
weights, losses, digests = np.zeros((3, len(loader.classes))), [], []
for epoch in range(4):
    for images, labels in loader:
        digests.append(hashlib.sha256(images.tobytes() + labels.tobytes()).hexdigest())
        features, wanted = images.mean((2, 3)), np.eye(len(loader.classes))[labels]
        odds = np.exp(features @ weights)
        odds /= odds.sum(1, keepdims=True)
        losses.append(-np.log(odds[wanted == 1]).mean())
        weights -= features.T @ (odds - wanted) / len(labels)
print(json.dumps({"package": feedline.__file__, "losses": losses, "first": digests[0]}))
"""

CMAKE_USER = f"""
cmake_minimum_required(VERSION 3.22)
project(user C)
find_package(feedline {feedline.__version__} REQUIRED)
add_executable(count_labels {ROOT}/clients/examples/count_labels.c)
target_link_libraries(count_labels feedline::feedline)
"""


def output(*command, cwd=None, **variables):
    environment = {**os.environ, "PYTHONPATH": "", **variables}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Each class has a tint, and every format that needs a library of its own is there."""
    folder, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (folder / name).mkdir()
        for index in range(PER_CLASS):
            tinted = Image.blend(picture(rng, 90, 120), Image.new("RGB", (120, 90), colour), 0.4)
            tinted.save(folder / name / f"{index}.{('jpg', 'png', 'webp', 'bmp')[index % 4]}")
    return folder


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository whose one commit is the checkout as it stands."""
    folder = tmp_path_factory.mktemp("clone")
    listed = output("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).exists(), listed.splitlines()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    output("git", "init", cwd=folder)
    output("git", "add", ".", cwd=folder)
    output("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All", cwd=folder)
    return folder


def package(clone, kind, pattern):
    output(clone / "scripts/package", kind, WITHOUT_CUDA)
    [path] = clone.glob(f"dist/{pattern}")
    return path


@pytest.fixture(scope="module")
def wheel(clone):
    return package(clone, "wheel", f"feedline-{feedline.__version__}-py3-none-manylinux_*.whl")


@pytest.fixture(scope="module")
def deb(clone):
    return package(clone, "deb", f"feedline_{feedline.__version__}_*.deb")


@pytest.fixture(scope="module")
def system(deb, tmp_path_factory):
    """Stands for the root folder of a machine that has the .deb."""
    folder = tmp_path_factory.mktemp("system")
    output("dpkg-deb", "--extract", deb, folder)
    return folder


def check_training(requirement, pictures, folder):
    output("python3", "-m", "venv", folder / "venv")
    programs = folder / "venv/bin"
    output(programs / "pip", "install", requirement, CMAKE_ARGS=WITHOUT_CUDA)
    bare = {"cwd": folder, "PATH": str(programs)}
    assert output("feedline", "--version", **bare) == f"feedline {feedline.__version__}\n"
    result = json.loads(output("python", "-c", TRAINER, pictures, **bare))
    assert Path(result["package"]).is_relative_to(folder)
    assert result["losses"][-1] < result["losses"][0] / 5
    with feedline.Loader("imagenet-train", data=pictures, batch_size=16) as loader:
        assert result["first"] == digest(next(iter(loader)))


def test_the_wheel_trains(wheel, pictures, tmp_path):
    check_training(wheel, pictures, tmp_path)


def test_pip_builds_from_git_and_that_trains(clone, pictures, tmp_path):
    check_training(f"git+file://{clone}", pictures, tmp_path)


@pytest.mark.parametrize("name", ["feedline", "libfeedline.so"])
def test_the_wheel_holds_the_libraries_that_it_needs(wheel, name, tmp_path):
    shutil.unpack_archive(wheel, tmp_path, "zip")
    found = dict(re.findall(r"(\S+) => (.*)", output("ldd", tmp_path / "feedline" / name)))
    outside = [library for library, path in found.items() if not path.startswith(str(tmp_path))]
    assert any(library.startswith("libzmq") for library in found)
    assert [library for library in outside if not BASE_LIBRARY.fullmatch(library)] == []


def package_of(copy):
    """Auditwheel's own list is no help here: it misses what dpkg knows under /lib."""
    original = re.sub(r"-[0-9a-f]{8}(?=\.)", "", copy.name)
    return output("dpkg-query", "--search", f"*/{original}").split(":")[0]


def test_the_wheel_has_a_notice_for_all_that_it_holds(wheel):
    with zipfile.ZipFile(wheel) as archive:
        about = zipfile.Path(archive, f"feedline-{feedline.__version__}.dist-info/")
        held = set(map(package_of, zipfile.Path(archive, "feedline.libs/").iterdir()))
        notices = (about / "licenses/NOTICES").read_text("utf-8")
        assert (about / "licenses/LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    compiled_in = {"libarchive-dev", "librandom123-dev", "libstb-dev"}
    assert set(re.findall(r"^(\S+): apt-get source", notices, re.MULTILINE)) == held | compiled_in
    assert not any(name.startswith("libicu") for name in held)
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices


def check_counting(program, system, pictures):
    [library] = system.glob("usr/lib/**/libfeedline.so.0")
    paths = {"PATH": str(system / "usr/bin"), "LD_LIBRARY_PATH": str(library.parent)}
    counts = output(program, "imagenet-eval", pictures, **paths)
    assert counts.splitlines() == [f"{PER_CLASS} {name}" for name in COLOURS]


def test_c_builds_against_the_deb_with_pkg_config(system, pictures, tmp_path):
    [description] = system.glob("usr/lib/**/pkgconfig/feedline.pc")
    only_ours = {"PKG_CONFIG_LIBDIR": description.parent}
    flags = output("pkg-config", "--cflags", "--libs", "feedline", **only_ours).split()
    output("cc", ROOT / "clients/examples/count_labels.c", *flags, "-o", tmp_path / "count_labels")
    check_counting(tmp_path / "count_labels", system, pictures)


def test_c_builds_against_the_deb_with_cmake(system, pictures, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_USER)
    output("cmake", "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={system}/usr")
    output("cmake", "--build", tmp_path)
    check_counting(tmp_path / "count_labels", system, pictures)


def test_the_deb_has_its_dependencies_and_its_other_parts(deb, system):
    depends = output("dpkg-deb", "--field", deb, "Depends")
    for library in ("libc6", "libzmq", "libjpeg", "libarchive", "libyaml"):
        assert library in depends
    for name in (
        "etc/default/feedline",
        "lib/systemd/system/feedline.service",
        "usr/share/bash-completion/completions/feedline",
        "usr/share/man/man1/feedline.1.gz",
    ):
        assert (system / name).stat().st_size > 0
    assert "Random123" in (system / "usr/share/doc/feedline/copyright").read_text()
