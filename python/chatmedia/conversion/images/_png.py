"""Hands Pillow a PNG as viewers read it. Pillow itself gives up on a metadata chunk that is damaged or long."""

import struct
import zlib

HEADER_END = 33
# The other optional chunks do not change the first picture. `acTL` says whether more follow.
OPTIONAL = (b"tRNS", b"iCCP", b"eXIf", b"acTL")
FRAMES = (b"fcTL", b"fdAT")


def readable_png(png: bytes, all_frames: bool) -> bytes:
    """Returns the PNG with only the chunks that affect its picture. It must have passed the gate."""
    view, at, kind = memoryview(png), HEADER_END, b""
    kept = OPTIONAL + FRAMES if all_frames else OPTIONAL
    exif, rest = bytearray(), bytearray()
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", png, at)
        chunk, at = view[at : at + length + 12], at + length + 12
        if kind[:1].isupper() or (kind in kept and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])):
            # Pillow would find EXIF data behind the pixels only by decoding them.
            (exif if kind == b"eXIf" else rest).extend(chunk)
    return b"".join([view[:HEADER_END], exif, rest])
