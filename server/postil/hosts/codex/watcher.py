"""Waits for anything that could change how a thread stands, without reading while nothing does."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio
from attrs import frozen
from watchfiles import awatch

from postil.hosts.codex import locks
from postil.hosts.watching import DEBOUNCE_MS, STEP_MS

# SQLite writes its log before the change can be read, and a lock file exists before it is locked.
_SECOND_LOOK = 1.0
_HOLDER_POLL = 2.0


@frozen
class Focus:
    rollout: Path | None = None
    # Only while a batch is on its way.
    queue_log: Path | None = None
    held_since: float | None = None


class Watcher:
    def __init__(self, home: Path, thread: str, changed: Callable[[], None]) -> None:
        self._home = home
        self._thread = thread
        self._changed = changed
        self._focus = Focus()
        self._watching = anyio.CancelScope()
        self._alarm = anyio.CancelScope()
        self._due = math.inf
        self._running = False
        self._sees_exit = True
        self._queue_version: object = None

    def aim(self, focus: Focus, *, running: bool) -> None:
        self._running = running
        if running and not self._sees_exit:
            self.look_again(_HOLDER_POLL)
        if focus != self._focus:
            self._focus = focus
            self._watching.cancel()

    def look_again(self, delay: float) -> None:
        self._due = self._alarm.deadline = min(self._due, anyio.current_time() + delay)

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._ring)
            while True:
                with anyio.CancelScope() as self._watching:
                    async with anyio.create_task_group() as watches:
                        if self._focus.held_since is not None:
                            watches.start_soon(self._await_exit)
                        stop = anyio.Event()
                        watches.start_soon(_stop_on_cancel, stop)
                        await self._watch_files(self._focus, stop)
                        watches.cancel_scope.cancel()

    async def _ring(self) -> None:
        while True:
            with anyio.CancelScope(deadline=self._due) as self._alarm:
                await anyio.sleep_forever()
            self._due = math.inf
            self._changed()

    async def _await_exit(self) -> None:
        self._sees_exit = await locks.holder_exit(locks.lock_file(self._home, self._thread))
        if self._sees_exit or self._running:
            self._changed()

    async def _watch_files(self, focus: Focus, stop: anyio.Event) -> None:
        """Returns when the folders to watch are no longer the same.

        A revert's new file can be in a folder that is not watched, but it also renews the lock.
        """
        folders = self._folders(focus)
        log = focus.queue_log
        names = {locks.FOLDER, self._home.name, log.name if log else ""}

        def matters(_: object, path: str) -> bool:
            return self._thread in path or Path(path).name in names

        changes = awatch(
            *folders,
            watch_filter=matters,
            step=STEP_MS,
            debounce=DEBOUNCE_MS,
            stop_event=stop,
            recursive=False,
            ignore_permission_denied=True,
        )
        # The watch is in place before this task next yields, so before anyone acts on this call.
        self._changed()
        try:
            with suppress(FileNotFoundError):
                async for batch in changes:
                    self._report({Path(path).name for _, path in batch}, focus)
                    if self._folders(focus) != folders:
                        break
        finally:
            await changes.aclose()

    def _report(self, names: set[str], focus: Focus) -> None:
        if focus.queue_log and focus.queue_log.name in names:
            # Reading the queue touches its log too, but leaves time and size alone.
            version = _version(focus.queue_log)
            if version == self._queue_version:
                names.remove(focus.queue_log.name)
            self._queue_version = version
        if names:
            self._changed()
        if any(not name.endswith(".jsonl") for name in names):
            self.look_again(_SECOND_LOOK)

    def _folders(self, focus: Focus) -> set[Path]:
        files = (locks.lock_file(self._home, self._thread), focus.rollout, focus.queue_log)
        return {next(up for up in file.parents if up.is_dir()) for file in files if file}


async def _stop_on_cancel(stop: anyio.Event) -> None:
    """Cancellation alone does not reach the thread that `awatch` waits for."""
    try:
        await anyio.sleep_forever()
    finally:
        stop.set()


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
