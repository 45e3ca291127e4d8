"""Adding seeds until a comparison is decided."""

import math
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from evalcore.spec.base import Real, Spec, Whole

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
