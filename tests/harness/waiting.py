"""Tests wait for conditions, never for time."""

import inspect

import anyio

PATIENCE = 90


async def until(condition, what="the condition", timeout=PATIENCE):
    """The first true value of `condition()`, which may be async."""
    with anyio.move_on_after(timeout):
        while True:
            began = anyio.current_time()
            value = condition()
            if inspect.isawaitable(value):
                value = await value
            if value:
                return value
            # A costly look, such as one through tmux, must leave the CPU to what it waits for.
            await anyio.sleep(min(0.02 + 3 * (anyio.current_time() - began), 0.25))
    raise AssertionError(f"gave up waiting for {what}")


async def listening(path):
    """A Unix socket exists a moment before it takes connections."""
    try:
        async with await anyio.connect_unix(path.resolve()):
            return True
    except (FileNotFoundError, ConnectionRefusedError):
        return False
