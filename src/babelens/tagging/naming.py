"""Between concepts and what people call them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from babelens.concepts.lexicon import Sense, look_up
from babelens.concepts.vocabulary import (
    concepts,
    lineage,
    main_languages,
    names,
    vocabulary_language,
    written_languages,
)
from babelens.errors import BadInput
from babelens.models.model import clean
from babelens.models.multilingual.english import english_share
from babelens.models.multilingual.parsing import NEIGHBOURS
from babelens.models.packs import pack_store
from babelens.tagging.tags import Tag, Tagged, TagInLanguage
from babelens.text.languages import closest, language_tag


def named(lang: str | None, store: pack_store.PackStore = pack_store.HOME) -> dict[str, Tag]:
    """Every concept as a tag in a language such as `pt-BR`, but for its confidence.

    Where the vocabulary lacks a name, an installed word list may have one.
    """
    language = vocabulary_language("en" if lang is None else lang)
    taught = _taught(lang, store) if lang and language not in written_languages() else {}
    if not (language or taught):
        raise BadInput(
            f"The built-in vocabulary has no names in {lang!r}. Give your own labels in that language, "
            "teach a word list with `babelens learn`, or take one that `babelens tag --languages` lists."
        )
    return _tags(language, frozenset((english, term) for english, (*_, term) in taught.items()))


def in_languages(
    photos: Iterable[Tagged], langs: Sequence[str], store: pack_store.PackStore
) -> Iterator[Tagged]:
    """Each built-in tag once for each of the languages. Any other tag stays as it is."""
    tags_in = {language_tag(lang): named(lang, store) for lang in langs}

    def names_of(tag: Tag) -> list[Tag]:
        if tag.concept is None:
            return [tag]
        return [
            TagInLanguage(**vars(replace(tags[tag.concept], confidence=tag.confidence)), lang=lang)
            for lang, tags in tags_in.items()
        ]

    return (replace(photo, tags=[name for tag in photo.tags for name in names_of(tag)]) for photo in photos)


def taught_senses(label: str, lang: str | None, store: pack_store.PackStore) -> list[str]:
    """The concepts that an installed word list calls by this name."""
    text = clean(label, lang)
    meanings = {english for english, terms in _taught(lang, store).items() if text in terms}
    return [id for id in concepts() if id.lower() in meanings]


def _taught(lang: str | None, store: pack_store.PackStore) -> dict[str, list[str]]:
    """The terms for each English word, the preferred one last. Names do not depend on the model."""
    terms = defaultdict(list)
    for pack in (entry.pack for entry in pack_store.listed(store=store) if entry.pack):
        if pack.dictionary and not pack.about.jargon and (not lang or closest(lang, [pack.about.lang])):
            for term, english in pack.dictionary.entries.items():
                terms[english].append(term)
    return terms


@lru_cache(maxsize=256)
def _tags(language: str | None, taught: frozenset[tuple[str, str]]) -> dict[str, Tag]:
    terms = dict(taught)
    # A word list does not say which "crane" it means.
    own = {id: terms[id.lower()] for id in concepts() if id.lower() in terms}
    own |= {id: name for id, (name, *_) in names(language).items()} if language else {}
    return {
        id: Tag(
            own.get(id, concept.name),
            0.0,
            tuple(own[above] for above in lineage(id)[:-1] if above in own),
            id,
            untranslated=id not in own,
        )
        for id, concept in concepts().items()
        if concept.parent
    }


def senses_of(labels: Sequence[str], lang: str | None) -> list[list[str]]:
    """The concepts that each label may mean. With no `lang`, the labels show their language together."""
    cleaned = [clean(label, lang) for label in labels]
    found = look_up(cleaned)
    votes = Counter(
        language for senses in found.values() for language in {sense.language for sense in senses}
    )
    votes["en"] = sum(english_share(label) == 1 for label in set(cleaned))
    likeliest = max(
        votes,
        key=lambda language: (votes[language], language == "en", language in main_languages(), language),
    )
    spoken = vocabulary_language(lang) if lang else likeliest

    def choose(label: str, senses: Sequence[Sense]) -> list[str]:
        # Another language's look-alike is a last resort. Among English labels it is a coincidence.
        foreign = list(senses) if lang in (None, "en") else []
        if english_share(label) == 1:
            foreign = [sense for sense in foreign if sense.language in NEIGHBOURS and len(labels) == 1]
        ours = [[sense for sense in senses if sense.language == language] for language in (spoken, "en")]
        chosen = next(filter(None, [*ours, foreign]), [])
        return sorted({sense.concept for sense in chosen})

    return [
        [label] if "(" in label and label in concepts() else choose(text, found.get(text, []))
        for label, text in zip(labels, cleaned, strict=True)
    ]
