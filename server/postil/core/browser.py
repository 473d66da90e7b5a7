"""What DSH's annotation plugins keep in a browser's `localStorage`, versions 1 to 6."""

import json
from collections.abc import Iterator
from typing import get_args

from attrs import evolve, frozen

from postil.core.annotation import NoteStatus
from postil.core.batch import Batch, Note
from postil.core.browser_journal import replay
from postil.core.json_fields import Fields, invalid, valid_id
from postil.core.payload import read_batch, read_note
from postil.core.payload_sources import parse_target
from postil.core.refusal import Refusal
from postil.core.sources import GitDiffSource, Source
from postil.text.positions import clean
from postil.text.selectors import Anchor

# The current name first. A plugin reads an older key only when the newer ones are absent.
_KEY_PREFIXES = ("dsh-annotation:v1:", "dsh-inline-comments:v1:", "dsh-inline-annotations:v1:")
_VERSIONS = (1, 2, 3, 4, 5, 6)
_OUTBOX_STATUSES = ("ready", "sending", "accepted", "queued", "sent", "failed", "withdrawn")
_EMPTY = {"storageVersion": 6, "annotations": [], "outbox": []}


@frozen
class BrowserNote:
    note: Note
    status: NoteStatus
    submission_id: str | None
    selected: bool
    deleted_at: int | None


@frozen
class BrowserSubmission:
    """`status` is never `sending` or `accepted`: with its tab gone, such a batch has `failed`."""

    batch: Batch
    status: str
    attempts: int


@frozen
class BrowserBuffer:
    """Unfinished text. `editing` names the draft that it would replace."""

    source: Source
    anchor: Anchor
    text: str
    editing: str | None
    supplemental_to: str | None


@frozen
class BrowserSession:
    """`deleted_ids` holds the notes in the trash and those that were deleted for good.

    A note's submission may be missing from `outbox`: a note can be rebuilt from the log, and a
    finished batch is dropped once one of its notes is deleted for good.
    """

    session_id: str | None
    notes: tuple[BrowserNote, ...]
    outbox: tuple[BrowserSubmission, ...]
    buffers: tuple[BrowserBuffer, ...]
    overall: str
    deleted_ids: frozenset[str]
    warnings: tuple[str, ...]


def read(value: object) -> list[BrowserSession]:
    """The sessions in one stored value or in a whole `localStorage`; none if it is neither.

    Raises `Refusal(INVALID)` if a note or a batch is damaged, so that none is left out unnoticed.
    """
    value = _unquote(value)
    if not isinstance(value, dict):
        return []
    if "storageVersion" in value and not any(key.startswith(_KEY_PREFIXES) for key in value):
        return [_read_session(Fields(value, "storage"), None)]
    states: dict[str, str] = {}
    journals: dict[str, list[str]] = {}
    for prefix in _KEY_PREFIXES:
        for key in value:
            if not key.startswith(prefix):
                continue
            session_id, journal, _ = key.removeprefix(prefix).partition(":journal:")
            if not valid_id(session_id):
                raise invalid(clean(key[:80]), "does not end in a session id")
            if journal:
                journals.setdefault(session_id, []).append(key)
            else:
                states.setdefault(session_id, key)
    sessions = []
    for session_id in sorted(states.keys() | journals.keys()):
        state = Fields(_EMPTY, _KEY_PREFIXES[0] + session_id)
        if session_id in states:
            state = _stored(value, states[session_id])
        if session_id in journals:
            state = replay(state, [_stored(value, key) for key in journals[session_id]])
        sessions.append(_read_session(state, session_id))
    return sessions


def _unquote(value: object) -> object:
    """Storage holds JSON as text, and copying it out of a console may quote it once more."""
    while isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return None
    return value


def _stored(storage: dict[str, object], key: str) -> Fields:
    value = _unquote(storage[key])
    if value is None:
        raise invalid(clean(key), "is not complete JSON. Copy it from the browser again")
    return Fields(value, clean(key))


def _read_session(state: Fields, session_id: str | None) -> BrowserSession:
    state.choice("storageVersion", _VERSIONS)
    warnings: list[str] = []
    outbox = _read_outbox(state, warnings)
    targets = {entry.batch.session_id for entry in outbox}
    if session_id is None and len(targets) == 1:
        session_id = targets.pop()
    deleted_ids = {
        mark.id("annotationId")
        for mark in state.children("deletionMarks", optional=True)
        if mark.choice("state", ("trashed", "purged", "restored")) != "restored"
    }
    notes = _read_notes(state, session_id, deleted_ids)
    buffers = tuple(_read_buffers(state, session_id, notes, warnings))
    for entry in state.children("trash", optional=True):
        trashed = _read_note(entry.child("annotation"), session_id)
        if trashed.note.id in notes:
            raise entry.invalid("annotation", "repeats the id of another annotation")
        notes[trashed.note.id] = evolve(trashed, deleted_at=entry.integer("deletedAt"))
        deleted_ids.add(trashed.note.id)
        if entry.get("editorDrafts"):
            warnings.append(f"An unfinished edit of deleted note {trashed.note.id} was left out.")
    has_overall = "overallRequirementDraft" in state
    return BrowserSession(
        session_id=session_id,
        notes=tuple(notes.values()),
        outbox=outbox,
        buffers=buffers,
        overall=state.string("overallRequirementDraft") if has_overall else "",
        deleted_ids=frozenset(deleted_ids),
        warnings=tuple(warnings),
    )


def _read_notes(
    state: Fields, session_id: str | None, deleted_ids: set[str]
) -> dict[str, BrowserNote]:
    chosen = state.array("selectedAnnotationIds") if "selectedAnnotationIds" in state else []
    chosen_ids = {item for item in chosen if isinstance(item, str)}
    # Before notes could be picked one by one, every draft was sent.
    every_draft = state.get("selectionMode") != "individual"
    notes: dict[str, BrowserNote] = {}
    for row in state.children("annotations"):
        item = _read_note(row, session_id)
        if item.note.id in notes:
            raise row.invalid("annotationId", "repeats the id of an earlier annotation")
        if item.note.id not in deleted_ids:
            selected = item.note.id in chosen_ids or (every_draft and item.status == "draft")
            sendable = item.status != "queued" and not isinstance(item.note.source, GitDiffSource)
            notes[item.note.id] = evolve(item, selected=selected and sendable)
    return notes


def _read_note(row: Fields, session_id: str | None) -> BrowserNote:
    status: NoteStatus = row.choice("status", get_args(NoteStatus))
    submission_id = None if status == "draft" else row.id("submissionId")
    return BrowserNote(read_note(row, session_id), status, submission_id, False, None)


def _read_outbox(state: Fields, warnings: list[str]) -> tuple[BrowserSubmission, ...]:
    outbox: dict[str, BrowserSubmission] = {}
    for row in state.children("outbox"):
        if row.get("kind") == "receipt":
            continue
        batch = read_batch(row.child("payload"))
        if batch.id in outbox:
            raise row.invalid("payload.submissionId", "repeats the id of an earlier submission")
        # A retry is safe only under the message id, and in the session, of the first attempt.
        row.choice("targetSessionId", (batch.session_id,))
        row.choice("messageId", (f"dsh-inline-annotations:{batch.id}",))
        status = row.choice("status", _OUTBOX_STATUSES)
        if status in ("sending", "accepted"):
            status = "failed"
        had_attachments = "attachments" in row or "images" in row
        if had_attachments and not batch.attachments and status in ("ready", "failed"):
            warnings.append(
                f"Submission {batch.id} had attachments that the browser did not identify. "
                "A retry sends it without them."
            )
        outbox[batch.id] = BrowserSubmission(batch, status, row.integer("attempts"))
    return tuple(outbox.values())


def _read_buffers(
    state: Fields, session_id: str | None, notes: dict[str, BrowserNote], warnings: list[str]
) -> Iterator[BrowserBuffer]:
    editors = {"editorDraft": state.get("editorDraft")}
    suspended = state.get("editorDrafts")
    if isinstance(suspended, list):
        editors |= {f"editorDrafts[{index}]": item for index, item in enumerate(suspended)}
    elif suspended is not None:
        warnings.append(
            f"Unfinished text was left out: {state.path}.editorDrafts must be an array."
        )
    for key, editor in editors.items():
        if editor is not None:
            try:
                yield _read_buffer(Fields(editor, f"{state.path}.{key}"), session_id, notes)
            except Refusal as refusal:
                warnings.append(f"Unfinished text was left out: {refusal.message}")


def _read_buffer(
    editor: Fields, session_id: str | None, notes: dict[str, BrowserNote]
) -> BrowserBuffer:
    text = editor.string("text")
    if editor.choice("kind", ("new", "edit")) == "new":
        source, anchor = parse_target(editor.child("capture"), session_id)
        return BrowserBuffer(source, anchor, text, None, editor.optional_id("supplementalTo"))
    target = notes.get(editor.id("annotationId"))
    if target is None:
        raise editor.invalid("annotationId", "names no annotation")
    source, anchor = target.note.source, target.note.anchor
    if "expandedCapture" in editor:
        source, anchor = parse_target(editor.child("expandedCapture"), session_id)
    if target.status != "draft" or editor.get("supplement"):
        return BrowserBuffer(source, anchor, text, None, target.note.id)
    return BrowserBuffer(source, anchor, text, target.note.id, target.note.supplemental_to)
