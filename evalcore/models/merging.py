"""Write an adapter that a run kept as a whole model, which stock transformers loads."""

import copy
import shutil
from pathlib import Path

from evalcore.config.model_names import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from evalcore.models.adapter import ADAPTER_BASE
from evalcore.models.loading import load_config, merged_adapter
from evalcore.runs.checkpoint import Checkpoint


def write_merged(adapter: Checkpoint, folder: Path) -> None:
    """Write it in fp32, in which the run was scored. Half precision would round away much of the update."""
    model, weights = merged_adapter(adapter)
    model.save_pretrained(folder, state_dict=weights)
    not_copied = shutil.ignore_patterns(ADAPTER_CONFIG, ADAPTER_WEIGHTS)
    shutil.copytree(adapter.location, folder, ignore=not_copied, copy_function=shutil.copyfile, dirs_exist_ok=True)
    config = copy.deepcopy(load_config(adapter))
    delattr(config, ADAPTER_BASE)
    config.save_pretrained(folder)
