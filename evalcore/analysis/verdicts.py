"""Compare each recipe with a baseline, in each column of a table."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evalcore.analysis.columns import Column
from evalcore.analysis.curves import OnCurves, Rivals
from evalcore.analysis.decisions import DIRECTED, Outcome, decide
from evalcore.analysis.failures import (
    Failures,
    count_failures,
    is_bad_luck_likely,
    less_stable,
    typical_difference,
    win_chance,
)
from evalcore.analysis.runs import group_by
from evalcore.analysis.sides import Side, Sides
from evalcore.analysis.statistic import ALPHA, Difference, seeds_to_settle
from evalcore.errors import EvalcoreError

SamePredictions = Callable[[Column, str, str], bool]
"""Takes a column and two run ids, and returns whether their predictions are equal."""
_OF_GEOMETRY: dict[Outcome, Outcome] = {"better": "higher", "worse": "lower"}


@dataclass(frozen=True)
class Comparison:
    baseline: str
    primary: str
    """A column's title, or AVERAGE."""
    margin: float | None = None


@dataclass(frozen=True)
class Verdict:
    recipe: str
    baseline: str
    key: str
    """A column's title, or AVERAGE."""
    scores: tuple[float, float]
    """The recipe's score and the baseline's, as the table has them."""
    outcome: Outcome
    """What holds on new examples, unless `over_seeds_only` is set."""
    difference: Difference | None = None
    """The difference between the typical runs, which is what is tested."""
    corrected_p: float | None = None
    examples: int = 0
    seeds_needed: int | None = None
    """If it is not settled: the seeds per recipe that would settle a gap of this size, if any number would."""
    reason: str = ""
    """Why there is no verdict."""
    on_these_examples: Outcome | None = None
    """The outcome of the same test with seed noise alone."""
    over_seeds_only: bool = False
    is_primary: bool = False
    margin: float | None = None
    win_chance: float | None = None
    """The chance that a run of the recipe beats a run of the baseline."""
    failures: tuple[Failures, Failures] | None = None
    """The failures of the recipe and of the baseline, unless no seed changes either."""
    look: int = 0
    """Under `settle`: how many of the first seeds it is based on."""
    next_seeds: int | None = None
    """Under `settle`: the seeds of the next look, if more seeds may still decide it."""
    level: float = ALPHA
    """The uncorrected level at which its word was decided. With several comparisons that is below 5%."""
    sign: int = 1
    """−1 if lower is better. Gaps and intervals are always the recipe's score minus the baseline's."""
    on_curves: OnCurves | None = None
    is_about_a_score: bool = True
    """False for a measure of geometry."""

    @property
    def gap(self) -> float:
        return self.scores[0] - self.scores[1]

    @property
    def typical_gap(self) -> float:
        return self.difference.value if self.difference else self.gap

    @property
    def tests_table_gap(self) -> bool:
        """Return whether the tested gap is that of the table's scores, as under a median with no collapsed run."""
        return math.isclose(self.typical_gap, self.gap)

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """Return the interval of the tested gap. It excludes zero exactly when the word is better or worse.

        At the level that decided the word, that holds by itself unless another word takes precedence. The interval is
        then widened to reach zero, as Berger and Hsu do for a test of equivalence.
        """
        if not self.difference:
            return None
        low, high = self.difference.interval(self.level)
        return (low, high) if self.outcome in DIRECTED else (min(low, 0.0), max(high, 0.0))

    @property
    def confidence(self) -> float | None:
        """Return that of the interval, in percent."""
        return 100 - 100 * self.level if self.difference else None

    @property
    def has_failed_runs(self) -> bool:
        return any(side.failed for side in self.failures or ())

    @property
    def is_negligible(self) -> bool:
        """Return whether the gap is within the margin, smaller than two examples, or too small to print."""
        two_examples = 200 / self.examples if self.examples else 0
        return self.is_about_a_score and abs(self.typical_gap) < max(self.margin or 0, two_examples, 0.05)

    @property
    def is_tested(self) -> bool:
        """Return whether the correction counts this comparison."""
        return self.difference is not None and self.outcome != "identical"

    @property
    def is_within_margin(self) -> bool:
        """Return whether it is shown to be no worse than the margin, if there is one."""
        if not (self.margin and self.difference):
            return True
        return min(self.sign * gap for gap in (*self.difference.interval(), self.gap)) >= -self.margin

    @property
    def test(self) -> str | None:
        """Describe the test, such as "primary, paired, sequential"."""
        if not (self.difference and self.is_tested):
            return None
        parts = ["primary" if self.is_primary else "secondary", "paired" if self.difference.is_paired else "unpaired"]
        extras = {"sequential": self.difference.looks, "over seeds only": self.over_seeds_only}
        return ", ".join([*parts, *(name for name, applies in extras.items() if applies)])

    @property
    def only_here(self) -> Outcome | None:
        """Return better or worse, if that is shown for these examples but not for new ones."""
        is_open = self.over_seeds_only or self.outcome == "not settled"
        outcome = self.outcome if self.over_seeds_only else self.on_these_examples
        return outcome if is_open and outcome in ("better", "worse") else None


def compare_recipes(
    sides: Sides, rivals: Iterable[Rivals], keys: list[str], question: Comparison, same: SamePredictions
) -> list[Verdict]:
    """Return all verdicts. The primary comparisons are corrected as one family, and the other scores as a second.

    Geometry is a third, so that showing it changes no verdict on a score.
    """
    found = [
        replace(
            uncorrected_verdict(sides, recipe, key, replace(question, baseline=baseline), same), on_curves=on_curves
        )
        for recipe, baseline, on_curves in rivals
        for key in keys
        if sides.weights((recipe, baseline), key)
    ]
    families = group_by(
        (v for v in found if v.is_tested), lambda verdict: (verdict.is_primary, verdict.is_about_a_score)
    )
    decided = {(v.recipe, v.key): v for family in families.values() for v in _decided(family, family[0].margin)}
    return [decided.get((verdict.recipe, verdict.key), verdict) for verdict in found]


def _decided(family: list[Verdict], margin: float | None) -> Iterable[Verdict]:
    differences = [verdict.difference for verdict in family if verdict.difference]
    is_primary = any(verdict.is_primary for verdict in family)
    here = decide([found.on_these_examples for found in differences], margin, is_primary)
    unstable = less_stable([verdict.failures for verdict in family])
    for verdict, found, decision, local, fails_more in zip(
        family, differences, decide(differences, margin, is_primary), here, unstable, strict=True
    ):
        outcome = "less stable" if fails_more and decision.outcome != "worse" else decision.outcome
        # What holds for new examples also holds for these, although their test has fewer degrees of freedom.
        on_these_examples = decision.outcome if local.outcome == "not settled" else local.outcome
        reason = ""
        if verdict.sign * verdict.gap * found.value <= 0:
            if outcome in ("better", "worse"):
                reason = f"its typical run is {outcome}, but its score over all runs is not"
                outcome = "no verdict"
            if on_these_examples in ("better", "worse"):
                on_these_examples = "not settled"
        if not verdict.is_about_a_score:
            on_these_examples = outcome = _OF_GEOMETRY.get(outcome, outcome)
        is_open = outcome == "not settled"
        following = next((look for look in found.looks if look > verdict.look > 0), None)
        yield replace(
            verdict,
            difference=-found if verdict.sign < 0 else found,
            outcome=outcome,
            corrected_p=decision.corrected_p,
            reason=reason,
            level=decision.level,
            on_these_examples=on_these_examples,
            seeds_needed=seeds_to_settle(found, decision.level) if is_open and not verdict.is_negligible else None,
            next_seeds=following if is_open and decision.may_settle and verdict.is_primary else None,
        )


def uncorrected_verdict(
    sides: Sides, recipe: str, key: str, question: Comparison, same: SamePredictions, until: int | None = None
) -> Verdict:
    """Compute the parts of a verdict that do not depend on its family. `until` limits it to an earlier look."""
    names = (recipe, question.baseline)
    weights = sides.weights(names, key)
    schedules = [sides.looks(name, weights) for name in names]
    reached = [sides.reached(name, weights) if looks else 0 for name, looks in zip(names, schedules, strict=True)]
    if schedules[0] == schedules[1]:  # This keeps a verdict as it was when its recipe stopped getting seeds.
        reached = [min(reached)] * 2
    reached = [min(look, until or look) for look in reached]
    a, b = (sides.side(name, weights, look) for name, look in zip(names, reached, strict=True))
    is_about_a_score = a.parts[0].column.geometry is None
    verdict = Verdict(
        recipe,
        question.baseline,
        key,
        (a.shown, b.shown),
        "no verdict",
        over_seeds_only=not (a.has_predictions and b.has_predictions),
        is_primary=key == question.primary,
        margin=question.margin if is_about_a_score else None,
        is_about_a_score=is_about_a_score,
        look=max(reached),
        sign=a.sign,
    )
    looks = {*schedules[0], *schedules[1]}
    seeds = max(len(part.scores) for part in (*a.parts, *b.parts))
    earlier = {look for look in (*a.earlier_looks, *b.earlier_looks) if look < seeds}
    if earlier:
        looks |= {*earlier, verdict.look or seeds}
    try:
        return _tested(verdict, a, b, tuple(sorted(looks)), same)
    except EvalcoreError as error:
        return replace(verdict, reason=str(error))


def _tested(verdict: Verdict, a: Side, b: Side, looks: tuple[int, ...], same: SamePredictions) -> Verdict:
    if any(x.scores[0].fingerprint != y.scores[0].fingerprint for x, y in zip(a.parts, b.parts, strict=True)):
        raise EvalcoreError("the two were scored on different rows, so their examples cannot be paired")
    examples = 0 if verdict.over_seeds_only else sum(part.scores[0].rows for part in a.parts)
    if examples and _is_identical(a, b, same):
        nothing = Difference(0.0, (), (), 0.0, examples)
        return replace(
            verdict, outcome="identical", on_these_examples="identical", difference=nothing, examples=examples
        )
    for side in (a, b):
        if side.is_picked:
            raise EvalcoreError(
                "a point or an epoch was picked on these very examples, which flatters it. Pick on a holdout"
            )
        if any(len(seeds) < 2 for seeds in side.seed_sets):
            raise EvalcoreError("one seed says nothing of the luck of seeds")
        if len(side.seed_sets) > 1:
            raise EvalcoreError("its tasks do not all have the same finished seeds")
    if not (examples or a.seed_sets or b.seed_sets):
        raise EvalcoreError("two single scores have neither seeds nor examples to judge their gap by")
    one, other = (side.sample if examples else side.sample_of_scores for side in (a, b))
    if is_bad_luck_likely(one) or is_bad_luck_likely(other):
        raise EvalcoreError("two seeds cannot show whether a run that learned nothing is typical")
    origins = a.seed_origins | b.seed_origins
    may_pair = bool(a.seed_sets) and a.seed_sets == b.seed_sets and "unknown" not in origins
    share_randomness = origins in ({"here"}, {"column"})
    span = sum(part.weight * part.column.span for part in a.parts)
    independent = a.independent_examples if examples else 0
    if independent == 1:
        raise EvalcoreError("its examples are all of one group")
    found = typical_difference(one, other, independent, may_pair, share_randomness, (a.crashed, b.crashed))
    if not examples and max(found.below.error, found.above.error) < 1e-9:
        raise EvalcoreError("no seed changes these scores, and there are no examples to judge their gap by")
    may_fail = verdict.is_about_a_score and bool(a.seed_sets or b.seed_sets)
    return replace(
        verdict,
        difference=replace(found, looks=looks, span=span),
        examples=examples,
        win_chance=win_chance(a.scores, b.scores),
        failures=(count_failures(one, a.crashed), count_failures(other, b.crashed)) if may_fail else None,
    )


def _is_identical(a: Side, b: Side, same: SamePredictions) -> bool:
    """Compare predictions seed by seed, or each seed with the single run of a recipe that has no seeds."""
    if a.seed_sets and b.seed_sets and a.seed_sets != b.seed_sets:
        return False
    for x, y in zip(a.parts, b.parts, strict=True):
        if len({len(x.scores), len(y.scores)} - {1}) > 1:  # Each lacks another run.
            return False
        for first, second in np.broadcast(range(len(x.scores)), range(len(y.scores))):
            one = x.scores[first]
            other = y.scores[second]
            if one.value != other.value or not same(x.column, one.run, other.run):
                return False
    return True
