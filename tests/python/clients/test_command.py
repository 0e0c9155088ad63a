import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import feedline
from support import BUILD, ROOT, recipe, run, save_recipe

PRESETS = sorted(path.stem for path in (ROOT / "configs").glob("*.yaml"))


def test_version_is_the_same_everywhere():
    assert run("--version").stdout == f"feedline {feedline.__version__}\n"
    assert f'version = "{feedline.__version__}"' in (ROOT / "pyproject.toml").read_text()


def test_every_command_has_help_and_is_documented():
    commands = re.findall(r"^  (\w+) ", run("--help").stdout, re.MULTILINE)
    assert {"serve", "check", "explain", "bench", "stages", "presets", "demo"} <= set(commands)
    manual = (ROOT / "docs/reference/commands.md").read_text()
    for command in commands:
        assert run(command, "--help").stdout.startswith(f"Usage: feedline {command}")
        assert f"`{command} " in manual


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["serv"], "did you mean 'serve'?"),
        (["serve"], "usage is `feedline serve"),
        (["serve", "imagenet-eval"], "names no dataset"),
        (["serve", "imagenet-eval", "--treads", "2"], "did you mean 'threads'?"),
        (["serve", "imagenet-eval", "--threads", "0"], "from 1 to 1024, not '0'"),
        (["serve", "imagenet-eval", "--threads"], "--threads needs a value"),
        (["serve", "imagenet-eval", "--memory", "lots"], "such as 512M"),
        (["serve", "imagenet-eval", "--bind", "5555"], "not local, ipc://PATH or tcp://HOST:PORT"),
        (["serve", "imagenet-eval", "imagenet-eval"], "write NAME=RECIPE"),
        (["check", "imagenet_train"], "did you mean 'imagenet-train'?"),
        (["check", "imagenet-eval", "--data", "/no/such/folder"], "/no/such/folder"),
        (["stages", "flop"], "did you mean 'flip'?"),
        (["presets", "imagenet-evl"], "did you mean 'imagenet-eval'?"),
    ],
)
def test_a_wrong_command_line_exits_with_2(arguments, words):
    done = run(*arguments)
    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.parametrize("command", ["check", "serve", "explain", "bench"])
def test_a_bad_recipe_gets_its_line_and_a_suggestion(tmp_path, tree, command):
    path = tmp_path / "typo.yaml"
    path.write_text("stages:\n  - decode\n  - resize: {sise: 256}\n  - batch\n")
    done = run(command, path, "--data", tree)
    assert done.returncode == 2
    assert done.stderr == f"feedline: {path}:3:14: resize has no key 'sise'; did you mean 'size'?\n"


def test_check_prints_shapes_and_devices(tree):
    done = run("check", "resize-warp-flatten", "--data", tree, "--set", "batch.size=5")
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert "random_resize H x W x 3 uint8 cpu" in rows
    assert "batch 5 x 3 x 224 x 224 uint8 cpu" in rows
    assert "flatten 5 x 150528 uint8 cpu" in rows
    assert "40 samples in 4 classes" in done.stdout


def test_check_and_the_stats_name_the_instruction_set(start, monkeypatch):
    def in_use(disabled):
        monkeypatch.setenv("FEEDLINE_DISABLE", disabled)
        return run("check", "imagenet-train").stdout.split("instruction set: ")[1].split()[0]

    flags = set(Path("/proc/cpuinfo").read_text().split())
    has = {"avx512": "avx512vbmi" in flags, "avx2": "avx2" in flags, "neon": "asimd" in flags}
    best = [name for name in has if has[name]] + ["c"]
    assert [in_use(",".join(best[:count])) for count in range(len(best))] == best
    assert in_use("simd") == in_use("avx2,neon") == "c"
    expected = in_use("avx512")
    stats = run("stats", "--json", start().endpoint).stdout
    assert json.loads(stats)["instruction_set"] == expected != "avx512"


def test_check_finds_what_only_pictures_show(tree):
    done = run("check", "-", "--data", tree, input=json.dumps(recipe({"resize": 32})))
    assert done.returncode == 2
    assert "differing sizes" in done.stderr


def test_paths_in_a_file_are_relative_to_it_and_others_to_the_shell(tree, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "pictures: #1").symlink_to(tree)
    content = recipe({"center_crop": 8}, source={"path": "pictures: #1"})
    save_recipe(tmp_path / "sub" / "r.yaml", content)
    assert run("check", "sub/r.yaml", cwd=tmp_path).returncode == 0
    assert run("check", "sub/r.yaml", "--data", "sub/pictures: #1", cwd=tmp_path).returncode == 0
    assert run("check", "sub/r.yaml", "--data", "pictures: #1", cwd=tmp_path).returncode == 2


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_its_file(name):
    path = ROOT / "configs" / f"{name}.yaml"
    assert run("presets", name).stdout == path.read_text()
    assert name in run("presets").stdout
    built_in = run("check", name)
    assert (built_in.returncode, built_in.stdout) == (0, run("check", path).stdout)


def test_the_stage_reference_is_current():
    expected = run("stages", "--markdown").stdout
    remedy = "run: build/feedline stages --markdown > docs/reference/stages.md"
    assert (ROOT / "docs/reference/stages.md").read_text() == expected, remedy
    assert "default [3/4, 4/3]" in run("stages", "random_resized_crop").stdout


def test_bench_reports_rate_cpu_and_stages(tree):
    done = run("bench", "imagenet-eval", "--data", tree, "--seconds", 0.3, "--threads", 3)
    assert float(re.search(r"(\d+) images/s on 3 threads", done.stdout)[1]) > 0
    assert float(re.search(r"([\d.]+) ms of CPU per image", done.stdout)[1]) > 0
    assert float(re.search(r"decode +([\d.]+) ms", done.stdout)[1]) > 0


def test_the_demo_needs_no_data_and_leaves_nothing(tmp_path, runtime_dir):
    done = run("demo", "--seconds", 0.2, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert re.search(r"[1-9]\d* images/s .* 64 x 150528", done.stdout), done.stderr
    assert os.listdir(tmp_path) == os.listdir(runtime_dir) == []


def test_the_default_thread_count_follows_the_affinity(tree):
    one_core = {min(os.sched_getaffinity(0))}
    done = run("demo", tree, "--seconds", 0.1, preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    assert "on 1 thread" in done.stdout


def test_the_c_example_counts_an_epoch(tree):
    command = [BUILD / "clients/count_labels", "imagenet-eval", tree]
    counts = subprocess.check_output(command, env={**os.environ, "PATH": str(BUILD)}, text=True)
    assert counts.splitlines() == [f"10 class{label}" for label in range(4)]
