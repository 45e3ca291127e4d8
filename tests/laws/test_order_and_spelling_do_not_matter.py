"""Law 4. Reorder imported rows that have an id, a text or a label beside them, or reorder or rename a file's columns.

The scores stay, or the file is refused with the cause.
"""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from evalcore.config.study import Study
from evalcore.errors import EvalcoreError
from tests import inline
from tests.laws import generator
from tests.laws.support import law

TEXTS = {"span": ["question", "context"], "choice": ["context"], "tagging": ["words"]}
LABELS = {"span": "answer", "multilabel": "labels", "tagging": "tags"}
ROLES = {"question": "text", "context": "text2", "words": "text", "answer": "label", "labels": "label", "tags": "label"}
WRITERS = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "parquet": lambda rows, path: rows.to_parquet(path, index=False),
}


def some_are_wrong(labels, kind):
    """Every third row gets a wrong answer, so that any other join gives other predictions."""
    if kind == "tagging":
        return [["O"] * len(tags) if row % 3 == 0 else tags for row, tags in enumerate(labels)]
    return [labels[row + 1] if row % 3 == 0 else label for row, label in enumerate(labels)]


def imported(workspace, folder, kind, data, predictions, suffix, roles):
    """Return what the run predicts for each row, and its scores. Or return the refusal."""
    folder.mkdir()
    for name, rows in (*data.items(), ("predictions", predictions)):
        WRITERS[suffix](rows, folder / f"{name}.{suffix}")
    source = {name: folder / f"{name}.{suffix}" for name in data} | {"kind": kind} | roles
    study = Study(
        name="s", data={"own": source}, recipes=[{"name": "r", "predictions": folder / f"predictions.{suffix}"}]
    )
    try:
        (run,) = inline.plan(workspace, study=study).imported
    except EvalcoreError as error:
        return str(error)
    return list(map(str, run.output.predictions["validation"]["prediction"])), run.result.splits["validation"].metrics


@law(
    60,
    600,
    kind=st.sampled_from(generator.KINDS),
    beside=st.sets(st.sampled_from(["id", "texts", "label", "channel", "index"]), min_size=1),
    renamed=st.sets(st.sampled_from(["data", "id", "texts"])),
    suffix=st.sampled_from(list(WRITERS)),
    seed=st.integers(0, 1000),
)
def test_reordered_rows_and_renamed_columns_give_the_same_scores(
    world, new_workspace, kind, beside, renamed, suffix, seed
):
    data = {
        name: pd.read_json(world.root / f"{kind}-{name}.jsonl", lines=True, precise_float=True).assign(
            ticket_id=lambda rows, name=name: [f"{name}-{7 * row}" for row in range(len(rows))],
            channel=lambda rows: ["mail", "chat"] * (len(rows) // 2),
        )
        for name in ("train", "validation")
    }
    texts = TEXTS.get(kind, ["text"])
    label = LABELS.get(kind, "label")
    scored = data["validation"]
    answers = pd.DataFrame({"prediction": some_are_wrong(scored[label].tolist(), kind)})
    workspace = new_workspace()
    expected = imported(workspace, workspace.root / "plain", kind, data, answers, "jsonl", {})
    assert not isinstance(expected, str), expected

    columns = {"id": ["ticket_id"], "texts": texts, "label": [label], "channel": ["channel"], "index": ["index"]}
    predictions = answers.join(
        scored.assign(index=scored.index)[[name for key in sorted(beside) for name in columns[key]]]
    )
    roles = {}
    if "data" in renamed:  # The user names them, and the predictions have the same names.
        names = {name: f"my {name}" for name in (*texts, label)}
        roles = {
            "text" if kind == "choice" and name in texts else ROLES.get(name, name): new for name, new in names.items()
        }
        data = {split: rows.rename(columns=names) for split, rows in data.items()}
        predictions = predictions.rename(columns=names)
    theirs = {name: f"their {name}" for key in renamed - {"data"} for name in columns[key] if name in predictions}
    predictions = predictions.rename(columns=theirs)
    random = np.random.default_rng(seed)
    data = {split: rows[random.permutation(rows.columns)] for split, rows in data.items()}
    predictions = predictions.iloc[random.permutation(len(predictions))][random.permutation(predictions.columns)]

    found = imported(workspace, workspace.root / "changed", kind, data, predictions, suffix, roles)
    if beside & {"id", "texts", "index"}:
        assert found == expected
    else:
        assert found == expected or (isinstance(found, str) and "predictions." in found), found
