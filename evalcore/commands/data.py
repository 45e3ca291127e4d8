"""`evalcore data`."""

import json
import sys
from typing import Annotated

import typer

from evalcore import registry, terminal

app = typer.Typer(no_args_is_help=True, help="Work with your own data.", rich_markup_mode=None)
Guessed = Annotated[str | None, typer.Option(help="Default: guessed.")]


@app.command()
def inspect(
    file: Annotated[str, typer.Argument(help="CSV, TSV, JSON, JSON Lines, Parquet, xlsx, CoNLL or hub:REPOSITORY.")],
    validation: Annotated[str | None, typer.Option(help="A second file. Default: a split of the first.")] = None,
    kind: Annotated[str | None, typer.Option(help=f"One of {', '.join(registry.KINDS)}.")] = None,
    text: Guessed = None,
    text2: Guessed = None,
    label: Guessed = None,
    option: Annotated[list[str] | None, typer.Option(help="A column of options or labels. Give several.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Of a workbook with several.")] = None,
    header: Annotated[bool, typer.Option(help="Without one, the columns are 1, 2, 3, ...")] = True,
    encoding: Guessed = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print what would be read from a file: its kind, columns, rows, labels and first rows."""
    import pandas as pd

    from evalcore.spec.study import Study
    from evalcore.tasks.own.load import load_own
    from evalcore.tasks.own.summary import summarise

    fields = {"train": file, "validation": validation, "kind": kind, "text": text, "text2": text2, "label": label}
    fields_and_more = fields | {"options": option, "sheet": sheet, "header": header, "encoding": encoding}
    source = Study(name="inspect", data={"file": fields_and_more}, recipes=["none"]).data["file"]
    loaded = load_own("this data", source)
    summary = summarise(loaded)
    for note in loaded.notes:
        terminal.say(note)
    if as_json:
        sys.stdout.buffer.write(json.dumps(summary, indent=1, ensure_ascii=False).encode() + b"\n")
        return
    for name in ("kind", "encoding", "columns", "rows", "labels", "scores", "splits"):
        if value := summary.get(name):
            print(f"{name}: {', '.join(f'{k} = {v}' for k, v in value.items()) if isinstance(value, dict) else value}")
    first = pd.DataFrame(summary["first_rows"]).map(lambda value: " ".join(str(value).split())[:48])
    terminal.print_frame(first, text_columns=len(first.columns))
    for warning in loaded.warnings:
        terminal.say(warning, "yellow")
