"""A teacher's vectors, from a table that the user made."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from babelens.datasets.layouts.captions import ALIASES
from babelens.datasets.tables import read_table
from babelens.errors import BadInput
from babelens.text.normalise import normalise
from babelens.training.gradient.data.corpus import Corpus, TrainingImage
from babelens.vectors import Vectors, unit


class SuppliedTeacher:
    """A table with `vector`, and in each row either `image` or `caption`. It must cover the training data."""

    def __init__(self, file: Path, corpus: Corpus) -> None:
        self._file, self._db = file, sqlite3.connect("")
        digest, width = hashlib.sha256(), None
        self._db.execute("CREATE TABLE vectors (kind TEXT, name TEXT, vector BLOB, PRIMARY KEY (kind, name))")
        aliases = {"image": ALIASES["image"], "caption": ALIASES["caption"], "vector": ("embedding",)}
        for row in read_table(file, ["vector"], aliases):
            where = f"{file}, line {row.line}"
            vector = _vector(row.cells["vector"], where)
            width = width or len(vector)
            if len(vector) != width:
                raise BadInput(f"{where}: {len(vector)} numbers, after rows of {width}. Use one teacher.")
            caption, image = row.text("caption"), row.text("image")
            entry = ("caption", normalise(caption)) if caption else ("image", image)
            self._db.execute("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", [*entry, vector.tobytes()])
            # A corpus knows each caption's language, and Turkish lower-cases "I" in its own way.
            for form in {normalise(caption, "tr"), normalise(caption, "en")} - {entry[1], ""}:
                self._db.execute(
                    "INSERT OR IGNORE INTO vectors VALUES ('caption', ?, ?)", [form, vector.tobytes()]
                )
            digest.update(json.dumps(entry).encode() + vector.tobytes())
        self.key = digest.hexdigest()[:16]
        for example in corpus.examples(corpus.training):
            self.images([example.picture])
            self.texts([caption.text for caption in example.captions])

    def images(self, pictures: Sequence[TrainingImage]) -> Vectors:
        images = (picture.image for picture in pictures)
        return np.stack([self._find("image", i.name, f"images/{i.name}", str(i.path)) for i in images])

    def texts(self, texts: Sequence[str]) -> Vectors:
        return np.stack([self._find("caption", text) for text in texts])

    def _find(self, kind: str, *names: str) -> Vectors:
        for name in names:
            for (vector,) in self._db.execute(
                "SELECT vector FROM vectors WHERE (kind, name) = (?, ?)", [kind, name]
            ):
                return np.frombuffer(vector, np.float32)
        raise BadInput(f"{self._file} has no vector for the {kind} {names[0]!r}. Add a row for it.")


def _vector(cell: object, where: str) -> Vectors:
    if isinstance(cell, str) and re.search(r"\d,\d", cell) and re.search(r"\d;?\s+-?\d", cell):
        raise BadInput(f"{where}: the vector {cell!r:.40} has decimal commas. Write points.")
    numbers = re.findall(r"[^\s,\[\]]+", cell) if isinstance(cell, str) else cell
    try:
        vector = np.array(numbers, np.float32)
        if vector.ndim == 1 and vector.any() and np.isfinite(vector).all():
            return unit(vector)
    except (TypeError, ValueError):
        pass
    raise BadInput(f"{where}: the vector is {cell!r:.40}. Give a list of finite numbers, not all zero.")
