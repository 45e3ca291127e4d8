"""Read scores that another tool wrote: a table with a row for each run, or Trainer's output folders."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from evalcore.data.catalogue import CATALOGUE
from evalcore.data.imported import score_names
from evalcore.data.imported.harness_samples import are_samples
from evalcore.data.imported.summary_rows import summary_rows
from evalcore.data.imported.trainer_scores import BEST_EPOCH, trainer_table
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.readers import values
from evalcore.data.readers.files import read_table
from evalcore.data.readers.tables import Place, RawTable, is_blank, normalise_name
from evalcore.data.task import Task
from evalcore.data.user.columns import first_column
from evalcore.errors import EvalcoreError, Message, suggest_name
from evalcore.notes import Note
from evalcore.system.paths import expand_home, require_allowed

MAX_RUNS = 10_000
_SEEDS = ("seed", "random seed")
_LABELS = ("run", "name", "run name", "run id", "id", "trial")
_RECIPES = ("recipe", "method", "system", "model", "model name", "model_name_or_path", "name_or_path")
_STATES = {"finished", "crashed", "failed", "killed", "running", "pending", "preempted", "preempting", "scheduled"}
"""The states of a run in Weights & Biases or MLflow."""
_TASKS = ("task", "task name", "dataset")


class NoScoresError(EvalcoreError):
    """The path has no scores."""


class WantedTask(NamedTuple):
    task: Task
    metric: str
    """The metric to assume for a column whose name has none."""
    columns: Sequence[str]
    """The columns that the study names for this task."""


@dataclass
class ScoredRun:
    task: str
    seed: int
    seed_is_known: bool
    """If false, `seed` is just the row's number."""
    file: str
    is_best_epoch: bool = False
    is_named: bool = False
    """Whether a column of the file names the recipe."""
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    """By split and metric, on the 0–100 scale."""


def read_scores(pattern: str, recipe: str, wanted: Sequence[WantedTask]) -> tuple[list[ScoredRun], list[Note]]:
    """Read a recipe's runs on these tasks. Also return notes on how they were read."""
    runs: list[ScoredRun] = []
    notes: list[Note] = []
    known = [name for one in wanted for name in (one.task.name, one.task.title, *one.columns)]
    for group in [[one] for one in wanted] if "{task}" in pattern else [wanted]:
        table = _table(pattern.replace("{task}", group[0].task.name), known)
        if table:
            table = _finished_runs(table, notes)
            found = _runs(_rows_of_recipe(table, recipe, notes), group, notes)
            runs += [replace(run, is_named=bool(_recipe_column(table))) for run in found]
    if not runs:
        raise NoScoresError(
            f"'{recipe}' has no scores: {pattern} is not a file, and matches no output folder of Trainer."
        )
    return runs, notes


class ScoresOutline(NamedTuple):
    recipes: list[str]
    """The recipes in the file, if it has more than one."""
    tasks: list[tuple[str, str]]
    """The name and title of each built-in task that it names."""
    columns: list[str]
    """The other columns that hold numbers."""


def outline_scores(pattern: str) -> ScoresOutline:
    tasks = [entry.task for entry in CATALOGUE.values()]
    if "{task}" in pattern:
        return ScoresOutline([], [(t.name, t.title) for t in tasks if _table(pattern.replace("{task}", t.name))], [])
    table = _table(pattern)
    if not table:
        raise EvalcoreError(f"{pattern} is not a file, and matches no output folder of Trainer.")
    recipe_column = _recipe_column(table)
    task_column = first_column(table, _TASKS)
    recipes = [name for name in dict.fromkeys(_texts(table, recipe_column)) if name] if recipe_column else []
    in_rows = set(map(normalise_name, _texts(table, task_column))) if task_column else set()
    taken = {*_SEEDS, *_LABELS}
    named = []
    for task in tasks:
        parsed = {column: score_names.parse_score_name(column, task) for column in table.columns}
        columns = {column for column, name in parsed.items() if name.names_task and not name.rest}
        taken |= columns
        named += (
            [(task.name, task.title)]
            if columns or in_rows & {normalise_name(task.name), normalise_name(task.title)}
            else []
        )
    others = [name for name in table.columns if name != BEST_EPOCH and not {name, name.lower()} & taken]
    numbers = [
        name for name in others if any(values.parse_number(text.rstrip("%")) for text in _texts(table, name)[:100])
    ]
    return ScoresOutline(recipes if recipes[1:] else [], named, numbers)


def _table(pattern: str, known: Sequence[str] = ()) -> RawTable | None:
    path = expand_home(pattern)
    if re.search(r"\*|\{seed\}", pattern) or not require_allowed(path).is_file():
        return trainer_table(path)
    table = read_table(path, [*_SEEDS, *_LABELS, *_RECIPES, *_TASKS, "accuracy", "f1", "score", "value", *known])
    if are_samples(table):
        raise EvalcoreError(
            f"{path} has the samples of lm-evaluation-harness, a row for each example. Import it as `predictions`."
        )
    return table


def _recipe_column(table: RawTable) -> str | None:
    """Find the first column that tells recipes apart. A tracker prefixes settings, as in `params.model`."""
    for name in _RECIPES:
        for column in table.columns:
            is_it = normalise_name(name) in (normalise_name(column), normalise_name(re.split("[./]", column)[-1]))
            if is_it and len(set(_texts(table, column))) > 1:
                return column
    return None


def _finished_runs(table: RawTable, notes: list[Note]) -> RawTable:
    """Drop the runs that crashed or are still running. Their scores are from some earlier step."""
    for column in filter(None, map(table.find, ("state", "status"))):
        states = [text.casefold() for text in _texts(table, column)]
        unfinished = Counter(state for state in states if state in _STATES - {"finished"})
        if unfinished:
            said = ", ".join(f"{count} {state}" for state, count in unfinished.items())
            if unfinished.total() == len(states):
                raise EvalcoreError(f"{table.source} has no finished run: {said}.")
            notes.append(Note.of("unfinished_runs", file=table.source, states=said))
            table = table.rows([index for index, state in enumerate(states) if state not in unfinished])
    return table


def _texts(table: RawTable, column: str) -> list[str]:
    return ["" if is_blank(value) else values.as_text(value).strip() for value in table.columns[column]]


def _rows_of_recipe(table: RawTable, recipe: str, notes: list[Note]) -> RawTable:
    """Keep the rows of one recipe, without summary rows."""
    if len(table.places) > 100 * MAX_RUNS:
        raise EvalcoreError(f"{table.source} has {len(table.places):,} rows, and the limit is {100 * MAX_RUNS:,}.")
    named = [_texts(table, column) for column in (first_column(table, _SEEDS), first_column(table, _LABELS)) if column]
    first = next(iter(table.columns))
    labels = list(zip(*named or [_texts(table, first)], strict=True))
    are_recipes = not named and first == first_column(table, _RECIPES)
    summaries = summary_rows(table, labels, has_seeds=bool(first_column(table, _SEEDS)), are_recipes=are_recipes)
    if summaries:
        notes.append(Note.of("summary_rows", file=table.source, names=list(dict.fromkeys(summaries.values()))))
    kept = [index for index in range(len(labels)) if index not in summaries]
    if any(any(labels[index]) for index in kept):
        blank = [index for index in kept if not any(labels[index])]
        if blank:
            raise EvalcoreError(
                f"{table.where(blank[0])} names no run. Name it, or remove it if it sums up the others."
            )
    table = table.rows(kept)
    notes += table.notes
    column = _recipe_column(table)
    if column:
        names = _texts(table, column)
        ending_so = {name for name in names if name.rstrip("/").endswith(f"/{recipe}")}
        if recipe not in names and len(ending_so) == 1:  # a hub id or a folder
            recipe = min(ending_so)
        if recipe not in names:
            raise EvalcoreError(
                f"{table.source} has the runs of several recipes, and '{recipe}' is not in its column '{column}'. "
                f"{suggest_name(recipe, list(dict.fromkeys(names))[:30])}"
            )
        lookalikes = {
            name for name in set(names) - {recipe} if values.class_name(name) in (values.class_name(recipe), "")
        }
        if lookalikes:
            index = min(map(names.index, lookalikes))
            raise EvalcoreError(
                f"{table.where(index)}: its '{column}' is '{names[index]}', which may mean '{recipe}'. "
                "Write it the same way, or give it a name of its own."
            )
        return table.rows([index for index, name in enumerate(names) if name == recipe])
    return table


def _runs(table: RawTable, wanted: Sequence[WantedTask], notes: list[Note]) -> list[ScoredRun]:
    task_column = first_column(table, _TASKS)
    found = []
    used = {task_column, BEST_EPOCH, *(first_column(table, names) for names in (_SEEDS, _LABELS, _RECIPES))}
    for one in wanted:
        rows = table
        if task_column:
            spellings = {normalise_name(one.task.name), normalise_name(one.task.title)}
            kept = [i for i, name in enumerate(_texts(table, task_column)) if normalise_name(name) in spellings]
            if not (kept):
                continue
            rows = table.rows(kept)
        rows = _pivot_metrics(rows)
        columns = _columns(rows, one, is_only_task=bool(task_column) or len(wanted) == 1)
        used |= set(columns.values())
        found += _task_runs(rows, one.task, columns, notes)
    if task_column:
        spelt = {normalise_name(name) for one in wanted for name in (one.task.name, one.task.title)}
        others = sorted({name for name in _texts(table, task_column) if normalise_name(name) not in spelt})
        if others:
            notes.append(Note.of("rows_of_other_tasks", file=table.source, tasks=others[:20]))
    if not found:
        raise EvalcoreError(
            Message(
                "{} has no scores for {}. Say which column is which task's with `{score_columns}`. It has: {}.",
                table.source,
                ", ".join(one.task.title for one in wanted),
                ", ".join(list(table.columns)[:30]),
            )
        )
    unused = [name for name in table.columns if name not in used]
    if unused and not table.find("metric"):
        more = [f"and {len(unused) - 8} more"] if unused[8:] else []
        notes.append(Note.of("unused_score_columns", file=table.source, columns=[*unused[:8], *more]))
    return found


def _pivot_metrics(table: RawTable) -> RawTable:
    """Pivot a table with a row for each run and metric into one with a column for each metric."""
    metric = table.find("metric")
    value = first_column(table, ("value", "score"))
    if not (metric and value):
        return table
    run = first_column(table, (*_SEEDS, *_LABELS))
    if not run:
        raise EvalcoreError(
            f"{table.source} has a row for each metric, but no `seed` column to say which run a row belongs to."
        )
    split = table.find("split")
    splits = _texts(table, split) if split else [""] * len(table.places)
    cells: dict[str, dict[str, object]] = defaultdict(dict)
    places: dict[str, Place] = {}
    for index, (key, *parts) in enumerate(zip(_texts(table, run), splits, _texts(table, metric), strict=True)):
        name = " ".join(parts).strip()
        if key in cells[name]:
            raise EvalcoreError(f"{table.where(index)}: {run} {key} has '{name}' a second time.")
        cells[name][key] = table.columns[value][index]
        places.setdefault(key, table.places[index])
    columns = {name: [column.get(key) for key in places] for name, column in cells.items()}
    return replace(table, columns={run: list(places)} | columns, places=list(places.values()))


def _columns(table: RawTable, wanted: WantedTask, is_only_task: bool) -> dict[tuple[str, str], str]:
    """Find the column for each split and metric of a task."""
    task = wanted.task
    found: dict[tuple[str, str], str] = {}
    for column in list(map(table.require_column, wanted.columns)) or table.columns:
        name = score_names.parse_score_name(column, task)
        metric = score_names.metric_of(name, task, wanted.metric)
        if wanted.columns:
            score_names.refuse_a_loss(column)
            if not metric:
                raise EvalcoreError(
                    f"{table.source}: '{column}' is {name.metrics[0]}, which is not a metric of {task.title}."
                )
        elif name.rest or not (name.names_task or is_only_task) or not metric:
            continue
        key = (name.split or task.main_split, metric)
        if found.setdefault(key, column) != column:
            raise EvalcoreError(
                Message(
                    "{}: '{}' and '{}' could both be {}'s {}. Name one with `{score_columns}`.",
                    table.source,
                    found[key],
                    column,
                    task.title,
                    metric,
                )
            )
    return found


def _task_runs(table: RawTable, task: Task, columns: dict[tuple[str, str], str], notes: list[Note]) -> list[ScoredRun]:
    if len(table.places) > MAX_RUNS:
        raise EvalcoreError(f"{table.source} has {len(table.places):,} runs of a task, and the limit is {MAX_RUNS:,}.")
    seed_column = first_column(table, _SEEDS)
    seeds = list(_seeds(table, seed_column)) if seed_column and columns else range(1, len(table.places) + 1)
    are_best = table.columns.get(BEST_EPOCH, [False] * len(table.places))
    runs = [
        ScoredRun(task.name, seed, bool(seed_column), table.source, bool(is_best))
        for seed, is_best in zip(seeds, are_best, strict=True)
    ]
    for (split, metric), column in columns.items():
        filled = [index for index, text in enumerate(_texts(table, column)) if text]
        if not filled:
            continue
        scores, scale = _scores(table.rows(filled), column, task, metric)
        for index, score in zip(filled, scores, strict=True):
            runs[index].scores.setdefault(split, {})[metric] = score
        about = {"file": table.source, "column": column}
        reading = {"metric": metric, "split": split, "task": task.title, "scale": scale, "runs": len(filled)}
        notes.append(Note.of("score_column", **about, **reading))
        if len(filled) < len(runs):
            notes.append(Note.of("empty_score_cells", **about, count=len(runs) - len(filled)))
    return [run for run in runs if run.scores]


def _seeds(table: RawTable, column: str) -> Iterator[int]:
    seen = set()
    for index, text in enumerate(_texts(table, column)):
        found = re.fullmatch(r"\D*?(\d{1,18})(?:[.,]0*)?", text)
        if not found:
            raise EvalcoreError(
                f"{table.where(index)}: '{text[:40]}' is not a seed. Remove the row if it is not a run."
            )
        seed = int(found[1])
        if seed in seen:
            raise EvalcoreError(
                f"{table.where(index)}: seed {seed} is there a second time. A row is one run: keep one epoch, and tell "
                "recipes apart in a column `recipe`."
            )
        seen.add(seed)
        yield seed


def _scores(table: RawTable, column: str, task: Task, metric: str) -> tuple[list[float], int]:
    """Return the scores on the 0–100 scale, and the top of the scale that the file used."""
    texts = _texts(table, column)
    scores = values.read_numbers(replace(table, columns={column: [text.rstrip("% \xa0") for text in texts]}), column)
    in_percent = [
        text.endswith("%") or "%" in column or abs(score) > 1 for text, score in zip(texts, scores, strict=True)
    ]
    known = scorer_of(task).metrics.get(metric)
    scale = 100 if any(in_percent) else 1
    lowest = known.lowest if known else -100
    least_percent = min((score for score, is_so in zip(scores, in_percent, strict=True) if is_so), default=0)
    for index, score in enumerate(scores):
        if not lowest <= score * 100 / scale <= 100:
            raise EvalcoreError(f"{table.where(index)}: {texts[index]} is outside the range of '{column}'.")
        if not in_percent[index] and score > 0.2 and least_percent > 20:
            raise EvalcoreError(
                f"{table.where(index)}: '{column}' is {texts[index]} here, and above 20 in other rows. Put all on one "
                "scale, or write % after a score that is really so low."
            )
    return [round(score * 100 / scale, 10) for score in scores], scale
