"""What a translator is, and the way to use one."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from babelens.curation.translators.glossary import TermBase
from babelens.datasets.writing import one_line
from babelens.digests import short_digest
from babelens.errors import BadInput
from babelens.models.memo import Memo
from babelens.models.model import MAX_TEXT
from babelens.text.cells import fold_name
from babelens.text.languages import is_english_tag
from babelens.text.normalise import normalise
from babelens.work import batched

_BATCH = 16


class SourceText(NamedTuple):
    text: str
    lang: str
    cells: Mapping[str, str] = {}
    """The rest of its row."""


class Translator(Protocol):
    @property
    def name(self) -> str:
        """For messages."""

    @property
    def key(self) -> str | None:
        """Names all that its answers depend on. None if it only looks them up, and so needs no cache."""

    def knows(self, source: str, target: str) -> bool: ...

    def translate(self, captions: Sequence[SourceText], target: str, variants: int) -> list[list[str]]:
        """For each of the captions, which share a language, up to so many translations, the best first."""


class Column:
    """English translations that the table already holds."""

    key = None

    def __init__(self, column: str) -> None:
        self.name, self._column = f"The column {column!r}", column

    def require(self, columns: Iterable[str]) -> None:
        columns = list(columns)
        if self._among(columns) is None:
            raise BadInput(f"No row has a value in a column {self._column!r}. Name one of {columns}.")

    def knows(self, source: str, target: str) -> bool:
        return is_english_tag(target)

    def translate(self, captions: Sequence[SourceText], target: str, variants: int) -> list[list[str]]:
        answers = []
        for caption in captions:
            name = self._among(caption.cells)
            answers.append([caption.cells[name]] if name else [])
        return answers

    def _among(self, names: Iterable[str]) -> str | None:
        return next((name for name in names if fold_name(name) == fold_name(self._column)), None)


@dataclass(frozen=True)
class Translating:
    translator: Translator
    memo: Memo
    glossary: TermBase = field(default_factory=TermBase)

    def __call__(self, captions: Sequence[SourceText], target: str, variants: int = 1) -> list[list[str]]:
        """A caption gets none if the translator gave nothing usable, or broke the glossary."""
        by_language = defaultdict(list)
        for at, caption in enumerate(captions):
            by_language[caption.lang].append(at)
        found: list[list[str]] = [[] for _ in captions]
        for source, places in by_language.items():
            self.require(source, target)
            answers = self._answers([captions[at] for at in places], target, variants)
            for at, answer in zip(places, answers, strict=True):
                found[at] = self._usable(captions[at].text, answer, target)[:variants]
        return found

    def there_and_back(self, captions: Sequence[SourceText], through: str, variants: int) -> list[list[str]]:
        """Round trips of captions that share a language."""
        there = self(captions, through)
        returning = [SourceText(texts[0], through) for texts in there if texts]
        back = iter(self(returning, captions[0].lang, variants))
        return [next(back) if texts else [] for texts in there]

    def require(self, source: str, target: str) -> None:
        if not self.translator.knows(source, target):
            raise BadInput(
                f"{self.translator.name} does not translate from {source} to {target}. "
                "Name a translator that does."
            )

    def _usable(self, caption: str, answer: Sequence[str], target: str) -> list[str]:
        distinct: dict[str, str] = {}
        for text in map(one_line, answer):
            if len(text) <= MAX_TEXT and normalise(text) and self.glossary.kept(caption, text, target):
                distinct.setdefault(normalise(text), text)
        return list(distinct.values())

    def _answers(self, captions: Sequence[SourceText], target: str, variants: int) -> list[list[str]]:
        if self.translator.key is None:
            return self.translator.translate(captions, target, variants)
        source = captions[0].lang
        settings = json.dumps([self.translator.key, source, target, variants])
        memo = self.memo.of_kind(f"translation {short_digest(settings, 32)}")
        hidden = [self.glossary.hide(caption.text, target) for caption in captions]
        answers: dict[str, list[str]] = {text: json.loads(memo.get(text) or "[]") for text, _ in hidden}
        # An empty answer is asked for again, since a reply that was cut off may come whole another time.
        wanted = [text for text, answer in answers.items() if not any(answer)]
        # Texts of like length waste the least on padding.
        for texts in batched(sorted(wanted, key=len), _BATCH):
            new = self.translator.translate([SourceText(text, source) for text in texts], target, variants)
            answers.update(zip(texts, new, strict=True))
            memo.put((text, json.dumps(answers[text]).encode()) for text in texts)
        return [[self.glossary.reveal(answer, terms) for answer in answers[text]] for text, terms in hidden]
