"""Stored pre-trainings. Each is a name for one job in the runs table."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalcore.errors import EvalcoreError, suggest
from evalcore.store import queue
from evalcore.store.database import connect
from evalcore.store.workspace import Workspace


@dataclass(frozen=True)
class Stored:
    name: str
    settings: dict[str, Any]
    run: str
    status: str
    phase: str
    fraction: float
    error: str
    result: dict[str, Any] | None
    curve: list[dict[str, float]]
    """While it is under way."""
    folder: Path

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running")

    @property
    def steps(self) -> list[int]:
        """Of its checkpoints, once it is done."""
        return sorted(map(int, self.result["perplexity"])) if self.result else []


def save(workspace: Workspace, settings: dict[str, Any], job: queue.Job) -> None:
    with connect(workspace, write=True) as connection:
        # Studies name their models by it, so a name must not come to mean another model.
        taken = connection.execute(
            """SELECT 1 FROM pretrainings JOIN runs ON runs.id = run
            WHERE name = ? AND run != ? AND status NOT IN ('failed', 'cancelled')""",
            [settings["name"], job.id],
        )
        if taken.fetchone():
            raise EvalcoreError(f"'{settings['name']}' is the name of a pre-training with other text or settings.")
        queue.enqueue(connection, [job])
        connection.execute(
            "INSERT OR REPLACE INTO pretrainings VALUES (?, ?, ?, ?)",
            [settings["name"], json.dumps(settings), job.id, time.time()],
        )


def every(workspace: Workspace) -> dict[str, Stored]:
    """By name, the latest launch first."""
    with connect(workspace) as connection:
        rows = connection.execute(
            """SELECT name, settings, run, status, phase, fraction, error, result, curve
            FROM pretrainings JOIN runs ON runs.id = run ORDER BY launched DESC"""
        ).fetchall()
    return {
        row["name"]: Stored(
            **dict(row) | {name: json.loads(row[name] or "null") for name in ("settings", "result", "curve")},
            folder=workspace.run_folder(row["run"], has_weights=False),
        )
        for row in rows
    }


def find(workspace: Workspace, name: str) -> Stored:
    if name not in (known := every(workspace)):
        raise EvalcoreError(f"There is no pre-training '{name}' in this workspace. {suggest(name, known)}")
    return known[name]


def cancel(workspace: Workspace, name: str) -> int:
    stored = find(workspace, name)
    with connect(workspace, write=True) as connection:
        queue.cancel_unwanted(connection, [stored.run])
    return int(stored.active)


def resume(workspace: Workspace, name: str) -> None:
    run = find(workspace, name).run
    with connect(workspace, write=True) as connection:
        connection.execute(
            """UPDATE runs SET status = 'queued', attempts = 0, halvings = 0, error = ''
            WHERE id = ? AND status IN ('failed', 'cancelled')""",
            [run],
        )
