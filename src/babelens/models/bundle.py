"""All that was fitted to one model, and where it is kept."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from babelens.machine import home
from babelens.models.bridge import HUB_WEIGHT, Bridge
from babelens.models.calibration import Calibration, text_traits
from babelens.models.checkpoints import Identity
from babelens.models.concept_vectors import ConceptVectors
from babelens.models.evidence import Evidence
from babelens.models.fitted import SHIPPED, load_fitted, save_fitted
from babelens.models.terms import UNCALIBRATED, Terms

_KIND = "bundle"
_PARTS: dict[str, Any] = {"bridge": Bridge, "concepts": ConceptVectors, "calibration": Calibration}


@dataclass(frozen=True)
class Bundle:
    bridge: Bridge
    concepts: ConceptVectors
    calibration: Calibration | None = None
    digest: str = ""

    @classmethod
    def find(cls, identity: Identity) -> Self | None:
        """The user's own fit for this model, else the one that ships."""
        files = (folder / file_name(identity) for folder in (installed_bundles(), SHIPPED))
        return next((cls.load(file) for file in files if file.exists()), None)

    @classmethod
    def load(cls, file: Path) -> Self:
        stored, digest = load_fitted(file, _KIND)
        parts = {
            name: kind(**{field.name: stored[f"{name}.{field.name}"] for field in fields(kind)})
            for name, kind in _PARTS.items()
            if any(key.startswith(f"{name}.") for key in stored)
        }
        return cls(**parts, digest=digest)

    def save(self, file: Path) -> None:
        parts = {name: part for name in _PARTS if (part := getattr(self, name))}
        save_fitted(
            file,
            _KIND,
            {
                f"{n}.{field.name}": getattr(part, field.name)
                for n, part in parts.items()
                for field in fields(part)
            },
        )

    def terms(self, evidence: Evidence) -> Terms:
        vectors = self.bridge.fuse(evidence)
        if not self.calibration:
            return Terms.of(vectors, HUB_WEIGHT, *UNCALIBRATED)
        return self.calibration.text_terms(
            vectors, text_traits(vectors, evidence.words, evidence.foreign, self.concepts)
        )


def installed_bundles() -> Path:
    return home() / "fitted"


def file_name(identity: Identity) -> str:
    return f"{identity.space}-{identity.text_side}.safetensors"
