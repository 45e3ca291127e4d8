"""The rows that a run trains on and scores."""

import pandas as pd

from evalcore.data.kind import kind_of
from evalcore.data.sampling import draw_shots, sample_rows
from evalcore.data.user.copies import find_copies
from evalcore.data.user.preparing import COPIED_FOLDS
from evalcore.data.user.splitting import holdout_mask
from evalcore.errors import EvalcoreError
from evalcore.runs.spec import RunSpec


def select_rows(spec: RunSpec) -> dict[str, pd.DataFrame]:
    """Return the `train`, `holdout` and scored rows of a run's own task, indexed by row number."""
    settings = spec.training
    data = spec.data
    if not spec.run_type.has_scores:
        return {}
    splits = {split: sample_rows(data.read(split), settings.max_eval_rows) for split in data.rows if split != "train"}
    if spec.fold is not None:
        splits = {"validation": splits["validation"][splits["validation"]["fold"] == spec.fold]}
    if not spec.reads_training_rows:
        return splits
    training = training_rows(spec)
    return {"train": training.pop("train"), **splits, **training}


def training_rows(spec: RunSpec) -> dict[str, pd.DataFrame]:
    """Return the `train` rows, and the `holdout` if there is one."""
    settings = spec.training
    task = spec.data.task
    train = spec.data.read("train")
    splits = {}
    if spec.fold is not None and not spec.data.is_a_recipes_own:
        train = train[spec.data.read("validation")["fold"] != spec.fold]
    if COPIED_FOLDS in train:
        is_copy = train[COPIED_FOLDS] & (0 if spec.fold is None else 1 << spec.fold) > 0
        train = train[~is_copy].drop(columns=COPIED_FOLDS)
    if settings.holdout:
        held = holdout_mask(train, kind_of(task), settings.holdout, seed=0, by="chance")
        if min(held.sum(), (~held).sum()) < 2:
            raise EvalcoreError(
                f"A holdout of {settings.holdout:g} of {len(train)} training rows leaves fewer than 2 rows on one side."
            )
        splits["holdout"] = sample_rows(train[held], settings.max_eval_rows)
        train = train[~held]
        if spec.has_copies_across_groups:
            train = train[~find_copies(train, splits["holdout"], kind_of(task), near=False).is_copy]
    if settings.shots:
        return {"train": draw_shots(train, task, settings.shots, spec.seed), **splits}
    return {"train": sample_rows(train, settings.max_train_rows), **splits}


def evaluation_rows(spec: RunSpec, key: str) -> pd.DataFrame:
    """Return the rows that a run scores of one of its evaluation sets."""
    rows = sample_rows(spec.evaluation_sets[key].read(), spec.training.max_eval_rows)
    return rows if spec.fold is None else rows[rows["fold"] == spec.fold]
