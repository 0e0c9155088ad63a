"""Loader(sample_transform=...)."""

import functools
import os
import pickle
import random
import shutil
import signal
import threading
import time

import numpy as np
import psutil
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

import feedline
from painted_objects import write_painted
from support import (
    by_address,
    digest,
    recipe,
    small_recipe,
    start_python,
    stream,
    wait_until,
)


def same(sample, rng):
    return sample


def crop(sample, rng):
    _, height, width = sample["images"].shape
    top, left = rng.integers(0, [height - 63, width - 63])
    return {**sample, "images": sample["images"][:, top : top + 64, left : left + 64]}


def loader(data, function=crop, content=None, **options):
    options.setdefault("sample_workers", 2 if function else None)
    options.setdefault("last_batch", "partial")
    content = content or recipe(sampler={"shuffle": True})
    return feedline.Loader(content, data=data, sample_transform=function, **options)


def workers():
    """The forks of this process."""
    me = psutil.Process()
    others = psutil.process_iter(["ppid", "name"])  # which skips one that ends meanwhile
    return [each for each in others if each.info == {"ppid": me.pid, "name": me.name()}]


def assert_equal(ours, theirs):
    if isinstance(theirs, list | tuple):
        assert (type(ours), len(ours)) == (type(theirs), len(theirs))
        for pair in zip(ours, theirs, strict=True):
            assert_equal(*pair)
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    else:
        assert ours == theirs


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_rows_come_at_their_own_sizes_without_a_word_in_the_recipe(tree, layout):
    def compare(sample, rng):
        pixels = np.asarray(Image.open(sample["paths"]))
        image = sample["images"] if layout == "nhwc" else sample["images"].transpose(1, 2, 0)
        return {
            "images": Image.fromarray(image[-64:, -64:]),
            "equal": np.array_equal(image, pixels),
        }

    content = recipe(batch={"size": 8, "layout": layout})
    with loader(tree, compare, content, fields={"images": "images", "paths": "paths"}) as cut:
        batches = list(cut)
        paths = cut.paths[:]
    assert all(batch["equal"].all() for batch in batches)
    corners = [np.asarray(Image.open(path))[-64:, -64:] for path in paths]
    assert np.array_equal(np.concatenate([batch["images"] for batch in batches]), corners)


def test_a_served_recipe_gives_differing_sizes_only_to_the_loader_that_asks(serve, tree, tmp_path):
    (tmp_path / "whole.yaml").write_text("stages: [decode, batch: 8]")
    endpoint = serve(tmp_path / "whole.yaml", "--data", tree).endpoint
    fields = ("images", "sizes", "paths")
    with feedline.Loader("whole", endpoint=endpoint, fields=fields, sample_transform=crop) as cut:
        images, sizes, _ = next(iter(cut))
        assert (images.shape, sizes.tolist()) == ((8, 3, 64, 64), [[64, 64]] * 8)
        plain = feedline.Loader("whole", endpoint=endpoint, fields=fields)
        with plain, pytest.raises(feedline.Error, match="differing sizes"):
            next(iter(plain))


@pytest.fixture(scope="module")
def damaged(tree, tmp_path_factory):
    data = shutil.copytree(tree, tmp_path_factory.mktemp("damaged") / "data")
    for path in sorted(data.glob("*/*"))[::7]:
        path.write_bytes(b"no image")
    return data


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        (small_recipe(), ("images", "labels", "paths", "indices", "valid")),
        (recipe(batch={"size": 7, "pad_multiple": 32}), ("images", "pixel_mask", "sizes")),
        (recipe({"five_crop": 64}, "normalize", batch={"size": 7}), ("images", "labels", "sizes")),
    ],
)
def test_returning_the_sample_changes_nothing(damaged, content, fields):
    options = {"fields": fields, "last_batch": "pad", "overrides": {"on_bad_sample": "blank"}}
    ours, plain = (loader(damaged, function, content, **options) for function in (same, None))
    with ours, plain:
        assert_equal(list(ours), list(plain))


@pytest.mark.parametrize("policy", ["blank", "replace"])
def test_rows_of_differing_sizes_are_those_of_batches_of_one(damaged, policy):
    content = recipe({"resize": 70}, "normalize", "erase", on_bad_sample=policy)
    options = {"content": content, "fields": ("images", "pixel_mask", "labels")}

    def rows(size):
        def corner(sample, rng):
            assert sample["pixel_mask"].all()
            assert sample["pixel_mask"].shape == sample["images"].shape[1:]
            return {**sample, "images": sample["images"][:, -64:, -64:]}

        with loader(damaged, corner, batch_size=size, **options) as cut:
            return [np.concatenate(column) for column in zip(*cut, strict=True)]

    assert_equal(rows(9), rows(1))


def test_a_python_without_memfd_create_will_do(tree, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)  # as in conda's Python
    with loader(tree, batch_size=2) as own:
        assert own.peek()[0].shape == (2, 3, 64, 64)


def test_boxes_in_shares_of_the_padded_size_are_refused(tmp_path):
    content = recipe(batch={"size": 3, "pad_to": "largest", "coordinates": "padded_shares"})
    with pytest.raises(feedline.Error, match="padded_shares would not fit"):
        loader(write_painted(tmp_path).path, dict, content, fields=("images", "boxes"))


def test_objects_stay_lists_and_a_style_comes_afterwards(tmp_path):
    data = write_painted(tmp_path).path
    content = recipe("normalize", batch={"size": 3, "pad_to": "largest"})
    fields = ("images", "boxes", "box_labels", "keypoints", "instance_masks")

    def as_lists(sample, rng):
        assert sample["instance_masks"].shape[1:] == sample["images"].shape[1:]
        return {**sample, "boxes": sample["boxes"].tolist(), "box_labels": [*sample["box_labels"]]}

    ours, plain = (loader(data, function, content, fields=fields) for function in (as_lists, None))
    with ours, plain:
        assert_equal(next(iter(ours)), next(iter(plain)))

    def first_object(sample, rng):
        objects = {name: sample[name][:1] for name in ("boxes", "box_labels")}
        return {**sample, **objects, "images": sample["images"][:, :20, :20]}

    with loader(data, first_object, content, style="huggingface") as styled:
        batch = next(iter(styled))
    assert batch["pixel_mask"].shape == (3, 20, 20)
    assert [label["size"].tolist() for label in batch["labels"]] == [[20, 20]] * 3
    assert max(len(label["boxes"]) for label in batch["labels"]) == 1


def test_boxes_that_are_dropped_without_their_labels_are_refused(tmp_path):
    def forgetful(sample, rng):
        return {**sample, "boxes": sample["boxes"][1:]}

    words = r"returned 2 'boxes', 3 'box_labels' for \S+ at .*; keep or drop each object"
    with (
        loader(write_painted(tmp_path).path, forgetful, recipe(), batch_size=1) as wrong,
        pytest.raises(feedline.Error, match=words),
    ):
        next(iter(wrong))


def test_results_are_not_mapped_through_a_matrix_that_is_out_of_date(tmp_path):
    data = write_painted(tmp_path).path

    def halved(sample, rng):
        return {**sample, "images": sample["images"][:, ::2, ::2]}

    def halved_with_matrix(sample, rng):
        return {**halved(sample, rng), "matrices": np.diag([0.5, 0.5, 1]) @ sample["matrices"]}

    def found(function):
        fields = {name: name for name in ("images", "image_ids", "matrices", "source_sizes")}
        with loader(data, function, recipe(), batch_size=1, fields=fields) as own:
            [result] = feedline.coco_results([[[1, 2, 4, 6, 1, 0]]], own.peek(), own.class_ids)
        return result["bbox"]

    assert found(same) == [1, 2, 3, 4]
    assert found(halved_with_matrix) == [2, 4, 6, 8]
    with pytest.raises(feedline.Error, match="size but not its `matrices`"):
        found(halved)


def with_image(change, **others):
    return lambda sample, rng: (
        {**sample, "images": change(sample["images"])}
        | {key: function(sample[key]) for key, function in others.items()}
    )


def shifted(image):
    return np.roll(image, 3, 2)


def gamma(image):
    return np.sqrt(image / np.float32(255))


GEOMETRY = {
    "flip": (True, with_image(lambda image: image[..., ::-1])),
    "flip, colors and layout": (
        True,
        with_image(lambda image: gamma(image)[:, ::-1].transpose(1, 2, 0)),
    ),
    "flip as bfloat16": (
        True,
        with_image(lambda image: torch.from_numpy(image).flip(2).bfloat16()),
    ),
    "quarter turn": (True, with_image(lambda image: np.rot90(image, axes=(1, 2)))),
    "shift with boxes": (
        True,
        with_image(shifted, boxes=lambda boxes: boxes + np.float32([3, 0, 3, 0])),
    ),
    "crop of one channel": (True, with_image(lambda image: image[0, 1:])),
    "flip under a new key": (True, lambda s, rng: {"x": s.pop("images")[..., ::-1], **s}),
    "colors": (False, with_image(gamma)),
    "inverted": (False, with_image(np.invert)),
    "blank": (False, with_image(np.zeros_like)),
    "colors, and a box dropped": (False, with_image(gamma, boxes=lambda boxes: boxes[1:] + 1e-4)),
    "scaled values, and boxes in shares": (
        False,
        with_image(lambda image: image / 255, boxes=lambda boxes: boxes / 64),
    ),
}


@pytest.mark.parametrize("name", GEOMETRY)
def test_matrices_are_nan_exactly_if_the_function_moved_the_pixels(tmp_path, name):
    moves, function = GEOMETRY[name]
    fields = {name: name for name in ("images", "boxes", "matrices")}
    options = {"content": recipe({"resize": {"size": [64, 64]}}), "batch_size": 3, "fields": fields}
    data = write_painted(tmp_path, count=3).path
    with loader(data, function, framework="torch", **options) as own:
        assert own.peek()["matrices"].isnan().flatten().tolist() == [moves] * 27


@pytest.mark.parametrize(("layout", "axes"), [("nhwc", (2, 0, 1)), ("nchw", (1, 2, 0))])
def test_a_style_follows_a_function_that_changes_the_layout(tmp_path, layout, axes):
    def turned(sample, rng):
        return {**sample, "images": sample["images"].transpose(axes)}

    data = write_painted(tmp_path).path
    content = recipe("normalize", batch={"size": 2, "layout": layout, "pad_multiple": 64})
    ours, plain = (loader(data, each, content, style="huggingface") for each in (turned, None))
    with ours, plain:
        assert torch.equal(ours.peek()["pixel_values"], plain.peek()["pixel_values"])


def test_padding_is_not_transformed_and_has_no_label(tree):
    def rename(sample, rng):
        assert sample["valid"]
        pixels = crop(sample, rng)["images"] + 1.0
        return {"x": pixels, "y": sample["labels"], "valid": True, "name": "a", "more": {"n": 1}}

    fields = {name: name for name in ("images", "labels", "valid")}
    options = {"fields": fields, "last_batch": "pad", "batch_size": 12, "world_size": 3}
    with loader(tree, rename, rank=0, **options) as some:
        batch = list(some)[-1]
        nothing = some.batch("s0-e0-p48-n12")
    assert batch["valid"].tolist() == [True] * 4 + [False] * 8
    assert batch["x"][:4].all()
    assert not batch["x"][4:].any()
    assert batch["y"][4:].tolist() == [-100] * 8
    assert (batch["name"], batch["more"]) == (["a"] * 4 + [""] * 8, [{"n": 1}] * 4 + [None] * 8)
    assert (nothing["x"].shape, nothing["y"].tolist()) == ((12, 3, 64, 64), [-100] * 12)
    assert not nothing["x"].any()
    assert not nothing["valid"].any()


class Library:
    """Keeps its own generators, as a Compose of Albumentations does."""

    def __init__(self):
        self.parts = [{"new": np.random.default_rng(), "old": np.random.RandomState()}]
        self.python, self.torch = random.Random(), torch.Generator()

    def draw(self):
        own = [generator.random() for generator in (*self.parts[0].values(), self.python)]
        return [*own, torch.rand(1, generator=self.torch, dtype=torch.float64).item()]


def draw_from_everything(library, sample, rng):
    shared = [random.random(), np.random.rand(), torch.rand(1, dtype=torch.float64).item()]
    return {**sample, "draws": [rng.random(), *shared, *library.draw()]}


def test_every_generator_is_keyed_by_position(tree):
    def draws(epoch=0, **options):
        function = functools.partial(draw_from_everything, Library())
        with loader(tree, function, small_recipe(), fields="indices", **options) as drawing:
            drawing.set_epoch(epoch)
            return {i: tuple(row) for batch in drawing for i, row in zip(*batch, strict=True)}

    state = random.getstate(), torch.get_rng_state().tolist()
    alone = draws()
    assert (random.getstate(), torch.get_rng_state().tolist()) == state
    options = {"world_size": 2, "batch_size": 5}
    assert alone == draws(rank=0, sample_workers=1, **options) | draws(rank=1, **options)
    runs = [alone, draws(epoch=1), draws(seed=1)]
    assert len({number for run in runs for row in run.values() for number in row}) == 3 * 40 * 8


def test_it_replays_resumes_and_pickles(tree):
    with loader(tree) as first, loader(tree) as second:
        log = by_address(first, digest)
        assert {address: digest(first.batch(address)) for address in log} == log
        batches = iter(first)
        next(batches), next(batches)
        second.load_state_dict(first.state_dict())
        with pickle.loads(pickle.dumps(first)) as copy:
            assert stream(copy, 3) == stream(second, 3) == list(map(digest, batches))


def test_batches_that_are_kept_stay_as_they_were(tree):
    with loader(tree, batch_size=2) as kept, loader(tree, batch_size=2) as dropped:
        batches = list(kept)
        expected = stream(dropped, 20)
    assert list(map(digest, batches)) == expected


def test_rows_run_at_once_in_other_processes_that_end_with_the_pass(tree, tmp_path):
    def meet(sample, rng):
        (tmp_path / str(os.getpid())).touch()
        wait_until(lambda: len(list(tmp_path.iterdir())) == 3)
        return crop(sample, rng)

    with loader(tree, meet, sample_workers=3) as parallel:
        assert len(list(parallel)) == 5
        assert not (tmp_path / str(os.getpid())).exists()
        wait_until(lambda: not workers())


def test_workers_end_with_a_dropped_pass_or_a_closed_loader(tree):
    with loader(tree) as running:
        next(iter(running))
        wait_until(lambda: not workers())
        batches = iter(running)
        next(batches)
        assert len(workers()) == 2
    assert not workers()


def test_each_pass_sees_the_functions_variables_afresh(tree):
    strength = [1]
    with loader(tree, lambda s, rng: {"x": strength[0]}, fields={"y": "labels"}) as changing:
        assert next(iter(changing))["x"].tolist() == [1] * 8
        strength[0] = 2
        assert next(iter(changing))["x"].tolist() == [2] * 8


def test_then_come_the_framework_the_transform_and_the_device(tree):
    def two_views(sample, rng):
        views = [torch.from_numpy(crop(sample, rng)["images"]).bfloat16() for _ in range(2)]
        return {"labels": sample["labels"], "images": views}

    def join(batch, rng):
        views, labels = batch
        return torch.cat(views), labels

    with loader(tree, two_views, framework="torch", transform=join, to_device="meta") as chained:
        for images, labels in chained:
            assert (images.shape, images.dtype) == ((16, 3, 64, 64), torch.bfloat16)
            assert (labels.shape, labels.is_meta) == ((8,), True)


def raises():
    raise KeyError("mine")


def crashes():
    os.kill(os.getpid(), signal.SIGKILL)


def hangs():
    sum(range(10**15))  # which keeps the GIL


@pytest.mark.parametrize(
    ("fault", "words", "transform"),
    [
        (raises, r'(?s)raised KeyError on {}:.*in raises\n    raise KeyError\("mine"\)', None),
        (raises, "raised KeyError on {}", same),
        (crashes, "died of signal 9 .* on {}", None),
        (hangs, "took over 4 s on {}", same),
    ],
)
def test_a_fault_names_its_sample_and_the_batch_can_be_tried_again(
    tree, tmp_path, fault, words, transform
):
    options = {"fields": ("images", "indices"), "content": recipe(), "transform": transform}
    (trigger := tmp_path / "trigger").touch()

    def faulty(sample, rng):
        if sample["indices"] == 19 and trigger.exists():
            fault()
        return crop(sample, rng)

    with loader(tree, faulty, timeout=4, **options) as failing, loader(tree, **options) as sound:
        batches = iter(failing)
        got = [next(batches), next(batches)]
        sample = f"{failing.paths[19]} at s0-e0-p19-n1-[0-9a-f]{{8}}"
        with pytest.raises(feedline.Error, match=words.format(sample)) as caught:
            next(batches)
        assert isinstance(caught.value.__cause__, KeyError) == (fault is raises)
        wait_until(lambda: not workers())
        trigger.unlink()
        assert list(map(digest, [*got, *batches])) == stream(sound, 5)


def test_ctrl_c_spares_the_workers_and_loses_no_batch(tree, tmp_path, request):
    # A background job inherits SIG_IGN.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    (slow := tmp_path / "slow").touch()

    def interrupts(sample, rng):
        os.kill(os.getpid(), signal.SIGINT)
        while slow.exists():
            (tmp_path / "reached").touch()
            time.sleep(0.01)
        return crop(sample, rng)

    def press():
        wait_until((tmp_path / "reached").exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with loader(tree, interrupts) as interrupted, loader(tree) as sound:
        batches = iter(interrupted)
        threading.Thread(target=press).start()
        with pytest.raises(KeyboardInterrupt):
            next(batches)
        slow.unlink()
        assert list(map(digest, batches)) == stream(sound, 5)


def test_a_killed_trainer_leaves_nothing(tree):
    code = """if True:
        import os, sys, feedline
        def stuck(sample, rng):
            os.write(1, b"stuck\\n")
            sum(range(10**15))
        next(iter(feedline.Loader("cifar10-train", data=sys.argv[1], batch_size=8,
                                  sample_transform=stuck, sample_workers=2)))
    """
    with start_python(code, tree) as trainer:
        try:
            assert trainer.stdout.readline() == "stuck\n"
            family = psutil.Process(trainer.pid).children()
        finally:
            trainer.kill()
    assert len(family) == 3

    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_ended, family)))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("flip", "must be a function"),
        (v2.RandomCrop(8), r"torchvision's RandomCrop; write sample_transform=lambda s, rng"),
        (lambda s, rng: None, r"returned None for \S+.jpg at s0-e0-p\d-n1"),
        (lambda s, rng: s["images"], "it must return the sample's dict"),
        (lambda s, rng: next(iter(())), "raised StopIteration"),
        (lambda s, rng: {"image": 1, "labels": 2}, "returned no 'images'"),
        (lambda s, rng: {str(s["labels"]): 1}, "every row needs the same keys"),
        (lambda s, rng: {**s, "f": lambda: 0}, "pickle|local object"),
        (same, r"'images' is uint8 \(3, \d+, \d+\) for \S+.jpg at .* crop or resize"),
    ],
)
def test_slips_are_named(tree, function, words):
    with pytest.raises(feedline.Error, match=words), loader(tree, function) as wrong:
        next(iter(wrong))


def test_a_torchvision_transform_as_transform_points_here(tree):
    def first_batch(transform):
        options = {"framework": "torch", "transform": transform}
        with loader(tree, None, small_recipe(), **options) as whole:
            return next(iter(whole))

    for transform in (v1.Compose([v1.RandomHorizontalFlip()]), v1.RandomHorizontalFlip()):
        with pytest.raises(feedline.Error, match="write sample_transform=lambda"):
            first_batch(transform)
    with pytest.raises(feedline.Error, match="write sample_transform=lambda") as caught:
        first_batch(v2.MixUp(num_classes=4))  # it takes `rng` for the labels
    assert caught.value.__cause__


@pytest.mark.filterwarnings("error")
def test_those_that_took_a_whole_batch_still_do(tree):
    options = {"framework": "torch", "content": recipe({"resize": [32, 32]}, "normalize")}
    mix = v2.MixUp(num_classes=4, labels_getter=lambda inputs: inputs[0][1])
    with loader(tree, None, transform=mix, **options) as mixed:
        (_, labels), _ = next(iter(mixed))
    assert labels.shape == (8, 4)
    with pytest.warns(UserWarning, match="share one random draw.*sample_transform") as caught:
        cropped = loader(tree, None, transform=v2.RandomCrop(8), **options)
    with cropped:
        assert next(iter(cropped))[0][0].shape == (8, 3, 8, 8)
    assert caught[0].filename == __file__
