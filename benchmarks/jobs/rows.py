"""The real rows of the jobs, in random order."""

import json
from pathlib import Path

import pandas as pd


def reviews(data_dir: Path) -> pd.DataFrame:
    """Return SST-5's whole sentences, with two classes."""
    rows = pd.read_csv(data_dir / "SST-5" / "train.tsv", sep="\t", quoting=3).rename(columns={"sentence": "text"})
    labels = (rows["label"] > 2).map({True: "positive", False: "negative"})
    return pd.DataFrame({"text": rows["text"], "label": labels}).sample(frac=1, random_state=0)


def entities(data_dir: Path) -> pd.DataFrame:
    sentences: list[list[list[str]]] = [[]]
    for line in (data_dir / "WNUT17" / "train.conll").read_text(encoding="utf-8").splitlines():
        if len(line.split()) == 2:
            sentences[-1].append(line.split())
        else:
            sentences.append([])
    columns = [list(map(list, zip(*sentence, strict=True))) for sentence in sentences if sentence]
    return pd.DataFrame(columns, columns=["words", "tags"]).sample(frac=1, random_state=0)


def questions(data_dir: Path) -> pd.DataFrame:
    """Return SQuAD's first question on each context."""
    articles = json.loads((data_dir / "SQuAD" / "train-v1.1.json").read_bytes())["data"]
    rows = [
        (paragraph["qas"][0]["question"], paragraph["context"], paragraph["qas"][0]["answers"][0]["text"])
        for article in articles
        for paragraph in article["paragraphs"]
    ]
    return pd.DataFrame(rows, columns=["question", "context", "answer"]).sample(frac=1, random_state=0)


def choices(data_dir: Path) -> pd.DataFrame:
    rows = pd.read_json(data_dir / "DREAM" / "train.jsonl", lines=True).drop_duplicates("article")
    return rows[["article", "question", "options", "answer"]].sample(frac=1, random_state=0)
