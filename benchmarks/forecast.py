"""How often the forecast of a learning curve holds, on real tasks.

python -m benchmarks.forecast --data-dir DIR [--workspace DIR]

Each curve doubles its rows from point to point. Each point from the fourth on is hidden, with all that follow it, and
is forecast from the points before it.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

import evalcore
from evalcore.analysis.forecast import FEWEST_POINTS, forecast
from evalcore.results.forecasting import learning_curves
from evalcore.results.loading import Results
from evalcore.store.workspace import Workspace

_TINY = "google/bert_uncased_L-2_H-128_A-2"
_ROWS = [100, 200, 400, 800, 1600, 3200]
_TASKS = ["sst2", "sst5", "cola", "mrpc", "qqp", "stsb", "qnli"]
STUDIES: dict[str, tuple[list[str], dict[str, object]]] = {
    "TF-IDF": (_TASKS, {"model": "tfidf"}),
    "a probe of BERT-tiny": (_TASKS, {"model": _TINY, "probe": True}),
    "BERT-tiny, fine-tuned": (["sst2", "stsb"], {"model": _TINY, "learning_rate": 5e-4, "epochs": 2, "batch_size": 16}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--workspace", type=Path, help="to keep the runs for another time")
    options = parser.parse_args()
    records = []
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace.at(options.workspace or scratch)
        for name, (tasks, recipe) in STUDIES.items():
            recipes = [{"name": name, "max_train_rows": _ROWS, "max_eval_rows": 1000} | recipe]
            study = evalcore.Study(name=name, protocol="plain", tasks=tasks, seeds=[1, 2, 3], recipes=recipes)
            evalcore.run(study, workspace=workspace.root, data_dir=options.data_dir)
            results = Results.load(workspace, [name]).read()
            for curve, title, points in learning_curves(results):
                for count in range(FEWEST_POINTS, len(points)):
                    found = forecast(curve, title, points[:count], partial(results.compare, title))
                    truth = points[count].score
                    record = {"model": name, "hidden": 1, "is last": count == len(points) - 1}
                    if found.interval:
                        low, high = found.interval
                        record |= {"told": 1, "held": low <= truth <= high, "width": high - low}
                        record |= {"error": abs(found.score - truth), "error of no gain": abs(found.last.score - truth)}
                    records.append(record)
    frame = pd.DataFrame(records)
    summary = {
        "hidden": "sum",
        "told": "sum",
        "held": "sum",
        "width": "median",
        "error": "mean",
        "error of no gain": "mean",
    }
    parts = [frame, frame.assign(model="all"), frame[frame["is last"]].assign(model="last points only")]
    print(pd.concat(parts).groupby("model", sort=False).agg(summary).round(1).to_string())


if __name__ == "__main__":
    main()
