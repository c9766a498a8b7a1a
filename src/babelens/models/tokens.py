"""Token tables and vocabularies, read from disk as needed: loaded whole they take seconds and gigabytes."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from babelens.vectors import Array

_LONGEST_WORD = 100


def write_token_table(file: Path, pieces: Iterable[Array]) -> None:
    with file.open("wb") as table:
        for piece in pieces:
            table.write(piece.astype("<f2").data)


def read_tokens(file: Path, width: int, ids: Sequence[int]) -> Array:
    """Read rather than mapped: mapped pages stay, so a server's memory would grow with each new word."""
    rows = {}
    with file.open("rb", buffering=0) as table:
        for token in set(ids):
            table.seek(2 * width * token)
            rows[token] = table.read(2 * width)
    return np.frombuffer(b"".join(map(rows.__getitem__, ids)), "<f2").reshape(-1, width).astype(np.float32)


def write_vocabulary(file: Path, pieces: Iterable[str]) -> None:
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("CREATE TABLE pieces (id INTEGER, piece TEXT PRIMARY KEY) WITHOUT ROWID")
        db.executemany("INSERT OR REPLACE INTO pieces VALUES (?, ?)", enumerate(pieces))


def word_pieces(file: Path, text: str) -> list[int]:
    """BERT's cased tokenisation: the longest known piece first, between the start and end markers."""
    from tokenizers.normalizers import BertNormalizer
    from tokenizers.pre_tokenizers import BertPreTokenizer

    spaced = BertNormalizer(lowercase=False, strip_accents=False).normalize_str(text)
    words = [word for word, _ in BertPreTokenizer().pre_tokenize_str(spaced)]
    with closing(sqlite3.connect(f"{file.absolute().as_uri()}?immutable=1", uri=True)) as db:

        def split(word: str, mark: str = "") -> list[int] | None:
            for end in range(len(word), 0, -1):
                if row := db.execute("SELECT id FROM pieces WHERE piece = ?", [mark + word[:end]]).fetchone():
                    rest = split(word[end:], "##") if word[end:] else []
                    return None if rest is None else [row[0], *rest]
            return None

        pieces = (len(word) <= _LONGEST_WORD and split(word) for word in ["[CLS]", *words, "[SEP]"])
        return [token for found in pieces for token in found or split("[UNK]") or ()]
