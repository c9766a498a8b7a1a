"""What tagging and describing return."""

from dataclasses import dataclass

from babelens.store.record.queries.items import Item


@dataclass(frozen=True)
class Tag:
    label: str
    confidence: float
    """From 0 to 1."""
    ancestors: tuple[str, ...] = ()
    """The broader labels, the broadest first."""
    concept: str | None = None
    """Its id in the built-in vocabulary, which is the same in every language."""
    untranslated: bool = False
    """The vocabulary has no name for it in the language asked for, so `label` is in another."""


@dataclass(frozen=True)
class TagInLanguage(Tag):
    """One of a tag's names, where several languages were asked for."""

    lang: str = ""


@dataclass(frozen=True)
class Tagged(Item):
    tags: list[Tag]
    """The surest first."""


@dataclass(frozen=True)
class TagCount:
    label: str
    concept: str
    count: int
    """Items that have this tag or a narrower one."""
    untranslated: bool


@dataclass(frozen=True)
class Caption:
    text: str
    score: float
    relevance: float
    """As for a search with this text."""
