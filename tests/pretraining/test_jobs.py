import subprocess
import sys

import pytest

import evalcore
from evalcore.errors import EvalcoreError
from evalcore.pretraining import launching
from evalcore.pretraining.training.run import pretrain
from evalcore.store import files, pretrainings
from tests.support import SMALL, TINY, processes, sample_corpus, small_pretraining, stop_processes, until


@pytest.mark.slow
def test_after_everything_is_killed_the_same_command_resumes_to_the_same_result(workspace, tmp_path):
    spec = small_pretraining(tmp_path, steps=400, checkpoints=4)
    settings = [
        f"--set={name}={value}"
        for name, value in spec.settings.model_dump(exclude_none=True, exclude={"corpus", "leave_out"}).items()
    ]
    command = [sys.executable, "-m", "evalcore", "pretrain", tmp_path / "corpus.txt", *settings]
    subprocess.run([*command, "--detach"], check=True)
    until((workspace.resumable(spec.id) / "working" / "state.pt").exists)
    stop_processes(workspace)
    until(lambda: not processes(workspace))
    assert pretrainings.find(workspace, "small").result is None

    subprocess.run([*command, "--output", tmp_path / "out"], check=True)
    assert "Resuming after step" in files.log_tail(workspace, spec.id)
    pretrain(spec, tmp_path / "direct")
    weights = [folder / "model.safetensors" for folder in (tmp_path / "out", tmp_path / "direct" / "step-400")]
    assert weights[0].read_bytes() == weights[1].read_bytes()

    assert evalcore.pretrain(spec.settings) == workspace.run_folder(spec.id, False) / "step-400"
    with pytest.raises(EvalcoreError, match="is the name of a pre-training with other text or settings"):
        evalcore.pretrain(small_pretraining(tmp_path).settings)
    with pytest.raises(EvalcoreError, match="checkpoints at the steps 0, 100, 200, 300, 400"):
        evalcore.launch(evalcore.Study(name="s", tasks=["sample_reviews"], recipes=["pretrained:small@7"]))
    series = [sys.executable, "-m", "evalcore", "series", "small", "--task", "sample_reviews"]
    assert "step 300" in subprocess.check_output(series, text=True)
    study = evalcore.series("small", ["sample_reviews"])
    assert evalcore.table(study)["Sample reviews notes"].str.contains("zero-shot").tolist() == [True] * 5


def test_the_launch_names_the_guessed_encoding_of_a_corpus(workspace, tmp_path):
    corpus = sample_corpus(tmp_path)
    corpus.write_text("Déjà vu at the café.\n\n" + corpus.read_text(), encoding="cp1252")
    (warning,) = launching.make_plan(workspace, small_pretraining(tmp_path, corpus).settings).warnings
    assert f"{corpus} as Windows-1252" in warning


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"corpus": "/no/such/text"}, "There is no file or folder"),
        ({"start_from": "google-t5/t5-small", "width": None}, "is an encoder and a decoder"),
        ({"start_from": TINY}, "width: start_from brings its own"),
        ({"heads": 5}, "32 is not a multiple of the 5 heads"),
        ({"step": 5}, "Did you mean 'steps'"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_queued(workspace, tmp_path, change, message):
    with pytest.raises(EvalcoreError, match=message):
        evalcore.pretrain(evalcore.Pretraining(**SMALL | {"corpus": sample_corpus(tmp_path)} | change))
    assert pretrainings.load_all(workspace) == {}


def test_a_corpus_file_that_is_listed_twice_is_refused(workspace, tmp_path):
    with pytest.raises(EvalcoreError, match="has the same text as"):
        launching.make_plan(workspace, evalcore.Pretraining(name="p", corpus=[sample_corpus(tmp_path)] * 2))
