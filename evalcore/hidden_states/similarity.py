"""Linear CKA in its unbiased form (Kornblith et al. 2019; Nguyen et al. 2021). This needs no torch."""

import numpy as np


def kernel_direction(points: np.ndarray) -> np.ndarray:
    """Turn [n, d] points into a unit vector. The product of two models' vectors, for the same inputs, is their CKA.

    It is the U-centred Gram matrix (Székely and Rizzo 2014). It is NaN if the points are too few or all the same.
    """
    count = len(points)
    centred = (points - points.mean(axis=0)).astype(np.float32)
    if count < 4 or np.square(centred).sum() <= 1e-10 * np.square(points).sum():
        return np.full(count * count, np.nan, np.float32)
    gram = centred @ centred.T
    np.fill_diagonal(gram, 0)
    means = gram.sum(axis=0) / (count - 2)
    gram += means.sum() / (count - 1) - means - means[:, None]
    np.fill_diagonal(gram, 0)
    gram /= np.abs(gram).max()
    return gram.ravel() / np.linalg.norm(gram)


def cka(one: np.ndarray, other: np.ndarray) -> float:
    return min(float(kernel_direction(one) @ kernel_direction(other)), 1.0)
