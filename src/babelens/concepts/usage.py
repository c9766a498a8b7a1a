"""Finding the concepts that English captions speak of."""

from collections import defaultdict
from functools import cache

from babelens.concepts.vocabulary import concepts
from babelens.text.words import plain_words

# The vocabulary has no such tags, but these words are how captions mention people.
_PEOPLE = dict.fromkeys(["man", "men", "woman", "women", "people", "guy", "lady"], "person") | dict.fromkeys(
    ["boy", "girl", "kid", "children"], "child"
)


def mentioned(caption: str) -> set[str]:
    """The concepts that a normalised caption names. Ambiguous words count for none."""
    words, found, at = plain_words(caption), set(), 0
    while at < len(words):
        for length in (3, 2, 1):
            phrase = " ".join(words[at : at + length])
            forms = (phrase, phrase.removesuffix("s"), phrase.removesuffix("es"))
            if senses := next(filter(None, map(_by_name().get, forms)), None):
                found |= senses if len(senses) == 1 else set()
                break
        at += length
    return found


@cache
def _by_name() -> dict[str, set[str]]:
    found = defaultdict(set)
    for concept in concepts().values():
        for name in (concept.name, *concept.synonyms) if concept.parent else ():
            found[name.lower()].add(concept.id)
    return found | {word: {concept} for word, concept in _PEOPLE.items()}
