import pytest

from evalcore.spec.study_file import PRESET_TITLES, parse_study, preset
from evalcore.ui.draft import Draft, RecipeDraft, Settings

AWKWARD = """
name: s
data: {own: {train: a.csv, options: [x, y], kind: choice}}
tasks: [mnli, own]
training: {istar: {weight: [-1, 1], layer: [null, 2]}, learning_rate: 1.2345678e-5}
recipes:
  - {name: a, model: [x, y], istar: null, freeze_encoder: [true, false], per_task: {mnli: {learning_rate: 1e-5}}}
  - {name: b, model: x, epochs: 0, head_labels: {LABEL_0: neutral, "1": entailment}}
"""


@pytest.mark.parametrize("study", [*map(preset, PRESET_TITLES), parse_study(AWKWARD)], ids=lambda study: study.name)
def test_the_form_holds_any_study_unchanged(study):
    assert Draft.of(study).study() == study


def test_typed_lists_are_sweeps_and_unnamed_models_are_recipes():
    recipe = RecipeDraft(models=["a/x", "b/y"], settings=Settings({"istar.weight": "−1, 1", "epochs": " "}))
    study = Draft(tasks=["rte"], seeds="4 5", recipes=[recipe]).study()
    assert [(own.name, own.training) for own in study.recipes] == [
        (name, {"istar": {"weight": [-1, 1]}}) for name in "xy"
    ]
    assert study.seeds == (4, 5)
