"""A client written from docs/reference/protocol.md alone. It uses nothing of Feedline's."""

import math
import mmap
import os
import secrets
import socket
import struct
from pathlib import Path

import msgpack
import numpy as np
import zmq

PACKET, PACKET_VERSION = "images.packet", 2


def dtype_of(tensor):
    """NumPy has no bfloat16, so its bits stand for it."""
    return np.dtype("uint16" if tensor["dtype"] == "bfloat16" else tensor["dtype"])


def arrays_in(buffer, tensors):
    return {t["name"]: np.ndarray(t["shape"], dtype_of(t), buffer, t["offset"]) for t in tensors}


def end_of(tensors):
    """The size of the buffer that holds them."""
    return max(t["offset"] + math.prod(t["shape"]) * dtype_of(t).itemsize for t in tensors)


class Refused(Exception):
    pass


class WireClient:
    def __init__(self, endpoint, keys=None, context=None):
        self.socket = (context or zmq.Context.instance()).socket(zmq.DEALER)
        self.socket.linger = 0
        self.socket.rcvtimeo = 20_000
        if keys:
            secret = Path(keys, "client.key").read_bytes().strip()
            self.socket.curve_serverkey = Path(keys, "server.pub").read_bytes().strip()
            self.socket.curve_secretkey = secret
            self.socket.curve_publickey = zmq.curve_public(secret)
        self.socket.connect(endpoint)
        self.slots = None
        self.last_id = 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()
        if self.slots:
            self.slots.close()

    def send(self, kind, **keys):
        self.socket.send(msgpack.packb({"v": 1, "type": kind, **keys}))

    def receive(self):
        """The next reply that is not a pong, and its payload."""
        while True:
            header, *payload = self.socket.recv_multipart()
            message = msgpack.unpackb(header)
            if message["type"] == "error":
                raise Refused(f"{message['status']} {message['id']}: {message['message']}")
            if message["type"] != "pong":
                return message, b"".join(payload)

    def hello(self, shared_memory=False, **keys):
        if shared_memory:
            name, self.secret = secrets.randbits(64) | 1, secrets.randbits(64)
            self.slots = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            self.slots.bind(f"\0feedline-slots-{name:016x}")
            keys |= {"slot_socket": name, "slot_secret": self.secret}
        self.send("hello", **keys)
        return self.receive()[0]

    def ask(self, start, count, seed=0, epoch=0, **keys):
        self.last_id += 1
        address = {"seed": seed, "epoch": epoch, "start": start, "count": count}
        self.send("get", id=self.last_id, slot=self.slots is not None, **address, **keys)

    def get(self, start, count, **address):
        self.ask(start, count, **address)
        return self.receive_batch()

    def receive_batch(self):
        self.header, _ = self.receive()
        tensors = self.header["tensors"]
        size = end_of(tensors)
        buffer = self.map_slot(size) if self.header["slot"] else self.join_chunks(size)
        return arrays_in(buffer, tensors)

    def join_chunks(self, size):
        buffer = bytearray()
        while len(buffer) < size:
            chunk, payload = self.receive()
            assert (chunk["id"], chunk["offset"]) == (self.header["id"], len(buffer))
            assert len(payload) <= 1 << 20
            buffer += payload
        return buffer

    def receive_descriptor(self):
        words, descriptors, _, _ = socket.recv_fds(self.slots, 16, 1)
        assert struct.unpack("<QQ", words) == (self.secret, self.header["id"])
        return descriptors[0]

    def map_slot(self, size):
        descriptor = self.receive_descriptor()
        try:
            return mmap.mmap(descriptor, size, flags=mmap.MAP_PRIVATE)
        finally:
            os.close(descriptor)
