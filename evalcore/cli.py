"""The `evalcore` command. Each command imports what it needs, so that the light ones start quickly."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import evalcore
from evalcore import terminal
from evalcore.errors import EvalcoreError
from evalcore.jobs.watch import look
from evalcore.report import words
from evalcore.store import queue, studies
from evalcore.store.workspace import Workspace

if TYPE_CHECKING:
    from evalcore.jobs.plan import Plan
    from evalcore.spec.study import Study

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Where = Annotated[
    Path | None, typer.Option("--workspace", "-w", help="The workspace. Default: EVALCORE_WORKSPACE, or ~/.evalcore.")
]
DataDir = Annotated[
    Path | None, typer.Option(help="A folder in GLUE's layout. Default: EVALCORE_DATA_DIR, or the hub.")
]
StudyFile = Annotated[str, typer.Argument(metavar="STUDY.yaml", help="A study file, or a preset's name.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(evalcore.__version__)
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    workspace: Where = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Fine-tune language models over tasks and seeds, and see which is really better, and why."""
    context.obj = workspace


def _workspace(context: typer.Context, given: Path | None) -> Workspace:
    """--workspace may stand before the command or after it."""
    return Workspace.at(given or context.obj)


def _study(name: str) -> "Study":
    from evalcore.spec.study_file import PRESET_TITLES, load_study, preset

    return preset(name) if name in PRESET_TITLES and not Path(name).is_file() else load_study(name)


def _plan(workspace: Workspace, study: "Study", data_dir: Path | None) -> "Plan":
    from evalcore.jobs.plan import data_folder, make_plan
    from evalcore.report.sentences import plan_sentence
    from evalcore.store.pins import Pins

    plan = make_plan(workspace, study, Pins(data_dir=data_folder(data_dir)))
    terminal.say(f"{study.name}: {plan_sentence(plan)}")
    return plan


def _wait(workspace: Workspace, name: str) -> bool:
    """Whether every run is done."""
    try:
        state = terminal.wait(workspace, name)
    except KeyboardInterrupt:
        terminal.say("The runs go on in the background. See `evalcore status` and `evalcore cancel`.")
        raise typer.Exit(130) from None
    terminal.print_failures(workspace, state)
    return state.counts["done"] == len(state.runs)


@app.command()
def run(
    context: typer.Context,
    study_file: StudyFile,
    detach: Annotated[bool, typer.Option("--detach", help="Queue the runs and return.")] = False,
    data_dir: DataDir = None,
    workspace: Where = None,
) -> None:
    """Train what a study lacks, wait, and print its table. Exits with 1 if a run failed."""
    from evalcore.jobs.plan import launch
    from evalcore.report.sheet import Sheet
    from evalcore.results import Results

    place, study = _workspace(context, workspace), _study(study_file)
    launch(place, _plan(place, study, data_dir))
    if not detach:
        complete = _wait(place, study.name)
        terminal.print_sheet(Sheet(Results.load(place, [study.name]).read().table))
        raise typer.Exit(0 if complete else 1)


@app.command()
def check(context: typer.Context, study_file: StudyFile, data_dir: DataDir = None, workspace: Where = None) -> None:
    """Check a study's models and data, and estimate its time. Nothing is queued."""
    _plan(_workspace(context, workspace), _study(study_file), data_dir)


@app.command()
def preset(name: Annotated[str, typer.Argument(help="quick-start, amos, istar, amos-reduced, ...")]) -> None:
    """Print a preset as a study file, to start your own from."""
    from evalcore.spec.study_file import preset_path

    print(preset_path(name).read_text(encoding="utf-8"), end="")


@app.command()
def status(
    context: typer.Context, study: Annotated[str | None, typer.Argument()] = None, workspace: Where = None
) -> None:
    """Show every study's progress, or one study's runs."""
    place = _workspace(context, workspace)
    if study is None:
        terminal.print_studies(place)
    else:
        state = look(place, _stored_name(place, study))
        terminal.print_runs(state)
        terminal.print_failures(place, state)


@app.command()
def cancel(
    context: typer.Context,
    study: Annotated[str | None, typer.Argument(help="May be left out when only one study is under way.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Cancel every run in the workspace.")] = False,
    workspace: Where = None,
) -> None:
    """Stop a study's unfinished runs. Finished ones stay, and running the study again trains the rest."""
    place = _workspace(context, workspace)
    active = [name for name, tally in studies.counts(place).items() if tally["queued"] + tally["running"]]
    if study is None and not every and len(active) > 1:
        raise EvalcoreError(f"Several studies are under way: {words.listed(active)}. Name one, or pass --all.")
    cancelled = studies.cancel(place, _stored_name(place, study)) if study else queue.cancel_all(place)
    terminal.say(f"Cancelled {words.count(cancelled, 'run')}.")


def _stored_name(workspace: Workspace, study: str) -> str:
    """A stored study may also be named by its file."""
    return _study(study).name if study not in studies.names(workspace) and Path(study).is_file() else study


@app.command()
def table(
    context: typer.Context,
    study: Annotated[list[str], typer.Argument(help="One stored study or several, by name or file.")],
    output_format: Annotated[str | None, typer.Option("--format", "-f", help="csv, md, latex or json.")] = None,
    protocol: Annotated[str | None, typer.Option(help="Read the runs under another protocol.")] = None,
    baseline: Annotated[str | None, typer.Option(help="Add verdicts against this recipe.")] = None,
    best: Annotated[bool, typer.Option("--best", help="Keep each sweep's best point per task.")] = False,
    published: Annotated[bool, typer.Option("--published", help="Add published rows.")] = False,
    decimals: Annotated[int, typer.Option(min=0, max=6)] = 1,
    workspace: Where = None,
) -> None:
    """Print a study's results table."""
    from evalcore.report.exports import find_format
    from evalcore.report.sheet import Sheet
    from evalcore.results import Results

    place = _workspace(context, workspace)
    reading = Results.load(place, [_stored_name(place, name) for name in study]).read(protocol, best, published)
    sheet = Sheet(reading.table, decimals, reading.verdicts(baseline) if baseline else ())
    if output_format:
        sys.stdout.buffer.write(find_format(output_format).write(sheet).encode())
    else:
        terminal.print_sheet(sheet)


@app.command()
def geometry(
    context: typer.Context,
    model: Annotated[str, typer.Argument(help="A hub id or a folder.")],
    task: Annotated[str, typer.Option(help="The task whose validation text the model reads.")],
    pooled: Annotated[bool, typer.Option("--pooled", help="Measure the pooled token, not all tokens.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    data_dir: DataDir = None,
    workspace: Where = None,
) -> None:
    """Measure a model's geometry by layer, with no training."""
    from evalcore.analysis.geometry import MEASURES
    from evalcore.jobs.plan import launch
    from evalcore.results import Results
    from evalcore.spec.study import geometry_study

    place, study = _workspace(context, workspace), geometry_study(model, task)
    launch(place, _plan(place, study, data_dir))
    if not _wait(place, study.name):
        raise typer.Exit(1)
    results = Results.load(place, [study.name])
    snapshots, problems = results.snapshots(results.done, list(MEASURES))
    if problems:
        raise EvalcoreError(problems[0])
    frame = snapshots.loc[snapshots["tokens"] == ("pooled" if pooled else "all"), ["layer", *MEASURES, "points"]]
    if as_csv:
        print(frame.to_csv(index=False), end="")
    else:
        terminal.print_frame(frame)


@app.command()
def ui(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="Whoever reaches this address can run jobs as you.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(help="Default: 8501, or the next free one.")] = None,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
    data_dir: DataDir = None,
    workspace: Where = None,
) -> None:
    """Serve the dashboard."""
    from evalcore.ui.server import serve

    serve(_workspace(context, workspace), data_dir, host, port, browser)


def main() -> None:
    try:
        app()
    except EvalcoreError as error:
        terminal.say(str(error), "red")
        sys.exit(2)
