"""The sessions of all hosts: listing them, and saying when the list changes."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from postil.daemon.clients import Client
from postil.daemon.projects import same_project_as
from postil.daemon.session import contained
from postil.hosts.port import Environment, Host, SessionInfo
from postil.hosts.watching import watch_folder

log = logging.getLogger(__name__)

# The least time between two notifications. It also spares one-shot clients the cost of a watch.
QUIET_SECONDS = 1.0


def newest(
    hosts: Sequence[Host], env: Environment, cwd: str | None, limit: int, *, subagents: bool
) -> list[tuple[Host, SessionInfo]]:
    """Blocks. One agent's trouble does not hide the sessions of the others."""
    in_project = same_project_as(cwd) if cwd else None

    def wanted(info: SessionInfo) -> bool:
        return (subagents or not info.subagent) and (in_project is None or in_project(info.cwd))

    found: list[tuple[Host, SessionInfo]] = []
    for host in hosts:
        try:
            found += ((host, info) for info in host.sessions(env, wanted, limit))
        except OSError:
            log.exception("Could not list the sessions of %s", host.name)
    return sorted(found, key=lambda each: -each[1].updated_at)[:limit]


class Lookout:
    """Watches the folders that clients have listed sessions from, each once."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._watches: dict[tuple[Path, ...], tuple[set[Client], anyio.CancelScope]] = {}

    def add(self, client: Client, hosts: Sequence[Host]) -> None:
        folders = tuple(folder for host in hosts for folder in host.folders(client.env))
        if folders not in self._watches:
            self._watches[folders] = set(), anyio.CancelScope()
            self._tasks.start_soon(self._watch, folders, *self._watches[folders])
        self._watches[folders][0].add(client)

    def remove(self, client: Client) -> None:
        for folders, (clients, scope) in list(self._watches.items()):
            clients.discard(client)
            if not clients:
                scope.cancel()
                del self._watches[folders]

    async def _watch(
        self, folders: tuple[Path, ...], clients: set[Client], scope: anyio.CancelScope
    ) -> None:
        changed = anyio.Event()

        def mark() -> None:
            changed.set()

        with scope:
            await anyio.sleep(QUIET_SECONDS)
            async with anyio.create_task_group() as watches:
                for folder in folders:
                    watch = partial(watch_folder, folder, mark, recursive=True)
                    watches.start_soon(contained, watch)
                while True:
                    await changed.wait()
                    changed = anyio.Event()
                    for client in clients:
                        client.sessions_changed()
                    await anyio.sleep(QUIET_SECONDS)
