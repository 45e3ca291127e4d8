"""The engineer's way: a frame in, a linear row beside a fine-tuned one, their cost and breakdowns, and a model out."""

import io
import json
import re
import subprocess

import datasets
import numpy as np
import pandas as pd
import pytest
import transformers
from IPython.core.formatters import DisplayFormatter
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, precision_recall_fscore_support
from sklearn.pipeline import make_pipeline, make_union

import evalcore
from evalcore.analysis import breakdown
from evalcore.analysis.cost import cheapest, recipe_costs
from evalcore.analysis.scores import scores_frame
from evalcore.config.sweep import expand_study
from evalcore.config.training import Training
from evalcore.data.catalogue import find_task
from evalcore.data.kind_display import display_of
from evalcore.data.sources import SAMPLE, read_folder
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.load import load_user_data
from evalcore.errors import EvalcoreError
from evalcore.planning.checkpoints import local_checkpoint
from evalcore.report import model_export
from evalcore.report.charts import sheet_of
from evalcore.report.exports import FORMATS
from evalcore.results.loading import Results
from evalcore.runners.predicting import predict_file
from evalcore.runs.checkpoint import LINEAR_MODEL
from evalcore.runs.input_format import INPUT_FORMAT_FILE, InputFormat
from evalcore.runs.spec import RunSpec
from evalcore.store import archive
from evalcore.store.workspace import Workspace
from tests import inline
from tests.imported import imported
from tests.store.test_housekeeping import cli
from tests.stored import guesses, store
from tests.support import TINY, make_spec, read, run, small_dataset, stop_processes

REVIEWS = read_folder(find_task("sample_reviews"), SAMPLE)
TRAIN, DEV = (
    pd.DataFrame({"review": rows["text"], "label": rows["label"].map({0: "Bad", 1: "Good"})}).assign(
        source=np.where(rows.index % 3, "web", "=app")
    )
    for rows in (REVIEWS["train"], REVIEWS["validation"])
)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, shared_cache):
    place = Workspace.at(tmp_path_factory.mktemp("trained"))
    place.cache.symlink_to(shared_cache)
    recipes = [{"name": "tiny", "model": TINY}, {"name": "linear", "model": "tfidf"}]
    training = {"epochs": 1, "learning_rate": 1e-3, "batch_size": 16, "max_train_rows": np.array([48, 160])}
    data = {"own": {"train": TRAIN, "validation": DEV}}
    study = evalcore.Study(
        name="s", protocol="istar", data=data, seeds=np.arange(1, 4), training=training, recipes=recipes
    )
    evalcore.run(study, workspace=place.root)
    yield place
    stop_processes(place)


def exported(place, name):
    protocol_results = Results.load(place, ["s"]).read()
    return pd.read_csv(io.BytesIO(FORMATS[name].content(sheet_of(protocol_results, None), protocol_results)))


@pytest.mark.slow
def test_a_model_is_trained_exported_and_used_to_predict(trained, tmp_path):
    protocol_results = Results.load(trained, ["s"]).read()
    linear, tiny = "linear (max_train_rows=160)", "tiny (max_train_rows=160)"
    rows = TRAIN.iloc[np.sort(np.random.RandomState(0).permutation(len(TRAIN))[:160])]
    features = (
        TfidfVectorizer(analyzer=a, ngram_range=n, sublinear_tf=True)
        for a, n in [("word", (1, 2)), ("char_wb", (2, 5))]
    )
    stock = make_pipeline(make_union(*features), LogisticRegression(C=10, max_iter=1000)).fit(
        rows["review"], rows["label"]
    )
    said = stock.predict(DEV["review"])
    table = evalcore.table("s", baseline=tiny, workspace=trained.root)
    assert table.loc[linear, ["own", "own seeds"]].tolist() == pytest.approx(
        [100 * accuracy_score(DEV["label"], said), 1]
    )
    assert table.at[linear, "own verdict"] == "better"

    classes = exported(trained, "classes").query("recipe == @linear")
    expected = np.array(precision_recall_fscore_support(DEV["label"], said)) * [[100], [100], [100], [1]]
    assert pytest.approx(expected) == classes[["precision", "recall", "f1", "examples"]].to_numpy().T
    archive.write_archive(trained, "s", packed := io.BytesIO())
    archive.import_archive(other := Workspace.at(tmp_path / "other"), packed)
    slices = exported(other, "slices").query("recipe == @linear").set_index("group")["value"]
    right = (DEV["label"] == said).groupby(DEV["source"]).mean() * 100
    assert slices.to_dict() == pytest.approx({"web": right["web"], "'=app": right["=app"]})

    curve = evalcore.figure("s", "learning-curve", workspace=trained.root)
    assert [(trace.name, trace.x, trace.y[-1]) for trace in curve.data if trace.showlegend] == [
        ("tiny", (48, 160), pytest.approx(table.at[tiny, "own"])),
        ("linear", (48, 160), pytest.approx(table.at[linear, "own"])),
    ]
    assert len(evalcore.figures("s", workspace=trained.root)) == 19

    assert "equal the stored ones" in export(trained, tiny, tmp_path / "tiny")
    scores = scores_frame(score for score in protocol_results.scores if score.recipe == tiny).sort_values(
        ["value", "seed"]
    )
    stored = protocol_results.results.predictions(scores["run"].iloc[1], "validation")["prediction"].map(
        {0: "Bad", 1: "Good"}
    )
    answers = pd.DataFrame(
        transformers.pipeline("text-classification", tmp_path / "tiny", device="cpu")(list(DEV["review"]))
    )
    DEV.drop(columns="label").to_csv(tmp_path / "new.csv", index=False)
    predicted = pd.read_csv(io.StringIO(cli("predict", tmp_path / "tiny", tmp_path / "new.csv")))
    assert list(predicted) == ["review", "source", "prediction", "confidence"]
    assert predicted["prediction"].tolist() == answers["label"].tolist() == stored.tolist()
    assert predicted["confidence"].tolist() == pytest.approx(answers["score"].tolist(), abs=1e-5)
    assert f"seed {scores['seed'].iloc[1]}, whose score is the median" in (tmp_path / "tiny/README.md").read_text()
    assert evalcore.table("s", baseline=tiny, workspace=trained.root).equals(table)

    cost = exported(trained, "cost").set_index("recipe")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "tiny")
    assert cost.at[tiny, "parameters"] == model.num_parameters()
    assert cost.at[tiny, "size"] == pytest.approx((tmp_path / "tiny/model.safetensors").stat().st_size, rel=1e-3)

    export(trained, linear, tmp_path / "linear")
    found, _ = predict_file(local_checkpoint(tmp_path / "linear"), DatasetConfig(train=str(tmp_path / "new.csv")))
    assert found["confidence"].tolist() == pytest.approx(stock.predict_proba(DEV["review"]).max(axis=1), abs=1e-3)
    for arguments, message in [((None, None, None), "Name one row"), ((tiny, None, 9), r"have: \[1, 2, 3\]")]:
        with pytest.raises(EvalcoreError, match=message):
            model_export.choose_run(protocol_results, *arguments)
    with pytest.raises(EvalcoreError, match="is not an empty folder"):
        model_export.choose_run(protocol_results, tiny, None, None).write(tmp_path / "tiny")

    changed = read(folder := protocol_results.results.files[scores["run"].iloc[1]].folder)
    changed.assign(prediction=changed["prediction"].where(changed.index > 2, 1 - changed["prediction"])).to_parquet(
        folder / "predictions.parquet"
    )
    assert "3 of its 200 predictions differ" in export(trained, tiny, tmp_path / "again", code=1)

    import mlflow

    store_uri = f"sqlite:///{tmp_path}/mlflow.db"
    assert [evalcore.to_mlflow("s", store_uri, workspace=trained.root) for _ in range(2)] == [8, 0]
    client = mlflow.MlflowClient(store_uri)
    (logged,) = client.search_runs(
        [client.get_experiment_by_name("s").experiment_id], f"params.run = '{scores['run'].iloc[0]}'"
    )
    assert (logged.data.metrics["validation/accuracy"], logged.data.params["learning_rate"]) == (
        scores["value"].iloc[0],
        "0.001",
    )
    losses = read(protocol_results.results.files[scores["run"].iloc[0]].folder, "curve")["loss"].tolist()
    assert [point.value for point in client.get_metric_history(logged.info.run_id, "train/loss")] == pytest.approx(
        losses
    )


def export(place, recipe, folder, code=0):
    cli("export-model", "s", "--recipe", recipe, "--output", folder, "-w", place.root, code=code)
    return (folder / "README.md").read_text()


@pytest.mark.parametrize(
    ("name", "model"),
    [(name, TINY) for name in ("sample_similarity", "multilabel", "tagging", "squad_v2", "race")]
    + [("sample_entailment", "gpt2"), ("sample_similarity", "tfidf"), ("multilabel", "tfidf")],
)
def test_predict_gives_a_run_s_own_predictions_for_every_kind(tmp_path, shrunken, name, model):
    data = small_dataset(tmp_path, name)
    if model == "tfidf":
        spec = RunSpec(model=LINEAR_MODEL, data=data, training=Training(keep_weights=True), seed=0)
    else:
        spec = make_spec(data, shrunken(model) if model == "gpt2" else model, keep_weights=True)
    result = run(spec, tmp_path / "run")
    rows, folder = data.read("validation"), tmp_path / "run/weights"
    usage = InputFormat(task=data.task, is_pair="text2" in rows, max_length=spec.training.max_length)
    (folder / INPUT_FORMAT_FILE).write_text(usage.model_dump_json())
    inputs = rows[[column for column in ("words", "text", "text2", "options") if column in rows]]
    inputs.to_json(tmp_path / "new.jsonl", orient="records", lines=True)
    named = {role: role for role in ("text", "text2") if role in rows and "words" not in rows}
    arguments = local_checkpoint(folder), DatasetConfig(train=str(tmp_path / "new.jsonl"), **named)
    stored = read(tmp_path / "run").query("split == 'validation'")["prediction"]
    expected = display_of(data.task).written_answers(stored)
    assert predict_file(*arguments)[0]["prediction"].tolist() == (
        pytest.approx(expected, abs=1e-4) if stored.dtype.kind == "f" else expected
    )
    if name == "multilabel" and model == "tfidf":
        assert result.splits["validation"].metrics["macro_f1"] == 100
    if model == TINY and name != "race":  # a stock folder says enough by itself
        (folder / INPUT_FORMAT_FILE).unlink()
        assert len(predict_file(*arguments)[0]["prediction"].tolist()) == len(rows)


def test_entities_by_type_are_seqevals(tmp_path):
    from seqeval.metrics import classification_report

    data = small_dataset(tmp_path, "tagging")
    gold = data.read("validation")["label"].map(list)
    said = [[tag if (row + place) % 4 else "O" for place, tag in enumerate(tags)] for row, tags in enumerate(gold)]
    found = breakdown.by_class([pd.DataFrame({"label": gold, "prediction": said})], data.task).set_index("class")
    report = classification_report(list(gold), said, output_dict=True)
    for name, row in found.iterrows():
        assert (row[["precision", "recall", "f1"]] / 100).tolist() == pytest.approx(list(report[name].values())[:3])


def test_many_numbers_are_grouped_in_fifths_and_rare_values_together():
    numbers = breakdown.groups_of(pd.Series([*map(str, range(100, 0, -1)), ""]))
    assert list(numbers.categories) == ["1 to 20", "21 to 40", "41 to 60", "61 to 80", "81 to 100", "(empty)"]
    assert breakdown.groups_of(pd.Series(["a", "a", *(f"b{i}" for i in range(30))])).value_counts()["(others)"] == 11


def test_times_are_ranked_only_on_the_same_kind_of_device(workspace):
    def outcome(cell, seed):
        seconds, device = {"a": (9, "A100"), "b": (5, "A100"), "c": (1, "H100")}[cell.recipe]
        cost = {
            "is_trained_alone": True,
            "parameters": seconds,
            "size": 1,
            "training_seconds": seconds + seed,
            "examples_per_second": 1,
            "device": device,
        }
        return {"validation": guesses(0.8), "cost": cost}

    protocol_results = store(workspace, outcome, tasks=["rte"], recipes=list("abc")).read()
    found = recipe_costs(protocol_results.table, protocol_results.runs, protocol_results.columns[0])
    assert found["training_seconds"].tolist() == [11, 7, 3]
    assert [cheapest(found, cost) for cost in ("training_seconds", "parameters", "size")] == [{"b"}, {"c"}, set()]


def test_a_linear_model_refuses_settings_and_tasks_that_it_has_no_use_for(workspace):
    with pytest.raises(EvalcoreError, match="has no epochs"):
        inline.plan(workspace, tasks=["sample_reviews"], recipes=[{"model": "tfidf", "epochs": 2}])
    with pytest.raises(EvalcoreError, match="needs a task with classes"):
        expand_study(evalcore.Study(name="s", tasks=["squad"], recipes=["tfidf"]))


def test_datasets_objects_and_numpy_values_give_the_study_of_plain_ones():
    splits = {"train": datasets.Dataset.from_pandas(TRAIN), "dev": datasets.Dataset.from_pandas(DEV)}
    objects = datasets.DatasetDict(splits).class_encode_column("label")
    for given in (objects, {"train": TRAIN.astype({"label": "category"}), "validation": DEV}):
        loaded = load_user_data("own", evalcore.Study(name="s", data={"own": given}, recipes=["m"]).data["own"])
        assert (loaded.task.spellings, loaded.splits["validation"].equals(REVIEWS["validation"])) == (
            {"bad": "Bad", "good": "Good"},
            True,
        )
    swept = {
        "learning_rate": np.logspace(-5, -3, 3),
        "warmup": np.float32(0.1),
        "epochs": range(1, 3),
        "istar": {"weight": pd.Series([1, 2])},
    }
    plain = {"learning_rate": [1e-5, 1e-4, 1e-3], "warmup": 0.1, "epochs": [1, 2], "istar": {"weight": [1, 2]}}
    assert evalcore.Recipe(model="m", **swept) == evalcore.Recipe(model="m", **plain)
    with pytest.raises(EvalcoreError, match="needs one type in each column"):
        evalcore.Study(name="s", data={"own": pd.DataFrame({"text": ["a", 1], "label": [0, 1]})}, recipes=["m"])


def test_a_table_shows_as_one_in_a_notebook_gates_a_pipeline_and_goes_into_a_paper(workspace, tmp_path):
    imported(tmp_path, recipes=("old", "<new>"), tasks=("one", "two"))
    table = evalcore.table("s")
    shown = [DisplayFormatter().format(frame)[0]["text/html"] for frame in (table, table[["one"]])]
    assert ["ec-results" in html and "&lt;new&gt;" in html for html in shown] == [True, False]
    table["one"] = 0
    assert "ec-results" not in table._repr_html_()

    for baseline, code in ((["--baseline", "old"], 0), (["--baseline", "<new>"], 1), ([], 2)):
        cli("table", "s", "--fail-if-worse", *baseline, code=code)

    cli("paper", "s", "--output", tmp_path / "paper")
    assert {"table.tex", "methods.txt", "study.yaml"} <= {path.name for path in (tmp_path / "paper").iterdir()}
    figure = tmp_path / "paper/figures/differences.pdf"
    size = re.search(r"Page size: +([\d.]+)", subprocess.check_output(["pdfinfo", figure], text=True))
    assert float(size[1]) == pytest.approx(219, abs=2)
    assert "<new>" in subprocess.check_output(["pdftotext", figure, "-"], text=True)
    with pytest.raises(EvalcoreError, match="needs a study with `tune`"):
        evalcore.figure("s", "tuning")
    assert json.loads(evalcore.figure("s", "tasks", rows=["old"]).to_json())["data"][0]["x"] == [
        evalcore.table("s").at["old", "one"]
    ]
