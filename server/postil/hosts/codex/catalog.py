"""Lists the threads of one Codex home. What was read from a file once is remembered."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from attrs import evolve
from msgspec import Struct
from msgspec.json import Decoder

from postil.core.presence import Activity
from postil.core.transcript import Update
from postil.hosts import jsonl
from postil.hosts.codex import locks, records
from postil.hosts.codex.conversation import Conversation
from postil.hosts.codex.rollouts import Rollout, Rollouts
from postil.hosts.port import SessionInfo

UNTITLED = "Untitled"
_TAIL_BYTES = 256 * 1024


class _Naming(Struct):
    id: str
    thread_name: str


_NAMING = Decoder(_Naming)


class Catalog:
    def __init__(self, home: Path) -> None:
        self.rollouts = Rollouts(home)
        self._home = home
        self._headers: dict[str, SessionInfo] = {}
        # By thread: its first prompt, and the file's time if there was none yet.
        self._titles: dict[str, tuple[str, int | None]] = {}
        self._names: tuple[object, dict[str, str]] = (None, {})
        self._in_turn: dict[str, tuple[int, bool]] = {}

    def newest(
        self, location: str, wanted: Callable[[SessionInfo], bool], limit: int
    ) -> list[SessionInfo]:
        threads = self.rollouts.threads()
        dated = []
        for thread, files in threads.items():
            try:
                dated.append((os.stat(files[-1].path).st_mtime_ns, thread))
            except OSError:
                continue
        dated.sort(reverse=True)
        chosen: list[tuple[SessionInfo, Rollout, int]] = []
        for modified, thread in dated:
            if len(chosen) >= limit:
                break
            info = self._headers.get(thread) or self._read_header(threads[thread])
            if info and wanted(info):
                chosen.append((info, threads[thread][-1], modified))
        return list(self._completed(chosen, location))

    def find(self, location: str, thread: str) -> SessionInfo | None:
        files = self.rollouts.threads().get(thread)
        if not files:
            return None
        try:
            modified = os.stat(files[-1].path).st_mtime_ns
        except OSError:
            return None
        # A thread whose header is damaged has no directory to be listed under, but can be read.
        info = self._read_header(files) or SessionInfo(thread, "", "", 0, "")
        return next(self._completed([(info, files[-1], modified)], location))

    def names(self) -> dict[str, str]:
        """What threads were named in Codex, by the user or by a model."""
        path = self._home / "session_index.jsonl"
        try:
            status = path.stat()
            version = (status.st_mtime_ns, status.st_size)
            if version != self._names[0]:
                names = {}
                with path.open("rb") as file:
                    for line in file:
                        with suppress(ValueError):
                            naming = jsonl.decode(line, _NAMING)
                            names[naming.id] = records.one_line(naming.thread_name)
                self._names = (version, names)
        except OSError:
            return {}
        return self._names[1]

    def _read_header(self, files: list[Rollout]) -> SessionInfo | None:
        for rollout in files:
            with suppress(OSError, EOFError):
                if header := rollout.header():
                    info = SessionInfo(
                        rollout.thread, "", header.cwd, 0, "", subagent=header.subagent
                    )
                    self._headers[rollout.thread] = info
                    return info
        return None

    def _completed(
        self, chosen: list[tuple[SessionInfo, Rollout, int]], location: str
    ) -> Iterator[SessionInfo]:
        names = self.names()
        for info, rollout, modified in chosen:
            yield evolve(
                info,
                title=names.get(info.id) or self._title(info.id, modified),
                updated_at=modified // 1_000_000,
                location=location,
                activity=self._activity(rollout, modified),
                archived=rollout.archived,
            )

    def _title(self, thread: str, modified: int) -> str:
        known = self._titles.get(thread)
        if known is None or known[1] not in (None, modified):
            title = None
            with suppress(OSError):
                title = self._first_prompt(thread)
            known = self._titles[thread] = (title, None) if title else (UNTITLED, modified)
        return known[0]

    def _first_prompt(self, thread: str) -> str | None:
        conversation, update = Conversation(), Update()
        for stretch in self.rollouts.history(thread):
            with open(stretch.rollout.path, "rb") as file:
                for line in jsonl.lines(file, jsonl.Cursor(), stretch.end or jsonl.STEP_BYTES):
                    with suppress(ValueError):
                        outline = jsonl.decode(line or b"", records.OUTLINE)
                        conversation.paginated = outline.ordinal is not None
                        conversation.read(outline.kind(), line or b"", update)
                    if update.title:
                        return update.title
        return None

    def _activity(self, rollout: Rollout, modified: int) -> Activity:
        if locks.held_since(self._home, rollout.thread) is None:
            return "closed"
        known = self._in_turn.get(rollout.thread)
        if known is None or known[0] != modified:
            known = self._in_turn[rollout.thread] = (modified, _ends_inside_a_turn(rollout))
        return "running" if known[1] else "idle"


def _ends_inside_a_turn(rollout: Rollout) -> bool:
    try:
        with open(rollout.path, "rb") as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            tail = file.read(_TAIL_BYTES)
    except OSError:
        return False
    for line in reversed(tail.split(b"\n")):
        with suppress(ValueError):
            kind = jsonl.decode(line, records.OUTLINE).kind()
            if kind in records.TURN_STARTS + records.TURN_ENDS:
                return kind in records.TURN_STARTS
    # Between turns Codex writes little, so a long stretch without either end is inside one.
    return start > 0
