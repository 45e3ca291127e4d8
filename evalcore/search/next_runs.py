"""What a study that tunes or settles trains next. The scheduler runs this once all of its runs have ended.

Each step follows from the stored runs alone, so a restart takes the same ones.
"""

from evalcore.analysis.runs import first_of_each_cell
from evalcore.planning.plan import make_plan
from evalcore.planning.user_code import add_missing_metrics
from evalcore.results.loading import Results
from evalcore.store import search, studies
from evalcore.store.pins import Pins, cell_key, parsed
from evalcore.store.workspace import Workspace


def steer(workspace: Workspace, key: int) -> None:
    """Takes steps until one has queued a run, or none is left. Others may have trained a step's runs already."""
    while key in search.due(workspace):
        seen = studies.record(workspace, key)
        study, pins = parsed(workspace, seen)
        runs = studies.members(workspace, key, results=False)
        trials = [run for run in runs if run.role == "trial"]
        pins.lost_trials = [run.run for run in trials if run.status != "done"]
        present = [(run.recipe, run.run) for run in runs]
        plan = make_plan(workspace, study, pins)
        if study.settle and [(member.recipe, member.run) for member in plan.members] == present:
            pins.seed_counts |= _more_seeds(workspace, key, pins)
            plan = make_plan(workspace, study, pins)
        if [(member.recipe, member.run) for member in plan.members] != present:
            search.advance(workspace, seen, plan.pins.model_dump(mode="json"), plan.members, plan.jobs)
            add_missing_metrics(workspace, key)  # Another study may have trained the new runs already.
        elif unpicked := [run for run in trials if cell_key(run.recipe, run.task) not in plan.pins.picks]:
            run = unpicked[-1]
            cause = run.error or "They were cancelled."
            search.finish(workspace, seen, f"No trial of {run.recipe} on {run.task} finished. {cause}")
        else:
            search.finish(workspace, seen)


def _more_seeds(workspace: Workspace, key: int, pins: Pins) -> dict[str, int]:
    """The next look's count, for both sides of each primary comparison that is still worth it."""
    reading = Results.load(workspace, [key]).read()
    counts: dict[str, int] = {}
    growing = first_of_each_cell(run for run in reading.runs if run.looks)
    for verdict in reading.verdicts():
        if verdict.next_seeds:
            for run in (run for run in growing if run.recipe in (verdict.recipe, verdict.baseline)):
                cell = cell_key(run.recipe, run.task)
                counts[cell] = max(verdict.next_seeds, counts.get(cell, 0), pins.seed_counts.get(cell, 0))
    return counts
