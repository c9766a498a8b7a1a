"""From a file or its bytes to upright RGB pixels, whatever the format."""

from errno import EINVAL
from pathlib import Path
from typing import IO

from PIL import Image

from babelens.errors import BadImage, ImageTooLarge
from babelens.images import raw, readers
from babelens.images.photo import Photo
from babelens.images.source import named_raw, opened

__all__ = ["Photo", "decode"]


def decode(source: Path | bytes, side: int) -> Photo:
    """Decode as cheaply as leaves both sides at least `side`, where the original has that many pixels.

    Threads may call this at once. A file that cannot be used raises `BadImage` or `ImageTooLarge`.
    """
    with opened(source) as file:
        try:
            return _decode(source, file, side)
        except (BadImage, ImportError):
            raise
        except Image.DecompressionBombError as error:
            raise ImageTooLarge("past the pixel limit for this kind of file; save a smaller copy") from error
        except MemoryError as error:
            raise ImageTooLarge("too large for the memory that is free") from error
        except Exception as error:  # codecs raise every kind of exception over bad bytes
            if isinstance(error, OSError) and error.errno not in (None, EINVAL):
                raise  # the disk's fault, which `opened` names
            raise BadImage(
                "cut short" if "truncated" in str(error).lower() else "damaged, or an unsupported variant"
            ) from error


def _decode(source: Path | bytes, file: IO[bytes], side: int) -> Photo:
    head = file.read(64)
    if not head:
        raise BadImage("empty file")
    kind = readers.kind_of(head)
    if kind in (None, "tiff") and (named_raw(source) or raw.looks_raw(file)):
        if photo := raw.read(source, file, side):
            return photo
        if kind is None:
            raise BadImage("not an image, or a RAW file from an unknown camera")
    return readers.read(file, side)
