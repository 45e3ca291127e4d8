"""Probes, prompts and imported answers."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from tokenizers.processors import TemplateProcessing

import evalcore
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError
from evalcore.planning.checkpoints import local_checkpoint
from evalcore.planning.time_limit import fit_to_time
from evalcore.report import model_export
from evalcore.report.charts import Charts, sheet_of
from evalcore.runners.predicting import predict_file
from evalcore.runs.rows import select_rows
from evalcore.store import files
from evalcore.store.housekeeping import clean_workspace, disk_usage
from evalcore.training import frozen_states
from tests import inline
from tests.support import DISTILGPT2, TINY, make_spec, read, run, small_dataset

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def stock_states(source, texts, layer):
    model, tokenizer = (
        transformers.AutoModel.from_pretrained(source),
        transformers.AutoTokenizer.from_pretrained(source),
    )
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        states, mask = (
            model(**inputs, output_hidden_states=True).hidden_states[layer],
            inputs["attention_mask"][..., None],
        )
    return ((states * mask).sum(dim=1) / mask.sum(dim=1)).numpy()


def stock_probe(train, labels, scored):
    alive, width = train.std(axis=0) > 1e-6 * np.abs(train).max(), train.shape[1] ** 0.5
    train, scored = train[:, alive], scored[:, alive]
    scaler = StandardScaler().fit(train)
    model = LogisticRegression(C=10, max_iter=1000).fit(scaler.transform(train) / width, labels)
    return model.predict_proba(scaler.transform(scored) / width)


def test_a_probe_is_scikit_learn_on_stock_states_that_are_computed_once(workspace, reviews, tmp_path, monkeypatch):
    computed, compute = [], frozen_states.FrozenStates._compute_states

    def counting(self, missing, rows, layers):
        computed.extend(missing if self._folder else ())
        return compute(self, missing, rows, layers)

    monkeypatch.setattr(frozen_states.FrozenStates, "_compute_states", counting)
    recipe = {"name": "probe", "model": TINY, "probe": {"layer": [1, -1]}, "keep_weights": True}
    results = inline.run(
        workspace,
        data={"own": {"train": reviews, "folds": 2}},
        recipes=[recipe],
        training={"learning_rate": [1e-4, 1e-3]},
    )
    assert results.recipes == ["probe (probe={layer: 1})", "probe (probe={layer: -1})"]
    assert len(computed) == len(set(computed)) <= 120

    rows, first = results.examples(results.runs[0].run, "validation"), results.runs[0]
    states, held = stock_states(TINY, rows["text"].tolist(), 1), rows["fold"] == 0
    expected = stock_probe(states[~held], rows["label"][~held], states[held])
    assert results.probabilities(first.run, "validation")[held] == pytest.approx(expected, abs=2e-3)
    by_layer = files.read_run_table(results.files[first.run].folder, "probe")["accuracy"]
    assert by_layer[1:].tolist() == pytest.approx(
        [run.result.splits["validation"].metrics["accuracy"] for run in results.runs], abs=0.1
    )
    figure = Charts(sheet_of(results.read(), None), results.read()).draw("probes")
    assert [note.text for note in figure.layout.annotations][:2] == ["Probe's accuracy", "IsoScore"]
    assert 0 < first.result.cost.latency < 60

    count = len(computed)
    inline.run(
        workspace,
        name="later",
        data={"own": {"train": reviews, "folds": 2}},
        recipes=[recipe | {"keep_weights": False, "class_weights": "balanced"}],
    )
    assert len(computed) == count
    assert disk_usage(workspace).kinds["Leftovers"] > count * 128 * 4
    clean_workspace(workspace)
    assert disk_usage(workspace).kinds["Leftovers"] == 0

    model_export.choose_run(results.read(), first.recipe, None, None).write(tmp_path / "model")
    said, _ = predict_file(local_checkpoint(tmp_path / "model"), DatasetConfig(train=str(reviews)))
    assert said["confidence"].to_numpy() == pytest.approx(
        stock_probe(states, rows["label"], states).max(axis=1), abs=2e-3
    )


def test_a_sentence_model_reads_a_pair_apart_with_its_own_pooling(workspace):
    recipe = {"model": MINILM, "probe": True, "max_train_rows": 40, "max_eval_rows": 10}
    results = inline.run(workspace, tasks="sample_entailment", recipes=[recipe], seeds=[1])
    (spec,) = inline.plan(workspace, tasks="sample_entailment", recipes=[recipe]).specs
    library = SentenceTransformer(MINILM, device="cpu")

    def features(rows):
        u, v = (library.encode(rows[name].tolist()) for name in ("text", "text2"))
        return np.hstack([u, v, np.abs(u - v), u * v])

    train, scored = select_rows(spec).values()
    expected = stock_probe(features(train), train["label"], features(scored))
    assert results.probabilities(spec.id, "validation") == pytest.approx(expected, abs=5e-3)


CHAT = "{{ bos_token }}{% for m in messages %}[{{ m.role }}] {{ m.content }}{{ eos_token }}{% endfor %}[assistant]:\n"


def harness_scores(source, spec, template, words, chat):
    """lm-evaluation-harness's accuracy and log-likelihoods, with the same examples in the prompt."""
    import datasets
    from lm_eval import evaluator
    from lm_eval.api.task import ConfigurableTask
    from lm_eval.models.huggingface import HFLM

    rows = select_rows(spec)
    shots = datasets.Dataset.from_pandas(rows["train"]).to_list() if "train" in rows else []
    task = ConfigurableTask(
        config={
            "task": "ours",
            "custom_dataset": lambda **_: {"test": datasets.Dataset.from_pandas(rows["validation"])},
            "test_split": "test",
            "output_type": "multiple_choice",
            "doc_to_text": template.replace("{", "{{").replace("}", "}}"),
            "doc_to_target": "label",
            "doc_to_choice": words or "options",
            "num_fewshot": len(shots),
            "fewshot_config": {"sampler": "first_n", "samples": shots},
            "metric_list": [{"metric": "acc"}],
        }
    )
    model = HFLM(str(source), device="cpu", dtype="float32", batch_size=8)
    found = evaluator.evaluate(
        model, {"ours": task}, bootstrap_iters=0, apply_chat_template=chat, fewshot_as_multiturn=chat
    )
    answers = [[answer[0] for answer in sample["filtered_resps"]] for sample in found["samples"]["ours"]]
    return 100 * found["results"]["ours"]["acc,none"], np.array(answers)


@pytest.mark.parametrize(
    ("model", "task", "template", "words", "shots"),
    [
        (DISTILGPT2, "sample_reviews", "Review: {text}\nIt was", ["terrible", "great"], None),
        ("llama", "sample_entailment", "{text}\nSo {text2}?\nAnswer:", ["yes", "absolutely not"], 2),
        ("chat", "sample_reviews", "Is this good or bad? {text}", ["bad", "good"], 1),
        ("llama", "dream", "{text}\nQ: {text2}\nA:", None, 3),
    ],
)
def test_a_prompt_gives_the_figures_of_lm_evaluation_harness(tmp_path, shrunken, model, task, template, words, shots):
    source = model if model == DISTILGPT2 else shrunken("llama")
    if model == "chat":
        (source := shutil.copytree(source, tmp_path / "chat")).joinpath("chat_template.jinja").write_text(CHAT)
    data = small_dataset(tmp_path, task, validation=8)
    prompt = {"template": template, "labels": dict(zip(data.task.labels, words or (), strict=False))}
    spec = make_spec(data, source, prompt=prompt, shots=shots, max_length=512)
    result = run(spec, tmp_path / "run")
    accuracy, likelihoods = harness_scores(source, spec, template, words, model == "chat")
    assert np.stack(read(tmp_path / "run")["logits"]) == pytest.approx(likelihoods, abs=2e-3)
    assert result.splits["validation"].metrics["accuracy"] == pytest.approx(accuracy)
    assert (result.details.uses_chat_template, result.is_seeded) == (model == "chat", bool(shots))


def test_a_tokenizers_closing_token_does_not_come_between_a_prompt_and_its_answer(tmp_path, shrunken):
    closing = shutil.copytree(shrunken("llama"), tmp_path / "closing")
    tokenizer = transformers.AutoTokenizer.from_pretrained(closing)
    end = (tokenizer.eos_token, tokenizer.eos_token_id)
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(f"$A {end[0]}", special_tokens=[end])
    tokenizer.save_pretrained(closing)
    assert transformers.AutoTokenizer.from_pretrained(closing)("a")["input_ids"][-1] == end[1]
    data = small_dataset(tmp_path, "sample_reviews", validation=8)
    prompt = {"template": "{text} It was", "labels": dict(zip(data.task.labels, ["not good", "so good"], strict=True))}
    for name, source in (("closed", closing), ("open", shrunken("llama"))):
        run(make_spec(data, source, prompt=prompt), tmp_path / name)
    assert np.stack(read(tmp_path / "closed")["logits"]) == pytest.approx(np.stack(read(tmp_path / "open")["logits"]))


def test_a_prompt_that_cannot_work_is_refused_at_the_launch(workspace, shrunken):
    model = str(shrunken("llama"))
    for recipe, message in [
        ({"model": TINY, "prompt": "{text}"}, "prompt is for decoders"),
        ({"prompt": "Review: {review}"}, "it has {review}, and only"),
        ({"prompt": "{text} {text2}"}, "has single texts"),
        ({"prompt": {"template": "{text}", "labels": {"good": "yes"}}}, "has no class 'good'"),
        ({"prompt": "{text}", "shots": 30, "max_length": 64}, "tokens before any text, and 64 fit"),
        ({"prompt": "{text}", "learning_rate": 1e-4}, "is prompted, which has no learning_rate"),
        ({"prompt": "{text}", "probe": True}, "is a probe, which has no prompt"),
        ({"probe": {"layer": 3}}, "it has 2 layers, and probe asks for 3"),
    ]:
        with pytest.raises(EvalcoreError, match=message):
            inline.plan(workspace, tasks="sample_reviews", recipes=[{"model": model} | recipe])
    results = inline.run(
        workspace,
        tasks="sample_reviews",
        recipes=[{"name": "p", "model": model, "prompt": "{text} It was", "shots": [0, 1], "max_eval_rows": 4}],
    )
    assert [(run.recipe, run.seed) for run in results.runs] == [
        ("p (shots=0)", 0),
        ("p (shots=1)", 1),
        ("p (shots=1)", 2),
    ]
    assert 'The prompt is "{text} It was", with the answers negative, positive.' in sheet_of(results.read(), None).notes


def imported_answers(workspace, folder, classes, answers):
    gold = [classes[row % len(classes)] for row in range(len(answers))]
    pd.DataFrame({"text": [f"row {row}" for row in range(len(gold))], "label": gold}).to_csv(
        folder / "own.csv", index=False
    )
    pd.DataFrame({"index": range(len(answers)), "prediction": answers}).to_csv(folder / "llm.csv", index=False)
    data = {"own": dict.fromkeys(["train", "validation"], folder / "own.csv")}
    return gold, inline.run(workspace, data=data, recipes=[{"name": "LLM", "predictions": folder / "llm.csv"}])


def test_an_answer_that_is_no_label_counts_as_wrong(workspace, tmp_path):
    classes, answers = (
        ["billing", "login", "other"],
        ["billing", "login", "other", "login"] * 5 + ["I am not sure", ""] * 2,
    )
    gold, results = imported_answers(workspace, tmp_path, classes, answers)
    assert results.runs[0].result.splits["validation"].metrics == pytest.approx(
        {
            "accuracy": 100 * sk.accuracy_score(gold, answers),
            "macro_f1": 100 * sk.f1_score(gold, answers, labels=classes, average="macro"),
            "matthews": 100 * sk.matthews_corrcoef(gold, [answer or "I am not sure" for answer in answers]),
        }
    )
    sheet = sheet_of(results.read(), None)
    assert "LLM, on own, 4 of 24 answers name no class, and count as wrong." in sheet.notes
    assert evalcore.predictions("s")["prediction"].iloc[-1] == "(no label)"
    assert len(dict(Charts(sheet, results.read()).every(["confusion", "classes"]))) == 2

    # With two classes, no answer to a negative example must cost F1 too.
    _, results = imported_answers(workspace, tmp_path, ["no", "yes"], ["no", "yes"] * 4 + ["Hm", "yes"])
    assert results.runs[0].result.splits["validation"].metrics["f1"] == pytest.approx(100 * 10 / 11)


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([f"Because {row}" for row in range(7)] + ["no", "yes"] * 2, "'prediction' may be the wrong column"),
        (["nope", "yes", "yes"] * 4, "'nope' is not one of no, yes, and no answer is 'no'"),
    ],
)
def test_answers_that_cannot_be_the_models_classes_are_refused(workspace, tmp_path, answers, message):
    with pytest.raises(EvalcoreError, match=message):
        imported_answers(workspace, tmp_path, ["no", "yes"], answers)


def test_the_time_that_a_user_has_decides_between_probes_and_more_seeds(workspace):
    study = evalcore.Study(name="s", tasks="sample_reviews", recipes=[TINY, "tfidf"])
    fitted = {
        seconds: fit_to_time(study, seconds, lambda one: inline.plan(workspace, study=one), may_probe=True)
        for seconds in (1, 10**6)
    }
    assert [spec.training.type for spec in fitted[1].plan.specs if spec.run_type.uses_transformer] == ["probe"]
    assert fitted[1].fine_tuning_seconds > 1
    assert (len(fitted[10**6].plan.study.seeds), list(fitted[10**6].plan.study.tune)) == (10, ["learning_rate"])


@pytest.mark.slow
def test_spare_time_goes_to_five_seeds_then_to_tuning_and_then_to_ten_seeds(workspace):
    study = evalcore.Study(name="s", tasks="sample_reviews", recipes=[TINY, "tfidf"])

    def fit(seconds):
        return fit_to_time(study, seconds, lambda one: inline.plan(workspace, study=one), may_probe=False).plan

    three = fit(1).seconds
    chosen = [(len(plan.study.seeds), bool(plan.study.tune)) for plan in map(fit, three * np.geomspace(1, 20, 25))]
    assert list(dict.fromkeys(chosen)) == [(3, False), (5, False), (5, True), (10, True)]
