"""Seeded property tests of the readers, the specs and the exports."""

import contextlib
import csv
import io
import json
import re
import uuid

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from evalcore import EvalcoreError, Study
from evalcore.config.study_file import dump_study, parse_study
from evalcore.config.sweep import expand_study
from evalcore.config.training import Training
from evalcore.data.catalogue import find_task
from evalcore.data.sources import read_folder
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.load import load_user_data
from evalcore.report import escape
from evalcore.report.exports import FORMATS
from evalcore.report.sheet import Sheet
from evalcore.store.workspace import Workspace
from evalcore.system.paths import safe_join
from evalcore.ui.launch import uploads
from tests.config.test_identity import CHANGES
from tests.stored import store


def seeded(examples):
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


AWKWARD = st.sampled_from([*"\"',;|\\&%$#_{}[]<>=+-@*`~^:!é中😀 ", "NA", "null", "no", "1e3", "..", "/", "&amp;", "x"])
PRINTABLE = st.characters(exclude_categories=["Cc", "Cs", "Cn", "Zl", "Zp", "Cf"])
NAMES = st.lists(AWKWARD | PRINTABLE, min_size=1, max_size=10).map("".join).filter(lambda name: name == name.strip())
TEXTS = st.lists(AWKWARD | PRINTABLE | st.sampled_from("\t\n"), max_size=12).map(lambda parts: f"a{''.join(parts)}z")
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "semicolons.csv": lambda frame, path: frame.to_csv(
        path, index=False, sep=";", encoding="utf-16", lineterminator="\r\n"
    ),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, force_ascii=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def written(folder, ending, texts):
    frame = pd.DataFrame({"text": texts, "label": [("bad", "good")[n % 2] for n in range(len(texts))]})
    WRITERS[ending](frame, path := folder / f"own.{ending}")
    return path


@pytest.mark.parametrize("ending", WRITERS)
@seeded(25)
@given(texts=st.lists(TEXTS, min_size=10, max_size=14))
def test_any_text_is_read_as_it_was_written(tmp_path, ending, texts):
    rows = load_user_data("own", DatasetConfig(train=str(written(tmp_path, ending, texts)))).whole
    assert (rows["text"].tolist(), rows["label"].tolist()) == (texts, [n % 2 for n in range(len(texts))])


CUTS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=3) | AWKWARD.map(str.encode)), max_size=3
)


def spoil(path, cuts):
    content = path.read_bytes()
    for share, length, other in cuts:
        start = int(share * len(content))
        content = content[:start] + other + content[start + length :]
    path.write_bytes(content)


@pytest.mark.parametrize("ending", WRITERS)
@seeded(50)
@given(cuts=CUTS)
def test_a_damaged_file_is_read_or_refused_with_a_message(tmp_path, ending, cuts):
    spoil(path := written(tmp_path, ending, [f"text {n}" for n in range(12)]), cuts)
    try:
        assert load_user_data("own", DatasetConfig(train=str(path))).whole["text"].map(type).eq(str).all()
    except EvalcoreError as error:
        assert str(path) in str(error)


QUESTION = {"id": "1", "question": "Who?", "answers": [{"text": "Ada", "answer_start": 0}]}
FOLDERS = {
    "rte": "index\tsentence1\tsentence2\tlabel\n0\ta\tb\tentailment\n1\tc\td\tnot_entailment\n",
    "squad": json.dumps({"data": [{"paragraphs": [{"context": "Ada came.", "qas": [QUESTION] * 2}]}]}),
}


@pytest.mark.parametrize("task", FOLDERS)
@seeded(60)
@given(cuts=CUTS)
def test_a_damaged_data_folder_is_read_or_refused_with_a_message(tmp_path, task, cuts):
    entry = find_task(task)
    (tmp_path / entry.folder.name).mkdir(exist_ok=True)
    for file in entry.folder.files.values():
        (path := tmp_path / entry.folder.name / file).write_text(FOLDERS[task])
    spoil(path, cuts)
    try:
        assert all(len(rows) in (1, 2) for rows in read_folder(entry, tmp_path).values())
    except EvalcoreError as error:
        assert cuts
        assert entry.folder.name in str(error)


SCALARS = st.none() | st.booleans() | st.integers(-2, 2**70) | st.floats() | NAMES
KEYS = st.sampled_from([*Study.model_fields, *Training.model_fields, "model", "weight", "rte", "train", "predictions"])
VALUES = st.recursive(
    SCALARS, lambda own: st.lists(own, max_size=3) | st.dictionaries(KEYS | NAMES, own, max_size=3), max_leaves=6
)


@seeded(400)
@given(place=st.sampled_from(["top", "recipe", "training"]), fields=st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_study_file_is_valid_or_refused_with_a_message(place, fields):
    inner = {"top": fields, "recipe": {"recipes": [{"model": "m"} | fields]}, "training": {"training": fields}}
    try:
        study = parse_study(json.dumps({"name": "s", "tasks": ["rte"], "recipes": ["m"]} | inner[place]))
    except EvalcoreError as error:
        assert any(name in str(error) for name in fields) or "recipes[0]" in str(error)
    else:
        assert parse_study(dump_study(study)) == study
        with contextlib.suppress(EvalcoreError):  # settings that exclude each other
            assert expand_study(study)


# These depend on other settings, or on another recipe.
DEPENDENT = {"probe", "prompt", "shots", "geometry_only", "zero_shot", "pick_threshold", "start_from", "quantize"}


@seeded(100)
@given(names=st.sets(st.sampled_from(sorted(CHANGES.keys() - DEPENDENT)), max_size=5))
def test_valid_settings_reach_the_cell_through_a_study_file(names):
    settings = {name: CHANGES[name] for name in names}
    study = parse_study(dump_study(Study(name="s", tasks=["rte"], recipes=[{"model": "m"} | settings])))
    assert expand_study(study)[0].written.model_dump(include=names) == settings


@seeded(100)
@given(
    name=NAMES,
    rates=st.lists(st.floats(1e-9, 1), min_size=1, max_size=3, unique=True),
    seeds=st.sets(st.integers(0, 2**32 - 1), min_size=1, max_size=4),
)
def test_a_study_survives_its_file(name, rates, seeds):
    study = Study(
        name=name, tasks=["rte"], seeds=sorted(seeds), recipes=[{"name": name, "model": "m", "learning_rate": rates}]
    )
    assert parse_study(dump_study(study)) == study
    assert [cell.training.learning_rate for cell in expand_study(study)] == rates


@seeded(30)
@given(name=NAMES, score=st.floats(0, 100))
def test_every_export_keeps_a_name_as_text_and_a_score_unchanged(tmp_path, name, score):
    workspace = Workspace.at(tmp_path / uuid.uuid4().hex)
    protocol_results = store(
        workspace, lambda *_: score, tasks=["rte"], seeds=[1], recipes=[{"name": name, "model": "m"}]
    ).read()
    made = {
        key: FORMATS[key].content(Sheet(protocol_results.table), protocol_results, as_file=False)
        for key in ("csv", "md", "latex", "xlsx", "json")
    }
    (row,) = csv.DictReader(io.StringIO(made["csv"].decode()))
    assert row["recipe"] in (name, f"'{name}")
    assert row["recipe"][0] not in "=+-@"
    assert float(row["RTE"]) == pytest.approx(score, abs=1e-4)
    assert json.dumps(name) in json.dumps(json.loads(made["json"]))
    book = openpyxl.load_workbook(io.BytesIO(made["xlsx"]))
    assert {cell.data_type for sheet in book for row in sheet for cell in row if cell.value == name} == {"s"}
    parsed = [own for own in MarkdownIt().enable("table").parse(made["md"].decode()) if own.type == "inline"]
    assert ([own.type for own in parsed[2].children], parsed[2].children[0].content) == (["text"], name)
    assert escape.latex(name) in made["latex"].decode()
    commands = r"\\[&%$#_{}]|\\ensuremath\{[^}]*\}|\\texttt\{\\char34\}|\{\\[a-zA-Z]+\}|\{[\[\]*]?\}|\$[^$]*\$"
    bare = re.sub(commands, "", escape.latex(re.sub("[À-ſ]", "", name)))  # Accents compile in a test of their own.
    assert not set(bare) & set("\\&%$#_{}~^")


@seeded(200)
@given(name=st.lists(AWKWARD | st.sampled_from(["../", "\\", "C:", "\0", "."]), max_size=6).map("".join))
def test_no_name_leads_out_of_the_workspace(tmp_path, name):
    workspace = Workspace.at(tmp_path / "workspace")
    assert tmp_path.joinpath(uploads.store_upload(workspace, name, b"x")).resolve().parent.parent == workspace.uploads
    with contextlib.suppress(EvalcoreError):
        assert workspace.root in safe_join(workspace.root, name).resolve().parents
