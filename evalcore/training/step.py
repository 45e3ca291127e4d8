"""One optimizer step, for fine-tuning and pre-training. The host queues it without ever waiting for the device."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from evalcore.models.batch import Batch, Layout, place
from evalcore.models.collation import StaticShape, static_size
from evalcore.models.dropout import quick_dropout
from evalcore.models.inputs import Inputs
from evalcore.models.network import Network
from evalcore.spec.method import Method
from evalcore.spec.training import Training
from evalcore.training.devices import Compute
from evalcore.training.embedding_rows import EmbeddingRows
from evalcore.training.graphs import Graphs
from evalcore.training.hooks import Step
from evalcore.training.optimizer import build_optimizer, start_moments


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
    """What is trained or scored, on what, how and where."""

    model: str
    """Names the architecture, as a checkpoint's revision does."""
    network: Network
    inputs: Inputs
    settings: Training
    compute: Compute
    methods: Mapping[str, Method] = field(default_factory=dict)


class Stepper:
    """Use it in a `with` block. On the stock path it changes nothing about the model."""

    def __init__(self, work: Workload, path: ExecutionPath, skips_embeddings: bool | None = None) -> None:
        """`skips_embeddings` is for a run that resumes: its optimizer's state has the shape that it began with."""
        network, inputs, settings, compute, methods = (
            work.network,
            work.inputs,
            work.settings,
            work.compute,
            work.methods,
        )
        self._network, self._inputs = network, inputs
        self.terms = {name: method for name, method in methods.items() if method.has("term")}
        self._predicts_tokens = any(method.needs_language_model for method in methods.values())
        self._with_states = network.loss_reads_states or self._predicts_tokens
        self._with_states |= any(method.reads_states for method in methods.values())
        self._settings, self._compute, self._path = settings, compute, path
        self.skips_embeddings = path != STOCK if skips_embeddings is None else skips_embeddings
        # A language-model loss gives every token a gradient, through the output layer.
        may_skip = self.skips_embeddings and not self._predicts_tokens and not network.loss_reads_states
        self._embeddings = rows = EmbeddingRows.of(network, inputs) if may_skip else None
        self.optimizer = build_optimizer(network, settings, {rows.whole: rows.rows} if rows else {})
        self.scaler = compute.scaler()
        self._trained = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self._peak_rates = [group["lr"] for group in self.optimizer.param_groups]
        self._graphs = Graphs(compute.device, self._rehearse, self._capturable_step) if path.graphed else None
        self._longest = inputs.longest if path.graphed else 0
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        self._network.layout = self._path.layout
        self._network.train()
        if self._path != STOCK and self._compute.device.type == "cpu":
            self._undo.enter_context(quick_dropout(self._network))
        if self._graphs:
            self._undo.callback(self._graphs.close)
        self._undo.callback(self.optimizer.zero_grad)
        return self

    def __exit__(self, *_: Any) -> None:
        self._undo.close()

    def __call__(self, items: np.ndarray, rate_factor: float) -> Tensor:
        """Trains on these items. Returns the task's loss and each method's term, still on the device."""
        rates = [peak * rate_factor for peak in self._peak_rates]
        # An epoch's short last step would need graphs of its own, each for one use.
        if self._graphs and len(items) == self._settings.batch_size * self._settings.gradient_accumulation:
            batches = self._collate(items, is_static=True)
            batches[0].arrays["rates"] = np.array(rates, np.float32)
            return self._graphs.replay(batches)
        losses = self._backward(place(self._collate(items, is_static=False), self._compute.device))
        self._update(rates)
        return losses

    def _collate(self, items: np.ndarray, is_static: bool) -> list[Batch]:
        network, size = self._network, self._compute.micro_batch_size(self._settings.batch_size)
        parts = np.split(items, range(size, len(items), size))
        every, shape = [self._inputs.sequences(part) for part in parts], None
        if is_static:
            lengths = [[len(sequence.ids) for sequence in sequences] for sequences in every]
            # Packed layers never see the padded length, so one serves the whole run.
            length = static_size(max(map(max, lengths)), 16) if network.layout == "stock" else self._longest
            length = min(length, self._longest)
            grid = length * len(every[0])
            needs_tokens = network.layout != "stock" or self.terms
            shape = StaticShape(length, min(static_size(max(map(sum, lengths)), 64), grid) if needs_tokens else grid)
        batches = []
        for part, sequences in zip(parts, every, strict=True):
            batch = network.collate(sequences, shape)
            arrays = batch.arrays | network.loss_arrays(sequences, self._inputs.targets[part], batch)
            if self._predicts_tokens:
                arrays |= network.vocabulary.next_tokens(sequences, batch)
            batches.append(replace(batch, arrays=arrays))
        return batches

    def _backward(self, batches: list[Batch]) -> Tensor:
        """Adds up the batches' gradients, and returns their mean losses."""
        network, sizes, means = self._network, [len(batch["input_ids"]) for batch in batches], []
        for batch, size in zip(batches, sizes, strict=True):
            with self._embeddings.in_use() if self._embeddings else nullcontext():
                with self._compute.autocast():
                    output = network(batch, self._with_states)
                    losses = [total := network.loss(output, batch)]
                    for method in self.terms.values():
                        step = Step(network, batch, output)
                        total = total + (term := method.term(step))
                        losses.append(term if step.logged is None else step.logged)
                mean = torch.stack([loss.detach() for loss in losses])
                if len(batches) > 1:  # by its examples, so that a short one counts as it would inside one large batch
                    total, mean = total * (size / sum(sizes)), mean * (size / sum(sizes))
                self.scaler.scale(total).backward()
            means.append(mean)
        return sum(means[1:], means[0])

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
        """A step without its update. It makes what is made on first use, which a graph would make at each replay."""
        losses = self._backward(batches)
        start_moments(self.optimizer)
        self.optimizer.zero_grad()
        return losses

    def _capturable_step(self, batches: list[Batch]) -> Tensor:
        """The rates come with the batch: a graph would keep a number as it was at the capture."""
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
