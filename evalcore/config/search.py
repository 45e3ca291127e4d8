"""The settings of `settle`, which adds seeds, and `tune`, which picks hyperparameters."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from evalcore.config.base import Integer, Number, Spec
from evalcore.config.overrides import Overrides, flatten_settings

Margin = Annotated[Number, Field(gt=0, le=100)]
_GROWTH = 1.5


def _seeds_for_bound(failure_rate: float | None) -> int:
    """Return the fewest seeds whose 95% bound on the failure rate is below this one, if none of them fails."""
    return math.ceil(math.log(0.05) / math.log(1 - failure_rate)) if failure_rate else 0


class Settle(Spec):
    """Add seeds until the primary comparison is decided."""

    baseline: str | None = None
    """Defaults to the study's baseline, or else to its first recipe."""
    failure_rate: Number | None = Field(None, ge=0.003, lt=1)
    """Train enough seeds to show that runs fail less often than this, such as 0.2, provided that none fails."""
    max_seeds: Integer = Field(
        default_factory=lambda fields: max(20, _seeds_for_bound(fields.get("failure_rate"))), ge=3, le=1000
    )
    """The most seeds that any recipe gets. Defaults to 20, or to what `failure_rate` takes."""
    margin: Margin | None = None
    """Also stop once a difference is shown to be smaller than this many points."""

    @property
    def min_seeds(self) -> int:
        return _seeds_for_bound(self.failure_rate)

    def looks(self, first: int) -> tuple[int, ...]:
        """Return the seed counts at which to test. Each test costs some power, so there are few."""
        counts = [max(first, self.min_seeds)]
        while counts[-1] < self.max_seeds:
            following = math.ceil(_GROWTH * counts[-1])
            counts.append(self.max_seeds if 1.25 * following > self.max_seeds else following)
        return tuple(counts)


def extend_seeds(seeds: Sequence[int], count: int) -> tuple[int, ...]:
    """Extend `seeds` to `count` seeds, counting up from the highest."""
    return (*seeds, *range(max(seeds) + 1, max(seeds) + 1 + count - len(seeds)))


_NOT_TUNABLE = ("holdout", "max_eval_rows", "keep_weights", "predict_test", "tokenizer", "start_from", "head_labels")


class Tuned(list[Any]):
    """Values for `tune` to pick between. A plain list is a sweep."""


def _check(settings: dict[str, Any]) -> dict[str, Any]:
    for path, values in flatten_settings(settings).items():
        if path in (*_NOT_TUNABLE, "zero_shot", "geometry_only", "share_start"):
            raise ValueError(f"{path} cannot be tuned. Set it, or sweep over it.")
        if not isinstance(values, list) or len(values) < 2:
            raise ValueError(f"{path} needs a list of two or more values to pick between.")
        if path == "epochs" and 0 in values:
            raise ValueError("epochs cannot be 0 here, since a run that does not train has no holdout.")
    return settings


Tune = Annotated[Overrides, AfterValidator(_check)]


def as_tuned_values(settings: dict[str, Any]) -> dict[str, Tuned]:
    return {path: Tuned(values) for path, values in flatten_settings(settings).items()}


def points_to_try(points: int, budget: int) -> list[int]:
    """Return the points of a grid to try: all of them, or as many random ones as the budget allows."""
    return sorted(np.random.RandomState(0).permutation(points)[:budget].tolist())
