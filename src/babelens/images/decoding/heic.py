"""Large pictures in HEIC, in about half of libheif's time.

FFmpeg, from the `video` extra, decodes each tile without deblocking, and reduces it before it becomes RGB.
"""

import struct
from typing import IO, NamedTuple, Self

import av
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter
from PIL import Image
from PIL.Image import Transpose

from babelens.images.decoding.tones import reduction
from babelens.metadata.heif import Items

_USUAL_MATRICES = (1, 2, 5, 6, 9)
"""By their codes in ITU-T H.273: those of standard, HD and UHD video."""
_TURNS = {1: Transpose.ROTATE_90, 2: Transpose.ROTATE_180, 3: Transpose.ROTATE_270}
_AVERAGING = Interpolation.AREA | Interpolation.FULL_CHR_H_INT
"""With colour for every pixel. The other way goes through tables, and comes out three levels darker."""
_LEAST_REDUCTION = 6
"""With less, the blocks might show, and libheif is about as fast."""


class _Grid(NamedTuple):
    rows: int
    columns: int
    width: int
    """This and `height` are the picture's. The last tiles may reach past it."""
    height: int

    @classmethod
    def of(cls, items: Items) -> Self:
        kind = dict(items.kinds())[items.picture]
        if kind == b"hvc1":
            extent = items.properties(items.picture, b"ispe")[0].read()
            return cls(1, 1, *struct.unpack_from(">II", extent, 4))
        if kind != b"grid" or len(body := items.content(items.picture)) < 4:
            raise ValueError("the picture is derived in another way")
        return cls(body[2] + 1, body[3] + 1, *struct.unpack_from(">II" if body[1] & 1 else ">HH", body, 4))


def small_picture(file: IO[bytes], size: tuple[int, int], side: int) -> Image.Image | None:
    """Upright, and reduced as `small_rgb` would reduce it. `size` is the upright picture's.

    None where libheif should do the work: for a slight reduction, or a cropped, damaged or rare kind of file.
    """
    if (factor := reduction(size, side)) < _LEAST_REDUCTION:
        return None
    try:
        items = Items.of(file)
        grid = _Grid.of(items)
        if sorted(size) != sorted((grid.width, grid.height)):
            return None
        return _upright(_assembled(items, grid, factor), items)
    except (av.FFmpegError, LookupError, StopIteration, ValueError, struct.error):
        return None


def _upright(picture: Image.Image, items: Items) -> Image.Image:
    for box in items.properties(items.picture, b"irot", b"imir"):
        (code,) = box.read()
        if box.kind == b"imir":
            picture = picture.transpose(Transpose.FLIP_LEFT_RIGHT if code & 1 else Transpose.FLIP_TOP_BOTTOM)
        elif code & 3:
            picture = picture.transpose(_TURNS[code & 3])
    return picture


def _assembled(items: Items, grid: _Grid, factor: int) -> Image.Image:
    tiles, codes, scaler = items.tiles(), items.colour_codes(), VideoReformatter()
    options = {
        "err_detect": "explode",
        "max_pixels": str(2 * grid.width * grid.height // len(tiles)),
        "skip_loop_filter": "all",
    }
    # A tile shrinks to whole pixels, so the last step is left until the tiles are joined.
    step = factor // 3 if len(tiles) > 1 else factor
    pieces, sizes = [], set()
    for tile in tiles:
        frame = _decoded(items, tile, options)
        if codes:  # They override what the stream says.
            matrix, flags = struct.unpack_from(">HB", codes, 4)
            frame.colorspace, frame.color_range = matrix, ColorRange.JPEG if flags >> 7 else ColorRange.MPEG
        if frame.colorspace not in _USUAL_MATRICES:
            raise ValueError("the colours are coded in a rare way")
        width, height = -(-frame.width // step), -(-frame.height // step)
        small = scaler.reformat(frame, width, height, "rgb24", interpolation=_AVERAGING, threads=1)
        pieces.append(Image.fromarray(small.to_ndarray()))
        sizes.add((frame.width, frame.height))
    ((tile_width, tile_height),) = sizes
    joined = Image.new("RGB", (grid.columns * width, grid.rows * height))
    corners = ((column * width, row * height) for row in range(grid.rows) for column in range(grid.columns))
    for piece, corner in zip(pieces, corners, strict=True):
        joined.paste(piece, corner)
    shown = (0, 0, grid.width * width / tile_width, grid.height * height / tile_height)
    return joined.resize((-(-grid.width // factor), -(-grid.height // factor)), Image.Resampling.BOX, shown)


def _decoded(items: Items, tile: int, options: dict[str, str]) -> av.VideoFrame:
    decoder = av.CodecContext.create("hevc", "r")
    decoder.thread_count, decoder.options = 1, dict(options)  # Files are decoded side by side.
    decoder.extradata = items.properties(tile, b"hvcC")[0].read()
    (frame,) = [*decoder.decode(av.Packet(items.content(tile))), *decoder.decode(None)]
    return frame
