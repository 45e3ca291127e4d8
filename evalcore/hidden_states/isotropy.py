"""How evenly a cloud of points uses its dimensions."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


def covariance(points: Tensor, real: Tensor | None = None) -> Tensor:
    """Return the [d, d] covariance of [n, d] points, in at least fp32. An [n] mask `real` selects the points to use."""
    with torch.autocast(points.device.type, enabled=False):
        points = points.to(torch.promote_types(points.dtype, torch.float32))
        if real is None:
            return _Gram.apply(points - points.mean(dim=0)) / max(len(points) - 1, 1)
        count = real.sum()
        mask = real[:, None]
        return _Gram.apply((points - (points * mask).sum(dim=0) / count) * mask) / (count - 1).clamp(min=1)


class _Gram(torch.autograd.Function):
    """XᵀX, with a gradient that takes one matrix product instead of autograd's two."""

    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, points: Tensor) -> Tensor:
        context.save_for_backward(points)
        return points.T @ points

    @staticmethod
    def backward(context: torch.autograd.function.FunctionCtx, gradient: Tensor) -> Tensor:
        (points,) = context.saved_tensors  # type: ignore[attr-defined]
        return points @ (gradient + gradient.T)


def isoscore(cov: Tensor) -> Tensor:
    """Return the IsoScore of a [d, d] covariance: (k − 1)/(d − 1) if k directions share all the variance equally."""
    return (cov.diagonal().sum().square() / cov.square().sum() - 1) / (len(cov) - 1)


def isoscore_star(points: Tensor, reference: Tensor, shrinkage: float, real: Tensor | None = None) -> Tensor:
    """Return the IsoScore of [n, d] points, with their covariance shrunk towards a [d, d] reference."""
    return isoscore((1 - shrinkage) * covariance(points, real) + shrinkage * reference)


def cosine_sum(points: Tensor, real: Tensor | None = None) -> Tensor:
    """Sum the cosines over all ordered pairs of different [n, d] points, in O(n)."""
    unit = torch.nn.functional.normalize(points.to(torch.promote_types(points.dtype, torch.float32)), dim=1)
    if real is None:
        return unit.sum(dim=0).square().sum() - len(points)
    return (unit * real[:, None]).sum(dim=0).square().sum() - real.sum()


def mean_cosine(points: Tensor) -> Tensor:
    return cosine_sum(points) / (len(points) * (len(points) - 1))


def corrected_isoscore(centred: Tensor, scatter: Tensor) -> Tensor:
    """Estimate the IsoScore of the population that [n, d] centred points are drawn from. `scatter` is XᵀX or XXᵀ.

    A sample's own ‖Σ‖² is too high by about (tr Σ)² / n. These estimates of it and of (tr Σ)² are unbiased for any
    distribution (Himeno and Yamada 2014). Their common factor is left out.
    """
    count, width = centred.shape
    lengths = centred.square().sum(dim=1).double()
    squares = scatter.double().square().sum()
    trace_squared = lengths.sum().square()
    fourth_powers = count * (count - 1) * lengths.square().sum()
    top = 2 * squares + (count**2 - 3 * count + 1) * trace_squared - fourth_powers
    bottom = (count - 1) * (count - 2) * squares + trace_squared - fourth_powers
    return ((top / bottom.clamp(min=1e-30) - 1) / (width - 1)).clamp(0, 1)


def smaller_scatter(centred: Tensor) -> Tensor:
    """Return XᵀX or XXᵀ, whichever is smaller. They have the same non-zero eigenvalues."""
    return centred @ centred.T if len(centred) < centred.shape[1] else centred.T @ centred


@contextmanager
def on_one_thread() -> Iterator[None]:
    """An eigensolver has many short steps. Waking other threads for each makes it several times slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@on_one_thread()
def eigenvalues(scatter: Tensor) -> Tensor:
    return torch.linalg.eigvalsh(scatter).flip(0).clamp(min=0).double()


def corrected_effective_rank(points: Tensor, spectrum: Tensor) -> Tensor:
    """Estimate the population's effective rank from [n, d] points in random order, and their own spectrum.

    That is the exponential of the entropy of the eigenvalues' shares. A sample's entropy is too low, by a series in
    1/n. So it is also taken on halves, and with few points on quarters, and extrapolated as Richardson does.
    """

    def entropy(values: Tensor) -> Tensor:
        return torch.special.entr(values / values.sum().clamp(min=1e-30)).sum()

    def of_parts(count: int) -> Tensor:
        parts = (part - part.mean(dim=0) for part in points.tensor_split(count))
        return torch.stack([entropy(eigenvalues(smaller_scatter(part))) for part in parts]).mean()

    whole = entropy(spectrum)
    halves = of_parts(2)
    has_few_points = len(points) < 2 * points.shape[1]
    limit = (8 * whole - 6 * halves + of_parts(4)) / 3 if has_few_points else 2 * whole - halves
    return limit.exp().clamp(1, points.shape[1])


class RunningCovariance:
    """The covariance of more points than fit in memory."""

    def __init__(self) -> None:
        self.count = 0
        self._mean: Tensor | float = 0.0
        self._scatter: Tensor | float = 0.0

    def add(self, points: Tensor) -> None:
        # Merging centred parts (Chan et al.) avoids the cancellation in E[xxᵀ] − μμᵀ when the mean is large.
        count = self.count + len(points)
        shift = points.float().mean(dim=0).cpu().double() - self._mean
        within = covariance(points).cpu().double() * max(len(points) - 1, 1)
        self._scatter = self._scatter + within + torch.outer(shift, shift) * (self.count * len(points) / count)
        self._mean = self._mean + shift * (len(points) / count)
        self.count = count

    def value(self) -> Tensor:
        return torch.as_tensor(self._scatter / max(self.count - 1, 1)).float()
