"""Which file names count as images. Listing a folder needs only this, so it imports nothing heavy."""

_EXTENSIONS = {
    "jpeg": "jpg jpeg jpe jfif mpo",
    "png": "png apng",
    "webp": "webp",
    "gif": "gif",
    "tiff": "tif tiff",
    "bmp": "bmp",
    "heic": "heic heif hif",
    "avif": "avif",
    "jp2": "jp2 j2k j2c jpf jpx",
    "raw": "3fr arw cr2 cr3 crw dcr dng erf fff iiq kdc mef mos mrw"
    " nef nrw orf pef raf raw rw2 rwl sr2 srf srw",
}
_VIDEOS = "3g2 3gp avi flv insv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv vob webm wmv"

TYPES: dict[str, str] = {
    extension: kind for kind, names in _EXTENSIONS.items() for extension in names.split()
}
VIDEO_EXTENSIONS: frozenset[str] = frozenset(_VIDEOS.split())


def type_of(name: str) -> str | None:
    """The file type that a name's extension promises, in any case, or None if it is not an image's."""
    _, dot, extension = name.rpartition(".")
    return TYPES.get(extension.lower()) if dot else None
