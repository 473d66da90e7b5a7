"""An agent's transcript, in terms that name no agent."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from attrs import Factory, define, evolve, frozen

Outcome = Literal["completed", "aborted", "error", "interrupted"]


@frozen(weakref_slot=False)
class Message:
    """One thing that a reader of the conversation sees. Text holds no lone surrogate.

    - `user`: a prompt that a human gave to the model. Injected text is not a message at all.
    - `assistant`: a reply with text. If it is reported again, its text has only grown.
    - `tool`: one line about a tool call.
    - `notice`: one line about something else that happened, such as a compaction.
    """

    id: str
    role: Literal["user", "assistant", "tool", "notice"]
    text: str
    seq: int
    turn: int
    in_context: bool = True
    # Images and files in a prompt.
    other_parts: int = 0
    # A reply that also called tools.
    calls_tools: bool = False
    # The batch that this prompt carries, and its payload where the agent stores one.
    submission_id: str | None = None
    payload: dict[str, Any] | None = None
    # The batch was given to the user to deliver; nobody saw it arrive.
    handed_off: bool = False
    # The history rewrite that wrote this message.
    operation_id: str | None = None
    # On a reply that the user edited: the id of the reply that it replaced, whose turn it keeps.
    edits: str | None = None


@frozen
class Turn:
    """Turns count from 1 and only upwards. No `outcome` means that its end was not recorded."""

    number: int
    outcome: Outcome | None = None
    # The host's address for the files changed in this turn, if it recorded any.
    diff_seq: int | None = None


@define
class Update:
    """What a stretch of the agent's records says. Its parts apply in the order written here."""

    # The records were replaced: forget everything read so far.
    reset: bool = False
    # New messages, or known ones again.
    messages: list[Message] = Factory(list)
    # Whether the model still sees these messages.
    context: dict[str, bool] = Factory(dict)
    turns: list[Turn] = Factory(list)
    title: str | None = None
    # One sentence for each damaged record.
    damage: list[str] = Factory(list)


DAMAGE_KEPT = 20


class Transcript:
    """The updates so far, folded, with the indexes that keep look-ups independent of length."""

    def __init__(self) -> None:
        self.version = 0
        self.generation = 0
        self._clear()

    def _clear(self) -> None:
        self.messages: list[Message] = []
        self.turns: dict[int, Turn] = {}
        self.title: str | None = None
        self.damage: list[str] = []
        self.damage_count = 0
        # Positions in `messages`, in the order that their text arrived: a cursor for observers.
        self.arrivals: list[int] = []
        # Ids of messages that entered or left the context after they arrived: another cursor.
        self.context_changes: list[str] = []
        self._positions: dict[str, int] = {}
        self._by_turn: dict[int, list[int]] = {}
        self._by_submission: dict[str, list[int]] = {}
        self._by_operation: dict[str, int] = {}

    def apply(self, update: Update) -> None:
        if update == Update():
            return
        self.version += 1
        if update.reset:
            self.generation += 1
            self._clear()
        for message in update.messages:
            self._put(message)
        for message_id, in_context in update.context.items():
            known = self.get(message_id)
            if known and known.in_context != in_context:
                self.messages[self._positions[message_id]] = evolve(known, in_context=in_context)
                self.context_changes.append(message_id)
        self.turns.update((turn.number, turn) for turn in update.turns)
        self.title = update.title or self.title
        self.damage += update.damage[: DAMAGE_KEPT - len(self.damage)]
        self.damage_count += len(update.damage)

    def _put(self, message: Message) -> None:
        position = self._positions.setdefault(message.id, len(self.messages))
        self.arrivals.append(position)
        if position < len(self.messages):
            self.messages[position] = message
            return
        self.messages.append(message)
        self._by_turn.setdefault(message.turn, []).append(position)
        if message.submission_id:
            self._by_submission.setdefault(message.submission_id, []).append(position)
        if message.operation_id:
            self._by_operation[message.operation_id] = position

    def get(self, message_id: str) -> Message | None:
        position = self._positions.get(message_id)
        return None if position is None else self.messages[position]

    def position(self, message_id: str) -> int:
        return self._positions[message_id]

    def in_turn(self, turn: int) -> list[Message]:
        return self._at(self._by_turn.get(turn, ()))

    def carrying(self, submission_id: str) -> list[Message]:
        """The prompt that delivered a batch, then any that a rewrite repeated it in."""
        return self._at(self._by_submission.get(submission_id, ()))

    def written_by(self, operation_id: str) -> Message | None:
        position = self._by_operation.get(operation_id)
        return None if position is None else self.messages[position]

    def turn_numbers(self) -> list[int]:
        """The turns that have messages, oldest first."""
        return list(self._by_turn)

    def turns_backwards(self) -> Iterator[int]:
        return reversed(self._by_turn)

    def _at(self, positions: Iterable[int]) -> list[Message]:
        return [self.messages[position] for position in positions]
