"""The scores in output folders of transformers' Trainer, as a table with a row for each folder."""

import glob
import json
import re
from pathlib import Path
from typing import Any

from evalcore.errors import EvalcoreError
from evalcore.paths import allowed
from evalcore.tasks.own.tables import RawTable
from evalcore.tasks.text import read_text

_RESULTS = ("all_results.json", "eval_results.json", "test_results.json", "predict_results.json")
_STATE = "trainer_state.json"
_SCORE = re.compile("(eval|test|predict)_(?!.*(loss|runtime|samples|steps|per_second|preparation_time))")


def trainer_table(pattern: Path) -> RawTable | None:
    """`pattern` may have `*`, and `{seed}` for a number. A folder that is no run stands for those in it."""
    parts = pattern.absolute().parts
    fixed = next((index for index, part in enumerate(parts) if re.search(r"\*|\{seed\}", part)), len(parts))
    root, rest = allowed(Path(*parts[:fixed])), "/".join(parts[fixed:])
    if not rest and not _files(root):
        rest = "*"
    shape = re.escape(rest).replace(r"\*", "[^/]*?").replace(r"\{seed\}", r"(\d+)")
    rows: dict[str, dict[str, Any]] = {}
    unscored = []
    for path in sorted(root.glob(re.sub(r"(\[\*\]|\{seed\})+", "*", glob.escape(rest)))) if rest else [root]:
        fitting = re.fullmatch(shape, path.relative_to(root).as_posix() if rest else "")
        if not fitting or not (allowed(path).is_dir() or path.suffix == ".json"):
            continue
        if re.fullmatch(r"checkpoint-\d+", path.name) and any(Path(other).parent == path.parent for other in rows):
            raise EvalcoreError(f"{path.parent} is one run, and its checkpoints are no seeds. Name the folder itself.")
        if scores := _scores(_files(path) if path.is_dir() else [path]):
            rows[str(path)] = ({"seed": fitting[1]} if fitting.groups() else {}) | scores
        else:
            unscored.append(str(path.relative_to(root.parent)))
    if not rows:
        return None
    names = dict.fromkeys(name for row in rows.values() for name in row)
    columns = {"run": list(rows)} | {name: [row.get(name) for row in rows.values()] for name in names}
    notes = [f"These have no scores, and are left out: {', '.join(unscored[:20])}."] if unscored else []
    return RawTable(str(pattern), columns, [Path(path).name for path in rows], notes)


def _files(folder: Path) -> list[Path]:
    """What the script saved at its end, or else the state with the latest log."""
    checkpoints = [path for path in folder.glob(f"checkpoint-*/{_STATE}") if path.parent.name[11:].isdecimal()]
    states = [*sorted(checkpoints, key=lambda path: int(path.parent.name[11:])), *folder.glob(_STATE)]
    return [*states[-1:], *(folder / name for name in _RESULTS if (folder / name).is_file())]


def _scores(files: list[Path]) -> dict[str, Any]:
    logged: dict[str, Any] = {}
    saved: dict[str, Any] = {}
    for path in files:
        try:
            content = json.loads(read_text(allowed(path)))
            for entry in content.get("log_history", [content]):
                into = logged if "log_history" in content else saved
                into.update({name: value for name, value in entry.items() if _SCORE.match(name)})
            is_cut_short = "log_history" in content and content.get("global_step", 0) < content.get("max_steps", 0)
            if is_cut_short and path.parent.name.startswith("checkpoint-"):  # a run that is under way, or died
                logged.clear()
        except (ValueError, AttributeError, TypeError) as error:
            raise EvalcoreError(f"{path} is not as Trainer writes it: {error}") from error
    return saved or logged
