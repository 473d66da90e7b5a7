"""From a place in a reply, file or diff to what a note is on, and back. Offsets index `str`."""

import hashlib
from collections.abc import Sequence
from typing import Literal

from attrs import frozen

from postil.core.diffs import DiffText, Section
from postil.core.reading import Reply, excerpt
from postil.core.refusal import Reason, Refusal
from postil.core.sources import FileSource, Lines, MessageSource, Source, TurnDiffSource
from postil.core.transcript import Message
from postil.text import anchors, matching, plain
from postil.text.passages import Passage
from postil.text.positions import LineIndex
from postil.text.projection import Range, trimmed
from postil.text.selectors import Anchor, Quote

Match = Literal["exact", "moved", "orphaned"]
Target = tuple[Source, Anchor]

OCCURRENCES_LISTED = 50
_NO_PASSAGE = Anchor(Quote("", "", "", 0, 0))


@frozen
class Found:
    match: Match
    # None for an orphan, and for a note on a whole file.
    range: Range | None = None


ORPHANED = Found("orphaned")


@frozen
class File:
    """`text` is None for a file that is not UTF-8, which can be annotated only as a whole."""

    path: str
    data: bytes
    text: str | None

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    def require_text(self) -> str:
        if self.text is None:
            message = f"{self.path} is not UTF-8 text. Write a note on the whole file instead."
            raise Refusal(Reason.UNREADABLE, message)
        return self.text


def choose(text: str, places: Sequence[Range], occurrence: int | None, where: str) -> Range:
    """The one place that the user meant."""
    if not places:
        raise Refusal(Reason.NOT_FOUND, f"Those words are not in {where}. Copy them exactly.")
    if occurrence is None and len(places) > 1:
        lines = LineIndex(text)
        listed = [
            {
                "occurrence": number,
                "line": lines.position(start, "utf-32")[0] + 1,
                "context": excerpt(text[max(0, start - 30) : end + 30], 120),
            }
            for number, (start, end) in enumerate(places[:OCCURRENCES_LISTED], 1)
        ]
        times = f"{len(places):,} times" + " or more" * (len(places) == matching.MOST)
        raise Refusal(
            Reason.AMBIGUOUS,
            f"Those words occur {times} in {where}. Say which, or quote more.",
            count=len(places),
            occurrences=listed,
        )
    if occurrence is not None and not 1 <= occurrence <= len(places):
        message = f"Choose from occurrences 1 to {len(places)} in {where}, not {occurrence}."
        raise Refusal(Reason.NOT_FOUND, message)
    return places[(occurrence or 1) - 1]


def on_reply(message: Message, reply: Reply, place: Range | None) -> Target:
    start, end = place or trimmed(reply.source, 0, len(reply.source))
    anchor = _filled(anchors.capture(reply.source, start, end, reply.hidden))
    return MessageSource(message.id, message.seq, whole=place is None), anchor


def on_file(file: File, place: Range | None) -> Target:
    if "\\" in file.path:
        raise Refusal(Reason.INVALID, "A note cannot name a file with a backslash in its path.")
    if place is None:
        return FileSource(file.path, file.sha256, len(file.data)), _NO_PASSAGE
    text = file.require_text()
    start, end = place[0], place[0] + len(text[slice(*place)].rstrip("\r\n"))
    anchor = _filled(plain.capture(text, start, end))
    index = LineIndex(text)
    corners = (*index.position(start, "utf-16"), *index.position(end, "utf-16"))
    lines = Lines(*(number + 1 for number in corners))
    return FileSource(file.path, file.sha256, len(file.data), lines), anchor


def section_at(diff: DiffText, start: int, end: int) -> Section:
    touched = [each for each in diff.sections if each.start < max(end, start + 1) <= each.end]
    if not touched or start < touched[0].start:
        raise Refusal(Reason.OUT_OF_RANGE, "Select within the diff of one file.")
    return touched[0]


def on_diff(diff: DiffText, place: Range) -> Target:
    """A place that covers none of a file's hunks, such as its header, stands for the whole file."""
    section = section_at(diff, *place)
    file = section.file
    start = max(0, place[0] - section.body)
    end = start + len(file.hunks[start : max(0, place[1] - section.body)].rstrip("\r\n"))
    whole = not file.hunks or place[1] <= section.body
    anchor = _NO_PASSAGE if whole else _filled(plain.capture(file.hunks, start, end))
    data = file.hunks.encode()
    digest = hashlib.sha256(data).hexdigest()
    address = diff.diff.turn, diff.diff.seq, file.index, file.path, digest, len(data)
    return TurnDiffSource(*address, *file.lines(start, end)), anchor


def _filled(anchor: Anchor | None) -> Anchor:
    if anchor is None:
        raise Refusal(Reason.EMPTY, "The selection is blank. Select some words.")
    return anchor


def in_reply(reply: Reply, anchor: Anchor) -> Found:
    return _found(anchors.locate(reply.source, anchor, reply.hidden))


def in_file(file: File, source: Source, anchor: Anchor) -> Found:
    assert isinstance(source, FileSource)
    if not anchor.exact:
        return Found("exact" if file.sha256 == source.sha256 else "moved")
    return _found(plain.locate(file.text or "", anchor))


def in_diff(diff: DiffText, source: Source, anchor: Anchor) -> Found:
    assert isinstance(source, TurnDiffSource)
    section = next((each for each in diff.sections if each.file.path == source.path), None)
    if section is None:
        return ORPHANED
    if not anchor.exact:
        return Found("exact", (section.start, section.body - 1))
    if anchor.span:
        found = _found(plain.locate(section.file.hunks, anchor))
    else:
        side = section.file.side(source.side)
        passage = plain.locate(side.text, anchor)
        found = Found("exact", side.to_origin(passage.start, passage.end)) if passage else ORPHANED
    if found.range is None:
        return found
    return Found(found.match, (section.body + found.range[0], section.body + found.range[1]))


def _found(passage: Passage | None) -> Found:
    if passage is None:
        return ORPHANED
    return Found("moved" if passage.moved else "exact", (passage.start, passage.end))
