"""Whatever rows, columns, names and decimals are chosen, every format has the page's figures."""

import csv
import io
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from evalcore.analysis.arranging import arrange_table
from evalcore.report.charts import Charts
from evalcore.report.exports import FORMATS
from evalcore.report.html_table import results_html
from evalcore.report.palette import Palette
from evalcore.report.sheet import Sheet
from evalcore.report.verdict_sentences import comparison_sentence
from evalcore.results.loading import Results
from tests.imported import PAPER_RECIPES, PAPER_TASKS, paper
from tests.report.printed import READERS, exported, html
from tests.stored import guesses, store

SHARES = {"alpha": 0.8925, "beta": 0.705, "gamma": 0.2625, "delta": 0.6275}  # halves, at no decimal and at one
KEYS = ["RTE", "CoLA", "SST-2", "AVG"]


@pytest.fixture
def results(workspace):
    def outcome(cell, seed):
        if (cell.recipe, cell.task) != ("delta", "sst2"):
            return guesses(SHARES[cell.recipe] + (seed - 2) / 100, seed)
        return None

    recipes = [{"name": name, "model": "m", "holdout": 0.1 * (name == "beta")} for name in SHARES]
    return store(workspace, outcome, tasks=["rte", "cola", "sst2"], recipes=recipes)


def arranged(protocol_results, rows=(), columns=(), names=None, decimals=1, baseline="alpha", **more):
    table, verdicts = arrange_table(
        protocol_results.table, protocol_results.verdicts(baseline), rows, columns, names or {}
    )
    return Sheet(table, decimals, verdicts, **more)


@settings(
    max_examples=12, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
)
@given(
    rows=st.lists(st.sampled_from(list(SHARES)), min_size=1, unique=True),
    columns=st.lists(st.sampled_from(KEYS), min_size=1, unique=True),
    renamed=st.sets(st.sampled_from([*SHARES, *KEYS])),
    decimals=st.integers(0, 6),
    protocol=st.sampled_from(["amos", "istar"]),
)
def test_every_format_shows_the_pages_figures(results, rows, columns, renamed, decimals, protocol):
    protocol_results, names = (
        results.read(protocol),
        {name: f"New {index}" for index, name in enumerate(sorted(renamed))},
    )
    sheet = arranged(protocol_results, rows, columns, names, decimals)
    page = html(results_html(sheet).encode())
    assert list(page) == [names.get(row, row) for row in rows]
    files = exported(sheet, protocol_results)
    for name, read in READERS.items():
        assert list(read(files[name]).items()) == list(page.items()), name

    with_runs = [name for name, figures in page.items() if set(figures) != {"–"} or "AVG" in columns]
    workbook = pd.read_excel(io.BytesIO(files["xlsx"]), "Runs")
    assert list(workbook["recipe"].unique()) == with_runs
    for name in ("runs", "predictions"):
        listed = csv.DictReader(io.StringIO(files[name].decode("utf-8-sig")))
        assert list(dict.fromkeys(row["recipe"] for row in listed)) == with_runs
    drawn = {text for trace in Charts(sheet, protocol_results).draw("tasks").data for text in trace.text}
    assert {re.match(r"-?[\d.]+", text)[0] for text in drawn} == set(np.ravel(list(page.values()))) - {"–"}
    # The baseline is named beside the verdicts even where its row is left out.
    gone = (set(SHARES) - set(rows) - {"alpha"}) | (renamed & (set(rows) | {"alpha"}))
    report = files["html"].decode().rpartition("</script></head>")[2]
    assert [name for name in gone if re.search(rf"\b{name}\b", report + files["latex"].decode())] == []


def test_the_summary_sentence_has_the_chosen_names_and_decimals(results):
    sheet = arranged(results.read(), names={"alpha": "Base", "RTE": "Entailment"}, columns=["RTE"], decimals=2)
    assert comparison_sentence(sheet) == "Against Base on Entailment: beta, delta and gamma are worse."
    two_rows = replace(sheet, table=replace(sheet.table, rows=sheet.table.rows[:2]))
    assert comparison_sentence(two_rows) == "beta is 18.75 points worse than Base on Entailment."


def test_a_row_may_take_the_name_of_one_that_is_left_out_but_not_its_verdicts(results):
    sheet = arranged(results.read(), rows=["alpha", "beta"], names={"beta": "gamma"})
    assert sheet.verdict(sheet.table.rows[1], "RTE").gap == pytest.approx(70.5 - 89.25)


def test_no_two_recipes_share_a_colour():
    palette = Palette(map(str, range(200)))
    assert len({palette.colour(str(index)) for index in range(200)}) == 200


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed.")
@pytest.mark.parametrize("decimals", [0, 1])
def test_libreoffice_displays_the_pages_cells(results, tmp_path, decimals):
    sheet = arranged(results.read("istar"), decimals=decimals)
    (tmp_path / "t.xlsx").write_bytes(FORMATS["xlsx"].content(sheet, results.read("istar")))
    as_shown = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(["soffice", profile, "--headless", "--convert-to", as_shown, "t.xlsx"], cwd=tmp_path, check=True)
    displayed = list(csv.reader(io.StringIO((tmp_path / "t.csv").read_text(encoding="utf-8"))))[1:5]
    assert displayed == [
        [row.name, *(c.value.strip("–") + (c.spread and f" ± {c.spread}") + c.symbols for c in cells)]
        for row, cells in sheet.cells()
    ]


def compiled(folder, table, options):
    """Its log, its text and the smallest font that it uses."""
    opening = rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}\pdfcompresslevel=0\pdfobjcompresslevel=0"
    (folder / "t.tex").write_text(rf"{opening}\begin{{document}}Text{table}\end{{document}}", encoding="utf-8")
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "t.tex"], cwd=folder, stdin=subprocess.DEVNULL)
    content = (folder / "t.pdf").read_bytes()
    assert not re.search(rb"\n0\.\d+ 0 0 0\.\d+ \S+ \S+ cm", content), "Something is scaled."
    text = subprocess.check_output(["pdftotext", "-raw", "t.pdf", "-"], cwd=folder, text=True)
    return log.decode(errors="replace"), text, min(map(float, re.findall(rb"/F\d+ ([\d.]+) Tf", content)))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed.")
def test_a_papers_table_fits_one_column_or_two_at_eight_points(workspace, tmp_path):
    paper(tmp_path)
    results = Results.load(workspace, ["paper"])
    long = {"Ours": "an/unusually-long_name=that.has.no.space.in.it.at.all", "Spam": "A title of many words 中文"}
    for protocol, choice, options in [
        ("istar", {}, "onecolumn"),
        ("istar", {"decimals": 3, "names": long}, "onecolumn"),
        ("istar", {"text_width": 455}, "twocolumn"),
        ("amos", {}, "twocolumn"),
        ("amos", {"columns": PAPER_TASKS[:2], "rows": PAPER_RECIPES[:5]}, "twocolumn"),
    ]:
        protocol_results = results.read(protocol)
        sheet = arranged(protocol_results, baseline="BERT-base", **choice)
        table = FORMATS["latex"].write(sheet, protocol_results)
        log, text, smallest = compiled(tmp_path, table, options)
        assert (re.findall("Overfull.*|Float too large.*", log), smallest > 7.9) == ([], True), choice
        assert all(cell.value in text for _, cells in sheet.cells() for cell in cells)
        assert ("{table*}" in table) == ("rows" not in choice)
        assert table.count(r"\begin{tabular}") == 1 or "text_width" not in choice
