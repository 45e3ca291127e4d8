"""FGM, SAM, EMA and distillation, each against a plain PyTorch loop on the stock model."""

import copy

import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional

import evalcore
from evalcore.config.study_file import parse_study
from evalcore.errors import EvalcoreError
from evalcore.models.build import build_network
from evalcore.report.methods import pinned_study
from evalcore.results.loading import Results
from evalcore.store import archive, queue
from evalcore.store.resolved_inputs import load_stored_study
from evalcore.store.workspace import Workspace
from evalcore.training.batches import epoch_steps
from tests import inline
from tests.support import ROOT, TINY, make_spec, read, run, small_dataset, stop_processes
from tests.test_cli import command

METHODS = {
    name: f"{ROOT}/examples/{reference}"
    for name, reference in {
        "fgm": "fgm.py:FGM",
        "sam": "sam.py:SAM",
        "ema": "ema.py:EMA",
        "distil": "distillation.py:Distillation",
    }.items()
}
RATE = 1e-3
PLAIN = {
    "dropout": 0,
    "clip": 0,
    "schedule": "constant",
    "learning_rate": RATE,
    "adam_epsilon": 1e-4,
    "keep_weights": True,
}


def plain_loop(spec, gradients, after_step=lambda model: None):
    network, rows = build_network(spec), spec.data.read("train")
    model, size = copy.deepcopy(network.model).train(), spec.training.batch_size * spec.training.gradient_accumulation
    optimizer = torch.optim.AdamW(model.parameters(), RATE, eps=1e-4, weight_decay=0)
    for items in epoch_steps(len(rows), size, spec.seed, 0):
        inputs = network.tokenizer(rows["text"][items].tolist(), padding=True, return_tensors="pt")
        gradients(model, dict(inputs), torch.tensor(rows["label"][items].tolist()))
        optimizer.step()
        optimizer.zero_grad()
        after_step(model)
    return model


def ordinary(model, inputs, labels):
    model(**inputs, labels=labels).loss.backward()


def assert_same_weights(folder, expected, spec):
    saved = transformers.AutoModelForSequenceClassification.from_pretrained(folder / "weights").state_dict()
    plain = plain_loop(spec, ordinary).state_dict()

    def distance(other):
        return sum((saved[name] - other[name]).square().sum() for name in saved) ** 0.5

    assert distance(expected) < distance(plain) / 200


def fgm(model, inputs, labels):
    words = model.get_input_embeddings()(inputs.pop("input_ids"))
    loss = model(inputs_embeds=words, **inputs, labels=labels).loss
    (gradient,) = torch.autograd.grad(loss, words, retain_graph=True)
    moved = words + functional.normalize(gradient.flatten(1), dim=1).view_as(words)
    (loss + model(inputs_embeds=moved, **inputs, labels=labels).loss).backward()


def sam(model, inputs, labels):
    weights = dict(model.named_parameters())
    gradients = torch.autograd.grad(model(**inputs, labels=labels).loss, list(weights.values()))
    norm = torch.cat([gradient.flatten() for gradient in gradients]).norm()
    moved = {
        name: tensor + 0.05 * gradient / norm
        for (name, tensor), gradient in zip(weights.items(), gradients, strict=True)
    }
    torch.func.functional_call(model, moved, kwargs=inputs | {"labels": labels}).loss.backward()


@pytest.mark.parametrize("gradients", [fgm, sam])
def test_a_method_around_the_backward_pass_trains_like_a_plain_loop(tmp_path, monkeypatch, gradients):
    monkeypatch.setenv("EVALCORE_PATH", "packed")  # Left to itself, a clock would choose.
    name = gradients.__name__
    spec = make_spec(small_dataset(tmp_path), methods={name: METHODS[name]}, gradient_accumulation=2, **PLAIN)
    assert run(spec, tmp_path / "run").provenance.path != "stock"
    assert_same_weights(tmp_path / "run", plain_loop(spec, gradients).state_dict(), spec)


def test_every_pass_of_a_step_has_the_dropout_of_a_plain_run(tmp_path):
    data = small_dataset(tmp_path)
    run(make_spec(data), tmp_path / "plain")
    run(make_spec(data, methods={"sam": METHODS["sam"]}, sam={"rho": 0}), tmp_path / "sam")
    assert np.stack(read(tmp_path / "sam")["logits"]) == pytest.approx(
        np.stack(read(tmp_path / "plain")["logits"]), abs=1e-4
    )


def test_ema_scores_and_saves_the_average_and_leaves_training_alone(tmp_path):
    spec, history = make_spec(small_dataset(tmp_path), methods={"ema": METHODS["ema"]}, ema={"decay": 0.8}, **PLAIN), []
    run(spec, tmp_path / "run")
    model = plain_loop(spec, ordinary, lambda model: history.append(copy.deepcopy(model.state_dict())))
    shares = 0.8 ** np.arange(len(history))[::-1]
    average = {
        name: sum(float(share / shares.sum()) * state[name] for share, state in zip(shares, history, strict=True))
        for name in history[0]
    }
    assert_same_weights(tmp_path / "run", average, spec)
    model.load_state_dict(average)
    inputs = transformers.AutoTokenizer.from_pretrained(TINY)(
        spec.data.read("validation")["text"].tolist(), padding=True, return_tensors="pt"
    )
    assert np.stack(read(tmp_path / "run")["logits"]) == pytest.approx(
        model.eval()(**inputs).logits.detach().numpy(), abs=1e-4
    )


def distilling(teacher="run:teacher", **fields):
    student = {"name": "student", "model": TINY, "distil": {"teacher": teacher}, **PLAIN, "epochs": 1}
    recipes = [student, {"name": "teacher", "model": TINY, "epochs": 2, "learning_rate": 1e-3}]
    training = {"batch_size": 16, "warmup": 0, "weight_decay": 0}
    return {"methods": {"distil": METHODS["distil"]}, "training": training, "recipes": recipes} | fields


def test_a_student_learns_from_the_teacher_of_its_own_seed(workspace, reviews):
    results = inline.run(workspace, **distilling(data={"own": reviews}))
    (_, student, _, teacher), load = results.runs, transformers.AutoModelForSequenceClassification.from_pretrained
    spec, teacher_model = queue.spec_of(workspace, student.run), load(results.files[teacher.run].folder / "weights")
    assert (spec.start_from, spec.seed) == (teacher.run, 2)

    def distil(model, inputs, labels):
        logits, soft = model(**inputs).logits, (teacher_model(**inputs).logits / 2).log_softmax(dim=1).detach()
        divergence = functional.kl_div((logits / 2).log_softmax(dim=1), soft, log_target=True, reduction="batchmean")
        (0.9 * 4 * divergence + 0.1 * functional.cross_entropy(logits, labels)).backward()

    assert_same_weights(results.files[student.run].folder, plain_loop(spec, distil).state_dict(), spec)
    for teacher, message in [
        ("run:techer", "distil.teacher: 'student' cannot use 'techer'"),
        ("run:student", "would wait for itself"),
    ]:
        with pytest.raises(EvalcoreError, match=message):
            inline.plan(workspace, **distilling(teacher, data={"own": reviews}))


@pytest.mark.slow
def test_an_imported_study_trains_again_from_what_it_holds_once_it_is_trusted(workspace, reviews, tmp_path):
    (code := tmp_path / "sender" / "mine.py").parent.mkdir()
    code.write_text((ROOT / "examples" / "distillation.py").read_text())
    fields = distilling(data={"own": reviews}, seeds=[1], evaluate_on={"own": "sample_reviews"})
    inline.run(workspace, **fields | {"methods": {"distil": f"{code}:Distillation"}})
    with (tmp_path / "s.zip").open("wb") as file:
        archive.write_archive(workspace, "s", file)
    code.unlink(), reviews.unlink()
    archive.import_archive(other := Workspace.at(tmp_path / "other"), tmp_path / "s.zip")
    text = pinned_study(*load_stored_study(other, "s"))
    assert str(tmp_path) not in text and "inputs_from: s" in text
    more_seeds = parse_study(text).changed(name="more", seeds=[1, 2])
    with pytest.raises(EvalcoreError, match="does not run until you trust it"):
        inline.plan(other, study=more_seeds)
    try:
        assert "class Distillation" in command("trust", "s", "--yes", "-w", other.root).stdout
        imported = Results.load(other, ["s"]).runs
        assert "Queued 2 runs" in command("retrain", "s", "--all", "-w", other.root).stderr
    finally:
        stop_processes(other)
    for before, after in zip(imported, Results.load(other, ["s"]).runs, strict=True):
        assert after.result.splits == before.result.splits and after.result.seconds != before.result.seconds
    assert inline.plan(other, study=more_seeds).missing == 2
    assert len(evalcore.table("s", workspace=other.root)) == 2
