"""The register of the cases that limits.py tries."""

from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    at: int | None
    """None where the input is too costly to make."""
    past: int | None
    """None where there is no limit, and the cost alone is tried."""
    says: str
    """A pattern that the refusal must match."""
    prepare: Callable[[int], Callable[[], object]]
    """Makes an input of some size in the working folder, and gives the work to measure."""


CASES: list[Case] = []


def limit(name, at, past, says=""):
    def register(prepare):
        CASES.append(Case(name, at, past, says, prepare))
        return prepare

    return register
