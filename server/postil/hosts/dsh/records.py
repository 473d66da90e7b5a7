"""The parts of DSH's V4 records that Postil reads. The decoder skips everything else."""

import re
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from postil.core.refusal import Reason, Refusal
from postil.hosts import jsonl
from postil.hosts.dsh.frames import Line

# The ids of what Postil writes. The first is shared with DSH's annotation plugins.
BATCH_PREFIX = "dsh-inline-annotations:"
REWRITE_PREFIX = "postil-rewrite:"
EDIT_PREFIX = "postil-edit:"


class Record(Struct, rename="camel", gc=False):
    pass


class Header(Record):
    type: str
    version: int
    id: str
    cwd: str = ""
    origin: str | None = None
    agent_preset: str | None = None


class Replacement(Record):
    start_seq: int
    end_seq: int


class Event(Record):
    type: str
    seq: int
    data: Raw
    surface_op: str | Replacement | None = None


class Block(Record):
    type: str
    text: str = ""


class Provenance(Record):
    """What the bridge adds to the source of a message that a rewrite wrote."""

    operation_id: str
    repeats: str | None = None


class Source(Record):
    kind: str = ""
    annotation_submission: Any = None
    inline_comments: Any = None
    inline_annotations: Any = None
    postil: Provenance | None = None

    @property
    def payload(self) -> dict[str, Any] | None:
        found = self.annotation_submission or self.inline_comments or self.inline_annotations
        return found if isinstance(found, dict) else None


class ModelMessage(Record):
    id: str
    content: list[Block] = []
    source: Source = field(default_factory=Source)

    @property
    def texts(self) -> list[str]:
        return [block.text for block in self.content if block.type == "text"]


class StepMessage(Record):
    message: ModelMessage


class ToolCall(Record):
    name: str
    arguments: str = ""


class Arguments(Struct, gc=False):
    """Those that say most about a call of one of DSH's own tools."""

    command: str = ""
    file_path: str = ""
    pattern: str = ""
    query: str = ""
    url: str = ""
    description: str = ""

    @property
    def subject(self) -> str:
        what = self.command or self.file_path or self.pattern or self.query or self.url
        return what or self.description


class Reasoned(Record):
    kind: str


class TurnMark(Record):
    turn: int
    reason: Reasoned | None = None


class Splice(Record):
    target: str
    start: int
    inserted: list[ModelMessage]
    removed_count: int = 0
    outcome: str | None = None


class Route(Record):
    provider: str
    model: str
    reasoning_effort: str | None = None
    max_tokens: int | None = None


class RequestHeader(Record):
    config: Route
    # The parts of `config` that nobody chose.
    adapter_defaults: dict[str, bool] = {}


class Request(Record):
    header: RequestHeader


class Title(Record):
    title: str


class SandboxMode(Record):
    mode: str


class Preset(Record):
    agent_preset: str


HEADER = Decoder(Header)
EVENT = Decoder(Event)
USER_MESSAGE = Decoder(ModelMessage)
STEP_MESSAGE = Decoder(StepMessage)
TOOL_CALL = Decoder(ToolCall)
ARGUMENTS = Decoder(Arguments)
TURN_MARK = Decoder(TurnMark)
SPLICE = Decoder(Splice)
ROUTE = Decoder(Route)
REQUEST = Decoder(Request)
TITLE = Decoder(Title)
SANDBOX_MODE = Decoder(SandboxMode)
PRESET = Decoder(Preset)


_RESULT_START = re.compile(rb'\{"type":"tool/result","seq":(\d{1,15}),')
_APPEND_END = (b',"surfaceOp":"append"}', b',"surfaceOp":"append"}\n')
_LONG_LINE = 1024


def read_event(line: bytes) -> Event:
    """Tool output is most of a log, and all that matters of it is at the two ends of its line."""
    if len(line) > _LONG_LINE and line.endswith(_APPEND_END) and (it := _RESULT_START.match(line)):
        return Event("tool/result", int(it[1]), Raw())
    return jsonl.decode(line, EVENT)


def read_header(line: Line | None, path: object) -> Header:
    try:
        header = jsonl.decode(line, HEADER) if isinstance(line, bytes) else None
    except ValueError:
        header = None
    if header is None or header.type != "session":
        raise Refusal(
            Reason.UNREADABLE, f"{path} is not a DSH session log: it has no session header."
        )
    return header
