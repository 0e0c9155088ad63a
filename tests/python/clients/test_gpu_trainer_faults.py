"""Whatever fails with `device: trainer`, the loader says so once and gives the CPU's bytes."""

import contextlib
import signal
import threading
from types import SimpleNamespace

import msgpack
import pytest
import zmq

import gpu_rig
from gpu_rig import ON_HOST, SMALL
from wire_client import PACKET

rig, daemon = gpu_rig.rig, gpu_rig.daemon  # fixtures


@pytest.fixture
def may_lose_gpu(monkeypatch, tmp_path):
    """A lost GPU's events are left to the driver. On the stand-in, that looks like a leak."""
    (tmp_path / "leaks.supp").write_text("leak:stand_in/streams.cpp\n")
    monkeypatch.setenv(
        "LSAN_OPTIONS", f"suppressions={tmp_path / 'leaks.supp'}:print_suppressions=0"
    )


@pytest.mark.usefixtures("may_lose_gpu")
@pytest.mark.parametrize(
    ("environment", "words"),
    [
        ({"FEEDLINE_CUDA_LIBRARY": "/no/library.so"}, "/no/library.so: cannot open"),
        ({"FEEDLINE_CUDA_LIBRARY": "libm.so.6"}, "is not of the same build"),
        ({"STAND_IN_DEVICES": "0"}, "CUDA error 10"),
        ({"STAND_IN_MEMORY": "1"}, "(CUDA error 2)"),
        ({"STAND_IN_FAULT": "cudaLaunchKernel:1:700"}, "(CUDA error 700)"),
        ({"STAND_IN_FAULT": "cudaEventQuery:1:600", "FEEDLINE_GPU_TIMEOUT": "1"}, " s"),
    ],
    ids=["no library", "another library", "no GPU", "no memory", "lost", "silent"],
)
def test_without_a_usable_gpu_it_says_so_once_and_goes_on(rig, daemon, environment, words):
    trainer = rig.trainer(daemon, **environment)
    assert trainer.take(12) == 12 * [ON_HOST]
    assert trainer.digests() == rig.expected(daemon, 12)
    assert trainer.stats()["gpu_decoded_share"] == 0
    [notice] = trainer.end()
    assert "makes the batches from now on, as GPU 0 cannot" in notice
    assert words in notice


@pytest.mark.usefixtures("may_lose_gpu")
def test_a_gpu_that_is_lost_in_mid_epoch(rig, daemon):
    trainer, places, digests = rig.trainer(daemon, STAND_IN_FAULT="cudaLaunchKernel:30:700"), [], []
    for _ in range(40):
        places += trainer.take(1)
        digests += trainer.digests()
    made = places.count(0)
    assert 0 < made < 35
    assert places[made:] == (40 - made) * [ON_HOST]
    # The trainer's own calls fail too, for the batches that were finished by then.
    expected = rig.expected(daemon, 40)
    assert {step for step in range(40) if digests[step] != expected[step]} <= {made - 2, made - 1}
    assert set(digests) <= {*expected, "lost"}
    assert len(trainer.end()) == 1


def test_several_daemons_of_which_one_sends_no_packets_and_one_dies(rig, daemon, serve, thumbnails):
    second = rig.daemon(SMALL, thumbnails)
    plain = serve(f"trainer={daemon.arguments[0].partition('=')[2]}", "--data", thumbnails)
    rig.prefetch = 9
    trainer = rig.trainer(daemon, second, plain)
    places = trainer.take(15)
    second.stop(signal.SIGKILL)
    places += trainer.take(15)
    assert set(places) == {0, ON_HOST}
    assert trainer.digests() == rig.expected(daemon, 30)
    [notice] = trainer.end()
    assert f"{plain.endpoint} sends batches that its CPU has finished" in notice


@contextlib.contextmanager
def relay(daemon, change):
    """Stands between one trainer and the daemon, and lets `change` edit each message in place."""
    with (
        zmq.Context() as context,
        context.socket(zmq.ROUTER) as front,
        context.socket(zmq.DEALER) as back,
    ):
        front.linger = back.linger = 0
        front.bind(endpoint := f"{daemon.endpoint}-relay")
        back.connect(daemon.endpoint)

        def changed(header, *payload):
            message, payload = msgpack.unpackb(header), list(map(bytearray, payload))
            if message["type"] == "get":
                message["slot"] = False  # so that the batch's bytes pass through here
            change(message, *payload)
            return [msgpack.packb(message), *payload]

        def serve():
            while not done.is_set():
                readable = zmq.select([front, back], [], [], 0.05)[0]
                if front in readable:
                    client, *frames = front.recv_multipart()
                    back.send_multipart(changed(*frames))
                if back in readable:
                    front.send_multipart([client, *changed(*back.recv_multipart())])

        done, thread = threading.Event(), threading.Thread(target=serve)
        thread.start()
        try:
            yield SimpleNamespace(endpoint=endpoint)
        finally:
            done.set()
            thread.join()


@pytest.mark.parametrize("part", ["packet", "tensors"])
def test_a_damaged_packet_comes_again_in_the_ordinary_form(rig, daemon, part):
    offsets = {}

    def damage_two(message, payload=None):
        if "packet_tensors" in message:
            offsets[message["id"]] = next(t for t in message["tensors"] if t["name"] == PACKET)
            if part == "tensors" and len(offsets) in (2, 4):
                message["packet_tensors"][0]["name"] = "valid"
        elif part == "packet" and payload and message["id"] in list(offsets)[1:4:2]:
            payload[offsets[message["id"]]["offset"]] ^= 0xFF

    rig.prefetch = 1
    with relay(daemon, damage_two) as damaging:
        trainer = rig.trainer(damaging)
        assert trainer.take(5) == [0, ON_HOST, 0, ON_HOST, 0]
        assert trainer.digests() == rig.expected(daemon, 5)
        [notice] = trainer.end()
    assert "whose packet is refused" in notice


def test_a_daemon_with_packets_of_another_layout(rig, daemon):
    def pretend(message, payload=None):
        if message["type"] == "hello":
            message["packet_version"] += 1

    with relay(daemon, pretend) as other:
        trainer = rig.trainer(other)
        assert trainer.take(3) == 3 * [ON_HOST]
        assert trainer.digests() == rig.expected(daemon, 3)
        [notice] = trainer.end()
    assert "its packets are those of another release" in notice
