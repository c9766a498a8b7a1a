"""Vietnamese, which is written in syllables: joining them into words, and putting back lost diacritics."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from itertools import pairwise

from babelens.text.words import plain_words

_SYLLABLE = re.compile(
    r"(ch|gh|gi|kh|ngh?|nh|ph|qu|th|tr|[bcdghklmnprstvx])?[aeiouy]{1,3}(ch|ng|nh|[cmnpt])?"
)
_EDGE = ""
_LONGEST_WORD = 4
"""In syllables."""


def segment(text: str, compounds: Container[str]) -> str:
    """Words as PhoBERT and its kin expect them: "học sinh, ghế" is "học_sinh , ghế".

    Takes the reading with the fewest words, and of two such the one with the longer word last.
    """
    syllables = re.findall(r"\w+|\S", text)
    best: list[tuple[str, ...]] = [()]
    for end in range(1, len(syllables) + 1):
        words = ((start, "_".join(syllables[start:end])) for start in range(max(0, end - _LONGEST_WORD), end))
        readings = ((*best[start], word) for start, word in words if start == end - 1 or word in compounds)
        best.append(min(readings, key=len))
    return " ".join(best[-1])


def may_be_bare(text: str) -> bool:
    """Whether most words have the shape of Vietnamese syllables, and none has a diacritic."""
    words = re.findall("[a-z]+", text) if text.isascii() else []
    return sum(bool(_SYLLABLE.fullmatch(word)) for word in words) > 0.6 * len(words)


def bare(text: str) -> str:
    return unicodedata.normalize("NFD", text.replace("đ", "d")).encode("ascii", "ignore").decode()


class Diacritics:
    """Reads "con cho" as "con chó", by which syllable follows which in normalised example text."""

    def __init__(self, examples: Iterable[str]) -> None:
        self._pairs = Counter(
            pair for line in examples for pair in pairwise([_EDGE, *plain_words(line), _EDGE])
        )
        self._counts: Counter[str] = Counter()
        self._followers: Counter[str] = Counter()
        self._leaders: Counter[str] = Counter()
        for (first, second), count in self._pairs.items():
            self._counts[first] += count
            self._followers[first] += 1
            self._leaders[second] += 1
        self._spellings = defaultdict(list)
        for syllable in self._counts:
            self._spellings[bare(syllable)].append(syllable)

    def restore(self, text: str) -> tuple[str, float]:
        """The likeliest spelling, and the share of its neighbouring words that the examples also have."""
        paths: dict[str, tuple[float, tuple[str, ...]]] = {_EDGE: (0.0, ())}
        for word in [*plain_words(text), _EDGE]:
            paths = {
                spelling: max(
                    (score + self._log_chance(last, spelling), (*path, spelling))
                    for last, (score, path) in paths.items()
                )
                for spelling in (self._spellings.get(word, [word]) if word else [_EDGE])
            }
        best = paths[_EDGE][1][:-1]
        pairs = list(pairwise(best)) or [(_EDGE, "".join(best))]
        spellings = iter(best)
        restored = re.sub(r"[^\W_]+", lambda _: next(spellings), text)
        return restored, sum(pair in self._pairs for pair in pairs) / len(pairs)

    def _log_chance(self, first: str, second: str) -> float:
        """Interpolated Kneser-Ney smoothing."""
        alone = (self._leaders[second] + 0.1) / len(self._pairs)
        if not (seen := self._counts[first]):
            return math.log(alone)
        return math.log(
            (max(self._pairs[first, second] - 0.75, 0) + 0.75 * self._followers[first] * alone) / seen
        )
