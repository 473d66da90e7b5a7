"""A text derived from another, which remembers where each of its characters came from."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

Range = tuple[int, int]


class _Run(NamedTuple):
    """One side's characters map one to one onto the other's if there are as many. If not, as
    with `&amp;` and `&`, the run cannot be divided."""

    origin_start: int
    origin_end: int
    start: int
    end: int

    @property
    def divisible(self) -> bool:
        return self.origin_end - self.origin_start == self.end - self.start


_ORIGIN_START, _ORIGIN_END, _START, _END = (itemgetter(field) for field in range(4))


class Projection:
    """Built from pieces `(text, start, end)`: some text and the range that it stands for, in
    the order of the origin."""

    def __init__(self, pieces: Iterable[tuple[str, int, int]]) -> None:
        self._runs: list[_Run] = []
        parts, length = [], 0
        for part, start, end in pieces:
            if part:
                parts.append(part)
                self._runs.append(_Run(start, end, length, length + len(part)))
                length += len(part)
        self.text = "".join(parts)

    def to_origin(self, start: int, end: int) -> Range:
        """The smallest range of the origin that yields `text[start:end]`, which is not empty."""
        first = self._runs[bisect_right(self._runs, start, key=_END)]
        last = self._runs[bisect_left(self._runs, end, key=_START) - 1]
        return (
            first.origin_start + (start - first.start if first.divisible else 0),
            last.origin_end - (last.end - end if last.divisible else 0),
        )

    def from_origin(self, start: int, end: int) -> Range:
        """What a range of the origin yields. If that is nothing, an empty range at its place."""
        after = bisect_right(self._runs, start, key=_ORIGIN_END)
        if after == len(self._runs):
            return len(self.text), len(self.text)
        first = self._runs[after]
        low = first.start + (max(0, start - first.origin_start) if first.divisible else 0)
        if end <= max(start, first.origin_start):
            return low, low
        last = self._runs[bisect_left(self._runs, end, key=_ORIGIN_START) - 1]
        return low, last.end - (max(0, last.origin_end - end) if last.divisible else 0)


def without(text: str, ranges: Iterable[Range]) -> Projection:
    """`text` with sorted `ranges` left out."""
    pieces, at = [], 0
    for start, end in ranges:
        pieces.append((text[at:start], at, start))
        at = max(at, end)
    return Projection([*pieces, (text[at:], at, len(text))])


def trimmed(text: str, start: int, end: int) -> Range:
    """The range without the whitespace at its ends. It is empty if there is nothing else."""
    content = text[start:end].lstrip()
    start = end - len(content)
    return start, start + len(content.rstrip())
