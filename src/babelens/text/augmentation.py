"""More texts from few."""

import random
from collections.abc import Sequence


def fragment(words: Sequence[str], chance: random.Random) -> Sequence[str]:
    """One to three neighbouring words, as a query would have them."""
    start = chance.randrange(len(words))
    return words[start : start + chance.randint(1, 3)]


def with_deletions(words: Sequence[str], chance: random.Random, share: float = 0.5) -> Sequence[str]:
    return [word for word in words if chance.random() >= share] or words
