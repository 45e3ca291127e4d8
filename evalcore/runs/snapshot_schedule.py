"""When a run measures its geometry on the way. Runs and the estimates of their time both follow this."""

from typing import Literal

DURING = (1 / 3, 2 / 3)
"""The shares of training at which a snapshot is taken, besides the start and the end."""
TRAINING_COST = 3.5
"""The time to train on a token, relative to evaluating it."""
_MOST_ADDED_TIME = {"all": 0.3, "pooled": 0.1}


def is_measured_during(tokens: Literal["all", "pooled"], sample_size: float, trained_size: float) -> bool:
    """Return whether these snapshots add little enough to the training's time. Both sizes are in tokens, or in rows."""
    return len(DURING) * sample_size <= _MOST_ADDED_TIME[tokens] * TRAINING_COST * trained_size
