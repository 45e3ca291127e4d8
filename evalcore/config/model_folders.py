"""Recognise the folders that Trainer and peft save."""

import re
from pathlib import Path

from evalcore.config.model_names import ADAPTER_CONFIG, PRETRAINED
from evalcore.config.run_type import run_type_of
from evalcore.system.paths import expand_home, require_allowed


def is_model_folder(folder: Path) -> bool:
    return (folder / "config.json").is_file() or (folder / ADAPTER_CONFIG).is_file()


def is_pattern(model: str) -> bool:
    return "*" in model and not (run_type_of(model).is_imported or model.startswith(PRETRAINED))


def parse_checkpoint_step(model: str) -> tuple[str, int] | None:
    """Split a checkpoint's path: `out/checkpoint-500` → `out` and 500."""
    found = re.fullmatch(r"(?:(.*)[/\\])?(?:checkpoint|ckpt|global_step|step)[-_]?(\d+)[/\\]?", model)
    return (found[1] or "", int(found[2])) if found else None


def matching_folders(pattern: str) -> list[Path]:
    parts = expand_home(pattern).absolute().parts
    fixed = next(index for index, part in enumerate(parts) if "*" in part)
    found = filter(is_model_folder, require_allowed(Path(*parts[:fixed])).glob("/".join(parts[fixed:])))
    return sorted(found, key=lambda folder: parse_checkpoint_step(str(folder)) or (str(folder), 0))
