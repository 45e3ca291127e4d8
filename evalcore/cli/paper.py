"""The commands that take a study into a paper, or into MLflow."""

from pathlib import Path
from typing import Annotated

import typer

from evalcore.cli import terminal
from evalcore.cli.common import Best, OpenWorkspace, Protocol, Shown, Stored, stored_name
from evalcore.errors import EvalcoreError
from evalcore.report import words
from evalcore.system.disk import output_file

Baseline = Annotated[str | None, typer.Option(help="Default: the study's, or else its first recipe.")]
Width = Annotated[int | None, typer.Option(help="In points. Default: 219, a column; ACL's page is 455.")]


def figure(
    workspace: OpenWorkspace,
    study: Annotated[str, typer.Argument(help="A stored study, or a pre-training.")],
    chart: Annotated[
        str | None, typer.Argument(help="The chart's name. Without it, the study's charts are listed.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=".pdf, .svg or .png. Default: CHART.pdf")
    ] = None,
    width: Width = None,
    task: Annotated[str | None, typer.Option(help="For a chart of one task. Default: the first.")] = None,
    row: Shown = None,
    column: Shown = None,
    by: Annotated[str | None, typer.Option(help="For slices: a column of your file.")] = None,
    layer: Annotated[int | None, typer.Option(help="For geometry. Default: the last.")] = None,
    pooled: Annotated[bool, typer.Option("--pooled", help="For geometry: the pooled states.")] = False,
    baseline: Baseline = None,
    protocol: Protocol = None,
    best: Best = False,
) -> None:
    """Write one chart, sized for a paper."""
    from evalcore import api
    from evalcore.report import images

    name = stored_name(workspace, study)
    width = width or images.COLUMN_WIDTH
    options = {"task": task, "rows": row or (), "columns": column or (), "by": by, "layer": layer, "pooled": pooled}
    options |= {"baseline": baseline, "protocol": protocol, "best": best}
    if chart is None:
        print("\n".join(api.figures(name, workspace=workspace.root, **options)))
        return
    output = output or Path(f"{words.file_stem(chart)}.pdf")
    images.image_format(output)
    images.write_images({output: api.figure(name, chart, width=width, workspace=workspace.root, **options)})
    print(output)


def paper(
    workspace: OpenWorkspace,
    study: Stored,
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder. Files of the same names are replaced.")],
    image: Annotated[str, typer.Option("--format", "-f", help="The format of the figures: pdf, svg or png.")] = "pdf",
    width: Width = None,
    baseline: Baseline = None,
    protocol: Protocol = None,
    best: Best = False,
) -> None:
    """Write a study's table, figures, methods paragraph and study file into a folder."""
    from dataclasses import replace

    from evalcore.report import images
    from evalcore.report.charts import STUDY_CHARTS, Charts, sheet_of
    from evalcore.report.exports import FORMATS
    from evalcore.report.methods import pinned_study
    from evalcore.results.loading import Results

    results = Results.load(workspace, [stored_name(workspace, study)])
    if not results.done:
        raise EvalcoreError(f"'{results.name}' has no finished run yet.")
    protocol_results = results.read(protocol, best)
    charts = Charts(sheet_of(protocol_results, baseline), protocol_results)
    images.image_format(Path(f"figure.{image}"))
    with images.printed(width or images.COLUMN_WIDTH):
        figures = dict(charts.every(STUDY_CHARTS))
        for number, task in enumerate(dict.fromkeys(run.task for run in results.runs), start=1):
            stem = words.file_stem(task) if words.file_stem(task) == task else f"{number}-{words.file_stem(task)}"
            of_task = replace(charts, task=task).every(
                ["cost", "classes", "loss", "explanation", "layers", "against-score", "against-weight"]
            )
            figures |= {f"{name}-{stem}": drawn for name, drawn in of_task}
        files = {output / "figures" / f"{name}.{image}": images.on_white(drawn) for name, drawn in figures.items()}
    (output / "figures").mkdir(parents=True, exist_ok=True)
    texts = {"table.tex": "latex", "table.md": "md", "table.csv": "csv", "runs.csv": "runs", "methods.txt": "methods"}
    contents = {name: FORMATS[known].content(charts.sheet, protocol_results) for name, known in texts.items()}
    contents["study.yaml"] = pinned_study(results.studies[0], results.resolved[results.name]).encode()
    for name, content in contents.items():
        with output_file(output / name) as file:
            file.write(content)
    images.write_images(files)
    terminal.say(
        f"Wrote the table, the methods, the study file and {words.pluralise(len(files), 'figure')} to {output}."
    )


def mlflow(
    workspace: OpenWorkspace,
    study: Stored,
    tracking_uri: Annotated[str | None, typer.Option(help="Default: MLFLOW_TRACKING_URI, or MLflow's own.")] = None,
    experiment: Annotated[str | None, typer.Option(help="Default: the study's name.")] = None,
) -> None:
    """Write a study's finished runs, settings and curves to MLflow. Runs that it already has are skipped."""
    from evalcore import api

    written = api.to_mlflow(
        stored_name(workspace, study), tracking_uri, experiment=experiment, workspace=workspace.root
    )
    terminal.say(f"Wrote {words.pluralise(written, 'run')} to MLflow.")
