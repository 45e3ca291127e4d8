"""Real studies that need no training: own data, and predictions from files."""

import numpy as np
import pandas as pd

import evalcore

PAPER_RECIPES = [
    "BERT-base",
    "RoBERTa-base",
    "R-Drop",
    "LoRA, rank 8",
    "CosReg",
    "I-STAR λ = −1",
    "I-STAR λ = +1",
    "head only",
    "bert_uncased_L-2_H-128_A-2",
    "DeBERTa-v3 with layer-wise decay",
    "Mixout",
    "Ours",
]
PAPER_TASKS = ["Reviews", "Topics", "Spam", "Intent", "Toxicity", "Paraphrase", "Entailment", "Irony", "Language"]


def imported_study(
    folder, name="s", recipes=("a", "b"), tasks=("own",), seeds=(1, 2, 3), rows=400, copies=None, **fields
):
    """Each recipe is right a little more often than the one before it."""
    folder, random, labels = (
        folder / f"files-{len(list(folder.glob('files-*')))}",
        np.random.default_rng(0),
        np.arange(rows) % 2,
    )
    folder.mkdir()
    for task in tasks:
        texts = [f"{task} text number {row}" for row in range(rows)]
        pd.DataFrame({"text": texts, "label": labels}).to_csv(folder / f"{task}.csv", index=False)
        level = random.uniform(0.62, 0.75)
        for index in range(len(recipes)):
            for seed in seeds:
                right = random.random(rows) < level + 0.2 * index / len(recipes)
                frame = pd.DataFrame({"prediction": np.where(right, labels, 1 - labels)})
                frame.to_csv(folder / f"{index}-{task}-{seed}.csv", index=False)
    data = {task: dict.fromkeys(["train", "validation"], folder / f"{task}.csv") | {"copies": copies} for task in tasks}
    named = [{"name": own, "predictions": folder / f"{i}-{{task}}-{{seed}}.csv"} for i, own in enumerate(recipes)]
    return evalcore.Study(name=name, data=data, seeds=seeds, recipes=named, **fields)


def imported(folder, name="s", *args, **fields):
    return evalcore.launch(imported_study(folder, name, *args, **fields))


def paper(folder, name="paper"):
    """12 recipes × 9 tasks."""
    return imported(folder, name, PAPER_RECIPES, PAPER_TASKS, protocol="istar")


def study_with_a_loss(folder, gains, name="s", count=1200):
    """Launch `old` and `new`, whose accuracy differs by each channel's gain. Return the rows."""
    random = np.random.default_rng(0)
    labels = np.arange(count) % 2
    rows = pd.DataFrame({"text": [f"ticket {row}" for row in range(count)], "label": labels})
    rows["channel"] = random.choice(list(gains), count)
    rows.to_csv(folder / "own.csv", index=False)
    for recipe, chances in {"old": 0.8, "new": 0.8 + rows["channel"].map(gains)}.items():
        for seed in range(1, 6):
            answers = np.where(random.random(count) < chances, labels, 1 - labels)
            pd.DataFrame({"prediction": answers}).to_csv(folder / f"{recipe}-{seed}.csv", index=False)
    recipes = [{"name": recipe, "predictions": folder / f"{recipe}-{{seed}}.csv"} for recipe in ("old", "new")]
    data = {"own": dict.fromkeys(["train", "validation"], folder / "own.csv")}
    evalcore.launch(evalcore.Study(name=name, data=data, recipes=recipes))
    return rows
