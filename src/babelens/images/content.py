"""Content keys, by which a moved or copied file is known again. Libraries store them: never change one."""

import hashlib
import os
from pathlib import Path

from babelens.images.source import named_raw, opened, read_at

_LARGE = 2 << 20
_END = 256 << 10
_SAMPLE = 16 << 10
_SAMPLES = 16


def content_key(source: Path | bytes) -> str:
    """32 hex characters of a SHA-256: of the whole file, or of 768 KB of a large camera RAW file."""
    digest = hashlib.sha256()
    with opened(source) as file:
        size = file.seek(0, os.SEEK_END)
        if size > _LARGE and named_raw(source):
            # Sensor data is never edited in place, and its noise differs all over between two exposures.
            step = (size - 2 * _END) // _SAMPLES
            samples = [(_END + n * step + step // 2, _SAMPLE) for n in range(_SAMPLES)]
            digest.update(b"raw" + size.to_bytes(8, "big"))
            for offset, count in [(0, _END), *samples, (size - _END, _END)]:
                digest.update(read_at(file, offset, count))
        else:
            file.seek(0)
            while block := file.read(1 << 18):
                digest.update(block)
    return digest.hexdigest()[:32]
