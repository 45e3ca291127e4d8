"""The commands that start, follow and stop runs."""

from typing import TYPE_CHECKING, Annotated

import typer

from evalcore.cli import pretraining, terminal
from evalcore.cli.cluster_options import with_cluster_options
from evalcore.cli.common import (
    DataDir,
    Detach,
    OpenWorkspace,
    StudyFile,
    Unsafe,
    checked_plan,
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
    workspace: OpenWorkspace,
    cluster: "Cluster",
    study_file: StudyFile,
    detach: Detach = False,
    allow_unsafe_models: Unsafe = False,
    data_dir: DataDir = None,
) -> None:
    """Train a study's missing runs, wait, and print its table. Exits with 1 if a run failed."""
    trust_models(allow_unsafe_models)
    train_and_print(workspace, read_study(study_file), data_dir, detach, cluster)


@with_cluster_options
def check(
    workspace: OpenWorkspace,
    cluster: "Cluster",
    study_file: StudyFile,
    allow_unsafe_models: Unsafe = False,
    data_dir: DataDir = None,
) -> None:
    """Check a study's models, data and code, and estimate its time. Nothing is queued."""
    from evalcore.planning.fetching import still_to_download
    from evalcore.planning.plan import data_folder

    trust_models(allow_unsafe_models)
    study = read_study(study_file)
    lacking = still_to_download(study, data_folder(data_dir))
    if lacking:
        terminal.say(f"Still to be downloaded: {words.join_words(lacking)}.", "yellow")
    checked_plan(workspace, study, data_dir, cluster)
    left = lacking and still_to_download(study, data_folder(data_dir))
    if left:
        terminal.say(f"Still missing after this check: {words.join_words(left)}. Run `evalcore fetch`.", "yellow")
    else:
        terminal.say(("Downloaded the missing files. " if lacking else "") + "Nothing is left to download.")


def fetch(
    workspace: OpenWorkspace, study_file: StudyFile, allow_unsafe_models: Unsafe = False, data_dir: DataDir = None
) -> None:
    """Download every model, tokenizer and data set of a study, so that it runs with HF_HUB_OFFLINE=1."""
    from evalcore.planning import fetching
    from evalcore.store.resolved_inputs import load_stored_study

    trust_models(allow_unsafe_models)
    is_stored = study_file in studies.names(workspace)
    study = load_stored_study(workspace, study_file)[0] if is_stored else read_study(study_file)
    fetching.fetch(checked_plan(workspace, study, data_dir))
    terminal.say(
        "Everything is downloaded. The study now runs with HF_HUB_OFFLINE=1 on any machine that shares this cache."
    )


def status(
    workspace: OpenWorkspace,
    study: Annotated[str | None, typer.Argument()] = None,
    resume: Annotated[
        bool | None,
        typer.Option(
            help="Start a scheduler if runs wait and none is alive. Default: only on the machine that ran the last one."
        ),
    ] = None,
) -> None:
    """Show every study's progress, or one study's runs."""
    try:
        _resume(workspace, resume)
    except hosts.OtherHostError:
        if resume or not hosts.other_scheduler_host(workspace):
            raise
        terminal.print_note(hosts.read_scheduler_note(workspace))
        return
    if study is None:
        terminal.print_studies(workspace)
    elif study in pretrainings.load_all(workspace) and study not in studies.names(workspace):
        pretraining.print_state(workspace, study)
    else:
        state = study_state(workspace, stored_name(workspace, study), resume=False)
        terminal.print_runs(state)
        terminal.print_failures(workspace, state)
    terminal.print_exports([job for job in queue.standalone_jobs(workspace) if study in (None, job[0])])
    terminal.GpuProblemPrinter(workspace).print_new()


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
    workspace: OpenWorkspace,
    study: Annotated[str | None, typer.Argument(help="May be left out if only one study is running.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Cancel every run in the workspace.")] = False,
) -> None:
    """Stop a pre-training, or a study's unfinished runs. Finished runs stay, and a new launch continues."""
    active = [name for name, tally in studies.status_counts(workspace).items() if tally["queued"] + tally["running"]]
    active += sorted(search.searching_studies(workspace) - set(active))
    pretraining_now = [name for name, stored in pretrainings.load_all(workspace).items() if stored.active]
    active += pretraining_now
    if study is None and not every and len(active) > 1:
        raise EvalcoreError(f"Several are running: {words.join_words(active)}. Name one, or pass --all.")
    if study in pretraining_now:
        cancelled = pretrainings.cancel(workspace, pretrainings.find(workspace, study))
    else:
        cancelled = studies.cancel(workspace, stored_name(workspace, study)) if study else queue.cancel_all(workspace)
    if any(workspace.slurm.glob("evalcore-*")):  # Only a scheduler can cancel their Slurm jobs.
        ensure_scheduler(workspace)
    terminal.say(f"Cancelled {words.pluralise(cancelled, 'run')}.")
