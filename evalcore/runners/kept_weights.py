"""Use the weights that a run has kept: to make further evaluations of it, or for a method that names it."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from evalcore.config.method_info import built_in_method
from evalcore.models.adapter import ADAPTER_BASE
from evalcore.models.build import build_network
from evalcore.models.frozen import train_in_fp32
from evalcore.models.kept_adapter import restore_adapter
from evalcore.models.loading import load_config
from evalcore.models.merging import write_merged
from evalcore.runners.predicting import load_predictor
from evalcore.runs.checkpoint import Checkpoint, trained_checkpoint
from evalcore.runs.context import Predict, Progress, RunContext, RunOutput
from evalcore.runs.files import METRIC_PREFIX, RESULT_FILE, WEIGHTS_FOLDER
from evalcore.runs.input_format import InputFormat
from evalcore.runs.result import RunResult
from evalcore.runs.rows import evaluation_rows, select_rows
from evalcore.runs.spec import RunSpec
from evalcore.system.disk import link_folder
from evalcore.training.devices import prepare_device
from evalcore.training.evaluation import predict_new_rows

_CHECKED_ROWS = 64
_TOLERANCES = {"fp32": 1e-3, "bf16": 0.05}
"""By the precision of the scores: how far another device or batch may move a logit, relative to the largest."""
log = logging.getLogger(__name__)


def stored_output(spec: RunSpec, folder: Path, context: RunContext) -> RunOutput | None:
    """Return the output of the finished run in `folder`, which predicts new rows with its kept weights.

    Return None if those weights do not give its stored predictions. A method may have scored through a hook, which
    no saved model has. The run must then train again.
    """
    result = RunResult.model_validate_json((folder / RESULT_FILE).read_bytes())
    files = (file for file in folder.glob("*.parquet") if not file.name.startswith(METRIC_PREFIX))
    tables = {file.stem: pd.read_parquet(file, page_checksum_verification=True) for file in files}

    rows = select_rows(spec)
    rows |= {key: evaluation_rows(spec, key) for key in spec.evaluation_sets if key in result.splits}
    predictions = {
        split: frame.drop(columns="split").reset_index(drop=True)
        for split, frame in tables.pop("predictions").groupby("split", sort=False)
        if split in rows and split in result.splits
    }

    def heartbeat(phase: str = "scoring") -> None:
        context.report(Progress(phase, 0.5))

    heartbeat("loading")
    model = trained_checkpoint(folder / WEIGHTS_FOLDER, spec.model)
    if model.has_adapter:
        predict = _unmerged_predictor(spec, model, context, heartbeat)
    else:
        usage = InputFormat.of_run(spec, result)
        _, predict = load_predictor(model, usage, context.device, spec.training.precision, heartbeat)
    if not _gives_stored_predictions(spec, predict, rows, predictions):
        log.info("Its kept weights do not give its stored predictions, so it trains again.")
        return None

    save_weights = partial(link_folder, folder / WEIGHTS_FOLDER) if spec.training.keep_weights else None
    return RunOutput(
        rows,
        predictions,
        result.provenance,
        result.details,
        result.cost,
        result.seconds,
        tables,
        save_weights,
        heartbeat,
        predict,
    )


def _gives_stored_predictions(
    spec: RunSpec, predict: Predict, rows: dict[str, pd.DataFrame], predictions: dict[str, pd.DataFrame]
) -> bool:
    if spec.data.task.folds:
        # Other models made the stored predictions. Without a user's hook, the kept one is the whole truth.
        return not any({"edit", "around_scoring"} & set(code.info.hooks) for code in spec.methods.values())
    split = spec.data.task.main_split
    stored = predictions[split][:_CHECKED_ROWS]
    again, _ = predict(rows[split][:_CHECKED_ROWS], None)
    column = next(name for name in ("logits", "label_logits", "prediction") if name in stored)
    if column == "prediction" and stored[column].dtype.kind != "f":
        return all(map(np.array_equal, again[column], stored[column]))
    found = np.stack(again[column].tolist())
    expected = np.stack(stored[column].tolist())
    tolerance = _TOLERANCES["bf16" if spec.training.precision == "bf16" else "fp32"]
    return bool(np.abs(found - expected).max() <= tolerance * np.abs(expected).max())


def _unmerged_predictor(
    spec: RunSpec, adapter: Checkpoint, context: RunContext, heartbeat: Callable[[], None]
) -> Predict:
    """Rebuild a LoRA run's network as it was when it was scored. Merged, it might not fit where it was trained."""
    settings = spec.training
    config = load_config(adapter)
    compute = prepare_device(context.device, settings.precision, spec.small, context.oom_count)
    network = build_network(spec, compute.device, getattr(config, ADAPTER_BASE)["precision"])
    built_in_method("lora").create(settings.methods["lora"]).edit(network.model)
    train_in_fp32(network)
    restore_adapter(network, Path(adapter.location), config)
    network.head.threshold = getattr(config, "threshold", network.head.threshold)
    network.register_forward_hook(lambda *_: heartbeat())
    return partial(predict_new_rows, network, settings, compute)


@contextmanager
def with_whole_source(spec: RunSpec, run_folder: Path) -> Iterator[RunSpec]:
    """A method that names another run gets a folder that stock transformers loads, so merge that run's adapter."""
    assert spec.source_folder is not None
    adapter = trained_checkpoint(spec.source_folder / WEIGHTS_FOLDER, spec.source_model or spec.model)
    run_folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{run_folder.name}.", dir=run_folder.parent) as folder:
        write_merged(adapter, Path(folder, WEIGHTS_FOLDER))
        yield spec.model_copy(update={"source_folder": Path(folder)})
