"""Small pools of captioned pictures, and a stand-in for a translation service."""

import csv
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
from PIL import Image

from babelens.text import corpus


def scene(seed, size=(320, 240)):
    """Like a photo in having structure at every scale."""
    chance = np.random.default_rng(seed)
    layers = (
        np.asarray(Image.fromarray(chance.integers(0, 256, (side, side, 3), np.uint8)).resize(size)) * weight
        for side, weight in [(3, 0.55), (9, 0.3), (40, 0.15)]
    )
    return Image.fromarray(sum(layers).astype(np.uint8))


def sentence(lang, number):
    return sorted(corpus.lines(f"sentences/{lang}"), key=len, reverse=True)[number]


def write_pool(folder, rows, header=("image", "caption")):
    """A name such as 7.jpg gets that scene, unless the file is there."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for name, *_ in rows:
        if (path := folder / "images" / name).stem.isdecimal() and not path.exists():
            scene(int(path.stem)).save(path)
    with (folder / "captions.tsv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([header, *rows])
    return folder


def written(folder):
    with (folder / "captions.tsv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@contextmanager
def chat_server(answer):
    """`answer(task, text)` gives the reply's content, or a status. Yields the address and the requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(body | {"path": self.path, "key": self.headers["Authorization"]})
            content = answer(*(message["content"] for message in body["messages"]))
            failed = isinstance(content, int)
            reply = (
                {"error": requests[-1]["key"]} if failed else {"choices": [{"message": {"content": content}}]}
            )
            self.send_response(content if failed else 200)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()


def numbering(task, text):
    """Two translations of each caption, which show the language that was asked for."""
    target = task.split("'")[1]
    return json.dumps(
        [[f"{target} one {caption}", f"{target} two {caption}"] for caption in json.loads(text)]
    )
