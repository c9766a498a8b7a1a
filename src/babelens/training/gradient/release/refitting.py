"""The bundle of a trained model: its bridge, its concepts' vectors and its calibration.

An adapted model takes over its parent's. Any other has its relevance fitted on the held-out captions, and
borrows the default model's tag confidence, which is therefore only rough.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from babelens.concepts.vocabulary import tag_concepts
from babelens.evaluation import metrics
from babelens.models.bundle import Bundle
from babelens.models.concept_vectors import embed_concepts
from babelens.models.encoders import embed_whole
from babelens.models.model import Model
from babelens.models.multilingual.bridge import HUB_WEIGHT
from babelens.models.text_side import TextSide
from babelens.text import corpus as public
from babelens.text.normalise import normalise
from babelens.training.fitting.bridge import bank_texts, fit_bridge
from babelens.training.fitting.calibration import fit_to_captions
from babelens.training.gradient.data.corpus import Example
from babelens.training.gradient.data.sampling import matches
from babelens.training.gradient.objectives.dual_encoder import DualEncoder, vectors
from babelens.training.gradient.towers.image_tower import library_vectors
from babelens.training.gradient.towers.text_tower import TextTower
from babelens.vectors import Vectors, unit
from babelens.work import Progress, batched

_FEWEST_PHOTOS, _MOST_PHOTOS = 20, 300
_QUERIES, _NAMES, _CAPTIONS = 200, 80, 160
"""The texts on which the old tower is compared with the new."""
_BANK = 1024


def refit(model: DualEncoder, progress: Progress) -> Bundle:
    job = _Refit(model, progress)
    parent = Model(model.text.checkpoint.name, progress, remember=True)
    inherited = parent.text_side.bundle if model.adapts else None
    bundle = job.carry_over(inherited, parent) if inherited else job.fit_anew()
    if bundle.bridge and not (model.recipe.bridge and job.gains_by_bridge(bundle)):
        bundle = replace(bundle, bridge=None, calibration=None)
    return bundle if bundle.calibration else job.calibrate(bundle)


@dataclass
class _Refit:
    model: DualEncoder
    progress: Progress

    def __post_init__(self) -> None:
        corpus, self._chance = self.model.corpus, random.Random(0)
        self._lacking = max(0, _FEWEST_PHOTOS - len(corpus.held_out))
        self._examples = list(
            corpus.examples([*corpus.held_out[:_MOST_PHOTOS], *corpus.training[: self._lacking]])
        )
        self._images = vectors(self.model.image, [example.picture for example in self._examples])
        self._queries = [normalise(line) for line in public.lines("queries")]
        self._encoder = _Encoder(self.model.text, self.progress)

    def carry_over(self, old: Bundle, parent: Model) -> Bundle:
        """Tuning moves a tower little, so a linear map fitted on some hundred texts moves the rest."""
        from sklearn.linear_model import RidgeCV

        texts = [
            *self._chance.sample(self._queries, _QUERIES),
            *(normalise(f"a photo of {tag.name}") for tag in self._chance.sample(tag_concepts(), _NAMES)),
            *(self._chance.choice(example.captions).text for example in self._training(_CAPTIONS)),
        ]
        before, after = parent.text_side.embed(texts), self._embed(texts)
        drift = RidgeCV(np.logspace(-3, 1, 9)).fit(before, after - before)
        matrix, shift = np.eye(before.shape[1], dtype=np.float32) + drift.coef_.T, drift.intercept_
        new = replace(
            old, concepts=replace(old.concepts, vectors=unit(old.concepts.vectors @ matrix + shift))
        )
        if bridge := old.bridge:
            new = replace(new, bridge=replace(bridge, bank=unit(bridge.bank @ matrix + shift)))
        if not old.calibration:
            return new

        # The new scores are put on the old ones' scale, so a wrong picture passes as rarely as it did.
        images = library_vectors(parent, [example.picture for example in self._examples])
        old_hubs, new_hubs = parent.hubness(images), self._side(new).hubness(self._images)
        old_scores = before @ images.T - HUB_WEIGHT * old_hubs
        new_scores = after @ self._images.T - HUB_WEIGHT * new_hubs
        stretch = old_scores.std() / new_scores.std()
        weights = old.calibration.text.copy()  # The score's is the first, and the intercept the last.
        weights[-1] += weights[0] * (old_scores.mean() - stretch * new_scores.mean())
        weights[0] *= stretch
        hubness = old.calibration.mean_hubness + (new_hubs - old_hubs).mean()
        return replace(new, calibration=replace(old.calibration, text=weights, mean_hubness=hubness))

    def fit_anew(self) -> Bundle:
        bundle = Bundle(None, embed_concepts(self._embed, self._queries))
        # A published model that had no bridge gets none by being tuned: `babelens fit` is for that.
        if not self.model.recipe.bridge or self.model.adapts:
            return bundle
        captions = (caption for example in self._training(1000) for caption in example.captions)
        english = [caption.text for caption in captions if caption.is_english][:1000]
        return replace(bundle, bridge=fit_bridge(self._embed(bank_texts(english, [], _BANK))))

    def gains_by_bridge(self, bundle: Bundle) -> bool:
        """False if the tower has learnt a language so well that the bridge clearly does it harm."""
        held_out = self._examples[: len(self.model.corpus.held_out)]
        foreign = [caption for example in held_out for caption in example.captions if not caption.is_english]
        trained = self.model.corpus.languages.keys() & {caption.lang for caption in foreign}
        texts = [caption.text for caption in foreign if caption.lang in trained]
        if len(texts) < _FEWEST_PHOTOS:
            return True
        texts = self._chance.sample(texts, min(len(texts), 120))
        alone, bridged = (
            1 / metrics.ranks(found @ self._images.T, matches(self._examples, texts).T)
            for found in (self._embed(texts), self._side(bundle).without_packs(texts, None).vectors)
        )
        harm = alone - bridged
        standard_error = harm.std() / len(harm) ** 0.5
        if harm.mean() <= 2.5 * standard_error:
            return True
        self.model.notes.append(
            f"The bridge is left out: it cut the mean reciprocal rank in {', '.join(sorted(trained))} from "
            f"{alone.mean():.2f} to {bridged.mean():.2f}. The model reads every language by itself."
        )
        return False

    def calibrate(self, bundle: Bundle) -> Bundle:
        captions = [[caption.text for caption in example.captions] for example in self._examples]
        calibration = fit_to_captions(self._side(bundle), self._images, captions)
        if not calibration:
            self.model.notes.append(
                "The model finds too little to calibrate relevance, so no hit is cut off."
            )
            return bundle
        if self._lacking:
            self.model.notes.append(
                "Few images were held out, so relevance is calibrated on training ones too."
            )
        # Between images, a space that is unchanged keeps what was fitted to it on judged photos.
        parent = Bundle.find(self.model.image.checkpoint) if self.model.image.untouched else None
        if parent and (known := parent.calibration):
            calibration = replace(calibration, image=known.image, mean_image=known.mean_image)
        return replace(bundle, calibration=calibration)

    def _training(self, count: int) -> list[Example]:
        return list(self.model.corpus.examples(self.model.corpus.training[:count]))

    def _side(self, bundle: Bundle) -> TextSide:
        return TextSide(self._embed, self._embed, Model(plain=True).text_side.parser, bundle)

    def _embed(self, texts: Sequence[str]) -> Vectors:
        return embed_whole(self._encoder, texts)


class _Encoder:
    """The trained text tower, as a search would use it. Texts of like length go through it together."""

    def __init__(self, tower: TextTower, progress: Progress) -> None:
        self._tower, self._progress = tower, progress
        self._known: dict[str, Vectors] = {}

    def fits(self, text: str) -> bool:
        return self._tower.tokenise(text).whole

    def embed(self, texts: Sequence[str]) -> Vectors:
        new = sorted(set(texts) - self._known.keys(), key=lambda text: (len(text), text))
        for done, some in enumerate(batched(new, 64)):
            self._known |= zip(some, vectors(self._tower, some), strict=True)
            self._progress("Fitting the bundle", 64 * done + len(some), len(new))
        return np.stack([self._known[text] for text in texts])
