"""An S3 server on loopback, and the settings that keep every client to it."""

import logging
import os
import threading
from contextlib import contextmanager
from uuid import uuid4

import pytest

SECRET = "not-a-real-secret"


class Server:
    def __init__(self):
        from moto.moto_server.werkzeug_app import create_backend_app
        from werkzeug.serving import make_server

        self._app = create_backend_app("s3")
        self.http = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.downloads = []
        self.refusal = None
        """An S3 error's code, as the answer to every request that `refuses` picks."""
        self.refuses = lambda request: True

    def _answer(self, request, respond):
        if self.refusal and self.refuses(request):
            respond("403 Forbidden", [])
            error = f"<Error><Code>{self.refusal}</Code><Message>{SECRET}</Message></Error>"
            return [] if request["REQUEST_METHOD"] == "HEAD" else [error.encode()]
        if request["REQUEST_METHOD"] == "GET" and not request["QUERY_STRING"]:
            self.downloads.append(request["PATH_INFO"].rpartition("/")[2])
        return self._app(request, respond)

    def upload(self, folder):
        """Copies the folder to a new bucket, and gives its URL."""
        self.files.mkdir(bucket := uuid4().hex)
        for file in folder.rglob("*"):
            if file.is_file():
                self.files.pipe(f"{bucket}/{file.relative_to(folder.parent).as_posix()}", file.read_bytes())
        self.downloads.clear()
        return f"s3://{bucket}/{folder.name}"

    @property
    def files(self):
        import s3fs

        return s3fs.S3FileSystem(use_listings_cache=False)


@contextmanager
def serving():
    pytest.importorskip("moto")
    s3fs = pytest.importorskip("s3fs")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        server = Server()
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.http.port}")
        threading.Thread(target=server.http.serve_forever, args=[0.01], daemon=True).start()
        s3fs.S3FileSystem.clear_instance_cache()
        try:
            yield server
        finally:
            server.http.shutdown()
            s3fs.S3FileSystem.clear_instance_cache()
