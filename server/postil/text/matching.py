"""Finding given words in a text. Only differences that a reader cannot see are forgiven."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache

from postil.text.positions import clean
from postil.text.projection import Projection, Range

_CR = re.compile(r"\r\n?")
_CR_OR_NON_ASCII = re.compile(r"\r\n?|[^\x00-\x7f]")
_WORD = re.compile(r"\S+")


def find(text: str, words: str) -> Iterator[Range]:
    """Every place that holds `words`, whatever the line ends and Unicode normal form."""
    haystack, needle = _canonical(text), fold(words)
    for at in _indices(haystack.text, needle):
        if found := _whole_characters(haystack, at, at + len(needle)):
            yield found


def find_rewrapped(text: str, words: str, *, joined: bool = False) -> Iterator[Range]:
    """Like `find`, with any whitespace equal to any other.

    A line end in `words` may stand for nothing, since a terminal breaks long words and Chinese
    anywhere. With `joined` so may one in `text`, since a browser runs blocks together.
    """
    haystack, needle = _canonical(text), fold(words)
    squashed, wanted = _squashed(haystack.text), squash(needle)
    gaps = _gaps(needle.strip())
    for at in _indices(squashed.text, wanted):
        start, end = squashed.to_origin(at, at + len(wanted))
        theirs = _gaps(haystack.text[start:end])
        if (
            all("\n" in gaps[place] for place in gaps.keys() - theirs.keys())
            and all(joined and "\n" in theirs[place] for place in theirs.keys() - gaps.keys())
            and (found := _whole_characters(haystack, start, end))
        ):
            yield found


def distinct(text: str, matches: Iterable[Range]) -> list[Range]:
    """The matches that a person would count: apart, and not ending before an accent."""
    kept: list[Range] = []
    for start, end in matches:
        if (not kept or start >= kept[-1][1]) and not _splits_letter(text, end):
            kept.append((start, end))
    return kept


def fold(text: str) -> str:
    """The form in which texts are compared."""
    return _CR.sub("\n", text) if text.isascii() else _project(text).text


def squash(text: str) -> str:
    return "".join(text.split())


def shared_start(one: str, other: str) -> str:
    pairs = enumerate(zip(one, other, strict=False))
    return one[: next((at for at, (a, b) in pairs if a != b), len(other))]


def shared_end(one: str, other: str) -> str:
    return shared_start(one[::-1], other[::-1])[::-1]


def _project(text: str) -> Projection:
    text = clean(text)
    suspects = _CR if unicodedata.is_normalized("NFD", text) else _CR_OR_NON_ASCII
    pieces, at = [], 0
    for match in suspects.finditer(text):
        folded = "\n" if match[0][0] == "\r" else unicodedata.normalize("NFD", match[0])
        if folded != match[0]:
            pieces += [(text[at : match.start()], at, match.start()), (folded, *match.span())]
            at = match.end()
    return Projection([*pieces, (text[at:], at, len(text))])


_canonical = lru_cache(maxsize=8)(_project)


@lru_cache(maxsize=8)
def _squashed(text: str) -> Projection:
    return Projection((word[0], *word.span()) for word in _WORD.finditer(text))


def _gaps(text: str) -> dict[int, str]:
    """Each run of whitespace, by the number of other characters before it."""
    gaps, removed = {}, 0
    for gap in re.finditer(r"\s+", text):
        gaps[gap.start() - removed] = gap[0]
        removed += len(gap[0])
    return gaps


def _indices(text: str, needle: str) -> Iterator[int]:
    at = text.find(needle) if needle else -1
    while at >= 0:
        yield at
        at = text.find(needle, at + 1)


def _whole_characters(haystack: Projection, start: int, end: int) -> Range | None:
    found = haystack.to_origin(start, end)
    return found if haystack.from_origin(*found) == (start, end) else None


def _splits_letter(text: str, offset: int) -> bool:
    if offset == len(text) or text[offset].isascii():
        return False
    before = unicodedata.normalize("NFC", text[max(0, offset - 3) : offset])
    return len(unicodedata.normalize("NFC", before + text[offset])) == len(before)
