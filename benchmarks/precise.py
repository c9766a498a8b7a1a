"""What each rescorer gains over the search without it, with a paired 95% interval.

python benchmarks/precise.py DATA SCRATCH [PART...]

The parts are captions:LANG, judge:LANG, judge_alone:LANG, products, objects, rare:LANG, steady, history
and latency.
Captions are searched among 300 photos of dogs and boys from photos-dev, which are hard to tell apart.
With PHOTOS=all in the environment, they are searched among all 964.
MODEL=FOLDER measures a re-ranker that `babelens train rerank` wrote, as a part of precise search.

Libraries and their regions stay in SCRATCH, so only the first run is slow. With AVX2 alone, a photo takes
about two core-seconds for its regions, and as much again in each run of the judge.
"""

import csv
import os
import shutil
import statistics
import sys
import time
from collections import defaultdict
from dataclasses import replace
from functools import cache
from io import BytesIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image
from stock import report

from babelens import Library
from babelens.search.rescorers.features import best_region
from babelens.search.rescorers.rescoring import PRECISE
from babelens.search.rescorers.views import FIXED

DATA, SCRATCH = map(Path, sys.argv[1:3])


@cache
def library_of(name, images=None):
    """Of a data set's pictures, or of those with these file names."""
    folder = DATA / name / "images"
    if images:
        name = f"{name}-{len(images)}"
        copies = SCRATCH / f"{name}-images"
        if not copies.exists():
            copies.mkdir(parents=True)
            for image in images:
                shutil.copy2(folder / image, copies)
        folder = copies
    library = Library(SCRATCH / name, os.environ.get("MODEL"))
    library.index(folder)
    return library


def table(file):
    with (DATA / file).open(encoding="utf-8") as rows:
        return list(csv.DictReader(rows, delimiter="\t"))


def compare(name, before, after):
    gains = 100 * (np.array(after, float) - before)
    margin = 1.96 * gains.std(ddof=1) / len(gains) ** 0.5
    without, with_it = (100 * np.mean(values) for values in (before, after))
    report(name, trials=len(gains), without=without, with_it=with_it, gain=gains.mean(), margin=margin)


def rankings(library, query, limit, judge):
    """File names in each variant's order. One search gives all, since a score is the sum of its `why`."""
    from_details = {}

    def note_details(shortlist):
        grid_only = replace(shortlist)
        grid_only.views = replace(shortlist.views, present=shortlist.views.present & FIXED)
        lifts = best_region(shortlist) - best_region(grid_only)
        from_details.update(zip((hit.id for hit in shortlist.hits), lifts, strict=True))

    rescorers = [note_details, "judge"] if judge else note_details
    hits = library.search(query, limit=limit, cutoff=False, precise=True, rescore=rescorers)
    judged = np.array([hit.score for hit in hits])
    precise = judged - [hit.why.get("judge", 0) for hit in hits]
    scores = {
        "judged": judged,
        "precise": precise,
        "plain": np.array([hit.why.get("plain", hit.score) for hit in hits]),
        "details": precise - [from_details.get(hit.id, 0) for hit in hits],
        **{name: precise - [hit.why.get(name, 0) for hit in hits] for name in PRECISE},
    }
    return {name: [hits[at].path.name for at in np.argsort(-each)] for name, each in scores.items()}


def ablate(name, library, cases, measure, limit=50, judge=False):
    """`cases` are queries, each with its right file names and those that count neither way."""
    results = defaultdict(list)
    for query, right, neutral in cases:
        for variant, names in rankings(library, query, limit, judge).items():
            results[variant].append(measure([name in right for name in names if name not in neutral]))
    precise, judged = results.pop("precise"), results.pop("judged")
    compare(f"{name}: precise", results.pop("plain"), precise)
    for part, without in results.items():
        if without != precise:
            compare(f"{name}: its {part}", without, precise)
    if judge:
        compare(f"{name}: the judge", precise, judged)


def first_is_right(right):
    return right[0]


def average_precision(right):
    return np.mean((np.cumsum(right) / np.arange(1, len(right) + 1))[right])


def captioned(lang):
    rows = table("photos-dev/captions.tsv")
    english = sorted((row["image"], row["caption"].lower()) for row in rows if row["lang"] == "en")
    alike = dict.fromkeys(image for word in ("dog", "boy") for image, caption in english if word in caption)
    images = None if os.environ.get("PHOTOS") == "all" else tuple(alike)[:300]
    chosen = [row for row in rows if row["lang"] == lang and (not images or row["image"] in images)]
    return library_of("photos-dev", images), [(row["caption"], {row["image"]}, ()) for row in chosen]


def captions(lang):
    ablate(f"R@1 {lang}", *captioned(lang), first_is_right)


def judge(lang):
    ablate(f"R@1 {lang}", *captioned(lang), first_is_right, judge=True)


def judge_alone(lang):
    library, cases = captioned(lang)
    before, after = (
        [library.search(text, cutoff=False, rescore=names)[0].path.name in right for text, right, _ in cases]
        for names in ((), "judge")
    )
    compare(f"R@1 {lang}: the judge without precise", before, after)


def products():
    """Every combination of three or four attributes that occurs, from the pictures alone.

    It takes the odd rows. The even ones are for choosing settings.
    """
    rows, wanted = table("products/catalogue.tsv")[1::2], defaultdict(set)
    for row in rows:
        for form in (
            "{baseColour} {usage} {articleType} for {gender}",
            "{gender} {baseColour} {articleType}",
        ):
            wanted[form.format(**row).lower()].add(row["image"])
    library = library_of("products", tuple(row["image"] for row in rows))
    ablate("R@1 of products", library, [(text, right, ()) for text, right in wanted.items()], first_is_right)


def objects():
    library, shown, small = library_of("objects"), defaultdict(set), defaultdict(set)
    for row in table("objects/labels.tsv"):
        shown[row["label"]].add(row["image"])
        if float(row["largest_box_fraction"]) < 0.05:
            small[row["label"]].add(row["image"])
    for name, wanted in {"all": shown, "small": small}.items():
        cases = [(label, right, shown[label] - right) for label, right in wanted.items()]
        ablate(f"mAP of {name} objects", library, cases, average_precision, len(library))
    labels = (DATA / "objects/classes.txt").read_text("utf-8").splitlines()
    kept = defaultdict(list)
    for precise in (False, True):
        for label in labels:
            found = {hit.path.name for hit in library.search(label, limit=0, precise=precise)}
            kept["right", precise] += [name in found for name in sorted(shown[label])]
            kept["wrong", precise].append(len(found - shown[label]) / len(library))
    for kind in ("right", "wrong"):
        compare(f"{kind} photos that pass the cut-off: precise", kept[kind, False], kept[kind, True])


@patch("babelens.search.regions.may_be_there", lambda path: False)
def rare(lang):
    """The names of ImageNet's classes, with one photo each. No regions are computed, to save time."""
    library, found = library_of("classes"), defaultdict(list)
    for row in [row for row in table("classes/labels.tsv") if row["lang"] == lang]:
        hits = library.search(row["label"], limit=50, cutoff=False, rescore="expansion")
        retrieved = [hit for hit in hits if "fallback" not in hit.why]
        plain = sorted(retrieved, key=lambda hit: -hit.why.get("plain", hit.score))
        for variant, ranking in {"plain": plain, "expansion": retrieved, "fallback": hits}.items():
            found[variant].append(row["image"] in [hit.path.name for hit in ranking[:5]])
    compare(f"R@5 of rare names, {lang}: expansion", found["plain"], found["expansion"])
    compare(f"R@5 of rare names, {lang}: then the fallback", found["expansion"], found["fallback"])


def steady():
    """A tilted, tight and blurred shot should find its product. A good one should find more of its kind."""
    library, random, found = library_of("products"), np.random.default_rng(0), defaultdict(list)
    rows = table("products/catalogue.tsv")
    kinds = {row["image"]: row["articleType"] for row in rows}
    for row in rows[1::4]:
        file = DATA / "products/images" / row["image"]
        picture = Image.open(file).convert("RGB").rotate(random.uniform(-25, 25), fillcolor="gray")
        left, top = random.uniform(0, 0.25, 2) * picture.size
        shot = picture.crop((left, top, left + 0.75 * picture.width, top + 0.75 * picture.height))
        shot.resize((72, 96)).save(data := BytesIO(), "JPEG", quality=50)
        for on in (False, True):
            (first,) = library.search(image=data.getvalue(), limit=1, cutoff=False, steady=on)
            found["R@1 from a poor shot", on].append(first.path.name == file.name)
            first, *others = library.search(image=file, limit=11, cutoff=False, steady=on)
            found["R@1 from the picture itself", on].append(first.path.name == file.name)
            is_same_kind = [kinds[hit.path.name] == row["articleType"] for hit in others]
            found["its kind in the next ten", on].append(np.mean(is_same_kind))
    for name in dict.fromkeys(name for name, _ in found):
        compare(f"{name}: steady", found[name, False], found[name, True])


def history():
    """A shopper has chosen five products with one trait, and then searches for another kind of product.

    The choices come from the odd rows. A kind of product counts as one trial.
    """
    library, rows, random = library_of("products"), table("products/catalogue.tsv"), np.random.default_rng(0)
    by_name = {row["image"]: row for row in rows}
    ids = {item.path.name: item.id for item in library.browse(len(library))}
    traits = [("baseColour", colour) for colour in ("Black", "White", "Blue", "Brown", "Red")]
    traits += [("gender", "Men"), ("gender", "Women"), ("usage", "Sports"), ("usage", "Formal")]
    results, past = defaultdict(lambda: defaultdict(list)), library.history("benchmark")
    for kind in sorted({row["articleType"] for row in rows}):
        own = [row for row in rows if row["articleType"] == kind]
        for column, value in traits if len(own) >= 10 else ():
            others = [row["image"] for row in rows[1::2] if row[column] == value and row not in own]
            past.erase()
            past.record({ids[name]: True for name in random.permutation(others)[:5]})
            colour = own[random.integers(len(own))]["baseColour"]
            for profile in (None, "benchmark"):
                found, named = (
                    [
                        by_name[hit.path.name]
                        for hit in library.search(text, limit=5, cutoff=False, profile=profile)
                    ]
                    for text in (kind.lower(), f"{colour} {kind}".lower())
                )
                shares = {
                    "the kind asked for in the top five": np.mean([row in own for row in found]),
                    "R@1 of a colour that is asked for": named[0] in own and named[0]["baseColour"] == colour,
                }
                if 0 < sum(row[column] == value for row in own) < len(own):
                    wanted = [row in own and row[column] == value for row in found]
                    shares[f"that kind with the chosen {column}"] = np.mean(wanted)
                for name, share in shares.items():
                    results[name, profile][kind].append(share)
    past.erase()
    for name in sorted({name for name, _ in results}):
        before, after = ([*map(np.mean, results[name, profile].values())] for profile in (None, "benchmark"))
        compare(f"{name}: history", before, after)


def latency():
    """On the 126 photos of objects, so that a first run is short."""
    library, rows = library_of("objects"), table("photos-dev/captions.tsv")
    library.index_regions()
    for lang in ("en", "de"):
        times = defaultdict(list)
        for text in [row["caption"] for row in rows if row["lang"] == lang][:60]:
            for precise in (False, True):
                start = time.perf_counter()
                library.search(text, precise=precise, cutoff=False)
                times["precise" if precise else "plain"].append(1000 * (time.perf_counter() - start))
        report(f"median ms, {lang}", **{key: statistics.median(values) for key, values in times.items()})


if __name__ == "__main__":
    every_part = "judge:en judge:de products objects rare:en rare:sw steady history latency"
    for part in sys.argv[3:] or every_part.split():
        function, *arguments = part.split(":")
        globals()[function](*arguments)
