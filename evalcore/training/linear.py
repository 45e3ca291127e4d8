"""A run of the TF-IDF model. It takes a fine-tuning's rows, and leaves the same files but for geometry."""

import time
from pathlib import Path
from typing import Any

import pandas as pd
import sklearn

from evalcore.code_version import code_version
from evalcore.models.head import TaskHead, head_of
from evalcore.models.tfidf import LinearModel, features, fit_vectorizers
from evalcore.spec.run import Cost, Progress, Report, RunResult, RunSpec, SplitResult
from evalcore.tasks.dataset import fingerprint
from evalcore.tasks.kind import kind_of
from evalcore.training.cost import TIMED_ROWS, processor
from evalcore.training.devices import prepare
from evalcore.training.rows import select_rows, subset_note
from evalcore.training.run_files import write_run
from evalcore.training.scoring import split_results


def predict_linear(model: LinearModel, head: TaskHead, rows: pd.DataFrame) -> pd.DataFrame:
    return head.predictions(model.logits(rows)).assign(row=rows.index.to_numpy(), label=rows["label"].to_numpy())


def run_linear(spec: RunSpec, folder: Path, report: Report) -> RunResult:
    started, settings, task = time.perf_counter(), spec.training, spec.data.task
    compute, head, rows = prepare("cpu", small=True), head_of(task), select_rows(spec)
    report(Progress("fitting", 0))
    labels, fitting_since = kind_of(task).as_array(rows["train"]["label"]), time.perf_counter()
    class_weights = kind_of(task).class_weights(settings.class_weights, labels) if settings.class_weights else None
    vectorizers = fit_vectorizers(rows["train"])
    model = LinearModel(vectorizers, *head.fit_linear(features(vectorizers, rows["train"]), labels, class_weights))
    training_seconds = time.perf_counter() - fitting_since

    threshold = head.pick_threshold(predict_linear(model, head, rows["holdout"])) if settings.pick_threshold else {}
    splits: dict[str, SplitResult] = {}
    frames = []
    for split in (split for split in rows if split != "train"):
        frames.append((predictions := predict_linear(model, head, rows[split])).assign(split=split))
        subset = "" if split == "holdout" else subset_note(spec.data, settings, split, len(predictions))
        splits |= split_results(task, split, predictions, fingerprint(rows[split]), subset)
    tables = {"predictions": pd.concat(frames, ignore_index=True), "curve": pd.DataFrame()}
    if sets := spec.test_sets:
        said = [predict_linear(model, head, sets.read(name))[["prediction"]].assign(file=name) for name in sets.rows]
        tables["submission"] = pd.concat(said, ignore_index=True)

    timed, timed_since = rows[task.main_split][:TIMED_ROWS], time.perf_counter()
    predict_linear(model, head, timed)
    cost = Cost(
        examples_per_second=len(timed) / (time.perf_counter() - timed_since),
        parameters=model.weights.size + model.biases.size,
        size=len(model.vocabularies) + sum(array.nbytes for array in model.arrays.values()),
        training_seconds=training_seconds,
        device=processor(1),
    )
    provenance: dict[str, Any] = compute.provenance() | code_version() | threshold
    provenance["versions"]["scikit-learn"] = sklearn.__version__
    provenance |= {"model": spec.model.source, "revision": spec.model.revision, "data": spec.data.source}
    provenance |= {"fingerprint": spec.data.fingerprint, "rows": {split: len(frame) for split, frame in rows.items()}}
    result = RunResult(
        splits=splits,
        trained=False,
        linear=True,
        train_subset=subset_note(spec.data, settings, "train", len(rows["train"])),
        epoch=0,
        geometry={},
        has_weights=settings.keep_weights,
        cost=cost,
        seconds=time.perf_counter() - started,
        provenance=provenance,
    )
    write_run(folder, spec, result, tables, model.save, lambda phase: report(Progress(phase, 1)))
    return result
