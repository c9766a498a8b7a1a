"""Finding a date in a query: "Sommer 2019", "9 March 2021", "2021年3月", "before 2010", "in August"."""

import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import NamedTuple

from babelens.metadata.dates import FIRST_PHOTOGRAPH, first_moment
from babelens.search.parsing.phrases import SMALL_WORDS, Phrases
from babelens.search.parsing.wording import senses
from babelens.store.record.queries.matches import (
    Match,
    Not,
    Southern,
    TakenInMonth,
    TakenWithin,
    all_of,
    any_of,
)

_MONTHS = tuple(str(month) for month in range(1, 13))
_SEASONS = ("spring", "summer", "autumn", "winter")
_DAY_SIGNS = ("日", "号", "號", "일")
_UNITS = re.compile(
    "pieces?|pcs?|teile|teilig|piezas|pezzi|pecas|stukjes|[ピ片块]|[mk]?[lgm]|cm|ft|feet|px|pixels?|x"
    "|w|watts?|mah|rpm|lumens?|cc|dpi|euros?|dollars?|yen|calories|kcal"
)
"""A number before one of these is an amount."""


class DatePhrase(NamedTuple):
    span: range
    value: str
    """Such as "2021-03", "2015..2018", "..2009", "summer 2019", or "--08" for August of any year."""
    match: Match
    era: Match
    """Its whole years. A library without a photo from those is not asked about the date."""


def find_dates(query: Phrases, today: date) -> Iterator[DatePhrase]:
    """Dates with a year come first, so that their months are not read as lone ones."""
    for at in range(len(query)):
        if query.is_free(at) and (found := _around_year(query, at, today)):
            yield found
    for at in range(len(query)):
        if found := _lone_month(query, at):
            yield found


def _around_year(query: Phrases, at: int, today: date) -> DatePhrase | None:
    if found := _numeric(query, at, today) or _years(query, at, today):
        return found
    if span := query.after(at, "this year", "last year"):
        year = today.year if "this year" in query.roles(span) else today.year - 1
    elif (typed := _year(query, at, today)) and _stands_alone(query, range(at, at + 1)):
        year, span = typed, range(at, at + 1)
        span = _joined(span, query.before(span.start, "year") or query.after(span.stop, "year"))
    else:
        return None
    if named := _beside(query, span, *_MONTHS, *_SEASONS):
        roles, span = query.roles(named), _joined(span, named)
        if season := next((season for season in _SEASONS if season in roles), None):
            return _season(span, year, season)
        return _month_or_day(query, span, named, year)
    return _period(query, span, str(year), str(year))


def _numeric(query: Phrases, at: int, today: date) -> DatePhrase | None:
    """As in 2021-03, 2021-03-09 and 9.3.2021. With slashes, day and month are read only if they are clear."""
    for count in (3, 2):
        span = range(at, at + count)
        if not all(query.is_free(place) and query.tokens[place].key.isdecimal() for place in span):
            continue
        marks = {query.gap(place) for place in span[1:]}
        if marks not in ({"-"}, {"."}, {"/"}) or not _stands_alone(query, span):
            continue
        numbers = [int(query.tokens[place].key[:5]) for place in span]
        if _year(query, span[-1], today):
            numbers.reverse()
            if count == 3:
                year, month, day = numbers
                if month > 12:  # The month came first, as in 3/25/2021.
                    numbers = [year, day, month]
                elif marks != {"."} and day <= 12 and day != month:
                    return None
        elif not _year(query, at, today):
            continue
        if stamp := _stamp(*numbers):
            return _period(query, span, stamp, stamp)
    return None


def _years(query: Phrases, at: int, today: date) -> DatePhrase | None:
    """As in 2015-2018 and 1980s."""
    key = query.tokens[at].key
    if len(key) == 5 and key.endswith("0s") and key[:4].isdecimal() and _is_year(int(key[:4]), today):
        return _period(query, range(at, at + 1), key[:4], f"{key[:3]}9")
    first, last = _year(query, at, today), _year(query, at + 1, today)
    if first and last and first < last and query.gap(at + 1).strip() in ("-", "–", ".."):
        return _period(query, range(at, at + 2), str(first), str(last))
    return None


def _month_or_day(query: Phrases, span: range, named: range, year: int) -> DatePhrase:
    month = _month(query, named)
    for at in (named.stop, named.start - 1, named.start - 2):  # "March 9", "9 March" and "9 de marzo".
        is_near = at != named.start - 2 or query.before(named.start, "preposition")
        is_unused = query.is_free(at) and query.tokens[at].key != str(year)
        if is_near and is_unused and (stamp := _stamp(year, month, _day(query, at))):
            has_sign = query.is_free(at + 1) and query.tokens[at + 1].key in _DAY_SIGNS
            return _period(query, _joined(span, range(at, at + 2 if has_sign else at + 1)), stamp, stamp)
    return _period(query, span, f"{year}-{month:02}", f"{year}-{month:02}")


def _lone_month(query: Phrases, at: int) -> DatePhrase | None:
    """Months are names too, so one counts only after its own language's preposition, or as a number."""
    span = query.after(at, *_MONTHS)
    if not span or senses(query.typed(span)):
        return None
    month, link = _month(query, span), query.before(at, "preposition")
    spoken = query.roles(span)[str(month)]
    is_linked = link and spoken & query.roles(link)["preposition"] and query.key(link) not in ("with", "mit")
    if not (is_linked or query.key(span)[0].isdecimal()):
        return None
    return DatePhrase(span, f"--{month:02}", TakenInMonth(month), TakenInMonth(month))


def _season(span: range, year: int, season: str) -> DatePhrase:
    def months(name: str) -> Match:
        if name == "winter":  # People name a winter after either of its years.
            december = f"{year}-12"
            return any_of([TakenWithin(f"{year - 1}-12", f"{year}-02"), TakenWithin(december, december)])
        first = 3 + 3 * _SEASONS.index(name)
        return TakenWithin(f"{year}-{first:02}", f"{year}-{first + 2:02}")

    opposite = _SEASONS[_SEASONS.index(season) - 2]
    match = any_of([all_of([months(season), Not(Southern())]), all_of([months(opposite), Southern()])])
    return DatePhrase(span, f"{season} {year}", match, any_of([TakenWithin(str(year), str(year)), match]))


def _period(query: Phrases, span: range, since: str, until: str) -> DatePhrase:
    """Open at one end after "before", "after" or "since"."""
    bound = query.before(span.start, "before", "after", "since")
    roles = query.roles(bound) if bound else {}
    if "before" in roles:
        day_before = datetime.fromisoformat(first_moment(since)) - timedelta(days=1)
        since, until = "", day_before.isoformat()[: len(since)]
    elif "after" in roles:
        match = TakenWithin(f"{until}~", "9")  # "~" sorts after the rest of any time stamp.
        return DatePhrase(_joined(span, bound), f"after {until}", match, match)
    elif "since" in roles:
        match = TakenWithin(since, "9")
        return DatePhrase(_joined(span, bound), f"{since}..", match, match)
    match = TakenWithin(since, until)
    value = since if since == until else f"{since}..{until}"
    return DatePhrase(_joined(span, bound), value, match, TakenWithin(since[:4], until[:4]))


def _beside(query: Phrases, span: range, *roles: str) -> range | None:
    """A phrase next to it, or with a small word or a day between: "summer of 2019", "March 9, 2021"."""
    if found := query.before(span.start, *roles) or query.after(span.stop, *roles):
        return found
    link = query.before(span.start, *SMALL_WORDS)
    if link and (found := query.before(link.start, *roles)):
        return found
    if _day(query, span.start - 1) and (found := query.before(span.start - 1, *_MONTHS)):
        return found
    link = query.after(span.stop, "postposition")
    return query.after(link.stop, *roles) if link else None


def _month(query: Phrases, span: range) -> int:
    """A few Slavic names are of different months in different languages. The commoner reading is taken."""
    spoken = {int(role): languages for role, languages in query.roles(span).items() if role in _MONTHS}
    return max(spoken, key=lambda month: (query.lang in spoken[month], len(spoken[month])))


def _year(query: Phrases, at: int, today: date) -> int | None:
    key = query.tokens[at].key if query.is_free(at) else ""
    return int(key) if len(key) == 4 and key.isdecimal() and _is_year(int(key), today) else None


def _is_year(number: int, today: date) -> bool:
    return FIRST_PHOTOGRAPH <= number <= today.year + 1


def _day(query: Phrases, at: int) -> int:
    """Or 0."""
    key = query.tokens[at].key if query.is_free(at) else ""
    digits = key[:-2] if key.endswith(("st", "nd", "rd", "th", "er")) else key
    return int(digits) if digits.isdecimal() and len(digits) <= 2 else 0


def _stamp(year: int, month: int, day: int | None = None) -> str | None:
    try:
        stamp = date(year, month, 1 if day is None else day).isoformat()
    except ValueError:
        return None
    return stamp[:7] if day is None else stamp


def _stands_alone(query: Phrases, span: range) -> bool:
    """Unlike the numbers in "AB-2019", "$2000" and "2000 piece puzzle"."""
    before, after = query.gap(span.start)[-1:], query.gap(span.stop)[:1]
    is_suffixed = span.stop < len(query) and bool(query.after(span.stop, "postposition"))
    if before in tuple("-_/#$€£¥") or (after in tuple("-_/%€") and not is_suffixed):
        return False
    return not (span.stop < len(query) and _UNITS.fullmatch(query.tokens[span.stop].key))


def _joined(span: range, other: range | None) -> range:
    return range(min(span.start, other.start), max(span.stop, other.stop)) if other else span
