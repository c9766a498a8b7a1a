"""Indexing speed in one process and on a local Ray cluster, on the same cores.

python benchmarks/cluster.py PHOTOS [COUNT]
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet

from babelens import Library


def index(folder, library, ray):
    """The steady rate leaves out the first fifth of the images, and so every start-up."""
    times = []
    with Library(
        library, progress=lambda stage, *_: stage == "Indexing" and times.append(time.time())
    ) as new:
        start = time.time()
        count = new.index(folder, ray=ray).embedded
        whole = time.time() - start
        new.export(library / "all.parquet")
    seconds = np.polyfit(np.arange(count)[count // 5 :], np.array(times[count // 5 :]) - start, 1)[0]
    print(
        f"{'Ray' if ray else 'One process'}: {count} images in {whole:.1f} s, the first after "
        f"{times[0] - start:.1f} s; {count / whole:.1f} a second in all, {1 / seconds:.1f} once running"
    )
    return pyarrow.parquet.read_table(library / "all.parquet").sort_by("path")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        (photos := scratch / "photos").mkdir()
        for photo in sorted(Path(sys.argv[1]).iterdir())[: int(sys.argv[2]) if sys.argv[2:] else 800]:
            shutil.copy(photo, photos)
        plain, spread = (index(photos, scratch / str(ray), ray) for ray in (False, True))
        print("The libraries are", "equal." if plain.equals(spread) else "NOT equal.")
