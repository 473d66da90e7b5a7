"""The Claude Code processes that have a session open.

Each keeps a file in `sessions/` under the configuration folder. One that is killed leaves its file
behind, so a file counts only while its process lives.
"""

import os
import select
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec
from attrs import frozen

from postil.core.presence import Activity

# Only where the system cannot report the end of a process.
POLL_SECONDS = 2.0

_LINUX = sys.platform == "linux"


@frozen
class Process:
    pid: int
    # The kernel's start time, which tells the process from a later one with the same id.
    start: str | None = None
    # It runs in another pid namespace, such as a container that shares the folder.
    remote: bool = False

    def alive(self) -> bool:
        """True when in doubt: a second writer is worse than a wait."""
        if self.remote:
            return True
        if not _LINUX:
            return _exists(self.pid)
        start = start_of(self.pid)
        return start is not None and self.start in (None, start)

    async def ended(self) -> None:
        if self.remote:
            await anyio.sleep_forever()
        with suppress(OSError):
            await _exit_of(self.pid)
        while self.alive():  # noqa: ASYNC110
            await anyio.sleep(POLL_SECONDS)


class _Entry(msgspec.Struct, rename="camel", frozen=True):
    pid: int
    session_id: str


class Holder(_Entry, frozen=True):
    proc_start: str | None = None
    pid_domain: str = ""
    entrypoint: str = "cli"
    status: str = "idle"
    waiting_for: str | None = None
    status_updated_at: float = 0

    @property
    def process(self) -> Process:
        remote = (
            _LINUX
            and ":pid:[" in self.pid_domain
            and not self.pid_domain.endswith(os.readlink("/proc/self/ns/pid"))
        )
        return Process(self.pid, self.proc_start if _LINUX else None, remote)

    @property
    def is_terminal(self) -> bool:
        return self.entrypoint == "cli"

    @property
    def at_prompt(self) -> bool:
        """No turn runs and no dialog is open. `shell` is that with a command in the background."""
        return self.status in ("idle", "shell")

    @property
    def activity(self) -> Activity:
        if self.at_prompt or self.waiting_for == "dialog open":
            return "idle"
        return "needsApproval" if self.status == "waiting" else "running"


class Registry:
    def __init__(self, root: Path) -> None:
        self.folder = root / "sessions"
        self._last: dict[Path, Holder] = {}

    def holders(self) -> list[Holder]:
        found = {}
        for path in self.folder.glob("*.json"):
            try:
                found[path] = _holder(path.read_bytes())
            except OSError:
                continue
            except msgspec.MsgspecError:
                # Caught in the middle of a write, which must not look like a closed terminal.
                if path in self._last:
                    found[path] = self._last[path]
        self._last = found
        return [holder for holder in found.values() if holder.pid > 0 and holder.process.alive()]


def _holder(data: bytes) -> Holder:
    try:
        return msgspec.json.decode(data, type=Holder)
    except msgspec.ValidationError:
        # A release that describes itself in a new way still has the session open.
        entry = msgspec.json.decode(data, type=_Entry)
        return Holder(entry.pid, entry.session_id, entrypoint="unknown")


def start_of(pid: int) -> str | None:
    """When a living process started, on Linux."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if fields[0] in (b"Z", b"X") else fields[19].decode()


def _exists(pid: int) -> bool:
    if sys.platform == "win32":
        import _winapi

        try:
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        except OSError as error:
            return isinstance(error, PermissionError)
        try:
            return _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
        finally:
            _winapi.CloseHandle(handle)
    else:
        try:
            os.kill(pid, 0)
        except OSError as error:
            return isinstance(error, PermissionError)
        return True


async def _exit_of(pid: int) -> None:
    """Wait for a process to end, or return at once where the system has no way to."""
    if sys.platform == "darwin":
        queue = select.kqueue()
        try:
            event = select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)
            queue.control([event], 0)
            await anyio.wait_readable(queue.fileno())
        finally:
            queue.close()
    elif hasattr(os, "pidfd_open"):
        descriptor = os.pidfd_open(pid)
        try:
            await anyio.wait_readable(descriptor)
        finally:
            os.close(descriptor)
