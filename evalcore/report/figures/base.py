"""What every chart shares: a grid of panels, one legend, and a recipe's look."""

import math
import textwrap
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from evalcore.report.escape import chart
from evalcore.report.palette import NEUTRAL, Palette, translucent

PRINTED_WIDTH: ContextVar[int | None] = ContextVar("printed_width", default=None)
"""The width in pixels, while charts are drawn for paper. On a page they fill the available width."""
IS_NARROW: ContextVar[bool] = ContextVar("is_narrow", default=False)
"""Whether the page is on a phone."""
_PRINTED_HEIGHT = 0.6
"""The share of its height that a panel has on paper."""
_NARROWEST_PANEL = 165
_CHARACTER = 6.5
_LINE_CHARACTERS = 45
_NARROW_LINE_CHARACTERS = 24
_WIDE_PAGE = 500
_USUAL_WIDTH = 900
"""The least width at which a page saves a chart."""
_PHONE_WIDTH = 340


def name_lines(name: str) -> list[str]:
    """Break a long name into lines for an axis or a legend. A saved chart has no hover, so nothing is cut."""
    is_narrow = IS_NARROW.get() or (PRINTED_WIDTH.get() or math.inf) < _WIDE_PAGE
    return textwrap.wrap(name, _NARROW_LINE_CHARACTERS if is_narrow else _LINE_CHARACTERS) or [name]


def tick(name: str) -> str:
    return "<br>".join(map(chart, name_lines(name)))


def _wrapped(title: str, characters: int) -> list[str]:
    """Break a title into lines, first of all before a bracket."""
    parts = [title] if len(title) <= characters else title.replace(" (", "\n(").splitlines()
    return [line for part in parts for line in textwrap.wrap(part, characters)] or [title]


def _axes_of(panel: int) -> dict[str, str]:
    return {f"{axis}axis": f"{axis}{panel + 1 if panel else ''}" for axis in "xy"}


def caption_below(lines: list[str]) -> dict[str, Any]:
    """Return a layout's title that stands at the foot of a chart."""
    place = {"x": 0.5, "xanchor": "center", "y": 0, "yanchor": "bottom", "pad": {"b": 15 * len(lines) - 8}}
    return {"text": "<br>".join(map(chart, lines)), "font": {"size": 12, "weight": "normal"}} | place


class Panels:
    """A grid of panels with one legend. It takes names and titles as the user wrote them, and escapes them."""

    def __init__(
        self,
        titles: Sequence[str],
        palette: Palette,
        height: int = 250,
        across: int = 3,
        beside: float = 30,
        **options: Any,
    ) -> None:
        """`beside` is the width of the labels on the left, in pixels."""
        gap = 95
        spacing = {"horizontal_spacing": 0.075} | options
        width = PRINTED_WIDTH.get()
        if width:
            across = max(min(across, int((width - beside) / _NARROWEST_PANEL)), 1)
            height = round(_PRINTED_HEIGHT * height)
            gap = 85
            spacing["horizontal_spacing"] = (18 if options.get("shared_yaxes") else 48) / (width - beside)
        elif IS_NARROW.get():
            across = 1
        self._across = 2 if len(titles) == 4 and across == 3 else min(max(len(titles), 1), across)

        # A title that is wider than its panel would run into the next one.
        self._width = width or (_PHONE_WIDTH if IS_NARROW.get() else _USUAL_WIDTH)
        room = max(int((self._width - beside) / self._across / _CHARACTER) - 2, 12)
        title_lines = [_wrapped(title, room) for title in titles]
        self._title_height = 16 * max(map(len, title_lines), default=1)
        gap += self._title_height - 32 if self._title_height > 32 else 0
        down = max(math.ceil(len(titles) / self._across), 1)
        total = down * height + (down - 1) * gap
        self.figure = make_subplots(
            down,
            self._across,
            subplot_titles=["<br>".join(map(chart, lines)) for lines in title_lines],
            vertical_spacing=gap / total,
            **spacing,
        )
        self.axes: dict[str, dict[str, Any]] = {"x": {}, "y": {}}
        """Settings for every panel's axes."""
        self._palette = palette
        self._plot_height = total
        self._in_legend: set[str] = set()
        self._traces: list[dict[str, Any]] = []

    def place(self, panel: int) -> dict[str, int]:
        return {"row": panel // self._across + 1, "col": panel % self._across + 1}

    def add(self, panel: int, name: str, legend: bool = True, **options: Any) -> None:
        """Add a scatter trace in the colour and symbol of `name`.

        A click on its legend entry hides it in every panel.
        """
        colour = self._palette.colour(name)
        marker = {"color": colour, "symbol": self._palette.symbol(name), "size": 7} | options.pop("marker", {})
        line = {"color": colour, "width": 2} | options.pop("line", {})
        first = legend and name not in self._in_legend
        self._in_legend |= {name} if legend else set()
        look = {"name": tick(name), "legendgroup": name, "showlegend": first, "marker": marker, "line": line}
        self._traces.append(_axes_of(panel) | look | options)

    def add_band(self, panel: int, name: str, band: pd.DataFrame, x: str, **options: Any) -> None:
        """Add a line through the `centre`, with the range from `low` to `high` shaded."""
        order = band[x].to_numpy().argsort()
        along, centre, low, high = (band[part].to_numpy()[order].tolist() for part in (x, "centre", "low", "high"))
        self.add(
            panel,
            name,
            legend=False,
            x=along + along[::-1],
            y=high + low[::-1],
            mode="lines",
            fill="toself",
            fillcolor=translucent(options.get("line", {}).get("color") or self._palette.colour(name), 0.16),
            line={"width": 0},
            hoverinfo="skip",
        )
        hover = f"{chart(name)}<br>%{{x}}: %{{y:.4g}}<extra></extra>"
        defaults: dict[str, Any] = {"mode": "lines+markers", "hovertemplate": hover}
        self.add(panel, name, x=along, y=centre, **(defaults | options))

    def chance(self, panel: int, level: float, ends: list[float]) -> None:
        """Add a dotted line at the score of guessing."""
        axes = _axes_of(panel)
        is_first = "chance" not in self._in_legend
        self.key("chance", x=ends, y=[level] * 2, mode="lines", line={"dash": "dot"}, showlegend=is_first, **axes)

    def key(self, name: str, **options: Any) -> None:
        """Add a legend entry that explains a style."""
        for part in ("line", "marker"):
            options[part] = {"color": NEUTRAL} | options.get(part, {})
        self._traces.append({"name": name, "legendgroup": name, "legendrank": 2000, "x": [None], "y": [None]} | options)
        self._in_legend.add(name)

    def finish(self, x_title: str = "", y_title: str = "", caption: str = "") -> go.Figure:
        """Build the figure. Make any changes to `figure`'s layout before calling this.

        The `caption` stands once, beneath all panels.
        """
        caption_lines = _wrapped(caption, int(self._width / _CHARACTER)) if caption else []
        bottom = 55 + 15 * len(caption_lines)
        names = list(map(name_lines, self._in_legend))
        width = PRINTED_WIDTH.get()
        entries = [max(map(len, lines)) + 9 for lines in names]
        legend_lines = math.ceil(sum(entries) / 130)
        if legend_lines > 1 or (entries and self._width < _USUAL_WIDTH):
            # Plotly then gives every entry the width of the longest.
            legend_lines = math.ceil(len(entries) / max(self._width // (_CHARACTER * max(entries)), 1))
        top = 24 + self._title_height + (9 + 15 * max(map(len, names), default=1)) * legend_lines
        # Use plain dicts, because Plotly's validation would take most of a page's time. Shorthands such as `line_width`
        # therefore do not work.
        whole = self.figure.to_dict()
        layout = whole["layout"] | {
            "height": self._plot_height + top + bottom,
            "margin": {"l": 10, "r": 10, "t": top, "b": bottom},
            "legend": {
                "orientation": "h",
                "x": 0,
                "y": 1 + (16 + self._title_height) / self._plot_height,
                "yanchor": "bottom",
            },
            "showlegend": bool(self._in_legend),
            "hovermode": "closest",
        }
        if caption:
            layout["title"] = caption_below(caption_lines)
        if IS_NARROW.get():
            layout["dragmode"] = False  # A swipe then scrolls the page, and does not zoom.
        if width or IS_NARROW.get():
            layout["legend"] |= {"xref": "container", "yref": "container", "y": 1, "yanchor": "top", "tracegroupgap": 0}
        for annotation in layout.get("annotations", ()):
            annotation |= {"font": {"size": 14 if self._across < 4 and not width else 12}, "yshift": 4}
        for name, axis in layout.items():
            if name.startswith(("xaxis", "yaxis")):
                is_x = name[0] == "x"
                is_first = (int(name[5:] or 1) - 1) % self._across == 0
                text = x_title if is_x else y_title if is_first else ""
                title = {"font": {"size": 12}} | ({"standoff": 6} if is_x else {}) | axis.get("title", {})
                axis |= self.axes[name[0]] | {
                    "automargin": True,
                    "title": title | ({"text": chart(text)} if text else {}),
                }
        traces = [{"type": "scatter"} | {k: v for k, v in trace.items() if v is not None} for trace in self._traces]
        return go.Figure(whole["data"] + traces, layout, _validate=False)


class RecipeRows(Panels):
    """Panels in which each recipe is a row, named at the left."""

    def __init__(
        self, titles: Sequence[str], recipes: Sequence[str], palette: Palette, has_labels: bool = False
    ) -> None:
        """With `has_labels`, each row leaves room for a line of text above its dot."""
        across, line = (4, 27) if len(titles) > 6 else (3, 34)
        names = list(map(name_lines, recipes))
        text_height = max(16 * max(map(len, names), default=1), 27 * has_labels)
        line = max(line, round(text_height / _PRINTED_HEIGHT) if PRINTED_WIDTH.get() else text_height)
        height = max(40 + line * len(recipes), 130)
        beside = 20 + _CHARACTER * max((len(part) for lines in names for part in lines), default=0)
        super().__init__(titles, palette, height, across, beside, shared_yaxes=True, horizontal_spacing=0.04)
        self.row = {recipe: index for index, recipe in enumerate(recipes)}
        self.axes["x"] = {"showgrid": True, "nticks": 6}
        self.axes["y"] = {"tickvals": list(self.row.values()), "ticktext": list(map(tick, recipes))}
        self.axes["y"] |= {"range": [len(recipes) - 0.4, -0.6], "zeroline": False, "fixedrange": True}
