"""The notes that a reader must know before trusting one run's score. They are shown wherever the score is."""

from evalcore.notes import Note
from evalcore.runs.result import RunResult


def run_marks(result: RunResult, split: str) -> tuple[Note, ...]:
    """Return the marks that follow from one run, apart from its collapse."""
    marks = []
    subsets = {"trained on": result.train_subset, "scored on": result.splits[split].subset}
    if any(subsets.values()):
        marks.append(Note.of("subset", parts=[f"{verb} {rows}" for verb, rows in subsets.items() if rows]))
    if result.epoch_picked_on == split.partition(":")[0]:
        marks.append(Note.of("picked_epoch"))
    if result.run_type.mark and not result.shots:
        marks.append(Note.of(result.run_type.mark))
    return tuple(marks)
