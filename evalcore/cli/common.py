"""Options and steps that several commands share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalcore.cli import terminal
from evalcore.store import studies
from evalcore.store.database import network_notice
from evalcore.store.reserve import release_reserve_if_full
from evalcore.store.workspace import Workspace

if TYPE_CHECKING:
    from evalcore.config.cluster import Cluster
    from evalcore.config.study import Study
    from evalcore.planning.plan import Plan

DataDir = Annotated[
    Path | None, typer.Option(help="A folder in GLUE's layout. Default: EVALCORE_DATA_DIR, or the hub.")
]
StudyFile = Annotated[str, typer.Argument(metavar="STUDY.yaml", help="A study file, or a preset's name.")]


Stored = Annotated[str, typer.Argument(help="A stored study.")]
Protocol = Annotated[str | None, typer.Option(help="Read the runs under another protocol.")]
Best = Annotated[bool, typer.Option("--best", help="Keep each sweep's best point per task.")]
Shown = Annotated[list[str] | None, typer.Option(help="Show only these, in this order.")]
NamedSlices = Annotated[
    list[str] | None, typer.Option("--slice", help="A slice to test, such as 'channel = movie' or 'length >= 30'.")
]
Detach = Annotated[bool, typer.Option("--detach", help="Queue the work and return.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Send runs to this Ray cluster.")]
Unsafe = Annotated[
    bool,
    typer.Option("--allow-unsafe-models", help="Let a model run its own code, and unpickle its weights unchecked."),
]


def trust_models(asked: bool) -> None:
    if asked:
        from evalcore.runs.checkpoint import TRUST_VARIABLE

        os.environ[TRUST_VARIABLE] = "1"


def _open_workspace(context: typer.Context, given: Path | None) -> Workspace:
    """Open the workspace. --workspace may come before or after the command."""
    workspace = Workspace.at(given or context.obj)
    if context.command.name in ("disk", "clean", "delete", "cancel"):
        release_reserve_if_full(workspace)
    notice = network_notice(workspace)
    if notice:
        terminal.say(notice, "yellow")
    return workspace


WORKSPACE_HELP = "The workspace. Default: EVALCORE_WORKSPACE, or ~/.evalcore."
OpenWorkspace = Annotated[
    Workspace,
    typer.Option(
        "--workspace",
        "-w",
        help=WORKSPACE_HELP,
        metavar="<path>",
        parser=Path,
        callback=_open_workspace,
        default_factory=lambda: None,
        show_default=False,
    ),
]


def read_study(name: str) -> "Study":
    from evalcore.config.study_file import PRESET_TITLES, load_study, preset

    return preset(name) if name in PRESET_TITLES and not Path(name).is_file() else load_study(name)


def checked_plan(
    workspace: Workspace, study: "Study", data_dir: Path | None, cluster: "Cluster | None" = None
) -> "Plan":
    from evalcore.planning.plan import data_folder, make_plan
    from evalcore.report.sentences import code_notes, data_notes, data_warnings, difference_lines, plan_sentence
    from evalcore.store.resolved_inputs import ResolvedInputs

    given = ResolvedInputs(data_dir=data_folder(data_dir), **vars(cluster) if cluster else {})
    with terminal.saying_if_slow("Checking the models and the data …"):
        plan = make_plan(workspace, study, given)
    terminal.say(f"{study.name}: {plan_sentence(plan)}")
    for line in difference_lines(plan):
        terminal.say(line)
    if plan.machine.warning:
        terminal.say(plan.machine.warning, "yellow")
    for note in code_notes(plan):
        terminal.say(note)
    for note in data_notes(plan):
        terminal.say(note, "dim")
    for warning in data_warnings(plan):
        terminal.say(warning, "yellow")
    return plan


def wait_for(workspace: Workspace, key: studies.StudyKey) -> bool:
    """Wait for a study, and return whether every run is done."""
    try:
        state = terminal.wait(workspace, key)
    except KeyboardInterrupt:
        terminal.say("The runs continue in the background. See `evalcore status` and `evalcore cancel`.")
        raise typer.Exit(130) from None
    terminal.print_failures(workspace, state)
    return not state.unfinished and not state.search_error


def stored_name(workspace: Workspace, study: str) -> str:
    """Return a stored study's name, given that name or the study's file."""
    return read_study(study).name if study not in studies.names(workspace) and Path(study).is_file() else study


def train_and_print(
    workspace: Workspace,
    study: "Study",
    data_dir: Path | None,
    detach: bool,
    cluster: "Cluster",
) -> None:
    from evalcore.scheduler.launching import expecting_runs, launch

    with expecting_runs(workspace, study, is_local=not (cluster.ray or cluster.slurm)):
        key = launch(workspace, checked_plan(workspace, study, data_dir, cluster))
    if not detach:
        # These are imported while the runs work.
        from evalcore.report.sheet import Sheet
        from evalcore.results.loading import Results

        complete = wait_for(workspace, key)
        protocol_results = Results.load(workspace, [key]).read()
        terminal.print_sheet(Sheet(protocol_results.table, verdicts=protocol_results.verdicts()), protocol_results)
        raise typer.Exit(0 if complete else 1)
