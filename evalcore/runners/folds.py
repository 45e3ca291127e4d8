"""Cross-validation, for any type of run that learns from training rows. All folds of a seed are one run."""

import pickle
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pandas as pd

from evalcore.data.sampling import sample_rows
from evalcore.runners.evaluating import with_evaluations
from evalcore.runs.context import Progress, Report, RunContext, Runner, RunOutput
from evalcore.runs.rows import evaluation_rows
from evalcore.runs.spec import RunSpec
from evalcore.training.saving import SavedState

_SAVED_FIELDS = ("rows", "predictions", "provenance", "details", "cost", "seconds", "tables")
"""All of a `RunOutput` but its functions."""


def cross_validate(runner: Runner, spec: RunSpec, context: RunContext) -> RunOutput:
    """Predict each row with the model that did not train on its fold.

    Other splits, and kept weights, need one more model. That one trains on all rows.
    """
    scored = sample_rows(spec.data.read("validation"), spec.training.max_eval_rows)
    of_folds = spec.with_settings(keep_weights=False)
    specs = [of_folds.model_copy(update={"fold": int(fold)}) for fold in sorted(set(scored["fold"]))]

    def context_of(finished: list[bytes]) -> RunContext:
        report = partial(_report_share, context.report, len(finished), spec.trainings)
        return replace(context, report=report, finished_folds=tuple(finished))

    # Train the folds one after another. Each one's output is saved, so a kill loses at most the fold under way.
    finished = _finished_folds(context, spec.out_of_fold_sets)
    for fold in specs[len(finished) :]:
        output = with_evaluations(fold, runner(fold, context_of(finished)), spec.out_of_fold_sets)
        finished.append(pickle.dumps({name: getattr(output, name) for name in _SAVED_FIELDS}))
        if context.state_file and spec.run_type.uses_transformer:  # A linear model is quicker to fit again.
            SavedState(context.state_file, finished).save({})
    outputs = [RunOutput(**pickle.loads(fold)) for fold in finished]

    # The curve, the geometry and the cost are those of one model.
    whole = runner(spec, context_of(finished)) if spec.needs_model_on_all_rows else None
    shown = whole or replace(outputs[0], heartbeat=lambda phase: context.report(Progress(phase, 1)))
    # A holdout's rows are scored in other folds, so no pick between runs may use it.
    predictions = {split: frame for split, frame in shown.predictions.items() if split != "holdout"}
    rows = {"validation": scored} | {key: evaluation_rows(spec, key) for key in spec.out_of_fold_sets}
    for split in rows:
        out_of_fold = pd.concat(output.predictions[split] for output in outputs)
        predictions[split] = out_of_fold.sort_values("row").reset_index(drop=True)
    tables = dict(shown.tables)
    if "probe" in tables:
        tables["probe"] = pd.concat(output.tables["probe"] for output in outputs).groupby("layer").mean().reset_index()
    counts = {split: len(frame) for split, frame in rows.items()}
    provenance = shown.provenance.model_copy(update={"rows": outputs[0].provenance.rows | counts})
    if any(output.provenance.misses_precision for output in outputs):
        provenance.misses_precision = True
    for cause in filter(None, (output.provenance.precision_fallback for output in outputs)):
        provenance.precision_fallback = cause
    return replace(
        shown,
        rows=shown.rows | {"train": outputs[0].rows["train"]} | rows,
        predictions=predictions,
        provenance=provenance,
        tables=tables,
        seconds=sum(output.seconds for output in (*outputs, whole) if output),
    )


def _finished_folds(context: RunContext, sets: list[str]) -> list[bytes]:
    """Return the saved outputs of the folds so far. If they lack a set, or another version pickled them, start over."""
    finished = SavedState(context.state_file).finished_folds()
    with suppress(ImportError, AttributeError):
        if all(pickle.loads(fold)["predictions"].keys() >= set(sets) for fold in finished):
            return finished
    SavedState(context.state_file).save({})
    return []


def _report_share(report: Report, finished: int, total: int, progress: Progress) -> None:
    report(replace(progress, fraction=(finished + progress.fraction) / total))
