"""What a paper needs beside the table: a methods paragraph, and the study file that reproduces it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evalcore.analysis.environments import evalcore_name
from evalcore.analysis.runs import StudyRun, by_cell, first_of_each_cell, group_by
from evalcore.analysis.scores import RunScore, scores_by_cell
from evalcore.config.method_info import MethodInfo
from evalcore.config.overrides import flatten_settings
from evalcore.config.protocol import AVERAGE
from evalcore.config.run_details import FineTuneDetails
from evalcore.config.study import Study
from evalcore.config.study_file import dump_study
from evalcore.config.sweep import format_setting
from evalcore.notes import texts_of
from evalcore.planning.stored_inputs import without_foreign_paths
from evalcore.report.sheet import Sheet
from evalcore.report.words import join_words, pluralise
from evalcore.results.protocol_results import ProtocolResults
from evalcore.runs.result import EarlierDevice, Provenance
from evalcore.search.halving import FIRST_TRIAL_SEED, HOLDOUT, round_sizes
from evalcore.store import queue
from evalcore.store.resolved_inputs import ResolvedInputs

_WORDS = {"warmup": "warm-up share", "clip": "gradient clipping", "max_length": "maximum length"}
_WORDS |= {"adam_beta1": "β1", "adam_beta2": "β2", "adam_epsilon": "ε"}
_WORDS |= {"quantize": "frozen layers quantized (NF4) to"}


def _distinct(values: Iterable[Any]) -> str:
    return join_words(dict.fromkeys(map(str, values)))


def _settings(values: dict[str, Any], methods: Mapping[str, MethodInfo]) -> str:
    parts = []
    for path, value in values.items():
        name, _, setting = path.partition(".")
        if setting:
            parts.append(f"{methods[name].settings[setting].title} {format_setting(value)}")
        elif name in methods:
            parts.append(methods[name].title)
        else:
            parts.append(f"{_WORDS.get(name, name.replace('_', ' '))} {format_setting(value)}")
    return ", ".join(parts)


def methods_paragraph(protocol_results: ProtocolResults, sheet: Sheet) -> str:
    """Write the methods paragraph from what the finished runs recorded, with each setting as it was really used."""
    protocol = protocol_results.protocol
    done = sheet.shown(run for run in protocol_results.runs if run.result)
    here = [run for run in done if not run.run_type.is_imported]
    scores = sheet.shown(protocol_results.scores)
    columns = []
    for column in sheet.columns:
        counts = [score.rows for score in scores if score.column == column.title]
        if counts and column.role != "geometry" and not column.drop_between:
            metric, _, split = column.detail.partition(", ")
            sizes = _distinct(f"{rows:,}" for rows in counts if rows) or "the"
            columns.append(f"{sheet.titles.get(column.title, column.title)} ({metric} on {sizes} {split} examples)")
    centre = "median" if protocol.centre == "median" else "mean and sample standard deviation"
    has_its_tasks = any(column.task.name in protocol.tasks for column in sheet.columns)
    rules = f", under the reporting rules of {protocol.paper}" if has_its_tasks else ""
    parts = [f"We evaluate on {join_words(columns)}{rules}."]
    seeded = [score for score in scores if score.seeded]
    if seeded:
        parts.append(f"We report the {centre} over {_seeds(seeded)}.")
    if AVERAGE in sheet.titles:
        parts.append(f"{sheet.short_title(AVERAGE)} is the mean of the scores for {join_words(sheet.averaged)}.")
    parts += texts_of((note for one in sheet.columns if one.task.edited_split for note in one.task.notes), "data")
    measures = [f"{sheet.titles[one.title]} ({one.detail})" for one in sheet.columns if one.geometry]
    if measures:
        parts.append(
            f"We measure {join_words(measures)} on a fixed sample of the scored rows, with IsoScore and effective rank "
            "corrected for its size, and test them over seeds."
        )
    transformers = [run for run in here if run.run_type.uses_transformer]
    if transformers:
        parts += _training(protocol_results, sheet, transformers)
    for run_type, runs in group_by(here, lambda run: run.run_type).items():
        sentence = run_type.methods_sentence(_distinct(run.recipe for run in runs), runs[0].final_result)
        if sentence:
            parts.append(sentence)
    for (recipe, task), run_id in _sources(protocol_results, here).items():
        training = queue.spec_of(protocol_results.results.workspace, run_id).training
        settings = ", ".join(
            f"{_WORDS.get(k, k.replace('_', ' '))} {format_setting(v)}"
            for k, v in flatten_settings(training.identity()).items()
        )
        parts.append(f"Other runs build on {recipe} on {task}, which has {settings}.")
    parts += [*_tuning(protocol_results, sheet), *_testing(sheet)]
    return " ".join([*parts, *sheet.mark_sentences.values(), *sheet.recipe_notes]) + "\n"


def _sources(protocol_results: ProtocolResults, runs: list[StudyRun]) -> dict[tuple[str, str], str]:
    """Return the id of each run that these runs start from, by its recipe and its task's title."""
    found = {}
    for run in first_of_each_cell(runs):
        if run.cell.source:
            source = queue.spec_of(protocol_results.results.workspace, run.run).start_from
            if source:
                recipe, task = run.cell.source
                found[recipe, protocol_results.results.tasks[task].title] = source
    return found


def _seeds(scores: list[RunScore]) -> str:
    counts = list(map(len, scores_by_cell(scores).values()))
    seeds = sorted({score.seed for score in scores if score.seed_origin != "unknown"})
    amount = (f"{min(counts)} to " if min(counts) < max(counts) else "") + pluralise(max(counts), "seed")
    return amount + (f" ({join_words(map(str, seeds))})" if seeds else "")


def _tuning(protocol_results: ProtocolResults, sheet: Sheet) -> list[str]:
    sentences: dict[str, list[str]] = {}
    for (recipe, _), trials in by_cell(sheet.shown(protocol_results.results.trials)).items():
        cell = trials[0].cell
        points = [trial.point for trial in trials if trial.seed == FIRST_TRIAL_SEED]
        grid = "; ".join(
            f"{path} in {_distinct(format_setting(point[path]) for point in points)}" for path in points[0]
        )
        search = "with one run at each"
        if len(round_sizes(len(points), cell.budget)) > 1:
            search = f"by successive halving with a budget of {pluralise(cell.budget, 'run')}"
        how = (
            f"on each task over {pluralise(len(points), 'point')} ({grid}), {search}, "
            f"on {cell.training.holdout or HOLDOUT:.0%} of the training rows held out"
        )
        sentences.setdefault(how, []).append(recipe)
    found = [f"We tune {_distinct(recipes)} {how}." for how, recipes in sentences.items()]
    return [*found, "The reported runs are retrained at the chosen point, with different seeds."] if found else []


def _testing(sheet: Sheet) -> Iterator[str]:
    tested = [verdict for verdict in sheet.verdicts if verdict.is_tested and verdict.is_about_a_score]
    differences = [verdict.difference for verdict in tested if verdict.difference]
    if not tested:
        return
    counted = "both the seeds and a paired bootstrap over evaluation examples"
    if all(verdict.over_seeds_only for verdict in tested):
        counted = "the seeds only"
    elif any(verdict.over_seeds_only for verdict in tested):
        counted += " (for imported scores, the seeds only)"
    yield (
        "Differences between the medians of the runs that did not crash or collapse are tested at 5% with a t "
        f"statistic whose variance counts {counted}, with Satterthwaite's degrees of freedom and {sheet.correction}. "
        "A median's variance comes from its distribution-free interval (Hettmansperger and Sheather), or with under "
        "five seeds from a widened standard deviation. A run is bad if it crashed, collapsed, or ended far below "
        "at least four other seeds (by five standard deviations or more, and by more where seeds are few). Where a "
        "recipe has bad runs for half of its seeds or more, the comparison uses all runs."
    )
    yield "Each interval is at the level at which its comparison was decided."
    if any(column.task.folds for column in sheet.columns):
        yield "Under cross-validation the variance over examples is doubled, because folds share training rows."
    yield from sheet.failure_bounds
    paired = sum(found.is_paired for found in differences)
    if paired:
        yield (
            f"Runs are paired by seed in {paired:,} of the {pluralise(len(tested), 'comparison')}, where the test is "
            "of the median of the seeds' differences."
        )
    margin = tested[0].margin
    if margin:
        yield f"Equivalence is tested by two one-sided tests at 2.5% with a margin of {margin:g}, corrected likewise."
    looks = max(found.looks for found in differences)
    if looks:
        yield (
            f"Seeds were added in steps, with looks at {join_words(map(str, looks))} seeds. The p-values and intervals "
            "are those of a group-sequential test, and allow for all looks."
        )


def _training(protocol_results: ProtocolResults, sheet: Sheet, runs: list[StudyRun]) -> list[str]:
    used = {}
    titles = sheet.task_titles
    methods: dict[str, MethodInfo] = {}
    revisions: dict[str, str] = {}
    for run in first_of_each_cell(runs):
        spec = queue.spec_of(protocol_results.results.workspace, run.run)
        values = spec.training.identity()
        revisions[run.recipe] = spec.model.identity
        for name, info in spec.method_infos.items():
            # Key by the code, because two studies may give one name to different methods.
            key = spec.methods[name].identity if name in spec.methods else name
            del values[name]
            methods[key] = info
            values[key] = {
                setting: value for setting, value in spec.training.methods[name].items() if value is not None
            }
        if "istar" in values:
            values["istar"]["reference_points"] = _reference_points(run, values["istar"]["reference_points"])
        used[run.recipe, titles[run.task]] = flatten_settings(values) if spec.training.trains else {}
    trained = [values for values in used.values() if values]
    shared = _common(trained)
    optimizer = (
        "AdamW, unless a method replaces it" if any("optimizer" in info.hooks for info in methods.values()) else "AdamW"
    )
    parts = [f"Fine-tuning uses {optimizer}, with {_settings(shared, methods)}."] if shared else []
    if trained and not any("pick_epoch" in values for values in trained):
        parts.append("Each run reports its last epoch.")
    for recipe, own_runs in group_by(runs, lambda run: run.recipe).items():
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
        model = own_runs[0].model.removesuffix(f"@{revisions[recipe]}")
        parts.append(
            f"{recipe} is {model} at revision {revisions[recipe][:8]}{f', with {details}' if details else ''}."
        )
    parts += [f"{info.title}: {info.summary}" for info in methods.values() if info.summary]
    records = [run.final_result.provenance for run in runs]
    versions = [f"evalcore {_distinct(map(evalcore_name, records))}"]
    versions += [f"{name} {_distinct(r.versions[name] for r in records)}" for name in ("torch", "transformers")]
    all_devices: list[EarlierDevice | Provenance] = []
    for record in records:
        all_devices += [*record.earlier_devices, record]
    devices = _distinct(f"{device.hardware} ({device.device}, {device.precision})" for device in all_devices)
    return [*parts, f"Runs used {join_words(versions)}, on {devices}."]


def _reference_points(run: StudyRun, asked_for: int) -> str:
    """Small data has fewer than were asked for. The last batch may add some, and an old run did not count them."""
    count = run.final_result.details_as(FineTuneDetails).reference_points
    if count is None:
        return f"up to {asked_for:,}"
    return f"{count:,}" if count < asked_for else f"about {asked_for:,}"


def _common(settings: list[dict[str, Any]]) -> dict[str, Any]:
    first = settings[0] if settings else {}
    return {name: value for name, value in first.items() if all(values.get(name) == value for values in settings)}


def pinned_study(study: Study, resolved: ResolvedInputs) -> str:
    """Return the study file, with each hub model pinned to the revision that was run."""

    def pinned(model: str) -> str:
        checkpoint = resolved.models.get(model)
        return f"{checkpoint.source}@{checkpoint.revision}" if checkpoint and checkpoint.is_on_hub else model

    study = without_foreign_paths(study, resolved) if resolved.is_imported else study
    recipes = [recipe.model_dump() | {"model": list(map(pinned, recipe.models))} for recipe in study.recipes]
    data = "".join(f"#   {name}: {dataset.fingerprint}\n" for name, dataset in resolved.data.items())
    data += "".join(f"#   the code of {code.name}: {code.fingerprint}\n" for code in resolved.code)
    heading = f"# Run with: evalcore run FILE\n# The fingerprints of its data were:\n{data}"
    return heading + dump_study(study.changed(recipes=recipes))
