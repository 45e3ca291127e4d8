"""Nothing in a file is left out or reinterpreted without a word."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.load import load_user_data
from evalcore.errors import EvalcoreError
from evalcore.pretraining.corpus import paragraphs
from evalcore.runs.scoring import split_results
from tests.support import caveat, predictions_in, questions

TEXTS = [f"This is sentence number {index} of the file." for index in range(30)]
OTHERS = [f"And here is another one, with the number {index}." for index in range(30)]
LABELS = ["yes", "no"] * 15
LEGACY = {
    "cp1250": "Příliš žluťoučký kůň úpěl ďábelské ódy, ale nikdo ho v té době neslyšel",
    "cp1251": "Вчера вечером мы долго гуляли по набережной и говорили о книгах",
    "cp1252": "Le café était déjà fermé, mais la crème brûlée d’à côté coûtait 5 €",
    "cp1253": "Χθες το βράδυ περπατήσαμε για ώρα δίπλα στη θάλασσα και μιλήσαμε για βιβλία",
    "cp1254": "Dün akşam deniz kıyısında uzun süre yürüdük ve çocukluğumuzdan söz ettik",
    "gbk": "昨天晚上我们在河边散步了很久，还聊了最近读过的几本书",
    "shift_jis": "昨日の夜は川沿いを長い間散歩して、本の話をしました",
    "cp949": "어제 저녁에 우리는 강가를 오래 걸으며 책 이야기를 했습니다",
    "big5": "昨天晚上我們在河邊散步了很久，還聊了最近讀過的幾本書",
}


def load(tmp_path, columns, saved_as="utf-8", name="a.csv", **fields):
    if name.endswith(".csv"):
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False, encoding=saved_as)
    else:
        pd.DataFrame(columns).to_json(tmp_path / name, orient="records", lines=True)
    return load_user_data("mine", DatasetConfig(train=str(tmp_path / name), **fields))


def squad(tmp_path, changed):
    parts = []
    for index, (question, context, (answer,), (start,)) in enumerate(questions(12, unanswerable=False)):
        asked = {"id": f"q{index}", "question": question, "answers": [{"text": answer, "answer_start": start}]}
        parts.append({"context": context, "qas": [asked | changed(index, answer, start)]})
    (tmp_path / "a.json").write_text(json.dumps({"data": [{"paragraphs": parts}]}))
    return load_user_data("mine", DatasetConfig(train=str(tmp_path / "a.json")))


@pytest.mark.parametrize("english", [0, 300])
@pytest.mark.parametrize("encoding", LEGACY)
def test_a_code_page_of_excel_is_read_right_as_data_and_as_a_corpus(tmp_path, encoding, english):
    texts = TEXTS * (english // 30) + [f"{LEGACY[encoding]} {index}" for index in range(2 if english else 30)]
    loaded = load(tmp_path, {"text": texts, "label": np.resize(["yes", "no"], len(texts))}, encoding)
    assert loaded.whole["text"].tolist() == texts
    assert f"is read as {loaded.encoding}, with words such as" in loaded.remarks[0]
    assert LEGACY[encoding] in "".join(paragraphs(tmp_path / "a.csv"))


@pytest.mark.parametrize("encoding", LEGACY)
def test_one_damaged_byte_of_utf8_is_refused_by_its_line(tmp_path, encoding):
    lines = [b"text,label\n", *(f"{LEGACY[encoding]} {index},{index % 2}\n".encode() for index in range(30))]
    place = next(place for place, byte in enumerate(lines[20]) if byte > 127)
    lines[20] = lines[20][:place] + lines[20][place + 1 :]
    (tmp_path / "a.csv").write_bytes(b"".join(lines))
    with pytest.raises(EvalcoreError, match="line 21: this is not valid utf-8"):
        load_user_data("mine", DatasetConfig(train=str(tmp_path / "a.csv")))
    with pytest.raises(EvalcoreError, match="line 21: this is not valid utf-8"):
        list(paragraphs(tmp_path / "a.csv"))


def test_a_named_encoding_is_used_or_refused(tmp_path):
    columns = {"text": [f"今天天气很好 {index}" for index in range(30)], "label": LABELS}
    loaded = load(tmp_path, columns, "gbk", encoding="gbk")
    assert (loaded.whole["text"].tolist(), loaded.warnings) == (columns["text"], [])
    with pytest.raises(EvalcoreError, match="line 2: this is not valid utf-8"):
        load(tmp_path, columns, "gbk", encoding="utf-8")
    with pytest.raises(ValueError, match="there is no encoding 'klingon'"):
        load(tmp_path, columns, encoding="klingon")


def test_a_second_text_is_used_or_named(tmp_path):
    assert load(tmp_path, {"text": TEXTS, "text_pair": OTHERS, "label": LABELS}).whole["text2"].tolist() == OTHERS
    columns = {"text": TEXTS, "remark": OTHERS, "label": LABELS}
    assert "the text in remark is not used" in load(tmp_path, columns).warnings[0]
    told = load(tmp_path, columns, text2="none")
    assert (told.warnings, "Columns that are not used: remark." in told.remarks) == ([], True)


def test_a_premise_is_the_context_of_a_choice(tmp_path):
    columns = {"premise": TEXTS, "question": ["cause", "effect"] * 15, "choice1": OTHERS, "choice2": OTHERS[::-1]}
    rows = load(tmp_path, columns | {"label": [0, 1, 1] * 10}, name="a.jsonl").whole
    assert (rows["text"].tolist(), rows["text2"].tolist()) == (TEXTS, columns["question"])


def test_true_or_false_about_a_passage_is_a_classification_of_the_pair(tmp_path):
    loaded = load(tmp_path, {"question": TEXTS, "passage": OTHERS, "answer": [True, False] * 15}, name="a.jsonl")
    assert (loaded.task.kind, loaded.task.labels) == ("classification", ("false", "true"))
    assert {*loaded.whole.loc[0, ["text", "text2"]]} == {TEXTS[0], OTHERS[0]}


def test_minus_one_is_a_class_in_sentiment_and_else_a_missing_label(tmp_path):
    assert load(tmp_path, {"text": TEXTS, "label": [-1, 0, 1] * 10}).warnings == []
    columns = {"text": TEXTS, "label": [-1, -1, 0] + [0, 1, 2] * 9}
    with pytest.raises(EvalcoreError, match=r"line 2: the label '-1' may mark rows as unlabelled.*skip_labels"):
        load(tmp_path, columns)
    assert load(tmp_path, columns, keep_labels=[-1]).task.labels == ("-1", "0", "1", "2")
    skipped = load(tmp_path, columns, skip_labels=[-1])
    assert (skipped.task.labels, len(skipped.whole)) == (("0", "1", "2"), 28)
    assert caveat(skipped.task) == "2 rows labelled -1 are left out of the train file of mine."


@pytest.mark.parametrize("answers", [{}, {"answers": []}, {"answers": [{"text": "", "answer_start": -1}]}])
def test_an_impossible_question_has_no_answer(tmp_path, answers):
    loaded = squad(tmp_path, lambda index, *_: {"is_impossible": True} | answers if index < 3 else {})
    assert loaded.task.unanswerable
    assert loaded.whole["answers"].map(len).tolist() == [0] * 3 + [1] * 9


def test_an_answer_beside_its_offset_is_found_with_a_warning(tmp_path):
    exact = squad(tmp_path, lambda *_: {})
    off = squad(
        tmp_path, lambda index, text, start: {"answers": [{"text": text, "answer_start": start + (index == 4)}]}
    )
    assert off.whole.equals(exact.whole)
    assert exact.warnings == [] and "q4" in off.warnings[0]


def test_chinese_answers_are_scored_by_characters(tmp_path):
    contexts = [f"第{index}章：他最喜欢的书是《红楼梦》，住在北京市海淀区。" for index in range(4)]
    columns = {"question": ["他喜欢什么？"] * 4, "context": contexts, "answer": ["《红楼梦》", "北京市海淀区"] * 2}
    loaded = load(tmp_path, columns)
    pd.DataFrame({"prediction": ["红楼梦", "北京市"] * 2}).to_csv(tmp_path / "p.csv", index=False)
    predictions = predictions_in(tmp_path / "p.csv", loaded.task, loaded.whole)
    metrics = split_results(loaded.task, "validation", predictions, "", "")["validation"].metrics
    assert (metrics["em"], metrics["f1"]) == pytest.approx((50, 100 * (1 + 2 / 3) / 2))


def test_a_row_stays_on_its_side_of_a_hashed_split_when_rows_are_added_or_shuffled(tmp_path):
    rows = pd.DataFrame({"text": [f"Row {index}" for index in range(1200)], "label": np.arange(1200) % 3})

    def held(frame, **fields):
        return set(load(tmp_path, frame, split_by="hash", **fields).splits["validation"]["text"])

    before, after = held(rows[:900]), held(rows.sample(frac=1, random_state=0))
    assert after & set(rows["text"][:900]) == before
    assert len(after) == pytest.approx(240, abs=40)
    assert after != held(rows, split_seed=1)


def test_a_file_that_would_expand_past_a_limit_is_refused_before_it_does(tmp_path):
    texts = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["word " * 20_000])
    parquet.write_table(pa.table({"text": texts, "label": np.arange(100_000) % 2}), tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({f"key {index}": 1}) for index in range(10_000)))
    for name in ("a.parquet", "a.jsonl"):
        with pytest.raises(EvalcoreError, match="limit"):
            load_user_data("mine", DatasetConfig(train=str(tmp_path / name)))


def test_a_formatted_cell_far_below_the_rows_changes_nothing(tmp_path):
    book = openpyxl.Workbook()
    for row in [("text", "label"), *zip(TEXTS, LABELS, strict=True)]:
        book.active.append(row)
    book.active.cell(2**20, 5).number_format = "0.00"
    book.save(tmp_path / "a.xlsx")
    assert load_user_data("mine", DatasetConfig(train=str(tmp_path / "a.xlsx"))).whole["text"].tolist() == TEXTS
