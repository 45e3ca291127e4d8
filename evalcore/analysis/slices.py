"""The slices of some scored rows: by the user's columns, by class, and by what their texts are like."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from evalcore.analysis.text_features import TextFeatures
from evalcore.data.readers.dates import UnclearDatesError, parse_dates
from evalcore.errors import EvalcoreError, suggest_name

MIN_ROWS = 30
"""A smaller slice is never searched."""
_MOST_WORDS = 2000
_MOST_PERIODS = 24
_PERIODS = {"D": "%Y-%m-%d", "W": "the week to %Y-%m-%d", "M": "%Y-%m", "Q": "%Y Q%q", "Y": "%Y"}
_SAMPLE = 50
"""If a column's first values are no dates, the rest is not read."""
_COMPARISONS = {"≥": operator.ge, "≤": operator.le, ">": operator.gt, "<": operator.lt}

_Named = Iterator[tuple[str, np.ndarray]]
"""Each slice's name, and the positions of its rows."""


@dataclass(frozen=True)
class Candidates:
    names: list[str]
    members: sparse.csr_array
    """[slices, rows], with a 1 for each row of a slice."""
    features: np.ndarray
    """For each slice: the number of the column or property that it comes from."""
    is_word: np.ndarray


class Slices:
    def __init__(self, columns: pd.DataFrame, classes: pd.Series, texts: TextFeatures) -> None:
        """All are in the order of the scored rows.

        Args:
            columns: The other columns of the user's file, as text.
            classes: Each row's label if that is a number. Otherwise its classes, with the row's position as the index.
            texts: What the rows' texts are like.
        """
        self._count = len(columns)
        self._texts = texts
        columns = columns.reset_index(drop=True)
        has_classes = not pd.api.types.is_float_dtype(classes)
        own: dict[str, pd.Series] = {"class" if has_classes else "label": classes, "length": pd.Series(texts.lengths)}
        if texts.overlaps is not None:
            own["overlap"] = pd.Series(texts.overlaps)
        own = {f"text {name}" if name in columns else name: values for name, values in own.items()}
        is_ordered = {name: pd.api.types.is_numeric_dtype(values) for name, values in own.items()}

        self._categories = {name: values.replace("", "(empty)") for name, values in columns.items()}
        self._categories |= {name: values for name, values in own.items() if not is_ordered[name]}
        self._ordered = {name: found for name, values in columns.items() if (found := _as_ordered(values)) is not None}
        self._ordered |= {name: values for name, values in own.items() if is_ordered[name]}

    def _by_feature(self, min_rows: int) -> Iterator[_Named]:
        for name, values in self._categories.items():
            if name not in self._ordered or values.nunique() <= _MOST_PERIODS:
                yield _by_value(name, values, min_rows)
        for name, values in self._ordered.items():
            yield _by_period(name, values) if values.dtype.kind == "M" else _by_range(name, values)
        for what, has_it in self._texts.properties.items():
            yield iter(
                [(f"texts with {what}", np.flatnonzero(has_it)), (f"texts without {what}", np.flatnonzero(~has_it))]
            )

    @cached_property
    def candidates(self) -> Candidates:
        """Return the slices to search. Of several that have the same rows, the first stays."""
        of_words = [iter([(_word_slice(word), rows)]) for word, rows in self._texts.commonest(_MOST_WORDS, MIN_ROWS)]
        features = [*self._by_feature(MIN_ROWS), *of_words]
        kept: dict[bytes, tuple[str, np.ndarray, int]] = {}
        for number, slices in enumerate(features):
            for name, rows in slices:
                if MIN_ROWS <= len(rows) <= self._count - MIN_ROWS:
                    rows = rows.astype(np.int32)
                    kept.setdefault(rows.tobytes(), (name, rows, number))
        positions = [rows for _, rows, _ in kept.values()]
        ends = np.cumsum([0, *map(len, positions)])
        indices = np.concatenate([np.zeros(0, np.int32), *positions])
        members = sparse.csr_array((np.ones(len(indices)), indices, ends), (len(kept), self._count))
        numbers = np.array([number for *_, number in kept.values()], int)
        return Candidates(
            [name for name, *_ in kept.values()], members, numbers, numbers >= len(features) - len(of_words)
        )

    def named(self, name: str) -> np.ndarray:
        """Return a [rows] mask of a slice, given as the search names it, or by any value or limit of a column."""
        rows = self._rows_of(name)
        if rows is not None:
            return np.isin(np.arange(self._count), rows)
        for found in re.finditer(" and ", name):
            with suppress(EvalcoreError):
                return self.named(name[: found.start()]) & self.named(name[found.end() :])
        raise EvalcoreError(f"There is no slice '{name}'. {suggest_name(name, self.candidates.names)}")

    @cached_property
    def _by_spelling(self) -> Mapping[str, np.ndarray]:
        return {_spelling(name): rows for slices in self._by_feature(1) for name, rows in slices}

    def _rows_of(self, name: str) -> np.ndarray | None:
        spelling = _spelling(name)
        if spelling in self._by_spelling:
            return self._by_spelling[spelling]
        word = re.fullmatch(r'textswith"(.+)"', spelling)
        if word:
            return self._texts.rows_with(word[1])
        for feature, values in self._ordered.items():
            limit = re.fullmatch(rf"{re.escape(_spelling(feature))}([≥≤<>=])(.+)", spelling)
            if limit:
                with suppress(ValueError):
                    value = pd.Timestamp(limit[2]) if values.dtype.kind == "M" else float(limit[2])
                    # A limit that is a day includes all of that day.
                    values = values.dt.normalize() if values.dtype.kind == "M" else values
                    return np.flatnonzero(_COMPARISONS.get(limit[1], operator.eq)(values, value))
        return None


def _word_slice(word: str) -> str:
    return f'texts with "{word}"'


def _spelling(name: str) -> str:
    return "".join(name.split()).replace(">=", "≥").replace("<=", "≤").replace("==", "=")


def _as_ordered(values: pd.Series) -> pd.Series | None:
    """Return a column as numbers or as times, if each of its filled cells is one."""
    filled = values[values != ""]
    if filled.empty or not filled.str.contains("[0-9]").all():
        return None
    numbers = pd.to_numeric(filled, errors="coerce")
    if np.isfinite(numbers).all():
        return numbers.reindex(values.index)
    with suppress(UnclearDatesError):  # Later rows may show which number is the day.
        if parse_dates(filled[:_SAMPLE]).isna().any():
            return None
    with suppress(UnclearDatesError):
        times = parse_dates(filled)
        return times.reindex(values.index) if times.notna().all() else None
    return None


def _by_value(name: str, values: pd.Series, min_rows: int) -> _Named:
    counts = values.value_counts()
    common = values[values.isin(counts.index[counts >= min_rows])]
    for value, places in common.groupby(common).indices.items():
        yield f"{name} = {value}", common.index.to_numpy()[places]


def _by_range(name: str, values: pd.Series) -> _Named:
    limits = np.unique(values.dropna().quantile(np.arange(1, 10) / 10, interpolation="lower"))
    yield from _between(name, values, list(limits), lambda value: f"{value:.10g}")


def _by_period(name: str, times: pd.Series) -> _Named:
    """Take the shortest period of which there are not too many."""
    for length, pattern in _PERIODS.items():
        periods = times.dt.to_period(length)
        if periods.nunique() <= _MOST_PERIODS or length == "Y":
            yield from _between(
                name, periods, sorted(periods.dropna().unique()), operator.methodcaller("strftime", pattern)
            )
            return


def _between(name: str, values: pd.Series, limits: Sequence[Any], written: Callable[[Any], str]) -> _Named:
    """Yield the rows between each two limits, and those on either side of each. Names have the rows' own values."""
    for low, high in pairwise([None, *limits, None]):
        is_inside = values.notna()
        if low is not None:
            is_inside &= values > low
        if high is not None:
            is_inside &= values <= high
        if is_inside.any():
            first, last = (written(end) for end in (values[is_inside].min(), values[is_inside].max()))
            if first == last:
                yield f"{name} = {first}", np.flatnonzero(is_inside)
            elif low is not None and high is not None:
                yield f"{name} from {first} to {last}", np.flatnonzero(is_inside)
    for limit in limits:
        is_above = values > limit
        if is_above.any():
            yield f"{name} ≤ {written(limit)}", np.flatnonzero(values <= limit)
            yield f"{name} ≥ {written(values[is_above].min())}", np.flatnonzero(is_above)
