"""Published scores, for showing beside measured ones."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Published:
    name: str
    source: str
    scores: dict[tuple[str, str, str], float]
    """By task, split and metric. A score is shown only under a column that matches all three."""


def _validation(**scores: dict[str, float]) -> dict[tuple[str, str, str], float]:
    return {
        (task, "validation", metric): value for task, by_metric in scores.items() for metric, value in by_metric.items()
    }


PUBLISHED = (
    Published(
        "AMOS base++",
        "Meng et al. 2022, arXiv:2204.03243; median of five runs",
        _validation(
            mnli={"accuracy": 90.5},
            qqp={"accuracy": 92.4},
            qnli={"accuracy": 94.4},
            sst2={"accuracy": 95.5},
            cola={"matthews": 71.8},
            rte={"accuracy": 86.6},
            mrpc={"accuracy": 91.7},
            stsb={"spearman": 92.0},
            squad_v2={"em": 85.0, "f1": 87.9},
        )
        | {("mnli", "mismatched", "accuracy"): 90.4},
    ),
    Published(
        "bert-base-cased",
        "the text-classification example of transformers; one seed",
        _validation(
            mnli={"accuracy": 83.91},
            qqp={"accuracy": 90.71},
            qnli={"accuracy": 90.66},
            sst2={"accuracy": 92.32},
            cola={"matthews": 56.53},
            rte={"accuracy": 65.70},
            mrpc={"accuracy": 84.07, "f1": 88.85},
            stsb={"spearman": 88.48, "pearson": 88.64},
        )
        | {("mnli", "mismatched", "accuracy"): 84.10},
    ),
    Published(
        "GPT-1",
        "Radford et al. 2018",
        {("story_cloze", "test", "accuracy"): 86.5, ("race", "test", "accuracy"): 59.0},
    ),
    Published(
        "distilbert-base-cased-distilled-squad",
        "its model card",
        _validation(squad={"em": 79.60, "f1": 87.00}),
    ),
)
