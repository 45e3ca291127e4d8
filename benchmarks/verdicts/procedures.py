"""The ways of coming to a verdict on the primary comparison, from the functions that the product uses."""

from dataclasses import replace

import numpy as np

from benchmarks.verdicts.worlds import Runs
from evalcore.analysis.decisions import decide
from evalcore.analysis.statistic import Difference, Sample, difference, pairing_pays
from evalcore.config.search import Settle

LOOKS = Settle(max_seeds=20).looks(3)


def averaged(tasks: list[Sample]) -> Sample:
    return Sample(np.mean([task.scores for task in tasks], axis=0), np.mean([task.draws for task in tasks], axis=0))


def measured(a: Sample, b: Sample, seeds: int, examples: int, trained_here: bool = True) -> Difference:
    a, b = a[:seeds], b[:seeds]
    return difference(a, b, examples, pairing_pays(a, b, trained_here))


def one_family(runs: Runs, seeds: int, examples: int) -> list[str]:
    """Fixed seeds, unpaired, and Holm's correction over every cell and AVG."""
    columns = [[averaged(tasks), *tasks] if tasks[1:] else tasks for tasks in runs]
    columns = [[sample[:seeds] for sample in of_recipe] for of_recipe in columns]
    family = [difference(a, b, examples) for other in columns[1:] for a, b in zip(other, columns[0], strict=True)]
    return [decision.outcome for decision in decide(family)[:: len(columns[0])]]


def fixed(runs: Runs, seeds: int, examples: int, margin: float | None = None, trained_here: bool = True) -> list[str]:
    baseline, *others = map(averaged, runs)
    family = [measured(other, baseline, seeds, examples, trained_here) for other in others]
    return [decision.outcome for decision in decide(family, margin)]


def settled(runs: Runs, examples: int, margin: float | None = None) -> tuple[list[str], list[Difference], int]:
    """The outcomes, the differences that they rest on, and the runs that it took."""
    baseline, *others = map(averaged, runs)
    looks, family = [0] * len(others), [replace(measured(a, baseline, LOOKS[0], examples), looks=LOOKS) for a in others]
    while True:
        decisions = decide(family, margin)
        still_running = [i for i, decision in enumerate(decisions) if decision.may_settle and looks[i] + 1 < len(LOOKS)]
        if not still_running:
            seeds = LOOKS[max(looks)] + sum(LOOKS[look] for look in looks)
            return [decision.outcome for decision in decisions], family, seeds * len(runs[0])
        for index in still_running:
            looks[index] += 1
            family[index] = replace(measured(others[index], baseline, LOOKS[looks[index]], examples), looks=LOOKS)
