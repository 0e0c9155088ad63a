"""The daemon as docs/reference/protocol.md describes it, through a client that is not ours."""

import contextlib
import itertools
import json
import mmap
import os
import resource

import msgpack
import numpy as np
import pytest
import zmq

import feedline
from support import ALL_FIELDS, wait_until
from wire_client import Refused, WireClient


@pytest.fixture
def daemon(serve, tree):
    return serve("imagenet-train", "--data", tree, "--set", "batch.size=8")


@pytest.fixture
def client(daemon):
    with WireClient(daemon.endpoint) as client:
        yield client


def report(client):
    client.send("stats")
    return json.loads(client.receive()[0]["json"])


def test_the_welcome_describes_the_recipe(client, daemon):
    welcome = client.hello(recipe="imagenet-train")
    with feedline.Loader("imagenet-train", endpoint=daemon.endpoint) as loader:
        state = loader.state_dict()
    assert f"{welcome['dataset_fingerprint']:016x}" == state["dataset"]
    assert f"{welcome['recipe_fingerprint']:016x}" == state["recipe"]
    assert welcome["classes"] == [b"class0", b"class1", b"class2", b"class3"]
    keys = ("v", "length", "samples", "seed", "batch_size", "last_batch")
    assert [welcome[key] for key in keys] == [1, 40, 40, 0, 8, "drop"]


def test_it_lists_paths_up_to_the_end(client, tree):
    client.hello()
    client.send("list", start=38, count=1024)
    reply = client.receive()[0]
    assert (reply["type"], reply["start"]) == ("paths", 38)
    assert reply["paths"] == [os.fsencode(path) for path in sorted(tree.glob("*/*"))[38:]]
    client.send("list", start=0, count=1025)
    with pytest.raises(Refused, match=r"refused 0: .*1024 paths"):
        client.receive()


@pytest.mark.parametrize("shared_memory", [False, True])
def test_it_gets_the_loaders_batches(client, tree, shared_memory):
    client.hello(shared_memory)
    with feedline.Loader(
        "imagenet-train", data=tree, batch_size=8, seed=5, fields=ALL_FIELDS
    ) as own:
        own.set_epoch(2)
        for step, expected in enumerate(own):
            batch = client.get(8 * step, 8, seed=5, epoch=2)
            assert client.header["slot"] == shared_memory
            for name, array in zip(ALL_FIELDS, expected, strict=True):
                np.testing.assert_array_equal(batch[name], array, strict=True)
    assert step == 4


@pytest.mark.parametrize("start", [40, 2**63 - 1])
def test_positions_past_the_end_are_padding(client, start):
    client.hello()
    batch = client.get(start, 2)
    assert batch["images"].shape == (2, 3, 224, 224)
    assert not batch["images"].any()
    assert [batch[name].tolist() for name in ALL_FIELDS[1:]] == [[-100] * 2, [-1] * 2, [False] * 2]


def test_a_client_cannot_change_a_slot(client):
    client.hello(shared_memory=True)
    client.ask(0, 1)
    client.header, _ = client.receive()
    descriptor = client.receive_descriptor()
    writable = os.open(f"/proc/self/fd/{descriptor}", os.O_RDWR)
    with pytest.raises(PermissionError):
        mmap.mmap(writable, 4096, flags=mmap.MAP_SHARED)
    with pytest.raises(PermissionError):
        os.ftruncate(writable, 0)
    os.close(writable)
    os.close(descriptor)


def test_a_request_without_a_session_meets_a_stranger(client):
    client.ask(0, 1)
    assert client.receive()[0]["type"] == "stranger"


def test_a_recipe_is_named_and_never_a_path(client, tmp_path):
    (tmp_path / "other.yaml").write_text("stages: [decode, batch]")
    with pytest.raises(Refused, match=r"no recipe named .*imagenet-train"):
        client.hello(recipe=str(tmp_path / "other.yaml"))


GET = {"v": 1, "type": "get", "id": 9, "seed": 0, "epoch": 0, "start": 0, "count": 1}


@pytest.mark.parametrize(
    ("frame", "answer"),
    [
        (b"", "protocol 0"),
        (b"GET / HTTP/1.1", "protocol 0"),
        (b"\xdd\xff\xff\xff\xff", "protocol 0"),  # four billion elements, says the header
        (b"\x91" * 100 + b"\x00", "protocol 0"),
        (msgpack.packb(GET) + b"\x00", "protocol 0"),
        (msgpack.packb([1, 2]), "protocol 0"),
        (msgpack.packb(GET | {"v": 2}), "protocol 0: .*version 2"),
        (msgpack.packb(GET | {"type": "dance"}), "protocol 0"),
        (msgpack.packb(GET | {"start": -1}), "protocol 9: 'start'"),
        (msgpack.packb(GET | {"epoch": 2**63}), "protocol 9: 'epoch'"),
        (msgpack.packb(GET | {"count": "many"}), "protocol 9: 'count'"),
        (msgpack.packb(GET | {"count": 0}), "refused 9: .*1 to 65536"),
        (msgpack.packb(GET | {"count": 65537}), "refused 9: .*1 to 65536"),
        (msgpack.packb(GET | {"count": 65536}), "refused 9: .*4 GiB"),
    ],
    ids=itertools.count(),
)
def test_a_bad_request_is_refused_and_the_session_goes_on(client, frame, answer):
    client.hello()
    client.socket.send(frame)
    with pytest.raises(Refused, match=answer):
        client.receive()
    assert client.get(0, 1)["valid"].all()


def test_unknown_keys_are_ignored(client):
    assert client.hello(colour={"from": ["the", "future"]})["type"] == "welcome"


def test_an_oversized_frame_drops_only_its_connection(client, daemon):
    client.hello()
    with (
        WireClient(daemon.endpoint) as other,
        other.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as events,
    ):
        other.send("hello", recipe="x" * 5000)
        assert events.poll(20_000)
        other.socket.disable_monitor()
    assert client.get(0, 1)["valid"].all()


def test_requests_in_flight_are_limited(client):
    client.hello()
    for epoch in range(200):
        client.ask(0, 40, epoch=epoch)
    with pytest.raises(Refused, match=r"refused .*limit of 64 requests"):  # noqa: PT012
        for _ in range(200):
            client.receive_batch()


def test_a_cancelled_request_is_not_computed(client):
    client.hello()
    for epoch in range(60):
        client.ask(0, 40, epoch=epoch)
    for request in range(60, 0, -1):
        client.send("cancel", id=request)
    client.ask(0, 1, epoch=99)
    while client.receive_batch() and client.header["id"] != 61:
        pass
    assert report(client)["recipes"][0]["images_computed"] < 30 * 40


def test_clients_are_limited_and_their_places_come_back(client, daemon):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < 4096:
        pytest.skip("needs 4096 descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    context = zmq.Context()
    context.max_sockets = 2048
    with context, contextlib.ExitStack() as crowd:
        for _ in range(1024):
            crowd.enter_context(WireClient(daemon.endpoint, context=context)).hello()
        with pytest.raises(Refused, match="limit of 1024 clients"):
            client.hello()
    wait_until(lambda: report(client)["clients"] == 0)
    assert client.hello()["type"] == "welcome"


def test_labels_come_in_ranges_that_stop_at_the_end(start):
    with WireClient(start().endpoint) as client:
        welcome = client.hello()
        assert (welcome["sends_labels"], welcome["label_columns"]) == (True, 0)
        for first, count, expected in [(8, 4, [0, 0, 1, 1]), (38, 2**62, [3, 3]), (2**62, 1, [])]:
            client.send("get_labels", start=first, count=count)
            reply = client.receive()[0]
            assert (reply["type"], reply["start"]) == ("labels", first)
            assert np.frombuffer(reply["labels"], "<i8").tolist() == expected
