"""Measure a transformer as it is, without training."""

from evalcore.config.training import GEOMETRY_SETTINGS, OWN_HEAD_SETTINGS, Training
from evalcore.runners import TransformerRunType


class TrainedHead(TransformerRunType):
    """Scores the head that the checkpoint was saved with."""

    tag = "own head"
    settings = OWN_HEAD_SETTINGS
    description = "scored as it is"
    mark = ("untrained", "the checkpoint's own head")

    def matches(self, model: str, training: Training) -> bool:
        return training.mode == "own_head"


class GeometryOnly(TransformerRunType):
    """Measures the hidden states, and scores nothing."""

    tag = "geometry"
    settings = GEOMETRY_SETTINGS
    description = "measured without training"
    has_scores = False

    def matches(self, model: str, training: Training) -> bool:
        return training.mode == "geometry"
