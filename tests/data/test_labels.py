"""Labels mean what their source says, and where it says nothing the user is asked."""

import json

import datasets
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from evalcore.config.study import Study
from evalcore.data.kind import kind_of
from evalcore.data.kind_display import display_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.user.load import load_user_data
from evalcore.errors import EvalcoreError
from tests.support import caveat, predictions_in

TEXTS = [f"This is sentence number {index}." for index in range(30)]


def load(data, **fields):
    fields |= data if isinstance(data, dict) else {"train": data}
    return load_user_data("mine", Study(name="s", data={"mine": fields}, recipes=["m"]).data["mine"])


def labelled(labels, **columns):
    return pd.DataFrame({"text": TEXTS, "label": [labels[index % len(labels)] for index in range(30)], **columns})


def with_class_label(ids, names):
    features = datasets.Features({"text": datasets.Value("string"), "label": datasets.ClassLabel(names=names)})
    return datasets.Dataset.from_dict(labelled(ids).to_dict("list"), features)


def imported(tmp_path, loaded, columns, others=None):
    pd.DataFrame(columns).to_csv(tmp_path / "p.csv", index=False)
    return predictions_in(tmp_path / "p.csv", loaded.task, loaded.whole, others)["prediction"].tolist()


def test_classes_keep_the_order_and_spelling_of_each_sort_of_source(tmp_path):
    names = ["Shipping", "Billing", "Account"]
    with_class_label([0, 1, 2], names).to_parquet(tmp_path / "saved.parquet")
    ordered = labelled(names).astype({"label": pd.CategoricalDtype(names, ordered=True)})
    for loaded in (
        load(labelled([0, 1, 2]), label_names=names),
        load(labelled(names), label_names=names),
        load(with_class_label([0, 1, 2], names)),
        load(with_class_label([2, 1, 0], names).select([*range(2, 30), 0, 1]).sort("text")),
        load(tmp_path / "saved.parquet"),
        load(ordered),
    ):
        kind = kind_of(loaded.task)
        assert list(kind.output_names) == list(display_of(kind.task).label_counts(loaded.whole)) == names
        assert imported(tmp_path, loaded, {"prediction": [0, 1, 2] * 10}) == [0, 1, 2] * 10
        assert display_of(kind.task).written_answers(pd.Series([0, 2])) == ["Shipping", "Account"]
    with pytest.raises(EvalcoreError, match="in the order Shipping, Billing, Account, and `label_names` has"):
        load(with_class_label([0, 1, 2], names), label_names=sorted(names))


def test_ids_stay_the_sources_when_a_class_is_left_out(tmp_path):
    loaded = load(labelled([0, 1, 2]), label_names=["c", "b", "a"], skip_labels=["b"])
    assert (loaded.task.labels, imported(tmp_path, loaded, {"prediction": [2, 0] * 10})) == (("c", "a"), [1, 0] * 10)


def test_label_columns_keep_their_order_for_every_form_of_prediction(tmp_path):
    marks = pd.DataFrame({"Sport": [1, 0, 1] * 10, "Food": [0, 1, 1] * 10, "Art": [0, 0, 1] * 10})
    loaded = load(marks.assign(text=TEXTS))
    assert loaded.task.spelt_labels == ("Sport", "Food", "Art")
    for columns in (
        {"prediction": ["0", "1", "0|1|2"] * 10},
        {"prediction": ["Sport", "Food", "Art|Food|Sport"] * 10},
        {"prediction": marks.to_numpy().tolist()},
        marks[["Art", "Sport", "Food"]],
    ):
        assert imported(tmp_path, loaded, columns) == loaded.whole["label"].tolist()


def test_tags_keep_the_order_of_their_names(tmp_path):
    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    rows = pd.DataFrame({"tokens": [["Ada", "in", f"Oslo{n}"] for n in range(30)], "ner_tags": [[1, 0, 3]] * 30})
    loaded = load(rows, label_names=names)
    assert list(loaded.task.labels) == names
    assert imported(tmp_path, loaded, {"prediction": ["1 0 3"] * 30}) == [["B-PER", "O", "B-LOC"]] * 30


def test_ids_for_classes_without_an_order_are_asked_about_unless_the_file_proves_it(tmp_path):
    loaded = load(labelled(["a", "b", "c"]))
    with pytest.raises(EvalcoreError, match=r"has classes as numbers.*label_names: \[a, b, c\]"):
        imported(tmp_path, loaded, {"prediction": [0, 1, 2] * 10})
    assert imported(tmp_path, loaded, {"prediction": [0] * 30, "label": [0, 1, 2] * 10}) == [0] * 30
    assert imported(tmp_path, load(labelled(["yes", "no"])), {"prediction": [1, 0] * 15}) == [1, 0] * 15
    with pytest.raises(EvalcoreError, match="could be the names of mine's classes or their ids"):
        imported(tmp_path, load(with_class_label([0, 1, 2], ["1", "2", "3"])), {"prediction": [1, 2] * 15})


@pytest.mark.parametrize(
    ("labels", "fields", "positive"),
    [
        ([0, 0, 1], {"label_names": ["genuine", "fraud"]}, "fraud"),
        ([0, 0, 1], {"label_names": ["genuine", "fraud"], "positive": "genuine"}, "genuine"),
        ([0, 0, 1], {"label_names": ["genuine", "fraud"], "positive": 0}, "genuine"),
        (["non_irony", "non_irony", "irony"], {}, "irony"),
        (["No", "No", "Yes"], {}, "Yes"),
        ([-1, -1, 1], {}, "1"),
        (["dog", "dog", "Cat"], {"positive": "cat"}, "Cat"),
    ],
)
def test_f1_is_that_of_the_positive_class_and_names_it(labels, fields, positive):
    loaded = load(labelled(labels), metric="f1", **fields)
    kind, said = kind_of(loaded.task), loaded.whole.assign(prediction=np.random.RandomState(0).randint(2, size=30))
    named = display_of(kind.task).readable(said)
    assert scorer_of(kind.task).score(said)["f1"] == pytest.approx(
        100 * f1_score(named["label"], named["prediction"], pos_label=positive)
    )
    assert scorer_of(kind.task).metric_title("f1") == f"F1 of {positive}"


@pytest.mark.parametrize("labels", [["genuine", "fraud"], [1, 2]])
def test_f1_is_asked_about_where_the_names_do_not_settle_it(labels):
    assert load(labelled(labels)).task.positive is None
    with pytest.raises(EvalcoreError, match="Say `positive: "):
        load(labelled(labels), metric="f1")


@pytest.mark.parametrize(
    ("rows", "fields"),
    [
        (with_class_label([0, 1, -1], ["a", "b"]), {}),
        (with_class_label([0, 1, -1], ["a", "b"]), {"skip_labels": ["-1"]}),
        (labelled([0, 1, -1]), {"label_names": ["a", "b"]}),
        (labelled(["a", "b", "-"]), {}),
        (labelled(["a", "b", "-1"]), {}),
        (labelled(["a", "b", "Unlabeled"]), {}),
        (labelled([0, 1, -100]), {}),
        (labelled(["a", "b", ""]), {"skip_labels": ""}),
        (labelled(["a", "b", None]), {"skip_labels": [""]}),
    ],
)
def test_a_placeholder_for_no_label_is_not_a_class(rows, fields):
    loaded = load(rows, **fields)
    assert (len(loaded.task.labels), len(loaded.whole), caveat(loaded.task)[:7]) == (2, 20, "10 rows")


@pytest.mark.parametrize(
    "labels", [[0, 1] * 7 + [-1], [0, 1] + [-1] * 8, [0.5, 3.5, -1], [0, 1, -99], ["a", "b", "N/A"]]
)
def test_a_label_that_may_be_a_placeholder_is_asked_about(labels):
    with pytest.raises(EvalcoreError, match="may mark rows as unlabelled"):
        load(labelled(labels))


@pytest.mark.parametrize("mark", ["", "-1"])
def test_a_test_split_without_labels_is_not_scored(mark):
    rows = pd.DataFrame({"sentence": TEXTS, "option1": "this", "option2": "that", "answer": ["1", "2"] * 15})
    loaded = load({"train": rows[:20], "validation": rows[20:], "test": rows.assign(answer=mark)})
    assert (loaded.task.kind, loaded.task.rows) == ("choice", {"train": 20, "validation": 10})
    assert caveat(loaded.task) == "The test split of mine has no labels, and is not scored."


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a/b", "a", "b"], 'could be one class or several labels.*separator: "/"'),
        (["a and b", "a", "b"], 'separator: " and "'),
        (["a+b", "a+c", "b+c"], r'separator: "\+"'),
        (["a::b", "a", "b"], 'separator: "::"'),
        (["a/b", "a", "b", "a,b"], 'could be several labels.*separator: "/"'),
        (["1,2", "1", "2"], "could be one score or two labels"),
        ([json.dumps({"a": 1, "b": 0}), json.dumps({"a": 0, "b": 1})], "is not a class, a list of labels.*`label`"),
        ([[0.2, 0.8], [0.9, 0.1]], "is not a class, a list of labels or a list of entities.*`label`"),
        ([["a", "a", "b"], ["b", "b", "b"]], "is not a class, a list of labels"),
        ([[{"value": "a"}], [{"value": "b"}]], "is not a class, a list of labels"),
    ],
)
def test_labels_that_no_reader_understands_are_refused_with_the_field_that_settles_them(labels, message):
    with pytest.raises(EvalcoreError, match=message):
        load(labelled(labels))


def test_a_separator_settles_joined_labels(tmp_path):
    loaded = load(labelled(["a/b", "a", "c, d"]), separator="/")
    assert (loaded.task.kind, loaded.task.labels) == ("multilabel", ("a", "b", "c, d"))
    assert imported(tmp_path, loaded, {"prediction": ["a/b", "", "c, d"] * 10}) == [["a", "b"], [], ["c, d"]] * 10
    assert load(labelled(["1", "1.0", "0", "0.0"])).task.labels == ("0", "1")
    for classes in (["sport/tennis", "sport/golf", "art/film"], ["card_arrival", "lost_card", "card"]):
        assert load(labelled(classes)).task.labels == tuple(sorted(classes))
    assert load(labelled(["C#", "F#", "C"])).task.labels == ("c", "c#", "f#")


@pytest.mark.parametrize("key", ["ticket_id", "id", "idx", "Reference", "text"])
def test_shuffled_predictions_are_matched_by_a_column_that_both_files_have(tmp_path, key):
    rows = labelled(["a", "b", "c"], **{} if key == "text" else {key: np.arange(30)[::-1] * 7})
    loaded = load({"train": rows, "validation": rows})
    shuffled = rows[[key]].assign(prediction=rows["label"]).sample(frac=1, random_state=0)
    assert imported(tmp_path, loaded, shuffled, loaded.others.get("validation")) == loaded.whole["label"].tolist()


def test_predictions_for_all_rows_serve_a_cut_split_and_other_ids_are_refused(tmp_path):
    rows = labelled(["a", "b", "c"], ticket_id=[f"T{index}" for index in range(30)])
    loaded = load(rows)
    scored, others = loaded.splits["validation"], loaded.others["validation"]
    rows.rename(columns={"label": "prediction"}).to_csv(tmp_path / "p.csv", index=False)
    assert predictions_in(tmp_path / "p.csv", loaded.task, scored, others)["prediction"].equals(scored["label"])
    pd.DataFrame({"ticket_id": range(6), "prediction": "a"}).to_csv(tmp_path / "p.csv", index=False)
    with pytest.raises(EvalcoreError, match="has no row with the ticket_id 'T"):
        predictions_in(tmp_path / "p.csv", loaded.task, scored, others)


def harness_sample(number, target, chosen, choices):
    return {
        "doc_id": number,
        "doc": {"text": TEXTS[number]},
        "target": target,
        "arguments": {f"gen_args_{n}": {"arg_0": "Is it?", "arg_1": f" {text}"} for n, text in enumerate(choices)},
        "filtered_resps": [["-1.5" if n == chosen else "-10.25", "False"] for n in range(len(choices))],
        "acc": float(str(target) in (str(chosen), choices[chosen])),
    }


@pytest.mark.parametrize("by_text", [False, True])
def test_samples_of_the_evaluation_harness_are_predictions_whatever_the_order_of_its_choices(tmp_path, by_text):
    loaded, choices = load(labelled(["yes", "no", "no"])), ["yes", "no"]
    chosen = np.random.RandomState(0).randint(2, size=30).tolist()
    targets = [choices[place] if by_text else str(place) for place in [0, 1, 1] * 10]
    samples = [harness_sample(*row, choices) for row in zip(range(30), targets, chosen, strict=True)]
    (path := tmp_path / "samples.jsonl").write_text("\n".join(map(json.dumps, samples[::-1])))
    said = predictions_in(path, loaded.task, loaded.whole)["prediction"]
    assert display_of(loaded.task).written_answers(said) == [choices[place] for place in chosen]
    with pytest.raises(EvalcoreError, match="its target is not the label of the split's row"):
        predictions_in(path, loaded.task, loaded.whole[::-1])
