"""What each request returns."""

from typing import Literal

from attrs import frozen
from lsprotocol.types import Range

from postil.core.presence import Activity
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


@frozen(kw_only=True)
class SessionsResult:
    sessions: list[Session]


@frozen(kw_only=True)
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


@frozen(kw_only=True)
class HighlightsResult:
    version: int | None = None
    annotations: list[Highlight]
    answers: list[Highlight]


@frozen(kw_only=True)
class DocumentResult:
    uri: str
    version: int
    text: str
    messages: list[MessageRange]
    annotations: list[Highlight]
    answers: list[Highlight]
    last_reply: str | None = None
    has_older: bool


@frozen(kw_only=True)
class MessagesResult:
    messages: list[Message]
    last_reply: str | None = None


@frozen(kw_only=True)
class BufferResult:
    buffer: Buffer


@frozen(kw_only=True)
class CaptureResult:
    buffer: Buffer
    range: Range | None = None


@frozen(kw_only=True)
class AnnotationResult:
    annotation: Annotation


@frozen(kw_only=True)
class AnnotationsResult:
    annotations: list[Annotation]


@frozen(kw_only=True)
class ComposerResult:
    composer: Composer


@frozen(kw_only=True)
class LocateResult:
    match: Match
    uri: str | None = None
    version: int | None = None
    range: Range | None = None


@frozen(kw_only=True)
class PreviewResult:
    text: str
    submission_id: str
    annotation_ids: list[str]


@frozen(kw_only=True)
class CommandResult:
    line: str
    output: str


@frozen(kw_only=True)
class SubmitResult:
    submission: Submission | None = None
    prompt: str | None = None
    command: CommandResult | None = None


@frozen(kw_only=True)
class SubmissionResult:
    submission: Submission


@frozen(kw_only=True)
class TargetsResult:
    targets: list[RewriteTarget]


@frozen(kw_only=True)
class PreviewRewriteResult:
    message_id: str
    text: str
    later_turns: int
    annotation_ids: list[str]
    prompt_count: int
    omitted_parts: int
    expected_last: str
    summary: str


@frozen(kw_only=True)
class OperationResult:
    operation: Operation


@frozen(kw_only=True)
class DiffEntry:
    turn: int
    uri: str


@frozen(kw_only=True)
class DiffsResult:
    diffs: list[DiffEntry]


@frozen(kw_only=True)
class DiffResult:
    uri: str
    text: str


@frozen(kw_only=True)
class OpenTextResult:
    session: str


@frozen(kw_only=True)
class Imported:
    session: str
    annotations: int
    submissions: int


@frozen(kw_only=True)
class ImportResult:
    sessions: list[Imported]
    warnings: list[str]


@frozen(kw_only=True)
class ExportResult:
    format: Literal["markdown", "json"]
    text: str


@frozen(kw_only=True)
class ForgetResult:
    removed: int


@frozen(kw_only=True)
class FindingsResult:
    findings: list[Finding]
