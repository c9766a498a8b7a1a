"""Conditions on attributes: reading them from mappings or strings, and turning them into SQL."""

import difflib
import glob
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from babelens.errors import BadInput, TooLarge
from babelens.store.record.catalogue.attributes import (
    AFTER_TEXT,
    DATE,
    MATCHED,
    NUMBER,
    NUMERAL,
    TEXT,
    UNCLEAR_DATE,
    attribute_names,
    check,
    listed,
    periods,
    term,
)
from babelens.store.record.catalogue.conversion import is_code
from babelens.store.record.database import Clause, Connection, first
from babelens.store.record.engines.connection import marks
from babelens.text.cells import fold_name

Where = Mapping[str, Any] | str | Iterable[str] | None

MAX_CONDITIONS = 50
MAX_ALTERNATIVES = 200

_SIGNS = {"eq": "=", "ne": "!=", "lt": "<", "lte": "<=", "gt": ">", "gte": ">=", "contains": "~"}
_WRITTEN = re.compile(r"([^<>=]+?)\s*(<=|>=|!=|==?|<|>|~=?)(.*)", re.DOTALL)
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,14})?(\.[0-9]+|(?<=[0-9]))([eE][-+]?[0-9]{1,2})?")


@dataclass(frozen=True)
class Condition:
    name: str
    sign: str
    values: tuple[Any, ...]
    """Any one of them will do. A range has one."""
    types: tuple[type, ...]
    """Those of the values. Searches keep what an equal filter passed, and to Python, True equals 1."""

    def where(self, db: Connection, few: bool, scope: Clause | None = None) -> Clause:
        """With `few`, the SQL looks at each row's own values instead of listing all matches.

        Errors tell nothing of the items outside `scope`, which a server's readers may not know of.
        """
        attribute = _AttributeTests.named(db, self.name, scope)
        wants_null = False
        if self.sign in ("=", "!="):
            tests = [test for value in self.values for test in attribute.equals(value)]
            wants_null = any(None in _forms(value) for value in self.values)
        elif self.sign == "~":
            tests = [attribute.contains(value) for value in self.values]
        else:
            tests = attribute.compares(self.sign, self.values[0])
        # Only in SQLite does `NOT item IN (SELECT ...)` stay fast however many rows the subquery has.
        few = few or db.variant(sqlite=False, postgres=self.sign == "!=" or wants_null)
        own = " AND item = images.item" if few else ""
        select = f"SELECT item FROM attribute_values WHERE name = ?{own} AND "
        union = " UNION ALL ".join(select + test for test, _ in tests)
        sql = f"EXISTS ({union})" if few else f"item IN ({union})"
        parameters = [value for _, values in tests for value in (attribute.name, *values)]
        if wants_null:  # An item that lacks the attribute counts as null.
            sql += " OR NOT EXISTS (SELECT 1 FROM attribute_values WHERE item = images.item AND name = ?)"
            parameters.append(attribute.name)
        return f"NOT ({sql})" if self.sign == "!=" else sql, parameters


@dataclass(frozen=True)
class _AttributeTests:
    """Makes tests on one attribute's rows of `attribute_values`. A row that passes any of them matches."""

    db: Connection
    name: str
    scope: Clause | None

    @classmethod
    def named(cls, db: Connection, name: str, scope: Clause | None) -> "_AttributeTests":
        """The attribute that has this name, apart from case and spacing."""
        if cls(db, name, scope).has():
            return cls(db, name, scope)
        names = {fold_name(known): known for known in attribute_names(db) if cls(db, known, scope).has()}
        if fold_name(name) in names:
            return cls(db, names[fold_name(name)], scope)
        near = difflib.get_close_matches(fold_name(name), names, cutoff=0.5) or list(names)[:20]
        advice = f"Try {', '.join(names[each] for each in near)}." if near else "Load a catalogue first."
        raise BadInput(f"No item has the attribute {name!r:.60}. {advice}")

    def has(self, *terms: str) -> bool:
        """Whether an item in the scope has the attribute, with one of these terms if any are given."""
        test = f"name = ? AND term IN ({marks(terms)})" if terms else "name = ?"
        parameters: list[object] = [self.name, *terms]
        if self.scope:
            test += (
                f" AND EXISTS (SELECT 1 FROM images WHERE item = attribute_values.item AND ({self.scope[0]}))"
            )
            parameters += self.scope[1]
        return bool(first(self.db, f"SELECT 1 FROM attribute_values WHERE {test} LIMIT 1", parameters))

    def equals(self, value: object) -> list[Clause]:
        forms = [value] if isinstance(value, str) and is_code(self.name, value) else _forms(value)
        found = _periods(value)
        if len(found) == 1 and self.has(DATE):
            # One test, since SQLite takes at most 500 in a union.
            period = "((term = ? AND number BETWEEN ? AND ?) OR (term = ? AND number = ?))"
            return [(period, [DATE, *found[0], *term(value)])]
        return [("term = ? AND number = ?", list(term(form))) for form in forms]

    def compares(self, sign: str, bound: object) -> list[Clause]:
        number = _number(bound)
        found = _periods(bound)
        if found and (number is None or (self.has(DATE, UNCLEAR_DATE) and not self.has(NUMBER))):
            if self.has(UNCLEAR_DATE):
                raise BadInput(
                    f"Some items have a date such as 5/6/2024 as {self.name}, which may be in May or June. "
                    "Load their table again, or write the dates as 2024-05-06."
                )
            if not self.has(DATE):
                raise BadInput(f"No item has a date as {self.name}. Store it in the style of 2024-05-17.")
            start, end = found[0]
            return [(f"term = ? AND number {sign} ?", [DATE, start if sign in ("<", ">=") else end])]
        if not self.has(NUMBER, NUMERAL):
            raise BadInput(f"No item has a number as {self.name}. Store it without a unit.")
        return [(f"term = ? AND number {sign} ?", [kind, number]) for kind in (NUMBER, NUMERAL)]

    def contains(self, text: str) -> Clause:
        in_term = self.db.variant(
            sqlite="instr(substr(term, 2), ?) > 0", postgres="strpos(substr(term, 2), ?) > 0"
        )
        # A term holds only the start of a long text. Neither database ignores the case of every alphabet.
        in_whole = self.db.variant(
            sqlite="""SELECT 1 FROM items, json_each(attributes) AS each
                      WHERE items.id = item AND each.key = name AND each.value GLOB ('*' || ? || '*')""",
            postgres="SELECT 1 FROM items WHERE items.id = item AND (attributes::json ->> name) ~ ?",
        )
        return (
            f"term >= ? AND term < ? AND ({in_term} OR (length(term) > {MATCHED} AND EXISTS ({in_whole})))",
            [TEXT, AFTER_TEXT, term(text)[0].removeprefix(TEXT), "".join(map(self._either_case, text))],
        )

    def _either_case(self, character: str) -> str:
        cases = {case for case in (character, character.lower(), character.upper()) if len(case) == 1}
        if len(cases) > 1:
            return f"[{''.join(sorted(cases))}]"
        return self.db.variant(sqlite=glob.escape(character), postgres=re.escape(character))


def known_attribute(db: Connection, name: str, scope: Clause | None) -> str:
    """The catalogue's spelling of an attribute's name, or `BadInput` with the likely ones."""
    check("An attribute's name", name)
    return _AttributeTests.named(db, name, scope).name


def read_conditions(where: Where) -> tuple[Condition, ...]:
    """From a mapping, or from strings such as "price<50". Several "=" on one name are alternatives."""
    tests = _from_mapping(where) if isinstance(where, Mapping) else _from_strings(where or ())
    if len(tests) > MAX_CONDITIONS or sum(len(values) for *_, values in tests) > MAX_ALTERNATIVES:
        raise TooLarge(f"A filter may have {MAX_CONDITIONS} conditions and {MAX_ALTERNATIVES} values in all.")
    return tuple(_condition(*test) for test in tests)


def _from_mapping(where: Mapping[str, Any]) -> list[tuple[str, str, list[Any]]]:
    tests = []
    for name, given in where.items():
        comparisons = given if isinstance(given, Mapping) and given else {"eq": given}
        for word, value in comparisons.items():
            if word not in _SIGNS:
                raise BadInput(f"{word!r:.60} is no comparison. Use one of {', '.join(_SIGNS)}.")
            tests.append((str(name), _SIGNS[word], listed(value)))
    return tests


def _from_strings(where: Iterable[str]) -> list[tuple[str, str, list[Any]]]:
    ranges: list[tuple[str, str, list[Any]]] = []
    sets = defaultdict(list)
    for text in [where] if isinstance(where, str) else where:
        if not isinstance(text, str) or not (match := _WRITTEN.fullmatch(text.strip())):
            raise BadInput(f'{text!r:.60} is no condition. Write one such as colour=Blue or "price<50".')
        name, value = match[1], match[3].strip()
        sign = {"==": "=", "~=": "~"}.get(match[2], match[2])
        if sign in ("=", "!="):
            sets[name, sign].append(value or None)
        else:
            ranges.append((name, sign, [value]))
    return [(name, sign, values) for (name, sign), values in sets.items()] + ranges


def _condition(name: str, sign: str, values: list[Any]) -> Condition:
    values = [value.isoformat() if isinstance(value, date) else value for value in values]
    for value in (name, *values):
        check(name, value)
    if sign in ("=", "!="):
        usable, wanted = bool(values), "at least one value"
    elif sign == "~":
        usable = bool(values) and all(
            isinstance(text, str) and 0 < len(text.strip()) <= MATCHED for text in values
        )
        wanted = f"text of 1 to {MATCHED} characters"
    else:
        usable = len(values) == 1 and (_number(values[0]) is not None or len(_periods(values[0])) == 1)
        wanted = "one number such as 49.95, or a date such as 2024-05-17"
    if not usable:
        raise BadInput(f"{name} {sign} {values!r:.60} cannot be tested. Give {wanted}.")
    return Condition(name, sign, tuple(values), tuple(map(type, values)))


def _number(value: object) -> float | None:
    if isinstance(value, str):
        return float(value) if _NUMERAL.fullmatch(value) else None
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _periods(value: object) -> list[tuple[int, int]]:
    """As `periods`, but in a condition four digits may also be a year."""
    text = str(value)
    if re.fullmatch("[12][0-9]{3}", text):
        return [(int(f"{text}0101000000"), int(f"{text}9999999999"))]
    return periods(text)


def _forms(value: object) -> list[object]:
    """Tables and URLs have no types, so 42 and "42" find each other. "007" is text only."""
    if not isinstance(value, str):
        return [value] if value is None else [value, json.dumps(value)]
    if value.lower() in ("true", "false", "null"):
        return [value, json.loads(value.lower())]
    return [value, float(value)] if _NUMERAL.fullmatch(value) else [value]
