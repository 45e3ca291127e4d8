"""Write charts as PDF, SVG and PNG files, at the size at which a paper prints them."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import plotly.graph_objects as go

from evalcore.errors import EvalcoreError
from evalcore.report.figures.base import PRINTED_WIDTH
from evalcore.system.disk import output_file

FORMATS = ("pdf", "svg", "png")
COLUMN_WIDTH = 219
"""The width of a column of ACL's pages, in points. ICML's is a little wider."""
_POINTS_PER_PIXEL = 0.6
"""This makes the usual 12-pixel text 7.2 pt."""
_SCALES = {"pdf": _POINTS_PER_PIXEL / 0.75, "svg": _POINTS_PER_PIXEL / 0.75, "png": _POINTS_PER_PIXEL * 300 / 72}


@contextmanager
def printed(width: int | None) -> Iterator[None]:
    """Lay out the charts that are drawn inside this block for a page this many points wide."""
    if width is not None and not 150 <= width <= 1000:
        raise EvalcoreError(f"A chart is from 150 to 1000 points wide, not {width}.")
    token = PRINTED_WIDTH.set(width and round(width / _POINTS_PER_PIXEL))
    try:
        yield
    finally:
        PRINTED_WIDTH.reset(token)


def on_white(figure: go.Figure) -> go.Figure:
    """Give a chart a white theme, for use outside the dashboard."""
    return go.Figure(figure.to_dict()).update_layout(template="plotly_white", width=PRINTED_WIDTH.get())


def image_format(path: Path) -> str:
    ending = path.suffix.lower().lstrip(".")
    if ending not in FORMATS:
        raise EvalcoreError(f"{path} should end in .pdf, .svg or .png.")
    return ending


def write_images(figures: Mapping[Path, go.Figure]) -> None:
    """Write charts that were drawn with `printed` and `on_white`. One browser draws them all, and needs no network."""
    import kaleido
    from kaleido.errors import BrowserFailedError, ChromeNotFoundError

    async def write() -> None:
        async with kaleido.Kaleido(mathjax=False) as browser:
            for path, figure in figures.items():
                size = {"width": figure.layout.width, "height": figure.layout.height}
                options = {"format": image_format(path), "scale": _SCALES[image_format(path)]} | size
                image = await browser.calc_fig(figure.to_dict(), opts=options)
                with output_file(path) as file:
                    file.write(image)

    try:
        asyncio.run(write())
    except (ChromeNotFoundError, BrowserFailedError) as error:
        raise EvalcoreError(
            "Writing a chart needs Chrome or Chromium, and none could be started. Install one, run plotly_get_chrome, "
            "or name yours in BROWSER_PATH."
        ) from error
