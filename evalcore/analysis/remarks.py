"""Notes on how a table's rows came about, for what does not need a mark on a score."""

import json
from collections.abc import Iterator, Sequence

from evalcore.analysis.columns import Column, leading_columns, metric_title
from evalcore.analysis.environments import describe_environments
from evalcore.analysis.runs import StudyRun, by_cell, first_of_each_cell, group_by
from evalcore.analysis.sweeps import Pick
from evalcore.config.run_details import PromptDetails
from evalcore.config.sweep import format_point
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind import kind_of
from evalcore.errors import format_percent
from evalcore.note_wording import SPLIT_WORDS
from evalcore.notes import Note
from evalcore.runs.result import EarlierDevice, Provenance, RunResult
from evalcore.system.nvidia import short_gpu_name


def recipe_notes(runs: Sequence[StudyRun], picks: list[Pick], columns: list[Column]) -> list[Note]:
    notes = []
    for recipe in dict.fromkeys(pick.recipe for pick in picks):
        for split, words in SPLIT_WORDS.items():
            points = [f"{pick.task} {pick.point}" for pick in picks if pick.recipe == recipe and pick.split == split]
            if points:
                notes.append(Note.of("picked_points", split=words, points=points).about([recipe]))
    column_of = leading_columns(columns)
    notes += _of_cells(runs, column_of)
    notes += _answers_without_label(runs, columns)
    provenances = [run.result.provenance for run in runs if run.result and not run.run_type.is_imported]
    versions = [name for name, _ in describe_environments(provenances, precision=False)]
    if versions:
        notes.append(Note.of("different_versions", versions=versions).about(run.recipe for run in runs))

    # What holds for several recipes is said once.
    recipes_of: dict[Note, set[str]] = {}
    for run in runs:
        for note in _of_run(run, column_of.get(run.task)):
            recipes_of.setdefault(note, set()).add(run.recipe)
    return notes + [note.about(recipes) for note, recipes in recipes_of.items()]


def _of_cells(runs: Sequence[StudyRun], column_of: dict[str, Column]) -> Iterator[Note]:
    """Yield notes on what was tuned, and on what started from another run."""
    recipes = group_by(first_of_each_cell(run for run in runs if run.task in column_of), lambda run: run.recipe)
    untuned = set(recipes)
    for recipe, of_recipe in recipes.items():
        tuned: list[str] = []
        tasks_by_source: dict[tuple[str, str, str], list[str]] = {}
        for run in of_recipe:
            title = column_of[run.task].task.title
            written = run.cell.written
            yield from (note.about([recipe]) for note in run.data_notes)
            tuned += [f"{title} {format_point(one.point)}" for one in run.cell.candidates if one.written is written]
            if run.cell.source:
                code = "shared_source" if written.share_start else "source"
                verb = "starts from" if written.start_from else "uses the model of"
                tasks_by_source.setdefault((code, verb, run.source_title), []).append(title)
        if tuned:
            untuned.remove(recipe)
            yield Note.of("tuned_points", points=tuned).about([recipe])
        for (code, verb, source), titles in tasks_by_source.items():
            yield Note.of(code, tasks=titles, verb=verb, source=source).about([recipe])
    if untuned and untuned != set(recipes):
        yield Note.of("not_tuned").about(untuned)


def _answers_without_label(runs: Sequence[StudyRun], columns: list[Column]) -> Iterator[Note]:
    scored = group_by((column for column in columns if column.role != "metric"), lambda column: column.task.name)
    for (recipe, task), cell in by_cell(run for run in runs if run.run_type.is_imported and run.result).items():
        for column in {column.split: column for column in scored.get(task, ()) if column.has_rows}.values():
            splits = [split for run in cell if (split := run.final_result.splits.get(column.split))]
            count = sum(split.answers_without_label for split in splits)
            if count:
                total = sum(split.rows for split in splits)
                yield Note.of("answers_without_label", task=column.title, count=count, total=total).about([recipe])


def _of_run(run: StudyRun, column: Column | None) -> Iterator[Note]:
    if run.settings.holdout:
        yield Note.of("holdout", part=run.settings.holdout)
    if run.settings.shots and column:
        unit = "rows of each class" if kind_of(column.task).draws_by_class else "rows"
        is_swept = "shots" in run.point
        yield Note.of("swept_shots", unit=unit) if is_swept else Note.of("shots", count=run.settings.shots, unit=unit)
    if run.result:
        yield from _of_result(run, run.result)
        if column:
            yield from _of_column(run, run.result, column)


def _of_result(run: StudyRun, result: RunResult) -> Iterator[Note]:
    provenance = result.provenance
    yield from run.run_type.notes(run.settings, result)
    if provenance.prefix:
        yield Note.of("prefix", prefix=json.dumps(provenance.prefix, ensure_ascii=False))
    for name, cause in run.metric_errors.items():
        yield Note.of("missing_metric", metric=name, cause=cause.rstrip("."))
    if result.epoch_picked_on:
        yield Note.of("best_epoch", split=SPLIT_WORDS[result.epoch_picked_on])
    if result.micro_batch:
        yield Note.of("micro_batches", size=result.micro_batch)
    if provenance.threshold is not None:
        wanted = run.settings.wanted_precision
        yield Note.of("threshold_for_precision", precision=wanted) if wanted else Note.of("threshold")
    if provenance.misses_precision:
        yield Note.of("missed_precision")
    if provenance.earlier_devices:
        used: list[EarlierDevice | Provenance] = [*provenance.earlier_devices, provenance]
        devices = [f"{short_gpu_name(device.hardware)} in {device.precision}" for device in used]
        yield Note.of("changed_device", devices=devices)
    if provenance.precision_fallback:
        yield Note.of("precision_fallback")
    if provenance.fallback and provenance.path == "stock":
        yield Note.of("path_fallback")


def _of_column(run: StudyRun, result: RunResult, column: Column) -> Iterator[Note]:
    task = column.task
    provenance = result.provenance
    if result.splits and column.split not in result.splits:
        split = SPLIT_WORDS["test" if column.is_test else "validation"]
        yield Note.of("split_not_scored", task=task.title, split=split)
    elif not run.run_type.has_predictions and column.metric not in result.splits[column.split].metrics:
        yield Note.of("metric_not_imported", task=task.title, metric=metric_title(task, column.metric))

    cut = provenance.truncated if task.name not in CATALOGUE or run.settings.prompt else {}
    shares = [f"{format_percent(cut[name])} of the {name} rows" for name in ("train", column.split) if cut.get(name)]
    if shares and provenance.max_length:
        yield Note.of("cut_rows", task=task.title, shares=shares, length=provenance.max_length)
    elif shares:
        yield Note.of("cut_rows_at_unknown_length", task=task.title, shares=shares)

    if task.folds and "train" in provenance.rows and not column.is_test:
        yield Note.of("cross_validated", task=task.title, folds=task.folds)
    if run.metric != task.metrics[0]:
        yield Note.of("other_metric", task=task.title, metric=metric_title(task, run.metric))
    if isinstance(result.details, PromptDetails) and result.details.calibrated:
        yield Note.of("calibrated")
