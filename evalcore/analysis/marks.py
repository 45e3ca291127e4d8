"""What a reader must know before trusting a figure. A mark goes wherever its figure goes."""

from dataclasses import dataclass

from evalcore.config.run import RunResult

KINDS = {
    "outdated": ("⊗", "Outdated by a later fix"),
    "subset": ("†", "Not the whole official data"),
    "seeds": ("*", "Seeds are missing"),
    "collapsed": ("‡", "Collapsed runs are included (constant, or no better than the commonest answer)"),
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


def symbols(marks: tuple[Mark, ...]) -> str:
    kinds = {mark.kind for mark in marks}
    return "".join(symbol for kind, (symbol, _) in KINDS.items() if kind in kinds)


def run_marks(result: RunResult, split: str) -> tuple[Mark, ...]:
    """The marks that follow from one run, apart from its collapse."""
    marks = []
    subsets = {"trained on": result.train_subset, "scored on": result.splits[split].subset}
    if any(subsets.values()):
        marks.append(Mark("subset", ", ".join(f"{verb} {rows}" for verb, rows in subsets.items() if rows)))
    if result.epoch_picked_on == split.partition(":")[0]:
        marks.append(Mark("picked", "the best epoch"))
    if mark := result.run_type.mark:
        marks.append(Mark(*mark))
    return tuple(marks)
