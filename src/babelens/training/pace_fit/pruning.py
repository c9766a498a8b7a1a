"""Fit the text tower's token pruning, on text that ships with Babelens.

Each length of text gets the positions that best predict the others. An error in a position counts as much as
the text's vector depends on it, by the gradient along one random direction for each text.
"""

import random
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import torch
import transformers
from sentencepiece import SentencePieceProcessor
from torch import Tensor

from babelens.concepts.vocabulary import main_languages, names
from babelens.models.encoders.checkpoints import Checkpoint
from babelens.models.encoders.token_pruning import TokenPruning
from babelens.models.encoders.torch_towers import load_weights
from babelens.text import corpus
from babelens.text.normalise import normalise

_LENGTHS = (*range(2, 21), 22, 24, 28, 32, 44, 64)
"""The most tokens that each plan is for. One that knows where its texts end needs fewer positions."""
_COUNTS = (9, 12, 16, 18, 19, 20, 21, 23, 24, 25, 26, 28, 29, 30, 31, 32, 33, 34, 35, 37, 39, 41, 43, 45, 46)
"""How many positions each plan keeps, for a cosine of about 0.995 with the whole tower."""
_TEXTS_A_PLAN, _WITH_GRADIENTS = 96, 16
_RIDGE = 1e-4


class ProbedTower:
    """The text tower, giving its keys and values from the second layer on."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        model = load_weights(transformers.AutoModel, checkpoint).text_model
        self._model = model.eval().requires_grad_(False)
        self._seen: list[Tensor] = []
        model.embeddings.register_forward_hook(lambda _module, _inputs, output: output.requires_grad_())
        for layer in model.encoder.layers[1:]:
            for projection in (layer.self_attn.k_proj, layer.self_attn.v_proj):
                projection.register_forward_hook(lambda _module, _inputs, output: self._seen.append(output))

    @torch.no_grad()
    def projections(self, ids: Tensor) -> Tensor:
        """By text, projection, position and channel."""
        self._seen.clear()
        self._model(input_ids=ids)
        return torch.stack(self._seen, 1)

    def sensitivities(self, ids: Tensor) -> Tensor:
        """The squared gradient, by text, projection and position."""
        self._seen.clear()
        vectors = torch.nn.functional.normalize(self._model(input_ids=ids).pooler_output)
        gradients = torch.autograd.grad((vectors * torch.randn_like(vectors)).sum(), self._seen)
        return torch.stack(gradients, 1).square().sum(3)


class _Moments(NamedTuple):
    """Of the texts of one plan. Each has the projection and then the position as its first axes."""

    means: Tensor
    covariances: Tensor
    """Between positions, summed over the channels."""
    sensitivities: Tensor

    def products_around(self, centres: Tensor) -> Tensor:
        offsets = self.means - centres
        return self.covariances + offsets @ offsets.mT


def fit_pruning(checkpoint: Checkpoint) -> TokenPruning:
    torch.manual_seed(0)
    tower = ProbedTower(checkpoint)
    tokeniser = SentencePieceProcessor(str(checkpoint.folder / "tokenizer.model"))
    texts = _texts()
    samples = (
        _padded(tokeniser, texts, shorter + 1, longest) for shorter, longest in pairwise((0, *_LENGTHS))
    )
    moments = [_moments(tower, torch.tensor(list(islice(ids, _TEXTS_A_PLAN)))) for ids in samples]
    means, most = _idle_means(moments), max(_COUNTS)
    orders, mixings = [], []
    for one, count in zip(moments, _COUNTS, strict=True):
        products = one.products_around(means).double()
        orders.append(order := rank_positions(products, one.sensitivities, most))
        mixings.append(torch.nn.functional.pad(fit_mixing(products, order[:count]), (0, most - count)))
    return TokenPruning(
        longest=np.array(_LENGTHS),
        orders=np.array(orders),
        counts=np.array(_COUNTS),
        means=means.flatten(0, 1).numpy(),
        mixing=torch.stack(mixings).flatten(0, 2).numpy(),
    )


def rank_positions(products: Tensor, sensitivities: Tensor, count: int) -> list[int]:
    """The last position, which is pooled, and then always the one that explains most of what is left.

    `products[p, i, j]` is the mean product of two positions' deviations from their means, in projection `p`.
    """
    order = [products.shape[1] - 1]
    while len(order) < count:
        taken = products[:, order[-1]]
        products = products - taken[:, :, None] * taken[:, None] / (taken[:, order[-1], None, None] + 1e-9)
        explained = (products.square() * sensitivities[:, :, None]).sum(1)
        gains = (explained / (products.diagonal(dim1=1, dim2=2) + 1e-6)).sum(0)
        gains[order] = -torch.inf
        order.append(int(gains.argmax()))
    return order


def fit_mixing(products: Tensor, kept: list[int]) -> Tensor:
    """Each position's ridge regression on the kept ones, for each projection."""
    own = torch.eye(len(kept), dtype=products.dtype)
    ridge = _RIDGE * products.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] * own
    mixing: Tensor = products[:, :, kept] @ torch.linalg.inv(products[:, kept][:, :, kept] + ridge)
    mixing[:, kept] = own
    return mixing.float()


def _moments(tower: ProbedTower, ids: Tensor) -> _Moments:
    projections = torch.cat([tower.projections(batch) for batch in torch.split(ids, 8)])
    means = projections.mean(0)
    projections -= means
    sensitivities = torch.cat([tower.sensitivities(batch) for batch in torch.split(ids[:_WITH_GRADIENTS], 4)])
    return _Moments(means, (projections @ projections.mT).mean(0), sensitivities.mean(0))


def _idle_means(moments: list[_Moments]) -> Tensor:
    """Each position's mean, taken mostly from those lengths of text at which it varies least."""
    variances = torch.stack([one.covariances.diagonal(dim1=1, dim2=2).mean(0) for one in moments])
    weights = variances[:, None, :, None] ** -2
    return (torch.stack([one.means for one in moments]) * weights).sum(0) / weights.sum(0)


def _padded(
    tokeniser: SentencePieceProcessor, texts: Iterator[str], shortest: int, longest: int
) -> Iterator[list[int]]:
    for text in texts:
        ids = [*tokeniser.encode(normalise(text)), tokeniser.eos_id()]
        if shortest <= len(ids) <= longest:
            yield ids + [tokeniser.pad_id()] * (_LENGTHS[-1] - len(ids))


def _texts() -> Iterator[str]:
    """Queries and labels without end, half of them English. Some are cut short, and some run on."""
    chance = random.Random(0)
    sentences = [line for lines in corpus.parallel_sentences().values() for line in lines]
    labels = [name for lang in sorted(main_languages()) for some in names(lang).values() for name in some]
    english_labels = [name for some in names("en").values() for name in some]
    english = corpus.lines("queries")
    sources = [english, english, sentences, sentences, english_labels, labels]
    while True:
        count = chance.choice([1, 1, 1, 1, 1, 1, 2, 4])
        words = " ".join(chance.choice(chance.choice(sources)) for _ in range(count)).split()
        yield " ".join(words[chance.randrange(len(words)) :] if chance.random() < 0.2 else words)
