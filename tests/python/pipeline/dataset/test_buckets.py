"""Buckets and aspect groups, through loaders. tests/c has the ranks' arithmetic in full."""

import bisect
import math
import re
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline
from replay import load, normalized
from support import ROOT, drawn, epoch, explain, picture, recipe, run, save_recipe
from wire_client import Refused, WireClient

TALL, SQUARE, WIDE, STRIP = (24, 12), (16, 16), (12, 24), (6, 36)
COUNTS = {TALL: 21, SQUARE: 30, WIDE: 13, STRIP: 2}
TOTAL = sum(COUNTS.values())
BUCKETS = {"shuffle": True, "buckets": list(COUNTS), "group": 8}
FIELDS = ("images", "indices", "valid")


def write_sizes(folder, sizes):
    rng = np.random.default_rng(0)
    (folder / "a").mkdir(parents=True)
    for index, size in enumerate(sizes):
        picture(rng, *size).save(folder / f"a/{index:03}.png")
    return folder


@pytest.fixture(scope="module")
def homes():
    """Each sample's bucket."""
    homes = [bucket for bucket, count in COUNTS.items() for _ in range(count)]
    return [homes[i] for i in np.random.default_rng(0).permutation(TOTAL)]


@pytest.fixture(scope="module")
def data(tmp_path_factory, homes):
    sizes = [(2 * h + i % 3, 2 * w + i % 4) for i, (h, w) in enumerate(homes)]
    return write_sizes(tmp_path_factory.mktemp("buckets"), sizes)


def bucketed(*stages, top=None, **options):
    stages = stages or ["resize_to_bucket"]
    return recipe(*stages, sampler=BUCKETS | options, batch={"size": 4}, **top or {})


@pytest.fixture
def endpoint(serve, data, tmp_path):
    return serve(save_recipe(tmp_path / "r.json", bucketed()), "--data", data).endpoint


def connect(endpoint, **options):
    return feedline.Loader("r", endpoint=endpoint, fields=FIELDS, **options)


def samples_of(batches, homes):
    """Checks that each batch has its samples' bucket, and gives the samples."""
    samples = []
    for images, indices, valid in batches:
        assert tuple(images.shape[2:]) in COUNTS
        assert np.array_equal(valid, indices >= 0)
        assert {homes[i] for i in indices[valid]} <= {tuple(images.shape[2:])}
        samples += indices[valid].tolist()
    return samples


def check(content, data, *more):
    return run("check", save_recipe(data.parent / "checked.json", content), "--data", data, *more)


@pytest.mark.parametrize("last_batch", ["drop", "partial", "pad"])
def test_ranks_take_equal_steps_and_each_sample_once(endpoint, homes, last_batch):
    batches = []
    for rank in range(4):
        with connect(endpoint, rank=rank, world_size=4, last_batch=last_batch) as loader:
            own = list(loader)
            assert len(own) == len(loader) == (3 if last_batch == "drop" else 5)
        batches += own
    samples = samples_of(batches, homes)
    assert len(samples) == len(set(samples)) == (48 if last_batch == "drop" else TOTAL)
    rows = Counter((len(valid), int(valid.sum())) for _, _, valid in batches)
    assert (
        rows
        == {
            "drop": {(4, 4): 12},
            "partial": {(4, 4): 15, (2, 2): 2, (1, 1): 2, (1, 0): 1},
            "pad": {(4, 4): 15, (4, 2): 2, (4, 1): 2, (4, 0): 1},
        }[last_batch]
    )


def test_the_order_depends_on_the_epoch_and_not_on_the_batch_size(endpoint, homes):
    with connect(endpoint, batch_size=8, last_batch="pad") as loader:
        first, second = samples_of(loader, homes), samples_of(loader, homes)
    with connect(endpoint, batch_size=1, last_batch="partial") as loader:
        assert [samples_of(loader, homes), samples_of(loader, homes)] == [first, second]
    assert sorted(first) == sorted(second) == list(range(TOTAL))
    assert [homes[i] for i in first[:48]] != [homes[i] for i in second[:48]]


def test_what_is_dropped_differs_by_epoch_and_is_reported(endpoint, homes, caplog):
    with connect(endpoint, last_batch="drop") as loader:
        dropped = [set(range(TOTAL)) - set(samples_of(loader, homes)) for _ in range(4)]
    assert [len(each) for each in dropped] == [6] * 4
    assert [homes[i] for i in set.intersection(*dropped)] == [STRIP] * 2
    assert re.search("leaves out 6 of 66 samples.* 2 of them are never used", caplog.text)


@pytest.mark.parametrize("steps", [1, 7])
def test_a_run_resumes_on_another_world_size_and_batch_size(endpoint, homes, steps):
    samples = []
    for rank in range(2):
        with connect(endpoint, rank=rank, world_size=2, last_batch="partial") as loader:
            loader.set_epoch(1)
            batches = iter(loader)
            samples += samples_of([next(batches) for _ in range(steps)], homes)
            state = loader.state_dict()
    for rank in range(3):
        with connect(endpoint, rank=rank, world_size=3, batch_size=8, last_batch="pad") as loader:
            loader.load_state_dict(state)
            samples += samples_of(loader, homes)
    assert sorted(samples) == list(range(TOTAL))


def test_a_batch_may_not_straddle_runs(endpoint, data):
    with pytest.raises(feedline.Error, match=r"batch size, 3, does not divide sampler\.group, 8"):
        len(connect(endpoint, batch_size=3))
    assert "set sampler.group to 16" in check(bucketed(), data, "--set", "batch.size=16").stderr
    with WireClient(endpoint) as client:
        client.hello()
        with pytest.raises(Refused, match="4 rows from position 6 do not"):
            client.get(6, 4)


def test_a_client_can_find_the_padding_from_the_protocol_alone(endpoint):
    with WireClient(endpoint) as client:
        welcome = client.hello()
        size, counts = welcome["run_size"], welcome["bucket_counts"]
        rests = [count % size for count in counts if count % size]
        for number in range(4):
            shift = (number * 2654435769 % 2**32) * len(rests) >> 32
            expected = [size] * sum(count // size for count in counts) + [*np.roll(rests, shift)]
            starts = range(0, welcome["length"], size)
            assert [client.get(at, size, epoch=number)["valid"].sum() for at in starts] == expected


def test_without_shuffling_every_epoch_has_the_datasets_order(data, homes):
    with feedline.Loader(bucketed(shuffle=False), data=data, fields=FIELDS) as loader:
        first, second = samples_of(loader, homes), samples_of(loader, homes)
    assert first == second
    for bucket in COUNTS:
        assert [i for i in first if homes[i] == bucket] == [
            i for i in range(TOTAL) if homes[i] == bucket
        ]


def spoiled(data, tmp_path, indices):
    """The headers stay sound."""
    copy = shutil.copytree(data, tmp_path / "data")
    for path in (copy / f"a/{index:03}.png" for index in indices):
        path.write_bytes(path.read_bytes()[:100])
    return copy


def test_a_replacement_stays_in_its_bucket(data, homes, tmp_path):
    bad = [homes.index(bucket) for bucket in COUNTS]
    with feedline.Loader(bucketed(), data=spoiled(data, tmp_path, bad), fields=FIELDS) as loader:
        for _ in range(10):
            samples = samples_of(loader, homes)
            assert (len(samples), set(samples)) == (TOTAL, set(range(TOTAL)) - set(bad))


def test_a_bucket_of_bad_samples_keeps_its_size_and_takes_neighbors(data, homes, tmp_path):
    copy = spoiled(data, tmp_path, [i for i in range(TOTAL) if homes[i] == STRIP])
    with feedline.Loader(bucketed(), data=copy, fields=FIELDS) as loader:
        (indices,) = [indices for images, indices, _ in loader if images.shape[2:] == STRIP]
    assert [homes[i] for i in indices] == [WIDE] * 2


def test_repeats_and_weights_act_within_buckets(data, homes):
    with feedline.Loader(bucketed(repeats=2), data=data, fields=FIELDS) as loader:
        assert Counter(Counter(samples_of(loader, homes)).values()) == {2: 32, 1: 2}
    favored = [homes.index(TALL), homes.index(STRIP), TOTAL - 1 - homes[::-1].index(STRIP)]
    weights = np.zeros(TOTAL)
    weights[favored] = [3, 2, 1]
    with feedline.Loader(bucketed(weights=weights.tolist()), data=data, fields=FIELDS) as loader:
        seen = Counter(i for _ in range(20) for i in samples_of(loader, homes))
    assert set(seen) == set(favored)
    assert np.allclose([seen[i] / seen.total() for i in favored], [3 / 6, 2 / 6, 1 / 6], atol=0.04)


def test_check_gives_each_buckets_count_and_crop(tmp_path):
    data = write_sizes(tmp_path / "data", [(32, 32)] * 4 + [(32, 40), (6, 12)])
    done = check(bucketed(), data)
    assert done.returncode == 0, done.stderr
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["16", "high", "x", "16", "wide", "5", "4.0%", "20.0%", "0", "1"] in rows
    assert ["12", "high", "x", "24", "wide", "1", "0.0%", "0.0%", "1", "1"] in rows
    assert "2 of 4 hold samples" in done.stdout
    assert "2 are left over after batches of 4" in done.stdout


@pytest.mark.parametrize("sampler", [{}, {"buckets": None, "aspect_groups": 4}], ids=str)
def test_preview_draws_every_sample_and_no_padding(data, tmp_path, sampler):
    stage = {"resize": [8, 8]} if sampler else "resize_to_bucket"
    path = save_recipe(tmp_path / "r.json", bucketed(stage, **sampler))
    sheet = ("-o", tmp_path / "sheet.png", "--draws", 3, "--count", 99, "--size", 32)
    done = run("preview", path, "--data", data, *sheet)
    assert f"drew {3 * TOTAL} images" in done.stderr


def kohya_buckets(area, step, least, most):
    side = math.isqrt(area) // step * step
    pairs = [(w, min(most, area // w // step * step)) for w in range(least, most + 1, step)]
    pairs = [(w, h) for w, h in pairs if h >= least]
    return sorted({(side, side), *pairs, *((h, w) for w, h in pairs)})


def kohya_choice(buckets, width, height):
    """The bucket and the size that covers it, width first."""
    w, h = min(buckets, key=lambda bucket: abs(bucket[0] / bucket[1] - width / height))
    scale = h / height if width / height > w / h else w / width
    return (w, h), (int(width * scale + 0.5), int(height * scale + 0.5))


def test_a_rule_gives_kohyas_buckets_and_sizes(tmp_path):
    sizes = np.random.default_rng(1).integers(8, 90, (80, 2)).tolist()
    data, theirs = write_sizes(tmp_path / "data", sizes), kohya_buckets(64 * 48, 8, 24, 112)
    rule = {"area": [64, 48], "step": 8, "min_side": 24, "max_side": 112}
    lines = explain(bucketed(buckets=rule, group=1), data, "--count", len(sizes))
    for line in lines:
        (width, height), cover = kohya_choice(theirs, *sizes[line["index"]][::-1])
        notes = drawn(line, "resize_to_bucket")
        assert (notes["resized_width"], notes["resized_height"]) == cover
        assert (notes["width"], notes["height"]) == (width, height)
        assert (notes["left"], notes["top"]) == ((cover[0] - width) // 2, (cover[1] - height) // 2)
    listed = bucketed(buckets=[bucket[::-1] for bucket in theirs], group=1)
    assert explain(listed, data, "--count", len(sizes)) == lines


def test_among_buckets_of_one_ratio_the_area_decides(tmp_path):
    data = write_sizes(tmp_path, [(9, 10), (30, 29), (70, 71)])
    content = bucketed(buckets=[[32, 32], [8, 8], [64, 64], [8, 64]], group=1, shuffle=False)
    lines = explain(content, data, "--count", 3)
    assert [drawn(line, "resize_to_bucket")["width"] for line in lines] == [8, 32, 64]


def cropped_by_pillow(image, notes, mode=Image.LANCZOS):
    left, top = notes["left"], notes["top"]
    resized = image.resize((notes["resized_width"], notes["resized_height"]), mode)
    return resized.crop((left, top, left + notes["width"], top + notes["height"]))


def test_sdxl_train_equals_pillow(tmp_path):
    data = write_sizes(tmp_path, [(90, 140), (300, 110), (1100, 1210)])
    lines = explain("sdxl-train", data, "--count", 48)
    lines = [line for line in lines if line["valid"]]
    with feedline.Loader("sdxl-train", data=data, batch_size=1) as loader:
        for (images, _), line in zip(loader, lines, strict=True):
            image, notes = load(line), drawn(line, "resize_to_bucket")
            bucket, cover = kohya_choice(kohya_buckets(1024**2, 64, 512, 2048), *image.size)
            assert (notes["width"], notes["height"], notes["resized_width"]) == (*bucket, cover[0])
            expected = normalized(cropped_by_pillow(image, notes), [0.5], [0.5])
            np.testing.assert_array_equal(images[0], expected)
    assert len(lines) == 3


@pytest.mark.parametrize("flips_first", [True, False])
def test_the_manuals_conditioning_gives_the_crop_of_the_delivered_picture(data, flips_first):
    stages = ["flip", {"resize_to_bucket": "random"}][:: 1 if flips_first else -1]
    content = bucketed(*stages, buckets=[[20, 24]], shuffle=False)
    guide, names = (ROOT / "docs/guide/diffusion.md").read_text(), {}
    exec(re.search(r"^import numpy.*?^fields = .*?$", guide, re.S | re.M)[0], names)
    images, *geometry = epoch(content, data, names["fields"])
    numbers = names["sdxl_time_ids"](*geometry).astype(int)
    assert min(len(set(numbers[:, 2])), len(set(numbers[:, 3]))) > 5
    for image, row, line in zip(
        images, numbers, explain(content, data, "--count", TOTAL), strict=True
    ):
        source, notes = load(line), drawn(line, "resize_to_bucket")
        assert (*row[:2], *row[4:]) == (source.height, source.width, 20, 24)
        source = ImageOps.mirror(source) if drawn(line, "flip")["applied"] else source
        expected = cropped_by_pillow(
            source, notes | {"top": row[2], "left": row[3]}, Image.BILINEAR
        )
        assert np.abs(image.transpose(1, 2, 0).astype(int) - expected).max() <= 1


@pytest.mark.parametrize("factor", [0, 3])
def test_aspect_groups_are_torchvisions_bins(tmp_path, factor):
    sizes = np.random.default_rng(2).integers(4, 14, (150, 2)).tolist()
    edges = (2 ** np.linspace(-1, 1, 2 * factor + 1)).tolist() if factor else [1.0]
    bins = np.array([bisect.bisect_right(edges, width / height) for height, width in sizes])
    sampler = {"shuffle": True, "aspect_groups": 2 * factor + 2, "group": 4}
    content, data = recipe({"resize": [4, 4]}, sampler=sampler), write_sizes(tmp_path / "d", sizes)
    order = epoch(content, data, ["indices"], batch_size=7)
    assert sorted(order) == list(range(len(sizes)))
    runs = bins[order[: (np.bincount(bins) // 4).sum() * 4]].reshape(-1, 4)
    assert (runs == runs[:, :1]).all()
    assert (np.diff(runs[:, 0]) != 0).sum() > len(runs) / 4
    report = check(content, data).stdout
    counts = re.findall(r"^  (?:below|from|[\d.]+ to) [\d.]+ +(\d+)$", report, re.M)
    assert list(map(int, counts)) == np.bincount(bins).tolist()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (bucketed(buckets=[512, 768]), "each bucket is [height, width]"),
        (bucketed(buckets=[]), "buckets must be a list such as"),
        (bucketed(buckets=[[0, 8]]), "a bucket must be from 1 to 16384"),
        (bucketed(buckets={"area": 1024}), "write the area as in [1024, 1024]"),
        (bucketed(buckets={"area": [512, 512], "step": 48}), "multiples of the step, 48"),
        (bucketed(buckets={"area": [1024, 1024], "step": 1}), "limit of 256 buckets"),
        (bucketed(buckets={"aera": 1}), "did you mean 'area'?"),
        (bucketed(buckets=None), "resize_to_bucket needs buckets"),
        (bucketed("flip"), "buckets need the stage resize_to_bucket"),
        (bucketed(window=1 << 20), "sampler.buckets and sampler.window both"),
        (bucketed(aspect_groups=2), "sampler.buckets and sampler.aspect_groups both"),
        (bucketed(per_class=2), "sampler.buckets and sampler.per_class both"),
    ],
)
def test_mistakes_are_refused(data, content, words):
    assert words in check(content, data).stderr
