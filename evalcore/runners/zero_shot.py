"""Score a decoder by its language model alone. `models/zero_shot.py` has the network."""

from evalcore.config.training import Training
from evalcore.data.task import Task
from evalcore.runners import TransformerRunType


class ZeroShot(TransformerRunType):
    result_flags = {"trained": False, "zero_shot": True}
    has_class_probabilities = False
    description = "zero-shot"
    task_requirement = "SST-2, CoLA or a choice task among the tasks"
    mark = ("untrained", "zero-shot")

    def matches(self, model: str, training: Training) -> bool:
        return training.mode == "zero_shot"

    def suits(self, task: Task) -> bool:
        return task.zero_shot is not None


class ZeroShotGeometry(ZeroShot):
    """Measures the hidden states on the inputs of zero-shot scoring, and scores nothing."""

    has_scores = False

    def matches(self, model: str, training: Training) -> bool:
        return training.zero_shot and training.geometry_only
