"""Three faults of evalcore 0.2 and earlier, in which a run's result depended on what happened on its device.

No id held that, so planning again cannot find them. The list is closed: one id now gives one result.
"""

from contextlib import suppress

from evalcore.analysis.runs import StudyRun
from evalcore.errors import EvalcoreError
from evalcore.notes import Note
from evalcore.store import queue
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace

UNPLANNED_FAULTS = ("scored_in_half_precision", "split_a_whole_batch", "lost_method_state")
"""The codes of their notes. A run that has one is repeated under its own id."""


def unplanned_fault(workspace: Workspace, resolved: ResolvedInputs, run: StudyRun) -> Note | None:
    if not (run.result and run.run_type.uses_transformer):
        return None
    provenance = run.result.provenance
    is_half = provenance.precision in ("bf16", "fp16") and run.settings.precision == "auto"
    if is_half and not provenance.scoring_precision:
        return Note.of("scored_in_half_precision")
    with suppress(EvalcoreError, OSError, ValueError):
        if run.result.micro_batch and queue.spec_of(workspace, run.run).whole_batch_methods:
            return Note.of("split_a_whole_batch")
        own_methods = [resolved.methods[name].info for name in run.settings.methods if name in resolved.methods]
        lost_lists = not provenance.max_length  # The release that fixed this also began to record `max_length`.
        if lost_lists and any("state_dict" not in info.hooks for info in own_methods):
            has_resumed = b"Resuming after step" in workspace.log(run.run).read_bytes()
            return Note.of("lost_method_state") if has_resumed else None
    return None
