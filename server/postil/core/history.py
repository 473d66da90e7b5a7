"""Reconciling the ledger with the transcript, which is the authority.

Everything here can be replayed: seeing a message again changes nothing, and what the transcript
no longer holds is never taken back.
"""

import re

from attrs import evolve, frozen

from postil.core.annotation import Annotation
from postil.core.batch import Batch
from postil.core.effects import LookAgain, Notice
from postil.core.markers import Acknowledgement
from postil.core.notebook import Notebook
from postil.core.outbox import RELEASED, Answer, Submission, frozen_submission
from postil.core.reading import Reply, read_reply
from postil.core.refusal import Reason, Refusal
from postil.core.sending import Sending
from postil.core.state import State, count
from postil.core.transcript import Message, Outcome
from postil.text.projection import trimmed

_HEADING = re.compile(
    r"(?:#+ +)?(?P<emphasis>[*_]{0,3})(?:Annotation|注解) ?\d+ ?"
    r"(?:[:：](?P=emphasis)|(?P=emphasis)[:：])\s*"
)


@frozen
class Bookmark:
    """How much of the transcript has been reconciled."""

    generation: int | None = None
    arrivals: int = 0
    context_changes: int = 0


class History:
    def __init__(self, state: State, notebook: Notebook, sending: Sending) -> None:
        self._state = state
        self._ledger = state.ledger
        self._reading = state.reading
        self._transcript = state.reading.transcript
        self._notebook = notebook
        self._sending = sending
        self.bookmark = Bookmark()

    def rewind(self) -> None:
        """Have the next `reconcile` go through the whole transcript."""
        self.bookmark = Bookmark()
        self._reading.forget()

    def reconcile(self) -> None:
        transcript, ledger = self._transcript, self._ledger
        seen = self.bookmark
        if seen.generation != transcript.generation:
            seen = Bookmark()
            ledger.touch(ledger.annotations)
        fresh: set[str] = set()
        for position in dict.fromkeys(transcript.arrivals[seen.arrivals :]):
            message = transcript.messages[position]
            if message.submission_id and self._on_batch(message, message.submission_id):
                fresh.add(message.submission_id)
            if message.role == "assistant":
                if "<!--" in message.text:
                    self._settle(self._reading.reply(message), message)
                self._touch_notes_on(message.id)
            if operation := ledger.operations.get(message.operation_id or ""):
                ledger.put(evolve(operation, status="done", error=None))
        for message_id in transcript.context_changes[seen.context_changes :]:
            self._touch_notes_on(message_id)
        self.bookmark = Bookmark(
            transcript.generation, len(transcript.arrivals), len(transcript.context_changes)
        )
        for submission_id in sorted(
            {*ledger.awaiting, *ledger.holding, ledger.last_sent() or "", *fresh}
        ):
            if submission := ledger.submissions.get(submission_id):
                self._follow_turn(submission, fresh=submission_id in fresh)

    def _touch_notes_on(self, message_id: str) -> None:
        self._ledger.touch(each.id for each in self._ledger.at(("message", message_id)))

    def _on_batch(self, message: Message, submission_id: str) -> bool:
        """Record a prompt that carries a batch. True if that is news."""
        known = self._ledger.submissions.get(submission_id)
        latest = self._transcript.carrying(submission_id)[-1]
        if submission_id in self._ledger.tombstones or (known and known.message_id == latest.id):
            return False
        if known and known.status == "sent":
            # A rewrite asked it again, so another turn decides what was skipped.
            self._ledger.put(evolve(known, message_id=latest.id, outcome=None))
            return True
        batch = self._reading.batch(message) or (known.batch if known else None)
        if batch is None:
            return False
        submission = frozen_submission(batch, message.text, self._ledger.next_order())
        if known:
            same = list(submission.notes) == list(known.notes)
            submission = evolve(known, batch=batch, notes=known.notes if same else submission.notes)
        if message.handed_off and known and not known.holds_notes:
            return False
        if not (known and known.holds_notes and known.batch == batch):
            self._restore_notes(batch, submission.order)
        self._turn_edits_into_supplements(batch)
        submission = evolve(submission, message_id=latest.id)
        if not message.handed_off:
            self._sending.apply(submission, "record")
        else:
            self._ledger.put(submission.after("handOff"))
        return True

    def _restore_notes(self, batch: Batch, order: int) -> None:
        """Make the ledger's notes say what the agent was told, and lose nothing written since."""
        ledger = self._ledger
        for note in batch.notes:
            local = ledger.annotations.get(note.id)
            latest = ledger.latest(note.id)
            if local is None:
                deleted_at = self._state.now if note.id in ledger.tombstones else None
                ledger.put(Annotation(note, ledger.next_order(), deleted_at=deleted_at))
            elif latest is None or latest.order <= order:
                if latest is None and local.note.text.strip() != note.text.strip():
                    self._notebook.keep_beside(local)
                ledger.put(evolve(local, note=note, selected=False))

    def _turn_edits_into_supplements(self, batch: Batch) -> None:
        sent = {note.id for note in batch.notes}
        for buffer in list(self._ledger.buffers.values()):
            if buffer.editing in sent:
                self._ledger.put(evolve(buffer, editing=None, supplemental_to=buffer.editing))

    def _settle(self, reply: Reply, message: Message | None) -> None:
        answered = set()
        for index, marker in enumerate(reply.markers):
            submission = self._ledger.submissions.get(marker.submission_id)
            if submission is None:
                continue
            if isinstance(marker, Acknowledgement):
                self._ledger.put(submission.acknowledging(marker.processed))
            elif (pair := (submission.id, marker.annotation_id)) not in answered:
                answered.add(pair)
                answer = _answer(reply, index, message)
                if answer.text and self._supersedes(message, submission.answers.get(pair[1])):
                    answers = {**submission.answers, marker.annotation_id: answer}
                    self._ledger.put(evolve(submission, answers=answers))

    def _supersedes(self, message: Message | None, answer: Answer | None) -> bool:
        """The first answer stands, unless it was pasted, has grown or has left the context."""
        if answer is None or answer.message_id is None:
            return True
        if message is None or answer.message_id == message.id:
            return message is not None
        earlier = self._transcript.get(answer.message_id)
        return message.in_context and not (earlier and earlier.in_context)

    def _follow_turn(self, submission: Submission, *, fresh: bool) -> None:
        if submission.message_id is None or submission.status in RELEASED:
            return
        message = self._transcript.get(submission.message_id)
        turn = self._transcript.turns.get(message.turn) if message else None
        outcome: Outcome | None = (turn.outcome if turn else None) or submission.outcome
        if outcome is None and submission.status == "sent":
            closed = self._state.presence.activity == "closed"
            if message and message.turn < next(self._transcript.turns_backwards()):
                outcome = "interrupted"
            elif closed and fresh:
                # The process was looked at before the transcript, and may have started since.
                self._state.effects.append(LookAgain())
            elif closed:
                outcome = "interrupted"
        if outcome != submission.outcome:
            self._end_turn(submission, outcome)

    def _end_turn(self, submission: Submission, outcome: Outcome | None) -> None:
        ended = evolve(submission, outcome=outcome)
        self._ledger.put(ended)
        if submission.outcome is None:
            total = count(len(ended.notes), "note")
            message = f"The agent dealt with {len(ended.processed)} of {total}."
            if outcome != "completed":
                message += f" Its turn ended early ({outcome})."
            self._state.effects.append(Notice("warning" if ended.skipped else "info", message))

    def paste(self, text: str) -> list[str]:
        """Settle handed-off batches from an answer that is in no transcript."""

        def handed_off(submission_id: str) -> Batch | None:
            submission = self._ledger.submissions.get(submission_id)
            return submission.batch if submission and submission.status == "handedOff" else None

        reply = read_reply(text, handed_off)
        if not reply.markers:
            raise Refusal(
                Reason.INVALID,
                "This text has no marker of a handed-off batch. "
                "Copy the answer as Markdown, since rendering drops its comments.",
            )
        self._settle(reply, None)
        named = dict.fromkeys(marker.submission_id for marker in reply.markers)
        for submission_id in named:
            self._end_turn(self._ledger.submissions[submission_id], "completed")
        return [note for each in named for note in self._ledger.submissions[each].notes]


def _answer(reply: Reply, index: int, message: Message | None) -> Answer:
    following = reply.markers[index + 1 : index + 2]
    stop = following[0].start if following else len(reply.source)
    start, end = trimmed(reply.source, reply.markers[index].end, stop)
    text = reply.source[start:end]
    heading = _HEADING.match(text)
    body = text[heading.end() :] if heading else text
    return Answer(body or text, message.id if message else None, start, end)
