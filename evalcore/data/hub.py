"""Download rows from the Hugging Face hub. Call these in a subprocess, because `datasets` imports torch."""

from pathlib import Path
from typing import Any

from evalcore.data.catalogue import CatalogueEntry, HubSource
from evalcore.data.dataset import Dataset, store_dataset
from evalcore.data.hub_splits import load_one_split, load_splits
from evalcore.data.kind_reader import reader_of
from evalcore.data.superglue import superglue_frame
from evalcore.errors import EvalcoreError


def missing_from_cache(sources: list[HubSource]) -> list[HubSource]:
    """Return the data sets that do not load. Call it in offline mode."""
    missing = []
    for source in sources:
        try:
            _load(source)
        except (OSError, ValueError, EvalcoreError):
            missing.append(source)
    return missing


def _load(source: HubSource) -> dict[str, Any]:
    if source.only_split and source.config:
        return {source.only_split: load_one_split(source.repository, source.config, source.only_split)}
    return load_splits(source.repository, source.config)


def download_test_texts(hub: HubSource, config: str, split: str) -> list[list[str]]:
    """Return the text columns of one of GLUE's unlabelled test sets."""
    rows = load_splits(hub.repository, config)[split].sort("idx").to_dict()
    return [rows[name] for name in hub.columns[:-1]]


def download_task(entry: CatalogueEntry, root: Path) -> Dataset:
    """Download a built-in task's labelled splits, and store a copy under `root`."""
    task = entry.task
    hub = entry.hub
    assert hub is not None
    loaded = _load(hub)
    splits = {}
    for split in task.rows:  # GLUE's test splits are left out, because all their labels are −1.
        rows = loaded[hub.splits.get(split, split)]
        source = f"{hub.repository} ({split})"
        if entry.is_superglue:
            splits[split] = superglue_frame(enumerate(rows.to_list(), start=1), task, source)
        else:
            splits[split] = reader_of(task).read_hub(rows, hub.columns, source)
    return store_dataset(task, splits, f"hub: {hub.repository}", root)
