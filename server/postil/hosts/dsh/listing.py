"""The sessions in a DSH home, from the two ends of each log and never the whole of it."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from attrs import define, evolve

from postil.core.presence import Activity
from postil.core.refusal import Refusal
from postil.core.transcript import Turn, Update
from postil.hosts.dsh import locks
from postil.hosts.dsh.fold import Fold, Folded
from postil.hosts.dsh.frames import Line, Lines, Position, next_frame
from postil.hosts.dsh.home import FORMAT_VERSION, DshHome, folder_name, is_compressed, log_in
from postil.hosts.dsh.records import read_header
from postil.hosts.port import SessionInfo

# A session is titled in its first turn, and a later title is likely to be near the end.
_HEAD_BYTES = 512 * 1024
_TAIL_BYTES = 64 * 1024
_CURRENT = (f".v{FORMAT_VERSION}.jsonl.zstd", f".v{FORMAT_VERSION}.jsonl")
_TELLING = (b'{"type":"session/title"', b'{"type":"turn/', b'{"type":"approval/')


@define
class _Entry:
    log: str
    # From the header, which never changes.
    info: SessionInfo | None = None
    # The log's time and size when `title` and `activity` were read.
    stamp: tuple[int, int] | None = None
    title: str = ""
    activity: Activity = "idle"


class Listing:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}

    def newest(
        self, home: DshHome, wanted: Callable[[SessionInfo], bool], limit: int
    ) -> list[SessionInfo]:
        found = [dated for folder in session_folders(home) if (dated := self._date(folder))]
        found.sort(reverse=True)
        chosen: list[tuple[int, int, str]] = []
        for dated in found:
            if len(chosen) >= limit:
                break
            info = self._header(dated[2])
            if info and wanted(info):
                chosen.append(dated)
        return self._describe(home, chosen)

    def find(self, home: DshHome, session_id: str) -> SessionInfo | None:
        name = folder_name(session_id)
        folders = (os.path.join(project, name) for project in _subfolders(home.sessions))
        dated = max(filter(None, map(self._date, folders)), default=None) if name else None
        if dated is None:
            return None
        modified, _, folder = dated
        if self._header(folder):
            return self._describe(home, [dated])[0]
        # Opening it will say what is wrong with it.
        return SessionInfo(session_id, "", "", modified // 1_000_000, folder)

    def retitle(self, folder: str, title: str) -> None:
        """An open session has read its whole log, so it knows better."""
        if entry := self._entries.get(folder):
            entry.title = title

    def _date(self, folder: str) -> tuple[int, int, str] | None:
        entry = self._entries.get(folder)
        # DSH converts an old log into a new file beside it.
        if entry is None or not entry.log.endswith(_CURRENT):
            name = log_in(folder)
            if name is None:
                return None
            entry = self._entries[folder] = _Entry(os.path.join(folder, name))
        try:
            status = os.stat(entry.log)
        except OSError:
            self._entries.pop(folder, None)
            return None
        return status.st_mtime_ns, status.st_size, folder

    def _header(self, folder: str) -> SessionInfo | None:
        entry = self._entries[folder]
        if entry.info is None:
            with suppress(OSError, Refusal), open(entry.log, "rb") as file:
                header = read_header(next(_lines(file, 0, budget=1), None), entry.log)
                if folder_name(header.id) == os.path.basename(folder):
                    subagent = header.origin == "subagent"
                    entry.info = SessionInfo(
                        header.id, "", header.cwd, 0, folder, subagent=subagent
                    )
        return entry.info

    def _describe(self, home: DshHome, chosen: list[tuple[int, int, str]]) -> list[SessionInfo]:
        held = locks.holders(folder for _, _, folder in chosen)
        archived = home.archived()
        described = []
        for modified, size, folder in chosen:
            entry = self._entries[folder]
            assert entry.info
            if entry.stamp != (modified, size):
                with suppress(OSError):
                    _skim(entry, size)
                    entry.stamp = modified, size
            info = evolve(
                entry.info,
                title=entry.title,
                updated_at=modified // 1_000_000,
                activity=entry.activity if folder in held else "closed",
                archived=entry.info.id in archived,
            )
            described.append(info)
        return described


def session_folders(home: DshHome) -> list[str]:
    return [folder for project in _subfolders(home.sessions) for folder in _subfolders(project)]


def _subfolders(folder: str | Path) -> list[str]:
    try:
        prefix = os.path.join(folder, "")
        return [prefix + name for name in os.listdir(folder)]
    except OSError:
        return []


def _skim(entry: _Entry, size: int) -> None:
    with open(entry.log, "rb") as file:
        start = max(0, size - _TAIL_BYTES)
        # A tail with no turn's start or end in it is the middle of a long turn.
        tail = _fold(
            _lines(file, start, 64 * _TAIL_BYTES), Folded(turn=Turn(1)) if start else Folded()
        )
        title = tail.update.title or entry.title
        if start and not title:
            title = _fold(_lines(file, 0, _HEAD_BYTES), Folded()).update.title or ""
    entry.title, entry.activity = title, tail.state.activity


def _fold(lines: Iterator[Line], state: Folded) -> Fold:
    fold = Fold(state, Update())
    for line in lines:
        if isinstance(line, bytes) and line.startswith(_TELLING):
            fold.apply(line)
    return fold


def _lines(file: BinaryIO, start: int, budget: int) -> Iterator[Line]:
    """About `budget` bytes of lines from `start`. The first may be only the end of one."""
    size = os.fstat(file.fileno()).st_size
    if is_compressed(file.name):
        frame = next_frame(file, start, size) if start else 0
        if frame is not None:
            yield from Lines(Position(frame), compressed=True).step(file, size, budget)
    else:
        file.seek(start)
        yield from file.read(max(budget, _TAIL_BYTES)).split(b"\n")
