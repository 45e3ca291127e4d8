"""The workspace's SQLite database and its format versions."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

from filelock import FileLock

from evalcore.errors import EvalcoreError
from evalcore.store import hosts
from evalcore.store.workspace import Workspace
from evalcore.system.disk import DiskFullError, has_no_free_space, network_file_system

Connection = sqlite3.Connection
_copying = Lock()

# Entry n takes a workspace from format n to n + 1. Append to this list; never edit a released entry.
MIGRATIONS = [
    """
    CREATE TABLE studies (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,
        spec TEXT NOT NULL,
        pins TEXT NOT NULL,
        launched REAL NOT NULL
    );
    CREATE TABLE runs (
        id TEXT PRIMARY KEY,
        kind TEXT NOT NULL DEFAULT 'task',
        status TEXT NOT NULL CHECK (status IN ('queued', 'running', 'done', 'failed', 'cancelled')),
        position INTEGER NOT NULL,
        estimate REAL NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0,
        phase TEXT NOT NULL DEFAULT '',
        fraction REAL NOT NULL DEFAULT 0,
        device TEXT NOT NULL DEFAULT '',
        started REAL,
        finished REAL,
        error TEXT NOT NULL DEFAULT '',
        result TEXT,
        spec TEXT NOT NULL,
        curve TEXT NOT NULL DEFAULT '[]'
    );
    CREATE INDEX runs_queue ON runs (status, position);
    CREATE TABLE members (
        study INTEGER NOT NULL REFERENCES studies (id) ON DELETE CASCADE,
        position INTEGER NOT NULL,
        recipe TEXT NOT NULL,
        sweep TEXT NOT NULL,
        point TEXT NOT NULL,
        model TEXT NOT NULL,
        task TEXT NOT NULL,
        seed INTEGER NOT NULL,
        run TEXT NOT NULL REFERENCES runs (id),
        wanted INTEGER NOT NULL DEFAULT 1,
        PRIMARY KEY (study, position)
    );
    CREATE INDEX members_run ON members (run);
    CREATE TABLE pretrainings (
        name TEXT PRIMARY KEY,
        settings TEXT NOT NULL,
        run TEXT NOT NULL REFERENCES runs (id),
        launched REAL NOT NULL
    )
    """,
    """
    ALTER TABLE runs ADD COLUMN cluster TEXT NOT NULL DEFAULT '';
    ALTER TABLE runs ADD COLUMN halvings INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX runs_cluster ON runs (status, cluster, position);
    CREATE INDEX runs_finished ON runs (status, finished)
    """,
    # Both tables are rebuilt, so that no id is reused and the name of a deleted entry is free.
    """
    CREATE TABLE new_studies (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL,
        spec TEXT NOT NULL,
        pins TEXT NOT NULL,
        launched REAL NOT NULL,
        deleted REAL
    );
    INSERT INTO new_studies SELECT id, name, spec, pins, launched, NULL FROM studies;
    DROP TABLE studies;
    ALTER TABLE new_studies RENAME TO studies;
    CREATE TABLE new_pretrainings (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL,
        settings TEXT NOT NULL,
        run TEXT NOT NULL REFERENCES runs (id),
        launched REAL NOT NULL,
        deleted REAL
    );
    INSERT INTO new_pretrainings SELECT NULL, name, settings, run, launched, NULL FROM pretrainings;
    DROP TABLE pretrainings;
    ALTER TABLE new_pretrainings RENAME TO pretrainings;
    CREATE UNIQUE INDEX studies_name ON studies (name) WHERE deleted ISNULL;
    CREATE UNIQUE INDEX pretrainings_name ON pretrainings (name) WHERE deleted ISNULL;
    CREATE VIEW live_studies AS SELECT * FROM studies WHERE deleted ISNULL;
    CREATE VIEW live_pretrainings AS SELECT * FROM pretrainings WHERE deleted ISNULL;
    CREATE TABLE former_names (
        name TEXT PRIMARY KEY,
        study INTEGER NOT NULL REFERENCES studies (id) ON DELETE CASCADE
    )
    """,
    """
    ALTER TABLE members ADD COLUMN role TEXT NOT NULL DEFAULT '';
    ALTER TABLE studies ADD COLUMN steering INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE studies ADD COLUMN steering_error TEXT NOT NULL DEFAULT '';
    ALTER TABLE runs ADD COLUMN needs TEXT;
    ALTER TABLE runs ADD COLUMN measured_seconds REAL;
    ALTER TABLE runs ADD COLUMN measured_share REAL NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN again INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX runs_needs ON runs (status, needs) WHERE needs NOTNULL
    """,
    "SELECT 'The tables stay. Studies and runs have fields that an earlier evalcore cannot read.'",
    # A result now has its type in place of flags, and a spec's evaluation sets are not in its id. Their classes convert
    # earlier ones as they read them, because archives and the runs' own files have them too.
    "ALTER TABLE runs ADD COLUMN made_for TEXT",
]


@contextmanager
def connect(workspace: Workspace, write: bool = False) -> Iterator[Connection]:
    """Open one transaction.

    With `write` it takes the write lock at once, so that what it reads still holds at commit.
    """
    if write:
        workspace.require_writable()
    try:
        if workspace.is_read_only:
            with _copying:
                workspace, _kept_until_done = _copy_of(workspace, _stamp(workspace))
        hosts.require_lease(workspace, take=bool(network_file_system(workspace.root)))
        with closing(sqlite3.connect(workspace.database, timeout=60, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            if _format(connection) != len(MIGRATIONS):
                _migrate(connection, workspace)
            # The workspace was moved to the network.
            if network_file_system(workspace.root) and _journal(connection) == "wal":
                connection.execute("PRAGMA journal_mode = DELETE")
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection
            connection.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        # A full disk also shows as an I/O error, or as a file that cannot be opened.
        failure = f"Cannot use the database {workspace.database}"
        if has_no_free_space(workspace.root) or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise DiskFullError(f"{failure}: the disk is full. Free some space.") from error
        advice = " If this file system has no locks, as Lustre without flock, use a --workspace on another."
        raise EvalcoreError(f"{failure}: {error}.{advice if network_file_system(workspace.root) else ''}") from error


def select(workspace: Workspace, query: str, *values: object) -> list[Any]:
    """Read with one statement, in a transaction of its own."""
    with connect(workspace) as connection:
        return connection.execute(query, values).fetchall()


def _stamp(workspace: Workspace) -> tuple[tuple[str, int], ...]:
    paths = (workspace.database, workspace.root / f"{workspace.database.name}-wal")
    return tuple((path.name, path.stat().st_mtime_ns) for path in paths if path.exists())


@lru_cache(maxsize=4)
def _copy_of(workspace: Workspace, stamp: tuple[tuple[str, int], ...]) -> tuple[Workspace, TemporaryDirectory]:
    """Copy a read-only database, because WAL mode and migrations both need to write."""
    folder = TemporaryDirectory(prefix="evalcore-")
    copy = Workspace(Path(folder.name))
    if stamp:
        address = f"{workspace.database.as_uri()}?{'mode=ro' if stamp[1:] else 'immutable=1'}"
        with closing(sqlite3.connect(address, uri=True)) as source, closing(sqlite3.connect(copy.database)) as target:
            source.backup(target)
    return copy, folder


@contextmanager
def kept_open(workspace: Workspace) -> Iterator[None]:
    """Hold a connection open. Otherwise each short connection would be the last, and would checkpoint the whole WAL."""
    with closing(sqlite3.connect(workspace.database, timeout=60)) as connection:
        with suppress(sqlite3.OperationalError):  # the disk is full
            _format(connection)
        yield


def _format(connection: Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def _journal(connection: Connection) -> str:
    return connection.execute("PRAGMA journal_mode").fetchone()[0]


def network_notice(workspace: Workspace) -> str:
    if workspace.is_read_only:
        return "The workspace is read-only. It can be viewed and exported."
    kind = network_file_system(workspace.root)
    return (
        f"The workspace is on a network file system ({kind}), where SQLite's WAL mode is not safe. It uses the slower "
        "rollback journal, and only one machine at a time may open it."
        if kind
        else ""
    )


def integrity_errors(workspace: Workspace) -> list[str]:
    return [row[0] for row in select(workspace, "PRAGMA integrity_check") if row[0] != "ok"]


def _migrate(connection: Connection, workspace: Workspace) -> None:
    if _format(connection) > len(MIGRATIONS):
        raise EvalcoreError(
            f"The workspace {workspace.root} has format {_format(connection)}, and this evalcore reads up to "
            f"format {len(MIGRATIONS)}. Upgrade evalcore. The workspace was not changed."
        )
    # Foreign keys stay off here. Otherwise dropping a table would delete the rows that refer to it.
    connection.execute("PRAGMA foreign_keys = OFF")
    # SQLite does not wait for other connections when it switches to WAL.
    with FileLock(workspace.root / "migration.lock"):
        # Only for a new database. The machine that serves a network's files sees them as local.
        if not _format(connection) and not network_file_system(workspace.root):
            connection.execute("PRAGMA journal_mode = WAL")
        for version in range(_format(connection), len(MIGRATIONS)):
            connection.executescript(
                f"BEGIN IMMEDIATE; {MIGRATIONS[version]}; PRAGMA user_version = {version + 1}; COMMIT"
            )
