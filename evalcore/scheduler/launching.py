"""Storing a planned study, and queueing its runs."""

from dataclasses import replace

from evalcore.errors import free_name
from evalcore.planning.importing import store_run
from evalcore.planning.plan import Plan
from evalcore.planning.user_code import add_missing_metrics
from evalcore.scheduler.daemon import ensure_scheduler
from evalcore.store import studies
from evalcore.store.workspace import Workspace


def launch(workspace: Workspace, plan: Plan) -> int:
    """Returns the study's id."""
    for run in plan.imported:
        store_run(workspace, run)
    study = studies.save(
        workspace, plan.study.model_dump(mode="json"), plan.pins.model_dump(mode="json"), plan.members, plan.jobs
    )
    add_missing_metrics(workspace, study)
    ensure_scheduler(workspace)
    return study


def launch_beside(workspace: Workspace, plan: Plan) -> str:
    """For a study that the user has not named: it gets a number where it would take another's runs out of its table."""
    alike = [name for name in studies.names(workspace) if name.startswith(plan.study.name[:190])]
    name = free_name(plan.study.name, [other for other in alike if studies.left_out(workspace, other, plan.members)])
    launch(workspace, replace(plan, study=plan.study.changed(name=name)))
    return name
