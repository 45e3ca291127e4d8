"""Reading the figures back out of each format, as its reader would see them: by row name, a text for each column."""

import csv
import io
import json
import re
from decimal import ROUND_HALF_UP, Decimal
from html import unescape

import openpyxl
from markdown_it import MarkdownIt

from evalcore.errors import EvalcoreError
from evalcore.report.exports import FORMATS

_BESIDE = (" sd", " seeds", " gap", " gap low", " gap high", " verdict", " notes")
_BESIDE += (" on these examples", " test", " win chance", " failed runs", " failure bound %", " confidence %")


def exported(sheet, protocol_results):
    """The content of every format that has something to say of these results."""
    contents = {}
    for name, known in FORMATS.items():
        try:
            contents[name] = known.content(sheet, protocol_results)
        except EvalcoreError:
            assert name in ("predictions", "labels", "cost", "classes", "slices", "explanation", "geometry", "forecast")
    return contents


def _figure(text):
    return re.match(r"-?[\d.]+|–", text.strip())[0]


def html(content):
    body = re.search("<tbody>(.*?)</tbody>", content.decode().rpartition("</script></head>")[2], re.DOTALL)[1]
    rows = [re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", row) for row in body.split("</tr>")[:-1]]
    rows = [[unescape(re.sub("<[^>]*>", "", cell)) for cell in row] for row in rows]
    return {name: list(map(_figure, cells)) for name, *cells in rows}


def markdown(content):
    return html(MarkdownIt("commonmark").enable("table").render(content.decode()).encode())


def latex(content):
    """For names that need no escaping."""
    found = {}
    for body in re.findall(r"\\midrule\n(.*?)\\bottomrule", content.decode(), re.DOTALL):
        for line in body.splitlines():
            name, *cells = line.replace(r"\textbf{", "").replace("$-$", "-").replace("--", "–").split(" & ")
            if name:
                found.setdefault(name, []).extend(map(_figure, cells))
    return found


def comma_separated(content):
    rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
    columns = [name for name in rows[0] if name not in ("recipe", "source", "about") and not name.endswith(_BESIDE)]
    return {row["recipe"]: [row[name] or "–" for name in columns] for row in rows}


def excel(content):
    """A spreadsheet rounds the decimal digits of a number, and a half away from zero."""

    def displayed(cell):
        if cell.value is None:
            return "–"
        return str(Decimal(repr(cell.value)).quantize(Decimal(cell.number_format.split('"')[0]), ROUND_HALF_UP))

    found = {}
    for name, *cells in openpyxl.load_workbook(io.BytesIO(content))["Table"].iter_rows(min_row=2):
        if not name.value:
            break
        found[name.value] = list(map(displayed, cells))
    return found


def document(content):
    table = json.loads(content)
    return {
        row["recipe"]: [row["figures"].get(column["key"], {}).get("printed", "–") for column in table["columns"]]
        for row in table["rows"]
    }


READERS = {"latex": latex, "md": markdown, "csv": comma_separated, "xlsx": excel, "json": document, "html": html}
