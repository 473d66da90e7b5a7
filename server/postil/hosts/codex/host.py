"""Codex as a host."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import anyio

from postil.hosts.codex import appserver, records, rollouts
from postil.hosts.codex.catalog import Catalog
from postil.hosts.codex.home import CodexHome
from postil.hosts.codex.session import CodexSession
from postil.hosts.port import Environment, Finding, Host, HostSession, SessionInfo, Surroundings

_VERSION_TIMEOUT = 30.0


class CodexHost(Host):
    name = "codex"
    title = "Codex"

    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self._catalogs: dict[Path, Catalog] = {}

    def sessions(
        self, env: Environment, wanted: Callable[[SessionInfo], bool], limit: int
    ) -> list[SessionInfo]:
        home = CodexHome.of(env)
        return self._catalog(home).newest(home.location, wanted, limit) if home else []

    def find(self, env: Environment, session_id: str) -> SessionInfo | None:
        home = CodexHome.of(env)
        return self._catalog(home).find(home.location, session_id) if home else None

    def folders(self, env: Environment) -> list[Path]:
        home = CodexHome.of(env)
        return [home.path / rollouts.ACTIVE, home.path / rollouts.ARCHIVED] if home else []

    def open(self, info: SessionInfo, surroundings: Surroundings) -> HostSession:
        catalog = self._catalog(CodexHome.at(info.location))
        return CodexSession(info, surroundings, catalog, self.home / "attempts" / f"{info.id}.json")

    async def doctor(self, env: Environment) -> list[Finding]:
        home = CodexHome.of(env)
        if home is None:
            return [Finding("info", "Neither CODEX_HOME nor a home directory is set.")]
        count = len(await anyio.to_thread.run_sync(self._catalog(home).rollouts.threads))
        found = Finding("ok" if count else "info", f"Codex sessions in {home.path}: {count}.")
        codex = appserver.program(env)
        if codex is None and count:
            message = "There is no `codex` on PATH, and Postil needs it to send notes."
            return [found, Finding("problem", message, "Add its folder to your editor's PATH.")]
        if codex is None:
            return [Finding("info", "Codex is not installed.")]
        return [found, await _version(codex, env)]

    def _catalog(self, home: CodexHome) -> Catalog:
        return self._catalogs.get(home.path) or self._catalogs.setdefault(
            home.path, Catalog(home.path)
        )


async def _version(codex: str, env: Environment) -> Finding:
    try:
        with anyio.fail_after(_VERSION_TIMEOUT):
            result = await anyio.run_process(
                [codex, "--version"], stdin=subprocess.DEVNULL, env=dict(env)
            )
    except (OSError, subprocess.CalledProcessError):
        return Finding("problem", f"`{codex} --version` fails.", "Install Codex again.")
    version = records.one_line(result.stdout.decode(errors="replace")).rpartition(" ")[2]
    if version == appserver.TESTED_VERSION:
        return Finding("ok", f"Codex {version} is at {codex}.")
    tested = f"Postil was tested with {appserver.TESTED_VERSION}"
    return Finding("info", f"Codex {version} is at {codex}. {tested}.")
