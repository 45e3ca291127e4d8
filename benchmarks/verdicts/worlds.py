"""Where the runs of a trial come from: a simulation, or a bank of real seeds."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

from evalcore.analysis.failures import count_failures
from evalcore.analysis.scores import scores_by_cell
from evalcore.analysis.statistic import Sample
from evalcore.kinds.classification.metrics import accuracy
from evalcore.results.loading import Results
from evalcore.store.workspace import Workspace

Runs = list[list[Sample]]
"""By recipe and task. The first recipe is the baseline, and all have the same seeds."""

DRAWS = 100
EASE = 0.85
SUIT = 0.25
NOISE = 0.45
LUCK = 0.04
"""A standard deviation over seeds of about one point of accuracy, on top of that from the noise."""


def balanced_weights(examples: int, draws: int) -> np.ndarray:
    """Return [1 + draws, examples] counts: ones, and then a bootstrap that draws every example equally often in all.

    A few plain draws would show a bias by chance. That widens the interval, and would flatter the false rate.
    """
    drawn = np.random.default_rng(0).permutation(np.tile(np.arange(examples), draws)).reshape(draws, examples)
    return np.array([np.ones(examples), *(np.bincount(draw, minlength=examples) for draw in drawn)])


def true_score(population: Sample) -> float:
    return (population.without_collapsed if count_failures(population).has_typical_run else population).median


class Simulation:
    """A run is right where its skill is above 0: the sum of the example's ease, how well it suits the recipe, the luck
    of the seed, and noise. Recipes with the same seed have the `shared` part of the last two in common."""

    def __init__(self, examples: int, shared: float, collapse: float = 0) -> None:
        self.examples = examples
        self._shared = shared
        self._collapse = collapse
        self._weights = balanced_weights(examples, DRAWS).astype(np.float32)

    def runs(self, random: np.random.Generator, gains: list[float], tasks: int, seeds: int) -> Runs:
        """`gains` are each recipe's, in points of accuracy on the population."""
        by_task = [self._task(random, gains, seeds) for _ in range(tasks)]
        return [list(of_recipe) for of_recipe in zip(*by_task, strict=True)]

    def _task(self, random: np.random.Generator, gains: list[float], seeds: int) -> list[Sample]:
        def normal(*shape: int) -> np.ndarray:
            return random.standard_normal(shape, np.float32)

        def of_seeds(count: int) -> np.ndarray:
            return LUCK * normal(count, seeds, 1) + NOISE * normal(count, seeds, self.examples)

        recipes = len(gains)
        spread = (EASE**2 + SUIT**2 + NOISE**2 + LUCK**2) ** 0.5
        means = spread * special.ndtri(0.8 + np.array(gains, np.float32) / 100)
        skill = means[:, None, None] + EASE * normal(self.examples) + SUIT * normal(recipes, 1, self.examples)
        skill = skill + self._shared**0.5 * of_seeds(1) + (1 - self._shared) ** 0.5 * of_seeds(recipes)
        right = skill > 0
        collapsed = random.random((recipes, seeds)) < self._collapse
        right[collapsed] = random.random(self.examples) < 0.6
        scores = 100 * accuracy(np.ones(self.examples, bool), right.reshape(-1, self.examples), self._weights)
        by_recipe = zip(scores.reshape(recipes, seeds, -1), collapsed, strict=True)
        return [Sample(of_recipe[:, 0], of_recipe[:, 1:], flags) for of_recipe, flags in by_recipe]


@dataclass(frozen=True)
class Bank:
    """Its seeds and examples are the population, and a trial draws from both."""

    samples: dict[str, list[Sample]]
    """By task and point of the sweep."""
    holdouts: dict[str, np.ndarray]
    """By task: [points, seeds]."""
    examples: dict[str, int]

    @classmethod
    def load(cls, workspace: Path) -> "Bank":
        protocol_results = Results.load(Workspace.at(workspace), ["seed-bank"]).read()
        if len(protocol_results.results.done) < len(protocol_results.runs):
            raise SystemExit("The bank is not finished.")
        bank = cls({}, {}, {})
        for column in protocol_results.columns:
            points = list(scores_by_cell(protocol_results.scores_in(column)).values())
            bank.samples[column.title] = [
                Sample(
                    np.array([score.value for score in cell]),
                    protocol_results.draws(column, [score.run for score in cell]),
                    np.array([score.collapsed for score in cell]),
                )
                for cell in points
            ]
            holdouts = {
                run.run: run.final_result.splits["holdout"].metrics.get(column.metric) for run in protocol_results.runs
            }
            bank.holdouts[column.title] = np.array([[holdouts[score.run] for score in cell] for cell in points])
            bank.examples[column.title] = points[0][0].rows
        return bank

    def gap(self, point: int, baseline: int, tasks: list[str]) -> float:
        """The true gap between two points: that of their typical runs, among all of the bank's seeds."""
        a, b = (np.mean([true_score(self.samples[task][one]) for task in tasks]) for one in (point, baseline))
        return float(a - b)

    def group(self, task: str, points: Iterable[int]) -> str:
        """Tells apart the cases in which some seed ends more than ten points below the median."""
        scores = [self.samples[task][point].scores for point in points]
        return task + (" with failed seeds" if any(own.min() < np.median(own) - 10 for own in scores) else "")

    def runs(self, random: np.random.Generator, points: list[int], tasks: list[str], seeds: int) -> Runs:
        """A bootstrap draw stands for another set of examples, and moves all seeds of a point alike."""
        first = self.samples[tasks[0]][0]
        chosen = random.integers(len(first.scores), size=seeds)
        examples = random.integers(first.draws.shape[1])
        draws = random.permutation(first.draws.shape[1])[:DRAWS]

        def drawn(sample: Sample) -> Sample:
            shift = sample.mean_draws[examples] - sample.mean_draws.mean()
            resampled = sample.draws[np.ix_(chosen, draws)]
            # These few draws get the mean of all, for the reason that `balanced_weights` gives.
            resampled += (sample.draws[chosen].mean(axis=1) - resampled.mean(axis=1))[:, None]
            return Sample(sample.scores[chosen] + shift, resampled + shift, sample[chosen].collapsed)

        return [[drawn(self.samples[task][point]) for task in tasks] for point in points]
