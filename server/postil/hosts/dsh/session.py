"""One DSH session. Its log says what is so; the bridge is asked only to act."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, get_args

import anyio

from postil.core.batch import AttachmentIdentity
from postil.core.diffs import TurnDiff
from postil.core.presence import Capability, Obstacle, Presence, Removal
from postil.core.refusal import Reason, Refusal
from postil.hosts.channel import CALL_TIMEOUT, NoAnswer
from postil.hosts.dsh import wire
from postil.hosts.dsh.fold import Folded
from postil.hosts.dsh.holder import Holder
from postil.hosts.dsh.home import DshHome, is_compressed
from postil.hosts.dsh.link import Link
from postil.hosts.dsh.own import Launch
from postil.hosts.dsh.reader import LogReader
from postil.hosts.dsh.records import EDIT_PREFIX, REWRITE_PREFIX
from postil.hosts.dsh.surface import index_of, shadow_plan
from postil.hosts.follower import Follower, Progress
from postil.hosts.port import (
    Delivery,
    HostSession,
    PartialRewrite,
    Requester,
    Rewrite,
    SessionInfo,
    Surroundings,
    Upload,
)
from postil.hosts.watching import watch_folder

# A plan that DSH has not begun on by then is void. We wait longer, so a time-out is a real no.
PLAN_LIFETIME = 60.0
REWRITE_TIME = PLAN_LIFETIME + 15
COMMAND_TIME = 600.0
DIFF_TIME = 60.0

_ALL: tuple[Capability, ...] = get_args(Capability)
_REWRITES: tuple[Capability, ...] = ("regenerate", "resend", "editReply")
_SERVICES: dict[Capability, str] = {"attachments": "attachments", "commands": "commands"}
_ARCHIVED = Obstacle(Reason.READ_ONLY, "This session is archived. Restore it in DSH first.")
_SUBAGENT = Obstacle(
    Reason.READ_ONLY, "This is a subagent's session. Send to the session that started it."
)
_RUNNING = Obstacle(Reason.RUNNING, "DSH is answering. Wait or stop it, then try again.")
_NOT_RUNNING = Obstacle(Reason.UNAVAILABLE, "This session is closed, so there is nothing to stop.")
_NO_DIFFS = Obstacle(
    Reason.UNAVAILABLE,
    "Only DSH's web profile keeps turn diffs, and only while it has the session open.",
)
_NOT_IN_CONTEXT = "That message has left the model's context. Choose a later one."


class DshSession(HostSession):
    def __init__(
        self,
        info: SessionInfo,
        surroundings: Surroundings,
        scratch: Path,
        titled: Callable[[str, str], None],
    ) -> None:
        self._info = info
        self._folder = Path(info.location)
        self._home = DshHome.containing(self._folder)
        self._changed = surroundings.changed
        self._titled = titled
        self._reader = LogReader(self._folder, info.id)
        self.follower = Follower(self._reader, surroundings.cache)
        self._holder = Holder(self._folder, info.id, scratch, surroundings)
        # Held while the reader's thread may be changing its state.
        self._reading = anyio.Lock()
        # Withdrawn before they reached DSH, whose log remembers the others.
        self._unwanted: set[str] = set()

    @property
    def _log(self) -> Folded:
        return self._reader.state.folded

    async def refresh(self, progress: Progress | None = None) -> Presence:
        async with self._reading:
            await self._holder.look()
            held = self._holder.held
            await self.follower.catch_up(progress)
            if not held and "claimed" in self._log.inbox.fates.values():
                # The claim may be that of a DSH that began after we looked.
                await self._holder.look()
                held = self._holder.held
                await self.follower.catch_up(progress)
            self._holder.preset = self._log.preset
            if self.transcript.title:
                self._titled(self._info.location, self.transcript.title)
            activity = self._log.activity if held else "closed"
            archived = self._info.id in self._home.archived()
            return Presence(
                activity=activity,
                obstacles=self._obstacles(held, archived),
                placements=self._log.inbox.placements(activity),
                archived=archived,
                attending=self._holder.attending,
            )

    def _obstacles(self, held: bool, archived: bool) -> dict[Capability, Obstacle]:
        obstacles: dict[Capability, Obstacle] = {}
        link = self._holder.link
        services = link.status.services if link and link.status else []
        if held and self._log.activity != "idle":
            obstacles |= dict.fromkeys(_REWRITES, _RUNNING)
        for capability, service in _SERVICES.items():
            if link and service not in services:
                message = f"This DSH profile has no {capability}."
                obstacles[capability] = Obstacle(Reason.UNAVAILABLE, message)
        if obstacle := self._read_only(archived) or self._holder.obstacle:
            obstacles = dict.fromkeys(_ALL, obstacle)
        if not held:
            obstacles["stop"] = _NOT_RUNNING
            # What is not in the log's queue can be withdrawn without DSH.
            if "queued" not in self._log.inbox.fates.values():
                obstacles.pop("withdraw", None)
        if "workspaceChanges" not in services:
            obstacles["turnDiffs"] = _NO_DIFFS
        return obstacles

    def _read_only(self, archived: bool) -> Obstacle | None:
        return _ARCHIVED if archived else _SUBAGENT if self._info.subagent else None

    async def watch(self) -> None:
        async with anyio.create_task_group() as tasks:
            for folder in (self._folder, self._home.addresses):
                tasks.start_soon(watch_folder, folder, self._changed)

    @asynccontextmanager
    async def _bridge(self, requester: Requester) -> AsyncIterator[Link]:
        """For use after `refresh`. When it ends, the transcript has all that the bridge did."""
        if obstacle := self._read_only(self._info.id in self._home.archived()):
            raise obstacle.refusal()
        async with self._reading:
            state = self._reader.state
            launch = Launch(
                self._home,
                self._info.id,
                self._info.cwd,
                state.folded.route,
                state.folded.sandbox_mode,
                is_compressed(state.log_name),
            )
        async with self._holder.reach(requester, launch) as link:
            yield link
        await self.refresh()

    async def deliver(self, delivery: Delivery, requester: Requester) -> None:
        await self.refresh()
        if self.transcript.carrying(delivery.batch.id):
            return
        self._check_wanted(delivery)
        async with self._bridge(requester) as link:
            await link.call("submit", wire.delivery(delivery))

    def _check_wanted(self, delivery: Delivery) -> None:
        batch_id = delivery.batch.id
        fate = self._log.inbox.fates.get(batch_id)
        if batch_id in self._unwanted or fate in ("dropped", "edited"):
            raise Refusal(Reason.CONFLICT, "This batch was withdrawn. Send its notes as a new one.")

    async def withdraw(self, submission_id: str, requester: Requester) -> Removal:
        placement = (await self.refresh()).placements.get(submission_id)
        state = placement.state if placement else None
        if self.transcript.carrying(submission_id) or state == "claimed":
            return "claimed"
        if state == "dropped":
            return "removed"
        removal: Removal = "absent"
        # An attempt that left no trace yet can only be inside a bridge that holds the session.
        if state == "queued" or self._holder.has_bridge:
            async with self._bridge(requester) as link:
                removal = await link.call("withdraw", {"submissionId": submission_id})
        if removal == "absent":
            self._unwanted.add(submission_id)
        return removal

    async def rewrite(self, rewrite: Rewrite, requester: Requester) -> None:
        await self.refresh()
        if self._is_rewritten(rewrite.operation_id):
            return
        if rewrite.delivery:
            self._check_wanted(rewrite.delivery)
        # Planned once so that DSH is not started in vain, and again because opening a session that
        # crashed adds to its surface.
        await self._plan(rewrite)
        try:
            async with self._bridge(requester) as link:
                await link.call("rewrite", await self._plan(rewrite), REWRITE_TIME)
        except Refusal as refusal:
            # Whatever became of the answer, the log says what happened.
            await self.refresh()
            if not self._is_rewritten(rewrite.operation_id, refusal.message):
                raise

    def _is_rewritten(self, operation_id: str, cause: str = "") -> bool:
        if self.transcript.written_by(operation_id):
            return True
        if operation_id in self._log.cut_by:
            message = (
                "The old turns have left the model's context, but the prompt was not asked. "
                f"Send it as a new message. {cause}"
            )
            raise PartialRewrite(Reason.UNAVAILABLE, message.strip())
        return False

    async def _plan(self, rewrite: Rewrite) -> dict[str, Any]:
        async with self._reading:
            await self.follower.catch_up()
            plan = shadow_plan(self._log.surface, rewrite.prompt_id)
        transcript = self.transcript
        if transcript.get(rewrite.last_id) is None or any(
            message.role in ("user", "assistant")
            for message in transcript.messages[transcript.position(rewrite.last_id) + 1 :]
        ):
            raise Refusal(Reason.STALE, "More has been said meanwhile. Read it, then try again.")
        if plan is None:
            raise Refusal(Reason.STALE, _NOT_IN_CONTEXT)
        expires_at = round((time.time() + PLAN_LIFETIME) * 1000)
        return {
            "operationId": rewrite.operation_id,
            "messageId": REWRITE_PREFIX + rewrite.operation_id,
            "text": rewrite.text,
            "delivery": rewrite.delivery and wire.delivery(rewrite.delivery),
            "repeats": rewrite.repeats,
            "shadow": {"tail": plan.tail, "runs": plan.runs, "expiresAt": expires_at},
        }

    async def edit_reply(
        self, operation_id: str, reply_id: str, text: str, requester: Requester
    ) -> None:
        await self.refresh()
        if self.transcript.written_by(operation_id):
            return
        reply = self.transcript.get(reply_id)
        if reply is None or reply.role != "assistant":
            raise Refusal(Reason.NOT_FOUND, "This session has no such reply.")
        if reply.calls_tools:
            raise Refusal(Reason.INVALID, "A reply that called tools cannot be edited.")
        edit = {"operationId": operation_id, "messageId": EDIT_PREFIX + operation_id, "text": text}
        try:
            async with self._bridge(requester) as link:
                await link.call("editReply", edit | await self._locate_latest(reply_id))
        except NoAnswer:
            await self.refresh()
            if not self.transcript.written_by(operation_id):
                raise

    async def _locate_latest(self, reply_id: str) -> dict[str, int]:
        """Where the last edit of a reply stands on the surface, and where that ends."""
        async with self._reading:
            await self.follower.catch_up()
            surface, edits = self._log.surface, self._log.edits
            while reply_id in edits:
                reply_id = edits[reply_id]
            index = index_of(surface, reply_id)
            if index is None:
                raise Refusal(Reason.STALE, _NOT_IN_CONTEXT)
            expires_at = round((time.time() + CALL_TIMEOUT) * 1000)
            return {"seq": surface[index].seq, "lastSeq": surface[-1].seq, "expiresAt": expires_at}

    async def stop(self) -> None:
        await self.refresh()
        route = self._holder.route
        if isinstance(route, Obstacle) and self._holder.held and not self._holder.attending:
            raise route.refusal()
        if link := self._holder.link:
            await link.call("stop")
            await self.refresh()

    async def run_command(self, line: str, requester: Requester) -> str:
        await self.refresh()
        async with self._bridge(requester) as link:
            command = {"line": line, "timeoutMs": COMMAND_TIME * 1000}
            return str(await link.call("command", command, COMMAND_TIME))

    async def attach(
        self, uploads: Sequence[Upload], requester: Requester
    ) -> tuple[AttachmentIdentity, ...]:
        await self.refresh()
        async with self._bridge(requester) as link:
            return wire.identities(await link.call("attach", {"uploads": wire.uploads(uploads)}))

    async def turn_diff(self, turn: int) -> TurnDiff:
        obstacle = (await self.refresh()).obstacles.get("turnDiffs")
        link, known = self._holder.link, self.transcript.turns.get(turn)
        if obstacle or link is None:
            raise (obstacle or _NO_DIFFS).refusal()
        if known is None or known.diff_seq is None:
            raise Refusal(Reason.NOT_FOUND, f"DSH recorded no changed files for turn {turn}.")
        wanted = {"seq": known.diff_seq, "timeoutMs": DIFF_TIME * 1000}
        files = await link.call("turnDiff", wanted, DIFF_TIME)
        return TurnDiff(turn, known.diff_seq, wire.file_diffs(files))

    async def aclose(self) -> None:
        await self._holder.aclose()
