"""Plan the next runs of a study that tunes or settles. The scheduler calls this once all of its runs have ended.

Each step follows from the stored runs alone, so a restart takes the same steps.
"""

from evalcore.analysis.runs import first_of_each_cell
from evalcore.planning.plan import make_plan
from evalcore.planning.user_code import add_missing_metrics
from evalcore.results.loading import Results
from evalcore.store import search, studies
from evalcore.store.resolved_inputs import ResolvedInputs, cell_key, parse_record
from evalcore.store.workspace import Workspace


def add_next_runs(workspace: Workspace, key: int) -> None:
    """Take steps until one queues a run, or none is left. Another study may have trained a step's runs already."""
    while key in search.studies_due(workspace):
        seen = studies.load_record(workspace, key)
        study, resolved = parse_record(workspace, seen)
        runs = studies.members(workspace, key, results=False)
        trials = [run for run in runs if run.role == "trial"]
        resolved.lost_trials = [run.run for run in trials if run.status != "done"]
        present = [(run.recipe, run.run) for run in runs]
        plan = make_plan(workspace, study, resolved)
        if study.settle and [(member.recipe, member.run) for member in plan.members] == present:
            resolved.seed_counts |= _more_seeds(workspace, key, resolved)
            plan = make_plan(workspace, study, resolved)
        if [(member.recipe, member.run) for member in plan.members] != present:
            search.advance(workspace, seen, plan.resolved.model_dump(mode="json"), plan.members, plan.jobs)
            add_missing_metrics(workspace, key)  # Another study may have trained the new runs already.
        elif unpicked := [run for run in trials if cell_key(run.recipe, run.task) not in plan.resolved.picks]:
            run = unpicked[-1]
            cause = run.error or "They were cancelled."
            search.finish(workspace, seen, f"No trial of {run.recipe} on {run.task} finished. {cause}")
        else:
            search.finish(workspace, seen)


def _more_seeds(workspace: Workspace, key: int, resolved: ResolvedInputs) -> dict[str, int]:
    """Return the next look's seed count, for both sides of each primary comparison that may still be decided."""
    protocol_results = Results.load(workspace, [key]).read()
    counts: dict[str, int] = {}
    growing = first_of_each_cell(run for run in protocol_results.runs if run.looks)
    for verdict in protocol_results.verdicts():
        if verdict.next_seeds:
            for run in (run for run in growing if run.recipe in (verdict.recipe, verdict.baseline)):
                cell = cell_key(run.recipe, run.task)
                counts[cell] = max(verdict.next_seeds, counts.get(cell, 0), resolved.seed_counts.get(cell, 0))
    return counts
