"""Laying images and texts out on one plane."""

import numpy as np

from babelens.vectors import Array, Vectors, unit


def layout(vectors: Vectors, is_text: Array) -> Array:
    """An x and a y from 0 to 1 for each vector, by t-SNE."""
    from sklearn.manifold import TSNE

    similarity = across_the_gap(vectors, is_text)
    distances = similarity.max() - similarity
    np.fill_diagonal(distances, 0)
    perplexity = min(20, max(1, (len(vectors) - 1) / 3))
    tsne = TSNE(perplexity=perplexity, metric="precomputed", init="random", max_iter=600, random_state=0)
    places = tsne.fit_transform(distances)
    return np.asarray((places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-9))


def across_the_gap(vectors: Vectors, is_text: Array) -> Array:
    """Similarities under which an image can be a text's nearest neighbour.

    By cosine, any two texts are closer than a text and its own image, and a map shows only two clouds.
    So each modality is centred, and each pairing of modalities is brought to the same mean and spread.
    """
    centred = vectors.copy()
    sides = [side for side in (is_text, ~is_text) if side.any()]
    for side in sides:
        centred[side] -= vectors[side].mean(0)
    similarity = unit(centred) @ unit(centred).T
    others = ~np.eye(len(vectors), dtype=bool)
    for block in (np.outer(rows, columns) & others for rows in sides for columns in sides):
        if (values := similarity[block]).size:
            similarity[block] = (values - values.mean()) / max(values.std(), 1e-6)
    return similarity
