"""Reordering by what a profile has chosen."""

import sqlite3
from contextlib import closing

import pytest

from babelens.errors import BadInput, LibraryError
from babelens.search import history


def scores(library, **options):
    return {hit.id: hit.score for hit in library.search("dog", cutoff=False, **options)}


def test_searches_record_nothing(library, photos, home):
    library.index(photos)
    first, *_ = scores(library)
    library.search(like=first, precise=True, profile="anna")
    assert scores(library, profile="anna") == scores(library)
    assert not (home / "history").exists()


def test_choices_move_only_their_own_profile_and_can_be_erased(library, photos, home):
    library.index(photos)
    plain = scores(library)
    first, *_, last = plain
    library.history("../anna").record({last: True, first: False})
    assert library.history("../anna").choices() == {last: True, first: False}
    hits = library.search("dog", cutoff=False, profile="../anna")
    hers = {hit.id: hit.score for hit in hits}
    assert hers[last] > plain[last]
    assert hers[first] < plain[first]
    assert list(hers.values()) == sorted(hers.values(), reverse=True)
    assert {hit.relevance for hit in hits} == {hit.relevance for hit in library.search("dog", cutoff=False)}
    assert scores(library, profile="ben") == plain
    library.history("../anna").erase()
    assert scores(library, profile="../anna") == plain
    assert not [file for file in home.rglob("*") if file.is_file()]


def test_only_the_latest_choices_are_kept(library, monkeypatch):
    monkeypatch.setattr(history, "KEPT", 2)
    for id in "abca":
        library.history("anna").record({id: True})
    assert list(library.history("anna").choices()) == ["a", "c"]


def test_format_1_opens_and_a_newer_one_is_refused(library, home):
    library.history("anna").record({"x": True})
    (file,) = home.rglob("*.sqlite")
    file.unlink()
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.executescript(
            """CREATE TABLE choices (id INTEGER PRIMARY KEY AUTOINCREMENT, item TEXT UNIQUE, sign INTEGER);
               INSERT INTO choices VALUES (1, 'old', -1); PRAGMA user_version = 1"""
        )
        assert library.history("anna").choices() == {"old": False}
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(LibraryError, match="newer"):
        library.history("anna").choices()


def test_a_blank_name_is_refused(library):
    with pytest.raises(BadInput, match="profile"):
        library.search("dog", profile=" ")


def test_the_command_records_and_erases(babelens, library, photos):
    library.index(photos)
    first, *_ = scores(library)
    common = ("history", "anna", "--json", "--library", library.path)
    assert babelens(*common, "--unlike", first).records == [{"id": first, "liked": False}]
    assert babelens(*common, "--erase").records == []
