"""Typed tables: data in memory, Hugging Face datasets, Parquet, Arrow and JSON Lines."""

import itertools
import json
import os
import pickle
import shutil
import signal
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from torch.utils.data import Subset

import feedline
from stored_datasets import WAYS, Store, datasets, pa, pd, pl, pq
from support import ALL_FIELDS, digest, recipe, run, small_recipe, start_python, stream, write_tree

pytestmark = pytest.mark.filterwarnings("ignore:.*as many classes")

PLAIN = recipe({"resize": {"size": [8, 8]}})


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def small_tree(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("small"), 6, sides=(16, 24), classes=3)


@pytest.fixture
def store(small_tree, tmp_path):
    return Store(small_tree, tmp_path)


def read(data, fields=("labels",), /, **source):
    """One unshuffled batch of all the samples, as lists, and the classes."""
    content = PLAIN | {"source": source}
    with feedline.Loader(
        content, data=data, fields=fields, batch_size=64, last_batch="partial"
    ) as loader:
        (batch,) = loader
        columns = [f if isinstance(f, list) else f.tolist() for f in batch]
        return (*columns, list(loader.classes))


def refusal(data, fields=("labels",), /, **source):
    with pytest.raises(feedline.Error) as caught:
        read(data, fields, **source)
    return str(caught.value)


def write_parts(folder, *tables):
    """As Spark leaves a folder."""
    folder.mkdir()
    (folder / "_SUCCESS").touch()
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), folder / f"part-{number:05}-c000.snappy.parquet")
    return folder


def batches(data):
    with feedline.Loader(small_recipe(), data=data, fields=ALL_FIELDS, seed=3) as loader:
        return [digest(batch) for batch in loader]


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_storing_gives_the_folders_batches(dataset, tmp_path, way):
    assert batches(getattr(Store(dataset, tmp_path), way)()) == batches(dataset)


# In memory


def test_a_list_of_paths_has_no_labels(store):
    with pytest.warns(feedline.DatasetWarning, match="label_from"):
        assert read(store.paths, ("labels", "paths")) == ([-100] * 6, store.paths, [])
    assert read(store.paths, label_from="folder") == (store.labels, store.images.classes)


@pytest.mark.parametrize(
    ("labels", "expected", "classes"),
    [
        (["b", "a", "b"], [1, 0, 1], ["a", "b"]),
        (np.array([7, 0, 2]), [7, 0, 2], []),
        ([True, False, True], [1, 0, 1], []),
        ([1.0, 2.0, 3], [[1], [2], [3]], []),
        ([[0.5, 1], [2, 3], [4, 5]], [[0.5, 1], [2, 3], [4, 5]], []),
        ([[0, 1], [1, 1], [0, 0]], [[0, 1], [1, 1], [0, 0]], []),
        ([[2], [0, 1], []], [[0, 0, 1], [1, 1, 0], [0, 0, 0]], []),
        ([["a, b", "c"], [], ["c"]], [[1, 1], [0, 0], [0, 1]], ["a, b", "c"]),
    ],
)
def test_the_labels_type_says_what_they_are(store, labels, expected, classes):
    pairs = list(zip(store.paths, labels, strict=False))
    assert read(pairs) == (expected, classes)
    assert read(pd.DataFrame(pairs, columns=["image", "label"])) == (expected, classes)
    rows = [{"file": path, "label": np.array(label).tolist()} for path, label in pairs]
    (store.folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert read(store.folder / "rows.jsonl") == (expected, classes)


def test_lists_that_could_mean_two_things_need_a_label_type(store):
    pairs = list(zip(store.paths, [[0, 2], [1, 2]], strict=False))
    assert "source.label_type" in refusal(pairs)
    assert read(pairs, label_type="real")[0] == [[0, 2], [1, 2]]
    assert read(pairs, label_type="integer")[0] == [[1, 0, 1], [0, 1, 1]]


def test_a_null_label_is_refused_unless_the_recipe_says_what_it_is(store):
    frame = pd.DataFrame({"path": store.paths[:3], "label": ["a", None, "b"]})
    assert "row 1" in refusal(frame)
    assert "source.blank_label" in refusal(frame)
    assert read(frame, blank_label=-100) == ([0, -100, 1], ["a", "b"])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([None, 3], [7, 3]),
        ([float("nan"), 3], [7, 3]),
        ([None, [0.5, 2]], [[7, 7], [0.5, 2]]),
        ([[], [0.5, 2]], [[7, 7], [0.5, 2]]),
    ],
)
def test_a_blank_label_is_like_the_others_even_if_it_comes_first(store, labels, expected):
    pairs = list(zip(store.paths, labels, strict=False))
    for data in (pairs, pd.DataFrame(pairs, columns=["image", "label"], dtype=object)):
        assert "source.blank_label" in refusal(data)
        assert read(data, blank_label=7)[0] == expected


def test_integer_labels_get_the_warnings_of_a_list(store):
    with pytest.warns(feedline.DatasetWarning, match="single class"):
        read([(path, 1) for path in store.paths])
    with pytest.warns(feedline.DatasetWarning, match="as many classes"):
        read(list(zip(store.paths * 5, range(30), strict=True)))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_categories_are_the_classes_in_a_frame_and_in_its_files(store, library):
    columns, file = {"path": store.paths[:2], "label": ["a", "z"]}, store.folder / "rows.parquet"
    if library == "pandas":
        frame = pd.DataFrame(columns).astype({"label": pd.CategoricalDtype([*"zma"])})
        frame.to_parquet(file, row_group_size=1)
    else:
        frame = pl.DataFrame(columns, schema_overrides={"label": pl.Enum([*"zma"])})
        frame.write_parquet(file, row_group_size=1)
    for data in (frame, pa.table(frame), file):
        assert read(data) == ([2, 0], [*"zma"])


def test_names_are_sorted_where_no_one_order_of_categories_is_stored(store):
    def frame(names):
        return pd.DataFrame({"path": store.paths[:2], "label": pd.Categorical([*names], [*names])})

    frame("za").to_parquet(store.folder / "plain.parquet", use_dictionary=False)
    assert read(store.folder / "plain.parquet") == ([1, 0], [*"az"])
    folder = write_parts(store.folder / "parts", frame("za"), frame("ma"), frame("za"))
    assert read(folder) == ([2, 0, 1, 0, 2, 0], [*"amz"])
    assert read(frame("10"), label_type="integer") == ([1, 0], [])


def test_a_frames_index_and_odd_columns_do_not_move_the_others(store):
    paths = list(map(Path, store.paths[:2]))
    frame = pd.DataFrame({"odd": [object()] * 2, "path": paths, "a": [3, 4], "b": [5, 6]})
    assert read(frame.set_index(["b", "a"], drop=False), columns=[2, 3])[0] == [3, 4]
    indexed = frame.set_index(["b", "a"], drop=False).drop(columns="b")
    assert read(indexed, ("labels", "b"), columns=[2, 3])[:2] == ([3, 4], [5, 6])
    message = refusal(frame, columns=["path", "odd"])
    assert "pyarrow says" in message
    assert "0x" not in message  # ranks would then have different tables
    others = pd.DataFrame({"path": paths, "label": [3, 4]}).astype("category")
    for data in (others, pl.DataFrame({"path": paths, "label": [3, 4]})):
        assert read(data, ("paths", "labels"))[:2] == (store.paths[:2], [3, 4])


def test_a_column_of_any_type_leaves_the_table_readable(store):
    odd = {
        "span": pa.array([(1, 2, 3)], pa.month_day_nano_interval()),
        "sized": [{"bytes": 5, "path": "a"}],
        "listed": [{"bytes": [5], "path": "a"}],
    }
    table = pa.table({"path": store.paths[:1], "label": [4], **odd})
    assert read(table, ("labels", "sized"))[:2] == ([4], ['{"bytes": 5, "path": "a"}'])
    assert read(table.to_reader())[0] == [4]


def test_a_large_column_is_read_if_the_recipe_names_it(store):
    table = pa.table({"path": store.paths[:1], "label": [0], "notes": ["a" * (65 << 20)]})
    content = PLAIN | {"source": {"fields": {"text": {"from": "notes", "type": "text"}}}}
    (store.folder / "recipe.yaml").write_text(json.dumps(content))
    with feedline.Loader(PLAIN, data=table) as loader:
        assert "notes" not in loader.schema
    for given in (content, store.folder / "recipe.yaml"):
        with feedline.Loader(given, data=table) as loader:
            assert "text" in loader.schema


def test_a_subset_counts_from_the_end_and_may_not_change_labels(store):
    class Relabelled(Subset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0], 0

        def __getitems__(self, indices):
            return [self[index] for index in indices]

    assert read(Subset(store.dataset(), [-1, 0]))[0] == [2, 0]
    assert "__getitem__" in refusal(Relabelled(store.images, [5, 2]))


def test_subsets_and_categories_keep_the_wholes_labels(store):
    assert read(Subset(store.images, [5, 2])) == ([2, 1], store.images.classes)
    frame = store.pandas_paths().astype({"class": "category"})
    assert read(frame.iloc[4:]) == ([2, 2], store.images.classes)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (3, "a list of paths"),
        ({"a.jpg"}, "sorted(data)"),
        (["a.jpg", ("b.jpg", 1)], "item 1"),
        ([("a.jpg", 1), ("b.jpg", "cat")], "several types"),
        ([], "no rows"),
        ([("a.jpg", [[1]])], "list of lists"),
        (itertools.count(), "item 0"),
        (pl.LazyFrame({"path": ["a.jpg"]}), "collect()"),
    ],
)
def test_other_objects_are_refused(data, words):
    assert words in refusal(data)


@pytest.mark.parametrize("way", ["pairs", "arrow_table", "dataset_from_disk"])
def test_data_in_memory_survives_the_daemons_death_and_pickling(tree, tmp_path, way):
    with feedline.Loader(small_recipe(), data=tree) as loader:
        expected = stream(loader, 40)
    data = getattr(Store(tree, tmp_path), way)()
    with feedline.Loader(small_recipe(), data=data) as loader:
        with pickle.loads(pickle.dumps(loader)) as copy:
            assert stream(copy, 5) == expected[:5]
        got = stream(loader, 5)
        os.kill(loader.stats()["pid"], signal.SIGKILL)
        assert got + stream(loader, 35) == expected


def test_ranks_share_a_daemon_only_if_their_data_is_equal(store, monkeypatch):
    code = """
import json, sys, feedline
pairs, rank = json.loads(sys.argv[1]), int(sys.argv[2])
recipe = {"stages": ["decode", {"resize": {"size": [8, 8]}}, {"batch": {"size": 2}}]}
loader = feedline.Loader(recipe, data=pairs, rank=rank, world_size=3, shared=True)
print(json.dumps([loader.stats()["pid"], next(iter(loader))[1].tolist()]))
sys.stdin.read()
"""
    pairs = [[path, number] for number, path in enumerate(store.paths)]
    other = [[path, number + 10] for path, number in pairs]
    for name, value in {"WORLD_SIZE": "3", "RANK": "0"}.items():
        monkeypatch.setenv(name, value)
    ranks = [
        start_python(code, json.dumps(data), rank, stdin=-1)
        for rank, data in enumerate([pairs, pairs, other])
    ]
    pids, labels = zip(*(json.loads(rank.stdout.readline()) for rank in ranks), strict=True)
    for rank in ranks:
        rank.communicate()
    assert labels == ([0, 1], [2, 3], [14, 15])
    assert pids[0] == pids[1] != pids[2]


# Hugging Face


def test_select_filter_and_shuffle_are_respected_without_a_copy(store):
    whole = store.dataset_from_disk()
    part = whole.shuffle(seed=1).filter(lambda label: label != 1, input_columns="label")
    part = part.select([3, 0, 1])
    labels, stored, paths, classes = read(part, ("labels", "image", "paths"))
    rows = part.cast_column("image", datasets.Image(decode=False))
    assert labels == [row["label"] for row in rows]
    assert stored == [row["image"]["bytes"] for row in rows]
    assert classes == store.images.classes
    assert all(path.startswith(str(store.folder / "saved" / "data-0000")) for path in paths)


@pytest.mark.parametrize("as_file", [False, True])
def test_class_labels_keep_their_order_and_follow_the_recipes_by_name(store, as_file):
    dataset = store.dataset().select(range(3)).remove_columns("label")
    dataset = dataset.add_column("kind", [0, -1, 2], feature=datasets.ClassLabel(names=[*"zxy"]))
    if as_file:
        dataset.to_parquet(store.folder / "kinds.parquet")
        dataset = store.folder / "kinds.parquet"
    assert read(dataset) == ([0, -100, 2], [*"zxy"])
    assert read(dataset, classes=[*"xyz"]) == ([2, -100, 1], [*"xyz"])


def test_a_class_label_of_minus_one_keeps_its_place_among_several(store):
    kind = datasets.ClassLabel(names=[*"xy"])
    dataset = store.dataset().select(range(2))
    dataset = dataset.add_column("a", [-1, 1], feature=kind).add_column("b", [0, -1], feature=kind)
    assert read(dataset, columns=["image", "a", "b"])[0] == [[-100, 0], [1, -100]]


def test_a_dataset_dict_names_its_splits(store):
    assert "'train'" in refusal(datasets.DatasetDict(train=store.dataset()))


def test_images_may_be_bytes_or_paths_row_by_row(store):
    images = [{"bytes": store.contents()[0], "path": None}, {"bytes": None, "path": store.paths[1]}]
    pq.write_table(pa.table({"image": images}), store.folder / "mixed.parquet")
    mixed, plain = store.folder / "mixed.parquet", store.paths[:2]
    assert read(mixed, ("images",)) == read(plain, ("images",))


def test_a_null_image_is_a_bad_sample_in_its_own_place(store):
    table = pa.table({"image": [store.contents()[0], None, store.contents()[1]]})
    content = PLAIN | {"on_bad_sample": "blank"}
    with feedline.Loader(content, data=table, fields=("valid",), batch_size=3) as loader:
        assert next(iter(loader))[0].tolist() == [True, False, True]


def test_a_column_of_images_may_be_the_masks(store):
    masks = [Image.new("L", Image.open(path).size, i) for i, path in enumerate(store.paths)]
    dataset = store.dataset().remove_columns("label")
    encoded = [datasets.Image().encode_example(mask) for mask in masks]
    dataset = dataset.add_column("annotation", encoded, feature=datasets.Image())
    dataset.to_parquet(store.folder / "masks.parquet")
    got, _ = read(store.folder / "masks.parquet", ("masks",), mask_column="annotation")
    assert [np.unique(mask).tolist() for mask in got] == [[number] for number in range(6)]


# Choosing columns


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ({"width": [9, 9], "label": [1, 2], "age": [3, 4]}, [1, 2]),
        ({"id": [9, 8], "Category_ID": [1, 2], "age": [3, 4]}, [1, 2]),
        ({"image_id": [9, 8], "age": [3, 4], "fold": [0, 1]}, [3, 4]),
        ({"text": ["a cat", "a dog"]}, [-100, -100]),
        ({"Unnamed: 0": [0, 1], "level_0": [0, 1]}, [-100, -100]),
        ({"target": [None, None], "age": [3, 4]}, [-100, -100]),
        ({"age": [1, 2], "sex": [0, 1]}, None),
        ({"class": [1, 2], "target": [0, 1]}, None),
    ],
)
def test_the_label_column_is_found_only_if_it_is_evident(store, others, expected):
    frame = pd.DataFrame({"file": store.paths[:2], **others})
    if expected:
        assert read(frame)[0] == expected
        return
    message = refusal(frame)
    assert all(word in message for word in ["source.columns", "'file' (text)", *others])
    last = list(others)[-1]
    assert read(frame, columns=["file", last])[0] == others[last]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("target", [1, "a"]),
        ("breed", [1, "a"]),
        ("class", [{"id": 1}, {"id": 2}]),
        ("label", [b"cat", b"dog"]),
    ],
)
def test_no_other_column_stands_in_for_a_label_that_cannot_be_used(store, name, values):
    frame = pd.DataFrame({"image": store.contents()[:2], name: values, "age": [3, 4]})
    assert f"'{name}'" in refusal(frame)
    assert read(frame, columns=["image", "age"])[0] == [3, 4]


def test_no_other_column_stands_in_for_class_labels_that_differ_between_files(store):
    dataset = store.dataset().rename_column("label", "kind").add_column("age", range(6))
    for names in ("abc", "cba"):
        renamed = dataset.cast_column("kind", datasets.ClassLabel(names=[*names]))
        renamed.to_parquet(store.folder / f"{names}.parquet")
    assert "source.parts unites" in refusal(store.folder / "*.parquet")


def test_images_that_are_objects_are_refused_by_name(store):
    frame = pd.DataFrame({"image": [Image.new("L", (2, 2))], "label": [0]})
    assert "'image' cannot be used" in refusal(frame)


def test_two_columns_of_images_need_a_choice(store):
    frame = pd.DataFrame({"left": store.paths[:2], "right": store.paths[2:4]})
    assert "source.columns" in refusal(frame)
    assert read(frame, ("paths",), columns=["right"])[0] == store.paths[2:4]
    assert "'left' (text), 'right' (text)" in refusal(frame, columns=["middle"])


def test_ids_patterns_and_keys(store):
    shutil.copy(store.paths[0], store.folder / "7.jpg")
    table = pa.table({"id": [7], "meta": [{"kind": {"number": 4}, "score": 0.5}]})
    source = {"root": str(store.folder), "pattern": "{id}.jpg"}
    source["fields"] = {"score": {"from": "meta.score", "type": "float32"}}
    got = read(table, ("labels", "score"), columns=["id", "meta.kind.number"], **source)
    assert got == ([4], [0.5], [])


# Fields


@pytest.mark.parametrize("kind", ["memory", "parquet", "jsonl"])
def test_every_column_is_a_field(store, kind):
    columns = {
        "label": [0, 1],
        "id": [2**63 - 1, -5],
        "Score": [0.25, None],
        "score": [1.5, 2.5],
        "caption": ['a "b",\n\u00e9', None],
        "box": [[1, 2], [3, 4]],
        "flag": [True, False],
        "count": [1, None],
    }
    data = table = pa.table({"path": store.paths[:2], **columns})
    if kind == "parquet":
        pq.write_table(table, data := store.folder / "rows.parquet")
    elif kind == "jsonl":
        data = store.folder / "rows.jsonl"
        data.write_text("\n".join(map(json.dumps, table.to_pylist())))
    names = ("id", "Score", "score", "caption", "box", "flag", "valid")
    expected = [columns["id"], [0.25, np.nan], [1.5, 2.5], [columns["caption"][0], ""]]
    np.testing.assert_equal(read(data, names), (*expected, columns["box"], [1, 0], [True] * 2, []))
    assert "'count'" in refusal(data, ("count",))
    declared = {"count": {"type": "int64", "missing": -1}, "s": {"from": "score", "type": "text"}}
    assert read(data, ("count", "s"), fields=declared)[:2] == ([1, -1], ["1.5", "2.5"])


def test_a_column_past_the_limit_is_a_field_once_it_is_declared(store):
    frame = pd.DataFrame({"path": store.paths[:1], "label": 0, **{f"c{i}": i for i in range(60)}})
    assert read(frame, ("c45",))[0] == [45]
    assert "no field" in refusal(frame, ("c59",))
    assert read(frame, ("c59",), fields={"c59": {"type": "int64"}})[0] == [59]


def test_a_state_follows_the_rows_and_not_their_files(store):
    with feedline.Loader(small_recipe(), data=store.parquet_by_pyarrow(), batch_size=2) as loader:
        state = loader.state_dict()
    with feedline.Loader(small_recipe(), data=store.arrow_table(), batch_size=2) as loader:
        loader.load_state_dict(state)
    swapped = store.arrow_table().take([1, 0, 2, 3, 4, 5])
    loader = feedline.Loader(small_recipe(), data=swapped, batch_size=2)
    with loader, pytest.raises(feedline.Error, match="dataset"):
        loader.load_state_dict(state)


# Files


def test_partition_folders_are_columns(store):
    folder = store.folder / "donn\u00e9es"
    table = store.arrow_table().append_column("split", [["train", "test"] * 3])
    pq.write_to_dataset(table, folder, partition_cols=["label", "split"])
    assert read(folder, ("labels", "label"), where={"split": "test"})[:2] == ([0, 1, 2],) * 2
    assert "several splits" in refusal(folder, where={"label": 1})


def test_files_agree_on_types_that_their_writers_guessed(store):
    first, empty = {"path": store.paths[:2], "label": [0, 1]}, {"path": [], "label": []}
    folder = write_parts(store.folder / "empty", pd.DataFrame(empty), first, pd.DataFrame(empty))
    assert read(folder)[0] == [0, 1]
    lists = [{"path": store.paths[:1], "label": [row]} for row in ([1, 0], [0.5, 1])]
    assert read(write_parts(store.folder / "lists", *lists))[0] == [[1, 0], [0.5, 1]]


def test_a_folder_must_hold_one_whole_split(store):
    hub = store.parquet_folder()
    first = hub / "data" / "train-00000-of-00003.parquet"
    test = shutil.copy(first, hub / "data" / "test-00000-of-00001.parquet")
    assert "several splits" in refusal(hub)
    with pytest.warns(feedline.DatasetWarning, match="several splits"):
        read(hub / "data" / "*.parquet")
    os.remove(test)
    os.remove(first)
    assert "one of 3 files, but 2" in refusal(hub)


@pytest.mark.parametrize("way", ["parquet_by_pyarrow", "arrow_file", "saved_dataset"])
def test_a_truncated_file_is_named(store, way):
    data = getattr(store, way)()
    file = min(data.glob("*.arrow")) if data.is_dir() else data
    os.truncate(file, file.stat().st_size - 20)
    assert f"{file} is truncated" in refusal(data)


def test_other_encodings_are_named(store):
    assert "GZIP" in refusal(store.parquet_by_pyarrow(compression="gzip")).upper()
    delta = {"use_dictionary": False, "column_encoding": {"image": "DELTA_LENGTH_BYTE_ARRAY"}}
    assert "DELTA_LENGTH_BYTE_ARRAY" in refusal(store.parquet_by_pyarrow(**delta))
    store.arrow_table().to_pandas().to_feather(store.folder / "lz4.feather")
    assert "uncompressed" in refusal(store.folder / "lz4.feather")


@pytest.mark.parametrize("way", ["parquet_by_pyarrow", "arrow_file"])
def test_a_file_that_is_relabelled_during_a_run_fails_the_batch(store, way):
    file = getattr(store, way)()
    with feedline.Loader(small_recipe(), data=file, batch_size=2, prefetch=1) as loader:
        stream(loader, 1)
        file.write_bytes(file.read_bytes())
        stream(loader, 9)
        store.labels = store.labels[::-1]
        (store.folder / "new").mkdir()
        store.folder /= "new"
        getattr(store, way)().replace(file)
        with pytest.raises(feedline.Error, match="has changed"):
            stream(loader, 100)


def test_without_pyarrow_the_extra_is_named_and_a_saved_listing_works(store, monkeypatch):
    file, listing = store.parquet_by_pyarrow(), store.folder / "saved.listing"
    environment = os.environ | {"FEEDLINE_PYTHON": sys.executable}
    done = run("index", "imagenet-eval", "--data", file, "-o", listing, env=environment)
    assert done.returncode == 0, done.stderr
    (store.folder / "sitecustomize.py").write_text("import sys; sys.modules['pyarrow'] = None")
    monkeypatch.setenv("PYTHONPATH", str(store.folder))
    assert "feedline[tables]" in refusal(file)
    monkeypatch.setenv("FEEDLINE_PYTHON", "/no/python")
    assert "feedline[tables]" in refusal(file)
    assert read(listing, ("labels", "label"))[:2] == (store.labels, store.labels)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_json_lines_as_editors_save_them(store, ending):
    rows = [json.dumps(row | {"loss": float("nan")}) for row in store.rows()]
    file = store.folder / "rows.txt"
    file.write_bytes(("\ufeff" + (" " + ending * 2).join(rows)).encode())
    assert read(file, root=str(store.tree))[0] == store.labels


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"file_name": "a.jpg", "label": 1', "cut short"),
        ("{'file_name': 'a.jpg'}", "malformed"),
        ('{"file_name": "a.jpg", "label": cat}', "double quotes"),
        ('{"label": 1, "label": 2}', "twice"),
        ('[{"file_name": "a.jpg"}]', "one whole object"),
    ],
)
def test_a_wrong_line_is_named(store, line, words):
    (store.folder / "rows.jsonl").write_text(f"{json.dumps(store.rows()[0])}\r\n\r\n{line}\n")
    message = refusal(store.folder / "rows.jsonl")
    assert "line 3" in message
    assert words in message


def test_metadata_beside_class_folders_counts_only_when_it_is_asked_for(store):
    tree = shutil.copytree(store.tree, store.folder / "tree")
    rows = "".join(f"{name};{5 - number}\n" for number, name in enumerate(store.names))
    (tree / "metadata.csv").write_text(f"\ufefffile_name;label\n{rows}")
    with pytest.warns(feedline.DatasetWarning, match="imagefolder"):
        assert read(tree)[0] == store.labels
    assert read(tree, format="imagefolder")[0] == [5, 4, 3, 2, 1, 0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["2.0", "1e0"], [2, 1]), (["2.0", "0.5"], [[2], [0.5]]), (["TRUE", "FALSE"], [1, 0])],
)
def test_metadata_in_csv_has_labels_by_their_values_as_a_list_does(store, cells, expected):
    rows = [f"{path},{cell}\n" for path, cell in zip(store.paths, cells, strict=False)]
    (store.folder / "metadata.csv").write_text("file_name,label\n" + "".join(rows))
    assert read(store.folder) == (expected, [])


@pytest.mark.parametrize("heading", ["original_file_name", "file_names", "source.file_name"])
def test_metadata_without_the_column_of_paths_leaves_a_folder_as_it_was(store, heading):
    folder = shutil.copytree(store.tree / store.images.classes[0], store.folder / "flat")
    expected = read(folder, ("paths", "labels"), label_from="none")
    (folder / "metadata.csv").write_text(f"{heading},camera\nIMG_1.jpg,a\n")
    assert read(folder, ("paths", "labels"), label_from="none") == expected


def test_a_tar_file_that_starts_like_arrow_is_a_tar_file(store):
    with tarfile.open(store.folder / "signs.tar", "w", format=tarfile.USTAR_FORMAT) as shard:
        shard.add(store.paths[0], "ARROW1/a.jpg")
        shard.add(store.paths[1], "STOP/b.jpg")
    assert read(store.folder / "signs.tar") == ([0, 1], ["ARROW1", "STOP"])


def test_an_image_folder_is_read_as_datasets_reads_it(store):
    train = store.folder / "hub" / "train"
    train.mkdir(parents=True)
    names = [os.path.basename(shutil.copy(path, train)) for path in store.paths][::-1]
    rows = [{"file_name": name, "text": f"photo {name}"} for name in names]
    (train / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    theirs = datasets.load_dataset(
        "imagefolder", data_dir=str(train.parent), cache_dir=str(store.folder), split="train"
    )
    fields = ("images", "text", "labels")
    assert read(train.parent, fields) == read(train, fields) == read(theirs, fields)
    assert read(train, ("text",))[0] == [row["text"] for row in rows]


def test_tables_can_be_filtered_grouped_and_joined(store):
    frame = store.pandas_paths().assign(fold=[0, 1, 2] * 2, patient=[*"aabbcc"])
    assert read(frame, ("fold", "labels"), where={"fold": [1]})[:2] == ([1, 1], [0, 2])
    split = {"folds": 3, "part": "validation", "group": "patient"}
    first, second = read(frame, ("patient",), split=split)[0]
    assert first == second
    parts = [str(store.parquet_by_datasets()), str(store.zip_stored()), str(store.json_lines())]
    images, labels, classes = read(store.tree, ("images", "labels"))
    assert read(None, ("images", "labels"), parts=parts) == (images * 3, labels * 3, classes)


def test_a_tables_paths_may_lead_into_a_zip_file(store):
    frame = pd.DataFrame({"path": store.names, "label": store.labels})
    expected = read(store.tree, ("images", "labels"))[:2]
    assert read(frame, ("images", "labels"), root=str(store.zip_deflated()))[:2] == expected
