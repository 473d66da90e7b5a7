"""The daemon's state: the store, the settings, and the sessions that are open now."""

import hashlib
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus
from attrs import evolve

from postil.core.effects import Notice
from postil.core.refusal import Reason, Refusal
from postil.core.settings import Settings
from postil.daemon import config
from postil.daemon.catalog import Lookout
from postil.daemon.clients import Client
from postil.daemon.desk import Desk
from postil.daemon.session import LiveSession, contained
from postil.hosts.follower import Progress, prune_cache
from postil.hosts.port import Environment, Host, SessionInfo
from postil.store.store import Store

log = logging.getLogger(__name__)

# A session that nobody uses stays loaded this long, for the next command of a script.
LINGER_SECONDS = 30.0
CLOSING_SECONDS = 8.0
# Every watched folder occupies a worker thread.
WORKER_THREADS = 1000


class Daemon:
    def __init__(self, home: Path, hosts: Sequence[Host], store: Store, tasks: TaskGroup) -> None:
        self.home = home
        self.hosts = {host.name: host for host in hosts}
        self.store = store
        self.tasks = tasks
        self.lookout = Lookout(tasks)
        self.config_path = home / "config.toml"
        self.config_problems: list[str] = []
        self.desks: dict[str, Desk] = {}
        self._settings = Settings()
        self._config_stamp: object = None
        self._clients: list[Client] = []
        self._loading: dict[str, anyio.Lock] = {}
        self._resumed = False

    @classmethod
    @asynccontextmanager
    async def running(cls, home: Path, hosts: Sequence[Host]) -> AsyncIterator["Daemon"]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = WORKER_THREADS
        with closing(Store(home / "store.sqlite3")) as store:
            async with anyio.create_task_group() as tasks:
                daemon = cls(home, hosts, store, tasks)
                yield daemon
                with anyio.move_on_after(CLOSING_SECONDS):
                    async with anyio.create_task_group() as closers:
                        for desk in daemon.desks.values():
                            closers.start_soon(contained, desk.session.close)
                tasks.cancel_scope.cancel()

    @property
    def busy(self) -> bool:
        """Leaving now would cut a delivery or a turn short, or lose text that is not on disk."""
        return any(each.courier.busy or each.session.unsaved for each in self.desks.values())

    def greet(self, client: Client) -> None:
        """The client is ready to be told things."""
        self.settings()
        self._clients.append(client)
        for problem in self.config_problems:
            client.tell(Notice("warning", problem))
        if self.store.set_aside:
            message = (
                f"Postil's store was damaged, and is kept as {self.store.set_aside}. "
                "Sent notes come back from the transcripts; drafts are only in that file."
            )
            client.tell(Notice("error", message))

    def arrive(self, client: Client) -> None:
        """Withdrawals that a restart interrupted go on as soon as there is an environment."""
        if not self._resumed:
            self._resumed = True
            self.tasks.start_soon(anyio.to_thread.run_sync, prune_cache, self.home / "cache")
            for key in self.store.unfinished():
                self.tasks.start_soon(contained, partial(self._load, key, client.env, None))

    def depart(self, client: Client) -> None:
        with suppress(ValueError):
            self._clients.remove(client)
        self.lookout.remove(client)
        for desk in list(self.desks.values()):
            if client in desk.users:
                desk.leave(client)

    def settings(self) -> Settings:
        """As `config.toml` says now."""
        try:
            found = self.config_path.stat()
            stamp: object = found.st_mtime_ns, found.st_size, found.st_ino
        except OSError:
            stamp = None
        if stamp != self._config_stamp:
            self._config_stamp = stamp
            self._settings, self.config_problems = config.load(self.config_path, hosts=self.hosts)
            for client in self._clients:
                for problem in self.config_problems:
                    client.tell(Notice("warning", problem))
            for desk in self.desks.values():
                with desk.session.step("soon") as controller:
                    controller.state.settings = self._settings_for(desk.session.host)
        return self._settings

    def _settings_for(self, host: Host) -> Settings:
        off = host.name in self._settings.disabled_hosts
        return evolve(self._settings, enabled=False) if off else self._settings

    def listed_hosts(self) -> list[Host]:
        off = self.settings().disabled_hosts
        return [host for host in self.hosts.values() if host.name not in off]

    async def desk(self, key: str, client: Client, progress: Progress | None = None) -> Desk:
        """The open session. For one that is loaded already, this does not yield."""
        self.settings()
        if key in self._loading or (desk := self.desks.get(key)) is None:
            desk = await self._load(key, client.env, progress)
        desk.users.add(client)
        return desk

    async def _load(self, key: str, env: Environment, progress: Progress | None) -> Desk:
        # Requests queue on the lock, and so keep their order.
        lock = self._loading.setdefault(key, anyio.Lock(fast_acquire=True))
        try:
            async with lock:
                if key not in self.desks:
                    host, info = await self._find(key, env)
                    started = await self.tasks.start(self._keep_open, host, info, env, progress)
                    if started is not None:
                        raise started
                return self.desks[key]
        finally:
            if not lock.locked():
                self._loading.pop(key, None)

    async def _find(self, key: str, env: Environment) -> tuple[Host, SessionInfo]:
        name, _, session_id = key.partition(":")
        if host := self.hosts.get(name):
            if info := await anyio.to_thread.run_sync(host.find, env, session_id):
                return host, info
            # Notes outlive their transcript, and stay within reach of a client that cannot see it.
            if stored := self.store.info(key):
                return host, SessionInfo(**stored)
        raise Refusal(
            Reason.UNKNOWN_SESSION, f"There is no session {key[:80]}. `postil sessions` lists them."
        )

    async def _keep_open(
        self,
        host: Host,
        info: SessionInfo,
        env: Environment,
        progress: Progress | None,
        *,
        task_status: TaskStatus[Exception | None],
    ) -> None:
        """The whole life of a session. It reports a failure to start rather than raising it."""
        key = f"{host.name}:{info.id}"
        cache = self.home / "cache" / hashlib.sha256(f"{key} {info.location}".encode()).hexdigest()
        desk = None
        try:
            async with anyio.create_task_group() as tasks:
                settings = self._settings_for(host)
                session = LiveSession(host, info, self.store, settings, cache, tasks)
                opening = Desk(session, env)
                try:
                    await session.start(progress)
                except Refusal as refusal:
                    task_status.started(refusal)
                    tasks.cancel_scope.cancel()
                    return
                desk = self.desks[key] = opening
                task_status.started(None)
                await self._until_unused(desk)
                del self.desks[key]
                await session.close()
                tasks.cancel_scope.cancel()
        except Exception as error:
            if desk is None:
                task_status.started(error)
                return
            log.exception("A session failed")
            if self.desks.get(key) is desk:
                del self.desks[key]
            with suppress(Refusal):
                desk.session.journal.write()
            desk.session.audience.tell(
                Notice("error", "Postil met a fault. Open the session again.")
            )

    async def _until_unused(self, desk: Desk) -> None:
        journal, quiet = desk.session.journal, 0
        while quiet < 2:
            await anyio.sleep(LINGER_SECONDS / 2)
            wanted = desk.users or desk.courier.busy or journal.pending or journal.unfinished
            quiet = 0 if wanted else quiet + 1
