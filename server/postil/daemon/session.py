"""A live session: a controller, kept in step with its store, its host and its subscribers."""

import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, get_args

import anyio
from anyio.abc import TaskGroup
from attrs import asdict, evolve

from postil.core.controller import AnnotationController
from postil.core.effects import Effect, LookAgain, Notice
from postil.core.presence import Capability, Obstacle
from postil.core.reading import excerpt
from postil.core.refusal import Reason, Refusal
from postil.core.settings import Settings
from postil.core.state import count
from postil.daemon.audience import Audience
from postil.daemon.journal import Journal
from postil.hosts.follower import Progress
from postil.hosts.port import Host, SessionInfo, Surroundings
from postil.store.store import Store

log = logging.getLogger(__name__)

# - required: the step is undone unless it is on disk. For all that a request answers.
# - soon: it stands even if the disk refuses, and is written when that is possible. For evidence,
#   which can be read again, and for text that must not be taken from the user.
# - typed: written within TYPING_SECONDS.
Durability = Literal["required", "soon", "typed"]

TYPING_SECONDS = 0.2
STORE_RETRY_SECONDS = 2.0


def new_id(prefix: str) -> str:
    """Short, since models must copy ids."""
    bits = secrets.randbits(50)
    letters = ("abcdefghijklmnopqrstuvwxyz234567"[bits >> shift & 31] for shift in range(0, 50, 5))
    return f"{prefix}-{''.join(letters)}"


async def contained(work: Callable[[], Awaitable[object]]) -> None:
    """Background work that fails must not take the daemon down."""
    try:
        await work()
    except Exception:
        log.exception("Background work failed")


class LiveSession:
    def __init__(
        self,
        host: Host,
        info: SessionInfo,
        store: Store,
        settings: Settings,
        cache: Path,
        tasks: TaskGroup,
    ) -> None:
        self.key = f"{host.name}:{info.id}"
        self.host = host
        self.info = info
        self.store = store
        # Carries out the effects that need the host.
        self.perform: Callable[[Effect], None] = lambda effect: None
        self._tasks = tasks
        self._stale = anyio.Event()
        self._refreshing = anyio.Lock()
        self._write_due = False
        self._problems: dict[str, str] = {}

        records, unreadable = store.load(self.key)
        if unreadable:
            self._problems["records"] = f"{count(unreadable, 'stored record')} cannot be read."
        surroundings = Surroundings(
            tasks, self._mark_stale, lambda approval: self.audience.approve(approval), cache
        )
        self.agent = host.open(info, surroundings)
        self.controller = AnnotationController(
            info.id, records, self.agent.transcript, settings, new_id
        )
        self.audience: Audience = Audience(self.key, host.title, self.controller)
        self.journal = Journal(store, self.key, asdict(info), self.controller.ledger)

    @property
    def title(self) -> str:
        transcript = self.controller.transcript
        opening = (excerpt(each.text, 60) for each in transcript.messages[:1])
        return transcript.title or self.info.title or next(opening, self.info.id)

    @property
    def warnings(self) -> list[str]:
        transcript = self.controller.transcript
        more = transcript.damage_count - len(transcript.damage)
        unlisted = [f"The transcript has {count(more, 'more damaged record')}."] if more else []
        return [*self._problems.values(), *transcript.damage, *unlisted]

    @property
    def unsaved(self) -> bool:
        """The disk has refused something that is still only in memory."""
        return "store" in self._problems and bool(self.journal.pending)

    async def start(self, progress: Progress | None) -> None:
        """Raises if the transcript cannot be read and there are no notes to show either."""
        with self.step("soon") as controller:
            controller.recover()
        await self.refresh(progress)
        if "transcript" in self._problems and not self.controller.ledger.records():
            raise Refusal(Reason.UNREADABLE, self._problems["transcript"])
        self.spawn(self.agent.watch)
        self.spawn(self._follow)
        self.spawn(self.agent.follower.save)

    async def close(self) -> None:
        self.flush()
        await self.agent.aclose()
        await self.agent.follower.save()

    def spawn(self, work: Callable[[], Awaitable[object]]) -> None:
        self._tasks.start_soon(contained, work)

    @contextmanager
    def step(self, durability: Durability = "required") -> Iterator[AnnotationController]:
        """Commit what the block does, then notify, then run its effects. It must not await."""
        controller = self.controller
        controller.begin(time.time_ns() // 1_000_000)
        try:
            yield controller
            if durability == "required":
                self.journal.write(controller.ledger.changed())
        except BaseException:
            controller.abort()
            raise
        step = controller.finish()
        if durability != "required" and step.changed:
            self.journal.pending.update(step.changed)
            if durability == "soon":
                self.flush()
            else:
                self._flush_after(TYPING_SECONDS)
        self.audience.publish(step, self.warnings)
        for effect in step.effects:
            if isinstance(effect, Notice):
                self.audience.tell(effect)
            elif isinstance(effect, LookAgain):
                self._mark_stale()
            else:
                self.perform(effect)

    def flush(self) -> None:
        try:
            self.journal.write()
        except Refusal as refusal:
            if "store" not in self._problems:
                self._problems["store"] = refusal.message
                self.audience.tell(Notice("error", refusal.message))
                log.error("%s", refusal.message)
            self._flush_after(STORE_RETRY_SECONDS)
        else:
            self._problems.pop("store", None)

    def _flush_after(self, seconds: float) -> None:
        async def later() -> None:
            await anyio.sleep(seconds)
            self._write_due = False
            self.flush()

        if not self._write_due:
            self._write_due = True
            self.spawn(later)

    async def refresh(self, progress: Progress | None = None) -> None:
        """When this returns, the controller has seen all that was true when it was called."""
        async with self._refreshing:
            try:
                presence = await self.agent.refresh(progress)
                self._problems.pop("transcript", None)
            except Refusal as refusal:
                self._problems["transcript"] = refusal.message
                obstacle = Obstacle(refusal.reason, refusal.message)
                obstacles = dict.fromkeys(get_args(Capability), obstacle)
                presence = evolve(self.controller.state.presence, obstacles=obstacles)
            with self.step("soon") as controller:
                controller.observe(presence)

    def _mark_stale(self) -> None:
        self._stale.set()

    async def _follow(self) -> None:
        while True:
            await self._stale.wait()
            self._stale = anyio.Event()
            await contained(self.refresh)
