"""Find cells whose seeds were trained with different software or precision."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evalcore.analysis.runs import StudyRun, by_cell
from evalcore.notes import Note
from evalcore.runs.result import Provenance


class Environment(NamedTuple):
    evalcore: str
    code: str
    """A hash of the code that trains and scores. Commits that do not change it count as one environment."""
    torch: str
    transformers: str
    precision: str

    @classmethod
    def of(cls, provenance: Provenance) -> "Environment":
        evalcore, torch, transformers = (provenance.versions[name] for name in ("evalcore", "torch", "transformers"))
        return cls(evalcore, provenance.code, torch, transformers, provenance.precision)


def evalcore_name(provenance: Provenance) -> str:
    commit = provenance.commit[:8]
    code = provenance.code[:8]
    details = ", ".join(filter(None, [commit and f"commit {commit}", code and f"code {code}"]))
    return provenance.versions["evalcore"] + (f" [{details}]" if details else "")


def describe_environments(provenances: Iterable[Provenance], precision: bool = True) -> list[tuple[str, int]]:
    """If the environments differ, describe each by what sets it apart, with its number of runs."""
    by_environment: dict[Environment, list[Provenance]] = defaultdict(list)
    for provenance in provenances:
        found = Environment.of(provenance)
        by_environment[found if precision else found._replace(precision="")].append(provenance)
    if len(by_environment) < 2:
        return []
    differing = {name for name in Environment._fields if len({getattr(found, name) for found in by_environment}) > 1}
    names: Counter[str] = Counter()
    for found, having in by_environment.items():
        parts = [f"evalcore {evalcore_name(having[0])}"] if differing & {"evalcore", "code"} else []
        parts += [f"{name} {getattr(found, name)}" for name in ("torch", "transformers") if name in differing]
        parts += [found.precision] if "precision" in differing else []
        names[", ".join(parts)] = len(having)
    return names.most_common()


def run_here(runs: Sequence[StudyRun]) -> dict[tuple[str, str], list[StudyRun]]:
    """Group the finished runs that were not imported by recipe and task."""
    return by_cell(run for run in runs if run.result and not run.run_type.is_imported)


def mixed_cells(runs: Sequence[StudyRun]) -> dict[tuple[str, str], Note]:
    """Describe the environments of each cell that has more than one, by recipe and task."""
    return {
        place: Note.of("mixed_versions", environments=[f"{count} with {name}" for name, count in found])
        for place, cell in run_here(runs).items()
        if (found := describe_environments(run.final_result.provenance for run in cell))
    }


def mismatched_runs(runs: Sequence[StudyRun], now: Environment) -> list[StudyRun]:
    """Return the runs of mixed cells that differ from this environment. Its precision defaults to the last run's."""
    odd = []
    cells = run_here(runs)
    for cell in map(cells.__getitem__, mixed_cells(runs)):
        asked = cell[0].settings.precision
        latest = max(cell, key=lambda run: run.finished or 0)
        precision = (now.precision or latest.final_result.provenance.precision) if asked == "auto" else asked
        for run in cell:
            provenance = run.final_result.provenance
            # A run in which half precision failed would end in fp32 again.
            wanted = now._replace(precision="fp32" if provenance.precision_fallback else precision)
            if Environment.of(provenance) != wanted and run.status == "done":
                odd.append(run)
    return list({run.run: run for run in odd}.values())
