"""Intrinsic dimension by TwoNN (Facco et al. 2017)."""

import math

import torch
from torch import Tensor

DISCARDED = 0.1
"""The share of largest ratios that is left out of the fit, as in the paper."""
SAME_POINT = 1e-5
"""Rounding alone moves one input's state by about this share of its length, from batch to batch."""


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
