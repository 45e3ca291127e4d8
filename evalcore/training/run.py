"""A run, top to bottom: a RunSpec, a folder and a progress callback go in, and a result comes out."""

import logging
import math
import time
from collections.abc import Hashable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from evalcore.code_version import code_version
from evalcore.models.build import build_network
from evalcore.models.inputs import Inputs
from evalcore.models.task_network import TaskNetwork
from evalcore.models.zero_shot import ZeroShot, best_threshold
from evalcore.spec.run import Progress, Report, RunResult, RunSpec, SplitResult
from evalcore.spec.training import Training
from evalcore.tasks.dataset import Dataset, fingerprint
from evalcore.tasks.kind import kind_of
from evalcore.training.batches import EpochSampler
from evalcore.training.cost import measure_cost
from evalcore.training.curve import Curve
from evalcore.training.devices import Compute, prepare
from evalcore.training.evaluation import predict
from evalcore.training.fallback import Fallback
from evalcore.training.linear import run_linear
from evalcore.training.loop import train
from evalcore.training.methods import before_saving, prepare_work, trained_parameters
from evalcore.training.picking import BestEpoch
from evalcore.training.rows import select_rows, subset_note
from evalcore.training.run_files import write_run
from evalcore.training.saving import SavedState, earlier_devices, restore, states_of
from evalcore.training.scoring import split_results
from evalcore.training.snapshots import DURING, Snapshots

log = logging.getLogger(__name__)

_TRAINING_COST = 3.5
"""A training token's time, in evaluated tokens."""


def run(
    spec: RunSpec,
    folder: Path,
    report: Report = lambda progress: None,
    device: str = "cpu",
    state_file: Path | None = None,
    halvings: int = 0,
) -> RunResult:
    """With `state_file`, a long run saves its state there now and then, and goes on from what it finds there.

    Each of the `halvings` halves what goes through the model at once. The examples of each step stay the same.
    """
    if spec.model.is_linear:
        return run_linear(spec, folder, report)
    settings, task = spec.training, spec.data.task
    compute = prepare(device, settings.precision, spec.small, halvings)
    if not settings.trains:
        compute = replace(compute, precision=compute.scoring_precision)
    log.info("%s on %s, seed %d, %s in %s", spec.model.source, task.title, spec.seed, device, compute.precision)
    log.info("Settings: %s", settings.identity())
    saved = SavedState(state_file)
    fallback = Fallback(saved, compute.device)
    return fallback.guard(lambda: _run(spec, folder, report, compute, saved, fallback))


def _run(
    spec: RunSpec, folder: Path, report: Report, compute: Compute, saved: SavedState, fallback: Fallback
) -> RunResult:
    started, settings, task = time.perf_counter(), spec.training, spec.data.task
    report(Progress("loading", 0))
    network = build_network(spec, compute.device)
    rows = select_rows(spec)
    fingerprints = {split: fingerprint(frame) for split, frame in rows.items()}
    inputs = {split: _encode(network, spec, frame, fingerprints[split]) for split, frame in rows.items()}
    scored = [split for split in rows if split != "train"]
    log.info("Rows: %s", {split: len(frame) for split, frame in rows.items()})

    state, snapshots = saved.load(), Snapshots(network, spec, compute)
    typical = inputs["train"] if settings.trains else snapshots.inputs
    work = prepare_work(spec, network, typical, compute)
    choice = fallback.choose(work)
    tracker = _Tracker(report, inputs, settings.epochs)
    network.register_forward_hook(lambda *_: tracker.heartbeat())
    best = BestEpoch(settings.epochs)
    parts = {"curve": tracker.curve, "snapshots": snapshots, "best": best}
    # Other versions of the libraries may lay the state out otherwise.
    if state and state["provenance"]["versions"] == compute.provenance()["versions"]:
        log.info("Resuming after step %d", state["step"])
        restore(parts, state)
        started -= state["seconds"]
    else:
        state = {}
        snapshots.take("before", 0)

    moves = {"earlier_devices": earlier_devices(state, compute.provenance())}
    picked_on, trained, training_seconds = None, trained_parameters(work), None
    if settings.trains:
        if settings.pick_epoch == "best" and settings.epochs > 1:
            picked_on = "holdout" if "holdout" in rows else task.main_split
        steps = train(work, choice.path, EpochSampler(len(typical), settings, spec.seed), state)
        training_seconds, step_began = state.get("training_seconds", state.get("seconds", 0)), time.perf_counter()
        with closing(steps):
            for step in steps:
                training_seconds += time.perf_counter() - step_began
                tracker.curve.add(step)
                if step.ends_epoch:
                    log.info("Epoch %d: %s", step.epoch, tracker.curve.points[-1:])
                if step.ends_epoch and picked_on:
                    predictions = predict(network, inputs[picked_on], rows[picked_on], compute)
                    best.offer(round(step.epoch), kind_of(task).score(predictions)[task.metrics[0]], network)
                for share in DURING:
                    if step.number == math.ceil(share * step.total):
                        snapshots.take("during", share)
                if saved.is_due:
                    about = {"provenance": compute.provenance(), "seconds": time.perf_counter() - started}
                    saved.save(step.state() | states_of(parts) | about | moves | {"training_seconds": training_seconds})
                tracker.trained(step.number / step.total)
                step_began = time.perf_counter()
        snapshots.take("after" if best.epoch == settings.epochs else "during", 1.0)
        if best.epoch != settings.epochs:
            network.load_state_dict(best.weights)
            snapshots.take("after", math.nan)  # off the shared schedule, so not part of the series over training

    if isinstance(network, ZeroShot) and "train" in rows:
        logits = predict(network, inputs["train"], rows["train"], compute)["logits"]
        network.threshold = best_threshold(np.stack(logits.tolist())[:, 1], inputs["train"].targets)

    threshold = {}
    if settings.pick_threshold:
        threshold = network.head.pick_threshold(predict(network, inputs["holdout"], rows["holdout"], compute))
        network.model.config.update(threshold)

    splits: dict[str, SplitResult] = {}
    frames = []
    for split in scored:
        known = snapshots.logits if split == task.main_split and compute.scoring_precision == "fp32" else {}
        predictions = predict(network, inputs[split], rows[split], compute, tracker.evaluated, known)
        frames.append(predictions.assign(split=split))
        subset = "" if split == "holdout" else subset_note(spec.data, settings, split, len(predictions))
        splits |= split_results(task, split, predictions, fingerprints[split], subset)
        log.info("%s: %s", split, splits[split].metrics)

    tables = {"geometry": snapshots.frame(), "curve": pd.DataFrame(tracker.curve.points)}
    if frames:
        tables["predictions"] = pd.concat(frames, ignore_index=True)
    if spec.test_sets:
        tracker.heartbeat("predicting the test sets")
        tables["submission"] = _predict_test_sets(network, spec.test_sets, settings, compute)
    provenance = _provenance(spec, compute, rows, inputs) | choice.provenance(network) | threshold | moves
    if isinstance(network, ZeroShot):
        provenance |= network.provenance()
    result = RunResult(
        splits=splits,
        trained=settings.trains,
        train_subset=subset_note(spec.data, settings, "train", len(rows["train"])) if "train" in rows else "",
        zero_shot=settings.zero_shot,
        epoch=best.epoch,
        epoch_picked_on=picked_on,
        geometry=snapshots.summary(),
        objectives={
            name: values["weight"] for name, values in settings.methods.items() if spec.method_infos[name].has_weight
        },
        trained_parameters=sum(weights.numel() for weights in trained | trained_parameters(work))
        if settings.trains
        else 0,
        has_weights=settings.keep_weights,
        micro_batch=compute.micro_batch_size(settings.batch_size) if compute.halvings and settings.trains else None,
        cost=measure_cost(network, rows[task.main_split], settings, compute, training_seconds) if splits else None,
        seconds=time.perf_counter() - started,
        provenance=provenance,
    )
    if result.has_weights:
        before_saving(work)

    write_run(folder, spec, result, tables, partial(network.save, max_length=settings.max_length), tracker.heartbeat)
    return result


def _predict_test_sets(network: TaskNetwork, test_sets: Dataset, settings: Training, compute: Compute) -> pd.DataFrame:
    frames = []
    for name in test_sets.rows:
        rows = test_sets.read(name)
        frames.append(predict(network, network.encode(rows, settings), rows, compute)[["prediction"]].assign(file=name))
    return pd.concat(frames, ignore_index=True)


def _encoding_key(network: TaskNetwork, spec: RunSpec, rows: pd.DataFrame, rows_fingerprint: str) -> Hashable:
    use = (type(network).__name__, spec.training.trains, spec.training.max_length, spec.training.stride)
    return (spec.model.identity, spec.keeps_special_tokens, spec.data.task.model_dump_json(), rows_fingerprint, *use)


@cached(LRUCache(24), key=_encoding_key)
def _encode(network: TaskNetwork, spec: RunSpec, rows: pd.DataFrame, rows_fingerprint: str) -> Inputs:
    """Tokenize once per worker, not once per seed."""
    return network.encode(rows, spec.training)


class _Tracker:
    """Turns steps and evaluated tokens into one share of the run's work."""

    def __init__(self, report: Report, inputs: dict[str, Inputs], epochs: int) -> None:
        self.curve, self._report = Curve(), report
        tokens = {split: float(items.lengths.sum()) for split, items in inputs.items()}
        self._training = tokens.pop("train", 0) * epochs * _TRAINING_COST
        self._total = self._training + sum(tokens.values())
        self._evaluated = 0
        self._phase, self._fraction = "measuring", 0.0

    def heartbeat(self, phase: str = "") -> None:
        """A sign of life. A run that gives none for long is taken to hang."""
        self._phase = phase or self._phase
        self._report(Progress(self._phase, self._fraction, self.curve.points))

    def trained(self, share: float) -> None:
        self._fraction = share * self._training / self._total
        self.heartbeat("training")

    def evaluated(self, tokens: int) -> None:
        self._evaluated += tokens
        self._fraction = (self._training + self._evaluated) / self._total
        self.heartbeat("scoring")


def _provenance(
    spec: RunSpec, compute: Compute, rows: dict[str, pd.DataFrame], inputs: dict[str, Inputs]
) -> dict[str, Any]:
    return compute.provenance() | {
        **code_version(),
        "scoring_precision": compute.scoring_precision,
        "model": spec.model.source,
        "revision": spec.model.identity,
        "data": spec.data.source,
        "fingerprint": spec.data.fingerprint,
        "rows": {split: len(frame) for split, frame in rows.items()},
        "max_length": spec.training.max_length,
        "truncated": {split: items.truncated for split, items in inputs.items()},
    }
