"""What a frozen model gives for an input, kept in the cache so that it is computed once."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from babelens.errors import ModelError
from babelens.machine import cache
from babelens.vectors import Array, Vectors
from babelens.work import Progress, batched, quiet


def remembered(
    key: str, embed: Callable[[Sequence[str]], Vectors], texts: Sequence[str], progress: Progress = quiet
) -> Vectors:
    """`embed(texts)`, where `key` names all that the result depends on. An interrupted run resumes."""
    return np.array(recalled(key, embed, texts, progress), np.float32)


def recalled(
    key: str,
    embed: Callable[[Sequence[str]], Iterable[Array]],
    texts: Sequence[str],
    progress: Progress = quiet,
) -> list[Array]:
    """The same for results of any size. Each comes back flat, in float16."""
    with _opened(cache() / "vectors" / f"{key}.sqlite") as db:
        query = "SELECT text, vector FROM vectors WHERE text = ?"
        distinct = dict.fromkeys(texts)
        found = dict(row for text in distinct for row in db.execute(query, [text]))
        missing = [text for text in distinct if text not in found]
        done = 0
        for batch in batched(missing, 256):
            rows = [
                (text, row.astype("<f2").tobytes()) for text, row in zip(batch, embed(batch), strict=True)
            ]
            with db:
                db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
            found.update(rows)
            progress("Embedding text", done := done + len(batch), len(missing))
    return [np.frombuffer(found[text], "<f2") for text in texts]


@contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(file, timeout=60)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS vectors (text TEXT PRIMARY KEY, vector BLOB)")
            yield db
    except sqlite3.DatabaseError as error:
        raise ModelError(f"Cannot use the cache {file}: {error}. Free some space, or delete it.") from error
