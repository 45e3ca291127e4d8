"""One optimizer step, for fine-tuning and pre-training. The host queues it without waiting for the device."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from evalcore.config.method import Method
from evalcore.config.training import Training
from evalcore.data.kind import kind_of
from evalcore.errors import EvalcoreError, Message
from evalcore.models.batch import Batch, Layout, to_device
from evalcore.models.collation import StaticShape, static_size
from evalcore.models.inputs import Inputs
from evalcore.models.network import Network
from evalcore.models.packed.dropout import fast_cpu_dropout
from evalcore.models.task_network import TaskNetwork
from evalcore.training.acceleration.embedding_rows import EmbeddingRows
from evalcore.training.acceleration.graphs import StepGraphs
from evalcore.training.checkpointing import gradient_checkpointing
from evalcore.training.devices import DeviceSetup
from evalcore.training.hooks import Position, Step
from evalcore.training.optimizer import adamw, initialise_moments, parameter_groups
from evalcore.training.rng import RngState, isolated_rng


@dataclass(frozen=True)
class ExecutionPath:
    layout: Layout = "stock"
    graphed: bool = False
    """Whether batches are padded to a few static shapes, and each whole step replays as a CUDA graph."""

    def __str__(self) -> str:
        return f"{self.layout}+graphed" if self.graphed else self.layout


STOCK = ExecutionPath()


@dataclass(frozen=True)
class Workload:
    """Everything that a training step needs: the network, its inputs, the settings and the device."""

    model: str
    """Identifies the architecture, as a checkpoint's revision does."""
    network: Network
    inputs: Inputs
    settings: Training
    compute: DeviceSetup
    methods: Mapping[str, Method] = field(default_factory=dict)
    seed: int = 0
    may_pack: bool = True
    """False if a method has added code to the model that may depend on the batch's shape."""

    def methods_with(self, hook: str) -> dict[str, Method]:
        return {name: method for name, method in self.methods.items() if method.has(hook)}

    def call(self, name: str, hook: str, argument: Any, *occasion: int) -> Any:
        method = self.methods[name]
        if method.supports_graphs:
            return getattr(method, hook)(argument)
        with isolated_rng(self.compute.device, self.seed, name, hook, *occasion):
            return getattr(method, hook)(argument)


def _split(items: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(items, range(size, len(items), size))


class Stepper:
    """Runs optimizer steps. Use it in a `with` block. On the stock path it does not modify the model's code."""

    def __init__(self, work: Workload, path: ExecutionPath) -> None:
        network = work.network
        inputs = work.inputs
        settings = work.settings
        compute = work.compute
        methods = work.methods
        self._work = work
        self._network = network
        self._inputs = inputs
        self._position = Position()
        self.terms = list(work.methods_with("term"))
        self._loss = next(iter(work.methods_with("loss")), None)
        self._may_replay = not all(method.supports_graphs for method in methods.values())
        self._class_weights = None
        if settings.class_weights and isinstance(network, TaskNetwork):
            self._class_weights = kind_of(network.task).class_weights(settings.class_weights, inputs.targets)
        self._predicts_tokens = any(method.needs_language_model for method in methods.values())
        self.with_states = network.loss_reads_states or self._predicts_tokens
        self.with_states |= any(method.reads_states for method in methods.values())
        self._settings = settings
        self._compute = compute
        self._path = path
        # Unused embedding rows can be skipped only if nothing else gives them a gradient. A language-model loss does,
        # through the output layer, and a method that edits the model or owns the optimizer may.
        may_skip = path != STOCK and not self._predicts_tokens and not network.loss_reads_states
        may_skip &= not (any(map(work.methods_with, ("edit", "optimizer", "around_backward"))))
        self._embeddings = rows = EmbeddingRows.of(network, inputs) if may_skip else None
        may_unfreeze = any(
            method.has("edit") and (method.has("start_epoch") or method.has("after_step"))
            for method in methods.values()
        )
        groups = parameter_groups(network, settings, {rows.whole: rows.rows} if rows else {}, may_unfreeze)
        name = next(iter(work.methods_with("optimizer")), None)
        if name:
            self.optimizer = work.call(name, "optimizer", groups)
            if not isinstance(self.optimizer, torch.optim.Optimizer):
                raise EvalcoreError(
                    f"{name}.optimizer must return a torch optimizer, not {type(self.optimizer).__name__}."
                )
        else:
            self.optimizer = adamw(groups, settings)
        self.scaler = compute.scaler()
        self._trained = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self._peak_rates = [group["lr"] for group in self.optimizer.param_groups]
        self._graphs = StepGraphs(compute.device, self._rehearse, self._capturable_step) if path.graphed else None
        self._longest = inputs.longest if path.graphed else 0
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        self._network.layout = self._path.layout
        self._network.train()
        if self._path != STOCK and self._compute.device.type == "cpu":
            self._undo.enter_context(fast_cpu_dropout(self._network))
        if self._compute.gradient_checkpointing:
            self._undo.enter_context(gradient_checkpointing(self._network))
        if self._graphs:
            self._undo.callback(self._graphs.close)
        self._undo.callback(self.optimizer.zero_grad)
        return self

    def __exit__(self, *_: Any) -> None:
        self._undo.close()

    def __call__(self, items: np.ndarray, rate_factor: float, position: Position | None = None) -> Tensor:
        """Train on these items. Return the loss and each method's term, still on the device."""
        self._position = position or self._position
        rates = [peak * rate_factor for peak in self._peak_rates]
        # An epoch's short last step runs without a graph. It would need one of its own, for a single use.
        if self._graphs and len(items) == self._settings.batch_size * self._settings.gradient_accumulation:
            batches = self._collate(items, is_static=True)
            batches[0].arrays["rates"] = np.array(rates, np.float32)
            return self._graphs.replay(batches)
        batches = to_device(self._collate(items, is_static=False), self._compute.device)
        hooks = list(self._work.methods_with("around_backward"))
        losses = self._backward_within(hooks, batches) if hooks else self._backward(batches)
        self._update(rates)
        return losses

    def _backward_within(self, names: list[str], batches: list[Batch]) -> Tensor:
        """Let these methods run the passes, the first outermost.

        Every pass starts from the same random state, so dropout goes on as in a run without them.
        """
        rng = RngState(self._compute.device)
        losses = []
        before = after = rng.state_dict()

        def backward(depth: int) -> None:
            nonlocal after
            if depth < len(names):
                self._work.call(names[depth], "around_backward", partial(backward, depth + 1), self._position.number)
                return
            with rng.forked():
                rng.load_state_dict(before)
                losses.append(self._backward(batches))
                after = rng.state_dict()

        backward(0)
        if not losses:
            raise EvalcoreError(f"{names[-1]}.around_backward must call backward().")
        rng.load_state_dict(after)
        return losses[0]

    def _collate(self, items: np.ndarray, is_static: bool) -> list[Batch]:
        network = self._network
        batch_size = self._settings.batch_size
        # A step's items are cut into batches, and those into micro-batches if the run has been out of memory.
        parts = []
        padded_lengths = []
        for whole in _split(items, batch_size):
            micro_batches = _split(whole, self._compute.micro_batch_size(batch_size))
            parts += micro_batches
            # Where padding changes the outputs, a micro-batch is padded as its whole batch would be.
            padded_length = self._longest_sequence(whole) if network.padding_matters else 0
            padded_lengths += [padded_length] * len(micro_batches)
        every = [self._inputs.sequences(part) for part in parts]
        shape = None
        if is_static:
            lengths = [[len(sequence.ids) for sequence in sequences] for sequences in every]
            # Packed layers never see the padded length, so one length serves the whole run.
            length = static_size(max(map(max, lengths)), 16) if network.layout == "stock" else self._longest
            length = min(length, self._longest)
            grid = length * len(every[0])
            needs_tokens = network.layout != "stock" or self.terms or self._loss
            shape = StaticShape(length, min(static_size(max(map(sum, lengths)), 64), grid) if needs_tokens else grid)
        batches = []
        weights = None
        if isinstance(network, TaskNetwork):
            weights = network.head.step_weights(self._class_weights, self._inputs.targets[items])
        for part, sequences, padded_length in zip(parts, every, padded_lengths, strict=True):
            batch = network.collate(sequences, shape, min_length=padded_length)
            arrays = batch.arrays | network.loss_arrays(sequences, self._inputs.targets[part], batch)
            if weights is not None:
                arrays["class_weights"] = weights.astype(np.float32)
            if self._predicts_tokens:
                arrays |= network.vocabulary.next_tokens(sequences, batch)
            batches.append(replace(batch, arrays=arrays))
        return batches

    def _longest_sequence(self, items: np.ndarray) -> int:
        return max(len(sequence.ids) for sequence in self._inputs.sequences(items))

    def _backward(self, batches: list[Batch]) -> Tensor:
        """Accumulate the gradients of the micro-batches, and return their mean losses."""
        sizes = [len(batch["input_ids"]) for batch in batches]
        means = []
        for index, (batch, size) in enumerate(zip(batches, sizes, strict=True)):
            with self._embeddings.in_use() if self._embeddings else nullcontext():
                with self._compute.autocast():
                    total, losses = self._losses(batch, index)
                mean = torch.stack([loss.detach() for loss in losses])
                # Weight by examples, so that a short micro-batch counts as it would within one large batch.
                if len(batches) > 1:
                    total = total * (size / sum(sizes))
                    mean = mean * (size / sum(sizes))
                self.scaler.scale(total).backward()
            means.append(mean)
        return sum(means[1:], means[0])

    def _losses(self, batch: Batch, index: int) -> tuple[Tensor, list[Tensor]]:
        """Return the loss to minimise, and the values for the curves."""
        on_replay = self._want_states if self._may_replay else None
        step = Step(self._network, batch, self._position, self.with_states, on_replay)
        total = self._number(self._loss, "loss", step, index) if self._loss else step.task_loss
        if "task_loss" not in vars(step) and (self._settings.label_smoothing or self._settings.class_weights):
            raise EvalcoreError(
                Message(
                    "{label_smoothing} and {class_weights} are in step.task_loss, which {} does not use.", self._loss
                )
            )
        shown = [total]
        for name in self.terms:
            step.logged = None
            term = self._number(name, "term", step, index)
            total = total + term
            shown.append(term if step.logged is None else torch.as_tensor(step.logged, device=term.device).reshape(()))
        return total, shown

    def _want_states(self) -> None:
        self.with_states = True

    def _number(self, name: str, hook: str, step: Step, index: int) -> Tensor:
        value = self._work.call(name, hook, step, self._position.number, index)
        if isinstance(value, int | float):
            value = step.logits.new_full((), value)
        if not isinstance(value, Tensor) or value.numel() != 1:
            found = f"a tensor of shape {list(value.shape)}" if isinstance(value, Tensor) else repr(value)[:60]
            raise EvalcoreError(f"{name}.{hook} must return one number, as a tensor, and not {found}.")
        if not value.requires_grad and (hook == "loss" or value != 0):
            raise EvalcoreError(f"What {name}.{hook} returns has no gradient, so it would change nothing.")
        return value.reshape(())

    def _update(self, rates: Sequence[float | Tensor]) -> None:
        if self._settings.clip:
            self.scaler.unscale_(self.optimizer)
            foreach = self._compute.device.type != "mps"
            torch.nn.utils.clip_grad_norm_(self._trained, self._settings.clip, foreach=foreach)
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        if self._embeddings:
            self._embeddings.write_back(self.optimizer)

    def _rehearse(self, batches: list[Batch]) -> Tensor:
        """Run a step without its update.

        This triggers lazy initialisation, which a graph would repeat at every replay.
        """
        losses = self._backward(batches)
        initialise_moments(self.optimizer)
        self.optimizer.zero_grad()
        return losses

    def _capturable_step(self, batches: list[Batch]) -> Tensor:
        """Run a step for capture. The learning rates come in the batch, because a graph would freeze Python numbers."""
        groups = self.optimizer.param_groups
        for group in groups:
            group["capturable"] = True
        try:
            losses = self._backward(batches)
            self._update(batches[0]["rates"].unbind())
        finally:
            for group, peak in zip(groups, self._peak_rates, strict=True):
                group.update(lr=peak, capturable=False)
        return losses
