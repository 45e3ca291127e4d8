"""Runs evalcore and its peers in turn, and prints the tables of docs/explanation/speed.md. Run nothing beside it."""

import argparse
import itertools
import math
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed import study
from benchmarks.speed.case import GLUE, Case
from benchmarks.speed.turns import Contender

MODELS = {"DistilBERT": "distilbert/distilbert-base-uncased", "BERT-base": "google-bert/bert-base-uncased"}
TASKS = (*GLUE, "squad")
Turn = dict[str, Any]


def ratio(slower: list[Turn], quicker: list[Turn]) -> tuple[float, str]:
    """Of the mean steps. In words also the lowest and highest ratio of single steps."""
    slow, quick = (np.array([turn["seconds"] for turn in own]) for own in (slower, quicker))
    each = (slow if len(slow) == len(quick) else slow.mean()) / quick
    whole = slow.mean() / quick.mean()
    return whole, f"{whole:.2f}× ({each.min():.2f} to {each.max():.2f})"


def warmed(stack: ExitStack, *wanted: tuple[str, str, Case]) -> list[Contender]:
    contenders = [stack.enter_context(closing(Contender(*own))) for own in wanted]
    with ThreadPoolExecutor() as pool:
        list(pool.map(Contender.turn, contenders))
    return contenders


def one_case(title: str, case: Case, padded: Contender) -> dict[str, float]:
    """A padded step is the same arithmetic whatever the text, so it takes only every third turn."""
    ours: list[Turn] = []
    best: list[Turn] = []
    full: list[Turn] = []
    with ExitStack() as stack:
        own, peer = warmed(stack, ("ours", "plain", case), ("peer", "best", case))
        for step in range(case.steps):
            ours.append(own.turn())
            full += [padded.turn()] if step % 3 == 0 else []
            best.append(peer.turn())
        ours_scoring = own.turn()
        best_scoring = peer.turn()
    ratios = {"padded": ratio(full, ours), "best": ratio(best, ours)}
    quicker = best_scoring["seconds"] / ours_scoring["seconds"]
    ratios["evaluation"] = (quicker, f"{quicker:.2f}×")
    seconds, matmul = (statistics.fmean(turn[name] for turn in ours) for name in ("seconds", "matmul"))
    share = f"{statistics.fmean(turn['operations'] for turn in ours) / seconds / matmul:.0%} of {matmul / 1e9:,.0f} G"
    memory = f"{ours_scoring['peak'] / 1e9:.2f}, {best_scoring['peak'] / 1e9:.2f}"
    cells = [title, case.task, f"{seconds:.3g}", *(words for _, words in ratios.values()), share, memory]
    print(f"| {' | '.join(cells)} |", flush=True)
    return {name: value for name, (value, _) in ratios.items()}


def steps(base: Case, models: list[str], tasks: list[str]) -> None:
    print("| model | task | s per step | against padded | against best | evaluation | FLOP/s | peak GB, best's |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    glue = []
    for title in models:
        for is_glue, alike in itertools.groupby(tasks, GLUE.__contains__):
            rows = base.eval_rows // (1 if is_glue else 4)
            cases = [replace(base, model=MODELS[title], task=task, eval_rows=rows) for task in alike]
            with ExitStack() as stack:
                turns = math.ceil(base.steps / 3) * len(cases)
                (padded,) = warmed(stack, ("peer", "padded", replace(cases[0], steps=turns)))
                glue += [one_case(title, case, padded) for case in cases] * is_glue
    if glue:
        means = [f"{name} {statistics.geometric_mean(own[name] for own in glue):.2f}×" for name in glue[0]]
        print(f"\nGeometric means over the GLUE cases: {', '.join(means)}")


def istar(base: Case, models: list[str]) -> None:
    for title in models:
        case = replace(base, model=MODELS[title], task="stsb")
        with ExitStack() as stack:
            three = warmed(stack, *(("ours", variant, case) for variant in ("plain", "istar", "eigen")))
            rounds = [[own.turn() for own in three] for _ in range(case.steps)]
        plain, ours, eigen = map(list, zip(*rounds, strict=True))
        print(f"{title}: I-STAR takes {ratio(ours, plain)[1]} a plain step; by eigenvalues {ratio(eigen, plain)[1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["fp32", "bf16"], help="default: as evalcore's precision: auto")
    parser.add_argument("--steps", type=int, help="timed steps in each case; default: 3 on a CPU, 40 on CUDA")
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("EVALCORE_DATA_DIR") or "../shared/data")
    parser.add_argument("--parts", nargs="+", choices=["steps", "istar", "study"], default=["steps", "istar", "study"])
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    options = parser.parse_args()
    on_cpu = options.device == "cpu"
    data_dir = options.data_dir.absolute()
    precision = options.precision or "auto"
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
