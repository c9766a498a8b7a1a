"""Between concepts and what people call them."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from babelens.concepts.lexicon import Sense, look_up
from babelens.concepts.vocabulary import concepts, languages, lineage, names, written_languages
from babelens.errors import BadInput
from babelens.models.evidence import NEIGHBOURS, glossary
from babelens.models.model import clean
from babelens.tagging.tags import Tag
from babelens.text.languages import closest


def tag_language(lang: str | None) -> str:
    """The vocabulary's language for a tag such as `pt-BR`."""
    if found := closest("en" if lang is None else lang, sorted(languages())):
        return found
    raise BadInput(
        f"The built-in vocabulary has no names in {lang!r}. Give your own labels in that language, "
        "or take one of those that `babelens tag --languages` lists."
    )


@cache
def named(language: str) -> dict[str, Tag]:
    """Every concept as a tag in one of the vocabulary's languages, but for its confidence."""
    own = names(language)
    return {
        id: Tag(
            own[id][0] if id in own else concept.name,
            0.0,
            tuple(own[above][0] for above in lineage(id)[:-1] if above in own),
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
    votes["en"] = sum(glossary().english_share(label) == 1 for label in set(cleaned))
    likeliest = max(
        votes,
        key=lambda language: (votes[language], language == "en", language in written_languages(), language),
    )
    spoken = closest(lang, sorted(languages())) if lang else likeliest

    def choose(label: str, senses: Sequence[Sense]) -> list[str]:
        # Another language's look-alike is a last resort. Among English labels it is a coincidence.
        foreign = list(senses) if lang in (None, "en") else []
        if glossary().english_share(label) == 1:
            foreign = [sense for sense in foreign if sense.language in NEIGHBOURS and len(labels) == 1]
        ours = [[sense for sense in senses if sense.language == language] for language in (spoken, "en")]
        chosen = next(filter(None, [*ours, foreign]), [])
        return sorted({sense.concept for sense in chosen})

    return [
        [label] if "(" in label and label in concepts() else choose(text, found.get(text, []))
        for label, text in zip(labels, cleaned, strict=True)
    ]
