"""Marks say what a reader must know before trusting a score. They are shown wherever the score is."""

from dataclasses import dataclass

from evalcore.runs.result import RunResult

MARK_KINDS = {
    "outdated": ("⊗", "Outdated by a later fix"),
    "subset": ("†", "Not the whole official data"),
    "seeds": ("*", "Seeds are missing"),
    "collapsed": ("‡", "Collapsed runs are included (constant, or no better than the most common answer)"),
    "picked": ("§", "Picked on the reported split, which flatters the score"),
    "untrained": ("¶", "No fine-tuning here, so one run"),
    "imported": ("°", "Imported"),
    "mixed": ("◊", "Its seeds were trained with different versions or precisions"),
    "unranked": ("≠", "Not ranked with the rest of its column"),
}


@dataclass(frozen=True)
class Mark:
    kind: str
    detail: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}"


def mark_symbols(marks: tuple[Mark, ...]) -> str:
    kinds = {mark.kind for mark in marks}
    return "".join(symbol for kind, (symbol, _) in MARK_KINDS.items() if kind in kinds)


def run_marks(result: RunResult, split: str) -> tuple[Mark, ...]:
    """Return the marks that follow from one run, apart from its collapse."""
    marks = []
    subsets = {"trained on": result.train_subset, "scored on": result.splits[split].subset}
    if any(subsets.values()):
        marks.append(Mark("subset", ", ".join(f"{verb} {rows}" for verb, rows in subsets.items() if rows)))
    if result.epoch_picked_on == split.partition(":")[0]:
        marks.append(Mark("picked", "the best epoch"))
    mark = result.run_type.mark
    if mark and not result.shots:
        marks.append(Mark(*mark))
    return tuple(marks)
