"""Whether some Codex process has a thread open.

That process holds a lock on a file named after the thread. Codex takes such locks only while it
holds a second, coordinating one, so a look under that one can never make it fail.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import anyio

FOLDER = "thread-writer-locks"
_COORDINATION_TRIES = 100


def lock_file(home: Path, thread: str) -> Path:
    return home / FOLDER / f"{thread}.lock"


def held_since(home: Path, thread: str) -> float | None:
    """When the thread was opened, or None if it is closed. Blocks."""
    try:
        with lock_file(home, thread).open("rb", buffering=0) as file:
            return os.fstat(file.fileno()).st_mtime if _is_locked(home, file) else None
    except OSError:
        return None


if sys.platform == "win32":

    def _is_locked(home: Path, file: BinaryIO) -> bool:
        try:
            file.read(1)
        except PermissionError:
            return True
        return False

else:
    import fcntl

    def _is_locked(home: Path, file: BinaryIO) -> bool:
        with (home / FOLDER / ".coordination.lock").open("rb") as coordination:
            for _ in range(_COORDINATION_TRIES):
                with suppress(BlockingIOError):
                    fcntl.flock(coordination, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    break
                time.sleep(0.01)
            else:
                return True
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            finally:
                # Closing would not do: a child that is being started shares both files.
                fcntl.flock(file, fcntl.LOCK_UN)
                fcntl.flock(coordination, fcntl.LOCK_UN)
            return False


async def holder_exit(lock: Path) -> bool:
    """Wait for the process that holds `lock` to end. False at once if the system cannot tell.

    A process that is killed leaves the file behind, so watching the folder is not enough.
    """
    if sys.platform != "linux" or not hasattr(os, "pidfd_open"):
        return False
    try:
        process = os.pidfd_open(await anyio.to_thread.run_sync(_holder, lock))
    except OSError:
        return False
    try:
        await anyio.wait_readable(process)
    finally:
        os.close(process)
    return True


def _holder(lock: Path) -> int:
    inode = f":{lock.stat().st_ino}"
    for line in Path("/proc/locks").read_text().splitlines():
        match line.split():
            case [_, "FLOCK", _, "WRITE", pid, file, *_] if file.endswith(inode):
                return int(pid)
    raise ProcessLookupError
