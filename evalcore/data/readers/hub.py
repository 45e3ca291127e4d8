"""Download any hub data set as Parquet files. Call this in a subprocess, because `datasets` imports torch."""

import re
from pathlib import Path

from evalcore.data.hub_splits import load_splits
from evalcore.data.readers.frames import SPLIT_NAMES, as_parquet
from evalcore.errors import EvalcoreError, Message, suggest_name
from evalcore.notes import Note


def choose_splits(names: list[str], validation: str | None, test: str | None) -> dict[str, str]:
    """Map the hub's splits to train, validation and test. If that is ambiguous, ask the user."""
    if "train" not in names:
        raise EvalcoreError(f"It has no split named train, among {', '.join(names)}.")
    used = {"train": "train"}
    for split, given in {"validation": validation, "test": test}.items():
        if given and given not in (*names, "none"):
            raise EvalcoreError(
                f"`{split}` names one of its splits, and it has no '{given}'. {suggest_name(given, names)}"
            )
        free = [name for name in names if name not in (*used.values(), validation, test)]
        fitting = [name for name in free if name in SPLIT_NAMES[split]]
        fitting = fitting or [name for name in free if re.split("[_.-]", name)[0] in SPLIT_NAMES[split]]
        if given:
            used |= {} if given == "none" else {split: given}
        elif len(fitting) == 1:
            used[split] = fitting[0]
        elif split == "validation" and set(fitting) == {"validation_matched", "validation_mismatched"}:
            used |= {"validation": "validation_matched", "mismatched": "validation_mismatched"}
        elif split == "validation" and any(not name.startswith(("test", "unsupervised", "unlabel")) for name in free):
            raise EvalcoreError(
                Message(
                    "Say which of {} to score, with `{validation}`. With `{validation}: none`, a "
                    "split is cut from its training rows.",
                    ", ".join(free),
                )
            )
    if len(set(used.values())) < len(used):
        raise EvalcoreError("The same split cannot be used twice.")
    return used


def download_splits(
    name: str, validation: str | None, test: str | None, folder: Path
) -> tuple[dict[str, str], list[Note]]:
    """Write a hub data set's splits into `folder`. Return the hub's name for each, and notes for the user."""
    repository, _, config = name.partition(":")
    loaded = load_splits(repository, config or None)
    used = choose_splits(list(loaded), validation, test)
    for split, hub_split in used.items():
        (folder / split).write_bytes(as_parquet(loaded[hub_split]))
    notes = [Note.of("hub_split", theirs=theirs, ours=ours) for ours, theirs in used.items() if theirs != ours]
    unused = [split for split in loaded if split not in used.values()]
    if unused:
        notes.append(Note.of("unused_splits", splits=unused))
    return used, notes
