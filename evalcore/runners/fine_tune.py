"""Fine-tune a transformer."""

from evalcore.config.training import Training
from evalcore.runners import TransformerRunType


class FineTune(TransformerRunType):
    tag = "fine-tuned"
    description = "fine-tuned"
    is_fine_tuned = makes_a_model = has_run_per_seed = True

    def matches(self, model: str, training: Training) -> bool:
        return training.trains
