"""The records of a Claude Code transcript, and which of them a person wrote.

Only the fields named here are decoded, so tool output is skipped without being built.
"""

import re
from typing import Any

import msgspec
from attrs import frozen
from msgspec import Struct

from postil.hosts import jsonl

LINE_LENGTH = 160

# The types that make up the conversation's tree.
CONVERSATION = frozenset({"user", "assistant", "system", "attachment"})
INTERRUPTION = "[Request interrupted by user"

# Context that Claude Code or an IDE puts beside a prompt, in a block of its own.
_BESIDE = re.compile(r"\s*<(system-reminder|ide_\w+)>.*</\1>\s*", re.DOTALL)
# What Claude Code writes in the user's name. Older releases mark it in no other way.
_GENERATED = re.compile(
    r"<(local-command-\w+|bash-\w+|task-notification|teammate-message|user-memory-input)[ >]"
    r"|/compact(\s|$)"
)
_COMMAND = re.compile(r"<command-(name|message)>")
_COMMAND_PART = re.compile(r"<command-(?:name|args)>([^<]*)")


class ToolInput(Struct, gc=False):
    """The arguments that say most about a call, best first. A tool may give them any type."""

    command: Any = None
    file_path: Any = None
    pattern: Any = None
    url: Any = None
    query: Any = None
    description: Any = None


class Block(Struct, gc=False):
    type: str = ""
    text: str = ""
    name: str = ""
    input: ToolInput | str | None = None


Content = str | list[Block]


class Body(Struct, gc=False):
    content: Content
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None


class Origin(Struct, rename="camel", gc=False):
    kind: str = ""
    as_user: bool = False


class Attachment(Struct, gc=False):
    type: str = ""


class Position(Struct, rename="camel", gc=False):
    turn_index: int | None = None


class Preserved(Struct):
    uuids: list[str] = []


class Compaction(Struct, rename="camel"):
    preserved_messages: Preserved | None = None


class Link(Struct, rename="camel", gc=False):
    """What any record may have, even one of a type that is new to us."""

    type: str
    uuid: str | None = None
    parent_uuid: str | None = None
    is_sidechain: bool = False


class Record(Link, gc=False):
    subtype: str | None = None
    message: Body | None = None
    attachment: Attachment | None = None
    origin: Origin | None = None
    turn_position: Position | None = None
    compact_metadata: Compaction | None = None
    is_meta: bool = False
    is_compact_summary: bool = False
    is_api_error_message: bool = False
    permission_mode: str | None = None
    requested_model: str | None = None
    cwd: str | None = None
    relocated_cwd: str | None = None
    ai_title: str | None = None
    custom_title: str | None = None
    leaf_uuid: str | msgspec.UnsetType | None = msgspec.UNSET
    explicit: bool = False


class Queued(Struct, rename="camel"):
    """Input that arrived during a turn and joined it."""

    prompt: Content
    command_mode: str = "prompt"
    origin: Origin | None = None
    is_meta: bool = False


class _QueuedRecord(Struct):
    attachment: Queued


_LINK = msgspec.json.Decoder(Link)
_RECORD = msgspec.json.Decoder(Record)
_QUEUED = msgspec.json.Decoder(_QueuedRecord)


@frozen
class Prompt:
    text: str
    other_parts: int


def parse(line: bytes) -> Record:
    """Raises ValueError for a damaged record. One of an unknown type may have any shape."""
    try:
        return jsonl.decode(line, _RECORD)
    except ValueError:
        link = jsonl.decode(line, _LINK)
        if link.type in CONVERSATION:
            raise
        return Record(link.type, link.uuid, link.parent_uuid, link.is_sidechain)


def queued_prompt(line: bytes) -> Prompt | None:
    queued = jsonl.decode(line, _QUEUED).attachment
    if queued.is_meta or queued.command_mode != "prompt":
        return None
    return _prompt(queued.prompt, queued.origin)


def prompt_of(record: Record) -> Prompt | None:
    if record.type != "user" or record.is_meta or record.is_compact_summary or not record.message:
        return None
    return _prompt(record.message.content, record.origin)


def _prompt(content: Content, origin: Origin | None) -> Prompt | None:
    if origin and origin.kind != "human" and not (origin.kind == "plugin" and origin.as_user):
        return None
    if is_tool_result(content):
        return None
    text = text_of(content)
    if text.startswith(INTERRUPTION) or _COMMAND.match(text):
        return None
    if origin is None and (_GENERATED.match(text) or _BESIDE.fullmatch(text)):
        return None
    others = 0 if isinstance(content, str) else sum(block.type != "text" for block in content)
    return Prompt(text, others) if text or others else None


def is_tool_result(content: Content) -> bool:
    """The API requires tool results to come first in a message."""
    return isinstance(content, list) and bool(content) and content[0].type == "tool_result"


def text_of(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n\n".join(
        block.text for block in content if block.text and not _BESIDE.fullmatch(block.text)
    )


def command_in(text: str) -> str | None:
    """The slash or shell command that a generated user record stands for."""
    if text.startswith("<bash-input>"):
        return one_line("! " + text.removeprefix("<bash-input>").removesuffix("</bash-input>"))
    return one_line(" ".join(_COMMAND_PART.findall(text))) if _COMMAND.match(text) else None


def tool_line(block: Block) -> str:
    if isinstance(block.input, ToolInput):
        for value in msgspec.structs.astuple(block.input):
            if value and isinstance(value, str):
                return one_line(f"{block.name}: {value}")
    return one_line(block.name)


def one_line(text: str) -> str:
    line = " ".join(text[: 4 * LINE_LENGTH].split())
    return line if len(line) <= LINE_LENGTH else line[: LINE_LENGTH - 1] + "…"
