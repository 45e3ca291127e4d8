"""Join a file of predictions to the rows of a split, by all that the two share.

An id comes first, then a column of row numbers, and each must agree with any texts that the file has. Next come the
texts and the other columns together. The file's order serves only where nothing contradicts it.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable
from evalcore.data.user.columns import TEXTS, is_id
from evalcore.data.user.origins import whole_id
from evalcore.errors import EvalcoreError

ROW_NUMBERS = ("index", "idx", "row")
_MOST_ALTERED_TEXTS = 200
ADD_AN_INDEX = "Add a column `index` with each row's place in the split, from 0."


class RowCountError(EvalcoreError):
    """A file has more or fewer predictions than a split has rows."""


@dataclass(frozen=True)
class ScoredRows:
    """A split, with all that a file of predictions could share with it."""

    rows: pd.DataFrame
    others: pd.DataFrame
    """The columns of the user's file that no model sees."""
    columns: Mapping[str, Any]
    """The names of the user's columns, by role."""


class Join(NamedTuple):
    order: list[int]
    """For each row of the split: its position in the file."""
    by: list[str]
    """The file's columns that decided it. None did if the file was taken in its order."""


class _Shared(NamedTuple):
    column: str
    given: Sequence[Hashable]
    wanted: Sequence[Hashable]


def join(table: RawTable, predictions: str, split: ScoredRows, gold: Sequence[Hashable] | None = None) -> Join:
    """`gold` has the file's true labels, if it has any, as the split holds them."""
    return _Joiner(table, predictions, split, gold).join()


class _Joiner:
    def __init__(self, table: RawTable, predictions: str, split: ScoredRows, gold: Sequence[Hashable] | None) -> None:
        self._table = table
        self._predictions = predictions
        self._split = split
        self._gold = gold
        self._count = len(split.rows)

    def join(self) -> Join:
        table = self._table
        by_id = self._by_id()
        if by_id and self._agrees_with_texts(by_id.order):
            return by_id
        by_number = None if by_id else self._by_row_number()
        if by_number and self._agrees_with_texts(by_number.order):
            return by_number

        # Such a column may only count the file's own rows. The content then decides.
        others = self._other_columns()
        if not (self._texts or any(len(set(one.wanted)) == self._count for one in others)):
            self._require_as_many_rows()
        elif self._gold:  # It tells apart two rows with the same text.
            labels = self._split.rows["label"].tolist()
            others += [_Shared("label", self._gold, labels)] if Counter(self._gold) == Counter(labels) else []
        for normalise in (str.strip, _letters):
            texts = [_with_altered_texts_restored(one, normalise) for one in self._texts]
            order = self._match([*texts, *others])
            if order:
                is_in_order = order == list(range(len(table.places)))
                identifying = [one for one in others if len(set(one.wanted)) == self._count or not is_in_order]
                return Join(order, [one.column for one in (*texts, *identifying)])
        raise self._mismatch(texts)

    def _require_as_many_rows(self) -> None:
        if len(self._table.places) != self._count:
            raise RowCountError(
                f"{self._table.source} has {len(self._table.places):,} predictions, and that split has "
                f"{self._count:,} rows."
            )

    def _cells(self, column: str, as_text: Callable[[Any], str] = values.short_text) -> list[str]:
        return list(map(as_text, self._table.columns[column]))

    def _by_id(self) -> Join | None:
        table = self._table
        others = self._split.others
        unmatched = []
        for name in (name for name in others if is_id(name) and others[name].is_unique):
            wanted = others[name].tolist()
            named = table.find(name)
            # Under another name, only values that cannot be a count show that it is the same id.
            is_telling = not all(map(str.isdecimal, wanted))
            columns = [named] if named else [column for column in table.columns if is_telling or is_id(column)]
            for column in (column for column in columns if column != self._predictions):
                given = self._cells(column, whole_id)
                if not named and not is_telling and set(given) == set(map(str, range(len(given)))):
                    continue
                given = _spelt_like(given, wanted)
                places = {value: place for place, value in enumerate(given)}
                lacking = [value for value in wanted if value not in places]
                if not lacking and sum(map(set(wanted).__contains__, given)) == self._count:
                    return Join([places[value] for value in wanted], [column])
                if named and column.casefold() not in ROW_NUMBERS:
                    unmatched.append(f"has no row with the {name} '{min(lacking)}'" if lacking else f"repeats a {name}")
        if unmatched and not self._texts:
            raise EvalcoreError(f"{table.source} {unmatched[0]}. It needs one prediction for each row of the split.")
        return None

    def _by_row_number(self) -> Join | None:
        table = self._table
        column = next(filter(None, map(table.find, ROW_NUMBERS)), None)
        if not column:
            return None
        numbers = list(map(values.parse_number, self._cells(column)))
        if len(numbers) == self._count and set(numbers) == set(range(self._count)):
            return Join(np.argsort(np.array(numbers, float)).tolist(), [column])
        if self._texts:
            return None
        self._require_as_many_rows()
        raise EvalcoreError(f"{table.source}: '{column}' must have each number from 0 to {self._count - 1} once.")

    @cached_property
    def _texts(self) -> list[_Shared]:
        """Find the file's column for each of the split's texts: by what it holds, and otherwise by its name."""
        table = self._table
        rows = self._split.rows
        shared: list[_Shared] = []
        for role in (role for role in ("text", "text2") if role in rows and rows[role].any()):
            wanted = rows[role].tolist()
            known = Counter(map(_letters, wanted))
            names = [self._split.columns.get(role) or role, role, *(TEXTS if "text2" not in rows else ())]
            named = [column for name in names if name not in self._split.others and (column := table.find(name))]
            named = named or [column for name in names[:1] if (column := table.find(name))]
            taken = (self._predictions, *(one.column for one in shared))
            found = {}
            for column in (column for column in dict.fromkeys([*named, *table.columns]) if column not in taken):
                if column in named or any(_letters(_as_text(cell)) in known for cell in table.columns[column][:500]):
                    found[column] = sum(known[text] for text in set(map(_letters, self._cells(column, _as_text))))
            best = max(found, key=found.__getitem__, default=None)
            if best is None or found[best] < self._count / 2:
                best = next((column for column in named if column not in taken), None)
            if best:
                shared.append(_Shared(best, self._cells(best, _as_text), wanted))
        return shared

    def _agrees_with_texts(self, order: list[int]) -> bool:
        """A tool may have cleaned a text. It may not have given it to another row, or have other texts altogether."""
        for one in self._texts:
            pairs = [(str(one.given[place]), str(wanted)) for place, wanted in zip(order, one.wanted, strict=True)]
            altered = [(given, wanted) for given, wanted in pairs if _letters(given) != _letters(wanted)]
            known = {_letters(wanted) for _, wanted in pairs} - {""} if altered else set()
            if any(_letters(given) in known for given, _ in altered[:2000]):
                return False
            if sum(not _share_words(given, wanted) for given, wanted in altered) > self._count / 2:
                return False
        return True

    def _other_columns(self) -> list[_Shared]:
        """Return the columns that hold the same values in both. A name alone, such as `score`, proves nothing."""
        table = self._table
        shared = []
        for name, wanted in self._split.others.items():
            column = table.find(str(name))
            if column is None or column in (self._predictions, "column 1"):
                continue
            given = _spelt_like(self._cells(column, whole_id if is_id(column) else values.short_text), wanted.tolist())
            if Counter(wanted) <= Counter(given):
                shared.append(_Shared(column, given, wanted.tolist()))
            elif is_id(column) and not self._texts:
                raise EvalcoreError(f"{table.source}: its '{column}' has other values than the split's. {ADD_AN_INDEX}")
        return shared

    def _match(self, shared: list[_Shared]) -> list[int] | None:
        """Match the rows on all these columns at once. Rows that are equal in them are matched in order."""
        table = self._table
        if not shared:
            return list(range(self._count))
        in_file = defaultdict(list)
        for place, key in enumerate(zip(*(one.given for one in shared), strict=True)):
            in_file[key].append(place)
        in_split = defaultdict(list)
        for row, key in enumerate(zip(*(one.wanted for one in shared), strict=True)):
            in_split[key].append(row)
        if any(len(in_file[key]) < len(rows) for key, rows in in_split.items()):
            return None
        order = [0] * self._count
        for key, rows in in_split.items():
            for row, place in zip(rows, in_file[key], strict=False):
                order[row] = place
        if order == list(range(len(table.places))):
            return order

        # The file is in another order, so rows that the columns cannot tell apart must be interchangeable.
        for key, rows in in_split.items():
            places = in_file[key]
            if len({str(table.columns[self._predictions][place]) for place in places}) > 1:
                are_alike = len(self._split.rows.iloc[rows].astype(str).drop_duplicates()) == 1
                if len(places) > len(rows) or not are_alike:
                    names = " and ".join(f"'{one.column}'" for one in shared)
                    raise EvalcoreError(
                        f"{table.where(places[0])}: the file is not in the order of the split, and by {names} this row "
                        f"cannot be told from {table.places[places[1]]}. Keep one prediction for each row. "
                        f"{ADD_AN_INDEX}"
                    )
        return order

    def _mismatch(self, texts: list[_Shared]) -> EvalcoreError:
        table = self._table
        if len(table.places) < self._count:
            self._require_as_many_rows()
        for one, written in zip(texts, self._texts, strict=True):
            lacking = Counter(one.wanted) - Counter(one.given)
            if lacking:
                example = str(written.wanted[one.wanted.index(next(iter(lacking)))])[:60]
                return EvalcoreError(
                    f"{table.source}: its '{one.column}' does not match {lacking.total():,} of the split's "
                    f"{self._count:,} rows, such as '{example}'. Are these the predictions for that split? If they "
                    f"are, and they are in its order, remove the column '{one.column}'."
                )
        return EvalcoreError(
            f"{table.source}: its rows do not match the split's, though each column does. {ADD_AN_INDEX}"
        )


def _as_text(cell: Any) -> str:
    return " ".join(map(values.as_text, cell)) if isinstance(cell, list) else whole_id(cell)


@lru_cache(maxsize=100_000)  # Each seed's file has the same texts.
def _letters(text: str) -> str:
    """Keep what survives another tool's tokenizer."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def _share_words(one: str, other: str) -> bool:
    fewer, more = sorted((set(re.findall(r"\w+", text.casefold())) for text in (one, other)), key=len)
    return len(fewer & more) >= len(fewer) / 2


def _spelt_like(given: list[str], wanted: list[str]) -> list[str]:
    """Undo what a spreadsheet does to a number: 007 becomes 7, and 7 becomes 7.0."""
    if set(wanted) <= set(given):
        return given
    spellings = {values.parse_number(text): text for text in wanted}
    if None in spellings or len(spellings) < len(set(wanted)):
        return given
    return [spellings.get(values.parse_number(text), text) for text in given]


def _with_altered_texts_restored(shared: _Shared, normalise: Callable[[str], str]) -> _Shared:
    """Normalise both sides. Then restore each text that was cut short, or that resembles just one of the split's."""
    given = [normalise(str(text)) for text in shared.given]
    wanted = [normalise(str(text)) for text in shared.wanted]
    missing = set(wanted) - set(given)
    if normalise is _letters and missing and len(given) == len(wanted):
        known = set(wanted)
        altered = [place for place, text in enumerate(given) if text not in known]
        if all(given[place] and _one_starts_other(given[place], wanted[place]) for place in altered):
            given = [own if text not in known else text for text, own in zip(given, wanted, strict=True)]
        elif len(altered) <= min(_MOST_ALTERED_TEXTS, len(given) / 5):
            starts = {text[:300]: text for text in missing}
            for place in altered:
                similar = get_close_matches(given[place][:300], starts, n=2, cutoff=0.8)
                given[place] = starts[similar[0]] if len(similar) == 1 else given[place]
    return _Shared(shared.column, given, wanted)


def _one_starts_other(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)
