"""The part of `probing` that needs torch. It runs in a subprocess."""

from collections.abc import Hashable
from functools import partial

from evalcore.config.training import Training
from evalcore.errors import EvalcoreError, Message, message_of
from evalcore.models.facts import inspect_checkpoint
from evalcore.planning.probing import Described, ModelUse, Probed
from evalcore.runs.checkpoint import Checkpoint
from evalcore.runs.machine import Machine
from evalcore.system.hub_errors import describe_download_error, hub_status, is_broken_download, retry_download
from evalcore.training.checks.probe import check_model_on_task, describe_texts, measure_machine


def probe_with_torch(models: dict[Checkpoint, str], uses: list[ModelUse], machine: Machine | None) -> Probed:
    machine = machine or measure_machine()
    facts = {}
    texts = []
    for model, name in models.items():
        try:
            facts[model] = inspect_checkpoint(model)
        except Exception as error:
            raise EvalcoreError(Message("Cannot use the model '{}': {}", name, message_of(error))) from error
    checked_logits: set[Hashable] = set()
    for use in uses:
        try:
            written = Training(**use.relevant_settings)
            check = partial(check_model_on_task, use.model, use.data, written, checked_logits, use.evaluation_sets)
            texts.append(retry_download(check))
        except Exception as error:
            raise EvalcoreError(Message("{}: {}", use.error_prefix, _cause(error))) from error
    return Probed(facts, machine, texts)


def describe_with_torch(uses: list[ModelUse]) -> list[Described | None]:
    described: list[Described | None] = []
    for use in uses:
        try:
            use.model.verify()
            texts = describe_texts(use.model, use.data, Training(**use.relevant_settings), use.evaluation_sets)
            described.append(Described(inspect_checkpoint(use.model), texts))
        except Exception:  # The model has moved, or is not on this machine.
            described.append(None)
    return described


def _cause(error: Exception) -> str | Message:
    if hub_status(error) in (401, 403):
        return "the hub refused its weights. Accept its terms there, and sign in with `hf auth login`."
    if is_broken_download(error):
        return f"the download of its weights failed. {describe_download_error(error)}"
    return message_of(error)
