"""Whether the re-ranker's network would do better on word and patch states than on pooled vectors.

python benchmarks/reranker_states.py DATA SCRATCH

Libraries store no patch states, so this trains the product's network outside the product. It learns from the
English captions of 2,000 photos of `photos-train`, and reorders the top ten of a plain search among 500
photos of `photos-dev`. The rate and the epoch are chosen on 400 other training photos.
"""

import pickle
import random
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from stock import report

from babelens.datasets import read_dataset
from babelens.images.decoding import decode
from babelens.models.encoders.compiler.towers import siglip_image
from babelens.models.encoders.onnx_towers import SiglipFocuses
from babelens.models.model import Model, clean
from babelens.models.multilingual.bridge import HUB_WEIGHT
from babelens.models.reranker import cross_attend
from babelens.training.gradient.objectives.reranking import listwise, starting_weights
from babelens.vectors import unit
from babelens.work import batched, quiet

TRAINING, HELD_OUT, TESTED = 2000, 400, 500
CANDIDATES, WIDTH, EPOCHS, RATES, SEEDS = 10, 32, 3, (2e-3, 1e-2), 3
TEMPERATURE = 0.01


class Windows(SiglipFocuses):
    """Pools the whole picture, and then each of 25 overlapping windows of six patches by six."""

    name = "windows"

    def build(self, graph):
        near = [np.isin(range(14), range(start, start + 6)) for start in range(0, 9, 2)]
        masks = [np.ones(196, bool), *(np.outer(down, across).ravel() for down in near for across in near)]
        return siglip_image(graph, self.checkpoint, masks=np.array(masks))


class Pair(NamedTuple):
    windows: np.ndarray
    patches: np.ndarray
    """The last states, averaged two by two."""
    caption: np.ndarray
    words: np.ndarray
    """The text tower's vector for each word alone."""
    word_states: np.ndarray
    """The word encoder's, in context."""


def pairs_of(folder, count, model, file):
    if not file.exists():
        tower, side, pairs = Windows(model.checkpoint, quiet), model.text_side, []
        samples = {sample.image.path: sample for sample in read_dataset(folder) if sample.lang == "en"}
        for path in random.Random(0).sample(sorted(samples), count):
            windows, states = np.split(tower.run(tower.prepare(decode(path, tower.side).pixels)), [26])
            text = clean(samples[path].caption)
            encoded = side.parser.encoder().encode(text)
            patches = states.reshape(7, 2, 7, 2, -1).mean((1, 3)).reshape(49, -1)
            parts = windows, patches, side.embed([text])[0], side.embed(encoded.words), encoded.states
            pairs.append([part.astype(np.float16) for part in parts])
        file.write_bytes(pickle.dumps(pairs))
    return [Pair(*(part.astype(np.float32) for part in parts)) for parts in pickle.loads(file.read_bytes())]


class Cases:
    """Each caption with its best candidates. The right one has the caption's own number."""

    def __init__(self, pairs, model, design):
        images = np.stack([pair.windows[0] for pair in pairs])
        captions = np.stack([pair.caption for pair in pairs])
        scores = torch.from_numpy(captions @ images.T - HUB_WEIGHT * model.hubness(images))
        self.scores, self.candidates = scores.topk(CANDIDATES)
        words, views = zip(*map(design, pairs), strict=True)
        self.words, self.views = [*map(torch.from_numpy, words)], torch.from_numpy(np.stack(views))

    def logits(self, weights, number):
        views = self.views[self.candidates[number]]
        lifts = cross_attend(torch, weights, self.words[number], views, torch.ones(views.shape[:2]))
        return self.scores[number] / TEMPERATURE + lifts

    @torch.no_grad()
    def right_first(self, weights):
        numbers = range(len(self.words))
        return np.array([self.candidates[n, self.logits(weights, n).argmax()] == n for n in numbers])


def trained(training, held_out, seed):
    """The best weights on the held-out photos, which may be the untrained ones."""
    checkpoints = []
    for rate in RATES:
        torch.manual_seed(seed)
        weights = starting_weights(training.views.mean((0, 1)), WIDTH, training.views.shape[1])
        checkpoints.append({name: weight.clone() for name, weight in weights.items()})
        learnt = [weight.requires_grad_() for name, weight in weights.items() if name != "centre"]
        optimiser = torch.optim.AdamW(learnt, rate)
        for _ in range(EPOCHS):
            for batch in batched(torch.randperm(len(training.words)).tolist(), 32):
                optimiser.zero_grad()
                losses = [listwise(training.logits(weights, n), training.candidates[n] == n) for n in batch]
                torch.stack(losses).mean().backward()
                optimiser.step()
            checkpoints.append({name: weight.detach().clone() for name, weight in weights.items()})
    return max(checkpoints, key=lambda weights: held_out.right_first(weights).mean())


if __name__ == "__main__":
    data, scratch = map(Path, sys.argv[1:3])
    model = Model(remember=True)
    photos = pairs_of(data / "photos-train", TRAINING + HELD_OUT, model, scratch / "states-train.pickle")
    sets = (
        photos[:TRAINING],
        photos[TRAINING:],
        pairs_of(data / "photos-dev", TESTED, model, scratch / "states-dev.pickle"),
    )
    typical_text = model.text_side.bridge.centre
    typical_state = np.concatenate([pair.word_states for pair in photos]).mean(0)
    designs = {
        "words and windows in the shared space": lambda pair: (
            unit(np.vstack([pair.caption, pair.words]) - typical_text),
            pair.windows,
        ),
        "word states and patch states": lambda pair: (
            unit(np.vstack([pair.word_states.mean(0), pair.word_states]) - typical_state),
            unit(pair.patches),
        ),
    }
    for name, design in designs.items():
        training, held_out, tested = (Cases(pairs, model, design) for pairs in sets)
        before = tested.candidates[:, 0].numpy() == np.arange(TESTED)
        after = np.mean([tested.right_first(trained(training, held_out, seed)) for seed in range(SEEDS)], 0)
        gains = 100 * (after - before)
        margin = 1.96 * gains.std(ddof=1) / TESTED**0.5
        report(name, without=100 * before.mean(), gain=gains.mean(), margin=margin)
