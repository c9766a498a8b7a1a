"""Start-up, memory, refresh and search on 100,000 images, each beside its plain counterpart.

python benchmarks/searching.py PHOTOS SCRATCH
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import stock
from libraries import large_library

THROUGH_TRANSFORMERS = """
import sys, numpy, torch, transformers
model = transformers.AutoModel.from_pretrained(sys.argv[1])
tokeniser = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
tokens = tokeniser("dog", padding="max_length", max_length=64, return_tensors="pt")
with torch.inference_mode():
    query = model.get_text_features(input_ids=tokens["input_ids"]).pooler_output[0].numpy()
print(numpy.argsort(-numpy.load(sys.argv[2]) @ query)[:20])
"""


def seconds(function, turns=3):
    def timed():
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return statistics.median(timed() for _ in range(turns))


def process(name, *arguments, turns=3):
    peak = 0

    def run():
        nonlocal peak
        child = psutil.Popen(
            [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while child.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, child.memory_info().rss)
            time.sleep(0.01)
        assert child.returncode == 0

    stock.report(name, seconds=seconds(run, turns), peak_mb=peak // 10**6)


def list_and_stat(folder):
    with os.scandir(folder) as entries:
        for entry in entries:
            list_and_stat(entry) if entry.is_dir() else entry.stat()


if __name__ == "__main__":
    photos, scratch = map(Path, sys.argv[1:])
    library, folder, vectors = large_library(scratch, photos, 100_000)
    with tempfile.TemporaryDirectory() as temporary:
        process("index, small", "-m", "babelens", "index", photos, "--library", temporary, turns=1)
        for size, path in [("small", temporary), ("100,000", library.path)]:
            for query in ("a dog in the snow", "雪の中の犬"):
                process(f"new process, {size}, {query}", "-m", "babelens", "search", query, "--library", path)
    process(
        "new process, transformers",
        "-c",
        THROUGH_TRANSFORMERS,
        stock.CHECKPOINT.folder,
        scratch / "vectors.npy",
    )
    stock.report(
        "refresh, s",
        listing=seconds(lambda: list_and_stat(folder)),
        babelens=seconds(lambda: library.index(folder)),
    )
    for query in ("a dog in the snow", "雪の中の犬"):
        ours = seconds(lambda query=query: library.search(query, cutoff=False), 15)
        plain = seconds(lambda query=query: (vectors @ stock.embed_text(query)).argpartition(-20), 15)
        stock.report(f"warm search, ms, {query}", stock=1000 * plain, babelens=1000 * ours)
