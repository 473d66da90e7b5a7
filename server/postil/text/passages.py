"""What anchoring in Markdown and in plain text have in common."""

import re

from attrs import frozen

from postil.text.positions import clean, from_utf16, to_utf16, utf16_length
from postil.text.projection import Range
from postil.text.selectors import Quote, Span

#: The most UTF-16 units that the payload allows on each side of a quote.
CONTEXT = 32

#: The payload is checked in JavaScript, where a byte order mark is whitespace too.
WORD = re.compile(r"[^\s\ufeff]+")


@frozen
class Passage:
    """Where an anchor is now, as offsets. `moved` says that it had to be searched for."""

    start: int
    end: int
    moved: bool


def is_blank(text: str) -> bool:
    return WORD.search(text) is None


def quote_at(text: str, start: int, end: int) -> Quote:
    # Reversed, the prefix can be cut like the suffix: between characters, never inside a pair.
    backwards = text[max(0, start - CONTEXT) : start][::-1]
    forwards = text[end : end + CONTEXT]
    exact, units = text[start:end], to_utf16(text, start)
    return Quote(
        exact=clean(exact),
        prefix=clean(backwards[: from_utf16(backwards, CONTEXT)][::-1]),
        suffix=clean(forwards[: from_utf16(forwards, CONTEXT)]),
        start=units,
        end=units + utf16_length(exact),
    )


def offsets(text: str, selector: Span | Quote) -> Range:
    return from_utf16(text, selector.start), from_utf16(text, selector.end)


def holding(text: str, quote: Quote) -> Range | None:
    """The quote's own offsets, if its words and its context are there."""
    start, end = offsets(text, quote)
    prefix, suffix = context(quote)
    holds = (
        clean(text[start:end]) == clean(quote.exact)
        and clean(text[max(0, start - CONTEXT) : start]).endswith(prefix)
        and clean(text[end : end + CONTEXT]).startswith(suffix)
        and (bool(quote.prefix) or start == 0)
    )
    return (start, end) if holds else None


def context(quote: Quote) -> tuple[str, str]:
    """Prefix and suffix, less the half of a surrogate pair that a browser may cut them at."""
    return clean(quote.prefix).removeprefix("\ufffd"), clean(quote.suffix).removesuffix("\ufffd")
