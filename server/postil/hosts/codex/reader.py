"""Follows one thread through its rollouts.

Every file that the thread ever had is read, oldest first, so what a revert removed keeps its
place, its id and its turn whether or not Postil was there to see it.
"""

import os
from pathlib import Path

from attrs import Factory, define

from postil.core.refusal import Reason, Refusal
from postil.core.transcript import Update
from postil.hosts import jsonl
from postil.hosts.codex import records
from postil.hosts.codex.conversation import Conversation
from postil.hosts.codex.rollouts import Rollout, Rollouts, Stretch

_BUFFER_BYTES = 128 * 1024


@define
class Place:
    rollout: str
    cursor: jsonl.Cursor = Factory(jsonl.Cursor)
    line: int = 0
    # How long the stretch was when the reader moved on to the next.
    final_size: int | None = None


@define
class State:
    places: list[Place] = Factory(list)
    conversation: Conversation = Factory(Conversation)


class ThreadReader:
    def __init__(self, rollouts: Rollouts, thread: str) -> None:
        self.state = State()
        # The file that Codex writes to, once a step has found it.
        self.current: Rollout | None = None
        self._rollouts = rollouts
        self._thread = thread

    def step(self) -> tuple[Update, float | None]:
        try:
            try:
                return self._step()
            except FileNotFoundError:
                # Archiving moves the files.
                return self._step()
        except OSError as error:
            message = f"Codex's transcript cannot be read: {error.strerror}: {error.filename}."
            raise Refusal(Reason.UNREADABLE, message) from error

    def _step(self) -> tuple[Update, float | None]:
        history = self._rollouts.history(self._thread)
        if not history:
            message = f"Codex's transcript of this session is gone from {self._rollouts.home}."
            raise Refusal(Reason.UNREADABLE, message)
        self.current = history[-1].rollout
        sizes = [_size(stretch) for stretch in history]
        update = Update(reset=not self._continues(history, sizes))
        places = [] if update.reset else self.state.places
        index = sum(place.final_size is not None for place in places)
        stretch = history[index]
        with open(stretch.rollout.path, "rb", buffering=_BUFFER_BYTES) as file:
            if update.reset:
                self.state = State(places)
            if index == len(places):
                places.append(Place(stretch.rollout.id))
                self._enter(stretch, history[:index], update)
            place = places[index]
            before = place.cursor.offset
            for line in jsonl.lines(file, place.cursor, sizes[index]):
                place.line += 1
                fault = self._read(line, stretch, update)
                if place.line == 1 and stretch.header is None:
                    fault = "is not a readable header"
                if fault:
                    update.damage.append(f"Line {place.line} of {_name(stretch)} {fault}.")
        if place.cursor.offset == before or place.cursor.offset >= sizes[index]:
            if index == len(history) - 1:
                return update, None
            place.final_size = sizes[index]
            if place.cursor.offset < max(sizes[index], stretch.end or 0):
                update.damage.append(f"{_name(stretch)} is cut short.")
        return update, min(1, (sum(sizes[:index]) + place.cursor.offset) / max(1, sum(sizes)))

    def _continues(self, history: list[Stretch], sizes: list[int]) -> bool:
        """Whether what was read so far is still how the history begins."""
        places = self.state.places
        if len(places) + bool(places and places[-1].final_size is not None) > len(history):
            return False
        for place, stretch, size in zip(places, history, sizes, strict=False):
            if place.rollout != stretch.rollout.id or place.final_size not in (None, size):
                return False
            with open(stretch.rollout.path, "rb") as file:
                if not place.cursor.holds(file):
                    return False
        return True

    def _enter(self, stretch: Stretch, earlier: list[Stretch], update: Update) -> None:
        conversation, base = self.state.conversation, stretch.base
        if base and all(base.thread_id != known.rollout.id for known in earlier):
            update.damage.append(f"{_name(stretch)} continues a file that is missing.")
        if stretch.header:
            conversation.paginated = stretch.header.history_mode != "legacy"
            conversation.provider = stretch.header.model_provider or conversation.provider
            start = base.end_ordinal_exclusive if base else 0
            conversation.revert(start, update)
            conversation.position = start - 1

    def _read(self, line: bytes | None, stretch: Stretch, update: Update) -> str | None:
        """Returns what is wrong with the line."""
        if line is None:
            return f"is longer than {jsonl.MAX_LINE_BYTES >> 20} MB and was skipped"
        conversation = self.state.conversation
        try:
            outline = jsonl.decode(line, records.OUTLINE)
            expected = conversation.position + 1
            conversation.position = expected if outline.ordinal is None else outline.ordinal
            if stretch.header is None:
                conversation.paginated = outline.ordinal is not None
            conversation.read(outline.kind(), line, update)
        except ValueError:
            return None if line.isspace() else "is damaged and was skipped"
        return "is out of sequence" if conversation.position < expected else None


def _size(stretch: Stretch) -> int:
    size = os.stat(stretch.rollout.path).st_size
    return size if stretch.end is None else max(0, min(size, stretch.end))


def _name(stretch: Stretch) -> str:
    return Path(stretch.rollout.path).name
