"""The command that says where a gap lies."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from evalcore.cli import terminal
from evalcore.cli.common import Best, NamedSlices, OpenWorkspace, Protocol, Shown, stored_name
from evalcore.cli.tables import write_output
from evalcore.errors import EvalcoreError

_FORMATS = "csv, md, latex or json."
_LONGEST_EXAMPLE = 160


def explain(
    workspace: OpenWorkspace,
    study: Annotated[list[str], typer.Argument(help="One stored study or several, by name or file.")],
    baseline: Annotated[str | None, typer.Option(help="Default: the study's, or else its first recipe.")] = None,
    row: Shown = None,
    column: Shown = None,
    named_slices: NamedSlices = None,
    output_format: Annotated[str | None, typer.Option("--format", "-f", help=_FORMATS)] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file to write. Its ending can stand for the format.")
    ] = None,
    protocol: Protocol = None,
    best: Best = False,
) -> None:
    """Say in which slices of the scored rows each recipe's gap to the baseline lies."""
    from evalcore.analysis.arranging import arrange_table
    from evalcore.report import explanations
    from evalcore.report.exports import FORMATS, find_format
    from evalcore.report.exports.explanation import WRITERS, heading, note
    from evalcore.report.sheet import Sheet
    from evalcore.results.loading import Results

    protocol_results = Results.load(workspace, [stored_name(workspace, name) for name in study]).read(protocol, best)
    sheet = Sheet(arrange_table(protocol_results.table, [], row or (), column or (), {})[0])
    gaps = explanations.explained_gaps(sheet, protocol_results, baseline, named_slices or ())
    if output or output_format:
        asked = find_format(output_format or (output.suffix.lstrip(".") if output else ""))
        writer = next((WRITERS[name] for name in WRITERS if FORMATS[name] is asked), None)
        if writer is None:
            raise EvalcoreError(f"Say with --format what to write: {_FORMATS}")
        known = replace(asked, write=lambda sheet, _: writer(sheet, gaps))
        write_output(known.pieces(sheet, protocol_results, as_file=output is not None), output)
        return

    console = Console()
    for gap, slices in gaps:
        console.print(Text(heading(sheet, gap), "bold"), soft_wrap=True)
        if named_slices or len(slices) > 1:
            headings, *rows = explanations.printed_rows(sheet, slices)
            terminal.print_table(headings, [list(map(Text, texts)) for texts in rows])
        for one in slices if named_slices else slices[:-1]:
            console.print(Text(f"Examples of {one.name}:"), soft_wrap=True)
            for text in explanations.example_texts(gap, one):
                printable = "".join(character if character.isprintable() else " " for character in text)
                console.print(Text(f"  {printable[:_LONGEST_EXAMPLE]}", "dim"), soft_wrap=True)
        console.print()
    console.print(Text(note(gaps), "dim"), soft_wrap=True)
