"""Writes the files that Pillow cannot: PNG and PNM of any depth, and arrays."""

import io
import struct
import zlib

import numpy as np

PNG_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def _chunk(body):
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def png_of(values, bits=16, transparent=None):
    """`values` has 1 to 4 channels. `transparent` is the color for a tRNS chunk."""
    height, width, channels = np.atleast_3d(values).shape
    digits = values.reshape(height, -1, 1).astype(int) >> np.arange(bits)[::-1] & 1
    rows = b"".join(b"\0" + np.packbits(row).tobytes() for row in digits)
    head = struct.pack(">2I5B", width, height, bits, PNG_COLOR_TYPES[channels], 0, 0, 0)
    key = [] if transparent is None else [b"tRNS" + np.array(transparent, ">u2").tobytes()]
    chunks = [b"IHDR" + head, *key, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(_chunk, chunks))


def pnm_of(magic, largest, values):
    if magic in ("P2", "P3"):
        body = " ".join(map(str, values.ravel())).encode() + b"\n"
    else:
        body = values.astype(">u2" if largest > 255 else "u1").tobytes()
    return f"{magic} {values.shape[1]} {values.shape[0]} {largest}\n".encode() + body


def npy_of(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()
