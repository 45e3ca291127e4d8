"""The exports of labelling tools, and the usual files of tagged words, give the rows that were labelled."""

import json
import re

import pandas as pd
import pytest

from evalcore.data.kind_display import display_of
from evalcore.data.kind_reader import reader_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.readers.tables import RawTable, numbered_places
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.load import load_user_data
from evalcore.errors import EvalcoreError
from tests.support import caveat, predictions_in

TEXTS = [f"Zoë 😀 saw New York, on day {day}." for day in range(12)]
CLASSES = [["Billing"], ["Shipping"], ["Account"]] * 4
SEVERAL = [["Billing"], ["Shipping"], ["Billing", "Shipping"]] * 4
SPANS = [(0, 3, "PER"), (10, 18, "LOC")]
WORDS = [["Zoë", "😀", "saw", "New", "York", ",", "on", "day", str(day), "."] for day in range(12)]
TAGS = ["B-PER", "O", "O", "B-LOC", "I-LOC", *"OOOOO"]


def load(tmp_path, content, name="a.jsonl", **fields):
    if isinstance(content, pd.DataFrame):
        content, name = content.to_csv(index=False), "a.csv"
    elif not isinstance(content, str):
        content = "\n".join(map(json.dumps, content)) if name.endswith("l") else json.dumps(content)
    (tmp_path / name).write_text(content, encoding="utf-8")
    return load_user_data("mine", DatasetConfig(train=str(tmp_path / name), **fields))


def task(index, *results, **annotation):
    return {"id": index, "data": {"text": TEXTS[index]}, "annotations": [{"result": list(results)} | annotation]}


def choices(labels):
    return {"from_name": "topic", "to_name": "text", "type": "choices", "value": {"choices": labels}}


def region(text, start, end, label):
    return {"start": start, "end": end, "text": text[start:end], "labels": [label]}


def flat(index, **fields):
    return {"text": TEXTS[index], "id": index, "annotator": 1, "annotation_id": index, "lead_time": 2.5} | fields


def exports_of_labels(labels):
    rows, names = list(enumerate(labels)), sorted({name for row in labels for name in row})
    cats = [{name: float(name in row) for name in names} for row in labels]
    minimal = [flat(i, topic={"choices": row} if row[1:] else row[0]) for i, row in rows]
    return {
        "doccano": [{"id": i, "text": TEXTS[i], "label": row, "Comments": []} for i, row in rows],
        "doccano CSV": pd.DataFrame({"id": range(12), "text": TEXTS, "label": map("#".join, labels)}),
        "fastText": "".join(f"{' '.join(f'__label__{name}' for name in row)} {TEXTS[i]}\n" for i, row in rows),
        "Label Studio": [task(i, choices(row)) | {"predictions": [{"result": [choices(["X"])]}]} for i, row in rows],
        "Label Studio JSON-MIN": minimal,
        "Label Studio CSV": pd.DataFrame(minimal).map(lambda v: json.dumps(v) if isinstance(v, dict) else v),
        "Prodigy choices": [
            {"text": TEXTS[i], "options": [{"id": name} for name in names], "accept": row, "answer": "accept"}
            for i, row in rows
        ],
        "Prodigy questions": [
            {"text": TEXTS[i], "label": name, "_input_hash": i, "answer": "accept" if name in row else "reject"}
            for i, row in rows
            for name in names
        ],
        "spaCy records": [{"text": text, "cats": row} for text, row in zip(TEXTS, cats, strict=True)],
        "spaCy pairs": [[text, {"cats": row}] for text, row in zip(TEXTS, cats, strict=True)],
    }


@pytest.mark.parametrize("tool", exports_of_labels(CLASSES))
@pytest.mark.parametrize(("labels", "kind"), [(CLASSES, "classification"), (SEVERAL, "multilabel")])
def test_labelling_tools_give_classes_and_several_labels(tmp_path, tool, labels, kind):
    loaded = load(tmp_path, exports_of_labels(labels)[tool], "a.txt" if tool == "fastText" else "a.jsonl")
    assert loaded.task.kind == kind
    assert display_of(loaded.task).readable(loaded.whole).to_dict("list") == {
        "text": TEXTS,
        "label": list(map(" | ".join, labels)),
    }


def keyed(*keys):
    return [dict(zip(keys, span, strict=True)) for span in SPANS]


REGIONS = [[region(text, *span) for span in SPANS] for text in TEXTS]
ENTITIES = {
    "doccano": [{"id": 1, "text": text, "label": SPANS, "Comments": []} for text in TEXTS],
    "doccano of old": [{"id": 1, "data": text, "label": SPANS} for text in TEXTS],
    "doccano with relations": [
        {"text": text, "entities": keyed("start_offset", "end_offset", "label"), "relations": []} for text in TEXTS
    ],
    "Label Studio": [
        task(i, *({"from_name": "ner", "type": "labels", "value": value} for value in row))
        for i, row in enumerate(REGIONS)
    ],
    "Label Studio JSON-MIN": [flat(i, ner=row) for i, row in enumerate(REGIONS)],
    "Label Studio CSV": pd.DataFrame([flat(i, label=json.dumps(row)) for i, row in enumerate(REGIONS)]),
    "Prodigy": [
        {"text": text, "spans": keyed("start", "end", "label"), "tokens": [{"text": "Zoë"}], "answer": "accept"}
        for text in TEXTS
    ],
    "spaCy pairs": [[text, {"entities": SPANS}] for text in TEXTS],
    "spaCy 2": [
        {"paragraphs": [{"sentences": [{"tokens": [{"orth": w, "ner": t} for w, t in zip(row, TAGS, strict=True)]}]}]}
        for row in WORDS
    ],
    "spaCy to_json": [
        {"text": text, "ents": keyed("start", "end", "label"), "tokens": [{"id": 0, "start": 0}]} for text in TEXTS
    ],
}


def is_tagged(loaded):
    rows = loaded.whole
    return (loaded.task.kind, rows["words"].tolist(), rows["label"].tolist()) == ("tagging", WORDS, [TAGS] * 12)


@pytest.mark.parametrize("tool", ENTITIES)
def test_labelling_tools_give_entities_by_character_offsets(tmp_path, tool):
    assert is_tagged(load(tmp_path, ENTITIES[tool]))


def test_a_docbin_that_spacy_wrote(tmp_path):
    import spacy

    docs = list(spacy.blank("en").pipe(TEXTS))
    for doc in docs:
        doc.ents = [doc.char_span(*span) for span in SPANS]
    spacy.tokens.DocBin(docs=docs).to_disk(tmp_path / "a.spacy")
    assert is_tagged(load_user_data("mine", DatasetConfig(train=str(tmp_path / "a.spacy"))))


def test_new_texts_and_imported_entities_are_cut_into_the_same_words(tmp_path):
    loaded = load(tmp_path, ENTITIES["doccano"])
    table = RawTable("new", {"text": [*TEXTS[:1], "北京 हिन्दी"]}, numbered_places("line", 2))
    words = reader_of(loaded.task).read_inputs(table, loaded.columns)["words"]
    assert words.tolist() == [WORDS[0], ["北", "京", "हिन्दी"]]
    assert predictions_in(tmp_path / "a.jsonl", loaded.task, loaded.whole)["prediction"].tolist() == [TAGS] * 12


@pytest.mark.parametrize(
    ("span", "message"),
    [
        ([14, 18, "CITY"], "'New York' .LOC. and 'York' .CITY. overlap"),
        ([30, 99, "LOC"], "no word lies from 30 to 99"),
        ({"start": 5, "end": 8, "labels": ["X"], "text": "saw"}, "the entity 'saw' is not at its offsets"),
    ],
)
def test_an_entity_that_cannot_be_tagged_is_refused(tmp_path, span, message):
    with pytest.raises(EvalcoreError, match=f"line 1: .*{message}"):
        load(tmp_path, [{"text": text, "label": [*SPANS, span]} for text in TEXTS])


def test_a_nested_type_can_be_left_out(tmp_path):
    loaded = load(tmp_path, [{"text": t, "label": [*SPANS, [14, 18, "CITY"]]} for t in TEXTS], skip_labels=["CITY"])
    assert is_tagged(loaded) and caveat(loaded.task) == "Entities of the type CITY are left out."


def test_what_an_annotator_skipped_rejected_or_never_saw_is_no_label(tmp_path):
    tasks = [task(index, choices(row)) for index, row in enumerate(CLASSES)]
    tasks[:2] = [task(0, was_cancelled=True), task(1) | {"annotations": []}]
    loaded = load(tmp_path, tasks, "a.json")
    assert (len(loaded.whole), caveat(loaded.task)[:27]) == (10, "2 rows marked as unlabelled")
    answers = ["accept", "reject", "ignore"] * 4
    loaded = load(tmp_path, [{"text": t, "label": "DOCS", "answer": a} for t, a in zip(TEXTS, answers, strict=True)])
    assert display_of(loaded.task).label_counts(loaded.whole) == {"DOCS": 4, "not DOCS": 4}
    assert scorer_of(loaded.task).metric_title("f1") == "F1 of DOCS"


def test_annotators_who_agree_give_one_row_and_those_who_do_not_are_asked_about(tmp_path):
    rows = [flat(index, topic=row[0], annotator=who) for index, row in enumerate(CLASSES) for who in (1, 2)]
    assert load(tmp_path, rows).whole["text"].tolist() == TEXTS
    rows[1]["topic"] = "Account"
    with pytest.raises(EvalcoreError, match=r"line 1: its annotators disagree.*skip_labels: \[disputed\]"):
        load(tmp_path, rows)
    assert load(tmp_path, rows, skip_labels=["disputed"]).whole["text"].tolist() == TEXTS[1:]


def conll(line, tags=TAGS, before=""):
    nested = ["O"] * 4 + ["B-LOCpart"] + ["O"] * 5
    return "".join(
        before
        + "".join(
            line.format(n=n + 1, s=s, word=word, tag=tags[n], nested=nested[n], chunk="O" if n > 4 else "B-NP") + "\n"
            for n, word in enumerate(words)
        )
        + "\n"
        for s, words in enumerate(WORDS)
    )


@pytest.mark.parametrize(
    "content",
    [
        conll("{word} {tag}"),
        conll("{word} NN {chunk} {tag}"),
        conll("{word} -X- _ {tag}"),
        conll("{n}\t{word}\t{tag}"),
        conll("{s}-{n}\t{word}\t{tag}"),
        "doc_id,sent_id,word,entity\n" + conll('{s},0,"{word}",{tag}').replace("\n\n", "\n"),
        conll("{n}\t{word}\t{tag}\t{nested}", before="#\tsource\t[2020]\n"),
        conll("{n}\t{word}\t{tag}\t-\t-", before="# text = Zoë\n"),
        "word\ttag\n" + conll("{word}\t{tag}"),
        "word,tag\n" + conll('"{word}",{tag}'),
        "sentence_id,word,pos,tag\n" + conll('{s},"{word}",NN,{tag}').replace("\n\n", "\n"),
        "sentence_id\twords\tlabels\n" + conll("{s}\t{word}\t{tag}").replace("\n\n", "\n"),
        "Sentence #,Word,Tag\n" + re.sub(r'(?m)^\d+,(?!"Zoë)', ",", conll('{s},"{word}",{tag}').replace("\n\n", "\n")),
        conll("{word} {tag}", ["PER-B", "O", "O", "LOC-B", "LOC-I", *"OOOOO"]),
        conll("{word} {tag}", ["B_PER", "o", "o", "b-LOC", "M-LOC", *"OOOOO"]),
    ],
    ids=lambda content: content[:22],
)
def test_tagged_words_in_the_usual_layouts(tmp_path, content):
    assert is_tagged(load(tmp_path, content, "a.txt"))


@pytest.mark.parametrize(
    "tags",
    [["PER", "O", "O", "LOC", "LOC"], ["S-PER", "O", "O", "B-LOC", "E-LOC"], ["I-PER", "O", "O", "I-LOC", "E-LOC"]],
)
def test_other_schemes_mark_the_same_entities(tmp_path, tags):
    loaded = load(tmp_path, conll("{word} {tag}", [*tags, *"OOOOO"]), "a.txt")
    first = loaded.whole.iloc[0]
    assert display_of(loaded.task).gold_text(first) == "Zoë (PER) + New York (LOC)"


def test_an_ambiguous_file_of_words_is_asked_about(tmp_path):
    with pytest.raises(EvalcoreError, match="cannot tell which column is the label"):
        load(tmp_path, conll("{word} {tag} {tag}"), "a.txt")
    assert is_tagged(load(tmp_path, conll("{word} {tag} {tag}"), "a.txt", label="column 2"))
    content = "turn,word,tag\n" + conll('{s},"{word}",{tag}').replace("\n\n", "\n")
    with pytest.raises(EvalcoreError, match=r"has a word on each row.*`sentence`"):
        load(tmp_path, content, "a.csv")
    assert is_tagged(load(tmp_path, content, "a.csv", sentence="turn"))
    rows = pd.DataFrame([(text, *span) for text in TEXTS for span in SPANS], columns=["text", "start", "end", "label"])
    with pytest.raises(EvalcoreError, match="each row could be an entity from 'start' to 'end', or a text"):
        load(tmp_path, rows)
    assert is_tagged(load(tmp_path, rows, kind="tagging"))
