"""Read the output folders of transformers' Trainer as a table, with a row for each folder."""

import glob
import json
import pickletools
import re
import zipfile
from itertools import pairwise
from pathlib import Path
from typing import Any

from evalcore.data.readers.tables import Place, RawTable
from evalcore.data.readers.text import read_text
from evalcore.errors import EvalcoreError
from evalcore.notes import Note
from evalcore.system.paths import require_allowed

_RESULTS = ("all_results.json", "eval_results.json", "test_results.json", "predict_results.json")
BEST_EPOCH = "loaded its best checkpoint"
"""The name of the column that marks a run which ended on its best checkpoint."""
_STATE = "trainer_state.json"
_ARGUMENT_BYTES = 2**22
_SCORE = re.compile("(eval|test|predict)_(?!.*(loss|runtime|samples|steps|per_second|preparation_time))")


def trainer_table(pattern: Path) -> RawTable | None:
    """Read the matching folders.

    `pattern` may have `*` and `{seed}`. A folder that is not a run is searched for runs.
    """
    parts = pattern.absolute().parts
    fixed = next((index for index, part in enumerate(parts) if re.search(r"\*|\{seed\}", part)), len(parts))
    root = require_allowed(Path(*parts[:fixed]))
    rest = "/".join(parts[fixed:])
    if not rest and not _files(root):
        rest = "*"
    shape = re.escape(rest).replace(r"\*", "[^/]*?").replace(r"\{seed\}", r"(\d+)")
    rows: dict[str, dict[str, Any]] = {}
    unscored = []
    for path in sorted(root.glob(re.sub(r"(\[\*\]|\{seed\})+", "*", glob.escape(rest)))) if rest else [root]:
        fitting = re.fullmatch(shape, path.relative_to(root).as_posix() if rest else "")
        if not fitting or not (require_allowed(path).is_dir() or path.suffix == ".json"):
            continue
        if re.fullmatch(r"checkpoint-\d+", path.name) and any(Path(other).parent == path.parent for other in rows):
            raise EvalcoreError(f"{path.parent} is one run, and its checkpoints are not seeds. Name the folder itself.")
        scores = _scores(_files(path) if path.is_dir() else [path])
        if scores:
            rows[str(path)] = ({"seed": fitting[1]} if fitting.groups() else {}) | scores
        else:
            unscored.append(str(path.relative_to(root.parent)))
    if not rows:
        return None
    names = dict.fromkeys(name for row in rows.values() for name in row)
    columns = {"run": list(rows)} | {name: [row.get(name) for row in rows.values()] for name in names}
    notes = [Note.of("folders_without_scores", folders=unscored[:20])] if unscored else []
    places = [Place("run", number, Path(path).name) for number, path in enumerate(rows, start=1)]
    return RawTable(str(pattern), columns, places, notes)


def _files(folder: Path) -> list[Path]:
    """Return the files that the script saved at its end, and the latest trainer state."""
    checkpoints = [path for path in folder.glob(f"checkpoint-*/{_STATE}") if path.parent.name[11:].isdecimal()]
    states = [*sorted(checkpoints, key=lambda path: int(path.parent.name[11:])), *folder.glob(_STATE)]
    return [*states[-1:], *(folder / name for name in _RESULTS if (folder / name).is_file())]


def _scores(files: list[Path]) -> dict[str, Any]:
    logged: dict[str, Any] = {}
    saved: dict[str, Any] = {}
    best_step = None
    for path in files:
        try:
            content = json.loads(read_text(require_allowed(path)))
            if "log_history" not in content:
                saved |= {name: value for name, value in content.items() if _SCORE.match(name)}
                continue
            best_step = _best_step(content, path.parent)
            has_ended = False
            for entry in content["log_history"]:
                has_ended |= "train_runtime" in entry  # What is logged after this belongs to the final model.
                if has_ended or best_step in (None, entry.get("step")):
                    logged |= {name: value for name, value in entry.items() if _SCORE.match(name)}
            if path.parent.name.startswith("checkpoint-") and _is_cut_short(content):
                logged.clear()
        except (ValueError, AttributeError, TypeError, KeyError, zipfile.BadZipFile) as error:
            raise EvalcoreError(f"{path} is not in Trainer's format: {error}") from error
    scores = saved or logged
    return scores | {BEST_EPOCH: True} if scores and best_step is not None else scores


def _is_cut_short(state: dict[str, Any]) -> bool:
    """Return whether a run is still going, or died. Early stopping counts as finished."""
    control = state.get("stateful_callbacks", {}).get("TrainerControl", {}).get("args", {})
    return state.get("global_step", 0) < state.get("max_steps", 0) and not control.get("should_training_stop")


def _best_step(state: dict[str, Any], folder: Path) -> int | None:
    """Return the step of the best checkpoint, if the run loaded that at its end."""
    found = re.search(r"checkpoint-(\d+)\W*$", state.get("best_model_checkpoint") or "")
    return int(found[1]) if found and _loads_best_model(folder / "training_args.bin") else None


def _loads_best_model(arguments: Path) -> bool:
    """Read `load_best_model_at_end` from the arguments. The pickle is only scanned, never run.

    The trainer state is not enough, because `metric_for_best_model` alone also records a best checkpoint.
    """
    if not zipfile.is_zipfile(require_allowed(arguments)):
        return True
    with zipfile.ZipFile(arguments) as archive:
        pickles = [entry for entry in archive.infolist() if entry.filename.endswith("data.pkl")]
        content = b"".join(archive.open(entry).read(_ARGUMENT_BYTES) for entry in pickles[:1])
    operations = [(code.name, value) for code, value, _ in pickletools.genops(content) if "PUT" not in code.name]
    return ("load_best_model_at_end", "NEWFALSE") not in [(key, code) for (_, key), (code, _) in pairwise(operations)]
