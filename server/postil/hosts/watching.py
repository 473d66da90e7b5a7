"""Waiting for files to change, without polling."""

from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path

import anyio
from watchfiles import awatch

# Changes are passed on once STEP_MS go by without another, and after DEBOUNCE_MS at the latest.
STEP_MS = 10
DEBOUNCE_MS = 50
RETRY_SECONDS = 1


async def watch_folder(
    folder: Path, changed: Callable[[], None], *, recursive: bool = False
) -> None:
    """Call `changed` as the watch begins and after each change in `folder`, until cancelled.

    A folder that does not exist yet, or goes away, is awaited from its nearest ancestor.
    """
    stop = anyio.Event()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_watch, folder, changed, recursive, stop)
        try:
            await anyio.sleep_forever()
        finally:
            # The watch waits in a thread, which cancelling alone would reach only seconds later.
            stop.set()


async def _watch(
    folder: Path, changed: Callable[[], None], recursive: bool, stop: anyio.Event
) -> None:
    while not stop.is_set():
        watched = _nearest(folder)
        arrived = watched == folder
        changes = awatch(
            watched,
            watch_filter=None,
            step=STEP_MS,
            debounce=DEBOUNCE_MS,
            stop_event=stop,
            recursive=recursive and arrived,
            ignore_permission_denied=True,
            # An ancestor's watch can begin just after the folder appeared, so it looks again.
            yield_on_timeout=not arrived,
        )
        # The watch is in place before this task first yields, so before anyone acts on this call.
        changed()
        try:
            async with aclosing(changes):
                async for _ in changes:
                    if _nearest(folder) != watched:
                        break
                    if arrived:
                        changed()
        except FileNotFoundError:
            continue
        except (OSError, RuntimeError):
            # Editors often use up the system's watches. Each new try also reports a change.
            with anyio.move_on_after(RETRY_SECONDS):
                await stop.wait()


def _nearest(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if path.is_dir())
