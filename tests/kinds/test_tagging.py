import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from seqeval import metrics as seqeval

import evalcore
from evalcore.data.kind import kind_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.sources import load_and_store_user_data
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.load import load_user_data
from evalcore.errors import EvalcoreError
from tests.support import TINY, make_spec, predictions_in, read, run, tagged_sentences

SENTENCES = tagged_sentences(8)
EXPECTED = [{"words": words, "label": tags} for words, tags in SENTENCES]
TAGS = ["O", "B-person", "I-person", "B-place", "I-place"]


def conll(sentences=SENTENCES, line="{}\t{}"):
    return "\n\n".join("\n".join(map(line.format, words, tags)) for words, tags in sentences) + "\n"


def lines(tags=list):
    return "\n".join(json.dumps({"tokens": words, "ner_tags": tags(its)}) for words, its in SENTENCES)


def load(tmp_path, content, name="a.conll", **fields):
    (tmp_path / name).write_text(content, encoding="utf-8", newline="")
    return load_user_data("mine", DatasetConfig(train=str(tmp_path / name), **fields))


def frozen(tmp_path, train, validation):
    (tmp_path / "train.conll").write_text(conll(train))
    (tmp_path / "dev.conll").write_text(conll(validation))
    source = DatasetConfig(train=str(tmp_path / "train.conll"), validation=str(tmp_path / "dev.conll"))
    return load_and_store_user_data("mine", source, tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "fields"),
    [
        ("a.conll", conll(), {}),
        ("a.conll", "\ufeff" + conll().replace("\n", "\r\n"), {}),
        ("a.conll", conll().replace("\n\n", "\n\t\n\n"), {}),
        ("a.txt", "-DOCSTART- -X- -X- O\n\n" + conll(line="{} NN I-NP {}"), {}),
        ("a.jsonl", lines(), {}),
        ("a.jsonl", lines(lambda tags: list(map(TAGS.index, tags))), {"label_names": TAGS}),
        ("a.csv", pd.DataFrame(SENTENCES, columns=["tokens", "tags"]).to_csv(index=False), {}),
        ("a.csv", pd.DataFrame(SENTENCES, columns=["text", "tags"]).map(" ".join).to_csv(index=False), {}),
    ],
)
def test_every_form_gives_the_same_sentences(tmp_path, name, content, fields):
    loaded = load(tmp_path, content, name, **fields)
    assert (loaded.task.kind, list(loaded.task.labels), loaded.warnings) == ("tagging", TAGS, [])
    assert loaded.whole[["words", "label"]].to_dict("records") == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.conll", conll().replace("B-place", "place", 1), "the tag 'place' is not O"),
        ("a.conll", conll().replace("\tO", "", 1), "line 1"),
        ("a.jsonl", lines(lambda tags: list(map(TAGS.index, tags))), "`label_names`"),
        ("a.jsonl", lines() + '\n{"tokens": ["a", "b"], "ner_tags": ["O"]}', "line 9: 2 words and 1 tags"),
    ],
)
def test_a_malformed_file_is_refused_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(EvalcoreError, match=cause):
        load(tmp_path, content, name)


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
def test_metrics_equal_seqevals_on_any_tags_and_any_resample(tmp_path, prefixes):
    kind, random = kind_of(load(tmp_path, conll()).task), np.random.default_rng(0)
    tags = ["O", "O", *(f"{prefix}-{name}" for prefix in prefixes for name in ("person", "creative-work"))]
    gold = [random.choice(tags, random.integers(1, 9)).tolist() for _ in range(200)]
    said = [[tag if random.random() < 0.7 else str(random.choice(tags)) for tag in row] for row in gold]
    draw = random.integers(200, size=200)
    weights = np.stack([np.ones(200), np.bincount(draw, minlength=200)])
    inputs = scorer_of(kind.task).metric_inputs([pd.DataFrame({"label": gold, "prediction": said})])
    for name in ("f1", "precision", "recall"):
        metric = scorer_of(kind.task).metrics[name]
        score = getattr(seqeval, f"{name}_score")
        expected = [score(gold, said), score([gold[row] for row in draw], [said[row] for row in draw])]
        assert metric.weighted(*inputs, weights)[0] == pytest.approx(expected)


def test_reordered_sentences_are_joined_and_other_sentences_are_refused(tmp_path):
    loaded = load(tmp_path, conll())
    (tmp_path / "p.conll").write_text(conll(SENTENCES[::-1]))
    assert predictions_in(tmp_path / "p.conll", loaded.task, loaded.whole)["prediction"].equals(loaded.whole["label"])
    (tmp_path / "p.conll").write_text(conll([(["other"] * len(words), tags) for words, tags in SENTENCES]))
    with pytest.raises(EvalcoreError, match="Is the order the same"):
        predictions_in(tmp_path / "p.conll", loaded.task, loaded.whole)


def test_two_systems_of_wnut17_get_their_published_scores(workspace, data_dir):
    folder = data_dir / "WNUT17"
    recipes = [{"name": n, "predictions": folder / f"predictions-{n}.conll"} for n in ("drexel-cci", "uh-ritual")]
    data = {"wnut": {"train": folder / "train.conll", "validation": folder / "test.conll"}}
    evalcore.run(evalcore.Study(name="s", data=data, recipes=recipes))
    table = evalcore.table("s", baseline="drexel-cci")
    assert table["wnut"].round(2).tolist() == [26.30, 41.86]


@pytest.mark.parametrize("max_length", [64, 8])
def test_a_trained_head_tags_each_words_first_piece_as_in_stock_window_by_window(tmp_path, max_length):
    tokenizer, labels = transformers.AutoTokenizer.from_pretrained(TINY), TAGS[::-1]
    torch.manual_seed(0)
    model = transformers.AutoModelForTokenClassification.from_pretrained(TINY, id2label=dict(enumerate(labels))).eval()
    model.save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    data = frozen(tmp_path, SENTENCES, SENTENCES)
    result = run(make_spec(data, tmp_path / "model", epochs=0, max_length=max_length), tmp_path / "run")

    def stock(words):
        inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        owners = inputs.word_ids()
        if len(owners) > max_length:
            return stock(words[: owners[max_length - 1]]) + stock(words[owners[max_length - 1] :])
        best = model(**inputs).logits[0].argmax(dim=1)
        return [labels[best[owners.index(word)]] for word in range(len(words))]

    expected = [stock(words) for words, _ in SENTENCES]
    assert read(tmp_path / "run")["prediction"].map(list).tolist() == expected
    wanted = seqeval.f1_score([tags for _, tags in SENTENCES], expected)
    assert result.splits["validation"].metrics["f1"] == pytest.approx(100 * wanted)


def test_training_takes_the_steps_of_a_plain_loop_and_learns(tmp_path):
    sentences = tagged_sentences(24)
    data, settings = frozen(tmp_path, sentences[:16], sentences[16:]), {"schedule": "constant", "clip": 0, "dropout": 0}
    start = make_spec(data, batch_size=4, gradient_accumulation=4, epochs=1, learning_rate=1e-12, keep_weights=True)
    run(start, tmp_path / "start")
    kept = tmp_path / "start" / "weights"
    spec = make_spec(data, batch_size=4, gradient_accumulation=4, epochs=25, learning_rate=1e-3, **settings)
    result = run(spec, tmp_path / "run")

    model = transformers.AutoModelForTokenClassification.from_pretrained(kept).eval()
    inputs = transformers.AutoTokenizer.from_pretrained(kept)(
        [words for words, _ in sentences[:16]], is_split_into_words=True, padding=True, return_tensors="pt"
    )
    labels = torch.full_like(inputs["input_ids"], -100)
    for row, (_, tags) in enumerate(sentences[:16]):
        for word, tag in enumerate(tags):
            labels[row, inputs.word_ids(row).index(word)] = model.config.label2id[tag]
    optimizer, losses = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0), []
    for _ in range(4):
        optimizer.zero_grad()
        (loss := model(**inputs, labels=labels).loss).backward()
        optimizer.step()
        losses.append(loss.item())
    assert read(tmp_path / "run", "curve")["loss"][:4].tolist() == pytest.approx(losses, rel=1e-3)
    assert result.splits["validation"].metrics["f1"] > 90


@pytest.mark.parametrize("metric", ["precision", "recall"])
def test_the_bootstrap_of_precision_and_recall_counts_entities(tmp_path, metric):
    """Classes have metrics of the same names."""
    task = load(tmp_path, conll()).task
    gold = [tags for _, tags in SENTENCES]
    said = [["B-place", *tags[1:3], *["O"] * (len(tags) - 3)] for tags in gold]
    run = pd.DataFrame({"label": gold, "prediction": said})
    drawn = scorer_of(task).scorer(metric, [run])(np.array([[2.0, 0, 1, 1, 1, 1, 1, 1]]))
    rows = [0, 0, 2, 3, 4, 5, 6, 7]
    expected = getattr(seqeval, f"{metric}_score")([gold[row] for row in rows], [said[row] for row in rows])
    assert drawn.item() == pytest.approx(100 * expected)
