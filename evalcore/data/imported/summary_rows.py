"""Tell the rows that sum up a table of scores from its runs. A run may have "max" or "error" in its name."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable
from evalcore.errors import EvalcoreError

_Statistics = tuple[Callable[[np.ndarray], Any], ...]
_DEVIATIONS: _Statistics = (np.std, lambda scores: np.std(scores, ddof=1))
_ERRORS: _Statistics = (lambda scores: np.std(scores, ddof=1) / len(scores) ** 0.5,)
_STATISTICS: dict[str, _Statistics] = {
    **dict.fromkeys(("mean", "average", "avg", "overall"), (np.mean,)),
    "median": (np.median,),
    **dict.fromkeys(("min", "minimum"), (np.min,)),
    **dict.fromkeys(("max", "maximum"), (np.max,)),
    **dict.fromkeys(("total", "sum"), (np.sum,)),
    "count": (len,),
    "range": (np.ptp,),
    **dict.fromkeys(("std", "sd", "stdev", "stddev", "deviation"), _DEVIATIONS),
    **dict.fromkeys(("error", "stderr", "se", "sem"), _ERRORS),
    **dict.fromkeys(("variance", "var"), (np.var, lambda scores: np.var(scores, ddof=1))),
}


def summary_rows(
    table: RawTable, labels: Sequence[tuple[str, ...]], has_seeds: bool, are_recipes: bool
) -> dict[int, str]:
    """Return the name of each summary row, by its position.

    `labels` has each row's seed, if the table `has_seeds`, and its name. With `are_recipes`, the names are recipes'.
    """
    summaries: dict[int, str] = {}
    doubtful: dict[int, str] = {}
    for index, row in enumerate(labels):
        has_own_seed = has_seeds and bool(re.search(r"\d", re.sub(r"\(.*|\bof\b.*", "", row[0])))
        for label in row:
            words = _words(label)
            if not _STATISTICS.keys() & words:
                continue
            if set(words) <= {*_STATISTICS, "standard", "dev"}:
                summaries[index] = label
            elif not (are_recipes or has_own_seed or any(map(str.isdecimal, "".join(words)))):
                (summaries if has_seeds else doubtful)[index] = label

    # Without seeds, only its numbers show whether `BERT max` sums up the runs or is one of them.
    runs = [index for index in range(len(labels)) if index not in summaries and index not in doubtful]
    for index, label in doubtful.items():
        words = _words(label)
        if any(_sums_up(table, index, runs, _STATISTICS[word]) for word in words if word in _STATISTICS):
            summaries[index] = label
        elif words[-1] in _STATISTICS:
            raise EvalcoreError(
                f"{table.where(index)}: '{label}' may be a run, or may sum up others. Remove the row, or add a column "
                "`seed` that is filled in for each run."
            )
    return dict(sorted(summaries.items()))


def _words(label: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"\(.*|\b(?:of|over|across)\b.*", "", label.casefold()))


def _sums_up(table: RawTable, index: int, runs: list[int], statistics: _Statistics) -> bool:
    """Return whether each number of a row is one of these statistics of the runs, as far as it was rounded."""
    fits = []
    for cells in table.columns.values():
        own, *of_runs = (values.parse_number(values.short_text(cells[row]).rstrip("% ")) for row in (index, *runs))
        scores = np.array([score for score in of_runs if score is not None], float)
        if own is not None and len(scores) > 1:
            rounding = 0.51 * 10.0 ** int(own.as_tuple().exponent) + 1e-9
            fits.append(any(abs(statistic(scores) - float(own)) <= rounding for statistic in statistics))
    return bool(fits) and all(fits)
