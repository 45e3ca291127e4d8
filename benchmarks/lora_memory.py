"""Peak memory of a few steps with LoRA and with full fine-tuning, each in a process of its own.

python -m benchmarks.lora_memory [MODEL] [TASK] [DATA_DIR]
"""

import multiprocessing
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

from evalcore.config.run import RunSpec
from evalcore.config.training import Training
from evalcore.data import sources
from evalcore.planning.checkpoints import resolve_checkpoint
from evalcore.runners.scoring import execute_run


def measure(model: str, task: str, data_dir: str, methods: dict[str, Any]) -> None:

    with tempfile.TemporaryDirectory() as folder:
        data = sources.load_built_in_task(task, Path(data_dir), Path(folder))
        training = Training(epochs=1, max_train_rows=96, max_eval_rows=32, **methods).for_task(data.task)
        result = execute_run(
            RunSpec(model=resolve_checkpoint(model), data=data, training=training, seed=1), Path(folder) / "run"
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{methods or 'full'}: {peak:.2f} GB, {result.trained_parameters:,} weights, {result.provenance.path}")


def main(model: str = "google-bert/bert-base-uncased", task: str = "mrpc", data_dir: str = "../shared/data") -> None:
    recipes: list[dict[str, Any]] = [{}, {"lora": {}}]
    for methods in recipes:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(model, task, data_dir, methods))
        process.start()
        process.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
