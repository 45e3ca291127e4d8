"""What a user would write in evalcore's place: JOB MODEL TRAIN TEST. Each imports only what it needs."""

import importlib
import sys
from pathlib import Path

import pandas as pd

TEMPLATE = "Review: {text}\nSentiment:"
SHOTS_PER_CLASS = 4


def imports(model: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    from transformers import AutoModel, AutoTokenizer, BertModel  # noqa: F401


def tfidf(model: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline, make_union

    vectorizers = [
        TfidfVectorizer(analyzer=analyzer, ngram_range=ngrams, sublinear_tf=True, max_features=100_000)
        for analyzer, ngrams in (("word", (1, 2)), ("char_wb", (2, 5)))
    ]
    pipeline = make_pipeline(make_union(*vectorizers), LogisticRegression(C=10, max_iter=1000))
    print(cross_val_score(pipeline, train["text"], train["label"], cv=5).mean())


def probe(model: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    encoder = SentenceTransformer(model, device="cpu")  # It sorts its batches by length.
    known, new = (encoder.encode(rows["text"].tolist()) for rows in (train, test))
    print(LogisticRegression(C=10, max_iter=1000).fit(known, train["label"]).score(new, test["label"]))


def predict(model: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    from transformers import pipeline

    texts = sorted(test["text"], key=len)
    print(len(pipeline("text-classification", model, device="cpu")(texts, batch_size=32, truncation=True)))


def prompt(model: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    import datasets
    from lm_eval import evaluator
    from lm_eval.api.task import ConfigurableTask
    from lm_eval.models.huggingface import HFLM

    labels = sorted(set(train["label"]))
    splits = {"train": train.groupby("label").head(SHOTS_PER_CLASS), "test": test}
    rows = {
        name: datasets.Dataset.from_pandas(split.assign(label=split["label"].map(labels.index)))
        for name, split in splits.items()
    }
    config = {
        "task": "reviews",
        "custom_dataset": lambda **_: datasets.DatasetDict(rows),
        "output_type": "multiple_choice",
        "test_split": "test",
        "fewshot_split": "train",
        "fewshot_config": {"sampler": "first_n"},
        "num_fewshot": len(splits["train"]),
        "doc_to_text": TEMPLATE.replace("{text}", "{{text}}"),
        "doc_to_target": "label",
        "doc_to_choice": labels,
        "metric_list": [{"metric": "acc"}],
    }
    language_model = HFLM(model, device="cpu", dtype="float32", batch_size=8)
    scores = evaluator.evaluate(language_model, {"reviews": ConfigurableTask(config=config)}, bootstrap_iters=0)
    print(scores["results"]["reviews"]["acc,none"])


def geometry(model: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    """IsoScore and TwoNN of each layer, for 4,000 tokens and for the first token of each row."""
    import torch
    from IsoScore.IsoScore import IsoScore
    from skdim.id import TwoNN
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    encoder = AutoModel.from_pretrained(model)
    texts = sorted(test["text"], key=len)
    tokens = []
    pooled = []
    for first in range(0, len(texts), 32):
        batch = tokenizer(texts[first : first + 32], padding=True, return_tensors="pt")
        with torch.no_grad():
            states = torch.stack(encoder(**batch, output_hidden_states=True).hidden_states)
        tokens.append(states[:, batch["attention_mask"].bool()])
        pooled.append(states[:, :, 0].clone())
    every = torch.cat(tokens, dim=1)
    for points in (*every[:, torch.randperm(every.shape[1])[:4000]], *torch.cat(pooled, dim=1)[1:]):
        print(IsoScore(points), TwoNN().fit(points.unique(dim=0)[:1500].numpy()).dimension_)


def imported(model: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    """The accuracies of two recipes' five files of predictions, and a bootstrap interval of their gap."""
    from scipy.stats import bootstrap

    def is_right(recipe: str) -> pd.Series:
        files = sorted(Path(sys.argv[-1]).parent.glob(f"{recipe}-*.csv"))
        return pd.concat([pd.read_csv(file)["prediction"] == test["label"] for file in files], axis=1).mean(axis=1)

    gaps = (is_right("second") - is_right("first")).to_numpy()
    print(bootstrap([gaps], lambda drawn, axis: drawn.mean(axis), n_resamples=1000, method="percentile"))


if __name__ == "__main__":
    job, model, *files = sys.argv[1:]
    function = globals().get(job) or getattr(importlib.import_module("benchmarks.jobs.training_peers"), job)
    function(model, *(pd.read_json(file, lines=True, dtype=False) for file in files))
