"""Find the training rows that copy a scored row, or nearly copy it.

Two texts are copies if they differ only in case, spacing or Unicode form. For near copies, each text is the set of its
runs of three words. What several scored texts share is a template or a stock phrase, and says nothing about copying.
So two texts are near copies if the runs that only they share are at least as many as the runs in which they differ.
Texts that all replace the same word of a scored text fill a template too. A row is a copy only if each of its texts
is one, so two rows with the same premise are not.

A run that counts is in at most two scored texts. That keeps the time linear in the rows, and nothing is left to chance.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import regex
from scipy import sparse

from evalcore.data.kind import Kind
from evalcore.data.readers.values import UNSPACED

_SPACING = regex.compile(r"[\s\u00ad\u200b-\u200f\u2060\ufeff]+")
_WORD = regex.compile(r"\w+(?:[^\w\s]\w+)*|\p{S}")
_INPUTS = ("text", "text2", "options")
_MOST_SCORED_TEXTS = 2
"""A run of words that is in more scored texts than this is part of a template."""
_TEMPLATE_SHARE = 0.05
"""So is one in this share of all texts, and in more than three. That matters if only a few rows are scored."""
_FEWEST_FILLINGS = 2
"""It takes this many near texts to show that a word of a scored text is a slot."""
_SHARED_PER_DIFFERENCE = {"single": 1, "pair": 2}
"""Data sets of pairs often change one word of a text on purpose, so a pair must be closer to count."""


@dataclass(frozen=True)
class Copies:
    original: np.ndarray
    """For each training row: the position of a scored row that it copies or nearly copies, or -1."""
    is_exact: np.ndarray
    """For each training row."""
    is_copied: np.ndarray
    """For each scored row: whether a training row copies or nearly copies it."""

    @property
    def is_copy(self) -> np.ndarray:
        return self.original >= 0


def exact_key(text: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", text).casefold())


def find_copies(train: pd.DataFrame, scored: pd.DataFrame, kind: Kind, near: bool = True) -> Copies:
    """Compare the inputs of two sets of rows. Rows with other columns, such as pairs and single texts, never match."""
    columns = [name for name in _INPUTS if name in scored]
    if columns != [name for name in _INPUTS if name in train] or train.empty or scored.empty:
        return Copies(np.full(len(train), -1), np.zeros(len(train), bool), np.zeros(len(scored), bool))

    # 1. Number the texts. Exact copies get the same number.
    written = [text for rows in (train, scored) for name in columns for text in _texts(rows, name)]
    spellings, distinct = pd.factorize(np.array(written, object))
    numbers = pd.factorize(np.array(list(map(exact_key, distinct)), object))[0]
    texts = distinct[np.unique(numbers, return_index=True)[1]]
    of_train, of_scored = np.split(numbers[spellings], [len(train) * len(columns)])
    train_inputs = pd.DataFrame(of_train.reshape(len(columns), -1).T, columns=columns)
    scored_inputs = pd.DataFrame(of_scored.reshape(len(columns), -1).T, columns=columns)
    if kind.task.symmetric:
        scored_inputs = pd.concat([scored_inputs, scored_inputs.rename(columns={"text": "text2", "text2": "text"})])

    # 2. Link each training text to itself, and to the scored texts that it nearly copies.
    in_scored = np.unique(of_scored)
    links = pd.DataFrame({"own": in_scored, "other": in_scored, "is_near": False})
    if near:
        margin = _SHARED_PER_DIFFERENCE["pair" if columns[1:] else "single"]
        links = pd.concat([links, _near_texts(texts, np.unique(of_train), in_scored, margin)])

    # 3. Replace each text of a training row by those that it links to, and look for the result among the scored rows.
    candidates = train_inputs.assign(row=np.arange(len(train)), is_exact=True)
    for name in columns:
        linked = candidates.merge(links, left_on=name, right_on="own")
        changes = {name: linked["other"], "is_exact": linked["is_exact"] & ~linked["is_near"]}
        candidates = linked.assign(**changes)[candidates.columns]
    scored_inputs = scored_inputs.assign(original=scored_inputs.index)
    matches = candidates.merge(scored_inputs.drop_duplicates(columns), on=columns)

    best = matches.sort_values("is_exact", ascending=False, kind="stable").drop_duplicates("row")
    original = np.full(len(train), -1)
    original[best["row"]] = best["original"]
    copied = scored_inputs.merge(matches[columns].drop_duplicates(), on=columns)["original"]
    is_exact = np.isin(np.arange(len(train)), best["row"][best["is_exact"]])
    return Copies(original, is_exact, np.isin(np.arange(len(scored)), copied))


def _texts(rows: pd.DataFrame, name: str) -> list[str]:
    return list(map(" \0 ".join, rows[name])) if name == "options" else rows[name].tolist()


def _words(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).casefold()
    return _WORD.findall(text if text.isascii() else UNSPACED.sub(r" \g<0> ", text))


def _runs_of_words(text: str) -> set[str]:
    words = ["^", *_words(text), "$"]
    return set(map(" ".join, zip(words, words[1:], words[2:], strict=False)))


def _near_texts(texts: np.ndarray, in_train: np.ndarray, in_scored: np.ndarray, margin: float) -> pd.DataFrame:
    """Return the numbers of each training text (`own`) and scored text (`other`) that are near copies."""

    def runs_of(numbers: Iterable[int]) -> Iterator[set[str]]:
        for number in numbers:
            runs = _runs_of_words(texts[number])
            sizes[number] = len(runs)
            yield runs

    # Both are [texts, runs], over the runs of the scored texts.
    sizes = np.zeros(len(texts), int)
    scored_runs = list(runs_of(in_scored))
    vocabulary = {run: column for column, run in enumerate(set().union(*scored_runs))}
    scored = _incidence(scored_runs, vocabulary)
    train = _incidence(runs_of(in_train), vocabulary)

    scored_counts = np.asarray(scored.sum(axis=0))[0]
    all_counts = scored_counts + np.asarray(train[~np.isin(in_train, in_scored)].sum(axis=0))[0]
    is_rare = (scored_counts <= _MOST_SCORED_TEXTS) & (all_counts <= max(_TEMPLATE_SHARE * len(texts), 3))
    rare = (train[:, is_rare] @ scored[:, is_rare].T).tocoo()

    # Two texts differ at least by the gap in their sizes. That rules out most pairs before their runs are compared.
    own = in_train[rare.row]
    other = in_scored[rare.col]
    is_open = (own != other) & (rare.data >= margin * np.abs(sizes[own] - sizes[other]))
    pairs = pd.DataFrame({"own": own[is_open], "other": other[is_open], "is_near": True})
    if pairs.empty:
        return pairs
    shared = np.asarray(train[rare.row[is_open]].multiply(scored[rare.col[is_open]]).sum(axis=1))[:, 0]
    differences = sizes[pairs["own"]] + sizes[pairs["other"]] - 2 * shared
    pairs = pairs[rare.data[is_open] >= margin * differences]
    return pairs[~pairs["other"].isin(list(_templates(pairs, texts)))]


def _incidence(texts: Iterable[set[str]], vocabulary: dict[str, int]) -> sparse.csr_matrix:
    """Mark which runs each text has. scikit-learn's vectorizer would add a second of imports to every launch."""
    columns = [[vocabulary[run] for run in runs if run in vocabulary] for runs in texts]
    starts = np.cumsum([0, *map(len, columns)])
    marks = (np.ones(starts[-1], np.int32), np.fromiter(chain.from_iterable(columns), np.int32), starts)
    return sparse.csr_matrix(marks, shape=(len(columns), len(vocabulary)))


def _templates(pairs: pd.DataFrame, texts: np.ndarray) -> Iterator[int]:
    """Yield the scored texts with a slot: a word that all of several near texts have replaced."""
    crowded = pairs[pairs.groupby("other")["own"].transform("size") >= _FEWEST_FILLINGS]
    for scored, near in crowded.groupby("other")["own"]:
        if set(_words(texts[scored])).difference(*map(_words, texts[near])):
            yield int(scored)
