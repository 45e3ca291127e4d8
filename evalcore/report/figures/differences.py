"""Charts of each recipe against a baseline."""

from dataclasses import replace
from typing import Any

import plotly.graph_objects as go

from evalcore.analysis.verdicts import Verdict
from evalcore.report.escape import chart
from evalcore.report.figures.base import PRINTED_WIDTH, RecipeRows, caption_below, name_lines, tick
from evalcore.report.figures.scores import panel_titles
from evalcore.report.palette import COLOURS, NEUTRAL, translucent
from evalcore.report.sheet import Sheet, confidence_words, verdict_symbol, verdict_words

_BETTER = COLOURS[0]
_WORSE = COLOURS[5]
_SMALLEST_TEXT = 8
_OPEN = ("not settled", "no verdict")


def _layout(sheet: Sheet) -> tuple[list[str], list[str]]:
    """Return the recipes and the columns that have a verdict."""
    recipes, keys = (
        dict.fromkeys(getattr(verdict, part) for verdict in sheet.shown_verdicts) for part in ("recipe", "key")
    )
    return list(recipes), [key for key in sheet.titles if key in keys]


def _hover(sheet: Sheet, verdict: Verdict) -> str:
    gap = sheet.number(sheet.tested_gap(verdict), True, verdict.key)
    if verdict.interval:
        gap += f" in a typical run ({confidence_words(verdict)}: {sheet.interval(verdict)})"
    return chart(f"{verdict.recipe} on {sheet.titles[verdict.key]}: {gap}, {verdict_words(verdict)}")


def heat_map(sheet: Sheet) -> go.Figure:
    sheet = replace(sheet, verdicts=sheet.verdicts_on_scores)  # Its one colour scale is in points.
    recipes, keys = _layout(sheet)
    by_cell = {(verdict.recipe, verdict.key): verdict for verdict in sheet.shown_verdicts}
    grid = [[by_cell.get((recipe, key)) for key in keys] for recipe in recipes]
    # Saturate at the ninth decile. Otherwise one collapsed cell would make all the others pale.
    sizes = sorted(abs(verdict.gap) for verdict in by_cell.values())
    full = sizes[len(sizes) * 9 // 10] or sizes[-1] or 1

    def text(verdict: Verdict) -> str:
        gap = sheet.number(sheet.gap(verdict), sign=True)
        marked = f"{gap} {verdict_symbol(verdict)}" if sheet.has_symbols else gap
        if verdict.outcome not in _OPEN:
            return f"<b>{marked}</b>"
        return marked if verdict.only_here else gap

    cells: dict[str, Any] = {
        "type": "heatmap",
        "z": [[verdict and verdict.sign * verdict.gap for verdict in row] for row in grid],
        "hovertext": [[_hover(sheet, verdict) if verdict else "" for verdict in row] for row in grid],
        "hoverinfo": "text",
        "zmin": -full,
        "zmax": full,
        "xgap": 2,
        "ygap": 2,
        "colorscale": [
            [0, translucent(_WORSE, 0.6)],
            [0.5, translucent(NEUTRAL, 0.06)],
            [1, translucent(_BETTER, 0.6)],
        ],
        "colorbar": {"title": {"text": "points better"}, "thickness": 10, "outlinewidth": 0},
    }
    # The labels are a separate trace, because a heat map would colour them for an opaque cell.
    places = [(x, y, verdict) for y, row in enumerate(grid) for x, verdict in enumerate(row) if verdict]
    labels: dict[str, Any] = {"type": "scatter", "mode": "text", "hoverinfo": "skip", "textfont": {"size": 12}}
    width = PRINTED_WIDTH.get()
    if width:  # On paper the numbers take the room of the colour bar, unless the cells are too narrow for them.
        size = min((width - 7 * max(len(line) for name in recipes for line in name_lines(name))) / len(keys) / 5, 12)
        cells["showscale"] = size < _SMALLEST_TEXT
        labels |= {"visible": size >= _SMALLEST_TEXT, "textfont": {"size": max(size, _SMALLEST_TEXT)}}
    labels |= {"x": [x for x, _, _ in places], "y": [y for _, y, _ in places], "text": [text(v) for *_, v in places]}
    axis = {"showgrid": False, "zeroline": False, "fixedrange": True, "automargin": True}
    across = {"tickvals": list(range(len(keys))), "ticktext": [tick(sheet.short_title(key)) for key in keys]}
    down = {"tickvals": list(range(len(recipes))), "ticktext": list(map(tick, recipes))}
    caption = name_lines(f"Each score minus that of {sheet.baseline}")
    bottom = 15 + 15 * len(caption)
    layout = {
        "xaxis": axis | across | {"side": "top", "range": [-0.5, len(keys) - 0.5]},
        "yaxis": axis | down | {"range": [len(recipes) - 0.5, -0.5]},
        "height": max(60 + (15 + 17 * len(name_lines(max(recipes, key=len)))) * len(recipes), 170) + bottom,
        "margin": {"l": 10, "r": 10, "t": 40, "b": bottom},
        "title": caption_below(caption),
        "dragmode": False,
        "showlegend": False,
    }
    return go.Figure([cells, labels], layout, _validate=False)


def intervals(sheet: Sheet) -> go.Figure:
    recipes, keys = _layout(sheet)
    panels = RecipeRows(panel_titles(sheet, keys), recipes, sheet.palette)
    for verdict in sheet.shown_verdicts:
        low, high = verdict.interval or (verdict.gap, verdict.gap)
        bars = {"array": [high - verdict.typical_gap], "arrayminus": [verdict.typical_gap - low], "width": 4}
        settled = verdict.outcome not in _OPEN
        panels.add(
            keys.index(verdict.key),
            verdict.recipe,
            legend=False,
            x=[verdict.typical_gap],
            y=[panels.row[verdict.recipe]],
            error_x=bars | {"color": sheet.palette.colour(verdict.recipe)} if high > low else None,
            mode="markers",
            marker={"size": 11, "symbol": "circle" if settled else "circle-open", "line": {"width": 2 * (not settled)}},
            hovertemplate=f"{_hover(sheet, verdict)}<extra></extra>",
        )
    panels.axes["x"] |= {"zeroline": True, "zerolinecolor": NEUTRAL, "zerolinewidth": 1.5, "rangemode": "tozero"}
    panels.key("settled", mode="markers", marker={"size": 10})
    panels.key("not settled, or no verdict", mode="markers", marker={"size": 10, "symbol": "circle-open"})
    return panels.finish(caption=f"Each typical run minus that of {sheet.baseline}")
