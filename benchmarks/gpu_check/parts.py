"""The timed parts, each in a process of its own: PART FOLDER DEVICE SIZE.

Each prints a line of JSON as soon as it has a figure, so that a part that runs out of time still gives what it has.
"""

import gc
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import evalcore
from benchmarks.gpu_check.inputs import LENGTHS, random_rows, save_model
from benchmarks.gpu_check.running import wait_for
from benchmarks.speed import script
from benchmarks.speed.peer import InOrder, as_lists, features
from evalcore.config.study_file import dump_study
from evalcore.config.training import Training
from evalcore.data.catalogue import find_task
from evalcore.data.dataset import store_dataset
from evalcore.models.build import build_network
from evalcore.planning.checkpoints import local_checkpoint
from evalcore.runs.spec import RunSpec
from evalcore.store import studies
from evalcore.store.workspace import Workspace
from evalcore.training.acceleration.paths import choose_path
from evalcore.training.devices import prepare_device
from evalcore.training.step import ExecutionPath, Stepper, Workload

STUDY_TASKS = ("rte", "mrpc", "stsb")
STUDY_SEEDS = range(1, 6)
STUDY_RATES = (2e-5, 5e-5)
BATCH = 32


@dataclass(frozen=True)
class Bench:
    folder: Path
    device: str
    small: bool

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def steps(self) -> int:
        """Timed ones. The same batches are gone through once before the clock."""
        return 2 if self.small else 20

    @property
    def epochs(self) -> int:
        return 1 if self.small else 3

    @property
    def peer_device(self) -> str:
        """Trainer cannot use a simulated GPU."""
        return "cuda" if self.device == "cuda" else "cpu"

    def spec(self, task: str) -> RunSpec:
        """Every task has a head of two classes here, so that one model, and one compilation, serves them all."""
        rows = random_rows(task, BATCH * self.steps).assign(label=np.arange(BATCH * self.steps) % 2)
        data = store_dataset(find_task("rte").task, {"train": rows, "validation": rows}, "random", self.folder / "data")
        training = Training(batch_size=BATCH).for_task(data.task)
        return RunSpec(model=local_checkpoint(self.model), data=data, training=training, seed=1)


def say(**figures: Any) -> None:
    print(json.dumps(figures), flush=True)


def inputs(bench: Bench) -> None:
    save_model(bench.model, bench.small)
    for task in STUDY_TASKS:
        (bench.folder / task).mkdir()
        for seed, split in enumerate(("train", "validation")):
            rows = random_rows(task, 2 * BATCH if bench.small else find_task(task).task.rows[split], seed)
            rows.to_parquet(bench.folder / task / f"{split}.parquet")
    name = torch.get_device_module(bench.device).get_device_properties(f"{bench.device}:0").name
    say(gpu=name, python=sys.version.split()[0], torch=torch.__version__, transformers=transformers.__version__)


def steps(bench: Bench) -> None:
    """The path that a run would choose on every task, and then the others."""
    compute = prepare_device(bench.device)
    specs = {task: bench.spec(task) for task in LENGTHS}
    network = build_network(specs["mrpc"], compute.device)
    gpu = torch.get_device_module(compute.device)
    encoded = {task: network.encode(spec.data.read("train"), spec.training) for task, spec in specs.items()}
    settings = specs["mrpc"].training
    chosen = choose_path(Workload(specs["mrpc"].model.revision, network, encoded["mrpc"], settings, compute)).path
    others = [path for path in (ExecutionPath("packed"), ExecutionPath()) if path != chosen]
    for path, task in [*((chosen, task) for task in LENGTHS), *((p, t) for t in ("cola", "rte") for p in others)]:
        with Stepper(Workload("", network, encoded[task], settings, compute), path) as stepper:
            seconds = []
            for _ in range(2):
                gpu.synchronize()
                start = time.perf_counter()
                for items in np.split(np.arange(BATCH * bench.steps), bench.steps):
                    stepper(items, 1)
                gpu.synchronize()
                seconds.append(time.perf_counter() - start)
            who = "evalcore" if path == chosen else f"evalcore, {path}"
            say(who=who, task=task, step=seconds[1] / bench.steps, setup=seconds[0] - seconds[1], path=str(path))
        gc.collect()
    with Stepper(Workload("", network, encoded["mrpc"], settings, compute), chosen) as stepper:
        say(profile=_profile(lambda: stepper(np.arange(BATCH), 1).tolist()))


def _profile(step: Callable[[], object]) -> str:
    step()
    with torch.profiler.profile() as profile:
        step()
    kernels = [event for event in profile.key_averages() if event.device_type != torch.autograd.DeviceType.CPU]
    kernels.sort(key=lambda kernel: -kernel.self_device_time_total)
    lines = [f"{own.self_device_time_total / 1e3:7.2f} ms {own.count:5} × {own.key[:90]}" for own in kernels[:15]]
    return "\n".join([*lines, f"{sum(own.self_device_time_total for own in kernels) / 1e3:7.2f} ms in all"])


def trainer(bench: Bench, compiled: bool = False) -> None:
    """One training: a batch of each task, on which it compiles, and then each task's batches twice over."""
    wait_for(bench.folder, "inputs")
    tokenizer = transformers.AutoTokenizer.from_pretrained(bench.model)
    tasks = list(LENGTHS)
    every = [as_lists(features(spec, tokenizer, spec.data.read("train"))) for spec in map(bench.spec, tasks)]
    rows = [row for own in every for row in own[:BATCH]] + [row for own in every for row in 2 * own]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(bench.model, attn_implementation="sdpa")
    marks: list[float] = []

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, arguments: Any, state: Any, *_: Any, **__: Any) -> None:
            number = state.global_step - len(tasks)
            if number == 0:
                wait_for(bench.folder, "self-check", "tests")
            elif number > 0 and number % bench.steps == 0:
                torch.get_device_module(bench.peer_device).synchronize()
                marks.append(time.perf_counter())
                if len(marks) % 2 == 0:
                    who = "Trainer, compiled" if compiled else "Trainer"
                    step = (marks[-1] - marks[-2]) / bench.steps
                    say(who=who, task=tasks[len(marks) // 2 - 1], step=step)

    more = {"num_train_epochs": 1, "torch_compile": compiled, "logging_nan_inf_filter": False}
    arguments = script.best_arguments(str(bench.folder / "trainer"), bench.peer_device, "auto", BATCH, **more)
    collator = transformers.DataCollatorWithPadding(tokenizer, pad_to_multiple_of=8)
    InOrder(model, arguments, data_collator=collator, train_dataset=rows, callbacks=[Clock()]).train()


def study(bench: Bench) -> None:
    """From the command to the table, with no path chosen yet."""
    data = {
        f"like-{task}": {split: bench.folder / task / f"{split}.parquet" for split in ("train", "validation")}
        for task in STUDY_TASKS
    }
    recipe = {"name": "BERT", "model": bench.model, "learning_rate": STUDY_RATES, "epochs": bench.epochs}
    whole = evalcore.Study(name="check", data=data, tasks=list(data), seeds=STUDY_SEEDS, recipes=[recipe])
    (bench.folder / "study.yaml").write_text(dump_study(whole))
    workspace = Workspace.at(bench.folder / "workspace")
    start = time.perf_counter()
    said = 0
    command = [sys.executable, "-m", "evalcore", "run", str(bench.folder / "study.yaml"), "-w", str(workspace.root)]
    variables = {"EVALCORE_CACHE_DIR": str(bench.folder / "no findings"), "EVALCORE_IDLE_SECONDS": "0.1"}
    process = subprocess.Popen(command, env=os.environ | variables, stdout=sys.stderr)
    most = 0
    while True:
        code = process.poll()
        runs = studies.members(workspace, "check") if studies.names(workspace) else []
        most = max(most, sum(run.status == "running" for run in runs))
        done = [run.final_result for run in runs if run.status == "done"]
        if len(done) > said or code is not None:
            said = len(done)
            paths = sorted({result.provenance.path for result in done})
            say(done=len(done), of=len(runs), seconds=time.perf_counter() - start, at_once=most, paths=paths)
        if code is not None:
            sys.exit(code)
        time.sleep(0.25)


def loop(bench: Bench) -> None:
    """One run of the loop, on the task whose count of steps is nearest the study's mean, and a little below it."""
    start = time.perf_counter()
    arguments = [bench.model, bench.folder / "mrpc", 1, bench.peer_device, "auto", bench.epochs]
    subprocess.run([sys.executable, script.__file__, *map(str, arguments)], check=True, stdout=sys.stderr)
    say(seconds=time.perf_counter() - start)


PARTS: dict[str, Callable[[Bench], None]] = {
    "inputs": inputs,
    "steps": steps,
    "trainer": trainer,
    "compiled": lambda bench: trainer(bench, compiled=True),
    "study": study,
    "loop": loop,
}

if __name__ == "__main__":
    PARTS[sys.argv[1]](Bench(Path(sys.argv[2]), sys.argv[3], sys.argv[4] == "small"))
