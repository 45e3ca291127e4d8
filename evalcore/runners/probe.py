"""A linear model on a transformer's frozen states. `training/frozen_states.py` computes those."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import save_file

from evalcore.config.run_details import ProbeDetails
from evalcore.config.training import Training
from evalcore.data.kind_scorer import scorer_of, with_labels
from evalcore.data.sampling import sample_rows
from evalcore.models.build import build_network
from evalcore.models.head import TaskHead
from evalcore.runners.linear import fit_head, predict_linear, predict_splits
from evalcore.runs.context import Progress, RunContext, RunOutput
from evalcore.runs.result import Provenance
from evalcore.runs.rows import select_rows
from evalcore.runs.scoring import common_provenance, predict_test_sets
from evalcore.runs.spec import RunSpec
from evalcore.training.cost import measure_cost
from evalcore.training.devices import prepare_device
from evalcore.training.frozen_states import FrozenStates
from evalcore.training.network_size import network_cost
from evalcore.training.snapshots import Snapshots

PROBE_FILE = "probe.safetensors"
ROWS_FOR_EVERY_LAYER = 4000
"""The probes of all layers are fitted and scored on at most this many rows each."""


def run_probe(spec: RunSpec, context: RunContext) -> RunOutput:
    started = time.perf_counter()
    settings = spec.training
    task = spec.data.task
    assert settings.probe is not None
    context.report(Progress("loading", 0))
    compute = prepare_device(context.device, "fp32", spec.small, context.oom_count)
    rows = select_rows(spec)
    network = build_network(spec, compute.device)
    layer = settings.probe.layer
    network.register_forward_hook(lambda *_: context.report(Progress("computing states", 0.1)))
    states = FrozenStates(network, spec, compute, context.frozen_states)
    head = network.head

    # One probe for each layer, on a sample. Only the Geometry page shows these.
    if spec.fold is not None:
        # All rows in one go, so that every fold and seed finds them computed.
        all_rows = spec.data.read("train")
        states.features(all_rows, None if len(all_rows) <= 2 * ROWS_FOR_EVERY_LAYER else [layer])
    by_layer = _probe_every_layer(states, head, rows, spec)

    # The probe that is scored, on all training rows.
    features = states.features(rows["train"], [layer])[0]
    fitting_started = time.perf_counter()
    weights, biases = _fit(head, features, rows["train"], settings)
    training_seconds = time.perf_counter() - fitting_started + states.seconds(rows["train"])

    def logits(frame: pd.DataFrame) -> np.ndarray:
        return (states.features(frame, [layer])[0] @ weights + biases).astype(np.float32)

    def save(folder: Path) -> None:
        network.model.base_model.save_pretrained(folder)
        network.tokenizer.save_pretrained(folder)
        if states.sentences:
            states.sentences.copy_to(folder)
        save_file({"weights": np.ascontiguousarray(weights), "biases": biases}, folder / PROBE_FILE)

    predict = partial(predict_linear, logits, head)
    threshold, predictions = predict_splits(predict, head, rows, settings)
    predict_new_rows = partial(predict_with_probe, states, head, weights, biases)
    cost = measure_cost(
        spec,
        context,
        lambda frame: predict_new_rows(frame, None),
        rows[task.main_split],
        training_seconds=training_seconds,
        **network_cost(network, compute),
    )
    tables = {"curve": pd.DataFrame(), "probe": by_layer} | predict_test_sets(spec, predict)

    # Geometry comes last, so that the rows whose states it adds change no other row's, by rounding.
    snapshots = Snapshots(network, spec, compute, states.first_vectors)
    snapshots.take("before", 0)
    provenance = Provenance(
        **compute.provenance(),
        **common_provenance(spec, rows),
        **threshold,
        scoring_precision="fp32",
        max_length=settings.max_length,
        truncated={split: states.truncated(frame) for split, frame in rows.items()},
    )
    return RunOutput(
        rows,
        predictions,
        provenance,
        ProbeDetails(**snapshots.details(), pooling=settings.probe.pooling),
        cost,
        seconds=time.perf_counter() - started,
        tables=tables | snapshots.tables(),
        save_weights=save if settings.keep_weights else None,
        heartbeat=lambda phase: context.report(Progress(phase, 1)),
        predict=predict_new_rows,
    )


def predict_with_probe(
    states: FrozenStates,
    head: TaskHead,
    weights: np.ndarray,
    biases: np.ndarray,
    rows: pd.DataFrame,
    max_length: int | None,
) -> tuple[pd.DataFrame, float]:
    """Predict new rows. Their states are computed afresh, so they do not depend on which other rows the run has."""
    states = states.afresh(max_length)
    logits = (states.features(rows, [states.layer])[0] @ weights + biases).astype(np.float32)
    return with_labels(head.predictions(logits), rows), states.truncated(rows)


def _fit(head: TaskHead, features: np.ndarray, rows: pd.DataFrame, settings: Training) -> tuple[np.ndarray, ...]:
    """Fit on standardised features whose rows have about unit length, so that one penalty suits every layer and model.

    The weights and biases that it returns apply to the raw features.
    """
    mean = features.mean(axis=0)
    deviation = features.std(axis=0)
    # A feature that differs only by rounding, such as the first token's embedding, must not be blown up.
    scale = np.where(deviation > 1e-6 * np.abs(features).max(), deviation, np.inf) * features.shape[1] ** 0.5
    weights, biases = fit_head(head, (features - mean) / scale, rows, settings)
    return weights / scale[:, None], biases - (mean / scale) @ weights


def _probe_every_layer(
    states: FrozenStates, head: TaskHead, rows: dict[str, pd.DataFrame], spec: RunSpec
) -> pd.DataFrame:
    """Return a row for each `layer`, with the metrics of its probe on the main split."""
    task = spec.data.task
    train, scored = (sample_rows(rows[split], ROWS_FOR_EVERY_LAYER) for split in ("train", task.main_split))
    records = []
    # The scored rows come first. They are the same for every seed, so later seeds find them computed.
    for layer, (new, known) in enumerate(zip(states.features(scored), states.features(train), strict=True)):
        weights, biases = _fit(head, known, train, spec.training)
        predictions = with_labels(head.predictions(new @ weights + biases), scored)
        records.append({"layer": layer} | scorer_of(task).score(predictions))
    return pd.DataFrame(records)
