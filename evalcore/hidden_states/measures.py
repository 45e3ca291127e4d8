"""Every measure of one cloud of hidden states."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evalcore.hidden_states.isotropy import (
    corrected_effective_rank,
    corrected_isoscore,
    eigenvalues,
    mean_cosine,
    on_one_thread,
    smaller_scatter,
)

DISCARDED = 0.1
"""The share of largest ratios that is left out of the fit, as in the paper."""
SAME_POINT = 1e-5
"""Rounding alone moves one input's state by about this share of its length, from batch to batch."""
SCALARS = ("isoscore", "dimension", "mean_cosine", "mean_norm", "effective_rank", "points")
TWONN_POINTS = 1500
PROJECTED_POINTS = 200
_FEWEST_POINTS = 8
"""Each quarter of the points must have a spread."""


def twonn(points: Tensor) -> float:
    """Estimate the dimension of [n, d] points. Return NaN if fewer than 10 are distinct."""
    points = points.double()
    tolerance = SAME_POINT**2 * points.square().sum(dim=1).mean()
    centred = points - points.mean(dim=0)
    norms = centred.square().sum(dim=1)
    squared = torch.addmm(norms[:, None] + norms, centred, centred.T, alpha=-2)
    distinct = ~(squared <= tolerance).tril(diagonal=-1).any(dim=1)
    count = int(distinct.sum())
    if count < 10:
        return math.nan
    if count < len(points):
        squared = squared[distinct][:, distinct]
    nearest = squared.fill_diagonal_(math.inf).topk(2, dim=1, largest=False).values
    kept = int(count * (1 - DISCARDED))
    x = 0.5 * (nearest[:, 1] / nearest[:, 0]).log().sort().values[:kept]
    y = -torch.log1p(-torch.arange(1, kept + 1, dtype=x.dtype, device=x.device) / count)
    return float(x @ y / (x @ x)) if x.any() else math.nan


def measure_geometry(points: Tensor, project: bool = False) -> dict[str, Any]:
    """Measure [n, d] points, given in random order. Return SCALARS and the [d] arrays `spectrum`, `means`, `variances`.

    With `project`, also return the first points' `x` and `y` on their first two principal components.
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
    scatter = smaller_scatter(centred)
    spectrum = eigenvalues(scatter) / (count - 1)
    has_enough = count >= _FEWEST_POINTS
    measures |= {
        "isoscore": float(corrected_isoscore(centred, scatter)) if has_enough else math.nan,
        "dimension": twonn(points[:TWONN_POINTS]),
        "effective_rank": float(corrected_effective_rank(points, spectrum)) if has_enough else math.nan,
        "spectrum": np.pad(spectrum.float().cpu().numpy(), (0, width - len(spectrum))),
    }
    if project:
        shown = (points[:PROJECTED_POINTS] - points[:PROJECTED_POINTS].mean(dim=0)).cpu()
        with on_one_thread():
            squares, directions = torch.linalg.eigh(shown @ shown.T)
        y, x = (directions[:, -2:] * squares[-2:].clamp(min=0).sqrt()).T.numpy()
        measures |= {"x": x.copy(), "y": y.copy()}
    return measures
