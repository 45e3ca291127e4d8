"""How well "Labels to check" finds planted errors, beside cleanlab on the same out-of-fold probabilities.

    pip install cleanlab
    python -m benchmarks.label_errors DATA_FOLDER [--draws 5]

Each draw takes 600 rows of a real data set, and gives 30 of them another label.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_ensemble_scores, get_label_quality_scores
from sklearn.metrics import average_precision_score

import evalcore
from evalcore.report.exports.labels_to_check import labels_to_check
from evalcore.report.sheet import Sheet
from evalcore.results.loading import Results
from evalcore.store.workspace import Workspace

ROWS = 600
PLANTED = 30
RECIPES = ["tfidf", {"name": "probe", "model": "sentence-transformers/all-MiniLM-L6-v2", "probe": True}]


def _sources(folder: Path) -> dict[str, pd.DataFrame]:
    sentiment = pd.read_csv(folder / "SST-2" / "dev.tsv", sep="\t", quoting=3).set_axis(["text", "label"], axis=1)
    emotions = pd.read_csv(folder / "GoEmotions" / "train.tsv", sep="\t", names=["text", "label", "id"], dtype=str)
    common = emotions["label"].isin(["0", "1", "2", "7", "15", "18"])  # six emotions, on rows that have only one
    return {"SST-2": sentiment, "GoEmotions": emotions.loc[common, ["text", "label"]].drop_duplicates("text")}


def _plant(rows: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(seed)
    rows = rows.sample(ROWS, random_state=seed).reset_index(drop=True)
    codes, names = pd.factorize(rows["label"].astype(str))
    is_planted = np.isin(np.arange(ROWS), random.choice(ROWS, PLANTED, replace=False))
    codes = (codes + is_planted * random.integers(1, len(names), ROWS)) % len(names)
    return rows.assign(label=[f"class {name}" for name in names[codes]]), is_planted


def _merit(order: np.ndarray, is_planted: np.ndarray) -> dict[str, float]:
    """A list that ends early is followed by the other rows, all tied."""
    ranks = np.zeros(ROWS)
    ranks[order] = np.arange(len(order), 0, -1)
    return {
        "found in the first 30": is_planted[order[:30]].sum(),
        "found in the first 84": is_planted[order[:84]].sum(),
        "average precision": 100 * average_precision_score(is_planted, ranks),
    }


def _lists(results: Results, recipes: list[str]) -> dict[str, np.ndarray]:
    read = results.only(recipes).read()
    labels = results.examples(results.runs[0].run, "validation")["label"].to_numpy()
    each = [np.asarray(results.probabilities(run.run, "validation")) for run in read.runs]
    mean = np.mean(each, axis=0)
    scores = (
        get_label_quality_ensemble_scores(labels, each, verbose=False)
        if each[1:]
        else get_label_quality_scores(labels, mean)
    )
    return {
        "evalcore": labels_to_check(Sheet(read.table), read, read.columns[0])["row"].to_numpy(),
        "cleanlab, issues": find_label_issues(labels, mean, return_indices_ranked_by="self_confidence", n_jobs=1),
        "cleanlab, all rows by score": np.argsort(scores),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=5)
    options = parser.parse_args()
    records = []
    planted = {
        f"{name} {seed}": (name, *_plant(rows, seed))
        for name, rows in _sources(options.data).items()
        for seed in range(options.draws)
    }
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        data = {task: {"train": rows, "folds": 5} for task, (_, rows, _) in planted.items()}
        evalcore.run(evalcore.Study(name="labels", data=data, recipes=RECIPES), workspace=folder)
        results = Results.load(Workspace.at(folder), ["labels"])
        for task, (name, _, is_planted) in planted.items():
            for recipes in (["tfidf"], ["probe"], ["tfidf", "probe"]):
                for tool, order in _lists(results.only_task(task), recipes).items():
                    records.append(
                        {"data": name, "models": " + ".join(recipes), "list": tool} | _merit(order, is_planted)
                    )
    print(pd.DataFrame(records).groupby(["data", "models", "list"], sort=False).mean().round(1).to_string())


if __name__ == "__main__":
    main()
