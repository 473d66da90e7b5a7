"""Any Markdown text as a session. Postil keeps the conversation, since no agent's is in reach."""

import hashlib
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import get_args

import anyio
import msgspec
from attrs import frozen

from postil.core.presence import Capability, Obstacle, Presence
from postil.core.refusal import Reason, Refusal
from postil.core.transcript import Message, Turn, Update
from postil.hosts import durable
from postil.hosts.follower import Follower, Progress
from postil.hosts.port import (
    Delivery,
    Environment,
    Finding,
    Host,
    HostSession,
    Removal,
    Requester,
    SessionInfo,
    Surroundings,
)

_BY_HAND = Obstacle(
    Reason.UNAVAILABLE, "Postil cannot reach this agent. Hand the notes off, and paste its answer."
)


@frozen
class _Entry:
    """A reply, or the prompt of the batch `submission_id`."""

    text: str
    submission_id: str | None = None


@frozen
class _Conversation:
    title: str
    cwd: str
    entries: tuple[_Entry, ...]


@frozen
class _Read:
    entries: int = 0
    turn: int = 0


def _load(path: Path) -> _Conversation:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Conversation)
    except (OSError, msgspec.MsgspecError) as error:
        raise Refusal(Reason.UNREADABLE, f"{path} is missing or damaged.") from error


def _save(path: Path, conversation: _Conversation) -> None:
    try:
        durable.write(path, msgspec.json.encode(conversation))
    except OSError as error:
        raise Refusal(Reason.STORE, f"{path} cannot be written: {error.strerror}.") from error


class _Reader:
    def __init__(self, path: Path) -> None:
        self.state = _Read()
        self._path = path

    def step(self) -> tuple[Update, float | None]:
        entries = _load(self._path).entries
        update = Update(reset=len(entries) < self.state.entries)
        read = _Read() if update.reset else self.state
        turn = read.turn
        for seq in range(read.entries, len(entries)):
            text, batch = entries[seq].text, entries[seq].submission_id
            turn += bool(batch or seq == 0 or not entries[seq - 1].submission_id)
            message = Message(f"reply-{seq}", "assistant", text, seq, turn)
            if batch:
                message = Message(
                    f"prompt-{seq}", "user", text, seq, turn, submission_id=batch, handed_off=True
                )
            update.messages.append(message)
            # One answer ends every hand-off before it.
            ended = () if batch else range(1, turn + 1)
            update.turns += (Turn(number, "completed") for number in ended)
        self.state = _Read(len(entries), turn)
        return update, None


class _TextSession(HostSession):
    def __init__(self, path: Path, surroundings: Surroundings) -> None:
        self._path = path
        self.follower = Follower(_Reader(path), surroundings.cache)

    async def refresh(self, progress: Progress | None = None) -> Presence:
        await self.follower.catch_up(progress)
        obstacles = {name: _BY_HAND for name in get_args(Capability) if name != "send"}
        return Presence("idle", obstacles, by_hand=True)

    async def watch(self) -> None:
        """Only Postil changes this conversation."""

    async def deliver(self, delivery: Delivery, requester: Requester) -> None:
        raise _BY_HAND.refusal()

    async def withdraw(self, submission_id: str, requester: Requester) -> Removal:
        return "absent"

    async def handed_off(self, delivery: Delivery) -> None:
        await anyio.to_thread.run_sync(self._append, _Entry(delivery.text, delivery.batch.id))

    async def pasted(self, text: str) -> bool:
        await anyio.to_thread.run_sync(self._append, _Entry(text))
        return True

    def _append(self, entry: _Entry) -> None:
        old = _load(self._path)
        if entry not in (old.entries if entry.submission_id else old.entries[-1:]):
            _save(self._path, _Conversation(old.title, old.cwd, (*old.entries, entry)))

    async def aclose(self) -> None:
        """Nothing is held open."""


class ManualHost(Host):
    name = "text"
    title = "Text"
    by_hand = True

    def create(self, text: str, title: str, cwd: str) -> str:
        """The id of the session that begins with `text`. Blocks."""
        conversation = _Conversation(title, cwd, (_Entry(text),))
        session_id = hashlib.sha256(msgspec.json.encode(conversation)).hexdigest()[:12]
        if (path := self._path(session_id)).exists():
            path.touch()
        else:
            _save(path, conversation)
        return session_id

    def sessions(
        self, env: Environment, wanted: Callable[[SessionInfo], bool], limit: int
    ) -> list[SessionInfo]:
        paths = sorted(self.home.glob("*.json"), key=lambda path: -path.stat().st_mtime_ns)
        infos = (self.find(env, path.stem) for path in paths)
        return list(islice((info for info in infos if info and wanted(info)), limit))

    def find(self, env: Environment, session_id: str) -> SessionInfo | None:
        if not re.fullmatch("[0-9a-f]{12}", session_id):
            return None
        path = self._path(session_id)
        try:
            conversation = _load(path)
        except Refusal:
            return None
        updated_at = path.stat().st_mtime_ns // 1_000_000
        return SessionInfo(session_id, conversation.title, conversation.cwd, updated_at, "", "idle")

    def folders(self, env: Environment) -> list[Path]:
        return [self.home]

    def open(self, info: SessionInfo, surroundings: Surroundings) -> HostSession:
        return _TextSession(self._path(info.id), surroundings)

    async def doctor(self, env: Environment) -> list[Finding]:
        return [Finding("ok", "`postil open FILE` reviews the text of any other agent.")]

    def _path(self, session_id: str) -> Path:
        return self.home / f"{session_id}.json"
