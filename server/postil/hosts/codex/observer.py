"""Looks at a thread's queue, lock and transcript, in that order, and places each attempt."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio
from attrs import evolve

from postil.core.presence import Placement
from postil.core.refusal import Refusal
from postil.hosts.channel import NoAnswer
from postil.hosts.codex import locks, records
from postil.hosts.codex.appserver import shared_server
from postil.hosts.codex.attempts import Attempt, Attempts
from postil.hosts.codex.conversation import Conversation
from postil.hosts.codex.home import CodexHome, queued_ids
from postil.hosts.codex.reader import ThreadReader
from postil.hosts.codex.resumed import Resumed
from postil.hosts.codex.rollouts import Rollouts
from postil.hosts.codex.situation import Holder, Situation
from postil.hosts.codex.watcher import Focus, Watcher
from postil.hosts.follower import Follower, Progress
from postil.hosts.port import SessionInfo, Surroundings

log = logging.getLogger(__name__)

# Codex logs that a turn began within milliseconds of taking its item off the queue. Until this
# many seconds have passed, an item that is in neither place is taken to be on its way.
GAP = 3.0
# Record times are cut to milliseconds.
_CLOCK_SLACK = 0.01
_DAEMON_TIMEOUT = 2.0
_DAEMON_RECHECK = 10.0
_QUESTION_POLL = 2.0


class Observer:
    def __init__(
        self, info: SessionInfo, surroundings: Surroundings, rollouts: Rollouts, attempts: Path
    ) -> None:
        self.home = CodexHome.at(info.location)
        self.attempts = Attempts(attempts)
        self.watcher = Watcher(self.home.path, info.id, surroundings.changed)
        self._reader = ThreadReader(rollouts, info.id)
        self.follower = Follower(self._reader, surroundings.cache)
        self.resumed: Resumed | None = None
        self._info = info
        self._looking = anyio.Lock()
        self._database: Path | None = None
        self._missing_since: dict[str, tuple[Attempt, float]] = {}
        # The lock that the daemon was asked about, its answer, and when that goes out of date.
        self._daemon: tuple[float | None, bool, float] = (None, False, 0)
        # The running turn, whether it waits for the user, and when that goes out of date.
        self._question: tuple[int | None, bool, float] = (None, False, 0)

    @property
    def conversation(self) -> Conversation:
        return self._reader.state.conversation

    def arrived(self, client_id: str) -> bool:
        """Whether the transcript has this prompt, or had it before it lost records."""
        transcript, attempt = self.follower.transcript, self.attempts.known.get(client_id)
        if operation_id := records.operation_id_in(client_id):
            logged = transcript.written_by(operation_id) is not None
        else:
            logged = bool(transcript.carrying(client_id))
        return logged or (attempt is not None and attempt.stage == "arrived")

    async def look(self, progress: Progress | None = None, *, queue: bool = False) -> Situation:
        async with self._looking:
            await self.attempts.load()
            began = anyio.current_time()
            outstanding = any(
                each.outstanding or each.stage == "lost" for each in self.attempts.known.values()
            )
            queued, since = await anyio.to_thread.run_sync(self._probe, queue or outstanding)
            holder = await self._holder(since)
            await self.follower.catch_up(progress)
            conversation, current = self.conversation, self._reader.current
            assert current is not None
            turn = conversation.open_turn
            if turn and since is None:
                # The thread may have been opened while its transcript was being read.
                since = await anyio.to_thread.run_sync(self._held_since)
                holder = await self._holder(since)
            # A turn from before the lock was taken died with an earlier process.
            alive = bool(turn and since is not None and turn.started + _CLOCK_SLACK >= since)
            claiming = bool(turn and turn.claiming)
            asking = alive and holder == "daemon" and await self._asking(conversation.turn)
            database = self._database if outstanding else None
            queue_log = database and database.with_name(f"{database.name}-wal")
            self.watcher.aim(Focus(Path(current.path), queue_log, since), running=alive)
            return Situation(
                at=began,
                holder=holder,
                queue=queued,
                turns=conversation.turn,
                damage=self.follower.transcript.damage_count,
                running=alive,
                asking=asking,
                claiming=claiming and alive,
                barren_turn=conversation.turn
                if claiming and not alive
                else conversation.barren_turn,
                paused=conversation.paused,
                paginated=conversation.paginated,
                archived=current.archived,
                subagent=self._info.subagent,
            )

    async def placements(
        self, now: Situation, in_hand: Callable[[], str | None]
    ) -> dict[str, Placement]:
        """No verdict is reached on the attempt `in_hand`, which a request is working on."""
        placements: dict[str, Placement] = {}
        for client_id in list(self.attempts.known):
            attempt = self.attempts.known[client_id]
            missing = self._missing_since.pop(client_id, None)
            if attempt.stage == "arrived" or records.operation_id_in(client_id):
                continue
            if self.arrived(client_id):
                await self._conclude(client_id, Attempt("arrived"))
            elif attempt.stage == "lost" and client_id in (now.queue or ()):
                await self._conclude(client_id, now.found_queued())
                placements[client_id] = now.waiting()
            elif not attempt.outstanding:
                continue
            elif client_id in (now.queue or ()):
                placements[client_id] = now.waiting()
                if attempt.stage == "adding" and client_id != in_hand():
                    await self._conclude(client_id, evolve(attempt, stage="added"))
            elif now.may_have_claimed(attempt):
                placements[client_id] = Placement("claimed")
            elif now.queue is not None and client_id != in_hand():
                since = missing[1] if missing and missing[0] is attempt else now.at
                if now.at - since >= GAP:
                    await self._conclude(client_id, now.verdict(attempt))
                else:
                    self._missing_since[client_id] = (attempt, since)
                    self.watcher.look_again(since + GAP - now.at)
        for client_id, attempt in self.attempts.known.items():
            if attempt.stage == "lost" or attempt.stage == "dropped":
                placements[client_id] = Placement(attempt.stage, attempt.detail)
        return placements

    async def note_queued(self, batch: str, now: Situation) -> None:
        """It was seen in the queue, so from now on its absence there proves nothing."""
        attempt = self.attempts.known.get(batch)
        if attempt is None or attempt.stage == "lost":
            await self.attempts.record(batch, now.found_queued())

    async def _conclude(self, client_id: str, attempt: Attempt) -> None:
        """What was observed can be observed again, so a full disk need not stop a refresh."""
        try:
            await self.attempts.record(client_id, attempt)
        except Refusal as refusal:
            log.warning("%s", refusal.message)

    def _probe(self, queue: bool) -> tuple[set[str] | None, float | None]:
        queued = None
        if queue:
            self._database = self._database or self.home.queue_database()
            queued = queued_ids(self._database, self._info.id)
        return queued, self._held_since()

    def _held_since(self) -> float | None:
        return locks.held_since(self.home.path, self._info.id)

    async def _holder(self, since: float | None) -> Holder:
        if self.resumed and self.resumed.server:
            return "postil"
        if since is None:
            return "nobody"
        asked_about, holds, expiry = self._daemon
        if asked_about != since or anyio.current_time() > expiry:
            try:
                async with shared_server(self.home, self._info.id, _DAEMON_TIMEOUT) as server:
                    holds = server is not None
                    lasts = math.inf if holds else _DAEMON_RECHECK
            except Refusal as refusal:
                # To go around a daemon that hangs could double what it has yet to carry out.
                holds, lasts = isinstance(refusal, NoAnswer), _DAEMON_RECHECK
            if asked_about != since and not holds:
                # The daemon takes the lock a moment before it lists the thread.
                lasts = 0
                self.watcher.look_again(_DAEMON_TIMEOUT)
            self._daemon = (since, holds, anyio.current_time() + lasts)
        return "daemon" if holds else "other"

    async def _asking(self, turn: int) -> bool:
        """No file shows that a turn has stopped at a question, so the daemon is polled."""
        asked_about, asking, expiry = self._question
        if asked_about != turn:
            asking, expiry = False, anyio.current_time() + _QUESTION_POLL
        elif anyio.current_time() >= expiry:
            with suppress(Refusal):
                async with shared_server(self.home, self._info.id, _DAEMON_TIMEOUT) as server:
                    asking = server is not None and await server.waits_for_user(_DAEMON_TIMEOUT)
            expiry = anyio.current_time() + _QUESTION_POLL
        self._question = (turn, asking, expiry)
        self.watcher.look_again(expiry - anyio.current_time())
        return asking
