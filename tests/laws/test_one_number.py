"""Law 6: a score is the same in the table, in each chart and in each export, and a verdict agrees with itself.

The predictions are made up, because tiny random models give no verdicts.
"""

import json
import re
from html import unescape

import numpy as np
import pytest
from hypothesis import strategies as st

from evalcore.config.protocol import PROTOCOLS
from evalcore.report.charts import Charts, sheet_of
from evalcore.report.exports import FORMATS
from evalcore.report.exports.csv import to_frame
from evalcore.report.page_table import verdicts_html
from evalcore.report.sheet import verdict_symbol
from tests.laws.support import law
from tests.stored import guesses, store

AMOUNTS = [50, 200]


@st.composite
def studies(draw):
    """Draw a study's fields, and what decides its scores."""
    sweep = draw(st.sampled_from([{}, {}, {"shots": AMOUNTS}]))
    names = "ABC"[: draw(st.integers(2, 3))]
    fields = {
        "protocol": draw(st.sampled_from(list(PROTOCOLS))),
        "tasks": ["rte", "qnli"][: draw(st.integers(1, 2))],
        "seeds": list(range(1, draw(st.sampled_from([3, 5, 6])) + 1)),
        "recipes": [{"name": name, "model": name} | sweep for name in names],
        "margin": draw(st.sampled_from([None, 12])),
    }
    skills = {name: draw(st.sampled_from([0.7, 0.74, 0.77, 0.85])) for name in names}
    return fields, skills, draw(st.sampled_from([0, 0.2])), draw(st.integers(0, 999))


def stored(workspace, fields, skills, failure_rate, luck):
    random = np.random.default_rng(luck)

    def outcome(cell, seed):
        if random.random() < failure_rate:
            return guesses(0.5) if random.random() < 0.8 else None
        return guesses(skills[cell.sweep] + random.normal(0, 0.01), random.integers(10_000))

    return store(workspace, outcome, **fields).read()


@law(12, 150, drawn=studies())
def test_every_view_has_the_same_numbers(world, new_workspace, drawn):
    protocol_results = stored(new_workspace(), *drawn)
    sheet = sheet_of(protocol_results, None)
    charts = dict(Charts(sheet, protocol_results).every(["tasks", "differences", "learning-curve"]))
    scores = {(row.name, key): cell.value for row in sheet.table.rows for key, cell in row.cells.items()}
    frame = to_frame(sheet).set_index("recipe")
    document = {
        row["recipe"]: row["figures"] for row in json.loads(FORMATS["json"].content(sheet, protocol_results))["rows"]
    }

    assert sorted(trace.x[0] for trace in charts["tasks"].data) == sorted(scores.values())
    for (row, key), score in scores.items():
        assert frame.at[row, sheet.titles[key]] == document[row][key]["value"] == score
    if "shots" in drawn[0]["recipes"][0]:
        on_lines = [y for trace in charts["learning-curve"].data if trace.mode == "lines+markers" for y in trace.y]
        assert sorted(on_lines) == pytest.approx(sorted(score for (_, key), score in scores.items() if key != "AVG"))

    dots = [trace for trace in charts["differences"].data if trace.x[0] is not None]
    for verdict, dot in zip(sheet.shown_verdicts, dots, strict=True):
        printed = float(re.search(r": ([+-]?[\d.]+)", dot.hovertemplate)[1])
        assert dot.x[0] == pytest.approx(printed, abs=0.1001)
        gap = scores[verdict.recipe, verdict.key] - scores[verdict.baseline, verdict.key]
        assert {"▲": gap > 0, "△": gap > 0, "▼": gap < 0, "▽": gap < 0}.get(verdict_symbol(verdict), True)
        if dot.error_x.array:
            low = dot.x[0] - dot.error_x.arrayminus[0]
            high = dot.x[0] + dot.error_x.array[0]
            assert (low > 1e-9, high < -1e-9) == (verdict.outcome == "better", verdict.outcome == "worse")
            assert document[verdict.recipe][verdict.key]["verdict"]["interval"] == pytest.approx([low, high])
            assert frame.at[verdict.recipe, f"{sheet.titles[verdict.key]} gap low"] == pytest.approx(low)

    for line in unescape(verdicts_html(sheet, sheet.primary_key)).split('class="ec-verdict ')[1:]:
        numbers = re.search(r"<small>(\S+) points[^(;]*\((\S+) to (\S+)\)", line)
        if numbers:
            gap, low, high = map(float, numbers.groups())
            zero, dot = (float(re.search(rf'ec-{part}" style="left: ([\d.]+)', line)[1]) for part in ("zero", "gap"))
            assert gap * (dot - zero) >= 0
            assert (low > 0, high < 0) == (">better<" in line, ">worse<" in line)
