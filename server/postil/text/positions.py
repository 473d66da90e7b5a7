"""The one place that converts positions.

Postil meets these coordinate systems. All count from 0, and ranges are half-open.

offset          An index into a Python `str`, so a count of code points. Used everywhere inside.
UTF-16 units    What `Span`, `Quote` and the DSH payload store, as JavaScript counts.
UTF-8 bytes     What the Markdown parser reports.
LSP position    A line and a character. Lines end at LF, CRLF or CR and at nothing else. The
                character counts code units of the encoding that the connection negotiated.

Offsets into Markdown source and into its rendered text are related by `rendering`, not here.
A position inside a character means the start of that character.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import Literal

Encoding = Literal["utf-8", "utf-16", "utf-32"]

_LINE_END = re.compile(r"\r\n?|\n")
_SURROGATE = re.compile("[\ud800-\udfff]")


class LineIndex:
    """Converts between offsets and LSP positions in one text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._starts = [0, *(match.end() for match in _LINE_END.finditer(text))]

    def offset(self, line: int, character: int, encoding: Encoding) -> int:
        """A character past the end of its line means that end. A line past the last is an
        `IndexError`, except that editors name the end of the text by the start of the next."""
        if line == len(self._starts) and character == 0:
            return len(self._text)
        if not 0 <= line < len(self._starts) or character < 0:
            raise IndexError(f"there is no position {line}:{character} in this text")
        start = self._starts[line]
        head = self._text[start : min(self._end(line), start + character)]
        if encoding == "utf-8":
            return start + _from_utf8(head, character)
        return start + (from_utf16(head, character) if encoding == "utf-16" else len(head))

    def position(self, offset: int, encoding: Encoding) -> tuple[int, int]:
        if not 0 <= offset <= len(self._text):
            raise IndexError(f"there is no offset {offset} in this text")
        line = bisect_right(self._starts, offset) - 1
        head = self._text[self._starts[line] : min(offset, self._end(line))]
        if encoding == "utf-8":
            return line, len(_utf8(head))
        return line, utf16_length(head) if encoding == "utf-16" else len(head)

    def _end(self, line: int) -> int:
        if line + 1 == len(self._starts):
            return len(self._text)
        following = self._starts[line + 1]
        return following - (2 if self._text.endswith("\r\n", 0, following) else 1)


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def to_utf16(text: str, offset: int) -> int:
    return utf16_length(text[:offset])


def from_utf16(text: str, units: int) -> int:
    """The offset that is `units` into `text`, or its end."""
    head = text[: max(units, 0)]
    if utf16_length(head) == len(head):
        return len(head)
    # Decoding drops the half of a pair that the cut may leave at the end.
    return len(clean(head).encode("utf-16-le")[: 2 * units].decode("utf-16-le", "ignore"))


def utf8_offsets(text: str, byte_offsets: Iterable[int]) -> dict[int, int]:
    """The offset for each of many byte offsets, which must lie between characters."""
    data = _utf8(text)
    offsets, previous, offset = {}, 0, 0
    for byte in sorted(byte_offsets):
        offset += len(data[previous:byte].decode("utf-8", "surrogatepass"))
        offsets[byte], previous = offset, byte
    return offsets


def clean(text: str) -> str:
    """`text` with U+FFFD for each surrogate, which JSON can carry and UTF-8 cannot.

    Offsets and UTF-16 positions stay the same.
    """
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _from_utf8(text: str, size: int) -> int:
    return len(clean(text).encode()[:size].decode("utf-8", "ignore"))
