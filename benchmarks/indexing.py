"""Indexing speed and recall beside the stock pipeline, from file to stored vector.

python benchmarks/indexing.py PHOTOS [DATASET]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import stock
from PIL import Image

from babelens import Library
from babelens.datasets import read_dataset
from babelens.models.model import Model


def enlarge(photos, folder, size, count):
    """With grain, so that the files are as heavy to decode as a camera's."""
    folder.mkdir()
    grain = np.random.default_rng(0).integers(-6, 7, (size[1], size[0], 3), np.int16)
    for number, photo in enumerate(photos[:count]):
        pixels = np.asarray(Image.open(photo).convert("RGB").resize(size, Image.Resampling.BICUBIC)) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.jpg", quality=92)
    return sorted(folder.iterdir())


def speed(name, files, scratch):
    """Best of two turns each. Babelens's time includes loading its model, and the stock's does not."""
    stock.embed_image(files[0])
    plain, tuned = [], []
    for turn in range(2):
        start = time.perf_counter()
        stock.index(files, scratch / "vectors.npy")
        middle = time.perf_counter()
        assert Library(scratch / f"{name} {turn}").index(files[0].parent).embedded == len(files)
        plain.append(len(files) / (middle - start))
        tuned.append(len(files) / (time.perf_counter() - middle))
    megabytes = sum(file.stat().st_size for file in files) / len(files) / 1e6
    stock.report(
        name, megabytes=megabytes, stock=max(plain), babelens=max(tuned), times=max(tuned) / max(plain)
    )


def recall(dataset, scratch):
    samples = list(read_dataset(dataset))
    files = sorted({sample.image.source() for sample in samples})
    english = [sample for sample in samples if sample.lang == "en"]
    texts, right = [s.caption for s in english], np.array([files.index(s.image.source()) for s in english])
    model = Model(plain=True)
    images = np.stack([found.vector for _, found in model.embed_images(enumerate(files))])
    exact = stock.index(files, scratch / "vectors.npy")
    pairs = {
        "float32": (np.stack([*map(stock.embed_text, texts)]), exact),
        "int8": (model.text_terms(texts).vectors, images),
    }
    figures = {name: 100 * float(((q @ v.T).argmax(1) == right).mean()) for name, (q, v) in pairs.items()}
    stock.report("English R@1", **figures, mean_cosine=f"{(images * exact).sum(1).mean():.4f}")


if __name__ == "__main__":
    photos = sorted(Path(sys.argv[1]).iterdir())
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        speed("web-size images/s", enlarge(photos, scratch / "web", (1024, 768), 150), scratch)
        speed("12 MP images/s", enlarge(photos, scratch / "camera", (4000, 3000), 80), scratch)
        if sys.argv[2:]:
            recall(Path(sys.argv[2]), scratch)
