"""Recipes that differ in their training rows, classes that differ, a file that has grown, and a split by time."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

import evalcore
from evalcore.errors import EvalcoreError
from evalcore.report.charts import sheet_of
from evalcore.report.exports import FORMATS
from evalcore.results.loading import Results
from evalcore.runs.rows import select_rows
from tests import inline

WORDS = {"bill": "invoice charge refund", "bug": "crash error freeze", "login": "password account locked"}


def tickets(count, start=0, classes=("bill", "bug")):
    records = []
    for number in range(start, start + count):
        random = np.random.default_rng(number)
        label = classes[number % len(classes)]
        filler = " ".join(f"w{word}" for word in random.integers(300, size=6))
        records.append({"id": f"t{number}", "text": f"{random.choice(WORDS[label].split())} {filler}", "label": label})
    return pd.DataFrame(records)


@pytest.fixture
def save(tmp_path):
    def to_file(name, rows):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        return str(tmp_path / f"{name}.csv")

    return to_file


def study(data, name="s", **recipes):
    named = [{"name": recipe, "model": "tfidf"} | settings for recipe, settings in ({"old": {}} | recipes).items()]
    return {"name": name, "data": {"tickets": data}, "tasks": ["tickets"], "recipes": named}


def exported(workspace, names, form):
    results = Results.load(workspace, names).read()
    return FORMATS[form].content(sheet_of(results, results.table.rows[0].name), results).decode()


def test_cleaned_rows_win_on_the_same_scored_rows_and_every_place_says_how_they_differ(workspace, save):
    clean = tickets(200)
    noisy = clean.assign(label=clean["label"].where(~clean["text"].str.contains("refund"), "bug"))
    wrong = (noisy["label"] != clean["label"])[10:].sum()
    cleaned = save("cleaned", pd.concat([clean[10:], tickets(5, 900)]))
    data = {"train": save("march", noisy), "test": save("test", tickets(150, 500))}
    plan = inline.plan(workspace, **study(data, new={"train": cleaned}))
    said = f"5 added, 10 removed and {wrong} relabelled"
    assert any(said in note.text for note in plan.notes), plan.notes
    inline.run(workspace, plan)
    assert "▲" in exported(workspace, ["s"], "md").partition("| new")[2].splitlines()[0]
    assert said in exported(workspace, ["s"], "methods")
    assert said in exported(workspace, ["s"], "md")


@pytest.mark.parametrize("layout", [{}, {"folds": 3}])
def test_a_rewritten_version_of_a_scored_row_trains_nothing_that_scores_it(workspace, save, layout):
    rows = tickets(90)
    rewritten = rows.assign(text=[f"{text.split()[0]} anew {number}" for number, text in enumerate(rows["text"])])
    data = {"train": save("march", rows)} | layout
    plan = inline.plan(workspace, **study(data, new={"train": save("rewritten", rewritten)}))
    (spec,) = [spec for spec in plan.specs if spec.data.is_a_recipes_own]
    for fold in range(3) if layout else [None]:
        split = select_rows(spec.model_copy(update={"fold": fold}))
        scored = set(rows.index[rows["text"].isin(split["validation"]["text"])])
        learned = {int(text.split()[-1]) for text in split["train"]["text"]}
        assert scored
        assert learned == set(rows.index) - scored

    without_ids = study(data, new={"train": save("anonymous", rewritten.drop(columns="id"))})
    with pytest.raises(EvalcoreError, match="give both files a column `id`"):
        inline.plan(workspace, **without_ids)


def test_a_class_that_a_model_never_saw_is_one_that_it_gets_wrong(workspace, save):
    data = {"train": save("march", tickets(80)), "test": save("test", tickets(90, 300, tuple(WORDS)))}
    inline.run(workspace, **study(data, new={"extra_train": save("logins", tickets(40, 600, ("login",)))}))
    found = evalcore.predictions("s", workspace=workspace.root).groupby("recipe")
    old, new = found.get_group("old"), found.get_group("new")
    assert "login" not in set(old["prediction"])
    assert accuracy_score(old["label"], old["prediction"]) == pytest.approx(2 / 3, abs=0.03)
    assert accuracy_score(new["label"], new["prediction"]) > 0.95


def test_a_misspelt_class_is_no_new_class(workspace, save):
    more = tickets(20, 600).replace({"label": {"bill": "bills"}})
    with pytest.raises(EvalcoreError, match="bills"):
        inline.plan(workspace, **study({"train": save("march", tickets(80))}, new={"extra_train": save("more", more)}))


def test_a_grown_file_is_compared_on_the_rows_that_both_studies_score(workspace, save):
    april = pd.concat([tickets(200), tickets(120, 200, tuple(WORDS))])
    inline.run(workspace, **study({"train": save("march", april[:200])}, "march"))
    inline.run(workspace, **study({"train": save("april", april)}, "april"))
    alone = [evalcore.predictions(name, workspace=workspace.root).set_index("id") for name in ("march", "april")]
    shared = alone[0].index.intersection(alone[1].index)
    together = evalcore.table(["march", "april"], workspace=workspace.root)
    expected = [100 * accuracy_score(one.loc[shared, "label"], one.loc[shared, "prediction"]) for one in alone]
    assert together.iloc[:, 0].tolist() == pytest.approx(expected)
    assert f"the {len(shared)} " in exported(workspace, ["march", "april"], "md")
    both = evalcore.predictions(["march", "april"], workspace=workspace.root)
    assert both.groupby("recipe")["id"].agg(set).tolist() == [set(shared)] * 2


DAYS = pd.date_range("2026-01-20", periods=50)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%b %d, %Y", "%Y%m%d", "%s"])
def test_a_split_by_time_scores_the_latest_rows_however_the_dates_are_written(workspace, save, form):
    rows = tickets(100).assign(day=DAYS.repeat(2).strftime(form))
    data = {"train": save("dated", rows.sample(frac=1, random_state=0)), "time_column": "day"}
    split = select_rows(inline.plan(workspace, **study(data)).specs[0])
    assert set(split["validation"]["text"]) == set(rows["text"][80:])
    assert set(split["train"]["text"]) == set(rows["text"][:80])


def test_the_dates_are_never_guessed_to_be_the_text(workspace, save):
    rows = tickets(100).assign(day=DAYS.repeat(2).strftime("%b %d, %Y"))[["label", "day"]]
    with pytest.raises(EvalcoreError, match="cannot tell which column is the text"):
        inline.plan(workspace, **study({"train": save("dated", rows), "time_column": "day"}))


def test_dates_that_can_be_read_in_two_ways_are_asked_about(workspace, save):
    rows = tickets(40).assign(day=[f"0{1 + number % 4}/0{1 + number // 10}/2026" for number in range(40)])
    data = {"train": save("dated", rows), "time_column": "day", "scored_from": "2026-04-01"}
    with pytest.raises(EvalcoreError, match="which number"):
        inline.plan(workspace, **study(data))
    split = select_rows(inline.plan(workspace, **study(data | {"time_format": "%d/%m/%Y"})).specs[0])
    assert set(split["validation"]["text"]) == set(rows["text"][30:])


def test_the_forecast_for_twice_the_rows_holds_what_they_give(workspace):
    def curve(name, rows):
        recipe = {"name": "TF-IDF", "model": "tfidf", "max_train_rows": rows}
        inline.run(workspace, name=name, tasks=["sample_reviews"], recipes=[recipe])

    curve("short", [50, 100])
    assert evalcore.forecast("short", workspace=workspace.root)["low"].isna().all()
    curve("s", [50, 100, 200])
    curve("twice", 400)
    found = evalcore.forecast("s", workspace=workspace.root).iloc[0]
    assert found["low"] <= evalcore.table("twice", workspace=workspace.root).iloc[0, 0] <= found["high"]


def test_each_seed_takes_one_of_a_prompts_wordings(workspace):
    wordings = ["{text} It was", "Review: {text}\nVerdict:", "{text} In a word:"]

    def scores(name, template):
        recipe = {
            "name": "prompt",
            "model": "distilbert/distilgpt2",
            "prompt": {"template": template},
            "max_eval_rows": 10,
        }
        results = inline.run(workspace, name=name, tasks=["sample_reviews"], seeds=[4, 5, 6], recipes=[recipe])
        return {run.seed: results.probabilities(run.run, "validation") for run in results.runs}

    in_turn = scores("s", wordings)
    assert len({found.tobytes() for found in in_turn.values()}) == 3
    (alone,) = scores("second alone", wordings[1]).values()
    assert in_turn[5] == pytest.approx(alone, abs=1e-5)
    assert "the seeds take them in turn" in exported(workspace, ["s"], "methods")
    with pytest.raises(EvalcoreError, match="4 templates"):
        scores("too many", [*wordings, "{text}"])


@pytest.mark.parametrize("setting", ["train", "extra_train"])
def test_a_run_is_known_by_the_rows_of_its_file_and_not_by_its_name(workspace, save, setting):
    data = {"train": save("march", tickets(200))}
    ids = [
        {spec.id for spec in inline.plan(workspace, **study(data, new={setting: save(name, tickets(80, first))})).specs}
        for name, first in (("one", 600), ("copy", 600), ("other", 700))
    ]
    assert ids[0] == ids[1] != ids[2]
