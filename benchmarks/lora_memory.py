"""Peak memory of a whole LoRA run, beside a plain peft loop with the same settings.

    python -m benchmarks.lora_memory [--device cuda|sim|cpu] [--precision bf16|fp32] [--models ...] [--settings ...]

On a GPU, real or simulated, it is the peak of the tensors there. On the CPU it is the process's peak resident memory,
less what it had after its imports. Every row is cut at the maximum length, so evalcore gains nothing from packing.
Each side runs in a process of its own. The last lines give the launch's estimate for 8 billion weights.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bitsandbytes  # noqa: F401 (It is imported before the memory is read.)
import pandas as pd
import peft
import psutil
import torch
import transformers

from evalcore.config.model_facts import ModelFacts
from evalcore.config.training import Training
from evalcore.data.catalogue import find_task
from evalcore.data.dataset import store_dataset
from evalcore.data.sources import SAMPLE, read_folder
from evalcore.models.facts import inspect_checkpoint
from evalcore.models.frozen import DTYPES
from evalcore.planning.checkpoints import resolve_checkpoint
from evalcore.planning.memory import memory_need
from evalcore.runners import transformer  # noqa: F401 (It is imported before the memory is read.)
from evalcore.runners.execution import execute_run
from evalcore.runs.context import RunContext
from evalcore.runs.spec import RunSpec

SETTINGS: dict[str, dict[str, Any]] = {
    "lora": {},
    "checkpointing": {"gradient_checkpointing": True},
    "4bit": {"gradient_checkpointing": True, "quantize": "4bit"},
}
EIGHT_BILLION = {"layers": 32, "width": 4096, "parameters": 7_504_924_672, "parameters_per_token": 6_979_584_000}
"""Llama 3.1 8B, without its output layer."""


def make_spec(model: str, settings: dict[str, Any], options: argparse.Namespace, root: Path) -> RunSpec:
    entry = find_task("sample_reviews")
    reviews = read_folder(entry, SAMPLE)["train"]
    texts = [" ".join(reviews["text"][index : index + options.length // 4]) for index in range(200)]
    rows = pd.DataFrame({"text": texts, "label": reviews["label"][:200]})
    splits = {"train": rows[: 2 * options.batch_size], "validation": rows[: options.scored_rows]}
    data = store_dataset(entry.task, splits, "benchmark", root)
    sizes = {"batch_size": options.batch_size, "max_length": options.length}
    training = Training(
        **{"epochs": 1, "precision": options.precision, "lora": {}, "keep_weights": True} | sizes | settings
    )
    return RunSpec(model=resolve_checkpoint(model), data=data, training=training.for_task(data.task), seed=1)


def with_evalcore(spec: RunSpec, device: str, root: Path) -> None:
    execute_run(spec, root / "run", RunContext(device=device))


def with_peft(spec: RunSpec, device: str, root: Path) -> None:
    settings = spec.training
    tokenizer = transformers.AutoTokenizer.from_pretrained(spec.model.source)
    tokenizer.pad_token = tokenizer.eos_token
    dtype = DTYPES[settings.precision]
    autocast = torch.autocast(torch.device(device).type, torch.bfloat16, enabled=settings.precision == "bf16")
    four_bits = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
    )
    quantized = {"quantization_config": four_bits, "device_map": device} if settings.quantize else {}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        spec.model.source, dtype=dtype, pad_token_id=tokenizer.pad_token_id, use_cache=False, **quantized
    )
    if settings.gradient_checkpointing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    model = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS")).to(device)
    optimizer = torch.optim.AdamW([weights for weights in model.parameters() if weights.requires_grad])

    for split in ("train", "validation"):
        rows = spec.data.read(split)
        model.train(split == "train")
        for first in range(0, len(rows), settings.batch_size):
            batch = rows[first : first + settings.batch_size]
            inputs = tokenizer(
                list(batch["text"]), padding=True, truncation=True, max_length=settings.max_length, return_tensors="pt"
            )
            labels = torch.tensor(list(batch["label"]), device=device)
            with torch.set_grad_enabled(model.training), autocast:
                loss = model(**inputs.to(device), labels=labels).loss
            if model.training:
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
    model.save_pretrained(root / "adapter")


def _simulate_a_gpu() -> None:
    """Large matrix products give zeros. Their results take the same memory, and a CPU would need hours for them."""
    from tests.simulated import backend, kernels

    backend.install()
    os.environ["EVALCORE_PATH"] = "packed"  # A simulated graph keeps every tensor that it has made.
    product = kernels.KERNELS[torch.ops.aten.mm.default]

    def small_product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        return left.new_zeros(len(left), right.shape[1]) if min(right.shape) > 128 else product(left, right)

    def no_product(states: torch.Tensor, _: torch.Tensor, shape: list[int], *args: Any, **kwargs: Any) -> torch.Tensor:
        return states.new_zeros(*states.shape[:-1], shape[0])

    kernels.KERNELS[torch.ops.aten.mm.default] = small_product
    kernels.KERNELS[torch.ops.bitsandbytes.gemm_4bit.default] = no_product


def peak_bytes(job: Callable[..., None], model: str, settings: dict[str, Any], options: argparse.Namespace) -> int:
    if options.device == "sim":
        _simulate_a_gpu()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EVALCORE_CACHE_DIR"] = folder  # So the run times its paths, as a user's first run does.
        spec = make_spec(model, settings, options, Path(folder))
        after_imports = psutil.Process().memory_info().rss
        if options.device == "cpu":
            job(spec, "cpu", Path(folder))
            return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - after_imports
        return _peak_on_a_gpu(lambda: job(spec, f"{options.device}:0", Path(folder)), options.device)


def _peak_on_a_gpu(job: Callable[[], None], device: str) -> int:
    gpu = torch.get_device_module(device)
    peaks = []
    reset_peak = gpu.reset_peak_memory_stats

    def note_and_reset(device: torch.device) -> None:
        """A run resets the peak between its stages."""
        peaks.append(gpu.max_memory_allocated(device))
        reset_peak(device)

    gpu.reset_peak_memory_stats = note_and_reset
    job()
    return max([*peaks, gpu.max_memory_allocated(f"{device}:0")])


def estimate(spec: RunSpec, facts: ModelFacts) -> str:
    return f"{memory_need(spec, facts).total / 2**30:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "sim")
    parser.add_argument("--models", nargs="+", default=["HuggingFaceTB/SmolLM2-360M", "HuggingFaceTB/SmolLM2-1.7B"])
    parser.add_argument("--settings", nargs="+", default=list(SETTINGS), choices=list(SETTINGS))
    parser.add_argument("--precision", default="bf16", choices=["bf16", "fp32"])
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--scored-rows", type=int, default=32, help="32 rows of 128 fill geometry's sample")
    options = parser.parse_args()
    os.environ["PYTHONWARNINGS"] = "ignore"

    print("| model | settings | peft, GB | evalcore, GB | the launch's estimate for a GPU |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for model in options.models:
            for name in options.settings:
                cells = []
                for job in (with_peft, with_evalcore):
                    if job is with_peft and name == "4bit" and options.device == "sim":
                        cells.append("")  # bitsandbytes' own parameters cannot go to the simulated GPU.
                        continue
                    with multiprocessing.get_context("spawn").Pool(1) as process:
                        cells.append(f"{process.apply(peak_bytes, (job, model, SETTINGS[name], options)) / 2**30:.2f}")
                spec = make_spec(model, SETTINGS[name], options, Path(folder))
                facts = inspect_checkpoint(spec.model)
                print(f"| {model} | {name} | {' | '.join(cells)} | {estimate(spec, facts)} |", flush=True)
        for name in options.settings:
            spec = make_spec(options.models[0], SETTINGS[name], options, Path(folder))
            print(f"| 8 billion weights | {name} | | | {estimate(spec, facts.model_copy(update=EIGHT_BILLION))} |")


if __name__ == "__main__":
    main()
