"""Opening the store's file, and setting it aside when it is damaged."""

import shutil
import sqlite3
from datetime import datetime
from pathlib import Path

from postil.store.schema import migrate

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_PARTS = ("", "-wal", "-shm")


def is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE


def damaged_copies(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"damaged-*/{path.name}"))


def connect(path: Path) -> tuple[sqlite3.Connection, Path | None]:
    """The open database and, if the one that was there was damaged, where that is now."""
    database = sqlite3.connect(path, timeout=1)
    try:
        if not _sound(database):
            # Closing would merge the write-ahead log into the damaged file, so copy first.
            kept = _copy_aside(path)
            database.close()
            for part in _PARTS:
                Path(f"{path}{part}").unlink(missing_ok=True)
            return connect(path)[0], kept
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        # Without this, macOS reports a write as done while it is still in the drive's cache.
        database.execute("PRAGMA fullfsync = ON")
        database.execute("PRAGMA secure_delete = ON")
        migrate(database)
    except BaseException:
        database.close()
        raise
    return database, None


def _sound(database: sqlite3.Connection) -> bool:
    try:
        return bool(database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return False
        raise


def _copy_aside(path: Path) -> Path:
    folder = path.with_name(f"damaged-{datetime.now():%Y%m%d-%H%M%S-%f}")
    folder.mkdir()
    for part in _PARTS:
        if (original := Path(f"{path}{part}")).exists():
            shutil.copy2(original, folder)
    return folder / path.name
