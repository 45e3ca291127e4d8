"""Where a CPU's time goes in a training step.

python -m benchmarks.step_profile MODEL TASK [DATA_DIR]
"""

import sys
import tempfile
import time
from collections import Counter

import torch

from benchmarks.speed.case import SEED, Case
from evalcore.models.build import build_network
from evalcore.training.acceleration.paths import choose_path
from evalcore.training.batches import EpochSampler
from evalcore.training.devices import prepare_device
from evalcore.training.loop import train
from evalcore.training.step import Workload

STEPS = 2
KINDS = {
    "matrix products": ("aten::mm", "aten::addmm"),
    "AdamW and clipping": ("aten::_fused_adamw_", "aten::linalg_vector_norm", "aten::_foreach_mul_"),
}


def main(model: str, task: str, data_dir: str = "../shared/data") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        spec = Case(model, task, "cpu", "fp32", STEPS, 2, data_dir, scratch).spec()
        compute = prepare_device("cpu")
        network = build_network(spec)
        inputs = network.encode(spec.data.read("train"), spec.training)
    work = Workload(spec.model.revision, network, inputs, spec.training, compute)
    steps = train(work, choose_path(work).path, EpochSampler(len(inputs), spec.training, SEED))
    for _ in range(2):
        next(steps)
    with torch.profiler.profile() as profile:
        start = time.perf_counter()
        for _ in range(STEPS):
            next(steps)
        seconds = time.perf_counter() - start
    spent = Counter({event.key: event.self_cpu_time_total for event in profile.key_averages()})
    shares = {kind: sum(spent[name] for name in names) / 1e6 / seconds for kind, names in KINDS.items()}
    print(f"{seconds / STEPS:.2f} s a step:", *(f"{kind} {share:.0%};" for kind, share in shares.items()), end=" ")
    print(f"the rest {1 - sum(shares.values()):.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
