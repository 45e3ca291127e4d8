"""The checks at a launch that need torch. Call them in a subprocess."""

import time
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from evalcore.config.model_facts import UNLIMITED, ModelFacts, TextFacts
from evalcore.config.training import Training
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.dataset import Dataset
from evalcore.data.kind import kind_of
from evalcore.models.encoder import tokenizer_of
from evalcore.models.facts import inspect_checkpoint
from evalcore.models.frozen import DTYPES
from evalcore.models.prompt import prompt_fixes
from evalcore.models.sentence_model import SentenceModel
from evalcore.models.task_network import with_prefix
from evalcore.models.zero_shot import has_uneven_labels
from evalcore.runs.checkpoint import Checkpoint
from evalcore.runs.machine import Machine
from evalcore.runs.spec import RunSpec
from evalcore.system.devices import TYPICAL_GPU_FLOPS, is_gpu
from evalcore.training import discovery
from evalcore.training.acceleration.paths import requested_path
from evalcore.training.checks import conformance
from evalcore.training.checks.precision import MAX_LOADED_PARAMETERS, check_in_least_memory
from evalcore.training.devices import prepare_device

_STEP = 32
_WITHOUT_A_LIMIT = 4096
"""The limit for a model with relative positions, such as T5."""
_CHARACTERS_PER_TOKEN = 32
"""An upper bound on the average. Text beyond this many characters per allowed token need not be tokenised."""


def covering_length(spec: RunSpec, facts: ModelFacts, is_given: bool) -> tuple[int, float]:
    """Return the run's `max_length`, and the share of rows that are longer.

    Unless the user set it, it grows from the kind's default until it covers every row or reaches the model's limit.
    """
    if spec.data.task.name in CATALOGUE:  # These keep the length that their papers use.
        return spec.training.max_length or 0, 0
    return _covering_length(spec, facts, is_given)


def _covering_length(spec: RunSpec, facts: ModelFacts, is_given: bool) -> tuple[int, float]:
    data = spec.data
    length = spec.training.max_length or 0
    if kind_of(data.task).has_windows or spec.training.prompt:
        return length, 0
    limit = length if is_given else _WITHOUT_A_LIMIT if facts.max_length == UNLIMITED else facts.max_length
    if spec.training.probe and facts.sentence_length and not is_given:
        limit = min(limit, facts.sentence_length)
    rows = with_prefix(pd.concat(map(data.read, data.rows), ignore_index=True), spec.training)
    tokenizer = tokenizer_of(spec)
    is_pair = "text2" in rows
    added = 2 + is_pair if facts.causal else tokenizer.num_special_tokens_to_add(pair=is_pair)
    texts = rows[["text", "text2"] if is_pair else ["text"]]
    if "options" in rows:
        texts = texts.assign(option=rows["options"]).explode("option")
    sizes = sum(texts[name].map(lambda text: len(text.encode()) + 1) for name in texts)
    long = texts[sizes + added > length]  # A token is at least one byte.
    counts = sum(_token_counts(tokenizer, long[name].tolist(), limit) for name in long) + added
    needed = pd.Series(counts, long.index).groupby(level=0).max()
    if len(needed) and needed.max() > length:
        length = min(-(-int(needed.max()) // _STEP) * _STEP, limit)
    return length, float((needed > length).sum() / len(rows))


def _token_counts(tokenizer: Any, texts: list[str], limit: int) -> np.ndarray:
    counts: list[int] = []
    for first in range(0, len(texts), 256):
        batch = [text[: limit * _CHARACTERS_PER_TOKEN] for text in texts[first : first + 256]]
        counts += map(len, tokenizer(batch, add_special_tokens=False, verbose=False)["input_ids"])
    return np.array(counts, int)


def matmul_rate(device: str, precision: str = "auto", on_one_thread: bool = False) -> float:
    """Measure the FLOP/s that one worker reaches on a large matrix product, as the best of several tries."""
    compute = prepare_device(device, precision, small=on_one_thread)
    dtype = DTYPES[compute.precision]
    for size in (256, 768) if device == "cpu" else (1024, 4096):
        matrix = torch.rand(size, size, device=compute.device, dtype=dtype)
        seconds: list[float] = []
        while len(seconds) < 12 and sum(seconds[1:]) < 0.3:
            start = time.perf_counter()
            (matrix @ matrix)[0, 0].item()
            seconds.append(time.perf_counter() - start)
        if min(seconds) > 0.005:  # That hides the kernel's launch. A CPU without bf16 stops at the small size.
            break
    return 2 * size**3 / min(seconds)


def _rates(device: str) -> dict[str, float]:
    # A worker may be starting on another core, and threads that wait for each other would then lose half their speed.
    threads = discovery.threads_per_worker() if device == "cpu" else 1
    try:
        return {name: threads * matmul_rate(device, name, on_one_thread=True) for name in ("auto", "fp32", "bf16")}
    except RuntimeError:
        if not is_gpu(device):
            raise
        return TYPICAL_GPU_FLOPS  # A GPU that is full or busy right now is no reason to refuse a launch.


def measure_machine() -> Machine:
    requested_path()  # A mistake in EVALCORE_PATH should stop the launch, not every run.
    devices = discovery.worker_devices()
    flops = _rates(devices[0])
    torch.set_num_threads(discovery.threads_per_worker())
    return Machine(
        devices=devices,
        flops=flops,
        threads=discovery.threads_per_worker(),
        runs_per_device=discovery.runs_per_device(devices),
        gpus=discovery.describe_gpus(devices),
        warning=discovery.unused_gpu_warning(),
    )


def check_model_on_task(
    model: Checkpoint,
    data: Dataset,
    written: Training,
    checked_logits: set[Hashable],
    evaluation_sets: Mapping[str, Dataset] | None = None,
) -> TextFacts:
    """Raise if a model cannot be used as asked. Otherwise describe the task's texts under its tokenizer.

    Comparing logits loads the weights, so it is done once for each kind of use. `checked_logits` remembers those.
    """
    facts = inspect_checkpoint(model)
    spec, _ = _spec_of_use(model, data, written)
    conformance.check_inputs(spec)
    settings = spec.training
    if settings.probe and settings.probe.modules:
        sentences = SentenceModel.of(model)
        assert sentences is not None
        sentences.finish(torch.zeros(1, facts.width))  # This refuses a module that cannot be followed.
    use = (
        model.identity,
        data.task.kind,
        settings.type,
        settings.initial_weights,
        settings.pooling,
        spec.uses_language_model,
        settings.prompt and spec.id,
    )
    if use not in checked_logits and facts.parameters <= MAX_LOADED_PARAMETERS:
        check_in_least_memory(spec, partial(conformance.check_logits, spec))
        checked_logits.add(use)
    return describe_texts(model, data, written, evaluation_sets)


def _spec_of_use(model: Checkpoint, data: Dataset, written: Training) -> tuple[RunSpec, list[str]]:
    """Also return the special tokens in the texts."""
    spec = RunSpec(model=model, data=data, training=inspect_checkpoint(model).fit(data.task, written), seed=0)
    tokens = conformance.special_tokens_in_texts(spec)
    return spec.model_copy(update={"keeps_special_tokens": bool(tokens)}), tokens


def describe_texts(
    model: Checkpoint, data: Dataset, written: Training, evaluation_sets: Mapping[str, Dataset] | None
) -> TextFacts:
    """This needs the model's config and tokenizer, and not its weights."""
    facts = inspect_checkpoint(model)
    spec, tokens = _spec_of_use(model, data, written)
    max_length, cut_share = covering_length(spec, facts, is_given=bool(written.max_length))

    # An evaluation set's rows may be longer than the task's. They are read whole too, and that changes no run.
    set_lengths = {}
    set_cut_shares = {}
    for name, rows in (evaluation_sets or {}).items():
        on_set = spec.with_settings(max_length=max_length).model_copy(update={"data": rows})
        length, set_cut_shares[name] = _covering_length(on_set, facts, is_given=bool(written.max_length))
        if length > max_length:
            set_lengths[name] = length
    return TextFacts(
        tokens, max_length, cut_share, has_uneven_labels(spec), set_lengths, set_cut_shares, prompt_fixes(spec)
    )
