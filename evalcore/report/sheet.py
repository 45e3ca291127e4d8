"""A table as it is printed: text for every cell, a caption and footnotes. Each format lays out this one thing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from evalcore.analysis.columns import AVERAGE, averaged
from evalcore.analysis.marks import KINDS, symbols
from evalcore.analysis.table import Figure, Row, Table
from evalcore.analysis.verdicts import Verdict
from evalcore.report import words

VERDICT_SYMBOLS = {"better": "▲", "worse": "▼", "not settled": "∼"}
EMPTY = "–"


@dataclass(frozen=True)
class Cell:
    value: str
    spread: str = ""
    symbols: str = ""
    best: bool = False


@dataclass(frozen=True)
class Sheet:
    table: Table
    decimals: int = 1
    verdicts: Sequence[Verdict] = ()

    def verdict(self, row: Row, key: str) -> Verdict | None:
        return next((v for v in self.verdicts if v.recipe == row.name and v.key == key), None)

    @property
    def shown_verdicts(self) -> list[Verdict]:
        """`verdicts` also has those of rows and columns that are left out, because Holm's correction counted them."""
        rows, keys = {row.name for row in self.table.rows}, {heading.key for heading in self.table.headings}
        return [verdict for verdict in self.verdicts if verdict.recipe in rows and verdict.key in keys]

    def cells(self) -> list[tuple[Row, list[Cell]]]:
        best = {heading.key: self.table.best(heading.key, self.decimals) for heading in self.table.headings}
        outcomes = {(verdict.recipe, verdict.key): verdict.outcome for verdict in self.verdicts}
        return [
            (row, [self._cell(row.figures.get(k), row.name in best[k], outcomes.get((row.name, k), "")) for k in best])
            for row in self.table.rows
        ]

    def _cell(self, figure: Figure | None, best: bool, outcome: str) -> Cell:
        if figure is None:
            return Cell(EMPTY)
        shows_spread = self.table.protocol.centre == "mean" and figure.spread is not None
        return Cell(
            words.number(figure.value, self.decimals),
            words.number(figure.spread or 0, self.decimals) if shows_spread else "",
            symbols(figure.marks) + VERDICT_SYMBOLS.get(outcome, ""),
            best,
        )

    @property
    def caption(self) -> str:
        table = self.table
        cells = [figure for row in table.measured for key, figure in row.figures.items() if key != AVERAGE]
        trained = [figure for figure in cells if all(mark.kind != "untrained" for mark in figure.marks)]
        counts = sorted({figure.seeds for figure in trained or cells})
        seeds = words.count(counts[-1], "seed") if counts else "seeds"
        seeds = f"{counts[0]} to {seeds}" if len(counts) > 1 else seeds
        centre = "Median" if table.protocol.centre == "median" else "Mean ± sample standard deviation"
        reduced = " (reduced)" if any(row.reduced for row in table.rows) else ""
        figures = "One run for each figure" if counts == [1] else f"{centre} over {seeds}"
        return f"{table.name}{reduced}. {figures}, under the {table.protocol.name} protocol."

    @property
    def notes(self) -> list[str]:
        return [*self.mark_notes, *self.verdict_notes, *self.general_notes]

    @property
    def mark_notes(self) -> list[str]:
        table, notes = self.table, []
        for kind, (symbol, meaning) in KINDS.items():
            places: dict[tuple[str, str], list[str]] = defaultdict(list)
            for heading in table.headings:
                for row in table.rows:
                    for mark in row.figures.get(heading.key, Figure(0)).marks:
                        if mark.kind == kind:
                            places[heading.key, mark.detail].append(row.name)
            parts, titles = [], {heading.key: heading.title for heading in table.headings}
            for (key, detail), names in places.items():
                everyone = len(names) == sum(key in row.figures for row in table.measured)
                if detail != "see its tasks" or all(other == AVERAGE for other, _ in places):
                    whose = "" if everyone else f" of {words.listed(names)}"
                    parts.append(f"{key if key == AVERAGE else titles[key]}{whose} ({detail})")
            if parts:
                notes.append(f"{symbol} {meaning}: {'; '.join(parts)}.")
        return notes

    @property
    def verdict_notes(self) -> list[str]:
        if not self.verdicts:
            return []
        judged = sum(verdict.difference is not None for verdict in self.verdicts)
        notes = [
            f"▲ better than, ▼ worse than, ∼ not settled against {self.verdicts[0].baseline}, counting the luck of "
            f"seeds and of examples, at 5% with Holm's correction for {words.count(judged, 'comparison')}."
            + (" Cells show medians; verdicts test means." if self.table.protocol.centre == "median" else "")
        ] * bool(judged)
        for reason in dict.fromkeys(verdict.reason for verdict in self.shown_verdicts if verdict.reason):
            places = (
                f"{verdict.key} of {verdict.recipe}" for verdict in self.shown_verdicts if verdict.reason == reason
            )
            notes.append(f"No verdict for {words.listed(places, 6)}: {reason}.")
        return notes

    @property
    def general_notes(self) -> list[str]:
        """The notes that belong to no one figure."""
        table, notes = self.table, []
        if reduced := [row.name for row in table.measured if row.reduced]:
            whose = "" if len(reduced) == len(table.measured) else f" ({words.listed(reduced)})"
            notes.append(f"Reduced{whose}: a cut-down protocol, whose figures do not compare with published ones.")
        shown = {heading.key for heading in table.headings}
        columns = [column for column in table.columns if column.title in shown]
        on_validation = dict.fromkeys(column.task.title for column in columns if not column.is_test)
        if table.protocol.prefers_test and on_validation:
            notes.append(f"Validation split, for want of public test labels: {words.listed(on_validation)}.")
        covered = [own[0].task.title for own in averaged(table.columns, table.protocol)[0].values()]
        if AVERAGE in shown and set(covered) != {column.task.title for column in columns}:
            notes.append(f"AVG covers {words.listed(covered)}.")
        notes += table.remarks
        notes += dict.fromkeys(column.task.caveat for column in columns if column.task.caveat)
        return notes + [f"{row.name} was not measured here. Source: {row.source}." for row in table.rows if row.source]
