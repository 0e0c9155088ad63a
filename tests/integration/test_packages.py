"""The wheel, the .deb, pip's build and the demo, each made from a copy of the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import conftest
import feedline
from support import PACKAGE, ROOT, picture

pytestmark = pytest.mark.timeout(1800)  # each builds Feedline
runtime_dir = conftest.runtime_dir

WITHOUT_CUDA = "-DFEEDLINE_CUDA=OFF"
COLOURS = {"blue": (0, 0, 255), "green": (0, 255, 0), "red": (255, 0, 0)}
PER_CLASS = 32
TINY_MODELS = Path(__file__).with_name("tiny_models.py")
# The manylinux standard takes these for granted.
BASE_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z))\.so.*")
# The versions of the C and C++ runtimes that glibc 2.28 and GCC 5 provide.
RUNTIMES = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 21), "CXXABI": (1, 3, 9), "GCC": (4, 8, 0)}

# Asks for GPU 0 as to_device would, since the wheel's environment has no framework.
GPU_TRAINER = """
import sys, feedline

loader = feedline.Loader("imagenet-train", data=sys.argv[1], batch_size=16,
                         overrides={"device": "trainer"})
print("libfeedline_cuda" in open("/proc/self/maps").read())
loader._connection.use_gpu(0)
print(len(list(loader)))
print(feedline._library.loader_gpu_notice(loader._connection.handle).decode())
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
            endings = ("jpg", "png", "webp", "bmp", "gif", "avif", "tif")
            tinted.save(folder / name / f"{index}.{endings[index % len(endings)]}")
    return folder


@pytest.fixture(scope="module")
def parquet(pictures, tmp_path_factory):
    """The same pictures, inside a table."""
    paths, path = sorted(pictures.glob("*/*")), tmp_path_factory.mktemp("table") / "train.parquet"
    images, labels = [each.read_bytes() for each in paths], [each.parent.name for each in paths]
    pq.write_table(pa.table({"image": images, "label": labels}), path)
    return path


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    """Each picture is gray, with one rectangle in the colour of its class."""
    folder, rng = tmp_path_factory.mktemp("coco"), np.random.default_rng(0)
    categories = [{"id": number, "name": name} for number, name in enumerate(COLOURS, 1)]
    content = {"images": [], "annotations": [], "categories": categories}
    for index, category in enumerate(categories * PER_CLASS):
        x, y, width, height = rng.integers([0, 0, 30, 30], [60, 40, 60, 50]).tolist()
        image = Image.new("RGB", (120, 90), "gray")
        image.paste(COLOURS[category["name"]], (x, y, x + width, y + height))
        image.save(folder / f"{index}.jpg")
        content["images"].append({"id": index, "file_name": f"{index}.jpg"})
        box = {"bbox": [x, y, width, height], "category_id": category["id"]}
        content["annotations"].append({"id": index, "image_id": index, **box})
    (folder / "instances.json").write_text(json.dumps(content))
    return folder / "instances.json"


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


def package(clone, kind, pattern, *options):
    output(clone / "scripts/package", kind, *options)
    [path] = clone.glob(f"dist/{pattern}")
    return path


@pytest.fixture(scope="module")
def wheel(clone):
    """As it is released, but for one kind of GPU, which is quicker to build."""
    if not shutil.which("micromamba"):
        pytest.skip("the wheel is built with micromamba, which is not on PATH")
    name = f"feedline-{feedline.__version__}-py3-none-manylinux_2_28_x86_64.whl"
    return package(clone, "wheel", name, "-DCMAKE_CUDA_ARCHITECTURES=90-real")


@pytest.fixture(scope="module")
def unpacked(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    shutil.unpack_archive(wheel, folder, "zip")
    return folder


@pytest.fixture(scope="module")
def deb(clone):
    return package(clone, "deb", f"feedline_{feedline.__version__}_*.deb", WITHOUT_CUDA)


@pytest.fixture(scope="module")
def system(deb, tmp_path_factory):
    """Stands for the root folder of a machine that has the .deb."""
    folder = tmp_path_factory.mktemp("system")
    output("dpkg-deb", "--extract", deb, folder)
    return folder


def check_training(url, parquet, coco, folder, python="python3"):
    """Installs in a new environment, where both models must learn from the checkout's batches."""
    output(python, "-m", "venv", folder / "venv")
    programs = folder / "venv/bin"
    output(programs / "pip", "install", f"feedline[tables] @ {url}", CMAKE_ARGS=WITHOUT_CUDA)
    bare = {"cwd": folder, "PATH": str(programs)}
    assert output("feedline", "--version", **bare) == f"feedline {feedline.__version__}\n"
    arguments = (shutil.copy(TINY_MODELS, folder), parquet, coco)
    installed = json.loads(output("python", *arguments, **bare))
    checkout = json.loads(output(sys.executable, *arguments, PYTHONPATH=str(PACKAGE.parent)))
    assert Path(installed["package"]).is_relative_to(folder)
    for model in ("classifier", "detector"):
        steps, expected = installed["steps"][model], checkout["steps"][model]
        losses = np.array([step["losses"] for step in steps])
        assert (losses[-4:].mean(0) < losses[0] / 10).all(), model
        assert [step["digest"] for step in steps] == [step["digest"] for step in expected]


def test_the_wheel_trains_a_classifier_and_a_detector(wheel, parquet, coco, tmp_path):
    check_training(wheel.as_uri(), parquet, coco, tmp_path)


def test_the_wheel_opens_its_cuda_library_on_demand_and_goes_on_without_a_gpu(unpacked, pictures):
    (unpacked / "feedline/feedline").chmod(0o755)  # unpacking drops the mode
    variables = {"PYTHONPATH": str(unpacked), "CUDA_VISIBLE_DEVICES": ""}
    printed = output(sys.executable, "-c", GPU_TRAINER, pictures, **variables)
    was_loaded, batches, notice = printed.splitlines()
    assert (was_loaded, int(batches)) == ("False", len(COLOURS) * PER_CLASS // 16)
    assert re.search(r"as GPU 0 cannot: .*CUDA error (35|100)", notice)  # no driver, or no device


def test_the_wheels_cuda_library_needs_no_toolkit(unpacked):
    found = dict(
        re.findall(r"(\S+) => (.*)", output("ldd", unpacked / "feedline/libfeedline_cuda.so"))
    )
    outside = [library for library, path in found.items() if not path.startswith(str(unpacked))]
    assert "libc.so.6" in outside
    assert [library for library in outside if not BASE_LIBRARY.fullmatch(library)] == []
    assert [library for library in found if library.startswith("libcud")] == []


def test_the_wheels_command_reads_parquet_once_the_extra_is_installed(wheel, parquet, tmp_path):
    output("python3", "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    check = [programs / "feedline", "check", "imagenet-eval", "--data", parquet]
    output(programs / "pip", "install", wheel)
    assert "feedline[tables]" in subprocess.run(check, capture_output=True, text=True).stderr
    output(programs / "pip", "install", f"{wheel}[tables]")
    assert f"{len(COLOURS) * PER_CLASS} samples" in output(*check, "--files")


def test_the_wheel_trains_under_the_oldest_python_of_conda_forge(wheel, parquet, coco, tmp_path):
    channel = ("--override-channels", "--channel", "conda-forge")
    output("micromamba", "create", "--yes", "--prefix", tmp_path / "conda", *channel, "python=3.10")
    check_training(wheel.as_uri(), parquet, coco, tmp_path, tmp_path / "conda/bin/python")


def test_the_demo_runs_on_a_new_debian_13(clone, pictures):
    script = clone / "tests/integration/on-new-debian"
    command = [script, "trixie", "scripts/demo /pictures", pictures]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Debian GNU/Linux 13" in done.stdout
    assert re.search(r"^[1-9][\d,]* images/s", done.stdout, re.MULTILINE)
    assert re.findall(r"Linking \w+ (?:executable|shared library) (\S+)", done.stdout) == [
        "feedline"
    ]


def test_pip_builds_from_git_and_that_trains_both_models(clone, parquet, coco, tmp_path):
    # After "feedline[tables] @", older versions of pip refuse a URL without a host.
    check_training(f"git+file://localhost{clone}", parquet, coco, tmp_path)


@pytest.mark.parametrize("name", ["feedline", "libfeedline.so"])
def test_the_wheel_holds_the_libraries_that_it_needs(unpacked, name):
    found = dict(re.findall(r"(\S+) => (.*)", output("ldd", unpacked / "feedline" / name)))
    outside = [library for library, path in found.items() if not path.startswith(str(unpacked))]
    assert any(library.startswith("libzmq") for library in found)
    assert [library for library in outside if not BASE_LIBRARY.fullmatch(library)] == []


def test_the_wheel_needs_no_recent_runtime(unpacked):
    files = [unpacked / "feedline/feedline", *unpacked.rglob("*.so*")]
    needs = re.findall(r"Name: ([A-Z]+)_([\d.]+) +Flags", output("readelf", "-VW", *files))
    for runtime, newest in RUNTIMES.items():
        versions = [tuple(map(int, number.split("."))) for name, number in needs if name == runtime]
        assert max(versions) <= newest, runtime


def test_the_wheel_has_a_notice_for_all_that_it_holds(unpacked, clone):
    [licences] = unpacked.glob("*.dist-info/licenses")
    assert (licences / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    notices = (licences / "NOTICES").read_text("utf-8")
    from_debian = set(re.findall(r"^(\S+): apt-get source", notices, re.MULTILINE))
    assert from_debian == {"libcsv3", "librandom123-dev"}

    held = {re.sub(r"-[0-9a-f]{8}\.", ".", copy.name) for copy in unpacked.glob("feedline.libs/*")}
    held = {name for name in held if not name.startswith(("libcsv", "libav1stubs"))}
    held |= {"libarchive.a", "libexpat.a", "libcudart_static.a"}
    assert not any(name.startswith(("libicu", "liblzo")) for name in held)  # huge, and GPL
    assert not any(name.startswith(("libaom", "librav1e", "libSvt")) for name in held)  # encoders
    for path in clone.glob("build-package/toolchain/conda-meta/*.json"):
        record = json.loads(path.read_text())
        if f"\n{record['name']}: conda-forge::" in notices:
            held -= {Path(file).name for file in record["files"]}
    assert held == set()
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices
    assert "NVIDIA Corporation" in notices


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
    for library in ("libc6", "libzmq", "libjpeg", "libarchive", "libyaml", "libcurl"):
        assert library in depends
    for name in (
        "etc/default/feedline",
        "lib/systemd/system/feedline.service",
        "usr/share/bash-completion/completions/feedline",
        "usr/share/man/man1/feedline.1.gz",
    ):
        assert (system / name).stat().st_size > 0
    assert "Random123" in (system / "usr/share/doc/feedline/copyright").read_text()
