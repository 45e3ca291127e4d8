"""Facts about models and this machine. Finding them takes torch and another process, so they are kept."""

import contextlib
import hashlib
import json
import os
import platform
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import evalcore
from evalcore.disk import write_text
from evalcore.errors import EvalcoreError
from evalcore.processes import ask
from evalcore.spec.checkpoint import Checkpoint, ModelFacts
from evalcore.spec.method_info import MethodInfo, built_in_methods
from evalcore.spec.slurm import SLURM
from evalcore.spec.training import Training
from evalcore.store.workspace import Workspace
from evalcore.tasks.dataset import Dataset

_DEVICE_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "SLURM_JOB_ID",
    "EVALCORE_DEVICE",
    "EVALCORE_WORKERS",
    "EVALCORE_THREADS",
    "EVALCORE_PATH",
)
_DECIDING = (
    "max_length",
    "pooling",
    "head_labels",
    "geometry_only",
    "zero_shot",
    "from_scratch",
    "lstm",
    "freeze_encoder",
)
_FRESH_SECONDS, _FRESH_SECONDS_WITH_A_WARNING = 24 * 3600, 600


@dataclass(frozen=True)
class Machine:
    devices: list[str]
    """One per worker."""
    flops: dict[str, float]
    """One worker's matrix-multiply rate, by precision."""
    threads: int = 1
    lanes: int = 1
    """How many runs may take the place of one worker's: small ones on the CPU, or any on a GPU."""
    cards: dict[str, dict[str, str]] = field(default_factory=dict)
    """By device: each GPU's `name`, `uuid` and default `precision`."""
    warning: str = ""
    """About a GPU that torch cannot use."""
    cluster: str = ""

    def describe(self, precisions: Iterable[str] = ("auto",)) -> str:
        """As in "2 × A100, bf16", for runs that ask for these precisions."""
        if self.cluster.startswith(SLURM):
            return f"Slurm, if {len(self.devices)} run at a time and none waits in its queue"
        if self.cluster:
            return f"the Ray cluster at {self.cluster}, {len(self.devices)} at a time"
        if not self.cards:
            return "the Apple GPU" if self.devices[0] == "mps" else "the CPU"
        names = Counter(card["name"] for card in self.cards.values())
        used = {card["precision"] if asked == "auto" else asked for card in self.cards.values() for asked in precisions}
        return f"{' and '.join(f'{count} × {name}' for name, count in names.items())}, {' and '.join(sorted(used))}"


def known_machine(workspace: Workspace) -> Machine | None:
    found = _read(_machine_file(workspace))
    if found and found["warning"]:  # the user may be putting it right just now
        found = _read(_machine_file(workspace), _FRESH_SECONDS_WITH_A_WARNING)
    return found and Machine(**found)


def probe_machine_anew(workspace: Workspace) -> Machine:
    found = ask("evalcore.training.probe", {"models": [], "machine": True})["machine"]
    with contextlib.suppress(OSError):
        write_text(_machine_file(workspace), json.dumps(found))
    return Machine(**found)


def _machine_file(workspace: Workspace) -> Path:
    return _file(workspace, platform.node(), *map(os.environ.get, _DEVICE_VARIABLES))


@dataclass(frozen=True)
class Use:
    """Of a model on a task, as far as it decides whether the model's inputs and logits are stock transformers'."""

    model: Checkpoint
    data: Dataset
    written: Training
    failure: str
    """How the message of its refusal starts."""

    @property
    def question(self) -> dict[str, Any]:
        language_model = [name for name, info in built_in_methods().items() if info.needs_language_model]
        settings = self.written.model_dump(include={*_DECIDING, *language_model})
        settings["epochs"] = min(self.written.epochs, 1)
        return {"model": self.model.model_dump(), "data": self.data.model_dump(mode="json"), "training": settings}

    def file(self, workspace: Workspace) -> Path:
        task, settings = self.data.task.model_dump_json(), json.dumps(self.question["training"])
        return _file(workspace, self.model.identity, str(self.model.trusted), self.data.fingerprint, task, settings)


@dataclass(frozen=True)
class Texts:
    """A task's texts, as a model's tokenizer takes them."""

    special_tokens: list[str]
    """Those that the texts spell, and that the model reads as tokens."""
    max_length: int
    cut_share: float
    """Of the rows of a user's own task, those that are longer."""
    has_uneven_labels: bool


@dataclass(frozen=True)
class Probed:
    facts: dict[Checkpoint, ModelFacts]
    machine: Machine
    texts: list[Texts]
    """For each use."""


def probe(workspace: Workspace, models: Mapping[Checkpoint, str], uses: Sequence[Use] = ()) -> Probed:
    """`models` has each one's name for messages. One process answers all that is not known yet."""
    machine, files = known_machine(workspace), [use.file(workspace) for use in uses]
    facts = {model: _read(_model_file(workspace, model)) for model in models}
    checks = {file: _read(file) for file in dict.fromkeys(files)}
    unknown = [model for model, known in facts.items() if known is None]
    untried = [file for file, known in checks.items() if known is None]
    if unknown or untried or machine is None:
        asked = [uses[files.index(file)] for file in untried]
        question = {"models": [model.model_dump() for model in unknown], "checks": [use.question for use in asked]}
        reply = ask("evalcore.training.probe", question | {"machine": machine is None})
        if machine is None:
            machine = Machine(**reply["machine"])
            write_text(_machine_file(workspace), json.dumps(reply["machine"]))
        for model, found in zip(unknown, reply["models"], strict=True):
            if "error" in found:
                raise EvalcoreError(f"Cannot use the model '{models[model]}': {found['error']}")
            facts[model] = found["facts"]
            write_text(_model_file(workspace, model), json.dumps(found["facts"]))
        for use, file, found in zip(asked, untried, reply["checks"], strict=False):
            if "error" in found:
                raise EvalcoreError(f"{use.failure}: {found['error']}")
            checks[file] = found
            write_text(file, json.dumps(found))
    known_facts = {model: ModelFacts(**known) for model, known in facts.items()}
    return Probed(known_facts, machine, [Texts(**checks[file]) for file in files])


def ask_once(workspace: Workspace, module: str, questions: Mapping[str, Any]) -> dict[str, Any]:
    """Answers by key. The module gets a list of those that are not known yet, and gives an answer that is not None."""
    answers = {key: _read(_file(workspace, module, key, *MethodInfo.model_fields)) for key in questions}
    if unknown := [key for key, known in answers.items() if known is None]:
        for key, found in zip(unknown, ask(module, [questions[key] for key in unknown]), strict=True):
            answers[key] = found
            write_text(_file(workspace, module, key, *MethodInfo.model_fields), json.dumps(found))
    return answers


def _model_file(workspace: Workspace, model: Checkpoint) -> Path:
    return _file(workspace, model.identity, ("trusted" if model.trusted else ""))


def _file(workspace: Workspace, *key: str | None) -> Path:
    whole = [*key, evalcore.__version__, *ModelFacts.model_fields, *Machine.__dataclass_fields__]
    whole += Texts.__dataclass_fields__
    whole += [version("torch"), version("transformers")]
    return workspace.cache / f"{hashlib.sha256(json.dumps(whole).encode()).hexdigest()[:20]}.json"


def _read(path: Path, fresh_seconds: float = _FRESH_SECONDS) -> Any:
    try:
        return json.loads(path.read_text()) if time.time() - path.stat().st_mtime < fresh_seconds else None
    except (OSError, ValueError):
        return None
