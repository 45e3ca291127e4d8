"""Facts about models and this machine. Finding them takes torch and another process, so they are kept."""

import hashlib
import json
import os
import platform
import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import evalcore
from evalcore.disk import write_text
from evalcore.errors import EvalcoreError
from evalcore.processes import ask
from evalcore.spec.checkpoint import Checkpoint, ModelFacts
from evalcore.store.workspace import Workspace

_DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "EVALCORE_DEVICE", "EVALCORE_WORKERS", "EVALCORE_THREADS")
_FRESH_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Machine:
    devices: list[str]
    """One per worker."""
    flops: dict[str, float]
    """One worker's matrix-multiply rate, by precision."""
    threads: int = 1
    lanes: int = 1
    """How many small runs take the place of one worker's large run."""

    cluster: str = ""

    def __str__(self) -> str:
        if self.cluster:
            return f"the Ray cluster at {self.cluster}, {len(self.devices)} at a time"
        kind = {"cpu": "the CPU", "mps": "the Apple GPU"}.get(self.devices[0])
        return kind or ("1 GPU" if len(set(self.devices)) == 1 else f"{len(set(self.devices))} GPUs")


def known_machine(workspace: Workspace) -> Machine | None:
    found = _read(_machine_file(workspace))
    return found and Machine(**found)


def _machine_file(workspace: Workspace) -> Path:
    return _file(workspace, platform.node(), *map(os.environ.get, _DEVICE_VARIABLES))


def probe(workspace: Workspace, models: Mapping[str, Checkpoint]) -> tuple[dict[str, ModelFacts], Machine]:
    machine = _read(_machine_file(workspace))
    facts = {name: _read(_model_file(workspace, model)) for name, model in models.items()}
    unknown = [name for name, known in facts.items() if known is None]
    if unknown or machine is None:
        question = {"models": [models[name].model_dump() for name in unknown], "machine": machine is None}
        reply = ask("evalcore.training.probe", question)
        if machine is None:
            machine = reply["machine"]
            write_text(_machine_file(workspace), json.dumps(machine))
        for name, found in zip(unknown, reply["models"], strict=True):
            if "error" in found:
                raise EvalcoreError(f"Cannot use the model '{name}': {found['error']}")
            facts[name] = found["facts"]
            write_text(_model_file(workspace, models[name]), json.dumps(found["facts"]))
    return {name: ModelFacts(**known) for name, known in facts.items()}, Machine(**machine)


def _model_file(workspace: Workspace, model: Checkpoint) -> Path:
    return _file(workspace, model.revision, "trusted" * model.trusted)


def _file(workspace: Workspace, *key: str | None) -> Path:
    whole = [*key, evalcore.__version__, *ModelFacts.model_fields, *Machine.__dataclass_fields__]
    whole += [version("torch"), version("transformers")]
    return workspace.cache / f"{hashlib.sha256(json.dumps(whole).encode()).hexdigest()[:20]}.json"


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_text()) if time.time() - path.stat().st_mtime < _FRESH_SECONDS else None
    except (OSError, ValueError):
        return None
