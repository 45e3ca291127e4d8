"""The `evalcore` command. Each command imports what it needs, so that the light ones start quickly."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

import evalcore
from evalcore.cli import data, explain, housekeeping, models, paper, pretraining, running, tables, terminal
from evalcore.cli.common import (
    WORKSPACE_HELP,
    DataDir,
    OpenWorkspace,
    Ray,
    Unsafe,
    checked_plan,
    trust_models,
    wait_for,
)
from evalcore.errors import EvalcoreError, without_secrets
from evalcore.system.paths import expand_home
from evalcore.system.processes import collect_garbage_rarely

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(asked: bool) -> None:
    if asked:
        print(evalcore.__version__)
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    workspace: Annotated[Path | None, typer.Option("--workspace", "-w", help=WORKSPACE_HELP)] = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Fine-tune language models over tasks and seeds, and see which is really better, and why."""
    context.obj = workspace


app.command()(running.run)
app.command()(running.check)
app.command()(running.fetch)


@app.command()
def preset(name: Annotated[str, typer.Argument(help="quick-start, amos, istar, amos-reduced, ...")]) -> None:
    """Print a preset as a study file, to start your own from."""
    from evalcore.config.study_file import preset_path

    print(preset_path(name).read_text(encoding="utf-8"), end="")


app.command()(running.status)
app.command()(running.cancel)
app.command()(tables.table)
app.command()(explain.explain)
app.command()(tables.study_file)
app.command()(tables.submission)
app.command()(paper.figure)
app.command()(paper.paper)
app.command()(paper.mlflow)
app.command()(models.export_model)
app.command()(models.predict)


@app.command()
def geometry(
    workspace: OpenWorkspace,
    model: Annotated[str, typer.Argument(help="A hub id or a folder.")],
    task: Annotated[str, typer.Option(help="The task whose validation text the model reads.")],
    pooled: Annotated[bool, typer.Option("--pooled", help="Measure the pooled states, not all tokens.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Measure a model's geometry by layer, with no training."""
    from evalcore.analysis.geometry import MEASURES
    from evalcore.config.study import geometry_study
    from evalcore.results.loading import Results
    from evalcore.scheduler.launching import expecting_runs, launch

    study = geometry_study(model, task)
    with expecting_runs(workspace, study, is_local=True):
        key = launch(workspace, checked_plan(workspace, study, data_dir))
    if not wait_for(workspace, key):
        raise typer.Exit(1)
    results = Results.load(workspace, [key])
    snapshots, problems = results.snapshots(results.done, list(MEASURES))
    if problems:
        raise EvalcoreError(problems[0])
    frame = snapshots.loc[snapshots["tokens"] == ("pooled" if pooled else "all"), ["layer", *MEASURES, "points"]]
    if as_csv:
        print(frame.to_csv(index=False), end="")
    else:
        terminal.print_frame(frame)


app.add_typer(data.app, name="data")
app.command()(pretraining.pretrain)
app.command()(pretraining.series)
app.command()(housekeeping.retrain)
app.command()(housekeeping.rename)
app.command()(housekeeping.delete)
app.command()(housekeeping.restore)
app.command()(housekeeping.archive)
app.command("import")(housekeeping.import_archive)
app.command()(housekeeping.trust)
app.command()(housekeeping.disk)
app.command()(housekeeping.clean)
app.command()(housekeeping.doctor)


@app.command()
def ui(
    workspace: OpenWorkspace,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback makes the server shared: see --allow.")
    ] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(help="Default: 8501, or the next free one.")] = None,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
    allow: Annotated[
        list[Path] | None, typer.Option(help="On a shared server: a folder that typed paths may be in.")
    ] = None,
    allow_unsafe_models: Unsafe = False,
    ray: Ray = None,
    data_dir: DataDir = None,
) -> None:
    """Serve the dashboard."""
    from evalcore.ui.server import ALLOWED_VARIABLE, RAY_VARIABLE, serve

    trust_models(allow_unsafe_models)
    more = {
        ALLOWED_VARIABLE: os.pathsep.join(str(expand_home(folder).absolute()) for folder in allow or ()),
        RAY_VARIABLE: ray,
    }
    serve(workspace, data_dir, host, port, browser, {k: v for k, v in more.items() if v})


def main() -> None:
    terminal.allow_any_encoding()
    collect_garbage_rarely()
    try:
        app()
    except (EvalcoreError, OSError) as error:
        terminal.say(without_secrets(str(error)), "red")
        sys.exit(2)
