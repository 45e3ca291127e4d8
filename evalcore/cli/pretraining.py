"""`evalcore pretrain` and `evalcore series`."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from evalcore.cli import terminal
from evalcore.cli.cluster_options import with_cluster_options
from evalcore.cli.common import DataDir, Detach, OpenWorkspace, train_and_print
from evalcore.errors import EvalcoreError
from evalcore.store import pretrainings
from evalcore.store.workspace import Workspace
from evalcore.system.disk import output_folder

if TYPE_CHECKING:
    from evalcore.config.cluster import Cluster

Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any other setting.")]


def _assigned(assignments: list[str] | None) -> dict[str, Any]:
    from evalcore.config.study_file import parse_yaml

    wrong = [assignment for assignment in assignments or () if "=" not in assignment]
    if wrong:
        raise EvalcoreError(f"--set takes NAME=VALUE, not '{wrong[0]}'.")
    return {name: parse_yaml(value) for name, value in (assignment.split("=", 1) for assignment in assignments or ())}


@with_cluster_options
def pretrain(
    workspace: OpenWorkspace,
    cluster: "Cluster",
    corpus: Annotated[list[str], typer.Argument(help="Text files, folders or hub:REPOSITORY; or one YAML file.")],
    name: Annotated[str | None, typer.Option(help="Default: the name of the first file or folder.")] = None,
    size: Annotated[str | None, typer.Option(help="tiny, small, medium or paper.")] = None,
    architecture: Annotated[str | None, typer.Option(help="transformer or lstm.")] = None,
    steps: Annotated[int | None, typer.Option()] = None,
    start_from: Annotated[str | None, typer.Option(help="A decoder to continue, or an encoder to adapt.")] = None,
    leave_out: Annotated[list[str] | None, typer.Option(help="A study whose scored texts are left out.")] = None,
    assignments: Assignments = None,
    output: Annotated[Path | None, typer.Option(help="Also copy the last checkpoint to this new folder.")] = None,
    detach: Detach = False,
) -> None:
    """Pre-train a decoder, or adapt an encoder, and print its folder. The same command again resumes it."""
    from evalcore.config.model_names import PRETRAINED
    from evalcore.pretraining import launching
    from evalcore.pretraining.config import Pretraining, checkpoint_folder, load_pretraining
    from evalcore.pretraining.report import pretrain_plan_sentence

    if output and (detach or output.exists()):
        raise EvalcoreError("--output takes a folder that does not exist yet, and cannot go with --detach.")
    if len(corpus) == 1 and Path(corpus[0]).suffix in (".yaml", ".yml"):
        fields = load_pretraining(corpus[0]).model_dump()
    else:
        fields = {"name": Path(corpus[0]).absolute().stem, "corpus": corpus}
    flags: dict[str, Any] = {"name": name, "size": size, "architecture": architecture, "steps": steps}
    flags |= {"start_from": start_from, "leave_out": leave_out}
    settings = Pretraining(**fields | {k: v for k, v in flags.items() if v is not None} | _assigned(assignments))
    with launching.expecting_pretraining(workspace, cluster):
        plan = launching.make_plan(workspace, settings, cluster)
        notice = launching.launch(workspace, plan)
    if notice:
        terminal.say(notice, "yellow")
    terminal.say(f"{settings.name}: {pretrain_plan_sentence(plan)}")
    for warning in plan.warnings:
        terminal.say(warning, "yellow")
    if not detach:
        stored = _wait(workspace, settings.name)
        folder = stored.folder / checkpoint_folder(stored.steps[-1])
        terminal.say(f"A recipe can name it as {PRETRAINED}{settings.name}, or by this folder:")
        if output:
            with output_folder(output) as scratch:
                shutil.copytree(folder, scratch)
        print(output or folder)


def _wait(workspace: Workspace, name: str) -> pretrainings.StoredPretraining:
    from evalcore.pretraining.launching import follow
    from evalcore.pretraining.report import pretrain_sentence

    columns = (BarColumn(20), TextColumn("{task.description}", markup=False))
    try:
        with Progress(*columns, console=Console(stderr=True), transient=True) as bars:
            bar = bars.add_task("", total=1)
            troubles = terminal.GpuProblemPrinter(workspace, bars.console)
            for stored in follow(workspace, name):
                troubles.print_new()
                bars.update(bar, completed=stored.fraction, description=pretrain_sentence(stored))
    except KeyboardInterrupt:
        terminal.say("It continues in the background. See `evalcore status` and `evalcore cancel`.")
        raise typer.Exit(130) from None
    terminal.say(pretrain_sentence(stored))
    if not stored.result:
        terminal.say(f"Log: {workspace.log(stored.run)}")
        raise typer.Exit(1)
    return stored


def print_state(workspace: Workspace, name: str) -> None:
    from evalcore.pretraining.report import pretrain_sentence
    from evalcore.store import pretrainings

    print(pretrain_sentence(pretrainings.find(workspace, name)))


@with_cluster_options
def series(
    workspace: OpenWorkspace,
    cluster: "Cluster",
    name: Annotated[str, typer.Argument(help="A finished pre-training.")],
    task: Annotated[list[str], typer.Option(help="A task to evaluate on. Repeatable.")],
    fine_tune: Annotated[bool, typer.Option("--fine-tune", help="Fine-tune each. Without it, zero-shot.")] = False,
    seeds: Annotated[int, typer.Option(min=1, help="How many, for fine-tuning.")] = 3,
    assignments: Assignments = None,
    detach: Detach = False,
    data_dir: DataDir = None,
) -> None:
    """Evaluate every checkpoint of a pre-training, as a study."""
    from evalcore.config.overrides import nest_settings
    from evalcore.pretraining.series import series_study

    settings = nest_settings(_assigned(assignments))
    training = settings if fine_tune else {"zero_shot": True} | settings
    train_and_print(
        workspace, series_study(workspace, name, task, training, list(range(1, seeds + 1))), data_dir, detach, cluster
    )
