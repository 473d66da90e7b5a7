"""Who holds a session, found without taking its lock.

DSH tries its lock once and gives up, so a probe that held it for even a moment could keep the user
out of their own session. Each system has a way to ask instead. Nothing rests on the answer but
what Postil reports: DSH itself refuses a second writer.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import anyio

LOCK_NAME = "session.lock"
# Stands for a holder whose process id the system does not tell.
SOMEONE = 0


def holder(folder: Path) -> int | None:
    return holders([str(folder)]).get(str(folder))


def holders(folders: Iterable[str]) -> dict[str, int]:
    """The process that holds each of these session folders, for those that are held."""
    probe = _Probe()
    found = {}
    for folder in folders:
        with suppress(OSError):
            if (pid := probe.holder(os.path.join(folder, LOCK_NAME))) is not None:
                found[folder] = pid
    return found


async def exit_of(pid: int) -> None:
    """Return when the process has ended, or never if that cannot be known."""
    if sys.platform == "linux":
        with suppress(OSError):
            with suppress(ProcessLookupError), open(os.pidfd_open(pid), "rb", 0) as process:
                await anyio.wait_readable(process)
            return
    await anyio.sleep_forever()


if sys.platform == "linux":

    class _Probe:
        def __init__(self) -> None:
            self._locks: dict[int, set[tuple[int, int]]] = {}
            # The kernel lists a page at a time, and can skip an entry while others come and go.
            for _ in range(2):
                with suppress(OSError), open("/proc/locks") as table:
                    for line in table:
                        self._add(line.split())

        def _add(self, row: list[str]) -> None:
            match row:
                case [_, "FLOCK", _, "WRITE", pid, place, *_]:
                    major, minor, inode = place.split(":")
                    device = os.makedev(int(major, 16), int(minor, 16))
                    self._locks.setdefault(int(inode), set()).add((device, int(pid)))

        def holder(self, path: str) -> int | None:
            if not self._locks:
                return None
            lock = os.stat(path)
            for device, pid in self._locks.get(lock.st_ino, ()):
                # On btrfs and overlayfs, `stat` gives another device number than the table does.
                if device == lock.st_dev or _has_open(pid, lock):
                    return max(pid, SOMEONE)
            return None

    def _has_open(pid: int, file: os.stat_result) -> bool:
        with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
            for descriptor in descriptors:
                with suppress(OSError):
                    if os.path.samestat(descriptor.stat(), file):
                        return True
        return False

elif sys.platform == "win32":
    import ctypes
    import hashlib

    _SYNCHRONIZE = 0x00100000

    class _Probe:
        """The lock is a named semaphore, which exists only while a DSH has it open."""

        def holder(self, path: str) -> int | None:
            digest = hashlib.sha256(os.path.abspath(path).lower().encode()).hexdigest()
            kernel = ctypes.WinDLL("kernel32")
            kernel.OpenSemaphoreW.restype = ctypes.c_void_p
            handle = kernel.OpenSemaphoreW(_SYNCHRONIZE, False, f"Local\\dsh-session-lock-{digest}")
            if not handle:
                return None
            kernel.CloseHandle(ctypes.c_void_p(handle))
            return SOMEONE

else:
    import fcntl
    import struct

    _FLOCK = struct.Struct("qqihh8x")

    class _Probe:
        """On macOS, F_GETLK reports flock locks too."""

        def holder(self, path: str) -> int | None:
            with open(path, "rb") as lock:
                query = _FLOCK.pack(0, 0, 0, fcntl.F_WRLCK, os.SEEK_SET)
                _, _, pid, kind, _ = _FLOCK.unpack(fcntl.fcntl(lock, fcntl.F_GETLK, query))
            return None if kind == fcntl.F_UNLCK else max(int(pid), SOMEONE)
