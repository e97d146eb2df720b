"""Pictures that `compact --media` can shrink, as PNGs of every shape, and the WebP files that it makes of them."""

import random
import struct
import zlib
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw

from support.pictures import saved

FROZEN = Path(__file__).parents[1] / "fixtures" / "recompressed-pngs"
"""PNGs from several encoders in `originals`, and the stores `plain` and `encrypted` that hold them recompressed."""
# Where the fields of a recompressed file are, by docs/format.md.
CHECKSUM, VERSION, DIGEST, SIZE, RECIPE = 38, 42, 43, 75, 115


def page(seed=0, size=(200, 150)):
    """Lines of coloured text on a gradient."""
    chance = random.Random(seed)
    picture = Image.linear_gradient("L").resize(size).point(lambda grey: 255 - grey // 4).convert("RGB")
    draw = ImageDraw.Draw(picture)
    for top in range(2, size[1], 12):
        words = chance.choices(
            ["Search", "Sign in", "Basket", "Results", "for", "the", "42"], k=size[0] // 25
        )
        draw.text((chance.randrange(9), top), " ".join(words), tuple(chance.choices([0, 90, 160], k=3)))
    return picture


@cache
def screenshot(seed=0, size=(200, 150)):
    return saved(page(seed, size), "PNG")


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_of(stream, size, *, depth=8, colour=2, interlace=0, before=b"", chunk_size=1 << 30):
    """Puts a zlib stream into a PNG. `before` are chunks that precede it."""
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *size, depth, colour, 0, 0, interlace))
    data = b"".join(chunk(b"IDAT", stream[at : at + chunk_size]) for at in range(0, len(stream), chunk_size))
    return b"\x89PNG\r\n\x1a\n" + header + before + data + chunk(b"IEND", b"")


def rows_of(picture):
    """The rows of a picture with 8 bits for each sample, unfiltered."""
    data = picture.tobytes()
    length = len(data) // picture.height
    return b"".join(b"\0" + data[at : at + length] for at in range(0, len(data), length))


def sealed(file):
    """Gives a recompressed file that was changed the right checksum."""
    checksum = zlib.crc32(file[:CHECKSUM] + file[VERSION:])
    return bytes(file[:CHECKSUM] + struct.pack("<I", checksum) + file[VERSION:])
