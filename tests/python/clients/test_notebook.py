"""What a Loader offers to someone who is exploring: repr, peek, preview, labels and errors."""

import ast
import base64
import inspect
import io
import json
import os
import pickle
import re
import signal
import threading
import warnings
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from PIL import Image
from torchvision import transforms

import feedline
from feedline._notebook import _without_secrets
from support import computed, digest, recipe, run, save_recipe, small_recipe


@pytest.fixture
def loader(tree):
    with feedline.Loader(small_recipe(), data=tree, threads=1, memory="256M") as opened:
        yield opened


def pixels(source):
    return np.asarray(Image.open(io.BytesIO(source) if isinstance(source, bytes) else source))


def test_repr_says_what_it_holds(tree, start):
    with feedline.Loader("imagenet-train", data=tree, batch_size=8, seed=3) as loader:
        loader.set_epoch(2)
        assert repr(loader) == (
            f"<feedline.Loader 'imagenet-train' on '{tree}': 40 samples in 4 classes ('class0', "
            "'class1', 'class2', ...), batches of 8 with (images, labels), seed 3, epoch 2>"
        )
    assert repr(loader) == f"<feedline.Loader 'imagenet-train' on '{tree}', closed>"
    endpoint = start().endpoint
    with feedline.Loader("r", endpoint=endpoint, rank=1, world_size=2) as loader:
        len(loader)
        assert re.match(f"<feedline.Loader 'r' from '{endpoint}': .* rank 1 of 2", repr(loader))
    assert _without_secrets("https://me:pw@host/a@b.tar?sig=1") == "https://host/a@b.tar"


def test_help_explains_every_argument():
    for function, text in [(feedline.Loader, feedline.Loader), [feedline.Loader.preview] * 2]:
        names = set(inspect.signature(function).parameters) - {"self", "unknown"}
        assert names <= set(re.findall(r"^ *(\w+): \S", inspect.getdoc(text), re.M))


def test_peek_gives_what_comes_next_and_moves_nothing(loader, tree):
    with feedline.Loader(small_recipe(), data=tree) as undisturbed:
        expected = [digest(batch) for _ in range(3) for batch in undisturbed]
    state = loader.state_dict()
    assert digest(loader.peek()) == digest(loader.peek()) == expected[0]
    assert (loader.state_dict(), loader.address) == (state, None)
    for step, batch in enumerate(loader):
        assert digest(batch) == expected[step]
        state, address = loader.state_dict(), loader.address
        assert digest(loader.peek()) == expected[step + 1]
        assert (loader.state_dict(), loader.address) == (state, address)
    next(iter(loader))  # a pass that is dropped, after which the next loop starts epoch 2
    assert digest(loader.peek()) == expected[10]
    loader.load_state_dict(loader.state_dict())
    assert digest(loader.peek()) == expected[6]
    loader.load_state_dict(state)  # after an epoch's last batch
    assert digest(loader.peek()) == expected[5]


def test_peek_is_this_ranks_batch_with_its_transform_and_leaves_the_rank_open(tree, monkeypatch):
    def shift(batch, rng):
        return (batch[0] + rng.integers(1000),)

    with feedline.Loader(small_recipe(), data=tree, fields="indices", transform=shift) as loader:
        alone = loader.peek()[0].tolist()
        repr(loader)
        monkeypatch.setenv("RANK", "1")
        monkeypatch.setenv("WORLD_SIZE", "2")
        assert alone != loader.peek()[0].tolist() == next(iter(loader))[0].tolist()


def test_peek_and_preview_take_a_compose_and_a_sample_transform(tree):
    def crop(sample, rng):
        top = rng.integers(8)
        return {**sample, "images": sample["images"][:, top : top + 8, :8]}

    compose = transforms.Compose([transforms.Resize(32), transforms.ToTensor()])
    options = {"batch_size": 4, "sample_transform": crop, "sample_workers": 1}
    with feedline.Loader(compose, data=tree, **options) as loader:
        assert "before any transform of your own" in loader.preview(count=2).notes
        assert "40 samples" in repr(loader)
        assert loader.peek()[0].shape == (4, 3, 8, 8)
        assert digest(loader.peek()) == digest(next(iter(loader)))


def test_peek_says_why_there_is_no_batch(tree):
    with (
        feedline.Loader(small_recipe(), data=tree, batch_size=41, last_batch="drop") as loader,
        pytest.raises(feedline.Error, match="40 samples do not fill one step"),
    ):
        loader.peek()


def test_preview_is_the_commands_sheet_of_the_next_batch(tree, tmp_path):
    path, sheet = save_recipe(tmp_path / "r.yaml", small_recipe()), tmp_path / "sheet.png"
    options = {"overrides": {"flip.p": 1}, "seed": 5, "threads": 1, "memory": "256M"}
    with feedline.Loader(path, data=tree, **options) as loader:
        loader.set_epoch(2)
        batches = iter(loader)
        next(batches)
        state = loader.state_dict()
        command = ("preview", path, "--data", tree, "--set", "flip.p=1", "-o", sheet)
        run(*command, "--seed", 5, "--epoch", 2, "--start", 8, "--count", 12)
        shown = loader.preview()
        assert shown.data == sheet.read_bytes()
        assert shown._repr_mimebundle_() == {"image/png": base64.b64encode(shown.data).decode()}
        run(*command, "--at", loader.address, "--draws", 2, "--size", 32)
        assert loader.preview(loader.address, draws=2, size=32).data == sheet.read_bytes()
        assert loader.state_dict() == state


def test_preview_shows_the_recipe_and_listing_that_the_loader_opened(tree, tmp_path, monkeypatch):
    (tmp_path / "data/a").mkdir(parents=True)
    files = sorted(tree.glob("*/*"))
    for number in (1, 2):
        os.link(files[number], tmp_path / f"data/a/{number}.jpg")
    monkeypatch.chdir(tmp_path)
    with feedline.Loader(save_recipe(Path("r.yaml"), small_recipe()), data="data") as loader:
        before = loader.preview().data
        os.link(files[0], "data/a/0.jpg")
        Path("r.yaml").write_text("no recipe")
        monkeypatch.chdir(tmp_path / "data")
        assert loader.preview().data == before
        assert "image/jpeg" in loader.preview(file="sheet.jpg")._repr_mimebundle_()
    assert Image.open(tmp_path / "data/sheet.jpg").format == "JPEG"


def test_preview_of_a_table_in_memory_shows_its_captions_as_text(tree):
    files = [str(path) for path in sorted(tree.glob("*/*"))[:2]]
    captions = ["a cat", "<script>\U000e0100\U0010fffc</script>"]  # no font has the second
    table = pd.DataFrame({"path": files, "label": [0, 1], "caption": captions})
    options = {"fields": ("images", "caption"), "transform": lambda batch, rng: batch}
    with feedline.Loader(recipe({"resize": [32, 32]}), data=table, **options) as loader:
        sheet, bare = loader.preview(), loader.preview(captions=[])
        assert "on data in memory: 2 samples" in repr(loader)
        image = loader.peek()[0][0].transpose(1, 2, 0)
    np.testing.assert_array_equal(pixels(sheet.data)[8:264:8, 8:264:8], image)
    assert len(pixels(sheet.data)) > len(pixels(bare.data))
    assert f"[1] {captions[1]}" in sheet.notes
    assert bare.notes == "the sheet shows the recipe's batches, before any transform of your own"
    page = sheet._repr_mimebundle_()["text/html"]
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_preview_refusals(loader, start, tmp_path):
    for options, words in [
        ({"view": 1}, "last view is 0"),
        ({"file": tmp_path / "a.gif"}, "not in '.gif'"),
        ({"address": "s0-e0-p0-n8-00000000"}, "another dataset"),
    ]:
        with pytest.raises(feedline.Error, match=words):
            loader.preview(**options)
    with (
        feedline.Loader("r", endpoint=start().endpoint) as served,
        pytest.raises(feedline.Error, match=r"with an endpoint .* run `feedline preview"),
    ):
        served.preview()


def test_an_interrupted_preview_leaves_no_process(tree, hang):
    def interrupt(*_):
        raise KeyboardInterrupt

    with hang(tree):
        loader = feedline.Loader(small_recipe(), data=tree)
    children = psutil.Process().children()
    before = signal.signal(signal.SIGUSR1, interrupt)
    timer = threading.Timer(0.5, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1))
    try:
        with loader:
            timer.start()
            with pytest.raises(KeyboardInterrupt):
                loader.preview()
            assert psutil.Process().children() == children
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, before)


def test_labels_are_by_index_and_decode_nothing(tree):
    content = small_recipe(source={"split": {"folds": 4, "fold": 1, "part": "train"}})
    with feedline.Loader(content, data=tree, fields=("labels", "indices")) as loader:
        labels = loader.labels
        assert (labels.dtype, labels.shape, computed(loader)) == (np.int64, (30,), 0)
        assert not labels.flags.writeable
        for delivered, indices in loader:
            np.testing.assert_array_equal(labels[indices], delivered)


@pytest.mark.parametrize("columns", [0, 3])
def test_labels_that_take_several_replies(tree, tmp_path, columns):
    file, rng = next(tree.glob("*/*")), np.random.default_rng(0)
    labels = rng.random((70_000, 3), np.float32) if columns else rng.integers(0, 9, 70_000)
    table = pd.DataFrame(labels, columns=["a", "b", "c"] if columns else ["label"])
    table.insert(0, "path", file.name)
    table.to_csv(tmp_path / "list.csv", index=False)
    content = small_recipe(source={"root": str(file.parent)})
    with warnings.catch_warnings(action="ignore", category=feedline.DatasetWarning):
        loader = feedline.Loader(content, data=tmp_path / "list.csv")
    with loader:
        np.testing.assert_array_equal(loader.labels, labels, strict=True)


def test_the_dataset_has_a_length_and_keeps_no_daemon_alive(tree):
    loader = feedline.Loader(small_recipe(), data=tree)
    assert (len(loader.dataset), loader.dataset.classes) == (40, loader.classes)
    assert loader.dataset.targets is loader.labels
    with pytest.raises(TypeError, match="peek"):
        loader.dataset[0]
    with pickle.loads(pickle.dumps(loader)) as copy:
        copy.dataset, copy.labels = "own", "too"  # as programs for release 0.1.0 may
        assert (copy.dataset, copy.labels) == ("own", "too")
    reference = weakref.ref(loader)
    del loader
    assert reference() is None


def test_paths_take_arrays(loader):
    paths, all_paths = loader.paths, list(loader.paths)
    for kind in (list, np.array, torch.tensor):
        assert paths[kind([7, 39, 7])] == [all_paths[7], all_paths[39], all_paths[7]]
        assert paths[kind([[1], [2]])] == [[all_paths[1]], [all_paths[2]]]
        assert list(paths[kind([5])]) == [all_paths[5]]
        assert paths[kind([])] == []
        for wrong, words in [([0, -1], "padding"), ([1.0, 2.0], "whole"), ([True, False], "mask")]:
            with pytest.raises(IndexError, match=words):
                paths[kind(wrong)]
    assert paths[np.int32(3)] == paths[torch.tensor(3)] == all_paths[3]
    assert paths[loader.labels == 1] == [path for path in all_paths if "class1" in path]
    one = paths[torch.tensor([5])]  # which gave the path itself in release 0.1.0
    assert one == f"{one}" == str(Path(one)) == all_paths[5]
    assert one.endswith(".jpg")


def test_every_argument_of_dataloader_is_taken_or_answered():
    ours = inspect.signature(feedline.Loader).parameters
    theirs = inspect.signature(torch.utils.data.DataLoader).parameters
    for name in theirs.keys() - ours.keys():
        with pytest.raises(TypeError, match=f"no argument '{name}': (?!help|did)"):
            feedline.Loader("imagenet-train", **{name: theirs[name].default})
    with pytest.raises(TypeError, match="did you mean batch_size="):
        feedline.Loader("imagenet-train", batchsize=2)


def test_the_advice_for_dataloaders_arguments_works_as_it_is_written(tree):
    with pytest.raises(TypeError) as caught:
        feedline.Loader("imagenet-eval", num_workers=0, shuffle=True, drop_last=True)
    advice = re.findall(r"give (\w+)=(.*)$", str(caught.value), re.M)
    options = {name: ast.literal_eval(value) for name, value in advice}
    assert options.keys() == {"threads", "overrides", "last_batch"}
    with feedline.Loader("imagenet-eval", data=tree, batch_size=16, **options) as loader:
        assert len(loader) == 2
        assert np.diff(loader.peek()[1]).min() < 0


@pytest.mark.parametrize(
    ("content", "path"),
    [
        (recipe("flip", {"resize": {"size": -1}}), "stages[2].resize.size"),
        (recipe({"resize": "big"}), "stages[1].resize"),
        (recipe({"resize": {"sise": 3}}), "stages[1].resize.sise"),
        (recipe("flop"), "stages[1]"),
        (recipe({"one_of": ["flip", [{"pad": {"fill": "x"}}]]}), "stages[1].one_of[1][0].pad.fill"),
        (recipe(sampler={"shuffle": 3}), "sampler.shuffle"),
        (recipe(source={"fields": {"é": {"type": "txt"}}}), "source.fields.é.type"),
        (recipe(**{"sampler.shuffle": True}), "['sampler.shuffle']"),
        (recipe(device="a\0b"), "device"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_in_a_dict_names_the_keys_path(tree, content, path):
    with pytest.raises(feedline.Error) as caught:
        feedline.Loader(content, data=tree)
    assert str(caught.value).startswith(f"recipe: {path}: ")


def test_only_a_file_has_lines(tree, tmp_path):
    with pytest.raises(feedline.Error, match=r"p \(stages\[1\]\), flip.p \(stages\[2\]\)"):
        feedline.Loader(recipe("flip", "flip"), data=tree, overrides={"flip.p": 1})
    (tmp_path / "r.json").write_text(json.dumps(recipe("flop")))
    with pytest.raises(feedline.Error, match=r"r.json:1:23: there is no stage"):
        feedline.Loader(tmp_path / "r.json", data=tree)
