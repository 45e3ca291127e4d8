import io
import zipfile

import pytest

import evalcore
from evalcore.config.protocol import GLUE
from evalcore.data.catalogue import find_task
from evalcore.data.submission import TEST_SETS
from evalcore.report.exports import glue
from evalcore.results.loading import Results
from tests.support import TINY


@pytest.mark.slow
def test_a_study_that_predicts_glue_gets_all_eleven_files(workspace, tmp_path, data_dir):
    """On real training rows, and on made-up test sets of the official sizes."""
    for test_set in TEST_SETS.values():
        layout, path = find_task(test_set.task).folder, tmp_path / "data" / test_set.file
        path.parent.mkdir(parents=True, exist_ok=True)
        texts = layout.columns[:-1]
        path.write_text("\t".join(texts) + "\n" + ("\t".join("a" for _ in texts) + "\n") * test_set.rows)
        for file in layout.files.values():
            if not (link := tmp_path / "data" / layout.name / file).exists():
                link.symlink_to(data_dir / layout.name / file)
    training = {"epochs": 1, "max_train_rows": 16, "max_eval_rows": 16, "predict_test": True}
    per_task = {"rte": {"start_from": "mnli"}}
    study = evalcore.Study(name="s", tasks=GLUE, seeds=[1], training=training, per_task=per_task, recipes=[TINY])
    evalcore.run(study, data_dir=tmp_path / "data")
    protocol_results = Results.load(workspace, ["s"]).read()
    recipe = protocol_results.results.recipes[0]
    with zipfile.ZipFile(io.BytesIO(glue.to_glue(protocol_results, recipe))) as archive:
        assert sorted(archive.namelist()) == sorted(f"{name}.tsv" for name in TEST_SETS)
    assert protocol_results.table.headings[-1].detail == "mean of 8 tasks"
    assert glue.submission_study(protocol_results, recipe).recipes[0].per_task["rte"]["start_from"] == "mnli"
