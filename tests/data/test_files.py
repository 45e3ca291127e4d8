import json

import pandas as pd
import pytest

from evalcore.data.catalogue import find_task
from evalcore.data.kind import kind_of
from evalcore.data.kind_reader import reader_of
from evalcore.data.sources import load_built_in_task
from evalcore.errors import EvalcoreError
from evalcore.kinds.span.files import read_squad

CLEAN = 'sentence\tlabel\n"an open quote\t1\ncafé\t0\nNA\t1\nnull\t0\n'


def read_sst2(tmp_path, content):
    (tmp_path / "train.tsv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return reader_of(find_task("sst2").task).read_file(tmp_path / "train.tsv", find_task("sst2").folder)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        *(
            (name, find_task(name).task.rows)
            for name in ("cola", "sst2", "sst5", "mrpc", "stsb", "rte", "wnli", "dream")
        ),
        ("qnli", {"train": 4000, "validation": 1463}),
        ("qqp", {"train": 19_999, "validation": 3497}),
        ("mnli", {"train": 1200, "validation": 400, "mismatched": 400}),
        ("squad", {"train": 11_877, "validation": 10_570}),
        ("squad_v2", {"train": 3708, "validation": 2370}),
    ],
)
def test_every_row_of_the_real_data_is_read(data_dir, tmp_path, name, rows):
    assert load_built_in_task(name, data_dir, tmp_path).rows == rows


def test_label_ids_follow_the_hub(data_dir, tmp_path):
    for name, file, first in (("rte", "RTE/dev.tsv", "entailment"), ("mnli", "MNLI/dev_matched.tsv", "entailment")):
        written = [line.split("\t")[-1] for line in (data_dir / file).read_text().split("\n")[1:] if line]
        labels = load_built_in_task(name, data_dir, tmp_path).read("validation")["label"]
        assert [label == 0 for label in labels] == [text == first for text in written]


def test_quotes_and_missing_value_words_are_text(tmp_path):
    assert read_sst2(tmp_path, CLEAN).to_dict("list") == {
        "text": ['"an open quote', "café", "NA", "null"],
        "label": [1, 0, 1, 0],
    }


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        "My data\n" + CLEAN,
        CLEAN.replace("\t1", "\tPositive ").replace("\t0", "\t0.0"),
        CLEAN.replace('"an open quote', '"""an open quote"'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    pd.testing.assert_frame_equal(read_sst2(tmp_path, saved), read_sst2(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "no label\n", "line 6: 1 tab-separated fields where 2 are expected"),
        (CLEAN + "text\t-1\n", "line 6: the label '-1' is not one of negative"),
        ("sentence,label\na,1\n", "must start with a tab-separated header"),
        ("sentence\tlabel\n", "has no rows"),
        (b"PK\x03\x04\x00" + b"x" * 40, "is not a text file"),
    ],
)
def test_a_row_that_cannot_be_read_is_named_and_never_dropped(tmp_path, content, message):
    with pytest.raises(EvalcoreError, match=message):
        read_sst2(tmp_path, content)


def test_a_misplaced_answer_is_refused(tmp_path):
    question = {"question": "Who?", "answers": [{"text": "Ada", "answer_start": 1}]}
    (tmp_path / "q.json").write_text(json.dumps({"data": [{"paragraphs": [{"context": "Ada.", "qas": [question]}]}]}))
    with pytest.raises(EvalcoreError, match=r"question 1 .* is not at character 1"):
        read_squad(tmp_path / "q.json", find_task("squad").task)


def test_a_trained_head_is_matched_by_name_or_refused():
    mnli = find_task("mnli").task
    assert kind_of(mnli).head_order(["CONTRADICTION", "NEUTRAL", "ENTAILMENT"], None) == [2, 1, 0]
    with pytest.raises(EvalcoreError, match="do not say which is which"):
        kind_of(mnli).head_order(["LABEL_0", "LABEL_1", "LABEL_2"], None)
    named = {"LABEL_0": "neutral", "LABEL_1": "contradiction", "LABEL_2": "entailment"}
    assert kind_of(mnli).head_order(list(named), named) == [2, 0, 1]
