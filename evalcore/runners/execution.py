"""The stages of a run, whatever its type: predict, evaluate further sets, score, and write the files."""

import pkgutil
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from evalcore.plugins.metrics import is_computed_for, store_metric
from evalcore.runners.evaluating import with_evaluations
from evalcore.runners.folds import cross_validate
from evalcore.runs.checkpoint import is_adapter_folder
from evalcore.runs.context import RunContext, RunOutput
from evalcore.runs.files import RESULT_FILE, SPEC_FILE, WEIGHTS_FOLDER
from evalcore.runs.result import RunResult
from evalcore.runs.scoring import score_output, write_result
from evalcore.runs.spec import RunSpec
from evalcore.system.disk import WAITING_FOR_DISK_SPACE, retry_on_disk_full


def execute_run(spec: RunSpec, folder: Path, context: RunContext | None = None) -> RunResult:
    """Run one spec: let its runner predict, score the predictions, and write all files into `folder`."""
    context = context or RunContext()
    with _with_source(spec, folder) as runnable:
        # 1. The run's own model and predictions: from its earlier files if possible, and otherwise from its runner.
        output = _stored_output(runnable, context) or _run(runnable, context)
        # 2. The evaluations that it still lacks.
        output = with_evaluations(spec, output, [key for key in spec.evaluation_sets if key not in output.predictions])
    # 3. The scores, which come from the predictions alone.
    result = score_output(spec.run_type, spec.data, spec.training, output, spec.evaluation_sets)

    def write() -> None:
        write_result(folder, result, output)
        (folder / SPEC_FILE).write_text(spec.model_dump_json(indent=1), encoding="utf-8")
        for code in spec.metrics.values():
            if is_computed_for(code, result):
                store_metric(code, spec.data.root, spec.data.task, folder, lambda: output.heartbeat("scoring"))

    retry_on_disk_full(write, lambda: output.heartbeat(WAITING_FOR_DISK_SPACE))
    return result


def _with_source(spec: RunSpec, folder: Path) -> AbstractContextManager[RunSpec]:
    if spec.source_folder and is_adapter_folder(spec.source_folder / WEIGHTS_FOLDER):
        from evalcore.runners.kept_weights import with_whole_source  # It needs torch.

        return with_whole_source(spec, folder)
    return nullcontext(spec)


def _stored_output(spec: RunSpec, context: RunContext) -> RunOutput | None:
    if not (spec.earlier_folder and spec.run_type.makes_a_model):
        return None
    stored = RunResult.model_validate_json((spec.earlier_folder / RESULT_FILE).read_bytes())
    if not set(spec.out_of_fold_sets) <= stored.splits.keys():  # The kept weights have seen those rows.
        return None
    from evalcore.runners.kept_weights import stored_output  # It needs torch.

    return stored_output(spec, spec.earlier_folder, context)


def _run(spec: RunSpec, context: RunContext) -> RunOutput:
    runner = pkgutil.resolve_name(spec.run_type.runner)
    if spec.data.task.folds and spec.reads_training_rows:
        return cross_validate(runner, spec, context)
    return runner(spec, context)
