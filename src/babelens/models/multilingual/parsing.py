"""From a typed text to its English: whether it needs a gloss at all, and which of its words do."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

from anyascii import anyascii

from babelens.concepts import word_lists
from babelens.concepts.lexicon import look_up
from babelens.concepts.vocabulary import concepts, main_languages, names
from babelens.models.multilingual.english import english_share, is_common, is_english_word
from babelens.models.multilingual.gloss import gloss
from babelens.models.multilingual.word_encoder import EncodedText, WordEncoder
from babelens.text import corpus
from babelens.text.languages import closest, language_tag
from babelens.text.normalise import normalise
from babelens.text.romanisation import script, solid
from babelens.text.vietnamese import Diacritics, may_be_bare

NEIGHBOURS = {"de", "es", "fr", "it", "pt"}
"""Where a rare English word is an everyday noun in one of these ("chat", "pain"), both meanings count."""

_UNDERSTOOD = 0.3
_MOST_CHARACTERS, _MOST_BYTES = 320, 660
"""Of a foreign text. The middle of a longer one is left out, to bound its cost."""
_NAME_CHANCE = 0.45
"""That an unlisted word is a name, a brand or a typing error, in a text that may be English."""
_MONOCHROME = re.compile(
    r"(black (and |& )?white|black-and-white|white (and )?black|b ?[&/] ?w|monochrome|gr[ae]yscale)"
    r"( (photo|picture|image)s?)?"
)


class ParsedText(NamedTuple):
    text: str
    """With diacritics restored, and emoji spelt out."""
    english: str
    """Word for word. For English it is the text itself."""
    confidence: float = 1.0
    """The share of the text that is expected to be glossed rightly."""
    language: str = "en"
    """The likeliest of the word lists' languages. For a word or two it is a rough guess."""

    @property
    def is_foreign(self) -> bool:
        return self.language != "en"

    @property
    def is_understood(self) -> bool:
        return self.confidence >= _UNDERSTOOD


MONOCHROME_PHOTO = ParsedText("a black and white photo", "a black and white photo")


class TextParser:
    """Threads may share it. `encoder` fetches and loads the word encoder, which English never needs."""

    def __init__(self, encoder: Callable[[], WordEncoder]) -> None:
        self.encoder = encoder
        self.parse = lru_cache(256)(self._parse)
        """Takes a normalised text, and its language if that is known. One search asks several times."""

    def _parse(self, text: str, lang: str | None) -> ParsedText:
        text = text if text.isascii() else " ".join(text.translate(_emoji_names()).split())
        # The model takes the bare words "black and white" for the colours of things.
        if solid(text) in corpus.lines("monochrome"):
            return MONOCHROME_PHOTO
        parsed = self._glossed(text, lang)
        return MONOCHROME_PHOTO if _MONOCHROME.fullmatch(parsed.english) else parsed

    def _glossed(self, text: str, lang: str | None) -> ParsedText:
        hint = None if lang is None else language_tag(lang).partition("-")[0]
        share = english_share(text)
        if share == 1 and (hint == "en" or (hint is None and not _is_false_friend(text))):
            return ParsedText(text, text)
        if hint in (None, "vi") and may_be_bare(text):
            restored, attested = _diacritics().restore(text)
            if hint or (attested >= 0.1 + 0.8 * share**2 and not look_up([text])):
                text = restored

        encoded = EncodedText.without_encoder(short := _shortened(text))
        kept = _kept_as_typed(encoded.words, hint)
        if kept.issuperset(encoded.words):
            return ParsedText(text, text)
        unknown = [word for word in encoded.words if word not in kept and not _is_english(word)]
        is_foreign = hint not in (None, "en") or _is_surely_foreign(unknown)
        as_typed = dict.fromkeys(kept, 1.0)
        if may_be_english := not is_foreign and len(unknown) <= 2:
            as_typed = dict.fromkeys(_unlisted(encoded.words), _NAME_CHANCE) | as_typed
        if is_foreign or WordEncoder.is_fetched():
            encoded = self.encoder().encode(short)
        if not encoded.words:
            return ParsedText(text, text)
        found = gloss(encoded, None if lang is None or hint == "en" else _listed_language(lang), as_typed)
        if may_be_english and found.text.split() == encoded.words:
            return ParsedText(text, text)
        return ParsedText(short, found.text or short, found.confidence, found.language)


def _kept_as_typed(words: Sequence[str], hint: str | None) -> set[str]:
    """Numbers and names. In an English sentence, also all but the words that are plainly foreign."""
    kept = {word for word in words if word.isdigit()}
    english = [word for word in words if _is_english(word)]
    is_long_enough = len(words) > (1 if hint in (None, "en") else 2)
    in_english = (
        is_long_enough and len(english) > 0.6 * len(words) and 2 * sum(map(is_common, words)) >= len(words)
    )
    if in_english:
        kept.update(english, _unlisted(words))
        kept.update(name for before, name in pairwise(words) if before in ("named", "called"))
    if in_english or (hint in (None, "en") and len(words) - len(english) <= 2):
        kept.update(_given_names().intersection(words))
    return kept


def _unlisted(words: Sequence[str]) -> list[str]:
    """Those in ASCII that no widely used language lists. Almost anything is a word in some small one."""
    listed = word_lists.entries(words)

    def is_listed(word: str) -> bool:
        languages = (entry.language for entry in listed.get(word, ()) if entry.spelling == word)
        return len(word) > 2 and any(one.removesuffix("-Latn") in main_languages() for one in languages)

    return [word for word in words if word.isascii() and not is_listed(word)]


def _is_english(word: str) -> bool:
    """With "café" and "boy's"."""
    return script(word[0]) == "LATIN" and is_english_word(anyascii(word).partition("'")[0])


def _is_surely_foreign(unknown: Sequence[str]) -> bool:
    """By the words that are not English. A brand or a typing error must not start a download of 1.9 GB."""
    if not all(map(str.isascii, unknown)):
        return True
    listed = word_lists.entries(unknown)
    return sum(any(entry.spelling == word for entry in listed.get(word, ())) for word in unknown) >= 2


def _is_false_friend(text: str) -> bool:
    words = text.split()
    if any(map(is_common, words)):
        return False
    found = look_up([text, *words])
    if any(sense.language == "en" for sense in found.get(text, ())):
        return False
    languages_of = ({sense.language for sense in senses if sense.usual} for senses in found.values())
    return any(spoken & NEIGHBOURS and "en" not in spoken for spoken in languages_of)


def _shortened(text: str) -> str:
    if len(text) <= _MOST_CHARACTERS and len(text.encode()) <= _MOST_BYTES:
        return text
    start, end = text[: _MOST_CHARACTERS // 2].encode(), text[-_MOST_CHARACTERS // 2 :].encode()
    ends = start[: _MOST_BYTES // 2], end[-_MOST_BYTES // 2 :]
    return " ".join(end.decode(errors="ignore").strip() for end in ends)


@lru_cache(maxsize=1024)
def _listed_language(lang: str) -> str | None:
    return closest(lang, word_lists.listed_languages())


@cache
def _given_names() -> frozenset[str]:
    return frozenset(" ".join(corpus.lines("given-names")).split())


@cache
def _emoji_names() -> dict[int, str]:
    single = {concept.emoji.replace("\ufe0f", ""): concept.name for concept in concepts().values()}
    return {ord(emoji): f" {name.lower()} " for emoji, name in single.items() if len(emoji) == 1}


@cache
def _diacritics() -> Diacritics:
    written = [name for alternatives in names("vi").values() for name in alternatives]
    examples = [*corpus.lines("vietnamese"), *corpus.lines("sentences/vi"), *written]
    return Diacritics(normalise("\t".join(examples).replace("\t", " | ")).split(" | "))
