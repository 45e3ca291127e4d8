"""False verdicts, and the runs that true ones take, with pairing, `settle` and `tune`.

    evalcore run benchmarks/verdicts/bank.yaml --workspace bank
    python -m benchmarks.verdicts [--bank bank | --scores FILE] [--trials 1000] [false] [runs] [tune]

With --bank or --scores it draws from those real runs, and otherwise it simulates.
"""

import argparse
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.verdicts.procedures import LOOKS, averaged, fixed, measured, one_family, settled
from benchmarks.verdicts.worlds import Bank, Runs, Simulation, true_score
from evalcore.analysis.failures import count_failures
from evalcore.analysis.statistic import Sample
from evalcore.search import halving

FIXED_SEEDS = (2, 3, 4, 5, 7, 10, 14, 20, 28, 40)
GAINS = (2.0, 0.0, 4.0, 1.0)
"""Of the recipes beside the baseline, in turn, in points."""
PAIRS = ([0, 4], [1, 2], [1, 4], [2, 4], [3, 4], [4, 5], [5, 6], [4, 7], [6, 7])
"""Points of the bank's sweep, from the lowest learning rate to the highest."""
MOST_POWER = 0.95
"""Fixed seeds need reach no more than this, since the last few percent would cost them out of all proportion."""
Random = np.random.Generator
_DIFFERENT = "better or worse"


@dataclass(frozen=True)
class Case:
    name: str
    examples: int
    draw: Callable[[Random, int], Runs]
    gaps: list[float]
    """The true ones, of each recipe but the baseline."""
    group: str = "simulation"
    failure_rate: float = 0
    """The baseline's true one."""
    paired_gap: float = 0
    """How far the median of the first recipe's gaps, seed by seed, lies above its entry in `gaps`."""


def _simulated(world: Simulation, gains: list[float], tasks: int, random: Random, seeds: int) -> Runs:
    return world.runs(random, [0, *gains], tasks, seeds)


def _tuned_in_a_simulation(world: Simulation, random: Random, seeds: int) -> Runs:
    """Eight points that are no better than the untuned baseline. The second task is the holdout."""
    baseline, *points = world.runs(random, [0] * 9, 2, seeds + 1)
    picked = halving.pick_best_point(8, 8, lambda point, _: float(points[point][1].scores[seeds]))
    return [[baseline[0][:seeds]], [points[picked or 0][0][:seeds]]]


def _tuned_on_the_bank(bank: Bank, task: str, random: Random, seeds: int) -> Runs:
    """Against the best point, and moved by the true gap of the one that is picked."""
    holdouts = bank.holdouts[task]
    best = int(np.argmax([sample.scores.mean() for sample in bank.samples[task]]))
    seed = random.integers(holdouts.shape[1])
    others = [point for point in range(len(holdouts)) if point != best]
    picked = others[
        halving.pick_best_point(len(others), len(others), lambda place, _: holdouts[others[place], seed]) or 0
    ]
    return _moved(bank.runs(random, [best, picked], [task], seeds), -bank.gap(picked, best, [task]))


def _banked(bank: Bank, points: list[int], tasks: list[str]) -> Case:
    gaps = [bank.gap(point, points[0], tasks) for point in points[1:]]
    name = f"{' and '.join(tasks)}, points {' '.join(map(str, points))}"
    examples = sum(bank.examples[task] for task in tasks)
    group = bank.group(tasks[0], points)
    failures = count_failures(bank.samples[tasks[0]][points[0]])
    rate = failures.failed / failures.runs
    baseline, first = (bank.samples[tasks[0]][point] for point in points[:2])
    paired_gap = (first - baseline).median - (first.median - baseline.median)
    return Case(
        name, examples, lambda random, seeds: bank.runs(random, points, tasks, seeds), gaps, group, rate, paired_gap
    )


def pairs(bank: Bank | None) -> Iterator[Case]:
    """Two recipes have no correction to hide behind."""
    if bank:
        for task, points in itertools.product(bank.samples, PAIRS):
            yield _banked(bank, points, [task])
        for task, examples in bank.examples.items():
            group = bank.group(task, range(len(bank.samples[task])))
            yield Case(f"{task}, tuned", examples, partial(_tuned_on_the_bank, bank, task), [0], group)
        return
    for examples, shared, collapse in itertools.product((277, 1500, 10_000), (0, 0.35, 0.9), (0, 0.1, 0.3)):
        if not collapse or shared == 0.35:
            draw = partial(_simulated, Simulation(examples, shared, collapse), [0.0], 1)
            yield Case(
                f"{examples} examples, {shared} shared, {collapse} collapse", examples, draw, [0], failure_rate=collapse
            )
    for examples in (277, 1500):
        draw = partial(_tuned_in_a_simulation, Simulation(examples, 0.35))
        yield Case(f"{examples} examples, tuned", examples, draw, [0])


def published_pairs(file: Path) -> Iterator[Case]:
    """Each pair of the eight headline scores of McCoy et al.'s 100 seeds. Each side draws its own seeds."""
    table = pd.read_csv(file)
    table = table[table["Run"].str.fullmatch(r"Run \d+", na=False)].iloc[:, 1:9].astype(float) * 100
    for names in itertools.combinations_with_replacement(table.columns, 2):
        baseline, other = populations = [Sample.of_scores(table[name].to_numpy()) for name in names]

        def draw(random: Random, seeds: int, populations: list[Sample] = populations) -> Runs:
            return [[population[random.integers(len(table), size=seeds)]] for population in populations]

        group = "the same score" if names[0] == names[1] else "different scores"
        failures = count_failures(baseline)
        gap = true_score(other) - true_score(baseline)
        paired_gap = float(np.median(other.scores[:, None] - baseline.scores)) - gap
        yield Case(" against ".join(names), 0, draw, [gap], group, failures.failed / failures.runs, paired_gap)


def tables(bank: Bank | None) -> Iterator[Case]:
    if bank:
        task_sets = [[task] for task in bank.samples] + ([list(bank.samples)] if len(bank.samples) > 1 else [])
        for names, points in itertools.product(task_sets, ([1, 2], [2, 4], [2, 3, 4, 5], [2, 0, 1, 3, 4, 5, 6, 7])):
            yield _banked(bank, points, names)
        return
    for examples, shared, (recipes, tasks) in itertools.product((277, 1500), (0.35, 0.9), ((2, 1), (4, 3), (12, 8))):
        gains = list(itertools.islice(itertools.cycle(GAINS), recipes - 1))
        draw = partial(_simulated, Simulation(examples, shared), gains, tasks)
        yield Case(
            f"{recipes} recipes, {tasks} tasks, {examples} examples, {shared} shared", examples * tasks, draw, gains
        )


def _moved(runs: Runs, by: float) -> Runs:
    return [runs[0], [replace(task, scores=task.scores + by, draws=task.draws + by) for task in runs[1]]]


def false_rates(case: Case, trials: int) -> dict[str, float]:
    """In percent. For `equivalent` the true gap is the margin, which is three standard errors at the last look."""
    random = np.random.default_rng(0)
    wrong = Counter[str]()
    pilots = (map(averaged, case.draw(random, LOOKS[-1])) for _ in range(20))
    margin = 3 * float(np.mean([measured(a, b, LOOKS[-1], case.examples).above.error for a, b in pilots]))
    with_fixed = partial(fixed, examples=case.examples, paired_gap=case.paired_gap)
    with_settle = partial(settled, examples=case.examples, paired_gap=case.paired_gap)
    for _ in range(trials):
        equal = _moved(case.draw(random, LOOKS[-1]), -case.gaps[0])
        at_margin = _moved(equal, margin)
        for seeds in (2, 3, 5, 10):
            wrong[f"{seeds} seeds: {_DIFFERENT}"] += with_fixed(equal, seeds)[0] != "not settled"
            imported = with_fixed(equal, seeds, trained_here=False)[0]
            wrong[f"imported, {seeds} seeds: {_DIFFERENT}"] += imported != "not settled"
            wrong[f"{seeds} seeds: bound too low"] += count_failures(equal[0][0][:seeds]).bound < case.failure_rate
            wrong[f"{seeds} seeds: equivalent"] += with_fixed(at_margin, seeds, margin=margin)[0] == "equivalent"
        (outcome,), seeds, _ = with_settle(equal)
        wrong[f"settle: {_DIFFERENT}"] += outcome != "not settled"
        wrong["settle: bound too low"] += count_failures(equal[0][0][:seeds]).bound < case.failure_rate
        wrong["settle: equivalent"] += with_settle(at_margin, margin=margin)[0][0] == "equivalent"
    return {name: 100 * count / trials for name, count in sorted(wrong.items())}


def runs_for_power(case: Case, trials: int) -> tuple[float, float, float, float]:
    """The power and mean runs of `settle`, and the runs at which fixed seeds reach it: paired and primary, and not."""
    random = np.random.default_rng(0)
    truth = np.array(["worse", "", "better"])[np.sign(case.gaps).astype(int) + 1]
    power = 0.0
    runs = 0.0
    curves = np.zeros((2, len(FIXED_SEEDS)))

    def share(outcomes: list[str]) -> float:
        return float((outcomes == truth).sum() / (truth != "").sum() / trials)

    for _ in range(trials):
        drawn = case.draw(random, FIXED_SEEDS[-1])
        outcomes, _, taken = settled(drawn, case.examples)
        power = power + share(outcomes)
        runs = runs + taken / trials
        curves += [[share(test(drawn, seeds, case.examples)) for seeds in FIXED_SEEDS] for test in (fixed, one_family)]
    per_seed = len(drawn) * len(drawn[0])
    paired, unpaired = (per_seed * _seeds_for(min(power, MOST_POWER), curve) for curve in curves)
    return power, runs, paired, unpaired


def _seeds_for(power: float, curve: np.ndarray) -> float:
    """The first point at which the curve reaches it, or its last."""
    reached = np.flatnonzero(curve >= power - 1e-9)
    if not reached.size:
        return FIXED_SEEDS[-1]
    around = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.interp(power, curve[around], FIXED_SEEDS[around]))


def tune_against_grid(holdouts: np.ndarray, scores: np.ndarray, trials: int, budget: int) -> tuple[float, float, float]:
    """[points, seeds] twice → the mean reported score of the grid and of `tune`, and the seeds' spread at the best."""
    random = np.random.default_rng(0)
    reported = []
    for _ in range(trials):
        seeds = random.permutation(scores.shape[1])
        of_grid = holdouts[:, seeds[:5]].mean(axis=1).argmax()
        of_tune = halving.pick_best_point(len(scores), budget, holdouts[:, seeds[5:]].item)
        reported.append(scores[[of_grid, of_tune or 0]][:, seeds[:5]].mean(axis=1))
    grid, tuned = np.mean(reported, axis=0)
    return grid, tuned, scores[scores.mean(axis=1).argmax()].std(ddof=1)


def _grids(bank: Bank | None) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    if bank:
        for task, samples in bank.samples.items():
            yield task, bank.holdouts[task], np.array([sample.scores for sample in samples])
        return
    random = np.random.default_rng(0)
    gains = [-8, -4, -2, -0.5, 0, -0.5, -2, -8]
    for examples in (277, 1500):
        splits = (Simulation(examples, 0.35).runs(random, gains, 1, 40) for _ in range(2))
        holdouts, scores = (np.array([tasks[0].scores for tasks in runs]) for runs in splits)
        yield f"{examples} examples", holdouts, scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["false", "runs", "tune"])
    parser.add_argument("--bank", type=Path)
    parser.add_argument("--scores", type=Path, help="the CSV file of McCoy et al.'s 100 seeds of BERT on MNLI")
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    bank = Bank.load(options.bank) if options.bank else None
    if "false" in options.parts:
        worst: dict[str, Counter[str]] = defaultdict(Counter)
        for case in published_pairs(options.scores) if options.scores else pairs(bank):
            worst[case.group] |= Counter(rates := false_rates(case, options.trials))
            print(f"{case.name}: {', '.join(f'{name} {rate:.1f}' for name, rate in rates.items())}", flush=True)
        for group, most in worst.items():
            print(f"\nWorst of {group}: {', '.join(f'{name} {rate:.1f}' for name, rate in sorted(most.items()))}")
    if "runs" in options.parts:
        print("case | power | runs of settle | of fixed seeds | unpaired in one family | ratio")
        ratios = []
        for case in tables(bank):
            power, runs, paired, before = runs_for_power(case, max(options.trials // len(case.gaps) // 2, 1))
            ratios.append((runs / before, paired / before))
            print(
                f"{case.name} | {power:.0%} | {runs:.0f} | {paired:.0f} | {before:.0f} | {runs / before:.2f}",
                flush=True,
            )
        print("Mean ratio: {:.2f}, and with fixed seeds {:.2f}\n".format(*np.mean(ratios, axis=0)))
    if "tune" in options.parts:
        for (name, holdouts, scores), budget in itertools.product(_grids(bank), (8, 14)):
            grid, tuned, spread = tune_against_grid(holdouts, scores, options.trials, budget)
            runs = sum(halving.round_sizes(len(scores), budget)) + 5
            print(
                f"{name}: the grid's 40 runs score {grid:.2f}, tune's {runs} {tuned:.2f}; seeds spread by {spread:.2f}"
            )


if __name__ == "__main__":
    main()
