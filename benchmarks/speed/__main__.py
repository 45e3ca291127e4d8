"""Runs evalcore and its peers in turn, and prints the tables of docs/speed.md. Run nothing beside it."""

import argparse
import os
import statistics
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed import study
from benchmarks.speed.case import GLUE, Case
from evalcore.processes import ask

MODELS = {"DistilBERT": "distilbert/distilbert-base-uncased", "BERT-base": "google-bert/bert-base-uncased"}
TASKS = (*GLUE, "squad")
Measured = dict[str, Any]


def measure(case: Case, contender: str, variant: str) -> Measured:
    return ask(f"benchmarks.speed.{contender}", {"case": asdict(case), "variant": variant})


def ratio(slower: Measured, quicker: Measured) -> tuple[float, str]:
    """Over all steps; in words also the lowest and highest of single steps, which have the same examples."""
    each, whole = np.divide(slower["steps"], quicker["steps"]), sum(slower["steps"]) / sum(quicker["steps"])
    return whole, f"{whole:.2f}× ({each.min():.2f} to {each.max():.2f})"


def steps(base: Case, models: list[str], tasks: list[str]) -> None:
    print("| model | task | s per step | against padded | against best | evaluation | FLOP/s | peak GB, best's |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    glue: dict[str, list[float]] = {"padded": [], "best": [], "evaluation": []}
    for title in models:
        padded: dict[bool, Measured] = {}
        for task in tasks:
            case = replace(base, model=MODELS[title], task=task, eval_rows=base.eval_rows // (1 if task in GLUE else 4))
            ours, best = measure(case, "ours", "plain"), measure(case, "peer", "best")
            if (task in GLUE) not in padded:  # padded to 128, every GLUE task is the same arithmetic
                padded[task in GLUE] = measure(replace(case, eval_rows=0), "peer", "padded")
            ratios = {"padded": ratio(padded[task in GLUE], ours), "best": ratio(best, ours)}
            ratios["evaluation"] = (quicker := best["evaluation"] / ours["evaluation"], f"{quicker:.2f}×")
            for name in glue if task in GLUE else ():
                glue[name].append(ratios[name][0])
            share = f"{ours['operations'] / sum(ours['steps']) / ours['matmul']:.0%} of {ours['matmul'] / 1e9:,.0f} G"
            cells = [f"{statistics.fmean(ours['steps']):.3g}", *(words for _, words in ratios.values()), share]
            memory = f"{ours['peak'] / 1e9:.2f}, {best['peak'] / 1e9:.2f}"
            print(f"| {title} | {task} | {' | '.join(cells)} | {memory} |", flush=True)
    means = [f"{name} {statistics.geometric_mean(own):.2f}×" for name, own in glue.items() if own]
    print(f"\nGeometric means over the GLUE cases: {', '.join(means)}")


def istar(base: Case, models: list[str]) -> None:
    for title in models:
        case = replace(base, model=MODELS[title], task="stsb", eval_rows=0)
        plain, ours, eigen = (measure(case, "ours", variant) for variant in ("plain", "istar", "eigen"))
        print(f"{title}: I-STAR takes {ratio(ours, plain)[1]} a plain step; by eigenvalues {ratio(eigen, plain)[1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["fp32", "bf16"], help="default: fp32 on a CPU, bf16 on CUDA")
    parser.add_argument("--steps", type=int, help="timed steps in each case; default: 3 on a CPU, 40 on CUDA")
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("EVALCORE_DATA_DIR") or "../shared/data")
    parser.add_argument("--parts", nargs="+", choices=["steps", "istar", "study"], default=["steps", "istar", "study"])
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    options = parser.parse_args()
    on_cpu, data_dir = options.device == "cpu", options.data_dir.absolute()
    precision = options.precision or ("fp32" if on_cpu else "bf16")
    # One GPU for everyone: Trainer would spread a batch over all that it sees.
    os.environ["CUDA_VISIBLE_DEVICES"] = "" if on_cpu else os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    with tempfile.TemporaryDirectory() as scratch:
        sizes = (options.steps or 3, 128) if on_cpu else (options.steps or 40, 2000)
        base = Case("", "", options.device, precision, *sizes, str(data_dir), scratch)
        if "steps" in options.parts:
            steps(base, options.models, options.tasks)
        if "istar" in options.parts:
            istar(base, options.models)
        if "study" in options.parts:
            loop, ours = study.compare(data_dir, Path(scratch), options.device, precision, 192 if on_cpu else None)
            print(f"A study of 30 runs: {ours:.0f} s, and {loop:.0f} s in a loop over Trainer: {loop / ours:.2f}×")


if __name__ == "__main__":
    main()
