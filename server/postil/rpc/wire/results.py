"""What each request returns."""

from typing import Literal

from lsprotocol.types import Range

from postil.core.presence import Activity
from postil.rpc.wire import wire_type
from postil.rpc.wire.objects import (
    Ability,
    Annotation,
    Buffer,
    Composer,
    Finding,
    Highlight,
    Match,
    Message,
    MessageRange,
    Operation,
    RewriteTarget,
    Session,
    Submission,
)


@wire_type
class SessionsResult:
    sessions: list[Session]


@wire_type
class OpenResult:
    session: str
    host: str
    agent: str
    title: str
    cwd: str
    uri: str
    revision: int
    activity: Activity
    capabilities: dict[str, Ability]
    annotations: list[Annotation]
    submissions: list[Submission]
    buffers: list[Buffer]
    operations: list[Operation]
    composer: Composer
    warnings: list[str]


@wire_type
class HighlightsResult:
    version: int | None = None
    annotations: list[Highlight]
    answers: list[Highlight]


@wire_type
class DocumentResult:
    uri: str
    version: int
    text: str
    messages: list[MessageRange]
    annotations: list[Highlight]
    answers: list[Highlight]
    last_reply: str | None = None
    has_older: bool


@wire_type
class MessagesResult:
    messages: list[Message]
    last_reply: str | None = None


@wire_type
class BufferResult:
    buffer: Buffer


@wire_type
class CaptureResult:
    buffer: Buffer
    range: Range | None = None


@wire_type
class AnnotationResult:
    annotation: Annotation


@wire_type
class AnnotationsResult:
    annotations: list[Annotation]


@wire_type
class ComposerResult:
    composer: Composer


@wire_type
class LocateResult:
    match: Match
    uri: str | None = None
    version: int | None = None
    range: Range | None = None


@wire_type
class PreviewResult:
    text: str
    submission_id: str
    annotation_ids: list[str]


@wire_type
class CommandResult:
    line: str
    output: str


@wire_type
class SubmitResult:
    submission: Submission | None = None
    prompt: str | None = None
    command: CommandResult | None = None


@wire_type
class SubmissionResult:
    submission: Submission


@wire_type
class TargetsResult:
    targets: list[RewriteTarget]


@wire_type
class PreviewRewriteResult:
    message_id: str
    text: str
    later_turns: int
    annotation_ids: list[str]
    prompt_count: int
    omitted_parts: int
    expected_last: str
    summary: str


@wire_type
class OperationResult:
    operation: Operation


@wire_type
class DiffEntry:
    turn: int
    uri: str


@wire_type
class DiffsResult:
    diffs: list[DiffEntry]


@wire_type
class DiffResult:
    uri: str
    text: str


@wire_type
class OpenTextResult:
    session: str


@wire_type
class Imported:
    session: str
    annotations: int
    submissions: int


@wire_type
class ImportResult:
    sessions: list[Imported]
    warnings: list[str]


@wire_type
class ExportResult:
    format: Literal["markdown", "json"]
    text: str


@wire_type
class ForgetResult:
    removed: int


@wire_type
class FindingsResult:
    findings: list[Finding]
