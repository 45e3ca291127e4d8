"""A table as it is printed: text for every cell, a caption and footnotes.

Every export format lays out this one object.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from evalcore.analysis.columns import Column, averaged_columns, leading_columns
from evalcore.analysis.decisions import DIRECTED
from evalcore.analysis.failures import Failures
from evalcore.analysis.runs import CURVE_AXES, StudyRun, group_by
from evalcore.analysis.scores import RunScore
from evalcore.analysis.table import CellScore, Row, Table
from evalcore.analysis.verdicts import Verdict
from evalcore.config.protocol import AVERAGE
from evalcore.data.catalogue import CATALOGUE
from evalcore.note_wording import IN_AVERAGE, MARKS
from evalcore.notes import Note, mark_symbols, texts_of
from evalcore.report import words
from evalcore.report.failure_words import failure_words, with_bound
from evalcore.report.palette import Palette

_Item = TypeVar("_Item", StudyRun, RunScore)
VERDICT_SYMBOLS = {
    "better": "▲",
    "worse": "▼",
    "higher": "↗",
    "lower": "↘",
    "less stable": "⇓",
    "not settled": "∼",
    "equivalent": "≈",
    "identical": "≡",
}
TYPICAL_RUN = "the median of those that did not crash or collapse"
_ONLY_HERE = {"better": "△", "worse": "▽"}
EMPTY = "–"
TEXT_WIDTH = 345
"""The text width of LaTeX's article class, in points. It is narrower than that of any usual paper."""


def verdict_symbol(verdict: Verdict) -> str:
    return _ONLY_HERE[verdict.only_here] if verdict.only_here else VERDICT_SYMBOLS.get(verdict.outcome, "")


def verdict_words(verdict: Verdict) -> str:
    if verdict.over_seeds_only and verdict.difference:
        return f"{verdict.outcome}, over seeds only"
    return f"{verdict.outcome}; {verdict.only_here} on these examples" if verdict.only_here else verdict.outcome


def confidence_words(verdict: Verdict) -> str:
    """Round down, so that an interval never claims more than it has."""
    return f"{math.floor(1000 - 1000 * verdict.level + 1e-9) / 10:g}%"


def _why_validation(column: Column) -> str:
    if "test" in column.task.rows:
        return "because not every run was scored on the test split"
    is_benchmark = column.task.name in CATALOGUE and CATALOGUE[column.task.name].hub
    return "since the test labels are not public" if is_benchmark else "since there is no test split"


@dataclass(frozen=True)
class PrintedCell:
    value: str
    spread: str = ""
    symbols: str = ""
    best: bool = False


@dataclass(frozen=True)
class Sheet:
    table: Table
    decimals: int | None = None
    """By default, scores are printed with one decimal, and CSV is unrounded."""
    verdicts: Sequence[Verdict] = ()
    """This includes the verdicts of hidden rows and columns, because the correction counted them."""
    colours: Palette = field(default_factory=Palette)
    """By the recipes' original names."""
    text_width: int = TEXT_WIDTH
    has_symbols: bool = True
    """False for the charts and tables of a page, which says it in words."""

    @property
    def places(self) -> int:
        return 1 if self.decimals is None else self.decimals

    def places_in(self, key: str) -> int:
        """A measure of geometry is not on the scale of 100, so it may have more decimals."""
        return self.places + self._more_places.get(key, 0)

    @cached_property
    def _more_places(self) -> dict[str, int]:
        return {column.title: column.geometry.decimals - 1 for column in self.table.columns if column.geometry}

    def number(self, value: float, sign: bool = False, key: str = "") -> str:
        """Format a number of the column `key`. Every score, spread and gap that is printed anywhere is rounded here."""
        return words.format_number(value, self.places_in(key), sign)

    def marks(self, score: CellScore) -> str:
        return mark_symbols(score.marks) if self.has_symbols else ""

    def gap(self, verdict: Verdict) -> float:
        """Return the gap between two scores as they are printed, so that it is what a reader gets by subtracting."""
        places = self.places_in(verdict.key)
        return round(verdict.scores[0], places) - round(verdict.scores[1], places)

    def tested_gap(self, verdict: Verdict) -> float:
        """Return the gap that a verdict is about, as a reader gets it from the table if it is there."""
        return self.gap(verdict) if verdict.tests_table_gap else verdict.typical_gap

    def interval(self, verdict: Verdict, sign: bool = False) -> str:
        assert verdict.interval is not None
        return self.ends(verdict.interval, verdict.outcome in DIRECTED, sign, verdict.key)

    def ends(self, interval: tuple[float, float], is_settled: bool, sign: bool = False, key: str = "") -> str:
        """Format an interval. An end that excludes zero gets the decimals that it takes to show that."""
        ends = []
        for end in interval:
            needed = math.ceil(-math.log10(2 * abs(end))) if is_settled and end else 0
            ends.append(words.format_number(end, max(self.places_in(key), needed), sign))
        return " to ".join(ends)

    @cached_property
    def palette(self) -> Palette:
        return self.colours.renamed(self.names)

    @cached_property
    def names(self) -> dict[str, str]:
        """Return the displayed name of each recipe that has a row."""
        return {row.recipe: row.name for row in self.table.measured}

    @cached_property
    def titles(self) -> dict[str, str]:
        """Return the displayed title of each column, by its key."""
        return {heading.key: heading.title for heading in self.table.headings}

    @cached_property
    def columns(self) -> list[Column]:
        """Return the columns that are shown, or that enter a shown AVG."""
        in_average = averaged_columns(self.table.columns, self.table.protocol)[0] if AVERAGE in self.titles else {}
        return [
            column
            for column in self.table.columns
            if column.title in self.titles or (column.task.name in in_average and column.role == "task")
        ]

    def short_title(self, key: str) -> str:
        """Return a column's title without AVG's count of tasks."""
        return re.sub(r" \(\d+ of \d+\)$", "", self.titles[key]) if key == AVERAGE else self.titles[key]

    def panel_title(self, key: str) -> str:
        heading = next(heading for heading in self.table.headings if heading.key == key)
        if key == AVERAGE and self.short_title(key) == AVERAGE:
            return f"Average of {len(self.averaged)} tasks"
        return f"{self.short_title(key)} ({heading.detail})"

    def task_title(self, column: Column) -> str:
        return self.titles.get(column.task.title, column.task.title)

    @property
    def task_titles(self) -> dict[str, str]:
        """Return the displayed title of each task that has a column, by its name."""
        names = {column.task.name for column in self.columns}
        return {
            name: self.task_title(column)
            for name, column in leading_columns(self.table.columns).items()
            if name in names
        }

    def shown(self, items: Iterable[_Item]) -> list[_Item]:
        """Keep the runs or scores that this table is made from, in its order and under its names."""
        tasks = {column.task.name for column in self.columns}
        order = {name: i for i, name in enumerate(self.names)}
        kept = sorted(
            (item for item in items if item.recipe in order and item.task in tasks), key=lambda item: order[item.recipe]
        )
        return [
            item if self.names[item.recipe] == item.recipe else replace(item, recipe=self.names[item.recipe])
            for item in kept
        ]

    @cached_property
    def _verdicts(self) -> dict[tuple[str, str], Verdict]:
        return {(verdict.recipe, verdict.key): verdict for verdict in self.verdicts}

    def verdict(self, row: Row, key: str) -> Verdict | None:
        return self._verdicts.get((row.name, key))

    @cached_property
    def shown_verdicts(self) -> list[Verdict]:
        return [verdict for row in self.table.measured for key in self.titles if (verdict := self.verdict(row, key))]

    @property
    def baseline(self) -> str:
        """Return the name of the baseline's row, or of its curve."""
        on_curves = next((verdict.on_curves for verdict in self.verdicts if verdict.on_curves), None)
        if not on_curves:
            return self.verdicts[0].baseline
        setting = on_curves.amount.setting
        axis = f"{CURVE_AXES[setting]}s" if setting in CURVE_AXES else setting
        return f"{on_curves.baseline_curve} at the same {axis}"

    @property
    def primary_key(self) -> str | None:
        """Return the column of the primary comparison, or else the first that has a verdict."""
        verdicts = sorted(self.verdicts_on_scores, key=lambda verdict: not verdict.is_primary)
        return verdicts[0].key if verdicts else None

    @property
    def verdicts_on_scores(self) -> list[Verdict]:
        return [verdict for verdict in self.shown_verdicts if verdict.is_about_a_score]

    def cells(self) -> list[tuple[Row, list[PrintedCell]]]:
        best = {key: self.table.best(key, self.places) for key in self.titles}
        return [(row, [self._cell(row, key, row.name in best[key]) for key in best]) for row in self.table.rows]

    def _cell(self, row: Row, key: str, best: bool) -> PrintedCell:
        score = row.cells.get(key)
        verdict = self.verdict(row, key)
        if score is None:
            return PrintedCell(EMPTY)
        shows_spread = (self.table.protocol.centre == "mean" or key in self._more_places) and score.spread is not None
        return PrintedCell(
            self.number(score.value, key=key),
            self.number(score.spread or 0, key=key) if shows_spread else "",
            mark_symbols(score.marks) + (verdict_symbol(verdict) if verdict else ""),
            best,
        )

    @property
    def caption(self) -> str:
        table = self.table
        cells = [score for row in table.measured for key, score in row.cells.items() if key != AVERAGE]
        trained = [score for score in cells if all(note.mark != "untrained" for note in score.marks)]
        counts = sorted({score.seeds for score in trained or cells})
        seeds = words.pluralise(counts[-1], "seed") if counts else "seeds"
        seeds = f"{counts[0]} to {seeds}" if len(counts) > 1 else seeds
        centre = "Median" if table.protocol.centre == "median" else "Mean ± sample standard deviation"
        reduced = " (reduced)" if any(row.reduced for row in table.rows) else ""
        figures = "One run for each score" if counts == [1] else f"{centre} over {seeds}"
        protocol = f", under the {table.protocol.name} protocol" if self.has_symbols and table.protocol.paper else ""
        return f"{table.name}{reduced}. {figures}{protocol}."

    @property
    def notes(self) -> list[str]:
        return [*self.mark_notes, *self.verdict_notes, *self.general_notes]

    @property
    def notes_in_words(self) -> list[str]:
        """Return the notes for a page, which has no symbols to explain."""
        verdicts = self.verdict_notes
        if any(verdict.difference for verdict in self.verdicts):
            verdicts[0] = (
                f"A verdict is about a typical run: {TYPICAL_RUN}. It counts {self.luck}, "
                f"at 5% with {self.correction}.{self._looks_note}"
            )
        return [*self.mark_sentences.values(), *verdicts, *self.general_notes]

    def _where(self, cells: Sequence[tuple[str, str]], but: str = "") -> list[str]:
        """Name cells briefly, as in "RTE and CoLA of Ours". Empty if they are all cells outside the row `but`."""
        rows_in: dict[str, list[str]] = defaultdict(list)
        for name, key in cells:
            rows_in[key].append(name)
        tasks = self.titles.keys() - {AVERAGE}
        keys_of: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for key, names in rows_in.items():
            is_everyone = len(names) == sum(key in row.cells for row in self.table.measured if row.name != but)
            keys_of[() if is_everyone else tuple(names)].append(key)
        parts = []
        for rows, keys in keys_of.items():
            columns = "" if len(tasks) > 1 and tasks <= set(keys) else words.join_words(map(self.short_title, keys))
            parts.append(" of ".join(filter(None, [columns, words.join_words(rows)])))
        return [part for part in parts if part]

    @cached_property
    def marks_of_every_cell(self) -> set[str]:
        cells = [row.cells[key] for row in self.table.measured for key in self.titles if key in row.cells]
        return set.intersection(*({note.mark for note in cell.marks} for cell in cells)) if cells else set()

    @property
    def mark_notes(self) -> list[str]:
        return [f"{symbol} {sentence}" for symbol, sentence in self.mark_sentences.items()]

    @property
    def mark_sentences(self) -> dict[str, str]:
        """Return one sentence for each symbol that is used, with each of its notes once."""
        cells_of: dict[str, dict[Note, list[tuple[str, str]]]] = {mark: defaultdict(list) for mark in MARKS}
        for key in self.titles:
            for row in self.table.rows:
                for note in row.cells.get(key, CellScore(0)).marks:
                    cells_of[note.mark][note].append((row.name, key))
        sentences = {}
        for mark, (symbol, meaning) in MARKS.items():
            if len(cells_of[mark]) > 1:
                cells_of[mark].pop(Note.of(IN_AVERAGE.format(mark)), None)
            parts = [
                f"{', '.join(self._where(cells)) or 'all'} ({note.text})" for note, cells in cells_of[mark].items()
            ]
            if parts:
                sentences[symbol] = f"{meaning}: {'; '.join(parts)}."
        return sentences

    @property
    def verdict_notes(self) -> list[str]:
        if not self.verdicts:
            return []
        notes = [self._legend()] if any(verdict.difference for verdict in self.verdicts) else []
        but = self.verdicts[0].baseline
        cells = [(v.recipe, v.key) for v in self.verdicts_on_scores if v.over_seeds_only and v.difference]
        if cells:
            where = ", ".join(self._where(cells, but))
            notes.append(
                f"Verdicts{f' for {where}' if where else ''} are over seeds only: without predictions the luck of the "
                "examples is not counted, so they say nothing of new examples."
            )
        if any(verdict.difference and not verdict.is_about_a_score for verdict in self.shown_verdicts):
            symbols = ("↗ ", "↘ ") if self.has_symbols else ("", "")
            notes.append(
                "Geometry is {}higher or {}lower if that is beyond the luck of seeds, at a false discovery rate of 5% "
                "among its own comparisons.".format(*symbols)
            )
        notes += self._bad_run_notes
        for reason in dict.fromkeys(verdict.reason for verdict in self.shown_verdicts if verdict.reason):
            cells = [(verdict.recipe, verdict.key) for verdict in self.shown_verdicts if verdict.reason == reason]
            where = ", ".join(self._where(cells, but))
            notes.append(f"No verdict for {where}: {reason}." if where else f"No verdict: {reason}.")
        return notes

    @cached_property
    def _failures(self) -> dict[tuple[str, str], Failures]:
        """Return the failures of each compared cell that has several runs."""
        return {
            (name, verdict.key): failures
            for verdict in self.shown_verdicts
            for name, failures in zip((verdict.recipe, verdict.baseline), verdict.failures or (), strict=False)
            if failures.runs > 1
        }

    @property
    def _bad_run_notes(self) -> list[str]:
        bad = [cell for cell, failures in self._failures.items() if failures.failed]
        if not bad:
            return []
        alike = group_by(bad, lambda cell: failure_words(self._failures[cell]))
        parts = [f"{', '.join(self._where(cells)) or 'every cell'}: {text}" for text, cells in alike.items()]
        return [
            f"Bad runs in {'; '.join(parts)}. Scores include every run that finished. Verdicts leave out those that "
            "learned nothing, unless half of a recipe's runs or more went wrong."
        ]

    @property
    def failure_bounds(self) -> list[str]:
        """Return the bounds on the rate of bad runs. The most common stands for all the cells that are not named."""
        alike = group_by(self._failures, lambda cell: with_bound(self._failures[cell]))
        if not alike:
            return []
        *odd, usual = sorted(alike, key=lambda text: (len(alike[text]), -self._failures[alike[text][0]].failed))
        parts = [f"{', '.join(self._where(alike[text]))}: {text}" for text in odd]
        parts.append(f"{'elsewhere' if odd else 'each comparison'}: {usual}")
        return [f"Bad runs in {'; '.join(parts)}."]

    def _legend(self) -> str:
        first = self.verdicts[0]
        used = set(map(verdict_symbol, self.shown_verdicts))
        legend = (
            f"▲ better than, ▼ worse than, ∼ not settled against {self.baseline}, for a typical run ({TYPICAL_RUN}), "
            f"counting {self.luck}, at 5% with {self.correction}."
        )
        if used & set(_ONLY_HERE.values()):
            legend += " △ better, ▽ worse on these examples, and not settled for new ones."
        if any(verdict.on_curves for verdict in self.verdicts):
            others = {verdict.baseline for verdict in self.verdicts if not verdict.on_curves}
            if others:
                legend += f" Other rows are compared with {min(others)}."
        if VERDICT_SYMBOLS["less stable"] in used:
            legend += " ⇓ less stable: its runs go wrong clearly more often."
        if first.margin:
            legend += f" ≈ equivalent: shown to differ by less than {first.margin:g}."
        if VERDICT_SYMBOLS["identical"] in used:
            legend += " ≡ identical predictions."
        return legend + self._looks_note

    @property
    def luck(self) -> str:
        """Say what the verdicts count."""
        has_examples = any(verdict.difference and not verdict.over_seeds_only for verdict in self.verdicts)
        return "the luck of seeds and of examples" if has_examples else "the luck of seeds"

    @property
    def _looks_note(self) -> str:
        if any(verdict.look for verdict in self.verdicts):
            return " Seeds were added after results were seen. The test allows for that, on the seeds that both have."
        if any(verdict.difference and verdict.difference.looks for verdict in self.verdicts):
            return " Seeds were added after results were seen. The test allows for that."
        return ""

    @property
    def correction(self) -> str:
        primary = [verdict.key for verdict in self.verdicts if verdict.is_tested and verdict.is_primary]
        others = sum(verdict.is_tested and verdict.is_about_a_score for verdict in self.verdicts) - len(primary)
        if not others:
            return f"Holm's correction for {words.pluralise(len(primary), 'comparison')}"
        if not primary:
            return f"Benjamini and Hochberg's false discovery rate over {words.pluralise(others, 'comparison')}"
        title = self.short_title(primary[0]) if primary[0] in self.titles else primary[0]
        return (
            f"Holm's correction for {words.pluralise(len(primary), 'primary comparison')} on {title}, "
            f"and Benjamini and Hochberg's false discovery rate over the {words.pluralise(others, 'other')}"
        )

    @property
    def recipe_notes(self) -> list[str]:
        sentences = []
        for note in self.table.recipe_notes:
            names = [name for recipe, name in self.names.items() if recipe in note.recipes]
            if names and note.place == "recipe":
                sentences.append(f"{names[0]}, {note.text}.")
            elif names:
                whose = "" if len(names) == len(self.names) else f" for {words.join_words(names)}"
                sentences.append(f"{note.text}{whose}.")
        return sentences

    @property
    def general_notes(self) -> list[str]:
        """Return the notes that belong to no single score."""
        table = self.table
        notes = []
        reduced = [row.name for row in table.measured if row.reduced]
        if reduced:
            whose = "" if len(reduced) == len(table.measured) else f" ({words.join_words(reduced)})"
            notes.append(f"Reduced{whose}: a cut-down protocol, whose scores cannot be compared with published ones.")
        columns = [column for column in table.columns if column.title in self.titles]
        own = [column for column in columns if column.role in ("task", "metric") and not column.task.folds]
        wanting_test = [column for column in own if table.protocol.reports_test(column.task)]
        on_validation = [column for column in wanting_test if not column.is_test]
        for cause, alike in group_by(on_validation, _why_validation).items():
            tasks = dict.fromkeys(map(self.task_title, alike))
            notes.append(f"Validation split, {cause}: {words.join_words(tasks)}.")
        if AVERAGE in self.titles and set(self.averaged) != set(map(self.task_title, columns)):
            notes.append(f"{self.short_title(AVERAGE)} covers {words.join_words(self.averaged)}.")
        lacking = [row.name for row in table.measured if row.cells and AVERAGE not in row.cells]
        if AVERAGE in self.titles and lacking:
            notes.append(
                f"No {self.short_title(AVERAGE)} where one of its tasks is missing: {words.join_words(lacking)}."
            )
        if any(column.lower_is_better for column in columns):
            notes.append("↓ Lower is better.")
        if any(column.geometry for column in columns) and table.protocol.centre == "median":
            notes.append("Geometry has its sample standard deviation over seeds after the ±.")
        for column in (column for column in columns if column.role == "set"):
            if column.drop_between:
                notes.append(f"{self.titles[column.title]} is what a run loses on the edited rows.")
            elif column.averages:
                parts = words.join_words(part.title for part in column.averages)
                notes.append(f"{self.titles[column.title]} is the mean of {parts}.")
            elif merged := column.task.merged_labels:
                renamed = words.join_words(f"{old} as {column.task.spelling(new)}" for old, new in merged.items())
                notes.append(f"{self.titles[column.title]} counts {renamed}.")
        notes += self.recipe_notes
        notes += texts_of((note for column in columns for note in column.task.notes), "data")
        return notes + [f"{row.name} was not measured here. Source: {row.source}." for row in table.rows if row.source]

    @property
    def averaged(self) -> list[str]:
        """Return the titles of the tasks that AVG covers."""
        return [
            self.task_title(columns[0])
            for columns in averaged_columns(self.table.columns, self.table.protocol)[0].values()
        ]
