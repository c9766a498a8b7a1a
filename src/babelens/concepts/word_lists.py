"""A million words of some 300 languages, each with its English. `data/README.md` gives the sources."""

import json
import lzma
import re
import sqlite3
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from babelens.concepts.vocabulary import DATA, languages, names
from babelens.lookups import LookupTable
from babelens.text import corpus
from babelens.text.normalise import normalise
from babelens.text.romanisation import loose_spelling, script, solid
from babelens.text.words import plain_words
from babelens.vectors import Array

_BUCKETS = 1 << 16
_LEVELS_A_NAT = 12
"""Log-probabilities are stored in a byte."""


class WordListEntry(NamedTuple):
    language: str
    spelling: str
    english: str
    """It may end in a sense: "crane (bird)"."""


class EverydayWords(NamedTuple):
    """The entries of one language that an unlisted form is compared with."""

    loose_spellings: list[str]
    english: list[str]


def entries(spellings: Iterable[str]) -> dict[str, list[WordListEntry]]:
    """For each normalised spelling, the entries of every language that are spelt much like it."""
    keys = {spelling: _key(spelling, loose_spelling(spelling)) for spelling in spellings}
    query = "SELECT * FROM entries WHERE key IN (SELECT value FROM json_each(?))"
    found = defaultdict(list)
    for row in _table.select(query, [json.dumps(list(keys.values()))]):
        found[row[0]].append(WordListEntry._make(row[1:]))
    return {spelling: found[key] for spelling, key in keys.items() if key in found}


def entries_of(language: str) -> list[WordListEntry]:
    """All of one of `listed_languages`."""
    query = "SELECT language, spelling, english FROM entries WHERE language = ?"
    return list(map(WordListEntry._make, _table.select(query, [language])))


@lru_cache(maxsize=64)
def everyday_words(language: str) -> EverydayWords:
    ((loose, english),) = _table.select("SELECT loose, english FROM lists WHERE language = ?", [language])
    return EverydayWords(loose.split("\n"), english.split("\n"))


@cache
def listed_languages() -> list[str]:
    return [language for (language,) in _table.select("SELECT language FROM lists ORDER BY language", [])]


def spelling_likelihoods(text: str) -> Array:
    """For each of `listed_languages`, the mean log-probability of the text's letter n-grams in its list."""
    query = "SELECT costs FROM profiles WHERE bucket IN (SELECT value FROM json_each(?))"
    rows = _table.select(query, [json.dumps(_buckets(text).tolist())])
    costs = np.frombuffer(b"".join(row for (row,) in rows), np.uint8).reshape(len(rows), -1)
    return np.asarray(costs.mean(0) / -_LEVELS_A_NAT)


def all_entries() -> dict[str, set[tuple[str, str]]]:
    """Each language's spellings with their English, read from the sources. That takes some seconds."""
    found = defaultdict(set)
    for language, english, spelling in _source_rows():
        found[language].add((spelling, english))
    return dict(sorted(found.items()))


def _source_rows() -> Iterator[list[str]]:
    for file in DATA.glob("*.tsv.xz"):
        yield from (line.split("\t") for line in lzma.decompress(file.read_bytes()).decode().splitlines())
    for file in DATA.glob("everyday/*.tsv"):
        for english, forms in (line.split("\t") for line in file.read_text("utf-8").splitlines()[1:]):
            yield from ([file.stem, english, normalise(form)] for form in forms.split("|"))
    for language in languages() - {"en"}:
        for concept, alternatives in names(language).items():
            yield from ([language, concept.lower(), normalise(name, language)] for name in alternatives)


def _key(spelling: str, loose: str) -> str:
    """In Latin letters, the short words of other scripts would all look alike."""
    return loose if len(loose) > 3 or script(spelling[0]) == "LATIN" else solid(spelling)


def _buckets(text: str) -> Array:
    """A hash of each run of one to four characters."""
    spaced = unicodedata.normalize("NFD", f" {text} ")
    codes = np.frombuffer(spaced.encode("utf-32-le"), np.uint32)
    runs = [codes * np.uint32(2654435761)]
    for length in range(1, 4):
        runs.append((runs[-1][:-1] + codes[length:]) * np.uint32(2654435761))
    return np.concatenate(runs) >> 16


def _profile(spellings: Iterable[str]) -> Array:
    counts = np.bincount(_buckets(" ".join(spellings)), minlength=_BUCKETS)
    # Every language has the same floor, or the shortest list would claim all unfamiliar text.
    costs = -np.log(counts / counts.sum() + 0.1 / _BUCKETS)
    return np.asarray(np.rint(costs * _LEVELS_A_NAT), np.uint8)


def _fill(db: sqlite3.Connection) -> None:
    uses = Counter(plain_words(" ".join(corpus.lines("queries")).lower()))
    is_everyday = cache(lambda english: all(uses[word] for word in re.sub(r" \(.*", "", english).split()))
    db.execute("CREATE TEMP TABLE unsorted (key, language, spelling, english)")
    db.execute("CREATE TABLE lists (language PRIMARY KEY, loose, english)")
    profiles = []
    for language, pairs in all_entries().items():
        spelt = [(spelling, loose_spelling(spelling), english) for spelling, english in pairs]
        rows = ((_key(spelling, loose), language, spelling, english) for spelling, loose, english in spelt)
        db.executemany("INSERT INTO unsorted VALUES (?, ?, ?, ?)", rows)
        everyday = sorted({(loose, english) for _, loose, english in spelt if is_everyday(english)})
        columns = ("\n".join(column) for column in zip(*everyday, strict=True))
        db.execute("INSERT INTO lists VALUES (?, ?, ?)", [language, *columns])
        profiles.append(_profile(sorted(spelling for spelling, _ in pairs)))
    columns_and_key = "key, language, spelling, english, PRIMARY KEY (key, language, spelling, english)"
    db.execute(f"CREATE TABLE entries ({columns_and_key}) WITHOUT ROWID")
    db.execute("INSERT INTO entries SELECT * FROM unsorted WHERE key != '' ORDER BY 1, 2, 3, 4")
    db.execute("CREATE TABLE profiles (bucket INTEGER PRIMARY KEY, costs)")
    db.executemany("INSERT INTO profiles VALUES (?, ?)", enumerate(map(bytes, np.stack(profiles, axis=1))))


def _sources() -> Iterator[Path]:
    return DATA.rglob("*.tsv*")


_table = LookupTable("word-lists-1", _sources, _fill)
