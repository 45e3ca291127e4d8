"""Examples as HTML, each with its gold answer and each recipe's prediction."""

from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd

from evalcore.analysis.examples import Outcomes
from evalcore.data.kind_display import KindDisplay, display_of
from evalcore.data.task import Task
from evalcore.report.palette import Palette

STYLE = """
.ec-card { border: 1px solid #8884; border-radius: 0.5rem; padding: 0.7rem 1rem; margin-bottom: 0.6rem; }
.ec-card p { margin: 0 0 0.3rem; overflow-wrap: anywhere; }
.ec-card .ec-said { display: flex; flex-wrap: wrap; gap: 0.2rem 1.6rem; font-size: 0.87rem; margin-top: 0.4rem; }
.ec-card .ec-quiet { opacity: 0.7; }
.ec-card mark { background: #009E7344; color: inherit; border-radius: 0.2rem; }
.ec-card u { text-decoration-thickness: 2px; text-underline-offset: 3px; }
"""


def cards(
    task: Task, examples: pd.DataFrame, places: Sequence[int], recipes: Mapping[str, Outcomes], palette: Palette
) -> str:
    return "".join(_card(display_of(task), examples.iloc[place], place, recipes, palette) for place in places)


def _card(
    display: KindDisplay, example: pd.Series, place: int, recipes: Mapping[str, Outcomes], palette: Palette
) -> str:
    summaries = []
    said = []
    for recipe, outcomes in recipes.items():
        runs = [run.iloc[place] for run in outcomes.runs]
        answers = Counter(display.answer_text(run["prediction"], example) for run in runs)
        listed = ", ".join(
            f"{answer} ×{count}" if count > 1 and len(answers) > 1 else answer
            for answer, count in answers.most_common(5)
        )
        right = f"({sum(run['right'] for run in runs)} of {len(runs)} right)"
        dot = f'<span class="ec-dot" style="background: {palette.colour(recipe)}"></span>'
        summaries.append(
            f'<span>{dot}{escape(recipe)}: <b>{escape(listed)}</b> <span class="ec-quiet">{right}</span></span>'
        )
        said += [(run, palette.colour(recipe)) for run in runs]
    gold = escape(display.gold_text(example))
    label = f'<span><span class="ec-quiet">{escape(_origin(example))} · label:</span> <b>{gold}</b></span>'
    body = "".join(f"<p>{text}</p>" for text in display.card_paragraphs(example, said))
    return f'<div class="ec-card">{body}<div class="ec-said">{label}{"".join(summaries)}</div></div>'


def _origin(example: pd.Series) -> str:
    """Say where the user can find an example."""
    if "line" not in example:
        return f"Row {example.name}"
    place = f"{example['file']}, line {example['line']}"
    return f"{place} · id {example['id']}" if "id" in example else place
