"""Keeps a `Transcript` up to date with a reader, off the event loop and across restarts."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import anyio
import msgspec
from msgspec import msgpack

from postil import __version__
from postil.core.transcript import Message, Transcript, Update

log = logging.getLogger(__name__)

CACHE_DAYS = 30
_CACHED_TOGETHER = 1000
_MSGPACK_ARRAY = b"\xdd"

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
            items = msgpack.decode(self._cache.read_bytes(), type=list[msgspec.Raw])
            release, state, rest, *chunks = items
            if msgpack.decode(release) != __version__:
                return Update()
            update = msgpack.decode(rest, type=Update)
            for chunk in chunks:
                update.messages += msgpack.decode(chunk, type=list[Message])
            self.reader.state = msgpack.decode(state, type=type(self.reader.state))
        except (OSError, ValueError, msgspec.MsgspecError):
            return Update()
        return update

    def _save(self) -> None:
        """One array, written item by item so that no second copy of the transcript is in memory."""
        transcript, messages = self.transcript, self.transcript.messages
        unlisted = transcript.damage_count - len(transcript.damage)
        starts = range(0, len(messages), _CACHED_TOGETHER)
        chunks = [messages[start : start + _CACHED_TOGETHER] for start in starts]
        rest = Update(
            turns=list(transcript.turns.values()),
            title=transcript.title,
            damage=transcript.damage + [""] * unlisted,
        )
        partial = self._cache.with_name(f"{self._cache.name}.partial")
        items = [__version__, self.reader.state, rest, *chunks]
        try:
            self._cache.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(_MSGPACK_ARRAY + len(items).to_bytes(4))
                file.writelines(map(msgpack.encode, items))
            partial.replace(self._cache)
        except (OSError, ValueError, OverflowError) as error:
            log.warning("could not cache a transcript: %s", type(error).__name__)
