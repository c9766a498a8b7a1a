"""Large libraries to time things on, made without embedding that many photos."""

import os
from pathlib import Path

import numpy as np

from babelens import Library
from babelens.images.content import content_key
from babelens.images.listing import list_images
from babelens.store import files, spaces
from babelens.store.database import Database
from babelens.store.folders import roots_around
from babelens.vectors import unit


def vectors_like(real, count, seed=0):
    """Mixtures of real image vectors, which keep their distribution. Gaussian noise would not."""
    chance = np.random.default_rng(seed)
    first, second, third = (real[chance.integers(len(real), size=count)] for _ in range(3))
    return unit(first + 0.4 * (second - third))


def large_library(folder, photos, count):
    """`count` distinct files, 500 to a folder, whose vectors are mixed from those of `photos`."""
    folder, made = Path(folder).resolve(), Path(folder) / "vectors.npy"
    library = Library(folder / "library")
    if made.exists():
        return library, folder / "photos", np.load(made)
    samples = sorted(Path(photos).iterdir())[:300]
    vectors = vectors_like(library.embed(images=samples), count)
    (folder / "photos").mkdir()
    library.index(folder / "photos")
    smallest = min(samples, key=os.path.getsize).read_bytes()
    for number in range(count):
        file = folder / "photos" / f"{number // 500:04}" / f"IMG_{number:07}.jpg"
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(smallest + str(number).encode())
    listed = sorted(list_images(folder / "photos").files.items())
    keys = [content_key(folder / "photos" / os.fsdecode(path)) for path, _ in listed]
    with Database(library.path).writing() as db:
        spaces.add_contents(db, [spaces.Content(key) for key in keys])
        spaces.add_vectors(db, spaces.space_in(db, "active"), keys, vectors)
        root = roots_around(db, folder / "photos")[0].root
        files.put(db, root, [files.File(*entry, key) for entry, key in zip(listed, keys, strict=True)])
    library.index(folder / "photos")
    library.search("warm-up")
    np.save(made, vectors)
    return library, folder / "photos", vectors
