"""The quick self-check: train a tiny model for a few steps on a device, and compare with fp32 on the CPU.

A process uses a path on a device only after it has passed this check.
"""

import copy
from functools import cache, partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from evalcore.config.training import Training
from evalcore.data.task import Task
from evalcore.models.device_trials import require_close, run_trial
from evalcore.models.encoder import Encoder
from evalcore.models.inputs import Examples, Inputs, Tokens
from evalcore.system.device_errors import BrokenGpuError
from evalcore.training.checks.tiny_model import SPECIAL_TOKENS, tiny_bert, word_tokenizer
from evalcore.training.devices import DeviceSetup
from evalcore.training.step import STOCK, ExecutionPath, Stepper, Workload

_TASK = Task(name="check", title="Self-check", kind="classification", metrics=("accuracy",), labels=("no", "yes"))
_SETTINGS = Training(batch_size=4, learning_rate=2e-4, weight_decay=0.1)
_LENGTHS = [[20, 3, 9, 14], [5, 17, 12, 2], [24, 22, 19, 23], [8, 6, 24, 11], [7, 4]]
_RATE_FACTORS = [0.1, 1.0, 0.5, 1.0, 0.5]
"""With `_LENGTHS`, these make a graph replay other batches at other rates, around a second shape and a short step."""
_CPU = torch.device("cpu")


@cache
def _start() -> tuple[Encoder, Inputs]:
    tokenizer = word_tokenizer(f"w{index}" for index in range(30))
    random = np.random.RandomState(0)
    lengths = np.concatenate(_LENGTHS)
    items = [[Tokens(random.randint(len(SPECIAL_TOKENS), len(tokenizer), length))] for length in lengths]
    labels = pd.DataFrame({"label": np.arange(len(items)) % 2})
    return Encoder(tiny_bert(tokenizer, dropout=0), tokenizer, _TASK), Examples(items, _TASK, labels, 0)


@cache
def _trained(device: torch.device, precision: str, path: ExecutionPath) -> tuple[Tensor, Tensor]:
    """Train the tiny model. Return each step's loss, and the change in the weights."""
    start, inputs = _start()
    network = Encoder(copy.deepcopy(start.model), start.tokenizer, _TASK).to(device)
    steps = np.split(np.arange(len(inputs)), np.cumsum([len(lengths) for lengths in _LENGTHS[:-1]]))
    with Stepper(Workload("tiny", network, inputs, _SETTINGS, DeviceSetup(device, precision)), path) as stepper:
        losses = [stepper(items, factor) for items, factor in zip(steps, _RATE_FACTORS, strict=True)]
    after, before = (parameters_to_vector(model.parameters()).detach().cpu() for model in (network, start))
    return torch.cat(losses).cpu(), after - before


def check_device(compute: DeviceSetup) -> None:
    """Raise if stock transformers computes nonsense on a device.

    The tolerance is loose, since such a GPU gets no runs.
    """
    losses, _ = _trained(compute.device, compute.precision, STOCK)
    try:
        require_close("losses", losses, _trained(_CPU, "fp32", STOCK)[0], 0.1)
    except ArithmeticError as error:
        raise BrokenGpuError(f"It fails the self-check against the CPU. {error}") from error


def path_failure(compute: DeviceSetup, path: ExecutionPath) -> str:
    """Return why a path must not be used on this device in this precision, or ''."""
    # The tiny model stands in for every model. Its stock layout cannot be graphed, since it reads its mask on the host.
    return _failure(compute.device, compute.precision, ExecutionPath("packed", True) if path.graphed else path)


@cache
def _failure(device: torch.device, precision: str, path: ExecutionPath) -> str:
    name = f"The {path} path in {precision}"
    failed = run_trial(name, device, partial(_compare, device, precision, path))
    return failed and f"{name} failed the self-check. {failed}"


def _compare(device: torch.device, precision: str, path: ExecutionPath) -> None:
    losses, change = _trained(device, precision, path)
    is_exact = precision == "fp32"
    require_close("losses", losses, _trained(_CPU, "fp32", STOCK)[0], 2e-3 if is_exact else 0.02)
    # Compare with stock in the same precision, whose loss scaler skips the same steps.
    require_close("updates", change, _trained(device, precision, STOCK)[1], 0.02 if is_exact else 0.2)
