"""Any hub data set as Parquet files. Runs as its own process, because `datasets` imports torch."""

from pathlib import Path

import datasets

from evalcore.errors import EvalcoreError
from evalcore.processes import answer
from evalcore.tasks.own.frames import labelled_splits


def download(question: dict[str, str]) -> dict[str, str]:
    repository, _, config = question["name"].partition(":")
    loaded, files = datasets.load_dataset(repository, config or None), {}
    for split, frame in labelled_splits(loaded).items():
        files[split] = str(Path(question["folder"]) / f"{split}.parquet")
        frame.to_parquet(files[split])
    if "train" not in files:
        raise EvalcoreError(f"It has no labelled split named train, among {', '.join(loaded)}.")
    return files


if __name__ == "__main__":
    answer(download)
