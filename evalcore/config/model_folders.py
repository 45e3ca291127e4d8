"""Folders as Trainer and peft leave them."""

import re
from pathlib import Path

from evalcore.config.checkpoint import ADAPTER_CONFIG
from evalcore.config.run_type import run_type_of
from evalcore.system.paths import allowed, expanded


def is_model_folder(folder: Path) -> bool:
    return (folder / "config.json").is_file() or (folder / ADAPTER_CONFIG).is_file()


def is_pattern(model: str) -> bool:
    return "*" in model and not run_type_of(model).is_imported


def step_of(model: str) -> tuple[str, int] | None:
    """`out/checkpoint-500` → `out` and 500."""
    found = re.fullmatch(r"(?:(.*)[/\\])?(?:checkpoint|ckpt|global_step|step)[-_]?(\d+)[/\\]?", model)
    return (found[1] or "", int(found[2])) if found else None


def fitting_folders(pattern: str) -> list[Path]:
    parts = expanded(pattern).absolute().parts
    fixed = next(index for index, part in enumerate(parts) if "*" in part)
    found = filter(is_model_folder, allowed(Path(*parts[:fixed])).glob("/".join(parts[fixed:])))
    return sorted(found, key=lambda folder: step_of(str(folder)) or (str(folder), 0))
