"""The results table: a score for each recipe and column, and AVG."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from evalcore.analysis.columns import Column, averaged_columns
from evalcore.analysis.published import PUBLISHED
from evalcore.analysis.runs import StudyRun, first_of_each_recipe
from evalcore.analysis.scores import RunScore, scores_by_cell
from evalcore.config.protocol import AVERAGE, Protocol
from evalcore.note_wording import IN_AVERAGE
from evalcore.notes import Note


@dataclass(frozen=True)
class CellScore:
    value: float
    spread: float | None = None
    """The sample standard deviation over seeds."""
    seeds: int = 0
    marks: tuple[Note, ...] = ()
    basis: tuple[str, ...] = ()
    """The fingerprints of the rows that were scored. Scores are ranked together only if these are equal."""

    @property
    def ranked(self) -> bool:
        return bool(self.basis) and not any(note.mark == "unranked" for note in self.marks)


@dataclass(frozen=True)
class Row:
    name: str
    cells: dict[str, CellScore]
    """By column title, or AVERAGE. A cell with no finished run is left out."""
    source: str = ""
    """Where the row was published, if it was not measured here."""
    reduced: bool = False
    renamed_from: str = ""
    sweep: tuple[str, ...] = ()
    """What the points of one sweep share: its name, their model and their amount of data."""
    points: int = 1
    """How many points of its sweep it stands for, if the sweep is folded."""
    is_best_on_holdout: bool = False

    @property
    def recipe(self) -> str:
        return self.renamed_from or self.name


@dataclass(frozen=True)
class Heading:
    key: str
    title: str
    detail: str


@dataclass(frozen=True)
class Table:
    name: str
    protocol: Protocol
    columns: list[Column]
    headings: list[Heading]
    """The columns, and AVG if there is one, as they are shown."""
    rows: list[Row]
    recipe_notes: list[Note] = field(default_factory=list)

    @property
    def measured(self) -> list[Row]:
        return [row for row in self.rows if not row.source]

    @property
    def leading_key(self) -> str | None:
        """Return AVG, or else the first column in which anything is ranked."""
        keys = sorted((heading.key for heading in self.headings), key=lambda key: key != AVERAGE)
        return next((key for key in keys if self.ranking(key)), None)

    def ranking(self, key: str) -> list[tuple[str, CellScore]]:
        """Return the rows that can be ranked in a column, the best first."""
        if any(column.geometry for column in self.columns if column.title == key):
            return []
        cells = [(row.name, row.cells[key]) for row in self.rows if key in row.cells]
        sign = next((column.sign for column in self.columns if column.title == key), 1)
        return sorted((pair for pair in cells if pair[1].ranked), key=lambda pair: -sign * pair[1].value)

    def best(self, key: str, decimals: int = 1) -> set[str]:
        """Return the rows that lead a column at the printed precision. A single row leads nothing."""
        shown = {name: f"{cell.value:.{decimals}f}" for name, cell in self.ranking(key)}
        return {name for name, text in shown.items() if len(shown) > 1 and text == next(iter(shown.values()))}


def build_table(
    name: str,
    runs: Sequence[StudyRun],
    scores: Sequence[RunScore],
    columns: list[Column],
    protocol: Protocol,
    published: bool,
) -> Table:
    runs = [run for run in runs if run.run_type.has_scores]

    # Each cell is the centre of its seeds. One that was scored on other rows than the rest is not ranked.
    planned_seeds = {(run.recipe, run.task): run.planned_seeds for run in runs}
    reduced = {run.recipe: run.reduced for run in runs}
    cells: dict[str, dict[str, CellScore]] = {recipe: {} for recipe in reduced}
    for (recipe, title), group in scores_by_cell(scores).items():
        cells[recipe][title] = _cell_score(group, planned_seeds[recipe, group[0].task], protocol)
    for column in columns:
        _mark_other_rows(cells, column.title)

    sweeps = {run.recipe: run.family for run in first_of_each_recipe(runs)}
    rows = [
        Row(recipe, of_recipe, reduced=bool(reduced[recipe]), sweep=sweeps[recipe])
        for recipe, of_recipe in cells.items()
    ]
    rows += _published_rows(columns) if published else []

    headings = [
        Heading(column.title, column.title + " ↓" * column.lower_is_better, column.detail) for column in columns
    ]

    # AVG covers the protocol's tasks that the study has. Its title says so if that is not all of them.
    tasks, protocol_task_count = averaged_columns(columns, protocol)
    if len(tasks) > 1:
        for row in rows:
            average = _average(row, tasks)
            if average:
                row.cells[AVERAGE] = average
        title = AVERAGE if len(tasks) == protocol_task_count else f"{AVERAGE} ({len(tasks)} of {protocol_task_count})"
        headings.append(Heading(AVERAGE, title, f"mean of {len(tasks)} tasks"))
    return Table(name, protocol, columns, headings, rows)


def _cell_score(scores: list[RunScore], expected: int, protocol: Protocol) -> CellScore:
    values = [score.value for score in scores]
    marks = list(dict.fromkeys(note for score in scores for note in score.marks))
    if len(values) < expected:
        marks.append(Note.of("missing_seeds", count=len(values), total=expected))
    collapsed = sum(score.collapsed for score in scores)
    if collapsed:
        counted = Note.of("collapsed_runs", count=collapsed, total=len(values))
        marks.append(counted if len(values) > 1 else Note.of("collapsed_run"))
    return CellScore(
        value=protocol.centre_of(values),
        spread=statistics.stdev(values) if len(values) > 1 else None,
        seeds=len(values),
        marks=tuple(marks),
        basis=(scores[0].fingerprint,),
    )


def _mark_other_rows(cells: dict[str, dict[str, CellScore]], title: str) -> None:
    """Mark the cells of a column whose scored rows differ from those of most recipes."""
    scored = [row for row in cells.values() if title in row]
    for usual, _ in Counter(row[title].basis for row in scored).most_common(1):
        for row in scored:
            if row[title].basis != usual:
                row[title] = replace(row[title], marks=(*row[title].marks, Note.of("other_rows")))


def _average(row: Row, tasks: dict[str, list[Column]]) -> CellScore | None:
    """Average the scores of the tasks. A task with two columns counts once, as their mean.

    A row that lacks a task has no average, because one of other tasks could not be compared with the rest.
    """
    if any(column.title not in row.cells for columns in tasks.values() for column in columns):
        return None
    cells_by_task = [[row.cells[column.title] for column in columns] for columns in tasks.values()]
    parts = [cell for of_task in cells_by_task for cell in of_task]
    return CellScore(
        value=statistics.fmean(statistics.fmean(cell.value for cell in of_task) for of_task in cells_by_task),
        seeds=min(part.seeds for part in parts),
        marks=tuple(dict.fromkeys(Note.of(IN_AVERAGE.format(note.mark)) for part in parts for note in part.marks)),
        basis=tuple(fingerprint for part in parts for fingerprint in part.basis),
    )


def _published_rows(columns: list[Column]) -> list[Row]:
    rows = []
    for entry in PUBLISHED:
        places = {column.title: (column.task.name, column.split, column.metric) for column in columns}
        cells = {title: CellScore(entry.scores[key]) for title, key in places.items() if key in entry.scores}
        if cells:
            rows.append(Row(f"{entry.name} (published)", cells, source=entry.source))
    return rows
