"""What a paper needs beside the table: a methods paragraph, and the study file that reproduces it."""

from collections.abc import Iterable, Mapping
from typing import Any

from evalcore.analysis.columns import AVERAGE
from evalcore.report.sheet import Sheet
from evalcore.report.words import count, listed
from evalcore.results import Reading
from evalcore.spec.method_info import MethodInfo
from evalcore.spec.overrides import flatten
from evalcore.spec.run import RunSpec
from evalcore.spec.study import Study
from evalcore.spec.study_file import dump_study
from evalcore.spec.sweep import show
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
    here = done[[not result.get("imported") for result in done["result"]]]
    scores = sheet.shown(reading.scores)
    columns = []
    for column in sheet.columns:
        if sizes := _distinct(f"{rows:,}" for rows in scores.loc[scores["column"] == column.title, "rows"]):
            metric, _, split = column.detail.partition(", ")
            columns.append(f"{sheet.titles.get(column.title, column.title)} ({metric} on {sizes} {split} examples)")
    centre = "median" if protocol.centre == "median" else "mean and sample standard deviation"
    seeds = sorted({run.seed for run in done.itertuples() if run.result["trained"]})
    parts = [f"We evaluate on {listed(columns)}, under the reporting rules of {protocol.paper}."]
    parts += [f"We report the {centre} over {count(len(seeds), 'seed')} ({listed(map(str, seeds))})."] if seeds else []
    if AVERAGE in sheet.titles:
        parts.append(f"{sheet.short_title(AVERAGE)} is the mean of the figures for {listed(sheet.averaged)}.")
    if len(here):
        parts += _training(reading, sheet, here)
    if any(verdict.difference for verdict in sheet.verdicts):
        parts.append(
            "Differences between means are tested with a t statistic whose variance counts both the seeds and a paired "
            "bootstrap over evaluation examples, with Satterthwaite's degrees of freedom and Holm's correction at 5%."
        )
    return " ".join([*parts, *(note.partition(" ")[2] for note in sheet.mark_notes), *sheet.remarks]) + "\n"


def _training(reading: Reading, sheet: Sheet, runs: Any) -> list[str]:
    used, titles = {}, {column.task.name: sheet.task_title(column) for column in sheet.columns}
    methods: dict[str, MethodInfo] = {}
    for run in runs.drop_duplicates(["recipe", "task"]).itertuples():
        spec = RunSpec(**studies.run_details(reading.results.workspace, run.run)["spec"])
        values = spec.training.identity()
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
        record = own_runs["result"].iloc[0]["provenance"]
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
        model = own_runs["model"].iloc[0].removesuffix(f"@{record['revision']}")
        parts.append(
            f"{recipe} is {model} at revision {record['revision'][:8]}{f', with {details}' if details else ''}."
        )
    parts += [f"{info.title}: {info.summary}" for info in methods.values() if info.summary]
    records = [result["provenance"] for result in runs["result"]]
    versions = (
        f"{name} {_distinct(record['versions'][name] for record in records)}"
        for name in ("evalcore", "torch", "transformers")
    )
    devices = _distinct(f"{record['hardware']} ({record['device']}, {record['precision']})" for record in records)
    return [*parts, f"Runs used {listed(versions)}, on {devices}."]


def _common(settings: list[dict[str, Any]]) -> dict[str, Any]:
    first = settings[0] if settings else {}
    return {name: value for name, value in first.items() if all(values.get(name) == value for values in settings)}


def pinned_study(study: Study, pins: Pins) -> str:
    """With each hub model fixed at the revision that was run."""

    def pinned(model: str) -> str:
        checkpoint = pins.models.get(model)
        return f"{checkpoint.source}@{checkpoint.revision}" if checkpoint and not checkpoint.local else model

    recipes = [recipe.model_dump() | {"model": list(map(pinned, recipe.models))} for recipe in study.recipes]
    data = "".join(f"#   {name}: {dataset.fingerprint}\n" for name, dataset in pins.data.items())
    data += "".join(f"#   the code of {code.name}: {code.fingerprint}\n" for code in pins.code)
    heading = f"# Run with: evalcore run FILE\n# The fingerprints of its data were:\n{data}"
    return heading + dump_study(study.changed(recipes=recipes))
