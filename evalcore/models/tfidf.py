"""A linear model on TF-IDF features, which equal those of scikit-learn's `TfidfVectorizer`. It needs no torch."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression

from evalcore.errors import EvalcoreError

VOCABULARY_FILE = "tfidf.json"
_NGRAMS = {"word": (1, 2), "char_wb": (2, 5)}
_MAX_FEATURES = 100_000
"""The limit for word features, and again for character features."""
_INVERSE_PENALTY = 10
_NEVER = -30.0
"""The logit of a class that no training row has."""


def _counter(analyzer: str, terms: Sequence[str] | None = None) -> CountVectorizer:
    return CountVectorizer(analyzer=analyzer, ngram_range=_NGRAMS[analyzer], vocabulary=terms, dtype=np.float64)


def _count(counter: CountVectorizer, texts: Sequence[str]) -> sparse.csr_matrix:
    """Return [texts, terms] counts. A counter that has no vocabulary takes every term that it meets."""
    count = counter.fit_transform if counter.vocabulary is None else counter.transform
    if counter.analyzer == "word" or not any(map(str.split, texts)):
        return count(texts)
    # No n-gram of characters crosses a space, so each distinct word is cut up only once.
    words = CountVectorizer(tokenizer=str.split, token_pattern=None, dtype=np.float64)
    counts = words.fit_transform(texts) @ count(words.get_feature_names_out())
    return counts.sorted_indices()


def _all_terms(analyzer: str, texts: tuple[str, ...]) -> tuple[sparse.csr_matrix, np.ndarray]:
    counter = _counter(analyzer)
    return _count(counter, texts), counter.get_feature_names_out()


_all_terms_of_folds = lru_cache(maxsize=len(_NGRAMS))(_all_terms)


@dataclass(frozen=True)
class Vectorizer:
    analyzer: str
    terms: list[str]
    idf: np.ndarray

    @cached_property
    def _counter(self) -> CountVectorizer:
        return _counter(self.analyzer, self.terms)

    def weigh(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        weighting = TfidfTransformer(sublinear_tf=True)
        weighting.idf_ = self.idf
        return weighting.transform(counts)

    def transform(self, texts: pd.Series) -> sparse.csr_matrix:
        return self.weigh(_count(self._counter, texts.tolist()))


def _text_columns(rows: pd.DataFrame) -> list[pd.Series]:
    return [rows[name] for name in ("text", "text2") if name in rows]


def fit_features(rows: pd.DataFrame, all_folds: pd.DataFrame | None) -> tuple[list[Vectorizer], sparse.csr_matrix]:
    """Fit the vectorizers to training rows, and return their features too.

    Under cross-validation, the texts of `all_folds` are counted once. Only `rows` decide the terms and their weights.
    """
    texts = pd.concat(_text_columns(rows))
    counted = pd.Index(pd.concat(_text_columns(rows if all_folds is None else all_folds)).unique())
    all_terms = _all_terms if all_folds is None else _all_terms_of_folds
    vectorizers = []
    sides = []
    for analyzer in _NGRAMS:
        try:
            counts, terms = all_terms(analyzer, tuple(counted.tolist()))
        except ValueError:  # It has met no term.
            continue
        counts = counts[counted.get_indexer(texts)]
        kept = _most_common(np.asarray(counts.sum(axis=0)).ravel())
        if len(kept):
            counts = counts[:, kept]
            vectorizers.append(Vectorizer(analyzer, terms[kept].tolist(), TfidfTransformer().fit(counts).idf_))
            weighed = vectorizers[-1].weigh(counts)
            sides.append([weighed[first : first + len(rows)] for first in range(0, len(texts), len(rows))])
    if not vectorizers:
        raise EvalcoreError("TF-IDF finds nothing to count in these texts.")
    return vectorizers, _features(sides)


def _most_common(totals: np.ndarray) -> np.ndarray:
    """Return the places of the terms to keep, in order. Ties are broken as scikit-learn breaks them."""
    occurring = np.flatnonzero(totals)
    return np.sort(occurring[(-totals[occurring]).argsort()[:_MAX_FEATURES]])


def _features(sides: list[list[sparse.csr_matrix]]) -> sparse.csr_matrix:
    """Join each vectorizer's weights of each text. A pair also gets their product, and their cosines."""
    parts = [matrix for of_text in zip(*sides, strict=True) for matrix in of_text]
    shared = [pair[0].multiply(pair[1]) for pair in sides if len(pair) == 2]
    cosines = [sparse.csr_matrix(product.sum(axis=1)) for product in shared]
    return sparse.hstack([*parts, *shared, *cosines], format="csr")


def fit_logistic(
    inputs: sparse.csr_matrix, labels: np.ndarray, classes: int, row_weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a logistic regression. Return [features, classes] weights and [classes] biases."""
    weights = np.zeros((inputs.shape[1], classes))
    biases = np.full(classes, _NEVER)
    seen = np.unique(labels)
    biases[seen] = 0
    if len(seen) > 1:
        model = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000).fit(inputs, labels, row_weights)
        fitted = seen[1:] if len(seen) == 2 else seen  # With two classes, the first is the reference.
        weights[:, fitted] = model.coef_.T
        biases[fitted] = model.intercept_
    return weights, biases


def fit_one_vs_rest(
    inputs: sparse.csr_matrix, labels: np.ndarray, classes: int, row_weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Like `fit_logistic`, with one class at a time. That needs memory only for the weights, once and in fp32."""
    weights = np.zeros((inputs.shape[1], classes), np.float32)
    biases = np.full(classes, _NEVER)
    for label in np.unique(labels):
        model = LogisticRegression(C=_INVERSE_PENALTY, solver="liblinear", dual=True, tol=1e-2, random_state=0)
        model.fit(inputs, labels == label, row_weights)
        weights[:, label] = model.coef_[0]
        biases[label] = model.intercept_[0]
    return weights, biases


@dataclass(frozen=True)
class LinearModel:
    vectorizers: list[Vectorizer]
    weights: np.ndarray
    biases: np.ndarray

    def logits(self, rows: pd.DataFrame) -> np.ndarray:
        sides = [list(map(vectorizer.transform, _text_columns(rows))) for vectorizer in self.vectorizers]
        features = _features(sides).astype(self.weights.dtype, copy=False)
        return (features @ self.weights + self.biases).astype(np.float32)

    @property
    def vocabularies(self) -> bytes:
        return json.dumps({v.analyzer: v.terms for v in self.vectorizers}).encode()

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"weights": self.weights, "biases": self.biases} | {v.analyzer: v.idf for v in self.vectorizers}
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (folder / VOCABULARY_FILE).write_bytes(self.vocabularies)
        save_file(self.arrays, folder / "model.safetensors")

    @classmethod
    def load(cls, folder: Path) -> "LinearModel":
        arrays = load_file(folder / "model.safetensors")
        vocabularies = json.loads((folder / VOCABULARY_FILE).read_bytes())
        vectorizers = [Vectorizer(analyzer, terms, arrays[analyzer]) for analyzer, terms in vocabularies.items()]
        return cls(vectorizers, arrays["weights"], arrays["biases"])
