"""Store a planned study, and queue its runs."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from evalcore.config.run_type import run_type_of
from evalcore.config.study import Study
from evalcore.errors import unused_name
from evalcore.planning.importing import store_run
from evalcore.planning.plan import Plan
from evalcore.planning.user_code import add_missing_metrics
from evalcore.scheduler.daemon import ensure_scheduler, starting_early
from evalcore.store import studies
from evalcore.store.reserve import hold_reserve
from evalcore.store.workspace import Workspace


def expecting_runs(workspace: Workspace, study: Study, is_local: bool) -> AbstractContextManager[None]:
    """Plan and launch a study inside this, and its first run starts sooner."""
    run_types = [run_type_of(model) for model in study.models]
    if not is_local or all(run_type.is_imported for run_type in run_types):
        return nullcontext()
    return starting_early(workspace, any(run_type.uses_transformer for run_type in run_types))


def launch(workspace: Workspace, plan: Plan) -> int:
    """Launch a plan, and return the study's id."""
    for run in plan.imported:
        store_run(workspace, run)
    study = studies.save(
        workspace, plan.study.model_dump(mode="json"), plan.resolved.model_dump(mode="json"), plan.members, plan.jobs
    )
    hold_reserve(workspace)
    add_missing_metrics(workspace, study)
    ensure_scheduler(workspace)
    return study


def launch_with_free_name(workspace: Workspace, plan: Plan) -> str:
    """Launch a study that the user has not named.

    It gets a number if it would otherwise replace another study's runs.
    """
    alike = [name for name in studies.names(workspace) if name.startswith(plan.study.name[:190])]
    name = unused_name(
        plan.study.name, [other for other in alike if studies.count_removed_runs(workspace, other, plan.members)]
    )
    launch(workspace, replace(plan, study=plan.study.changed(name=name)))
    return name
