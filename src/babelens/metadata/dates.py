"""Capture dates, from metadata and from file names, as ISO 8601 text that is as exact as its source."""

import re
from datetime import UTC, datetime, timedelta, timezone

FIRST_PHOTOGRAPH = 1826
_UNSET_CLOCKS = tuple(f"{year}-01-01T00:00:00" for year in (1904, 1970, 1980))
_STATED = re.compile(
    r"\s*(\d{4})(?:[-:/.]?(\d\d)(?:[-:/.]?(\d\d)(?:[ T](\d\d?)[:.]?(\d\d)(?:[:.]?(\d\d))?)?)?)?(?!\d)",
    re.ASCII,
)

_YEAR, _MONTH, _DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>[01]\d)", r"(?P<day>[0-3]\d)"
_TIME = r"(?P<hour>[0-2]\d|\d(?=\D))[-_.:h ]?(?P<minute>[0-5]\d)[-_.:m ]?(?P<second>[0-5]\d)"
_NAMED = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        # WhatsApp Image 2021-03-09 at 2.05.33 PM, signal-2021-03-09-140533
        rf"(?<!\d){_YEAR}(?P<gap>[-_. ]){_MONTH}(?P=gap){_DAY}(?!\d)(?:\D{{1,9}}{_TIME})?",
        # PXL_20210309_140533123, IMG-20210309-WA0012
        rf"(?:(?<![a-z\d])|IMG){_YEAR}{_MONTH}{_DAY}(?:[-_ T]{_TIME}|(?![a-z\d]))",
        # IMG20210309140533, BURST20210309140533123
        rf"(?<!\d){_YEAR}{_MONTH}{_DAY}{_TIME}(?:\d\d\d)?(?!\d)",
        # Telegram's photo_1@09-03-2021_14-05-33, and 09.03.2021. Nobody writes the month first in those ways.
        rf"@{_DAY}-{_MONTH}-{_YEAR}_{_TIME}",
        rf"(?<![\d.]){_DAY}\.{_MONTH}\.{_YEAR}(?!\d)",
    )
]
_MILLISECONDS = re.compile(r"(?:FB_IMG_|IMG_|mmexport|wx_camera_|microMsg\.)?(1[3-9]\d{11})(?![\da-z])")
_AFTERNOON = re.compile(r"(?<![a-z])p\.? ?m\b|下午|午後|오후", re.IGNORECASE)
_MORNING = re.compile(r"(?<![a-z])a\.? ?m\b|上午|午前|오전", re.IGNORECASE)


def stated(text: str) -> str | None:
    """The date in an EXIF, IPTC or XMP value, without its zone. Zeros stand for parts that are unknown."""
    match = _STATED.match(text)
    return _checked([int(part) for part in match.groups() if part]) if match else None


def in_name(name: str) -> str | None:
    """The date that a phone or an app put into a file's name."""
    for pattern in _NAMED:
        for match in pattern.finditer(name):
            found = match.groupdict()
            parts = [int(found[part]) for part in ("year", "month", "day")]
            if found.get("hour"):
                hour = _hour(int(found["hour"]), name[match.end("day") : match.end() + 6])
                parts += [hour, int(found["minute"]), int(found["second"])]
            if all(parts[:3]) and (date := _checked(parts)):
                return date
    if counter := _MILLISECONDS.match(name):
        return of_instant(int(counter[1]) // 1000, None)
    return None


def _hour(hour: int, around: str) -> int:
    if _AFTERNOON.search(around):
        return hour % 12 + 12
    return hour % 12 if _MORNING.search(around) else hour


def of_instant(seconds: int, offset: timedelta | None) -> str | None:
    """A Unix time on the clocks of a zone, or on this machine's."""
    try:
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
        if offset is not None:
            moment = moment.astimezone(timezone(offset))
        elif seconds > 0:  # Windows knows no zones before 1970.
            moment = moment.astimezone()
    except (OverflowError, OSError, ValueError):
        return None
    return _checked(list(moment.timetuple()[:6])) if seconds else None


def first_moment(date: str) -> str:
    """Of a year, a month or a day, as a whole time stamp."""
    return date + "0000-01-01T00:00:00"[len(date) :]


def zone_at(longitude: float) -> timedelta:
    """Roughly."""
    return timedelta(hours=round(longitude / 15))


def as_if_utc(date: str) -> int:
    """The Unix time at which UTC's clocks showed this date and time."""
    return int(datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp())


def is_instant(date: str, seconds: int) -> bool:
    """Whether some time zone's clocks showed `date` at that Unix time."""
    if "T" not in date:
        return False
    ahead = as_if_utc(date) - seconds
    off_the_quarter_hour = abs(ahead - 900 * round(ahead / 900))
    return -12 * 3600 <= ahead <= 14 * 3600 and off_the_quarter_hour <= 5


def _checked(parts: list[int]) -> str | None:
    if 0 in parts[1:3]:
        parts = parts[: parts.index(0, 1)]
    year, month, day, hour, minute, second = parts + [0, 1, 1, 0, 0, 0][len(parts) :]
    try:
        # Some phones count hours from 1 to 24, so that 24:15 is a quarter past midnight on the same date.
        moment = datetime(year, month, day, 0 if hour == 24 else hour, minute, second)
    except ValueError:
        return _checked(parts[:3]) if len(parts) > 3 else None  # An impossible time leaves the day.
    length = {1: len("1974"), 2: len("1974-06"), 3: len("1974-06-02")}.get(len(parts))
    date = moment.isoformat()[:length]
    plausible = FIRST_PHOTOGRAPH <= year <= datetime.now().year + 1 and date not in _UNSET_CLOCKS
    return date if plausible else None
