"""Runs the self-check, the GPU tests, the benchmark and a whole study, and writes one report. It needs no network."""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.gpu_check import report, wheels
from benchmarks.gpu_check.running import Outcome, Part, run_part, under_way
from tests.simulated import gpus

ROOT = Path(__file__).resolve().parents[2]
_WHEELS_LIMIT = 30
_STAGES = [
    # Side by side. The compiled Trainer compiles meanwhile, and starts its clock once the others have ended.
    {"inputs": 60, "self-check": 125, "tests": 125, "compiled": 160},
    {"steps": 50},
    {"trainer": 45},
    {"study": 130},
    {"loop": 50},
]
"""Each part's limit in seconds. With a second each for ending a part that hangs, they come to under 8 minutes."""


def _command(name: str, folder: Path, rehearses: bool) -> list[str]:
    device = "sim" if rehearses else "cuda"
    if name == "self-check":
        return [sys.executable, "-m", "evalcore", "doctor", "--train", "--workspace", str(folder / "doctor")]
    if name == "tests":
        workers = max(min((os.cpu_count() or 1) // 2, 8), 1)
        chosen = ["-k", "sim:0"] if rehearses else ["-m", "gpu"]
        options = ["-v", "--tb=short", "-rfE", "-p", "no:cacheprovider", "-n", str(workers), "--dist", "worksteal"]
        return [sys.executable, "-m", "pytest", "tests/gpu", *chosen, *options, "--basetemp", str(folder / "tests")]
    size = "small" if rehearses else "real"
    return [sys.executable, "-m", "benchmarks.gpu_check.parts", name, str(folder), device, size]


def _variables(part: str, folder: Path, rehearses: bool) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("EVALCORE_")}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    if not rehearses:
        variables["EVALCORE_DEVICE"] = "cuda"
    elif part not in ("trainer", "compiled", "loop"):  # Trainer cannot use the simulated GPU, and takes the CPU
        variables |= gpus.environment()
    paths = [str(ROOT), str(folder / "site"), variables.get("PYTHONPATH")]
    return variables | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "PYTHONUNBUFFERED": "1",
        "PYTHONFAULTHANDLER": "1",
        "HF_HUB_OFFLINE": "1",
        "USE_HUB_KERNELS": "0",
        "EVALCORE_CACHE_DIR": str(folder / "findings"),
        # One GPU for everyone: Trainer would spread a batch over all that it sees.
        "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
    }


def main() -> None:
    names = [name for stage in _STAGES for name in stage if name != "inputs"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu-check.md"))
    parser.add_argument("--parts", nargs="+", choices=names, default=names)
    parser.add_argument("--patience", type=float, default=1, help="a factor on every time limit")
    parser.add_argument("--rehearse", action="store_true", help="on the simulated GPU, with a small model")
    options = parser.parse_args()
    output = options.output.absolute()
    start = time.perf_counter()
    rehearses = options.rehearse
    patience = options.patience
    os.chdir(ROOT)
    outcomes: dict[str, Outcome] = {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        heading = wheels.install_missing(folder / "site", _WHEELS_LIMIT * patience)
        if rehearses:
            heading = f"**A rehearsal on the simulated GPU. Its times say nothing about a real one.** {heading}"
        for stage in _STAGES:
            parts = [
                Part(name, _command(name, folder, rehearses), _variables(name, folder, rehearses), limit * patience)
                for name, limit in stage.items()
                if name in ("inputs", *options.parts)
            ]
            for part in parts:
                under_way(folder, part.name).touch()
            with ThreadPoolExecutor() as pool:
                for outcome in pool.map(partial(run_part, folder=folder), parts):
                    outcomes[outcome.part.name] = outcome
                    print(f"{outcome.part.name}: {outcome.verdict}, {outcome.seconds:.0f} s", flush=True)
            # After every stage, in case the machine goes away.
            output.write_text(report.write(outcomes, heading, time.perf_counter() - start), encoding="utf-8")
    print(output.read_text(encoding="utf-8"))
    sys.exit(any(outcome.code != 0 for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
