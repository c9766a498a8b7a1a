"""How much of its work the image tower may skip, and the correction that keeps its vectors in their space."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from babelens.errors import BadInput
from babelens.models.encoders.checkpoints import Identity
from babelens.models.fitted import SHIPPED, load_fitted, save_fitted
from babelens.vectors import Array

MERGES = {
    "exact": {},
    "fast": {3: 54, 4: 22, 5: 24, 7: 22, 9: 14},
    "fastest": {2: 30, 3: 46, 4: 20, 5: 24, 7: 20, 9: 8},
}
"""How many of the 196 tokens are merged away in which layer. Early merges save more, and lose far more."""

_RANKS = {0: {"qkv": 320, "fc1": 384}, 1: {"qk": 160}, 2: {"qk": 256}, 3: {"qk": 320}}
"""These weights have few strong directions. In any other, a lower rank loses more than merging does."""

_KIND = "token merging"


@dataclass(frozen=True)
class TokenMerging:
    name: str = "exact"
    correction: dict[str, Array] = field(default_factory=dict)
    """The `weight` and `bias` of a linear layer whose output is added to the vector."""
    digest: str = ""

    @property
    def merges(self) -> dict[int, int]:
        return MERGES[self.name]

    @property
    def ranks(self) -> dict[int, dict[str, int]]:
        return _RANKS if self.merges else {}

    @classmethod
    def asked(cls, identity: Identity) -> Self:
        """The level that `BABELENS_PACE` names. A model with no correction for it merges nothing."""
        name = asked_level()
        file = SHIPPED / cls(name).file_name(identity)
        return cls(name, *load_fitted(file, _KIND)) if file.exists() else cls()

    def file_name(self, identity: Identity) -> str:
        return f"{identity.space}-{self.name}.safetensors"

    def save(self, file: Path) -> None:
        save_fitted(file, _KIND, self.correction)


def asked_level() -> str:
    name = os.environ.get("BABELENS_PACE", "").strip().lower() or "fast"
    if name not in MERGES:
        raise BadInput(f"BABELENS_PACE is {name!r}. Use one of {', '.join(MERGES)}, or unset it.")
    return name
