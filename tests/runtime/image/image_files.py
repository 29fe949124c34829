"""Pictures, files and colour profiles for the image tests, also those that Pillow cannot write."""

import io
import itertools
import struct
import zlib

import numpy as np
from PIL import Image

D50 = (0.9642, 1.0, 0.8249)
SRGB = [(0.4360, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7141)]
DISPLAY_P3 = [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)]


def picture(width=53, height=37, mode="RGB"):
    """Noise, which shows any error in a filter or a position."""
    count = width * height * Image.getmodebands(mode)
    return Image.frombytes(mode, (width, height), np.random.default_rng(count).bytes(count))


def save(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def exif(orientation, order="<"):
    start = b"II*\0" if order == "<" else b"MM\0*"
    return b"Exif\0\0" + start + struct.pack(order + "IHHHIHHI", 8, 1, 274, 3, 1, orientation, 0, 0)


def png_chunk(tag, data):
    return struct.pack(">I", len(data)) + tag + data + struct.pack(">I", zlib.crc32(tag + data))


def png(width, height, rows, depth=8, colour=2, interlaced=False, before=b"", after=b""):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    pixels = png_chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    start = b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", header)
    return start + before + pixels + after + png_chunk(b"IEND", b"")


def adam7(pixels):
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    return [row for y, x, dy, dx in [*passes, (1, 0, 2, 1)] for row in pixels[y::dy, x::dx]]


def riff_chunk(tag, data):
    return tag + struct.pack("<I", len(data)) + data + b"\0" * (len(data) % 2)


def webp_animation(width, height, left, top, frame):
    """A canvas whose one frame lies at an even offset."""

    def triples(*values):
        return b"".join(value.to_bytes(3, "little") for value in values)

    place = triples(left // 2, top // 2, frame.width - 1, frame.height - 1, 100) + b"\0"
    chunks = [
        riff_chunk(b"VP8X", b"\x12\0\0\0" + triples(width - 1, height - 1)),
        riff_chunk(b"ANIM", bytes(6)),
        riff_chunk(b"ANMF", place + save(frame, "WEBP", lossless=True)[12:]),
    ]
    return riff_chunk(b"RIFF", b"WEBP" + b"".join(chunks))


def fixed(*values):
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def profile(kind, space, connection, tags):
    table, data = struct.pack(">I", len(tags)), b""
    start = 132 + 12 * len(tags)
    for tag, value in tags.items():
        table += tag + struct.pack(">II", start + len(data), len(value))
        data += value + bytes(-len(value) % 4)
    header = struct.pack(">III", start + len(data), 0, 0x02100000) + kind + space + connection
    header = (header + bytes(12) + b"acsp").ljust(68, b"\0") + fixed(*D50)
    return header.ljust(128, b"\0") + table + data


def curve(function):
    levels = np.round(function(np.linspace(0, 1, 1024)) * 65535).astype(">u2")
    return b"curv" + struct.pack(">II", 0, len(levels)) + levels.tobytes()


def rgb_profile(primaries):
    tone = curve(lambda v: np.where(v <= 0.04045, v / 12.92, ((v + 0.055) / 1.055) ** 2.4))
    tags = {}
    for letter, primary in zip([b"r", b"g", b"b"], primaries, strict=True):
        tags |= {letter + b"XYZ": b"XYZ \0\0\0\0" + fixed(*primary), letter + b"TRC": tone}
    return profile(b"mntr", b"RGB ", b"XYZ ", tags)


def grey_profile(gamma):
    return profile(b"mntr", b"GRAY", b"XYZ ", {b"kTRC": curve(lambda v: v**gamma)})


def cmyk_profile():
    """All inks together are neutral, since versions of lcms treat a tinted black differently."""
    grid = [
        (255 - 40 * c - 50 * m - 10 * y - 150 * k, 128 - 30 * c + 30 * m, 128 - 40 * c + 40 * y)
        for c, m, y, k in itertools.product([0, 1], repeat=4)
    ]
    table = b"mft1\0\0\0\0" + bytes([4, 3, 2, 0]) + fixed(*np.eye(3).flat)
    table += bytes(range(256)) * 4 + bytes(itertools.chain(*grid)) + bytes(range(256)) * 3
    return profile(b"prtr", b"CMYK", b"Lab ", {b"A2B0": table})
