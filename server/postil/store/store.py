"""Sessions' records in SQLite. A write that returns is on disk."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from attrs import astuple, frozen

from postil.core import records
from postil.core.diffs import TurnDiff
from postil.core.ledger import Key, Record
from postil.core.refusal import Reason, Refusal
from postil.store import database

_encode = json.JSONEncoder(separators=(",", ":")).encode


@frozen
class Counts:
    drafts: int = 0
    # All notes, the trash and unfinished ones included.
    notes: int = 0
    # Batches on their way, or whose turn has not ended.
    outbox: int = 0


@frozen
class Summary:
    """What must be known about a session without loading it."""

    info: dict[str, Any]
    counts: Counts
    unfinished: bool


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explaining("opened"):
            self._database, self.set_aside = database.connect(path)

    def close(self) -> None:
        self._database.close()

    def damaged_copies(self) -> list[Path]:
        return database.damaged_copies(self.path)

    def version(self) -> int:
        return int(self._rows("PRAGMA user_version")[0][0])

    def load(self, session: str) -> tuple[list[Record], int]:
        """The session's records, and how many more cannot be read. Those stay as they are."""
        found, unreadable = [], 0
        for kind, body in self._rows("SELECT kind, body FROM records WHERE session = ?", session):
            try:
                found.append(records.load(kind, json.loads(body)))
            except ValueError:
                unreadable += 1
        return found, unreadable

    def info(self, session: str) -> dict[str, Any] | None:
        rows = self._rows("SELECT info FROM sessions WHERE key = ?", session)
        return json.loads(rows[0][0]) if rows else None

    def counts(self, session: str) -> Counts:
        rows = self._rows("SELECT drafts, notes, outbox FROM sessions WHERE key = ?", session)
        return Counts(*rows[0]) if rows else Counts()

    def unfinished(self) -> list[str]:
        return [key for (key,) in self._rows("SELECT key FROM sessions WHERE unfinished")]

    def write(
        self, session: str, changes: Mapping[Key, Record | None], summary: Summary | None
    ) -> None:
        """One transaction. None removes a record; no `summary` leaves the one that is there."""
        with self._explaining("written"), self._database as transaction:
            for (kind, record_id), record in changes.items():
                if record is None:
                    transaction.execute(
                        "DELETE FROM records WHERE session = ? AND kind = ? AND id = ?",
                        (session, kind, record_id),
                    )
                else:
                    transaction.execute(
                        "REPLACE INTO records VALUES (?, ?, ?, ?)",
                        (session, kind, record_id, _encode(records.dump(record))),
                    )
            if summary:
                transaction.execute(
                    "REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?)",
                    (session, _encode(summary.info), *astuple(summary.counts), summary.unfinished),
                )

    def diffs(self, session: str) -> dict[int, TurnDiff]:
        rows = self._rows("SELECT turn, body FROM diffs WHERE session = ?", session)
        return {turn: records.load_diff(json.loads(body)) for turn, body in rows}

    def keep_diff(self, session: str, diff: TurnDiff) -> None:
        body = _encode(records.dump(diff))
        with self._explaining("written"), self._database as transaction:
            transaction.execute("REPLACE INTO diffs VALUES (?, ?, ?)", (session, diff.turn, body))

    def erase_traces(self, session: str) -> None:
        """Drop the session's diffs, and the old pages that the write-ahead log still holds."""
        with self._explaining("written"):
            with self._database as transaction:
                transaction.execute("DELETE FROM diffs WHERE session = ?", (session,))
            self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def check_writable(self) -> None:
        with self._explaining("written"):
            self._database.execute(f"PRAGMA user_version = {self.version()}")

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._explaining("read"):
            return self._database.execute(query, values).fetchall()

    @contextmanager
    def _explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            fix = "Check its disk for free space, and its permissions."
            if database.is_damage(error):
                fix = "Run `postil stop`; the next start sets it aside."
            cause = error.strerror if isinstance(error, OSError) else error
            message = f"The store {self.path} cannot be {verb}: {cause}. {fix}"
            raise Refusal(Reason.STORE, message) from error
