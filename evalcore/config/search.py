"""Adding seeds until a comparison is decided."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from evalcore.config.base import Real, Spec, Whole
from evalcore.config.overrides import Overrides, flatten

Margin = Annotated[Real, Field(gt=0, le=100)]
_GROWTH = 1.5


class Settle(Spec):
    baseline: str | None = None
    max_seeds: Whole = Field(20, ge=3, le=1000)
    margin: Margin | None = None

    def looks(self, first: int) -> tuple[int, ...]:
        """The numbers of seeds at which the test is taken. Every look costs some power, so they are few."""
        counts = [first]
        while counts[-1] < self.max_seeds:
            following = math.ceil(_GROWTH * counts[-1])
            counts.append(self.max_seeds if 1.25 * following > self.max_seeds else following)
        return tuple(counts)


def continued(seeds: Sequence[int], count: int) -> tuple[int, ...]:
    """These seeds, and as many of those that follow the highest as make `count`."""
    return (*seeds, *range(max(seeds) + 1, max(seeds) + 1 + count - len(seeds)))


_NOT_TUNABLE = ("holdout", "max_eval_rows", "keep_weights", "predict_test", "tokenizer", "start_from", "head_labels")


class Tuned(list[Any]):
    """Values to pick between, where a plain list is a sweep."""


def _check(settings: dict[str, Any]) -> dict[str, Any]:
    for path, values in flatten(settings).items():
        if path in (*_NOT_TUNABLE, "zero_shot", "geometry_only"):
            raise ValueError(f"{path} cannot be tuned. Set it, or sweep over it.")
        if not isinstance(values, list) or len(values) < 2:
            raise ValueError(f"{path} needs a list of two or more values to pick between.")
        if path == "epochs" and 0 in values:
            raise ValueError("epochs cannot be 0 here, since a run that does not train has no holdout.")
    return settings


Tune = Annotated[Overrides, AfterValidator(_check)]


def tuned(settings: dict[str, Any]) -> dict[str, Tuned]:
    return {path: Tuned(values) for path, values in flatten(settings).items()}


def tried_points(points: int, budget: int) -> list[int]:
    """All of a grid's points, or as many random ones as the budget allows."""
    return sorted(np.random.RandomState(0).permutation(points)[:budget].tolist())
