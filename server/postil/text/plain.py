"""Anchoring in text that is shown as it is: files and diffs.

Unlike a reply, a file changes, and it repeats itself. So words are followed to a new place only
on evidence, and distance is none: lines inserted above bring a twin nearer.
"""

import re

from postil.text import matching
from postil.text.passages import CONTEXT, Passage, context, holding, is_blank, offsets, quote_at
from postil.text.projection import Range, trimmed
from postil.text.selectors import Anchor, Quote, Span

#: One side's context agrees when this many characters next to the words, spaces aside, do.
_AGREEMENT = 8
#: Words with fewer UTF-8 bytes of letters and digits could be anywhere by chance.
_DISTINCTIVE = 10

_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n|\Z)")


def capture(text: str, start: int, end: int) -> Anchor | None:
    """The anchor of a selection, or None if that is blank."""
    if is_blank(text[start:end]):
        return None
    quote = quote_at(text, start, end)
    return Anchor(quote, Span(quote.exact, quote.start, quote.end))


def locate(text: str, anchor: Anchor) -> Passage | None:
    """Where the anchor's words are. None if they are gone, or if their place is a guess."""
    quote = anchor.quote
    if is_blank(quote.exact):
        return None
    if unchanged := holding(text, quote):
        return Passage(*unchanged, moved=False)

    evidence = {found: _evidence(text, found, quote) for found in matching.find(text, quote.exact)}
    if not evidence:
        return None
    best = max(evidence.values())
    leaders = [found for found in evidence if evidence[found] == best]
    original = offsets(text, quote)
    if original in leaders:
        return Passage(*original, moved=False)
    agreeing_sides, _ = best
    distinctive = len("".join(filter(str.isalnum, quote.exact)).encode()) >= _DISTINCTIVE
    if len(leaders) == 1 and (agreeing_sides or (len(evidence) == 1 and distinctive)):
        return Passage(*leaders[0], moved=True)
    return None


def occurrences(text: str, exact: str) -> list[Range]:
    """Where `exact` is: as it is or, failing that, with other line breaks and spacing."""
    if is_blank(exact):
        return []
    found = matching.distinct(text, matching.find(text, exact))
    return found or matching.distinct(text, matching.find_rewrapped(text, exact))


def paragraph_at(text: str, offset: int) -> Range | None:
    """The run of filled lines around a cursor, without outer whitespace. None on a blank line."""
    start = 0
    for line in _LINE.finditer(text):
        if line[0].strip():
            continue
        # The empty match at the end of a text that stops in mid-line is not a line.
        is_line = bool(line[0]) or text[-1:] in ("", "\r", "\n")
        if offset < line.start() or not is_line:
            return trimmed(text, start, line.start()) if start < line.start() else None
        if offset < line.end():
            return None
        start = line.end()
    return None


def _evidence(text: str, found: Range, quote: Quote) -> tuple[int, int]:
    """On how many sides of `found` the quote's context agrees, and in how many characters."""
    start, end = found
    around = text[max(0, start - 4 * CONTEXT) : start], text[end : end + 4 * CONTEXT]
    before, after, prefix, suffix = (
        matching.squash(matching.fold(each)) for each in (*around, *context(quote))
    )
    left, right = matching.shared_end(prefix, before), matching.shared_start(suffix, after)
    # Context shorter than that ran into the edge of the file, and agrees if it still does.
    sides = (len(left) >= _AGREEMENT or prefix == before) + (
        len(right) >= _AGREEMENT or suffix == after
    )
    return sides, len(left) + len(right)
