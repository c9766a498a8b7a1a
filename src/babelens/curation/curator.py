"""From a noisy pool of pairs to a clean data set."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from babelens.cluster import Cluster, Ray, on_ray
from babelens.curation.mirror import mirrored
from babelens.curation.pool import UNREADABLE, Pool
from babelens.curation.results import output
from babelens.curation.results.page import page
from babelens.curation.results.summary import Summary, summarise
from babelens.curation.scoring import fairness, selection
from babelens.curation.scoring.measuring import Measurements
from babelens.curation.scoring.normalisation import ScoreNormaliser
from babelens.curation.scoring.selection import Decisions, Fate, Scored, Select
from babelens.curation.translators import Column, SourceText, TermBase, Translating, Translator
from babelens.curation.workspace import REPORT, Workspace, open_workspace
from babelens.datasets import ImageRef, read_dataset
from babelens.datasets.image_names import ImageNames
from babelens.datasets.layouts import NoDataset
from babelens.datasets.splits import SplitPart, part_of, unknown_splits_note
from babelens.errors import BadImage, BadInput
from babelens.models.model import Model
from babelens.search.duplicates import find_copies
from babelens.text.languages import UNKNOWN, is_english_tag
from babelens.vectors import Array
from babelens.work import Progress, batched, quiet, tracked

_NORMALISING_SAMPLE = 2048
_BATCH = 1024


@dataclass(frozen=True)
class Curation:
    keep: float = 0.3
    """The share of the pairs to keep, of those that are left without unusable rows, duplicates and leaks."""
    against: Sequence[str | Path] = ()
    """Test sets or folders of images, of which no copy may be kept."""
    translator: Translator | None = None
    glossary: TermBase = field(default_factory=TermBase)
    select: Select = Select.BOTH
    shards: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.keep <= 1:
            raise BadInput(f"The share to keep is {self.keep}. Give one above 0 and up to 1, such as 0.3.")
        if not self.translator and self.select in (Select.TRANSLATED, Select.UNION):
            raise BadInput(f"Selecting {self.select} needs translations. Add --translate or --translations.")


def curate(
    pool: str | Path,
    out: Path,
    settings: Curation | None = None,
    model: Model | None = None,
    progress: Progress = quiet,
    ray: Ray = False,
    *,
    force: bool = False,
) -> Summary:
    """Write a data set, `decisions.parquet` and `report.html` to `out`. A later run reuses its work.

    `pool` and the test sets may be URLs. `ray` is as in `Library.index`.
    `force` replaces an output that was edited, or that is another run's.
    """
    settings, model = settings or Curation(), model or Model(progress=progress)
    with on_ray(ray, progress) as cluster:
        source = mirrored(pool, progress)
        dataset = read_dataset(source.path)
        against = [mirrored(path, progress).path for path in settings.against]
        tests = [_images_to_avoid(path) for path in against]
        inputs = [*against, settings.glossary.file, model.name]
        packs = model.text_side.packs()
        with open_workspace(
            out, "curate", dataset, inputs, force, progress, source.shown, packs
        ) as workspace:
            return _Curator(workspace, settings, model, progress, cluster).run(Path(pool).name, tests)


def _images_to_avoid(path: Path) -> Iterator[ImageRef]:
    """Those of a data set, but for its training split; or all in a plain folder."""
    images: Iterator[ImageRef]
    try:
        samples = read_dataset(path)
        images = (
            sample.image for sample in samples if not sample.split or part_of(sample.split) != SplitPart.TRAIN
        )
    except NoDataset:
        images = iter(ImageNames(path.expanduser().absolute()))
    first = next(images, None)
    if first is None:
        raise BadInput(
            f"{path} has no test images. Give a data set with a test split or none, or a folder of images."
        )
    return chain([first], images)


class _Curator:
    def __init__(
        self,
        workspace: Workspace,
        settings: Curation,
        model: Model,
        progress: Progress,
        cluster: Cluster | None,
    ) -> None:
        self.folder, self.memo, self.pool = workspace
        self.settings, self.progress = settings, progress
        self.measurements = Measurements(self.pool, self.memo, model, cluster)
        note = unknown_splits_note(self.pool.splits)
        self.warnings = [note] if note else []

    def run(self, name: str, test_sets: Sequence[Iterator[ImageRef]]) -> Summary:
        pool, settings = self.pool, self.settings
        tests = self._add_tests(test_sets)
        if settings.translator:
            self._translate(Translating(settings.translator, self.memo, settings.glossary))
        self.measurements.take(pool.usable(), tests, sum(1 for _ in pool.usable()), self.progress)
        readable = self._mark_unreadable(tests)
        pool.require_usable()
        groups, pixels = self._group_copies(readable)
        decisions = self._decide(groups, pixels, np.array(tests, np.int64))
        summary = summarise(pool, decisions, self.measurements, groups, self.warnings)
        self.folder.clear()
        output.write(pool, decisions, self.folder, settings.shards, self.progress)
        with self.folder.writing(REPORT) as draft:
            draft.write_bytes(page(name, summary, pool, decisions))
        return summary

    def _add_tests(self, test_sets: Sequence[Iterator[ImageRef]]) -> list[int]:
        numbers = set()
        for image in chain(*test_sets):
            try:
                numbers.add(self.pool.add_picture(image))
            except BadImage as error:
                self._warn_of_test(image, str(error))
        return sorted(numbers)

    def _warn_of_test(self, image: ImageRef, reason: str) -> None:
        self.warnings.append(f"Copies of the test image {image.name} were not looked for: {reason}.")

    def _translate(self, translate: Translating) -> None:
        translator = translate.translator
        if isinstance(translator, Column):
            translator.require(self.pool.columns)
        foreign = Counter(row.lang for row in self.pool.usable() if not is_english_tag(row.lang))
        known = {lang for lang in foreign if lang != UNKNOWN and translator.knows(lang, "en")}
        identified = [lang for lang, _ in foreign.most_common() if lang != UNKNOWN]
        if identified and not known:
            translate.require(identified[0], "en")
        rows = (row for row in self.pool.usable() if row.lang in known)
        total = sum(foreign[lang] for lang in known)
        for batch in batched(tracked(rows, "Translating", total, self.progress), 256):
            answers = translate([SourceText(row.caption, row.lang, row.cells) for row in batch], "en")
            for row, texts in zip(batch, answers, strict=True):
                if texts:
                    self.pool.save(replace(row, translation=texts[0]))
                    foreign[row.lang] -= 1
        for lang, count in (+foreign).most_common():
            why = "gave no usable translation" if lang in known else "does not know the language"
            self.warnings.append(f"{count:,} in {lang} were scored untranslated. {translator.name} {why}.")

    def _mark_unreadable(self, tests: Sequence[int]) -> Array:
        """Gives the numbers of the other pictures."""
        pool, failures = self.pool, self.measurements.unreadable
        keys = map(pool.key, range(pool.pictures))
        reasons = {number: failures[key] for number, key in enumerate(keys) if key in failures}
        for number, reason in reasons.items():
            for row in pool.rows_of(number):
                pool.save(replace(row, fault=f"{UNREADABLE}: {reason}"))
        for number in sorted(reasons.keys() & tests):
            self._warn_of_test(pool.picture(number), reasons[number])
        return np.setdiff1d(np.arange(pool.pictures), list(reasons))

    def _group_copies(self, readable: Array) -> tuple[Array, Array]:
        """For each picture, the number that it shares with its copies, and its size."""

        def records() -> Iterator[Array]:
            return map(self.measurements.pictures, batched(readable, _BATCH))

        # An unreadable picture keeps a number that no group has.
        groups = np.arange(self.pool.pictures) + len(readable)
        pixels = np.zeros(self.pool.pictures, np.int64)
        pixels[readable] = np.concatenate([batch["pixels"].copy() for batch in records()])
        groups[readable] = find_copies(
            (batch["vector"].astype(np.float32) for batch in records()),
            [mark for batch in records() for mark in batch["fingerprint"].tolist()],
            lambda at: [self.pool.picture(readable[at]).source()],
            self.progress,
        )
        return groups, pixels

    def _decide(self, groups: Array, pixels: Array, tests: Array) -> Decisions:
        rows = _facts(self.pool)
        pictures, usable = rows["picture"], rows["usable"]
        raw = self._score(rows, groups, translated=False)
        translated = self._score(rows, groups, translated=True) if self.settings.translator else None
        # A row has a low score until it is dropped for another reason, or kept.
        fates = np.where(usable, Fate.LOW_SCORE, Fate.UNUSABLE).astype(np.int8)
        twins = np.full(len(rows), -1)

        def drop(which: Array, fate: Fate, twin: Array) -> None:
            which = which & (fates == Fate.LOW_SCORE)
            fates[which], twins[which] = fate, twin[which]

        outside = selection.leaked_from(groups, tests)[pictures]
        drop(outside >= 0, Fate.LEAK, outside)
        for part in (SplitPart.TEST, SplitPart.VALIDATION):
            held_out = pictures[usable & (rows["part"] == part)]
            inside = selection.leaked_from(groups, held_out)[pictures]
            drop((inside >= 0) & (rows["part"] < part), Fate.LEAK, inside)
        drop(rows["repeat"], Fate.DUPLICATE, pictures)
        left = fates == Fate.LOW_SCORE
        true = np.fmax(raw.probability, (translated or raw).probability)
        stays = selection.best_copies(groups, pictures[left], true[left], pixels)[pictures]
        drop(stays != pictures, Fate.DUPLICATE, stays)
        left = fates == Fate.LOW_SCORE
        if not left.any():
            raise BadInput("Every usable row shows a test image. Give --against another set than the pool.")

        def chosen(scored: Scored) -> Array:
            found = np.zeros(len(rows), bool)
            ranks = fairness.priorities(scored.score[left], scored.probability[left], rows["lang"][left])
            found[left] = selection.top_share(ranks, self.settings.keep)
            return found

        forms = selection.merge(
            chosen(raw), chosen(translated or raw), rows["translated"], self.settings.select
        )
        fates[forms[0] | forms[1]] = Fate.KEPT
        return Decisions(fates, twins, raw, translated, *forms)

    def _score(self, rows: Array, groups: Array, translated: bool) -> Scored:
        usable = np.flatnonzero(rows["usable"])
        normaliser = ScoreNormaliser(
            self.measurements.pairs(self.pool.sample(usable, _NORMALISING_SAMPLE), groups, translated)
        )
        parts = []
        for batch in batched(tracked(self.pool.usable(), "Scoring", len(usable), self.progress), _BATCH):
            pairs = self.measurements.pairs(batch, groups, translated)
            parts.append((pairs.cosines, *normaliser.scores(pairs)))
        cosines, scores, rivals = map(np.concatenate, zip(*parts, strict=True))
        scored = np.full((3, len(rows)), np.nan, np.float32)
        scored[:, usable] = cosines, scores, fairness.chances(scores, rivals, rows["lang"][usable])
        return Scored(*scored)


def _facts(pool: Pool) -> Array:
    """What deciding needs to know of each row."""
    langs: dict[str, int] = {}
    facts = (
        (
            row.picture,
            langs.setdefault(row.lang, len(langs)),
            row.part,
            not row.fault,
            row.repeats is not None,
            bool(row.translation),
        )
        for row in pool
    )
    flags = [(name, "?") for name in ("usable", "repeat", "translated")]
    return np.fromiter(facts, [("picture", "i8"), ("lang", "i4"), ("part", "i1"), *flags])
