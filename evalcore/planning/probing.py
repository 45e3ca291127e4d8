"""Facts about models and this machine. Finding them needs torch, so it happens in a subprocess and is cached."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evalcore.config.method_info import built_in_methods
from evalcore.config.model_facts import ModelFacts, TextFacts
from evalcore.config.training import Training
from evalcore.data.dataset import Dataset
from evalcore.runs.checkpoint import Checkpoint
from evalcore.runs.machine import Machine
from evalcore.store.cache import CacheEntry, known_machine, machine_entry
from evalcore.store.workspace import Workspace
from evalcore.system.processes import NamedFunction, in_subprocess

_probe = NamedFunction("evalcore.planning.probing_process:probe_with_torch")
_describe = NamedFunction("evalcore.planning.probing_process:describe_with_torch")
_SETTINGS_THAT_CHANGE_INPUTS = (
    "prefix",
    "max_length",
    "pooling",
    "head_labels",
    "geometry_only",
    "zero_shot",
    "probe",
    "prompt",
    "from_scratch",
    "lstm",
    "freeze_encoder",
    "precision",
)


@dataclass(frozen=True)
class ModelUse:
    """A model on a task. A launch checks that its inputs and logits equal those of stock transformers."""

    model: Checkpoint
    data: Dataset
    written: Training
    error_prefix: str
    evaluation_sets: Mapping[str, Dataset]

    @property
    def relevant_settings(self) -> dict[str, Any]:
        """The settings that decide the check. Leaving out the others lets a whole sweep share one check."""
        language_model = [name for name, info in built_in_methods().items() if info.needs_language_model]
        settings = self.written.model_dump(include={*_SETTINGS_THAT_CHANGE_INPUTS, *language_model})
        settings |= {"shots": self.written.shots} if self.written.prompt else {}
        if "lora" in self.written.methods:  # Its weights are frozen, and so are checked in less memory.
            settings["lora"] = {}
        return settings | {"epochs": min(self.written.epochs, 1)}

    def cache_entry(self, workspace: Workspace) -> CacheEntry[TextFacts]:
        model = [self.model.identity, self.model.other_files, self.model.trusted]
        data = [self.data.fingerprint, self.data.task.model_dump_json()]
        data += [rows.fingerprint for rows in self.evaluation_sets.values()]
        return CacheEntry(workspace, TextFacts, model, data, self.relevant_settings)


@dataclass(frozen=True)
class Probed:
    facts: dict[Checkpoint, ModelFacts]
    machine: Machine
    texts: list[TextFacts]
    """One for each use."""


def probe(workspace: Workspace, models: Mapping[Checkpoint, str], uses: Sequence[ModelUse] = ()) -> Probed:
    """Look up the models, the uses and the machine. One subprocess finds everything that is not cached.

    `models` maps each checkpoint to its name in error messages.
    """
    model_entries = {
        model: CacheEntry(workspace, ModelFacts, model.identity, model.other_files, model.trusted) for model in models
    }
    use_entries = [use.cache_entry(workspace) for use in uses]
    distinct_uses = {entry.path: (entry, use) for entry, use in zip(use_entries, uses, strict=True)}
    facts = {model: known for model, entry in model_entries.items() if (known := entry.read())}
    texts = {path: cached for path, (entry, _) in distinct_uses.items() if (cached := entry.read())}
    machine = known_machine(workspace)

    new_models = {model: name for model, name in models.items() if model not in facts}
    new_uses = [pair for path, pair in distinct_uses.items() if path not in texts]
    if new_models or new_uses or machine is None:
        found = in_subprocess(_probe)(new_models, [use for _, use in new_uses], machine)
        for model, new_facts in found.facts.items():
            facts[model] = new_facts
            model_entries[model].write(new_facts)
        for (entry, _), new_texts in zip(new_uses, found.texts, strict=True):
            texts[entry.path] = new_texts
            entry.write(new_texts)
        if machine is None:
            machine = found.machine
            machine_entry(workspace).write(machine)
    return Probed(facts, machine, [texts[entry.path] for entry in use_entries])


@dataclass(frozen=True)
class Described:
    model: ModelFacts
    texts: TextFacts


def describe_offline(workspace: Workspace, uses: Sequence[ModelUse]) -> list[Described | None]:
    """Like `probe`, but it checks nothing, loads no weights and contacts no hub. A use that fails gives None."""
    entries = [CacheEntry(workspace, Described, use.cache_entry(workspace).path.name) for use in uses]
    described = {entry.path: entry.read() for entry in entries}
    new = {entry.path: (entry, use) for entry, use in zip(entries, uses, strict=True) if not described[entry.path]}
    if new:
        found = in_subprocess(_describe, variables={"HF_HUB_OFFLINE": "1"})([use for _, use in new.values()])
        for (entry, _), known in zip(new.values(), found, strict=True):
            described[entry.path] = known
            if known:
                with suppress(OSError):
                    entry.write(known)
    return [described[entry.path] for entry in entries]


def probe_machine_uncached(workspace: Workspace) -> Machine:
    machine = in_subprocess(_probe)({}, [], None).machine
    with suppress(OSError):
        machine_entry(workspace).write(machine)
    return machine


def download_model_files(models: dict[Checkpoint, str], machine: Machine) -> None:
    """Inspect the models without the cache, which downloads their configs and tokenizers."""
    in_subprocess(_probe)(models, [], machine)
