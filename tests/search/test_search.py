"""`settle`, `tune` and `start_from`: first with made-up runs, and then with real processes."""

import io
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from scipy import stats

import evalcore
from evalcore import Study
from evalcore.analysis.runs import by_cell
from evalcore.config.study_file import dump_study, parse_study
from evalcore.config.sweep import expand_study
from evalcore.errors import EvalcoreError
from evalcore.planning.plan import make_plan
from evalcore.report.exports import FORMATS
from evalcore.report.sheet import Sheet
from evalcore.results.loading import Results
from evalcore.scheduler import retraining
from evalcore.scheduler.progress import follow_study
from evalcore.search.halving import FIRST_TRIAL_SEED
from evalcore.search.next_runs import add_next_runs
from evalcore.store import archive, database, housekeeping, queue, search, studies
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace
from evalcore.ui.launch.draft import Draft
from tests.store.test_housekeeping import cli
from tests.stored import guesses, made_up_result
from tests.support import TINY, processes, until

REVIEWS, ENTAILMENT = "sample_reviews", "sample_entailment"


def study_of(recipes, **fields):
    named = [{"name": name, "model": TINY} | settings for name, settings in recipes.items()]
    return Study(**{"name": "s", "tasks": [REVIEWS], "seeds": [1, 2, 3], "recipes": named} | fields)


def queue_only(workspace, study):
    plan = make_plan(workspace, study, ResolvedInputs())
    dumped = (part.model_dump(mode="json") for part in (plan.study, plan.resolved))
    return studies.save(workspace, *dumped, plan.members, plan.jobs)


def play(workspace, key, outcome):
    """Plays the scheduler, with `outcome(spec)` as in `store`. Returns the specs of each round."""
    rounds = []
    while queue.has_work(workspace):
        rounds.append([])
        while job := queue.claim_next(workspace, lambda job: "cpu"):
            rounds[-1].append(spec := job.spec)
            if (ended := outcome(spec)) is None:
                queue.record_failure(workspace, job.id, "The loss is not finite.")
            else:
                ended = {"validation": ended, "holdout": ended, "has_weights": job.keeps_weights}
                folder = workspace.run_folder(job.id, job.keeps_weights)
                queue.record_result(
                    workspace, job.id, made_up_result(folder, spec.data.task.name, spec.training, ended)
                )
        queue.resolve_blocked_runs(workspace)
        add_next_runs(workspace, key)
    return [specs for specs in rounds if specs]


def sheet_of(workspace):
    protocol_results = Results.load(workspace, ["s"]).read()
    return protocol_results, Sheet(protocol_results.table, verdicts=protocol_results.verdicts())


def test_settle_adds_seeds_only_to_open_comparisons(workspace):
    def outcome(spec):
        clip, seed = spec.training.clip, spec.seed
        if clip == 5 and seed == 4:
            return None
        share = {1: 0.7, 2: 0.9, 3: 0.7 + seed % 2 / 4000, 4: 0.7, 5: 0.68 if seed in (2, 6) else 0.75}[clip]
        return guesses(0.701, 777, 4000) if clip == 4 else guesses(share, seed, 4000)

    recipes = {
        "clear": {"clip": 2},
        "plain": {},
        "same": {"clip": 3},
        "few examples": {"clip": 4},
        "noisy": {"clip": 5},
    }
    study = study_of(recipes, tasks=[REVIEWS, ENTAILMENT], primary=REVIEWS, settle={"baseline": "plain", "margin": 0.5})
    key = queue_only(workspace, study)
    first, *later = play(workspace, key, outcome)
    assert len(first) == 30
    assert {(spec.training.clip, spec.data.task.name) for specs in later for spec in specs} == {
        (1, REVIEWS),
        (5, REVIEWS),
    }
    protocol_results, sheet = sheet_of(workspace)
    assert [(v.recipe, v.outcome, v.look) for v in sheet.verdicts if v.is_primary] == [
        ("clear", "better", 3),
        ("same", "equivalent", 3),
        ("few examples", "not settled", 3),
        ("noisy", "better", 12),
    ]
    looks = protocol_results.earlier_looks(next(v for v in sheet.verdicts if v.is_primary and v.recipe == "noisy"))
    assert [earlier.look for earlier in looks] == [3, 5, 8, 12]
    assert looks[-1].difference.interval()[0] > 0 > looks[-2].difference.interval()[0]
    assert "looks at 3, 5, 8, 12 and 20 seeds" in FORMATS["methods"].content(sheet, protocol_results).decode()

    again = make_plan(workspace, study, ResolvedInputs())
    assert (again.missing, studies.count_removed_runs(workspace, key, again.members)) == (1, 0)  # the run that failed


def test_a_cancel_between_rounds_stops_it_and_a_retry_goes_on(workspace):
    key = queue_only(workspace, study_of({"a": {}, "b": {"clip": 2}}, settle={"max_seeds": 5}))
    studies.cancel(workspace, key)
    assert not queue.has_work(workspace)
    assert "cancelled" in search.search_state(workspace, key)[1]
    studies.retry(workspace, key)
    rounds = play(
        workspace, key, lambda spec: guesses(0.6 + (1 + spec.seed % 3) / 10 * (spec.training.clip - 1), spec.seed)
    )
    assert ([len(specs) for specs in rounds], search.search_state(workspace, key)) == ([6, 4], (False, ""))


def test_tune_gives_each_recipe_the_same_budget_and_reports_other_seeds(workspace):
    def outcome(spec):
        rate = spec.training.learning_rate
        best = 2e-5 if spec.data.task.name == REVIEWS else 1e-5
        return None if rate == 9e-5 else guesses(0.8 - 2000 * abs(rate - best) - spec.training.clip / 100, spec.seed)

    recipes = {"plain": {}, "ours": {"tune": {"clip": [3, 2]}}, "fixed": {"learning_rate": 3e-5}}
    study = study_of(recipes, tasks=[REVIEWS, ENTAILMENT], tune={"learning_rate": [1e-5, 2e-5, 9e-5]})
    plan, key = make_plan(workspace, study, ResolvedInputs()), queue_only(workspace, study)
    assert (len(plan.jobs), plan.later) == (24, 18)
    rounds = play(workspace, key, outcome)
    protocol_results, sheet = sheet_of(workspace)
    assert sorted(map(len, by_cell(protocol_results.results.trials).values())) == [5, 5, 6, 6]
    assert [(row.name, [f.value for f in row.cells.values()][:2]) for row in protocol_results.table.rows] == [
        ("plain", [79, 79]),
        ("ours", [78, 78]),
        ("fixed", [77, 75]),
    ]
    for spec in (spec for specs in rounds for spec in specs):
        assert spec.training.holdout == (0.1 if spec.seed >= FIRST_TRIAL_SEED else 0)
    assert "Sample reviews learning_rate=2e-5, clip=2; Sample entailment learning_rate=1e-5" in " ".join(sheet.notes)
    assert "No settings were tuned here for fixed." in sheet.notes
    assert (
        "We tune plain on each task over 3 points (learning_rate in 1e-5, 2e-5 and 9e-5), by successive halving "
        in (FORMATS["methods"].content(sheet, protocol_results).decode())
    )


def test_a_recipe_whose_trials_all_fail_says_so(workspace):
    key = queue_only(workspace, study_of({"a": {}}, tune={"clip": [1, 2]}))
    play(workspace, key, lambda spec: None)
    assert search.search_state(workspace, key) == (
        False,
        f"No trial of a on {REVIEWS} finished. The loss is not finite.",
    )
    assert len(evalcore.table("s")) == 0


def test_runs_wait_for_their_parent_and_fail_if_it_fails(workspace):
    recipes = {"a": {"start_from": ENTAILMENT}, "b": {"start_from": f"a on {ENTAILMENT}", "clip": 2}}
    key = queue_only(workspace, study_of(recipes, training={"share_start": True}, per_task={ENTAILMENT: {"epochs": 1}}))
    source = queue.claim_next(workspace, lambda job: "cpu")
    assert (source.keeps_weights, source.spec.training.epochs) == (True, 1)
    assert queue.claim_next(workspace, lambda job: "cpu") is None
    queue.record_failure(workspace, source.id, "No luck.")
    queue.resolve_blocked_runs(workspace)
    runs = studies.members(workspace, key)
    assert [run.error for run in runs] == ["The run that it starts from did not finish. No luck."] * 6 + ["No luck."]
    studies.retry(workspace, key, [runs[0].run])
    ((first, second),) = play(workspace, key, lambda spec: guesses(0.8))
    assert (first.id, second.start_from) == (source.id, source.id)
    assert housekeeping.runs_with_removable_weights(workspace, key) == set()


def test_each_seed_has_its_own_parent_also_those_that_settle_adds(workspace):
    recipes = {"a": {}, "b": {"start_from": "a", "clip": 2}, "c": {"start_from": f"a on {ENTAILMENT}", "clip": 3}}
    key = queue_only(workspace, study_of(recipes, settle={"baseline": "c", "max_seeds": 5}))

    def outcome(spec):
        return guesses(
            0.95 if spec.training.clip == 1 else 0.6 + 0.02 * (spec.seed % 3) + spec.training.clip / 40, 0, 4000
        )

    specs = {spec.id: spec for specs in play(workspace, key, outcome) for spec in specs}
    children = [spec for spec in specs.values() if spec.start_from]
    assert sorted(spec.seed for spec in children) == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert all(specs[spec.start_from].seed == spec.seed for spec in children)
    assert [row.cells["Sample reviews"].seeds for row in sheet_of(workspace)[1].table.rows] == [3, 5, 5]


def test_stored_runs_that_shared_a_parent_by_default_are_outdated(workspace):
    study = study_of({"a": {"start_from": ENTAILMENT}})
    plan = make_plan(workspace, study.changed(training={"share_start": True}), ResolvedInputs())
    as_stored = plan.resolved.model_dump(mode="json") | {"planner_version": 1}
    key = studies.save(workspace, study.model_dump(mode="json"), as_stored, plan.members, plan.jobs)
    while job := queue.claim_next(workspace, lambda job: "cpu"):
        ended = {"validation": guesses(0.8), "has_weights": job.keeps_weights}
        folder = workspace.run_folder(job.id, job.keeps_weights)
        queue.record_result(
            workspace, job.id, made_up_result(folder, job.spec.data.task.name, job.spec.training, ended)
        )
    assert [bool(run.outdated) for run in Results.load(workspace, [key]).runs] == [False, True, True]
    assert make_plan(workspace, study, plan.resolved).missing == 4  # two parents and their runs


def test_settle_trains_the_seeds_that_a_bound_on_failures_takes(workspace):
    key = queue_only(workspace, study_of({"a": {}, "b": {"clip": 2}}, settle={"failure_rate": 0.1}))
    play(workspace, key, lambda spec: guesses(0.5 + spec.training.clip / 5, spec.seed))
    _, sheet = sheet_of(workspace)
    assert (sheet.verdicts[0].outcome, sheet.verdicts[0].look) == ("better", 29)
    assert sheet.failure_bounds == [
        "Bad runs in each comparison: none of 29 runs went wrong, so the rate is below 10%."
    ]
    assert stats.binom.pmf(0, 29, 0.1) < 0.05 < stats.binom.pmf(0, 28, 0.1)


def test_seeds_that_are_added_after_results_were_seen_count_as_looks(workspace):
    def outcome(spec):
        return guesses(
            0.7 + spec.training.clip / 50 + spec.seed % 3 / 100, spec.seed + 20 * int(spec.training.clip), 4000
        )

    study = study_of({"a": {}, "b": {"clip": 2}}, baseline="a")
    queue_only(workspace, study.changed(seeds=[1, 2]))  # Nothing has finished when the third seed is added.
    for added in (0, 2, 4):
        play(workspace, queue_only(workspace, study.with_more_seeds(added)), outcome)
    (verdict,) = sheet_of(workspace)[1].verdicts
    assert (verdict.difference.looks, verdict.next_seeds) == ((3, 5, 7), None)
    assert verdict.corrected_p > 1.3 * replace(verdict.difference, looks=()).p
    assert "Seeds were added after results were seen" in sheet_of(workspace)[1].notes[0]


@pytest.mark.parametrize(
    ("recipes", "fields", "message"),
    [
        ({"a": {"start_from": "b"}, "b": {"start_from": "a"}}, {}, "would wait for itself"),
        ({"a": {"start_from": "mnly"}}, {}, "which is no recipe or task of this study"),
        ({"a": {"start_from": "b"}, "b": {"model": "other"}}, {}, "does not fine-tune the same model"),
        ({"a": {"start_from": "b"}, "b": {"clip": [1, 2]}}, {}, r"Name one point, as in 'b \(clip=1\) on"),
        ({"a": {"share_start": True}}, {}, "is for a recipe with start_from"),
        ({"a": {}, "b": {}}, {"settle": {"failure_rate": 0.1, "max_seeds": 20}}, "takes 29 seeds"),
        ({"a": {}, "b": {}}, {"baseline": "c"}, "there is no row 'c'"),
        ({"a": {}}, {"primary": "rte"}, "'rte' is not a task here"),
        ({"a": {}}, {"settle": True}, "needs a second recipe"),
        ({"a": {}, "b": {}}, {"settle": {"max_seeds": 3}}, "more than the 3 seeds"),
        ({"a": {}, "b": {}}, {"margin": 1, "settle": {"margin": 2}}, "Give it once"),
        ({"a": {"clip": 1}}, {"tune": {"clip": [1, 2]}}, "no run would pick clip"),
        ({"a": {"clip": 1, "tune": {"clip": [1, 2]}}}, {}, "clip is also set in 'a'"),
        ({"a": {}}, {"tune": {"clip": 2}}, "two or more values"),
        ({"a": {}}, {"tune": {"holdout": [0.1, 0.2]}}, "cannot be tuned"),
        ({"a": {}}, {"tune_budget": 5}, "no `tune` to spend it on"),
        ({"a": {"deterministic": True}}, {}, "is for imported predictions or scores"),
    ],
)
def test_an_impossible_search_or_start_from_is_refused(recipes, fields, message):
    with pytest.raises(EvalcoreError, match=message):
        expand_study(study_of(recipes, **fields))


def test_tune_settle_and_start_from_survive_a_study_file_and_the_form():
    recipes = {"a": {}, "b": {"tune": {"istar": {"weight": [-1, 1]}}, "start_from": "a on mnli"}}
    question = {"baseline": "a", "primary": REVIEWS, "margin": 0.5, "settle": {"max_seeds": 9}, "split": "validation"}
    study = study_of(recipes, tune={"learning_rate": [1e-5, 2e-5]}, tune_budget=6, **question)
    assert parse_study(dump_study(study)) == Draft.of(study).study() == study


@pytest.mark.slow
def test_real_runs_tune_start_from_another_and_settle_across_a_killed_scheduler(workspace, tmp_path):
    small = {"epochs": 1, "batch_size": 16, "max_train_rows": 64, "max_eval_rows": 60, "learning_rate": 3e-4}
    recipes = {
        "plain": {"tune": {"learning_rate": [1e-6, 1e-3]}, "epochs": 6, "max_train_rows": 400},
        "from NLI": {"start_from": ENTAILMENT, "per_task": {REVIEWS: {"freeze_encoder": True, "keep_weights": True}}},
    }
    settle = {"max_seeds": 3, "failure_rate": 0.65}  # Two runs without a failure cannot show that rate.
    evalcore.launch(study_of(recipes, seeds=[1, 2], training=small, settle=settle))
    until(lambda: queue.count_runs(workspace, "done") >= 3)
    for process in processes(workspace, "scheduler"):
        process.kill()
    *_, state = follow_study(workspace, "s")
    assert (state.unfinished, state.search_error) == ([], "")
    assert "round 1" in (printed := cli("status", "s"))
    assert "1000001" not in printed
    results = Results.load(workspace, ["s"])
    assert list(map(len, by_cell(results.runs).values())) == [3, 3]
    picked = max(results.trials, key=lambda trial: trial.result.splits["holdout"].metrics["accuracy"]).point[
        "learning_rate"
    ]
    assert queue.spec_of(workspace, results.runs[0].run).training.learning_rate == picked

    _, _, source = (run.run for run in results.helpers if run.role == "source")  # one for each seed
    weights = [
        load_file(workspace.run_folder(run, True) / "weights/model.safetensors")
        for run in (source, results.runs[5].run)
    ]
    assert all(torch.equal(tensor, weights[1][name]) for name, tensor in weights[0].items() if name.startswith("bert."))
    protocol_results, sheet = sheet_of(workspace)
    (verdict,) = sheet.verdicts
    assert verdict.outcome in ("worse", "less stable") and verdict.gap < -30  # Four steps teach a head nothing.
    assert "starts from from NLI on Sample entailment." in " ".join(sheet.notes)
    assert "[commit " in FORMATS["methods"].content(sheet, protocol_results).decode()

    archive.write_archive(workspace, "s", packed := io.BytesIO())
    archive.import_archive(other := Workspace.at(tmp_path / "other"), packed)
    assert evalcore.table("s", workspace=other.root).equals(table := evalcore.table("s"))

    odd = results.runs[1]
    result = odd.result.model_copy(deep=True)
    result.provenance.precision = "bf16"
    result.splits["validation"].metrics["accuracy"] = 1
    with database.connect(workspace, write=True) as connection:
        connection.execute("UPDATE runs SET result = ? WHERE id = ?", [result.model_dump_json(), odd.run])
    mixed = Results.load(workspace, ["s"])
    assert [run.run for run in retraining.mismatched_seeds(mixed)] == [odd.run]
    file = mixed.files[odd.run].folder / "result.json"
    before = file.read_text()
    retraining.retrain_runs(mixed, retraining.mismatched_seeds(mixed))
    list(follow_study(workspace, "s"))
    assert file.read_text() != before
    assert evalcore.table("s").equals(table)
