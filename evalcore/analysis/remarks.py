"""What a table's reader should know of how its rows came about, short of a mark on a figure."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from evalcore.analysis.columns import Column, leading, metric_title
from evalcore.analysis.sweeps import Pick
from evalcore.spec.training import Training

_SPLITS = {
    "holdout": "a holdout from the training rows",
    "validation": "the validation split",
    "test": "the test split",
}
_FALLBACK = "Some runs fell back from a quicker path to stock transformers, which draws other dropout masks"


@dataclass(frozen=True)
class Remark:
    text: str
    recipes: frozenset[str]
    follows_name: bool = False
    """It goes on from its recipe's name. Otherwise it is a sentence, which ends by saying whom it is for."""


def remarks(runs: pd.DataFrame, picks: list[Pick], columns: list[Column]) -> list[Remark]:
    found = []
    for recipe in dict.fromkeys(pick.recipe for pick in picks):
        for split, where in _SPLITS.items():
            if points := [f"{p.task} {p.point}" for p in picks if p.recipe == recipe and p.split == split]:
                found.append(Remark(f"picked on {where}: {'; '.join(points)}", frozenset([recipe]), follows_name=True))
    facts: dict[str, set[str]] = {}
    column_of = leading(columns)
    for run in runs.itertuples():
        for fact in _facts(run, column_of.get(run.task)):
            facts.setdefault(fact, set()).add(run.recipe)
    return found + [Remark(fact, frozenset(recipes)) for fact, recipes in facts.items()]


def _facts(run: Any, column: Column | None) -> Iterator[str]:
    if run.settings.holdout:
        yield f"{run.settings.holdout:.0%} of the training rows are held out"
    if not run.result:
        return
    for name, cause in run.metric_errors.items():
        yield f"The metric {name} is missing for some runs, since {cause.rstrip('.')}"
    if split := run.result["epoch_picked_on"]:
        yield f"The best epoch is picked on {_SPLITS[split]}"
    if size := run.result.get("micro_batch"):
        yield _micro_batches(size, run.settings)
    provenance = run.result["provenance"]
    if "threshold" in provenance:
        yield "The threshold for a label is picked on the holdout"
    if provenance.get("fallback") and provenance["path"] == "stock":
        yield _FALLBACK
    if column is None:
        return
    if column.is_test and run.result["splits"] and column.split not in run.result["splits"]:
        yield f"{column.task.title} is shown on the test split, which was not scored"
    if run.metric != column.task.metrics[0]:
        yield f"{column.task.title} has the first study's metric, in place of {metric_title(column.task, run.metric)}"
    compares_words = run.result.get("zero_shot") and column.task.zero_shot == "sentiment"
    if compares_words and "label_tokens" not in provenance and Path(provenance.get("model", "")).is_absolute():
        yield "Zero-shot sentiment favours the label with fewer tokens, whose counts were not recorded"


def _micro_batches(size: int, settings: Training) -> str:
    effect = "the same examples in each step"
    if settings.methods:
        effect += " and each added loss term taken over one micro-batch"
    return f"Runs that ran out of memory took micro-batches of {size}, with {effect}"
