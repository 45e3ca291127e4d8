"""A linear model on TF-IDF features, from scikit-learn. It is saved without a pickle."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from evalcore.errors import EvalcoreError

VOCABULARY_FILE = "tfidf.json"
_NGRAMS = {"word": (1, 2), "char_wb": (2, 5)}
_MAX_FEATURES = 100_000
"""The limit for word features, and again for character features."""
_INVERSE_PENALTY = 10
_NEVER = -30.0
"""The logit of a class that no training row has."""


def _vectorizer(analyzer: str, **options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(analyzer=analyzer, ngram_range=_NGRAMS[analyzer], sublinear_tf=True, **options)


def fit_vectorizers(rows: pd.DataFrame) -> list[TfidfVectorizer]:
    texts = pd.concat([rows[name] for name in ("text", "text2") if name in rows])
    fitted = []
    for analyzer in _NGRAMS:
        try:
            fitted.append(_vectorizer(analyzer, max_features=_MAX_FEATURES).fit(texts))
        except ValueError as error:  # Texts without any word still have characters.
            if analyzer != "word":
                raise EvalcoreError(f"TF-IDF finds nothing to count in these texts: {error}") from error
    return fitted


def tfidf_features(vectorizers: list[TfidfVectorizer], rows: pd.DataFrame) -> sparse.csr_matrix:
    """Return the features. For a pair, they are those of each text, their product, and their cosines."""
    parts = [vectorizer.transform(rows["text"]) for vectorizer in vectorizers]
    if "text2" in rows:
        seconds = [vectorizer.transform(rows["text2"]) for vectorizer in vectorizers]
        shared = [first.multiply(second) for first, second in zip(parts, seconds, strict=True)]
        parts += [*seconds, *shared, *(sparse.csr_matrix(product.sum(axis=1)) for product in shared)]
    return sparse.hstack(parts, format="csr")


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
    vectorizers: list[TfidfVectorizer]
    weights: np.ndarray
    biases: np.ndarray

    def logits(self, rows: pd.DataFrame) -> np.ndarray:
        features = tfidf_features(self.vectorizers, rows).astype(self.weights.dtype, copy=False)
        return (features @ self.weights + self.biases).astype(np.float32)

    @property
    def vocabularies(self) -> bytes:
        return json.dumps({v.analyzer: v.get_feature_names_out().tolist() for v in self.vectorizers}).encode()

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"weights": self.weights, "biases": self.biases} | {v.analyzer: v.idf_ for v in self.vectorizers}
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (folder / VOCABULARY_FILE).write_bytes(self.vocabularies)
        save_file(self.arrays, folder / "model.safetensors")

    @classmethod
    def load(cls, folder: Path) -> "LinearModel":
        arrays = load_file(folder / "model.safetensors")
        vectorizers = []
        for analyzer, vocabulary in json.loads((folder / VOCABULARY_FILE).read_bytes()).items():
            vectorizers.append(_vectorizer(analyzer, vocabulary=vocabulary))
            vectorizers[-1].idf_ = arrays[analyzer]
        return cls(vectorizers, arrays["weights"], arrays["biases"])
