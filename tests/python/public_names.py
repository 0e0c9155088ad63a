"""The names that programs are written against: in Python, in C, in recipes, on the command line
and in monitoring. They are maps all the way down, so that a later release may add to any of them.
"""

import inspect
import json
import re
import runpy
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import feedline
from support import BUILD, ROOT, run
from watching import fetch, url_of


def first_words(text):
    return re.findall(r"^(?:  )?([a-z][\w-]*)  ", text, re.MULTILINE)


def parameters(function):
    """Each one's kind and default, and the place of those that may be given by position."""
    return {
        name: [str(each).partition("=")[2].strip(), each.kind != each.KEYWORD_ONLY and place]
        for place, (name, each) in enumerate(inspect.signature(function).parameters.items(), 1)
    }


def import_ray_helpers():
    """Without Ray, which only the integration tests install."""
    absent = dict.fromkeys(["ray", "ray.util.scheduling_strategies"], mock.Mock())
    with mock.patch.dict(sys.modules, absent):
        return SimpleNamespace(**runpy.run_module("feedline.ray", alter_sys=True))


def observe_python():
    modules = {"": feedline, "ops.": feedline.ops, "ray.": import_ray_helpers()}
    members = {
        prefix + name: getattr(module, name)
        for prefix, module in modules.items()
        for name in module.__all__
    }
    for owner, each in list(members.items()):
        if inspect.isclass(each):
            members |= {f"{owner}.{name}": member for name, member in vars(each).items()}
            members[owner] = each.__init__
    public = {name: each for name, each in members.items() if "._" not in name}
    return {
        name: parameters(each) if inspect.isfunction(each) else {} for name, each in public.items()
    }


def observe_options():
    """The default of each stage's options, and the choices of those that take one of some words."""
    sections = run("stages", "--markdown").stdout.split("\n## ")[1:]
    row = re.compile(r"^\| `(\w+)` \| (?:one or a list of )?(.*?) \| (.*?) \|", re.MULTILINE)
    defaults, choices = {}, {}
    for section in sections:
        stage, rows = section.split()[0], row.findall(section)
        defaults[stage] = {option: default for option, _, default in rows}
        for option, values, _ in rows:
            words = re.sub(r" \(or (\w+)\)", r", \1", values).split(", ")
            if len(words) > 1 and all(map(str.isidentifier, words)):
                choices[f"{stage}.{option}"] = dict.fromkeys(words)
    return {"defaults": defaults, "choices": choices}


def observe_flags():
    flag = re.compile(r"^  (?:-\w, )?(--\S+)", re.MULTILINE)
    commands = first_words(run("--help").stdout)
    return {name: dict.fromkeys(flag.findall(run(name, "--help").stdout)) for name in commands}


def observe_layouts():
    """Of the structs of feedline.h, through the package's mirrors of them."""
    members = vars(feedline._library) | vars(feedline._ops_library)
    structs = {name: each for name, each in members.items() if hasattr(each, "_fields_")}
    return {
        name: {field: getattr(struct, field).offset for field, _ in struct._fields_}
        for name, struct in structs.items()
    }


def observe_headers():
    """The types of each C function, and the value of each constant."""
    text = "".join(path.read_text() for path in sorted(ROOT.glob("clients/c/include/*.h")))
    text = " ".join(re.sub(r"(?s)/\*.*?\*/|#[^\n]*", "", text).split())
    prototypes, constants = {}, {}
    for result, name, arguments in re.findall(r"FEEDLINE_API ([^(]*?)(\w+)\((.*?)\);", text):
        types = [re.sub(r"(?<=[ *])\w+$", "", each.strip()) for each in arguments.split(",")]
        prototypes[name] = [each.strip() for each in (result, *types)]
    del prototypes["feedline_cuda_backend"]  # which only libfeedline calls
    for body in re.findall(r"enum \{(.*?)\}", text):
        value = -1
        for name, given in re.findall(r"(FEEDLINE_\w+)(?: = (-?\d+))?", body):
            constants[name] = value = int(given) if given else value + 1
    return {"prototypes": prototypes, "constants": constants}


def observe_names():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "libfeedline.so"])
    return {
        "python": observe_python(),
        "c": dict.fromkeys(symbols.decode().split()[2::3]),
        "layouts": observe_layouts(),
        "flags": observe_flags(),
        **observe_options(),
        **observe_headers(),
    }


def keys_of(value):
    """Of nested JSON. A list has the keys of its first item."""
    if isinstance(value, list) and value:
        return keys_of(value[0])
    return {key: keys_of(each) for key, each in value.items()} if isinstance(value, dict) else {}


def observe_monitoring(daemon, recipe_name):
    """The routes, statistics and metrics of a daemon with --http, while it has a trainer."""
    with feedline.Loader(recipe_name, endpoint=daemon.endpoint) as loader:
        next(iter(loader))
        url = url_of(daemon).rstrip("/")
        pages = {route: fetch(url + route) for route in ("/", "/healthz", "/metrics", "/stats")}
        statistics = loader.stats()
    samples = re.findall(r"^(feedline_\w+)(\S*)", pages["/metrics"], re.MULTILINE)
    return {
        "health": pages["/healthz"],
        "statistics": keys_of(statistics),
        "statistics over HTTP": dict.fromkeys(json.loads(pages["/stats"])),
        "metrics": {
            name: dict.fromkeys(re.findall(r'(\w+)="', labels)) for name, labels in samples
        },
    }


def assert_kept(then, now, where=""):
    """Maps may gain keys; nothing else may differ."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where}/{key} is gone"
            assert_kept(value, now[key], f"{where}/{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for place, pair in enumerate(zip(then, now, strict=True)):
            assert_kept(*pair, f"{where}/{place}")
    else:
        assert now == then, where
