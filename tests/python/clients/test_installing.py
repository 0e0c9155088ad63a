"""What a build says of missing packages, and the man page and completion that it installs."""

import gzip
import os
import re
import subprocess

import pytest

from support import BUILD, PROGRAM, ROOT, run

COMPLETE = """
    source "$1"; shift
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    _feedline "$1" "${@: -1}" "${@: -2:1}"
    echo "${COMPREPLY[@]}"
"""


@pytest.fixture(scope="module")
def flags():
    """The long flags of each command."""
    commands = re.findall(r"^  (\w+)", run("--help").stdout, re.MULTILINE)
    assert {"demo", "serve", "keygen"} <= set(commands)
    pattern = re.compile(r"^  (?:-\w, )?(--\S+)", re.MULTILINE)
    return {name: pattern.findall(run(name, "--help").stdout) for name in commands}


def complete(*words):
    script = ROOT / "clients/package/completion/feedline.bash"
    command = ["bash", "-c", COMPLETE, "bash", script, PROGRAM, *words]
    return subprocess.check_output(command, text=True, timeout=60).split()


def test_the_man_page_has_every_flag_under_its_command(flags):
    page = gzip.decompress((BUILD / "clients/package/feedline.1.gz").read_bytes()).decode()
    sections = page.replace("\\&", "").replace("\\-", "-").split('.SS "feedline ')[1:]
    described = {s.split()[0]: re.findall(r"\.TP\n\\fB(?:-\w, )?(--[\w-]+)", s) for s in sections}
    assert {name: [*found, "--help"] for name, found in described.items()} == flags
    assert "--log-every S\\fR\nseconds between lines" in "".join(sections)


def test_bash_completes_commands_and_their_flags(flags):
    assert complete("") == ["--help", "--version", *flags]
    assert {name: complete(name, "--") for name in flags} == flags
    assert complete("serve", "cifar10-eval", "--in") == ["--insecure"]
    assert complete("nonsense", "--") == []


def test_bash_completes_presets_only_where_a_recipe_may_stand():
    presets = ["cifar10-eval", "cifar10-train"]
    assert complete("check", "cif") == complete("check", "--files", "cif") == presets
    assert complete("check", "--data", "cif") == complete("preview", "-o", "cif") == []
    assert complete("keygen", "cif") == []


def test_a_build_names_all_the_packages_that_it_lacks(tmp_path):
    nothing = {**os.environ, "PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    no_headers = (f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY")
    command = ["cmake", "-S", ROOT, "-B", tmp_path / "build", *no_headers]
    done = subprocess.run(command, env=nothing, capture_output=True, text=True, timeout=120)
    needed = [
        name for name in (ROOT / "scripts/packages.txt").read_text().split() if "-dev" in name
    ]
    assert done.returncode != 0
    assert sorted(re.search(r"apt-get install (.*)", done.stderr)[1].split()) == needed


def test_a_build_takes_a_relative_include_folder_from_the_prefix(tmp_path):
    """Debian 13's msgpack-c.pc has one."""
    (tmp_path / "headers").mkdir()
    (tmp_path / "msgpack-c.pc").write_text(
        f"prefix={tmp_path}\nName: msgpack\nDescription: test\nVersion: 6.0.1\nCflags: -Iheaders\n"
    )
    options = ("-DFEEDLINE_CUDA=OFF", "-DFEEDLINE_TESTS=OFF")
    command = ["cmake", "-S", ROOT, "-B", tmp_path / "build", *options]
    variables = {**os.environ, "PKG_CONFIG_PATH": str(tmp_path)}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert f" {tmp_path}/headers " in (tmp_path / "build/compile_commands.json").read_text()
