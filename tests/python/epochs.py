"""Comparing what two daemons serve."""

import hashlib
import json
import subprocess
from collections import Counter

from gpu_rig import STAND_IN
from wire_client import PACKET, PACKET_VERSION, arrays_in, end_of

WORK_AREA = 4 << 20


def run_packet(batch, tensors, folder, work_area=WORK_AREA):
    """Replaces the batch's packet by the `tensors` that the stand-in for CUDA makes of it, and
    counts how the rows travelled."""
    (folder / "packet").write_bytes(packet := batch.pop(PACKET))
    command = [STAND_IN / "run_packet", "packet", "output", str(end_of(tensors)), str(work_area)]
    report = subprocess.check_output(command, cwd=folder)
    batch |= arrays_in((folder / "output").read_bytes(), tensors)
    return Counter(json.loads(report), bytes=len(packet))


def stats_of(client):
    client.send("stats")
    return json.loads(client.receive()[0]["json"])


def two_epochs(client, name, packets_in=None, **request):
    """The dtype, shape and hash of each array of their first few batches, by (epoch, start,
    name). The second epoch finds the seek indexes and the cached pixels of the first.

    If the recipe has `device: trainer`, its packets are run in the folder `packets_in`.
    """
    packets = {"packet_version": PACKET_VERSION, "work_area": WORK_AREA} if packets_in else {}
    welcome = client.hello(recipe=name, **packets)
    rows, addresses, arrays = welcome["batch_size"], {}, {}
    request |= {"seed": welcome["seed"], "packet": welcome.get("sends_packets", False)}
    for epoch in range(2):
        for start in range(0, min(welcome["length"], 8), rows)[:4]:
            client.ask(start, rows, epoch=epoch, **request)
            addresses[client.last_id] = epoch, start
        while addresses:
            batch = client.receive_batch()
            if PACKET in batch:
                run_packet(batch, client.header["packet_tensors"], packets_in)
            address = addresses.pop(client.header["id"])
            for key, array in batch.items():
                digest = hashlib.sha256(array.tobytes()).hexdigest()
                arrays[(*address, key)] = array.dtype.name, array.shape, digest
    return arrays
