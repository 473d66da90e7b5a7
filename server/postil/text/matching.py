"""Finding given words in a text. Only differences that a reader cannot see are forgiven."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate

from postil.text.positions import clean
from postil.text.projection import Range

#: Places are counted up to here. Nobody chooses among more.
MOST = 1000
#: Words this long overlap themselves only where a text says the same over and over.
_LONG = 32
#: A chunk never ends between CR and LF.
_CHUNK = re.compile(r".{1,128}\n?", re.DOTALL)


def find(text: str, words: str, *, apart: bool = False) -> Iterator[Range]:
    """Every place that holds `words`, whatever the line ends and Unicode normal form.

    With `apart`, places that overlap may be left out, so that all the rest take linear time.
    """
    haystack, needle = _converted(text, fold), fold(words)
    for at in _indices(haystack.text, needle, apart):
        if found := haystack.whole_characters(at, at + len(needle)):
            yield found


def find_rewrapped(
    text: str, words: str, *, joined: bool = False, apart: bool = False
) -> Iterator[Range]:
    """Like `find`, with any whitespace equal to any other.

    A line end in `words` may stand for nothing, since a terminal breaks long words and Chinese
    anywhere. With `joined` so may one in `text`, since a browser runs blocks together.
    """
    haystack, needle = _converted(text, fold), fold(words)
    squashed, wanted = _converted(haystack.text, squash), squash(needle)
    gaps = _gaps(needle.strip())
    for at in _indices(squashed.text, wanted, apart):
        start, end = squashed.origin(at)[0], squashed.origin(at + len(wanted) - 1)[0] + 1
        theirs = _gaps(haystack.text[start:end])
        if (
            all("\n" in gaps[place] for place in gaps.keys() - theirs.keys())
            and all(joined and "\n" in theirs[place] for place in theirs.keys() - gaps.keys())
            and (found := haystack.whole_characters(start, end))
        ):
            yield found


def distinct(text: str, search: Callable[..., Iterable[Range]], words: str) -> list[Range]:
    """The places that a person would count: apart, not ending before an accent, `MOST` at most."""
    kept: list[Range] = []
    for start, end in search(text, words, apart=True):
        if (not kept or start >= kept[-1][1]) and not _splits_letter(text, end):
            kept.append((start, end))
        if len(kept) == MOST:
            break
    return kept


def fold(text: str) -> str:
    """The form in which texts are compared."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else text.translate(_DECOMPOSED)


def squash(text: str) -> str:
    return "".join(text.split())


def shared_start(one: str, other: str) -> str:
    pairs = enumerate(zip(one, other, strict=False))
    return one[: next((at for at, (a, b) in pairs if a != b), len(other))]


def shared_end(one: str, other: str) -> str:
    return shared_start(one[::-1], other[::-1])[::-1]


class _Decompositions(dict[int, str]):
    def __missing__(self, code: int) -> str:
        return self.setdefault(code, unicodedata.normalize("NFD", clean(chr(code))))


_DECOMPOSED = _Decompositions()


class _Converted:
    """A text converted character by character. The way back is worked out for one chunk when it
    is asked for, since a `Projection` of every word or syllable takes seconds for a large file."""

    def __init__(self, origin: str, convert: Callable[[str], str]) -> None:
        self._convert = convert
        self._chunks: list[str] = _CHUNK.findall(origin)
        parts = list(map(convert, self._chunks))
        self.text = "".join(parts)
        self._origin_starts = [0, *accumulate(map(len, self._chunks[:-1]))]
        self._starts = [0, *accumulate(map(len, parts[:-1]))]

    def origin(self, offset: int) -> tuple[int, bool]:
        """Where the character that yields `offset` begins, and whether its yield begins there."""
        index = bisect_right(self._starts, offset) - 1
        chunk, within = self._chunks[index], offset - self._starts[index]

        def yielded(length: int) -> int:
            return len(self._convert(chunk[:length]))

        length = bisect_right(range(len(chunk) + 1), within, key=yielded) - 1
        return self._origin_starts[index] + length, yielded(length) == within

    def whole_characters(self, start: int, end: int) -> Range | None:
        (low, whole_start), (high, whole_end) = self.origin(start), self.origin(end)
        return (low, high) if whole_start and whole_end else None


_converted = lru_cache(maxsize=16)(_Converted)


def _gaps(text: str) -> dict[int, str]:
    """Each run of whitespace, by the number of other characters before it."""
    gaps, removed = {}, 0
    for gap in re.finditer(r"\s+", text):
        gaps[gap.start() - removed] = gap[0]
        removed += len(gap[0])
    return gaps


def _indices(text: str, needle: str, apart: bool) -> Iterator[int]:
    step = len(needle) if apart and len(needle) >= _LONG else 1
    at = text.find(needle) if needle else -1
    while at >= 0:
        yield at
        at = text.find(needle, at + step)


def _splits_letter(text: str, offset: int) -> bool:
    if offset == len(text) or text[offset].isascii():
        return False
    before = unicodedata.normalize("NFC", text[max(0, offset - 3) : offset])
    return len(unicodedata.normalize("NFC", before + text[offset])) == len(before)
