"""Where a gap lies."""

import io
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from typer.testing import CliRunner

import evalcore
from evalcore.analysis.explanation import explain, slice_gap
from evalcore.analysis.slice_statistic import RowScores
from evalcore.analysis.slices import Slices
from evalcore.analysis.text_features import TextFeatures
from evalcore.cli import app
from evalcore.data.catalogue import find_task
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.readers.dates import UnclearDatesError, parse_dates
from tests.imported import study_with_a_loss
from tests.support import HOSTILE


def slices_of(texts, **columns):
    rows = pd.DataFrame({"text": texts})
    classes = pd.Series(["a", "b"] * (len(rows) // 2))
    return Slices(pd.DataFrame(columns, rows.index).astype(str), classes, TextFeatures(rows, rows[:2]))


def draw(random, chances, seeds=5):
    return 100.0 * (random.random((seeds, len(chances))) < chances)


def test_a_slice_of_two_unseeded_recipes_has_the_paired_t_interval():
    random = np.random.default_rng(0)
    recipe, baseline = (draw(random, np.full(300, chance), 1) for chance in (0.6, 0.8))
    found = slice_gap(RowScores(recipe, baseline), "all", np.ones(300, bool), 0.05)
    assert found.interval == pytest.approx(tuple(stats.ttest_rel(recipe[0], baseline[0]).confidence_interval()))


@pytest.mark.parametrize("luck", ["rows", "seeds prefer a class", "groups"])
def test_luck_gets_no_explanation(luck):
    random = np.random.default_rng(0)
    groups = np.arange(1200) // 40
    candidates = slices_of(["text"] * 1200, shop=groups % 6, size=random.random(1200)).candidates

    def scores():
        preferences = random.normal(0, 0.08, (5, 1)) * np.tile([1, -1], 600) * (luck == "seeds prefer a class")
        of_groups = random.normal(0, 0.1, 30)[groups] * (luck == "groups")
        return 100.0 * (random.random((5, 1200)) < 0.7 + preferences + of_groups)

    studies = [RowScores(scores() * 0.9, scores(), groups if luck == "groups" else None) for _ in range(60)]
    assert sum(bool(explain(study, candidates, 0.05).slices) for study in studies) <= 4


def test_slices_are_found_in_words_pairs_ranges_and_periods_and_never_overlap():
    random = np.random.default_rng(1)
    count = 6000
    has_word = random.random(count) < 0.1
    price = random.integers(1000, size=count)
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(240, size=count), "D")
    plan = random.choice(["free", "paid", "trial"], count)
    texts = np.where(has_word, "Simply DREADFUL, today", "simply fine today")
    texts[random.random(count) < 0.3] = "it isn't that"
    has_word = np.char.find(texts, "DREADFUL") >= 0
    slices = slices_of(texts, price=price, day=days.strftime("%d/%m/%Y"), plan=plan)
    planted = {
        'texts with "dreadful"': has_word,
        "day = 2026-03": days.month == 3,
        "plan = paid and texts with a negation": (plan == "paid") & (texts == "it isn't that"),
        f"price ≥ {np.sort(price[price > np.quantile(price, 0.8, method='lower')])[0]}": None,
    }
    for name, has_row in planted.items():
        has_row = price >= int(name.split()[-1]) if has_row is None else has_row
        scores = RowScores(draw(random, 0.85 - 0.25 * has_row), draw(random, np.full(count, 0.85)))
        found = explain(scores, slices.candidates, 0.05)
        assert set(found.slices[0].rows) == set(np.flatnonzero(has_row)) == set(np.flatnonzero(slices.named(name)))
        assert sorted(np.concatenate([one.rows for one in (*found.slices, found.rest)])) == list(range(count))
    assert slices.named("day >= 2026-08-15 and price<10").sum() == ((days >= "2026-08-15") & (price < 10)).sum()


@pytest.mark.parametrize("metric", ["pearson", "spearman"])
def test_the_mean_of_the_rows_scores_is_the_correlation(metric):
    random = np.random.default_rng(0)
    gold = random.integers(5, size=200).astype(float)
    run = {"label": gold, "prediction": gold + random.normal(size=200)}
    _, scores = scorer_of(find_task("stsb").task).row_scores(metric, [run])
    assert scores.mean() == pytest.approx(100 * getattr(stats, f"{metric}r")(gold, run["prediction"])[0])


def test_the_mean_of_the_rows_scores_is_the_samples_f1_of_several_labels():
    task = find_task("stsb").task.model_copy(update={"kind": "multilabel", "labels": ("a", "b", "c")})
    gold, predicted = np.random.default_rng(0).random((2, 100, 3)) < 0.4
    run = {
        name: pd.Series([list(np.array(task.labels)[row]) for row in rows])
        for name, rows in (("label", gold), ("prediction", predicted))
    }
    _, scores = scorer_of(task).row_scores("macro_f1", [run])
    assert scores.mean() == pytest.approx(100 * metrics.f1_score(gold, predicted, average="samples", zero_division=1))


@pytest.mark.parametrize(
    "written",
    [
        ["2026-03-04", "2026-03-25 00:00:00"],
        ["4/3/2026", "25/03/2026"],
        ["3/4/26", "3/25/26 12:00 AM"],
        ["04.03.2026", "25. 3. 2026"],
        ["March 4, 2026", "25 Mar 2026"],
        ["2026/3/4", "2026-03-25T01:00:00+01:00"],
        ["20260304", "Wed, 25 Mar 2026 00:00:00 GMT"],
    ],
)
def test_dates_are_read_as_people_write_them(written):
    assert parse_dates(pd.Series(written)).tolist() == [pd.Timestamp("2026-03-04"), pd.Timestamp("2026-03-25")]


def test_dates_that_could_be_read_two_ways_are_not_guessed():
    for written in (["3/4/2026", "5/6/2026"], ["13/4/2026", "4/13/2026"], ["26-03-04"]):
        with pytest.raises(UnclearDatesError):
            parse_dates(pd.Series(written))
    assert parse_dates(pd.Series(["May", "12", ""])).isna().all()


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_a_loss_on_one_channel_is_named_in_python_in_the_terminal_and_in_each_export(workspace, tmp_path):
    rows = study_with_a_loss(tmp_path, {HOSTILE: -0.3, "book": 0})
    found = evalcore.explain("s").set_index("slice")
    assert list(found.index) == [f"channel = {HOSTILE}", "the rest"]
    predictions = evalcore.predictions("s").query("channel == @HOSTILE").groupby("recipe")["right"].mean()
    gap = 100 * (predictions["new"] - predictions["old"])
    assert found["gap"].iloc[0] == pytest.approx(gap)
    assert found["verdict"].tolist() == ["worse", "not settled"]
    assert found["example 1"].iloc[0] in set(rows.query("channel == @HOSTILE")["text"])
    sentence = found["sentence"].iloc[0]
    assert sentence.startswith(f"All of the gap is in channel = {HOSTILE} ({gap:.1f}); none is seen in the rest")

    assert sentence in command("explain", "s").stdout
    for written in (command("explain", "s", "-f", "csv"), command("table", "s", "-f", "explanation")):
        assert pd.read_csv(io.StringIO(written.stdout))["gap"].tolist() == pytest.approx(found["gap"].tolist())
    assert "All of the gap" in command("table", "s", "--baseline", "old", "-f", "html").stdout
    assert evalcore.figure("s", "explanation").data[0].x[0] == pytest.approx(gap)
    assert command("explain", "s", "-o", tmp_path / "why.tex").exit_code == 0
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{why}\end{document}"
    )
    assert not subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True).returncode


def test_where_a_better_recipe_is_worse_is_named_and_can_stop_a_release(workspace, tmp_path):
    study_with_a_loss(tmp_path, {"mail": -0.2, "chat": 0.15, "web": 0.15, "app": 0.15})
    assert evalcore.table("s", baseline="old").at["new", "own"] > evalcore.table("s").at["old", "own"]
    assert evalcore.explain("s")["sentence"][0].startswith("new is worse in channel = mail (")
    gate = ("table", "s", "--baseline", "old", "--fail-if-worse")
    assert command(*gate).exit_code == command(*gate, "--slice", "channel = chat").exit_code == 0
    stopped = command(*gate, "--slice", "channel=chat", "--slice", "channel=mail")
    assert (stopped.exit_code, "in channel=mail" in stopped.stderr) == (1, True)
    assert "Did you mean 'channel = mail'" in str(command(*gate, "--slice", "channel = mial").exception)


def test_an_even_gap_is_said_to_be_even(workspace, tmp_path):
    study_with_a_loss(tmp_path, {"mail": -0.15, "chat": -0.15})
    assert evalcore.explain("s")["sentence"].tolist() == ["The gap is spread evenly, as far as 1,200 rows can show."]
