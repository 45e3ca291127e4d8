"""Fine-tune language models over tasks and seeds, and see which is really better, and why.

Example:
    ```python
    import evalcore

    study = evalcore.Study(name="mine", tasks=["rte"], recipes=["distilbert/distilbert-base-uncased"])
    scores = evalcore.run(study)
    ```
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Each name is imported on first use, so that a worker or `evalcore --help` loads only what it needs.
_HOMES = {
    "EvalcoreError": "evalcore.errors",
    "Method": "evalcore.config.method",
    "Pretraining": "evalcore.pretraining.config",
    "pretrain": "evalcore.api",
    "series": "evalcore.api",
    "Recipe": "evalcore.config.study",
    "Epoch": "evalcore.training.hooks",
    "Position": "evalcore.training.hooks",
    "Step": "evalcore.training.hooks",
    "Study": "evalcore.config.study",
    "load_study": "evalcore.config.study_file",
    "preset": "evalcore.config.study_file",
    "launch": "evalcore.api",
    "run": "evalcore.api",
    "scores": "evalcore.api",
    "predictions": "evalcore.api",
    "table": "evalcore.api",
    "explain": "evalcore.api",
    "forecast": "evalcore.api",
    "geometry": "evalcore.api",
    "states": "evalcore.api",
    "figure": "evalcore.api",
    "figures": "evalcore.api",
    "to_mlflow": "evalcore.api",
}
# `Step`, `Epoch` and `Position` are left out, so that `from evalcore import *` does not load torch.
__all__ = [
    "EvalcoreError",
    "Method",
    "Pretraining",
    "Recipe",
    "Study",
    "explain",
    "figure",
    "figures",
    "forecast",
    "geometry",
    "launch",
    "load_study",
    "predictions",
    "preset",
    "pretrain",
    "run",
    "scores",
    "series",
    "states",
    "table",
    "to_mlflow",
]

if TYPE_CHECKING:
    from evalcore.api import (
        explain,
        figure,
        figures,
        forecast,
        geometry,
        launch,
        predictions,
        pretrain,
        run,
        scores,
        series,
        states,
        table,
        to_mlflow,
    )
    from evalcore.config.method import Method
    from evalcore.config.study import Recipe, Study
    from evalcore.config.study_file import load_study, preset
    from evalcore.errors import EvalcoreError
    from evalcore.pretraining.config import Pretraining


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evalcore' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
