"""What the texts of some rows are like: their length and their words."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from evalcore.data.readers.values import UNSPACED

_NEGATIONS = r"no|not|never|none|nobody|nothing|nowhere|neither|nor|without|cannot|hardly|.*n['’]t"
"""In English."""
_AROUND_A_WORD = r"^[^\pL\pN\pM]+|[^\pL\pN\pM]+$"
_TEXTS = ("text", "text2")


class TextFeatures:
    def __init__(self, rows: pd.DataFrame, training_rows: pd.DataFrame, are_the_same_rows: bool = False) -> None:
        """Under cross-validation the two `are_the_same_rows`. A word is then unseen if no other row has it."""
        sides = [rows[name] for name in _TEXTS if name in rows]
        trained = [training_rows[name] for name in _TEXTS if name in training_rows]
        self._words, counts = _word_counts([*sides, *trained])
        of_sides = counts[: len(sides)]
        self._has_word = sparse.csc_array(sum(of_sides[1:], of_sides[0]) > 0)

        self.lengths = np.sum([side.sum(axis=1) for side in of_sides], axis=0)
        """[rows] words."""
        self.overlaps = _overlaps(*of_sides) if len(sides) == 2 else None
        """For pairs: the share of the shorter text's words that the other one has too."""
        is_negation = self._words.str.fullmatch(_NEGATIONS)
        self.properties = {"a negation": self._has_word @ is_negation.astype(int) > 0}
        """A [rows] mask for each thing that a text may have."""
        if trained:
            of_training = counts[len(sides) :]
            rows_with_word = (sum(of_training[1:], of_training[0]) > 0).sum(axis=0)
            is_unseen = rows_with_word <= are_the_same_rows
            self.properties["an unseen word"] = self._has_word @ is_unseen.astype(int) > 0

    def commonest(self, limit: int, min_rows: int) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the words that are in the most rows, each with the positions of those rows."""
        counts = np.diff(self._has_word.indptr)
        for word in np.argsort(-counts, kind="stable")[: min(limit, (counts >= min_rows).sum())]:
            yield self._words[word], self._rows_of(word)

    def rows_with(self, word: str) -> np.ndarray:
        return self._rows_of(self._words.get_loc(word.lower())) if word.lower() in self._words else np.zeros(0, int)

    def _rows_of(self, word: int) -> np.ndarray:
        return np.sort(self._has_word.indices[self._has_word.indptr[word] : self._has_word.indptr[word + 1]])


def _word_counts(columns: list[pd.Series]) -> tuple[pd.Index, list[sparse.csr_array]]:
    """Return all words in lower case and in order, and for each column how often each text has each: [texts, words]."""
    texts = [
        text if text.isascii() else UNSPACED.sub(r" \g<0> ", text) for column in columns for text in column.tolist()
    ]
    pieces = compute.utf8_split_whitespace(compute.utf8_lower(pa.array(texts, pa.large_string())))

    # Punctuation is taken off each distinct piece, which is much less work than off every text.
    encoded = pieces.flatten().dictionary_encode()
    stripped = compute.replace_substring_regex(encoded.dictionary, _AROUND_A_WORD, "").to_pandas()
    numbers, words = pd.factorize(stripped.where(stripped != ""), sort=True)
    of_piece = numbers[encoded.indices.to_numpy()]
    is_word = of_piece >= 0
    places = (compute.list_parent_indices(pieces).to_numpy()[is_word], of_piece[is_word])
    counts = sparse.csr_array((np.ones(is_word.sum(), np.int32), places), (len(texts), len(words)))
    ends = np.cumsum([len(column) for column in columns])
    return words, [counts[end - len(column) : end] for column, end in zip(columns, ends, strict=True)]


def _overlaps(first: sparse.csr_array, second: sparse.csr_array) -> np.ndarray:
    shared = (first > 0).multiply(second > 0).sum(axis=1)
    fewest = np.minimum((first > 0).sum(axis=1), (second > 0).sum(axis=1))
    return np.round(shared / fewest.clip(min=1), 2)
