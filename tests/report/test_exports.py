import csv
import io
import json
import shutil
import subprocess
from html.parser import HTMLParser

import openpyxl
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from evalcore.analysis.arranging import arrange_table
from evalcore.errors import EvalcoreError
from evalcore.report import escape, words
from evalcore.report.charts import Charts
from evalcore.report.exports import FORMATS
from evalcore.report.html_table import results_html
from evalcore.report.sheet import Sheet
from tests.stored import guesses, store
from tests.support import HOSTILE

NAMES = [HOSTILE, "=1+1", "[x] λ é 中 ~^#"]


@pytest.fixture
def protocol_results(workspace):
    def outcome(cell, seed):
        predictions = guesses(0.6 + 0.15 * NAMES.index(cell.recipe) + seed / 100, seed, rows=4000)
        if cell.task == "sst2":
            return {"validation": predictions, "train_subset": "9 of 67,349 rows"}
        return None if (cell.recipe, seed) == (NAMES[1], 3) else predictions

    recipes = [{"name": name, "model": "m"} for name in NAMES]
    fields = {"name": "100% _mine_", "protocol": "istar", "reduced": True, "tasks": ["sst2", "rte"]}
    return store(workspace, outcome, recipes=recipes, **fields).read(published=True)


@pytest.fixture
def sheet(protocol_results):
    return Sheet(protocol_results.table, verdicts=protocol_results.verdicts(HOSTILE))


@pytest.mark.parametrize("name", ["latex", "md", "csv", "json"])
def test_every_format_has_the_marks_sources_and_the_reduced_label(sheet, name):
    text = FORMATS[name].write(sheet, None)
    for part in ("9 of 67,349 rows", "2 of 3 seeds", "(reduced)", "(published)", "arXiv:2204.03243", "better"):
        assert part in text


def test_csv_has_plain_numbers_and_no_formula(sheet):
    rows = list(csv.DictReader(io.StringIO(FORMATS["csv"].write(sheet, None))))
    assert [row["recipe"] for row in rows[:3]] == [HOSTILE, "'=1+1", NAMES[2]]
    assert [float(rows[1][name]) for name in ("SST-2", "SST-2 sd", "RTE", "RTE seeds")] == [77, 1, 76.5, 2]
    assert float(rows[1]["AVG (2 of 8)"]) == 76.75
    assert [row["source"].split(":")[0] for row in rows] == ["measured"] * 3 + ["published"] * 2


def test_json_is_unrounded(sheet):
    figure = json.loads(FORMATS["json"].write(sheet, None))["rows"][1]["figures"]["RTE"]
    assert (figure["value"], figure["sd"], figure["verdict"]["outcome"]) == (76.5, pytest.approx(0.5**0.5), "better")


def test_markdown_renders_names_as_text_and_the_best_in_bold(sheet):
    html = MarkdownIt("commonmark").enable("table").render(FORMATS["md"].write(sheet, None))
    assert HOSTILE.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") + "</td>" in html
    assert html.count("<strong>92.0</strong>") == html.count("<strong>") == 3
    assert "<em>86.6</em>" in html


def test_html_has_no_markup_from_names(sheet):
    class Reader(HTMLParser):
        texts, tags = [], set()

        def handle_data(self, data):
            self.texts.append(data)

        def handle_starttag(self, tag, attrs):
            self.tags.add(tag)

    Reader().feed(results_html(sheet))
    assert set(NAMES) <= {text.removesuffix(" (reduced)") for text in Reader.texts}
    assert "script" not in Reader.tags


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed.")
def test_latex_compiles_and_prints_names_as_they_are(sheet, tmp_path):
    table = FORMATS["latex"].write(sheet, None)
    assert table.count(r"\textbf{92.0}") == table.count(r"\textbf") == 3
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{preamble}\n{table}\\end{{document}}", encoding="utf-8")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "t.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL
    )
    printed = subprocess.check_output(["pdftotext", "-raw", "t.pdf", "-"], cwd=tmp_path, text=True)
    for part in (r"& 50% \input{x} <script>", "=1+1", "U+4E2D", "76.5"):
        assert part.replace(" ", "") in "".join(printed.split())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed.")
def test_every_character_compiles_with_no_package(tmp_path):
    lines = "\n\n".join(escape.latex("".join(map(chr, range(start, start + 16)))) for start in range(32, 0x2600, 16))
    (tmp_path / "t.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{lines}\end{{document}}", "ascii")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    assert "U+" not in escape.latex("Łódź, Straße, İzmir, λ = 1 ± 2")


def test_numbers_and_durations_are_formatted_for_people():
    assert (words.format_number(-0.04), words.format_number(-1.26), words.format_gap(0.04)) == ("0.0", "-1.3", "0.04")
    assert [words.format_duration(s) for s in (0, 23, 59, 4000, 9000)] == ["1 s", "25 s", "1 min", "67 min", "2.5 h"]


def test_excel_has_numbers_with_their_marks_and_no_formula(sheet, protocol_results):
    book = openpyxl.load_workbook(io.BytesIO(FORMATS["xlsx"].write(sheet, protocol_results)))
    assert [cell for page in book for row in page for cell in row if cell.data_type == "f"] == []
    name, _, rte, _ = book["Table"][3]
    assert (name.value, rte.value, rte.number_format) == ("=1+1", 76.5, '0.0" ± 0.7*▲"')
    assert book["Table"]["B4"].font.bold
    assert set(sheet.notes) < {row[0].value for row in book["Table"]}
    assert book["Runs"].max_row == 1 + 17 * 4


def test_per_example_predictions_give_back_the_table(sheet, protocol_results):
    rows = pd.read_csv(io.StringIO("".join(FORMATS["predictions"].write(sheet, protocol_results))))
    own = rows[(rows["recipe"] == "'=1+1") & (rows["task"] == "rte")]
    assert (len(own), 100 * own["right"].mean()) == (8000, pytest.approx(76.5))
    assert set(own["prediction"]) == {"entailment", "not_entailment"}
    assert rows.loc[rows["task"] == "sst2", "notes"].str.contains("9 of 67,349 rows; reduced").all()


def test_exports_follow_the_chosen_rows_columns_order_and_names(sheet, protocol_results):
    names = {"=1+1": "Ours", HOSTILE: "Base", "RTE": "Entailment", "AVG": "Mean", "AMOS base++ (published)": "AMOS"}
    table, verdicts = arrange_table(
        sheet.table, sheet.verdicts, ["=1+1", HOSTILE, "AMOS base++ (published)"], ["AVG", "RTE"], names
    )
    lines = FORMATS["md"].write(Sheet(table, 2, verdicts), None).splitlines()
    assert lines[0] == "| Recipe | Mean (2 of 8) (mean of 2 tasks) | Entailment (accuracy, validation) |"
    assert lines[2] == r"| Ours | **76.75** †\* | **76.50** ± 0.71 \*▲ |"
    assert lines[4].startswith("| *AMOS (published)* |")
    notes = " ".join(lines)
    for part in (
        "Entailment of Ours (2 of 3 seeds)",
        "against Base",
        "Mean covers SST-2 and Entailment",
        "Not the whole official data",
    ):
        assert part in notes
    assert "No verdict for Mean: its tasks do not all have the same finished seeds." in notes
    figure = Charts(Sheet(table, 2, verdicts), protocol_results).draw("seeds")
    assert [(t.name, t.x) for t in figure.data if t.text] == [("Ours", (76, 77)), ("Base", (61, 62, 63))]
    with pytest.raises(EvalcoreError, match="would both be named '=1"):
        arrange_table(sheet.table, [], [], [], {HOSTILE: "=1+1"})
