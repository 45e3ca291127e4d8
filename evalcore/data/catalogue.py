"""The built-in tasks. A new task is one entry here."""

from dataclasses import dataclass, field
from typing import Any

from evalcore.data.task import SYNTHETIC, Task
from evalcore.errors import EvalcoreError, suggest_name

GLUE_HUB = "nyu-mll/glue"
GLUE_FILES = {"train": "train.tsv", "validation": "dev.tsv"}
ENTAILMENT = ("entailment", "not_entailment")


@dataclass(frozen=True)
class HubSource:
    repository: str
    config: str | None
    columns: tuple[str, ...] = ()
    """The one or two text columns, then the label."""
    splits: dict[str, str] = field(default_factory=dict)
    """The hub's name for a split, where it differs from ours."""
    only_split: str | None = None
    """The one split to download, if the others are large and never used."""


@dataclass(frozen=True)
class FolderSource:
    name: str
    columns: tuple[str, ...] = ()
    """The one or two text columns, then the label."""
    files: dict[str, str] = field(default_factory=GLUE_FILES.copy)
    header: tuple[str, ...] = ()
    """Column names, for files that have no header line."""
    origin: str = ""
    """Where to get the files, for a task that is not on the hub."""
    language: str = ""
    """For a file with a column `language`: the rows to keep."""


@dataclass(frozen=True)
class CatalogueEntry:
    """A built-in task and its sources. A task with neither a hub source nor an origin ships in the package."""

    task: Task
    folder: FolderSource
    hub: HubSource | None = None
    is_superglue: bool = False
    """Whether its rows are records that `data/superglue.py` reads."""


def _classes(name: str, title: str, labels: tuple[str, ...], rows: dict[str, int], **more: Any) -> Task:
    more.setdefault("metrics", ("accuracy",))
    return Task(name=name, title=title, kind="classification", labels=labels, rows=rows, **more)


def _similarity(name: str, title: str, **more: Any) -> Task:
    metrics = ("spearman", "pearson")
    return Task(name=name, title=title, kind="regression", metrics=metrics, score_range=(0, 5), symmetric=True, **more)


def _squad(name: str, version: str, rows: dict[str, int], unanswerable: bool) -> CatalogueEntry:
    task = Task(
        name=name, title=f"SQuAD {version}", kind="span", metrics=("f1", "em"), rows=rows, unanswerable=unanswerable
    )
    files = {"train": f"train-v{version}.json", "validation": f"dev-v{version}.json"}
    return CatalogueEntry(
        task,
        FolderSource("SQuAD", files=files),
        HubSource(f"rajpurkar/{name}", None, ("question", "context", "answers")),
    )


def _choice(name: str, title: str, options: int, rows: dict[str, int], **more: Any) -> Task:
    labels = tuple("ABCD"[:options])
    metrics = ("accuracy",)
    return Task(
        name=name, title=title, kind="choice", labels=labels, metrics=metrics, rows=rows, zero_shot="choice", **more
    )


def _race(part: str, rows: dict[str, int]) -> CatalogueEntry:
    task = (
        _choice(f"race_{part}", f"RACE {part}", 4, rows)
        if part
        else _choice("race", "RACE", 4, rows, parts=("middle", "high"))
    )
    folders = {"train": "train", "validation": "dev", "test": "test"}
    files = {split: f"{folder}/{part}".rstrip("/") for split, folder in folders.items()}
    return CatalogueEntry(task, FolderSource("RACE", files=files), HubSource("ehovy/race", part or "all", ()))


def _superglue(task: Task) -> CatalogueEntry:
    files = {"train": "train.jsonl", "validation": "val.jsonl"}
    return CatalogueEntry(task, FolderSource(task.title, files=files), HubSource("aps/super_glue", task.name, ()), True)


def _rows(train: int, validation: int, **more: int) -> dict[str, int]:
    return {"train": train, "validation": validation, **more}


_TRUTH = ("false", "true")
_NLI = ("entailment", "neutral", "contradiction")
_NLI_COLUMNS = ("sentence1", "sentence2", "gold_label")
_ONE = ("sentence", "label")
_TWO = ("sentence1", "sentence2", "label")
_PARAPHRASE = {"metrics": ("accuracy", "f1"), "symmetric": True}

_ENTRIES = (
    CatalogueEntry(
        _classes("mnli", "MNLI", _NLI, _rows(392_702, 9_815, mismatched=9_832)),
        FolderSource(
            "MNLI",
            _NLI_COLUMNS,
            {"train": "train.tsv", "validation": "dev_matched.tsv", "mismatched": "dev_mismatched.tsv"},
        ),
        HubSource(
            GLUE_HUB,
            "mnli",
            ("premise", "hypothesis", "label"),
            {"validation": "validation_matched", "mismatched": "validation_mismatched"},
        ),
    ),
    CatalogueEntry(
        _classes("qqp", "QQP", ("not_duplicate", "duplicate"), _rows(363_846, 40_430), **_PARAPHRASE),
        FolderSource("QQP", ("question1", "question2", "is_duplicate")),
        HubSource(GLUE_HUB, "qqp", ("question1", "question2", "label")),
    ),
    CatalogueEntry(
        _classes("qnli", "QNLI", ENTAILMENT, _rows(104_743, 5_463)),
        FolderSource("QNLI", ("question", "sentence", "label")),
        HubSource(GLUE_HUB, "qnli", ("question", "sentence", "label")),
    ),
    CatalogueEntry(
        _classes("sst2", "SST-2", ("negative", "positive"), _rows(67_349, 872), zero_shot="sentiment"),
        FolderSource("SST-2", _ONE),
        HubSource(GLUE_HUB, "sst2", _ONE),
    ),
    CatalogueEntry(
        _classes(
            "cola",
            "CoLA",
            ("unacceptable", "acceptable"),
            _rows(8_551, 1_043),
            metrics=("matthews", "accuracy"),
            zero_shot="acceptability",
        ),
        FolderSource("CoLA", _ONE, header=("source", "label", "mark", "sentence")),
        HubSource(GLUE_HUB, "cola", _ONE),
    ),
    CatalogueEntry(
        _classes("rte", "RTE", ENTAILMENT, _rows(2_490, 277)),
        FolderSource("RTE", _TWO),
        HubSource(GLUE_HUB, "rte", _TWO),
    ),
    CatalogueEntry(
        _classes("mrpc", "MRPC", ("not_equivalent", "equivalent"), _rows(3_668, 408, test=1_725), **_PARAPHRASE),
        FolderSource("MRPC", ("#1 String", "#2 String", "Quality"), {**GLUE_FILES, "test": "msr_paraphrase_test.txt"}),
        HubSource(GLUE_HUB, "mrpc", _TWO),
    ),
    CatalogueEntry(
        _similarity("stsb", "STS-B", rows=_rows(5_749, 1_500)),
        FolderSource("STS-B", ("sentence1", "sentence2", "score")),
        HubSource(GLUE_HUB, "stsb", _TWO),
    ),
    CatalogueEntry(
        _classes("wnli", "WNLI", ("not_entailment", "entailment"), _rows(635, 71)),
        FolderSource("WNLI", _TWO),
        HubSource(GLUE_HUB, "wnli", _TWO),
    ),
    CatalogueEntry(
        _classes(
            "sst5",
            "SST-5",
            ("very negative", "negative", "neutral", "positive", "very positive"),
            _rows(8_544, 1_101, test=2_210),
        ),
        FolderSource("SST-5", _ONE, {**GLUE_FILES, "test": "test.tsv"}),
        HubSource("SetFit/sst5", None, ("text", "label")),
    ),
    _superglue(_classes("boolq", "BoolQ", _TRUTH, _rows(9_427, 3_270), max_length=512)),
    _superglue(
        _classes(
            "cb",
            "CB",
            ("entailment", "contradiction", "neutral"),
            _rows(250, 56),
            metrics=("macro_f1", "accuracy"),
            headline_metrics=2,
            max_length=320,
        )
    ),
    _superglue(_choice("copa", "COPA", 2, _rows(400, 100))),
    _superglue(
        _classes(
            "multirc",
            "MultiRC",
            _TRUTH,
            _rows(27_243, 4_848),
            metrics=("f1", "question_em"),
            headline_metrics=2,
            max_length=512,
            has_groups=True,
        )
    ),
    _superglue(_classes("wic", "WiC", _TRUTH, _rows(5_428, 638))),
    _superglue(_classes("wsc", "WSC", _TRUTH, _rows(554, 104))),
    _squad("squad", "1.1", _rows(87_599, 10_570), unanswerable=False),
    _squad("squad_v2", "2.0", _rows(130_319, 11_873), unanswerable=True),
    _race("", _rows(87_866, 4_887, test=4_934)),
    _race("middle", _rows(25_421, 1_436, test=1_436)),
    _race("high", _rows(62_445, 3_451, test=3_498)),
    CatalogueEntry(
        _choice("story_cloze", "Story Cloze", 2, {"train": 1_871, "test": 1_871}),
        FolderSource(
            "StoryCloze",
            files={"train": "*val*2016*.csv", "test": "*_test__*2016*.csv"},
            origin="Request the spring 2016 validation and test CSV files from its authors, at "
            "https://cs.rochester.edu/nlp/rocstories/",
        ),
    ),
    CatalogueEntry(
        _choice("dream", "DREAM", 3, _rows(6_116, 2_040)),
        FolderSource(
            "DREAM",
            files={"train": "train.jsonl", "validation": "dev.jsonl"},
            origin="It is at https://dataset.org/dream/. Write a line of JSON for each question, with the keys "
            "article, question, options and answer (A, B or C)",
        ),
    ),
    CatalogueEntry(
        _classes(
            "sample_reviews",
            "Sample reviews",
            ("negative", "positive"),
            {},
            notes=(SYNTHETIC,),
            zero_shot="sentiment",
        ),
        FolderSource("reviews", _ONE),
    ),
    CatalogueEntry(
        _classes("sample_entailment", "Sample entailment", ENTAILMENT, {}, notes=(SYNTHETIC,)),
        FolderSource("entailment", _TWO),
    ),
    CatalogueEntry(
        _similarity("sample_similarity", "Sample similarity", notes=(SYNTHETIC,)), FolderSource("similarity", _TWO)
    ),
)

CATALOGUE = {entry.task.name: entry for entry in _ENTRIES}

_HANS = CatalogueEntry(
    _classes(
        "hans",
        "HANS",
        ("entailment", "non-entailment"),
        {"test": 30_000},
        merged_labels=dict.fromkeys(["neutral", "contradiction", "not_entailment"], "non-entailment"),
    ),
    FolderSource(
        "HANS",
        _NLI_COLUMNS,
        {"test": "heuristics_evaluation_set.txt"},
        origin="Get its files from https://github.com/tommccoy1/hans",
    ),
)
_XNLI = [
    CatalogueEntry(
        _classes(f"xnli_{language}", f"XNLI-{language}", _NLI, {"test": 5_010}),
        FolderSource("XNLI", _NLI_COLUMNS, {"test": "xnli.test.tsv"}, language=language),
        HubSource("facebook/xnli", language, ("premise", "hypothesis", "label"), only_split="test"),
    )
    for language in ("en", "fr", "es", "de", "el", "bg", "ru", "tr", "ar", "vi", "th", "zh", "hi", "sw", "ur")
]
EVALUATION_SETS = {entry.task.name: entry for entry in (_HANS, *_XNLI)} | CATALOGUE
"""What `evaluate_on` may name. Of a task, it takes the main split."""
SET_AVERAGES = {"xnli": tuple(entry.task.name for entry in _XNLI)}


def find_task(name: str) -> CatalogueEntry:
    """Look up a built-in task by its name (`stsb`) or title (`STS-B`), ignoring case."""
    for entry in _ENTRIES:
        if name.strip().lower() in (entry.task.name, entry.task.title.lower()):
            return entry
    raise EvalcoreError(f"there is no task '{name}'. {suggest_name(name, CATALOGUE)}")
