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
from evalcore.config.study import geometry_study
from evalcore.data.catalogue import CATALOGUE
from evalcore.planning.plan import make_plan
from evalcore.report import geometry_sentences as sentences
from evalcore.report import page_table
from evalcore.report.charts import Charts
from evalcore.report.figures import geometry as measure_figures
from evalcore.report.figures import states as state_figures
from evalcore.report.palette import Palette
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults
from evalcore.scheduler.launching import launch_with_free_name
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, background, choices, shell, show
from evalcore.ui.actions import ActionResult
from evalcore.ui.dialogs import dialog
from evalcore.ui.launch import data_folder
from evalcore.ui.launch.settings_form import known_models

_BANDS = "A line is the mean over seeds, and its band runs from the lowest seed to the highest."
_SCORE_BANDS = _BANDS + " A score is the {centre}, as in the table."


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
    def layer_name(self) -> str:
        return "the last layer" if self.layer is None else f"layer {self.layer}"

    @cached_property
    def runs(self) -> list[StudyRun]:
        return [run for run in self.protocol_results.results.measured if run.task == self.task]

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
        return column, geometry.with_scores(self.of_layer, scores)

    def one_run(self) -> list[StudyRun]:
        labels = [f"{run.recipe}, seed {run.seed}" for run in self.runs]
        return [self.runs[labels.index(choices.select_one("run", "Run", labels, width=420))]]


def by_layer(view: View) -> None:
    above_chart = st.container()
    show.chart(measure_figures.by_layer(view.measures, view.palette), "by-layer")
    view.explain(geometry.MEASURES, _BANDS)
    show.frame(geometry.before_and_after(view.of_layer), decimals=3)
    # This comes last, because the work that it starts in the background would slow the drawing.
    with above_chart:
        recipes = list(view.measures["recipe"].unique())
        extremes = sentences.geometry_sentence(view.of_layer, view.layer_name)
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
    view.explain(["isoscore"], _SCORE_BANDS.format(centre=centre))


def over_training(view: View) -> None:
    if not (view.measures["moment"] == "after").any():
        shell.end("None of these runs trains.")
    view.say(sentences.training_sentence(view.of_layer, view.layer_name))
    show.chart(measure_figures.over_training(view.of_layer, view.palette), "over-training")
    view.explain(geometry.MEASURES, _BANDS)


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
        shell.end("No recipe here has a regulariser. Give one a method with a list of weights.", "launch", "Launch")
    centre = view.protocol_results.protocol.centre
    for name, points in lines.items():
        if len(points):
            view.say(sentences.weight_sentence(points, methods[name].title, centre))
            st.subheader(show.plain_label(methods[name].title), anchor=False)
            figure = measure_figures.against_weight(points, f"{column.title} ({column.detail})", centre, view.palette)
            show.chart(figure, f"against-{name}")
    show.terms({"λ": "The weight of the method's term in the loss."})
    view.explain([*measure_figures.RELATED, "mean_cosine", "mean_norm"], _SCORE_BANDS.format(centre=centre))
    view.score_notes()


def spectrum(view: View) -> None:
    snapshots = geometry.at_layer(view.load(view.runs, ["spectrum"]), view.layer)
    view.say(sentences.spectrum_sentence(snapshots, view.layer_name))
    show.chart(state_figures.spectrum(snapshots, view.palette), "spectrum")
    meaning = (
        "The variance along each direction, the largest first. A steep curve means that a few directions dominate."
    )
    show.terms({"Spectrum": meaning})
    view.explain([], _BANDS)


def dimensions(view: View) -> None:
    snapshots = geometry.final_snapshots(
        geometry.at_layer(view.load(view.one_run(), ["means", "variances"]), view.layer)
    )
    if snapshots.empty:
        shell.end("This run has no record of that layer.")
    view.say(sentences.outlier_sentence(snapshots.iloc[0]))
    show.chart(state_figures.dimensions(snapshots.iloc[0], view.palette), "dimensions")
    meaning = "One coordinate that is far larger than the rest. A few of them can make all states look alike."
    show.terms({"Outlier dimension": meaning})
    view.explain([])


def projection(view: View) -> None:
    run = view.one_run()
    results = view.protocol_results.results
    snapshots = geometry.at_layer(view.load(run, ["rows", "x", "y"], "pooled"), view.layer).dropna(subset="x")
    if snapshots.empty:
        shell.end("This run has no projection of that layer. Before the first layer, all pooled tokens are one point.")
    task = results.tasks[view.task]
    view.say(
        f"This is how {view.layer_name} of {run[0].recipe} lays out {len(snapshots['x'].iloc[0]):,} examples.",
        "Where the colours part, the layer tells their labels apart.",
    )
    show.chart(state_figures.projection(snapshots, results.examples(run[0].run, task.main_split), task), "projection")
    show.notes(
        "A dot is the pooled token of one scored example, on the two directions of most variance. Hover for its text. "
        "Each panel has its own directions."
    )


VIEWS: dict[str, tuple[str, Callable[[View], None]]] = {
    "layers": ("By layer", by_layer),
    "training": ("Over training", over_training),
    "score": ("Against score", against_score),
    "weight": ("Against λ", against_weight),
    "probes": ("Probes", probes),
    "spectrum": ("Spectrum", spectrum),
    "dimensions": ("Dimensions", dimensions),
    "projection": ("Projection", projection),
}


@dialog("Measure a model, with no training")
def measure_a_model(workspace: Workspace) -> None:
    model = st.selectbox(
        "Model", known_models(workspace), accept_new_options=True, help="Pick one, or type any hub id or folder."
    )
    task = st.selectbox("On the text of", list(CATALOGUE)[::-1], format_func=lambda name: CATALOGUE[name].task.title)
    folder = data_folder.ask_if_needed(workspace, [task])

    def measure() -> ActionResult:
        plan = make_plan(workspace, geometry_study(model, task), ResolvedInputs(data_dir=folder))
        return ActionResult(chosen={"study": launch_with_free_name(workspace, plan)})

    actions.button("Measure", (), measure, type="primary")
