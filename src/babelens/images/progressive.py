"""A progressive JPEG at an eighth of its size, from the scans that hold each block's mean.

libjpeg needs 3 to 6 bytes a pixel for such a file at any scale. This is slower, and needs a tenth.
"""

import re
from array import array
from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from babelens.errors import BadImage

_MARKER = re.compile(rb"\xff[^\0\xff\xd0-\xd7]")
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_CODES, _END, _SCAN, _INTERVAL = b"\xff\xc4", b"\xff\xd9", b"\xff\xda", b"\xff\xdd"
Table = list[tuple[int, int]]


def block_means(image: JpegImageFile, size: tuple[int, int], data: bytes) -> Image.Image:
    """Decode the grey or colour file `data`, whose header is `image` and whose full size is `size`."""
    layers = {name: (across, down, table) for name, across, down, table in image.layer}
    widest, tallest, _ = map(max, zip(*layers.values(), strict=True))
    reduced = (-(-size[0] // 8), -(-size[1] // 8))
    planes = {}
    for tables, interval, shift, scan in _first_scans(data):
        # A scan of several channels goes by units that hold a few blocks of each; one channel, by blocks.
        shapes = [layers[name][:2] if len(tables) > 1 else (1, 1) for name in tables]
        across, down = (1, 1) if len(tables) > 1 else layers[next(iter(tables))][:2]
        columns, rows = -(-size[0] * across // (8 * widest)), -(-size[1] * down // (8 * tallest))
        unit = [table for table, (x, y) in zip(tables.values(), shapes, strict=True) for _ in range(x * y)]
        interval = interval or columns * rows
        steps = array("h")
        for run, start in zip(_RESTART.split(scan), range(0, columns * rows, interval), strict=False):
            steps += _differences(run, unit, min(interval, columns * rows - start))
        if len(steps) < columns * rows * len(unit):
            raise BadImage("cut short")
        blocks = np.frombuffer(steps, np.int16).reshape(-1, len(unit))
        parts = np.split(blocks, np.cumsum([x * y for x, y in shapes])[:-1], axis=1)
        for name, (x, y), part in zip(tables, shapes, parts, strict=True):
            runs = np.split(part, range(interval, len(part), interval))
            sums = np.concatenate([run.cumsum(dtype=np.float32) for run in runs])
            across, down, table = layers[name]
            means = (sums * (image.quantization[table][0] << shift) / 8 + 128.5).clip(0, 255).astype(np.uint8)
            grid = means.reshape(rows, columns, y, x).swapaxes(1, 2).reshape(rows * y, columns * x)
            grid = grid.repeat(tallest // down, 0).repeat(widest // across, 1)
            planes[name] = Image.fromarray(grid[: reduced[1], : reduced[0]])
        if len(planes) == len(layers):
            mode = "L" if len(layers) == 1 else "RGB" if image.info.get("adobe_transform") == 0 else "YCbCr"
            return Image.merge(mode, [planes[name] for name in layers]).convert(image.mode)
    raise BadImage("cut short")


def count_scans(data: bytes, most: int) -> int:
    """Counts no further than `most`."""
    return sum(1 for _ in islice((at for marker, _, at in _segments(data) if marker == _SCAN), most))


def _segments(data: bytes) -> Iterator[tuple[bytes, bytes, int]]:
    """Each marker of the first picture, its body, and where that ends."""
    position = 2
    while (marker := _MARKER.search(data, position)) and marker[0] != _END:
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        yield marker[0], data[marker.end() + 2 : position], position


def _first_scans(data: bytes) -> Iterator[tuple[dict[int, Table], int, int, bytes]]:
    """Each first scan of block means: its channels' codes, restart interval, dropped low bits, and data."""
    tables: dict[int, Table] = {}
    interval = 0
    for marker, body, position in _segments(data):
        if marker == _CODES:
            while body:
                lengths = [length for length in range(1, 17) for _ in range(body[length])]
                table: Table = []
                for length, symbol in zip(lengths, body[17:], strict=False):
                    table += [(length, symbol)] * min(1 << 16 - length, (1 << 16) - len(table))
                tables[body[0]], body = table, body[17 + len(lengths) :]
        elif marker == _INTERVAL:
            interval = int.from_bytes(body)
        elif marker == _SCAN and body[-3] == 0 and body[-1] < 16:
            end = _MARKER.search(data, position)
            codes = {body[n]: tables[body[n + 1] >> 4] for n in range(1, 2 * body[0], 2)}
            yield codes, interval, body[-1], data[position : end.start() if end else None]


def _differences(run: bytes, unit: list[Table], units: int) -> "array[int]":
    """Huffman-decode up to `units` units. A table maps the next 16 bits to a code's length and value."""
    run = run.replace(b"\xff\0", b"\xff")
    steps = array("h")
    position = bits = held = 0
    for table in islice(cycle(unit), units * len(unit)):
        if held < 32:
            if 8 * position - held >= 8 * len(run):
                break
            bits = (bits & (1 << held) - 1) << 64 | int.from_bytes(
                run[position : position + 8].ljust(8, b"\0")
            )
            position, held = position + 8, held + 64
        length, width = table[bits >> held - 16 & 0xFFFF]
        held -= length + width
        mask = (1 << width) - 1
        value = bits >> held & mask
        steps.append(value if value > mask >> 1 else value - mask)
    return steps
