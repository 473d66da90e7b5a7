"""What clients send."""

from typing import Literal

from attrs import frozen
from lsprotocol.types import Range

from postil.core.operation import OperationKind


@frozen(kw_only=True)
class NoParams:
    pass


@frozen(kw_only=True)
class SessionsParams:
    cwd: str | None = None
    limit: int = 50
    subagents: bool = False


@frozen(kw_only=True)
class SessionParams:
    session: str


@frozen(kw_only=True)
class OpenParams(SessionParams):
    work_done_token: int | str | None = None


@frozen(kw_only=True)
class DocumentParams(SessionParams):
    from_: str | None = None
    older: int = 0


@frozen(kw_only=True)
class MessagesParams(SessionParams):
    limit: int = 20
    before: str | None = None


@frozen(kw_only=True)
class HighlightsParams(SessionParams):
    uri: str
    content: str | None = None


@frozen(kw_only=True)
class Target:
    uri: str | None = None
    range: Range | None = None
    version: int | None = None
    text: str | None = None
    paragraph: bool = False
    content: str | None = None
    message_id: str | None = None
    exact: str | None = None
    occurrence: int | None = None


@frozen(kw_only=True)
class CaptureParams(SessionParams):
    target: Target


@frozen(kw_only=True)
class NoteParams(CaptureParams):
    text: str = ""


@frozen(kw_only=True)
class BufferParams(SessionParams):
    buffer_id: str


@frozen(kw_only=True)
class TypeParams(BufferParams):
    text: str


@frozen(kw_only=True)
class SuspendParams(BufferParams):
    text: str | None = None


@frozen(kw_only=True)
class SaveParams(TypeParams):
    confirm_long: bool = False
    on_conflict: Literal["refuse", "overwrite", "copy"] = "refuse"


@frozen(kw_only=True)
class AnnotationParams(SessionParams):
    annotation_id: str


@frozen(kw_only=True)
class RestoreParams(SessionParams):
    annotation_id: str | None = None


@frozen(kw_only=True)
class LocateParams(SessionParams):
    annotation_id: str | None = None
    buffer_id: str | None = None
    answer: bool = False
    content: str | None = None


@frozen(kw_only=True)
class SelectParams(SessionParams):
    annotation_ids: list[str]
    selected: bool = True


@frozen(kw_only=True)
class ComposeParams(SessionParams):
    overall_requirement: str | None = None
    attachments: list[str] | None = None


@frozen(kw_only=True)
class SubmitParams(SessionParams):
    overall_requirement: str | None = None
    annotation_ids: list[str] | None = None
    exclude: list[str] | None = None
    attachments: list[str] | None = None
    submission_id: str | None = None
    literal: bool = False
    hand_off: bool = False
    start_agent: bool = False


@frozen(kw_only=True)
class SubmissionParams(SessionParams):
    submission_id: str
    start_agent: bool = False
    force: bool = False


@frozen(kw_only=True)
class PreviewRewriteParams(SessionParams):
    action: OperationKind
    message_id: str | None = None


@frozen(kw_only=True)
class RewriteParams(SessionParams):
    message_id: str
    operation_id: str | None = None
    expected_last: str | None = None
    start_agent: bool = False
    stop: bool = False


@frozen(kw_only=True)
class RegenerateParams(RewriteParams):
    annotation_ids: list[str] | None = None


@frozen(kw_only=True)
class EditedRewriteParams(RewriteParams):
    text: str


@frozen(kw_only=True)
class DiffParams(SessionParams):
    turn: int


@frozen(kw_only=True)
class OpenTextParams:
    text: str
    title: str | None = None
    cwd: str | None = None


@frozen(kw_only=True)
class PasteParams(SessionParams):
    text: str


@frozen(kw_only=True)
class ImportParams:
    data: str
    session: str | None = None


@frozen(kw_only=True)
class ExportParams(SessionParams):
    format: Literal["markdown", "json"] = "markdown"


@frozen(kw_only=True)
class SetupParams:
    host: str
    undo: bool = False
