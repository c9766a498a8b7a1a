"""What the name of a split means, to training, curation and evaluation alike."""

import re
from enum import IntEnum
from functools import lru_cache


class SplitPart(IntEnum):
    """An image that is in several parts belongs to the last of them."""

    TRAIN = 0
    VALIDATION = 1
    TEST = 2


# Karpathy's splits of COCO call the validation images that may be trained on `restval`.
_TRAIN = {"train", "training", "trainval", "restval"}
_VALIDATION = {"val", "valid", "validation", "dev"}
_TEST = {"test", "testing", "testa", "testb", "testdev", "eval", "evaluation", "holdout", "heldout"}
_NEGATIONS = {"no", "non", "not"}
_USUAL_NAMES = {"training": "train", "valid": "val", "validation": "val", "dev": "val", "testing": "test"}


def usual_name(split: str) -> str:
    return _USUAL_NAMES.get(split.lower(), split.lower())


@lru_cache(256)
def named_part(split: str | None) -> SplitPart | None:
    """The part that a name such as `val2017` or `test_2016_flickr` states. None if it states none."""
    words = set(re.findall("[a-z]+", (split or "train").lower()))
    if words & _NEGATIONS:
        return None
    if words & _TEST:
        return SplitPart.TEST
    if words & _VALIDATION:
        return SplitPart.VALIDATION
    return SplitPart.TRAIN if words & _TRAIN else None


def part_of(split: str | None) -> SplitPart:
    """A row without a split is for training. One under an unknown name counts as a test row."""
    part = named_part(split)
    return SplitPart.TEST if part is None else part


def unknown_splits_note(splits: set[str | None]) -> str | None:
    unknown = sorted(repr(split) for split in splits if named_part(split) is None)
    if not unknown:
        return None
    return (
        f"Rows whose split is {' or '.join(unknown[:5])} count as test rows. "
        "To train on them, give their split a name with `train` in it."
    )
