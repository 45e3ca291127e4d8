"""The peers that train with transformers' `Trainer`, at its best: dynamic padding, fused AdamW, and one process."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import transformers

RATES = [2e-5, 5e-5, 1e-4]
SHOTS = 16
PRETRAINING_STEPS = 100
_Records = list[dict[str, Any]]


def _train(model: Any, train: _Records, test: _Records, collator: Any, **settings: Any) -> Any:
    """Train for an epoch unless told otherwise, and return the predictions."""
    usual = {"num_train_epochs": 1, "per_device_train_batch_size": 16, "per_device_eval_batch_size": 32}
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"save_strategy": "no", "logging_strategy": "no", "report_to": "none", "disable_tqdm": True}
        arguments = transformers.TrainingArguments(folder, optim="adamw_torch_fused", **quiet, **usual | settings)
        trainer = transformers.Trainer(model, arguments, collator, train)
        trainer.train()
        return trainer.predict(test)


def _records(encoded: Any, **labels: Any) -> _Records:
    return pd.DataFrame(dict(encoded) | labels).to_dict("records")


def _classify(name: str, train: pd.DataFrame, test: pd.DataFrame, is_frozen: bool = False, **settings: Any) -> float:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    known, new = (
        _records(tokenizer(rows["text"].tolist()), labels=(rows["label"] == "positive").astype(int).tolist())
        for rows in (train, test)
    )
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    model.base_model.requires_grad_(not is_frozen)
    found = _train(model, known, new, transformers.DataCollatorWithPadding(tokenizer), **settings)
    return float((found.predictions.argmax(axis=1) == found.label_ids).mean())


def frozen(name: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    print(_classify(name, train, test, is_frozen=True, num_train_epochs=3))


def shots(name: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    for seed in range(3):
        drawn = train.groupby("label").sample(SHOTS, random_state=seed)
        print(_classify(name, drawn, test, seed=seed, max_steps=200))


def tune(name: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    """One trial for each rate on a holdout, and then three seeds at the best."""
    held = len(train) // 10
    best = max(RATES, key=lambda rate: _classify(name, train[held:], train[:held], learning_rate=rate))
    print([_classify(name, train, test, learning_rate=best, seed=seed) for seed in range(3)])


def tagging(name: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tags = sorted({tag for rows in (train, test) for of_row in rows["tags"] for tag in of_row})

    def records(rows: pd.DataFrame) -> _Records:
        encoded = tokenizer(rows["words"].tolist(), is_split_into_words=True, truncation=True, max_length=128)
        labels = [
            [-100 if word is None else tags.index(of_row[word]) for word in encoded.word_ids(row)]
            for row, of_row in enumerate(rows["tags"])
        ]
        return _records(encoded, labels=labels)

    model = transformers.AutoModelForTokenClassification.from_pretrained(name, num_labels=len(tags))
    found = _train(model, records(train), records(test), transformers.DataCollatorForTokenClassification(tokenizer))
    print((found.predictions.argmax(axis=2) == found.label_ids)[found.label_ids >= 0].mean())


def spans(name: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    """It reads only each context's first window, which is less than evalcore does."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def records(rows: pd.DataFrame) -> _Records:
        texts = rows["question"].tolist(), rows["context"].tolist()
        encoded = tokenizer(*texts, truncation="only_second", max_length=384)
        starts = np.array(list(map(str.find, rows["context"], rows["answer"])))
        ends = starts + rows["answer"].str.len().to_numpy() - 1
        first, last = (
            [encoded.char_to_token(row, int(place), 1) or 0 for row, place in enumerate(places)]
            for places in (starts, ends)
        )
        return _records(encoded, start_positions=first, end_positions=last)

    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name)
    found = _train(model, records(train), records(test), transformers.DataCollatorWithPadding(tokenizer))
    print((found.predictions[0].argmax(axis=1) == found.label_ids[0]).mean())


def choices(name: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def record(article: str, question: str, options: list[str], answer: str) -> dict[str, Any]:
        endings = [f"{question} {option}" for option in options]
        encoded = tokenizer([article] * len(options), endings, truncation=True, max_length=256)
        return dict(encoded) | {"labels": "ABC".index(answer)}

    known, new = ([record(*row) for row in rows.itertuples(index=False)] for rows in (train, test))
    model = transformers.AutoModelForMultipleChoice.from_pretrained(name)
    found = _train(model, known, new, transformers.DataCollatorForMultipleChoice(tokenizer))
    print((found.predictions.argmax(axis=1) == found.label_ids).mean())


def pretraining(name: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    """A GPT-2 of evalcore's size `tiny`, with a new tokenizer."""
    from tokenizers import ByteLevelBPETokenizer

    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(train["text"], vocab_size=4096, show_progress=False)
    ids = np.concatenate([encoded.ids for encoded in tokenizer.encode_batch(train["text"].tolist())])
    windows = [{"input_ids": one, "labels": one} for one in ids[: len(ids) // 128 * 128].reshape(-1, 128).tolist()]
    config = transformers.GPT2Config(vocab_size=4096, n_positions=128, n_embd=128, n_layer=2, n_head=2)
    model = transformers.GPT2LMHeadModel(config)
    found = _train(model, windows[16:], windows[:16], None, max_steps=PRETRAINING_STEPS, prediction_loss_only=True)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(Path(folder))
    print(found.metrics)
