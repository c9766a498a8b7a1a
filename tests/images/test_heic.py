"""FFmpeg's way through a large HEIC, against libheif's."""

import random
from io import BytesIO

import numpy as np
import pillow_heif
import pytest
from pictures import encode, exif, noise

from babelens.errors import BadImage
from babelens.images.decoding import decode, readers
from babelens.images.decoding.heic import small_picture
from babelens.images.decoding.tones import small_image

PICTURE = noise((5, 4)).resize((480, 320))


def assert_both_agree(data):
    plain = pillow_heif.open_heif(data)
    expected, found = small_image(np.asarray(plain), 40), small_picture(BytesIO(data), plain.size, 40)
    assert found.size == expected.size
    assert np.abs(np.asarray(found, int) - np.asarray(expected)).mean() < 1.5


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiles_are_joined_cut_and_turned(orientation):
    assert_both_agree(encode(PICTURE, "HEIF", exif=exif(orientation), tile_size=128))


@pytest.mark.parametrize(
    "coding",
    [
        {},
        {"chroma": 444},
        {"matrix_coefficients": 1, "full_range_flag": 0},
        {"matrix_coefficients": 9, "full_range_flag": 1},
        {"save_nclx_profile": False},
    ],
)
def test_colours_are_read_as_they_were_coded(coding):
    assert_both_agree(encode(PICTURE, "HEIF", **coding))


@pytest.mark.parametrize(("size", "coding"), [((481, 321), {}), ((480, 320), {"matrix_coefficients": 0})])
def test_a_cropped_picture_and_one_in_rgb_are_left_to_libheif(size, coding):
    data = encode(PICTURE.resize(size), "HEIF", chroma=444 if coding else 420, **coding)
    assert small_picture(BytesIO(data), size, 40) is None


def test_damage_gives_a_picture_of_the_right_size_or_none():
    data, chance = encode(PICTURE, "HEIF", tile_size=128), random.Random(0)
    for _ in range(150):
        damaged = bytearray(data)
        damaged[chance.randrange(len(data))] = chance.randrange(256)
        found = small_picture(BytesIO(damaged), PICTURE.size, 40)
        assert found is None or found.size == (60, 40)


@pytest.mark.parametrize("extras", [[], ["video"]])
def test_a_large_file_decodes_with_or_without_ffmpeg(extras, monkeypatch):
    monkeypatch.setattr(readers, "installed_extras", lambda: extras)
    data = encode(PICTURE.resize((2560, 1600)), "HEIF")
    pixels = decode(data, 200).pixels
    assert np.abs(np.asarray(pixels, int) - np.asarray(PICTURE.resize((320, 200)))).mean() < 2
    with pytest.raises(BadImage):
        decode(data[:-200], 200)
