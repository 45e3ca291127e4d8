"""Compare studies whose task is in different versions, as when its file has grown or has gained a class.

Each stored run is scored again, on the rows that every version scores with the same label and that none trained on.
Nothing is written. A run's predictions are narrowed to those rows whenever they are read.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from evalcore.config.study import Study
from evalcore.data.dataset import Dataset, fingerprint_rows
from evalcore.data.kind import NEVER, NO_LABEL, kind_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.optional_metrics import logits_column
from evalcore.data.sampling import sample_rows
from evalcore.data.task import Task
from evalcore.data.user.copies import find_copies
from evalcore.data.user.versions import gold_of, pair_rows
from evalcore.notes import Note
from evalcore.store.resolved_inputs import ResolvedInputs


@dataclass(frozen=True)
class SharedRows:
    """How one study's runs on a task are read, so that they can be paired with those of the other studies."""

    key: str
    """Equal keys mean equal fields, so that caches outlive a reload."""
    task: Task = field(compare=False)
    """The schema that has the classes of every version."""
    classes: tuple[int, ...] = field(compare=False)
    """The place in it of each of this study's classes."""
    rows: Mapping[str, np.ndarray] = field(compare=False)
    """By split: this study's numbers of the shared rows, in an order that all studies share."""
    fingerprints: Mapping[str, str] = field(compare=False)

    def relabelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Give rows or predictions the shared ids of their classes."""
        changed: dict[str, object] = {}
        if kind_of(self.task).has_one_class:
            ids = np.array([*self.classes, NO_LABEL])
            changed |= {name: ids[frame[name].to_numpy(int)] for name in ("label", "prediction") if name in frame}
        name = logits_column(self.task)
        if name in frame and len(frame) and frame[name].notna().all():
            logits = np.full((len(frame), len(self.task.labels)), NEVER, np.float32)
            logits[:, list(self.classes)] = np.stack(frame[name].tolist())
            changed[name] = list(logits)
        return frame.assign(**changed)

    def narrowed(self, predictions: pd.DataFrame, split: str) -> pd.DataFrame:
        if split in self.rows:
            places = pd.Index(predictions["row"]).get_indexer(self.rows[split])
            predictions = predictions.iloc[places[places >= 0]].reset_index(drop=True)
        return self.relabelled(predictions)


def shared_rows(loaded: Sequence[tuple[Study, ResolvedInputs]]) -> dict[tuple[str, str], SharedRows]:
    """Return them by study and task, for each task of a user's whose versions differ and share some scored rows."""
    shared: dict[tuple[str, str], SharedRows] = {}
    for task in dict.fromkeys(task for study, _ in loaded for task in study.data):
        having = [(study, resolved) for study, resolved in loaded if task in study.data and task in resolved.data]
        if len({(resolved.data[task].fingerprint, resolved.data[task].task.labels) for _, resolved in having}) > 1:
            shared |= {(study.name, task): one for (study, _), one in zip(having, _share(task, having), strict=False)}
    return shared


def _share(name: str, having: Sequence[tuple[Study, ResolvedInputs]]) -> list[SharedRows]:
    versions = [resolved.data[name] for _, resolved in having]
    task = _with_all_classes([data.task for data in versions])
    if task is None:
        return []
    classes = [tuple(map(task.labels.index, data.task.labels)) for data in versions]
    rows: list[dict[str, np.ndarray]] = [{} for _ in versions]
    fingerprints = {}
    is_the_same = all(data.task.labels == task.labels for data in versions)
    for split in [split for split in ("validation", "test") if all(split in data.rows for data in versions)]:
        whole = [data.read(split) for data in versions]
        is_the_same &= len(set(map(fingerprint_rows, whole))) == 1
        scored = []
        for (study, resolved), frame, places in zip(having, whole, classes, strict=True):
            limits = [cell.training.max_eval_rows for cell in resolved.cells(study) if cell.task == name]
            frame = sample_rows(frame, min(filter(None, limits), default=None))
            scored.append(SharedRows("", task, places, {}, {}).relabelled(frame))
        numbers = _in_all(scored, [resolved.data[name] for _, resolved in having], split, task)
        if len(numbers[0]) >= 2:
            fingerprints[split] = fingerprint_rows(scored[0].loc[numbers[0]])
            task = task.with_notes(Note.of("shared_rows", task=task.title, count=len(numbers[0]), split=split))
            for of_study, own in zip(rows, numbers, strict=True):
                of_study[split] = own
    if is_the_same or not fingerprints:
        return []
    keys = (hashlib.sha256(repr((data.fingerprint, fingerprints, task)).encode()).hexdigest() for data in versions)
    return [
        SharedRows(key, task, places, own, fingerprints) for key, places, own in zip(keys, classes, rows, strict=True)
    ]


def _with_all_classes(tasks: list[Task]) -> Task | None:
    """Return None if the versions cannot be read as one task."""
    first = tasks[0]
    labels = tuple(dict.fromkeys(label for task in tasks for label in task.labels))
    if any(task.kind != first.kind for task in tasks) or (labels != first.labels and not kind_of(first).has_classes):
        return None
    if len(labels) == 2 and len({task.labels[task.positive or 0] for task in tasks if task.positive is not None}) > 1:
        return None
    spellings = {label: spelling for task in reversed(tasks) for label, spelling in task.spellings.items()}
    positive = first.positive if labels == first.labels else 1
    folds = max(task.folds for task in tasks)
    task = first.model_copy(update={"labels": labels, "spellings": spellings, "positive": positive, "folds": folds})
    return task.model_copy(
        update={"metrics": tuple(one for one in first.metrics if one in scorer_of(task).metric_names)}
    )


def _in_all(scored: list[pd.DataFrame], versions: list[Dataset], split: str, task: Task) -> list[np.ndarray]:
    """Return each version's numbers of the rows that all have with one label, and that none of them trained on."""
    kind = kind_of(task)
    first = scored[0]
    places = [pair_rows(first, frame) for frame in scored]
    is_shared = np.all([own >= 0 for own in places], axis=0)
    for frame, own, data in zip(scored, places, versions, strict=True):
        labels = zip(gold_of(first, kind), gold_of(frame, kind).iloc[own], strict=True)
        is_shared &= np.array([one == other for one, other in labels])
        # A version's copies of its own scored rows were left out of its training, unless the user kept them.
        if data.task.has_note("copies_kept") and not (data.task.folds and split == "validation"):
            is_shared &= ~find_copies(data.read("train"), first, kind).is_copied
    return [frame.index.to_numpy()[own[is_shared]] for frame, own in zip(scored, places, strict=True)]
