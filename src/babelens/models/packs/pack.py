"""A language pack: what `babelens learn` taught one text tower. It is one file, with no code in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from babelens.concepts.lexicon import look_up
from babelens.errors import BadInput, ModelError, NotFound, TooLarge
from babelens.models.calibration import length_of
from babelens.models.concept_vectors import Embed
from babelens.models.encoders.checkpoints import Identity
from babelens.models.fitted import flatten, load_fitted, restore, save_fitted
from babelens.models.multilingual.english import english_share
from babelens.models.packs.parts import Dictionary, Lexicon, Recogniser, Regression
from babelens.text.languages import closest, language_tag
from babelens.text.words import words_of
from babelens.vectors import Array, Vectors, unit

MAX_BYTES = 100_000_000

_KIND = "language pack"
_RECOGNISED = 0.5


@dataclass(frozen=True)
class About:
    lang: str
    jargon: bool
    """Its terms are replaced in any query, where a language's pack must first recognise its language."""
    model: str
    text_side: str
    pairs: int

    def is_sound(self) -> bool:
        """The name and the text side make up a file's name."""
        kinds = tuple(map(type, vars(self).values()))
        return kinds == (str, bool, str, str, int) and bool(self.name) and self.text_side.isalnum()

    @property
    def name(self) -> str:
        return f"{language_tag(self.lang)}{'-jargon' * bool(self.jargon)}"


class PackViews(NamedTuple):
    """For each text: the regression's vector and the two glosses'; the words in it; how familiar they are."""

    vectors: Array
    words: Array
    familiar: Array


@dataclass(frozen=True)
class Pack:
    about: About
    dictionary: Dictionary | None = None
    recogniser: Recogniser | None = None
    regression: Regression | None = None
    lexicon: Lexicon | None = None
    weights: Sequence[float] = (1, 0, 0, 0)
    """Of the vector without the pack, and of its three views."""
    digest: str = ""
    """Of the file that it was read from."""

    @classmethod
    def load(cls, file: Path) -> Self:
        if not file.is_file():
            raise NotFound(f"There is no file {file}. Name one that `babelens packs export` wrote.")
        if file.stat().st_size > MAX_BYTES:
            raise TooLarge(f"{file} is over {MAX_BYTES // 10**6} MB, which no language pack is.")
        stored, digest = load_fitted(file, _KIND)
        kinds: dict[str, Any] = {
            "dictionary": Dictionary,
            "recogniser": Recogniser,
            "regression": Regression,
            "lexicon": Lexicon,
        }
        try:
            parts = {name: restore(kind, stored, name) for name, kind in kinds.items()}
            pack = cls(About(**stored["about"]), weights=stored["weights"], digest=digest, **parts)
            if pack._is_sound():
                return pack
        except (AttributeError, LookupError, TypeError, ValueError):
            pass
        raise ModelError(f"{file} is an incomplete or inconsistent pack. Get it again, or learn it anew.")

    def _is_sound(self) -> bool:
        parts = (self.about, self.dictionary, self.recogniser, self.regression, self.lexicon)
        return (
            all(part.is_sound() for part in parts if part)
            and bool(self.regression) == bool(self.lexicon)
            and bool(self.regression or self.dictionary)
            and len(self.weights) == 4
            and all(0 <= weight <= 1 for weight in self.weights)
        )

    def fits(self, model: Identity) -> bool:
        width = len(self.regression.mean) if self.regression else model.dimensions
        return (self.about.text_side, width) == (model.text_side, model.dimensions)

    def save(self, file: Path) -> None:
        parts = flatten(
            dictionary=self.dictionary,
            recogniser=self.recogniser,
            regression=self.regression,
            lexicon=self.lexicon,
        )
        save_fitted(file, _KIND, {"about": vars(self.about), "weights": list(self.weights)} | parts)

    def claim(self, text: str, lang: str | None) -> float:
        """How sure the pack is that a text is in its language. 0 leaves the text alone."""
        own = [self.about.lang]
        if lang is not None and not closest(lang, own) and language_tag(lang) != "en":
            return 0.0
        if lang is not None and closest(lang, own):
            return 0.0 if self.about.jargon or (self.regression and english_share(text) == 1) else 9.0
        if not self.recogniser or english_share(text) == 1:
            return 0.0
        # A word that the vocabulary has in other languages only is theirs, unless the user says otherwise.
        if (senses := look_up([text]).get(text)) and not closest(
            own[0], {sense.language for sense in senses}
        ):
            return 0.0
        listed = self.dictionary.substitute(text)[1] if self.dictionary else 0.0
        likelihood = max(self.recogniser.likelihood(words_of(text)), listed if listed > 0.7 else 0.0)
        return likelihood if likelihood >= _RECOGNISED else 0.0

    def rewrite(self, text: str) -> tuple[str, bool]:
        """The text for the model's usual vector, and whether the pack's views have anything to add."""
        replaced, share = self.dictionary.substitute(text) if self.dictionary else (text, 0.0)
        # Where sentences were learnt, they read a partly listed text better than a patchwork does.
        return (text, True) if self.regression and share < 1 else (replaced, False)

    def views(self, texts: Sequence[str], embed: Embed) -> PackViews:
        if not (self.regression and self.lexicon):
            raise BadInput(f"The {self.about.name} pack was learnt from no sentences.")
        split = [words_of(text) for text in texts]
        in_order, in_english_order, familiar = zip(*map(self.lexicon.glosses, split), strict=True)
        lines = [
            line or text for line, text in zip([*in_order, *in_english_order], [*texts, *texts], strict=True)
        ]
        predicted = np.stack([self.regression.predict(words) for words in split])
        vectors = np.stack([predicted, *np.split(embed(lines), 2)], axis=1)
        return PackViews(vectors, np.array([*map(length_of, in_order)]), np.array(familiar))

    def doubt(self, views: PackViews) -> Array:
        """The share of each text that is probably misread."""
        return np.asarray(1 - 0.8 * views.familiar)

    def fuse(self, usual: Vectors, views: PackViews) -> Vectors:
        """The less of a text the pack has seen before, the more the usual vector counts."""
        assert self.regression
        mean, trust = self.regression.mean, np.minimum(views.familiar / 0.9, 1)[:, None] ** 2
        weights = np.hstack(
            [self.weights[0] + (1 - trust) * min(4 * self.weights[0], 1) + 1e-3, trust * self.weights[1:]]
        )
        weights[:, 1] *= 1 - 1 / views.words  # For a lone word, the regression gives its usual company.
        weights /= weights.sum(1, keepdims=True)
        parts = (np.concatenate([usual[:, None], views.vectors], axis=1) - mean) * weights[..., None]
        mixed = np.stack(
            [
                self.regression.sharpen(mean + part.sum(0), 1 - w[0])
                for part, w in zip(parts, weights, strict=True)
            ]
        )
        return unit(mean + unit(mixed - mean) * np.linalg.norm(parts, axis=2).sum(1, keepdims=True))


def claiming_pack(text: str, lang: str | None, packs: Sequence[Pack]) -> Pack | None:
    """The one that is surest that the normalised text is in its language, if any is."""
    claims = [pack.claim(text, lang) for pack in packs]
    return packs[int(np.argmax(claims))] if any(claims) else None
