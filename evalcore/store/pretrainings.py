"""Stored pre-trainings. Each is a name for one job in the runs table."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalcore.errors import EvalcoreError, suggest_name, unused_name
from evalcore.store import queue
from evalcore.store.database import connect, select
from evalcore.store.workspace import Workspace

if TYPE_CHECKING:  # these load pandas, which `evalcore --help` and `evalcore status` should not wait for
    from evalcore.pretraining.config import Pretraining, PretrainResult
    from evalcore.store.job import Job


@dataclass(frozen=True)
class StoredPretraining:
    name: str
    settings: Pretraining
    run: str
    status: str
    phase: str
    fraction: float
    error: str
    result: PretrainResult | None
    curve: list[dict[str, float]]
    """The loss curve so far, while it is running."""
    folder: Path
    device: str
    is_masked: bool
    """Whether it adapts an encoder."""

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running")

    @property
    def steps(self) -> list[int]:
        """Return the steps of its checkpoints, once it is done."""
        return sorted(self.result.perplexity) if self.result else []


def save(workspace: Workspace, settings: Pretraining, job: Job) -> str:
    """Store and queue a pre-training.

    A stopped or failed one of the same name is renamed, and its new name returned.
    """
    name = settings.name
    moved_to = ""
    with connect(workspace, write=True) as connection:
        other = connection.execute(
            "SELECT status FROM live_pretrainings JOIN runs ON runs.id = run WHERE name = ? AND run != ?",
            [name, job.id],
        ).fetchone()
        # Studies refer to the model by this name, so it must never come to mean another model.
        if other and other["status"] not in ("failed", "cancelled"):
            raise EvalcoreError(f"'{name}' is the name of a pre-training with other text or settings.")
        if other:
            taken = [row["name"] for row in connection.execute("SELECT name FROM live_pretrainings")]
            moved_to = unused_name(f"{name[:180]} (earlier)", taken)
            connection.execute(
                """UPDATE pretrainings SET name = :new, settings = json_set(settings, '$.name', :new)
                WHERE name = :old AND deleted ISNULL""",
                {"new": moved_to, "old": name},
            )
        queue.enqueue(connection, [job])
        connection.execute(
            """INSERT INTO pretrainings (name, settings, run, launched) VALUES (?, ?, ?, ?)
            ON CONFLICT (name) WHERE deleted ISNULL
            DO UPDATE SET settings = excluded.settings, launched = excluded.launched""",
            [name, settings.model_dump_json(), job.id, time.time()],
        )
    return moved_to


def load_all(workspace: Workspace) -> dict[str, StoredPretraining]:
    """Return all pre-trainings by name, the latest launch first."""
    rows = select(
        workspace,
        """SELECT name, settings, run, status, phase, fraction, error, result, curve, device,
        json_extract(spec, '$.is_masked') IS 1 AS is_masked
        FROM live_pretrainings JOIN runs ON runs.id = run ORDER BY launched DESC""",
    )
    found = {}
    for row in rows:
        from evalcore.pretraining.config import Pretraining, PretrainResult  # only if there is one to parse

        fields: dict[str, Any] = dict(row, curve=json.loads(row["curve"]))
        fields["settings"] = Pretraining.model_validate_json(row["settings"])
        fields["result"] = row["result"] and PretrainResult.model_validate_json(row["result"])
        found[row["name"]] = StoredPretraining(**fields, folder=workspace.run_folder(row["run"], has_weights=False))
    return found


def find(workspace: Workspace, name: str) -> StoredPretraining:
    known = load_all(workspace)
    if name not in known:
        raise EvalcoreError(f"There is no pre-training '{name}' in this workspace. {suggest_name(name, known)}")
    return known[name]


def cancel(workspace: Workspace, stored: StoredPretraining) -> int:
    with connect(workspace, write=True) as connection:
        queue.cancel_unwanted(connection, [stored.run])
    return int(stored.active)


def resume(workspace: Workspace, stored: StoredPretraining) -> None:
    with connect(workspace, write=True) as connection:
        connection.execute(
            """UPDATE runs SET status = 'queued', attempts = 0, halvings = 0, error = ''
            WHERE id = ? AND status IN ('failed', 'cancelled') AND id IN (SELECT run FROM live_pretrainings)""",
            [stored.run],
        )
