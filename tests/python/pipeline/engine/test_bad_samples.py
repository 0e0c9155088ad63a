import shutil

import numpy as np
import pytest

import feedline
from support import ALL_FIELDS, epoch, explain, recipe, save_recipe

# By index, in ImageFolder's order.
BAD = {0: "class0/00000.jpg", 11: "class1/00005.jpg", 39: "class3/00039.jpg"}
GOOD = [index for index in range(40) if index not in BAD]


def whole(**top):
    """Decodes every pixel, so that any damage is met."""
    return recipe({"resize": {"size": [24, 24]}}, "normalize", **top)


@pytest.fixture
def damaged(tree, tmp_path):
    folder = shutil.copytree(tree, tmp_path / "damaged")
    (folder / BAD[0]).write_bytes(b"")
    (folder / BAD[11]).write_text("<html>404</html>")
    jpeg = (folder / BAD[39]).read_bytes()
    (folder / BAD[39]).write_bytes(jpeg[: len(jpeg) // 2])
    return folder


def test_in_order_a_bad_sample_is_blank(tree, damaged):
    images, labels, indices, valid = epoch(whole(), damaged, ALL_FIELDS)
    assert indices.tolist() == list(range(40))
    assert np.flatnonzero(valid).tolist() == GOOD
    assert not images[~valid].any()
    assert labels[~valid].tolist() == [-100] * 3
    assert np.array_equal(images[GOOD], epoch(whole(), tree)[GOOD])


def test_when_shuffled_a_bad_sample_is_replaced_as_explain_says(tree, damaged):
    content = whole(sampler={"shuffle": True})
    images, labels, indices, valid = epoch(content, damaged, ALL_FIELDS, threads=8)
    assert valid.all()
    assert set(indices) == set(GOOD)
    assert np.array_equal(images, epoch(whole(), tree)[indices])
    assert np.array_equal(labels, indices // 10)
    lines = explain(content, damaged, "--count", 40)
    assert [line["index"] for line in lines] == indices.tolist()
    assert sum("bad_samples" in line for line in lines) == 3


def test_fail_fails_the_batch_and_not_the_daemon(tree, damaged):
    with feedline.Loader(whole(on_bad_sample="fail"), data=damaged) as loader:
        batches = iter(loader)
        with pytest.raises(feedline.Error, match=f"{BAD[0]}: .*empty"):
            next(batches)
        shutil.copy(tree / BAD[0], damaged / BAD[0])
        assert np.array_equal(next(batches)[0], epoch(whole(), tree)[:8])


def test_each_is_logged_once_with_its_path_and_reason(serve, damaged, tmp_path):
    daemon = serve(save_recipe(tmp_path / "r.yaml", whole()), "--data", damaged)
    with feedline.Loader("r", endpoint=daemon.endpoint) as loader:
        assert sum(len(list(loader)) for _ in range(3)) == 15
        assert loader.stats()["recipes"][0]["bad_samples"] >= 9
    lines = [line for line in daemon.log.splitlines() if "bad sample:" in line]
    assert len(lines) == 3
    for name in BAD.values():
        [reason] = [line.partition(f"{damaged / name}: ")[2] for line in lines if name in line]
        assert len(reason) > 10
    assert daemon.stop() == 0


def test_replacing_gives_up_after_eight_in_a_row(damaged):
    for path in damaged.glob("*/*"):
        path.write_bytes(b"rubbish")
    with pytest.raises(feedline.Error, match="8 bad samples in a row"):
        epoch(whole(on_bad_sample="replace"), damaged)


@pytest.mark.parametrize("transform", [None, lambda batch, rng: batch])
@pytest.mark.parametrize(("batch_size", "steps"), [(16, 2), (64, 0)])
def test_a_pass_of_blank_rows_fails_at_its_last_batch(tree, damaged, transform, batch_size, steps):
    for path in damaged.glob("*/*"):
        path.write_bytes(b"rubbish")
    options = {"batch_size": batch_size, "last_batch": "pad", "transform": transform}
    with feedline.Loader(whole(), data=damaged, **options) as loader:
        batches = iter(loader)
        for _ in range(steps):
            next(batches)
        for _ in range(2):
            with pytest.raises(feedline.Error, match=r"is blank, as none of its 40") as raised:
                next(batches)
        assert raised.value.status == "bad_sample"
    shutil.copy(tree / BAD[11], damaged / BAD[11])
    assert epoch(whole(), damaged, ["valid"], **options).sum() == 1


def test_a_rank_whose_only_sample_is_bad_goes_on(damaged):
    options = {"fields": "valid", "batch_size": 1, "rank": 11, "world_size": 40}
    with feedline.Loader(whole(), data=damaged, **options) as loader:
        assert [valid.tolist() for (valid,) in loader] == [[False]]


def test_resuming_at_a_blank_last_step_is_no_failure(damaged):
    with feedline.Loader(whole(), data=damaged, batch_size=1, fields="valid") as loader:
        loader.load_state_dict(loader.state_dict() | {"position": 39})
        assert [valid.tolist() for (valid,) in loader] == [[False]]


@pytest.mark.parametrize("allowed", [False, True])
def test_a_file_that_vanishes(damaged, allowed):
    content = whole(source={"allow_missing": allowed})
    with feedline.Loader(content, data=damaged, fields=["valid"]) as loader:
        (damaged / "class0/00004.jpg").unlink()
        if allowed:
            assert next(iter(loader))[0].tolist() == [False, False] + [True] * 6
        else:
            with pytest.raises(feedline.Error, match=r"00004\.jpg: .*source\.allow_missing"):
                next(iter(loader))


def test_a_hostile_name_stays_text_in_the_log_and_in_explain(serve, damaged):
    (damaged / "class0" / "0\x1b[2J\n\udcff.jpg").write_bytes(b"rubbish")
    daemon = serve("imagenet-eval", "--data", damaged)
    with feedline.Loader("imagenet-eval", endpoint=daemon.endpoint) as loader:
        list(loader)
    escaped = r"0\x1b[2J\x0a\xff.jpg"
    assert escaped in daemon.log
    assert any(line["path"].endswith(escaped) for line in explain("imagenet-eval", damaged))
