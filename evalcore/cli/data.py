"""`evalcore data`."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalcore import registry
from evalcore.cli import terminal

if TYPE_CHECKING:  # these load pandas, which `evalcore --help` and `evalcore status` should not wait for
    from evalcore.data.user.load import LoadedData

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
    option: Annotated[list[str] | None, typer.Option(help="A column of options or labels. Repeatable.")] = None,
    label_name: Annotated[list[str] | None, typer.Option(help="What 0, 1, 2 ... stand for. Repeatable.")] = None,
    skip_label: Annotated[list[str] | None, typer.Option(help="Leave out the rows with this label.")] = None,
    keep_label: Annotated[list[str] | None, typer.Option(help="A label such as -1 that is a class here.")] = None,
    positive: Annotated[str | None, typer.Option(help="For two classes: the one whose F1 is reported.")] = None,
    separator: Annotated[str | None, typer.Option(help="The separator between a row's labels.")] = None,
    group: Annotated[str | None, typer.Option(help="A column whose rows stay on one side of a split.")] = None,
    split_column: Annotated[str | None, typer.Option(help="A column that names each row's split, or none.")] = None,
    copies: Annotated[str | None, typer.Option(help="leave_out, keep_near or keep, for copies of scored rows.")] = None,
    sentence: Annotated[
        str | None, typer.Option(help="For a table with a word on each row: the sentence column.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="Of a workbook with several.")] = None,
    header: Annotated[bool, typer.Option(help="Without a header, the columns are named 1, 2, 3, ...")] = True,
    encoding: Guessed = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print what would be read from a file: its kind, columns, rows, labels and first rows."""
    import pandas as pd

    from evalcore.config.study import Study
    from evalcore.data.user.load import load_user_data

    fields = {"train": file, "validation": validation, "kind": kind, "text": text, "text2": text2, "label": label}
    fields_and_more = fields | {"options": option, "sheet": sheet, "header": header, "encoding": encoding}
    fields_and_more |= {"label_names": label_name or [], "skip_labels": skip_label, "keep_labels": keep_label}
    fields_and_more |= {"positive": positive, "separator": separator, "group": group, "sentence": sentence}
    fields_and_more |= {"split_column": split_column, "copies": copies}
    source = Study(name="inspect", data={"file": fields_and_more}, recipes=["none"]).data["file"]
    loaded = load_user_data("this data", source)
    summary = summarise(loaded)
    for note in loaded.remarks:
        terminal.say(note)
    if as_json:
        sys.stdout.buffer.write(json.dumps(summary, indent=1, ensure_ascii=False).encode() + b"\n")
        return
    for name in ("kind", "encoding", "columns", "rows", "labels", "positive", "scores", "splits"):
        value = summary.get(name)
        if value:
            print(f"{name}: {', '.join(f'{k} = {v}' for k, v in value.items()) if isinstance(value, dict) else value}")
    first = pd.DataFrame(summary["first_rows"]).map(lambda value: " ".join(str(value).split())[:48])
    terminal.print_frame(first, text_columns=len(first.columns))
    for warning in loaded.warnings:
        terminal.say(warning, "yellow")


FIRST_ROWS = 5


def summarise(loaded: LoadedData) -> dict[str, Any]:
    from evalcore.data.kind import kind_of
    from evalcore.data.kind_display import display_of
    from evalcore.data.user.columns import used_columns

    task = loaded.task
    columns = loaded.columns
    whole = loaded.whole
    kind = kind_of(task)
    summary = {
        "kind": task.kind,
        "encoding": loaded.encoding,
        "columns": used_columns(columns),
        "rows": len(whole),
        "labels": display_of(kind.task).label_counts(whole),
    }
    if task.kind == "classification" and len(task.labels) == 2 and task.positive is not None:
        summary["positive"] = task.spelt_labels[task.positive]
    if kind.is_continuous:
        summary["scores"] = whole["label"].agg(["min", "mean", "max"]).round(9).to_dict()
    first_rows = display_of(kind.task).readable(whole[:FIRST_ROWS]).to_dict("records")
    return summary | {"splits": task.rows, "first_rows": first_rows, "warnings": loaded.warnings}
