"""Notes on how a table's rows came about, for what does not need a mark on a score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evalcore.analysis.columns import Column, leading_columns, metric_title
from evalcore.analysis.environments import describe_environments
from evalcore.analysis.runs import StudyRun, by_cell, first_of_each_cell, group_by
from evalcore.analysis.sweeps import Pick
from evalcore.config.sweep import format_point
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind import kind_of
from evalcore.errors import format_percent
from evalcore.runs.result import EarlierDevice, Provenance
from evalcore.system.nvidia import short_gpu_name

_SPLITS = {
    "holdout": "a holdout from the training rows",
    "validation": "the validation split",
    "test": "the test split",
}
_FALLBACK = "Some runs fell back from a faster path to stock transformers, which draws different dropout masks"


@dataclass(frozen=True)
class Remark:
    text: str
    recipes: frozenset[str]
    follows_name: bool = False
    """Whether the text continues from its recipe's name. Otherwise it is a sentence that ends by naming its recipes."""


def table_remarks(runs: Sequence[StudyRun], picks: list[Pick], columns: list[Column]) -> list[Remark]:
    found = []
    for recipe in dict.fromkeys(pick.recipe for pick in picks):
        for split, where in _SPLITS.items():
            points = [f"{p.task} {p.point}" for p in picks if p.recipe == recipe and p.split == split]
            if points:
                found.append(Remark(f"picked on {where}: {'; '.join(points)}", frozenset([recipe]), follows_name=True))
    column_of = leading_columns(columns)
    found += _of_cells(runs, column_of)
    found += _answers_without_label(runs, columns)
    provenances = [run.result.provenance for run in runs if run.result and not run.run_type.is_imported]
    versions = describe_environments(provenances, precision=False)
    if versions:
        named = " / ".join(name for name, _ in versions)
        found.append(Remark(f"The runs come from different versions: {named}", frozenset(run.recipe for run in runs)))
    facts: dict[str, set[str]] = {}
    for run in runs:
        for fact in _facts(run, column_of.get(run.task)):
            facts.setdefault(fact, set()).add(run.recipe)
    return found + [Remark(fact, frozenset(recipes)) for fact, recipes in facts.items()]


def _of_cells(runs: Sequence[StudyRun], column_of: dict[str, Column]) -> Iterator[Remark]:
    """Yield remarks on what was tuned, and on what started from another run."""
    recipes = group_by(first_of_each_cell(run for run in runs if run.task in column_of), lambda run: run.recipe)
    untuned = set(recipes)
    for recipe, of_recipe in recipes.items():
        tuned: list[str] = []
        starts: dict[str, list[str]] = {}
        for run in of_recipe:
            title = column_of[run.task].task.title
            picked = (point for point in run.cell.candidates if point.written is run.cell.written)
            tuned += [f"{title} {format_point(point.point)}" for point in picked]
            if run.cell.source:
                shared = ": one run for all seeds, so a verdict is about that checkpoint" * run.cell.written.share_start
                verb = "starts from" if run.cell.written.start_from else "uses the model of"
                starts.setdefault(f"{verb} {run.source_title}{shared}", []).append(title)
        if tuned:
            untuned.remove(recipe)
            yield Remark(f"tuned on {_SPLITS['holdout']}: {'; '.join(tuned)}", frozenset([recipe]), follows_name=True)
        for source, titles in starts.items():
            yield Remark(f"on {', '.join(titles)}, {source}", frozenset([recipe]), follows_name=True)
    if untuned and untuned != set(recipes):
        yield Remark("No settings were tuned here", frozenset(untuned))


def _answers_without_label(runs: Sequence[StudyRun], columns: list[Column]) -> Iterator[Remark]:
    scored = group_by((column for column in columns if column.role != "metric"), lambda column: column.task.name)
    for (recipe, task), cell in by_cell(run for run in runs if run.run_type.is_imported and run.result).items():
        for column in {column.split: column for column in scored.get(task, ()) if not column.averages}.values():
            splits = [split for run in cell if (split := run.final_result.splits.get(column.split))]
            count = sum(split.answers_without_label for split in splits)
            if count:
                total = sum(split.rows for split in splits)
                text = f"on {column.title}, {count:,} of {total:,} answers name no class, and count as wrong"
                yield Remark(text, frozenset([recipe]), follows_name=True)


def _facts(run: StudyRun, column: Column | None) -> Iterator[str]:
    if run.settings.holdout:
        yield f"{run.settings.holdout:.0%} of the training rows are held out"
    if run.settings.shots and column:
        count = "" if "shots" in run.point else f"{run.settings.shots:,} "
        unit = "rows of each class" if kind_of(column.task).draws_by_class else "rows"
        yield f"Each seed draws its own {count}shots ({unit})"
    if not run.result:
        return
    described = run.run_type.describe(run.settings, run.result)
    if described:
        yield described
    for name, cause in run.metric_errors.items():
        yield f"The metric {name} is missing for some runs, since {cause.rstrip('.')}"
    split = run.result.epoch_picked_on
    if split:
        yield f"The best epoch is picked on {_SPLITS[split]}"
    size = run.result.micro_batch
    if size:
        yield f"Runs that ran out of memory took micro-batches of {size}, with the same examples in each step"
    provenance = run.result.provenance
    if provenance.threshold is not None:
        wanted = run.settings.wanted_precision
        goal = f", to reach a precision of {wanted:g} there" if wanted else ""
        yield f"The threshold for a label is picked on the holdout{goal}"
    if provenance.misses_precision:
        yield "In some runs no threshold reached that precision, so they have the most precise one"
    earlier = provenance.earlier_devices
    if earlier:
        used: list[EarlierDevice | Provenance] = [*earlier, provenance]
        devices = (f"{short_gpu_name(device.hardware)} in {device.precision}" for device in used)
        yield f"Some runs were stopped, and resumed on another kind of device ({', then '.join(devices)})"
    if provenance.precision_fallback:
        yield "Half precision failed, so runs were trained in fp32"
    if provenance.fallback and provenance.path == "stock":
        yield _FALLBACK
    if column is None:
        return
    if run.result.splits and column.split not in run.result.splits:
        shown = _SPLITS["test" if column.is_test else "validation"]
        yield f"{column.task.title} is shown on {shown}, which was not scored"
    elif not run.run_type.has_predictions and column.metric not in run.result.splits[column.split].metrics:
        yield f"{column.task.title} is shown as {metric_title(column.task, column.metric)}, which was not imported"
    shares = provenance.truncated if column.task.name not in CATALOGUE or run.settings.prompt else {}
    cut = [
        f"{format_percent(shares[split])} of the {split} rows" for split in ("train", column.split) if shares.get(split)
    ]
    if cut:
        length = f" at {provenance.max_length:,} tokens" if provenance.max_length else ""
        yield f"In {column.task.title}, {' and '.join(cut)} are cut{length}"
    if column.task.folds and "train" in provenance.rows:
        yield f"{column.task.title} is scored on all its rows, by cross-validation with {column.task.folds} folds"
    if run.metric != column.task.metrics[0]:
        yield f"{column.task.title} has the first study's metric, in place of {metric_title(column.task, run.metric)}"
    if provenance.calibrated:
        yield "Zero-shot labels of unequal token counts are compared by what the text adds to their log-probability"
