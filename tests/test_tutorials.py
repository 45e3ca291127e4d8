"""Follow each tutorial as a reader would: save its files, and run its commands."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from tests.support import ROOT


def follow(name, folder):
    """A block whose first line is `# NAME` is saved under that name. Return what the `sh` blocks print."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = ""
    for block in MarkdownIt().parse((ROOT / "docs" / "tutorials" / name).read_text(encoding="utf-8")):
        if block.info in ("yaml", "python"):
            (folder / block.content.splitlines()[0].removeprefix("# ")).write_text(block.content, encoding="utf-8")
        elif block.info == "sh":
            done = subprocess.run(["bash", "-ec", block.content], cwd=folder, env=variables, capture_output=True)
            assert done.returncode == 0, (block.content, done.stdout.decode(), done.stderr.decode())
            printed += done.stdout.decode()
    return printed


def test_from_a_csv_file_to_a_verdict_and_a_table(workspace, tmp_path):
    printed = follow("first-comparison.md", tmp_path)
    assert re.search(r"fine-tuned +9\d\.\d▲", printed)
    assert pd.read_csv(tmp_path / "table.csv")["recipe"].tolist() == ["frozen", "fine-tuned", "TF-IDF"]


def test_from_labels_to_check_to_the_slices_where_cleaning_helped(workspace, tmp_path):
    printed = follow("new-data.md", tmp_path)
    assert re.search(r"cleaned +\d\d\.\d¶▲", printed)
    assert re.search(r"0 added, 0 removed and \d\d relabelled", printed)
    assert re.search(r"texts with a negation +\d+ +\+.* better", printed)


@pytest.mark.slow
def test_from_a_method_of_your_own_to_a_papers_table(workspace, tmp_path):
    follow("own-method.md", tmp_path)
    table = (tmp_path / "table.tex").read_text(encoding="utf-8")
    assert all(part in table for part in (r"\toprule", "plain", "penalty"))
    assert (tmp_path / "seeds.pdf").read_bytes().startswith(b"%PDF")
    assert "mean square" in (tmp_path / "methods.txt").read_text(encoding="utf-8")
