"""More training pairs from few, each marked with how it was made."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

from babelens.curation.augmenting import wording
from babelens.curation.augmenting.drawing import Drawer, fitting_drawings
from babelens.curation.pool import PoolRow
from babelens.curation.translators import Column, SourceText, TermBase, Translating, Translator
from babelens.curation.workspace import Workspace, open_workspace
from babelens.datasets import read_dataset
from babelens.datasets.splits import SplitPart, unknown_splits_note
from babelens.datasets.writing import one_line, write_dataset
from babelens.errors import BadInput
from babelens.models.model import MAX_TEXT, Model
from babelens.text.augmentation import Swaps, swapped, thinned
from babelens.text.languages import UNKNOWN, closest, is_english_tag, language_tag
from babelens.text.normalise import normalise
from babelens.work import Progress, batched, quiet, tracked

MOST_SYNTHETIC = 0.2
MOST_VARIANTS = 16

_DELETED, _REWORDED, _SUBSTITUTED = 0.15, 0.3, 0.7
_TRIES = 4
"""For each variant, since a draw may change nothing or repeat another."""


@dataclass(frozen=True)
class Augmentation:
    translate_to: Sequence[str] = ()
    back_translate: Sequence[str] = ()
    """The languages to go through."""
    substitute: Sequence[str] = ()
    """The languages whose words replace those of English captions."""
    synonyms: bool = False
    deletion: bool = False
    drawer: Drawer | None = None
    synthetic_share: float = MOST_SYNTHETIC
    variants: int = 1
    sources: Sequence[str] = ()
    """Only captions in these languages are used. By default all are."""
    translator: Translator | None = None
    glossary: TermBase = field(default_factory=TermBase)
    dictionary: Path | None = None
    seed: int = 0
    shards: bool = False

    def __post_init__(self) -> None:
        translating = self.translate_to or self.back_translate
        if not (translating or self.substitute or self.synonyms or self.deletion or self.drawer):
            raise BadInput(
                "Nothing to make. Add --to, --back-translate, --substitute, --synonyms, --delete or --draw."
            )
        if translating and not self.translator:
            raise BadInput("Translating needs a translator. Name one.")
        if self.dictionary and len(self.substitute) != 1:
            raise BadInput("A dictionary has one language beside English. Name just that with --substitute.")
        if not 0 < self.synthetic_share <= MOST_SYNTHETIC:
            raise BadInput(
                f"The synthetic share is {self.synthetic_share}. Give one above 0 and up to {MOST_SYNTHETIC}."
            )
        if not 1 <= self.variants <= MOST_VARIANTS:
            raise BadInput(f"{self.variants} variants were asked for. Ask for 1 to {MOST_VARIANTS}.")
        for name in ("translate_to", "back_translate", "substitute", "sources"):
            object.__setattr__(self, name, tuple(dict.fromkeys(map(language_tag, getattr(self, name)))))


@dataclass(frozen=True)
class Augmented:
    found: int
    copied: int
    skipped: list[str]
    """With `copied` they make `found`."""
    made: dict[str, int]
    """By origin."""
    warnings: list[str]


def augment(
    data: Path,
    out: Path,
    settings: Augmentation,
    model: Model | None = None,
    progress: Progress = quiet,
    *,
    force: bool = False,
) -> Augmented:
    """Write the data set to `out`, with new rows made from those that are not for validation or testing.

    `force` replaces an output that was edited, or that is another run's.
    """
    dataset = read_dataset(data)
    dictionaries = {lang: wording.dictionary(lang, settings.dictionary) for lang in settings.substitute}
    inputs = [settings.dictionary, settings.glossary.file]
    with open_workspace(out, "augment", dataset, inputs, force, progress) as workspace:
        run = _Augmenter(workspace, settings, progress)
        if settings.translator:
            run.translate(Translating(settings.translator, workspace.memo, settings.glossary))
        run.reword(dictionaries)
        if settings.drawer:
            run.draw(settings.drawer, model or Model(progress=progress))
        return run.write()


class _Augmenter:
    def __init__(self, workspace: Workspace, settings: Augmentation, progress: Progress) -> None:
        self.folder, self.memo, self.pool = workspace
        self.settings, self.progress = settings, progress
        self.found = self.pool.count
        self.made: Counter[str] = Counter()
        note = unknown_splits_note(self.pool.splits)
        self.warnings = [note] if note else []
        self.pool.require_usable()
        self.langs = Counter(row.lang for row in self._sources())
        if not self.langs:
            langs = f" in {', '.join(settings.sources)}" if settings.sources else ""
            advice = note or "Rows for validation or testing are left alone."
            raise BadInput(f"There is no training caption{langs}. {advice}")

    def translate(self, translate: Translating) -> None:
        if isinstance(translate.translator, Column):
            translate.translator.require(self.pool.columns)
        routes = [(target, False) for target in self.settings.translate_to]
        routes += [(target, True) for target in self.settings.back_translate]
        # All are checked before the first is begun.
        plans = [
            (source, target, back)
            for target, back in routes
            for source in self._translatable(translate, target, back)
        ]
        for source, target, back in plans:
            rows = (row for row in self._sources() if row.lang == source)
            stage = f"Translating {source} to {target}"
            for batch in batched(tracked(rows, stage, self.langs[source], self.progress), 256):
                captions = [SourceText(row.caption, source, row.cells) for row in batch]
                if back:
                    answers = translate.there_and_back(captions, target, self.settings.variants)
                else:
                    answers = translate(captions, target, self.settings.variants)
                for row, texts in zip(batch, answers, strict=True):
                    self._add_translations(row, texts, source if back else target, back)

    def _translatable(self, translate: Translating, target: str, back: bool) -> list[str]:
        """The captions' languages that the translator can take to `target`, and if asked, back again."""
        knows = translate.translator.knows
        langs = [lang for lang, _ in self.langs.most_common()]
        others = [lang for lang in langs if lang != UNKNOWN and not closest(lang, [target])]
        if not others:
            raise BadInput(f"There is no caption in another language than {target}. Name another target.")
        known = [lang for lang in others if knows(lang, target) and (not back or knows(target, lang))]
        if not known:
            translate.require(others[0], target)
            translate.require(target, others[0])
        if lacking := [lang for lang in others if lang not in known]:
            self.warnings.append(f"{translate.translator.name} cannot take {', '.join(lacking)} to {target}.")
        return known

    def reword(self, dictionaries: dict[str, Swaps]) -> None:
        for row in tracked(self._sources(), "Rewording", self.langs.total(), self.progress):
            if self.settings.synonyms and row.lang != UNKNOWN:
                synonyms = wording.synonyms(row.lang)
                self._vary(row, "synonym", row.lang, partial(swapped, row.caption, synonyms, share=_REWORDED))
            if self.settings.deletion:
                self._vary(row, "deletion", row.lang, partial(thinned, row.caption, share=_DELETED))
            if is_english_tag(row.lang):
                for lang, swaps in dictionaries.items():
                    self._vary(
                        row, "dictionary", lang, partial(swapped, row.caption, swaps, share=_SUBSTITUTED)
                    )

    def draw(self, drawer: Drawer, model: Model) -> None:
        pictures: dict[bool, set[int]] = {True: set(), False: set()}
        for row in self._training():
            pictures[_is_synthetic(row)].add(row.picture)
        share = self.settings.synthetic_share
        # A cap on the images, each of which gets one row, holds for the rows too.
        room = int(len(pictures[False]) * share / (1 - share) + 1e-9) - len(pictures[True])
        english = {row.caption: row.number for row in self._sources() if is_english_tag(row.lang)}
        if not english:
            raise BadInput(
                "Drawing needs English captions. Make them first, with `babelens augment --to en`."
            )
        if room < 1:
            self.warnings.append(f"Nothing was drawn: one more image would pass the share of {share:.0%}.")
            return
        rows = self.pool.sample(english.values(), room, self.settings.seed)
        kept = fitting_drawings(drawer, rows, self.settings.seed, self.pool, self.memo, model, self.progress)
        for row in kept:
            self._add(row, row.caption, row.lang, "synthetic")
        if len(kept) < len(rows):
            self.warnings.append(
                f"{len(rows) - len(kept):,} of {len(rows):,} drawings did not fit their captions."
            )

    def write(self) -> Augmented:
        pool = self.pool
        columns = list(dict.fromkeys(["lang", "caption", *pool.columns, "origin"]))
        rows = tracked(pool.usable(), "Writing", None, self.progress)
        self.folder.clear()
        marked = ((pool.image(row), {"origin": "original"} | row.columns()) for row in rows)
        write_dataset(marked, columns, self.folder, self.settings.shards)
        skipped = [f"{row.file}, line {row.line}: {row.fault}" for row in pool if row.fault]
        return Augmented(self.found, self.found - len(skipped), skipped, dict(self.made), self.warnings)

    def _training(self) -> Iterator[PoolRow]:
        rows = islice(self.pool, self.found)  # Not those that this run has made.
        return (row for row in rows if not row.fault and row.part == SplitPart.TRAIN)

    def _sources(self) -> Iterator[PoolRow]:
        langs = self.settings.sources
        rows = (row for row in self._training() if row.repeats is None and not _is_synthetic(row))
        return (row for row in rows if not langs or (row.lang != UNKNOWN and closest(row.lang, langs)))

    def _vary(self, row: PoolRow, origin: str, lang: str, make: Callable[[random.Random], str]) -> None:
        chance = random.Random(f"{self.settings.seed} {row.number} {origin} {lang}")
        target = None if lang == row.lang else lang
        made = 0
        for _ in range(_TRIES * self.settings.variants):
            text = make(chance)
            if self.settings.glossary.kept(row.caption, text, target) and self._add(row, text, lang, origin):
                made += 1
            if made == self.settings.variants:
                return

    def _add_translations(self, row: PoolRow, texts: Sequence[str], lang: str, back: bool) -> None:
        origin = "back-translation" if back else "translation"
        added = [self._add(row, text, lang, origin, row.pair) for text in texts]
        if any(added):
            self.pool.save(replace(row, cells=row.cells | row.pair))

    def _add(
        self, source: PoolRow, text: str, lang: str, origin: str, pair: dict[str, str] | None = None
    ) -> bool:
        """Whether the caption is new for its picture. Only a translation shares its source's `pair`."""
        cells = {name: cell for name, cell in source.cells.items() if name != "pair"}
        cells |= (pair or {}) | {"origin": origin, "made_from": source.caption}
        row = replace(
            source,
            caption=one_line(text),
            lang=lang,
            detected=source.detected and lang == source.lang,
            cells=cells,
        )
        if len(text) > MAX_TEXT or not normalise(text) or self.pool.earlier(row) is not None:
            return False
        self.pool.append(row)
        self.made[origin] += 1
        return True


def _is_synthetic(row: PoolRow) -> bool:
    return row.cells.get("origin") == "synthetic"
