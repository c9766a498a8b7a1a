"""`babelens fit`: everything that Babelens puts on top of an image-text model."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from babelens.concepts.wordnet import Synset, synsets
from babelens.datasets import ImageRef, Sample, read_dataset
from babelens.datasets.tables import read_table
from babelens.errors import BadInput
from babelens.evaluation.gallery import embed_images
from babelens.images.content import content_key
from babelens.images.listing import list_images
from babelens.models.bundle import Bundle, file_name, installed_bundles
from babelens.models.concept_vectors import Embed, count_mentions, embed_concepts
from babelens.models.fitted import load_fitted, save_fitted
from babelens.models.model import Model
from babelens.models.multilingual import english as english_words
from babelens.models.multilingual import gloss
from babelens.models.multilingual import glossary as glossary_words
from babelens.models.multilingual.word_encoder import WordEncoder
from babelens.models.text_side import TextSide
from babelens.outputs import OutputFile
from babelens.store.record.paths import absolute
from babelens.text import corpus
from babelens.text.languages import is_english_tag
from babelens.text.normalise import normalise
from babelens.training.fitting.bridge import bank_texts, fit_bridge
from babelens.training.fitting.calibration import Photos, fit_calibration, judgements
from babelens.training.fitting.gloss_ranker import fit_gloss_ranker
from babelens.training.fitting.glossary import fit_english, fit_glossary
from babelens.training.fitting.query_correction import fit_query_correction
from babelens.vectors import Array
from babelens.work import Progress, batched, tracked


class Effort(NamedTuple):
    """How much a fit reads."""

    bank: int
    prompts: int
    """For each concept."""
    reads_all_captions: bool
    """For the concepts' vectors. Otherwise the bank's texts stand in."""
    judged_photos: int
    captioned_photos: int
    captions: int
    concepts: int
    """Searched for, in calibrating."""
    correcting_photos: int
    """Further ones, for the query correction."""


FULL = Effort(
    2048,
    3,
    True,
    judged_photos=300,
    captioned_photos=1000,
    captions=1000,
    concepts=600,
    correcting_photos=5000,
)
QUICK = Effort(
    768, 1, False, judged_photos=120, captioned_photos=50, captions=140, concepts=80, correcting_photos=0
)

_FEWEST_CORRECTING = 1000
_MOST_DOUBT = 0.7


def fit(
    model: Model,
    out: Path | None,
    progress: Progress,
    *,
    captions: Path | None = None,
    wordnet: Path | None = None,
    dataset: Path | None = None,
    judged: Sequence[Path] = (),
    effort: Effort = FULL,
    recalibrate: bool = False,
    glossary: bool = False,
    force: bool = False,
) -> Path:
    """Install the model's bundle, or write it into `out`, and return its file. Or fit the glossary instead.

    The bridge and the concepts' vectors come from text alone. Photos serve only the calibration and the
    query correction.
    """
    if glossary and (dataset or judged or not (captions and wordnet and out)):
        raise BadInput(
            "--glossary needs --captions, --wordnet and --out, and takes no --dataset or --judged."
        )
    bundle = Bundle.find(model.checkpoint) if recalibrate else None
    if recalibrate and not (bundle and dataset):
        raise BadInput("--recalibrate needs --dataset, and a model that was fitted before.")
    name = glossary_words.FILE if glossary else file_name(model.identity)
    file = (out or installed_bundles()) / name
    # Installing a bundle is asking to replace the installed one.
    output = OutputFile(file, "fit", [captions, wordnet, dataset], force=force or out is None)
    rows = read_table(captions, ["caption"]) if captions else ()
    english = [str(row.cells["caption"]) for row in rows if row.cells["caption"]]
    words: list[Synset] = list(synsets(wordnet)) if wordnet else []
    side = model.text_side
    if glossary:
        _write_gloss(side.parser.encoder(), english, words, output, progress)
        return file
    bundle = bundle or _fit_to_text(side.embed_public, english, words, effort)
    if dataset:
        photos, spare = _photos(model, dataset, judged, effort, progress)
        side = replace(side, embed=side.embed_public, bundle=bundle)
        # On photos of its own, since it makes those that it was fitted to score too well.
        correction = _query_correction(model, side, spare[: effort.correcting_photos], progress)
        bundle = replace(bundle, query_correction=correction)
        calibration = fit_calibration(replace(side, bundle=bundle), photos, effort.concepts)
        bundle = replace(bundle, calibration=calibration)
    with output.writing() as draft:
        bundle.save(draft)
    return file


def _write_gloss(
    encoder: WordEncoder, english: list[str], words: list[Synset], output: OutputFile, progress: Progress
) -> None:
    """The glossary, and beside it the list of English words and the ranker."""
    file = output.path
    with output.writing() as draft:
        save_fitted(draft, glossary_words.KIND, vars(fit_glossary(encoder, english, progress)))
    save_fitted(file.with_name(english_words.FILE), english_words.KIND, vars(fit_english(english, words)))
    saved = glossary_words.Glossary(**load_fitted(file, glossary_words.KIND)[0])  # Saving rounds it.
    save_fitted(file.with_name(gloss.FILE), gloss.KIND, vars(fit_gloss_ranker(encoder, saved, progress)))


def _fit_to_text(embed: Embed, english: list[str], words: list[Synset], effort: Effort) -> Bundle:
    bank = bank_texts(english, words, effort.bank)
    captions = [normalise(text) for text in [*english, *corpus.lines("queries")]]
    concepts = embed_concepts(embed, captions if effort.reads_all_captions else bank, effort.prompts)
    return Bundle(fit_bridge(embed(bank)), replace(concepts, mentions=count_mentions(captions)))


def _query_correction(
    model: Model, side: TextSide, photos: Sequence[Sequence[Sample]], progress: Progress
) -> Array | None:
    """From two captions of each photo: an English one where there is one, and any other."""
    if len(photos) < _FEWEST_CORRECTING:
        return None
    vectors, _ = embed_images([captions[0].image for captions in photos], model, progress)
    photos = [captions for captions in photos if captions[0].image in vectors]
    images = np.stack([vectors[captions[0].image] for captions in photos])
    chance, own, texts = random.Random(0), [], []
    for row, captions in enumerate(photos):
        english_first = sorted(chance.sample(captions, len(captions)), key=lambda one: not _is_english(one))
        own += [row] * len(english_first[:2])
        texts += [normalise(one.caption or "") for one in english_first[:2]]
    batches = list(batched(texts, 256))
    found = [side.without_packs(batch, None) for batch in tracked(batches, "Reading", len(batches), progress)]
    is_understood = np.concatenate([batch.doubt for batch in found]) < _MOST_DOUBT
    embedded = np.concatenate([batch.vectors for batch in found])[is_understood]
    return fit_query_correction(embedded, np.array(own)[is_understood], images, side.hubness(images))


def _photos(
    model: Model, dataset: Path, folders: Sequence[Path], effort: Effort, progress: Progress
) -> tuple[Photos, list[list[Sample]]]:
    """Those for the calibration, and the captions of each of the others.

    The judged photos serve as captioned ones too, so that few need embedding.
    """
    wanted = set(random.Random(0).sample(sorted(judgements()), effort.judged_photos))
    images: dict[str, ImageRef] = {}
    for folder in [*folders, *[dataset] * dataset.is_dir()]:
        files = (absolute(bytes(folder), path) for path in sorted(list_images(folder).files))
        images |= {key: ImageRef(key, file) for file in files if (key := content_key(file)) in wanted}

    by_image = defaultdict(list)
    for sample in read_dataset(dataset):
        if sample.caption:
            by_image[sample.image].append(sample)
    captions = {content_key(image.source()): own for image, own in by_image.items()}
    judged_first = sorted(captions, key=lambda key: key not in images)
    chosen, spare = judged_first[: effort.captioned_photos], judged_first[effort.captioned_photos :]
    images |= {key: captions[key][0].image for key in chosen}

    vectors, _ = embed_images(list(images.values()), model, progress)
    keys = [key for key, image in images.items() if image in vectors]
    rows = {key: row for row, key in enumerate(keys)}
    samples = [(rows[key], sample) for key in chosen if key in rows for sample in captions[key]]
    some = random.Random(0).sample(samples, min(len(samples), effort.captions))
    photos = Photos(
        keys,
        np.array([vectors[images[key]] for key in keys]),
        captions=[(row, sample.caption or "") for row, sample in some],
        english=[(row, sample.caption or "") for row, sample in samples if _is_english(sample)],
    )
    return photos, [captions[key] for key in spare]


def _is_english(sample: Sample) -> bool:
    return is_english_tag(sample.lang or "en")
