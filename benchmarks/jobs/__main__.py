"""Time each job as one command in a new workspace, beside its peer. Run nothing else meanwhile.

python -m benchmarks.jobs [JOB ...] [--data-dir DIR] [--without-peers]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from benchmarks.jobs import peers


@dataclass(frozen=True)
class Job:
    title: str
    peer: str
    """A function of `peers`."""
    model: str
    train_rows: int
    test_rows: int
    recipe: dict[str, Any] | None = field(default_factory=dict)
    """None for `evalcore predict`."""
    data: dict[str, Any] = field(default_factory=dict)


JOBS = {
    "prompt": Job(
        "a prompt with 8 examples, SmolLM2-135M, 200 rows",
        "prompt",
        "HuggingFaceTB/SmolLM2-135M",
        1000,
        200,
        {"prompt": peers.TEMPLATE, "shots": peers.SHOTS_PER_CLASS},
    ),
    "probe": Job(
        "a probe, MiniLM, 6,800 rows", "probe", "sentence-transformers/all-MiniLM-L6-v2", 6000, 800, {"probe": True}
    ),
    "folds": Job("TF-IDF, 5 folds of 6,000 rows", "tfidf", "tfidf", 6000, 0, data={"folds": 5}),
    "predict": Job(
        "`predict`, DistilBERT, 2,000 rows",
        "predict",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        2,
        2000,
        recipe=None,
    ),
    "tiny": Job("one BERT-tiny run of 4 steps", "imports", "google/bert_uncased_L-2_H-128_A-2", 128, 64, {"epochs": 1}),
    "small": Job("TF-IDF on 300 rows", "imports", "tfidf", 240, 60),
}


def _reviews(data_dir: Path) -> pd.DataFrame:
    """Return SST-5's whole sentences, with two classes."""
    rows = pd.read_csv(data_dir / "SST-5" / "train.tsv", sep="\t", quoting=3).rename(columns={"sentence": "text"})
    labels = (rows["label"] > 2).map({True: "positive", False: "negative"})
    return pd.DataFrame({"text": rows["text"], "label": labels}).sample(frac=1, random_state=0)


def _our_arguments(job: Job, folder: Path) -> list[object]:
    if job.recipe is None:
        return ["predict", job.model, folder / "test.csv"]
    data = {"train": str(folder / "train.csv")} | job.data
    data |= {"validation": str(folder / "test.csv")} if job.test_rows else {}
    study = {"name": "job", "data": {"reviews": data}, "seeds": [1], "recipes": [{"model": job.model} | job.recipe]}
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return ["run", folder / "study.yaml"]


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
    parser.add_argument("--without-peers", action="store_true")
    options = parser.parse_args()
    reviews = _reviews(options.data_dir)
    print("| job | peer | evalcore | ratio |\n|---|--:|--:|--:|")
    for job in map(JOBS.__getitem__, options.jobs):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            folder = Path(scratch)
            reviews[: job.train_rows].to_csv(folder / "train.csv", index=False)
            reviews[job.train_rows :][: job.test_rows].to_csv(folder / "test.csv", index=False)
            peer_arguments = [peers.__file__, job.peer, job.model, folder / "train.csv", folder / "test.csv"]
            peer = float("nan") if options.without_peers else _seconds(peer_arguments, folder)
            ours = _seconds(["-m", "evalcore", *_our_arguments(job, folder)], folder)
            print(f"| {job.title} | {peer:.1f} s | {ours:.1f} s | {peer / ours:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
