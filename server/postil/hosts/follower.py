"""Keeps a `Transcript` up to date with a reader, off the event loop and across restarts."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import anyio
import msgspec
from attrs import frozen

from postil import __version__
from postil.core.transcript import Transcript, Update

log = logging.getLogger(__name__)

CACHE_DAYS = 30

State = TypeVar("State")
Progress = Callable[[float], None]


class Reader(Protocol[State]):
    """Turns one agent's records into updates. Its methods block and run in a worker thread."""

    # All that the reader remembers, as an attrs value that msgspec can encode. It must notice by
    # itself when the records are no longer those that it describes, and then answer `reset`.
    state: State

    def step(self) -> tuple[Update, float | None]:
        """Read a few megabytes at most. Also return the fraction done, or None at the end."""


def prune_cache(folder: Path) -> None:
    """A transcript that its agent has deleted must not live on here. Blocks."""
    with suppress(OSError):
        for path in folder.iterdir():
            if path.stat().st_mtime < time.time() - CACHE_DAYS * 24 * 60 * 60:
                path.unlink()


@frozen
class _Cache:
    release: str
    state: msgspec.Raw
    update: Update


class Follower(Generic[State]):
    def __init__(self, reader: Reader[State], cache: Path) -> None:
        self.reader = reader
        self.transcript = Transcript()
        self._cache = cache
        self._lock = anyio.Lock()
        self._cached_version: int | None = None

    async def catch_up(self, progress: Progress | None = None) -> None:
        async with self._lock:
            if self._cached_version is None:
                self.transcript.apply(await anyio.to_thread.run_sync(self._load))
                self._cached_version = self.transcript.version
            while True:
                update, done = await anyio.to_thread.run_sync(self.reader.step)
                self.transcript.apply(update)
                if done is None:
                    break
                if progress:
                    progress(done)

    async def save(self) -> None:
        async with self._lock:
            if self._cached_version not in (None, self.transcript.version):
                await anyio.to_thread.run_sync(self._save)
                self._cached_version = self.transcript.version

    def _load(self) -> Update:
        try:
            cache = msgspec.msgpack.decode(self._cache.read_bytes(), type=_Cache)
            if cache.release != __version__:
                return Update()
            self.reader.state = msgspec.msgpack.decode(cache.state, type=type(self.reader.state))
        except (OSError, msgspec.MsgspecError):
            return Update()
        return cache.update

    def _save(self) -> None:
        transcript = self.transcript
        unlisted = transcript.damage_count - len(transcript.damage)
        update = Update(
            messages=transcript.messages,
            turns=list(transcript.turns.values()),
            title=transcript.title,
            damage=transcript.damage + [""] * unlisted,
        )
        partial = self._cache.with_name(f"{self._cache.name}.partial")
        try:
            state = msgspec.Raw(msgspec.msgpack.encode(self.reader.state))
            self._cache.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(msgspec.msgpack.encode(_Cache(__version__, state, update)))
            partial.replace(self._cache)
        except (OSError, ValueError, OverflowError) as error:
            log.warning("could not cache a transcript: %s", type(error).__name__)
