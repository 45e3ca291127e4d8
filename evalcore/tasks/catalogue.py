"""The built-in tasks. A new task is one entry here."""

from dataclasses import dataclass, field
from typing import Any

from evalcore.errors import EvalcoreError, suggest
from evalcore.tasks.task import Task

GLUE_HUB = "nyu-mll/glue"
GLUE_FILES = {"train": "train.tsv", "validation": "dev.tsv"}
ENTAILMENT = ("entailment", "not_entailment")
SAMPLE_CAVEAT = "The sample tasks are synthetic and model-labelled. Their scores say nothing about a model's quality."


@dataclass(frozen=True)
class Hub:
    repository: str
    config: str | None
    columns: tuple[str, ...]
    """The one or two text columns, then the label."""
    splits: dict[str, str] = field(default_factory=dict)
    """The hub's name for a split, where it differs from ours."""


@dataclass(frozen=True)
class Folder:
    name: str
    columns: tuple[str, ...] = ()
    """The one or two text columns, then the label."""
    files: dict[str, str] = field(default_factory=GLUE_FILES.copy)
    header: tuple[str, ...] = ()
    """Column names, for files that have no header line."""


@dataclass(frozen=True)
class Entry:
    """A task and its sources. One without a hub source ships inside the package."""

    task: Task
    folder: Folder
    hub: Hub | None = None


def _classes(name: str, title: str, labels: tuple[str, ...], rows: dict[str, int], **more: Any) -> Task:
    more.setdefault("metrics", ("accuracy",))
    return Task(name=name, title=title, kind="classification", labels=labels, rows=rows, **more)


def _similarity(name: str, title: str, **more: Any) -> Task:
    metrics = ("spearman", "pearson")
    return Task(name=name, title=title, kind="regression", metrics=metrics, score_range=(0, 5), symmetric=True, **more)


def _squad(name: str, version: str, rows: dict[str, int], unanswerable: bool) -> Entry:
    task = Task(
        name=name, title=f"SQuAD {version}", kind="span", metrics=("f1", "em"), rows=rows, unanswerable=unanswerable
    )
    files = {"train": f"train-v{version}.json", "validation": f"dev-v{version}.json"}
    return Entry(task, Folder("SQuAD", files=files), Hub(f"rajpurkar/{name}", None, ("question", "context", "answers")))


def _rows(train: int, validation: int, **more: int) -> dict[str, int]:
    return {"train": train, "validation": validation, **more}


_ONE = ("sentence", "label")
_TWO = ("sentence1", "sentence2", "label")
_PARAPHRASE = {"metrics": ("accuracy", "f1"), "symmetric": True}

_ENTRIES = (
    Entry(
        _classes("mnli", "MNLI", ("entailment", "neutral", "contradiction"), _rows(392_702, 9_815, mismatched=9_832)),
        Folder(
            "MNLI",
            ("sentence1", "sentence2", "gold_label"),
            {"train": "train.tsv", "validation": "dev_matched.tsv", "mismatched": "dev_mismatched.tsv"},
        ),
        Hub(
            GLUE_HUB,
            "mnli",
            ("premise", "hypothesis", "label"),
            {"validation": "validation_matched", "mismatched": "validation_mismatched"},
        ),
    ),
    Entry(
        _classes("qqp", "QQP", ("not_duplicate", "duplicate"), _rows(363_846, 40_430), **_PARAPHRASE),
        Folder("QQP", ("question1", "question2", "is_duplicate")),
        Hub(GLUE_HUB, "qqp", ("question1", "question2", "label")),
    ),
    Entry(
        _classes("qnli", "QNLI", ENTAILMENT, _rows(104_743, 5_463)),
        Folder("QNLI", ("question", "sentence", "label")),
        Hub(GLUE_HUB, "qnli", ("question", "sentence", "label")),
    ),
    Entry(
        _classes("sst2", "SST-2", ("negative", "positive"), _rows(67_349, 872)),
        Folder("SST-2", _ONE),
        Hub(GLUE_HUB, "sst2", _ONE),
    ),
    Entry(
        _classes("cola", "CoLA", ("unacceptable", "acceptable"), _rows(8_551, 1_043), metrics=("matthews", "accuracy")),
        Folder("CoLA", _ONE, header=("source", "label", "mark", "sentence")),
        Hub(GLUE_HUB, "cola", _ONE),
    ),
    Entry(_classes("rte", "RTE", ENTAILMENT, _rows(2_490, 277)), Folder("RTE", _TWO), Hub(GLUE_HUB, "rte", _TWO)),
    Entry(
        _classes("mrpc", "MRPC", ("not_equivalent", "equivalent"), _rows(3_668, 408, test=1_725), **_PARAPHRASE),
        Folder("MRPC", ("#1 String", "#2 String", "Quality"), {**GLUE_FILES, "test": "msr_paraphrase_test.txt"}),
        Hub(GLUE_HUB, "mrpc", _TWO),
    ),
    Entry(
        _similarity("stsb", "STS-B", rows=_rows(5_749, 1_500)),
        Folder("STS-B", ("sentence1", "sentence2", "score")),
        Hub(GLUE_HUB, "stsb", _TWO),
    ),
    Entry(
        _classes("wnli", "WNLI", ("not_entailment", "entailment"), _rows(635, 71)),
        Folder("WNLI", _TWO),
        Hub(GLUE_HUB, "wnli", _TWO),
    ),
    Entry(
        _classes(
            "sst5",
            "SST-5",
            ("very negative", "negative", "neutral", "positive", "very positive"),
            _rows(8_544, 1_101, test=2_210),
        ),
        Folder("SST-5", _ONE, {**GLUE_FILES, "test": "test.tsv"}),
        Hub("SetFit/sst5", None, ("text", "label")),
    ),
    _squad("squad", "1.1", _rows(87_599, 10_570), unanswerable=False),
    _squad("squad_v2", "2.0", _rows(130_319, 11_873), unanswerable=True),
    Entry(
        _classes("sample_reviews", "Sample reviews", ("negative", "positive"), {}, caveat=SAMPLE_CAVEAT),
        Folder("reviews", _ONE),
    ),
    Entry(
        _classes("sample_entailment", "Sample entailment", ENTAILMENT, {}, caveat=SAMPLE_CAVEAT),
        Folder("entailment", _TWO),
    ),
    Entry(_similarity("sample_similarity", "Sample similarity", caveat=SAMPLE_CAVEAT), Folder("similarity", _TWO)),
)

CATALOGUE = {entry.task.name: entry for entry in _ENTRIES}


def find(name: str) -> Entry:
    """The entry for a task's name (`stsb`) or title (`STS-B`), in any case."""
    for entry in _ENTRIES:
        if name.strip().lower() in (entry.task.name, entry.task.title.lower()):
            return entry
    raise EvalcoreError(f"there is no task '{name}'. {suggest(name, CATALOGUE)}")
