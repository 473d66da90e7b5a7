"""A closed thread that Postil has opened in a Codex of its own, until there is nothing to do."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

import anyio
from anyio.abc import TaskStatus

from postil.core.refusal import Reason, Refusal
from postil.hosts.codex.approvals import Approvals
from postil.hosts.codex.appserver import LOAD_TIMEOUT, AppServer, private_server
from postil.hosts.codex.home import CodexHome
from postil.hosts.codex.settings import ThreadSettings
from postil.hosts.port import Approval, Environment, Surroundings

log = logging.getLogger(__name__)

# Between two turns Codex says nothing for a moment.
LINGER = 1.0


class Resumed:
    def __init__(
        self, thread: str, surroundings: Surroundings, acting: anyio.Lock, *, paused: bool
    ) -> None:
        self.server: AppServer | None = None
        self.turn: str | None = None
        self.questions = 0
        self.released = anyio.Event()
        self._thread = thread
        self._surroundings = surroundings
        self._acting = acting
        self._approvals = Approvals(self._approve)
        self._interrupted = paused
        self._stirred = anyio.Event()
        self._serving = anyio.CancelScope()

    async def run(
        self,
        home: CodexHome,
        env: Environment,
        settings: ThreadSettings,
        prepare: Callable[[AppServer], Awaitable[None]],
        *,
        task_status: TaskStatus[None],
    ) -> None:
        """Loading the thread sets its queue going, so `prepare` comes first.

        A refusal before the thread is loaded goes to whoever started this task.
        """
        try:
            overrides = settings.overrides()
            if not await anyio.Path(settings.cwd).is_dir():
                message = f"This session's directory, {settings.cwd}, is gone. Restore it first."
                raise Refusal(Reason.UNAVAILABLE, message)
            async with (
                AsyncExitStack() as afterwards,
                private_server(home, self._thread, env, self._handle) as server,
            ):
                await prepare(server)
                await _load(server, settings, overrides)
                self.server = server
                task_status.started()
                with self._serving:
                    async with anyio.create_task_group() as tasks:
                        tasks.start_soon(self._release_when_gone, server)
                        await self._serve(server, afterwards)
                        self.release()
        except Exception:
            if self.server is None:
                raise
            # The protocol is experimental. A surprise in it ends this Codex, not the daemon.
            log.exception("lost track of Codex")
        finally:
            self.server = self.turn = None
            self.released.set()
            self._surroundings.changed()

    def stir(self) -> None:
        """Something was asked of Codex, so a turn may be about to start."""
        self._stirred.set()

    def release(self) -> None:
        self._serving.cancel()

    async def _serve(self, server: AppServer, afterwards: AsyncExitStack) -> None:
        """Return with `acting` held, so that nothing is queued for a Codex that is leaving."""
        while True:
            self._stirred = anyio.Event()
            with anyio.move_on_after(None if self.turn else LINGER):
                await self._stirred.wait()
                continue
            async with AsyncExitStack() as deciding:
                await deciding.enter_async_context(self._acting)
                if await self._is_done(server):
                    afterwards.push_async_exit(deciding.pop_all())
                    return

    async def _is_done(self, server: AppServer) -> bool:
        try:
            if self._stirred.is_set() or await server.is_active():
                return False
            if not self._interrupted and await server.start_queued():
                return False
        except Refusal as refusal:
            log.warning("releasing a Codex that does not answer: %s", refusal.reason)
            return True
        return not self._stirred.is_set()

    async def _release_when_gone(self, server: AppServer) -> None:
        await server.gone.wait()
        self.release()

    async def _handle(self, method: str, params: Any) -> object:
        params = params or {}
        # Subagents have turns of their own in the same server.
        if params.get("threadId") == self._thread:
            if method == "turn/started":
                self.turn = params["turn"]["id"]
            elif method == "turn/completed":
                self.turn = None
                self._interrupted = params["turn"]["status"] == "interrupted"
            if method in ("turn/started", "turn/completed", "thread/queue/changed"):
                self.stir()
                self._surroundings.changed()
        return await self._approvals.handle(method, params)

    async def _approve(self, approval: Approval) -> bool:
        self.questions += 1
        self._surroundings.changed()
        try:
            return await self._surroundings.approve(approval)
        finally:
            self.questions -= 1
            self._surroundings.changed()


async def _load(server: AppServer, settings: ThreadSettings, overrides: dict[str, Any]) -> None:
    params = {"excludeTurns": True, **overrides}
    if settings.depends_on_config:
        # A copy in memory shows what the thread would get, and runs and records nothing.
        settings.check(await server.call("thread/fork", LOAD_TIMEOUT, ephemeral=True, **params))
    settings.check(await server.call("thread/resume", LOAD_TIMEOUT, **params))
    server.holds_thread = True
