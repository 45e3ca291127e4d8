"""Terms added to the task's loss. A new one is a file here, its settings in `spec/training.py` and a line below."""

from evalcore.spec.training import Training
from evalcore.training.objectives.aux_lm import AuxLMObjective
from evalcore.training.objectives.base import Objective
from evalcore.training.objectives.cosreg import CosRegObjective
from evalcore.training.objectives.istar import IStarObjective


def build_objectives(settings: Training) -> list[Objective]:
    objectives: list[Objective] = []
    if settings.istar:
        objectives.append(IStarObjective(settings.istar))
    if settings.cosreg:
        objectives.append(CosRegObjective(settings.cosreg))
    if settings.aux_lm:
        objectives.append(AuxLMObjective(settings.aux_lm))
    return [objective for objective in objectives if objective.weight]
