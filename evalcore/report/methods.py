"""What a paper needs beside the table: a methods paragraph, and the study file that reproduces it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from evalcore.analysis.columns import AVERAGE
from evalcore.analysis.environments import evalcore_name
from evalcore.reading import Reading
from evalcore.report.sheet import Sheet
from evalcore.report.words import count, listed
from evalcore.spec.method_info import MethodInfo
from evalcore.spec.overrides import flatten
from evalcore.spec.run import RunSpec
from evalcore.spec.study import Study
from evalcore.spec.study_file import dump_study
from evalcore.spec.sweep import show
from evalcore.spec.tuning import FIRST_TRIAL_SEED, HOLDOUT, round_sizes
from evalcore.store import studies
from evalcore.store.pins import Pins

_WORDS = {"warmup": "warm-up share", "clip": "gradient clipping", "max_length": "maximum length"}
_WORDS |= {"adam_beta1": "β1", "adam_beta2": "β2", "adam_epsilon": "ε"}


def _distinct(values: Iterable[Any]) -> str:
    return listed(dict.fromkeys(map(str, values)))


def _settings(values: dict[str, Any], methods: Mapping[str, MethodInfo]) -> str:
    parts = []
    for path, value in values.items():
        name, _, setting = path.partition(".")
        if setting:
            parts.append(f"{methods[name].settings[setting].title} {show(value)}")
        elif name in methods:
            parts.append(methods[name].title)
        else:
            parts.append(f"{_WORDS.get(name, name.replace('_', ' '))} {show(value)}")
    return ", ".join(parts)


def paragraph(reading: Reading, sheet: Sheet) -> str:
    """From what the finished runs recorded, so a default that was cut to fit a model is given as it was used."""
    protocol, done = reading.protocol, sheet.shown(reading.runs[reading.runs["result"].notna()])
    here = done.loc[[not result.get("imported") for result in done["result"]]]
    scores = sheet.shown(reading.scores)
    columns = []
    for column in sheet.columns:
        if len(counts := scores.loc[scores["column"] == column.title, "rows"]):
            metric, _, split = column.detail.partition(", ")
            sizes = _distinct(f"{rows:,}" for rows in counts if rows) or "the"
            columns.append(f"{sheet.titles.get(column.title, column.title)} ({metric} on {sizes} {split} examples)")
    centre = "median" if protocol.centre == "median" else "mean and sample standard deviation"
    parts = [f"We evaluate on {listed(columns)}, under the reporting rules of {protocol.paper}."]
    if len(seeded := scores[scores["seeded"].astype(bool)]):
        parts.append(f"We report the {centre} over {_seeds(seeded)}.")
    if AVERAGE in sheet.titles:
        parts.append(f"{sheet.short_title(AVERAGE)} is the mean of the figures for {listed(sheet.averaged)}.")
    is_linear = here["result"].map(lambda result: bool(result.get("linear"))).astype(bool)
    if not is_linear.all():
        parts += _training(reading, sheet, here[~is_linear])
    if len(linear := here[is_linear]):
        version = linear["result"].iloc[0]["provenance"]["versions"]["scikit-learn"]
        parts.append(
            f"For {_distinct(linear['recipe'])}, scikit-learn {version} fits a logistic regression (C = 10), or for "
            "scores a ridge regression, to TF-IDF weights of word 1- and 2-grams and character 2- to 5-grams."
        )
    for (recipe, task), run_id in _sources(reading, here).items():
        training = RunSpec(**studies.run_details(reading.results.workspace, run_id)["spec"]).training
        settings = ", ".join(
            f"{_WORDS.get(k, k.replace('_', ' '))} {show(v)}" for k, v in flatten(training.identity()).items()
        )
        parts.append(f"The run of {recipe} on {task} that others start from has {settings}.")
    parts += [*_tuning(reading, sheet), *_testing(sheet)]
    return " ".join([*parts, *(note.partition(" ")[2] for note in sheet.mark_notes), *sheet.remarks]) + "\n"


def _sources(reading: Reading, runs: pd.DataFrame) -> dict[tuple[str, str], str]:
    """The id of each run that these start from, by its recipe and its task's title."""
    workspace, found = reading.results.workspace, {}
    for run in runs.drop_duplicates(["recipe", "task"]).itertuples():
        if run.cell.source:
            recipe, task = run.cell.source
            found[recipe, reading.results.tasks[task].title] = studies.run_details(workspace, run.run)["spec"][
                "start_from"
            ]
    return found


def _seeds(scores: pd.DataFrame) -> str:
    counts = scores.groupby(["recipe", "column"]).size()
    seeds = sorted(set(scores.loc[scores["seed_origin"] != "unknown", "seed"]))
    amount = (f"{counts.min()} to " if counts.min() < counts.max() else "") + count(int(counts.max()), "seed")
    return amount + (f" ({listed(map(str, seeds))})" if seeds else "")


def _tuning(reading: Reading, sheet: Sheet) -> list[str]:
    sentences: dict[str, list[str]] = {}
    for (recipe, _), trials in sheet.shown(reading.results.trials).groupby(["recipe", "task"], sort=False):
        cell, points = trials["cell"].iloc[0], trials.loc[trials["seed"] == FIRST_TRIAL_SEED, "point"].tolist()
        grid = "; ".join(f"{path} in {_distinct(show(point[path]) for point in points)}" for path in points[0])
        search = "with one run at each"
        if len(round_sizes(len(points), cell.budget)) > 1:
            search = f"by successive halving with a budget of {count(cell.budget, 'run')}"
        how = (
            f"on each task over {count(len(points), 'point')} ({grid}), {search}, "
            f"on {cell.training.holdout or HOLDOUT:.0%} of the training rows held out"
        )
        sentences.setdefault(how, []).append(recipe)
    found = [f"We tune {_distinct(recipes)} {how}." for how, recipes in sentences.items()]
    return [*found, "The reported runs are trained anew at the chosen point, with other seeds."] if found else []


def _testing(sheet: Sheet) -> Iterator[str]:
    tested = [verdict for verdict in sheet.verdicts if verdict.is_tested]
    differences = [verdict.difference for verdict in tested if verdict.difference]
    if not tested:
        return
    counted = "both the seeds and a paired bootstrap over evaluation examples"
    if all(verdict.over_seeds_only for verdict in tested):
        counted = "the seeds only"
    elif any(verdict.over_seeds_only for verdict in tested):
        counted += " (for imported scores, the seeds only)"
    yield (
        f"Differences between means are tested at 5% with a t statistic whose variance counts {counted}, with "
        f"Satterthwaite's degrees of freedom and {sheet.correction}."
    )
    if paired := sum(found.is_paired for found in differences):
        yield f"Runs are paired by seed in {paired:,} of the {count(len(tested), 'comparison')}."
    if margin := tested[0].margin:
        yield f"Equivalence is tested by two one-sided tests at 2.5% with a margin of {margin:g}, corrected likewise."
    if looks := max(found.looks for found in differences):
        yield (
            f"Seeds were added by a group-sequential test with looks at {listed(map(str, looks))} seeds, whose "
            "p-values and intervals allow for all looks."
        )


def _training(reading: Reading, sheet: Sheet, runs: Any) -> list[str]:
    used, titles = {}, {column.task.name: sheet.task_title(column) for column in sheet.columns}
    methods: dict[str, MethodInfo] = {}
    revisions: dict[str, str] = {}
    for run in runs.drop_duplicates(["recipe", "task"]).itertuples():
        spec = RunSpec(**studies.run_details(reading.results.workspace, run.run)["spec"])
        values, revisions[run.recipe] = spec.training.identity(), spec.model.identity
        for name, info in spec.method_infos.items():
            # By its code, since two studies may give one name to different methods.
            key = spec.methods[name].identity if name in spec.methods else name
            del values[name]
            methods[key] = info
            values[key] = {
                setting: value for setting, value in spec.training.methods[name].items() if value is not None
            }
        used[run.recipe, titles[run.task]] = flatten(values) if spec.training.trains else {}
    trained = [values for values in used.values() if values]
    shared = _common(trained)
    optimizer = (
        "AdamW, unless a method replaces it" if any("optimizer" in info.hooks for info in methods.values()) else "AdamW"
    )
    parts = [f"Fine-tuning uses {optimizer}, with {_settings(shared, methods)}."] if shared else []
    if trained and not any("pick_epoch" in values for values in trained):
        parts.append("Each run reports its last epoch.")
    for recipe, own_runs in runs.groupby("recipe", sort=False):
        by_task = {
            task: {k: v for k, v in values.items() if k not in shared}
            for (r, task), values in used.items()
            if r == recipe
        }
        always = _common(list(by_task.values()))
        special = [
            f"on {task}, {_settings(rest, methods)}"
            for task, values in by_task.items()
            if (rest := {k: v for k, v in values.items() if k not in always})
        ]
        details = "; ".join(filter(None, [_settings(always, methods), *special]))
        model = own_runs["model"].iloc[0].removesuffix(f"@{revisions[recipe]}")
        parts.append(
            f"{recipe} is {model} at revision {revisions[recipe][:8]}{f', with {details}' if details else ''}."
        )
    parts += [f"{info.title}: {info.summary}" for info in methods.values() if info.summary]
    records = [result["provenance"] for result in runs["result"]]
    versions = [f"evalcore {_distinct(map(evalcore_name, records))}"]
    versions += [f"{name} {_distinct(r['versions'][name] for r in records)}" for name in ("torch", "transformers")]
    all_devices = [device for record in records for device in (*record.get("earlier_devices", ()), record)]
    devices = _distinct(f"{device['hardware']} ({device['device']}, {device['precision']})" for device in all_devices)
    return [*parts, f"Runs used {listed(versions)}, on {devices}."]


def _common(settings: list[dict[str, Any]]) -> dict[str, Any]:
    first = settings[0] if settings else {}
    return {name: value for name, value in first.items() if all(values.get(name) == value for values in settings)}


def pinned_study(study: Study, pins: Pins) -> str:
    """With each hub model fixed at the revision that was run."""

    def pinned(model: str) -> str:
        checkpoint = pins.models.get(model)
        return (
            f"{checkpoint.source}@{checkpoint.revision}"
            if checkpoint and not (checkpoint.local or checkpoint.is_linear)
            else model
        )

    recipes = [recipe.model_dump() | {"model": list(map(pinned, recipe.models))} for recipe in study.recipes]
    data = "".join(f"#   {name}: {dataset.fingerprint}\n" for name, dataset in pins.data.items())
    data += "".join(f"#   the code of {code.name}: {code.fingerprint}\n" for code in pins.code)
    heading = f"# Run with: evalcore run FILE\n# The fingerprints of its data were:\n{data}"
    return heading + dump_study(study.changed(recipes=recipes))
