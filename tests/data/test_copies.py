"""No scored row was trained on: copies, a file's own splits, and folds."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

import evalcore
from evalcore.data.catalogue import find_task
from evalcore.data.kind import kind_of
from evalcore.data.sources import read_folder
from evalcore.data.user.copies import find_copies
from evalcore.errors import EvalcoreError
from evalcore.report import model_export
from evalcore.runs.rows import training_rows
from tests import inline
from tests.data.test_labels import load
from tests.support import caveat


def random_rows(count, seed=0):
    """Nothing but a copy can tell these rows' labels."""
    random = np.random.default_rng(seed)
    words = ["".join(random.choice(list("bdfgklmnprstaeiou"), 6)) for _ in range(3000)]
    texts = [" ".join(random.choice(words, 12)) for _ in range(count)]
    return pd.DataFrame({"text": texts, "label": random.choice(["x", "y"], count)})


EDITS = {
    "case and spacing": lambda words: [word.upper() + " " for word in words],
    "punctuation": lambda words: [f"{word}," for word in words],
    "a word added": lambda words: ["well", *words],
    "a word replaced": lambda words: [*words[:5], "another", *words[6:]],
    "a word dropped": lambda words: words[:4] + words[5:],
}


@pytest.mark.parametrize("edit", EDITS)
def test_copies_of_scored_rows_are_left_out_and_counted(edit):
    rows = random_rows(300)
    copies = rows[200:240].assign(text=[" ".join(EDITS[edit](text.split())) for text in rows["text"][200:240]])
    data = {"train": pd.concat([rows[:200], copies]), "validation": rows[200:]}
    loaded = load(data)
    assert loaded.splits["train"]["text"].tolist() == rows["text"][:200].tolist()
    exact = 40 * (edit == "case and spacing")
    verb = "copy" if exact else "nearly copy"
    assert caveat(loaded.task) == f"40 training rows of mine are left out, because they {verb} a scored row."
    assert (
        "The first row that is left out as a copy is train.parquet, line 201. It copies validation.parquet, line 1."
        in loaded.remarks
    )
    assert load(data, copies="keep_near").task.rows["train"] == 240 - exact
    kept = load(data, copies="keep")
    assert (kept.task.rows["train"], caveat(kept.task)[:40]) == (240, "40 of the 100 validation rows of mine ar")


def test_several_paraphrases_of_a_row_are_all_left_out_and_most_of_a_file_is_asked_about():
    rows = random_rows(140)
    copies = [
        rows[100:].assign(text=[" ".join(edit(text.split())) for text in rows["text"][100:]]) for edit in EDITS.values()
    ]
    data = {"train": pd.concat([rows[:100], *copies]), "validation": rows[100:]}
    with pytest.raises(EvalcoreError, match=r"160 of the 300 training rows .* `copies: leave_out`"):
        load(data)
    assert load(data, copies="leave_out").task.rows["train"] == 100


@pytest.mark.parametrize(
    ("name", "most"),
    [("qqp", 0), ("qnli", 0), ("squad", 0), ("mnli", 1)],
)
def test_real_templates_and_shared_texts_are_no_copies(data_dir, name, most):
    """Quora has templates by the hundred. The others ask several things of one text, here on both sides."""
    entry = find_task(name)
    splits = read_folder(entry, data_dir)
    rows = splits["train"][:4000]
    train, scored = (splits["train"], splits["validation"]) if name == "qqp" else (rows[::2], rows[1::2])
    assert sum(train[column].isin(scored[column]).sum() for column in ("text", "text2")) > 30
    copies = find_copies(train, scored, kind_of(entry.task))
    assert (copies.is_copy & ~copies.is_exact).sum() <= most + len(train) // 1000 * (name == "squad")


@pytest.mark.parametrize("scored", [3, 100])
def test_a_long_template_with_one_slot_is_no_copy(scored):
    texts = [
        f"Dear customer, your parcel number {number} has left our depot and should reach you by Friday"
        for number in range(300)
    ]
    rows = pd.DataFrame({"text": texts, "label": ["x", "y"] * 150})
    assert load({"train": rows[scored:], "validation": rows[:scored]}).task.rows["train"] == 300 - scored


@pytest.mark.parametrize(
    ("column", "values", "rows"),
    [
        ("split", ["train", "train", "dev", "test"], {"train": 50, "validation": 25, "test": 25}),
        ("Set", ["TRAIN", "Train ", "training", "Test"], {"train": 75, "test": 25}),
        ("is_valid", [False, False, False, True], {"train": 75, "validation": 25}),
        ("is_train", [1, 1, 1, 0], {"train": 75, "validation": 25}),
    ],
)
def test_a_column_that_names_the_splits_is_followed(column, values, rows):
    frame = random_rows(100).assign(**{column: values * 25})
    loaded = load(frame)
    assert loaded.task.rows == rows
    assert loaded.splits[list(rows)[-1]]["text"].tolist() == frame["text"][3::4].tolist()
    assert load(frame, split_column="none").task.rows == {"train": 80, "validation": 20}


@pytest.mark.parametrize(
    ("column", "values"), [("split", ["train", "test", "extra", "train"]), ("kfold", [0, 1, 2, 3])]
)
def test_a_column_that_may_name_the_splits_is_asked_about(column, values):
    frame = random_rows(100).assign(**{column: values * 25})
    with pytest.raises(EvalcoreError, match=f"`split_column: {column}`.*`split_column: none`"):
        load(frame)
    if column == "kfold":
        assert load(frame, split_column=column).splits["validation"]["fold"].tolist() == values * 25
    assert "may hold weights" in load(random_rows(100).assign(sample_weight=2)).warnings[0]


def test_a_test_file_is_what_the_table_shows_and_every_training_row_is_trained_on(workspace):
    train = pd.DataFrame(
        {"text": [f"{word} {row}" for row in range(40) for word in ("hot", "cold")], "label": ["x", "y"] * 40}
    )
    test = pd.DataFrame({"text": [f"hot day {row}" for row in range(20)], "label": ["x", "y", "y", "y"] * 5})
    results = inline.run(workspace, data={"own": {"train": train, "test": test}}, recipes=["tfidf"])
    assert (evalcore.table("s").at["tfidf", "own"], results.runs[0].result.provenance.rows["train"]) == (25, 80)
    cut = {"own": {"train": train, "validation": "none", "test": test}}
    inline.run(workspace, data=cut, recipes=["tfidf"])
    assert evalcore.table("s").at["tfidf", "own"] == 25
    inline.run(workspace, data=cut, recipes=["tfidf"], split="validation")
    assert evalcore.table("s").at["tfidf", "own"] == 100


def test_stock_phrases_do_not_chain_customers_and_no_fold_trains_on_its_own_phrases(workspace):
    rows = random_rows(400).assign(customer=np.arange(400) // 10)
    rows.loc[::4, "text"] = ["Please cancel", "Any news?"] * 50
    (spec,) = inline.plan(
        workspace, data={"own": {"train": rows, "folds": 5, "group": "customer"}}, recipes=["tfidf"]
    ).specs
    scored = spec.data.read("validation")
    assert scored["fold"].value_counts().tolist() == [80] * 5
    assert scored.groupby("group")["fold"].nunique().max() == 1
    others = scored["text"][scored["fold"] != 0]
    train = training_rows(spec.model_copy(update={"fold": 0}))["train"]
    assert train["text"].tolist() == others[~others.isin(["Please cancel", "Any news?"])].tolist()


def test_groups_of_unequal_size_give_even_folds_or_a_refusal_with_the_cause():
    sizes = [60] * 4 + [2] * 80
    rows = random_rows(400).assign(group=np.repeat(np.arange(84), sizes))
    for seed in range(5):
        counts = load(rows, folds=4, split_seed=seed).splits["validation"]["fold"].value_counts()
        assert 67 <= counts.min() <= counts.max() <= 150
        assert 53 <= load(rows, split_seed=seed).task.rows["validation"] <= 120
    with pytest.raises(EvalcoreError, match="would have 301 of the 400 rows, because they have the same 'group'"):
        load(rows.assign(group=np.arange(400).clip(min=300)), folds=5)


def test_one_file_for_training_and_scoring_is_refused_unless_it_is_asked_for(workspace):
    data = dict.fromkeys(["train", "validation"], random_rows(40))
    with pytest.raises(EvalcoreError, match="would be scored on the rows that it learns from"):
        inline.plan(workspace, data={"own": data}, recipes=["tfidf"])
    assert inline.plan(workspace, data={"own": data | {"copies": "keep"}}, recipes=["tfidf"]).missing == 1


def test_a_set_loses_its_training_rows_and_a_model_of_all_rows_gets_no_score_on_them(workspace, tmp_path):
    rows = random_rows(160)
    data = {"own": {"train": rows[:80], "validation": rows[80:120]}}
    sets = {"own": {"hard": rows[80:100], "mixed": pd.concat([rows[70:80], rows[120:]])}}
    results = inline.run(workspace, data=data, evaluate_on=sets, recipes=["tfidf"])
    mixed = results.dataset(results.runs[0].run, "mixed")
    assert (mixed.rows, mixed.read_origins("mixed")["line"][0]) == ({"mixed": 40}, 11)
    chosen = model_export.choose_run(results.read(), None, None, None, all_rows=True)
    with mock.patch.object(model_export, "ensure_scheduler"):
        chosen.train_again()
    inline.drain(workspace)
    chosen.write(tmp_path / "model")
    card = (tmp_path / "model/README.md").read_text()
    assert "| mixed | 40 |" in card and "| hard |" not in card
    assert "no score on hard, because 20 of those rows" in card and "10 of the 50 rows of mixed are left out" in card
