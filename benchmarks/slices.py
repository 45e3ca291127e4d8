"""How often the search for slices names a planted loss, and how often it names one where there is none.

python -m benchmarks.slices --data-dir DIR [--workspace DIR] [--trials 200]

It fine-tunes BERT-tiny on SST-5 with 20 seeds. Each trial draws 2,000 of the test rows and two sets of five seeds, and
gives the rows three made-up columns. `sliceline` gets the same slices, and each row's loss as its error. It
searches with and without pairs, and is given the `alpha` that serves it best in each case.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import evalcore
from evalcore.analysis.explanation import explain
from evalcore.analysis.slice_statistic import RowScores
from evalcore.analysis.slices import Candidates, Slices
from evalcore.analysis.statistic import ALPHA
from evalcore.analysis.text_features import TextFeatures

ROWS = 2000
SEEDS = 5
LOSS = 0.2
_SAME_ROWS = 0.9
"""A slice is the planted one if they share this much of their rows together."""
_SLICELINE_ALPHAS = (0.8, 0.9, 0.95)
_CASES = ("a column or a property", "a word", "a pair without a class", "a pair with a class", "no gap", "an even gap")

Search = Callable[[RowScores, Candidates], np.ndarray | None]


@dataclass(frozen=True)
class Bank:
    rows: pd.DataFrame
    training_rows: pd.DataFrame
    is_right: np.ndarray
    """[seeds, rows]."""


def train_bank(data_dir: Path, workspace: Path) -> Bank:
    recipe = {"model": "google/bert_uncased_L-2_H-128_A-2", "learning_rate": 5e-4, "epochs": 1, "max_train_rows": 4000}
    study = evalcore.Study(name="bank", protocol="istar", tasks=["sst5"], seeds=range(20), recipes=[recipe])
    evalcore.run(study, workspace=workspace, data_dir=data_dir)
    predictions = evalcore.predictions(study, workspace=workspace)
    is_right = predictions.pivot(index="seed", columns="row", values="right").to_numpy(bool)
    rows = predictions.drop_duplicates("row").sort_values("row")[["text", "label"]]
    training_rows = pd.read_csv(data_dir / "SST-5/train.tsv", sep="\t", quoting=3).rename(columns={"sentence": "text"})
    return Bank(rows, training_rows, is_right)


def draw_slices(bank: Bank, chosen: np.ndarray, random: np.random.Generator) -> Slices:
    count = len(chosen)
    columns = {
        "channel": random.choice(list("abcdefghij"), count),
        "plan": random.choice(["free", "team", "business"], count),
        "price": random.lognormal(3, 1, count).round(2),
        "date": pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(300, size=count), "D"),
    }
    rows = bank.rows.iloc[chosen].reset_index(drop=True)
    return Slices(pd.DataFrame(columns).astype(str), rows["label"], TextFeatures(rows, bank.training_rows))


def slice_to_plant(
    candidates: Candidates, family: str, accuracies: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Return the mask of a slice with about a tenth of the rows, and with enough accuracy to lose."""
    members = candidates.members.toarray() > 0
    if family.startswith("a pair"):
        is_class = np.char.startswith(candidates.names, "class = ")
        is_large = ~candidates.is_word & (members.mean(axis=1) > 0.2) & (members.mean(axis=1) < 0.5)
        others = members[is_large & ~is_class]
        firsts = members[is_large & is_class] if family == "a pair with a class" else others
        members = random.choice(firsts, 500) & random.choice(others, 500)
    else:
        members = members[candidates.is_word == (family == "a word")]
    members = members[np.abs(members.mean(axis=1) - 0.1) < 0.02]
    return random.choice(members[members @ accuracies > LOSS * members.sum(axis=1)])


def with_loss(is_right: np.ndarray, has_row: np.ndarray, loss: float, random: np.random.Generator) -> np.ndarray:
    """Make some of a slice's rows wrong under every seed, so that its accuracy falls by `loss`."""
    order = random.permutation(np.flatnonzero(has_row))
    spoiled = order[np.cumsum(is_right.mean(axis=0)[order]) <= loss * len(order)]
    return is_right & ~np.isin(np.arange(len(has_row)), spoiled)


def first_of_evalcore(scores: RowScores, candidates: Candidates) -> np.ndarray | None:
    found = explain(scores, candidates, ALPHA).slices
    return np.isin(np.arange(len(scores.gaps)), found[0].rows) if found else None


def first_of_sliceline(scores: RowScores, candidates: Candidates, alpha: float, depth: int) -> np.ndarray | None:
    from sliceline.slicefinder import Slicefinder

    members = candidates.members.toarray().T.astype(int)
    finder = Slicefinder(alpha=alpha, k=1, max_l=depth, min_sup=30, verbose=False)
    with warnings.catch_warnings(action="ignore"):
        finder.fit(members, (-scores.gaps).clip(min=0))
    return finder.transform(members)[:, 0] > 0 if len(finder.top_slices_) else None


def trials(bank: Bank, case: str, count: int) -> Iterator[tuple[RowScores, Candidates, np.ndarray | None]]:
    random = np.random.default_rng(list(case.encode()))
    for _ in range(count):
        chosen = random.permutation(len(bank.rows))[:ROWS]
        recipe, baseline = np.split(random.permutation(bank.is_right)[: 2 * SEEDS, chosen], 2)
        candidates = draw_slices(bank, chosen, random).candidates
        planted = slice_to_plant(candidates, case, recipe.mean(axis=0), random) if case.startswith("a ") else None
        if planted is not None:
            recipe = with_loss(recipe, planted, LOSS, random)
        elif case == "an even gap":
            # On a tenth of the rows, whichever they are, the recipe is wrong and the baseline right.
            is_lost = random.random(ROWS) < 0.1
            recipe = recipe & ~is_lost
            baseline = baseline | is_lost
        yield RowScores(100.0 * recipe, 100.0 * baseline), candidates, planted


def times_named(search: Search, bank: Bank, case: str, count: int) -> int:
    """Count the trials in which the planted slice is named first, or any slice where none was planted."""
    named = 0
    for scores, candidates, planted in trials(bank, case, count):
        first = search(scores, candidates)
        if first is not None:
            named += planted is None or (first & planted).sum() >= _SAME_ROWS * (first | planted).sum()
    return named


def seconds_for_many_rows(bank: Bank, count: int = 100_000) -> float:
    random = np.random.default_rng(0)
    chosen = random.integers(len(bank.rows), size=count)
    recipe, baseline = np.split(bank.is_right[: 2 * SEEDS, chosen], 2)
    start = time.perf_counter()
    slices = draw_slices(bank, chosen, random)
    recipe = with_loss(recipe, slices.named("channel = a"), LOSS, random)
    explain(RowScores(100.0 * recipe, 100.0 * baseline), slices.candidates, ALPHA)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--workspace", type=Path, help="to keep the runs for another time")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--peer-trials", type=int, default=20, help="sliceline takes seconds for each")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bank = train_bank(options.data_dir, options.workspace or Path(scratch))
    print("| | evalcore | sliceline | sliceline without pairs |\n|---|--:|--:|--:|")
    for case in _CASES:
        shares = [f"{times_named(first_of_evalcore, bank, case, options.trials)} of {options.trials}"]
        best = max if case.startswith("a ") else min
        for depth in (2, 1):
            searches = [partial(first_of_sliceline, alpha=alpha, depth=depth) for alpha in _SLICELINE_ALPHAS]
            named = best(times_named(search, bank, case, options.peer_trials) for search in searches)
            shares.append(f"{named} of {options.peer_trials}")
        print(f"| {case} | {' | '.join(shares)} |", flush=True)
    by_class = pd.DataFrame(100.0 * bank.is_right.T).groupby(bank.rows["label"].to_numpy()).mean()
    spreads = by_class.std(axis=1)
    print(f"\nA class's accuracy has a standard deviation over seeds of {spreads.min():.0f} to {spreads.max():.0f}.")
    print(f"100,000 rows: {seconds_for_many_rows(bank):.1f} s")


if __name__ == "__main__":
    main()
