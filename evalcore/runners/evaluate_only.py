"""Measure a transformer as it is, without training."""

from evalcore.config.training import Training
from evalcore.runners import TransformerRunType


class TrainedHead(TransformerRunType):
    """Scores the head that the checkpoint was saved with."""

    mark = ("untrained", "the checkpoint's own head")

    def matches(self, model: str, training: Training) -> bool:
        return training.mode == "own_head"


class GeometryOnly(TransformerRunType):
    """Measures the hidden states, and scores nothing."""

    has_scores = False

    def matches(self, model: str, training: Training) -> bool:
        return training.mode == "geometry"
