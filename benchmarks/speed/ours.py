"""evalcore on one case, in a process of its own."""

import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.speed.case import SEED, Case
from evalcore.geometry.isotropy import covariance
from evalcore.models.build import build_network
from evalcore.models.facts import inspect_checkpoint
from evalcore.models.inputs import Tokens
from evalcore.models.network import Output
from evalcore.processes import answer
from evalcore.spec.run import RunSpec
from evalcore.spec.training import IStar
from evalcore.training.batches import epoch_steps
from evalcore.training.devices import prepare
from evalcore.training.evaluation import predict
from evalcore.training.loop import train
from evalcore.training.objectives import Objective
from evalcore.training.objectives.istar import IStarObjective
from evalcore.training.probe import matmul_rate
from evalcore.training.rows import select_rows

_FEW_POINTS = IStar(weight=1, reference_points=2000)
"""The reference is taken once an epoch, and is no part of a step."""


class EigenvalueIStar(IStarObjective):
    """The same term, the published way."""

    def term(self, output: Output, sequences: list[Tokens]) -> Tensor:
        with torch.autocast(output.logits.device.type, enabled=False):
            share = self.settings.shrinkage
            spectrum = torch.linalg.eigvalsh((1 - share) * covariance(self._points(output)) + share * self.reference)
        return 1 - (spectrum.sum().square() / spectrum.square().sum() - 1) / (len(spectrum) - 1)


def useful_operations(spec: RunSpec, lengths: np.ndarray) -> float:
    """Forward and backward, on real tokens, and without the part of the last layer that a classifier never reads."""
    facts = inspect_checkpoint(spec.model)
    unread = 0 if spec.data.task.kind == "span" else 0.75 / facts.layers * (lengths.sum() - len(lengths))
    dense = 6 * facts.parameters_per_token * (lengths.sum() - unread)
    return float(dense + 12 * facts.layers * facts.width * np.square(lengths).sum())


def measure(question: dict[str, Any]) -> dict[str, Any]:
    case = Case(**question["case"])
    spec, compute = case.spec(), prepare(case.device, case.precision)
    network, rows = build_network(spec, compute.device), select_rows(spec)
    inputs = {split: network.encode(rows[split], spec.training) for split in ("train", "validation")}
    terms: dict[str, list[Objective]] = {
        "istar": [IStarObjective(_FEW_POINTS)],
        "eigen": [EigenvalueIStar(_FEW_POINTS)],
    }
    steps = train(network, inputs["train"], spec.training, terms.get(question["variant"], []), compute, SEED)
    moments = [case.now() for _ in itertools.islice(steps, case.steps + 1)]
    if case.eval_rows:
        predict(network, inputs["validation"], rows["validation"], compute)
    evaluation, peak = case.now() - moments[-1], case.peak_bytes()
    timed = np.concatenate(epoch_steps(len(inputs["train"]), case.batch_size, SEED, 0)[1 : case.steps + 1])
    return {
        "steps": np.diff(moments).tolist(),
        "evaluation": evaluation,
        "peak": peak,
        "operations": useful_operations(spec, inputs["train"].lengths[timed]),
        "matmul": matmul_rate(case.device, case.precision),
    }


if __name__ == "__main__":
    answer(measure)
