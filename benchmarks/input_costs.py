"""What awkward inputs cost, at their usual size and at ten times that.

    python -m benchmarks.input_costs [CASE ...]

Each is made in one process and used in another, which is killed past 4 GB or 10 minutes. Its seconds are those of the
use, and its memory is the whole process's, the imports included.
"""

import json
import multiprocessing
import os
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow import parquet

import evalcore
from evalcore.config.training import Training
from evalcore.data.sources import load_and_store_user_data
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.load import load_user_data
from evalcore.errors import EvalcoreError
from evalcore.planning.checkpoints import resolve_checkpoint
from evalcore.report.exports.predictions import to_predictions
from evalcore.report.sheet import Sheet
from evalcore.results.loading import Results
from evalcore.runners.execution import execute_run
from evalcore.runs.spec import RunSpec
from evalcore.store.workspace import Workspace

MOST_BYTES = 4e9
MOST_SECONDS = 600
RANDOM = np.random.default_rng(0)


def prose(characters: int) -> str:
    return " ".join(RANDOM.choice(["film", "plot", "good", "dull", "long", "cast", "very", "well"], characters // 5))


def long_pairs(folder: Path, times: int) -> None:
    texts = {name: [prose(50_000 * times) for _ in range(20)] for name in ("text", "text2")}
    pd.DataFrame(texts | {"label": [0, 1] * 10}).to_csv(folder / "input", index=False)


def one_large_cell(folder: Path, times: int) -> None:
    texts = [prose(5_000_000 * times), *(prose(200) for _ in range(19))]
    pd.DataFrame({"text": texts, "label": [0, 1] * 10}).to_csv(folder / "input", index=False)


def expanding_parquet(folder: Path, times: int) -> None:
    texts = pa.DictionaryArray.from_arrays(np.zeros(100_000 * times, np.int32), [prose(100_000)])
    parquet.write_table(pa.table({"text": texts, "label": np.arange(len(texts)) % 2}), folder / "input")


def expanding_workbook(folder: Path, times: int) -> None:
    openpyxl.Workbook().save(folder / "empty")
    with (
        zipfile.ZipFile(folder / "empty") as empty,
        zipfile.ZipFile(folder / "input", "w", zipfile.ZIP_DEFLATED) as book,
    ):
        for name in empty.namelist():
            with book.open(name, "w", force_zip64=True) as part:
                part.write(empty.read(name))
                for _ in range(60 * times if "worksheets" in name else 0):
                    part.write(b'<c t="n"><v>1</v></c>' * 10**6)


def expanding_json(folder: Path, times: int) -> None:
    (folder / "input").write_text("\n".join(json.dumps({f"key {row}": 1}) for row in range(20_000 * times)))


def formatted_workbook(folder: Path, times: int) -> None:
    book = openpyxl.Workbook()
    for row in [("text", "label"), *((prose(50), index % 2) for index in range(100 * times))]:
        book.worksheets[0].append(row)
    book.worksheets[0].cell(2**20, 5 * times).number_format = "0.00"
    book.save(folder / "input")


def _imported(folder: Path, rows: int, classes: int, recipes: int) -> None:
    gold = np.arange(rows) % classes
    for split in ("train", "validation"):
        frame = pd.DataFrame({"text": [f"{split} {row}" for row in range(rows)], "label": gold})
        frame.to_parquet(folder / split)
    for recipe, seed in np.ndindex(recipes, 5):
        said = np.where(RANDOM.random(rows) < 0.7, gold, RANDOM.integers(classes, size=rows))
        pd.DataFrame({"prediction": said}).to_parquet(folder / f"{recipe}-{seed + 1}")
    data = {"own": {"train": folder / "train", "validation": folder / "validation", "metric": "macro_f1"}}
    named = [{"name": f"r{recipe}", "predictions": f"{folder}/{recipe}-{{seed}}"} for recipe in range(recipes)]
    evalcore.run(evalcore.Study(name="s", data=data, recipes=named), workspace=folder / "workspace")


def many_classes(folder: Path, times: int) -> None:
    _imported(folder, 10_000 * times, 1000, recipes=2)


def many_predictions(folder: Path, times: int) -> None:
    _imported(folder, 40_000, 3, recipes=8 * times)


def train(folder: Path) -> str:

    data = load_and_store_user_data(
        "own", DatasetConfig(train=str(folder / "input"), validation=str(folder / "input")), folder
    )
    model = resolve_checkpoint("google/bert_uncased_L-2_H-128_A-2")
    training = Training(epochs=1).for_task(data.task)
    execute_run(RunSpec(model=model, data=data, training=training, seed=1), folder / "run")
    return "trained"


def read(folder: Path) -> str:
    try:
        return f"{len(load_user_data('own', DatasetConfig(train=str(folder / 'input'))).whole):,} rows"
    except EvalcoreError as error:
        return f"refused: {error}".replace(f"{folder}{os.sep}", "")


def judge(folder: Path) -> str:
    return f"{len(Results.load(Workspace.at(folder / 'workspace'), ['s']).read().verdicts('r0'))} verdicts"


def export(folder: Path) -> str:
    protocol_results = Results.load(Workspace.at(folder / "workspace"), ["s"]).read()
    return f"{sum(map(len, to_predictions(Sheet(protocol_results.table), protocol_results))) / 1e6:,.0f} MB exported"


CASES: dict[Callable[[Path, int], None], Callable[[Path], str]] = {
    long_pairs: train,
    one_large_cell: train,
    expanding_parquet: read,
    expanding_workbook: read,
    expanding_json: read,
    formatted_workbook: read,
    many_classes: judge,
    many_predictions: export,
}


def timed(use: Callable[[Path], str], folder: Path) -> None:
    start = time.perf_counter()
    outcome = use(folder)
    print(f"{outcome}, {time.perf_counter() - start:.1f} s, ", end="", flush=True)


def peak_of(function: Callable[..., None], *arguments: Any) -> int:
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    watched = psutil.Process(process.pid)
    deadline = time.monotonic() + MOST_SECONDS
    peak = 0
    while process.is_alive():
        peak = max(peak, watched.memory_info().rss)
        if peak > MOST_BYTES or time.monotonic() > deadline:
            process.kill()
        process.join(0.01)
    if process.exitcode:
        print(f"{function.__name__} was stopped, ", end="")
    return peak


def main(names: list[str]) -> None:
    for make, use in CASES.items():
        for times in (1, 10) if make.__name__ in names or not names else ():
            with tempfile.TemporaryDirectory() as folder:
                peak_of(make, Path(folder), times)
                file = Path(folder, "input")
                size = f" ({file.stat().st_size / 1e3:,.0f} kB)" if file.exists() else ""
                print(f"{make.__name__} × {times}{size}: ", end="", flush=True)
                print(f"{peak_of(timed, use, Path(folder)) / 1e6:,.0f} MB", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
