"""Which of its 64 positions the text tower may skip, and what stands in for them.

SigLIP reads a text with its padding, unmasked, and has learnt to use the positions as registers. The first
layer copies the words into some of them, more for a longer text. The others, the first words' own among
them, stay idle or repeat their neighbours, so their keys and values can be predicted instead of computed.
Pooling the padding fails because of this: it gave a cosine of 0.7. Choosing the positions for each text or
each layer, or tuning the predictions by gradients, saves about one position more.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

from babelens.models.encoders.checkpoints import Identity
from babelens.models.encoders.token_merging import asked_level
from babelens.models.fitted import SHIPPED, load_fitted, save_fitted
from babelens.vectors import Array

_KIND = "token pruning"


@dataclass(frozen=True)
class TokenPruning:
    """A plan for each range of text lengths.

    A projection is one layer's keys or its values. They are counted from the second layer on.
    """

    longest: Array
    """For each plan, the most tokens that its texts have."""
    orders: Array
    """For each plan, the positions that are worth computing, the pooled one first."""
    counts: Array
    """For each plan, how many of those it keeps."""
    means: Array
    """A row for each projection and position: what it gives while that position is idle."""
    mixing: Array
    """A row for each plan, projection and position: how far it follows each kept position, in the plan's
    order, away from its mean. A kept position follows itself."""
    digest: str = ""

    @classmethod
    def asked(cls, identity: Identity) -> Self | None:
        """None where `BABELENS_PACE` is "exact", and for a tower that nothing was fitted to."""
        file = SHIPPED / cls.file_name(identity)
        if asked_level() == "exact" or not file.exists():
            return None
        parts, digest = load_fitted(file, _KIND)
        return cls(**parts, digest=digest)

    @staticmethod
    def file_name(identity: Identity) -> str:
        return f"{identity.text_side}-pruning.safetensors"

    def save(self, file: Path) -> None:
        save_fitted(file, _KIND, {f.name: getattr(self, f.name) for f in fields(self) if f.name != "digest"})
