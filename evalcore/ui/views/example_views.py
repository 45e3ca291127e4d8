"""The views of the Examples page."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import streamlit as st

from evalcore.analysis import examples as analysis
from evalcore.analysis.arranging import arrange_table
from evalcore.analysis.breakdown import CLASS_METRICS
from evalcore.analysis.columns import Column, metric_title
from evalcore.analysis.examples import Outcomes
from evalcore.analysis.slices import MIN_ROWS
from evalcore.data.kind import kind_of
from evalcore.data.kind_display import display_of
from evalcore.data.user.columns import is_id
from evalcore.errors import EvalcoreError
from evalcore.report import breakdowns, explanations
from evalcore.report.detail_tables import breakdown_html, plain_html
from evalcore.report.example_cards import cards
from evalcore.report.exports.csv import frame_csv
from evalcore.report.exports.labels_to_check import can_check_labels, labels_to_check
from evalcore.report.figures import details
from evalcore.report.figures import examples as figures
from evalcore.report.palette import Palette
from evalcore.report.sheet import Sheet
from evalcore.report.words import join_words, pluralise
from evalcore.results.explaining import explain_gap, explainable_columns
from evalcore.results.protocol_results import ProtocolResults
from evalcore.store.files import DamagedRunError
from evalcore.ui import choices, shell, show

_PAGE = 15


@dataclass
class View:
    protocol_results: ProtocolResults
    column: Column
    palette: Palette
    names: list[str]
    """One recipe, or two."""

    def __post_init__(self) -> None:
        scores = [score for score in self.protocol_results.scores_in(self.column) if score.rows]
        scores = [score for score in scores if score.recipe not in self.names or self._is_readable(score.run)]
        if not set(self.names) <= {score.recipe for score in scores}:
            shell.end("No run of this recipe on this task has readable predictions.")
        first = next(score for score in scores if score.recipe == self.names[0])
        self._alike = [score for score in scores if score.fingerprint == first.fingerprint]
        if not set(self.names) <= {score.recipe for score in self._alike}:
            shell.end("These two recipes were scored on different rows, so their examples cannot be paired.")
        self.recipes = {name: self._outcomes(name) for name in self.names}
        rows = self.protocol_results.results.examples(first.run, self.column.split)
        self.examples: pd.DataFrame = rows.loc[self.recipes[self.names[0]].runs[0]["row"]]

    def offered(self) -> dict[str, str]:
        """Return the title of each view that has something to show for these runs."""
        kind = kind_of(self.column.task)
        needs = {
            "differences": len(self.names) > 1,
            "flips": len(self.recipes[self.names[0]].runs) > 1,
            "labels": can_check_labels(self.protocol_results, self.column),
            "class": kind.has_classes,
            "gap": len(self.names) > 1 or bool(breakdowns.column_names(self.protocol_results, self.column)),
            "confusion": kind.has_one_class,
            "calibration": any("confidence" in outcomes.runs[0] for outcomes in self.recipes.values()),
        }
        return {name: title for name, (title, _) in VIEWS.items() if needs.get(name, True)}

    def _is_readable(self, run_id: str) -> bool:
        with contextlib.suppress(DamagedRunError):
            self.protocol_results.results.outcomes(run_id, self.column)
        return run_id not in self.protocol_results.results.damaged

    def _outcomes(self, recipe: str) -> Outcomes:
        runs = [score.run for score in self._alike if score.recipe == recipe]
        return Outcomes([self.protocol_results.results.outcomes(run, self.column) for run in runs])

    def every_recipe(self) -> list[Outcomes]:
        self._alike = [score for score in self._alike if self._is_readable(score.run)]
        return [self._outcomes(name) for name in dict.fromkeys(score.recipe for score in self._alike)]

    def listing(self, places: np.ndarray) -> None:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            words = choices.text_input("search", "Search", placeholder="Words in the text", icon=":material/search:")
            places = analysis.containing(self.examples, places, words) if words else places
            pages = max(-(-len(places) // _PAGE), 1)
            page = choices.page_number(pages, (self.column.title, hash(places.tobytes())), width=170)
        if words:
            show.notes(f"{pluralise(len(places), 'example')} with these words.")
        shown = places[(page - 1) * _PAGE :][:_PAGE].tolist()
        if shown:
            st.html(cards(self.column.task, self.examples, shown, self.recipes, self.palette))
        show.notes(*display_of(self.column.task).card_notes(self.examples))


def differences(view: View, say: Callable[[str], None]) -> None:
    (a, one), (b, other) = view.recipes.items()
    wins = analysis.wins(one, other)
    losses = analysis.wins(other, one)
    say(
        f"Of {pluralise(len(view.examples), 'example')}, {a} gets {len(wins):,} right that {b} gets wrong, and "
        f"{len(losses):,} go the other way, by most seeds of each."
    )
    view.listing(wins)


def flips(view: View, say: Callable[[str], None]) -> None:
    name, outcomes = next(iter(view.recipes.items()))
    found = analysis.flips(outcomes)
    say(
        f"{len(found):,} of {pluralise(len(view.examples), 'example')} are right under some seeds of {name} "
        "and wrong under others."
    )
    view.listing(found)


def always_wrong(view: View, say: Callable[[str], None]) -> None:
    recipes = view.every_recipe()
    (found, order) = analysis.always_wrong(recipes)
    runs = [run for recipe in recipes for run in recipe.runs]
    sure = sum("confidence" in run for run in runs)
    whose = "the runs" if sure == len(runs) else f"the {pluralise(sure, 'run')} with probabilities"
    say(
        f"{len(found):,} of {pluralise(len(view.examples), 'example')} are wrong in every one of "
        f"{pluralise(len(runs), 'run')}. "
        + {
            "confidence": f"Wrong labels are likeliest among the first, on which {whose} are surest.",
            "error": "The first are those on which the runs are furthest off.",
            "row": "They are in the order of the data, because these runs have no probabilities to rank them by.",
        }[order]
    )
    view.listing(found)


def labels(view: View, say: Callable[[str], None]) -> None:
    sheet = Sheet(view.protocol_results.table)
    try:
        found = labels_to_check(sheet, view.protocol_results, view.column)
    except EvalcoreError as error:
        shell.end(str(error))
    doubted = found[found["label"] != found["suggested"]]
    advice = (
        "" if view.column.task.folds or view.column.role == "set" else " With folds, the training rows are checked too."
    )
    say(f"The models disagree with {len(doubted):,} of {pluralise(len(found), 'label')}. Check the first ones.{advice}")
    show.download("Labels to check", frame_csv(found).encode("utf-8-sig"), "labels-to-check.csv", "text/csv")
    where = [*filter(is_id, doubted), "file", "line"] if "line" in doubted else ["row"]
    show.frame(doubted.filter(["label", "suggested", "probability of label", "text", "text2", *where]))
    show.notes("All recipes with probabilities vote, each as much as it is worth. The file ranks every row.")


def everything(view: View, say: Callable[[str], None]) -> None:
    say(f"All {pluralise(len(view.examples), 'example')} of {view.column.title}.")
    view.listing(np.arange(len(view.examples)))


def confusion(view: View, say: Callable[[str], None]) -> None:
    labels = view.column.task.spelt_labels
    matrices = {name: analysis.confusion(outcomes, len(labels)) for name, outcomes in view.recipes.items()}
    errors = matrices[view.names[0]] * (1 - np.eye(len(labels)))
    true, said = np.unravel_index(errors.argmax(), errors.shape)
    worst = f"takes {labels[true]} for {labels[said]} most: {errors.max():,.1f} examples a run"
    say(f"{view.names[0]} {worst if errors.any() else 'makes no error'}.")
    show.chart(figures.confusion(matrices, labels, view.palette), "confusion")
    show.notes("Examples, as the mean over seeds. The shade is a cell's share of its row.")


def calibration(view: View, say: Callable[[str], None]) -> None:
    found = {
        name: analysis.calibration(outcomes)
        for name, outcomes in view.recipes.items()
        if "confidence" in outcomes.runs[0]
    }
    gaps = (f"{error:.1f} points for {name}" for name, (_, error) in found.items())
    say(f"Confidence misses accuracy by {join_words(gaps)} (the expected calibration error).")
    show.chart(figures.calibration({name: bins for name, (bins, _) in found.items()}, view.palette), "calibration")
    show.notes("Below the dotted line a recipe is too sure. A dot's size shows how many predictions it has.")


def _sheet(view: View) -> Sheet:
    return Sheet(arrange_table(view.protocol_results.table, [], view.names, [], {})[0], colours=view.palette)


def _range(rows: pd.DataFrame, part: str, figure: str) -> str:
    worst, best = (rows.sort_values(figure).iloc[end] for end in (0, -1))
    return f"from {worst[figure]:.1f} on {worst[part]} to {best[figure]:.1f} on {best[part]}"


def by_class(view: View, say: Callable[[str], None]) -> None:
    sheet = _sheet(view)
    found = breakdowns.classes(sheet, view.protocol_results, view.column)
    first = found[(found["recipe"] == view.names[0]) & (found["examples"] >= MIN_ROWS)]
    if len(first) > 1:
        say(f"The F1 of {view.names[0]} runs {_range(first, 'class', 'f1')}.")
    else:
        say(f"Fewer than two classes have {MIN_ROWS} examples, so these scores are rough.")
    st.html(breakdown_html(sheet, found, "class", "Class", CLASS_METRICS))
    show.chart(details.breakdown(found, "class", CLASS_METRICS, view.palette), "by-class")
    show.notes(
        f"The {view.protocol_results.protocol.centre} over seeds, with a bar of one standard deviation. An "
        "undefined score is 0."
    )


def where_the_gap_lies(view: View, say: Callable[[str], None]) -> None:
    sheet = _sheet(view)
    if len(view.names) > 1:
        _explanation(view, sheet, say)
    else:
        say(f"The scores of {view.names[0]} by column. To test where a gap lies takes a second recipe.")
    names = breakdowns.column_names(view.protocol_results, view.column)
    if names:
        st.subheader("Scores by column", anchor=False)
        name = choices.select_one("by", "Column", names, width=280)
        found = breakdowns.slices(sheet, view.protocol_results, view.column, name)
        metric = metric_title(view.column.task, breakdowns.slice_metric(view.protocol_results, view.column))
        st.html(breakdown_html(sheet, found, "group", name, {"value": metric}))
        show.notes(f"The {view.protocol_results.protocol.centre} over seeds. These scores are not tested.")


def _explanation(view: View, sheet: Sheet, say: Callable[[str], None]) -> None:
    task = view.column.task.name, view.column.split
    column = next(one for one in explainable_columns(view.protocol_results) if (one.task.name, one.split) == task)
    gap = explain_gap(view.protocol_results.whole, *view.names, column.title)
    say(explanations.gap_sentence(sheet, gap))
    slices = explanations.table_rows(gap)
    if not slices:
        return
    if len(slices) > 1:
        show.chart(figures.slice_gaps(sheet, [(gap, slices)]), "where-the-gap-lies")
    st.html(plain_html("slices", explanations.printed_rows(sheet, slices)))
    show.notes(f"{view.names[0]} minus {view.names[1]}, in {gap.metric}. {explanations.NOTE}")
    if len(slices) > 1:
        by_name = {one.name: one for one in slices}
        view.listing(by_name[choices.select_one("slice", "Examples of", list(by_name), width=420)].rows)


VIEWS = {
    "differences": ("A right, B wrong", differences),
    "gap": ("Where the gap lies", where_the_gap_lies),
    "flips": ("Flips between seeds", flips),
    "wrong": ("Always wrong", always_wrong),
    "labels": ("Labels to check", labels),
    "all": ("All", everything),
    "class": ("By class", by_class),
    "confusion": ("Confusion", confusion),
    "calibration": ("Calibration", calibration),
}
