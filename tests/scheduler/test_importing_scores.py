import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalcore
from evalcore import Study
from evalcore.config.sweep import expand_study
from evalcore.data.catalogue import find_task
from evalcore.data.imported.scores_file import WantedTask, read_scores
from evalcore.errors import EvalcoreError
from evalcore.planning.plan import make_plan
from evalcore.report.sheet import Sheet
from evalcore.results.loading import Results
from evalcore.scheduler.doctor import checks
from evalcore.scheduler.editing import extend_study
from evalcore.store import archive
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace
from tests.imported import imported
from tests.report.printed import exported
from tests.support import TINY

RTE = WantedTask(find_task("rte").task, "accuracy", ())


def test_a_real_file_of_seeds_gives_its_authors_mean_and_deviation(workspace, data_dir):
    recipes = [{"name": "BERT", "scores": data_dir / "seed-scores/bert-mnli-100-seeds.csv"}]
    columns = {"HANS": "Overall accuracy", "lexical": "Lexical (nonent)"}
    study = Study(name="s", protocol="istar", tasks=["mnli", *columns], score_columns=columns, recipes=recipes)
    assert (
        "not runs: Minimum, Maximum, Mean, Standard deviation"
        in make_plan(workspace, study, ResolvedInputs()).notes[0].text
    )
    row = evalcore.table(evalcore.launch(study)).loc["BERT"]
    figures = row[["MNLI-m", "MNLI-m sd", "MNLI-m seeds", "HANS", "lexical sd"]].tolist()
    assert figures == pytest.approx([84.3392765, 0.241974, 100, 56.6845333, 12.3642852], abs=1e-5)


def test_scores_get_a_verdict_marked_as_over_seeds_and_outlive_their_file(workspace, tmp_path):
    a, b = [70.1, 71.3, 69.8, 70.6], [78.0, 77.1, 79.2]
    rows = [*(("a", score) for score in a), *(("b", score) for score in b)]
    pd.DataFrame(rows, columns=["model", "RTE acc"]).to_csv(file := tmp_path / "scores.csv", index=False)
    recipes = [{"name": name, "scores": file} for name in "ab"]
    evalcore.run(Study(name="s", tasks=["rte"], baseline="a", recipes=recipes))
    file.unlink()
    extend_study(workspace, "s", lambda study: study.changed(margin=1))
    with pytest.raises(EvalcoreError, match="More seeds would add no run"):
        extend_study(workspace, "s", lambda study: study.with_more_seeds(1))
    archive.write_archive(workspace, "s", packed := io.BytesIO())
    archive.import_archive(other := Workspace.at(tmp_path / "other"), packed)
    protocol_results = Results.load(other, ["s"]).read()
    sheet = Sheet(protocol_results.table, verdicts=protocol_results.verdicts())
    (verdict,) = sheet.verdicts
    assert verdict.typical_gap == pytest.approx(78 - 70.35)
    # It is Welch's test on the medians, where that of three runs counts as one run, and that of four as two.
    sides = (np.median(b), np.std(b, ddof=1) * 3**0.5, 3, np.median(a), np.std(a, ddof=1) * 2**0.5, 4)
    assert verdict.difference.p == pytest.approx(stats.ttest_ind_from_stats(*sides, equal_var=False).pvalue)
    assert (verdict.outcome, sheet.cells()[1][1][0].symbols) == ("better", "°△")
    assert checks.damaged_runs(other) == {}
    contents = exported(sheet, protocol_results)
    assert {name for name in contents if b"seeds only" in contents[name]} == {
        "latex",
        "md",
        "csv",
        "json",
        "html",
        "methods",
    }


def test_our_own_export_of_runs_imports_beside_the_predictions_that_it_came_from(workspace, tmp_path):
    study = imported(tmp_path)
    evalcore.scores("s").to_csv(file := tmp_path / "runs.csv", index=False)
    evalcore.launch(study.changed(name="t", recipes=[study.recipes[0], {"name": "b", "scores": file}]))
    table = evalcore.table("t", baseline="a")
    assert table["own"].tolist() == pytest.approx(evalcore.table("s")["own"].tolist())
    assert table.at["b", "own test"] == "primary, unpaired, over seeds only"


@pytest.mark.parametrize(
    "content",
    [
        "seed,accuracy\n7,0.61\n8,0.655\n",
        "Seed;RTE dev acc. (%)\n7;61\n8;65,5\nMean;63,25\nStd. dev.;3,2\n",
        "task,seed,score,eval_loss\nRTE,7,61%,0.5\nrte,8,65.5 %,0.4\ncola,7,50%,0.3\n",
        "run,seed,eval/accuracy\nmean-pooling-1,7,0.61\nmean-pooling-2,8,0.655\nBERT mean,,0.63\n",
        "seed,metric,value\n7,accuracy,61\n7,loss,0.4\n8,accuracy,65.5\n",
    ],
)
def test_score_files_in_the_usual_layouts_give_the_same_runs(tmp_path, content):
    (tmp_path / "s.csv").write_text(content)
    runs, _ = read_scores(str(tmp_path / "s.csv"), "r", [RTE])
    assert [(run.seed, run.scores) for run in runs] == [
        (s, {"validation": {"accuracy": v}}) for s, v in [(7, 61), (8, 65.5)]
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("seed,acc\n1,0.6\n1,0.7\n", "line 3: seed 1 is there a second time"),
        ("seed,acc\n1,0.6\n2,70\n", "line 2: 'acc' is 0.6 here, and above 20 in other rows"),
        ("seed,acc\n1,160\n", "line 2: 160 is outside the range"),
        ("seed,acc\n1,0.6\n2,crashed\n", "line 3: the score 'crashed' is not a number"),
        ("run,acc\nr1,0.6\nr2,0.7\n,0.65\n", "line 4 names no run"),
        ("seed,acc,RTE\n1,0.6,0.7\n", "'acc' and 'RTE' could both be RTE's accuracy"),
        ("seed,train_acc\n1,0.6\n", "has no scores for RTE"),
        ("model,acc\nr,0.6\nR.,0.7\n", "line 3: its 'model' is 'R.', which may mean 'r'"),
        ("model,seed,acc\nr,1,0.6\n,2,0.7\n", "line 3: its 'model' is '', which may mean 'r'"),
        ("model,acc\na,0.6\nb,0.7\n", "'r' is not in its column 'model'"),
    ],
)
def test_ambiguous_scores_are_refused(tmp_path, content, message):
    (tmp_path / "s.csv").write_text(content)
    with pytest.raises(EvalcoreError, match=message):
        read_scores(str(tmp_path / "s.csv"), "r", [RTE])


def test_scores_are_imported_from_the_folders_of_a_real_trainer(tmp_path, monkeypatch):
    import torch
    import transformers

    # Another test may have left the simulated GPU in this process, and it has no cache to empty.
    monkeypatch.setattr(torch.accelerator, "empty_cache", lambda: None)

    class Model(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": torch.nn.functional.cross_entropy(logits := super().forward(x), labels), "logits": logits}

    rows, expected = [{"x": torch.tensor([float(i % 7)]), "labels": i % 2} for i in range(21)], []
    for seed in (11, 12):
        torch.manual_seed(seed)
        options = {"eval_strategy": "epoch", "save_strategy": "epoch", "num_train_epochs": 2, "use_cpu": True}
        trainer = transformers.Trainer(
            Model(1, 2),
            transformers.TrainingArguments(tmp_path / f"rte/seed-{seed}", **options),
            train_dataset=rows,
            eval_dataset=rows,
            compute_metrics=lambda out: {"accuracy": (out.predictions.argmax(1) == out.label_ids).mean()},
        )
        trainer.train()
        expected.append(100 * (metrics := trainer.evaluate())["eval_accuracy"])
    trainer.save_metrics("eval", metrics)  # the first has only its checkpoints
    (died := tmp_path / "rte/seed-13/checkpoint-3").mkdir(parents=True)
    state = {"global_step": 3, "max_steps": 6, "log_history": [{"eval_accuracy": 0.1}]}
    (died / "trainer_state.json").write_text(json.dumps(state))
    for pattern, seeds in (("{task}/seed-{seed}", [11, 12]), ("rte", [1, 2]), ("rte/*", [1, 2])):
        runs, notes = read_scores(str(tmp_path / pattern), "r", [RTE])
        assert [run.seed for run in runs] == seeds
        assert [run.scores["validation"]["accuracy"] for run in runs] == pytest.approx(expected)
        assert "seed-13" in notes[0].text


def test_test_predictions_alone_of_a_system_that_no_seed_changes_get_a_verdict(workspace, tmp_path):
    for split, count in (("train", 20), ("validation", 30), ("test", 200)):
        rows = pd.DataFrame({"text": [f"{split} {row}" for row in range(count)], "label": [0, 1] * (count // 2)})
        rows.to_csv(tmp_path / f"{split}.csv", index=False)
    for name, wrong in (("rules", 60), ("LLM", 20)):
        said = rows["label"].where(rows.index >= wrong, 1 - rows["label"])
        said.rename("prediction").to_csv(tmp_path / f"{name}-test.csv", index=False)
    recipes = [
        {"name": "rules", "predictions": tmp_path / "rules-test.csv", "deterministic": True},
        {"name": "LLM", "predictions": tmp_path / "LLM-{split}.csv", "deterministic": True},
    ]
    data = {"own": {split: tmp_path / f"{split}.csv" for split in ("train", "validation", "test")}}
    table = evalcore.table(evalcore.launch(Study(name="s", data=data, recipes=recipes)), baseline="rules")
    assert (table["own"].tolist(), table.at["LLM", "own verdict"]) == ([70, 90], "better")
    assert "own: accuracy, test" in table.at["LLM", "about"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_real_model_beside_an_imported_one_keeps_its_settings(order):
    recipe = {
        "name": "r",
        "model": ["imported:p-{seed}.csv", TINY][::order],
        "learning_rate": [1e-4, 2e-4],
        "epochs": 7,
    }
    found = expand_study(Study(name="s", tasks=["rte"], recipes=[recipe]))
    assert [(cell.training.learning_rate, cell.training.epochs) for cell in found if cell.model == TINY] == [
        (1e-4, 7),
        (2e-4, 7),
    ]
    assert [cell.recipe for cell in found if cell.model != TINY] == ["r (imported:p-{seed}.csv)"]


def test_an_export_of_weights_and_biases_gives_each_model_its_own_finished_runs(workspace, tmp_path):
    rows = {
        "Name": ["a-1", "a-2", "a-3", "b-1", "b-2", "b-3"],
        "State": ["finished", "finished", "crashed", "finished", "running", "finished"],
        "model_name_or_path": ["google-bert/bert-base-cased"] * 3 + ["roberta-base"] * 3,
        "eval/accuracy": [0.6, 0.62, 0.1, 0.7, 0.2, 0.74],
    }
    pd.DataFrame(rows).to_csv(file := tmp_path / "export.csv", index=False)
    recipes = [{"name": name, "scores": file} for name in ("bert-base-cased", "roberta-base")]
    study = Study(name="s", tasks=["rte"], recipes=recipes)
    assert "left out: 1 crashed, 1 running" in make_plan(workspace, study, ResolvedInputs()).notes[0].text
    assert evalcore.table(evalcore.launch(study))["RTE"].tolist() == pytest.approx([61, 72])
    pd.DataFrame(rows).drop(columns="model_name_or_path").to_csv(file, index=False)
    with pytest.raises(EvalcoreError, match="'bert-base-cased' and 'roberta-base' would get the same runs"):
        make_plan(workspace, study, ResolvedInputs())


def test_samples_of_the_evaluation_harness_are_not_read_as_seeds(tmp_path):
    samples = [{"doc_id": number, "filtered_resps": [["-1", "False"]], "acc": number % 2} for number in range(9)]
    (file := tmp_path / "samples.jsonl").write_text("\n".join(map(json.dumps, samples)))
    with pytest.raises(EvalcoreError, match="Import it as `predictions`"):
        read_scores(str(file), "r", [RTE])


@pytest.mark.parametrize("loads_best", [True, False])
def test_a_real_trainer_that_loads_its_best_model_is_read_at_that_evaluation(tmp_path, monkeypatch, loads_best):
    import torch
    import transformers

    monkeypatch.setattr(torch.accelerator, "empty_cache", lambda: None)
    arguments = transformers.TrainingArguments(
        tmp_path / "run",
        use_cpu=True,
        report_to=[],
        eval_strategy="epoch",
        save_strategy="epoch",
        metric_for_best_model="accuracy",
        load_best_model_at_end=loads_best,
    )
    config = transformers.BertConfig(vocab_size=9, hidden_size=4, num_hidden_layers=1, num_attention_heads=1)
    rows, scores = [{"input_ids": torch.tensor([1, 2]), "labels": 0}] * 4, iter([0.6, 0.8, 0.7])
    model = transformers.BertForSequenceClassification(config)
    options = {"train_dataset": rows, "eval_dataset": rows, "compute_metrics": lambda _: {"accuracy": next(scores)}}
    transformers.Trainer(model, arguments, **options).train()
    ((run,), _) = read_scores(str(tmp_path / "run"), "r", [RTE])
    assert (run.scores, run.is_best_epoch) == ({"validation": {"accuracy": 80 if loads_best else 70}}, loads_best)
