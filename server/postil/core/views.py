"""A note as clients see it: its record, and all that follows from the rest of the session."""

from typing import Literal

from attrs import frozen

from postil.core.annotation import Annotation, NoteStatus
from postil.core.batch import Note
from postil.core.outbox import Answer, Submission, SubmissionStatus
from postil.core.sources import MessageSource
from postil.core.state import State

Phase = Literal[
    "draft",
    "sending",
    "queued",
    "waiting",
    "failed",
    "handedOff",
    "working",
    "skipped",
    "processed",
]

_PHASES: dict[SubmissionStatus, Phase] = {
    "ready": "sending",
    "sending": "sending",
    "accepted": "sending",
    "queued": "queued",
    "failed": "failed",
    "handedOff": "handedOff",
    "sent": "working",
}


@frozen
class NoteView:
    note: Note
    status: NoteStatus
    phase: Phase
    selected: bool
    ordinal: int | None
    submission_id: str | None
    answer: Answer | None
    in_context: bool
    collapsed: bool
    deleted_at: int | None


def view(state: State, annotation: Annotation) -> NoteView:
    ledger, note = state.ledger, annotation.note
    latest = ledger.latest(note.id)
    status = ledger.status(note.id)
    ordinal = list(latest.notes).index(note.id) + 1 if latest else None
    if annotation.selected and annotation.deleted_at is None:
        ordinal = ledger.ordinal(annotation)
    in_context = True
    if isinstance(note.source, MessageSource):
        message = state.reading.transcript.get(note.source.message_id)
        in_context = message is not None and message.in_context
    superseded = latest is not None and latest.id != ledger.last_sent()
    return NoteView(
        note=note,
        status=status,
        phase=_phase(status, latest),
        selected=annotation.selected,
        ordinal=ordinal,
        submission_id=latest.id if latest else None,
        answer=latest.answers.get(note.id) if latest else None,
        in_context=in_context,
        collapsed=status == "processed" and superseded and not annotation.selected,
        deleted_at=annotation.deleted_at,
    )


def _phase(status: NoteStatus, latest: Submission | None) -> Phase:
    if latest is None:
        return "draft"
    if status == "processed":
        return "processed"
    if latest.outcome:
        return "skipped"
    return "waiting" if latest.waiting_on else _PHASES[latest.status]
