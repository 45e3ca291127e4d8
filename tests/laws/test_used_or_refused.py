"""Law 1. Change one setting. Then what runs changes, or what is shown, or the launch names it and stops."""

import pytest
from hypothesis import assume

from evalcore.config.study import Study
from evalcore.report.charts import sheet_of
from evalcore.report.exports import FORMATS
from evalcore.report.verdict_sentences import comparison_sentence
from evalcore.ui.launch.draft import Draft
from tests import inline
from tests.laws import generator
from tests.laws.support import law, plan_or_refusal


def what_runs(plan):
    specs = [(job.id, job.spec.training, job.evaluation_keys, job.spec.metrics) for job in plan.jobs]
    return specs, [run.id for run in plan.imported], plan.later


def assert_used_or_refused(world, workspace, study, change):
    """Return the two plans if only the table can tell them apart."""
    changed = change.applied_to(study)
    before = plan_or_refusal(world, workspace, study)
    if isinstance(before, str) or Study(**world.fields(study)).model_dump() == dump_or_none(world, changed):
        return None
    after = plan_or_refusal(world, workspace, changed)
    if isinstance(after, str):
        # A refusal is no crash. Only a user's method may refuse with an exception of its own.
        assert "Error" not in after or "distillation.py" in after, after
        return None
    if what_runs(before) != what_runs(after) or any(change.name in note.text for note in after.notes):
        return None
    return before, after


def dump_or_none(world, study):
    try:
        return Study(**world.fields(study)).model_dump()
    except ValueError:
        return None


@law(60, 400, study=generator.studies(), change=generator.setting_changes)
def test_a_training_setting_changes_what_runs_or_is_named(world, new_workspace, study, change):
    assume(not isinstance(plan_or_refusal(world, workspace := new_workspace(), study), str))
    assume(f"'{change.name}'" not in str(study))  # It may only repeat what another layer says.
    assert not assert_used_or_refused(world, workspace, study, change), f"{change} is ignored."


@pytest.mark.slow
@pytest.mark.parametrize("tag", generator.TYPES)
def test_each_setting_on_each_type_of_recipe(world, new_workspace, tag):
    """The pairs are few enough to try them all."""
    workspace = new_workspace()
    for recipe in generator.TYPES[tag][1]:
        study = generator.base_study("classification", [{"model": "{encoder}"}, recipe])
        for name, values in generator.SETTINGS.items():
            change = generator.Change("recipe", name, values[0])
            assert name in recipe or not assert_used_or_refused(world, workspace, study, change), change


@law(4, 25, study=generator.studies(1), change=generator.study_changes)
def test_a_field_of_the_study_changes_what_runs_or_is_shown(world, new_workspace, study, change):
    workspace = new_workspace()
    if change.name == "primary":  # A study's only task is its primary comparison already.
        study = study | {"data": study["data"] | {"other": study["data"]["own"]}, "tasks": ["own", "other"]}
    assume(any("geometry_only" not in recipe for recipe in study["recipes"]))
    assume(not isinstance(plan_or_refusal(world, workspace, study), str))
    if plans := assert_used_or_refused(world, workspace, study, change):
        shown = []
        for plan in plans:
            results = inline.run(workspace, plan).read()
            first_row = results.table.measured[0].name  # The pages compare with it unless another is named.
            sheet = sheet_of(results, results.results.studies[0].named_baseline or first_row)
            exports = [FORMATS[name].content(sheet, results) for name in ("json", "methods")]
            shown.append([comparison_sentence(sheet), *exports])
        assert shown[0] != shown[1], f"{change} is ignored in {study}."


@law(60, 400, study=generator.studies(5))
def test_the_form_stores_what_it_was_given(world, new_workspace, study):
    fields = dump_or_none(world, study)
    assume(fields and not study.get("inputs_from"))
    typed = Study(**fields)
    assert Draft.of(typed).study() == typed
