"""Telling which language a caption is in."""

import math
from collections import Counter
from collections.abc import Iterable

from babelens.text.languages import UNKNOWN, language_tag

_RIVALS = 5
_PRIOR_WEIGHT = 2.0
"""The identifier counts overlapping runs of letters as independent evidence, so its odds are too sharp."""


class Identifier:
    """A caption may be too short to tell Spanish from Galician. A close call goes to the commoner one."""

    def __init__(self, sample: Iterable[str]) -> None:
        self._seen: Counter[str] = Counter()
        self._seen = Counter(map(self, sample))

    def __call__(self, text: str) -> str:
        import py3langid

        if not any(map(str.isalpha, text)):
            return UNKNOWN
        odds = {_tag(code): score for code, score in reversed(py3langid.rank(text)[:_RIVALS])}
        if len(set(odds.values())) == 1:  # Nothing in the text is known.
            return UNKNOWN
        return max(odds, key=lambda lang: odds[lang] + _PRIOR_WEIGHT * math.log1p(self._seen[lang]))


def is_english(lang: str) -> bool:
    return lang.partition("-")[0] == "en"


def _tag(code: str) -> str:
    return UNKNOWN if code == "zxx" else language_tag(code)
