"""Fitting the query correction: a linear map that stresses what tells photos apart, such as colours."""

import numpy as np
from scipy.special import softmax

from babelens.models.multilingual.bridge import HUB_WEIGHT
from babelens.vectors import Array, Scores, Vectors

_SHARPNESS = 80
"""From scores to log-odds."""
_DAMPING = 8
"""In mean variances. Chosen, like the strength, on the photos that the calibration uses."""
_STRENGTH = 0.005
"""The deviation of what the map adds to a score."""
_GALLERY = 1000


def fit_query_correction(texts: Vectors, own: Array, images: Vectors, hubness: Scores) -> Array:
    """One preconditioned gradient step on InfoNCE. `own` is each text's row of `images`.

    The last row is the bias.
    """
    typical_text, mean_image = texts.mean(0), images.mean(0)
    gradient = np.zeros((texts.shape[1], images.shape[1]))
    for gallery in np.array_split(np.arange(len(images)), -(-len(images) // _GALLERY)):
        asked = np.isin(own, gallery)
        scores = texts[asked] @ images[gallery].T - HUB_WEIGHT * hubness[gallery]
        expected = softmax(_SHARPNESS * scores, axis=1) @ images[gallery]
        gradient += (texts[asked] - typical_text).T @ (images[own[asked]] - expected)
    step = _damped_inverse(texts) @ gradient @ _damped_inverse(images)
    # A text's score with the typical photo stays as it is.
    step -= np.outer(step @ mean_image, mean_image) / (mean_image @ mean_image)
    step *= _STRENGTH / ((texts[:_GALLERY] - typical_text) @ step @ images[:_GALLERY].T).std()
    return np.vstack([step, -typical_text @ step]).astype(np.float32)


def _damped_inverse(vectors: Vectors) -> Array:
    covariance = np.cov(vectors.T)
    return np.linalg.inv(covariance + _DAMPING * covariance.diagonal().mean() * np.eye(len(covariance)))
