"""What the rest of evalcore asks of a kind of task. The defaults are for one or two texts with one label."""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from evalcore import registry
from evalcore.errors import EvalcoreError
from evalcore.tasks.catalogue import Folder
from evalcore.tasks.own.columns import guess_texts, read_texts
from evalcore.tasks.own.source import OwnData
from evalcore.tasks.own.tables import RawTable
from evalcore.tasks.task import Task
from evalcore.tasks.tsv import read_columns

Predictions: TypeAlias = pd.DataFrame | Mapping[str, np.ndarray]
"""One run's `prediction` on one split, with the kind's gold column."""
Splits: TypeAlias = dict[str, pd.DataFrame]


class Metric(NamedTuple):
    title: str
    weighted: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    """[examples] gold, [runs, examples] predictions and [draws, examples] counts → [runs, draws], where 1 is best.
    A score counts each example once, and the bootstrap as often as it is drawn."""
    lowest: float = 0
    """On the 0–100 scale."""


class Kind:
    metrics: ClassVar[dict[str, Metric]]
    headline_metrics = 1
    """How many of a task's metrics a table shows."""
    enters_average = True
    gold_column = "label"
    context_column: str | None = None
    """Rows that share it stay on one side of a split."""
    is_continuous = False
    """Whether a label is a score."""
    may_be_symmetric = False
    roles: ClassVar[dict[str, str]] = {"text": "Text", "text2": "Second text", "label": "Label"}
    """The columns of a user's file, as the form calls them."""
    required_roles: tuple[str, ...] = ("text", "label")
    options_are_labels = False
    """Whether `options` may name a column for each label, in the place of `label`."""
    also_reads: tuple[str, ...] = ()
    """Columns that it reads by their names."""
    label_fields: tuple[str, ...] = ()
    """Which of `label_names`, `positive` and `separator` its data may have."""
    has_one_class = False
    """Whether an example's label is the index of one of the task's."""
    answers_fit_one_row = False
    """Whether an answer has the shape of its own example, and so could not be another's."""
    prediction_columns: tuple[str, ...] = ()
    """What else the column of imported predictions may be called."""
    splits_keep_lone_labels = False
    """Whether a label's only row stays in training when a validation split is cut."""
    settings: tuple[str, ...] = ()
    """The training settings that only some kinds have, and that this one has."""
    max_length = 128
    has_windows = False
    """Whether a long text is read whole, in several windows, and not cut."""
    auto_class = "AutoModelForSequenceClassification"
    also_scores: tuple[str, ...] = ()
    """Other auto classes whose trained head can be scored."""
    problem_type: str | None = None
    """For a kept model's config, by which a pipeline knows what its logits mean."""
    suits_decoders = True
    has_linear_model = False
    """Whether its head can `fit_linear`."""
    has_classes = False
    """Whether it has `class_counts`."""

    def __init__(self, task: Task) -> None:
        self.task = task

    # Reading a built-in task

    def read_file(self, path: Path, layout: Folder) -> pd.DataFrame:
        (*texts, labels), lines = read_columns(path, layout.columns, layout.header)
        for name, column in zip(layout.columns, texts, strict=False):
            if not any(column):  # one empty text is no fault: QQP has some
                raise EvalcoreError(f"{path}: the column {name} is empty.")
        return self._frame(texts, labels, lines, str(path))

    def read_hub(self, rows: Any, columns: Sequence[str], source: str) -> pd.DataFrame:
        *texts, labels = map(rows.to_dict().__getitem__, columns)
        if any(text is None for column in texts for text in column):
            raise EvalcoreError(f"{source} has a row without text.")
        # The hub stores scores as float32. Six decimals give back the published figure, as read from a folder.
        labels = [f"{label:.6f}" if self.is_continuous else str(label) for label in labels]
        return self._frame(texts, labels, range(1, len(labels) + 1), source)

    def _frame(self, texts: list[list[str]], labels: list[str], lines: Sequence[int], source: str) -> pd.DataFrame:
        parsed = []
        for label, line in zip(labels, lines, strict=True):
            try:
                parsed.append(self.parse_label(label))
            except ValueError as error:
                raise EvalcoreError(f"{source}, line {line}: the label '{label[:40]}' is not {error}.") from None
        return pd.DataFrame(dict(zip(("text", "text2"), texts, strict=False))).assign(label=parsed)

    def parse_label(self, text: str) -> float:
        """Raises a ValueError that says what a label should be."""
        raise NotImplementedError

    # Reading a user's files

    @classmethod
    def recognises_columns(cls, table: RawTable, given: OwnData) -> bool:
        return False

    @classmethod
    def recognises_labels(cls, table: RawTable, column: str) -> bool:
        """Asked where no kind has recognised the columns."""
        return False

    @classmethod
    def guess_columns(cls, table: RawTable, given: OwnData) -> OwnData:
        return guess_texts(table, given)

    @classmethod
    def unlabelled_marks(cls, counts: Mapping[str, int], columns: OwnData) -> dict[str, bool]:
        """Which of these labels may mark a row as unlabelled, each with whether that is certain."""
        return {}

    @classmethod
    def read_rows(cls, table: RawTable, columns: OwnData) -> pd.DataFrame:
        raise NotImplementedError

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: OwnData) -> dict[str, Any]:
        """The fields of the task that follow from its rows. It may number the labels in `splits`."""
        return {}

    def warnings(self, rows: pd.DataFrame, table: RawTable) -> list[str]:
        return []

    def strata(self, labels: pd.Series) -> pd.Series:
        """The groups that each give their share to a validation split."""
        return labels

    def read_inputs(self, table: RawTable, columns: OwnData) -> pd.DataFrame:
        """As `read_rows`, for a file without labels. Any label stands in for each."""
        return read_texts(table, columns).assign(label=0)

    def written_answers(self, answers: pd.Series) -> list[Any]:
        """Predictions as the user's file would have them."""
        return answers.tolist()

    def read_predictions(self, table: RawTable, column: str) -> list[Any]:
        raise NotImplementedError

    def predictions_column(self, table: RawTable) -> RawTable:
        """For a kind whose predictions come in more shapes than one column: the table with a column `prediction`."""
        return table

    def differing_rows(self, table: RawTable, rows: pd.DataFrame, predicted: list[Any]) -> np.ndarray:
        """[rows]: where a file of predictions shows that it is about other examples than these, in this order."""
        if self.gold_column != "label" or not (gold := table.find("label")):
            return np.zeros(len(rows), bool)
        return ~np.isclose(self.read_predictions(table, gold), rows["label"], atol=1e-3)

    # The model

    @property
    def sequences_per_example(self) -> int:
        return 1

    @property
    def output_names(self) -> Sequence[str]:
        return ("score",)

    def head_order(self, head: Sequence[str], renamed: Mapping[str, str] | None) -> list[int]:
        """For each output, that of a trained head which stands for it. Empty where there is nothing to match."""
        if len(head) != len(self.output_names):
            raise EvalcoreError(
                f"its head has {len(head)} outputs, and {self.task.title} needs {len(self.output_names)}."
            )
        return []

    def targets(self, labels: pd.Series) -> np.ndarray:
        """What a network learns to give."""
        targets = self.as_array(labels)
        return targets.astype(np.int64) if targets.ndim == 1 else targets

    def class_weights(self, given: str | Mapping[str, float], labels: np.ndarray) -> np.ndarray:
        """For a kind with that setting: each class's weight in the loss, from the labels of the training rows."""
        raise NotImplementedError

    # Scores, on the 0–100 scale

    @property
    def metric_names(self) -> list[str]:
        """Those that fit this task."""
        return list(self.metrics)

    def metric_title(self, metric: str) -> str:
        return self.metrics[metric].title if metric in self.metrics else metric

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        """The gold is the first run's."""
        return np.asarray(runs[0][self.gold_column]), np.stack([np.asarray(run["prediction"]) for run in runs])

    def scorer(self, metric: str, runs: Sequence[Predictions]) -> Callable[[np.ndarray], np.ndarray]:
        """A function from [draws, examples] counts to the [runs, draws] scores of these predictions."""
        gold, predicted = self.metric_inputs(runs)
        return lambda weights: 100 * self.metrics[metric].weighted(gold, predicted, weights)

    def score(self, predictions: pd.DataFrame) -> dict[str, float]:
        arrays = (*self.metric_inputs([predictions]), np.ones((1, len(predictions))))
        return {name: 100 * self.metrics[name].weighted(*arrays).item() for name in self.metric_names}

    def class_counts(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """By class: how often it is `true`, is `said`, and is `both`."""
        raise NotImplementedError

    def is_collapsed(self, predictions: pd.DataFrame) -> bool:
        """Whether the predictions are constant, or no better by the task's first metric than the commonest answer."""
        answers = predictions["prediction"]
        if (answers.map(tuple) if pd.api.types.is_list_like(answers.iloc[0]) else answers).nunique() == 1:
            return True
        runs = [predictions, predictions.assign(prediction=self.commonest_answer(predictions))]
        ours, trivial = self.scorer(self.task.metrics[0], runs)(np.ones((1, len(predictions))))[:, 0]
        return bool(ours <= trivial)

    def commonest_answer(self, predictions: pd.DataFrame) -> Any:
        return predictions["label"].mode()[0]

    def as_array(self, answers: pd.Series) -> np.ndarray:
        """Predictions or gold labels, as a user's metric gets them."""
        return answers.to_numpy()

    def right_answers(self, gold: np.ndarray) -> np.ndarray:
        return gold.copy()

    def is_right(self, predictions: pd.DataFrame) -> np.ndarray:
        return predictions["prediction"].to_numpy() == predictions["label"].to_numpy()

    # Showing examples

    def label_counts(self, rows: pd.DataFrame) -> dict[str, int]:
        return {}

    def label_groups(self, labels: pd.Series) -> np.ndarray:
        """The legend's entry for each example in a chart."""
        raise NotImplementedError

    def readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Examples or predictions, with `label` and any `prediction` as a person would write them."""
        return rows

    def answer_text(self, answer: Any, example: pd.Series) -> str:
        raise NotImplementedError

    def gold_text(self, example: pd.Series) -> str:
        return self.answer_text(example["label"], example)

    def card_paragraphs(self, example: pd.Series, said: list[tuple[pd.Series, str]]) -> list[str]:
        """As HTML. `said` has each run's prediction for it, with its recipe's colour."""
        return [escape(example[name]) for name in ("text", "text2") if example.get(name)]

    def card_notes(self, examples: pd.DataFrame) -> list[str]:
        return []


def kind_named(name: str) -> type[Kind]:
    return registry.built_in(registry.KINDS[name])


def kind_of(task: Task) -> Kind:
    return kind_named(task.kind)(task)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """An undefined score counts as 0."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
