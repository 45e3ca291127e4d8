"""Read dates as people write them."""

import re

import numpy as np
import pandas as pd

_YEAR_LAST = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?!\d),?(.*)")
_HAS_YEAR = r"(?<!\d)(?:1[89]|2\d)\d\d"


class UnclearDatesError(ValueError):
    """Nothing in the dates says which number is the day. Its argument is the position of an example."""


def parse_dates(texts: pd.Series, date_format: str | None = None) -> pd.Series:
    """Return the times in UTC, with NaT for a text that is no date. One without a time zone is taken as it stands."""
    places, distinct = pd.factorize(texts.str.strip())
    written = pd.Series(distinct, dtype=object)
    if not date_format:
        written = _with_year_first(written, places)
        written = written.where(written.str.contains(_HAS_YEAR))  # Otherwise "May" would be a day of this year.
    times = pd.to_datetime(written, format=date_format or "mixed", errors="coerce", utc=True).dt.tz_localize(None)
    return times.iloc[places].set_axis(texts.index)


def _with_year_first(texts: pd.Series, places: np.ndarray) -> pd.Series:
    """Rewrite dates such as 3/4/2026. The whole column decides which is the day, where pandas would guess for each."""
    matches = {index: match for index, text in enumerate(texts) if (match := _YEAR_LAST.fullmatch(text))}
    is_day_first = any(int(match[1]) > 12 or match[2] == "." for match in matches.values())
    is_month_first = any(int(match[3]) > 12 for match in matches.values())
    texts = texts.copy()
    for index, match in matches.items():
        first, sign, second, year, time = match.groups()
        may_start_with_year = sign == "-" and len(year) == 2
        if may_start_with_year or (is_day_first == is_month_first and int(first) != int(second)):
            raise UnclearDatesError(int(np.argmax(places == index)))
        day, month = (first, second) if is_day_first else (second, first)
        century = "" if len(year) == 4 else "19" if int(year) > 68 else "20"
        texts[index] = f"{century}{year}-{month:0>2}-{day:0>2}{time}"
    return texts
