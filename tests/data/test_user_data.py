import csv
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evalcore.config.study_file import load_study
from evalcore.data.kind_display import display_of
from evalcore.data.sources import load_built_in_task
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.load import load_user_data
from evalcore.errors import EvalcoreError
from tests.support import caveat

ROWS = pd.DataFrame(
    {
        "text": ['Great café, "really"', "NA", "null", "Too loud; no", "007"],
        "label": ["positive", "negative"] * 2 + ["positive"],
    }
)
CSV = ROWS.to_csv(index=False)


def read(tmp_path, content, name="a.csv", **fields):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_user_data("mine", DatasetConfig(train=str(tmp_path / name), **fields))


def rows(loaded):
    return display_of(loaded.task).readable(loaded.whole).to_dict("list")


@pytest.mark.parametrize(
    "content",
    [
        CSV.encode("utf-8-sig"),
        CSV.encode("utf-16"),
        CSV.encode("cp1252"),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        ROWS.to_csv(index=False, sep=";"),
        "sep=|\n" + ROWS.to_csv(index=False, sep="|"),
        ROWS.to_csv(index=False, sep="\t"),
        ROWS.to_csv(index=False, sep="\t", quoting=csv.QUOTE_ALL),
        ROWS.to_csv(index=False, sep="\t", quoting=csv.QUOTE_NONE, quotechar=None),
        ROWS.to_csv(),
        "Reviews of May\n\n" + CSV,
        "Reviews, May\n" + CSV,
        "Reviews,\n,\n" + CSV.replace("\n", "\n,\n\n"),
        CSV.replace("positive", "Positive ", 1)
        .replace("negative", "NEGATIVE.", 1)
        .replace("text,label", " Text , LABEL"),
        ROWS.to_json(orient="records"),
        ROWS.to_json(orient="records", lines=True),
        ROWS.to_json(),
        json.dumps({"data": ROWS.to_dict("records")}),
        ROWS.to_parquet(),
    ],
    ids=lambda content: str(content)[:24],
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, content):
    assert rows(read(tmp_path, content)) == ROWS.to_dict("list")


def test_a_workbook_with_a_title_and_a_sheet_of_notes(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported in May"])
    page = book.create_sheet("data")
    for values in (["Reviews"], [], ["text", "label"], ["NA", 1], [], [2024, 1.0], ["ok", "0"]):
        page.append(values)
    book.save(tmp_path / "b.xlsx")
    assert rows(read(tmp_path, (tmp_path / "b.xlsx").read_bytes(), "a.xlsx")) == {
        "text": ["NA", "2024", "ok"],
        "label": ["1", "1", "0"],
    }


def test_stray_quotes_in_a_tsv_swallow_no_row(tmp_path):
    texts = ['"It opens', "between", 'it closes"', '"Whole"']
    content = "text\tlabel\n" + "".join(f"{text}\t{index % 2}\n" for index, text in enumerate(texts))
    assert rows(read(tmp_path, content))["text"] == texts


def test_numbers_are_classes_in_their_order_or_scores(tmp_path):
    classes = read(tmp_path, "text,label\na,1\nb,1.0\nc,10\nd,2\ne,-1\n", keep_labels=["-1"])
    assert display_of(classes.task).label_counts(classes.whole) == {"-1": 1, "1": 2, "2": 1, "10": 1}
    assert "line 4: no other row has the label '10'" in classes.warnings[0]
    scores = read(tmp_path, "sentence1;sentence2;score\na;b;3,800\nc;d;0,25\ne;f;5\n")
    assert (scores.task.kind, rows(scores)) == (
        "regression",
        {"text": list("ace"), "text2": list("bdf"), "label": [3.8, 0.25, 5]},
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na,x\nb, c,y\nd,x\n", "line 3: 3 fields where the header has 2"),
        ('text,label\na,x\n"b,y\nd,x\n', "line 3: a quoted field is not closed"),
        ('text\tlabel\n"a\tx\nb\nc"\ty\nd\tx\n', "line 3: 1 fields"),
        ("text,label\na,x\nb,\nc,y\n", "line 3: 'label' is empty"),
        ("text,label\na,x\n ,y\n", "line 3: 'text' is empty"),
        ("text,label\na,0\nb,NA\nc,1\n", "line 3: the label 'na' may mark rows as unlabelled"),
        ("text,score\na,0.5\nb,high\nc,1.5\n", "line 3: the score 'high' is not a number"),
        ("text;score\na;1,250\nb;2,500\n", "line 2: the comma in '1,250' could mark decimals or thousands"),
        ("text,label\na,x\ntext,label\nb,y\n", "line 3: the header is there a second time"),
        ("good,1\nbad,0\nfine,1\n", "seems to have no header"),
        ("text,label,label\na,x,y\n", "2 columns named 'label'"),
        ("text,first,second\na,x,u\nb,y,v\nc,x,u\nd,y,v\n", "cannot tell which column is the label"),
        ("claim,evidence,label\na b c,d e f,x\ng h i,j k l,y\n", "the columns claim, evidence all hold text"),
        ("id,label\n1,x\n2,y\n", "cannot tell which column is the text"),
        ("text,label\na,x\nb,x\n", "has 1 different values"),
        ('{"text": "a", "label": 1}\n{"text": "b"}\n', "line 2: 'label' is empty"),
        ('{"text": "a", "label": 1}\n{"text": \n', "line 3: not JSON"),
        ("question,context,answer\nWho?,Ada came.,Bo\n", "line 2: the answer 'Bo' is not in its context"),
        ("context,option1,option2,label\na,b,c,1\nd,e,f,1\n", "could hold numbers from 0 or numbers from 1"),
        ("", "has no rows"),
    ],
)
def test_an_ambiguous_value_is_reported_with_its_row(tmp_path, content, message):
    with pytest.raises(EvalcoreError, match=message):
        read(tmp_path, content)


def test_guesses_can_be_overruled(tmp_path):
    loaded = read(
        tmp_path, "good,x,1\nbad,y,0\n", header=False, kind="regression", text="2", label="3", metric="pearson"
    )
    assert (rows(loaded), loaded.task.metrics[0]) == ({"text": ["x", "y"], "label": [1, 0]}, "pearson")


@pytest.mark.parametrize("labels", [["B", "a"], [1, 0], [2, 1], ["yes", "no"]])
def test_a_choice_label_may_be_a_letter_a_number_or_the_option(tmp_path, labels):
    table = pd.DataFrame({"question": ["Is it?", "Or?"], "choices": [["no", "yes"]] * 2, "answer": labels})
    assert read(tmp_path, table.to_csv(index=False)).whole["label"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("task", "file", "kind"),
    [
        ("stsb", "STS-B/train.tsv", "regression"),
        ("mrpc", "MRPC/train.tsv", "classification"),
        ("qnli", "QNLI/train.tsv", "classification"),
        ("dream", "DREAM/train.jsonl", "choice"),
        ("squad_v2", "SQuAD/train-v2.0.json", "span"),
    ],
)
def test_real_files_are_guessed_right_and_read_as_the_catalogue_reads_them(data_dir, tmp_path, task, file, kind):
    loaded, known = (
        load_user_data("mine", DatasetConfig(train=str(data_dir / file))),
        load_built_in_task(task, data_dir, tmp_path).read("train"),
    )
    assert (loaded.task.kind, loaded.whole["label"].tolist()) == (kind, known["label"].tolist())
    assert loaded.whole["text2"].str.strip().tolist() == known["text2"].str.strip().tolist()
    if kind in ("span", "choice"):
        context = "text2" if kind == "span" else "text"
        assert not set(loaded.splits["train"][context]) & set(loaded.splits["validation"][context])


def test_the_split_is_seeded_stratified_and_loses_nothing(tmp_path):
    content = pd.DataFrame(
        {"text": [f"row {n}" for n in range(500)], "label": np.repeat(list("abc"), [400, 80, 20])}
    ).to_csv()
    one, again, other = (read(tmp_path, content, split_seed=seed) for seed in (0, 0, 1))
    assert display_of(one.task).label_counts(one.splits["validation"]) == {"a": 80, "b": 16, "c": 4}
    assert sorted(pd.concat(one.splits.values())["text"]) == sorted(one.whole["text"])
    assert one.splits["validation"].equals(again.splits["validation"])
    assert not one.splits["validation"].equals(other.splits["validation"])


def test_a_study_file_finds_its_data_and_reports_rows_in_both_splits(tmp_path):
    (tmp_path / "train.csv").write_text(CSV, encoding="utf-8")
    (tmp_path / "dev.csv").write_text("text,label\nNew,positive\ntoo  LOUD; no,negative\n")
    (tmp_path / "s.yaml").write_text("name: s\nrecipes: [m]\ndata:\n  mine: {train: train.csv, validation: dev.csv}")
    study = load_study(tmp_path / "s.yaml")
    loaded = load_user_data("mine", study.data["mine"])
    assert (study.tasks, caveat(loaded.task)) == (
        ("mine",),
        "1 training row of mine is left out, because it copies a scored row.",
    )
    assert any(remark.endswith("It copies dev.csv, line 3.") for remark in loaded.remarks)
    (tmp_path / "dev.csv").write_text("text,label\nNew,positiv\n")
    with pytest.raises(
        EvalcoreError, match=r"line 2: the label 'positiv' is in no training row\. Did you mean 'positive'"
    ):
        load_user_data("mine", study.data["mine"])


PROPERTY = settings(
    derandomize=True, deadline=None, max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@PROPERTY
@given(
    st.lists(st.text("ab ,;\t|\"'\né", min_size=1).map(str.strip).filter(bool), min_size=4, max_size=8),
    st.sampled_from(",;"),
)
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path, texts, delimiter):
    table = pd.DataFrame({"text": texts, "label": np.resize(["x", "y"], len(texts))})
    assert rows(read(tmp_path, table.to_csv(index=False, sep=delimiter))) == table.to_dict("list")


@PROPERTY
@given(
    st.sampled_from([CSV, ROWS.to_json(orient="records"), ROWS.to_csv(sep="\t")]),
    st.integers(0, 200),
    st.binary(max_size=4),
)
def test_a_damaged_file_gives_rows_or_an_error_and_never_a_crash(tmp_path, content, place, junk):
    try:
        assert len(read(tmp_path, content.encode()[:place] + junk + content.encode()[place + 1 :]).whole) >= 2
    except EvalcoreError as error:
        assert "a.csv" in str(error)
