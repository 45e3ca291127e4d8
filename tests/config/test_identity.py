import shutil
from pathlib import Path

import pytest

from evalcore.config.method_info import MethodInfo, Setting, built_in_methods
from evalcore.config.training import TRAINING_FILES, Training
from evalcore.data.catalogue import find_task
from evalcore.data.dataset import Dataset
from evalcore.errors import EvalcoreError
from evalcore.planning.checkpoints import resolve_checkpoint
from evalcore.runs.checkpoint import Checkpoint
from evalcore.runs.spec import RunSpec


def identity(source="a/b", revision="r1", fingerprint="f1", root="/x", seed=1, task="rte", start_from=None, **settings):
    task = find_task(task).task if isinstance(task, str) else task
    data = Dataset(task=task, fingerprint=fingerprint, source=root, rows={}, mean_characters=1, root=Path(root))
    model = Checkpoint(source=source, revision=revision, local=False)
    return RunSpec(
        model=model, data=data, training=Training(**settings).for_task(task), seed=seed, start_from=start_from
    ).id


@pytest.mark.parametrize(
    "same",
    [
        {"source": "other/name"},
        {"root": "/moved"},
        {"istar": {"weight": 0, "shrinkage": 0.5}},
        {"layer_decay": 1.0},
        {"max_length": 128},
        {"stride": 7},
        {"adam_epsilon": 1e-8, "label_smoothing": 0},
        {"keep_weights": True},
        {"gradient_checkpointing": True},
    ],
)
def test_the_run_id_ignores_what_does_not_change_the_result(same):
    assert identity(**same) == identity()


CHANGES = {
    "prefix": "query: ",
    **dict.fromkeys(["learning_rate", "warmup", "weight_decay", "clip", "layer_decay", "holdout", "dropout"], 0.25),
    **dict.fromkeys(["adam_beta1", "adam_beta2", "adam_epsilon", "label_smoothing"], 0.25),
    **dict.fromkeys(["batch_size", "gradient_accumulation", "epochs", "max_length", "stride", "transfer_layers"], 17),
    **dict.fromkeys(["max_train_rows", "max_eval_rows"], 17),
    **dict.fromkeys(["freeze_encoder", "predict_test", "geometry_only", "zero_shot", "from_scratch", "lstm"], True),
    "pick_threshold": True,
    "quantize": "4bit",
    "shots": 17,
    "probe": {"layer": 1},
    "prompt": {"template": "{text}"},
    "pooling": "mean",
    "start_from": "the id of a run",
    "schedule": "cosine",
    "pick_epoch": "best",
    "precision": "bf16",
    "class_weights": "balanced",
    "head_labels": {"a": "entailment"},
}


NOT_IN_THE_ID = ("keep_weights", "gradient_checkpointing", "tokenizer", "share_start", *TRAINING_FILES)
"""The files are in it as the rows that they give."""


@pytest.mark.parametrize("name", [name for name in Training.model_fields if name not in NOT_IN_THE_ID])
def test_every_setting_is_in_the_run_id(name):
    """A new setting fails here until it has a value above."""
    where_it_applies = {
        "stride": {"task": "squad"},
        "head_labels": {"epochs": 0},
        "quantize": {"lora": {}},
        "pick_threshold": {"task": find_task("rte").task.model_copy(update={"kind": "multilabel"}), "holdout": 0.1},
    }.get(name, {})
    assert identity(**where_it_applies, **{name: CHANGES[name]}) != identity(**where_it_applies)


def test_a_separate_tokenizer_is_in_the_run_id_by_its_content():
    tokenizers = [None, *(Checkpoint(source="t", revision=own, local=False, is_tokenizer=True) for own in "xy")]
    assert len({Checkpoint(source="m", revision="r", local=False, tokenizer=own).identity for own in tokenizers}) == 3


def test_the_model_rows_seed_and_method_settings_are_in_the_run_id():
    changes = [{}, {"revision": "r2"}, {"fingerprint": "f2"}, {"seed": 2}]
    for method, info in built_in_methods().items():
        on = {"weight": 1} if info.has_weight else {}
        values = {"float": 0.25, "int": 3, "str": "query"}
        changes += [{method: on}, *({method: on | {name: values[s.type]}} for name, s in info.settings.items())]
    assert len({identity(**change) for change in changes}) == len(changes)


def test_a_new_setting_of_a_method_changes_no_run_id(monkeypatch):
    before = identity(istar={"weight": 1}, lora={})
    for name in ("istar", "lora"):
        info = built_in_methods()[name]
        settings = info.settings | {"new": Setting(type="int", title="New", default=3)}
        monkeypatch.setitem(built_in_methods(), name, MethodInfo(**info.model_dump() | {"settings": settings}))
    assert identity(istar={"weight": 1}, lora={}) == identity(istar={"weight": 1, "new": 3}, lora={}) == before
    assert identity(istar={"weight": 1, "new": 4}, lora={}) != before


def test_a_model_folder_is_identified_by_its_content(shrunken, tmp_path):
    folder = shutil.copytree(shrunken("bert"), tmp_path / "copy")
    (folder / "notes.txt").write_text("not part of the model")
    first = resolve_checkpoint(str(folder))
    assert first.revision == resolve_checkpoint(str(shrunken("bert"))).revision
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\1\2\3\4")
    assert resolve_checkpoint(str(folder)).revision != first.revision
    with pytest.raises(EvalcoreError, match="has changed or moved"):
        first.verify()
