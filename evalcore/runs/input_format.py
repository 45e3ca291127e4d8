"""How to prepare inputs for an exported model. It is saved beside the weights, since config.json cannot say it."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel
from scipy.special import logit
from tokenizers.processors import TemplateProcessing

from evalcore.config.setting_groups import Probe
from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.runs.result import RunResult
from evalcore.runs.spec import RunSpec

INPUT_FORMAT_FILE = "evalcore.json"
MARKERS = ("<|start|>", "<|delimiter|>", "<|extract|>")
"""The tokens that a decoder is fine-tuned with."""
PREFIX_KEY = "text_prefix"
EXPORT_KEYS = (PREFIX_KEY, "custom_pipelines", "markers", "both_orders", "logit_offsets", "threshold")
"""The keys in an exported model's config that say how to predict with its head."""


def marker_template(ids: Sequence[int]) -> TemplateProcessing:
    """Return the step of a decoder's tokenizer that adds the markers, which have these ids."""
    start, delimiter, extract = MARKERS
    return TemplateProcessing(
        single=f"{start} $A {extract}",
        pair=f"{start} $A {delimiter} $B {extract}",
        special_tokens=list(zip(MARKERS, ids, strict=True)),
    )


class InputFormat(BaseModel):
    task: Task
    is_pair: bool | None = None
    """None if it is not known. The input file then decides."""
    columns: dict[str, str | list[str]] = {}
    """The columns of the training file, by role."""
    max_length: int | None = None
    stride: int = 128
    threshold: float | None = None
    is_threshold_in_bias: bool = False
    """Whether `threshold_logits` have been added to the bias of the last layer."""
    keeps_special_tokens: bool = False
    probe: Probe | None = None
    prefix: str | None = None

    def threshold_logits(self) -> np.ndarray:
        """Return what to add to each logit, so that the threshold moves to a probability of 0.5."""
        kind = kind_of(self.task)
        offsets = np.zeros(len(kind.output_names))
        if self.threshold:
            outputs = self.task.positive_class if kind.has_one_class else slice(None)
            offsets[outputs] = -logit(np.clip(self.threshold, 1e-12, 1 - 1e-12))
        return offsets

    @classmethod
    def of_run(cls, spec: RunSpec, result: RunResult) -> "InputFormat":
        rows = spec.data.read(spec.data.task.main_split)
        return cls(
            task=spec.data.task,
            is_pair="text2" in rows and bool(rows["text2"].any()),
            columns=spec.data.columns,
            max_length=spec.training.max_length,
            stride=spec.training.stride,
            threshold=result.provenance.threshold,
            keeps_special_tokens=spec.keeps_special_tokens,
            probe=spec.training.probe,
            prefix=spec.training.prefix,
        )
