"""What recording geometry adds to a full-size run, and how large its files are.

    python benchmarks/geometry_cost.py --data-dir DIR [--device cuda]

The run is 3 epochs on the whole of RTE, the smallest GLUE task in the presets, where the share is largest. Its training
time is that of `--steps` measured steps, scaled by tokens.
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch

from evalcore.config.training import Training
from evalcore.data.sources import load_built_in_task
from evalcore.models.build import build_network
from evalcore.planning.checkpoints import resolve_checkpoint
from evalcore.runs.snapshot_schedule import DURING
from evalcore.runs.spec import RunSpec
from evalcore.training.acceleration.paths import choose_path
from evalcore.training.batches import EpochSampler, epoch_steps
from evalcore.training.devices import prepare_device
from evalcore.training.loop import train
from evalcore.training.snapshots import Snapshots
from evalcore.training.step import Workload


def measure(model: str, data_dir: Path, device: str, steps: int, folder: Path) -> str:
    data = load_built_in_task("rte", data_dir, folder)
    compute = prepare_device(device)

    def clock() -> float:
        if compute.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    spec = RunSpec(model=resolve_checkpoint(model), data=data, training=Training().for_task(data.task), seed=1)
    network = build_network(spec, compute.device)
    inputs = network.encode(data.read("train"), spec.training)
    work = Workload(spec.model.revision, network, inputs, spec.training, compute)
    loop = train(work, choose_path(work).path, EpochSampler(len(inputs), spec.training, spec.seed))
    next(loop)  # warms up
    start = clock()
    for _ in range(steps):
        next(loop)
    tokens = sum(inputs.lengths[items].sum() for items in epoch_steps(len(inputs), 32, spec.seed, 0)[1 : steps + 1])
    training = (clock() - start) / tokens * inputs.lengths.sum() * spec.training.epochs

    start = clock()
    snapshots = Snapshots(network, spec, compute)
    for moment, share in zip(("before", "during", "during", "after"), (0, *DURING, 1), strict=True):
        snapshots.take(moment, share)
    tables = snapshots.tables()
    geometry = clock() - start
    size = sum(len(table.to_parquet()) for table in tables.values()) / 1e6
    return f"{model}: training {training:.0f} s, geometry {geometry:.1f} s = {geometry / training:.1%}, {size:.2f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["distilbert/distilbert-base-uncased"])
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for model in options.models:
            print(measure(model, options.data_dir, options.device, options.steps, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
