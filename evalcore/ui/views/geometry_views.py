"""The views of the Geometry page. Each states its finding, then draws it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
import streamlit as st

from evalcore.analysis import geometry
from evalcore.analysis.columns import Column, leading_columns
from evalcore.analysis.runs import StudyRun
from evalcore.config.study import geometry_study
from evalcore.data.catalogue import CATALOGUE
from evalcore.planning.plan import data_folder, make_plan
from evalcore.report import geometry_sentences as sentences
from evalcore.report.figures import geometry as measure_figures
from evalcore.report.figures import states as state_figures
from evalcore.report.palette import Palette
from evalcore.results.protocol_results import ProtocolResults
from evalcore.scheduler.launching import launch_with_free_name
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, choices, shell, show
from evalcore.ui.actions import ActionResult
from evalcore.ui.dialogs import dialog
from evalcore.ui.launch.settings_form import known_models

_BANDS = "A line is the mean over seeds, and its band runs from the lowest seed to the highest."


@dataclass
class View:
    protocol_results: ProtocolResults
    palette: Palette
    task: str
    tokens: str
    layer: int | None = None
    """None means each model's last layer."""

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

    def scored(self) -> tuple[Column, pd.DataFrame]:
        column = leading_columns(self.protocol_results.columns).get(self.task)
        if column is None or not (scores := self.protocol_results.scores_in(column)):
            shell.end("These runs measure geometry only, and have no score to set against it.")
        return column, geometry.with_scores(self.of_layer, scores)

    def one_run(self) -> list[StudyRun]:
        labels = [f"{run.recipe}, seed {run.seed}" for run in self.runs]
        return [self.runs[labels.index(choices.select_one("run", "Run", labels, width=420))]]


def by_layer(view: View) -> None:
    show.chart(measure_figures.by_layer(view.measures, view.palette), "by-layer")
    show.notes(_BANDS)
    show.frame(geometry.before_and_after(view.of_layer), decimals=3)


def over_training(view: View) -> None:
    if not (view.measures["moment"] == "after").any():
        shell.end("None of these runs trains.")
    show.chart(measure_figures.over_training(view.of_layer, view.palette), "over-training")
    show.notes(_BANDS)


def against_score(view: View) -> None:
    column, dots = view.scored()
    recipes = dots.drop_duplicates("run")["recipe"].nunique()
    for measure, name in zip(measure_figures.RELATED, ("IsoScore", "intrinsic dimension"), strict=True):
        show.alert(sentences.correlation_sentence(geometry.score_correlations(dots, measure), name, recipes), "info")
    show.chart(measure_figures.against_score(dots, f"{column.title} ({column.detail})", view.palette), "against-score")
    show.notes(
        "A dot is one run. The intervals count recipes, not runs, because the seeds of a recipe are not independent.",
    )


def against_weight(view: View) -> None:
    column, dots = view.scored()
    methods = {name: info for name, info in view.protocol_results.results.methods.items() if info.has_weight}
    lines = {
        name: geometry.by_weight(dots, view.runs, name, info.settings["weight"].default)
        for name, info in methods.items()
    }
    if not any(map(len, lines.values())):
        shell.end("No recipe here has a regulariser. Give one a method with a list of weights.", "launch", "Launch")
    for name, points in lines.items():
        if len(points):
            st.subheader(show.plain_label(methods[name].title), anchor=False)
            figure = measure_figures.against_weight(points, f"{column.title} ({column.detail})", view.palette)
            show.chart(figure, f"against-{name}")
    show.notes(_BANDS)


def spectrum(view: View) -> None:
    snapshots = geometry.at_layer(view.load(view.runs, ["spectrum"]), view.layer)
    show.chart(state_figures.spectrum(snapshots, view.palette), "spectrum")
    show.notes(_BANDS)


def dimensions(view: View) -> None:
    snapshots = geometry.final_snapshots(
        geometry.at_layer(view.load(view.one_run(), ["means", "variances"]), view.layer)
    )
    if snapshots.empty:
        shell.end("This run has no record of that layer.")
    show.alert(sentences.outlier_sentence(snapshots.iloc[0]), "info")
    show.chart(state_figures.dimensions(snapshots.iloc[0], view.palette), "dimensions")


def projection(view: View) -> None:
    run, results = view.one_run(), view.protocol_results.results
    snapshots = geometry.at_layer(view.load(run, ["rows", "x", "y"], "pooled"), view.layer).dropna(subset="x")
    if snapshots.empty:
        shell.end("This run has no projection of that layer. Before the first layer, all pooled tokens are one point.")
    examples = results.examples(run[0].run, results.tasks[view.task].main_split)
    show.chart(state_figures.projection(snapshots, examples, results.tasks[view.task]), "projection")
    show.notes("A dot is the pooled token of one validation example. Hover for its text. Each panel has its own axes.")


VIEWS: dict[str, tuple[str, Callable[[View], None]]] = {
    "layers": ("By layer", by_layer),
    "training": ("Over training", over_training),
    "score": ("Against score", against_score),
    "weight": ("Against λ", against_weight),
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
    folder = st.text_input("Data folder", data_folder(None) or "", placeholder="None: download from the hub")

    def measure() -> ActionResult:
        plan = make_plan(workspace, geometry_study(model, task), ResolvedInputs(data_dir=data_folder(folder.strip())))
        return ActionResult(chosen={"study": launch_with_free_name(workspace, plan)})

    actions.button("Measure", (), measure, type="primary")
