"""What was read is what was meant, in the layouts of other tools."""

import csv
import io
import json
import zipfile

import pandas as pd
import pytest

from evalcore.data.kind_reader import reader_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.readers.tables import RawTable, numbered_places
from evalcore.errors import EvalcoreError
from tests.data.test_labels import TEXTS, imported, labelled, load
from tests.support import questions, tagged_sentences


def written(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize("alike", [["1.1", "1.10"], ["010", "10"], ["1000", "1e3"]])
@pytest.mark.parametrize("kind", ["classification", "multilabel"])
def test_two_spellings_of_a_number_are_asked_about_and_can_be_kept_apart(tmp_path, alike, kind):
    labels = [*alike, "7"]
    rows = labelled(labels if kind == "classification" else [[label] for label in labels])
    with pytest.raises(EvalcoreError, match=f"labels {alike[0]} and {alike[1]}, which may be.*keep_labels"):
        load(rows, kind=kind)
    loaded = load(rows, kind=kind, keep_labels=alike)
    assert sorted(loaded.task.spelt_labels) == sorted(labels)
    assert imported(tmp_path, loaded, {"prediction": labels * 10}) == loaded.whole["label"].tolist()
    with pytest.raises(EvalcoreError, match="could be one score, or different classes"):
        load(labelled(labels))


def test_lists_of_contexts_give_the_rows_of_a_plain_table(tmp_path):
    asked = list(questions(20, unanswerable=False))
    plain = load(pd.DataFrame([row[:3] for row in asked], columns=["question", "context", "answers"])).whole
    simple = [
        {
            "context": context,
            "qas": [{"id": str(n), "question": question, "answers": [{"text": answer, "answer_start": start}]}],
        }
        for n, (question, context, (answer,), (start,)) in enumerate(asked)
    ]
    (tmp_path / "simple.json").write_text(json.dumps(simple))
    mrqa = [
        {
            "context": context,
            "qas": [
                {
                    "qid": "a",
                    "question": question,
                    "detected_answers": [{"char_spans": [[start, start + len(answer) - 1]]}],
                }
            ],
        }
        for question, context, (answer,), (start,) in asked
    ]
    passages = [
        {"question": q, "context": context.split(" ", 3), "answer": answer} for q, context, (answer,), _ in asked
    ]
    files = [written(tmp_path / "mrqa.jsonl", [{"header": {}}, *mrqa]), written(tmp_path / "passages.jsonl", passages)]
    for path in (tmp_path / "simple.json", *files):
        pd.testing.assert_frame_equal(load(path).whole, plain)


OPTIONS = ["red", "green", "blue"]
CHOICES = {
    "MMLU": lambda right: dict(zip("ABC", OPTIONS, strict=True)) | {"answer": "ABC"[right]},
    "MedQA": lambda right: {
        "options": dict(zip("CBA", OPTIONS[::-1], strict=True)),
        "answer": OPTIONS[right],
        "answer_idx": "ABC"[right],
    },
    "ARC on the hub": lambda right: {
        "choices": {"text": OPTIONS, "label": list("123" if right else "ABC")},
        "answerKey": "A23"[right],
    },
    "Social IQa": lambda right: (
        dict(zip(("answerA", "answerB", "answerC"), OPTIONS, strict=True)) | {"label": "ABC"[right]}
    ),
    "MedMCQA": lambda right: dict(zip(("opa", "opb", "opc"), OPTIONS, strict=True)) | {"cop": right},
}


@pytest.mark.parametrize("layout", [*CHOICES, "ARC"])
def test_lettered_options_give_the_right_option(tmp_path, layout):
    listed = [{"label": letter, "text": text} for letter, text in zip("ABC", OPTIONS, strict=True)]
    records = [
        {"question": {"stem": text, "choices": listed}, "answerKey": "ABC"[row % 3]}
        if layout == "ARC"
        else {"question": text} | CHOICES[layout](row % 3)
        for row, text in enumerate(TEXTS)
    ]
    rows = load(written(tmp_path / "a.jsonl", records)).whole
    assert (rows["text"].tolist(), rows["options"][0], rows["label"].tolist()) == (TEXTS, OPTIONS, [0, 1, 2] * 10)


SENTENCES = [[("I", "PRON"), ("do", "AUX"), ("n't", "PART"), (f"owe{n}", "VERB"), ("#", "SYM")] for n in range(12)]


def conllu(number, sentence):
    rows = [f"{n}\t{word}\t_\t{tag}\t_\t_\t0\tdep\t_\t_" for n, (word, tag) in enumerate(sentence, start=1)]
    rows[1:1] = ["2-3\tdon't" + "\t_" * 8]
    return "\n".join([f"# sent_id = {number}", *rows, "5.1\tgone" + "\t_" * 8, "", ""])


@pytest.mark.parametrize("name", ["a.conllu", "a.txt", "two.tsv", "a.jsonl", "words.csv"])
def test_a_class_for_every_word_is_scored_by_word_accuracy(tmp_path, name):
    words, tags = ([[pair[side] for pair in sentence] for sentence in SENTENCES] for side in (0, 1))
    table = pd.DataFrame({"sentence_id": range(12), "word": words, "pos": tags})
    contents = {
        "two.tsv": "".join("".join(f"{word}\t{tag}\n" for word, tag in sentence) + "\n" for sentence in SENTENCES),
        "a.jsonl": pd.DataFrame({"tokens": words, "upos": tags}).to_json(orient="records", lines=True),
        "words.csv": table.explode(["word", "pos"]).to_csv(index=False),
    }
    (tmp_path / name).write_text(contents.get(name) or "".join(map(conllu, range(12), SENTENCES)))
    loaded = load(tmp_path / name)
    assert (loaded.whole["words"].tolist(), loaded.whole["label"].tolist()) == (words, tags)
    predictions = loaded.whole.assign(prediction=[["PRON", "AUX", "AUX", "VERB", "VERB"]] * 12)
    assert scorer_of(loaded.task).score(predictions) == {"accuracy": pytest.approx(60)}


def zipped(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


def test_doccanos_download_is_read_with_a_file_for_each_annotator(tmp_path):
    def export(labels):
        rows = zip(TEXTS, labels, strict=True)
        return "".join(
            json.dumps({"id": n, "text": text, "label": label, "Comments": []}) + "\n"
            for n, (text, label) in enumerate(rows)
        )

    labels = [["a"], ["b"]] * 15
    whole = load(zipped(tmp_path / "one.zip", {"all.jsonl": export(labels), "__MACOSX/._all.jsonl": "x"}))
    halves = {"admin.jsonl": export(labels[:20] + [[]] * 10), "second.jsonl": export([[]] * 10 + labels[10:])}
    assert whole.whole["label"].tolist() == [0, 1] * 15
    pd.testing.assert_frame_equal(load(zipped(tmp_path / "two.zip", halves)).whole, whole.whole)
    with pytest.raises(EvalcoreError, match="annotators disagree"):
        load(zipped(tmp_path / "odd.zip", halves | {"third.jsonl": export([["a"]] * 30)}))
    with pytest.raises(EvalcoreError, match=r"several files \(train.jsonl, test.jsonl\)"):
        load(zipped(tmp_path / "splits.zip", dict.fromkeys(["train.jsonl", "test.jsonl"], export(labels))))


def test_doccanos_fasttext_has_quoted_lines_and_comments(tmp_path):
    texts = [f'Well, "{text}"\nA second line' if row % 2 else text for row, text in enumerate(TEXTS)]
    rows = [
        " Nobody labelled this. ",
        *(f"__label__{'ab'[row % 2]} {text} __comment__not sure" for row, text in enumerate(texts)),
    ]
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([row] for row in rows)
    loaded = load(zipped(tmp_path / "a.zip", {"all.txt": buffer.getvalue()}))
    assert (loaded.whole["text"].tolist(), loaded.whole["label"].tolist()) == (texts, [0, 1] * 15)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"Ada is in (Lima)," wrote Mr. Bo.', '" Ada is in ( Lima ) , " wrote Mr. Bo .'),
        ("«Oslo»—[Rome]/'Bern'; 3,000 km", "« Oslo » — [ Rome ] / ' Bern ' ; 3,000 km"),
        ("@cy 's #trip to the U.S. :) http://a.b/c .", "@cy 's #trip to the U.S. :) http://a.b/c ."),
    ],
)
def test_a_raw_sentence_is_split_at_its_punctuation_and_a_split_one_stays(text, words):
    loaded = load(pd.DataFrame(tagged_sentences(12), columns=["words", "tags"]))
    table = RawTable("new", {"words": [text]}, numbered_places("line", 1))
    assert reader_of(loaded.task).read_inputs(table, loaded.columns)["text"][0] == words
