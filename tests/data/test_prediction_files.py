"""Predictions are read as other tools write them, and joined to their rows."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from evalcore.config.study import Study
from evalcore.errors import EvalcoreError
from tests import inline
from tests.support import questions, tagged_sentences

CLASSES = ["billing", "bug", "login"]
ROWS = pd.DataFrame(
    {
        "ticket_id": [f"T{row}" for row in range(30)],
        "body": [f"Ticket {row}: it's about {CLASSES[row % 3]}, café" for row in range(30)],
        "topic": [CLASSES[row % 3] for row in range(30)],
    }
)
IDS = [(row + (row < 3)) % 3 for row in range(30)]
"""The first three are wrong."""
NAMES = [CLASSES[index] for index in IDS]
PROBABILITIES = np.eye(3)[IDS] * 0.7 + 0.1
BACKWARDS = slice(None, None, -1)


def plan_of(workspace, path, content, rows=ROWS, **fields):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    data = {"train": rows, "validation": rows} | ({"label_names": CLASSES} if rows is ROWS else {}) | fields
    return inline.plan(
        workspace, study=Study(name="s", data={"own": data}, recipes=[{"name": "r", "predictions": path}])
    )


def score(plan):
    return next(iter(plan.imported[0].result.splits["validation"].metrics.values()))


def lines(answers):
    return "".join(f"{answer}\n" for answer in answers)


def saved(save, *arguments, **options):
    buffer = io.BytesIO()
    save(buffer, *arguments, **options)
    return buffer.getvalue()


FORMATS = {
    "ids.txt": lines(IDS),
    "names.csv": lines(NAMES).replace("\n", "\r\n") + "\r\n",
    "savetxt.txt": saved(np.savetxt, IDS),
    "bert.tsv": saved(np.savetxt, PROBABILITIES, delimiter="\t"),
    "logits.npy": saved(np.save, np.log(PROBABILITIES) + 3),
    "fasttext.txt": lines(f"__label__{name} 0.8" for name in NAMES),
    "run_glue.txt": "index\tprediction\n" + lines(f"{row}\t{name}" for row, name in enumerate(NAMES)),
    "numbered.tsv": lines([f"{row}\t{name}" for row, name in enumerate(NAMES)][BACKWARDS]),
    "with-ids.csv": lines([f"T{row},{name}" for row, name in enumerate(NAMES)][BACKWARDS]),
    "list.json": json.dumps(NAMES),
    "by-id.json": json.dumps(dict(zip(ROWS["ticket_id"][BACKWARDS], NAMES[BACKWARDS], strict=True))),
    "pipeline.json": json.dumps([{"label": f"LABEL_{index}", "score": 0.8} for index in IDS]),
    "pandas.csv": pd.Series(NAMES, name="prediction").to_csv(),
    "unnamed-series.csv": pd.Series(NAMES).to_csv(),
    "ludwig.csv": pd.DataFrame({"topic_predictions": NAMES}).to_csv(),
    "sklearn.csv": pd.DataFrame({"y_true": ROWS["topic"], "y_pred": NAMES}).to_csv(index=False),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_tools_file_gives_the_same_score(workspace, tmp_path, name):
    assert score(plan_of(workspace, tmp_path / name, FORMATS[name])) == pytest.approx(90)


def test_answers_to_questions_and_tags_are_read_as_their_scorers_take_them(workspace, tmp_path):
    asked = [(f"q{n}", question, context, answers) for n, (question, context, answers, _) in enumerate(questions(12))]
    rows = pd.DataFrame(asked, columns=["id", "question", "context", "answers"])
    answers = {key: "".join(gold) for key, *_, gold in asked[BACKWARDS]} | {"q1": "nowhere"}
    files = {
        "predictions.json": json.dumps(answers),
        "nbest.json": json.dumps({key: [{"text": text, "start_logit": 1}] for key, text in answers.items()}),
        "simple.json": json.dumps([{"id": key, "answer": [text, "other"]} for key, text in answers.items()]),
        "bare.txt": lines(answers[key] for key in rows["id"]),
    }
    for name, content in files.items():
        assert score(plan_of(workspace, tmp_path / name, content, rows)) == pytest.approx(100 * 11 / 12), name
    reordered = pd.DataFrame({"prediction": list(answers.values()), "answers": rows["answers"][BACKWARDS].tolist()})
    with pytest.raises(EvalcoreError, match="Is the order the same"):
        plan_of(workspace, tmp_path / "reordered.csv", reordered.to_csv(index=False), rows)
    tagged = pd.DataFrame(tagged_sentences(12), columns=["words", "tags"])
    assert score(plan_of(workspace, tmp_path / "run_ner.txt", lines(map(" ".join, tagged["tags"])), tagged)) == 100


ALTERED = {
    "as they are": lambda text: text,
    "tokenized": lambda text: text.lower().replace("'", " ' ").replace(":", " :"),
    "one damaged": lambda text: (
        text.replace("7: it's about bug, café", "7: it's about bug, cafÃ©") if " 7" in text else text
    ),
}


@pytest.mark.parametrize("column", ["body", "text", "input"])
@pytest.mark.parametrize("alter", ALTERED)
def test_reordered_rows_are_joined_by_their_text_and_the_launch_says_so(workspace, tmp_path, column, alter):
    frame = pd.DataFrame({column: ROWS["body"].map(ALTERED[alter]), "prediction": NAMES})[BACKWARDS]
    # The index counts the file's own rows, and so contradicts the texts.
    plan = plan_of(workspace, tmp_path / "p.csv", frame.reset_index(drop=True).to_csv(index_label="index"))
    assert score(plan) == pytest.approx(90)
    assert f"The predictions of 'r' on own are joined to the rows by '{column}'." in map(str, plan.notes)


def with_index(frame):
    return frame.assign(index=frame.index)


ADVICE = [
    (
        pd.DataFrame({"answer given": NAMES}),
        "name the column of answers `prediction`",
        lambda f: f.set_axis(["prediction"], axis=1),
    ),
    (
        ROWS.assign(topic=NAMES),
        "If 'topic' holds the predictions, name it so",
        lambda f: f.rename(columns={"topic": "prediction"}),
    ),
    (pd.DataFrame({"label": ROWS["topic"], "prediction": NAMES})[BACKWARDS], "Add a column `index`", with_index),
    (
        pd.DataFrame({"body": "[hidden]", "prediction": NAMES}),
        "remove the column 'body'",
        lambda f: f.drop(columns="body"),
    ),
]


@pytest.mark.parametrize(("frame", "advice", "follow"), ADVICE)
def test_the_advice_in_a_refusal_works(workspace, tmp_path, frame, advice, follow):
    with pytest.raises(EvalcoreError, match=advice):
        plan_of(workspace, tmp_path / "p.csv", frame.to_csv(index=False))
    assert score(plan_of(workspace, tmp_path / "p.csv", follow(frame).to_csv(index=False))) == pytest.approx(90)


@pytest.mark.parametrize("name", ["ids.txt", "bert.tsv"])
def test_numbers_for_named_classes_need_their_order_and_the_advice_gives_it(workspace, tmp_path, name):
    with pytest.raises(EvalcoreError, match=r"label_names.*\[billing, bug, login\]"):
        plan_of(workspace, tmp_path / name, FORMATS[name], label_names=[])


def test_two_seeds_in_one_file_and_another_splits_file_are_refused(workspace, tmp_path):
    frame = pd.DataFrame({"body": ROWS["body"], "prediction": NAMES})
    with pytest.raises(EvalcoreError, match="Keep one prediction for each row"):
        plan_of(workspace, tmp_path / "p.csv", pd.concat([frame, frame.assign(prediction="bug")]).to_csv(index=False))
    others = frame.assign(body=[f"Something else altogether, number {row + 50}" for row in range(30)])
    with pytest.raises(EvalcoreError, match="Are these the predictions for that split"):
        plan_of(workspace, tmp_path / "p.csv", others.to_csv(index_label="index"))


@pytest.mark.parametrize(
    ("names", "seeds"),
    [
        (["lr2e-5_seed13.txt", "lr2e-5_seed42.txt"], [13, 42]),
        (["bert-v2-7.txt", "bert-v2-11.txt"], [7, 11]),
        (["a.txt", "b.txt"], [1, 2]),
    ],
)
def test_a_wildcard_takes_the_seeds_from_the_files(workspace, tmp_path, names, seeds):
    (tmp_path / "runs").mkdir()
    for name in names:
        (tmp_path / "runs" / name).write_text(lines(NAMES))
    recipes = [{"name": "r", "predictions": tmp_path / "runs/*"}]
    results = inline.run(workspace, data={"own": {"train": ROWS, "validation": ROWS}}, seeds=[1, 2, 3], recipes=recipes)
    assert [run.seed for run in results.runs] == seeds
    assert [note.mark for note in results.read().table.rows[0].cells["own"].marks] == ["imported"]


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ("name,seed,acc\na,1,60\nbert-max,2,62\nerror-analysis,3,70\nBERT mean,,64\n", 3),
        ("name,acc\na,60\nb,62\nmax-length,70\n", 3),
        ("name,acc\na,60\nb,62\nBERT max,62\nBERT mean,61\n", 2),
    ],
)
def test_a_run_is_not_dropped_for_its_name(workspace, tmp_path, text, runs):
    (tmp_path / "scores.csv").write_text(text)
    recipes = [{"name": "r", "scores": tmp_path / "scores.csv"}]
    assert len(inline.plan(workspace, tasks=["rte"], recipes=recipes).imported) == runs
    (tmp_path / "scores.csv").write_text("name,acc\na,60\nb,62\nbert-max,70\n")
    with pytest.raises(EvalcoreError, match="'bert-max' may be a run, or may sum up others"):
        inline.plan(workspace, tasks=["rte"], recipes=recipes)
