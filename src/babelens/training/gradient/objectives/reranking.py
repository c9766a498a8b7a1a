"""A re-ranker that learns to pick a caption's picture from among those that a frozen model ranks best."""

import random
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from babelens.models.model import Model
from babelens.models.regions import REGIONS
from babelens.models.reranker import Reranker, cross_attend
from babelens.search.rescorers.reranking import inputs
from babelens.training.gradient.data import sampling
from babelens.training.gradient.data.corpus import Corpus, Example
from babelens.training.gradient.objectives import Objective, validation
from babelens.training.gradient.objectives.shortlists import Shortlists
from babelens.training.gradient.runtime import Runtime
from babelens.training.recipes.schema import Loss, RerankRecipe, Stage
from babelens.vectors import Array
from babelens.work import Progress

_SAMPLE = 200
"""The pictures that the centre and the temperature are taken from."""
_NEVER = -1e4

_Case = tuple[str, int]
"""A caption, and the number of the gallery that its picture is in."""


def listwise(logits: Tensor, right: Tensor) -> Tensor:
    """Each row's surprise at its right answers. A row without one costs nothing: no order would mend it."""
    return (logits.logsumexp(-1) - logits.masked_fill(~right, _NEVER).logsumexp(-1)) * right.any(-1)


class RerankerObjective(Objective):
    def __init__(self, recipe: RerankRecipe, corpus: Corpus, runtime: Runtime, progress: Progress) -> None:
        super().__init__()
        self.corpus, self.runtime, settings = corpus, runtime, recipe.reranker
        self.stages = {name: stage for name, stage in recipe.stages.items() if stage.weights}
        self.model = Model(settings.model, progress, remember=recipe.cache)
        self.model.fetch()
        parent = self.model.checkpoint
        self.sources = {parent.name: f"{parent.key}-{self.model.correction}"}
        self.notes = [
            f"Only precise searches use the re-ranker. Its folder refers to {parent.name}, and needs it."
        ]
        self.shortlists = Shortlists(self.model, corpus, settings.candidates, recipe.cache, progress)
        self.weights = nn.ParameterDict(starting_weights(self._centre(), settings.width, 1 + len(REGIONS)))
        self.weights["centre"].requires_grad_(False)
        self.to(runtime.device)
        self.temperature = self._fitted_temperature()

    def rates(self) -> Iterable[tuple[nn.Module, float]]:
        return []

    def losses(self, batch: Sequence[Example], stage: Stage, chance: random.Random) -> dict[Loss, Tensor]:
        def surprise(cases: Sequence[_Case]) -> Tensor:
            return torch.stack([listwise(self._logits(case), self._right(case)) for case in cases])

        return {"infonce": self.runtime.spread(surprise, self._cases(batch, stage.mixed, chance)).mean()}

    def validate(self) -> dict[str, validation.Figures]:
        def scores(text: str) -> Array:
            shortlist = self.shortlists.of(text, 0)
            row = self.shortlists.galleries[0].plain_scores(shortlist.query)
            lifts = self._lifts((text, 0)).cpu().numpy()
            row[shortlist.rows] = shortlist.scores + self.temperature * (lifts - np.median(lifts))
            return row

        examples = list(self.corpus.examples(self.corpus.held_out))
        return {
            lang: validation.recalls(np.stack([*map(scores, texts)], 1), sampling.matches(examples, texts))
            for lang, _, texts in validation.first_captions(examples)
        }

    def switch_off(self) -> None:
        """For a network that did harm: precise searches would otherwise be worse for it."""
        for side in ("word", "view"):
            nn.init.zeros_(self.weights[f"{side}_out"])
        self.notes.append("The re-ranker is switched off, so it changes no score.")

    def write(self, folder: Path) -> None:
        weights = {name: weight.detach().cpu().numpy() for name, weight in self.weights.items()}
        Reranker(weights, self.temperature).save(folder, self.model.checkpoint)

    def _cases(self, batch: Sequence[Example], mixed: bool, chance: random.Random) -> list[_Case]:
        drawn = sampling.draw(batch, mixed, chance)
        return [
            (text, self.shortlists.places[batch[owner].picture.key])
            for text, owner in zip(drawn.texts, drawn.owners, strict=True)
        ]

    def _lifts(self, case: _Case) -> Tensor:
        shortlist = self.shortlists.galleries[case[1]].shortlist(self.shortlists.of(*case))
        given = map(self._tensor, inputs(shortlist))
        lifts: Tensor = cross_attend(torch, dict(self.weights), *given)
        return lifts

    def _logits(self, case: _Case) -> Tensor:
        return self._tensor(self.shortlists.of(*case).scores) / self.temperature + self._lifts(case)

    def _right(self, case: _Case) -> Tensor:
        images = self.shortlists.galleries[case[1]].images[self.shortlists.of(*case).rows]
        return self._tensor(sampling.matches(list(self.corpus.examples(images)), [case[0]])[:, 0])

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.runtime.device)

    def _centre(self) -> Tensor:
        return torch.from_numpy(self.shortlists.galleries[1].mean_view(_SAMPLE))

    def _fitted_temperature(self) -> float:
        """At the wrong one, the network would spend itself on rescaling the score that it is given."""
        examples = list(self.corpus.examples(self.corpus.training[:_SAMPLE]))
        cases = self._cases(examples, False, random.Random(0))
        scores = torch.stack([self._tensor(self.shortlists.of(*case).scores) for case in cases])
        right = torch.stack([self._right(case) for case in cases])
        tried: list[float] = np.geomspace(0.003, 0.1, 25).tolist()
        return min(tried, key=lambda temperature: listwise(scores / temperature, right).sum().item())


def starting_weights(centre: Tensor, width: int, views: int) -> dict[str, Tensor]:
    """The outputs are zero, so that an untrained network changes no score."""
    # One projection for both sides keeps the space that they share.
    projection = torch.randn(len(centre), width)
    weights = {
        "centre": centre,
        "focus": torch.ones(1),
        "roles": torch.zeros(2, width),
        "places": torch.zeros(views, width),
    }
    for side in ("word", "view"):
        weights |= {
            f"{side}_in": projection.clone(),
            f"{side}_mix": torch.randn(width, width) / width**0.5,
            f"{side}_match": torch.randn(width) / 4,
            f"{side}_out": torch.zeros(width),
        }
    return weights
