"""evalcore on one case, in a process of its own."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from benchmarks.speed.case import SEED
from benchmarks.speed.turns import Turns
from evalcore.config.model_facts import ModelFacts
from evalcore.hidden_states.isotropy import covariance
from evalcore.methods.istar import IStar
from evalcore.models.build import build_network
from evalcore.models.facts import inspect_checkpoint
from evalcore.runs.rows import select_rows
from evalcore.runs.spec import RunSpec
from evalcore.training.acceleration.paths import choose_path
from evalcore.training.batches import epoch_steps
from evalcore.training.checks.probe import matmul_rate
from evalcore.training.devices import prepare_device
from evalcore.training.evaluation import predict
from evalcore.training.hooks import Epoch, Step
from evalcore.training.step import ExecutionPath, Stepper, Workload

_FEW_POINTS = {"weight": 1, "shrinkage": 0.2, "layer": None, "reference_points": 2000}
"""The reference is taken once an epoch, and is no part of a step."""


class EigenvalueIStar(IStar):
    """The same term, the published way."""

    def term(self, step: Step) -> Tensor:
        with torch.autocast(step.logits.device.type, enabled=False):
            share = self.shrinkage
            spectrum = torch.linalg.eigvalsh(
                (1 - share) * covariance(self._points(step.states)) + share * self.reference
            )
        return 1 - (spectrum.sum().square() / spectrum.square().sum() - 1) / (len(spectrum) - 1)


def useful_operations(spec: RunSpec, facts: ModelFacts, lengths: np.ndarray) -> float:
    """Forward and backward, on real tokens, and without the part of the last layer that a classifier never reads."""
    unread = 0 if spec.data.task.kind == "span" else 0.75 / facts.layers * (lengths.sum() - len(lengths))
    dense = 6 * facts.parameters_per_token * (lengths.sum() - unread)
    return float(dense + 12 * facts.layers * facts.width * np.square(lengths).sum())


def main(turns: Turns) -> None:
    case = turns.case
    spec = case.spec()
    compute = prepare_device(case.device, case.precision)
    network = build_network(spec, compute.device)
    rows = select_rows(spec)
    inputs = {split: network.encode(rows[split], spec.training) for split in ("train", "validation")}
    variants = {"istar": IStar, "eigen": EigenvalueIStar}
    methods = {name: method.create(_FEW_POINTS) for name, method in variants.items() if name == turns.variant}
    work = Workload(spec.model.revision, network, inputs["train"], spec.training, compute)
    path = choose_path(work).path
    if methods:  # eigenvalues make the host wait, so neither is graphed
        path = ExecutionPath(path.layout)
    facts = inspect_checkpoint(spec.model)
    steps = epoch_steps(len(inputs["train"]), case.batch_size, SEED, 0)[: case.steps + 1]
    with Stepper(replace(work, methods=methods), path) as stepper:
        for method in methods.values():
            method.start_epoch(Epoch(0, network, inputs["train"], compute, SEED))
        if case.rehearses:
            for items in steps:
                stepper(items, 1)
            predict(network, inputs["validation"], rows["validation"], compute)
        for items in steps:
            stepper(items, 1)
            seconds = turns.seconds()
            operations = useful_operations(spec, facts, inputs["train"].lengths[items])
            turns.end(seconds=seconds, operations=operations, matmul=matmul_rate(case.device, case.precision))
    predict(network, inputs["validation"], rows["validation"], compute)
    turns.end()


if __name__ == "__main__":
    main(Turns())
