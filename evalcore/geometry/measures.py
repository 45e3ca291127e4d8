"""Every measure of one cloud of hidden states."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evalcore.geometry.dimension import SAME_POINT, twonn
from evalcore.geometry.isotropy import covariance, effective_rank, isoscore, mean_cosine

SCALARS = ("isoscore", "dimension", "mean_cosine", "mean_norm", "effective_rank", "points")
TWONN_POINTS = 1500


def measure_geometry(points: Tensor, project: bool = False) -> dict[str, Any]:
    """Measure [n, d] points, given in random order. Return SCALARS and the [d] arrays `spectrum`, `means`, `variances`.

    With `project`, also return each point's `x` and `y` on the first two principal components.
    """
    count, width = points.shape
    mean = points.mean(dim=0)
    centred = points - mean
    variances = centred.square().sum(dim=0) / max(count - 1, 1)
    measures = {
        "points": count,
        "mean_cosine": float(mean_cosine(points)) if count > 1 else math.nan,
        "mean_norm": float(mean.norm()),
        "means": mean.cpu().numpy(),
        "variances": variances.cpu().numpy(),
    }
    # Before the first layer, every pooled token is the same point. It has no shape to measure.
    if variances.sum() <= SAME_POINT**2 * mean.square().sum():
        undefined = dict.fromkeys(("isoscore", "dimension", "effective_rank"), math.nan)
        return measures | undefined | {"spectrum": np.zeros(width, np.float32)}
    cov = covariance(points).double()
    # With fewer points than dimensions, the smaller Gram matrix has the same non-zero eigenvalues.
    smaller = centred.double() @ centred.double().T / (count - 1) if count < width else cov
    spectrum = torch.linalg.eigvalsh(smaller).flip(0).clamp(min=0)
    measures |= {
        "isoscore": float(isoscore(cov)),
        "dimension": twonn(points[:TWONN_POINTS]),
        "effective_rank": float(effective_rank(spectrum)),
        "spectrum": np.pad(spectrum.float().cpu().numpy(), (0, width - len(spectrum))),
    }
    if project:
        left, singular, _ = torch.linalg.svd(centred, full_matrices=False)
        measures |= {"x": (left[:, 0] * singular[0]).cpu().numpy(), "y": (left[:, 1] * singular[1]).cpu().numpy()}
    return measures
