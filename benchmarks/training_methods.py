"""What each published training method adds to the same recipe without it.

python benchmarks/training_methods.py DATA SCRATCH [sigrot|stages|negatives|words|domains ...]

DATA holds `photos-train`, `photos-dev` and `photos-vi`, as docs/figures.md describes. The students are small
and mostly frozen, so that once their states are cached a run of hundreds of steps takes seconds. Settings
were chosen on held-out photos of `photos-train`.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
import torch
from PIL import Image, ImageDraw, ImageFilter
from trials import Trial, corpus_of, losses, row_of, test_set, write_table

from babelens.datasets import read_dataset
from babelens.models.model import Model
from babelens.training.gradient.towers.image_tower import library_vectors
from babelens.training.recipes.schema import DataRecipe
from babelens.work import batched

FEW = 1000
MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

STUDENT = ["image.side=112", "text.trained_layers=0", "dimensions=256"]
"""Over `clip-sigrot --small`: DINOv2-small at half its resolution and multilingual MiniLM, both frozen."""
CLIP = [*STUDENT, *losses("align", sigrot=0, infonce=1)]


def sigrot(data, scratch):
    """No Vietnamese is trained on: the frozen text tower carries the result over to it."""
    trial = czech(data, scratch)
    taught = [*STUDENT, f"teacher.vectors='{teacher_table(data, scratch)}'", "transport.iterations=10"]
    paper = [*taught, "transport={epsilon=0.05, penalty=0.5}", "teacher.temperature=0.05"]
    paper += losses("align", infonce=0.1)
    trial.compare(
        {
            "CLIP": ("clip-sigrot", CLIP),
            "With SIGROT": ("clip-sigrot", taught),
            "With the paper's settings": ("clip-sigrot", paper),
        }
    )
    trial.compare(
        {
            "SigLIP": ("siglip-sigrot", [*STUDENT, *losses("align", sigrot=0, sigmoid=1)]),
            "With SIGROT": ("siglip-sigrot", taught),
        }
    )


def stages(data, scratch):
    """All three, with the top layer of each tower trained. Without them, InfoNCE takes as many steps."""
    small = ["image.model=facebook/dinov2-small", "image.side=84", "image.trained_layers=1", "dimensions=256"]
    small += [f"text.model={MINILM}", "text.trained_layers=1", "batch_size=32"]
    no_first, no_last = (f"stages.{name}.epochs=0" for name in ("alone", "hardest"))
    Trial("stages", few_table(data, scratch), {"cs": (data / "photos-dev", "cs")}, scratch).compare(
        {
            "InfoNCE throughout": ("three-stage", [*small, no_first, no_last, "stages.together.epochs=10"]),
            "Three stages": ("three-stage", [*small, "stages.alone.epochs=2"]),
        }
    )


def negatives(data, scratch):
    """The last two of the three stages, on frozen towers."""
    last = [*CLIP, "stages.align.epochs=7", "stages.last={epochs=3, rate_factor=0.5}"]
    czech(data, scratch).compare(
        {
            "InfoNCE throughout": ("clip-sigrot", CLIP),
            "Then each batch's hardest": ("clip-sigrot", [*last, *losses("last", hard_negative=1)]),
            "Then InfoNCE on mined negatives": (
                "clip-sigrot",
                [*last, *losses("last", infonce=1), "stages.last.neighbours=15"],
            ),
        }
    )


def words(data, scratch):
    """Few captions, with the text tower's top layer trained."""
    test = data / "photos-dev", "cs"
    few = [*CLIP, "text.trained_layers=1", "text.maskings=4", "batch_size=32", "optimiser.rate=1e-3"]
    few += ["image.head_rate=1e-3", "text.head_rate=1e-3", "stages.align.epochs=6"]
    table = few_table(data, scratch)
    Trial("words", table, {"cs": test}, scratch, lambda towers: guessed(towers, test)).compare(
        {
            "InfoNCE": ("clip-sigrot", few),
            "With the vision-aware masked LM": (
                "clip-sigrot",
                [*few, *losses("align", vision_masked_lm=0.2)],
            ),
        }
    )


def domains(data, scratch):
    """Altered copies of the held-out photos are the uncaptioned ones. The test photos are altered alike."""
    corpus = czech_corpus(data, scratch)
    samples = [sample for sample in read_dataset(data / "photos-dev") if sample.lang == "cs"]
    for name, change in {"screenshots": screenshot, "faded": faded}.items():
        folder = scratch / name
        for example in corpus.examples(corpus.held_out):
            changed(example.picture.image.path, change, folder / "uncaptioned")
        rows = [row_of(s) | {"image": changed(s.image.path, change, folder / "test")} for s in samples]
        tests = {name: (write_table(folder / "test.tsv", rows), "cs"), "photos": (data / "photos-dev", "cs")}
        target = [*CLIP, f"data.uncaptioned='{folder / 'uncaptioned'}'"]
        Trial(name, czech_table(data, scratch), tests, scratch).compare(
            {
                "InfoNCE": ("clip-sigrot", CLIP),
                "With the domain gap": ("clip-sigrot", [*target, *losses("align", domain_gap=1)]),
                "With the domain classifier": ("clip-sigrot", [*target, *losses("align", domain=0.1)]),
            }
        )


def czech(data, scratch):
    tests = {"cs": (data / "photos-dev", "cs"), "vi": (data / "photos-vi", "vi")}
    return Trial("czech", czech_table(data, scratch), tests, scratch)


def czech_table(data, scratch):
    if not (file := scratch / "czech.tsv").exists():
        write_table(file, [row_of(s) for s in read_dataset(data / "photos-train") if s.lang == "cs"])
    return file


def few_table(data, scratch):
    corpus = czech_corpus(data, scratch)
    rows = [
        {"image": picture.image.path, "lang": "cs", "caption": captions[0].text, "split": split}
        for split, images in {"val": corpus.held_out, "train": corpus.training[:FEW]}.items()
        for picture, _, captions in corpus.examples(images)
    ]
    return write_table(scratch / "few.tsv", rows)


def czech_corpus(data, scratch):
    return corpus_of(czech_table(data, scratch), DataRecipe())


def teacher_table(data, scratch):
    """The default model, given the English caption that each Czech one translates."""
    if not (file := scratch / "teacher.parquet").exists():
        corpus, model = czech_corpus(data, scratch), Model(plain=True, remember=True)
        examples = list(corpus.examples(corpus.training))
        english = {s.image.path: s.caption for s in read_dataset(data / "photos-train") if s.lang == "en"}
        paths = [example.picture.image.path for example in examples]
        captions = {one.text: english[each.picture.image.path] for each in examples for one in each.captions}
        images = library_vectors(model, [example.picture for example in examples])
        texts = model.text_terms(list(captions.values())).vectors
        columns = {
            "image": [*map(str, paths), *[None] * len(captions)],
            "caption": [*[None] * len(paths), *captions],
            "vector": [*images, *texts],
        }
        pyarrow.parquet.write_table(pyarrow.table(columns), file)
    return file


@torch.no_grad()
def guessed(towers, test):
    """The share of hidden tokens that are named, with the caption's picture and with another's."""
    if not any("vision_masked_lm" in stage.weights for stage in towers.stages.values()):
        return {}
    guesser, (pictures, texts, owners) = towers.heads["vision_masked_lm"], test_set(*test)
    hits = {"words, right image": [], "words, wrong image": []}
    for rows in batched(range(len(texts)), 32):
        states, hidden, text_of = towers.text.masked([(texts[row], row) for row in rows])
        patches = towers.image.patches([pictures[owners[row]] for row in rows])
        for found, shown in zip(hits.values(), (patches, patches.roll(1, 0)), strict=True):
            guesses = guesser.tokens[guesser.logits(towers.text, states, shown[text_of]).argmax(1)]
            found += (guesses == hidden).tolist()
    return {name: 100 * np.mean(found) for name, found in hits.items()}


def changed(file, change, folder):
    if not (copy := folder / file.name).exists():
        folder.mkdir(parents=True, exist_ok=True)
        change(Image.open(file), file.stem).save(copy, quality=90)
    return copy


def screenshot(photo, name):
    """The photo is all there, but inside a page."""
    page = Image.new("RGB", (224, 224), "white")
    page.paste(photo.resize((160, 144)), (32, 40))
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, 224, 32), "steelblue")
    draw.text((32, 190), name, "black")
    return page


def faded(photo, name):
    """Grey, blurred and low in contrast, as an archive's scans are. Much of the photo is lost."""
    return photo.convert("L").filter(ImageFilter.GaussianBlur(1.5)).point(lambda tone: 64 + tone // 2)


if __name__ == "__main__":
    experiments = {
        experiment.__name__: experiment for experiment in (sigrot, stages, negatives, words, domains)
    }
    for name in sys.argv[3:] or experiments:
        experiments[name](*(Path(path).resolve() for path in sys.argv[1:3]))
