"""GLUE's unlabelled test sets, which are predicted for the leaderboard and never scored."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from evalcore.data.catalogue import find_task
from evalcore.data.dataset import Dataset, store_dataset
from evalcore.data.hub import download_test_texts
from evalcore.data.readers.tsv import read_columns
from evalcore.errors import EvalcoreError, Message
from evalcore.system.paths import require_allowed
from evalcore.system.processes import in_subprocess


@dataclass(frozen=True)
class TestSet:
    task: str
    file: str
    """Its path within a data folder."""
    rows: int
    hub: tuple[str, str]
    """Its config and split on the hub."""
    by_name: bool = False
    """Whether the leaderboard wants class names, not ids."""


# By the name of the leaderboard's file.
TEST_SETS = {
    "CoLA": TestSet("cola", "CoLA/test.tsv", 1_063, ("cola", "test")),
    "SST-2": TestSet("sst2", "SST-2/test.tsv", 1_821, ("sst2", "test")),
    "MRPC": TestSet("mrpc", "MRPC/test.tsv", 1_725, ("mrpc", "test")),
    "STS-B": TestSet("stsb", "STS-B/test.tsv", 1_379, ("stsb", "test")),
    "QQP": TestSet("qqp", "QQP/test.tsv", 390_965, ("qqp", "test")),
    "MNLI-m": TestSet("mnli", "MNLI/test_matched.tsv", 9_796, ("mnli", "test_matched"), by_name=True),
    "MNLI-mm": TestSet("mnli", "MNLI/test_mismatched.tsv", 9_847, ("mnli", "test_mismatched"), by_name=True),
    "QNLI": TestSet("qnli", "QNLI/test.tsv", 5_463, ("qnli", "test"), by_name=True),
    "RTE": TestSet("rte", "RTE/test.tsv", 3_000, ("rte", "test"), by_name=True),
    "WNLI": TestSet("wnli", "WNLI/test.tsv", 146, ("wnli", "test")),
    "AX": TestSet("mnli", "diagnostic/diagnostic.tsv", 1_104, ("ax", "test"), by_name=True),
}
SUBMITTED_TASKS = frozenset(test_set.task for test_set in TEST_SETS.values())


def load_test_sets(task: str, data_dir: Path | None, root: Path) -> Dataset:
    """Load one split for each of the task's files on the leaderboard. The labels are placeholders."""
    entry = find_task(task)
    splits = {}
    for name, test_set in TEST_SETS.items():
        if test_set.task != task:
            continue
        if data_dir and require_allowed(data_dir / test_set.file).exists():
            texts, _ = read_columns(data_dir / test_set.file, entry.folder.columns[:-1])
        else:
            try:
                assert entry.hub is not None
                texts = in_subprocess(download_test_texts)(entry.hub, *test_set.hub)
            except EvalcoreError as error:
                raise EvalcoreError(
                    Message(
                        "No test set for {}: the data folder has no {}, and the hub's error was: {}",
                        name,
                        test_set.file,
                        error,
                    )
                ) from error
        splits[name] = pd.DataFrame(dict(zip(("text", "text2"), texts, strict=False))).assign(label=0)
    return store_dataset(entry.task, splits, "GLUE test sets", root)
