"""A whole study, from the command to the table, against a loop over the Trainer script."""

import os
import subprocess
import sys
import time
from pathlib import Path

import huggingface_hub

import evalcore
from evalcore.config.study_file import dump_study
from evalcore.data import sources
from evalcore.data.sampling import sample_rows
from evalcore.training.discovery import threads_per_worker

MODELS = ("google/bert_uncased_L-2_H-128_A-2", "sentence-transformers/all-MiniLM-L6-v2")
TASKS = ("rte", "mrpc", "stsb")
SEEDS = range(1, 6)


def _seconds(*commands: list[object], **variables: str) -> float:
    start = time.perf_counter()
    for command in commands:
        subprocess.run(
            [sys.executable, *map(str, command)], env=os.environ | variables, check=True, capture_output=True
        )
    return time.perf_counter() - start


def compare(data_dir: Path, scratch: Path, device: str, precision: str, rows: int | None) -> tuple[float, float]:
    """Seconds for the loop, and for evalcore with a new workspace and no path chosen. The models are downloaded."""
    for model in MODELS:
        huggingface_hub.hf_hub_download(model, "model.safetensors")
    for task in TASKS:
        data = sources.load_built_in_task(task, data_dir, scratch)
        (scratch / task).mkdir()
        sample_rows(data.read("train"), rows).to_parquet(scratch / task / "train.parquet")
        sample_rows(data.read("validation"), rows).to_parquet(scratch / task / "validation.parquet")
    script = Path(__file__).with_name("script.py")
    loop: list[list[object]] = [
        [script, model, scratch / task, seed, device, precision]
        for seed in SEEDS[:2]
        for model in MODELS
        for task in TASKS
    ]
    training = {"epochs": 1, "max_train_rows": rows, "max_eval_rows": rows, "precision": precision}
    study = evalcore.Study(name="bench", protocol="istar", tasks=TASKS, seeds=SEEDS, recipes=MODELS, training=training)
    (scratch / "study.yaml").write_text(dump_study(study))
    ours: list[object] = [
        "-m",
        "evalcore",
        "run",
        scratch / "study.yaml",
        "--data-dir",
        data_dir,
        "-w",
        scratch / "new",
    ]
    threads = {"OMP_NUM_THREADS": str(threads_per_worker())}
    first_half = _seconds(*loop[:6], **threads)
    own = _seconds(ours, EVALCORE_IDLE_SECONDS="0.1", EVALCORE_CACHE_DIR=str(scratch / "findings"))
    # The loop's runs are independent, so one seed before evalcore and one after it stand for all five.
    return (first_half + _seconds(*loop[6:], **threads)) * len(SEEDS) / 2, own
