"""The runner for every type of run that loads a transformer: load, train if asked, measure geometry and predict."""

import logging
import math
import time
from collections.abc import Hashable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from evalcore.config.run_details import FineTuneDetails, RunDetails
from evalcore.data.dataset import fingerprint_rows
from evalcore.data.kind_scorer import scorer_of
from evalcore.models.build import build_network
from evalcore.models.inputs import Inputs
from evalcore.models.task_network import TaskNetwork
from evalcore.runs.context import Progress, Report, RunContext, RunOutput
from evalcore.runs.out_of_memory import memory_saving
from evalcore.runs.result import Cost, Provenance
from evalcore.runs.rows import select_rows
from evalcore.runs.scoring import common_provenance, predict_test_sets
from evalcore.runs.snapshot_schedule import DURING, TRAINING_COST, is_measured_during
from evalcore.runs.spec import RunSpec
from evalcore.training.acceleration.fallback import Fallback
from evalcore.training.batches import EpochSampler
from evalcore.training.changing_weights import ChangingWeights
from evalcore.training.cost import measure_cost
from evalcore.training.curve import Curve
from evalcore.training.devices import DeviceSetup, prepare_device
from evalcore.training.evaluation import predict, predict_new_rows
from evalcore.training.keeping import weights_saver
from evalcore.training.loop import FinishedStep, train
from evalcore.training.methods import around_scoring, prepare_work, trained_parameters
from evalcore.training.network_size import network_cost
from evalcore.training.precision_fallback import in_working_precision
from evalcore.training.saving import SavedState, collect_states, earlier_devices, restore_states
from evalcore.training.snapshots import Snapshots

log = logging.getLogger(__name__)


def run_transformer(spec: RunSpec, context: RunContext) -> RunOutput:
    settings = spec.training
    saving = memory_saving(spec, context.oom_count)
    compute = prepare_device(context.device, settings.precision, spec.small, saving.halvings)
    compute = replace(compute, gradient_checkpointing=saving.gradient_checkpointing)
    if not settings.trains:
        compute = replace(compute, precision=compute.scoring_precision)
    log.info("Settings: %s", settings.identity())
    saved = SavedState(context.state_file, context.finished_folds)
    saved.load()  # It remembers whether half precision has failed.

    def run_in(compute: DeviceSetup) -> RunOutput:
        log.info("%s on %s, %s in %s", spec.model.source, spec.data.task.title, context.device, compute.precision)
        fallback = Fallback(saved, compute.device)
        return fallback.guard(lambda: _Attempt(spec, context, compute, saved, fallback).run())

    return in_working_precision(run_in, compute, settings.precision == "auto", saved)


class _Attempt:
    """One attempt at a run. If a faster path or half precision fails, another attempt goes without it."""

    def __init__(
        self, spec: RunSpec, context: RunContext, compute: DeviceSetup, saved: SavedState, fallback: Fallback
    ) -> None:
        self.spec = spec
        self.context = context
        self.settings = spec.training
        self.saved = saved
        self.started = time.perf_counter()
        context.report(Progress("loading", 0))
        self.network = network = build_network(spec, compute.device, compute.precision)
        self.rows = select_rows(spec)
        self.inputs = {
            split: _encode(network, spec, rows, fingerprint_rows(rows))
            for split, rows in self.rows.items()
            if not (split == "train" and self.settings.prompt)  # Those rows are in the prompt.
        }
        log.info("Rows: %s", {split: len(rows) for split, rows in self.rows.items()})
        if self.settings.trains and not spec.small:
            most_tokens = self.settings.batch_size * int(self.inputs["train"].lengths.max())
            compute = replace(compute, training_tokens=most_tokens)
        self.compute = compute

        # The saved state is loaded before the path is chosen, because it records an earlier path's failure.
        self.state = saved.load()
        self.snapshots = Snapshots(network, spec, compute)
        typical_inputs = self.inputs["train"] if self.settings.trains else self.snapshots.sample.inputs
        self.work = prepare_work(spec, network, typical_inputs, compute)
        self.choice = fallback.choose(self.work)

        self.tracker = tracker = _Tracker(context.report, self.inputs, self.settings.epochs)
        network.register_forward_hook(lambda *_: tracker.heartbeat())
        self.best = BestEpoch(self.settings.epochs)
        self.resumable = {"curve": tracker.curve, "snapshots": self.snapshots, "best": self.best}

    def run(self) -> RunOutput:
        # 1. Train, from the saved state if there is one. Geometry is measured before, during and after.
        self._resume_or_start()
        devices = earlier_devices(self.state, self.compute.provenance())
        # A method may freeze or unfreeze weights as it goes, so both ends count.
        trained = trained_parameters(self.work)
        training_seconds = self._train(devices) if self.settings.trains else None
        trained = trained | trained_parameters(self.work) if self.settings.trains else set()

        # 2. Predict every split but the training rows, with the weights of the epoch that is reported.
        threshold = self._fit_thresholds()
        predictions = {split: self._predict_scored_split(split) for split in self.rows if split != "train"}
        tables = self.snapshots.tables() | {"curve": pd.DataFrame(self.tracker.curve.points)}
        if self.spec.test_sets:
            self.tracker.heartbeat("predicting the test sets")
            tables |= predict_test_sets(self.spec, self._predict_new_rows)

        # 3. Record how the result came about.
        provenance = Provenance(
            **self.compute.provenance(),
            **common_provenance(self.spec, self.rows),
            **self.choice.provenance(self.network),
            **threshold,
            **self._fallbacks(),
            scoring_precision=self.compute.scoring_precision,
            max_length=self.settings.max_length,
            truncated={split: inputs.truncated for split, inputs in self.inputs.items()},
            earlier_devices=devices,
        )
        return RunOutput(
            self.rows,
            predictions,
            provenance,
            self._details(sum(weights.numel() for weights in trained)),
            self._cost(training_seconds),
            seconds=time.perf_counter() - self.started,
            tables=tables,
            save_weights=weights_saver(self.spec, self.network, self.work) if self.settings.keep_weights else None,
            heartbeat=self.tracker.heartbeat,
            predict=self._predict_at,
        )

    def _fallbacks(self) -> dict[str, Any]:
        """Return what the run did other than planned, for its provenance."""
        fallbacks = {
            "precision_fallback": self.saved.precision_fallback,
            "checkpointed_after_oom": self.compute.gradient_checkpointing and not self.settings.gradient_checkpointing,
        }
        return {name: value for name, value in fallbacks.items() if value}

    @property
    def _picking_split(self) -> str | None:
        """The split on which the best epoch is picked. None if the last epoch is reported."""
        if self.settings.pick_epoch == "last" or self.settings.epochs < 2:
            return None
        return "holdout" if "holdout" in self.rows else self.spec.data.task.main_split

    def _resume_or_start(self) -> None:
        # A state that other library versions saved may have another layout, so the run starts over.
        if self.state and self.state["provenance"]["versions"] == self.compute.provenance()["versions"]:
            log.info("Resuming after step %d", self.state["step"])
            restore_states(self.resumable, self.state)
            self.started -= self.state["seconds"]
        else:
            self.state = {}
            if self.settings.measures_geometry:
                self.snapshots.take("before", 0)

    def _train(self, devices: list[dict[str, Any]]) -> float:
        """Train, and leave the network at the epoch to report. Return the seconds spent in training steps."""
        sampler = EpochSampler(len(self.work.inputs), self.settings, self.spec.seed)
        seconds = self.state.get("training_seconds", self.state.get("seconds", 0))
        step_started = time.perf_counter()
        with closing(train(self.work, self.choice.path, sampler, self.state)) as steps:
            for step in steps:
                seconds += time.perf_counter() - step_started
                self._measure_after(step)
                if self.saved.is_due:
                    about = {"provenance": self.compute.provenance(), "earlier_devices": devices}
                    times = {"seconds": time.perf_counter() - self.started, "training_seconds": seconds}
                    self.saved.save(step.state() | collect_states(self.resumable) | about | times)
                self.tracker.trained(step.number / step.total)
                step_started = time.perf_counter()

        # This stays entered, so that the weights that are saved are those that were scored.
        self._final_scoring = ExitStack()
        self._final_scoring.enter_context(around_scoring(self.work))
        is_last_best = self.best.epoch == self.settings.epochs
        self.snapshots.take("after" if is_last_best else "during", 1.0)
        if not is_last_best:
            ChangingWeights(self.network).load_state_dict(self.best.weights)
            self.snapshots.take("after", math.nan)  # NaN keeps it out of the chart over training.
        return seconds

    def _measure_after(self, step: FinishedStep) -> None:
        self.tracker.curve.add(step)
        if step.ends_epoch:
            log.info("Epoch %d: %s", step.epoch, self.tracker.curve.points[-1:])
        picks = self._picking_split if step.ends_epoch else None
        shares = [share for share in DURING if step.number == math.ceil(share * step.total)]
        if shares and not self._is_measured_during("all"):
            shares = []
        if not (picks or shares):
            return
        with around_scoring(self.work):
            if picks:
                task = self.spec.data.task
                score = scorer_of(task).score(self._predict(picks))[task.metrics[0]]
                self.best.offer(round(step.epoch), score, self.network)
            for share in shares:
                self.snapshots.take("during", share, with_pooled=self._is_measured_during("pooled"))

    def _is_measured_during(self, tokens: Literal["all", "pooled"]) -> bool:
        sample = self.snapshots.sample
        lengths = sample.inputs.lengths if tokens == "pooled" else sample.inputs.lengths[: sample.token_items]
        return is_measured_during(
            tokens, int(lengths.sum()), int(self.inputs["train"].lengths.sum()) * self.settings.epochs
        )

    def _fit_thresholds(self) -> dict[str, Any]:
        """Fit any decision threshold on rows that are not reported. Return what the run should record."""
        if "train" in self.rows and self.settings.fits_threshold(self.spec.data.task):
            self.network.fit_threshold(
                np.stack(self._predict("train")["logits"].tolist()), self.inputs["train"].targets
            )
        if not self.settings.pick_threshold:
            return {}
        threshold = self.network.head.pick_threshold(self._predict("holdout"), self.settings.wanted_precision)
        self.network.model.config.update({"threshold": threshold["threshold"]})
        return threshold

    def _predict(self, split: str) -> pd.DataFrame:
        return predict(self.network, self.inputs[split], self.rows[split], self.compute)

    def _predict_scored_split(self, split: str) -> pd.DataFrame:
        # The last geometry snapshot has already run some of these rows, in fp32.
        can_reuse = split == self.spec.data.task.main_split and self.compute.scoring_precision == "fp32"
        known = self.snapshots.logits if can_reuse else {}
        return predict(self.network, self.inputs[split], self.rows[split], self.compute, self.tracker.evaluated, known)

    def _predict_new_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self._predict_at(rows, None)[0]

    def _predict_at(self, rows: pd.DataFrame, max_length: int | None) -> tuple[pd.DataFrame, float]:
        """A method of the attempt, so that the output keeps it alive, and with it the hooks around the scoring."""
        # A faster path was checked only up to the run's own length.
        self.network.layout = "stock" if max_length else self.choice.path.layout
        return predict_new_rows(self.network, self.settings, self.compute, rows, max_length)

    def _cost(self, training_seconds: float | None) -> Cost | None:
        main_rows = self.rows.get(self.spec.data.task.main_split)
        if main_rows is None:
            return None
        known = network_cost(self.network, self.compute) | {"training_seconds": training_seconds}
        return measure_cost(self.spec, self.context, self._predict_new_rows, main_rows, **known)

    def _details(self, trained_count: int) -> RunDetails:
        settings = self.settings
        geometry = self.snapshots.details()
        if not settings.trains:
            return self.spec.run_type.details.model_validate(geometry | self.network.details())
        weighted_methods = [name for name, info in self.spec.method_infos.items() if info.has_weight]
        return FineTuneDetails(
            **geometry,
            epoch=self.best.epoch,
            epoch_picked_on=self._picking_split,
            objectives={name: settings.methods[name]["weight"] for name in weighted_methods},
            reference_points=getattr(self.work.methods.get("istar"), "points_used", None),
            trained_parameters=trained_count,
            micro_batch=self.compute.micro_batch_size(settings.batch_size) if self.compute.halvings else None,
        )


def _encoding_key(network: TaskNetwork, spec: RunSpec, rows: pd.DataFrame, rows_fingerprint: str) -> Hashable:
    use = (type(network).__name__, spec.training.trains, spec.training.max_length, spec.training.stride)
    prompt = spec.training.prompt and (spec.id, spec.fold)  # A prompt's examples depend on the seed and the fold.
    return (
        prompt,
        spec.training.prefix,
        spec.model.identity,
        spec.keeps_special_tokens,
        spec.data.task.model_dump_json(),
        rows_fingerprint,
        *use,
    )


@cached(LRUCache(24), key=_encoding_key)
def _encode(network: TaskNetwork, spec: RunSpec, rows: pd.DataFrame, rows_fingerprint: str) -> Inputs:
    """Tokenize once per worker, not once per seed."""
    return network.encode(rows, spec.training)


class _Tracker:
    """Turns steps and evaluated tokens into one share of the run's work."""

    def __init__(self, report: Report, inputs: dict[str, Inputs], epochs: int) -> None:
        self.curve = Curve()
        self._report = report
        tokens = {split: float(items.lengths.sum()) for split, items in inputs.items()}
        self._training = tokens.pop("train", 0) * epochs * TRAINING_COST
        self._total = self._training + sum(tokens.values())
        self._evaluated = 0
        self._phase = "measuring"
        self._fraction = 0.0

    def heartbeat(self, phase: str = "") -> None:
        """Report that the run is alive. A run that stays silent for long is treated as hung."""
        self._phase = phase or self._phase
        self._report(Progress(self._phase, self._fraction, self.curve.points))

    def trained(self, share: float) -> None:
        self._fraction = share * self._training / self._total
        self.heartbeat("training")

    def evaluated(self, tokens: int) -> None:
        self._evaluated += tokens
        self._fraction = (self._training + self._evaluated) / self._total
        self.heartbeat("scoring")


class BestEpoch:
    def __init__(self, last: int) -> None:
        self.epoch = last
        self.score = -math.inf
        self.weights: dict[str, Any] = {}

    def offer(self, epoch: int, score: float, network: TaskNetwork) -> None:
        if score > self.score:
            self.epoch = epoch
            self.score = score
            self.weights = ChangingWeights(network).copy_on_host()

    def state_dict(self) -> dict[str, Any]:
        return vars(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
