"""Read the column of a split by time."""

import numpy as np
import pandas as pd

from evalcore.data.readers.dates import UnclearDatesError, parse_dates
from evalcore.data.readers.tables import RawTable
from evalcore.data.readers.values import as_text, filled_values
from evalcore.data.user.config import AmbiguousDataError, DatasetConfig
from evalcore.errors import EvalcoreError, Message


def read_times(table: RawTable, source: DatasetConfig) -> pd.Series:
    """Return each row's time. A column of numbers, such as years or Unix times, stays one."""
    column = table.require_column(source.time_column or "")
    texts = pd.Series(list(map(as_text, filled_values(table, column))), dtype=str)
    numbers = pd.to_numeric(texts, errors="coerce")
    if not source.time_format and np.isfinite(numbers).all():
        return numbers
    try:
        times = parse_dates(texts, source.time_format)
    except UnclearDatesError as error:
        (index,) = error.args
        raise AmbiguousDataError(
            f"{table.where(index)}: nothing in '{column}' says which number of '{texts[index][:40]}' is the day.",
            Message("Say `{time_format}: '%d/%m/%Y'` or `{time_format}: '%m/%d/%Y'`, with the signs of your dates."),
            "time_format",
        ) from None
    except ValueError as error:
        raise EvalcoreError(Message("{time_format}: {}", error)) from error
    for index in np.flatnonzero(times.isna())[:1]:
        raise EvalcoreError(f"{table.where(index)}: its '{column}' is '{texts[index][:40]}', which is not a date.")
    return times


def is_from(times: pd.Series, written: str) -> np.ndarray:
    """Return a mask of the times that are not before one that is written like them, or with its year first."""
    if times.dtype.kind != "M":
        first = pd.to_numeric(written, errors="coerce")
    else:
        try:
            first = parse_dates(pd.Series([written]))[0]
        except UnclearDatesError:
            first = pd.NaT
    if pd.isna(first):
        form = (
            "a date with its year first, such as 2026-09-01"
            if times.dtype.kind == "M"
            else "a number, as the times are"
        )
        raise EvalcoreError(Message("{scored_from} should be {}, not '{}'.", form, written[:40]))
    return (times >= first).to_numpy()


def written_time(time: float | pd.Timestamp) -> str:
    return as_text(time).removesuffix(" 00:00:00")
