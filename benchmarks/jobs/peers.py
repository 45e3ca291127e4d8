"""What a user would write in evalcore's place: JOB MODEL TRAIN.csv TEST.csv. Each imports only what it needs."""

import sys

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


if __name__ == "__main__":
    job, model, *files = sys.argv[1:]
    globals()[job](model, *map(pd.read_csv, files))
