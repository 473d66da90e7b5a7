"""Tests wait for conditions, never for time."""

import inspect

import anyio

PATIENCE = 90


async def until(condition, what="the condition", timeout=PATIENCE):
    """The first true value of `condition()`, which may be async."""
    with anyio.move_on_after(timeout):
        while True:
            value = condition()
            if inspect.isawaitable(value):
                value = await value
            if value:
                return value
            await anyio.sleep(0.02)
    raise AssertionError(f"gave up waiting for {what}")


async def listening(path):
    """A Unix socket exists a moment before it takes connections."""
    try:
        async with await anyio.connect_unix(path.resolve()):
            return True
    except (FileNotFoundError, ConnectionRefusedError):
        return False
