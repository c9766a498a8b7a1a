"""Finding the concepts that English captions speak of."""

from collections import defaultdict
from functools import cache
from itertools import pairwise

from babelens.concepts.vocabulary import concepts, lineage
from babelens.text.words import plain_words

# The vocabulary has no such tags, but these words are how captions mention people.
_PEOPLE = dict.fromkeys(["man", "men", "woman", "women", "people", "guy", "lady"], "person") | dict.fromkeys(
    ["boy", "girl", "kid", "children"], "child"
)

QUALITIES = ("color", "material")
"""The headings whose concepts describe a thing, and are none."""


def mentioned(caption: str) -> set[str]:
    """The concepts that a normalised caption names. Ambiguous words count for none."""
    return set(mentions(caption)) - {""}


def mentions(caption: str) -> list[str]:
    """`mentioned` in order, with "" for each word that names nothing."""
    words, at = plain_words(caption), 0
    found: list[set[str]] = []
    while at < len(words):
        for length in (3, 2, 1):
            phrase = " ".join(words[at : at + length])
            forms = (phrase, phrase.removesuffix("s"), phrase.removesuffix("es"))
            if senses := next(filter(None, map(_by_name().get, forms)), set[str]()):
                break
        found.append(senses)
        at += length
    single = [min(senses) if len(senses) == 1 else "" for senses in found]
    return [
        "" if concept and _modifies(concept, after) else concept for concept, after in pairwise([*single, ""])
    ]


def _modifies(concept: str, after: str) -> bool:
    """A "baby elephant" is no baby; but a "red bus" is red, and a "dog swimming" is a dog."""
    return bool(after) and lineage(concept)[0] not in QUALITIES and lineage(after)[0] != "activity"


@cache
def _by_name() -> dict[str, set[str]]:
    found = defaultdict(set)
    for concept in concepts().values():
        for name in (concept.name, *concept.synonyms) if concept.parent else ():
            found[name.lower()].add(concept.id)
    found["bike"].add("motorcycle")
    return found | {word: {concept} for word, concept in _PEOPLE.items()}
