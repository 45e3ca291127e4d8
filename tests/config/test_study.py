import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalcore import Recipe, Study
from evalcore.config.protocol import GLUE
from evalcore.config.study_file import PRESET_TITLES, dump_study, load_study, parse_study, preset
from evalcore.config.sweep import expand_study
from evalcore.errors import EvalcoreError
from evalcore.pretraining.config import load_pretraining
from tests.support import ROOT

DESIGN = """
name: does-anisotropy-help
protocol: istar
tasks: [rte, mrpc, stsb]
seeds: [1, 2, 3, 4, 5]
training: {epochs: 3, batch_size: 32}
recipes:
  - name: baseline
    model: distilbert/distilbert-base-uncased
  - name: i-star
    model: distilbert/distilbert-base-uncased
    istar: {weight: [-3, -1, 1], shrinkage: 0.2}
    per_task: {rte: {epochs: 5}}
"""


def test_a_list_is_a_sweep_and_per_task_settings_win():
    found = {(cell.recipe, cell.task): cell.training for cell in expand_study(parse_study(DESIGN))}
    assert len(found) == 4 * 3
    assert found["i-star (istar.weight=-3)", "rte"].epochs == 5
    assert found["i-star (istar.weight=-3)", "mrpc"].epochs == 3
    assert found["i-star (istar.weight=1)", "stsb"].methods["istar"]["weight"] == 1
    assert found["baseline", "rte"].methods == {}


def test_two_lists_give_every_combination():
    recipe = Recipe(name="r", model=["a/x", "a/y"], learning_rate=[1e-5, 3e-5])
    names = [cell.recipe for cell in expand_study(Study(name="s", tasks=["rte"], recipes=[recipe]))]
    assert names == [f"r ({model}, learning_rate={rate})" for model in "xy" for rate in ("1e-5", "3e-5")]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("batch_size", "bach_size", "unknown field 'bach_size'. Did you mean 'batch_size'?"),
        ("mrpc,", "mrcp,", "tasks[1]: there is no task 'mrcp'. Did you mean 'mrpc'?"),
        ("protocol: istar", "protocol: isstar", "protocol: there is no protocol 'isstar'. Did you mean 'istar'?"),
        ("epochs: 3", "epochs: three", "training.epochs: should be a whole number, not 'three'"),
        ("epochs: 3", "schedule: cosin", "training.schedule: 'cosin' is not valid. Did you mean 'cosine'?"),
        ("epochs: 3", "lr: 1e-5", "Did you mean 'learning_rate'?"),
        ("shrinkage: 0.2", "shrinkage: 2", "istar.shrinkage: should be less than 1"),
        ("{rte: {", "{cola: {", "recipes[1].per_task: 'cola' is not among this study's tasks"),
        ("[1, 2, 3, 4, 5]", "5", "seeds: should list the seeds themselves"),
        ("[1, 2, 3, 4, 5]", "[1, 1]", "the seed '1' is there 2 times"),
        ("name: i-star", "name: baseline", "the name 'baseline' is there 2 times"),
        ("epochs: 3", "batch_size: 8", "line 6: 'batch_size' is given twice"),
        ("  - name: baseline", "\t- name: baseline", "Indent with spaces"),
    ],
)
def test_an_error_names_its_field_its_cause_and_the_nearest_valid_name(right, wrong, message):
    with pytest.raises(EvalcoreError) as error:
        parse_study(DESIGN.replace(right, wrong))
    assert message in str(error.value)


def test_yaml_guesses_no_types():
    study = parse_study("name: no\nseeds: [010]\nrecipes: [{name: 1.10, model: m, learning_rate: 2e-5}]")
    assert (study.name, study.seeds, study.recipes[0].name) == ("no", (10,), "1.10")
    assert study.recipes[0].training == {"learning_rate": 2e-5}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = DESIGN.replace("baseline", "café")
    (tmp_path / "study.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_study(tmp_path / "study.yaml") == parse_study(text)


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=30))
def test_any_name_survives_a_study_file(name):
    study = parse_study(DESIGN).changed(name=name)
    assert parse_study(dump_study(study)) == study


def test_an_oversized_sweep_is_refused_before_it_is_expanded():
    many = list(range(1, 400))
    study = Study(name="s", recipes=[Recipe(model="m", epochs=many, batch_size=many, max_train_rows=many)])
    with pytest.raises(EvalcoreError, match="the limit is 20,000"):
        expand_study(study)


def test_the_presets_are_the_papers_studies():
    amos, istar = preset("amos"), preset("istar")
    assert (amos.tasks, len(amos.seeds)) == ((*GLUE, "squad_v2"), 5)
    assert len(istar.tasks) == 9
    kinds = {(cell.model, *cell.training.methods) for cell in expand_study(istar)}
    assert len(kinds) == 3 * 3
    for name in PRESET_TITLES:
        assert preset(name).reduced == name.endswith("-reduced")
        assert parse_study(dump_study(preset(name))) == preset(name)


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    assert load_pretraining(path).corpus if path.name.startswith("pretrain") else expand_study(load_study(path))


def test_zero_shot_is_one_run_on_the_tasks_that_have_a_rule():
    found = {cell.task: cell.seeds for cell in expand_study(preset("gpt1")) if cell.recipe == "zero-shot"}
    assert found == dict.fromkeys(["sst2", "cola", "race", "story_cloze"], (0,))
    with pytest.raises(EvalcoreError, match="is zero-shot, which needs SST-2, CoLA or a choice task"):
        expand_study(preset("gpt1").changed(tasks=["rte"]))


def test_the_gpt1_preset_has_the_papers_ablations():
    rows = {cell.recipe: cell.training for cell in expand_study(preset("gpt1")) if cell.task == "rte"}
    assert (
        rows["full"].methods["aux_lm"]["weight"],
        rows["full"].learning_rate,
        rows["no auxiliary loss"].methods,
    ) == (
        0.5,
        6.25e-5,
        {},
    )
    assert len({str(training.identity()) for training in rows.values()}) == 7


def test_the_papers_own_presets_have_their_settings():
    amos = {cell.task: cell.training for cell in expand_study(preset("amos-paper"))}
    assert [(amos[task].learning_rate, amos[task].epochs) for task in ("mnli", "cola", "rte", "squad_v2")] == [
        (1e-5, 3),
        (2e-5, 10),
        (4e-5, 5),
        (2e-5, 3),
    ]
    assert (amos["stsb"].batch_size, amos["rte"].warmup, amos["qqp"].warmup) == (16, 0.1, 0.0625)
    assert {(own.adam_beta2, own.adam_epsilon, own.clip, own.max_length) for own in amos.values()} == {
        (0.98, 1e-6, 0, 512)
    }
    istar = [cell.training for cell in expand_study(preset("istar-paper"))]
    assert {(own.learning_rate, own.schedule, own.clip, own.max_length) for own in istar} == {
        (1e-5, "constant", 0, 256)
    }
