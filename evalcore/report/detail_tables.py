"""Cost and breakdowns as HTML tables."""

import math
from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd

from evalcore.analysis.columns import Column
from evalcore.analysis.cost import COSTS, cheapest, comparable
from evalcore.report import words
from evalcore.report.html_table import recipe_name
from evalcore.report.sheet import EMPTY, Sheet

_WRITTEN = {
    "parameters": lambda count: f"{count / 1e6:,.1f} M" if count >= 1e5 else f"{count:,.0f}",
    "size": lambda size: words.format_size(int(size)),
    "training_seconds": lambda seconds: f"{seconds:.1f} s" if seconds < 90 else words.format_duration(seconds),
    "examples_per_second": lambda speed: f"{speed:,.0f}" if speed >= 10 else f"{speed:.1f}",
    "latency": lambda seconds: f"{1000 * seconds:,.0f} ms" if seconds >= 0.01 else f"{1000 * seconds:.1f} ms",
}


def _table(name: str, head: str, rows: list[str]) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    table = f'<table class="ec-table ec-{name}"><thead>{head}</thead><tbody>{body}</tbody></table>'
    return f'<div class="ec-scroll">{table}</div>'


def _figure(text: str, is_best: bool) -> str:
    return f'<td class="ec-best"><b>{text}</b></td>' if is_best else f"<td>{text}</td>"


def cost_html(sheet: Sheet, found: pd.DataFrame, column: Column) -> str:
    """Render the result of `recipe_costs`."""
    rows = []
    by_name = {row.name: row for row in sheet.table.rows}
    costs = [cost for cost in COSTS if found[cost].notna().any()]
    best = {cost: cheapest(found, cost) for cost in costs}
    ranked = {cost: set(comparable(found, cost)["recipe"]) for cost in costs}
    leaders = sheet.table.best(column.title, sheet.places)
    has_several_devices = found["device"].nunique() > 1
    for record in found.to_dict("records"):
        row = by_name[record["recipe"]]
        cells = [recipe_name(sheet, row), _figure(sheet.number(record["score"]), row.name in leaders)]
        for cost in costs:
            if math.isnan(record[cost]):
                cells.append(_figure(EMPTY, False))
            else:
                text = _WRITTEN[cost](record[cost])
                cells.append(_figure(text if row.name in ranked[cost] else f"({text})", row.name in best[cost]))
        cells += [f"<td><small>{escape(record['device'])}</small></td>"] * has_several_devices
        rows.append("".join(cells))
    titles = ["Recipe", escape(column.title), *(COSTS[cost] for cost in costs), *["Device"] * has_several_devices]
    return _table("cost", f"<tr>{''.join(f'<th>{title}</th>' for title in titles)}</tr>", rows)


def breakdown_html(sheet: Sheet, found: pd.DataFrame, part: str, title: str, figures: Mapping[str, str]) -> str:
    """Render a row for each value of `part`. `figures` maps each column under a recipe to its title."""
    recipes = list(found["recipe"].unique())
    rows = []
    for name, of_part in found.groupby(part, sort=False):
        by_recipe = of_part.set_index("recipe")
        cells = [f'<th scope="row">{escape(name)}</th>', f"<td>{of_part['examples'].iloc[0]:,}</td>"]
        for recipe in recipes:
            for figure in figures:
                text = sheet.number(by_recipe.at[recipe, figure]) if recipe in by_recipe.index else EMPTY
                shown = by_recipe[figure].map(sheet.number)
                cells.append(_figure(text, shown.nunique() > 1 and text == sheet.number(by_recipe[figure].max())))
        rows.append("".join(cells))
    names = "".join(f'<th colspan="{len(figures)}" style="text-align: center">{escape(name)}</th>' for name in recipes)
    titles = "".join(f"<th>{escape(shown)}</th>" for shown in figures.values()) * len(recipes)
    head = f"<tr><th></th><th></th>{names}</tr><tr><th>{escape(title)}</th><th>Examples</th>{titles}</tr>"
    return _table("breakdown", head, rows)


def plain_html(name: str, rows: Sequence[Sequence[str]]) -> str:
    """Render a table of texts, with its headings first."""
    headings, *body = ([escape(text) for text in row] for row in rows)
    lines = [f'<th scope="row">{first}</th>' + "".join(f"<td>{text}</td>" for text in rest) for first, *rest in body]
    return _table(name, f"<tr>{''.join(f'<th>{title}</th>' for title in headings)}</tr>", lines)
