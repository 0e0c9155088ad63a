"""source.where, source.split.group and source.parts, as a trainer meets them.

Each image is one pixel whose red value is the sample's number, so the tests see which image came
with which label, and not only which path."""

import collections
import io
import json
import os
import random
import re
import shutil
import signal
import tarfile

import numpy as np
import pytest
from PIL import Image

import feedline
from support import ROOT, recipe, run, save_recipe, stream

ANIMALS = ("cat", "dog", "eel")
PHOTOS, SCANS, WEB = range(12), range(100, 160), range(200, 224)
LICENSES = ("cc0", "cc-by", "closed", None)


def png(number, mode="RGB"):
    out = io.BytesIO()
    Image.new(mode, (1, 1), number).save(out, "PNG")
    return out.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def write_tar(path, members):
    with tarfile.open(path, "w") as tar:
        for name, content in members.items():
            data = content if isinstance(content, bytes) else content.encode()
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))


def class_of(number):
    if number in PHOTOS:
        return ("dog", "fox")[number // 6]
    return ANIMALS[number % 3] if number in WEB else ("ant", "dog")[number % 4 == 0]


def scan_row(number):
    return f"scans/{number}.png,{class_of(number)},{number % 5},p{number // 3}"


def table(name, header, rows):
    """A list of the first scans, each with the rest of its row."""
    lines = [f"scans/{number}.png,{row}" for number, row in zip(SCANS, rows, strict=False)]
    with open(name, "w") as out:
        out.write("\n".join([header, *lines]))
    return name


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    folder = tmp_path / "data"
    for number in PHOTOS:
        write(folder / f"photos/{class_of(number)}/{number:02}.png", png(number))
    for number in SCANS:
        write(folder / f"scans/{number}.png", png(number))
    write(folder / "scans.csv", "\n".join(["file,label,fold,patient", *map(scan_row, SCANS)]))
    write(folder / "birds.txt", "scans/100.png 0\nscans/101.png 1\n")
    write(folder / "fish.txt", "scans/102.png 0\nscans/103.png 1\n")
    write(folder / "captions.csv", 'file,text\nscans/100.png,"a scan, in grey"\n')
    for shard in range(2):
        members = {}
        for key, number in enumerate(WEB[12 * shard : 12 * shard + 12]):
            members[f"{key}.png"] = png(number)
            members[f"{key}.cls"] = class_of(number)
            members[f"{key}.txt"] = f"web {number}\n"
            members[f"{key}.json"] = json.dumps({"license": LICENSES[number % 4], "v": number // 4})
        write_tar(folder / f"web-{shard}.tar", members)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return folder


def content(source, **top):
    return recipe(batch={"size": 256}, source=source, **top)


Read = collections.namedtuple("Read", "numbers labels classes more")


def read(source, more=None, epochs=1, **top):
    fields = ("images", "labels", more or "paths")
    with feedline.Loader(content(source, **top), fields=fields, threads=1) as loader:
        numbers, labels, others = [], [], []
        for _ in range(epochs):
            for images, batch_labels, other in loader:
                numbers += images.reshape(len(images), -1)[:, 0].tolist()
                labels += batch_labels.tolist()
                others += other if isinstance(other, list) else other.flatten().tolist()
        return Read(numbers, labels, list(loader.classes or ()), others)


def assert_labels_are_right(got):
    assert [got.classes[label] for label in got.labels] == list(map(class_of, got.numbers))


def check(source, *arguments, **top):
    return run("check", "-", *arguments, input=json.dumps(content(source, **top)))


def fingerprint(source, *arguments, **top):
    done = check(source, *arguments, **top)
    assert done.returncode == 0, done.stderr
    return re.search(r"dataset (\w{16})", done.stdout)[1]


def refusal(source, *arguments, **top):
    done = check(source, *arguments, **top)
    assert done.returncode in (1, 2), done.stdout
    return done.stderr


def index(source, file, **top):
    done = run("index", "-", "-o", file, input=json.dumps(content(source, **top)))
    assert done.returncode == 0, done.stderr
    return file


def scans(**more):
    return {"path": "scans.csv", "columns": ["file", "label"], **more}


def web(**more):
    return {"path": "web-{0..1}.tar", **more}


SHUFFLED = {"sampler": {"shuffle": True}}


# The manual

PAGE = (ROOT / "docs/reference/selecting.md").read_text()


def test_the_manuals_examples(data):
    blocks = re.findall(r"```yaml\n(.*?)```", PAGE, re.S)
    results = []
    for block in blocks:
        file = write(data / "example.yaml", block + "stages: [decode, batch: 256]\n")
        fields = ("images", "labels", "caption" if "caption" in block else "paths")
        with feedline.Loader(file, fields=fields, threads=1) as loader:
            ((images, labels, more),) = loader
            numbers = images.reshape(len(images), -1)[:, 0].tolist()
            results.append(Read(numbers, labels.tolist(), list(loader.classes or ()), more))
    folds, licensed, grouped, joined, renumbered, captioned, mixed = results
    for got in (folds, licensed, grouped, joined, mixed):
        assert_labels_are_right(got)
    assert folds.numbers == [n for n in SCANS if n % 5 < 4]
    assert licensed.numbers == [n for n in WEB if n % 4 < 2 and n % 3 < 2]
    patients = {n // 3 for n in grouped.numbers}
    assert grouped.numbers == [n for n in SCANS if n // 3 in patients]
    assert 9 <= len(grouped.numbers) <= 15
    assert joined.numbers[:-10] == [*PHOTOS, *(n for n in SCANS if n % 5 < 2)]
    assert set(joined.numbers[-10:]) <= set(WEB)
    assert joined.classes == ["ant", "cat", "dog", "eel", "fox"]
    assert [renumbered.classes[i] for i in renumbered.labels] == ["wren", "crow", "pike", "cod"]
    assert captioned.more == [*(f"web {n}" for n in WEB), "a scan, in grey", *["a photo"] * 12]
    assert len(mixed.numbers) == 36
    assert sum(n in PHOTOS for n in mixed.numbers) > 18


def test_the_manuals_commands(data):
    save_recipe(data / "train.yaml", content(scans(where={"fold": [0, 1, 2, 3]})))
    outputs = [run(*line.split()) for line in re.findall(r"^feedline (.*)", PAGE, re.M)]
    assert [re.search(r"(\d+) samples", done.stdout)[1] for done in outputs] == ["48", "12"]


# where


def test_a_filter_gives_the_dataset_of_a_list_with_only_those_rows(data):
    write(data / "kept.csv", "\n".join(["file,label,f,p", *map(scan_row, SCANS[2::5])]))
    filtered = fingerprint(scans(where={"fold": 2}))
    assert filtered == fingerprint(scans(path="kept.csv"))
    assert filtered != fingerprint(scans(where={"fold": 3}))
    assert fingerprint(scans(where={"fold": [0, 1, 2, 3, 4]})) == fingerprint(scans())


def test_the_classes_stay_those_of_the_whole_source():
    got = read({"path": "photos", "where": {"class": "fox"}})
    assert (got.numbers, got.labels, got.classes) == ([*range(6, 12)], [1] * 6, ["dog", "fox"])
    assert read({"path": "photos", "where": {"label": 1}}) == got
    assert read(scans(where={"label": "dog", "3": 0})).numbers == [100, 120, 140]


@pytest.mark.parametrize(
    ("wanted", "rows"),
    [
        (1, [0, 1, 2, 3]),
        (True, [0, 1, 2, 3]),
        ("01", [4]),
        (0.5, [5, 6]),
        ([None], [7, 8]),
        ("caf\u00e9", [9, 10]),
        (9007199254740993, [11]),
        ("12e45", [13]),
    ],
)
def test_equal_values_match_however_they_are_written(wanted, rows):
    cells = ["1", "1.0", '" 1 "', "True", "01", "0.50", "5e-01", "", "NaN", "caf\u00e9"]
    cells += ["cafe\u0301", "9007199254740993", "9007199254740992", "12e45", "120e44"]
    file = table("values.csv", "file,label,kind", [f"0,{cell}" for cell in cells])
    assert read({"path": file, "where": {"kind": wanted}}).numbers == [100 + i for i in rows]


def test_a_list_saved_on_windows_is_filtered_alike(data):
    text = (data / "scans.csv").read_text().replace(",", ";").replace("\n", " \r\n")
    write(data / "excel.csv", "\ufeff" + text + "\r\n;;;\r\n")
    where = {"patient": ["p34", "p53"]}
    assert fingerprint(scans(path="excel.csv", where=where)) == fingerprint(scans(where=where))


def test_a_declared_field_is_a_key_and_its_missing_value_counts():
    fields = {"terms": {"from": "json.license", "type": "text", "missing": "unknown"}}
    got = read(web(fields=fields, where={"terms": ["unknown", "cc0"]}), "terms")
    assert got.numbers == [n for n in WEB if n % 4 in (0, 3)]
    assert got.more == ["cc0", "unknown"] * 6


def test_files_beside_the_images_are_keys(data):
    for number in PHOTOS:
        write(data / f"photos/{class_of(number)}/{number:02}.txt", f"\ufeff{number % 3}\r\n")
    assert read({"path": "photos", "where": {".txt": 2}}).numbers == [2, 5, 8, 11]


def test_a_filtered_column_is_a_label_only_where_that_is_evident():
    rows = ["3,0", "4,1"]
    assert read({"path": table("a.csv", "file,age,fold", rows), "where": {"fold": 1}}).labels == [4]
    assert read({"path": table("b.csv", "file,y,site", rows), "where": {"site": 1}}).labels == [4]
    assert read({"path": table("c.csv", "file,age", "34"), "where": {"age": 4}}).labels == [4]
    assert read({"path": table("d.csv", "file,fold", "01"), "where": {"fold": 1}}).labels == [-100]
    assert "source.columns" in refusal({"path": "a.csv", "where": {"age": 4}})
    other = {"path": table("e.csv", "file,age,class", rows), "columns": ["file", "age"]}
    assert read({**other, "where": {"class": 1}}).labels == [4]


def test_a_value_in_another_letter_case_is_warned_of():
    file = table("case.csv", "file,label,split", ["0,train", "1,Train", "1,test"])
    done = check({"path": file, "where": {"split": "train"}})
    assert "leaves out 'Train'" in done.stderr
    assert ", 1 samples" in done.stdout
    assert "leaves out" not in check({"path": file, "where": {"split": "test"}}).stderr


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (scans(where={"fold": [1, 5]}), "'5', which no sample has; the values are '0', '1', '2',"),
        (scans(where={"patient": "x"}), "the values include 'p33', 'p34'"),
        (scans(where={"flod": 1}), "line 1 has 'file', 'label', 'fold', 'patient'"),
        (scans(where={"fold": 0, "patient": "p34"}), "no sample meets all its 2 keys"),
        (scans(where={"class": "cow"}), "the values are 'ant', 'dog'"),
        (scans(where={"fold": None}), "write [null]"),
        (scans(where={"fold": []}), "no value for 'fold'"),
        (scans(where={"fold": {"not": 1}}), "a value or a list of values"),
        (scans(where="fold == 1"), "where must be a map"),
        (scans(where={f"k{i}": 1 for i in range(17)}), "over the limit of 16"),
        (web(where={"json.licence": "cc0"}), "the key 'licence'; the first has {\"license\""),
        (web(where={"fold": 1}), "the names end in"),
        (web(where={"txt.a": 1}), "reading 'txt.a' from web-0.tar:0.txt"),
        ({"path": "photos", "where": {"fold": 1}}, "source.where names 'fold'"),
        (scans(split={"part": "train", "group": "who"}), "source.split.group names 'who'"),
        (scans(split={"part": "train", "group": "label"}), "2 different values are too few"),
        (scans(split={"part": "train", "group": "fold", "folds": 1001}), "limit of 1000"),
        (web(split={"part": "train", "group": "json.license"}), "web-0.tar:3.png has no value"),
    ],
)
def test_a_wrong_key_or_value_is_refused_with_what_there_is(source, words):
    assert words in refusal(source)


def test_a_row_that_ends_before_the_key_is_refused():
    file = table("short.csv", "file,label,fold", ["0,1", "1"])
    assert "line 3: the row of 'scans/101.png' ends" in refusal(
        {"path": file, "where": {"fold": 1}}
    )


def test_a_saved_listing_serves_every_value_without_reading_the_members(data):
    index(web(where={"json.license": "cc0"}), "web.listing")
    wanted = {"where": {"json.license": "closed"}}
    assert fingerprint({"path": "web.listing", **wanted}) == fingerprint(web(**wanted))
    assert fingerprint({"path": "web.listing"}) == fingerprint(web())
    assert read({"path": "web.listing", "where": {"json.v": 51}}).numbers == [204, 205, 206, 207]
    message = refusal({"path": "web.listing", "where": {"txt": "a"}})
    assert "made with only 'json'; make it again" in message
    (data / "web-1.tar").unlink()
    assert "the values are" in refusal({"path": "web.listing", "where": {"json.license": "x"}})


# Groups


def folds_of(source, folds, **split):
    split = {"folds": folds, "part": "validation", **split}
    return [read({**source, "split": {**split, "fold": fold}}).numbers for fold in range(folds)]


def test_groups_stay_whole_and_the_folds_share_out_the_samples(data):
    folds = folds_of(scans(), 3, group="patient")
    assert sorted(n for fold in folds for n in fold) == [*SCANS]
    assert sum(len({n // 3 for n in fold}) for fold in folds) == len({n // 3 for n in SCANS})
    assert [sum(class_of(n) == "dog" for n in fold) for fold in folds] == [5, 5, 5]
    split = {"folds": 3, "part": "train", "group": "patient"}
    assert read(scans(split=split)).numbers == sorted(folds[1] + folds[2])
    assert set(read(scans(split=split, limit=7)).numbers) < set(folds[1] + folds[2])
    assert read(scans(split={**split, "seed": 1})).numbers != sorted(folds[1] + folds[2])

    rows = list(map(scan_row, SCANS))
    random.Random(0).shuffle(rows)
    write(data / "scans.csv", "\n".join(["file,label,fold,patient", *rows]))
    assert sorted(read(scans(split=split)).numbers) == sorted(folds[1] + folds[2])


def test_groups_are_dealt_from_what_the_filter_keeps():
    folds = folds_of(web(where={"class": "cat"}), 2, group="json.v")
    assert sorted(folds[0] + folds[1]) == [n for n in WEB if n % 3 == 0]
    assert len(folds[0]) == len(folds[1])
    assert not {n // 4 for n in folds[0]} & {n // 4 for n in folds[1]}


def test_a_group_spans_the_parts():
    parts = [scans(where={"fold": [0, 1]}), scans(where={"fold": [2, 3, 4]})]
    folds = folds_of({"parts": parts}, 2, group="patient")
    assert list(map(sorted, folds)) == folds_of(scans(), 2, group="patient")


# Parts


def test_parts_of_every_kind_keep_their_images_paths_and_classes(data):
    files = sorted((data / "photos").rglob("*.png"))
    write_tar(data / "tree.tar", {str(f.relative_to(data)): f.read_bytes() for f in files})
    parts = [web(), {"path": "photos"}, {"path": index(scans(), "s.listing")}, {"path": "tree.tar"}]
    got = read({"parts": parts})
    assert got.numbers == [*WEB, *PHOTOS, *SCANS, *PHOTOS]
    assert_labels_are_right(got)
    assert got.more == [path for part in parts for path in read(part).more]
    shuffled = read({"parts": parts}, **SHUFFLED)
    assert sorted(shuffled.numbers) == sorted(got.numbers)
    assert {n // 100 for n in shuffled.numbers[:30]} == {0, 1, 2}
    assert_labels_are_right(shuffled)


def test_source_classes_orders_the_united_classes():
    classes = ["fox", "unused", "dog", "ant"]
    numbered = {"path": "birds.txt", "classes": ["dog", "ant"]}
    got = read({"classes": classes, "parts": [index({"path": "photos"}, "p.listing"), numbered]})
    assert got.classes == classes
    assert_labels_are_right(got)
    assert "'fox' is not in source.classes" in refusal({"classes": ["dog"], "parts": ["p.listing"]})
    assert read({"classes": classes, "parts": ["photos", "fish.txt"]}).labels[-2:] == [0, 1]


def test_a_part_takes_the_options_that_it_does_not_set():
    other = {"path": table("o.csv", "file,kind,label", ["ant,x"]), "columns": ["file", "kind"]}
    got = read({"columns": ["file", "label"], "parts": ["scans.csv", other]})
    assert got.classes == ["ant", "dog"]
    assert got.labels[-1] == 0


def test_integers_are_joined_with_a_warning_until_the_recipe_vouches_for_them():
    parts = ["birds.txt", index({"path": "fish.txt"}, "fish.listing")]
    assert "equal numbers become one class" in check({"parts": parts}).stderr
    vouched = {"parts": parts, "label_type": "integer"}
    assert "equal numbers" not in check(vouched).stderr
    assert read(vouched).labels == [0, 1, 0, 1]
    assert "cannot be matched" in refusal({"parts": parts[1:], "classes": ["a", "b"]})


def test_an_unlabelled_part_has_no_labels():
    assert read({"parts": ["scans", "photos"]}).labels == [-100] * 60 + [0] * 6 + [1] * 6


def test_real_labels_are_matched_by_class_or_by_heading():
    a, b = table("a.csv", "file,x,z", ["1,2"]), table("b.csv", "file,z,x", ["3,4"])
    assert "a.csv has 'x', 'z', but b.csv has 'z', 'x'" in refusal({"parts": [a, b]})
    assert "columns differ" in refusal({"parts": [a, b], "classes": ["x", "z"]})
    assert "columns differ" in refusal({"parts": [a, {"path": b, "columns": ["file", "z", "x"]}]})
    assert read({"parts": [a, b], "columns": ["file", "x", "z"]}).labels == [[1, 2], [4, 3]]
    got = read({"parts": [{"path": a, "classes": ["x", "z"]}, {"path": b, "classes": ["z", "w"]}]})
    assert (got.classes, got.labels) == (["w", "x", "z"], [[0, 1, 2], [4, 0, 3]])


def test_each_part_has_its_own_masks(data):
    for name, number in (("a", 1), ("b", 2)):
        write(data / name / "0.png", png(number))
        write(data / f"{name}-masks/0.png", png(10 * number, "L"))
    write_tar(data / "c.tar", {"0.png": png(3), "0.seg.png": png(30, "L")})
    parts = [{"path": name, "masks": f"{name}-masks"} for name in "ab"]
    parts.append({"path": "c.tar", "mask_column": "seg.png"})
    got = read({"parts": parts}, "masks")
    assert (got.numbers, got.more) == ([1, 2, 3], [10, 20, 30])
    assert "a has masks, but photos has none" in refusal({"parts": ["photos", parts[0]]})


def test_fields_that_are_stored_alike_stay_where_they_lie(data):
    for number in PHOTOS:
        write(data / f"photos/{class_of(number)}/{number:02}.json", f'{{"v": {number}, "w": 7}}')
    source = {"fields": {"v": {"from": "json.v", "type": "int64"}}, "parts": [web(), "photos"]}
    index(source, "all.listing")
    write(data / "photos/dog/00.json", '{"v": -1, "w": 7}')
    expected = [*(n // 4 for n in WEB), -1, *PHOTOS[1:]]
    assert read({"path": "all.listing", "fields": source["fields"]}, "v").more == expected
    source["parts"][1] = {"path": "photos", "fields": {"v": {"from": "json.w"}}}
    assert read(source, "v").more == expected[:24] + [7] * 12
    assert "another where, split, limit or fields" in refusal(source, "--data", "all.listing")


def test_a_file_that_two_parts_name_stays_in_one_fold():
    folds = folds_of({"parts": [scans(), scans(where={"fold": [0, 1]})]}, 2)
    assert len(folds[0] + folds[1]) == 84
    assert not set(folds[0]) & set(folds[1])


def test_the_fingerprint_covers_order_and_weights_but_not_the_place(data, monkeypatch):
    def mixed(*weights):
        parts = [{"path": "photos", "weight": weights[0]}, web(weight=weights[1])]
        return fingerprint({"parts": parts}, **SHUFFLED)

    joined = fingerprint({"parts": ["photos", web()]})
    assert mixed(7, 3) == mixed(0.7, 0.3)
    assert len({joined, mixed(7, 3), mixed(3, 7), fingerprint({"parts": [web(), "photos"]})}) == 4
    twins = ["web-0.tar", "web-1.tar"]
    assert fingerprint({"parts": twins}) != fingerprint({"parts": twins[::-1]})
    monkeypatch.chdir(data.parent)
    assert fingerprint({"parts": ["data/photos", "data/web-*.tar"]}) == joined


def test_weights_are_the_parts_shares_of_the_draws():
    parts = [{"path": "photos", "weight": 3}, scans(weight=1), web(weight=0)]
    got = read({"parts": parts}, epochs=40, **SHUFFLED)
    assert len(got.numbers) == 40 * 96
    assert set(got.numbers) == {*PHOTOS, *SCANS}
    assert np.mean([n in PHOTOS for n in got.numbers]) == pytest.approx(0.75, abs=0.03)
    assert_labels_are_right(got)
    drawn = read({"parts": parts}, epochs=40, sampler={"shuffle": True, "balance": True}).numbers
    assert np.mean([n in PHOTOS for n in drawn]) == pytest.approx(0.75, abs=0.03)
    assert np.mean([n % 4 == 0 for n in drawn if n in SCANS]) == pytest.approx(0.5, abs=0.06)


def test_a_saved_listing_of_parts_keeps_its_weights(data, monkeypatch):
    source = {"parts": [{"path": "photos", "weight": 3}, web(weight=1, limit=9)]}
    index(source, "all.listing", **SHUFFLED)
    expected = read(source, **SHUFFLED)[:3]
    assert read({**source, "path": "all.listing"}, **SHUFFLED)[:3] == expected
    saved, reweighted = ("--data", "all.listing"), ("--set", "source.parts.1.weight=5")
    changed = fingerprint(source, *reweighted, **SHUFFLED)
    assert changed == fingerprint(source, *saved, *reweighted, **SHUFFLED)
    assert changed != fingerprint(source, *saved, **SHUFFLED)
    fingerprint({"parts": ["./photos/", {"path": "./web-{0..1}.tar", "limit": 9}]}, *saved)
    assert "in its place" in refusal({"parts": source["parts"][::-1]}, *saved)
    assert "made from 2" in refusal({"parts": ["photos"]}, *saved)
    assert "another where" in refusal({"parts": ["photos", web()]}, *saved)
    monkeypatch.chdir("/")
    assert read({"path": str(data / "all.listing")}, **SHUFFLED)[:3] == expected


def test_a_mixture_resumes_and_outlives_its_daemon_without_being_listed_again(data):
    parts = [{"path": "photos", "weight": 1}, web(weight=1, where={"json.license": "cc0"})]
    mixture = recipe(batch={"size": 4}, source={"parts": parts}, **SHUFFLED)
    with feedline.Loader(mixture, threads=1) as loader:
        expected = stream(loader, 30)
    with feedline.Loader(mixture, threads=1) as loader:
        assert stream(loader, 2) == expected[:2]
        state = loader.state_dict()
    other = feedline.Loader(mixture, threads=1, overrides={"source.parts.0.weight": 2})
    with other, pytest.raises(feedline.Error, match="dataset"):
        other.load_state_dict(state)
    with feedline.Loader(mixture, threads=1) as loader:
        loader.load_state_dict(state)
        shutil.copytree(data / "photos/dog", data / "photos/added")
        os.kill(loader.stats()["pid"], signal.SIGKILL)
        assert stream(loader, 28) == expected[2:]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"parts": ["photos", "birds.txt"]}, "give the part with integers its `classes`"),
        ({"parts": ["birds.txt", "reals.csv"]}, "set source.label_type to real"),
        ({"parts": ["reals.csv", "scans"]}, "but scans has no labels"),
        ({"parts": ["reals.csv", "pairs.csv"]}, "has 1 numbers for each sample, but pairs.csv"),
        ({"parts": ["photos", "upper.csv"]}, "'dog' of photos and the class 'Dog' of upper.csv"),
        ({"parts": [{"path": "birds.txt", "classes": ["\u03a9", "\u2126"]}]}, "would become one"),
        ({"parts": ["photos", "absent"]}, "source.parts: absent: "),
        ({"parts": ["photos"], "path": "scans"}, "source.parts names the dataset too"),
        ({"parts": [scans(), "photos"], "where": {"fold": 1}}, "photos: source.where names 'fold'"),
        ({"parts": [{"path": "photos", "weight": 1}]}, "needs shuffle: true"),
        ({"parts": [{"path": "photos", "weight": 1}, "scans"]}, "this part has no weight"),
        ({"parts": [{"path": "photos", "weight": 0}]}, "all 0"),
        ({"parts": [{"path": "photos", "weight": -1}]}, "weight must be from 0"),
        ({"parts": [scans(weight=1), web(weight=1)], "where": {"class": "ant"}}, "leaves none"),
        ({"parts": [{"path": "photos", "wieght": 1}]}, "did you mean 'weight'"),
        ({"parts": [{"parts": ["photos"]}]}, "a part has no key 'parts'"),
        ({"parts": [{"limit": 1}]}, "a part needs a path"),
        ({"parts": [{"path": "photos", "allow_missing": True}]}, "move it up"),
        ({"parts": ["photos"], "masks": "scans"}, "give each part its own `masks`"),
        ({"parts": [web(fields={"a": {"from": "txt"}})]}, "declare 'a' in source.fields"),
        ({"parts": [web(fields={"a": None})], "fields": {"a": {"type": "text"}}}, "`missing`"),
        ({"parts": []}, "parts must be a list"),
        ({"parts": ["photos"] * 257}, "over the limit of 256"),
    ],
)
def test_parts_that_cannot_be_united_are_refused(source, words):
    table("reals.csv", "file,age", ["0.5"])
    table("pairs.csv", "file,age,size", ["0.5,1"])
    table("upper.csv", "file,label", ["Dog"])
    assert words in refusal(source)
