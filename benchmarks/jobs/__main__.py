"""Time each job as one command in a new workspace, beside its peer. Run nothing else meanwhile.

python -m benchmarks.jobs [JOB ...] [--data-dir DIR] [--scale N] [--python] [--without-peers]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from benchmarks.jobs import peers, rows

_TINY = "google/bert_uncased_L-2_H-128_A-2"
_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_ONE_EPOCH = {"epochs": 1, "batch_size": 16}
_FROM_PYTHON = "import sys, evalcore; s = evalcore.load_study(sys.argv[1]); evalcore.run(s); print(evalcore.table(s))"


@dataclass(frozen=True)
class Job:
    title: str
    peer: str
    """A function of `peers` or `training_peers`."""
    model: str
    train_rows: int
    test_rows: int
    recipe: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    study: dict[str, Any] = field(default_factory=dict)
    read: Callable[[Path], pd.DataFrame] = rows.reviews


JOBS = {
    "prompt": Job(
        "a prompt with 8 examples, SmolLM2-135M, 200 rows",
        "prompt",
        "HuggingFaceTB/SmolLM2-135M",
        1000,
        200,
        {"prompt": peers.TEMPLATE, "shots": peers.SHOTS_PER_CLASS},
    ),
    "probe": Job("a probe, MiniLM, 6,800 rows", "probe", _MINILM, 6000, 800, {"probe": True}),
    "folds": Job("TF-IDF, 5 folds of 6,000 rows", "tfidf", "tfidf", 6000, 0, data={"folds": 5}),
    "predict": Job(
        "`predict`, DistilBERT, 2,000 rows",
        "predict",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        2,
        2000,
    ),
    "tiny": Job("one BERT-tiny run of 4 steps", "imports", _TINY, 128, 64, {"epochs": 1}),
    "small": Job("TF-IDF on 300 rows", "imports", "tfidf", 240, 60),
    "tagging": Job("tagging, MiniLM, 1,000 rows", "tagging", _MINILM, 700, 300, _ONE_EPOCH, read=rows.entities),
    "spans": Job("spans, MiniLM, 300 rows", "spans", _MINILM, 200, 100, _ONE_EPOCH, read=rows.questions),
    "choices": Job(
        "choices, MiniLM, 150 rows", "choices", _MINILM, 100, 50, _ONE_EPOCH | {"max_length": 256}, read=rows.choices
    ),
    "shots": Job(
        "16 shots, BERT-tiny, 3 seeds",
        "shots",
        _TINY,
        1000,
        500,
        {"shots": 16, "batch_size": 16},
        {},
        {"seeds": [1, 2, 3]},
    ),
    "frozen": Job(
        "a frozen MiniLM, 3 epochs on 1,000 rows",
        "frozen",
        _MINILM,
        1000,
        300,
        {"freeze_encoder": True, "epochs": 3, "batch_size": 16},
    ),
    "tune": Job(
        "`tune` over 3 rates, then 3 seeds, BERT-tiny, 1,500 rows",
        "tune",
        _TINY,
        1000,
        500,
        _ONE_EPOCH,
        study={"seeds": [1, 2, 3], "tune": {"learning_rate": [2e-5, 5e-5, 1e-4]}, "tune_budget": 3},
    ),
    "geometry": Job("geometry, MiniLM, 1,000 rows", "geometry", _MINILM, 20, 1000, {"geometry_only": True}),
    "pretraining": Job("pre-training, `tiny`, 100 steps", "pretraining", "", 8000, 2),
    "imported": Job("importing 10 files of 5,000 predictions, with a verdict", "imported", "", 20, 5000),
}


def _write_predictions(labels: pd.Series, folder: Path) -> list[dict[str, str]]:
    """Return the two recipes."""
    random = np.random.default_rng(0)
    for name in (f"{recipe}-{seed}.csv" for recipe in ("first", "second") for seed in range(5)):
        predictions = labels.where(random.random(len(labels)) < 0.7, "positive")
        predictions.rename("prediction").to_csv(folder / name, index=False)
    return [{"name": recipe, "predictions": str(folder / f"{recipe}-*.csv")} for recipe in ("first", "second")]


def _our_arguments(job: Job, train: pd.DataFrame, test: pd.DataFrame, folder: Path, from_python: bool) -> list[object]:
    if job.peer == "predict":
        return ["-m", "evalcore", "predict", job.model, folder / "test.jsonl"]
    if job.peer == "pretraining":
        (folder / "corpus.txt").write_text("\n\n".join(train["text"]), encoding="utf-8")
        return ["-m", "evalcore", "pretrain", folder / "corpus.txt", "--name", "job", "--steps", 100]
    data = {"train": str(folder / "train.jsonl")} | job.data
    data |= {"validation": str(folder / "test.jsonl")} if job.test_rows else {}
    study = {"name": "job", "data": {"own": data}, "seeds": [1], "recipes": [{"model": job.model} | job.recipe]}
    if job.peer == "imported":
        study |= {"recipes": _write_predictions(test["label"], folder), "baseline": "first"}
    (folder / "study.yaml").write_text(yaml.safe_dump(study | job.study))
    return [*(["-c", _FROM_PYTHON] if from_python else ["-m", "evalcore", "run"]), folder / "study.yaml"]


def _seconds(arguments: list[object], folder: Path) -> float:
    variables = {
        "EVALCORE_WORKSPACE": str(folder / "workspace"),
        "EVALCORE_CACHE_DIR": str(folder / "findings"),
        "EVALCORE_IDLE_SECONDS": "0.1",
    }
    started = time.perf_counter()
    ended = subprocess.run([sys.executable, *map(str, arguments)], env=os.environ | variables, capture_output=True)
    if ended.returncode:
        sys.exit(ended.stderr.decode())
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("EVALCORE_DATA_DIR") or "../shared/data")
    parser.add_argument("--scale", type=int, default=1, help="take this many times the rows")
    parser.add_argument("--python", action="store_true", help="launch studies through evalcore.run")
    parser.add_argument("--without-peers", action="store_true")
    options = parser.parse_args()
    print("| job | peer | evalcore | ratio |\n|---|--:|--:|--:|")
    for job in map(JOBS.__getitem__, options.jobs):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            folder = Path(scratch)
            every = job.read(options.data_dir)
            if len(every) < (job.train_rows + job.test_rows) * options.scale:
                print(f"| {job.title} | | | its data has only {len(every):,} rows |")
                continue
            test = every[: job.test_rows * options.scale]
            train = every[len(test) :][: job.train_rows * options.scale]
            for name, part in (("train", train), ("test", test)):
                part.to_json(folder / f"{name}.jsonl", orient="records", lines=True)
            our_arguments = _our_arguments(job, train, test, folder, options.python)
            files = [folder / "train.jsonl", folder / "test.jsonl"]
            peer_arguments = ["-m", peers.__name__, job.peer, job.model, *files]
            peer = float("nan") if options.without_peers else _seconds(peer_arguments, folder)
            ours = _seconds(our_arguments, folder)
            print(f"| {job.title} | {peer:.1f} s | {ours:.1f} s | {peer / ours:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
