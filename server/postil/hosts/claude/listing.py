"""Finding sessions. A folder's name is a lossy form of its directory, so the records are asked."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from postil.hosts import jsonl
from postil.hosts.claude import records
from postil.hosts.claude.holders import Registry
from postil.hosts.claude.records import Record
from postil.hosts.port import Environment, SessionInfo

# Claude Code repeats a session's title and place near the end of its file.
TAIL_BYTES = 64 * 1024

# Subagents have other names, or live in folders further down.
_SESSION_ID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_TAIL_RECORD = re.compile(rb'"(?:aiTitle|customTitle|relocatedCwd)"')

# When it changed, in nanoseconds; its size; its path.
_File = tuple[int, int, str]


def root_of(env: Environment) -> Path | None:
    """Claude Code's configuration folder."""
    if configured := env.get("CLAUDE_CONFIG_DIR"):
        return Path(configured).absolute()
    home = env.get("USERPROFILE" if os.name == "nt" else "HOME")
    return Path(home, ".claude") if home else None


class Catalogue:
    """Remembers what each file said until the file changes."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[_File, SessionInfo | None]] = {}

    def newest(
        self, root: Path, wanted: Callable[[SessionInfo], bool], limit: int
    ) -> list[SessionInfo]:
        found: dict[str, SessionInfo] = {}
        for file in sorted(_files(root), reverse=True):
            if len(found) >= limit:
                break
            if (info := self._describe(file)) and wanted(info):
                found.setdefault(info.id, info)
        return _with_activity(root, found.values())

    def find(self, root: Path, session_id: str) -> SessionInfo | None:
        if not _SESSION_ID.fullmatch(session_id):
            return None
        files = []
        for path in root.glob(f"projects/*/{session_id}.jsonl"):
            with suppress(OSError):
                stat = path.stat()
                files.append((stat.st_mtime_ns, stat.st_size, str(path)))
        info = self._describe(max(files)) if files else None
        return _with_activity(root, [info])[0] if info else None

    def _describe(self, file: _File) -> SessionInfo | None:
        known = self._known.get(file[2])
        if known is None or known[0] != file:
            try:
                known = self._known[file[2]] = file, _read(file)
            except OSError:
                return None
        return known[1]


def _files(root: Path) -> list[_File]:
    files = []
    for project in _entries(root / "projects"):
        for entry in _entries(project.path):
            if entry.name.endswith(".jsonl"):
                try:
                    stat = entry.stat()
                except OSError:
                    continue
                files.append((stat.st_mtime_ns, stat.st_size, entry.path))
    return files


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _read(described: _File) -> SessionInfo | None:
    changed, size, location = described
    path = Path(location)
    if not _SESSION_ID.fullmatch(path.stem):
        return None
    cwd = prompt = generated = chosen = None
    subagent = False
    with path.open("rb") as file:
        for record in _parsed(jsonl.lines(file, jsonl.Cursor(), size)):
            generated = record.ai_title or generated
            if cwd is None and record.cwd:
                cwd, subagent = record.cwd, record.is_sidechain
            if cwd and (prompt := records.prompt_of(record)):
                break
        file.seek(max(0, size - TAIL_BYTES))
        tail = file.read(TAIL_BYTES).split(b"\n")
        for record in _parsed(line for line in tail if _TAIL_RECORD.search(line)):
            cwd = record.relocated_cwd or cwd
            generated = record.ai_title or generated
            chosen = record.custom_title or chosen
    if cwd is None:
        return None
    title = records.one_line(chosen or generated or (prompt.text if prompt else ""))
    return SessionInfo(path.stem, title, cwd, changed // 1_000_000, location, subagent=subagent)


def _parsed(lines: Iterable[bytes | None]) -> Iterator[Record]:
    for line in filter(None, lines):
        with suppress(ValueError):
            yield records.parse(line)


def _with_activity(root: Path, sessions: Iterable[SessionInfo]) -> list[SessionInfo]:
    activity = {holder.session_id: holder.activity for holder in Registry(root).holders()}
    return [
        evolve(info, activity=activity[info.id]) if info.id in activity else info
        for info in sessions
    ]
