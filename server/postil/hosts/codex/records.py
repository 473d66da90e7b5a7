"""The records of a Codex rollout, as far as Postil reads them.

Every line is first decoded as an `Outline`, which skips the bulk of it. Only the few kinds that
matter are decoded again, so a record of any other kind can have any shape.
"""

import re
import shlex
from typing import Any, Generic, TypeVar

from msgspec import MsgspecError, Struct
from msgspec.json import Decoder

T = TypeVar("T")

SUMMARY_LENGTH = 120
_OPERATION_PREFIX = "postil-operation:"
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)", re.MULTILINE)


class _Typed(Struct, gc=False):
    type: Any = None


class _Payload(Struct, gc=False):
    type: Any = None
    item: _Typed | list[Any] | str | float | bool | None = None


class Outline(Struct, gc=False):
    type: Any = None
    # Counts along a thread's history, across files. The older format has none.
    ordinal: int | None = None
    payload: _Payload | list[Any] | str | float | bool | None = None

    def kind(self) -> object:
        """The innermost type name."""
        payload = self.payload
        if self.type not in ("event_msg", "response_item") or type(payload) is not _Payload:
            return self.type
        if self.type == "response_item":
            # Messages between agents share a type name with the older format's replies.
            return payload.type if payload.type in CALLS else None
        if payload.type == "item_completed" and type(payload.item) is _Typed:
            return payload.item.type
        return payload.type


class Record(Struct, Generic[T]):
    payload: T
    timestamp: str = ""


class Base(Struct, frozen=True):
    """The history that a fork or a revert starts from. `thread_id` really names a rollout."""

    thread_id: str
    end_ordinal_exclusive: int
    end_byte_offset: int


class Header(Struct, frozen=True):
    cwd: str
    source: Any = None
    history_mode: str = "legacy"
    history_base: Base | None = None
    model_provider: str | None = None

    @property
    def subagent(self) -> bool:
        return isinstance(self.source, dict) and bool({"subagent", "internal"} & set(self.source))


class Part(Struct):
    type: str
    text: str = ""


class Item(Struct):
    id: str = ""
    content: list[Part] = []
    # A proposed plan has this in place of `content`.
    text: str = ""
    client_id: str | None = None
    phase: str | None = None


class Completed(Struct):
    item: Item


class Said(Struct):
    """A prompt or a reply in the older format."""

    message: str
    kind: str | None = None
    images: list[Any] | None = None
    local_images: list[Any] | None = None
    client_id: str | None = None
    phase: str | None = None


class _Attribution(Struct):
    turn_trigger: str | None = None


class TurnEdge(Struct):
    turn_id: str | None = None
    turn_attribution: _Attribution | None = None
    error: Any = None


class _ThreadSettings(Struct):
    model_provider_id: str | None = None


class Applied(Struct):
    thread_settings: _ThreadSettings


class RolledBack(Struct):
    num_turns: int


class _Retained(Struct):
    role: str | None = None
    content: list[Part] | str | None = None


class Compacted(Struct):
    replacement_history: list[_Retained] | None = None


class _Arguments(Struct, gc=False):
    """The arguments that say what a call is about, under the names that Codex's tools use."""

    cmd: Any = None
    command: Any = None
    query: Any = None
    path: Any = None
    input: Any = None

    def subject(self) -> Any:
        return self.cmd or self.command or self.query or self.path or self.input


class Call(Struct, gc=False):
    type: str
    name: str = ""
    arguments: str = ""
    input: str = ""
    action: _Arguments | None = None

    def summary(self) -> str:
        subject: Any = self.action.subject() if self.action else self.input
        if self.arguments:
            try:
                subject = _ARGUMENTS.decode(self.arguments).subject()
            except (MsgspecError, RecursionError):
                # A model wrote them.
                subject = self.arguments
        if type(subject) is list:
            subject = shlex.join(map(str, subject))
        if self.name == "apply_patch":
            subject = ", ".join(_PATCHED_FILE.findall(str(subject)))
        name = self.name or self.type.removesuffix("_call")
        return one_line(f"{name}: {subject}" if subject else name)


_ARGUMENTS = Decoder(_Arguments)
OUTLINE = Decoder(Outline)
HEADER = Decoder(Record[Header])
COMPLETED = Decoder(Record[Completed])
SAID = Decoder(Record[Said])
TURN_EDGE = Decoder(Record[TurnEdge])
APPLIED = Decoder(Record[Applied])
ROLLED_BACK = Decoder(Record[RolledBack])
COMPACTED = Decoder(Record[Compacted])
CALL = Decoder(Record[Call])
UNTYPED = Decoder(Record[dict[str, Any]])

CALLS = ("function_call", "custom_tool_call", "local_shell_call", "web_search_call")
TURN_STARTS = ("task_started", "turn_started")
TURN_ENDS = ("task_complete", "turn_complete", "turn_aborted")


def text_of(parts: list[Part], separator: str = "\n") -> str:
    """A part that ends in `$` was cut there so as not to mention a skill."""
    texts = [part.text for part in parts if part.text]
    joined = [text if text.endswith("$") else text + separator for text in texts[:-1]]
    return "".join(joined + texts[-1:])


def one_line(text: str) -> str:
    line = " ".join(text[: SUMMARY_LENGTH * 4].split())
    return line if len(line) <= SUMMARY_LENGTH else line[: SUMMARY_LENGTH - 1] + "…"


def title_of(prompt: str) -> str:
    """Codex's editor extension puts the open files in front of what the user typed."""
    return one_line(prompt.rpartition("## My request for Codex:")[2])


def client_id_for(operation_id: str) -> str:
    """Other clients give their prompts ids too, so ours are marked."""
    return _OPERATION_PREFIX + operation_id


def operation_id_in(client_id: str | None) -> str | None:
    if client_id and client_id.startswith(_OPERATION_PREFIX):
        return client_id.removeprefix(_OPERATION_PREFIX)
    return None
