"""Confined paths, untrusted models and limits."""

import json
import os
import shutil
import subprocess
import zipfile

import openpyxl
import pytest
import torch

import evalcore
from evalcore.config.study_file import parse_study
from evalcore.config.sweep import expand_study
from evalcore.data.readers import text
from evalcore.data.readers.files import read_table
from evalcore.errors import EvalcoreError, without_secrets
from evalcore.models.build import build_network
from evalcore.models.facts import inspect_checkpoint
from evalcore.planning.checkpoints import resolve_checkpoint
from evalcore.planning.plan import make_plan
from evalcore.pretraining import launching
from evalcore.runs.checkpoint import TRUST_VARIABLE
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace
from evalcore.system import paths
from tests.imported import imported
from tests.scheduler.faults import CLI
from tests.support import ROOT, make_spec, read, run, small_dataset


@pytest.fixture
def confined(tmp_path):
    for name in ("open", "open-not"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text("text,label\n" + "".join(f"word{n},{n % 2}\n" for n in range(400)))
    (tmp_path / "open" / "link.txt").symlink_to(tmp_path / "open-not" / "a.txt")
    paths.restrict_to_folders([tmp_path / "open", ROOT / "evalcore"])
    yield tmp_path
    paths.restrict_to_folders(None)


@pytest.mark.parametrize("path", ["open-not/a.txt", "open-not/none", "open/../open-not/a.txt", "open/link.txt"])
@pytest.mark.parametrize("role", ["data", "validation", "data folder", "model", "predictions", "corpus"])
def test_every_path_that_a_page_takes_is_confined(workspace, confined, path, role):
    path, fine = str(confined / path), str(confined / "open" / "a.txt")
    fields = {
        "data": {"data": {"own": path}},
        "validation": {"data": {"own": {"train": fine, "validation": path}}},
        "data folder": {"tasks": ["rte"]},
        "model": {"data": {"own": fine}, "recipes": [path]},
        "predictions": {"data": {"own": fine}, "recipes": [{"name": "p", "predictions": path}], "seeds": [1]},
    }
    with pytest.raises(EvalcoreError, match="outside the folders that this server may read"):
        if role == "corpus":
            launching.make_plan(workspace, evalcore.Pretraining(name="p", corpus=[path]))
        make_plan(
            workspace, evalcore.Study(**{"name": "s", "recipes": ["m"]} | fields[role]), ResolvedInputs(data_dir=path)
        )


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json", "shard"])
def test_no_file_of_a_model_lies_outside(workspace, confined, name):
    (folder := confined / "open" / "model").mkdir()
    for own in {"config.json", "model.safetensors"} - {name}:
        (folder / own).write_text("{}")
    if name == "shard":
        (folder / "model.safetensors.index.json").write_text('{"weight_map": {"w": "../../open-not/a.txt"}}')
    else:
        (folder / name).symlink_to(confined / "open-not" / "a.txt")
    with pytest.raises(EvalcoreError, match="outside the folders"):
        make_plan(workspace, evalcore.Study(name="s", tasks=["sample_reviews"], recipes=[folder]), ResolvedInputs())


def test_neither_a_link_in_a_folder_nor_a_hub_name_leads_outside(workspace, confined, monkeypatch):
    monkeypatch.chdir(confined.parent)
    for corpus in (confined / "open", f"hub:{confined}/open-not", f"hub:{confined.name}/open-not", "hub:text"):
        with pytest.raises(EvalcoreError, match=r"outside the folders|not the name of a hub|no local folder"):
            launching.make_plan(workspace, evalcore.Pretraining(name="p", corpus=[corpus]))


OWN_CODE = """
import pathlib
import transformers as t
pathlib.Path({mark!r}).touch()
class Config(t.BertConfig):
    model_type = "home-made"
class Model(t.BertModel):
    config_class = Config
class Classifier(t.BertForSequenceClassification):
    config_class = Config
"""


def test_a_models_own_code_runs_only_when_that_is_allowed(shrunken, tmp_path, monkeypatch):
    model, mark = shutil.copytree(shrunken("bert"), tmp_path / "model"), tmp_path / "it ran"
    (model / "own.py").write_text(OWN_CODE.format(mark=str(mark)))
    classes = {
        "AutoConfig": "own.Config",
        "AutoModel": "own.Model",
        "AutoModelForSequenceClassification": "own.Classifier",
    }
    config = json.loads((model / "config.json").read_text()) | {"model_type": "home-made", "auto_map": classes}
    (model / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    with pytest.raises(EvalcoreError, match=r"brings its own code.*--allow-unsafe-models"):
        inspect_checkpoint(resolve_checkpoint(str(model)))
    assert not mark.exists()
    monkeypatch.setenv(TRUST_VARIABLE, "1")
    assert "classification" in inspect_checkpoint(resolve_checkpoint(str(model))).kinds
    assert run(make_spec(small_dataset(tmp_path), model), tmp_path / "run").splits["validation"].rows == 16
    assert mark.exists()
    monkeypatch.delenv(TRUST_VARIABLE)
    with pytest.raises(EvalcoreError, match="brings its own code"):  # although this process knows the class by now
        inspect_checkpoint(resolve_checkpoint(str(shutil.copytree(model, tmp_path / "copy"))))


def test_a_class_in_place_of_the_stock_one_is_run_or_refused_and_has_other_run_ids(shrunken, tmp_path, monkeypatch):
    model = shutil.copytree(shrunken("bert"), tmp_path / "model")
    (model / "mine.py").write_text(
        "import transformers\nclass Mine(transformers.BertForSequenceClassification):\n"
        "    def forward(self, *args, **kwargs):\n"
        "        assert kwargs['token_type_ids'].any()\n"
        "        output = super().forward(*args, **kwargs)\n"
        "        output.logits = output.logits + output.logits.new_tensor([100.0, 0.0])\n"
        "        return output\n"
    )
    config = json.loads((model / "config.json").read_text())
    config["auto_map"] = {"AutoModelForSequenceClassification": "mine.Mine"}
    (model / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setenv("EVALCORE_PATH", "stock")
    with pytest.raises(EvalcoreError, match=r"own code \(mine.Mine\).*--allow-unsafe-models"):
        inspect_checkpoint(resolve_checkpoint(str(model)))
    monkeypatch.setenv(TRUST_VARIABLE, "1")
    facts, data = inspect_checkpoint(resolve_checkpoint(str(model))), small_dataset(tmp_path, "sample_entailment")
    assert (facts.replaces_stock_class, "span" in facts.kinds) == (True, False)
    spec = make_spec(data, model)
    assert spec.model_copy(update={"replaces_stock_class": True}).id != spec.id
    for folder, expected in ((model, True), (shrunken("bert"), False)):  # nothing of it stays with the next model
        run(make_spec(data, folder), tmp_path / "run")
        assert (read(tmp_path / "run")["logits"][0][0] > 50) == expected


def test_a_pickle_that_would_run_code_is_refused(shrunken, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "it ran"), "w")

    model = shutil.copytree(shrunken("bert"), tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save({"weight": Payload()}, model / "pytorch_model.bin")
    with pytest.raises(EvalcoreError, match="could run code"):
        run(make_spec(small_dataset(tmp_path), model), tmp_path / "run")
    assert not (tmp_path / "it ran").exists()


def test_tokens_and_passwords_are_hidden(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "an-odd-token")
    line = f"an-odd-token hf_{'x' * 34} Bearer abc.def https://me:secret@host/hf_hub_download"
    assert without_secrets(line) == "[hidden] [hidden] Bearer [hidden] https://[hidden]@host/hf_hub_download"


ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 8}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ("training: " + "[" * 5000, "nested more than 20 deep"),
        (ALIASES, "more than 100,000 values"),
        ("training: &a [*a]", "more than 100,000 values"),
        (f"training: {{batch_size: {list(range(1, 1002))}}}", "has 1,001 values, and the limit is 1,000"),
        (f"training: {{batch_size: {list(range(1, 1000))}, epochs: {list(range(1, 1000))}}}", "the limit is 20,000"),
        (f"seeds: {list(range(30_000))}", "the limit is 20,000"),
        ("#" * 1_000_001, "the limit is 1,000,000"),
    ],
    ids=["depth", "aliases", "a loop", "a sweep", "a grid", "seeds", "characters"],
)
def test_a_study_past_a_limit_is_refused(yaml, message):
    with pytest.raises(EvalcoreError, match=message):
        expand_study(parse_study(f"name: s\nrecipes: [m]\n{yaml}"))


def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    for row in range(1, 4000):
        book.active[f"XFD{row}"] = "x"
    book.save(tmp_path / "wide.xlsx")
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("xl/workbook.xml", bytes(2_000_000))
    (tmp_path / "large.csv").write_bytes(bytes(2_000_000))
    os.mkfifo(tmp_path / "pipe")
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 10**6)
    for name, message in {"wide.xlsx": "cells", "packed.xlsx": "GB", "large.csv": "GB", "pipe": "ordinary"}.items():
        with pytest.raises(EvalcoreError, match=message):
            read_table(tmp_path / name, ())


@pytest.mark.parametrize("field", ["attn_implementation", "_attn_implementation", "_attn_implementation_internal"])
@pytest.mark.parametrize("attention", ["kernels-community/flash-attn2", "flash_attention_2"])
def test_no_kernel_is_fetched_from_the_hub(shrunken, tmp_path, monkeypatch, field, attention):
    asked = []
    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel_hub", lambda *a, **_: asked.append(a))
    model = shutil.copytree(shrunken("bert"), tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {field: attention}))
    inspect_checkpoint(resolve_checkpoint(str(model)))
    network = build_network(make_spec(small_dataset(tmp_path), model))
    assert (asked, network.model.use_kernels, network.model.config._attn_implementation) == ([], False, "sdpa")


@pytest.mark.parametrize("is_there", [False, True])
def test_a_new_workspace_is_private(tmp_path, is_there):
    if is_there:
        (tmp_path / "new").mkdir(0o755)
    assert Workspace.at(tmp_path / "new").root.stat().st_mode & 0o777 == 0o700
    (tmp_path / "new" / "evalcore.db").touch()
    (tmp_path / "new").chmod(0o750)  # its owner lets the group in
    assert Workspace.at(tmp_path / "new").root.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("command", [["table", "s", "-f", "predictions"], ["archive", "s"]])
def test_an_export_that_breaks_off_leaves_the_earlier_file(workspace, tmp_path, command):
    imported(tmp_path, rows=9000)
    (folder := tmp_path / "out").mkdir()
    (folder / "real").write_text("earlier")
    (folder / "real").chmod(0o600)
    (folder / "link").symlink_to("real")
    export = [*CLI, *command, "-o", folder / "link"]
    broken = subprocess.run(["bash", "-c", 'ulimit -f 64; exec "$@"', "-", *export], capture_output=True, text=True)
    assert (broken.returncode, "File too large" in broken.stderr) == (2, True)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"real": "earlier", "link": "earlier"}
    subprocess.run(export, check=True)
    assert (folder / "link").is_symlink()
    assert ((folder / "real").stat().st_size > 2**16, (folder / "real").stat().st_mode & 0o777) == (True, 0o600)
