"""What replies hold. These only describe them, for OpenAPI."""

from pydantic import BaseModel, Field

from babelens.server.schemas import Attributes


class Problem(BaseModel):
    error: str


class Item(BaseModel):
    id: str
    path: str = Field(description="Absolute only where every reader is on the server's machine.")
    paths: list[str]
    attributes: Attributes
    taken: str | None = Field(description="The camera's local time, in ISO 8601.")
    offline: bool


class Box(BaseModel):
    """In shares of the upright picture's width and height."""

    left: float
    top: float
    right: float
    bottom: float


class Hit(Item):
    score: float = Field(description="What hits are ordered by.")
    relevance: float = Field(description="From 0 to 1.")
    copies: list[Item]
    region: Box | None = Field(description="The part of the picture that matched better than the whole.")
    why: dict[str, float] = Field(description="After a second look, the parts that `score` is the sum of.")


class Attribute(BaseModel):
    concept: str
    of: str | None = Field(description="The entity that it describes, where the text says.")


class Understanding(BaseModel):
    text: str
    english: str
    entities: list[str] = Field(description="Concept ids, like the attributes and expansions.")
    attributes: list[Attribute]
    expansions: list[str]
    weights: dict[str, float] = Field(description="How much each kind of evidence counts.")


class Choice(BaseModel):
    id: str
    liked: bool


class History(BaseModel):
    choices: list[Choice]


class Label(BaseModel):
    label: str
    concept: str | None = Field(description="The same in every language, and usable as `tag`.")
    untranslated: bool = Field(description="The label is not in the language asked for.")


class Facet(Label):
    count: int


class Tag(Label):
    confidence: float
    ancestors: list[str]


class Hits(BaseModel):
    hits: list[Hit]
    facets: list[Facet]
    explanation: Understanding | None = Field(None, description="With `explain`.")


class Items(BaseModel):
    items: list[Item]
    facets: list[Facet]


class Tags(BaseModel):
    tags: list[Tag]


class Embeddings(BaseModel):
    vectors: list[list[float]]


class Skip(BaseModel):
    id: str
    reason: str


class Report(BaseModel):
    added: int
    updated: int
    unchanged: int
    removed: int
    embedded: int
    skipped: list[Skip]


class Steps(BaseModel):
    done: int
    total: int | None


class Status(BaseModel):
    version: str
    model: str | None
    folder: str | None
    items: int
    skipped: int
    ready: bool = Field(description="The model is loaded.")
    indexing: bool
    progress: Steps | None
    problem: str | None
    languages: list[str] = Field(description="Those that have tag names.")
    complete_languages: list[str] = Field(description="Those that name every tag.")
    limits: dict[str, int]


class Health(BaseModel):
    ok: bool
