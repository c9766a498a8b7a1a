"""Giving a column of text cells its type."""

import re
from collections.abc import Sequence
from typing import Any

from babelens.errors import BadInput

_SPACES = " \u00a0\u202f'\u2019"
_NUMERALS = {
    mark: re.compile(
        rf"[-+]?(0|[1-9][0-9]{{0,14}}|[1-9][0-9]{{0,2}}([{other}{_SPACES}][0-9]{{3}}){{1,4}}|(?=\.))"
        rf"([{mark}][0-9]+)?([eE][-+][0-9]{{1,2}})?"
    )
    for mark, other in (".,", ",.")
}
_NO_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "-"}


def typed(name: str, cells: Sequence[tuple[int, str]], decimal: str | None = None) -> list[Any]:
    """Booleans or numbers if every cell is one, else text. Cells come with their lines; empty ones are None.

    A leading zero or more than 15 digits marks a code, which stays text.
    """
    filled = [(line, text) for line, text in cells if text and text.lower() not in _NO_NUMBER]
    if filled and all(text.lower() in ("true", "false") for _, text in filled):
        return [{"true": True, "false": False}.get(text.lower()) for _, text in cells]
    readings = {text: {mark: _number(text, mark) for mark in ".,"} for _, text in filled}
    if not filled or any(reading == {".": None, ",": None} for reading in readings.values()):
        return [text or None for _, text in cells]
    marks = [decimal] if decimal else [".", ","]
    for line, text in filled:
        if not (marks := [mark for mark in marks if readings[text][mark] is not None]):
            raise BadInput(
                f"line {line}: {name} is {text!r}, with another decimal mark than expected. "
                "Write the column's numbers all one way."
            )
    for line, text in filled:
        if len({readings[text][mark] for mark in marks}) > 1:
            raise BadInput(
                f"line {line}: {name} is {text!r}, which may be {readings[text]['.']} or "
                f"{readings[text][',']}. Name the decimal mark with --decimal . or --decimal ,"
            )
    return [readings[text][marks[0]] if text in readings else None for _, text in cells]


def _number(text: str, mark: str) -> float | None:
    text = text.replace("\u2212", "-")
    if not _NUMERALS[mark].fullmatch(text):
        return None
    plain = re.sub(rf"[^-+0-9eE{mark}]", "", text).replace(",", ".")
    return int(plain) if plain.lstrip("-+").isdecimal() else float(plain)
