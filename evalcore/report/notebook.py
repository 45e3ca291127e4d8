"""The results table in a notebook."""

import pandas as pd

from evalcore.report import html_table
from evalcore.report.exports.csv import to_frame
from evalcore.report.sheet import Sheet


class ResultsFrame(pd.DataFrame):
    """A data frame that Jupyter shows as the dashboard's table. Once changed, it shows as an ordinary frame."""

    _internal_names = [*pd.DataFrame._internal_names, "_shown"]
    _internal_names_set = set(_internal_names)
    _shown: tuple[pd.DataFrame, str] | None = None

    @classmethod
    def of(cls, sheet: Sheet) -> "ResultsFrame":
        plain = to_frame(sheet).set_index("recipe")
        frame = cls(plain)
        style = html_table.STYLE.replace("light-dark(#FFFFFF, #11151C)", "transparent")
        frame._shown = (plain.copy(), f"<style>{style}</style>{html_table.results_html(sheet)}")
        return frame

    def _repr_html_(self) -> str | None:
        return self._shown[1] if self._shown and self.equals(self._shown[0]) else super()._repr_html_()
