"""Real image files for tests."""

import struct
from io import BytesIO

import numpy as np
from PIL import Image

COLOURS = [(220, 30, 30), (30, 200, 30), (30, 30, 220), (230, 230, 40)]


def quadrants(size=(96, 64)):
    """Red, green / blue, yellow: a picture that shows every turn and flip."""
    image = Image.new("RGB", (2, 2))
    image.putdata(COLOURS)
    return image.resize(size, Image.Resampling.NEAREST)


def noise(size=(96, 64), seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8))


def exif(orientation=1, taken=None):
    """An EXIF block. `taken` is a datetime, or text to store as it is."""
    tags = Image.Exif()
    tags[0x0112] = orientation
    if taken is not None:
        tags[0x8769] = {0x9003: taken if isinstance(taken, str) else f"{taken:%Y:%m:%d %H:%M:%S}"}
    return tags.tobytes()


def encode(image, format, **options):
    """The bytes of a file in one of Pillow's formats, or in HEIF."""
    file = BytesIO()
    if format == "HEIF":
        import pillow_heif

        image = image.copy()
        image.info.update({key: options.pop(key) for key in ("exif", "thumbnails") if key in options})
        heif = pillow_heif.from_pillow(Image.frombytes(image.mode, image.size, image.tobytes()))
        heif.info.update(image.info)
        heif.save(file, enc_params={"preset": "ultrafast"}, **options)
    else:
        image.save(file, format, **options)
    return file.getvalue()


def grey_jpeg(width, height):
    """A mid-grey baseline JPEG of any size: each 16 × 16 unit of such a file is the same four bytes."""
    data = encode(Image.new("RGB", (16, 16), (128, 128, 128)), "JPEG")
    at = data.index(b"\xff\xc0") + 5
    head = data[:at] + struct.pack(">HH", height, width) + data[at + 4 : -6]
    return head + data[-6:-2] * (width // 16 * (height // 16)) + data[-2:]


def progressive_jpeg(width, height, channels=3, scans=1):
    """A mid-grey one of any size, in 4:2:0 if it has three channels. Scans after the first add nothing."""

    def segment(marker, body):
        return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + bytes(body)

    sampling = [0x22, 0x11, 0x11] if channels == 3 else [0x11] * channels
    layers = [value for name, factors in enumerate(sampling, 1) for value in (name, factors, 0)]
    selectors = [value for name in range(1, channels + 1) for value in (name, 0)]
    blocks = width * height // 64
    return b"".join(
        [
            b"\xff\xd8" + segment(0xDB, [0, *[1] * 64]),
            segment(0xC2, [*struct.pack(">BHHB", 8, height, width, channels), *layers]),
            # One code in each table: "the same mean", and "nothing more in the next 16,384 blocks".
            segment(0xC4, [0x00, 1, *[0] * 15, 0x00, 0x10, 1, *[0] * 15, 0xE0]),
            segment(0xDA, [channels, *selectors, 0, 0, 0]) + bytes(blocks * channels // 8 + 1),
            (segment(0xDA, [1, 1, 0, 1, 63, 0]) + bytes(blocks // 8192 + 2)) * (scans - 1),
            b"\xff\xd9",
        ]
    )


def write_dng(path, image, *, orientation=1, taken=None, pad_to=0, preview=True):
    """Write a Bayer DNG whose sensor saw `image`, padded with zeros to `pad_to` bytes, and return its path.

    `preview` is True for a JPEG of the same picture, False for none, or another picture.
    """
    image = image.convert("RGB")
    linear = (np.asarray(image) / 255) ** 2.2 * 65535
    rows, columns = np.indices(linear.shape[:2])
    mosaic = linear[rows, columns, rows % 2 + columns % 2].astype("<u2").tobytes()
    file = bytearray(b"II*\0\0\0\0\0")

    def append(data):
        file.extend(bytes(len(file) % 2) + data)
        return len(file) - len(data)

    def directory(tags):
        table = struct.pack("<H", len(tags))
        for tag, (code, *values) in sorted(tags.items()):
            if code == "s":
                data, kind = values[0].encode() + b"\0", 2
            else:
                data, kind = (
                    struct.pack(f"<{len(values)}{code}", *values),
                    {"B": 1, "H": 3, "I": 4, "i": 10}[code],
                )
            count = len(data) // {1: 1, 2: 1, 3: 2, 4: 4, 10: 8}[kind]
            value = data if len(data) <= 4 else struct.pack("<I", append(data))
            table += struct.pack("<HHI4s", tag, kind, count, value)
        return append(table + bytes(4))

    def strip(size, data):
        width, height = size
        place = {273: ("I", append(data)), 278: ("I", height), 279: ("I", len(data))}
        return {256: ("I", width), 257: ("I", height), **place}

    tags = strip(image.size, mosaic) | {254: ("I", 0), 258: ("H", 16), 259: ("H", 1), 262: ("H", 32803)}
    tags |= {277: ("H", 1), 33421: ("H", 2, 2), 33422: ("B", 0, 1, 1, 2), 50717: ("I", 65535)}
    if preview:
        shown = image if preview is True else preview
        sensor = directory(tags)
        tags = strip(shown.size, encode(shown, "JPEG", quality=90)) | {254: ("I", 1), 330: ("I", sensor)}
        tags |= {258: ("H", 8, 8, 8), 259: ("H", 7), 262: ("H", 6), 277: ("H", 3)}
    xyz_to_srgb = (32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570)
    tags |= {271: ("s", "Babelens"), 272: ("s", "Test"), 274: ("H", orientation), 50706: ("B", 1, 4, 0, 0)}
    tags[50721] = ("i", *(part for value in xyz_to_srgb for part in (value, 10000)))
    if taken:
        tags[34665] = ("I", directory({36867: ("s", f"{taken:%Y:%m:%d %H:%M:%S}")}))
    file[4:8] = struct.pack("<I", directory(tags))
    path.write_bytes(file.ljust(pad_to, b"\0"))
    return path
