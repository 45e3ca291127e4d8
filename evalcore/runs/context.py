"""What a runner is given beside the spec, and what it hands back."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from evalcore.config.run_details import RunDetails
from evalcore.runs.result import Cost, Provenance
from evalcore.runs.spec import RunSpec


@dataclass(frozen=True)
class Progress:
    phase: str
    fraction: float
    curve: list[dict[str, float]] = field(default_factory=list)
    """The loss curve so far: `step`, `epoch`, `loss` and each method's term."""


Report = Callable[[Progress], None]
Predict = Callable[[pd.DataFrame, int | None], tuple[pd.DataFrame, float]]
"""Takes rows, and a `max_length` in place of the run's. Returns their predictions, and the share that was cut."""


@dataclass(frozen=True)
class RunContext:
    """Where and how a runner works. None of it changes the run's id."""

    report: Report = lambda progress: None
    device: str = "cpu"
    state_file: Path | None = None
    """A long run saves its state here now and then, and resumes from what it finds here."""
    oom_count: int = 0
    """How often the run has run out of memory. `out_of_memory.py` says what it does about that."""
    frozen_states: Path | None = None
    """The folder in which probes keep their models' states for each other."""
    finished_folds: tuple[bytes, ...] = ()
    """Under cross-validation: the outputs of the earlier folds, which are saved with the state."""
    alone_on_device: Callable[[], AbstractContextManager[bool]] = lambda: nullcontext(False)
    """Pauses the device's other runs while something is timed. It yields whether there have been any so far."""


@dataclass(frozen=True)
class RunOutput:
    """What a runner hands to the scoring stage."""

    rows: dict[str, pd.DataFrame]
    """The rows that the run used, by split."""
    predictions: dict[str, pd.DataFrame]
    """By split, with one row for each example."""
    provenance: Provenance
    details: RunDetails
    cost: Cost | None = None
    seconds: float = 0
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Further tables to store, such as `curve` and `geometry`."""
    save_weights: Callable[[Path], None] | None = None
    heartbeat: Callable[[str], None] = lambda phase: None
    """Reports that the run is alive, and what it is doing."""
    predict: Predict | None = None
    """Predicts new rows with the model that was scored, through any method's hooks. Valid until `save_weights`."""


Runner = Callable[[RunSpec, RunContext], RunOutput]
