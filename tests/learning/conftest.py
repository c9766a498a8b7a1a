import random
import re

import pytest

from babelens.text import corpus


def cipher(text):
    """An invented language: each English word has one seeded stand-in."""

    def word(match):
        chance = random.Random(match[0])
        return "".join(chance.choice("kqxzvw") + chance.choice("aiu") for _ in range(3))

    return re.sub("[a-z]+", word, text.lower())


@pytest.fixture(scope="session", name="cipher")
def cipher_fixture():
    return cipher


@pytest.fixture(scope="session")
def sentences():
    """Few enough to learn quickly, so they are about a few subjects."""
    subjects = r"\b(cat|coffee|horse|dog|beach|snow|car|bicycle|baby|boat|cake|train)\b"
    chosen = [line for line in corpus.lines("queries") if re.search(subjects, line)]
    return [(line, cipher(line)) for line in dict.fromkeys(chosen)]


@pytest.fixture
def table(tmp_path):
    def write(header, rows, name="pairs.tsv"):
        (tmp_path / name).write_text(
            "".join("\t".join(row) + "\n" for row in [header.split(), *rows]), "utf-8"
        )
        return tmp_path / name

    return write
