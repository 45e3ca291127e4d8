"""Charts of pre-training."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from evalcore.pretraining.launching import PretrainPlan, speed_and_time_left
from evalcore.report.escape import chart
from evalcore.report.figures.base import Panels
from evalcore.report.palette import Palette
from evalcore.report.words import format_duration, pluralise
from evalcore.store.pretrainings import StoredPretraining
from evalcore.store.queue import WAITING

_PANELS = {"loss": "Training loss", "perplexity": "Held-out perplexity", "tokens_per_second": "Tokens per second"}
_ROOM_ABOVE_START = 5
_DIVERGED = 1.5
"""A perplexity this many times its lowest is no longer noise."""


def pretraining_chart(curves: Mapping[str, pd.DataFrame], palette: Palette) -> go.Figure:
    panels = Panels(list(_PANELS.values()), palette)
    for name, curve in curves.items():
        for panel, measure in enumerate(_PANELS):
            points = curve.reindex(columns=["step", measure]).dropna()
            panels.add(
                panel,
                name,
                x=points["step"].tolist(),
                y=points[measure].tolist(),
                mode="lines+markers" if measure == "perplexity" else "lines",
                hovertemplate=f"{chart(name)}<br>step %{{x}}: %{{y:,.2f}}<extra></extra>",
            )
    panels.figure.update_yaxes(type="log", **_perplexity_axis(curves), **panels.place(1))
    panels.figure.update_yaxes(rangemode="tozero", **panels.place(2))
    panels.figure.update_layout(uirevision="pretraining")
    return panels.finish("step")


def _perplexity_axis(curves: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    """A run that diverges leaves the chart at the top. Otherwise all that came before would be one flat line."""
    axis = {"dtick": "D2", "minorloglabels": "complete"}
    lines = [curve["perplexity"].dropna() for curve in curves.values() if "perplexity" in curve]
    lines = [line for line in lines if len(line)]
    if not lines:
        return axis
    top = _ROOM_ABOVE_START * max(line.iloc[0] for line in lines)
    if max(line.max() for line in lines) <= top:
        return axis
    return axis | {"range": [math.log10(min(line.min() for line in lines) / 1.2), math.log10(top)]}


def pretrain_plan_sentence(plan: PretrainPlan) -> str:
    settings = plan.spec.settings
    files = plan.spec.files
    corpus = f"{sum(file.size for file in files) / 1e6:,.1f} MB in {pluralise(len(files), 'file')}"
    return (
        f"{pluralise(settings.size_setting('steps'), 'step')} of {settings.tokens_per_step:,} tokens, about "
        f"{plan.epochs:,.2f} "
        f"times through {corpus}. About {format_duration(plan.seconds)} on "
        f"{plan.machine.describe([settings.precision])}."
    ) + "".join(f" {note}" for note in plan.notes)


def pretrain_sentence(stored: StoredPretraining) -> str:
    if stored.result:
        first, last = (stored.result.perplexity[step] for step in (stored.steps[0], stored.steps[-1]))
        warning = divergence_warning(stored)
        if warning:
            return warning
        return (
            f"{stored.name} is done: held-out perplexity went from {first:,.1f} to {last:,.1f} in "
            f"{pluralise(stored.steps[-1], 'step')} and {format_duration(stored.result.seconds)}."
        )
    if stored.status == "running" and stored.phase.startswith(WAITING):
        return f"{stored.name} is waiting as {stored.device}: {stored.phase.removeprefix(WAITING)}."
    if stored.status == "running":
        pace = speed_and_time_left(stored)
        if pace:
            latest = {name: value for point in stored.curve for name, value in point.items()}
            return (
                f"Step {latest['step']:,}: loss {latest['loss']:.2f}, held-out perplexity {latest['perplexity']:,.1f}, "
                f"{pace[0]:,.0f} tokens per second. About {format_duration(pace[1])} left."
            )
    state = {"queued": "is waiting for a free worker", "running": "is starting", "cancelled": "was stopped"}
    has_ended = stored.curve and not stored.active
    where = (
        f" after step {stored.curve[-1]['step']:,.0f} of {stored.settings.size_setting('steps'):,}" if has_ended else ""
    )
    return f"{stored.name} {state.get(stored.status, 'failed')}{where}. {stored.error}".rstrip()


def divergence_warning(stored: StoredPretraining) -> str:
    """Warn if a finished pre-training ends no better than it began, or far worse than at its best."""
    if not stored.result:
        return ""
    perplexity = stored.result.perplexity
    first = stored.steps[0]
    last = stored.steps[-1]
    best = min(perplexity, key=perplexity.__getitem__)
    has_learnt = first > 0 or stored.settings.start_from or perplexity[last] < perplexity[first]
    if has_learnt and perplexity[last] <= _DIVERGED * perplexity[best]:
        return ""
    return (
        f"{stored.name} has diverged: its held-out perplexity was {perplexity[best]:,.1f} at step {best:,}, and ended "
        f"at {perplexity[last]:,.4g}. Train it again with a lower learning rate, or with more text if its training "
        "loss kept falling."
    )
