"""Vectors of fixed, public text, kept in the cache so that each is computed once."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np

from babelens.machine import cache
from babelens.vectors import Vectors
from babelens.work import Progress, batched, quiet


def remembered(
    key: str, embed: Callable[[Sequence[str]], Vectors], texts: Sequence[str], progress: Progress = quiet
) -> Vectors:
    """`embed(texts)`, where `key` names all that the result depends on. An interrupted run resumes."""
    file = cache() / "vectors" / f"{key}.sqlite"
    file.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(file, timeout=60)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS vectors (text TEXT PRIMARY KEY, vector BLOB)")

        def stored(text: str) -> list[tuple[bytes]]:
            return db.execute("SELECT vector FROM vectors WHERE text = ?", [text]).fetchall()

        missing = [text for text in dict.fromkeys(texts) if not stored(text)]
        done = 0
        for batch in batched(missing, 256):
            rows = [
                (text, row.astype("<f2").tobytes()) for text, row in zip(batch, embed(batch), strict=True)
            ]
            with db:
                db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
            progress("Embedding text", done := done + len(batch), len(missing))
        data = b"".join(stored(text)[0][0] for text in texts)
    return np.frombuffer(data, "<f2").reshape(len(texts), -1).astype(np.float32)
