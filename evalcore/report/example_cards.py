"""Examples as HTML, each with its gold answer and what each recipe said."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd

from evalcore.analysis.examples import Outcomes
from evalcore.report.palette import Palette
from evalcore.tasks.task import Task

STYLE = """
.ec-card { border: 1px solid #8884; border-radius: 0.5rem; padding: 0.7rem 1rem; margin-bottom: 0.6rem; }
.ec-card p { margin: 0 0 0.3rem; overflow-wrap: anywhere; }
.ec-card .ec-said { display: flex; flex-wrap: wrap; gap: 0.2rem 1.6rem; font-size: 0.87rem; margin-top: 0.4rem; }
.ec-card .ec-quiet { opacity: 0.7; }
.ec-card mark { background: #009E7344; color: inherit; border-radius: 0.2rem; }
.ec-card u { text-decoration-thickness: 2px; text-underline-offset: 3px; }
"""
_Span = tuple[int, int, str]
"""Its first character, its end, and the colour that underlines it; none for the gold answer."""


def cards(
    task: Task, examples: pd.DataFrame, places: Sequence[int], recipes: Mapping[str, Outcomes], palette: Palette
) -> str:
    return "".join(_card(task, examples.iloc[place], place, recipes, palette) for place in places)


def _card(task: Task, example: pd.Series, place: int, recipes: Mapping[str, Outcomes], palette: Palette) -> str:
    texts = [escape(example[name]) for name in ("text", "text2") if example.get(name)]
    said, spans = [], []
    for recipe, outcomes in recipes.items():
        runs = [run.iloc[place] for run in outcomes.runs]
        answers = Counter(_answer(task, run["prediction"]) for run in runs)
        listed = ", ".join(
            answer + f" ×{count}" * (count > 1 and len(answers) > 1) for answer, count in answers.most_common(5)
        )
        right = f"({sum(run['right'] for run in runs)} of {len(runs)} right)"
        dot = f'<span class="ec-dot" style="background: {palette.colour(recipe)}"></span>'
        said.append(
            f'<span>{dot}{escape(recipe)}: <b>{escape(listed)}</b> <span class="ec-quiet">{right}</span></span>'
        )
        for run in (run for run in runs if task.kind == "span" and run["prediction"]):
            start = int(run.get("span_start", example["text2"].find(run["prediction"])))  # imported ones have none
            spans += [(start, start + len(run["prediction"]), palette.colour(recipe))] * (start >= 0)
    if task.kind == "span":
        spans += [(example["label"], example["label"] + len(answer), "") for answer in example["answers"][:1]]
        texts = [f"<b>{escape(example['text'])}</b>", _marked(example["text2"], spans)]
        gold = " / ".join(dict.fromkeys(example["answers"])) or _answer(task, "")
    else:
        gold = _answer(task, example["label"])
    texts += [
        f"{letter}. {escape(option)}" for letter, option in zip(task.labels, example.get("options", ()), strict=False)
    ]
    label = f'<span><span class="ec-quiet">Row {example.name} · label:</span> <b>{escape(gold)}</b></span>'
    body = "".join(f"<p>{text}</p>" for text in texts)
    return f'<div class="ec-card">{body}<div class="ec-said">{label}{"".join(said)}</div></div>'


def _answer(task: Task, value: object) -> str:
    if task.kind == "span":
        return str(value) or "(no answer)"
    return f"{value:.2f}" if task.kind == "regression" else task.labels[int(float(str(value)))]


def _marked(context: str, spans: list[_Span]) -> str:
    """Spans may overlap, so the context is cut at every edge and each piece is marked by itself."""
    edges, pieces = sorted({0, len(context), *(edge for start, end, _ in spans for edge in (start, end))}), []
    for start, end in itertools.pairwise(edges):
        piece = escape(context[start:end])
        colours = dict.fromkeys(colour for first, last, colour in spans if first <= start and end <= last)
        for depth, colour in enumerate(filter(None, colours)):
            piece = f'<u style="text-decoration-color: {colour}; text-underline-offset: {3 + 3 * depth}px">{piece}</u>'
        pieces.append(f"<mark>{piece}</mark>" if "" in colours else piece)
    return "".join(pieces)
