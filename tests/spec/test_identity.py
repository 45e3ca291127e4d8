import shutil
from pathlib import Path

import pytest

from evalcore.errors import EvalcoreError
from evalcore.jobs.checkpoints import resolve
from evalcore.spec.checkpoint import Checkpoint
from evalcore.spec.run import RunSpec
from evalcore.spec.training import Training
from evalcore.tasks.catalogue import find
from evalcore.tasks.dataset import Dataset


def identity(source="a/b", revision="r1", fingerprint="f1", root="/x", seed=1, **settings):
    task = find("rte").task
    data = Dataset(task=task, fingerprint=fingerprint, source=root, rows={}, mean_characters=1, root=Path(root))
    model = Checkpoint(source=source, revision=revision, local=False)
    return RunSpec(model=model, data=data, training=Training(**settings).for_task(task), seed=seed).id


def test_the_identity_of_stored_runs_never_moves():
    assert identity() == "a5c39b35de335e5801eb"


@pytest.mark.parametrize(
    "same",
    [
        {"source": "other/name"},
        {"root": "/moved"},
        {"istar": {"weight": 0, "shrinkage": 0.5}},
        {"layer_decay": 1.0},
        {"max_length": 128},
        {"stride": 7},
        {"keep_weights": True},
    ],
)
def test_what_decides_nothing_is_not_in_it(same):
    assert identity(**same) == identity()


def test_everything_that_decides_is_in_it():
    changes = [{}, {"revision": "r2"}, {"fingerprint": "f2"}, {"seed": 2}, {"istar": {"weight": 1}}]
    changes += [{"istar": {"weight": 1, "shrinkage": 0.3}}, {"cosreg": {"weight": 1}}, {"freeze_encoder": True}]
    changes += [{"schedule": "cosine"}, {"pick_epoch": "best"}, {"precision": "bf16"}]
    changes += [{name: 0.25} for name in ("learning_rate", "warmup", "weight_decay", "clip", "layer_decay", "holdout")]
    changes += [{name: 17} for name in ("batch_size", "gradient_accumulation", "epochs", "max_length")]
    changes += [{"max_train_rows": 17}, {"max_eval_rows": 17}]
    assert len({identity(**change) for change in changes}) == len(changes)


def test_a_folder_is_known_by_its_content(shrunken, tmp_path):
    folder = shutil.copytree(shrunken("bert"), tmp_path / "copy")
    (folder / "notes.txt").write_text("not part of the model")
    first = resolve(str(folder))
    assert first.revision == resolve(str(shrunken("bert"))).revision
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\1\2\3\4")
    assert resolve(str(folder)).revision != first.revision
    with pytest.raises(EvalcoreError, match="has changed or moved"):
        first.verify()
