"""The transcript as a person reads it: batches without protocol text, replies without markers."""

import re
from collections.abc import Callable
from contextlib import suppress

from attrs import evolve, frozen

from postil.core import markers, payload, prompt
from postil.core.batch import UNDATED, Batch, Note
from postil.core.markers import Acknowledgement, Marker
from postil.core.refusal import Refusal
from postil.core.sources import FileSource, MessageSource, Source
from postil.core.transcript import Message, Transcript
from postil.text import anchors
from postil.text.markdown import closing
from postil.text.projection import Projection, Range, without
from postil.text.selectors import Anchor, Quote

_REST_OF_LINE = re.compile(r"[ \t]*(?:\r\n?|\n|\Z)")


@frozen
class Reply:
    """A reply with its valid markers, and what is shown once they are hidden."""

    source: str
    markers: tuple[Marker, ...]
    hidden: tuple[Range, ...]
    shown: Projection


def read_reply(text: str, batch_of: Callable[[str], Batch | None]) -> Reply:
    """`batch_of` knows the batches that this reply may speak about."""
    valid, hidden = [], []
    for marker in markers.scan(text):
        batch = batch_of(marker.submission_id)
        known = {note.id for note in batch.notes} if batch else set()
        named = marker.processed if isinstance(marker, Acknowledgement) else (marker.annotation_id,)
        if batch and (not named or known.intersection(named)):
            valid.append(marker)
            rest = _REST_OF_LINE.match(text, marker.end)
            alone = rest and text[marker.start - 1 : marker.start] in ("", "\n", "\r")
            hidden.append((marker.start, rest.end() if rest and alone else marker.end))
    return Reply(text, tuple(valid), tuple(hidden), without(text, hidden))


class Reading:
    def __init__(self, transcript: Transcript, stored: Callable[[str], Batch | None]) -> None:
        self.transcript = transcript
        self._stored = stored
        self._generation = transcript.generation
        self._replies: dict[str, Reply] = {}
        self._batches: dict[str, Batch | None] = {}

    def _drop_stale(self) -> None:
        if self._generation != self.transcript.generation:
            self._generation = self.transcript.generation
            self.forget()

    def forget(self) -> None:
        self._replies, self._batches = {}, {}

    def reply(self, message: Message) -> Reply:
        self._drop_stale()
        reply = self._replies.get(message.id)
        if reply is None or reply.source != message.text:
            reply = read_reply(message.text, lambda batch: self._batch_before(batch, message))
            self._replies[message.id] = reply
        return reply

    def _batch_before(self, submission_id: str, reply: Message) -> Batch | None:
        # An edited reply is the user's writing, and cannot speak for the agent.
        carriers = [] if reply.edits else self.transcript.carrying(submission_id)
        position = self.transcript.position
        if carriers and position(carriers[0].id) < position(reply.id):
            return self.batch(carriers[0])
        return None

    def batch(self, message: Message) -> Batch | None:
        """The batch that a prompt carries."""
        self._drop_stale()
        if message.submission_id and message.id not in self._batches:
            self._batches[message.id] = self._read_batch(message, message.submission_id)
        return self._batches.get(message.id)

    def _read_batch(self, message: Message, submission_id: str) -> Batch | None:
        first = self.transcript.carrying(submission_id)[0]
        if first.id != message.id:
            # A rewrite repeats the notes, perhaps under other overall text.
            batch, written = self.batch(first), prompt.read(message.text)
            return evolve(batch, overall=written.overall) if batch and written else batch
        if message.payload is not None:
            with suppress(Refusal):
                return payload.parse(message.payload)
        return self._stored(submission_id) or self._from_text(message)

    def _from_text(self, message: Message) -> Batch | None:
        """For agents that keep no payload, the prompt's own words have to do."""
        written = prompt.read(message.text)
        if written is None or not written.notes:
            return None
        earlier = self.transcript.messages[: self.transcript.position(message.id)]
        replies = [each for each in earlier if each.role == "assistant"]
        notes = tuple(self._note_from_text(note, replies) for note in written.notes)
        return Batch(written.submission_id, "", notes, UNDATED, written.overall, written.locale)

    def _note_from_text(self, written: prompt.RecoveredNote, replies: list[Message]) -> Note:
        anchor = Anchor(Quote(written.exact, written.prefix, written.suffix, 0, len(written.exact)))
        source: Source = MessageSource("", 0)
        if written.path is not None:
            source = FileSource(written.path, "", 0)
            replies = []
        fits = [(reply, each) for reply in replies for each in self._anchors_in(reply, written)]
        if len(fits) == 1:
            [(reply, anchor)] = fits
            source = MessageSource(reply.id, reply.seq)
        return Note(written.id, source, anchor, written.text, UNDATED, written.supplemental_to)

    def _anchors_in(self, reply: Message, written: prompt.RecoveredNote) -> list[Anchor]:
        """The places with these very words and this very context."""
        if written.exact.strip()[:12] not in reply.text:
            return []
        hidden = self.reply(reply).hidden
        places = anchors.occurrences(reply.text, written.exact, hidden)
        return [
            anchor
            for start, end in places
            if (anchor := anchors.capture(reply.text, start, end, hidden))
            and (anchor.quote.prefix, anchor.quote.suffix) == (written.prefix, written.suffix)
        ]

    def text(self, message: Message) -> str:
        """What a list of messages shows of one."""
        if message.role == "assistant":
            return self.reply(message).shown.text
        batch = self.batch(message)
        return describe(batch) if batch else message.text

    def turn(self, number: int) -> list[Message]:
        """A turn's messages in reading order: an edited reply follows the one that it replaced."""
        ordered: list[Message] = []
        for message in self.transcript.in_turn(number):
            ids = [each.id for each in ordered] if message.edits else []
            at = ids.index(message.edits) + 1 if message.edits in ids else len(ordered)
            while at < len(ordered) and ordered[at].edits:
                at += 1
            ordered.insert(at, message)
        return ordered

    def conversation(self, limit: int, before: Message | None = None) -> list[Message]:
        """The newest prompts and replies, oldest first."""
        found: list[Message] = []
        for number in self.transcript.turns_backwards():
            if len(found) >= limit:
                break
            if before is None or number <= before.turn:
                turn = self.turn(number)
                if before and number == before.turn:
                    turn = turn[: turn.index(before)]
                found += (each for each in reversed(turn) if each.role in ("user", "assistant"))
        return found[:limit][::-1]

    def closing_reply(self, number: int) -> Message | None:
        return next(
            (each for each in reversed(self.turn(number)) if each.role == "assistant"), None
        )

    def last_reply(self, *, running: bool) -> Message | None:
        """The reply that a person means by "the last one": finished, and in context if any is."""
        fallback = None
        for age, number in enumerate(self.transcript.turns_backwards()):
            turn = self.transcript.turns.get(number)
            if running and age == 0 and not (turn and turn.outcome):
                continue
            if reply := self.closing_reply(number):
                if reply.in_context:
                    return reply
                fallback = fallback or reply
        return fallback


def describe(batch: Batch) -> str:
    """A batch as Markdown for people."""
    overall = batch.overall.strip()
    parts = [overall + closing(overall)] if overall else []
    parts += (row(note, ordinal) for ordinal, note in enumerate(batch.notes, 1))
    if batch.attachments:
        names = ", ".join(each.name or each.type for each in batch.attachments)
        parts.append(f"Attached: {excerpt(names, 400)}")
    return "\n\n".join(parts)


def row(note: Note, ordinal: int) -> str:
    about = [] if isinstance(note.source, MessageSource) else [excerpt(note.source.path, 200)]
    if note.anchor.exact:
        about.append(f"“{excerpt(note.anchor.exact)}”")
    lines = [f"{ordinal}. {' '.join(about)}"]
    indent = " " * len(f"{ordinal}. ")
    lines += (indent + line if line else "" for line in note.text.strip().splitlines())
    return "\n".join(lines)


def excerpt(text: str, width: int = 80) -> str:
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width and len(text) <= width * 4 else f"{line[: width - 1]}…"
