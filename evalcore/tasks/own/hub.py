"""Any hub data set as Parquet files. Runs as its own process, because `datasets` imports torch."""

from pathlib import Path

import datasets

from evalcore.errors import EvalcoreError
from evalcore.processes import answer

_SPLITS = {"train": ("train",), "validation": ("validation", "valid", "val", "dev"), "test": ("test",)}


def download(question: dict[str, str]) -> dict[str, str]:
    """Classes are written by name. A split in which no row has a label is left out."""
    repository, _, config = question["name"].partition(":")
    loaded, files = datasets.load_dataset(repository, config or None), {}
    for split, names in _SPLITS.items():
        for rows in [loaded[name] for name in names if name in loaded][:1]:
            frame, labelled = rows.to_pandas(), True
            for name, feature in rows.features.items():
                if isinstance(feature, datasets.ClassLabel):
                    frame[name] = frame[name].map(dict(enumerate(feature.names)))
                elif isinstance(inner := getattr(feature, "feature", None), datasets.ClassLabel):
                    frame[name] = [inner.int2str(list(ids)) for ids in frame[name]]
                if name == "label" or isinstance(feature, datasets.ClassLabel):
                    labelled &= not (frame[name].isna() | (frame[name] == -1)).all()
            if labelled:
                files[split] = str(Path(question["folder"]) / f"{split}.parquet")
                frame.to_parquet(files[split])
    if "train" not in files:
        raise EvalcoreError(f"It has no labelled split named train, among {', '.join(loaded)}.")
    return files


if __name__ == "__main__":
    answer(download)
