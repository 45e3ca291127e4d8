"""What a table's reader should know of how its rows came about, short of a mark on a figure."""

import pandas as pd

from evalcore.analysis.sweeps import Pick
from evalcore.spec.training import Training

_SPLITS = {
    "holdout": "a holdout from the training rows",
    "validation": "the validation split",
    "test": "the test split",
}
_FALLBACK = "Some runs fell back from a quicker path to stock transformers, which draws other dropout masks"


def remarks(runs: pd.DataFrame, picks: list[Pick]) -> list[str]:
    lines = []
    for recipe in dict.fromkeys(pick.recipe for pick in picks):
        for split, where in _SPLITS.items():
            if own := [f"{p.task} {p.point}" for p in picks if p.recipe == recipe and p.split == split]:
                lines.append(f"{recipe}, picked on {where}: {'; '.join(own)}.")
    facts: dict[str, set[str]] = {}
    for run in runs.itertuples():
        if run.settings.holdout:
            facts.setdefault(f"{run.settings.holdout:.0%} of the training rows are held out", set()).add(run.recipe)
        if run.result and (split := run.result["epoch_picked_on"]):
            facts.setdefault(f"The best epoch is picked on {_SPLITS[split]}", set()).add(run.recipe)
        if run.result and (size := run.result.get("micro_batch")):
            facts.setdefault(_micro_batches(size, run.settings), set()).add(run.recipe)
        provenance = run.result["provenance"] if run.result else {}
        if provenance.get("fallback") and provenance["path"] == "stock":
            facts.setdefault(_FALLBACK, set()).add(run.recipe)
    recipes = list(runs["recipe"].unique())
    for fact, having in facts.items():
        whose = "" if len(having) == len(recipes) else f" for {', '.join(r for r in recipes if r in having)}"
        lines.append(f"{fact}{whose}.")
    return lines


def _micro_batches(size: int, settings: Training) -> str:
    per_pass = settings.istar or settings.cosreg or settings.aux_lm
    effect = "the same examples in each step" + " and each added loss term taken over one micro-batch" * bool(per_pass)
    return f"Runs that ran out of memory took micro-batches of {size}, with {effect}"
