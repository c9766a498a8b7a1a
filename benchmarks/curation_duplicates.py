"""How many planted near-copies `Library.duplicates` finds, and how its search for partners grows.

python curation_duplicates.py SCRATCH DATA/photos-dev DATA/products
python curation_duplicates.py SCRATCH
"""

import random
import sys
import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image
from stock import report

from babelens import Library
from babelens.search.duplicates import find_copies
from babelens.vectors import unit

PHOTOS, EACH = 410, 20


def cropped(image, left, top, right, bottom):
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


def scaled(image, factor):
    return image.resize([round(side * factor) for side in image.size])


def edits(chance):
    """Each gives the pixels and the JPEG quality."""

    def margins():
        return [chance.uniform(0, 0.1) for _ in range(4)]

    return {
        "resized": lambda image: (scaled(image, chance.uniform(0.35, 0.75)), 85),
        "recompressed": lambda image: (image, chance.randint(15, 50)),
        "cropped": lambda image: (cropped(image, *margins()), 85),
        "corner": lambda image: (
            cropped(image, *chance.choice([(0.12, 0.12, 0, 0), (0, 0, 0.12, 0.12)])),
            85,
        ),
        "all": lambda image: (scaled(cropped(image, *margins()), 0.6), 50),
    }


def planted(scratch, data):
    chance, folder = random.Random(0), scratch / data.name
    folder.mkdir(parents=True, exist_ok=True)
    photos = chance.sample(sorted((data / "images").resolve().iterdir()), PHOTOS)
    for photo in photos:
        (folder / photo.name).write_bytes(photo.read_bytes())
    wanted = defaultdict(set)
    for kind, edit in edits(chance).items():
        for photo in (photos.pop() for _ in range(EACH)):
            pixels, quality = edit(Image.open(photo).convert("RGB"))
            pixels.save(folder / f"{kind}-{photo.stem}.jpg", quality=quality)
            wanted[kind].add(frozenset([photo.name, f"{kind}-{photo.stem}.jpg"]))
    with Library(scratch / "library") as library:
        library.index(folder)
        start = time.perf_counter()
        groups = [
            [path.name for item in group for path in item.paths]
            for group in library.duplicates(folder=folder)
        ]
        seconds = time.perf_counter() - start
    found = {frozenset(pair) for group in groups for pair in combinations(group, 2)}
    others = [sorted(pair) for pair in found.difference(*wanted.values())]
    report(
        data.name,
        seconds=seconds,
        others=others,
        **{kind: len(pairs & found) for kind, pairs in wanted.items()},
    )


def growth(count):
    """Clustered vectors without files, of which one in a hundred has a copy."""
    chance = np.random.default_rng(0)
    centres = chance.standard_normal((count // 100, 768), np.float32)
    vectors = unit(np.repeat(centres, 100, axis=0) + 0.7 * chance.standard_normal((count, 768), np.float32))
    vectors[1::100] = unit(vectors[::100] + 0.002 * chance.standard_normal((count // 100, 768)))
    start = time.perf_counter()
    groups = find_copies(np.array_split(vectors, 20), [None] * count, lambda _: [])
    report(
        f"{count} vectors",
        seconds=time.perf_counter() - start,
        found=(groups[1::100] == groups[::100]).mean(),
    )


if __name__ == "__main__":
    scratch, *sets = map(Path, sys.argv[1:])
    for data in sets:
        planted(scratch, data)
    for count in () if sets else (10_000, 100_000):
        growth(count)
