"""What `babelens learn` gives, by the number of pairs, and what it leaves alone.

python benchmarks/learning.py DATA

DATA holds `photos-dev`, `photos-vi` and `text`, as docs/figures.md describes.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import stock

from babelens.datasets import read_dataset
from babelens.evaluation.evaluator import evaluate
from babelens.evaluation.report import Settings
from babelens.models.model import Model
from babelens.models.packs import pack_store
from babelens.text.normalise import normalise
from babelens.text.vietnamese import bare
from babelens.training.learning import learn

MODEL = Model(remember=True)


def recall(dataset, *langs, model=MODEL):
    report = evaluate(dataset, model, Settings(langs=langs))
    return {row.lang: round(100 * row.text_to_image["r1"].value, 1) for row in report.languages}


def taught(name, lang, *files, dataset, model=MODEL):
    start = time.perf_counter()
    lesson = learn(lang, *files, model=model)
    took, megabytes = time.perf_counter() - start, lesson.file and lesson.file.stat().st_size / 1e6
    held_out = f"{lesson.before.first:.0%} to {lesson.after.first:.0%}"
    report = evaluate(dataset, MODEL, Settings(langs=(lang,)))
    first, kept = 100 * report.languages[0].text_to_image["r1"].value, 100 * report.cutoff.survival
    stock.report(name, seconds=took, megabytes=megabytes, held_out=held_out, recall=first, kept=kept)


def without_diacritics(dataset, scratch):
    rows = [
        f"{s.image.source()}\tvi\t{bare(normalise(s.caption))}\n"
        for s in read_dataset(dataset)
        if s.lang == "vi"
    ]
    (scratch / "captions.tsv").write_text("".join(["image\tlang\tcaption\n", *rows]), "utf-8")
    return scratch / "captions.tsv"


if __name__ == "__main__":
    data = Path(sys.argv[1]).resolve()
    dev, vietnamese, text = data / "photos-dev", data / "photos-vi", data / "text"
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["BABELENS_HOME"], scratch = temporary, Path(temporary)
        # Only this one is a fair timing: the others reuse cached text vectors.
        taught("brx, all pairs", "brx", text / "en-brx.tsv", dataset=dev, model=Model())
        taught("cs, all pairs", "cs", text / "en-cs.tsv", dataset=dev)
        stock.report("with both packs", **recall(dev))
        lines = (text / "en-brx.tsv").read_text("utf-8").splitlines(keepends=True)
        for count in (200, 1000):
            (scratch / "some.tsv").write_text("".join(lines[: count + 1]), "utf-8")
            taught(f"brx, {count} pairs", "brx", scratch / "some.tsv", dataset=dev)
        for entry in pack_store.listed():
            entry.file.unlink()
        for name, dataset in [
            ("vi", vietnamese),
            ("vi without diacritics", without_diacritics(vietnamese, scratch)),
        ]:
            stock.report(
                name,
                stock=recall(dataset, "vi", model=Model(plain=True, remember=True)),
                babelens=recall(dataset, "vi"),
            )
        taught("vi, matched captions", "vi", text / "coco-en.tsv", text / "coco-vi.tsv", dataset=vietnamese)
