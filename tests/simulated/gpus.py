"""The simulated machine's GPUs, as a file that a test changes while workers run. This needs no torch."""

import json
import os
from pathlib import Path

HERE = Path(__file__).resolve().parent
VARIABLE = "SIMULATED_GPUS"
GPU = {
    "name": "NVIDIA Sim-PCIE-16GB",
    "capability": [8, 0],
    "driver": "580.10",
    "memory": 16 * 2**30,
    "others": 0,  # bytes that another program holds
    "use": 0,  # percent
    "error": "",  # what every operation raises
    "scale": 1,  # on every matrix product, for a GPU that computes nonsense
    "faulty": {},  # by operator: {"after": calls, "error": words, "sticky": bool}
}


def read():
    path = os.environ.get(VARIABLE)
    described = json.loads(Path(path).read_text()) if path else [{}]
    if "SLURM_JOB_ID" in os.environ:  # a job sees those that Slurm has handed out
        described = [described[int(index)] for index in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if index]
    return [GPU | gpu for gpu in described]


def write(path, *described):
    path.with_suffix(".new").write_text(json.dumps(described))
    path.with_suffix(".new").replace(path)


def environment(path=None):
    """Variables with which evalcore and all its processes train on the simulated GPUs that `path` describes."""
    paths = [HERE / "plugin", HERE.parents[1], os.environ.get("PYTHONPATH")]
    return {
        "EVALCORE_DEVICE": "sim",
        "PYTHONPATH": os.pathsep.join(str(own) for own in paths if own),
    } | ({VARIABLE: str(path)} if path else {})
