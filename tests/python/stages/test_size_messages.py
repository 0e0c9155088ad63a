"""Every message gives a size height first, as recipes do, and says which side is which."""

import json

import pytest
from PIL import Image

import feedline
from support import epoch, recipe, run


@pytest.fixture
def data(tmp_path):
    (tmp_path / "a").mkdir()
    Image.new("RGB", (70, 20)).save(tmp_path / "a" / "0.png")
    Image.new("RGB", (45, 30)).save(tmp_path / "a" / "1.png")
    return tmp_path


@pytest.mark.parametrize(
    ("content", "overrides", "words"),
    [
        (recipe(), {"decode.max_pixels": 1399}, "0.png: the header says 20 high x 70 wide"),
        (recipe({"random_crop": [25, 40]}), {}, "25 high x 40 wide, .* 20 high x 70 wide"),
        (
            recipe(),
            {},
            "comes out (20 high x 70|30 high x 45) wide, but .* (20 high x 70|30 high x 45) wide",
        ),
    ],
    ids=["too many pixels", "crop too large", "differing sizes"],
)
def test_errors(data, content, overrides, words):
    with pytest.raises(feedline.Error, match=words):
        epoch(content, data, overrides={"on_bad_sample": "fail", **overrides})


def test_check(data):
    content = json.dumps(recipe({"resize": {"size": [12, 34]}}))
    done = run("check", "-", "--data", data, "--files", input=content)
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert "resize 12 high x 34 wide x 3 uint8 cpu" in rows
    spreads = [row.split(",")[0] for row in rows if "median" in row and "from" in row]
    assert spreads[-2:] == ["height from 20 to 30", "width from 45 to 70"]
