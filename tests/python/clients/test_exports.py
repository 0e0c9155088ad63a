"""The public headers, and the libraries that implement them."""

import re
import subprocess

import pytest

import feedline
from support import BUILD

LANGUAGES = [("cc", "c", "c99"), ("cc", "c", "c17"), ("c++", "c++", "c++11")]


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def declared(name):
    """Every function of the header, whether or not it remembered FEEDLINE_API."""
    text = re.sub(r"/\*.*?\*/", "", (BUILD / f"include/{name}.h").read_text(), flags=re.DOTALL)
    return set(re.findall(r"\b(feedline_\w+)\(", text))


@pytest.fixture(params=["feedline", "feedline_cuda"])
def name(request):
    if request.param == "feedline_cuda" and not (BUILD / "libfeedline_cuda.so").exists():
        pytest.skip("this build has no CUDA")
    return request.param


def test_a_library_exports_exactly_what_its_header_declares(name):
    symbols = output("nm", "--dynamic", "--defined-only", BUILD / f"lib{name}.so")
    assert {line.split()[-1] for line in symbols.splitlines()} == declared(name) != set()


def test_a_library_is_versioned(name):
    library = BUILD / f"lib{name}.so"
    assert library.resolve().name == f"lib{name}.so.{feedline.__version__}"
    assert f"[lib{name}.so.0]" in output("readelf", "--dynamic", library)


@pytest.mark.parametrize("header", ["feedline.h", "feedline_cuda.h"])
@pytest.mark.parametrize(("compiler", "language", "standard"), LANGUAGES)
def test_a_header_compiles_alone(header, compiler, language, standard):
    strict = (f"-std={standard}", "-Wall", "-Wextra", "-Wpedantic", "-Werror")
    output(compiler, *strict, "-fsyntax-only", "-x", language, BUILD / "include" / header)


def test_cpp_can_initialise_the_options_and_call_the_library(tmp_path):
    source = """
        #include <feedline.h>
        #include <cstdio>
        feedline_loader_options loader = FEEDLINE_LOADER_OPTIONS_INIT;
        feedline_resize_options resize = FEEDLINE_RESIZE_OPTIONS_INIT;
        feedline_grid_sample_options grid_sample = FEEDLINE_GRID_SAMPLE_OPTIONS_INIT;
        int main() { std::printf("%s", feedline_version()); }
    """
    flags = ("-std=c++20", "-Wall", "-Wpedantic", "-Werror", f"-I{BUILD}/include")
    link = (f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lfeedline", "-o", tmp_path / "program")
    output("c++", *flags, "-x", "c++", "-", *link, input=source)
    assert output(tmp_path / "program") == feedline.__version__
