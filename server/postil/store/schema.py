"""The store's format, as the steps that build it. `PRAGMA user_version` counts those applied.

A released step never changes. To change the format, add a step.
"""

import sqlite3
from collections.abc import Sequence

from postil.core.refusal import Reason, Refusal

MIGRATIONS: Sequence[str] = (
    """
    CREATE TABLE sessions (
        key TEXT PRIMARY KEY,
        -- How to find the session again, as JSON.
        info TEXT NOT NULL,
        drafts INTEGER NOT NULL,
        notes INTEGER NOT NULL,
        outbox INTEGER NOT NULL,
        -- Whether a withdrawal must be finished after a restart.
        unfinished INTEGER NOT NULL
    ) WITHOUT ROWID;

    -- `body` is JSON; see core/records.py.
    CREATE TABLE records (
        session TEXT NOT NULL,
        kind TEXT NOT NULL,
        id TEXT NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (session, kind, id)
    ) WITHOUT ROWID;

    -- An agent may forget a turn's diff, and notes on it must still be shown.
    CREATE TABLE diffs (
        session TEXT NOT NULL,
        turn INTEGER NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (session, turn)
    );
    """,
)


def migrate(database: sqlite3.Connection, migrations: Sequence[str] = MIGRATIONS) -> None:
    """Each step is one transaction, so a crash leaves a whole store of some version."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > len(migrations):
        raise Refusal(
            Reason.STORE,
            f"The store has format {version}, and this Postil knows formats up to "
            f"{len(migrations)}. Upgrade Postil.",
        )
    for number, step in enumerate(migrations[version:], version + 1):
        with database:
            database.executescript(f"BEGIN; {step}; PRAGMA user_version = {number}; COMMIT;")
