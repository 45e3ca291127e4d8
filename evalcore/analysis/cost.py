"""What each recipe costs on a task, beside its score."""

from collections.abc import Sequence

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

    `is_ranked` says whether that is the device that most recipes used. Only times on the same device are comparable.
    """
    cells = by_cell(runs)
    records = []
    for row in (row for row in table.measured if column.title in row.cells):
        cell = cells[row.recipe, column.task.name]
        recorded = pd.DataFrame([run.result.cost.model_dump() for run in cell if run.result and run.result.cost])
        if len(recorded):
            device = recorded["device"].mode()[0]
            medians = recorded.loc[recorded["device"] == device, list(COSTS)].astype(float).median()
            records.append({"recipe": row.name, "score": row.cells[column.title].value, **medians, "device": device})
    found = pd.DataFrame(records, columns=["recipe", "score", *COSTS, "device"])
    return found.assign(is_ranked=found["device"].isin(found["device"].value_counts().index[:1]))


def cheapest(found: pd.DataFrame, cost: str) -> set[str]:
    """Return the recipes with the lowest cost. A single recipe is not ranked."""
    values = (found[found["is_ranked"]] if cost in TIMED else found).set_index("recipe")[cost].dropna()
    best = values.max() if cost == "examples_per_second" else values.min()
    return set(values.index[values == best]) if values.nunique() > 1 else set()
