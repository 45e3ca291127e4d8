"""The views of the Geometry page. Each states its finding, then draws it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from evalcore.analysis import geometry
from evalcore.analysis.arranging import arrange_table
from evalcore.analysis.columns import Column, leading_columns
from evalcore.analysis.runs import StudyRun
from evalcore.config.geometry_columns import SIMILARITY
from evalcore.errors import EvalcoreError
from evalcore.report import geometry_sentences as sentences
from evalcore.report import page_table
from evalcore.report.charts import Charts
from evalcore.report.figures import geometry as measure_figures
from evalcore.report.figures import states as state_figures
from evalcore.report.palette import Palette
from evalcore.report.sheet import Sheet
from evalcore.report.words import join_words
from evalcore.results.protocol_results import ProtocolResults
from evalcore.ui import background, choices, shell, show

_BANDS = "A line is the {} over seeds, and its band runs from the lowest seed to the highest."


@dataclass
class View:
    protocol_results: ProtocolResults
    palette: Palette
    task: str
    tokens: str
    headline: DeltaGenerator
    layer: int | None = None
    """None means each model's last layer."""

    def say(self, *sentences: str) -> None:
        with self.headline:
            show.lead(" ".join(sentences))

    @property
    def centre(self) -> str:
        """The median or the mean, as in the table."""
        return self.protocol_results.protocol.centre

    @property
    def layer_name(self) -> str:
        return "the last layer" if self.layer is None else f"layer {self.layer}"

    @cached_property
    def runs(self) -> list[StudyRun]:
        return [run for run in self.protocol_results.results.measured if run.task == self.task]

    def choose_layer(self, layer: int | None) -> None:
        self.layer = layer
        lacking = set(self.measures["recipe"]) - set(self.of_layer["recipe"])
        if lacking:
            show.notes(f"Left out for having no layer {layer}: {join_words(sorted(lacking), 4)}.")

    @property
    def runs_with_layer(self) -> list[StudyRun]:
        having = set(self.of_layer["run"])
        return [run for run in self.runs if run.run in having]

    def load(self, runs: list[StudyRun], columns: list[str], tokens: str | None = None) -> pd.DataFrame:
        snapshots, _ = self.protocol_results.results.snapshots(runs, columns)
        return snapshots[snapshots["tokens"] == (tokens or self.tokens)]

    @cached_property
    def measures(self) -> pd.DataFrame:
        return self.load(self.runs, list(geometry.MEASURES))

    @property
    def of_layer(self) -> pd.DataFrame:
        return geometry.at_layer(self.measures, self.layer)

    def explain(self, measures: Iterable[str], *notes: str) -> None:
        """Say what the chart's measures mean, and what they were measured on."""
        show.terms({geometry.MEASURES[name]: geometry.MEANINGS[name] for name in measures})
        show.notes(*notes, sentences.points_sentence(self.measures, self.tokens))

    def score_notes(self) -> None:
        column = leading_columns(self.protocol_results.columns)[self.task]
        st.html(
            page_table.footnotes_html(Sheet(arrange_table(self.protocol_results.table, [], [], [column.title], {})[0]))
        )

    def scored(self) -> tuple[Column, pd.DataFrame]:
        column = leading_columns(self.protocol_results.columns).get(self.task)
        if column is None or not (scores := self.protocol_results.scores_in(column)):
            shell.end("These runs measure geometry only, and have no score to set against it.")
        dots = geometry.with_scores(self.of_layer, scores)
        if dots.empty:
            shell.end(f"No run with a score has {self.layer_name}.")
        return column, dots

    def one_run(self) -> list[StudyRun]:
        runs = self.runs_with_layer
        labels = [f"{run.recipe}, seed {run.seed}" for run in runs]
        return [runs[labels.index(choices.select_one("run", "Run", labels, width=420))]]


def by_layer(view: View) -> None:
    above_chart = st.container()
    show.chart(measure_figures.by_layer(view.measures, view.centre, view.palette), "by-layer")
    view.explain(geometry.MEASURES, _BANDS.format(view.centre))
    show.frame(geometry.before_and_after(view.of_layer, view.centre), decimals=3)
    # This comes last, because the work that it starts in the background would slow the drawing.
    with above_chart:
        recipes = list(view.measures["recipe"].unique())
        extremes = sentences.geometry_sentence(view.of_layer, view.layer_name, view.centre)
        if len(recipes) == 1:
            view.say(extremes)
        elif compared := _compare_two_recipes(view, recipes):
            view.say(compared)
            show.notes(extremes)
        else:
            view.say(extremes)
            show.notes("To compare two recipes layer by layer, they must be equally deep, and one needs several seeds.")


def _compare_two_recipes(view: View, recipes: list[str]) -> str:
    """Draw the choice of two recipes. Return how their layers differ, or nothing if that cannot be told."""
    with st.container(horizontal=True):
        one = choices.select_one("a", "Recipe", recipes, recipes[-1], width=280)
        other = choices.select_one("b", "Against", [name for name in recipes if name != one], width=280)
        measure = choices.select_one("measure", "By", geometry.MEASURES, width=280)
    gaps = geometry.layer_gaps(view.measures, one, other, measure)
    if gaps.empty:
        return ""
    # The verdict is that of the Compare page, which a large study takes seconds to reach.
    protocol_results = view.protocol_results
    verdict = None
    column = leading_columns(protocol_results.columns).get(view.task)
    if column and {one, other} <= {score.recipe for score in protocol_results.scores_in(column)}:
        asked = (protocol_results, other)
        verdicts = background.result("verdicts", asked, partial(protocol_results.verdicts, other))
        verdict = next((v for v in verdicts or () if (v.recipe, v.key) == (one, column.title)), None)
    name = "IsoScore" if measure == "isoscore" else f"the {geometry.MEASURES[measure].lower().removesuffix(' (twonn)')}"
    return sentences.layers_sentence(gaps, one, other, name, verdict)


def similarity(view: View) -> None:
    recipes = list(view.measures["recipe"].unique())
    with st.container(horizontal=True):
        if len(recipes) > 1:
            one = choices.select_one("a", "Recipe", recipes, recipes[-1], width=280)
            recipes = [one, choices.select_one("b", "Against", [name for name in recipes if name != one], width=280)]
    runs = [run for name in recipes for run in view.runs if run.recipe == name]
    try:
        pairs = view.protocol_results.results.similarities(runs, view.tokens)
    except EvalcoreError as error:
        shell.end(str(error))
    snapshots = view.load(runs, [SIMILARITY])
    if pairs.empty and snapshots[SIMILARITY].isna().all():
        shell.end("Similarity takes two runs, or one that trains.")
    view.say(sentences.similarity_sentence(pairs, snapshots, recipes, view.centre))
    show.chart(measure_figures.similarity(pairs, snapshots, view.centre, view.palette), "similarity")
    show.terms(
        {"Linear CKA": "How alike two layers arrange the same inputs. 1 is the same, apart from turning and scaling."}
    )
    show.notes(
        "Between runs, a recipe's own line compares its seeds with each other, and is the yardstick. A line is the "
        f"{view.centre} over pairs of runs with different seeds, and its band their range."
    )


def probes(view: View) -> None:
    runs = [run for run in view.runs if run.settings.probe]
    if not runs:
        shell.end(
            "No recipe here is a probe. Add one to see in which layer the task becomes readable.", "launch", "Launch"
        )
    protocol_results = view.protocol_results
    metric = protocol_results.protocol.metrics(protocol_results.results.tasks[view.task])[0]
    centre = protocol_results.protocol.centre
    view.say(sentences.probe_sentence(protocol_results.results.layer_probes(runs), metric, centre))
    sheet = Sheet(protocol_results.table, colours=view.palette)
    show.chart(Charts(sheet, protocol_results, view.task, pooled=view.tokens == "pooled").probes(), "probes")
    show.terms({"Probe": "A linear model that is fitted to one layer's frozen states, on up to 4,000 rows."})
    view.explain(["isoscore"], _BANDS.format(centre))


def over_training(view: View) -> None:
    if not (view.of_layer["moment"] == "after").any():
        shell.end(f"No run that has {view.layer_name} trains." if view.layer else "None of these runs trains.")
    view.say(sentences.training_sentence(view.of_layer, view.layer_name, view.centre))
    show.chart(measure_figures.over_training(view.of_layer, view.centre, view.palette), "over-training")
    view.explain(geometry.MEASURES, _BANDS.format(view.centre))


def against_score(view: View) -> None:
    column, dots = view.scored()
    recipes = dots.drop_duplicates("run")["recipe"].nunique()
    first, second = (
        sentences.correlation_sentence(geometry.score_correlations(dots, measure), name, recipes)
        for measure, name in zip(measure_figures.RELATED, ("IsoScore", "intrinsic dimension"), strict=True)
    )
    view.say(first)
    show.alert(second, "info")
    show.chart(measure_figures.against_score(dots, f"{column.title} ({column.detail})", view.palette), "against-score")
    view.explain(
        measure_figures.RELATED,
        "A dot is one run. The intervals count recipes, not runs, because the seeds of a recipe are not independent.",
    )
    view.score_notes()


def against_weight(view: View) -> None:
    column, dots = view.scored()
    methods = {name: info for name, info in view.protocol_results.results.methods.items() if info.has_weight}
    lines = {
        name: geometry.by_weight(dots, view.runs, name, info.settings["weight"].default)
        for name, info in methods.items()
    }
    if not any(map(len, lines.values())):
        which = "here" if len(view.runs_with_layer) == len(view.runs) else f"with a {view.layer_name}"
        shell.end(f"No recipe {which} has a regulariser. Give one a method with a list of weights.", "launch", "Launch")
    centre = view.centre
    for name, points in lines.items():
        if len(points):
            view.say(sentences.weight_sentence(points, methods[name].title, centre))
            st.subheader(show.plain_label(methods[name].title), anchor=False)
            figure = measure_figures.against_weight(points, f"{column.title} ({column.detail})", centre, view.palette)
            show.chart(figure, f"against-{name}")
    show.terms({"λ": "The weight of the method's term in the loss."})
    view.explain([*measure_figures.RELATED, "mean_cosine", "mean_norm"], _BANDS.format(centre))
    view.score_notes()


def spectrum(view: View) -> None:
    snapshots = geometry.at_layer(view.load(view.runs, ["spectrum"]), view.layer)
    view.say(sentences.spectrum_sentence(snapshots, view.layer_name))
    show.chart(state_figures.spectrum(snapshots, view.palette), "spectrum")
    meaning = (
        "The variance along each direction, the largest first. A steep curve means that a few directions dominate."
    )
    show.terms({"Spectrum": meaning})
    view.explain([], _BANDS.format("mean"))


def dimensions(view: View) -> None:
    snapshots = geometry.final_snapshots(
        geometry.at_layer(view.load(view.one_run(), ["means", "variances"]), view.layer)
    )
    view.say(sentences.outlier_sentence(snapshots.iloc[0]))
    show.chart(state_figures.dimensions(snapshots.iloc[0], view.palette), "dimensions")
    meaning = (
        f"One whose mean is over {geometry.OUTLIER_DEVIATIONS} standard deviations from the rest, or whose variance is "
        f"over {geometry.OUTLIER_VARIANCE} times the average. A few of them can make all states look alike."
    )
    show.terms({"Outlier dimension": meaning})
    view.explain([])


def projection(view: View) -> None:
    run = view.one_run()
    results = view.protocol_results.results
    snapshots = geometry.at_layer(view.load(run, ["rows", "x", "y"], "pooled"), view.layer).dropna(subset="x")
    if snapshots.empty:
        shell.end(f"In {view.layer_name}, all pooled states of this run are one point.")
    task = results.tasks[view.task]
    view.say(
        f"This is how {view.layer_name} of {run[0].recipe} lays out {len(snapshots['x'].iloc[0]):,} examples.",
        "Where the colours part, the layer tells their labels apart.",
    )
    show.chart(state_figures.projection(snapshots, results.examples(run[0].run, task.main_split), task), "projection")
    show.notes(
        "A dot is the pooled state of one scored example, on the two directions of most variance. Hover for its text. "
        "Each panel has its own directions."
    )


VIEWS: dict[str, tuple[str, Callable[[View], None]]] = {
    "layers": ("By layer", by_layer),
    "similarity": ("Similarity", similarity),
    "training": ("Over training", over_training),
    "score": ("Against score", against_score),
    "weight": ("Against λ", against_weight),
    "probes": ("Probes", probes),
    "spectrum": ("Spectrum", spectrum),
    "dimensions": ("Dimensions", dimensions),
    "projection": ("Projection", projection),
}
