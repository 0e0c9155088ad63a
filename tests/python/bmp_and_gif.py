"""Writes the kinds of BMP and GIF that Pillow reads but does not write."""

import struct

import numpy as np


def bmp_file(size, bits, pixels, *, header=40, compression=0, masks=(), palette=b"", offset=None):
    """`palette` and `pixels` are the file's bytes. A negative height stores rows from the top."""
    if header == 12:
        head = struct.pack("<I4H", header, *size, 1, bits)
    else:
        colors = len(palette) // 4
        head = struct.pack("<I2i2HI12xI4x", header, *size, 1, bits, compression, colors)
        head = (head[:header] + struct.pack(f"<{len(masks)}I", *masks)).ljust(header, b"\0")
    offset = 14 + len(head) + len(palette) if offset is None else offset
    return b"BM" + struct.pack("<8xI", offset) + head + palette + pixels


def lzw_codes(indices, bits):
    """Pairs of a code and its width. A full table is kept, and never cleared."""
    clear = 1 << bits
    table, width, run = {}, bits + 1, indices[0]
    yield clear, width
    for index in indices[1:]:
        if (run, index) in table:
            run = table[run, index]
            continue
        yield run, width
        if (code := clear + 2 + len(table)) < 4096:
            table[run, index] = code
            width = max(width, code.bit_length())
        run = index
    yield run, width
    yield clear + 1, width


def gif_file(
    indices, bits=8, *, palette=b"", own_palette=b"", place=(0, 0), screen=None, **options
):
    """`before` holds the blocks that come before the frame, and `interlaced` reorders its rows."""

    def flags(colors):
        return 0x80 | (len(colors) // 3).bit_length() - 2 if colors else 0

    size, is_interlaced = indices.shape[::-1], options.get("interlaced", False)
    if is_interlaced:
        indices = np.concatenate([indices[::8], indices[4::8], indices[2::4], indices[1::2]])
    codes = lzw_codes(indices.ravel().tolist(), bits)
    digits = "".join(f"{code:0{width}b}"[::-1] for code, width in codes)
    stream = int(digits[::-1], 2).to_bytes((len(digits) + 7) // 8, "little")
    blocks = [stream[at : at + 255] for at in range(0, len(stream), 255)]
    return (
        struct.pack("<6s2H3B", b"GIF89a", *(screen or size), flags(palette), 1, 0)
        + palette
        + options.get("before", b"")
        + struct.pack("<c4HB", b",", *place, *size, flags(own_palette) | 0x40 * is_interlaced)
        + own_palette
        + bytes([bits])
        + b"".join(bytes([len(block)]) + block for block in blocks)
        + b"\0;"
    )
