"""The sessions in a DSH home, from the two ends of each log and never the whole of it."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from operator import attrgetter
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
    folder: str
    log: str
    # The log's time in nanoseconds and its size: as last seen, and as when it was last skimmed.
    stamp: tuple[int, int] = (0, 0)
    skimmed: tuple[int, int] | None = None
    # From the header, which never changes.
    info: SessionInfo | None = None
    title: str = ""
    activity: Activity = "idle"


_BY_TIME = attrgetter("stamp")


class Listing:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}

    def newest(
        self, home: DshHome, wanted: Callable[[SessionInfo], bool], limit: int
    ) -> list[SessionInfo]:
        found = sorted(filter(None, map(self._entry, session_folders(home))), key=_BY_TIME)
        fitting = (entry for entry in reversed(found) if (info := _header(entry)) and wanted(info))
        return _describe(home, list(islice(fitting, limit)))

    def find(self, home: DshHome, session_id: str) -> SessionInfo | None:
        name = folder_name(session_id)
        folders = [os.path.join(project, name) for project in _subfolders(home.sessions) if name]
        entry = max(filter(None, map(self._entry, folders)), key=_BY_TIME, default=None)
        if entry is None:
            return None
        if _header(entry):
            return _describe(home, [entry])[0]
        # Opening it will say what is wrong with it.
        return SessionInfo(session_id, "", "", entry.stamp[0] // 1_000_000, entry.folder)

    def retitle(self, folder: str, title: str) -> None:
        """An open session has read its whole log, so it knows better."""
        if entry := self._entries.get(folder):
            entry.title = title

    def _entry(self, folder: str) -> _Entry | None:
        entry = self._entries.get(folder)
        # DSH converts an old log into a new file beside it.
        if entry is None or not entry.log.endswith(_CURRENT):
            name = log_in(folder)
            if name is None:
                return None
            entry = self._entries[folder] = _Entry(folder, os.path.join(folder, name))
        try:
            status = os.stat(entry.log)
        except OSError:
            self._entries.pop(folder, None)
            return None
        entry.stamp = status.st_mtime_ns, status.st_size
        return entry


def _header(entry: _Entry) -> SessionInfo | None:
    if entry.info is None:
        with suppress(OSError, Refusal), open(entry.log, "rb") as file:
            header = read_header(next(_lines(file, 0, budget=1), None), entry.log)
            if folder_name(header.id) == os.path.basename(entry.folder):
                child = header.origin == "subagent"
                entry.info = SessionInfo(header.id, "", header.cwd, 0, entry.folder, subagent=child)
    return entry.info


def _describe(home: DshHome, entries: list[_Entry]) -> list[SessionInfo]:
    held = locks.holders(entry.folder for entry in entries)
    archived = home.archived()
    described = []
    for entry in entries:
        assert entry.info
        modified, size = stamp = entry.stamp
        if entry.skimmed != stamp:
            with suppress(OSError):
                _skim(entry, size)
                entry.skimmed = stamp
        info = evolve(
            entry.info,
            title=entry.title,
            updated_at=modified // 1_000_000,
            activity=entry.activity if entry.folder in held else "closed",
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
