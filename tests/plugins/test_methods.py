"""Methods in a study, and how a user's code is found and copied."""

import subprocess
import sys

import pytest

import evalcore
from evalcore import Recipe, Study
from evalcore.config.study_file import dump_study, load_study, parse_study
from evalcore.config.sweep import expand_study
from evalcore.errors import EvalcoreError
from evalcore.plugins.code_files import copy_code
from evalcore.plugins.loading import describe_with_location, load_user_code
from evalcore.system import paths
from evalcore.ui.launch.draft import Draft
from tests.support import ROOT, make_spec, method_code, small_dataset

MINE = """
from typing import Literal
import evalcore

class Mine(evalcore.Method):
    weight: float = 1.0
    layers: list[int] = [1]
    mode: Literal["a", "b"] = "a"
    prompt: str | None = None

    def term(self, step):
        import helper
        return helper.scaled(0)
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "helper.py").write_text("def scaled(value):\n    return 1 / value\n")
    return f"{tmp_path}/mine.py:Mine"


def checked(text, mine, tmp_path):
    study = parse_study(f"name: s\ntasks: [rte, stsb]\nmethods: {{mine: '{mine}'}}\n{text}")
    return study.checked_against({"mine": method_code(mine, tmp_path / "data").info})


def test_a_users_method_is_swept_inherited_and_switched_off_like_a_built_in_one(mine, tmp_path):
    text = """
training: {mine: {weight: 2e-1, layers: [1, 2], prompt: It was}}
recipes:
  - {name: off, model: m, mine: null, lora: {targets: [[query], [query, value]]}}
  - {name: defaults, model: m, mine: {}, aux_lm: {}}
  - {name: swept, model: m, mine: {mode: [a, b]}, per_task: {stsb: {mine: {layers: 3}}}}
"""
    study = checked(text, mine, tmp_path)
    found = {cell.recipe: cell.training.methods for cell in expand_study(study) if cell.task == "stsb"}
    assert {name: list(methods) for name, methods in found.items()} == {
        "off (lora.targets=[query])": ["lora"],
        "off (lora.targets=[query, value])": ["lora"],
        "defaults": ["mine", "aux_lm"],
        "swept (mine.mode=a)": ["mine"],
        "swept (mine.mode=b)": ["mine"],
    }
    assert found["defaults"] == {"mine": {}, "aux_lm": {"weight": 0.5}}
    assert found["swept (mine.mode=b)"]["mine"] == {"weight": 0.2, "layers": [3], "prompt": "It was", "mode": "b"}
    infos = {"mine": method_code(mine, tmp_path / "data").info}
    for again in (parse_study(dump_study(study)), Draft.of(study).study()):
        assert again.checked_against(infos) == study


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("mine: {wieght: 1}", r"recipes\[0\].training.mine: unknown field 'wieght'. Did you mean 'weight'"),
        ("mine: {weight: much}", "mine.weight: should be a number"),
        ("mine: {mode: c}", "mine.mode: 'c' is not valid"),
        ("mien: {}", r"recipes\[0\]: unknown field 'mien'. Did you mean 'mine'"),
        ("per_tasks: {rte: {epochs: 1}}", "Did you mean 'per_task'"),
        ("per_task: {rte: {istra: {}}}", "per_task.rte: unknown field 'istra'. Did you mean 'istar'"),
        ("lora: {r: 4}", "Did you mean 'rank'"),
        ("lora: {}, freeze_encoder: true", "leave out freeze_encoder"),
        ("class_weights: {entails: 2}", "RTE has no class 'entails'"),
        ("class_weights: 2", "should be balanced, or weights by class"),
        ("per_task: {stsb: {label_smoothing: 0.1}}", "none of its tasks has labels of a kind that takes it"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(mine, tmp_path, recipe, message):
    with pytest.raises(EvalcoreError, match=message):
        expand_study(checked(f"recipes: [{{model: m, {recipe}}}]", mine, tmp_path))


def test_the_id_has_the_codes_content_and_no_name_path_or_default(mine, tmp_path):
    data = small_dataset(tmp_path)
    first = make_spec(data, methods={"mine": mine}).id
    (tmp_path / "renamed.py").write_bytes(b"\xef\xbb\xbf" + MINE.replace("\n", "\r\n").encode())
    assert make_spec(data, methods={"other": f"{tmp_path}/renamed.py:Mine"}, other={"weight": 1.0}).id == first
    ids = {first, make_spec(data).id, make_spec(data, methods={"mine": mine}, mine={"weight": 2}).id}
    for file in ("mine.py", "helper.py"):
        (tmp_path / file).write_text((tmp_path / file).read_text() + "LIMIT = 1\n")
        ids.add(make_spec(data, methods={"mine": mine}).id)
    assert len(ids) == 5


def test_the_copy_runs_after_the_files_are_gone_and_an_error_names_the_users_line(mine, tmp_path):
    code = copy_code(mine, tmp_path / "data")
    for file in tmp_path.glob("*.py"):
        file.unlink()
    with pytest.raises(ZeroDivisionError) as raised:
        load_user_code(code, tmp_path / "data")().term(None)
    assert describe_with_location(raised.value) == f"{tmp_path}/helper.py, line 2: ZeroDivisionError: division by zero"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    files = {
        "tricks/__init__.py": "",
        "tricks/numbers.py": "HALF = 0.5\n",
        "tricks/methods.py": "import evalcore\nfrom .numbers import HALF\nclass Half(evalcore.Method):\n"
        "    weight: float = HALF\n    def term(self, step): return 0\n",
        "tricks-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tricks\nVersion: 1\n",
        "tricks-1.dist-info/entry_points.txt": "[evalcore.methods]\nhalf = tricks.methods:Half\n",
    }
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    monkeypatch.syspath_prepend(site)
    return site


def test_an_entry_point_needs_no_line_in_the_study_and_is_copied_too(installed, tmp_path):
    study = Study(name="s", recipes=[Recipe(model="m", half={})])
    assert study.methods == {"half": "tricks.methods:Half"}
    before = method_code(study.methods["half"], tmp_path / "data")
    (installed / "tricks/numbers.py").write_text("HALF = 0.25\n")
    sys.path[:] = [place for place in sys.path if not place.startswith(str(tmp_path / "data"))]
    sys.modules.pop("tricks")
    after = method_code(study.methods["half"], tmp_path / "data")
    assert (load_user_code(before, tmp_path / "data").weight, load_user_code(after, tmp_path / "data").weight) == (
        0.5,
        0.25,
    )


def test_a_study_file_finds_files_and_packages_beside_it(mine, installed):
    (installed / "study.yaml").write_text(
        "name: s\nmethods: {a: tricks.methods:Half, b: ../mine.py:Mine}\nrecipes: [m]"
    )
    assert load_study(installed / "study.yaml").methods == {
        "a": f"{installed}/tricks/methods.py:Half",
        "b": f"{installed}/../mine.py:Mine",
    }


def test_a_shared_server_takes_code_only_from_its_allowed_folders(mine, installed, tmp_path):
    class Inline(evalcore.Method):
        def term(self, step):
            return 0

    (allowed := tmp_path / "allowed").mkdir()
    (allowed / "link.py").symlink_to(tmp_path / "mine.py")
    (allowed / "fine.py").write_text("")
    (allowed / "imports.py").write_text("import link")
    inline = Study(name="s", methods={"inline": Inline}, recipes=["m"]).methods["inline"]
    paths.restrict_to_folders([tmp_path], [allowed])
    try:
        for refused in (
            mine,
            f"{allowed}/link.py:A",
            f"{allowed}/imports.py:A",
            "json:loads",
            "tricks.numbers:A",
            inline,
        ):
            with pytest.raises(EvalcoreError, match="--allow"):
                copy_code(refused, tmp_path / "data")
        for taken in (f"{allowed}/fine.py:A", "tricks.methods:Half"):
            assert copy_code(taken, tmp_path / "data").trusted
    finally:
        paths.restrict_to_folders(None)


NOTEBOOK = """
import sys
from pathlib import Path
from IPython.core.interactiveshell import InteractiveShell
from evalcore.plugins.code_files import copy_code
from evalcore.plugins.loading import describe_with_location, load_user_code
from evalcore.config.study_file import dump_study, parse_study

shell, root, codes = InteractiveShell.instance(), Path(sys.argv[1]), []
cells = [
    "import evalcore, math as m\\nfrom fractions import Fraction\\nSCALE = 3\\nunused = open(__import__('os').devnull)",
    "def helper(x):\\n    return m.floor(Fraction(SCALE, x))",
    "%time 1\\nclass Mine(evalcore.Method):\\n    def term(self, step):\\n        return helper(step)",
    "study = evalcore.Study(name='s', methods={'mine': Mine}, recipes=['m'])",
]
for _ in range(2):
    for cell in cells:
        shell.run_cell(cell, store_history=True).raise_error()
    codes.append(copy_code(parse_study(dump_study(shell.user_ns["study"])).methods["mine"], root))
assert codes[0].identity == codes[1].identity
method = load_user_code(codes[0], root)()
assert method.term(2) == 1
try:
    method.term(0)
except ZeroDivisionError as error:
    print(describe_with_location(error))
shell.run_cell("SCALE = unused")
print(shell.run_cell(cells[-1]).error_in_exec)
"""


def test_a_notebooks_class_brings_what_it_uses_and_keeps_its_id_when_the_cells_run_again(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    done = subprocess.run([sys.executable, "-c", NOTEBOOK, tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "<ipython-input-2-" in done.stdout
    assert ">, line 2: ZeroDivisionError" in done.stdout
    assert "it uses the variable 'SCALE', a TextIOWrapper" in done.stdout


def test_kinds_and_built_in_methods_load_without_torch():
    program = """
import pkgutil, sys, evalcore
from evalcore import *
from evalcore import registry
from evalcore.config.method_info import built_in_methods
list(map(pkgutil.resolve_name, registry.KINDS.values())), built_in_methods()
sys.exit("torch" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0
