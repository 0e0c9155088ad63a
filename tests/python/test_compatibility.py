"""What each release recorded in releases/ still holds. If a test here fails, mend the code."""

import threading

import msgpack
import pytest
import zmq

import feedline
from public_names import assert_kept, observe_names
from recording import RELEASES, SERVING, exchange, recorded, rest_of_epoch, write_dataset
from release_files import as_flags
from support import explain
from wire_client import WireClient


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_dataset()
    return request.param


@pytest.mark.parametrize("release", [RELEASES / "0.1.0"], indirect=True, ids=["0.1.0"])
def test_recipes_keep_their_fingerprints_order_and_draws(release):
    """Later releases record their batches instead, for test_compatibility_of_files.py."""
    for name, facts in recorded(release, "recipes").items():
        recipe = release / name if ".yaml" in name else name
        overrides = {"masks": "masks", "mask_suffix": ".pnm"} if "segmentation" in name else {}
        with feedline.Loader(recipe, data="data", overrides=overrides) as loader:
            assert_kept(facts["fingerprints"], loader.state_dict(), name)
        lines = explain(recipe, "data", *as_flags(overrides), "--seed=5", "--epoch=3", "--count=12")
        assert [line["index"] for line in lines] == facts["order"], name
        assert_kept(facts["draws"], lines[: len(facts["draws"])], name)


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


def comparable(replies):
    """A schema may gain fields."""
    replies = list(map(unpack, replies))
    for header, *_ in replies:
        header["schema"] = {field["name"]: field for field in header.get("schema", [])}
    return replies


def test_the_daemon_answers_recorded_requests_as_it_did(release, serve):
    with WireClient(serve(*SERVING).endpoint) as client:
        for number, step in recorded(release, "wire").items():
            replies = exchange(client, step["request"])
            assert_kept(comparable(step["replies"]), comparable(replies), number)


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
                if release.name == "0.1.0":
                    with pytest.raises(feedline.Error, match="cannot list the labels; upgrade it"):
                        ours.labels.tolist()
                else:
                    assert ours.labels.tolist() == today.labels.tolist()
                assert ours.peek()[1].tolist() == next(iter(ours))[1].tolist()
        finally:
            stop.set()
            daemon.join()
