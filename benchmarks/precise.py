"""What precise search gains over plain search, and what each kind of evidence adds to that.

python benchmarks/precise.py DATA SCRATCH [captions] [products] [objects] [images] [history] [latency]

Libraries and their regions stay in SCRATCH, so only the first run is slow.
"""

import csv
import statistics
import sys
import time
from collections import defaultdict
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.metrics import average_precision_score
from stock import report

from babelens import Library
from babelens.datasets import read_dataset

DATA, SCRATCH = map(Path, sys.argv[1:3])
EVIDENCE = ["views", "regions", "readings", "entities", "attributes", "expansion", "catalogue"]


@cache
def library_of(name, source="images"):
    library = Library(SCRATCH / f"{name}-{source}")
    library.index(DATA / name / source)
    return library


def table(file):
    with (DATA / file).open(encoding="utf-8") as rows:
        return list(csv.DictReader(rows, delimiter="\t"))


def rankings(hits):
    """One search gives every variant's order, since a hit's score is the sum of its `why`."""

    def order(score, among=hits):
        return [hit.path.name for hit in sorted(among, key=lambda hit: -score(hit))]

    found = {
        "plain": order(lambda hit: hit.why.get("plain", hit.score)),
        "precise": order(lambda hit: hit.score),
    }
    for name in EVIDENCE:
        found[f"no {name}"] = order(lambda hit, name=name: hit.score - hit.why.get(name, 0))
    found["no fallback"] = order(lambda hit: hit.score, [hit for hit in hits if "fallback" not in hit.why])
    return found


def compare(name, library, cases, measure, limit=50):
    """`cases` are queries with their right file names. Variants that change nothing are left out."""
    results = defaultdict(list)
    for query, right in cases:
        for variant, names in rankings(
            library.search(query, limit=limit, cutoff=False, precise=True)
        ).items():
            results[variant].append(measure([name in right for name in names]))
    changed = {
        key: values for key, values in results.items() if key[:3] != "no " or values != results["precise"]
    }
    report(name, queries=len(cases), **{key: 100 * float(np.mean(values)) for key, values in changed.items()})


def first_is_right(right):
    return right[0]


def average_precision(right):
    return average_precision_score(right, -np.arange(len(right)))


def captions():
    samples = list(read_dataset(DATA / "photos-dev"))
    for lang in ("en", "de", "zh"):
        cases = [(s.caption, {s.image.path.name}) for s in samples if s.lang == lang]
        compare(f"R@1 {lang}", library_of("photos-dev"), cases, first_is_right)


def products():
    """Every combination that occurs. The weights were chosen on even rows, with only those as the library."""
    wanted = defaultdict(set)
    for row in table("products/catalogue.tsv"):
        for form in (
            "{baseColour} {usage} {articleType} for {gender}",
            "{gender} {baseColour} {articleType}",
        ):
            wanted[form.format(**row).lower()].add(row["image"])
    library = library_of("products")
    compare("products from pictures alone, R@1", library, wanted.items(), first_is_right)
    if not (SCRATCH / "catalogue").exists():
        library.backup(SCRATCH / "catalogue")  # With its vectors.
    with Library(SCRATCH / "catalogue") as catalogue:
        catalogue.index(DATA / "products/catalogue.tsv")
        compare("products with their catalogue, R@1", catalogue, wanted.items(), first_is_right)


def objects():
    library, shown, small = library_of("objects"), defaultdict(set), defaultdict(set)
    for row in table("objects/labels.tsv"):
        shown[row["label"]].add(row["image"])
        if float(row["largest_box_fraction"]) < 0.05:
            small[row["label"]].add(row["image"])
    compare("all objects, mAP", library, shown.items(), average_precision, len(library))
    results = defaultdict(list)
    for label, names in small.items():
        for variant, order in rankings(
            library.search(label, limit=len(library), cutoff=False, precise=True)
        ).items():
            # A photo that shows the thing large counts neither way.
            results[variant].append(
                average_precision([n in names for n in order if n not in shown[label] - names])
            )
    report("small objects, mAP", **{key: 100 * float(np.mean(values)) for key, values in results.items()})
    labels = (DATA / "objects/classes.txt").read_text("utf-8").splitlines()
    truth = {(name, label) for label, names in shown.items() for name in names}
    for precise in (False, True):
        tags = {
            (item.path.name, tag.label) for item in library.tag(labels, precise=precise) for tag in item.tags
        }
        right = len(tags & truth)
        figures = {
            "precision": right / len(tags),
            "recall": right / len(truth),
            "f1": 2 * right / (len(tags) + len(truth)),
        }
        report(f"tags, precise={precise}", **figures)
        absent = [not library.search(label, precise=precise) for label in labels if label not in shown]
        report(
            f"absent words that find nothing, precise={precise}",
            words=len(absent),
            percent=100 * float(np.mean(absent)),
        )


def images():
    """A tilted, off-centre and blurred shot of each sixth product should find that product."""
    library, random, found = library_of("products"), np.random.default_rng(0), defaultdict(list)
    for file in sorted((DATA / "products/images").iterdir())[::6]:
        picture = Image.open(file).convert("RGB").rotate(random.uniform(-25, 25), fillcolor="gray")
        left, top = random.uniform(0, 0.25, 2) * picture.size
        shot = picture.crop((left, top, left + 0.75 * picture.width, top + 0.75 * picture.height))
        shot.resize((72, 96)).save(data := BytesIO(), "JPEG", quality=50)
        for name, options in {"plain": {}, "steady": {"steady": True}, "precise": {"precise": True}}.items():
            found[name].append(
                library.search(image=data.getvalue(), cutoff=False, **options)[0].path.name == file.name
            )
    report("shots of products, R@1", **{key: 100 * float(np.mean(values)) for key, values in found.items()})


def history():
    """A shopper has chosen five products of one colour, and then searches for other kinds of product."""
    library, rows, shares = library_of("products"), table("products/catalogue.tsv"), defaultdict(list)
    by_name = {row["image"]: row for row in rows}
    ids = {item.path.name: item.id for item in library.browse(len(library))}
    for colour in ("Black", "White", "Blue", "Brown", "Red"):
        chosen = [row for row in rows if row["baseColour"] == colour][::3][:5]
        library.history("benchmark").erase()
        library.history("benchmark").record({ids[row["image"]]: True for row in chosen})
        for kind in {row["articleType"] for row in rows if row["baseColour"] == colour} - {
            r["articleType"] for r in chosen
        }:
            for name, profile in (("without", None), ("with", "benchmark")):
                hits = [
                    by_name[hit.path.name]
                    for hit in library.search(kind, limit=5, cutoff=False, profile=profile)
                ]
                shares[f"colour {name}"] += [row["baseColour"] == colour for row in hits]
                shares[f"kind {name}"] += [row["articleType"] == kind for row in hits]
    library.history("benchmark").erase()
    report("share of the top 5", **{key: 100 * float(np.mean(values)) for key, values in shares.items()})


def latency():
    library, samples = library_of("photos-dev"), list(read_dataset(DATA / "photos-dev"))
    library.index_regions()
    for lang in ("en", "de"):
        times = defaultdict(list)
        for text in [s.caption for s in samples if s.lang == lang][:100]:
            for precise in (False, True):
                start = time.perf_counter()
                library.search(text, precise=precise)
                times["precise" if precise else "plain"].append(1000 * (time.perf_counter() - start))
        report(f"median ms, {lang}", **{key: statistics.median(values) for key, values in times.items()})


if __name__ == "__main__":
    for part in sys.argv[3:] or ["captions", "products", "objects", "images", "history", "latency"]:
        globals()[part]()
