"""Finding the places, people and brands in a query, among those that the library has."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from babelens.concepts.lexicon import look_up
from babelens.places.gazetteer import places_named
from babelens.search.parsing.phrases import APOSTROPHES, SMALL_WORDS, Phrases
from babelens.search.parsing.wording import concepts_named, is_english, is_ordinary, senses
from babelens.store.record.queries.matches import (
    PLACE_KINDS,
    HasFact,
    HasGivenName,
    HasKind,
    HasWord,
    Match,
    all_of,
    any_of,
)
from babelens.store.record.words import ATTRIBUTE
from babelens.text.normalise import normalise
from babelens.text.tokens import query_words

_BRAND_COLUMNS = (
    "brand",
    "brands",
    "brand name",
    "brand_name",
    "vendor",
    "manufacturer",
    "marke",
    "marca",
    "marque",
)
_BRAND_FIELDS = tuple(
    ATTRIBUTE + spelt
    for name in _BRAND_COLUMNS
    for spelt in {name, name.capitalize(), name.title(), name.upper()}
)
_FEW_WORDS = 3
# Case endings, as in "w Krakowie", "в Москве" and "Helsingissä", and what they may have replaced.
_ENDING = re.compile("(?<=...)(ie|ou|em|ach|ului|[aeiuy]|ой|ом|ах|[аеиуыі])$")
_LOCATIVE = re.compile("(?<=...)(i?ssa|i?sta|lla|[bd][ae]n|[eo]n|d[ae]|t[ae]|ში|ում|તમાં|માં|తో|లో)$")
_PLAIN_ENDINGS = ("", "a", "e", "o", "y", "а", "я", "ь", "о", "ы")
_SOFTENED = {"z": "h", "c": "k", "ngi": "nki", "з": "г", "ц": "к"}

Occurring = Callable[[Collection[HasWord]], set[HasWord]]
"""Those of the words that the library has anywhere."""


class Name(NamedTuple):
    span: range
    kind: Literal["place", "person", "name"]
    value: str
    match: Match


@dataclass(frozen=True)
class Names:
    query: Phrases
    library_has: Callable[[Match], bool]
    occurring: Occurring

    def find(self) -> Iterator[Name]:
        """The ones that are surely meant as names."""
        at = 0
        while at < len(self.query):
            spans = self.query.starting(at)
            # "Boston terrier" is a dog, and "New York" holds no York.
            known = next(filter(self._is_one_name, spans), None)
            spans = [span for span in spans if len(span) >= len(known or ())]
            found = next(filter(None, map(self._meant, spans)), None)
            if found:
                yield found
            at += len(found.span if found else known or [at])

    def known(self, span: range) -> Name | None:
        """The place, person or brand that a phrase may be."""
        if self.query.word_count(span) < 1 or self.query.roles(span).keys() & SMALL_WORDS:
            return None
        return self._person(span) or self.place(span) or self._brand(span)

    def ruled_out(self, span: range) -> Name | None:
        """The name that "without" is followed by. A thing's name stands for the thing, unless capitalised."""
        typed = self.query.typed(span)
        if concepts_named(typed, self.query.lang) and not typed.istitle():
            return None
        if found := self.known(span):
            return found
        is_name = not is_ordinary(typed) and len(span) == 1 and self._has_words(typed)
        return Name(span, "name", typed, has_words(typed)) if is_name else None

    def place(self, span: range) -> Name | None:
        if not self._has_places:
            return None
        typed = self.query.typed(span)
        unlisted = [typed] if self._may_have(typed) else []
        for value in (*(self._places(span) or self._inflected(span)), *unlisted):
            if self.library_has(fact := HasFact(PLACE_KINDS, (value,))):
                # A folder or a keyword of that name will do, for the photos that have no position.
                return Name(span, "place", value, any_of([fact, has_words(typed), has_words(value)]))
        return None

    def _is_one_name(self, span: range) -> bool:
        """Places are known without punctuation, but "Anna's" is not the town of Annas."""
        is_possessive = len(span) == 2 and self.query.gap(span[-1]) in APOSTROPHES
        return not is_possessive and bool(self._places(span) or span in self._concept_names)

    def _person(self, span: range) -> Name | None:
        typed = self.query.typed(span)
        if self._has_people and self._has_words(typed, ("person",)):
            return Name(span, "person", typed, has_words(typed, ignored=(*PLACE_KINDS, "camera")))
        return None

    def _brand(self, span: range) -> Name | None:
        typed = self.query.typed(span)
        brand = HasWord.whole(typed, _BRAND_FIELDS)
        if brand in self._lacking or not self.library_has(brand):
            return None
        return Name(span, "name", typed, any_of([brand, has_words(typed)]))

    def _meant(self, span: range) -> Name | None:
        query, found = self.query, self.known(span)
        if not found:
            return self._unfamiliar(span)
        typed = query.typed(span)
        if not is_ordinary(typed):
            # Of the names in a hundred languages, some short one is a word in any foreign sentence.
            is_slight = found.kind == "place" and len(query) > _FEW_WORDS and len(typed) < 5
            return None if is_slight and typed.islower() and not is_english(typed) else found
        is_thing = bool(concepts_named(typed, query.lang))
        if len(query.free()) == len(span):  # Alone, "Turkey" finds both the country and the bird.
            return found if found.kind == "person" and not is_thing else None
        if found.kind == "place":
            return found if self._reads_as_place(found, is_thing) else None
        return found if found.kind == "name" or self._reads_as_person(span, is_thing) else None

    def _reads_as_person(self, span: range, is_thing: bool) -> bool:
        """Unlike those in "a red rose", "Rose bush by the wall" and "Brown and white dog in a field"."""
        query, typed = self.query, self.query.typed(span)
        if query.word_count(range(len(query))) <= _FEW_WORDS:
            return typed.istitle() or not is_thing
        if span.start or len(span) > 1 or not typed.istitle():
            return typed.istitle()
        # Any sentence starts with a capital, so the first word needs more evidence.
        following = "" if query.is_break(span.stop) else query.typed(range(span.stop, span.stop + 1))
        describes_thing = following.islower() and not following.endswith("ing")
        if describes_thing and concepts_named(following, query.lang):
            return False
        return self.library_has(HasGivenName(typed))

    def _reads_as_place(self, place: Name, is_thing: bool) -> bool:
        """Unlike those in "turkey sandwich", "Nice view", "roast turkey" and "baby in bath"."""
        query, span = self.query, place.span
        if query.after(span.stop, "postposition") and not query.after(span.stop, "preposition"):
            return True
        if not query.is_break(span.stop) and not query.after(span.stop, "preposition", "and"):
            return False
        if query.typed(span).istitle() and (span.start or len(query.free()) > len(span)):
            return True
        link = query.before(span.start, "preposition")
        is_country = self.library_has(HasFact(("country",), (place.value,)))
        if link and query.key(link) not in ("with", "of"):
            return is_country or not is_thing
        before = range(span.start - 1, span.start)
        follows_thing = query.is_free(before.start) and concepts_named(query.typed(before), query.lang)
        return bool(follows_thing) and is_country and not is_thing

    def _unfamiliar(self, span: range) -> Name | None:
        """A word that the library has and no dictionary does: a name in keywords, or a brand in titles."""
        query = self.query
        if len(span) > 1 or query.is_unspaced(span.start) or query.roles(span):
            return None
        typed = query.typed(span)
        if len(typed) < 3 or typed.isdecimal() or not self._has_words(typed):
            return None
        stems = [typed, *(typed[:-cut] for cut in (1, 2) if len(typed) - cut >= 4)]
        if is_ordinary(typed) or (any(map(senses, stems)) and not is_english(typed)):
            return None
        # In another language it may be any word of a sentence, which some caption happens to share.
        others = [query.typed(range(at, at + 1)) for at in query.free() if at not in span]
        is_listed_name = is_english(typed) and len(others) < _FEW_WORDS
        if not others or not (is_listed_name or all(map(is_english, others))):
            return None
        return Name(span, "name", typed, has_words(typed))

    def _places(self, span: range) -> list[str]:
        key = self.query.key(span)
        return places_named([key]).get(key, []) if self._has_places else []

    def _inflected(self, span: range) -> list[str]:
        key = self.query.key(span)
        if len(span) > 1 or is_english(key) or is_ordinary(self.query.typed(span)):
            return []
        stems = {_LOCATIVE.sub("", key), key.removeprefix("ب"), key.removeprefix("ב")}
        if key.endswith(("ssa", "sta")):
            stems.add(key[:-3])
        if self.query.before(span.start, "preposition"):
            stems.add(_ENDING.sub("", key))
        stems.discard(key)
        for soft, hard in _SOFTENED.items():
            stems |= {stem.removesuffix(soft) + hard for stem in stems if stem.endswith(soft)}
        found = places_named(stem + ending for stem in stems for ending in _PLAIN_ENDINGS)
        # A region is often named after its town, whose own name is shorter.
        return sorted(
            {place for places in found.values() for place in places}, key=lambda name: (len(name), name)
        )

    def _has_words(self, text: str, only: tuple[str, ...] = ()) -> bool:
        return self._may_have(text) and self.library_has(has_words(text, only))

    def _may_have(self, text: str) -> bool:
        """Any fact's words are filed, so a phrase with a word that the library lacks is none of its facts."""
        return self._lacking.isdisjoint(map(HasWord, query_words(text)))

    @cached_property
    def _phrases(self) -> dict[range, str]:
        """A sentence has dozens, so each table is asked about them all at once."""
        spans = (span for at in range(len(self.query)) for span in self.query.starting(at))
        return {span: self.query.typed(span) for span in spans}

    @cached_property
    def _lacking(self) -> set[HasWord]:
        """Those of the query's words, and of its phrases as brands, that the library has nowhere."""
        brands = (HasWord.whole(typed, _BRAND_FIELDS) for typed in self._phrases.values())
        asked = {*map(HasWord, query_words(self.query.text)), *brands}
        return asked - self.occurring(asked)

    @cached_property
    def _concept_names(self) -> set[range]:
        texts = {span: normalise(typed) for span, typed in self._phrases.items()}
        named = look_up(texts.values())
        return {span for span, text in texts.items() if text in named}

    @cached_property
    def _has_places(self) -> bool:
        return self.library_has(HasKind(PLACE_KINDS))

    @cached_property
    def _has_people(self) -> bool:
        return self.library_has(HasKind(("person",)))


def has_words(text: str, only: tuple[str, ...] = (), ignored: tuple[str, ...] = ()) -> Match:
    return all_of(HasWord(word, only=only, ignored=ignored) for word in query_words(text))
