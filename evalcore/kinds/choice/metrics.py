"""Score a choice task."""

from evalcore.data.kind_scorer import KindScorer, Metric
from evalcore.kinds.classification.metrics import accuracy


class Scorer(KindScorer):
    metrics = {"accuracy": Metric("accuracy", accuracy)}
