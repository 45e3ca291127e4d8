"""The worker of `evalcore doctor --train`: an ordinary one, which is told for each run how to train it."""

import itertools
import os
import sys
import time
from pathlib import Path
from typing import Any

from evalcore.jobs.worker import Worker
from evalcore.spec.run import Progress, RunSpec
from evalcore.store.queue import Job
from evalcore.store.workspace import Workspace


class CheckWorker(Worker):
    """A job's spec has one more field, `check`, with its `path`, `precision`, `on_cpu` and `dies_halfway`."""

    def _carry_out(self, job: Job) -> dict[str, Any]:
        if job.kind == "models":
            _save_models(job.spec["texts"], job.spec["dropout_by_folder"])
            return {}
        self._check: dict[str, Any] = job.spec.pop("check")
        self._step_ends: dict[float, float] = {}
        result = super()._carry_out(job)
        # An epoch ends in a wait for the device. The quickest is one with no capture and no geometry in it.
        ends = list(self._step_ends.values())
        steps = max(len(ends) // job.spec["training"]["epochs"], 1)
        seconds = [later - earlier for earlier, later in itertools.pairwise(ends[steps - 1 :: steps])]
        return result | {"steps_per_second": steps / min(seconds)}

    def _spec(self, job: Job) -> RunSpec:
        spec = super()._spec(job)  # a study cannot ask for fp16, which is why this is not validated
        training = spec.training.model_copy(update={"precision": self._check["precision"]})
        return spec.model_copy(update={"training": training})

    def _run(self, job: Job, folder: Path, device: str) -> None:
        from evalcore.training import saving

        os.environ["EVALCORE_PATH"] = self._check["path"]
        if self._check["dies_halfway"]:
            saving.SAVE_SECONDS = 0
        super()._run(job, folder, "cpu" if self._check["on_cpu"] else device)

    def _report(self, progress: Progress) -> None:
        if progress.phase == "training":
            self._step_ends.setdefault(progress.fraction, time.perf_counter())
        if self._check["dies_halfway"] and progress.fraction > 0.4:
            os._exit(1)
        super()._report(progress)


def _save_models(texts: list[str], dropout_by_folder: dict[str, float]) -> None:
    from evalcore.training.tiny_model import tiny_bert, word_tokenizer

    tokenizer = word_tokenizer(texts)
    for folder, dropout in dropout_by_folder.items():
        tiny_bert(tokenizer, dropout).bert.save_pretrained(folder)
        tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    os.environ.pop("EVALCORE_PATH", None)
    CheckWorker(Workspace(Path(sys.argv[1])), sys.argv[2]).serve()
