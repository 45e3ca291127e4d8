"""Rows from the Hugging Face hub. Runs as its own process, because `datasets` imports torch."""

from pathlib import Path
from typing import Any

import datasets

from evalcore.processes import answer
from evalcore.tasks.catalogue import find
from evalcore.tasks.dataset import freeze
from evalcore.tasks.kind import kind_of


def _loads(repository: str, config: str | None) -> bool:
    try:
        datasets.load_dataset(repository, config)
    except (OSError, ValueError):
        return False
    return True


def download(question: dict[str, Any]) -> Any:
    if "lacking" in question:  # asked offline, so these are the ones that the cache has not
        return [name for name in question["lacking"] if not _loads(*name)]
    entry = find(question["task"])
    hub = entry.hub
    assert hub is not None
    if "test_set" in question:
        config, split = question["test_set"]
        rows = datasets.load_dataset(hub.repository, config, split=split).sort("idx").to_dict()
        return [rows[name] for name in hub.columns[:-1]]
    loaded = datasets.load_dataset(hub.repository, hub.config)
    # Only the labelled splits: GLUE's other test splits carry the label −1.
    splits = {
        split: kind_of(entry.task).read_hub(
            loaded[hub.splits.get(split, split)], hub.columns, f"{hub.repository} ({split})"
        )
        for split in entry.task.rows
    }
    return freeze(entry.task, splits, f"hub: {hub.repository}", Path(question["root"])).model_dump(mode="json")


if __name__ == "__main__":
    answer(download)
