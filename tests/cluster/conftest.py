import socket

import pytest
import s3


@pytest.fixture(scope="module")
def store():
    with s3.serving() as server:
        yield server


@pytest.fixture
def closed_port():
    """Bound but not listening, so that nothing else can be there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
