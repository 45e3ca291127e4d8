"""What tests share. Nothing here needs Streamlit or `datasets`."""

import contextlib
import time
from functools import cache
from pathlib import Path

import pandas as pd
import psutil

from evalcore.jobs.checkpoints import resolve
from evalcore.spec.run import RunSpec
from evalcore.spec.training import Training
from evalcore.tasks.catalogue import find
from evalcore.tasks.dataset import freeze
from evalcore.tasks.sources import SAMPLE, read_folder
from evalcore.tasks.squad_file import span_frame

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
TINY = "google/bert_uncased_L-2_H-128_A-2"
FAMILIES = {
    "bert": TINY,
    "distilbert": "distilbert/distilbert-base-uncased",
    "albert": "albert/albert-base-v2",
    "roberta": "distilbert/distilroberta-base",
    "modernbert": "answerdotai/ModernBERT-base",
}
HOSTILE = r"a_b & 50% \input{x} <script>alert(1)</script> *[x](y)* $1$ |"

checkpoint = cache(resolve)


def questions(count, unanswerable=True):
    names, places = ["Ada", "Bo", "Cy", "Di", "Ed"], ["Paris", "Lima", "Oslo", "Cairo", "Rome", "Quito", "Bern"]
    for index in range(count):
        name, place = names[index % 5], places[index % 7]
        context = f"It rained on day {index}. {name} lives in {place}. " + "Nothing else happened. " * (index % 4)
        if unanswerable and index % 3 == 0:
            yield "Who owns the red bicycle?", context, [], []
        else:
            yield f"Where does {name} live?", context, [place], [context.index(place)]


def small_dataset(root, name="sample_reviews", train=32, validation=16):
    """The first rows of a sample task, or made-up questions for `squad` and `squad_v2`."""
    entry = find(name)
    if entry.task.kind == "span":
        rows = span_frame(questions(train + validation, entry.task.unanswerable), entry.task, "test")
        splits = {"train": rows[:train], "validation": rows[train:].reset_index(drop=True)}
    else:
        whole = read_folder(entry, SAMPLE)
        splits = {"train": whole["train"][:train], "validation": whole["validation"][:validation]}
    return freeze(entry.task, splits, "test", root / "data")


def make_spec(data, model=TINY, seed=1, **settings):
    training = Training(**{"epochs": 1, "batch_size": 8, "learning_rate": 3e-4} | settings)
    return RunSpec(model=checkpoint(str(model)), data=data, training=training.for_task(data.task), seed=seed)


def read(folder, name="predictions"):
    return pd.read_parquet(folder / f"{name}.parquet")


def until(condition, seconds=240):
    """Waits for a condition and returns its value. The limit only ends a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.1)
    return value


def processes(workspace, module=""):
    """The scheduler and workers that serve this workspace."""
    found = []
    for process in psutil.process_iter(["cmdline", "status"]):
        words = process.info["cmdline"] or []
        ours = str(workspace.root) in words and any(word.startswith(f"evalcore.jobs.{module}") for word in words)
        found += [process] * (ours and process.info["status"] != psutil.STATUS_ZOMBIE)
    return found


def stop_processes(workspace):
    for process in processes(workspace):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
