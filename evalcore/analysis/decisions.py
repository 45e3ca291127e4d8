"""Turn a family of differences into outcomes, and decide whether more seeds are worth training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from evalcore.analysis.statistic import ALPHA, Difference, benjamini_hochberg, holm

Outcome = Literal[
    "better", "worse", "higher", "lower", "less stable", "equivalent", "identical", "not settled", "no verdict"
]
"""A measure of geometry is higher or lower, and never better or worse."""
DIRECTED = ("better", "worse", "higher", "lower")
_FUTILITY_ERRORS = 1.0
"""`settle` gives up on a gap that would not pass even after moving this many standard errors in its favour."""


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    corrected_p: float
    level: float
    """The uncorrected p that passes, with the other comparisons as they are. If it is equivalent: in that test."""
    may_settle: bool
    """Whether it is undecided, and a later look of its sequential test could decide it."""


def decide(family: Sequence[Difference], margin: float | None = None, is_primary: bool = True) -> list[Decision]:
    """Decide each difference, correcting over the family once for differences and once for equivalence.

    For primary comparisons, Holm's correction bounds the chance of any false verdict. The others are many, so there the
    Benjamini–Hochberg procedure bounds the share of false verdicts.
    """
    correct = holm if is_primary else benjamini_hochberg
    different = correct(np.array([found.p for found in family]))
    within = correct(np.array([found.equivalence_p(margin) if margin else 1.0 for found in family]))
    level, level_within = (_level(corrected, is_primary) for corrected in (different, within))
    decisions = []
    for found, p, p_within in zip(family, different.tolist(), within.tolist(), strict=True):
        outcome: Outcome = "not settled"
        if p_within <= ALPHA:
            outcome = "equivalent"
        elif p <= ALPHA:
            outcome = "better" if found.value > 0 else "worse"
        may_settle = outcome == "not settled" and _may_settle(found, margin, level, level_within)
        decisions.append(Decision(outcome, p, level_within if outcome == "equivalent" else level, may_settle))
    return decisions


def _level(corrected: np.ndarray, is_primary: bool) -> float:
    passed = int((corrected <= ALPHA).sum())
    count = len(corrected)
    return ALPHA / max(count - passed, 1) if is_primary else ALPHA * min((passed + 1) / max(count, 1), 1)


def _may_settle(found: Difference, margin: float | None, level: float, level_within: float) -> bool:
    """Guess whether the last look could decide it.

    Giving up can only lower the false rates, so this need not be exact.
    """
    if not found.looks:
        return False
    found = abs(found)
    last = found.with_seeds(found.looks[-1])
    drift = _FUTILITY_ERRORS * max(found.below.error**2 - last.below.error**2, 0) ** 0.5
    if replace(last, value=found.value + drift).p <= level:
        return True
    return margin is not None and replace(last, value=max(found.value - drift, 0)).equivalence_p(margin) <= level_within
