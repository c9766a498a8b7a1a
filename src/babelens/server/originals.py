"""Handing out original files, one at a time or as a ZIP that is written while it is sent."""

import io
import time
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import FileResponse, StreamingResponse

from babelens.errors import BadImage, NotFound
from babelens.images.formats import kind_of, media_type_of
from babelens.images.source import opened
from babelens.images.urls import StorePath
from babelens.server.site import Site
from babelens.store.record.queries.items import Item

_CHUNK = 1 << 20
_ZIP_YEARS = range(1980, 2108)
_MISSING = "missing.txt"


def download(id: str, source: Path | bytes) -> Response:
    name = _checked_name(id, source)
    if isinstance(source, bytes | StorePath):
        headers = {"Content-Disposition": f"attachment; filename*=utf-8''{quote(name)}"}
        return StreamingResponse(_chunks(source), headers=headers, media_type="application/octet-stream")
    return FileResponse(source, filename=name)


def archive(site: Site, ids: Sequence[str]) -> Iterator[bytes]:
    """What cannot be read is listed in a file of its own, since the status has long been sent."""
    pipe, taken, missing = _Pipe(), {_MISSING}, []
    with zipfile.ZipFile(pipe, "w") as zipped:
        for id in ids:
            try:
                places = _different_files(site.library.item(id, **site.filters()))
            except NotFound:
                places = [0]
            for place in places:
                try:
                    source = site.library.original(id, place, **site.filters())
                    entry = zipfile.ZipInfo(_unused(_checked_name(id, source), taken), _modified(source))
                    with zipped.open(entry, "w", force_zip64=True) as copy:
                        for chunk in _chunks(source):
                            copy.write(chunk)
                            yield pipe.drain()
                except (NotFound, BadImage, OSError) as error:
                    missing.append(f"{id}: {error.strerror if isinstance(error, OSError) else error}\n")
        if missing:
            zipped.writestr(_MISSING, "".join(missing))
    yield pipe.drain()


class _Pipe(io.RawIOBase):
    """Since it cannot seek, `zipfile` writes each entry's size after its data."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._written += data
        return len(data)

    def drain(self) -> bytes:
        written, self._written = self._written, bytearray()
        return bytes(written)


def _chunks(source: Path | bytes) -> Iterator[bytes]:
    with opened(source) as file:
        while chunk := file.read(_CHUNK):
            yield chunk


def _checked_name(id: str, source: Path | bytes) -> str:
    """The name to save it under. An imported table may list any path, so only pictures and videos get one."""
    name = id if isinstance(source, bytes) else source.name
    name = name.encode(errors="replace").decode().translate(dict.fromkeys(map(ord, '/\\:*?"<>|'), "_"))
    try:
        with opened(source) as file:
            kind = kind_of(file.read(64))
    except BadImage as error:
        raise NotFound(f"{name} cannot be read: {error}. Bring it back, or index again.") from error
    if media_type_of(name):
        return name
    if kind is None:
        raise NotFound(f"{name} is no picture. Index again.")
    return f"{name}.{kind}"


def _different_files(item: Item) -> list[int]:
    """Their places. A product's pictures and a photo's RAW file count, and its exact copies do not."""
    if item.in_catalogue:
        return list(range(len(item.paths)))
    types = [media_type_of(path.name) for path in item.paths]
    return [types.index(kind) for kind in dict.fromkeys(types)]


def _unused(name: str, taken: set[str]) -> str:
    """Cameras number their files alike, and most disks ignore case."""
    path, number = PurePath(name), 1
    while name.casefold() in taken:
        number += 1
        name = f"{path.stem} ({number}){path.suffix}"
    taken.add(name.casefold())
    return name


def _modified(source: Path | bytes) -> tuple[int, int, int, int, int, int]:
    when = time.localtime(None if isinstance(source, bytes | StorePath) else source.stat().st_mtime)
    return when[:6] if when.tm_year in _ZIP_YEARS else time.localtime()[:6]
