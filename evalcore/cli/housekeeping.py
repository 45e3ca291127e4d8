"""The commands that look after a workspace."""

from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from evalcore.cli import terminal
from evalcore.cli.common import DataDir, Detach, OpenWorkspace, Stored, stored_name, wait_for
from evalcore.errors import EvalcoreError, suggest_name
from evalcore.report import words
from evalcore.system.disk import output_file


def retrain(
    workspace: OpenWorkspace,
    study: Stored,
    every_run: Annotated[bool, typer.Option("--all", help="Train every run again, and replace its scores.")] = False,
    detach: Detach = False,
) -> None:
    """Retrain outdated runs, and seeds that differ from the rest of their cell in version or precision."""
    from evalcore.results.loading import Results
    from evalcore.scheduler import retraining

    results = Results.load(workspace, [stored_name(workspace, study)])
    renewed = retraining.retrain_outdated(results)
    results = Results.load(workspace, [results.records[0].id])
    odd = retraining.repeatable_runs(results) if every_run else retraining.mismatched_seeds(results)
    retraining.retrain_runs(results, odd)
    terminal.say(f"Queued {words.pluralise(renewed + len(odd), 'run')}.")
    if (odd or renewed) and not detach:
        queued = {run.run for run in results.runs if run.status != "done"} | {run.run for run in odd}
        wait_for(workspace, results.records[0].id)
        runs = Results.load(workspace, [results.records[0].id]).runs
        causes = {run.error for run in runs if run.run in queued and run.error}
        if causes:
            terminal.say(f"Some runs keep their old scores, or have none. {min(causes)}", "red")
            raise typer.Exit(1)


def rename(workspace: OpenWorkspace, study: Stored, new_name: str) -> None:
    """Give a study another name."""
    from evalcore.store import housekeeping

    terminal.say(f"It is now '{housekeeping.rename_study(workspace, study, new_name)}'.")


def delete(
    workspace: OpenWorkspace,
    name: Annotated[str, typer.Argument(help="A study or a pre-training.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Move a study to the trash, and cancel its unfinished runs. `restore` undoes that, until `clean`."""
    from evalcore.store import trash

    item = trash.find(workspace, name)
    if yes or typer.confirm(f"Delete the {item.noun} '{name}'?", abort=True):
        trash.move_to_trash(workspace, item)
        terminal.say(f"Deleted '{name}'. `evalcore restore` brings it back, and `evalcore clean` frees its space.")


def restore(
    workspace: OpenWorkspace,
    name: Annotated[str | None, typer.Argument(help="Without it, the trash is listed.")] = None,
) -> None:
    """Bring a deleted study or pre-training back from the trash."""
    from evalcore.store import trash

    deleted = trash.items(workspace, deleted=True)
    if name is None:
        terminal.print_table(["in the trash", "kind"], [[Text(item.name), Text(item.noun)] for item in deleted], 2)
    elif named := [item for item in deleted if item.name == name]:
        terminal.say(f"Restored '{trash.restore(workspace, named[0])}'.")
    else:
        raise EvalcoreError(f"There is no '{name}' in the trash. {suggest_name(name, [item.name for item in deleted])}")


def archive(
    workspace: OpenWorkspace,
    study: Stored,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: the study's name, with .zip.")] = None,
    weights: Annotated[bool, typer.Option("--weights", help="Include kept weights.")] = False,
) -> None:
    """Pack a study, with its runs and rows, into one file."""
    from evalcore.store.archive import write_archive

    output = output or Path(f"{words.file_stem(study)}.zip")
    with output_file(output) as file:
        write_archive(workspace, study, file, weights)
    print(output)


def import_archive(
    workspace: OpenWorkspace,
    file: Annotated[Path, typer.Argument(help="What `evalcore archive` wrote.")],
    name: Annotated[str | None, typer.Option(help="Default: the name that it had.")] = None,
) -> None:
    """Add an archived study to the workspace."""
    from evalcore.store import archive as archives

    terminal.say(f"Imported '{archives.import_archive(workspace, file, name)}'.")


def trust(
    workspace: OpenWorkspace,
    study: Stored,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Show the code that came with an imported study, and allow it to run."""
    from evalcore.scheduler.editing import trust_study
    from evalcore.store import studies
    from evalcore.store.resolved_inputs import parse_record
    from evalcore.store.trust import untrusted_files

    seen = studies.load_record(workspace, stored_name(workspace, study))
    files = untrusted_files(workspace, parse_record(workspace, seen)[1])
    if not files:
        terminal.say("It has no code that is not trusted already.")
        return
    for title, text in files.items():
        terminal.say(title, "bold")
        # A control character could hide code from the reader.
        print("".join(sign if sign.isprintable() or sign in "\n\t" else repr(sign)[1:-1] for sign in text))
    if not yes:
        typer.confirm("This code will run with your rights. Do you trust it?", abort=True)
    trust_study(workspace, seen)
    terminal.say("Its code may now run. `evalcore retrain --all` trains it again here.")


def disk(workspace: OpenWorkspace) -> None:
    """Show what takes disk space."""
    from evalcore.store import housekeeping

    used = housekeeping.disk_usage(workspace)
    terminal.print_table(
        ["what", "size"], [[Text(kind), Text(words.format_size(size))] for kind, size in used.kinds.items()]
    )
    rows = [[Text(name), *(Text(words.format_size(size)) for size in sizes)] for name, sizes in used.studies.items()]
    if rows:
        terminal.print_table(["study", "size", "of that, weights"], rows)
    terminal.say(f"{words.format_size(used.free)} is free. See `evalcore clean` and `evalcore delete`.")


def clean(
    workspace: OpenWorkspace,
    unused_runs: Annotated[
        bool, typer.Option("--unused-runs", help="Also remove the runs that are in no study.")
    ] = False,
    weights: Annotated[str | None, typer.Option(metavar="STUDY", help="Also remove this study's kept weights.")] = None,
) -> None:
    """Free the disk space of leftovers, and empty the trash."""
    from evalcore.store import housekeeping

    before = sum(housekeeping.disk_usage(workspace).kinds.values())
    if weights:
        housekeeping.drop_weights(workspace, weights)
    housekeeping.clean_workspace(workspace, unused_runs)
    terminal.say(f"Freed {words.format_size(max(before - sum(housekeeping.disk_usage(workspace).kinds.values()), 0))}.")


def doctor(
    workspace: OpenWorkspace,
    repair: Annotated[bool, typer.Option("--repair", help="Train the runs whose files are damaged again.")] = False,
    train: Annotated[
        bool, typer.Option("--train", help="Train a tiny model on each device, in each precision and path. Offline.")
    ] = False,
    data_dir: DataDir = None,
) -> None:
    """Check the devices, the hub, the data and the workspace. Exits with 1 on an error."""
    from evalcore.planning.plan import data_folder
    from evalcore.scheduler.doctor import checks

    levels = set()
    if repair:
        terminal.say(f"Found {words.pluralise(checks.repair_runs(workspace), 'damaged run')}. See `evalcore status`.")
        if not train:
            return
    for finding in checks.run_checks(workspace, data_folder(data_dir), train):
        print(f"{finding.level:8}{finding.topic:11}{finding.text}", flush=True)
        levels.add(finding.level)
    raise typer.Exit(int("error" in levels))
