import json
from base64 import b64encode

import httpx2
import numpy as np
import openai
import pytest
from fastapi import Request

from babelens.server.failures import explain_crash


def client_of(server, key="none"):
    direct = httpx2.Client(trust_env=False)
    return openai.OpenAI(base_url=f"{server.base_url}v1", api_key=key, max_retries=0, http_client=direct)


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float", "user": "anna"}])
def test_the_official_client_gets_the_librarys_vectors_in_order(server, options):
    texts, image = [f"Hund {number}" for number in range(40)], (server.photos / "0.png").read_bytes()
    inputs = [texts[0], f"data:image/png;base64,{b64encode(image).decode()}", *texts[1:]]
    reply = client_of(server).embeddings.create(model="any", input=inputs, **options)
    expected = np.insert(server.library.embed(texts), 1, server.library.embed(images=image), axis=0)
    np.testing.assert_allclose([entry.embedding for entry in reply.data], expected, atol=1e-2)
    assert [entry.index for entry in reply.data] == list(range(41))
    assert (reply.model, reply.usage.total_tokens) == ("any", 81)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input": [[1, 2, 3]]}, "not token ids"),
        ({"input": ""}, "empty"),
        ({"input": []}, "at least 1"),
        ({"input": "dog", "dimensions": 3}, "cannot be cut"),
        ({"input": "data:image/png;base64,a"}, "base64"),
        ({"input": "data:image/png;base64,AAAA"}, "not an image"),
    ],
)
def test_mistakes_are_named(server, options, message):
    with pytest.raises(openai.APIStatusError, match=message) as raised:
        client_of(server).embeddings.create(model="any", **options)
    assert raised.value.status_code in (400, 422)


def test_the_api_key_is_the_read_token(serve):
    server = serve(BABELENS_READ_TOKEN="the-read-token")
    assert len(client_of(server, "the-read-token").embeddings.create(model="any", input="dog").data) == 1
    with pytest.raises(openai.AuthenticationError, match="needs a token"):
        client_of(server, "another").embeddings.create(model="any", input="dog")


def test_a_crash_is_told_in_the_same_form(awaited):
    request = Request({"type": "http", "path": "/v1/embeddings"})
    reply = awaited(explain_crash(request, RuntimeError()))
    assert json.loads(reply.body)["error"]["type"] == "server_error"
