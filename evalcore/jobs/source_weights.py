"""The weights of a run that starts from another's."""

from dataclasses import replace

from evalcore.errors import EvalcoreError
from evalcore.spec.checkpoint import Checkpoint, folder_revision
from evalcore.spec.run import WEIGHTS_FOLDER
from evalcore.store.queue import Job
from evalcore.store.workspace import Workspace


def with_source_weights(workspace: Workspace, job: Job) -> Job:
    """The job with the folder that its source has left as its model. That folder does not exist yet at the launch."""
    if not (source := job.spec.get("start_from")):
        return job
    folder = workspace.run_folder(source, has_weights=True) / WEIGHTS_FOLDER
    if not folder.is_dir():
        raise EvalcoreError(f"The weights that it starts from are gone from {folder}. Run `evalcore doctor --repair`.")
    trusted = job.spec["model"].get("trusted", False)
    model = Checkpoint(source=str(folder), revision=folder_revision(folder), local=True, trusted=trusted)
    return replace(job, spec=job.spec | {"model": model.model_dump(), "start_from": None})
