"""Finding a query's words among a library's keywords, titles, names and attributes, in any language."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from babelens.concepts.lexicon import names_of
from babelens.concepts.vocabulary import main_languages
from babelens.models.multilingual.english import is_common
from babelens.search.parsing import MOST_WORDS
from babelens.search.parsing.names import Names, Occurring
from babelens.search.parsing.phrases import SMALL_WORDS, Phrases, is_small_word
from babelens.search.parsing.wording import concepts_named, is_english, is_ordinary
from babelens.store.record.queries.filters import Filter
from babelens.store.record.queries.matches import PLACE_KINDS, HasWord, Match, all_of, any_of
from babelens.text.tokens import query_words
from babelens.vectors import Array

ID_BONUS, EXACT_BONUS, WORDS_BONUS = 60.0, 25.0, 2.0
"""In log-odds. An id beats a whole title, and that beats any picture. Words count as good evidence."""

_NOT_DESCRIBING = ("camera", *PLACE_KINDS)
"""An everyday word does not count in these fields: "apple" is no iPhone, and "beach" is not Long Beach."""
_NO_LABELS = (*_NOT_DESCRIBING, "id", "person", "folder", "name", "caption", "comment")
_SHORTEST_PREFIX = 3
_MOST_SPELLINGS = 12
"""Of one word, in one search. A library's keywords are in a few languages at most."""

Spelling = tuple[HasWord, ...]
"""A word or a phrase in one language. All of it must be there."""


class Tier(NamedTuple):
    """Items that match by their words. They are relevant whatever their pictures show."""

    chosen: Filter
    bonus: float
    level: float | None = None
    """For printed words: the log-odds that its items have at least, in place of a bonus."""
    is_page: Callable[[Array], Array] | None = None
    """Tells which stored vectors are of little but text. The model reads too, so a page that says "dog" would
    pass for the best of dogs. Its picture then counts for nothing."""

    @property
    def is_exact(self) -> bool:
        """The whole text is its id or title, so nothing in the text rules it out."""
        return self.bonus >= EXACT_BONUS


@dataclass
class FullText:
    """For one search."""

    library_has: Callable[[Match], bool]
    occurring: Occurring
    lang: str | None
    sought: set[HasWord] = field(default_factory=set)
    """Every word that was looked for and occurs, for telling what matched."""

    def exact(self, text: str) -> Match | None:
        """Items whose id, title, caption or attribute is this whole text."""
        # Anyone may call a file "dog.jpg". That counts as a word, and no more.
        whole = HasWord.whole(text, ignored=("name",) if is_ordinary(text) else ())
        if not query_words(text) or not self.occurring([whole]):
            return None
        self.sought.update(map(HasWord, query_words(text)))
        return whole

    def all_words(self, text: str) -> Match | None:
        """Items that have each word of the text that says something, as it is or translated."""
        query = Phrases(text, self.lang)
        if query.word_count(range(len(query))) > MOST_WORDS:
            return None
        names, each = Names(query, self.library_has, self.occurring), []
        sought: set[HasWord] = set()
        for span in segments(query):
            spellings = self._occurring_spellings(query.typed(span))
            place = names.place(span)
            if not spellings and not place:
                return None
            each.append(any_of([*map(all_of, spellings), *([place.match] if place else [])]))
            sought.update(*spellings, map(HasWord, query_words(place.value) if place else ()))
        self.sought |= sought
        return all_of(each) if each else None

    def labelled(self, thing: str) -> Match | None:
        """Items whose keywords or attributes name a thing. A folder or a caption may say "no dogs"."""
        spellings = self._occurring_spellings(thing) if len(query_words(thing)) <= MOST_WORDS else []
        whole_words = [
            [replace(word, prefix=False, ignored=_NO_LABELS) for word in some] for some in spellings
        ]
        return any_of(map(all_of, whole_words)) if whole_words else None

    def _occurring_spellings(self, phrase: str) -> list[Spelling]:
        spellings = _own_spellings(phrase)
        for concept in sorted(concepts_named(phrase, self.lang)):
            spellings += translations(concept)
        return present(spellings, self.occurring)[:_MOST_SPELLINGS]


def present(spellings: Sequence[Spelling], occurring: Occurring) -> list[Spelling]:
    """Those whose words all occur, each once."""
    found = occurring([word for spelling in spellings for word in spelling])
    return [spelling for spelling in dict.fromkeys(spellings) if spelling and found.issuperset(spelling)]


def segments(query: Phrases) -> Iterator[range]:
    """Concepts' names and other words, without the small ones. Text without spaces is cut at those."""
    at, run = 0, range(0)
    while at < len(query):
        spans = query.starting(at)
        named = next((span for span in spans if concepts_named(query.typed(span), query.lang)), None)
        small = query.after(at, *SMALL_WORDS)
        if small and (len(query) == len(small) or (named and len(named) > len(small))):
            small = None
        if run and (named or small or query.gap(at) or not query.is_unspaced(at)):
            yield run
            run = range(0)
        span = small or named or range(at, at + 1)
        if not (small or named) and query.is_unspaced(at):
            run = range(run.start if run else at, at + 1)
        elif not small:
            yield span
        at = span.stop
    if run:
        yield run


def _own_spellings(phrase: str) -> list[Spelling]:
    words = query_words(phrase)
    if not words:
        return []
    *start, last = words
    if not is_ordinary(phrase):
        # "Dubl" is on its way to "Dublin", but "car" is not on its way to "carnival".
        is_prefix = len(last) >= _SHORTEST_PREFIX or bool(start)
        return [(*map(HasWord, start), HasWord(last, is_prefix))]
    endings = singular_and_plural(last) if is_english(last) else [last]
    return [tuple(HasWord(word, ignored=_NOT_DESCRIBING) for word in (*start, ending)) for ending in endings]


@lru_cache(maxsize=1024)
def translations(concept: str) -> list[Spelling]:
    found = []
    for name, language in names_of(concept):
        words = query_words(name)
        if language not in main_languages() or not words:
            continue
        # The Turkish for "dog" is "it", and the German for "hat" is "Hut". Such words are read as English.
        is_look_alike = name.isascii() and (len(name) < 3 or is_common(name))
        if language == "en":
            forms = [[*words[:-1], ending] for ending in singular_and_plural(words[-1])]
        else:
            forms = [] if is_look_alike or is_small_word(words[0]) else [words]
        ignored = (*_NOT_DESCRIBING, "person", "id")
        found += [tuple(HasWord(word, ignored=ignored) for word in form) for form in forms]
    return found


def singular_and_plural(word: str) -> list[str]:
    forms = [word, f"{word}s", f"{word}es" if word.endswith(("s", "x", "h", "o")) else word]
    if word.endswith("y"):
        forms.append(f"{word[:-1]}ies")
    if len(word) > 3 and word.endswith("s") and not word.endswith("ss"):
        forms += [word[:-1], word[:-2] if word.endswith(("ses", "xes", "hes", "oes")) else word]
    return list(dict.fromkeys(forms))
