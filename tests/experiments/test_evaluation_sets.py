"""`evaluate_on`, and the built-in sets and tasks that came with it."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from sklearn import metrics as sk

import evalcore
from evalcore.config.study_file import dump_study, parse_study
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.sampling import sample_rows
from evalcore.data.sources import load_built_in_task
from evalcore.data.superglue import superglue_frame
from evalcore.errors import EvalcoreError
from evalcore.report.charts import sheet_of
from evalcore.store import archive
from evalcore.store.workspace import Workspace
from tests import inline
from tests.report.printed import exported
from tests.support import DATA, TINY, caveat

NLI = ("entailment", "neutral", "contradiction")
MERGED = {"neutral": "non-entailment", "contradiction": "non-entailment"}
QUICK = {"epochs": 2, "batch_size": 8, "learning_rate": 1e-3}


def pairs(count, word):
    hints = ("surely yes", "perhaps", "never")
    rows = [(f"The {word} number {row} left.", f"It is {hints[row % 3]} so.", NLI[row % 3]) for row in range(count)]
    return pd.DataFrame(rows, columns=["sentence1", "sentence2", "gold_label"])


@pytest.fixture
def files(tmp_path):
    pairs(60, "train").to_csv(tmp_path / "nli.csv", index=False)
    pairs(21, "bus").assign(source="web").to_csv(tmp_path / "de.csv", index=False)
    noisy = pairs(21, "ship")
    noisy.loc[:5, "gold_label"] = "neutral"
    noisy.to_csv(tmp_path / "fr.csv", index=False)
    pairs(30, "tram").replace(MERGED).to_csv(tmp_path / "hans.tsv", sep="\t", index=False)
    return tmp_path


def nli(files, **fields):
    columns = {"text": "sentence1", "text2": "sentence2", "label": "gold_label"}
    return {"data": {"nli": {"train": files / "nli.csv", **columns}}, "training": QUICK} | fields


def sets(files):
    hans = {"file": files / "hans.tsv", "labels": MERGED}
    return {"nli": {"hans": hans, "de": files / "de.csv", "fr": files / "fr.csv", "both": {"average": ["de", "fr"]}}}


def test_a_set_is_scored_as_stock_transformers_would_and_kept_weights_spare_the_training(workspace, files, tmp_path):
    recipes = [
        {"name": "kept", "model": TINY, "keep_weights": True},
        {"name": "lost", "model": TINY, "epochs": 1},
        "tfidf",
    ]
    before = inline.run(workspace, **nli(files, recipes=recipes))
    planned = inline.plan(workspace, **nli(files, recipes=recipes, evaluate_on=sets(files)))
    assert list(map(str, planned.notes)) == [
        "The evaluation sets are scored with the kept weights of 2 finished runs.",
        "2 finished runs kept no weights, so they must train again for the evaluation sets.",
    ]
    results = inline.run(workspace, planned)
    assert results.runs[0].result.seconds == before.runs[0].result.seconds
    assert results.runs[0].result.splits["validation"] == before.runs[0].result.splits["validation"]

    folder, hans = results.files[results.runs[0].run].folder / "weights", pd.read_csv(files / "hans.tsv", sep="\t")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    texts = hans["sentence1"].tolist(), hans["sentence2"].tolist()
    with torch.no_grad():
        logits = model(**transformers.AutoTokenizer.from_pretrained(folder)(*texts, padding=True, return_tensors="pt"))
    said = pd.Series(logits.logits.argmax(dim=1).tolist()).map(model.config.id2label).replace(MERGED)
    assert results.runs[0].result.splits["hans"].metrics["accuracy"] == pytest.approx(
        100 * (said == hans["gold_label"]).mean()
    )
    rows = evalcore.predictions("s").query("recipe == 'kept' and seed == 1 and split == 'hans'")
    assert rows["prediction"].tolist() == said.tolist()
    entailment = logits.logits.softmax(dim=1)[:, model.config.label2id["entailment"]].numpy()
    assert rows["probability non-entailment"].to_numpy() == pytest.approx(1 - entailment, abs=1e-5)

    # Trained afresh with the sets, a run has the same id and the same scores.
    fresh = inline.run(
        Workspace.at(tmp_path / "fresh"), **nli(files, recipes=recipes[:1], evaluate_on=sets(files), seeds=[1])
    )
    assert (fresh.runs[0].run, fresh.runs[0].result.splits["fr"]) == (
        results.runs[0].run,
        results.runs[0].result.splits["fr"],
    )

    sheet = sheet_of(read := results.read(), "tfidf")
    assert list(sheet.titles) == ["nli", "hans", "de", "fr", "both"]
    cells = sheet.table.rows[2].cells
    assert cells["both"].value == pytest.approx((cells["de"].value + cells["fr"].value) / 2) != cells["de"].value
    assert {verdict.key for verdict in sheet.verdicts if verdict.difference} == set(sheet.titles)
    assert {
        "both is the mean of de and fr.",
        "hans counts contradiction as non-entailment and neutral as non-entailment.",
    } <= set(sheet.notes)
    assert {"latex", "csv", "html", "predictions", "cost"} <= set(exported(sheet, read))
    archive.write_archive(workspace, "s", packed := io.BytesIO())
    archive.import_archive(other := Workspace.at(tmp_path / "other"), packed)
    pd.testing.assert_frame_equal(evalcore.predictions("s", workspace=other.root), evalcore.predictions("s"))
    assert parse_study(dump_study(planned.study)) == planned.study


def test_a_set_is_outside_the_average_and_imported_runs_bring_a_file_for_it(workspace, files):
    for split, count in {"validation": 12, "hans": 30}.items():
        pd.DataFrame({"prediction": [NLI[row % 3] for row in range(count)]}).to_csv(
            files / f"nli-{split}.csv", index=False
        )
    recipes = ["tfidf", {"name": "theirs", "predictions": files / "{task}-{split}.csv"}]
    fields = nli(files, recipes=recipes, evaluate_on={"nli": {"hans": sets(files)["nli"]["hans"]}}, training={})
    table = inline.run(workspace, **fields, tasks=["nli", "sample_reviews"]).read().table
    linear, theirs = (row.cells for row in table.rows)
    assert linear["AVG"].value == pytest.approx((linear["nli"].value + linear["Sample reviews"].value) / 2)
    assert theirs["hans"].value == 100


def test_a_set_says_how_many_of_its_rows_were_trained_on(workspace, files):
    pairs(60, "train").to_csv(files / "seen.csv", index=False)
    both = {"nli": {"seen": files / "seen.csv", "de": files / "de.csv"}}
    resolved = inline.plan(workspace, **nli(files, recipes=["tfidf"], training={}, evaluate_on=both)).resolved
    assert [caveat(data.task) for data in resolved.evaluation_sets["nli"].values()] == [
        f"{resolved.data['nli'].rows['train']} of the 60 rows of seen are left out, because they copy or nearly copy "
        "a training row.",
        "",
    ]


def test_hans_and_xnli_are_read_in_their_authors_layout(workspace, files):
    (files / "HANS").mkdir(), (files / "XNLI").mkdir()
    hans = pairs(30, '"quoted').replace(MERGED).assign(heuristic="subsequence")
    hans.to_csv(files / "HANS" / "heuristics_evaluation_set.txt", sep="\t", index=False, quoting=3)
    languages = [
        name[-2:]
        for name in evalcore.Study(name="s", tasks="mnli", recipes=["m"], evaluate_on={"mnli": "xnli"})
        .evaluate_on["mnli"]["xnli"]
        .average
    ]
    xnli = pd.concat(pairs(9, language).assign(language=language) for language in languages)
    xnli.to_csv(files / "XNLI" / "xnli.test.tsv", sep="\t", index=False)
    results = inline.run(
        workspace, data_dir=files, **nli(files, recipes=["tfidf"], training={}, evaluate_on={"nli": ["HANS", "xnli"]})
    )
    cells = results.read().table.rows[0].cells
    assert list(cells) == ["nli", "HANS", *(f"XNLI-{language}" for language in languages), "XNLI"]
    assert (cells["HANS"].value, str(cells["HANS"].marks[0])) == (100, "subset: scored on 30 of 30,000 rows")
    assert results.examples(results.runs[0].run, "xnli_sw")["text"][0] == "The sw number 0 left."


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"hans": "hans.tsv"},
            "line 3: the models never answer 'non-entailment', only contradiction, entailment, neutral",
        ),
        ({"hans": {"file": "hans.tsv", "labels": {"nutral": "non-entailment"}}}, "names 'nutral', a class of neither"),
        ({"hans": {"file": "de.csv", "labels": dict.fromkeys(NLI, "all")}}, "merges all classes into one"),
        ({"numbers": "numbers.csv"}, "has classes as numbers"),
        ({"test": "de.csv"}, "'test' cannot name a set"),
        ({"hanz": None}, "'hanz' is no built-in set"),
        ({"all": {"average": ["de"]}}, "'all' averages 'de', which is no set here"),
        ({"sample_reviews": None}, "it has one text in a row, and the task has two"),
        ({"sample_similarity": None}, "it is a regression task, not a classification task"),
    ],
)
def test_a_set_that_does_not_fit_is_refused(workspace, files, monkeypatch, given, message):
    monkeypatch.chdir(files)
    numbers = pairs(9, "car").rename(columns={"gold_label": "label"})
    numbers.assign(label=np.arange(9) % 3).to_csv("numbers.csv", index=False)
    with pytest.raises(EvalcoreError, match=message):
        inline.plan(workspace, **nli(files, recipes=["tfidf"], training={}, evaluate_on={"nli": given}))


def multirc_records(passages):
    for passage in range(passages):
        answers = [
            [{"text": f"a{n}", "label": int((n + q + passage) % 3 == 0)} for n in range(2 + q)] for q in range(3)
        ]
        questions = [{"question": f"q{q}?", "idx": 3 * passage + q, "answers": answers[q]} for q in range(3)]
        yield {"idx": passage, "passage": {"text": f"Passage {passage}.", "questions": questions}}


def test_multirc_has_its_official_metrics_and_the_hubs_flat_rows_read_alike():
    task = CATALOGUE["multirc"].task
    rows = superglue_frame(enumerate(map(json.dumps, multirc_records(8))), task, "file")
    flat = [
        {"paragraph": row.text, "question": row.text2.split()[0], "answer": row.text2.split()[1], "label": row.label}
        | {"idx": {"paragraph": int(row.group), "question": row.question}}
        for row in rows.itertuples()
    ]
    pd.testing.assert_frame_equal(superglue_frame(enumerate(flat), task, "hub"), rows)
    rows["prediction"] = np.where(np.random.default_rng(0).random(len(rows)) < 0.8, rows["label"], 1 - rows["label"])
    scores = scorer_of(task).score(rows)
    assert scores["f1"] == pytest.approx(100 * sk.f1_score(rows["label"], rows["prediction"]))
    assert scores["question_em"] == pytest.approx(
        100 * (rows["label"] == rows["prediction"]).groupby(rows["question"]).all().mean()
    )
    sizes = sample_rows(rows, 30).groupby("question").size()
    assert (sizes != rows.groupby("question").size()[sizes.index]).sum() <= 1


def test_words_are_marked_where_the_record_says():
    wic = {"sentence1": "A bank on a bank.", "start1": 12, "end1": 16, "sentence2": "Banks", "start2": 0, "end2": 5}
    wsc = {"text": "If it rains, drop it.", "target": {"span1_text": "Tea", "span2_index": 4, "span2_text": "it"}}
    read = [
        superglue_frame([(1, record | {"label": True})], CATALOGUE[name].task, "")
        for name, record in (("wic", wic), ("wsc", wsc))
    ]
    assert [frame.iloc[0].tolist() for frame in read] == [
        ["A bank on a *bank*.", "*Banks*", 1],
        ["If it rains, drop *it*.", "Tea", 1],
    ]
    with pytest.raises(EvalcoreError, match="file, line 7 is not a labelled record of WiC: it lacks 'label'"):
        superglue_frame([(7, wic)], CATALOGUE["wic"].task, "file")


@pytest.mark.parametrize(
    ("name", "most_common"),  # the share of the most common class among the validation rows
    [("boolq", 62.2), ("cb", 50.0), ("copa", 55.0), ("multirc", 57.2), ("wic", 50.0), ("wsc", 63.5)],
)
def test_superglues_own_files_give_the_official_rows(tmp_path, name, most_common):
    task = CATALOGUE[name].task
    if not (DATA / task.title).is_dir():
        pytest.skip(f"SuperGLUE's {task.title} is not in {DATA}.")
    data = load_built_in_task(name, DATA, tmp_path)
    assert data.rows["validation"] == task.rows["validation"]
    assert 100 * data.read("validation")["label"].value_counts(normalize=True).max() == pytest.approx(
        most_common, abs=0.05
    )
