"""How long each view of the Examples page takes on 40,000 examples, with 2 recipes × 5 seeds.

    python benchmarks/examples_page.py

The runs are made-up predictions, imported. The time is that of the page's script, without the browser.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from streamlit.testing.v1 import AppTest

import evalcore
from evalcore.ui.server import app_file
from evalcore.ui.views.example_views import VIEWS

EXAMPLES = 40_000


def fill(folder: Path) -> None:
    random = np.random.default_rng(0)
    texts = [
        " ".join(f"w{word}" for word in random.integers(9999, size=length))
        for length in random.integers(5, 50, EXAMPLES)
    ]
    rows = pd.DataFrame({"text": texts, "label": random.integers(2, size=EXAMPLES)})
    rows.to_parquet(folder / "validation.parquet")
    rows[:100].assign(text=rows["text"] + " more").to_parquet(folder / "train.parquet")
    for name in "AB":
        for seed in range(1, 6):
            said = rows["label"].where(random.random(EXAMPLES) < 0.7, 1 - rows["label"])
            said.to_frame("prediction").to_parquet(folder / f"{name}{seed}.parquet")
    data = {"large": {split: folder / f"{split}.parquet" for split in ("train", "validation")}}
    recipes = [{"name": name, "predictions": f"{folder}/{name}{{seed}}.parquet"} for name in "AB"]
    evalcore.run(evalcore.Study(name="large", data=data, recipes=recipes))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EVALCORE_WORKSPACE"] = f"{folder}/workspace"
        fill(Path(folder))
        for view in (own for own in VIEWS if own != "calibration"):  # imported runs have no probabilities
            page = AppTest.from_file(str(app_file()), default_timeout=60)
            seconds = []
            page.switch_page("pages/examples.py").query_params["examples"] = view
            for _ in range(2):
                start = time.perf_counter()
                page.run()
                seconds.append(time.perf_counter() - start)
            assert not page.exception, page.exception
            assert page.session_state["choice.examples"] == view
            print(f"{view}: first {seconds[0]:.2f} s, again {seconds[1]:.2f} s")


if __name__ == "__main__":
    main()
