"""Series: studies whose recipes are the checkpoints of one pre-training."""

from collections.abc import Sequence
from typing import Any

from evalcore.config.model_names import PRETRAINED
from evalcore.config.study import Study
from evalcore.errors import EvalcoreError, unused_name
from evalcore.pretraining.config import split_pretrained
from evalcore.store import pretrainings, studies
from evalcore.store.workspace import Workspace


def series_study(
    workspace: Workspace,
    name: str,
    tasks: Sequence[str],
    training: dict[str, Any] | None,
    seeds: Sequence[int],
    per_task: dict[str, Any] | None = None,
    tune: dict[str, Any] | None = None,
) -> Study:
    """Build a study with each checkpoint as a recipe: fine-tuned with `training`, or zero-shot without it.

    It replaces a stored study of the same name only if it includes all of that study. Otherwise its name gets a number.
    """
    stored = pretrainings.find(workspace, name)
    if not stored.steps:
        raise EvalcoreError(
            f"The pre-training '{name}' is {stored.status}. Its checkpoints can be used once it is done."
        )
    training = {"zero_shot": True} if training is None else training
    study = Study(
        name=f"{name[:170]}, {'zero-shot' if training.get('zero_shot') else 'fine-tuned'} by step",
        protocol="gpt1",
        tasks=tasks,
        seeds=seeds,
        training=training,
        per_task=per_task,
        tune=tune or {},
        recipes=[{"name": f"step {step}", "model": f"{PRETRAINED}{name}@{step}"} for step in stored.steps],
    )
    taken = [
        spec["name"]
        for spec in studies.specs(workspace)
        if not (spec["name"].startswith(study.name) and _covers(study, spec))
    ]
    return study.changed(name=unused_name(study.name, taken))


def _covers(study: Study, stored: dict[str, Any]) -> bool:
    """Return whether a study includes a stored one. That is parsed first, because an old one lacks the newer fields."""
    spec = study.model_dump(mode="json")
    other = Study(**stored).model_dump(mode="json")
    has_all = all(set(other.pop(part)) <= set(spec[part]) for part in ("tasks", "seeds"))
    return has_all and all(other[part] == spec[part] for part in other if part != "name")


def series_of(workspace: Workspace, name: str) -> list[str]:
    """Return the names of the studies that have several checkpoints of this pre-training."""
    found = []
    for spec in studies.specs(workspace):
        models = [recipe["model"] for recipe in spec["recipes"]]
        named = [split_pretrained(one) for model in models for one in ([model] if isinstance(model, str) else model)]
        if len({parts[1] for parts in named if parts and parts[0] == name and parts[1] is not None}) > 1:
            found.append(spec["name"])
    return found
