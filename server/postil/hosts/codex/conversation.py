"""What a thread's records mean: messages, turns, and what the model can still see.

Codex logs each message twice. Its `response_item` copy is mixed up with injected text that looks
the same, so messages come from the events alone, which only real prompts and replies have.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple

from attrs import Factory, define, evolve

from postil.core import prompt
from postil.core.transcript import Message, Outcome, Turn, Update
from postil.hosts.codex import records
from postil.hosts.jsonl import decode

Role = Literal["user", "assistant", "tool", "notice"]


class Entry(NamedTuple):
    """A message that no revert has removed."""

    id: str
    position: int
    turn: int
    # Set on prompts only.
    digest: int | None


class Compaction(NamedTuple):
    position: int
    hidden: list[str]


@define
class OpenTurn:
    id: str | None
    # Seconds since the epoch.
    started: float
    # It may have taken its input from the queue, and has not recorded that input yet.
    claiming: bool


@define
class Conversation:
    paginated: bool = True
    # The ordinal of the record being read. In the older format, a count of records.
    position: int = -1
    seq: int = 0
    turn: int = 0
    open_turn: OpenTurn | None = None
    # The newest turn that ended while it was still `claiming`.
    barren_turn: int = 0
    # The last turn was interrupted, which makes Codex hold back its queue.
    paused: bool = False
    titled: bool = False
    # The newest record of the thread's settings, and whether Codex restores them on a resume.
    settings: bytes = b""
    restores_settings: bool = False
    provider: str | None = None
    turn_ids: dict[int, str] = Factory(dict)
    entries: list[Entry] = Factory(list)
    compactions: list[Compaction] = Factory(list)
    # Some model providers use one id for every reply, so a repeat is known by its text as well.
    ids: set[str] = Factory(set)
    said_in_turn: set[tuple[str, int]] = Factory(set)
    # Older models do not say whether a reply is their last word; a tool call after it does.
    unsettled_reply: Message | None = None

    def read(self, kind: object, line: bytes, update: Update) -> None:
        """Raises ValueError, having changed nothing, if a record of a known kind is damaged."""
        if type(kind) is str and (handler := _HANDLERS.get(kind)):
            handler(self, line, update)

    def revert(self, position: int, update: Update) -> None:
        """Take everything from `position` on out of the history."""
        self._end_turn("interrupted", update)
        self.paused = False
        while self.compactions and self.compactions[-1].position >= position:
            update.context.update(dict.fromkeys(self.compactions.pop().hidden, True))
        while self.entries and self.entries[-1].position >= position:
            update.context[self.entries.pop().id] = False

    def retains(self, message_id: str) -> bool:
        """Whether the message is still part of the history, if only through a summary."""
        return any(entry.id == message_id for entry in reversed(self.entries))

    def _turn_started(self, line: bytes, update: Update) -> None:
        record = decode(line, records.TURN_EDGE)
        attribution = record.payload.turn_attribution
        trigger = attribution.turn_trigger if attribution else None
        started = 0.0
        with suppress(ValueError, OverflowError, OSError):
            started = datetime.fromisoformat(record.timestamp).timestamp()
        self._begin_turn(update)
        self.open_turn = OpenTurn(record.payload.turn_id, started, trigger in (None, "queue"))
        if record.payload.turn_id:
            self.turn_ids[self.turn] = record.payload.turn_id

    def _turn_completed(self, line: bytes, update: Update) -> None:
        edge = decode(line, records.TURN_EDGE).payload
        if self._is_about_this_turn(edge):
            self._end_turn("error" if edge.error else "completed", update)

    def _turn_aborted(self, line: bytes, update: Update) -> None:
        if self.turn and self._is_about_this_turn(decode(line, records.TURN_EDGE).payload):
            self._end_turn("aborted", update)
            update.turns.append(Turn(self.turn, "aborted"))
            self.paused = True

    def _is_about_this_turn(self, edge: records.TurnEdge) -> bool:
        return not edge.turn_id or self.turn_ids.get(self.turn, edge.turn_id) == edge.turn_id

    def _begin_turn(self, update: Update) -> None:
        self._end_turn("interrupted", update)
        self.turn += 1
        self.said_in_turn.clear()
        self.paused = False
        update.turns.append(Turn(self.turn))

    def _end_turn(self, outcome: Outcome, update: Update) -> None:
        if self.open_turn:
            update.turns.append(Turn(self.turn, outcome))
            if self.open_turn.claiming:
                self.barren_turn = self.turn
        self.open_turn = self.unsettled_reply = None

    def _prompt_item(self, line: bytes, update: Update) -> None:
        if self.paginated:
            item = decode(line, records.COMPLETED).payload.item
            others = sum(part.type != "text" for part in item.content)
            text = records.text_of(item.content)
            if not self._repeated(item.id, text):
                self._prompt(item.id, text, others, item.client_id, update)

    def _reply_item(self, line: bytes, update: Update) -> None:
        if self.paginated:
            self._plan_item(line, update)

    def _plan_item(self, line: bytes, update: Update) -> None:
        item = decode(line, records.COMPLETED).payload.item
        text = item.text or records.text_of(item.content, "")
        if not self._repeated(item.id, text):
            self._reply(item.id, text, item.phase, update)

    def _prompt_event(self, line: bytes, update: Update) -> None:
        if not self.paginated:
            record = decode(line, records.SAID)
            said = record.payload
            if said.kind in (None, "plain"):
                others = len(said.images or ()) + len(said.local_images or ())
                self._prompt(_made_up_id(record), said.message, others, said.client_id, update)

    def _reply_event(self, line: bytes, update: Update) -> None:
        if not self.paginated:
            record = decode(line, records.SAID)
            self._reply(_made_up_id(record), record.payload.message, record.payload.phase, update)

    def _prompt(
        self, given_id: str, text: str, others: int, client_id: str | None, update: Update
    ) -> None:
        if self.open_turn:
            self.open_turn.claiming = False
        else:
            self._begin_turn(update)
        self.unsettled_reply = None
        submission_id = prompt.submission_id(text)
        self._add(
            given_id,
            "user",
            text,
            update,
            other_parts=others,
            submission_id=submission_id,
            operation_id=records.operation_id_in(client_id),
        )
        if not self.titled and not submission_id and (title := records.title_of(text)):
            self.titled, update.title = True, title

    def _reply(self, given_id: str, text: str, phase: str | None, update: Update) -> None:
        if not text.strip():
            return
        reply = self._add(given_id, "assistant", text, update, calls_tools=phase == "commentary")
        self.unsettled_reply = None if phase else reply
        if self.turn not in self.turn_ids and not self.open_turn:
            # Early versions did not log where a turn ends.
            update.turns.append(Turn(self.turn, "completed"))

    def _call(self, line: bytes, update: Update) -> None:
        summary = decode(line, records.CALL).payload.summary()
        if self.unsettled_reply:
            update.messages.append(evolve(self.unsettled_reply, calls_tools=True))
            self.unsettled_reply = None
        self._add(f"tool-{self.seq + 1}", "tool", summary, update)

    def _compacted(self, line: bytes, update: Update) -> None:
        kept = {
            zlib.crc32(records.text_of(item.content).encode())
            for item in decode(line, records.COMPACTED).payload.replacement_history or ()
            if item.role == "user" and isinstance(item.content, list)
        }
        gone = {message_id for earlier in self.compactions for message_id in earlier.hidden}
        hidden = [e.id for e in self.entries if e.digest not in kept and e.id not in gone]
        self.compactions.append(Compaction(self.position, hidden))
        update.context.update(dict.fromkeys(hidden, False))
        self.unsettled_reply = None
        self._add(f"notice-{self.seq + 1}", "notice", "Codex compacted the conversation.", update)

    def _rolled_back(self, line: bytes, update: Update) -> None:
        count = decode(line, records.ROLLED_BACK).payload.num_turns
        prompted = sorted({entry.turn for entry in self.entries if entry.digest is not None})
        if count > 0 and prompted:
            first = prompted[-min(count, len(prompted))]
            self.revert(next(e.position for e in self.entries if e.turn == first), update)

    def _turn_context(self, line: bytes, _: Update) -> None:
        self.settings = line

    def _settings_applied(self, line: bytes, _: Update) -> None:
        applied = decode(line, records.APPLIED).payload.thread_settings
        self.provider = applied.model_provider_id or self.provider
        self.settings, self.restores_settings = line, True

    def _repeated(self, given_id: str, text: str) -> bool:
        said = (given_id, zlib.crc32(text.encode()))
        repeated = said in self.said_in_turn
        self.said_in_turn.add(said)
        return repeated

    def _add(self, given_id: str, role: Role, text: str, update: Update, **fields: Any) -> Message:
        if not self.turn:
            self._begin_turn(update)
        self.seq += 1
        message_id = given_id
        while not message_id or message_id in self.ids:
            message_id += f"~{self.seq}"
        self.ids.add(message_id)
        digest = zlib.crc32(text.encode()) if role == "user" else None
        self.entries.append(Entry(message_id, self.position, self.turn, digest))
        message = Message(message_id, role, text, self.seq, self.turn, **fields)
        update.messages.append(message)
        return message


def _made_up_id(record: records.Record[records.Said]) -> str:
    return f"said-{zlib.crc32((record.timestamp + record.payload.message).encode()):08x}"


_HANDLERS: dict[str, Callable[[Conversation, bytes, Update], None]] = {
    **dict.fromkeys(records.TURN_STARTS, Conversation._turn_started),
    **dict.fromkeys(records.CALLS, Conversation._call),
    "task_complete": Conversation._turn_completed,
    "turn_complete": Conversation._turn_completed,
    "turn_aborted": Conversation._turn_aborted,
    "UserMessage": Conversation._prompt_item,
    "AgentMessage": Conversation._reply_item,
    "Plan": Conversation._plan_item,
    "user_message": Conversation._prompt_event,
    "agent_message": Conversation._reply_event,
    "compacted": Conversation._compacted,
    "thread_rolled_back": Conversation._rolled_back,
    "turn_context": Conversation._turn_context,
    "thread_settings_applied": Conversation._settings_applied,
}
