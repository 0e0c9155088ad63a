"""feedline.ray on a Ray cluster of two nodes, each with a loopback address of its own."""

import fcntl
import os
import pickle
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from ray_cluster import add_node, only_loopback, private_home

# isort: split
import ray
from ray.cluster_utils import Cluster

import conftest
import feedline
import feedline.ray
from support import (
    ROOT,
    digest,
    run,
    save_recipe,
    small_recipe,
    start_python,
    stream,
    wait_until,
)

# The fixtures of tests/python.
runtime_dir, tree, quiet = conftest.runtime_dir, conftest.tree, conftest.quiet

CPUS = 2
HEAD, WORKER, THIRD = "127.0.0.1", "127.0.0.2", "127.0.0.3"
PATIENCE = 90


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    tmp_path_factory.getbasetemp()  # settled now, or it would lie in the folder that is removed
    with only_loopback(), private_home() as folder:
        yield folder


@pytest.fixture(scope="module")
def cluster(home):
    cluster = Cluster()
    try:
        add_node(cluster, HEAD, home / HEAD, num_cpus=CPUS)
        add_worker(cluster, home)
        ray.init(address=cluster.address)
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()


def add_worker(cluster, home):
    return add_node(cluster, WORKER, home / WORKER, num_cpus=CPUS, resources={"feeder": 1})


@pytest.fixture(autouse=True)
def nothing_is_left(cluster):
    yield
    wait_until(lambda: not daemons())
    wait_until(lambda: free_cpus() == ray.cluster_resources()["CPU"], PATIENCE)


@pytest.fixture
def service(tree):
    """Serves what `quiet` holds."""
    with feedline.ray.serve("imagenet-train", data=tree, overrides={"batch.size": 8}) as service:
        yield service


def in_namespace(process):
    return os.readlink(f"/proc/{process.pid}/ns/net") == os.readlink("/proc/thread-self/ns/net")


def daemons():
    """The cluster's, by endpoint. One that had outlived its actor would be among them."""
    found = {}
    for process in psutil.process_iter(["name", "cmdline"]):
        words = process.info["cmdline"] or []
        try:
            if process.info["name"] == "feedline" and "--bind" in words and in_namespace(process):
                found[words[words.index("--bind") + 1]] = process
        except OSError:
            pass  # it has just ended, or is another user's
    return found


def free_cpus():
    return ray.available_resources().get("CPU", 0)


def hosts(service):
    return [re.fullmatch(r"tcp://(.*):\d+", endpoint)[1] for endpoint in service.handle.endpoints]


def node_id(address):
    (found,) = (n for n in ray.nodes() if n["Alive"] and n["NodeManagerAddress"] == address)
    return found["NodeID"]


def stats(service, endpoint):
    with service.handle.loader(endpoint=endpoint, timeout=PATIENCE) as loader:
        return loader.stats()


def key_folders():
    return set(Path(tempfile.gettempdir()).glob("feedline-keys-*"))


def secrets():
    """Those of the daemons and loaders that are alive."""
    paths = (path for folder in key_folders() for path in folder.glob("*.key"))
    return {path.read_bytes().strip() for path in paths if path.exists()}


def files_that_hold(texts, folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if any(text in path.read_bytes() for text in texts)]


def test_importing_feedline_does_not_import_ray():
    child = start_python("import sys, feedline; print('ray' in sys.modules)")
    assert child.communicate(timeout=PATIENCE)[0] == "False\n"


def test_both_nodes_serve_the_bytes_of_a_private_daemon(service, quiet):
    assert hosts(service) == [HEAD, WORKER]
    wait_until(lambda: free_cpus() == 0)
    with service.handle.loader() as loader:
        assert stream(loader, 40) == quiet[:40]
    figures = [stats(service, endpoint) for endpoint in service.handle.endpoints]
    assert all(each["images_total"] > 0 and each["threads"] == CPUS for each in figures)

    # A trainer that keeps its batches gets them over TCP, as it would on another host.
    with service.handle.loader(endpoint=service.handle.endpoints[1], prefetch=1) as loader:
        kept = [batch for _ in range(4) for batch in loader]
        assert loader.stats()["batches_copied"] >= 10
    assert [digest(batch) for batch in kept] == quiet[:20]


def test_a_daemon_listens_only_on_its_nodes_address(service):
    for endpoint in service.handle.endpoints:
        sockets = daemons()[endpoint].net_connections("inet")
        listening = [f"tcp://{s.laddr.ip}:{s.laddr.port}" for s in sockets if s.status == "LISTEN"]
        assert listening == [endpoint]


def test_ranks_in_ray_tasks_get_their_shares(service, tree):
    @ray.remote(num_cpus=0)
    def train(handle, rank):
        with handle.loader(rank=rank, world_size=2, batch_size=4, seed=5) as loader:
            return stream(loader, 8)

    assert len(pickle.dumps(service.handle)) < 512
    shares = ray.get([train.remote(service.handle, rank) for rank in range(2)], timeout=PATIENCE)
    for rank, share in enumerate(shares):
        options = {"rank": rank, "world_size": 2, "batch_size": 4, "seed": 5}
        with feedline.Loader("imagenet-train", data=tree, **options) as loader:
            assert share == stream(loader, 8)
    with pytest.raises(TypeError, match="give trainers its `handle`"):
        pickle.dumps(service)


def test_keys_shut_others_out_and_are_in_no_file(service, home, tmp_path):
    assert run("keygen", tmp_path / "keys").returncode == 0
    for keys in (None, tmp_path / "keys"):
        with pytest.raises(feedline.Error, match="the handshake failed"):
            feedline.Loader("ray", endpoint=service.handle.endpoints[1], keys=keys)
    with service.handle.loader():
        assert [folder.stat().st_mode & 0o777 for folder in key_folders()] == [0o700] * 3
        texts = secrets()
        assert len(texts) == 2
        assert files_that_hold(texts, home) == []
        assert not any(text.decode() in repr(service.handle) for text in texts)
    service.close()
    assert daemons() == {}
    assert key_folders() == set()


def test_a_pickled_loader_brings_its_keys(service, quiet):
    with service.handle.loader() as loader:
        next(iter(loader))
        pickled = pickle.dumps(loader)
    with pickle.loads(pickled) as copy:
        assert stream(copy, 6) == quiet[1:7]


def test_a_forked_child_leaves_its_parents_keys(service):
    code = """if True:
        import os, pickle, sys
        loader = pickle.loads(bytes.fromhex(sys.argv[1])).loader()
        if os.fork() == 0:
            print(len(next(iter(loader))[1]))
            sys.exit(loader.close())
        os.wait()
        if os.fork() == 0:
            print(len(next(iter(loader))[1]))
        else:
            os.wait()
    """
    child = start_python(code, pickle.dumps(service.handle).hex())
    assert child.communicate(timeout=PATIENCE)[0] == "8\n8\n"


@pytest.mark.parametrize("victim", ["daemon", "actor"])
def test_what_is_killed_comes_back_on_its_endpoint(service, quiet, victim):
    endpoint = service.handle.endpoints[1]
    with service.handle.loader(endpoint=endpoint, timeout=PATIENCE) as loader:
        digests = stream(loader, 5)
        for how in (signal.SIGKILL, signal.SIGTERM if victim == "daemon" else signal.SIGKILL):
            daemon = daemons()[endpoint]
            actor = daemon.parent()
            (daemon if victim == "daemon" else actor).send_signal(how)
            wait_until(lambda old=daemon: daemons().get(endpoint, old) != old, PATIENCE)
            digests += stream(loader, 15)
            assert (daemons()[endpoint].parent() == actor) == (victim == "daemon")
    assert digests == quiet[:35]
    service.close()
    assert key_folders() == set()


def test_a_daemon_that_cannot_restart_is_tried_until_it_can(tree, tmp_path, capfd):
    data = shutil.copytree(tree, tmp_path / "data")
    with feedline.ray.serve(small_recipe(), data=data, resource="feeder") as service:
        (endpoint,) = service.handle.endpoints
        data.rename(tmp_path / "away")
        daemons()[endpoint].kill()
        wait_until(lambda: f"daemon: {data}" in capfd.readouterr().err, PATIENCE)
        (tmp_path / "away").rename(data)
        assert stats(service, endpoint)["recipes"][0]["samples"] == 40


def test_removing_a_node_mid_epoch_changes_no_byte(cluster, home, tree):
    with feedline.Loader("imagenet-train", data=tree, batch_size=1) as private:
        expected = stream(private, 120)
    with (
        feedline.ray.serve("imagenet-train", data=tree) as service,
        service.handle.loader(batch_size=1, prefetch=6) as loader,
    ):
        kept, lost = service.handle.endpoints
        batches = iter(loader)
        digests = [digest(next(batches)) for _ in range(12)]
        assert stats(service, lost)["images_total"] > 0
        (node,) = cluster.worker_nodes
        cluster.remove_node(node, allow_graceful=False)
        try:
            wait_until(lambda: list(daemons()) == [kept], PATIENCE)
            digests += [digest(batch) for batch in batches] + stream(loader, 40)
            with service.handle.loader(batch_size=1) as latecomer:
                assert stream(latecomer, 3) == expected[:3]
            wait_until(lambda: ray.cluster_resources()["CPU"] == CPUS, PATIENCE)
        finally:
            add_worker(cluster, home)

        # A node that joins with the lost one's address takes over its endpoint.
        stats(service, lost)
        daemons()[kept].suspend()
        assert digests + stream(loader, 40) == expected


def test_a_recipe_file_reaches_nodes_that_lack_it(tree, home, tmp_path, monkeypatch):
    content = small_recipe(seed=3, source={"path": "pictures"})
    for folder in (tmp_path, home / HEAD, home / WORKER):
        (folder / "recipes").mkdir()
        (folder / "recipes/pictures").symlink_to(tree)
    save_recipe(tmp_path / "recipes/mine.yaml", content)
    monkeypatch.chdir(tmp_path)
    with (
        feedline.ray.serve("recipes/mine.yaml") as service,
        service.handle.loader() as loader,
        feedline.Loader("recipes/mine.yaml") as private,
    ):
        assert stream(loader, 10) == stream(private, 10)


def test_a_second_service_shares_the_cores_of_the_first(service, tree):
    options = {"num_cpus": 0, "threads": 1, "memory": "64M", "port": 5555, "insecure": True}
    with feedline.ray.serve(small_recipe(), data=tree, node_ids=[node_id(HEAD)], **options) as val:
        assert val.handle.endpoints == (f"tcp://{HEAD}:5555",)
        figures = stats(val, val.handle.endpoints[0])
        assert (figures["threads"], figures["slot_budget_bytes"]) == (1, 32 << 20)
        with val.handle.loader() as ours, feedline.Loader(small_recipe(), data=tree) as private:
            assert stream(ours, 10) == stream(private, 10)


def test_cores_that_are_in_use_are_named_at_the_timeout(service, tree):
    with pytest.raises(feedline.Error, match=r"after 15 s, .* lower num_cpus") as raised:
        feedline.ray.serve("imagenet-eval", data=tree, timeout=15)
    assert raised.value.status == "timeout"


def test_a_start_that_hangs_is_ended_at_the_timeout(tmp_path):
    content = small_recipe(source={"classes": tmp_path / "classes"})
    with (tmp_path / "classes").open("w") as file:
        # A lease makes others wait in open(), for 45 s by default. SIGURG, its notice, is ignored.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        with pytest.raises(feedline.Error, match=r"after 15 s, its daemon is still listing"):
            feedline.ray.serve(content, data=tmp_path, resource="feeder", timeout=15)
    assert key_folders() == set()


def test_a_bad_recipe_is_refused_with_its_line(tree, tmp_path):
    (tmp_path / "bad.yaml").write_text("stages:\n  - decode\n  - flipp\n  - batch\n")
    with pytest.raises(feedline.Error, match=r"^node \w+ at .*bad\.yaml:3:5: .*'flip'") as raised:
        feedline.ray.serve(tmp_path / "bad.yaml", data=tree)
    assert raised.value.status == "invalid_value"


def test_a_node_that_lacks_data_is_named(tree, home):
    (home / HEAD / "data").symlink_to(tree)
    with pytest.raises(feedline.Error, match=rf"^node \w+ at {WORKER}: .*data: No such file"):
        feedline.ray.serve("imagenet-train", data="data")
    shutil.copytree(tree, home / WORKER / "data", ignore=shutil.ignore_patterns("00007.jpg"))
    with pytest.raises(feedline.Error, match="serves another dataset than") as raised:
        feedline.ray.serve("imagenet-train", data="data")
    assert raised.value.status == "mismatch"


def test_a_port_in_use_is_named(tree):
    with (
        socket.create_server((WORKER, 5556)),
        pytest.raises(feedline.Error, match=f"cannot listen on tcp://{WORKER}:5556"),
    ):
        feedline.ray.serve("imagenet-train", data=tree, port=5556)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"node_ids": ["abc"]}, "no alive node has the id 'abc'"),
        ({"node_ids": []}, "node_ids is empty"),
        ({"resource": "reader"}, "no alive node has the resource 'reader'"),
        ({"node_ids": [], "resource": "feeder"}, "not both"),
        ({"num_cpus": CPUS + 1}, f"num_cpus is {CPUS + 1}, but node .* has {CPUS}"),
        ({"num_cpus": -1}, "num_cpus must be from 0"),
        ({"threads": 0}, "threads must be from 1"),
        ({"port": 70000}, "port must be from 1 to 65535"),
        ({"timeout": 0}, "timeout must be a positive number"),
        ({"memory": "lots"}, "memory .*a size such as 512M"),
    ],
)
def test_bad_arguments_are_refused(tree, options, message):
    with pytest.raises(feedline.Error, match=message):
        feedline.ray.serve("imagenet-train", data=tree, **options)


def test_data_in_memory_is_refused():
    with pytest.raises(feedline.Error, match="must be a path; save a table as Parquet"):
        feedline.ray.serve("imagenet-train", data=[("a.jpg", 0)])


def test_daemons_end_with_a_driver_that_is_killed(cluster, tree):
    code = """if True:
        import sys, time, ray, feedline.ray
        ray.init(address=sys.argv[1])
        service = feedline.ray.serve("imagenet-train", data=sys.argv[2])
        print("serving")
        time.sleep(600)
    """
    with start_python(code, cluster.address, tree) as driver:
        try:
            assert "serving\n" in driver.stdout
            assert len(daemons()) == 2
        finally:
            driver.kill()
    wait_until(lambda: not daemons() and not secrets(), PATIENCE)


@pytest.mark.timeout(400)
def test_the_example_trains_on_a_node_that_has_no_daemon(cluster, home, tmp_path):
    assert run("demo", "--draw", tmp_path / "shapes").returncode == 0
    samples = len(list(tmp_path.glob("shapes/*/*")))
    # To Ray a GPU is a number. The trainers can run only here, since Feedline has the other cores.
    node = add_node(cluster, THIRD, home / THIRD, num_cpus=2, num_gpus=1)
    command = [sys.executable, ROOT / "clients/examples/ray_train.py", tmp_path / "shapes"]
    environment = {**os.environ, "RAY_ADDRESS": cluster.address}
    try:
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as job:
            try:
                wait_until(lambda: len(secrets()) == 2 and len(daemons()) == 2, PATIENCE)
                texts = secrets()
                output, _ = job.communicate(timeout=300)
            finally:
                job.kill()
    finally:
        cluster.remove_node(node)
    assert job.returncode == 0, output
    epochs = re.findall(r"epoch \d+: loss ([\d.]+) in (\d+) steps", output)
    assert [int(steps) for _, steps in epochs] == [samples // (2 * 8)] * 8
    assert float(epochs[-1][0]) < 0.8 * float(epochs[0][0])
    assert files_that_hold(texts, home) == []
