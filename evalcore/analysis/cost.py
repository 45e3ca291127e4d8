"""What each recipe costs on a task, beside its score."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from evalcore.analysis.columns import Column
from evalcore.analysis.runs import StudyRun, by_cell
from evalcore.analysis.table import Table

COSTS = {
    "parameters": "Weights",
    "size": "Size on disk",
    "training_seconds": "Training time",
    "examples_per_second": "Examples per second",
    "latency": "One request",
}
TIMED = ("training_seconds", "examples_per_second", "latency")


def recipe_costs(table: Table, runs: Sequence[StudyRun], column: Column) -> pd.DataFrame:
    """Return each recipe's median costs, over the seeds on its most common `device`.

    Times are comparable only if they were taken on the same device, with no other run on it. `is_ranked` says that of
    the two speeds, and `is_training_ranked` of the training time.
    """
    cells = by_cell(runs)
    records = []
    for row in (row for row in table.measured if column.title in row.cells):
        cell = cells[row.recipe, column.task.name]
        recorded = pd.DataFrame([run.result.cost.model_dump() for run in cell if run.result and run.result.cost])
        if len(recorded):
            device = recorded["device"].mode()[0]
            record = _medians(recorded[recorded["device"] == device])
            records.append({"recipe": row.name, "score": row.cells[column.title].value, "device": device} | record)
    flags = ["is_ranked", "is_training_ranked"]
    found = pd.DataFrame(records, columns=["recipe", "score", *COSTS, "device", *flags])
    is_on_usual_device = found["device"].isin(found["device"].value_counts().index[:1])
    return found.assign(**{flag: found[flag].astype(bool) & is_on_usual_device for flag in flags})


def _medians(seeds: pd.DataFrame) -> dict[str, Any]:
    """A time comes from the seeds that were alone, if there are any."""
    medians = {}
    for cost in COSTS:
        were_alone = seeds["is_trained_alone" if cost == "training_seconds" else "is_timed_alone"]
        medians[cost] = (seeds[were_alone] if were_alone.any() else seeds)[cost].astype(float).median()
    return medians | {"is_ranked": seeds["is_timed_alone"].any(), "is_training_ranked": seeds["is_trained_alone"].any()}


def comparable(found: pd.DataFrame, cost: str) -> pd.DataFrame:
    """Keep the rows of `recipe_costs` that may be ranked by this cost."""
    if cost in TIMED:
        found = found[found["is_training_ranked" if cost == "training_seconds" else "is_ranked"]]
    return found.dropna(subset=cost)


def cheapest(found: pd.DataFrame, cost: str) -> set[str]:
    """Return the recipes with the lowest cost. A single recipe is not ranked."""
    values = comparable(found, cost).set_index("recipe")[cost]
    best = values.max() if cost == "examples_per_second" else values.min()
    return set(values.index[values == best]) if values.nunique() > 1 else set()
