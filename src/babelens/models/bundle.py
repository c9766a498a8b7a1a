"""All that was fitted to one model, and where it is kept."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from babelens.errors import ModelError
from babelens.machine import home
from babelens.models.calibration import MONOCHROME_LIFT, Calibration, TextVectors, text_features
from babelens.models.concept_vectors import ConceptVectors
from babelens.models.encoders.checkpoints import Checkpoint, Identity
from babelens.models.fitted import SHIPPED, flatten, load_fitted, restore, save_fitted
from babelens.models.multilingual.bridge import HUB_WEIGHT, Bridge
from babelens.models.terms import UNCALIBRATED, Terms
from babelens.vectors import Array, unit

_KIND = "bundle"


@dataclass(frozen=True)
class Bundle:
    bridge: Bridge | None
    """None for a trained text tower that reads every language by itself."""
    concepts: ConceptVectors
    calibration: Calibration | None = None
    query_correction: Array | None = None
    """A linear map, with its bias as the last row, whose output is added to a sentence's vector."""
    digest: str = ""

    @classmethod
    def find(cls, checkpoint: Checkpoint) -> Self | None:
        """The user's own fit for this model, else the one in its folder, else the one that ships."""
        folders = [installed_bundles(), *[Path(checkpoint.name)] * checkpoint.local, SHIPPED]
        files = (folder / file_name(checkpoint.identity) for folder in folders)
        return next((cls.load(file) for file in files if file.exists()), None)

    @classmethod
    def load(cls, file: Path) -> Self:
        stored, digest = load_fitted(file, _KIND)
        # A bundle of Babelens 0.2 also holds a projection and a gate for its encoder, which nothing reads.
        bank = stored.get("bridge.bank")
        bridge = None if bank is None else Bridge(bank, stored["bridge.directions"])
        concepts = restore(ConceptVectors, stored, "concepts")
        if not concepts:
            raise ModelError(f"{file} is incomplete. Delete it, and run `babelens fit` again.")
        calibration = restore(Calibration, stored, "calibration")
        return cls(bridge, concepts, calibration, stored.get("query_correction"), digest)

    def save(self, file: Path) -> None:
        parts = flatten(bridge=self.bridge, concepts=self.concepts, calibration=self.calibration)
        save_fitted(file, _KIND, parts | {"query_correction": self.query_correction})

    def corrected(self, texts: TextVectors) -> TextVectors:
        """The correction was fitted to sentences, so a lone word gets none of it."""
        if self.query_correction is None:
            return texts
        shift = texts.vectors @ self.query_correction[:-1] + self.query_correction[-1]
        share = (1 - 1 / texts.words[:, None]).astype(np.float32)
        return texts._replace(vectors=unit(texts.vectors + share * shift))

    def terms(self, texts: TextVectors) -> Terms:
        texts = self.corrected(texts)
        if not self.calibration:
            return Terms.of(texts.vectors, HUB_WEIGHT, *UNCALIBRATED)
        terms = self.calibration.text_terms(texts.vectors, text_features(texts, self.concepts))
        offset = terms.offset + MONOCHROME_LIFT * texts.monochrome
        return Terms.of(terms.vectors, terms.hub_weight, terms.slope, offset)


def installed_bundles() -> Path:
    return home() / "fitted"


def file_name(identity: Identity) -> str:
    return f"{identity.space}-{identity.text_side}.safetensors"
