import pytest

from evalcore.config.study_file import PRESET_TITLES, parse_study, preset
from evalcore.errors import EvalcoreError, Message
from evalcore.ui.labels import error_text
from evalcore.ui.launch.draft import Draft, RecipeDraft, Settings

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


def test_lists_in_the_form_are_sweeps_and_unnamed_models_are_recipes():
    recipe = RecipeDraft(models=["a/x", "b/y"], settings=Settings({"istar.weight": "−1, 1", "epochs": " "}))
    study = Draft({"seeds": "4 5"}, tasks=["rte"], recipes=[recipe]).study()
    assert [(own.name, own.training) for own in study.recipes] == [
        (name, {"istar": {"weight": [-1, 1]}}) for name in "xy"
    ]
    assert study.seeds == (4, 5)


@pytest.mark.parametrize(
    ("path", "text", "one_number"),
    [
        ("max_train_rows", "1,200", "1200"),
        ("max_train_rows", "500, 10 000", "10000"),
        ("warmup", "0,1", "0.1"),
        ("learning_rate", "2,5e-5", "2.5e-5"),
        ("istar.weight", "-0,5; 1", "-0.5"),
    ],
)
def test_a_comma_that_may_be_part_of_a_number_is_refused(path, text, one_number):
    with pytest.raises(EvalcoreError, match=f"Write {one_number} for one number"):
        Settings({path: text}).fields()


@pytest.mark.parametrize(
    ("path", "text"),
    [("batch_size", "16,32"), ("max_length", "64, 128"), ("learning_rate", "1e-5,3e-5"), ("warmup", "0,0.1")],
)
def test_a_comma_that_cannot_be_part_of_a_number_makes_a_sweep(path, text):
    assert len(Settings({path: text}).fields()["training"][path]) == 2


def test_an_error_has_the_forms_labels_and_leaves_the_users_text_alone():
    recipes = [RecipeDraft(models=["x", "y"]), RecipeDraft("z", ["z"], Settings({"istar.shrinkage": "max_length"}))]
    draft = Draft({"seeds": "1.5"}, tasks=["rte"], recipes=recipes, settings=Settings(per_task="rte: {epochs: -1}"))
    with pytest.raises(EvalcoreError) as raised:
        draft.study()
    assert error_text(raised.value, draft.recipe_labels).splitlines() == [
        "Seeds: should be a whole number, not '1.5'.",
        "Per task, rte, Epochs: should be at least 0, not '-1'.",
        "Recipe 2, I-STAR ζ: should be a number, not 'max_length'.",
    ]
    message = Message("{}: {max_length} is 9. Name it with `{text2}`.", "/data/max_length/less than or equal to 5.csv")
    assert error_text(EvalcoreError(message)) == (
        "/data/max_length/less than or equal to 5.csv: Max length is 9. Name it with Second text."
    )
