"""Score predictions and write the result. Every type of run goes through here, including imported ones."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from evalcore.config.run_type import RunType
from evalcore.config.training import Training
from evalcore.data.dataset import Dataset, fingerprint_rows
from evalcore.data.kind import NO_LABEL, kind_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.task import Task
from evalcore.runs.context import RunOutput
from evalcore.runs.evaluation import Evaluation
from evalcore.runs.files import RESULT_FILE, WEIGHTS_FOLDER
from evalcore.runs.result import RunResult, SplitResult
from evalcore.runs.spec import RunSpec
from evalcore.system.code_version import code_version

log = logging.getLogger(__name__)


def score_output(
    run_type: RunType, data: Dataset, settings: Training, output: RunOutput, sets: Mapping[str, Evaluation]
) -> RunResult:
    """Score a runner's predictions. Every type of run is scored here, including imported predictions."""
    splits: dict[str, SplitResult] = {}
    for split, predictions in output.predictions.items():
        source = sets[split].data if split in sets else data
        name = sets[split].name if split in sets else split
        subset = "" if split == "holdout" else subset_note(source, settings, name, len(predictions))
        splits |= split_results(source.task, split, predictions, fingerprint_rows(output.rows[split]), subset)
        log.info("%s: %s", name, splits[split].metrics)
    return RunResult(
        type=run_type.tag,
        splits=splits,
        train_subset=subset_note(data, settings, "train", len(output.rows["train"])) if "train" in output.rows else "",
        shots=settings.shots,
        has_weights=output.save_weights is not None,
        cost=output.cost,
        seconds=output.seconds,
        details=output.details,
        provenance=output.provenance,
    )


def predictions_table(output: RunOutput) -> pd.DataFrame:
    return pd.concat([frame.assign(split=split) for split, frame in output.predictions.items()], ignore_index=True)


def write_result(folder: Path, result: RunResult, output: RunOutput) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tables = output.tables | ({"predictions": predictions_table(output)} if output.predictions else {})
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet", index=False, write_page_checksum=True)
    if output.save_weights:
        output.save_weights(folder / WEIGHTS_FOLDER)
    (folder / RESULT_FILE).write_text(result.model_dump_json(indent=1), encoding="utf-8")


def predict_test_sets(spec: RunSpec, predict: Callable[[pd.DataFrame], pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return the table `submission`, if the run predicts GLUE's unlabelled test sets."""
    if not spec.test_sets:
        return {}
    frames = [predict(spec.test_sets.read(name))[["prediction"]].assign(file=name) for name in spec.test_sets.rows]
    return {"submission": pd.concat(frames, ignore_index=True)}


def common_provenance(spec: RunSpec, rows: dict[str, pd.DataFrame]) -> dict[str, Any]:
    prefix = {"prefix": spec.training.prefix} if spec.training.prefix else {}
    return (
        code_version()
        | prefix
        | {
            "model": spec.model.source,
            "revision": spec.model.identity,
            "data": spec.data.source,
            "fingerprint": spec.data.fingerprint,
            "rows": {split: len(frame) for split, frame in rows.items()},
        }
    )


def split_results(
    task: Task, split: str, predictions: pd.DataFrame, fingerprint: str, subset: str
) -> dict[str, SplitResult]:
    """Score a split, and each of its parts."""
    parts = {f"{split}:{part}": rows for part, rows in predictions.groupby("part")} if task.parts else {}
    return {
        name: SplitResult(
            metrics=scorer_of(task).score(rows),
            collapsed=scorer_of(task).is_trivial(rows),
            rows=len(rows),
            fingerprint=fingerprint,
            subset=subset,
            answers_without_label=int((rows["prediction"] == NO_LABEL).sum()) if kind_of(task).has_one_class else 0,
        )
        for name, rows in ({split: predictions} | parts).items()
    }


def subset_note(data: Dataset, settings: Training, split: str, used: int) -> str:
    """Say how the rows used differ from the official split, apart from a holdout. Return '' if they do not."""
    available = data.rows[split]
    official = data.task.rows.get(split, available)
    limit = settings.max_train_rows if split == "train" else settings.max_eval_rows
    if available == official and (used != limit or used == available):
        return ""
    return f"{used:,} of {official:,} rows" if used < official else f"{used:,} rows, not the official {official:,}"
