"""The commands that write results out."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalcore.cli import terminal
from evalcore.cli.common import Best, NamedSlices, OpenWorkspace, Protocol, Shown, Stored, stored_name
from evalcore.errors import EvalcoreError
from evalcore.store import search
from evalcore.system.disk import output_file

if TYPE_CHECKING:
    from evalcore.report.sheet import Sheet
    from evalcore.results.protocol_results import ProtocolResults

FORMAT_HELP = (
    "csv, md, latex, json, xlsx, html, runs, predictions, labels, cost, classes, slices, explanation, forecast, "
    "geometry or methods."
)


def write_output(pieces: Iterable[bytes], output: Path | None) -> None:
    if output is None:
        for piece in pieces:
            if b"\0" in piece and sys.stdout.isatty():
                raise EvalcoreError("This format is not text. Name a file with --output.")
            sys.stdout.buffer.write(piece)
        return
    with output_file(output) as file:
        file.writelines(pieces)


def table(
    workspace: OpenWorkspace,
    study: Annotated[list[str], typer.Argument(help="One stored study or several, by name or file.")],
    output_format: Annotated[str | None, typer.Option("--format", "-f", help=FORMAT_HELP)] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file to write. Its ending can stand for the format.")
    ] = None,
    protocol: Protocol = None,
    baseline: Annotated[
        str | None, typer.Option(help="Add verdicts against this recipe. Default: the study's.")
    ] = None,
    best: Best = False,
    published: Annotated[bool, typer.Option("--published", help="Add published rows.")] = False,
    row: Shown = None,
    column: Shown = None,
    decimals: Annotated[int | None, typer.Option(min=0, max=6, help="Default: 1, and CSV unrounded.")] = None,
    text_width: Annotated[
        int | None,
        typer.Option(min=200, max=1000, help="For LaTeX: the width of the page's text, in points. Default: 345."),
    ] = None,
    fail_if_worse: Annotated[
        bool, typer.Option("--fail-if-worse", help="Exit with 1 if a recipe is worse or less stable than the baseline.")
    ] = False,
    named_slices: NamedSlices = None,
) -> None:
    """Print a study's results table, or write it in any format."""
    from evalcore.analysis.arranging import arrange_table
    from evalcore.report.exports import find_format
    from evalcore.report.palette import Palette
    from evalcore.report.sheet import TEXT_WIDTH, Sheet
    from evalcore.results.loading import Results

    if named_slices and not fail_if_worse:
        raise EvalcoreError("--slice is for --fail-if-worse. To see a slice's gap, give it to `evalcore explain`.")
    protocol_results = Results.load(workspace, [stored_name(workspace, name) for name in study]).read(
        protocol, best, published
    )
    verdicts = protocol_results.verdicts(baseline)
    arranged, verdicts = arrange_table(protocol_results.table, verdicts, row or (), column or (), {})
    sheet = Sheet(
        arranged, decimals, verdicts, Palette.of_runs(protocol_results.results.runs), text_width or TEXT_WIDTH
    )
    name = output_format or (output and output.suffix.lstrip("."))
    if name:
        write_output(find_format(name).pieces(sheet, protocol_results, as_file=output is not None), output)
    elif output:
        raise EvalcoreError(f"Say with --format what to write to {output}: {FORMAT_HELP}")
    else:
        terminal.print_sheet(sheet, protocol_results)
    if any(note.mark == "mixed" for run in protocol_results.runs for note in run.marks):
        terminal.say(
            "Some cells mix versions or precisions. `evalcore retrain` trains the mismatched seeds again.", "yellow"
        )
    if any(run.outdated for run in protocol_results.runs):
        terminal.say("Some runs are outdated. `evalcore retrain` replaces them.", "yellow")
    if fail_if_worse:
        _gate(sheet, protocol_results)
    if named_slices:
        _gate_slices(sheet, protocol_results, named_slices)


def _gate_slices(sheet: "Sheet", protocol_results: "ProtocolResults", names: list[str]) -> None:
    from evalcore.report.explanations import explained_gaps

    worse = [
        f"{gap.recipe} on {gap.column.title} in {one.name} ({sheet.number(one.gap, sign=True)})"
        for gap, slices in explained_gaps(sheet, protocol_results, slices=names)
        for one in slices
        if one.outcome == "worse"
    ]
    if worse:
        terminal.say(f"Worse than {sheet.baseline}: {', '.join(worse)}.", "red")
        raise typer.Exit(1)


def _gate(sheet: "Sheet", protocol_results: "ProtocolResults") -> None:
    """Exit with 1 if a recipe is worse. A missing verdict is an error, so that no pipeline passes for lack of runs."""
    verdicts = sheet.verdicts_on_scores
    for outcome in ("worse", "less stable"):
        cells = [f"{v.recipe} on {sheet.short_title(v.key)}" for v in verdicts if v.outcome == outcome]
        if cells:
            terminal.say(f"{outcome.capitalize()} than {sheet.baseline}: {', '.join(cells)}.", "red")
            raise typer.Exit(1)
    mixed = [verdict for verdict in verdicts if verdict.is_tested and verdict.outcome == "no verdict"]
    if mixed:  # Either its typical run or its score is worse.
        terminal.say(f"{mixed[0].recipe} on {sheet.short_title(mixed[0].key)}: {mixed[0].reason}.", "red")
        raise typer.Exit(1)
    if not verdicts:
        raise EvalcoreError(
            "--fail-if-worse needs a baseline, and another recipe with scores. Name one with --baseline."
        )
    untested = [verdict for verdict in verdicts if verdict.outcome == "no verdict"]
    if untested:
        raise EvalcoreError(f"--fail-if-worse: {untested[0].recipe} has no verdict: {untested[0].reason}.")
    recipes = {*sheet.names, *(v.baseline for v in verdicts)}
    tasks = {column.task.name for column in sheet.columns}
    is_searching = search.searching_studies(protocol_results.results.workspace) & set(protocol_results.results.resolved)
    if is_searching or any(
        run.status != "done" for run in protocol_results.runs if run.recipe in recipes and run.task in tasks
    ):
        raise EvalcoreError("--fail-if-worse: some runs have not finished, so the verdicts may change.")
    doubtful = [verdict for verdict in verdicts if not verdict.is_within_margin]
    if doubtful:
        cells = [f"{verdict.recipe} on {sheet.short_title(verdict.key)}" for verdict in doubtful]
        terminal.say(f"Not shown to be at most {doubtful[0].margin:g} worse: {', '.join(cells)}.", "red")
        raise typer.Exit(1)


def study_file(workspace: OpenWorkspace, study: Stored) -> None:
    """Print the study file that reproduces a stored study, with its models' revisions fixed."""
    from evalcore.report.methods import pinned_study
    from evalcore.store.resolved_inputs import load_stored_study

    write_output([pinned_study(*load_stored_study(workspace, study)).encode()], None)


def submission(
    workspace: OpenWorkspace,
    study: Annotated[str, typer.Argument(help="A stored study that ran with predict_test.")],
    recipe: Annotated[str | None, typer.Option(help="Default: the first.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("submission.zip"),
) -> None:
    """Write a zip for the GLUE leaderboard."""
    from evalcore.report.exports import glue
    from evalcore.results.loading import Results

    results = Results.load(workspace, [stored_name(workspace, study)])
    recipe = recipe or results.recipes[0]
    protocol_results = results.only([recipe]).read()
    write_output([glue.to_glue(protocol_results, recipe)], output)
    lacking = glue.lacking(glue.best_runs(protocol_results, recipe))
    if lacking:
        terminal.say(f"The leaderboard also wants {', '.join(lacking)}, whose tasks are not in this study.", "yellow")
