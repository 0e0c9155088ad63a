"""Where the files of declared images and masks are found."""

import io
import json
import shutil
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline
from support import epoch, recipe, run, save_recipe

COUNT, LACKING, STAND_IN = 5, 3, 9


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def png(level, side):
    file = io.BytesIO()
    Image.new("L", (side, side), level).save(file, "PNG")
    return file.getvalue()


def make_files(image_name, partner_name):
    """Image n has the level n and its partner 100 + n, but one has no partner."""
    files = {image_name.format(n): png(n, 4) for n in range(COUNT)}
    return files | {partner_name.format(n): png(100 + n, 8) for n in range(COUNT) if n != LACKING}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def write_tar(path, files):
    with tarfile.open(path, "w") as tar:
        for name, content in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def with_target(field, **source):
    return recipe(source={"fields": {"target": {"type": "image", **field}}, **source})


def assert_paired(field, repeats=1, **source):
    content = with_target(field | {"missing": STAND_IN}, **source)
    images, targets = epoch(content, None, ("images", "target"))
    assert targets.shape[1:] == (3, 8, 8)
    levels = [(image.max(), target.min()) for image, target in zip(images, targets, strict=True)]
    expected = [(n, STAND_IN if n == LACKING else 100 + n) for n in range(COUNT)]
    assert sorted(levels) == sorted(expected * repeats)
    valid = epoch(with_target(field, **source), None, ["valid"])
    assert list(valid) == [level != LACKING for level, _ in levels]


def refusal(field, **source):
    with pytest.raises(feedline.Error) as caught:
        feedline.Loader(with_target(field, **source))
    return str(caught.value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("images", "partners", "field", "source"),
    [
        ("lr/{}.png", "hr/{}.png", {"folder": "hr"}, {}),
        ("lr/{}.1.png", "hr/{}.1.BMP", {"folder": "hr"}, {}),
        ("lr/c{}/a.png", "hr/c{}/a.png", {"folder": "hr"}, {}),
        ("lr/X4/{}x4.png", "hr/{}.png", {"folder": "hr"}, {"image_suffix": "x4"}),
        ("lr/{}.png", "hr/{}_gt.bmp", {"folder": "hr", "suffix": "_gt"}, {}),
        ("lr/{}.png", "lr/hr/{}.png", {"folder": "lr/hr"}, {}),
        ("lr/{}.png", "lr/{}_hr.png", {"from": "_hr.png"}, {}),
        ("lr/{}x4.png", "lr/{}.png", {"from": ".png"}, {"image_suffix": "x4"}),
    ],
)
@pytest.mark.parametrize("packing", ["", ".zip", ".tar"])
def test_partners_are_found_by_name(tmp_path, images, partners, field, source, packing):
    files = make_files(images, partners)
    write(tmp_path, files)
    if packing == ".zip":
        for folder in {"lr", field.get("folder", "lr").partition("/")[0]}:
            shutil.make_archive(folder, "zip", ".", folder)
        if "folder" in field:
            field = field | {"folder": {"hr": "hr.zip", "lr/hr": "lr.zip/lr/hr"}[field["folder"]]}
    elif packing == ".tar":
        inside = {n: c for n, c in files.items() if not n.startswith(f"{field.get('folder')}/")}
        write_tar("lr.tar", inside)
    assert_paired(field, path=f"lr{packing}", **source)


def test_partners_are_members_of_shards():
    write_tar("0.tar", make_files("{}.lr.png", "{}.hr.png"))
    assert_paired({"from": "hr.png"}, path="0.tar")
    write_tar("1.tar", make_files("{}.webp", "{}.png") | {f"{n}.cls": b"%d" % n for n in range(5)})
    assert_paired({"from": "png"}, path="1.tar")


@pytest.mark.parametrize("absent", ["", "hr/none.png"])
def test_partners_are_paths_in_a_column(tmp_path, absent):
    write(tmp_path / "set", make_files("lr/{}.png", "hr/{}.png"))
    rows = [(absent if n == LACKING else f"hr\\{n}.png", f"lr/{n}.png") for n in range(COUNT)]
    text = "".join(f"{large},{small}\r\n" for large, small in [("large", "small"), *rows])
    (tmp_path / "set/list.csv").write_text(text)
    assert_paired({"from": "large"}, path="set/list.csv")
    assert_paired({"folder": "set/hr"}, path="set/list.csv", columns=["small"])
    lines = [json.dumps({"large": large or None, "file_name": small}) for large, small in rows]
    (tmp_path / "set/metadata.jsonl").write_text("\n".join(lines))
    assert "set source.format to imagefolder" in refusal({"from": "large"}, path="set")
    assert_paired({"from": "large"}, path="set", format="imagefolder")
    shutil.make_archive("set", "zip", "set")
    assert_paired({"from": "large"}, path="set.zip/list.csv")
    (tmp_path / "other").mkdir()
    (tmp_path / "set/hr").rename("other/hr")
    assert_paired({"from": "large", "folder": "other"}, path="set", format="imagefolder")
    assert_paired({"from": "1", "folder": "other"}, path="set/list.csv", skip_rows=1)


def test_a_list_has_room_for_the_most_pairs(tmp_path):
    write(tmp_path, {f"{n}.png": png(n, 4) for n in range(33)})
    names = [f"p{n}" for n in range(33)]
    (tmp_path / "list.csv").write_text(
        f"{','.join(names)}\n{'.png,'.join(map(str, range(33)))}.png"
    )
    content = recipe(source={"fields": {name: {"type": "image"} for name in names[1:]}})
    assert [a.max() for a in epoch(content, "list.csv", ["images", *names[1:]])] == list(range(33))


def test_partners_are_bytes_in_a_column():
    large = [None if n == LACKING else png(100 + n, 8) for n in range(COUNT)]
    small = [png(n, 4) for n in range(COUNT)]
    pq.write_table(pa.table({"image": large, "small": small}), "t.parquet")
    assert_paired({"from": "image"}, path="t.parquet")


def test_an_image_may_be_its_own_partner(tmp_path):
    files = {f"lr/{n}.png": png(n, 4) for n in range(COUNT)}
    write(tmp_path, files)
    write_tar("0.tar", files)
    for content in (
        with_target({"folder": "lr"}, path="lr"),
        with_target({"from": "png"}, path="0.tar", columns=["png"]),
    ):
        content["stages"].insert(1, "invert")
        images, targets = epoch(content, None, ("images", "target"))
        assert len(images) == COUNT
        assert (images == 255 - targets).all()


def test_each_part_has_its_own_partners(tmp_path):
    write(tmp_path, make_files("lr/{}.png", "hr/{}.png"))
    write_tar("0.tar", make_files("{}.lr.png", "{}.hr.png"))
    parts = [
        {"path": "lr", "fields": {"target": {"folder": "hr"}}},
        {"path": "0.tar", "fields": {"target": {"from": "hr.png"}}},
    ]
    assert_paired({}, repeats=2, parts=parts)
    assert "`folder` in each part's own" in refusal({"folder": "hr"}, parts=[{"path": "lr"}])


def test_a_saved_listing_keeps_the_partners(tmp_path):
    write(tmp_path, make_files("lr/{}.png", "hr/{}.png"))
    save_recipe(tmp_path / "r.yaml", with_target({"folder": "hr"}, path="lr"))
    assert run("index", "r.yaml", "-o", "pairs.listing").returncode == 0
    assert_paired({}, path="pairs.listing")
    assert_paired({"folder": "hr/."}, path="pairs.listing")
    assert "sets source.fields.target.folder" in refusal({"folder": "lr"}, path="pairs.listing")
    # A partner that was listed and has gone is a fault of the storage, which nothing stands in for.
    (tmp_path / "hr/1.png").unlink()
    with pytest.raises(feedline.Error, match="allow_missing"):
        epoch(with_target({"missing": 0}), "pairs.listing")


def test_doubts_about_partners_are_refused(tmp_path):
    write(tmp_path, make_files("lr/{}x4.png", "hr/{}.png"))
    message = refusal({"folder": "hr"}, path="lr")
    assert "that of 0x4.png would be 0x4.png, while there are names such as" in message
    assert "source.image_suffix" in message
    assert "source.fields.target.folder" in refusal({"folder": "none"}, path="lr")
    assert "give the field a `folder`" in refusal({}, path="lr")
    assert "as `suffix`" in refusal({"folder": "hr", "from": ".png"}, path="lr")
    assert "are taken for source.fields.target" in refusal({"from": ".png"}, path="lr")

    write(tmp_path, {"two/0x4.jpg": png(1, 8), "two/0x4.bmp": png(2, 8)})
    assert "both 0x4.bmp and 0x4.jpg" in refusal({"folder": "two"}, path="lr")
    content = with_target({"folder": "two", "suffix": ".BMP", "missing": 0})
    assert epoch(content, "lr", ["target"])[0].max() == 2

    write(tmp_path, {"tree/a/0.png": png(0, 4), "tree/b/0.png": png(0, 4)})
    assert "would get the same partner" in refusal({"folder": "hr"}, path="tree")


def test_a_declared_mask_is_checked_and_may_be_absent(tmp_path):
    write(tmp_path, {"lr/0.png": png(0, 4), "lr/1.png": png(0, 4), "holes/0.png": png(255, 4)})
    field = {"type": "mask", "folder": "holes", "missing": 7}
    with pytest.warns(feedline.DatasetWarning, match="only 0 and 255"):
        feedline.Loader(with_target(field), data="lr").close()
    masks = epoch(with_target(field | {"mask_threshold": 128}), "lr", ["target"])
    assert masks.tolist() == [[[1] * 4] * 4, [[7] * 4] * 4]


@pytest.mark.parametrize("owner", ["1.bmp", "1.jpg", "1.png"])
def test_an_image_does_not_take_the_partner_of_another_with_its_stem(tmp_path, owner):
    names = ["1.bmp", "1.jpg", "1.old.png", "1.png"]
    files = {f"small/{name}": png(0, 4) for name in names}
    write(tmp_path, files | {f"large/{owner}": png(100, 8), "large/1.old.jpg": png(101, 8)})
    targets = epoch(with_target({"folder": "large", "missing": STAND_IN}), "small", ["target"])
    levels = {owner: 100, "1.old.png": 101}
    assert [target.max() for target in targets] == [levels.get(name, STAND_IN) for name in names]


@pytest.mark.parametrize(("partner", "field"), [("1.bmp", {}), ("1_gt.png", {"suffix": "_gt.png"})])
def test_two_images_with_the_same_claim_to_a_partner_are_refused(tmp_path, partner, field):
    write(tmp_path, dict.fromkeys(["small/1.jpg", "small/1.png", f"large/{partner}"], png(0, 4)))
    message = refusal({"folder": "large", **field}, path="small")
    assert "two images, 1.jpg and 1.png, would get the same partner" in message
