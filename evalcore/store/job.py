"""The unit of work that the queue hands to an executor."""

from dataclasses import dataclass
from pathlib import Path

from evalcore.pretraining.config import PretrainResult, PretrainSpec
from evalcore.runs.files import RESULT_FILE
from evalcore.runs.out_of_memory import MAX_HALVINGS, final_oom_message, max_oom_count
from evalcore.runs.result import RunResult
from evalcore.runs.spec import RunSpec


@dataclass(frozen=True)
class Job:
    """A run or a pre-training."""

    id: str
    spec: RunSpec | PretrainSpec
    estimate: float = 0
    """Seconds on one worker, before any correction by finished runs."""
    cluster: str = ""
    """The address of a Ray cluster, or Slurm's options. Empty for this machine."""
    oom_count: int = 0
    """How often it has run out of memory."""
    attempt: int = 1
    again: bool = False
    """Whether it has finished before, so that its new files must replace the old ones."""

    @property
    def keeps_weights(self) -> bool:
        return isinstance(self.spec, RunSpec) and self.spec.training.keep_weights

    @property
    def evaluation_keys(self) -> list[str]:
        return list(self.spec.evaluation_sets) if isinstance(self.spec, RunSpec) else []

    @property
    def needs_torch(self) -> bool:
        return not isinstance(self.spec, RunSpec) or self.spec.run_type.uses_transformer

    @property
    def is_small(self) -> bool:
        return isinstance(self.spec, RunSpec) and self.spec.small

    @property
    def can_use_less_memory(self) -> bool:
        return self.oom_count < (max_oom_count(self.spec) if isinstance(self.spec, RunSpec) else MAX_HALVINGS)

    @property
    def final_oom_message(self) -> str:
        return final_oom_message(self.spec if isinstance(self.spec, RunSpec) else None)

    def read_result(self, folder: Path) -> RunResult | PretrainResult:
        result_type = RunResult if isinstance(self.spec, RunSpec) else PretrainResult
        return result_type.model_validate_json((folder / RESULT_FILE).read_bytes())
