"""Small copies for a screen."""

from collections.abc import Iterable
from io import BytesIO
from pathlib import Path

from babelens.errors import BadImage, BadInput, NotFound
from babelens.images.source import carried
from babelens.images.urls import StorePath

SIDES = range(16, 2049)


def thumbnail(sources: Iterable[Path | bytes], side: int) -> bytes:
    """A JPEG of the first source that can be read: upright, within `side` pixels, and without metadata."""
    from babelens.images.decoding import decode

    if side not in SIDES:
        raise BadInput(f"The side is {side}. Ask for {SIDES[0]} to {SIDES[-1]} pixels.")
    reason = "it has none"
    for source in sources:
        try:
            pixels = decode(carried(source) if isinstance(source, StorePath) else source, side).pixels
        except BadImage as error:
            reason = str(error)
            continue
        pixels.thumbnail((side, side))
        pixels.info = {}
        pixels.save(encoded := BytesIO(), "JPEG", quality=85)
        return encoded.getvalue()
    raise NotFound(f"None of the item's files can be read: {reason}. Bring them back, or index again.")
