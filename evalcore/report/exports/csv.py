"""The table as plain numbers, with its marks in separate columns."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any

import pandas as pd
import pyarrow as pa

from evalcore.config.protocol import AVERAGE
from evalcore.report import escape
from evalcore.report.sheet import Sheet

_NEEDS_QUOTES = re.compile('[",\r\n]')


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


def frame_csv(frame: pd.DataFrame, float_format: Callable[[float], str] | None = None) -> str:
    """Write any frame as CSV, with text escaped for spreadsheets."""
    return next(frames_csv([frame], float_format))


def frames_csv(frames: Iterable[pd.DataFrame], float_format: Callable[[float], str] | None = None) -> Iterator[str]:
    """Yield frames with the same columns as the pieces of one file.

    Python's writer does not quote a carriage return. It would also scan each example's text again for every run.
    """
    text_field = cache(lambda text: _quoted(escape.spreadsheet(text)))

    def fields(column: pd.Series) -> Iterable[str]:
        if column.dtype == "float32" and not float_format:  # As Python floats, these would get nine more digits.
            return pa.array(column).cast("string").fill_null("").to_numpy(zero_copy_only=False).tolist()
        if float_format and pd.api.types.is_float_dtype(column):
            return ["" if pd.isna(value) else _quoted(float_format(value)) for value in column]
        values = column.astype(object).where(column.notna(), "").tolist()
        if pd.api.types.is_numeric_dtype(column):
            return map(str, values)
        return [text_field(value) if isinstance(value, str) else _quoted(str(value)) for value in values]

    for index, frame in enumerate(frames):
        header = [] if index else [map(text_field, map(str, frame.columns))]
        rows = zip(*(fields(column) for _, column in frame.items()), strict=True)
        yield "\n".join([*map(",".join, chain(header, rows)), ""])


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def rounded_csv(frame: pd.DataFrame, sheet: Sheet, unrounded: Iterable[str]) -> str:
    """Write a frame with its scores at the sheet's decimals. The `unrounded` columns are not scores."""
    kept = frame.astype(dict.fromkeys(unrounded, object))
    return frame_csv(kept, None if sheet.decimals is None else sheet.number)


def to_csv(sheet: Sheet) -> str:
    frame = to_frame(sheet)
    of_geometry = tuple(sheet.titles[one.title] for one in sheet.columns if one.geometry and one.title in sheet.titles)
    not_scores = (" win chance", " failure bound %", " confidence %")
    return rounded_csv(
        frame, sheet, (name for name in frame if name.endswith(not_scores) or name.startswith(of_geometry))
    )
