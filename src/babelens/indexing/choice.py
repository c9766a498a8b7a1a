"""Which model a library uses: the one asked for, else the one that filled it.

A new model fills in beside the old one, and takes over once it has every picture.
"""

from babelens.errors import ModelMismatch
from babelens.models.encoders.checkpoints import DEFAULT_MODEL
from babelens.models.model import Model
from babelens.models.packs.pack_store import HOME, PackStore
from babelens.store.record.spaces import Space
from babelens.work import Progress


def empty_space(model: Model) -> Space:
    """Stands in for the space of a library that has none yet."""
    return Space(0, model.identity.space, model.name, model.identity.dimensions)


class ModelChoice:
    def __init__(self, asked: str | None, progress: Progress, store: PackStore = HOME) -> None:
        self._progress, self._pack_store = progress, store
        self._loaded: dict[str, Model] = {}
        self._asked = None if asked is None else self._named(asked)

    def to_fill(self, current: Space | None) -> Model:
        return self._asked or (self.that_filled(current) if current else self._named(DEFAULT_MODEL))

    def to_search(self, space: Space | None) -> Model:
        model = self.to_fill(space)
        if space and model.identity.space != space.name:
            raise ModelMismatch(
                f"The library was indexed with {space.model}, not {model.name}. "
                f"Run `babelens index --model {model.name}`."
            )
        return model

    def that_filled(self, space: Space) -> Model:
        model = self._named(space.model)
        if model.identity.space != space.name:
            raise ModelMismatch(
                f"{space.model} has changed since it filled the library. "
                f"Run `babelens index --model {space.model}` to embed the images again."
            )
        return model

    def _named(self, name: str) -> Model:
        model = Model(name, self._progress, store=self._pack_store)
        return self._loaded.setdefault(model.name, model)
