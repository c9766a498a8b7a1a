"""Terms that a translation must keep as they are, or render in a fixed way."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

from babelens.datasets.tables import read_table
from babelens.datasets.writing import one_line
from babelens.errors import BadInput, TooLarge
from babelens.text.languages import closest, language_tag
from babelens.text.normalise import normalise
from babelens.text.phrases import PhraseTable

MAX_ROWS = 100_000
MAX_TERM = 100
"""Characters. Each word of a caption is tried with as many after it as the longest term has."""

_ALIASES = {"translation": ["target", "rendering", "meaning"], "lang": ["language"]}
_LANGUAGE_COLUMN = re.compile(r"(?i)(?!id$|n[or]$)[a-z]{2}([-_]([a-z]{2}|hans|hant|latn|cyrl))?")
"""Longer headings are not taken for tags: "sku" and "url" are languages too."""


class Term(NamedTuple):
    term: str
    translation: str | None = None
    lang: str | None = None
    """Of the translation. Without it, that serves every language."""


class TermBase:
    """A translator gets a code in place of each term, which it copies as it would a model number."""

    def __init__(self, terms: Iterable[Term] = (), file: Path | None = None) -> None:
        self.file = file
        self._terms = sorted(terms, key=lambda term: term.lang is not None)
        self._into = cache(self._phrases)

    @classmethod
    def read(cls, path: Path) -> Self:
        terms = []
        for number, row in enumerate(read_table(path, ["term"], _ALIASES)):
            if number == MAX_ROWS:
                raise TooLarge(f"{path} has over {MAX_ROWS:,} terms. Keep those that the captions use.")
            term, translation, lang = (one_line(row.text(name)) for name in Term._fields)
            if len(term) > MAX_TERM:
                raise TooLarge(
                    f"{path}, line {row.line}: the term has over {MAX_TERM} characters. Shorten it."
                )
            try:
                if not normalise(term):
                    raise BadInput("there is no term. Fill it in, or delete the row.")
                terms.append(Term(term, translation or None, language_tag(lang) if lang else None))
                columns = filter(_LANGUAGE_COLUMN.fullmatch, row.cells)
                given = {name: one_line(row.text(name)) for name in columns}
                terms += [Term(term, text, language_tag(name)) for name, text in given.items() if text]
            except BadInput as error:
                raise BadInput(f"{path}, line {row.line}: {error}") from None
        if not terms:
            raise BadInput(f"{path} has no rows under its header. Put one term on each.")
        return cls(terms, path)

    def hide(self, text: str, target: str) -> tuple[str, dict[str, str]]:
        """The text with codes, and what each stands for in the target language."""
        terms: dict[str, str] = {}
        codes = (f"XQ{number}" for number in count(1))
        free = (code for code in codes if code not in text.upper())

        def encode(_: str, rendering: str) -> str:
            name = next(free)
            terms[name] = rendering
            return name

        return self._into(target).replace(text, encode), terms

    @staticmethod
    def reveal(text: str, terms: dict[str, str]) -> str:
        return re.sub(r"(?i)XQ ?(\d+)", lambda code: terms.get(f"XQ{code[1]}", code[0]), text)

    def kept(self, text: str, new: str, target: str | None) -> bool:
        """Whether `new` has the text's terms: as they are in `target`, or without one, as they were."""
        return all(normalise(term) in normalise(new) for _, term in self._into(target).find(text))

    def _phrases(self, target: str | None) -> PhraseTable[str]:
        if target is None:
            return PhraseTable({term.term: term.term for term in self._terms})
        fitting = (term for term in self._terms if term.lang is None or closest(target, [term.lang]))
        return PhraseTable({term.term: term.translation or term.term for term in fitting})
