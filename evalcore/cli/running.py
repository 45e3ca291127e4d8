"""The commands that start, follow and stop runs."""

from typing import TYPE_CHECKING, Annotated

import typer

from evalcore.cli import pretraining, terminal
from evalcore.cli.cluster_options import with_cluster_options
from evalcore.cli.common import (
    DataDir,
    Detach,
    StudyFile,
    Unsafe,
    WorkspaceOption,
    checked_plan,
    open_workspace,
    read_study,
    stored_name,
    train_and_print,
    trust_models,
)
from evalcore.errors import EvalcoreError
from evalcore.report import words
from evalcore.scheduler.daemon import ensure_scheduler, has_work, scheduler_is_alive
from evalcore.scheduler.progress import study_state
from evalcore.store import hosts, pretrainings, queue, search, studies
from evalcore.store.workspace import Workspace

if TYPE_CHECKING:
    from evalcore.config.cluster import Cluster


@with_cluster_options
def run(
    context: typer.Context,
    cluster: "Cluster",
    study_file: StudyFile,
    detach: Detach = False,
    allow_unsafe_models: Unsafe = False,
    data_dir: DataDir = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Train a study's missing runs, wait, and print its table. Exits with 1 if a run failed."""
    trust_models(allow_unsafe_models)
    train_and_print(open_workspace(context, workspace), read_study(study_file), data_dir, detach, cluster)


@with_cluster_options
def check(
    context: typer.Context,
    cluster: "Cluster",
    study_file: StudyFile,
    allow_unsafe_models: Unsafe = False,
    data_dir: DataDir = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Check a study's models, data and code, and estimate its time. Nothing is queued."""
    from evalcore.planning.fetching import still_to_download
    from evalcore.planning.plan import data_folder

    trust_models(allow_unsafe_models)
    place, study = open_workspace(context, workspace), read_study(study_file)
    if lacking := still_to_download(study, data_folder(data_dir)):
        terminal.say(f"Still to be downloaded: {words.join_words(lacking)}.", "yellow")
    checked_plan(place, study, data_dir, cluster)
    if left := lacking and still_to_download(study, data_folder(data_dir)):
        terminal.say(f"Still missing after this check: {words.join_words(left)}. Run `evalcore fetch`.", "yellow")
    else:
        terminal.say(("Downloaded the missing files. " if lacking else "") + "Nothing is left to download.")


def fetch(
    context: typer.Context,
    study_file: StudyFile,
    allow_unsafe_models: Unsafe = False,
    data_dir: DataDir = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Download every model, tokenizer and data set of a study, so that it runs with HF_HUB_OFFLINE=1."""
    from evalcore.planning import fetching
    from evalcore.store.resolved_inputs import load_stored_study

    trust_models(allow_unsafe_models)
    place = open_workspace(context, workspace)
    study = load_stored_study(place, study_file)[0] if study_file in studies.names(place) else read_study(study_file)
    fetching.fetch(checked_plan(place, study, data_dir))
    terminal.say(
        "Everything is downloaded. The study now runs with HF_HUB_OFFLINE=1 on any machine that shares this cache."
    )


def status(
    context: typer.Context,
    study: Annotated[str | None, typer.Argument()] = None,
    resume: Annotated[
        bool | None,
        typer.Option(
            help="Start a scheduler if runs wait and none is alive. Default: only on the machine that ran the last one."
        ),
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Show every study's progress, or one study's runs."""
    place = open_workspace(context, workspace)
    try:
        _resume(place, resume)
    except hosts.OtherHostError:
        if resume or not hosts.other_scheduler_host(place):
            raise
        terminal.print_note(hosts.read_scheduler_note(place))
        return
    if study is None:
        terminal.print_studies(place)
    elif study in pretrainings.load_all(place) and study not in studies.names(place):
        pretraining.print_state(place, study)
    else:
        state = study_state(place, stored_name(place, study), resume=False)
        terminal.print_runs(state)
        terminal.print_failures(place, state)
    terminal.GpuProblemPrinter(place).print_new()


def _resume(workspace: Workspace, resume: bool | None) -> None:
    if not has_work(workspace) or workspace.is_read_only:
        return
    if resume is not False and ensure_scheduler(workspace, patient=not resume):
        terminal.say("No scheduler was alive, so the queue has been resumed. --no-resume only looks.")
    elif host := hosts.other_scheduler_host(workspace):
        terminal.say(f"The queue waits for {host}. Run `evalcore status` there, or here with --resume.", "yellow")
    elif not scheduler_is_alive(workspace):
        terminal.say("No scheduler is alive. Without --no-resume, this resumes the queue.", "yellow")


def cancel(
    context: typer.Context,
    study: Annotated[str | None, typer.Argument(help="May be left out if only one study is running.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Cancel every run in the workspace.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Stop a pre-training, or a study's unfinished runs. Finished runs stay, and a new launch continues."""
    place = open_workspace(context, workspace)
    active = [name for name, tally in studies.status_counts(place).items() if tally["queued"] + tally["running"]]
    active += sorted(search.searching_studies(place) - set(active))
    pretraining_now = [name for name, stored in pretrainings.load_all(place).items() if stored.active]
    active += pretraining_now
    if study is None and not every and len(active) > 1:
        raise EvalcoreError(f"Several are running: {words.join_words(active)}. Name one, or pass --all.")
    if study in pretraining_now:
        cancelled = pretrainings.cancel(place, pretrainings.find(place, study))
    else:
        cancelled = studies.cancel(place, stored_name(place, study)) if study else queue.cancel_all(place)
    if any(place.slurm.glob("evalcore-*")):  # Only a scheduler can cancel their Slurm jobs.
        ensure_scheduler(place)
    terminal.say(f"Cancelled {words.pluralise(cancelled, 'run')}.")
