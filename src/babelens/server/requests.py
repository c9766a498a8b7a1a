"""What requests may hold. The library checks what the values mean."""

from base64 import b64decode
from typing import Annotated, Any, Self, cast, get_origin

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    ValidationError,
    WithJsonSchema,
)

from babelens.indexing.entries import MAX_ID, MAX_IMAGES
from babelens.models.model import MAX_TEXT
from babelens.search.history import KEPT
from babelens.store.record.queries.filters import Filters

OPENAI_PATH = "/v1/embeddings"
MAX_PAGE = 1000
MAX_BULK = 1000
MAX_ARCHIVED = 10_000
MAX_OFFSET = 10_000
"""Of a search. Each page ranks all the hits before it."""
FACETS_FROM = 200
"""Facets count the tags of this many of the best hits, or of the newest items."""

Text = Annotated[str, Field(max_length=MAX_TEXT)]
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID)]
Lang = Annotated[str, Field(max_length=40, examples=["de"])]
Profile = Annotated[str, Field(max_length=200, pattern=r"\S", examples=["anna"])]
Terms = Annotated[list[Text], Field(max_length=64)]
Scalar = StrictBool | StrictInt | StrictFloat | str | None
Attributes = dict[str, Scalar | list[Scalar]]
Upload = Annotated[
    bytes,
    AfterValidator(lambda encoded: b64decode(encoded, validate=True)),
    WithJsonSchema({"type": "string", "contentEncoding": "base64", "description": "Never a path or a URL."}),
]

IMAGE_BODY: dict[str, Any] = {
    "requestBody": {
        "description": "The image file itself, in any supported format. Not a multipart form.",
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


class Strict(BaseModel):
    # A mistyped filter would otherwise pass everything.
    model_config = ConfigDict(extra="forbid")


class Filtering(Strict):
    """Each field goes to the library as the filter of its name, or of its `serialization_alias`."""

    since: Text | None = Field(None, description="Taken from 2024, 2024-05 or 2024-05-17 on.")
    until: Text | None = Field(None, description="Taken up to the end of this date.")
    type: Terms = Field([], serialization_alias="types", description="File types, such as jpeg or raw.")
    where: list[Text] = Field([], max_length=200, description="Such as colour=Blue or price<50.")
    tag: Terms = Field([], serialization_alias="tags", description="Concept ids or names. All must apply.")
    rating: int | None = Field(None, ge=1, le=5, description="At least so many stars.")
    place: Terms = Field([], description="Towns, regions or countries, in any language. All must apply.")
    person: Terms = Field([], description="The names of people who must all be there.")
    keyword: Terms = Field([], description="The files' own keywords. All must apply.")
    id: list[Id] = Field([], serialization_alias="ids", description="Only these items.")

    def filters(self) -> Filters:
        given = self.model_dump(include=set(Filtering.model_fields), by_alias=True, exclude_defaults=True)
        return cast(Filters, given)


class Slice(Strict):
    limit: int = Field(20, ge=1, le=MAX_PAGE)
    offset: int = Field(0, ge=0, le=1_000_000)


class Listing(Filtering, Slice):
    facets: int = Field(0, ge=0, le=100, description="How many of the commonest tags to list.")
    tag_lang: Lang = Field("en", description="The language of the facets.")
    sort: Text | None = Field(None, description="relevance, newest, oldest, an attribute, or -attribute.")
    around: list[Id] = Field(
        [], max_length=20, description="If the page has none of these items, move it to the first one found."
    )
    total: bool = Field(False, description="Count all the matches, and those left out for having no date.")
    counts: int = Field(0, ge=0, le=100, description="How many places, people and so on to count, of each.")

    @classmethod
    def read(cls, request: Request) -> Self:
        """FastAPI inspects every field anew for each request, which takes as long as listing a page does."""
        query = request.query_params
        given: dict[str, object] = dict(query)
        for name in given.keys() & cls.model_fields:
            if get_origin(cls.model_fields[name].annotation) is list:
                given[name] = query.getlist(name)
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = [fault | {"loc": ("query", *fault["loc"])} for fault in error.errors()]
            raise RequestValidationError(faults) from None

    @classmethod
    def spec(cls) -> dict[str, Any]:
        """What OpenAPI says of a route that calls `read`."""
        parameters = [
            {"name": name, "in": "query", "description": schema.get("description"), "schema": schema}
            for name, schema in cls.model_json_schema()["properties"].items()
        ]
        return {"parameters": parameters}


class Browsing(Listing):
    after: Text | None = Field(None, description="The `cursor` of the page before.")


class Search(Listing):
    q: Text = Field("", description="What the picture shows, in any language.", examples=["a dog"])
    also: Terms = Field([], description="Further texts. TERM^0.5 weights this and the next three.")
    without: Terms = Field([], description="What the picture should not show.")
    like: Terms = Field([], description="Ids of items that it should resemble.")
    unlike: Terms = Field([], description="Ids of items that it should not resemble.")
    lang: Lang | None = Field(None, description="A hint at the language of the texts.")
    offset: int = Field(0, ge=0, le=MAX_OFFSET)
    cutoff: bool = Field(True, description="Leave out what is not relevant.")
    fold: bool = Field(False, description="List near-copies on the best of them.")
    precise: bool = Field(False, description="Rescore the best hits. The first time takes seconds.")
    explain: bool = Field(False, description="Search precisely, and tell how the texts were read.")
    profile: Profile | None = Field(None, description="Reorder by this profile's history.")


class Vector(Strict):
    vector: list[float] = Field(max_length=8192, description="As from /api/embeddings/image.")


class Suggesting(Filtering):
    q: Text = Field(description="What has been typed so far.")
    limit: int = Field(8, ge=1, le=100)


class ProfileName(Strict):
    profile: Profile


class Choices(Strict):
    like: list[Id] = Field([], max_length=KEPT, description="Ids of items that were chosen.")
    unlike: list[Id] = Field([], max_length=KEPT, description="Ids of items that were turned down.")
    forget: list[Id] = Field([], max_length=KEPT, description="Ids of choices to take back.")


class Tagging(Strict):
    label: list[Text] = Field([], max_length=100, description="Your own labels, in place of the built-in.")
    lang: Lang = "en"
    top: int | None = Field(None, ge=1, le=100, description="The best so many, whatever their confidence.")


class ItemTagging(Tagging):
    id: Id
    precise: bool = Field(False, description="Also look at its regions, which finds more small things.")


class Texts(Strict):
    texts: list[Text] = Field(min_length=1, max_length=32)
    lang: Lang | None = None


class Change(Strict):
    attributes: Attributes


class NewItem(Strict):
    images: list[Upload] = Field(max_length=MAX_IMAGES, description="Empty for an item with no picture.")
    attributes: Attributes = {}


class NamedItem(NewItem):
    id: Id


class NamedChange(Change):
    id: Id


class NewItems(Strict):
    items: list[NamedItem] = Field(max_length=MAX_BULK)


class Changes(Strict):
    items: list[NamedChange] = Field(max_length=MAX_BULK)


class Deletions(Strict):
    ids: list[Id] = Field(max_length=MAX_BULK)
