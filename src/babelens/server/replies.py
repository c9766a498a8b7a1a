"""What replies hold. Each class both describes a reply for OpenAPI and builds it.

A field is read from the same attribute of the library's object, so showing one more takes one line here.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from fastapi import Response
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SkipValidation,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticSerializationError

from babelens.digests import short_digest
from babelens.images.formats import media_type_of
from babelens.images.listing import stamp
from babelens.server.requests import Attributes
from babelens.server.settings import ServerSettings
from babelens.store.record.queries.items import Item


def files_version(item: Item) -> str:
    """Changes with the item's files. An upload's path and a photo's id hold their content keys."""
    parts: list[object] = [item.id, *item.paths]
    for path in item.paths:
        with suppress(OSError):
            parts.append(stamp(path.stat()))
    return short_digest(ascii(parts), 24)


def _shown_path(path: Path, info: ValidationInfo) -> str:
    settings = info.context
    assert isinstance(settings, ServerSettings)
    return settings.shown_path(path)


ShownPath = Annotated[str, BeforeValidator(_shown_path)]


class Reply(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    @classmethod
    def response(cls, source: object, settings: ServerSettings | None = None) -> Response:
        """The fields of a dict or an object, as JSON. A reply with paths needs the `settings`."""
        reply = cls.model_validate(source, context=settings)
        try:
            text = reply.model_dump_json(exclude_unset=True)
        except PydanticSerializationError:
            # A file's name has bytes that are not UTF-8. They come out as \udcXX escapes, as from `--json`.
            text = json.dumps(reply.model_dump(exclude_unset=True))
        return Response(text, media_type="application/json")


class ErrorReply(Reply):
    error: str


class FaultReply(Reply):
    message: str
    type: str


class OpenAiErrorReply(Reply):
    error: FaultReply


class ItemReply(Reply):
    id: str
    path: str | None = Field(
        description="Absolute only where every reader is on the server's machine. Null without a picture."
    )
    paths: list[str]
    types: list[str | None] = Field(description="Of `paths`, such as jpeg or video. Null for an upload.")
    attributes: SkipValidation[Attributes]
    taken: str | None = Field(description="The camera's local time, in ISO 8601.")
    offline: bool
    version: str = Field(description="Changes with a catalogue item's pictures, as a photo's id does.")

    @model_validator(mode="before")
    @classmethod
    def _as_shown(cls, item: Item, info: ValidationInfo) -> dict[str, object]:
        """One call for an item, since a validator on each field takes twice as long."""
        paths = [_shown_path(path, info) for path in item.paths]
        return vars(item) | {
            "path": paths[0] if paths else None,
            "paths": paths,
            "types": [media_type_of(path.name) for path in item.paths],
            "taken": item.taken and item.taken.isoformat(),
            "version": files_version(item) if item.in_catalogue else "",
        }


class BoxReply(Reply):
    """In shares of the upright picture's width and height."""

    left: float
    top: float
    right: float
    bottom: float


class MatchedReply(Reply):
    field: str = Field(description="picture, id, a fact's kind such as keyword, or an attribute's name.")
    value: str
    box: BoxReply | None = Field(None, description="Where a printed line is.")


class HitReply(ItemReply):
    score: float = Field(description="What hits are ordered by.")
    relevance: float = Field(description="From 0 to 1.")
    copies: list[ItemReply]
    region: BoxReply | None = Field(description="The part of the picture that matched better than the whole.")
    why: dict[str, float] = Field(description="After rescoring, the parts that `score` is the sum of.")
    matched: list[MatchedReply]
    picture: int = Field(description="Which of `paths` matched best.")
    time: float | None = Field(description="For a video, the second of its best moment.")


class PartReply(Reply):
    kind: str = Field(description="date, place, person, name or without.")
    text: str = Field(description="As it was typed.")
    value: str = Field(description="As it was understood.")


class QueryReply(Reply):
    shows: str = Field(description="What is left for the pictures themselves to show.")
    parts: list[PartReply]


class AttributeReply(Reply):
    concept: str
    of: str | None = Field(description="The entity that it describes, where the text says.")


class ExplanationReply(Reply):
    text: str
    english: str
    entities: list[str] = Field(description="Concept ids, like the attributes and expansions.")
    attributes: list[AttributeReply]
    expansions: list[str]
    weights: Annotated[dict[str, float], BeforeValidator(lambda weights: weights._asdict())] = Field(
        description="How much each kind of evidence counts."
    )


class ChoiceReply(Reply):
    id: str
    liked: bool


class HistoryReply(Reply):
    choices: list[ChoiceReply]


class LabelReply(Reply):
    label: str
    concept: str | None = Field(description="The same in every language, and usable as `tag`.")
    untranslated: bool = Field(description="The label is not in the language asked for.")


class FacetReply(LabelReply):
    count: int


class TagReply(LabelReply):
    confidence: float
    ancestors: list[str]


class CountsReply(Reply):
    """Values, with how many of all the matches have each."""

    places: dict[str, int]
    people: dict[str, int]
    keywords: dict[str, int]
    ratings: dict[int, int]
    years: dict[int, int]
    months: dict[str, int]
    attributes: dict[str, dict[str, int]]
    ranges: dict[str, tuple[float, float]] = Field(description="The least and greatest of each number.")


class PageReply(Reply):
    offset: int = Field(description="Where the page starts, which `around` may have changed.")
    more: bool = Field(description="Whether a page follows.")
    facets: list[FacetReply]
    total: int | None = Field(None, description="With `total`.")
    undated: int | None = Field(None, description="With `total`: how many more would match but for a date.")
    counts: CountsReply | None = Field(None, description="With `counts`.")


class SearchReply(PageReply):
    hits: list[HitReply]
    query: QueryReply = Field(description="How the texts were read.")
    understood: bool = Field(description="False for words of a language that `babelens learn` must teach.")
    explanation: ExplanationReply | None = Field(None, description="With `explain`.")


class ItemsReply(PageReply):
    items: list[ItemReply]
    cursor: str | None = Field(description="Give it as `after`. Null at the end, and in other orders.")


class SuggestionReply(Reply):
    text: str
    kind: str = Field(description="person, place, keyword, folder, or an attribute's name.")
    items: int


class SuggestionsReply(Reply):
    replaces: str = Field(description="The end of `q` that they complete.")
    suggestions: list[SuggestionReply]


class FactReply(Reply):
    kind: str
    value: str = Field(description="`taken` is only as exact as it is known: 1974, 1974-06 and so on.")
    source: str


class FileReply(Reply):
    id: str
    picture: int = Field(description="Its place in the item's `paths`.")
    path: ShownPath
    bytes: int | None = Field(description="Null for an upload, and for a file out of reach.")
    width: int | None
    height: int | None


class FactsReply(Reply):
    facts: list[FactReply]
    files: list[FileReply]


class DuplicatesReply(Reply):
    groups: list[list[FileReply]] = Field(description="The first file of each has all that the others have.")
    total: int


class SkippedFileReply(Reply):
    path: ShownPath
    reason: str


class SkippedReply(Reply):
    files: list[SkippedFileReply]


class TagsReply(Reply):
    tags: list[TagReply]


class VectorsReply(Reply):
    vectors: SkipValidation[list[list[float]]]


class SkipReply(Reply):
    id: str
    reason: str


class WriteReply(Reply):
    added: int
    updated: int
    unchanged: int
    removed: int
    embedded: int
    skipped: list[SkipReply]


class ProgressReply(Reply):
    done: int
    total: int | None


class StatusReply(Reply):
    version: str
    model: str | None
    folder: str | None
    items: int
    skipped: int
    offline: int = Field(description="Files that are out of reach, as on a drive that is unplugged.")
    revision: int = Field(description="Grows with each change to the library.")
    originals: bool = Field(description="Whether readers may have the original files.")
    signed_in: bool = Field(description="Whether this request had a session's cookie.")
    ready: bool = Field(description="The model is loaded.")
    indexing: bool
    progress: ProgressReply | None
    problem: str | None
    languages: list[str] = Field(description="Those that have tag names.")
    complete_languages: list[str] = Field(description="Those that name every tag.")
    limits: dict[str, int]


class HealthReply(Reply):
    ok: bool
