"""A frozen model's vectors of the training data: computed once, or supplied as a table."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from babelens.datasets.captions import ALIASES
from babelens.datasets.tables import read_table
from babelens.errors import BadInput
from babelens.models.checkpoints import Checkpoint
from babelens.models.memo import remembered
from babelens.models.model import Model
from babelens.text.normalise import normalise
from babelens.training.gradient.corpus import Corpus, Picture
from babelens.training.gradient.image_tower import library_vectors
from babelens.training.gradient.runtime import Runtime
from babelens.training.recipes.schema import TeacherRecipe
from babelens.vectors import Vectors, unit
from babelens.work import Progress


class Teacher(Protocol):
    key: str
    """Names all that its vectors depend on."""

    def images(self, pictures: Sequence[Picture]) -> Vectors: ...
    def texts(self, texts: Sequence[str]) -> Vectors: ...


def open_teacher(recipe: TeacherRecipe, corpus: Corpus, runtime: Runtime, progress: Progress) -> Teacher:
    if recipe.vectors:
        return Supplied(Path(recipe.vectors).expanduser(), corpus)
    checkpoint = Checkpoint(recipe.model)
    if checkpoint.settings().get("model_type") == "qwen3_vl":
        from babelens.training.gradient.qwen import QwenTeacher

        return Cached(QwenTeacher(checkpoint, runtime))
    return Cached(Searcher(Model(checkpoint.name, progress)))


class Searcher:
    """Any model that can fill a library, with its bridge and packs: it teaches what a search would find."""

    def __init__(self, model: Model) -> None:
        model.fetch()
        self._model = model
        self.key = json.dumps([vars(model.identity), model.correction, model.packs_in_use])

    def images(self, pictures: Sequence[Picture]) -> Vectors:
        return library_vectors(self._model, pictures)

    def texts(self, texts: Sequence[str]) -> Vectors:
        return self._model.text_terms(texts).vectors


class Cached:
    def __init__(self, teacher: Teacher) -> None:
        self._teacher, self.key = teacher, _digest(teacher.key)

    def images(self, pictures: Sequence[Picture]) -> Vectors:
        named = {picture.key: picture for picture in pictures}
        keys = [picture.key for picture in pictures]
        return unit(
            remembered(
                f"teacher-{self.key}", lambda some: self._teacher.images([named[k] for k in some]), keys
            )
        )

    def texts(self, texts: Sequence[str]) -> Vectors:
        named = dict(zip(keys := [_digest(text) for text in texts], texts, strict=True))
        return unit(
            remembered(
                f"teacher-{self.key}", lambda some: self._teacher.texts([named[k] for k in some]), keys
            )
        )


class Supplied:
    """A table with `vector`, and in each row either `image` or `caption`. It must cover the training data."""

    def __init__(self, file: Path, corpus: Corpus) -> None:
        self._file, self._db, digest, width = file, sqlite3.connect(""), hashlib.sha256(), None
        self._db.execute("CREATE TABLE vectors (kind TEXT, name TEXT, vector BLOB, PRIMARY KEY (kind, name))")
        aliases = {"image": ALIASES["image"], "caption": ALIASES["caption"], "vector": ("embedding",)}
        for row in read_table(file, ["vector"], aliases):
            where = f"{file}, line {row.line}"
            vector = _vector(row.cells["vector"], where)
            if len(vector) != (width := width or len(vector)):
                raise BadInput(f"{where}: {len(vector)} numbers, after rows of {width}. Use one teacher.")
            caption, image = (str(row.cells.get(name) or "") for name in ("caption", "image"))
            entry = ("caption", normalise(caption)) if caption else ("image", image)
            self._db.execute("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", [*entry, vector.tobytes()])
            digest.update(json.dumps(entry).encode() + vector.tobytes())
        self.key = digest.hexdigest()[:16]
        for example in corpus.examples(corpus.training):
            self.images([example.picture])
            self.texts([caption.text for caption in example.captions])

    def images(self, pictures: Sequence[Picture]) -> Vectors:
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
    numbers = re.findall(r"[^\s,\[\]]+", cell) if isinstance(cell, str) else cell
    try:
        vector = np.array(numbers, np.float32)
        if vector.ndim == 1 and vector.any() and np.isfinite(vector).all():
            return unit(vector)
    except (TypeError, ValueError):
        pass
    raise BadInput(f"{where}: the vector is {cell!r:.40}. Give a list of finite numbers, not all zero.")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
