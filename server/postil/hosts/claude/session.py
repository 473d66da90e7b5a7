"""One Claude Code session: reached through the mod while it is open, and resumed when closed."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from attrs import evolve

from postil.core.presence import Capability, Obstacle, Presence
from postil.core.refusal import Reason, Refusal
from postil.hosts.claude import files, launch, rewind
from postil.hosts.claude.handover import Handover
from postil.hosts.claude.headless import Headless
from postil.hosts.claude.holders import Process, Registry
from postil.hosts.claude.listing import Catalogue
from postil.hosts.claude.mailroom import Mailroom
from postil.hosts.claude.mod import Mod
from postil.hosts.claude.obstacles import NEVER, Situation
from postil.hosts.claude.reader import ClaudeReader
from postil.hosts.follower import Follower, Progress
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
from postil.hosts.watching import watch_folder

# While a batch is on its way, offers need renewing and silences need timing.
TICK_SECONDS = 1.0
# The mod decides about a claim within milliseconds.
DECISION_SECONDS = 3.0
RECORD_SECONDS = 60.0


class ClaudeSession(HostSession):
    def __init__(self, info: SessionInfo, home: Path, surroundings: Surroundings) -> None:
        self._info = info
        self._surroundings = surroundings
        self._root = Path(info.location).parents[2]
        self._registry = Registry(self._root)
        self._mod = Mod(self._root, home)
        own = home / "sessions" / info.id
        self._operations = files.Operations(own / "operations")
        self._handover = Handover(files.mail_folder(home) / info.id)
        self._mailroom = Mailroom(own / "batches.json", self._handover)
        self._reader = ClaudeReader(Path(info.location), self._operations.of)
        self.follower = Follower(self._reader, surroundings.cache)
        # Guards the mailroom, and the decision to give the agent more work or let it go.
        self._lock = anyio.Lock()
        self._agent: Headless | None = None
        # What `watch` waits on: this project folder, these processes, and time if a batch moves.
        self._awaited = self._reader.path.parent, frozenset[Process](), False
        self._awaited_changed = anyio.Event()

    async def refresh(self, progress: Progress | None = None) -> Presence:
        async with self._lock:
            return (await self._look(progress))[1]

    async def watch(self) -> None:
        changed = self._surroundings.changed
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch_folder, self._registry.folder, changed)
            while True:
                project, processes, moving = self._awaited
                self._awaited_changed = outdated = anyio.Event()
                async with anyio.create_task_group() as waits:
                    waits.start_soon(watch_folder, project, changed)
                    for process in processes:
                        waits.start_soon(self._await_end, process)
                    if processes:
                        waits.start_soon(watch_folder, self._mod.folder / "hooks", changed)
                    if moving:
                        waits.start_soon(self._tick)
                        waits.start_soon(watch_folder, self._handover.folder, changed)
                    await outdated.wait()
                    waits.cancel_scope.cancel()

    async def deliver(self, delivery: Delivery, requester: Requester) -> None:
        key = delivery.batch.id
        if delivery.uploads:
            raise NEVER["attachments"].refusal()
        async with self._lock:
            situation, presence = await self._look()
            if not await self._admits(key):
                return
            _require(presence, "send", requester)
            target = situation.terminal or self._working_agent()
            if target and target.process:
                await run_sync(self._mailroom.hold, key, delivery.text, target.process)
                await self._look()
                self._surroundings.changed()
                return
        async with self._resumed(requester) as (agent, process), self._lock:
            if await self._admits(key):
                await run_sync(self._mailroom.take, key, process)
                await agent.prompt(self._uuid("batch", key), delivery.text)

    async def withdraw(self, submission_id: str, requester: Requester) -> Removal:
        deadline = anyio.current_time() + DECISION_SECONDS
        async with self._lock:
            await self._look(offer=False)
            if self.transcript.carrying(submission_id):
                return "claimed"
            while True:
                removal = await run_sync(self._mailroom.withdraw, submission_id)
                if removal != "uncertain" or anyio.current_time() > deadline:
                    self._surroundings.changed()
                    return removal
                await anyio.sleep(0.05)

    async def can_repeat(self, submission_id: str, requester: Requester) -> bool:
        async with self._lock:
            await self._look()
            return not await run_sync(self._mailroom.doubts, submission_id)

    async def rewrite(self, rewrite: Rewrite, requester: Requester) -> None:
        prompt = self._uuid("operation", rewrite.operation_id)
        delivery = rewrite.delivery
        if delivery and delivery.uploads:
            raise NEVER["attachments"].refusal()
        async with self._lock:
            _, presence = await self._look()
            if self.transcript.get(prompt):
                return
            _require(presence, "resend", requester)
            if delivery and not await self._admits(delivery.batch.id):
                raise Refusal(Reason.CONFLICT, "This batch has already been sent.")
        begun = await run_sync(self._operations.of, prompt) is not None
        rewind.check(self.transcript, rewrite, begun)
        async with self._resumed(requester) as (agent, process):
            rewind.check(self.transcript, rewrite, begun)
            await run_sync(self._operations.record, prompt, rewrite.operation_id)
            try:
                await rewind.cut(agent, self.transcript, rewrite, self._reader.state.last_input)
                await self._until(agent, lambda: rewind.is_cut(self.transcript, rewrite))
                async with self._lock:
                    if delivery:
                        await run_sync(self._mailroom.take, delivery.batch.id, process)
                    await agent.prompt(prompt, rewrite.text, typed=_is_typed(rewrite))
                await self._until(agent, lambda: self.transcript.get(prompt) is not None)
            except Refusal as refusal:
                # Only once the agent has gone does the transcript say what it did.
                await agent.release()
                await self.follower.catch_up()
                if self.transcript.get(prompt):
                    return
                if not rewind.is_cut(self.transcript, rewrite):
                    raise
                raise PartialRewrite(
                    refusal.reason,
                    f"The old turns are out, but the prompt was not asked. {refusal.message}",
                ) from refusal

    async def stop(self) -> None:
        async with self._lock:
            situation, presence = await self._look()
            if situation.holders and presence.activity != "idle":
                raise presence.obstacles["stop"].refusal()
            agent = self._agent
            if agent is None:
                return
            await run_sync(self._mailroom.park, "You stopped Claude Code before it took the batch.")
        await agent.release()

    async def aclose(self) -> None:
        if self._agent:
            await self._agent.release()
        async with self._lock:
            with suppress(Refusal):
                await run_sync(self._mailroom.pause)

    async def _look(
        self, progress: Progress | None = None, *, offer: bool = True
    ) -> tuple[Situation, Presence]:
        """Observe, and move the mailroom on. The caller holds the lock."""
        if self._agent and self._agent.ended.is_set():
            self._agent = None
        situation, trouble = await run_sync(self._observe)
        agent = self._working_agent()
        if agent and situation.holders:
            # Claude Code has no writer lock, and the user's own window comes first.
            self._surroundings.tasks.start_soon(agent.release)
        await self._catch_up(progress)

        placements = {}
        obstacles = situation.obstacles(answering=agent is not None)
        try:
            if not trouble and (unsettled := self._mailroom.unsettled()):
                recorded = [key for key in unsettled if self.transcript.carrying(key)]
                terminal = situation.terminal if offer and not self._agent else None
                await run_sync(self._mailroom.advance, recorded, terminal)
                placements = await run_sync(self._mailroom.placements, situation.waiting_for)
        except Refusal as refusal:
            trouble = refusal
        if trouble:
            obstacles["send"] = Obstacle(trouble.reason, trouble.message)

        moving = self._mailroom.moving
        processes = frozenset(holder.process for holder in situation.holders)
        awaited = self._reader.path.parent, processes, moving
        if awaited != self._awaited:
            self._awaited = awaited
            self._awaited_changed.set()
        writer = situation.holders[0] if situation.holders else self._agent
        activity = writer.activity if writer else "closed"
        attending = moving or self._agent is not None
        return situation, Presence(activity, obstacles, placements, attending=attending)

    async def _catch_up(self, progress: Progress | None) -> None:
        try:
            await self.follower.catch_up(progress)
        except Refusal:
            # `/cd` moves the transcript to the folder of another project.
            found = await run_sync(Catalogue().find, self._root, self._info.id)
            if found is None:
                raise
            self._reader.path = Path(found.location)
            await self.follower.catch_up(progress)

    def _observe(self) -> tuple[Situation, Refusal | None]:
        """Blocks. A mailroom that cannot be used must not keep the user from reading."""
        agent = self._agent
        own = agent.process if agent else None
        holders = [
            holder
            for holder in self._registry.holders()
            if holder.session_id == self._info.id
            # Until our agent has said who it is, only a terminal is surely someone else.
            and (holder.is_terminal or not agent or (own and holder.pid != own.pid))
        ]
        missing = None if holders or Path(self._cwd).is_dir() else self._cwd
        situation = Situation(holders, bool(holders) and self._mod.usable(), missing)
        try:
            self._mailroom.survey(holders, own)
        except Refusal as refusal:
            return situation, refusal
        return situation, None

    @property
    def _cwd(self) -> str:
        return self._reader.state.moved_to or self._info.cwd

    def _working_agent(self) -> Headless | None:
        return self._agent if self._agent and not self._agent.leaving else None

    async def _admits(self, key: str) -> bool:
        return not self.transcript.carrying(key) and await run_sync(self._mailroom.admits, key)

    @asynccontextmanager
    async def _resumed(self, requester: Requester) -> AsyncIterator[tuple[Headless, Process]]:
        """Start the agent as the only writer. If the block gives it no prompt, it is let go."""
        if self._agent:
            await self._agent.release()
        async with self._lock:
            _require_sole((await self._look())[0])
            state, info = self._reader.state, evolve(self._info, cwd=self._cwd)
            command = await run_sync(
                launch.resume,
                *(info, self._root, requester.env, state.model, state.permission_mode),
            )
            agent = self._agent = await Headless.spawn(command, self._surroundings)
        self._surroundings.changed()
        try:
            process = await agent.initialize()
            async with self._lock:
                _require_sole((await self._look())[0])
            yield agent, process
        except BaseException:
            await agent.release()
            raise
        self._surroundings.tasks.start_soon(self._attend, agent, process)

    async def _attend(self, agent: Headless, process: Process) -> None:
        """Give the agent each batch that was held for it, then let it go."""
        with suppress(Refusal):
            while True:
                await agent.turn_over()
                async with self._lock:
                    situation, _ = await self._look()
                    if agent.leaving or situation.holders:
                        break
                    batch = await run_sync(self._mailroom.take_next, process)
                    if batch is None:
                        agent.leaving = True
                        break
                    await agent.prompt(self._uuid("batch", batch[0]), batch[1])
                self._surroundings.changed()
        await agent.release()

    async def _until(self, agent: Headless, recorded: Callable[[], bool]) -> None:
        """Claude Code writes its transcript a moment after it acts."""
        with anyio.move_on_after(RECORD_SECONDS) as waiting:
            while not agent.leaving and not agent.answered:
                await self.follower.catch_up()
                if recorded():
                    return
                await anyio.sleep(0.05)
        what = "did not record the change" if waiting.cancelled_caught else "stopped early"
        raise Refusal(Reason.UNAVAILABLE, f"Claude Code {what}. Try again.")

    def _uuid(self, kind: str, key: str) -> str:
        return files.prompt_uuid(self._info.id, kind, key)

    async def _await_end(self, process: Process) -> None:
        await process.ended()
        self._surroundings.changed()

    async def _tick(self) -> None:
        while True:
            await anyio.sleep(TICK_SECONDS)
            self._surroundings.changed()


def _require(presence: Presence, capability: Capability, requester: Requester) -> None:
    obstacle = presence.obstacles.get(capability)
    if obstacle and not (obstacle.reason == Reason.NOT_LIVE and requester.start_agent):
        raise obstacle.refusal()


def _is_typed(rewrite: Rewrite) -> bool:
    """The user's own prompt attaches its `@files` again, unless it would then run as a command."""
    return not (rewrite.delivery or rewrite.repeats or rewrite.text.lstrip().startswith("/"))


def _require_sole(situation: Situation) -> None:
    if situation.holders:
        raise Refusal(Reason.UNAVAILABLE, "The session has just been opened elsewhere. Try again.")
