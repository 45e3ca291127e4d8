"""Use the weights that an earlier run kept: to score further evaluation sets, or for a method that names the run."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from evalcore.config.checkpoint import Checkpoint, trained_checkpoint
from evalcore.config.input_format import InputFormat
from evalcore.config.method_info import built_in_method
from evalcore.config.run import (
    METRIC_PREFIX,
    RESULT_FILE,
    WEIGHTS_FOLDER,
    Progress,
    RunContext,
    RunOutput,
    RunResult,
    RunSpec,
)
from evalcore.config.run_rows import select_rows
from evalcore.models.adapter import ADAPTER_BASE
from evalcore.models.build import build_network
from evalcore.models.frozen import train_in_fp32
from evalcore.models.kept_adapter import restore_adapter
from evalcore.models.loading import load_config
from evalcore.models.merging import write_merged
from evalcore.runners.predicting import load_predictor
from evalcore.training import evaluation
from evalcore.training.devices import prepare_device

_SCORED_AGAIN = {"splits", "train_subset", "has_weights", "provenance", "shots"}


def add_evaluation_sets(spec: RunSpec, earlier: Path, context: RunContext) -> RunOutput:
    """Return the output of the run in the folder `earlier`, with predictions for this spec's sets."""
    result = RunResult.model_validate_json((earlier / RESULT_FILE).read_bytes())
    files = (file for file in earlier.glob("*.parquet") if not file.name.startswith(METRIC_PREFIX))
    tables = {file.stem: pd.read_parquet(file, page_checksum_verification=True) for file in files}
    rows, stored = select_rows(spec), tables.pop("predictions")
    predictions = {
        split: frame.drop(columns="split").reset_index(drop=True)
        for split, frame in stored.groupby("split", sort=False)
        if split in (*spec.data.rows, "holdout")
    }

    def heartbeat(phase: str = "scoring") -> None:
        context.report(Progress(phase, 0.5))

    heartbeat("loading")
    model = trained_checkpoint(earlier / WEIGHTS_FOLDER, spec.model)
    if model.has_adapter:
        predict = _unmerged_predictor(spec, model, context, heartbeat)
    else:
        usage = InputFormat.of_run(spec, result)
        _, predict = load_predictor(model, usage, context.device, spec.training.precision, heartbeat)
    predictions |= {name: predict(rows[name]) for name in spec.evaluation_sets}

    def save_weights(folder: Path) -> None:
        shutil.copytree(earlier / WEIGHTS_FOLDER, folder, copy_function=_link_or_copy, dirs_exist_ok=True)

    details = {name: value for name, value in result if name not in (*_SCORED_AGAIN, *spec.run_type.result_flags)}
    keeps = save_weights if spec.training.keep_weights else None
    return RunOutput(rows, predictions, result.provenance, details, tables, keeps, heartbeat)


def _unmerged_predictor(
    spec: RunSpec, adapter: Checkpoint, context: RunContext, heartbeat: Callable[[], None]
) -> Callable[[pd.DataFrame], pd.DataFrame]:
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
    return lambda rows: evaluation.predict(network, network.encode(rows, settings), rows, compute)


@contextmanager
def with_whole_source(spec: RunSpec, run_folder: Path) -> Iterator[RunSpec]:
    """A method that names another run gets a folder that stock transformers loads, so merge that run's adapter."""
    assert spec.source_folder is not None
    adapter = trained_checkpoint(spec.source_folder / WEIGHTS_FOLDER, spec.source_model or spec.model)
    run_folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{run_folder.name}.", dir=run_folder.parent) as folder:
        write_merged(adapter, Path(folder, WEIGHTS_FOLDER))
        yield spec.model_copy(update={"source_folder": Path(folder)})


def _link_or_copy(source: str, target: str) -> None:
    with suppress(OSError):
        Path(target).hardlink_to(source)
    if not Path(target).exists():
        shutil.copyfile(source, target)
