"""Finding a query's words among those that are printed in pictures, where a letter may have been misread."""

import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from babelens.concepts.vocabulary import lineage
from babelens.models.model import Model
from babelens.models.multilingual.english import is_common
from babelens.printed.gate import are_pages
from babelens.search.fulltext import (
    WORDS_BONUS,
    Spelling,
    Tier,
    present,
    segments,
    singular_and_plural,
    translations,
)
from babelens.search.parsing import MOST_WORDS, ParsedQuery
from babelens.search.parsing.names import Occurring
from babelens.search.parsing.phrases import Phrases
from babelens.search.parsing.wording import concepts_named, is_english, is_ordinary
from babelens.store import codec
from babelens.store.record.queries.filters import Filter
from babelens.store.record.queries.matches import HasWord, Match, PrintsPhrase, all_of, any_of
from babelens.store.record.words import PRINTED_MARK
from babelens.text.tokens import is_unspaced, query_words
from babelens.vectors import Array

_QUOTED, _SURE, _NEAR, _LAST = 10.0, 2.0, 1.0, 0.0
"""The log-odds of printed words. At `_LAST` they follow every picture that shows what was asked for."""
_QUOTES = re.compile('["“„«「](.+)["”“»」]')

_SHORTEST_INEXACT = 5
"""Letters. A shorter word is one letter away from too many others, and starts too many."""
_MOST_SPELLINGS = 24
_LOOK_ALIKES = (
    str.maketrans("авекмнорстухіαβεζηικμνορτυχ", "abekmhopctyxiabezhikmnoptyx"),
    str.maketrans("l", "1"),
    str.maketrans("o", "0"),
)
"""Letters that are misread wherever they stand in a word: "РЕСТОРАН" as "PECTOPAH", "hello" as "he11o"."""
_MADE_OF_WORDS = {"document", "screenshot", "poster", "handwriting", "sign", "book", "newspaper", "paper"}
"""Concepts that a picture of nothing but text may really show."""


class _Ways(NamedTuple):
    """The ways in which pictures have a text's words."""

    as_typed: Match | None = None
    nearly: Match | None = None
    """Also with another ending, in another language, or with a letter misread."""
    names_only: Match | None = None
    """All but the things, which the picture may show instead, as in "Lufthansa ticket"."""
    is_visible: bool = False
    """Whether the text describes what a picture could show."""
    is_document: bool = False
    """Whether it asks for something like a receipt or a sign."""


@dataclass
class PrintedText:
    """For one search."""

    model: Model
    occurring: Occurring
    lang: str | None
    sought: set[HasWord] = field(default_factory=set)
    """The words that were found, for telling which lines matched."""

    @property
    def exists(self) -> bool:
        return bool(self.occurring([_word("", prefix=True)]))

    def tiers(
        self,
        text: str,
        parsed: ParsedQuery,
        chosen: Filter,
        narrowed: Filter,
        gloss: Callable[[], str],
        is_known: bool,
    ) -> tuple[Tier, ...]:
        """`is_known` says that keywords or names have the words. People chose those, so they come first."""
        tiers, kinds, quoted = [], {part.kind for part in parsed.parts}, _QUOTES.fullmatch(text.strip())
        # A sign may say "No parking" or "Kyoto". "Yesterday" asks for a date, however many chats say it.
        if (quoted or kinds - {"date"}) and (phrase := self._phrase(quoted[1] if quoted else text)):
            level = _QUOTED if quoted else _SURE if "without" in kinds else _LAST
            tiers.append(Tier(chosen.also(phrase), 0, level))
        ways = self._ways(parsed.shows)
        is_page = None if ways.is_document else self._are_pages
        sure, near = (_LAST + 0.05, _LAST) if ways.is_visible or is_known else (_SURE, _NEAR)
        if not ways.nearly and (words := self._as_typed(self._parts(gloss()))):
            ways, near = ways._replace(nearly=words), _LAST
        for match, level in ((ways.as_typed, sure), (ways.nearly, near)):
            if match:
                tiers.append(Tier(narrowed.also(match), 0, level, is_page))
        if ways.names_only:
            tiers.append(Tier(narrowed.also(ways.names_only), 2 * WORDS_BONUS))
        return tuple(tiers)

    def _are_pages(self, rows: Array) -> Array:
        return are_pages(self.model, codec.decode(rows))

    def _parts(self, text: str) -> list[str]:
        """Its words and the names of things, without the small words."""
        query = Phrases(text, self.lang)
        is_short = query.word_count(range(len(query))) <= MOST_WORDS
        return [query.typed(span) for span in segments(query)] if is_short else []

    def _as_typed(self, parts: Sequence[str]) -> Match | None:
        found = self._present([_spelt(word for part in parts for word in query_words(part))])
        return self._match([found]) if found else None

    def _phrase(self, text: str) -> Match | None:
        """Pictures with this very text on one line."""
        if len(query_words(text)) > MOST_WORDS or not (found := self._present([_spelt(query_words(text))])):
            return None
        return all_of([self._match([found]), PrintsPhrase(text)])

    def _ways(self, text: str) -> _Ways:
        if not (parts := self._parts(text)):
            return _Ways()
        things = {part: concepts_named(part, self.lang) for part in parts}
        spellings = {part: self._present(_spellings(part, things[part])) for part in parts}
        lacking = [part for part in parts if not spellings[part] and not things[part]]
        if len(lacking) <= 1:  # Looking for misreadings takes longer than all the rest.
            for part in parts if len(parts) == 1 else lacking:
                spellings[part] += self._misread(part)

        found = _Ways(
            as_typed=self._as_typed(parts),
            is_visible=all(things[part] or is_common(part.lower()) for part in parts),
            is_document=any(_MADE_OF_WORDS & set(lineage(id)) for ids in things.values() for id in ids),
        )
        if all(spellings.values()):
            return found._replace(nearly=self._match(spellings.values()))
        if run_together := self._present(_without_spaces(text)):
            return found._replace(nearly=self._match([run_together]))
        names = [part for part in parts if not things[part]]
        if all(map(spellings.get, names)) and not all(map(is_ordinary, names)):
            return found._replace(names_only=self._match(map(spellings.__getitem__, names)))
        return found

    def _misread(self, phrase: str) -> list[Spelling]:
        """Spellings that are one letter away and no word themselves. A "house" is no misread "horse"."""
        words = query_words(phrase)
        if len(words) != 1 or words[0].isdecimal():
            return []
        near = self.occurring([_word(word) for word in _one_letter_away(words[0])])
        terms = sorted(word.term.removeprefix(PRINTED_MARK) for word in near)
        return [_spelt([term]) for term in terms if not is_ordinary(term)][:_MOST_SPELLINGS]

    def _present(self, spellings: Sequence[Spelling]) -> list[Spelling]:
        return present(spellings, self.occurring)[:_MOST_SPELLINGS]

    def _match(self, parts: Iterable[list[Spelling]]) -> Match:
        each = []
        for spellings in parts:
            self.sought.update(*spellings)
            each.append(any_of(map(all_of, spellings)))
        return all_of(each)


def _word(word: str, prefix: bool = False) -> HasWord:
    return HasWord(PRINTED_MARK + word, prefix or (len(word) == 1 and is_unspaced(word)))


def _spelt(words: Iterable[str]) -> Spelling:
    return tuple(map(_word, words))


def _spellings(phrase: str, concepts: set[str]) -> list[Spelling]:
    if not (words := query_words(phrase)):
        return []
    *start, last = words
    endings = singular_and_plural(last) if is_english(last) else [last]
    found = [_spelt([*start, ending]) for ending in endings]
    if len(_letters(last)) >= _SHORTEST_INEXACT:
        found += [_spelt(word.translate(table) for word in words) for table in _LOOK_ALIKES]
        # Spaces get lost, and Korean joins its particles to the word. But a "plane" is no "planet".
        if not (concepts and last.isascii()):
            found.append((*_spelt(start), _word(last, prefix=True)))
    for concept in sorted(concepts):
        names = ([word.term for word in spelling] for spelling in translations(concept))
        found += [_spelt(name) for name in names if _is_telling("".join(name))]
    return found


def _is_telling(name: str) -> bool:
    """Pages are full of abbreviations, and "ASO" on a receipt is not the Filipino for "dog"."""
    return len(name) > 3 or not name.isascii() or is_common(name)


def _without_spaces(text: str) -> list[Spelling]:
    """A text as one word. In a script without spaces, its pairs of characters but those of any one."""
    words = query_words(text)
    if not all(map(is_unspaced, words)):
        return [_spelt(["".join(words)])]
    if len(words) + 1 < _SHORTEST_INEXACT:
        return []
    return [_spelt(words[: max(at - 1, 0)] + words[at + 1 :]) for at in range(len(words) + 1)]


def _one_letter_away(word: str) -> set[str]:
    letters = _letters(word)
    if len(letters) < _SHORTEST_INEXACT:
        return set()
    found = set()
    for at, letter in enumerate(letters):
        before, after = letters[:at], letters[at + 1 :]
        found.add(before + after)
        for other in _alphabet(ord(letter) // 128):
            found.update((before + other + after, before + other + letter + after))
    found.update(letters + other for other in _alphabet(ord(letters[-1]) // 128))
    return {unicodedata.normalize("NFC", each) for each in found} - {word}


def _letters(word: str) -> str:
    """With Korean syllables taken apart."""
    return unicodedata.normalize("NFD", word)


@cache
def _alphabet(block: int) -> str:
    """The small letters among these 128 characters of Unicode, which keeps each script together."""
    if block == 0:
        return string.ascii_lowercase + string.digits
    characters = map(chr, range(128 * block, 128 * (block + 1)))
    return "".join(each for each in characters if unicodedata.category(each) in ("Ll", "Lo", "Mn", "Mc"))
