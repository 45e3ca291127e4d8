"""The ways of coming to a verdict on the primary comparison, from the functions that the product uses."""

from dataclasses import replace

import numpy as np

from benchmarks.verdicts.worlds import Runs
from evalcore.analysis.decisions import decide
from evalcore.analysis.failures import is_bad_luck_likely, typical_difference
from evalcore.analysis.statistic import Difference, Sample
from evalcore.config.search import Settle

LOOKS = Settle(max_seeds=20).looks(3)


def averaged(tasks: list[Sample]) -> Sample:
    if len(tasks) == 1:
        return tasks[0]
    scores = np.mean([task.scores for task in tasks], axis=0)
    draws = np.mean([task.draws for task in tasks], axis=0)
    return Sample(scores, draws, np.asarray(sum(task.collapsed for task in tasks), bool))


def measured(
    a: Sample, b: Sample, seeds: int, examples: int, trained_here: bool = True, paired_gap: float = 0
) -> Difference:
    """A paired test is about the median gap, which is truly `paired_gap` above the gap of the medians."""
    found = typical_difference(a[:seeds], b[:seeds], examples, same_seeds=True, share_randomness=trained_here)
    return replace(found, value=found.value - paired_gap) if found.is_paired else found


def one_family(runs: Runs, seeds: int, examples: int) -> list[str]:
    """Fixed seeds, unpaired, and Holm's correction over every cell and AVG."""
    columns = [[averaged(tasks), *tasks] if tasks[1:] else tasks for tasks in runs]
    columns = [[sample[:seeds] for sample in of_recipe] for of_recipe in columns]
    pairs = [pair for other in columns[1:] for pair in zip(other, columns[0], strict=True)]
    family = [typical_difference(a, b, examples, same_seeds=False, share_randomness=False) for a, b in pairs]
    return [decision.outcome for decision in decide(family)[:: len(columns[0])]]


def fixed(
    runs: Runs, seeds: int, examples: int, margin: float | None = None, trained_here: bool = True, paired_gap: float = 0
) -> list[str]:
    baseline, *others = map(averaged, runs)
    family = [measured(other, baseline, seeds, examples, trained_here, paired_gap) for other in others]
    has_no_verdict = [is_bad_luck_likely(baseline[:seeds]) or is_bad_luck_likely(other[:seeds]) for other in others]
    decisions = zip(decide(family, margin), has_no_verdict, strict=True)
    return ["not settled" if is_refused else decision.outcome for decision, is_refused in decisions]


def settled(
    runs: Runs, examples: int, margin: float | None = None, paired_gap: float = 0
) -> tuple[list[str], int, int]:
    """The outcomes, the baseline's seeds at the end, and the runs that it took."""
    baseline, *others = map(averaged, runs)

    def at_look(recipe: Sample, look: int) -> Difference:
        return replace(measured(recipe, baseline, LOOKS[look], examples, paired_gap=paired_gap), looks=LOOKS)

    looks = [0] * len(others)
    family = [at_look(recipe, 0) for recipe in others]
    while True:
        decisions = decide(family, margin)
        still_running = [i for i, decision in enumerate(decisions) if decision.may_settle and looks[i] + 1 < len(LOOKS)]
        if not still_running:
            seeds = LOOKS[max(looks)] + sum(LOOKS[look] for look in looks)
            return [decision.outcome for decision in decisions], LOOKS[max(looks)], seeds * len(runs[0])
        for index in still_running:
            looks[index] += 1
            family[index] = at_look(others[index], looks[index])
