"""The commands that export a model and predict with it."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalcore.cli import terminal
from evalcore.cli.common import OpenWorkspace, Stored, Unsafe, stored_name, trust_models
from evalcore.errors import EvalcoreError
from evalcore.system.paths import expand_home
from evalcore.system.processes import NamedFunction, in_subprocess

if TYPE_CHECKING:
    pass

Guessed = Annotated[str | None, typer.Option(help="A column. Default: the training file's, or a guess.")]


def export_model(
    workspace: OpenWorkspace,
    study: Stored,
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder.")],
    recipe: Annotated[str | None, typer.Option(help="The row, if the study has several.")] = None,
    task: Annotated[str | None, typer.Option(help="The task, if the study has several.")] = None,
    seed: Annotated[int | None, typer.Option(help="Default: the one with the median score.")] = None,
    best: Annotated[bool, typer.Option("--best", help="Of a sweep, its best point.")] = False,
    all_rows: Annotated[bool, typer.Option("--all-rows", help="Train the recipe on every labelled row.")] = False,
    adapter: Annotated[bool, typer.Option("--adapter", help="Of a LoRA run, write the adapter for peft.")] = False,
) -> None:
    """Write a run's model with a model card. Exits with 1 if it was trained again and gave other predictions."""
    from evalcore.report import model_export
    from evalcore.results.loading import Results
    from evalcore.scheduler.daemon import ensure_scheduler

    output = expand_home(output)
    chosen = model_export.choose_run(
        Results.load(workspace, [stored_name(workspace, study)]).read(best=best), recipe, task, seed, all_rows
    )
    model_export.require_empty_folder(output)
    if adapter:
        chosen.require_adapter()
    if not chosen.is_ready:
        why = "It is trained on all rows." if all_rows else "Its weights were not kept, so the run is trained again."
        terminal.say(f"{why} Ctrl-C stops only the waiting.")
        chosen.train_again()
        while (state := chosen.state()) and state.is_active:
            ensure_scheduler(workspace, patient=True)
            time.sleep(0.5)
        if not chosen.is_ready:
            terminal.say(f"It did not finish. {(state and state.error) or 'It was cancelled.'}", "red")
            raise typer.Exit(1)
    output.absolute().parent.mkdir(parents=True, exist_ok=True)
    chosen.write(output, adapter)
    differs = chosen.differing()[0] > 0
    terminal.say(" ".join([f"Wrote {output}.", *chosen.sentences()]), "yellow" if differs else "")
    raise typer.Exit(int(differs))


def predict(
    model: Annotated[str, typer.Argument(help="A folder, as export-model writes, or a hub id.")],
    file: Annotated[str, typer.Argument(help="A file in any supported format. It needs no labels.")],
    text: Guessed = None,
    text2: Guessed = None,
    option: Annotated[list[str] | None, typer.Option(help="A column of options. Repeatable.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Of a workbook with several.")] = None,
    header: Annotated[bool, typer.Option(help="Without a header, the columns are named 1, 2, 3, ...")] = True,
    encoding: Annotated[str | None, typer.Option(help="Default: guessed.")] = None,
    allow_unsafe_models: Unsafe = False,
) -> None:
    """Print a file as CSV, with each row's prediction and confidence."""
    from evalcore.config.study import Study
    from evalcore.planning.checkpoints import local_checkpoint, resolve_checkpoint
    from evalcore.report.exports.csv import frame_csv
    from evalcore.runs.checkpoint import is_adapter_folder
    from evalcore.runs.input_format import INPUT_FORMAT_FILE

    trust_models(allow_unsafe_models)
    fields = {"train": file, "text": text, "text2": text2, "options": option, "sheet": sheet, "header": header}
    source = Study(name="predict", data={"file": fields | {"encoding": encoding}}, recipes=["none"]).data["file"]
    try:
        checkpoint = (
            local_checkpoint(expand_home(model))
            if (expand_home(model) / INPUT_FORMAT_FILE).is_file() and not is_adapter_folder(expand_home(model))
            else resolve_checkpoint(model)
        )
    except EvalcoreError as error:
        raise EvalcoreError(f"Cannot use the model '{model}': {error}") from error
    frame, notes = in_subprocess(NamedFunction("evalcore.runners.predicting:predict_file"))(checkpoint, source)
    for note in notes:
        terminal.say(note.text, "dim")
    sys.stdout.buffer.write(frame_csv(frame, "{:.6g}".format).encode(errors="replace"))
