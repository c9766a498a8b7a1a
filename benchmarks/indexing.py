"""Indexing speed and recall beside the stock pipeline, from file to stored vector.

python benchmarks/indexing.py inputs PHOTOS SCRATCH
python benchmarks/indexing.py speed SCRATCH [exact] [fast] [fastest]
python benchmarks/indexing.py quality DATASET [stock] [exact] [fast] [fastest] [LANG...] [PHOTOS]
"""

import os
import random
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pillow_heif
import stock
from PIL import Image
from timing import timed

from babelens import Library
from babelens.datasets import read_dataset
from babelens.indexing.extractors.vector import embed_files
from babelens.models.encoders.token_merging import MERGES
from babelens.models.model import Model

_SAVING = {
    "jpg": {"quality": 92},
    "heic": {"quality": 50, "enc_params": {"preset": "ultrafast"}},
    "avif": {"speed": 10},
    "png": {"compress_level": 3},
}
_INPUTS = {
    "web-size JPEG": ((1024, 768), 96, "jpg"),
    "12 MP JPEG": ((4000, 3000), 16, "jpg"),
    "12 MP PNG": ((4000, 3000), 8, "png"),
    "12 MP HEIC without a thumbnail": ((4000, 3000), 8, "heic"),
}

pillow_heif.register_heif_opener()


def enlarge(photos, folder, size, count, suffix="jpg"):
    """With grain, so that the files are as heavy to decode as a camera's."""
    folder.mkdir(parents=True)
    grain = np.random.default_rng(0).integers(-6, 7, (size[1], size[0], 3), np.int16)
    for number, photo in enumerate(photos[:count]):
        pixels = np.asarray(Image.open(photo).convert("RGB").resize(size, Image.Resampling.BICUBIC)) + grain
        picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        picture.save(folder / f"{number}.{suffix}", **_SAVING.get(suffix, {}))
    return sorted(folder.iterdir())


def speed(folder, scratch, levels):
    """Milliseconds for each picture, with both models loaded. Printed text is left to `printed.py cost`."""
    files = sorted(folder.iterdir())
    some = files[: max(len(files) // 4, 4)]
    stock.session("siglip_image", 1)
    plain = {clock: took / len(some) for clock, took in timed(stock.index, some, turns=1).items()}
    megabytes = sum(file.stat().st_size for file in files) / len(files) / 1e6
    stock.report(f"{folder.name}, stock", megabytes=megabytes, **plain)
    for level in levels:
        os.environ["BABELENS_PACE"], os.environ["BABELENS_READ_TEXT"] = level, "none"
        with Library(scratch / f"{folder.name} {level}") as library:
            library.tag_image(files[0])
            ours = {clock: took / len(files) for clock, took in timed(library.index, folder, turns=1).items()}
            assert len(library) == len(files)
        ratios = {"times": plain["ms"] / ours["ms"], "cpu_times": plain["cpu_ms"] / ours["cpu_ms"]}
        stock.report(f"{folder.name}, {level}", **ours, **ratios)


def quality(dataset, variants, languages, count):
    """With the model alone: R@1 of captions, or top-1 accuracy among labels. `count` samples the photos."""
    files, samples = sorted((dataset / "images").iterdir()), defaultdict(list)
    files = random.Random(3).sample(files, count) if count else files
    rows = {file: row for row, file in enumerate(files)}
    for sample in read_dataset(dataset):
        if sample.image.source() in rows:
            samples[sample.lang].append(sample)
    for variant in variants:
        if variant == "stock":
            images = stock.index(files)
        else:
            os.environ["BABELENS_PACE"] = variant
            model = Model(plain=True, remember=True)
            images = np.stack([found.vector for _, found in embed_files(model, enumerate(files))])
        figures = {}
        for lang in languages:
            texts = [sample.caption or sample.label for sample in samples[lang]]
            if variant == "stock":
                scores = np.stack([*map(stock.embed_text, texts)]) @ images.T
            else:
                scores = model.text_terms(texts).vectors @ images.T
            right = np.array([rows[sample.image.source()] for sample in samples[lang]])
            if samples[lang][0].caption:
                hits = scores.argmax(1) == right
            else:
                hits = scores[:, right].argmax(0) == np.arange(len(right))
            figures[lang] = 100 * float(hits.mean())
        stock.report(f"{dataset.name}, {variant}", **figures)


if __name__ == "__main__":
    part, folder, *more = sys.argv[1], Path(sys.argv[2]), *sys.argv[3:]
    if part == "inputs":
        for name, recipe in _INPUTS.items():
            enlarge(sorted(folder.iterdir()), Path(more[0], name), *recipe)
    elif part == "speed":
        with tempfile.TemporaryDirectory() as temporary:
            for name in _INPUTS:
                speed(folder / name, Path(temporary), more or ["fast"])
    else:
        count = int(more.pop()) if more and more[-1].isdecimal() else None
        variants = [word for word in more if word in ("stock", *MERGES)]
        languages = [word for word in more if word not in variants]
        quality(folder, variants or ["stock", *MERGES], languages or ["en"], count)
