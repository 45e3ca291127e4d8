"""Training again the seeds that came from other versions, or another precision, than a run would have now."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import evalcore
from evalcore.analysis.environments import Environment, odd_runs
from evalcore.code_version import code_version
from evalcore.jobs.daemon import ensure_scheduler
from evalcore.jobs.probing import known_machine
from evalcore.results import Results
from evalcore.store import queue


def odd_seeds(results: Results) -> list[Any]:
    """Rows of `results.runs`."""
    machine, precision = known_machine(results.workspace), ""
    if machine and not any(pins.cluster for pins in results.pins.values()):
        precision = next((card["precision"] for card in machine.cards.values()), "fp32")
    now = Environment(
        evalcore.__version__, code_version()["code"], version("torch"), version("transformers"), precision
    )
    return odd_runs(results.runs, now)


def retrain(results: Results, runs: Iterable[Any]) -> None:
    """Their figures stand until the new ones are there."""
    for run in runs:
        queue.repeat(results.workspace, run.run, results.pins[run.study].cluster)
    ensure_scheduler(results.workspace)
