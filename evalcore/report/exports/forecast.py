"""Would more labels help? In a sentence, and as a table."""

import pandas as pd

from evalcore.analysis.forecast import Forecast
from evalcore.errors import EvalcoreError
from evalcore.report.exports.csv import rounded_csv
from evalcore.report.sheet import Sheet
from evalcore.results.forecasting import forecasts
from evalcore.results.protocol_results import ProtocolResults


def forecast_sentence(sheet: Sheet, found: Forecast) -> str:
    column = sheet.titles.get(found.column, found.column)
    if not found.interval:
        return f"The curve of {found.curve} on {column} cannot tell what more rows would give: {found.reason}."
    return (
        f"With {2 * found.last.rows:,} training rows, {found.curve} would likely score {sheet.number(found.score)} on "
        f"{column} ({sheet.ends(found.interval, False)}). "
        f"It has {sheet.number(found.last.score)} with {found.last.rows:,}."
    )


def forecast_sentences(sheet: Sheet, protocol_results: ProtocolResults) -> list[str]:
    return [forecast_sentence(sheet, found) for found in forecasts(protocol_results) if found.column in sheet.titles]


def forecast_frame(sheet: Sheet, protocol_results: ProtocolResults) -> pd.DataFrame:
    records = [
        {"task": sheet.titles[found.column], "curve": found.curve, "rows": found.last.rows, "score": found.last.score}
        | {"twice the rows": 2 * found.last.rows, "forecast": found.score}
        | dict(zip(("low", "high"), found.interval or (None, None), strict=True))
        | {"sentence": forecast_sentence(sheet, found)}
        for found in forecasts(protocol_results)
        if found.column in sheet.titles
    ]
    if not records:
        raise EvalcoreError("A forecast needs a sweep over max_train_rows.")
    return pd.DataFrame(records).astype({"low": float, "high": float})


def to_forecast(sheet: Sheet, protocol_results: ProtocolResults) -> str:
    return rounded_csv(forecast_frame(sheet, protocol_results), sheet, [])
