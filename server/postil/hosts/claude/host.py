"""Claude Code as a host."""

import json
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

import anyio

from postil.hosts.claude.holders import Registry
from postil.hosts.claude.launch import program_in
from postil.hosts.claude.listing import Catalogue, root_of
from postil.hosts.claude.mod import Mod
from postil.hosts.claude.session import ClaudeSession
from postil.hosts.port import Environment, Finding, Host, HostSession, SessionInfo, Surroundings

# The first release that loads mods by default.
FIRST_WITH_MODS = (2, 1, 287)
VERSION_TIMEOUT = 30.0

_SETUP = "Run `postil setup claude`."
_NO_HOME = Finding("problem", "Claude Code's folder is unknown.", "Set HOME or CLAUDE_CONFIG_DIR.")


class ClaudeHost(Host):
    name = "claude"
    title = "Claude Code"

    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self._catalogue = Catalogue()

    def sessions(
        self, env: Environment, wanted: Callable[[SessionInfo], bool], limit: int
    ) -> list[SessionInfo]:
        root = root_of(env)
        return self._catalogue.newest(root, wanted, limit) if root else []

    def find(self, env: Environment, session_id: str) -> SessionInfo | None:
        root = root_of(env)
        return self._catalogue.find(root, session_id) if root else None

    def folders(self, env: Environment) -> list[Path]:
        root = root_of(env)
        return [root / "projects", Registry(root).folder] if root else []

    def open(self, info: SessionInfo, surroundings: Surroundings) -> HostSession:
        return ClaudeSession(info, self.home, surroundings)

    async def setup(self, env: Environment, *, undo: bool) -> list[Finding]:
        root = root_of(env)
        if root is None:
            return [_NO_HOME]
        mod = Mod(root, self.home)
        if mod.foreign():
            return [Finding("problem", f"{mod.folder} is not Postil's.", "Move it, then repeat.")]
        try:
            return await anyio.to_thread.run_sync(_uninstall if undo else _install, root, mod)
        except OSError as error:
            return [Finding("problem", f"Cannot change {mod.folder}: {error.strerror}.")]

    async def doctor(self, env: Environment) -> list[Finding]:
        root = root_of(env)
        if root is None:
            return [_NO_HOME]
        program = program_in(env)
        if program is None and not root.is_dir():
            return [Finding("info", "Claude Code was not found.")]
        mod = Mod(root, self.home)
        if mod.current():
            installed = Finding("ok", f"Postil's mod is in {mod.folder}.")
        elif mod.usable():
            installed = Finding("info", "The mod is from another release of Postil.", _SETUP)
        else:
            message = "Notes cannot reach an open Claude Code without Postil's mod."
            installed = Finding("problem", message, _SETUP)
        return [await _examine(program, env), installed, *_switched_off(root)]


def _install(root: Path, mod: Mod) -> list[Finding]:
    if mod.current():
        return [Finding("ok", f"Postil's mod is already in {mod.folder}."), *_switched_off(root)]
    mod.install()
    findings = [Finding("ok", f"Installed Postil's mod in {mod.folder}."), *_switched_off(root)]
    if any(holder.is_terminal for holder in Registry(root).holders()):
        fix = "Type /reload-plugins in each open Claude Code, or restart it."
        findings.append(Finding("info", "Claude Code is running without it.", fix))
    return findings


def _uninstall(root: Path, mod: Mod) -> list[Finding]:
    if not mod.folder.exists():
        return [Finding("ok", "Postil's mod is not installed.")]
    mod.remove()
    return [Finding("ok", f"Removed {mod.folder}.")]


def _switched_off(root: Path) -> list[Finding]:
    settings = root / "settings.json"
    try:
        off = json.loads(settings.read_bytes())["disableAllHooks"] is True
    except (OSError, ValueError, LookupError, TypeError):
        return []
    message = "`disableAllHooks` keeps Claude Code from loading Postil's mod."
    return [Finding("problem", message, f"Remove it from {settings}.")] if off else []


async def _examine(program: str | None, env: Environment) -> Finding:
    if program is None:
        message = "There is no `claude` on PATH, so closed sessions cannot be resumed."
        return Finding("info", message, "Add Claude Code's folder to PATH.")
    try:
        with anyio.fail_after(VERSION_TIMEOUT):
            done = await anyio.run_process(
                [program, "--version"], env=env, stdin=subprocess.DEVNULL, check=False
            )
        version = re.match(rb"(\d+)\.(\d+)\.(\d+)", done.stdout)
    except OSError:
        version = None
    if version is None:
        return Finding("problem", f"{program} does not say its version.", "Reinstall Claude Code.")
    found = f"Claude Code {version[0].decode()} is at {program}"
    if tuple(map(int, version.groups())) < FIRST_WITH_MODS:
        return Finding("problem", f"{found}, too old to load Postil's mod.", "Run `claude update`.")
    return Finding("ok", f"{found}.")
