"""Read a stored result as one study sees it. The stored result is never changed."""

from collections.abc import Mapping
from typing import TypeVar

from evalcore.data.dataset import Dataset
from evalcore.runs.result import RunResult
from evalcore.store.resolved_inputs import ResolvedInputs, cell_key

_Value = TypeVar("_Value")


def stored_splits(result: RunResult, resolved: ResolvedInputs, recipe: str, task: str) -> dict[str, str]:
    """Return the split under which a run has stored each of a study's evaluation sets, for those that it has."""
    keys = resolved.evaluation_keys.get(cell_key(recipe, task), {})
    splits = {}
    for name in resolved.evaluation_sets.get(task, ()):
        # An imported run has its sets by name, and so has a run from before workspace format 6.
        for split in (name, keys.get(name)):
            if split in result.splits:
                splits[name] = split
    return splits


def as_in_study(result: RunResult, data: Dataset, splits_of_sets: Mapping[str, str]) -> RunResult:
    """Give a result's evaluations the study's names for them, and leave out those of other studies."""
    names = {split: name for name, split in splits_of_sets.items()}
    own_splits = {*data.rows, *data.task.rows, "holdout"}

    def renamed(by_split: Mapping[str, _Value]) -> dict[str, _Value]:
        return {
            names.get(split, split): value
            for split, value in by_split.items()
            if split in names or result.run_type.is_imported or split.partition(":")[0] in own_splits
        }

    splits = renamed(result.splits)
    if data.task.positive is None:  # F1 is hidden until the positive class is named.
        for name, split in splits.items():
            if "f1" in split.metrics:
                metrics = {metric: value for metric, value in split.metrics.items() if metric != "f1"}
                splits[name] = split.model_copy(update={"metrics": metrics})
    if splits == result.splits:
        return result
    provenance = result.provenance
    by_split = {
        name: renamed(getattr(provenance, name)) for name in {"rows", "truncated"} & provenance.model_fields_set
    }
    return result.model_copy(update={"splits": splits, "provenance": provenance.model_copy(update=by_split)})
