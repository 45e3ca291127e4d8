"""Forecast each learning curve of a table."""

from collections.abc import Iterator
from functools import partial

from evalcore.analysis.columns import leading_columns
from evalcore.analysis.forecast import Forecast, Point, forecast
from evalcore.analysis.series import by_train_rows
from evalcore.results.protocol_results import ProtocolResults


def learning_curves(protocol_results: ProtocolResults) -> Iterator[tuple[str, str, list[Point]]]:
    """Yield each sweep over `max_train_rows` on each task: its name, its column's title and its points."""
    whole = protocol_results.whole
    shown = {run.recipe for run in protocol_results.runs}
    titles = [column.title for column in leading_columns(whole.columns).values()]
    scores = by_train_rows(whole.runs, [score for score in whole.scores if score.column in titles], "max_train_rows")
    cells = {row.name: row.cells for row in whole.table.measured}
    for (curve, title), of_curve in scores.groupby(["variant", "column"], sort=False):
        points = []
        for rows, runs in of_curve.groupby("train_rows"):
            recipe = runs["recipe"].iloc[0]
            points.append(Point(int(rows), recipe, cells[recipe][title].value, runs["collapsed"].any()))
        if shown.intersection(of_curve["recipe"]):
            yield curve, title, points


def forecasts(protocol_results: ProtocolResults) -> list[Forecast]:
    return [
        forecast(curve, title, points, partial(protocol_results.whole.compare, title))
        for curve, title, points in learning_curves(protocol_results)
    ]
