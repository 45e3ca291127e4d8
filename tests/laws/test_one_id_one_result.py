"""Law 2. A run gives the same result whatever ran before it, and an input that changes the result changes the id."""

import json

import pytest
from hypothesis import assume
from safetensors.numpy import load_file, save_file

from evalcore.executors.base import with_source_weights
from evalcore.store import files
from tests import inline
from tests.laws import generator
from tests.laws.support import forget_everything, law, plan_or_refusal
from tests.support import run


def outcome(folder):
    """The bytes of a run's predictions and geometry."""
    return [path.read_bytes() for name in ("predictions", "geometry") for path in folder.glob(f"{name}.parquet")]


def assert_each_run_repeats_alone(world, workspace, study):
    plan = plan_or_refusal(world, workspace, study)
    assume(not isinstance(plan, str) and plan.jobs)
    results = inline.run(workspace, plan)
    for job in plan.jobs[-2:]:  # These had the most runs before them.
        forget_everything()
        run(with_source_weights(workspace, job.spec), workspace.root / job.id)
        stored = next(one for one in (*results.runs, *results.helpers) if one.run == job.id)
        assert outcome(workspace.root / job.id) == outcome(files.run_folder_of(workspace, job.id, stored.result))


@law(8, 40, study=generator.studies())
def test_a_run_gives_the_same_bytes_alone_as_after_others(world, new_workspace, study):
    assert_each_run_repeats_alone(world, new_workspace(), study)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("folds", [False, True])
def test_probes_that_share_states_repeat_alone(world, new_workspace, folds):
    probe = {"model": "{encoder}", "probe": True}
    study = generator.base_study("classification", [probe, probe | {"shots": 3}], "folds" if folds else "files")
    assert_each_run_repeats_alone(world, new_workspace(), study)


def edited_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def edited_weights(path):
    save_file({name: weight * 1.1 for name, weight in load_file(path).items()}, path, metadata={"format": "pt"})


def edited_config(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"hidden_act": "relu"}))


EDITS = {
    "chat/chat_template.jinja": lambda path: edited_text(path, "note", "day"),
    "sentences/1_Pooling/config.json": lambda path: edited_text(path, "mean", "cls"),
    "sentences/modules.json": lambda path: edited_text(path, ".Pooling", ".Normalize"),
    "encoder/config.json": edited_config,
    "decoder/model.safetensors": edited_weights,
    "classifier/tokenizer.json": lambda path: edited_text(path, '"good"', '"goods"'),
    "classification-train.jsonl": lambda path: edited_text(path, "day 1 ", "day 2 "),
    "classification-validation.jsonl": lambda path: edited_text(path, "day 25 ", "day 2 "),
    "shifted.py": lambda path: edited_text(path, "+ 1", "+ 2"),
    "predictions-1.csv": lambda path: edited_text(path, "negative", "positive"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "file",
    [pytest.param(file, marks=() if file.startswith(("chat", "sentences/1")) else pytest.mark.slow) for file in EDITS],
)
def test_after_an_edit_of_any_file_no_stored_run_stands_in_for_another(world, new_workspace, tmp_path, file):
    world = world.copy_to(tmp_path / "world")
    recipes = [
        *generator.recipes_for("classification"),
        {"model": "{sentences}"},
        {"model": "{encoder}", "shifted": {}},
    ]
    folder = file.partition("/")[0]
    recipes = [recipe for recipe in recipes if "/" not in file or recipe.get("model") == f"{{{folder}}}"]
    study = generator.base_study("classification", []) | {"seeds": [1]}
    study["recipes"] = [{"name": str(index)} | recipe for index, recipe in enumerate(recipes)]

    def outcomes(workspace):
        results = inline.run(workspace, **world.fields(study))
        return [outcome(results.files[one.run].folder) for one in results.runs]

    workspace = new_workspace()
    before = outcomes(workspace)
    EDITS[file](world.root / file)
    after = outcomes(workspace)
    forget_everything()
    empty = new_workspace()
    empty.cache.unlink()
    assert before != after == outcomes(empty)
