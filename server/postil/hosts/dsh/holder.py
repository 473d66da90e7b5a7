"""Finds the one process through which a session may be written, or arranges for one."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from postil.core.presence import Obstacle
from postil.core.refusal import Reason, Refusal
from postil.hosts.dsh import locks
from postil.hosts.dsh.home import DshHome
from postil.hosts.dsh.link import GREETING_TIME, Link, Links
from postil.hosts.dsh.own import START_TIME, STOCK_PRESETS, Launch, OwnDsh
from postil.hosts.port import Requester, Surroundings

# Our DSH stays this long after its last work, since one request often follows another.
LINGER = 2.0
# A DSH that is silent for this long is taken to hang.
PULSE_TIME = 10.0

NOT_LIVE = Obstacle(
    Reason.NOT_LIVE, "This session is closed. Open it in DSH, or let Postil start DSH for it."
)
_NEEDS_WEB = Obstacle(
    Reason.UNAVAILABLE,
    "This session has an agent preset, whose limits a DSH that Postil starts would not keep. "
    "Start the web DSH, with Postil's bridge set up.",
)
_SET_UP = "Run `postil setup dsh`, then restart DSH."
_HUNG = Obstacle(Reason.UNAVAILABLE, "DSH is not answering. Resume or restart it, then try again.")
# A DSH takes the lock a little before its bridge tells of the session, and frees it a little after.
_CHANGING = Obstacle(Reason.UNAVAILABLE, "DSH is opening or closing this session. Try again.")


class Holder:
    def __init__(
        self, folder: Path, session_id: str, scratch: Path, surroundings: Surroundings
    ) -> None:
        # From the session's lock, as of the last `look`.
        self.pid: int | None = None
        # The session's agent preset, from its log.
        self.preset: str | None = None
        self._folder = folder
        self._home = DshHome.containing(folder)
        self._scratch = scratch
        self._surroundings = surroundings
        self._links = Links(self._home.addresses, session_id, surroundings.tasks, self._stir)
        self._own: OwnDsh | None = None
        self._in_use = anyio.Lock()
        self._stirred = anyio.Event()
        self._exit_watch = anyio.CancelScope()

    @property
    def attending(self) -> bool:
        return self._own is not None and not self._own.ended.is_set()

    @property
    def held(self) -> bool:
        return self.pid is not None or self.link is not None

    @property
    def link(self) -> Link | None:
        """The bridge in the process that holds the session."""
        own = [self._own.link] if self._own and self._own.link else []
        links = own + self._links.alive
        return next((link for link in links if link.status and link.status.holds), None)

    @property
    def has_bridge(self) -> bool:
        """Whether the session is held by a DSH with a bridge, even one that cannot be used."""
        return self.link is not None or self.route is _HUNG

    @property
    def _openers(self) -> list[Link]:
        usable = (link for link in self._links.alive if not link.outdated)
        return [link for link in usable if link.status and link.status.opens_sessions]

    @property
    def route(self) -> Link | Obstacle:
        """The bridge that holds the session or can open it, or why there is none."""
        links = self._links.alive
        if not self.held:
            closed = NOT_LIVE if self.preset in STOCK_PRESETS else _NEEDS_WEB
            return next(iter(self._openers), closed)
        link = self.link
        if link and not link.outdated:
            return link
        if link:
            fix = self._fix("To load the new one, restart DSH.")
            return Obstacle(
                Reason.UNAVAILABLE, f"DSH is running another version of Postil's bridge. {fix}"
            )
        if bridges := [it for it in links if it.address and it.address.pid == self.pid]:
            return _CHANGING if all(it.status for it in bridges) else _HUNG
        fix = self._fix("To load it, restart DSH.")
        return Obstacle(
            Reason.UNAVAILABLE, f"This session is open in a DSH without Postil's bridge. {fix}"
        )

    def _fix(self, if_installed: str) -> str:
        # Imported late, so that the daemon starts without a YAML parser.
        from postil.hosts.dsh.setup import is_installed

        return if_installed if is_installed(self._home) else _SET_UP

    @property
    def obstacle(self) -> Obstacle | None:
        route = self.route
        # While a DSH opens or closes the session, a request waits for it.
        waits = self.attending or route is _CHANGING
        return route if isinstance(route, Obstacle) and not waits else None

    async def look(self) -> None:
        await self._links.look()
        self._links.sweep()
        pid = await anyio.to_thread.run_sync(locks.holder, self._folder)
        if pid != self.pid:
            self.pid = pid
            self._exit_watch.cancel()
            self._exit_watch = anyio.CancelScope()
            if pid:
                self._surroundings.tasks.start_soon(self._await_exit, pid, self._exit_watch)

    @asynccontextmanager
    async def reach(self, requester: Requester, launch: Launch) -> AsyncIterator[Link]:
        """The bridge of a DSH that has the session open, and keeps it so during the block."""
        async with self._in_use:
            try:
                yield await self._open(requester, launch)
            finally:
                self._stir()

    async def aclose(self) -> None:
        if self._own:
            await self._own.release()
        self._links.close()
        self._exit_watch.cancel()

    async def _open(self, requester: Requester, launch: Launch) -> Link:
        if self._own and not self.link:
            await self._own.release()
        await self.look()
        with anyio.move_on_after(PULSE_TIME if self.route is _CHANGING else GREETING_TIME):
            while self.held and not self.link:
                await self._stirred.wait()
                await self.look()
        route = self.route
        if isinstance(route, Link):
            if route is self.link:
                return await _first_to_answer([route])
            opener = await _first_to_answer(self._openers)
            await opener.call_for_status("open", START_TIME)
            return opener
        if route is not NOT_LIVE or not requester.start_agent:
            raise route.refusal()
        own = self._own = OwnDsh(launch, self._scratch, self._stir, self._surroundings.approve)
        self._surroundings.tasks.start_soon(own.run, requester.env)
        self._surroundings.tasks.start_soon(self._release_when_done, own)
        self._stir()
        return await own.opened()

    async def _release_when_done(self, own: OwnDsh) -> None:
        while not own.ended.is_set():
            stirred = self._stirred
            with anyio.move_on_after(LINGER):
                await stirred.wait()
                continue
            async with self._in_use:
                if not stirred.is_set() and await _is_done(own):
                    return await own.release()
            await stirred.wait()
        return None

    async def _await_exit(self, pid: int, scope: anyio.CancelScope) -> None:
        with scope:
            await locks.exit_of(pid)
            self._stir()

    def _stir(self) -> None:
        stirred, self._stirred = self._stirred, anyio.Event()
        stirred.set()
        self._surroundings.changed()


async def _first_to_answer(links: list[Link]) -> Link:
    """A suspended DSH would act on a request when it wakes, long after we reported a failure."""
    answered = []

    async def ask(link: Link) -> None:
        with suppress(Refusal):
            await link.call_for_status("status", PULSE_TIME)
            answered.append(link)
            tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        for link in links:
            tasks.start_soon(ask, link)
    if not answered:
        raise _HUNG.refusal()
    return answered[0]


async def _is_done(own: OwnDsh) -> bool:
    """What is parked in the queue is no reason to stay: it is kept."""
    with suppress(Refusal):
        if own.link:
            return not (await own.link.call_for_status("status")).busy
    return False
