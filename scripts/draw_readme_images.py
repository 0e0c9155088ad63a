"""Draws the README's images into docs/images.

python scripts/draw_readme_images.py chart      after a change to docs/reference/performance.md
python scripts/draw_readme_images.py preview    needs a build, and Pillow
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

ROOT = Path(__file__).resolve().parents[1]
CHART, PREVIEW = ROOT / "docs/images/speed.svg", ROOT / "docs/images/preview.jpg"
TITLE = "Loading ImageNet photos: images per second"
SUBTITLE = "Random resized crop and flip, on two CPU cores with AVX2. Feedline 0.2.0."


class Bar(NamedTuple):
    name: str
    rate: float
    label: str


def read_bars() -> list[Bar]:
    """The rows of the page's first table: a name, a rate and, for a peer, Feedline's ratio."""
    page = (ROOT / "docs/reference/performance.md").read_text().replace("**", "")
    section = page.partition("\n## Against other loaders\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| ([^|]+) \| ([\d,]+) \| (?:([\d.]+)x )?\|", section, re.MULTILINE)
    if not rows:
        sys.exit("performance.md has changed its form; change read_bars() to match")
    bars = [
        Bar(name, int(rate.replace(",", "")), f"Feedline is {x} times as fast" if x else rate)
        for name, rate, x in rows
    ]
    return sorted(bars, key=lambda bar: -bar.rate)


def chart(bars: list[Bar]) -> str:
    """It has a background of its own, so that it can be read on light and dark pages."""
    width, top, step, left, longest = 600, 62, 24, 244, 296
    height = top + step * len(bars) + 8
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" '
        'font-size="13" fill="#1f2328">',
        f'<rect width="{width}" height="{height}" rx="6" fill="#ffffff"/>',
        f'<text x="14" y="26" font-size="16" font-weight="bold">{TITLE}</text>',
        f'<text x="14" y="45" font-size="12" fill="#59636e">{SUBTITLE}</text>',
    ]
    for place, bar in enumerate(bars):
        y, length = top + place * step, round(longest * bar.rate / max(b.rate for b in bars))
        is_ours = bar.name.startswith("Feedline")
        color = "#0969da" if is_ours else "#9aa4ae"
        font = 'font-weight="bold"' if is_ours else 'fill="#59636e"'
        lines += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{escape(bar.name)}</text>',
            f'<rect x="{left}" y="{y}" width="{length}" height="17" rx="2" fill="{color}"/>',
            f'<text x="{left + length + 6}" y="{y + 13}" {font}>{bar.label}</text>',
        ]
    return "\n".join([*lines, "</svg>", ""])


def draw_preview() -> None:
    """Mosaics of the shapes that the detection examples train on."""
    sys.path += [str(ROOT / "build/python"), str(ROOT / "clients/examples")]
    from drawn_objects import draw

    with tempfile.TemporaryDirectory() as folder:
        options = ["--data", str(draw(Path(folder))), "--set", "source.index_cache_size=0"]
        options += ["--set", "objects.boxes_from=polygons", "--set", "affine_warp.scale=[0.5, 0.7]"]
        sheet = ["--count", "4", "--size", "224", "-o", str(PREVIEW)]
        command = [str(ROOT / "build/feedline"), "preview", "yolo-train", *options, *sheet]
        subprocess.run(command, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("image", choices=("chart", "preview"))
    if parser.parse_args().image == "chart":
        CHART.write_text(chart(read_bars()))
    else:
        draw_preview()
