"""Numbers, times and lists in words."""

import re
import time
from collections.abc import Iterable, Mapping

from evalcore.executors.local.gpu_status import GpuStatus
from evalcore.search.halving import FIRST_TRIAL_SEED
from evalcore.store.studies import Member


def format_number(value: float, decimals: int = 1, sign: bool = False) -> str:
    return f"{value:{'+' if sign else ''}z.{decimals}f}"


def format_gap(value: float) -> str:
    """Format a gap, with a second decimal if one would show it as 0."""
    return format_number(value, 2 if 0 < abs(value) < 0.095 else 1)


def pluralise(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def join_words(items: Iterable[str], limit: int | None = None) -> str:
    items = list(items)
    if limit and len(items) > limit + 1:
        items = [*items[:limit], f"{len(items) - limit} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def format_duration(seconds: float) -> str:
    if seconds < 57.5:
        return f"{max(round(seconds / 5) * 5, 5) if seconds > 10 else max(round(seconds), 1)} s"
    minutes = round(seconds / 60)
    if minutes < 90:
        return f"{minutes} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"


def format_size(amount: int) -> str:
    if amount < 10**6:
        return f"{amount / 1e3:,.0f} kB"
    return f"{amount / 1e6:,.1f} MB" if amount < 10**9 else f"{amount / 1e9:,.1f} GB"


def run_role(run: Member) -> str:
    """Say what a run is for, if it is not in its study's table."""
    if run.role == "trial":
        return "trial of " + ", ".join(f"{path}={value}" for path, value in run.point.items())
    return "for other runs to use" if run.role else ""


def seed_or_round(run: Member) -> str:
    """A trial of `tune` has a seed that the user never chose, so it goes by its round."""
    return f"round {run.seed - FIRST_TRIAL_SEED + 1}" if run.role == "trial" else str(run.seed)


def run_label(run: Member, task: str) -> str:
    seed = seed_or_round(run) if run.role == "trial" else f"seed {run.seed}"
    return ", ".join(filter(None, [f"{run.recipe} on {task}", seed, run_role(run)]))


def waiting_sentences(places: Mapping[tuple[str, str], int]) -> list[str]:
    return [
        f"{place}, with {pluralise(runs, 'run')} waiting: {why.rstrip('.')}." for (place, why), runs in places.items()
    ]


def file_stem(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "results"


def gpu_problem_sentence(gpu: GpuStatus) -> str:
    wait = gpu.retry_at - time.time()
    if gpu.runs and wait <= 0:
        outlook = "It is being tried again."
    else:
        outlook = f"It is tried again in {format_duration(wait)}." if wait >= 1 else "The next run tries it again."
    return f"{gpu.name} ({gpu.device}) is set aside. {gpu.problem} {outlook}"
