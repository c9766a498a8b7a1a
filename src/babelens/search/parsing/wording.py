"""What a query's words mean apart from any library: whether they are names, and which concepts they name."""

import lzma
from functools import cache, lru_cache
from pathlib import Path

from babelens.concepts.lexicon import Sense, look_up
from babelens.concepts.usage import mentioned
from babelens.concepts.vocabulary import main_languages, vocabulary_language
from babelens.models.multilingual.english import english_share, is_common
from babelens.text.normalise import normalise

PROPER_NOUNS = Path(__file__).with_name("data") / "proper-nouns.txt.xz"


def is_english(phrase: str) -> bool:
    """Names that English dictionaries list count too."""
    return english_share(normalise(phrase)) == 1


def is_ordinary(phrase: str) -> bool:
    """Whether it is an everyday word, as "Turkey" and "Nice" are, and so need not be meant as a name."""
    text = normalise(phrase)
    if any(sense.usual and sense.language in main_languages() for sense in senses(text)):
        return True
    return " " not in text and is_english(text) and text not in _proper_nouns()


@lru_cache(maxsize=1024)
def senses(phrase: str) -> list[Sense]:
    text = normalise(phrase)
    return look_up([text]).get(text, [])


def concepts_named(phrase: str, lang: str | None) -> set[str]:
    """What the whole phrase most likely names. A look-alike in another language does not count."""
    text, found = normalise(phrase), senses(phrase)
    hinted = {sense.concept for sense in found if lang and sense.language == vocabulary_language(lang)}
    english = {sense.concept for sense in found if sense.language == "en"}
    if not english and " " not in text:
        english = mentioned(text)  # Plurals, and words for people.
    if hinted or english or is_common(text):
        return hinted or english
    well_known = {sense.concept for sense in found if sense.language in main_languages()}
    return well_known or {sense.concept for sense in found if sense.usual}


@cache
def _proper_nouns() -> frozenset[str]:
    return frozenset(lzma.decompress(PROPER_NOUNS.read_bytes()).decode().split("\n"))
