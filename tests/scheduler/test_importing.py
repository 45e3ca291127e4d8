import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

import evalcore
from evalcore import Study
from evalcore.data.catalogue import find_task
from evalcore.data.sources import SAMPLE, read_folder
from evalcore.errors import EvalcoreError
from evalcore.scheduler.editing import extend_study
from tests.support import predictions_in

GOLD = read_folder(find_task("sample_reviews"), SAMPLE)["validation"]


def said(wrong):
    return GOLD["label"].where(GOLD.index >= wrong, 1 - GOLD["label"])


def test_imported_runs_get_tables_verdicts_and_marks_and_outlive_their_files(workspace, tmp_path):
    for seed in (1, 2, 3):
        said(60 + seed).map({0: "Negative", 1: "positive"}).rename("prediction").to_csv(
            tmp_path / f"weak-{seed}.csv", index=False
        )
    for seed in (1, 2):
        table = pd.DataFrame({"idx": GOLD.index, "pred": said(seed), "label": GOLD["label"]})
        table.sample(frac=1, random_state=0).to_json(tmp_path / f"strong-{seed}.jsonl", orient="records", lines=True)
    recipes = "[{name: weak, predictions: 'weak-{seed}.csv'}, {name: strong, predictions: 'strong-{seed}.jsonl'}]"
    (tmp_path / "s.yaml").write_text(
        f"name: s\nprotocol: istar\ntasks: [sample_reviews]\nseeds: [1, 2, 3]\nrecipes: {recipes}"
    )
    evalcore.run(tmp_path / "s.yaml")
    table = evalcore.table("s", baseline="weak")
    assert table["Sample reviews"].tolist() == pytest.approx([100 * accuracy_score(GOLD["label"], said(62)), 99.25])
    assert table.at["strong", "Sample reviews verdict"] == "better"
    assert (
        table.at["strong", "Sample reviews notes"] == "imported: predictions made by another tool; seeds: 2 of 3 seeds"
    )

    for file in tmp_path.glob("weak-*"):
        file.unlink()
    extend_study(workspace, "s", lambda study: study.changed(margin=1))
    assert evalcore.table("s")["Sample reviews"].equals(table["Sample reviews"])
    with pytest.raises(EvalcoreError, match=r"'x' has no file of predictions\. Looked for nowhere-1\.csv"):
        evalcore.launch(
            Study(name="t", tasks=["sample_reviews"], recipes=[{"name": "x", "predictions": "nowhere-{seed}.csv"}])
        )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("prediction\n0\n1\n", "has 2 predictions, and that split has 3 rows"),
        ("prediction\n0\nmaybe\nperhaps\n", "line 3: 'maybe' is not one of negative, positive"),
        ("index,prediction\n1,0\n2,0\n3,0\n", "must have each number from 0 to 2 once"),
        ("prediction,label\n0,0\n0,0\n0,1\n", "line 3: its label or its words are not those of the split's row"),
    ],
)
def test_predictions_that_do_not_match_their_rows_are_refused(tmp_path, content, message):
    (tmp_path / "p.csv").write_text(content)
    with pytest.raises(EvalcoreError, match=message):
        predictions_in(tmp_path / "p.csv", find_task("sst2").task, pd.DataFrame({"label": [0, 1, 0]}))
