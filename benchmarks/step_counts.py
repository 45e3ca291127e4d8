"""What a training step asks of the host, on the simulated GPU: evalcore's paths against a plain loop over stock.

python -m benchmarks.step_counts

The model has BERT-base's 12 layers and is narrow, since the host's work does not depend on the width. The host's time
is a step's time less its kernels', so it includes the simulator's own cost for each launch.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
import transformers

from benchmarks.gpu_check.inputs import random_rows
from evalcore.config.training import Training
from evalcore.data.catalogue import find_task
from evalcore.models.encoder import Encoder
from evalcore.training.checks.tiny_model import word_tokenizer
from evalcore.training.devices import DeviceSetup, prepare_device
from evalcore.training.step import ExecutionPath, Stepper, Workload
from tests.simulated import backend

STEPS = np.split(np.arange(32 * 8), 8)
PATHS = (ExecutionPath(), ExecutionPath("packed"), ExecutionPath("packed", graphed=True))


def plain_step(
    network: Encoder, optimizer: torch.optim.AdamW, rows: list, compute: DeviceSetup, items: np.ndarray
) -> None:
    batch = network.tokenizer.pad([rows[index] for index in items], return_tensors="pt").to(compute.device)
    with compute.autocast():
        loss = network.model(**batch).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1, foreach=True)
    optimizer.step()
    optimizer.zero_grad()


def compare(contenders: dict[str, Callable[[np.ndarray], object]]) -> None:
    """They take turns step by step, so that a machine's slow moments slow them alike. The first round warms up."""
    milliseconds: dict[str, list[float]] = {title: [] for title in contenders}
    figures = {}
    for items in 5 * STEPS:
        for title, step in contenders.items():
            with backend.counting() as counts:
                start = time.perf_counter()
                step(items)
                milliseconds[title].append(1000 * (time.perf_counter() - start - counts.kernel_seconds))
            figures[title] = f"{counts.operations.total():,} | {counts.copies} | {counts.waits.total()}"
    for title in contenders:
        print(f"| {title} | {figures[title]} | {statistics.median(milliseconds[title][len(STEPS) :]):.1f} |")


def main() -> None:
    backend.install()
    task = find_task("mrpc").task
    rows = random_rows("mrpc", 32 * len(STEPS))
    tokenizer = word_tokenizer(rows["text"])
    settings = Training().for_task(task)
    config = transformers.BertConfig(
        vocab_size=len(tokenizer), hidden_size=16, num_attention_heads=2, intermediate_size=32
    )
    tokenized = [{**tokenizer(text), "labels": label} for text, label in zip(rows["text"], rows["label"], strict=True)]
    print("| | launches | copies | waits | ms on the host |\n|---|--:|--:|--:|--:|")
    for precision in ("bf16", "fp32"):
        compute = prepare_device("sim:0", precision, small=True)
        plain, *networks = (
            Encoder(transformers.BertForSequenceClassification(config), tokenizer, task).to(compute.device)
            for _ in range(1 + len(PATHS))
        )
        optimizer = torch.optim.AdamW(plain.parameters(), 2e-5, fused=True)
        contenders: dict[str, Callable[[np.ndarray], object]] = {
            f"{precision}, a plain loop": partial(plain_step, plain, optimizer, tokenized, compute)
        }
        with ExitStack() as stack:
            for path, network in zip(PATHS, networks, strict=True):
                stepper = Stepper(Workload("", network, network.encode(rows, settings), settings, compute), path)
                contenders[f"{precision}, {path}"] = partial(stack.enter_context(stepper), rate_factor=1)
            compare(contenders)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as findings:
        os.environ["EVALCORE_CACHE_DIR"] = findings
        main()
