import operator
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import feedline
from support import digest, run, start_python, stream, wait_until
from wire_client import WireClient


@pytest.fixture
def keys(tmp_path):
    assert run("keygen", tmp_path / "keys").returncode == 0
    return tmp_path / "keys"


@pytest.fixture
def daemon(serve, tree, keys):
    return serve("imagenet-eval", "--data", tree, "--keys", keys, bind="tcp://127.0.0.1:*")


def connect(daemon, keys):
    return feedline.Loader("imagenet-eval", endpoint=daemon.endpoint, keys=keys, timeout=20)


def test_keys_are_private_and_never_overwritten(keys):
    before = {path.name: path.read_bytes() for path in keys.iterdir()}
    assert sorted(before) == ["allowed", "client.key", "server.key", "server.pub"]
    assert all(path.stat().st_mode & 0o077 == 0 for path in [keys, *keys.iterdir()])
    again = run("keygen", keys)
    assert (again.returncode, "never overwritten" in again.stderr) == (1, True)
    assert {path.name: path.read_bytes() for path in keys.iterdir()} == before


def test_an_allowed_client_gets_the_same_batches(daemon, keys, tree):
    with connect(daemon, keys) as remote, feedline.Loader("imagenet-eval", data=tree) as own:
        assert stream(remote, 1) == stream(own, 1)
    with WireClient(daemon.endpoint, keys) as client:
        client.hello()
        assert client.get(38, 2)["labels"].tolist() == [3, 3]


def wakings_of_senders(daemon):
    threads = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    statuses = ((thread / "status").read_text() for thread in threads)
    senders = (status for status in statuses if "ZMQbg/IO" in status)
    return [re.search(r"\bvoluntary_ctxt_switches:\s+(\d+)", status)[1] for status in senders]


def test_several_threads_encrypt_for_several_trainers(start, keys, quiet):
    daemon = start("--keys", keys, "--threads", 8, bind="tcp://127.0.0.1:*")
    loaders = [feedline.Loader("r", endpoint=daemon.endpoint, keys=keys) for _ in range(4)]
    before = wakings_of_senders(daemon)
    for loader in loaders:
        kept = [batch for _ in range(3) for batch in loader]  # so that copies are sent
        assert [digest(batch) for batch in kept] == quiet[:15]
    assert loaders[0].stats()["batches_copied"] > 0
    assert sum(map(operator.ne, before, wakings_of_senders(daemon))) >= 3
    for loader in loaders:
        loader.close()


def test_clients_are_added_and_removed_without_a_restart(daemon, keys, tmp_path):
    first_only = (keys / "allowed").read_text()
    assert run("keygen", keys, "--client", tmp_path / "second").returncode == 0
    assert sorted(os.listdir(tmp_path / "second")) == ["client.key", "server.pub"]
    connect(daemon, tmp_path / "second").close()
    # As Notepad would save it.
    (keys / "allowed").write_text("\ufeff# who may train\n\n" + first_only, newline="\r\n")
    connect(daemon, keys).close()
    with pytest.raises(feedline.Error, match="does not allow this client's key"):
        connect(daemon, tmp_path / "second")
    wait_until(lambda: "refused a client at '127.0.0.1'" in daemon.log)  # a thread writes the log


def test_a_list_that_cannot_be_read_lets_no_client_in(daemon, keys):
    (keys / "allowed").unlink()
    with pytest.raises(feedline.Error, match="cannot read its list of allowed keys"):
        connect(daemon, keys)
    wait_until(lambda: "allowed: No such file" in daemon.log)
    assert "its key is not in" not in daemon.log


def test_a_trainer_that_reconnects_waits_until_the_list_can_be_read(daemon, keys, tree):
    """The list vanishes while an editor saves it, and when a Ray actor dies before its daemon."""
    code = """if True:
        import sys, feedline, support
        with feedline.Loader("imagenet-eval", endpoint=sys.argv[1], keys=sys.argv[2]) as loader:
            print("connected")
            input()
            print(*support.stream(loader, 20))
    """
    with start_python(code, daemon.endpoint, keys, stdin=subprocess.PIPE) as trainer:
        try:
            assert trainer.stdout.readline() == "connected\n"
            trainer.send_signal(signal.SIGSTOP)  # so that it cannot reconnect too early
            daemon.stop()
            daemon.start()
            away = (keys / "allowed").rename(keys / "away")
            trainer.send_signal(signal.SIGCONT)
            print(file=trainer.stdin, flush=True)
            wait_until(lambda: "allowed: No such file" in daemon.log)
            away.rename(keys / "allowed")
            digests = trainer.communicate(timeout=60)[0].split()
        finally:
            trainer.kill()
    with feedline.Loader("imagenet-eval", data=tree) as own:
        assert digests == stream(own, 20)


def test_other_mistakes_with_keys_are_named(daemon, keys, serve, tree, tmp_path):
    with pytest.raises(feedline.Error, match="needs keys"):
        connect(daemon, None)
    with pytest.raises(feedline.Error, match=r"server\.pub: No such file"):
        connect(daemon, tmp_path)
    with pytest.raises(feedline.Error, match="another server key, or none"):
        connect(serve("imagenet-eval", "--data", tree, bind="tcp://127.0.0.1:*"), keys)
    run("keygen", tmp_path / "other")
    shutil.copy(keys / "client.key", tmp_path / "other")
    with pytest.raises(feedline.Error, match="another server key"):
        connect(daemon, tmp_path / "other")
    (keys / "allowed").write_text("\ntoo-short\n")
    assert "allowed:2: not a key" in run("serve", "imagenet-eval", "--keys", keys).stderr


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]"])
def test_binding_beyond_loopback_needs_keys(host):
    # Without a dataset the daemon could not serve even if this guard failed.
    done = run("serve", "imagenet-eval", "--bind", f"tcp://{host}:*")
    assert (done.returncode, "--keys DIR" in done.stderr) == (2, True)


def test_the_runtime_folder_must_be_private(tree, runtime_dir):
    os.chmod(runtime_dir, 0o777)
    with pytest.raises(feedline.Error, match="mode 700"):
        feedline.Loader("imagenet-eval", data=tree)
