"""Under a launcher, the ranks of a host share one private daemon for each recipe."""

import contextlib
import json
import os
import shutil
import subprocess

import psutil
import pytest

import feedline
from support import child_environment, run, start_python, stream, wait_until

# Evaluates each line that it is sent.
RANK = """
import json, sys, feedline
from support import stream
def load(recipe="imagenet-train", **options):
    global loader
    loader = feedline.Loader(recipe, **{"data": sys.argv[1], "batch_size": 4, **options})
for line in sys.stdin:
    try:
        print(json.dumps(eval(line)))
    except feedline.Error as error:
        print(json.dumps(str(error)))
"""


class Rank:
    def __init__(self, data, variables):
        environment = child_environment(**variables)
        self.process = start_python(RANK, data, stdin=subprocess.PIPE, env=environment)

    def send(self, code):
        print(code, file=self.process.stdin, flush=True)

    def answer(self):
        return json.loads(self.process.stdout.readline())

    def __call__(self, code):
        self.send(code)
        return self.answer()

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def job(tree):
    """Starts the ranks of a job, which all run `code` at the same moment."""
    started = []

    def start(code="load()", size=2, port=1, expect=None):
        variables = {"WORLD_SIZE": str(size), "MASTER_PORT": str(port)}
        ranks = [Rank(tree, {**variables, "RANK": str(rank)}) for rank in range(size)]
        started.extend(ranks)
        assert [rank("1") for rank in ranks] == size * [1]
        for rank in ranks:
            rank.send(code)
        for rank in ranks:
            answer = rank.answer()
            assert expect in answer if expect else answer is None
        return ranks

    yield start
    for rank in started:
        if rank.process.poll() is None:
            rank.kill()


def daemons():
    """The living processes that serve in this test's own folder."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if os.environ["FEEDLINE_RUNTIME_DIR"] + "/private" in " ".join(process.cmdline()):
                found.append(process)
    return found


def expected(tree, rank, size, count):
    options = {"batch_size": 4, "rank": rank, "world_size": size, "shared": False}
    with feedline.Loader("imagenet-train", data=tree, **options) as loader:
        return stream(loader, count)


def test_ranks_that_start_together_get_one_daemon_and_their_own_batches(job, tree):
    ranks = job(size=4)
    wait_until(lambda: len(daemons()) == 1)
    for number, rank in enumerate(ranks):
        assert rank("stream(loader, 4)") == expected(tree, number, 4, 4)
    watched = run("stats", ranks[3].process.pid, "--json")
    assert sorted(t["rank"] for t in json.loads(watched.stdout)["trainers"]) == [0, 1, 2, 3]


@pytest.mark.parametrize("leave", [Rank.kill, lambda rank: rank("loader.close()")])
def test_it_lives_as_long_as_any_rank_and_leaves_nothing(job, tree, runtime_dir, leave):
    starter, other = job("None")
    assert starter("load()") is other("load()") is None
    (daemon,) = wait_until(lambda: len(daemons()) == 1 and daemons())
    leave(starter)
    assert other("stream(loader, 30)") == expected(tree, 1, 2, 30)
    assert daemons() == [daemon]
    leave(other)
    wait_until(lambda: not daemons() and not os.listdir(runtime_dir))


def test_a_killed_one_is_replaced_by_one(job, tree):
    ranks = job()
    for epoch in range(3):
        (daemon,) = wait_until(lambda: len(daemons()) == 1 and daemons())
        daemon.kill()
        for number, rank in enumerate(ranks):
            assert rank("stream(loader, 5)") == expected(tree, number, 2, 15)[5 * epoch :][:5]


def test_other_jobs_and_recipes_and_opting_out_get_their_own(job):
    ranks = job() + job(port=2) + job("load('imagenet-eval')") + job("load(shared=False)")
    for rank in ranks:
        rank("stream(loader, 1)")
    trainers = [rank("len(loader.stats()['trainers'])") for rank in ranks]
    assert trainers == [2, 2, 2, 2, 2, 2, 1, 1]


@pytest.mark.parametrize(
    ("variables", "pinned", "options", "daemons"),
    [
        ({"LOCAL_WORLD_SIZE": "8"}, False, "", 1),
        ({"LOCAL_WORLD_SIZE": "8"}, True, "", 8),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x3),2"}, True, "", 4),
        ({"LOCAL_WORLD_SIZE": "8"}, False, "shared=False", 8),
        ({"WORLD_SIZE": "2"}, True, "", 2),
    ],
)
def test_a_hosts_daemons_divide_the_default_budget(tree, variables, pinned, options, daemons):
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("pinning needs two cores")
    with feedline.Loader("imagenet-train", data=tree) as alone:
        whole = alone.stats()["slot_budget_bytes"]
    rank = Rank(tree, {"RANK": "0", "WORLD_SIZE": "64", **variables})
    try:
        rank(f"__import__('os').sched_setaffinity(0, {[min(cores)] if pinned else range(1024)})")
        rank(f"load({options})")
        assert rank("loader.stats()['slot_budget_bytes']") == pytest.approx(whole / daemons, abs=2)
        rank("load(memory='64M')")
        assert rank("loader.stats()['slot_budget_bytes']") == 32 << 20
    finally:
        rank.kill()


def listings(process):
    """The inodes of the listings that a process holds open."""
    links = [f"/proc/{process.pid}/fd/{name}" for name in os.listdir(f"/proc/{process.pid}/fd")]
    return {os.stat(link).st_ino for link in links if "feedline-listing" in os.path.realpath(link)}


@pytest.mark.parametrize("options", ["", "shared=False"])
def test_ranks_that_start_together_hold_one_listing(job, options):
    ranks, other_job = job(f"load({options})", size=4), job(f"load({options})", port=2)
    (listing,) = set.union(*(listings(rank.process) for rank in ranks))
    assert listing not in listings(other_job[0].process)
    ranks[0]("loader.close()")
    assert listings(ranks[0].process) == set()


@pytest.mark.parametrize("apart", ["shared=False", "threads={}"])
def test_a_late_rank_gets_the_listing_of_its_run(job, tree, tmp_path, runtime_dir, apart):
    data = shutil.copytree(tree, tmp_path / "data")
    image = next(data.glob("*/*"))
    ranks = job("None", size=3)

    def load(number):
        ranks[number](f"load(data={str(data)!r}, {apart.format(number + 1)})")
        return ranks[number]("len(loader) and loader.state_dict()['dataset']")

    fingerprint = load(0)
    shutil.copy(image, image.with_stem("added"))
    assert load(1) == fingerprint
    ranks[0].kill()
    assert load(2) == fingerprint
    assert load(2) != fingerprint
    ranks[1].kill()
    ranks[2].kill()
    wait_until(lambda: not daemons() and not os.listdir(runtime_dir))


def test_every_rank_learns_why_it_cannot_start(job, runtime_dir):
    job("load(data='/nowhere')", size=3, expect="/nowhere")
    wait_until(lambda: not daemons() and not os.listdir(runtime_dir))


def test_a_loader_older_than_its_job_joins_it(tree):
    early = Rank(tree, {})
    variables = {"RANK": "1", "WORLD_SIZE": "2", "MASTER_PORT": "1"}
    late = Rank(tree, variables)
    try:
        assert early("load()") is late("load()") is None
        early(f"__import__('os').environ.update({variables}, RANK='0')")
        assert early("stream(loader, 3)") == expected(tree, 0, 2, 3)
        wait_until(lambda: len(daemons()) == 1)
    finally:
        early.kill()
        late.kill()


def test_shared_is_refused_with_an_endpoint():
    with pytest.raises(feedline.Error, match="shared"):
        feedline.Loader("r", endpoint="local", shared=False)
