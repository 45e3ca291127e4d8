"""The table as plain numbers, with its marks in separate columns."""

import csv
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from evalcore.config.protocol import AVERAGE
from evalcore.report import escape
from evalcore.report.sheet import Sheet


def to_frame(sheet: Sheet) -> pd.DataFrame:
    """Return one unrounded row per recipe. Each score is followed by its `sd`, `seeds`, verdict and `notes`, if any."""
    table = sheet.table
    columns: dict[str, list[Any]] = {"recipe": [row.name for row in table.rows]}
    for heading in table.headings:
        figures = [row.cells.get(heading.key) for row in table.rows]
        verdicts = [sheet.verdict(row, heading.key) for row in table.rows]
        intervals = [v.interval if v and v.interval else (None, None) for v in verdicts]
        beside: dict[str, list[Any]] = {
            "sd": [score and score.spread for score in figures],
            "seeds": [score.seeds if score and score.seeds and heading.key != AVERAGE else None for score in figures],
            "gap": [verdict and verdict.gap for verdict in verdicts],
            "gap low": [low for low, _ in intervals],
            "gap high": [high for _, high in intervals],
            "confidence %": [verdict and verdict.confidence for verdict in verdicts],
            "verdict": [v and ": ".join(filter(None, (v.outcome, v.reason))) for v in verdicts],
            "on these examples": [verdict and verdict.on_these_examples for verdict in verdicts],
            "test": [verdict and verdict.test for verdict in verdicts],
            "typical gap": [verdict and verdict.typical_gap for verdict in verdicts],
            "win chance": [verdict and verdict.win_chance for verdict in verdicts],
            "failed runs": [v and v.failures and v.failures[0].failed for v in verdicts],
            "failure bound %": [v and v.failures and 100 * v.failures[0].bound for v in verdicts],
            "notes": [("; ".join(map(str, score.marks)) or None) if score else None for score in figures],
        }
        columns[heading.title] = [score and score.value for score in figures]
        columns |= {
            f"{heading.title} {name}": values for name, values in beside.items() if any(v is not None for v in values)
        }
    metrics = "; ".join(f"{heading.title}: {heading.detail}" for heading in table.headings)
    about = [sheet.caption, f"{metrics}.", *sheet.verdict_notes, *sheet.general_notes]
    columns["source"] = [f"published: {row.source}" if row.source else "measured" for row in table.rows]
    columns["about"] = [" ".join(about)] * len(table.rows)
    frame = pd.DataFrame(columns)
    return frame.astype({name: "Int64" for name in frame if name.endswith((" seeds", " failed runs"))})


def frame_csv(frame: pd.DataFrame, float_format: Callable[[float], str] | None = None, header: bool = True) -> str:
    """Write any frame as CSV, with text escaped for spreadsheets."""

    def safe(value: Any) -> Any:
        return escape.spreadsheet(value) if isinstance(value, str) else value

    texts = {
        name: frame[name].map(safe).astype(object) for name in frame if not pd.api.types.is_numeric_dtype(frame[name])
    }
    # Python's writer quotes only the line ending that it writes itself. A reader also ends a line at a carriage return.
    has_return = any("\r" in str(value) for column in (frame.columns, *texts.values()) for value in column)
    quoting = csv.QUOTE_ALL if has_return else csv.QUOTE_MINIMAL
    escaped = frame.assign(**texts).rename(columns=safe)
    return escaped.to_csv(index=False, header=header, float_format=float_format, lineterminator="\n", quoting=quoting)


def rounded_csv(frame: pd.DataFrame, sheet: Sheet, unrounded: Iterable[str]) -> str:
    """Write a frame with its scores at the sheet's decimals. The `unrounded` columns are not scores."""
    kept = frame.astype(dict.fromkeys(unrounded, object))
    return frame_csv(kept, None if sheet.decimals is None else sheet.number)


def to_csv(sheet: Sheet) -> str:
    frame = to_frame(sheet)
    return rounded_csv(
        frame, sheet, (name for name in frame if name.endswith((" win chance", " failure bound %", " confidence %")))
    )
