"""What each release recorded in releases/ still holds. If a test here fails, mend the code."""

import json
import threading

import msgpack
import pytest
import zmq

import feedline
from recording import (
    RELEASES,
    exchange,
    observe_names,
    observe_recipe,
    rest_of_epoch,
    write_dataset,
)
from wire_client import WireClient


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_dataset()
    return request.param


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text())


def assert_kept(then, now, where=""):
    """Maps may gain keys; nothing else may differ."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where}/{key} is gone"
            assert_kept(value, now[key], f"{where}/{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for place, pair in enumerate(zip(then, now, strict=True)):
            assert_kept(*pair, f"{where}/{place}")
    else:
        assert now == then, where


def test_recipes_keep_their_fingerprints_order_and_draws(release):
    for name, facts in recorded(release, "recipes").items():
        assert_kept(facts, observe_recipe(release / name if ".yaml" in name else name), name)


@pytest.mark.parametrize("overrides", [{}, {"pillow": 12}], ids=str)
def test_a_stored_state_resumes_with_the_same_batches(release, overrides):
    facts = recorded(release, "state")
    with feedline.Loader("served.yaml", data="data", overrides=overrides) as loader:
        loader.load_state_dict(facts["state"])
        assert rest_of_epoch(loader) == facts["rest"]
        assert [list(loader.batch(at)[1]) for at, *_ in facts["rest"]] == [
            labels for *_, labels in facts["rest"]
        ]


def test_no_name_or_default_is_lost(release):
    assert_kept(recorded(release, "names"), observe_names())


def unpack(frames):
    """An error's wording may change."""
    header = msgpack.unpackb(bytes.fromhex(frames[0]))
    header.pop("message", None)
    return [header, *frames[1:]]


def test_the_daemon_answers_recorded_requests_as_it_did(release, serve):
    with WireClient(serve("served.yaml", "--data", "data").endpoint) as client:
        for number, step in recorded(release, "wire").items():
            replies = exchange(client, step["request"])
            assert_kept(list(map(unpack, step["replies"])), list(map(unpack, replies)), number)


def answer_as_recorded(socket, steps, stop):
    """Gives every `get` the recorded batch."""
    answers = {}
    for step in steps:
        answers.setdefault(unpack([step["request"]])[0]["type"], step["replies"])
    del answers["ping"]
    while not stop.is_set():
        if socket.poll(50):
            client, frame = socket.recv_multipart()
            request = msgpack.unpackb(frame)
            for header, *payload in map(unpack, answers.get(request["type"], [])):
                header |= {"id": request["id"]} if "id" in request else {}
                socket.send_multipart([client, msgpack.packb(header), *map(bytes.fromhex, payload)])


def test_the_loader_understands_recorded_replies(release, runtime_dir):
    steps, stop = list(recorded(release, "wire").values()), threading.Event()
    with zmq.Context.instance().socket(zmq.ROUTER) as socket:
        socket.bind(endpoint := f"ipc://{runtime_dir}/recorded")
        daemon = threading.Thread(target=answer_as_recorded, args=(socket, steps, stop))
        daemon.start()
        try:
            with (
                feedline.Loader("served", endpoint=endpoint, timeout=20) as ours,
                feedline.Loader("served.yaml", data="data") as today,
            ):
                assert (ours.classes, len(ours)) == (["a", "b", "c"], 5)
                assert rest_of_epoch(ours)[0] == rest_of_epoch(today)[0]
                with pytest.raises(feedline.Error, match="cannot list the labels; upgrade it"):
                    ours.labels.tolist()
                assert ours.peek()[1].tolist() == next(iter(ours))[1].tolist()
        finally:
            stop.set()
            daemon.join()
