"""OpenAI's embeddings API, so that its clients work once they are given this server's address."""

from base64 import b64decode, b64encode
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, field_validator

from babelens.errors import BadInput
from babelens.library import Library
from babelens.server.middleware.limits import within_pixels
from babelens.server.replies import OpenAiErrorReply, Reply
from babelens.server.requests import OPENAI_PATH, Lang
from babelens.server.site import Served
from babelens.vectors import Vectors
from babelens.work import batched

MAX_INPUTS = 2048
_TEXTS_A_JOB = 32
"""Other requests get their turn between the jobs of a long one."""
_IMAGE = "data:image/"

router = APIRouter(tags=["pictures"])


class EmbeddingsRequest(BaseModel):
    """Fields that mean nothing here, such as `user`, are passed over."""

    input: Annotated[list[str], Field(min_length=1, max_length=MAX_INPUTS)] | str = Field(
        description="Texts in any language, and images as base64 `data:image/` URLs."
    )
    model: str = Field("babelens", max_length=200, description="Any name. The server has one model.")
    encoding_format: Literal["float", "base64"] | None = "float"
    dimensions: int | None = Field(None, description="Only the model's own number.")
    lang: Lang | None = Field(None, description="A hint at the language of the texts.")

    @field_validator("input", mode="before")
    @classmethod
    def _refuse_tokens(cls, given: Any) -> Any:
        if isinstance(given, list) and given and isinstance(given[0], int | list):
            raise ValueError("send texts, not token ids. In LangChain, set check_embedding_ctx_length=False")
        return given


class EmbeddingReply(Reply):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str = Field(description="In base64, little-endian float32.")


class UsageReply(Reply):
    """Words stand in for tokens, and an image counts as one."""

    prompt_tokens: int
    total_tokens: int


class EmbeddingsReply(Reply):
    object: Literal["list"]
    data: list[EmbeddingReply]
    model: str
    usage: UsageReply


@router.post(
    OPENAI_PATH,
    response_model=EmbeddingsReply,
    responses={"4XX": {"model": OpenAiErrorReply}, 503: {"model": OpenAiErrorReply}},
)
async def embed_as_openai(site: Served, asked: EmbeddingsRequest, request: Request) -> Response:
    """A unit vector for each text or image, in the form of OpenAI's API."""
    inputs = [asked.input] if isinstance(asked.input, str) else asked.input
    images = [[row] for row, entry in enumerate(inputs) if entry.startswith(_IMAGE)]
    texts = [row for row, entry in enumerate(inputs) if not entry.startswith(_IMAGE)]
    # A batch takes as long as an image, so it keeps out of the searches' pool.
    pool = site.pools.texts if len(inputs) == len(texts) == 1 else site.pools.images
    vectors: dict[int, Vectors] = {}
    for rows in [*batched(texts, _TEXTS_A_JOB), *images]:
        job = partial(_embed, site.library, [inputs[row] for row in rows], asked)
        vectors.update(zip(rows, await pool.run(job, request), strict=True))
    return await pool.run(partial(_reply, inputs, vectors, asked))


def _embed(library: Library, inputs: list[str], asked: EmbeddingsRequest) -> Vectors:
    if asked.dimensions not in (None, own := library.model.identity.dimensions):
        raise BadInput(f"This model's vectors have {own} numbers, and cannot be cut. Leave `dimensions` out.")
    if not inputs[0].startswith(_IMAGE):
        return library.embed(inputs, lang=asked.lang)
    try:
        image = b64decode(inputs[0].partition(";base64,")[2])
    except ValueError:
        raise BadInput("An image's URL is not valid base64. Send it as data:image/jpeg;base64,…") from None
    return library.embed(images=within_pixels(image))


def _reply(inputs: list[str], vectors: dict[int, Vectors], asked: EmbeddingsRequest) -> Response:
    def encoded(vector: Vectors) -> object:
        packed = asked.encoding_format == "base64"
        return b64encode(vector.astype("<f4").tobytes()).decode() if packed else vector.tolist()

    data = [
        {"object": "embedding", "index": row, "embedding": encoded(vectors[row])} for row in sorted(vectors)
    ]
    words = sum(len(entry.split()) for entry in inputs)
    usage = {"prompt_tokens": words, "total_tokens": words}
    return EmbeddingsReply.response({"object": "list", "data": data, "model": asked.model, "usage": usage})
