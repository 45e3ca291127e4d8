"""Writing a finished run into its folder."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from evalcore.disk import NO_ROOM, when_there_is_room
from evalcore.spec.run import RESULT_FILE, SPEC_FILE, WEIGHTS_FOLDER, RunResult, RunSpec
from evalcore.training.own_metrics import store_metric


def write_run(
    folder: Path,
    spec: RunSpec,
    result: RunResult,
    tables: dict[str, pd.DataFrame],
    save_weights: Callable[[Path], None],
    heartbeat: Callable[[str], None],
) -> None:
    def write() -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            table.to_parquet(folder / f"{name}.parquet", index=False, write_page_checksum=True)
        if result.has_weights:
            save_weights(folder / WEIGHTS_FOLDER)
        (folder / SPEC_FILE).write_text(spec.model_dump_json(indent=1), encoding="utf-8")
        (folder / RESULT_FILE).write_text(result.model_dump_json(indent=1), encoding="utf-8")
        for code in spec.metrics.values():
            if result.splits and code.trusted:
                store_metric(code, spec.data.root, spec.data.task, folder, lambda: heartbeat("scoring"))

    when_there_is_room(write, lambda: heartbeat(NO_ROOM))
