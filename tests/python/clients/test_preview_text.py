"""A text on the contact sheet is right, or else it is numbered and printed."""

import ctypes.util
import os
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from support import recipe, run, save_recipe

GAP, TITLE, SIDE, CAPTION = 8, 16, 256, 70
BACKGROUND = (52, 58, 70)
DEJAVU = Path("/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf")  # has Arabic, but no Chinese

needs_pango = pytest.mark.skipif(
    not (ctypes.util.find_library("pangocairo-1.0") and DEJAVU.exists()),
    reason="libpangocairo-1.0-0 or fonts-dejavu-core is not installed",
)


@pytest.fixture
def draw(tmp_path):
    """Draws a row of samples with those captions, where the system has only DejaVu or no font."""

    def run_preview(*captions, has_font=True, flags=(), folder="a", fields=None):
        data, fonts = tmp_path / "data", tmp_path / f"fonts-{has_font}"
        (data / folder).mkdir(parents=True, exist_ok=True)
        for number, caption in enumerate(captions):
            Image.new("RGB", (32, 32)).save(data / folder / f"{number}.png")
            (data / folder / f"{number}.txt").write_bytes(caption.encode())
        if has_font and not fonts.exists():
            fonts.mkdir()
            (fonts / DEJAVU.name).symlink_to(DEJAVU)
        config = tmp_path / "fonts.conf"
        config.write_text(
            f"<fontconfig><dir>{fonts}</dir><cachedir>{tmp_path}/cache</cachedir></fontconfig>"
        )
        source = {"fields": {"caption": "txt"} if fields is None else fields}
        path = save_recipe(tmp_path / "r.yaml", recipe({"resize": [32, 32]}, source=source))
        command = ("preview", path, "--data", data, "-o", tmp_path / "sheet.png", *flags)
        done = run(*command, env={**os.environ, "FONTCONFIG_FILE": str(config)})
        assert done.returncode == 0, done.stderr
        assert all(line.startswith("feedline: ") for line in done.stderr.splitlines())
        ink = (np.asarray(Image.open(tmp_path / "sheet.png")) != BACKGROUND).any(2)
        across, step = ink.shape[1] // (SIDE + GAP), SIDE + TITLE + CAPTION + GAP
        corners = [divmod(number, across) for number in range(len(captions))]
        return SimpleNamespace(
            captions=[
                ink[GAP + y * step + SIDE + TITLE :, GAP + x * (SIDE + GAP) :][:CAPTION, :SIDE]
                for y, x in corners
            ],
            below=ink[GAP + (corners[-1][0] + 1) * step :],
            height=len(ink),
            printed=re.findall(r"^feedline: \[\d+\] (.*)$", done.stderr, re.M),
            messages=done.stderr,
        )

    return run_preview


def columns(ink):
    return np.flatnonzero(ink.any(0))


def pieces(ink):
    """The width of each run of inked columns, from the left."""
    at = columns(ink)
    return [len(part) for part in np.split(at, np.flatnonzero(np.diff(at) > 1) + 1)]


@needs_pango
def test_right_to_left_text_starts_on_the_right_and_arabic_is_joined(draw):
    sheet = draw("ששש     \N{HEBREW LETTER FINAL NUN}", "بببببب", "ب" + "\u200cب" * 5, "www     i")
    hebrew, joined, apart, latin = sheet.captions
    assert columns(hebrew).min() > SIDE / 2 > columns(latin).max()
    assert pieces(hebrew)[0] < 4 < pieces(hebrew)[-1]
    assert pieces(latin)[0] > 4 > pieces(latin)[-1]
    assert len(pieces(joined)) == 1
    assert np.ptp(columns(joined)) < 0.6 * np.ptp(columns(apart))
    assert not sheet.printed
    assert not sheet.below.any()


@needs_pango
def test_a_script_without_a_font_is_printed(draw):
    sheet = draw("café, γάτα, кошка", "一只小猫", "a cat 猫", "一只小猫")
    assert sheet.printed == ["一只小猫", "a cat 猫"]
    assert "install a font" in sheet.messages
    assert sheet.below.any()


def test_without_any_font_ascii_is_drawn_and_the_rest_is_printed(draw):
    sheet = draw("a cat", "a dog", "café", has_font=False, folder="猫")
    assert sheet.captions[0].any()
    assert (sheet.captions[0] != sheet.captions[1]).any()
    assert sheet.printed == ["猫", "café"]
    assert sheet.below.any()


def test_without_pango_the_message_asks_for_it(draw, tmp_path, monkeypatch):
    (tmp_path / "libpangocairo-1.0.so.0").touch()  # found first, and cannot be loaded
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    sheet = draw("a cat", "café", has_font=False)
    assert sheet.captions[0].any()
    assert sheet.printed == ["café"]
    assert "install Pango" in sheet.messages


@pytest.mark.parametrize("has_font", [pytest.param(True, marks=needs_pango), False])
class TestEitherFont:
    def test_a_caption_is_wrapped_and_one_that_is_too_long_is_printed(self, draw, has_font):
        long, endless = " ".join(["word"] * 100), "é" * 100_000
        sheet = draw(" ".join(["word"] * 16), long, endless, has_font=has_font)
        assert np.ptp(np.flatnonzero(sheet.captions[0].any(1))) > 18
        assert sheet.printed[0] == long
        assert re.fullmatch(r"é{900,} \.\.\.", sheet.printed[1])

    def test_text_stays_text(self, draw, has_font):
        given = ["<b>a</b>", "a", "a\r\nb\tc", "a b c", "a\x1b[2J\0b", r"a\x1b[2J\x00b"]
        sheet = draw(*given, "\u202e\x1b猫", has_font=has_font)
        markup, plain, lines, spaces, control, escaped, _ = sheet.captions
        assert np.ptp(columns(markup)) > 5 * np.ptp(columns(plain))
        np.testing.assert_array_equal(lines, spaces)
        np.testing.assert_array_equal(control, escaped)
        assert sheet.printed == [r"\xe2\x80\xae\x1b猫"]


def test_the_flag_chooses_the_captions(draw):
    fields = {"short": "txt", "long": "txt"}
    heights = [
        draw("a cat", has_font=False, fields=fields, flags=flags).height
        for flags in (["--captions="], ["--captions=long"], [], ["--captions=long, paths"])
    ]
    assert heights[1] == heights[0] + CAPTION
    assert heights[2] == heights[3] > heights[1] + CAPTION
