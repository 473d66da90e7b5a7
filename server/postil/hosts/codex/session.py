"""One Codex thread, as the daemon sees it.

Codex runs whatever is queued, however often. So nothing is queued until the queue, the gap behind
it and the transcript are all known not to have it, and not before the attempt is on disk.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Literal

import anyio
from attrs import evolve

from postil.core.presence import Activity, Capability, Presence
from postil.core.refusal import Reason, Refusal
from postil.core.transcript import Message, Update
from postil.hosts.channel import CALL_TIMEOUT, AgentError
from postil.hosts.codex import records
from postil.hosts.codex.appserver import LOAD_TIMEOUT, AppServer, private_server, shared_server
from postil.hosts.codex.attempts import Attempt
from postil.hosts.codex.catalog import Catalog
from postil.hosts.codex.observer import GAP, Observer
from postil.hosts.codex.resumed import Resumed
from postil.hosts.codex.settings import ThreadSettings
from postil.hosts.codex.situation import Situation
from postil.hosts.follower import Progress
from postil.hosts.port import (
    Delivery,
    HostSession,
    PartialRewrite,
    Removal,
    Requester,
    Rewrite,
    SessionInfo,
    Surroundings,
)

_POLL = 0.05
# Long enough for the end of a turn to reach the file.
_LOG_DELAY = 0.25


class CodexSession(HostSession):
    def __init__(
        self, info: SessionInfo, surroundings: Surroundings, catalog: Catalog, attempts: Path
    ) -> None:
        self._info = info
        self._surroundings = surroundings
        self._catalog = catalog
        self._observer = Observer(info, surroundings, catalog.rollouts, attempts)
        self._attempts = self._observer.attempts
        self.follower = self._observer.follower
        self._acting = anyio.Lock()
        self._in_hand: str | None = None

    async def refresh(self, progress: Progress | None = None) -> Presence:
        now = await self._observer.look(progress)
        placements = await self._observer.placements(now, lambda: self._in_hand)
        name = (await anyio.to_thread.run_sync(self._catalog.names)).get(self._info.id)
        if name and name != self.transcript.title:
            self.transcript.apply(Update(title=name))
        resumed = self._observer.resumed if now.holder == "postil" else None
        activity: Activity = "closed" if now.holder == "nobody" else "idle"
        if now.running or (resumed and resumed.turn):
            asking = now.asking or (resumed and resumed.questions)
            activity = "needsApproval" if asking else "running"
        return Presence(
            activity,
            now.obstacles(),
            placements,
            archived=now.archived,
            attending=resumed is not None,
        )

    async def watch(self) -> None:
        await self._observer.watcher.run()

    async def deliver(self, delivery: Delivery, requester: Requester) -> None:
        batch = delivery.batch.id
        async with self._working_on(batch) as now:
            if self._observer.arrived(batch):
                return
            self._refuse_if_taken_back(batch)
            async with self._opened("send", now, requester) as server:
                texts = await server.literal(delivery.text, self._info.cwd)
                place, item, now = await self._locate(server, batch)
                attempt = self._attempts.known.get(batch)
                if place == "taken":
                    if attempt and attempt.stage == "lost":
                        await self._attempts.record(batch, evolve(attempt, stage="adding"))
                    return
                if item is None:
                    if attempt and attempt.outstanding:
                        await self._attempts.record(batch, now.verdict(attempt))
                    self._refuse_if_taken_back(batch)
                    attempt = now.new_attempt()
                    await self._attempts.record(batch, attempt)
                    item = await server.enqueue(batch, *texts)
                await self._attempts.record(
                    batch, evolve(attempt or now.new_attempt(), stage="added", detail=None)
                )
                if server.holds_thread and not now.running:
                    await server.start_queued(item)

    async def withdraw(self, submission_id: str, requester: Requester) -> Removal:
        async with self._working_on(submission_id) as now:
            if self._observer.arrived(submission_id):
                return "claimed"
            attempt = self._attempts.known.get(submission_id)
            removal: Removal = "absent"
            queued = submission_id in (now.queue or ())
            if queued or (now.may_yet_land(attempt) if attempt else self._attempts.incomplete):
                async with self._reached(now, requester) as server:
                    removal = await self._remove(server, submission_id)
            if removal == "absent" and not await self.can_repeat(submission_id, requester):
                return "uncertain"
            if removal in ("removed", "absent"):
                await self._attempts.record(submission_id, Attempt("withdrawn"))
            return removal

    async def can_repeat(self, submission_id: str, requester: Requester) -> bool:
        now = await self._observer.look(queue=True)
        attempt = self._attempts.known.get(submission_id)
        if self._observer.arrived(submission_id) or submission_id in (now.queue or ()):
            return True
        if attempt is None:
            return not self._attempts.incomplete
        return attempt.stage in ("dropped", "withdrawn") or not now.may_hide(attempt)

    async def rewrite(self, rewrite: Rewrite, requester: Requester) -> None:
        client_id = records.client_id_for(rewrite.operation_id)
        batch = rewrite.delivery.batch.id if rewrite.delivery else None
        async with self._working_on(batch) as now:
            if self._observer.arrived(client_id):
                return
            earlier = self._attempts.known.get(client_id)
            if earlier and not self._observer.conversation.retains(rewrite.prompt_id):
                await self._await_prompt(client_id, earlier)
                return
            self._plan(rewrite, now)
            async with self._opened("regenerate", now, requester) as server:
                if not server.holds_thread:
                    raise evolve(now, holder="other").obstacles()["regenerate"].refusal()
                if batch:
                    self._refuse_if_taken_back(batch)
                    if (await self._locate(server, batch))[0] != "nowhere":
                        raise Refusal(Reason.ALREADY_CLAIMED, "Codex already has these notes.")
                if await server.queue():
                    raise _queue_in_the_way()
                texts = [rewrite.text]
                if batch or rewrite.repeats:
                    texts = await server.literal(rewrite.text, self._info.cwd)
                now = await self._observer.look()
                self._require("regenerate", now, requester)
                prompt = self._plan(rewrite, now)
                attempt = now.new_attempt()
                await self._attempts.record(client_id, evolve(attempt, stage="reverting"))
                await self._revert(server, prompt)
                try:
                    if batch:
                        await self._attempts.record(batch, attempt)
                    await server.start_turn(client_id, *texts)
                except Refusal as refusal:
                    raise _partial(refusal.message) from refusal
                await self._await_prompt(client_id, attempt)

    async def stop(self) -> None:
        now = await self._observer.look()
        resumed, open_turn = self._observer.resumed, self._observer.conversation.open_turn
        turn = (resumed and resumed.turn) or (now.running and open_turn and open_turn.id)
        if not turn:
            return
        async with self._holding_server(now) as server:
            if server is None:
                raise evolve(now, holder="other").obstacles()["stop"].refusal()
            # It may have ended by itself.
            with suppress(AgentError):
                await server.call("turn/interrupt", turnId=turn)
        now = await self._until(lambda now: not self._busy(now), CALL_TIMEOUT)
        if self._busy(now):
            raise Refusal(Reason.RUNNING, "Codex is still running. Try again.")

    async def aclose(self) -> None:
        if resumed := self._observer.resumed:
            resumed.release()
            await resumed.released.wait()

    def _busy(self, now: Situation) -> bool:
        return now.running or bool(self._observer.resumed and self._observer.resumed.turn)

    @asynccontextmanager
    async def _working_on(self, batch: str | None) -> AsyncIterator[Situation]:
        async with self._acting:
            self._in_hand = batch
            try:
                now = await self._observer.look(queue=True)
                if batch and batch in (now.queue or ()):
                    await self._observer.note_queued(batch, now)
                yield now
            finally:
                self._in_hand = None
                if self._observer.resumed:
                    self._observer.resumed.stir()
                self._surroundings.changed()

    def _require(self, capability: Capability, now: Situation, requester: Requester) -> None:
        obstacle = now.obstacles().get(capability)
        if obstacle and not (obstacle.reason == Reason.NOT_LIVE and requester.start_agent):
            raise obstacle.refusal()

    def _refuse_if_taken_back(self, batch: str) -> None:
        attempt = self._attempts.known.get(batch)
        if attempt and attempt.stage in ("withdrawn", "dropped"):
            message = "This batch was taken out of Codex's queue. Send its notes as a new one."
            raise Refusal(Reason.CONFLICT, message)

    @asynccontextmanager
    async def _opened(
        self, capability: Capability, now: Situation, requester: Requester
    ) -> AsyncIterator[AppServer]:
        """A server for a thread that is open, if need be because this has resumed it."""
        self._require(capability, now, requester)
        if now.holder == "nobody":
            try:
                await self._resume(capability, now, requester)
            except AgentError:
                # Codex refuses if the user has opened the thread in the meantime.
                if (await self._observer.look()).holder == "nobody":
                    raise
            now = await self._observer.look()
            self._require(capability, now, Requester(requester.env))
        async with self._reached(now, requester) as server:
            yield server

    async def _resume(self, capability: Capability, now: Situation, requester: Requester) -> None:
        observer, conversation = self._observer, self._observer.conversation

        async def prepare(server: AppServer) -> None:
            for client_id, item in (await server.queue()).items():
                # Codex starts an item and then unqueues it. Killed in between, it runs it again.
                if observer.arrived(client_id):
                    await server.dequeue(item)
                elif capability != "send":
                    raise _queue_in_the_way()
                elif client_id == self._in_hand or client_id in self._attempts.known:
                    await observer.note_queued(client_id, now)

        settings = ThreadSettings.read(
            conversation.settings,
            self._info.cwd,
            conversation.provider,
            restored=conversation.restores_settings,
        )
        resumed = observer.resumed = Resumed(
            self._info.id, self._surroundings, self._acting, paused=conversation.paused
        )
        await self._surroundings.tasks.start(
            resumed.run, observer.home, requester.env, settings, prepare
        )

    @asynccontextmanager
    async def _reached(self, now: Situation, requester: Requester) -> AsyncIterator[AppServer]:
        """The server that holds the thread if it can be reached, since any other is slower."""
        async with AsyncExitStack() as stack:
            server = await stack.enter_async_context(self._holding_server(now))
            yield server or await stack.enter_async_context(
                private_server(self._observer.home, self._info.id, requester.env)
            )

    @asynccontextmanager
    async def _holding_server(self, now: Situation) -> AsyncIterator[AppServer | None]:
        if now.holder == "daemon":
            async with shared_server(self._observer.home, self._info.id) as server:
                yield server
        else:
            yield self._observer.resumed.server if self._observer.resumed else None

    async def _locate(
        self, server: AppServer, batch: str
    ) -> tuple[Literal["queued", "taken", "nowhere"], str | None, Situation]:
        """Also returns the queue's id for the batch, and the look that settled it."""
        attempt = self._attempts.known.get(batch)
        began = anyio.current_time()
        while True:
            waited = anyio.current_time() - began
            item = (await server.queue()).get(batch)
            now = await self._observer.look()
            if self._observer.arrived(batch):
                return "taken", None, now
            if item:
                await self._observer.note_queued(batch, now)
                return "queued", item, now
            if attempt is None or not now.may_yet_land(attempt):
                return "nowhere", None, now
            if now.may_have_claimed(attempt):
                return "taken", None, now
            if waited >= GAP:
                return "nowhere", None, now
            await anyio.sleep(_POLL)

    async def _remove(self, server: AppServer, batch: str) -> Removal:
        place, item, before = await self._locate(server, batch)
        if item is None:
            return "claimed" if place == "taken" else "absent"
        if not await server.dequeue(item):
            return await self._remove(server, batch)
        if server.holds_thread:
            return "removed"
        # Codex starts an item first and takes it off the queue second, so from another process
        # a removal can succeed in between. Only the transcript shows whether that happened.
        attempt = self._attempts.known.get(batch) or Attempt("added")
        removed_at = anyio.current_time()

        def decided(now: Situation) -> bool:
            held_back = now.paused or now.holder == "nobody" or (now.running and not now.claiming)
            unmoved = held_back and now.turns == before.turns and now.at > removed_at + _LOG_DELAY
            return unmoved or self._observer.arrived(batch)

        now = await self._until(decided, GAP)
        if self._observer.arrived(batch) or now.may_have_claimed(attempt):
            return "claimed"
        return "removed"

    def _plan(self, rewrite: Rewrite, now: Situation) -> Message:
        """The prompt to revert to, if the rewrite still fits the transcript."""
        transcript, conversation = self.transcript, self._observer.conversation
        if self._busy(now):
            raise Refusal(Reason.RUNNING, "Codex is in the middle of a turn. Wait, or stop it.")
        prompt, last = transcript.get(rewrite.prompt_id), transcript.get(rewrite.last_id)
        if (
            prompt is None
            or last is None
            or not conversation.retains(prompt.id)
            or any(
                later.role in ("user", "assistant") and conversation.retains(later.id)
                for later in transcript.messages[transcript.position(last.id) + 1 :]
            )
        ):
            raise Refusal(Reason.STALE, "The conversation has moved on. Look at it again.")
        if now.paginated and prompt.turn not in conversation.turn_ids:
            raise Refusal(Reason.UNAVAILABLE, "The start of that turn is not in the transcript.")
        return prompt

    async def _revert(self, server: AppServer, prompt: Message) -> None:
        """Return only if both Codex and its transcript agree that the turn is gone."""
        turn_ids = self._observer.conversation.turn_ids
        removed = {turn_id for number, turn_id in turn_ids.items() if number >= prompt.turn}
        try:
            try:
                await server.call("thread/revert", LOAD_TIMEOUT, beforeTurnId=turn_ids[prompt.turn])
            finally:
                await self._observer.look()
            last_turn = await server.last_turn()
        except Refusal as refusal:
            if isinstance(refusal, AgentError) and self._observer.conversation.retains(prompt.id):
                raise
            raise _partial(refusal.message) from refusal
        if self._observer.conversation.retains(prompt.id) or last_turn in removed:
            raise _partial("Codex reported a revert, but the old answer is still there.")

    async def _await_prompt(self, client_id: str, attempt: Attempt) -> None:
        began = anyio.current_time()

        def decided(now: Situation) -> bool:
            given_up = now.at > began + GAP and not now.may_have_claimed(attempt)
            return given_up or self._observer.arrived(client_id)

        await self._until(decided, LOAD_TIMEOUT)
        if not self._observer.arrived(client_id):
            raise _partial("Codex did not record it.")

    async def _until(self, decided: Callable[[Situation], bool], timeout: float) -> Situation:
        """The first look that is `decided`, or else one that began after the timeout."""
        deadline = anyio.current_time() + timeout
        while True:
            now = await self._observer.look()
            if decided(now) or now.at >= deadline:
                return now
            await anyio.sleep(_POLL)


def _queue_in_the_way() -> Refusal:
    message = "Messages are waiting in Codex's queue. Let them run or remove them."
    return Refusal(Reason.RUNNING, message)


def _partial(cause: str) -> PartialRewrite:
    message = f"Codex may have dropped the old turns without getting the new prompt. {cause}"
    return PartialRewrite(Reason.UNAVAILABLE, message)
