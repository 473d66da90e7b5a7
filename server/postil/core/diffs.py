"""The files that a turn changed, and the text in which they are shown."""

import re
from typing import Literal

from attrs import frozen

from postil.text.projection import Projection, Range, trimmed

Side = Literal["old", "new"]

_LINE = re.compile(r"[^\n]+\n?|\n")
_HUNK = re.compile(r"^@@ -(\d+)(?:,\d+)? \+(\d+)", re.MULTILINE)
_MARKS: dict[Side, str] = {"old": " -", "new": " +"}


@frozen
class FileDiff:
    """`hunks` is unified diff text, from the first `@@` line on.

    For a file with no text diff it is empty and `omitted` says why ("binary", "too large").
    """

    index: int
    path: str
    hunks: str
    omitted: str | None = None

    def hunk_at(self, offset: int) -> Range:
        starts = [hunk.start() for hunk in _HUNK.finditer(self.hunks)]
        start = max((each for each in starts if each <= offset), default=0)
        end = min((each for each in starts if each > start), default=len(self.hunks))
        return trimmed(self.hunks, start, end)

    def lines(self, start: int, end: int) -> tuple[Side, int | None, int | None]:
        """The file's lines that a range covers: the new ones, unless it only removes."""
        covered: dict[Side, list[int]] = {"old": [], "new": []}
        numbers: dict[Side, int] = {"old": 1, "new": 1}
        marks = set()
        for line in _LINE.finditer(self.hunks):
            if hunk := _HUNK.match(line[0]):
                numbers = {"old": int(hunk[1]), "new": int(hunk[2])}
            for side in covered:
                if line[0][0] in _MARKS[side]:
                    if line.start() < end and start < line.end():
                        covered[side].append(numbers[side])
                        marks.add(line[0][0])
                    numbers[side] += 1
        chosen: Side = "old" if "-" in marks and "+" not in marks else "new"
        return chosen, min(covered[chosen], default=None), max(covered[chosen], default=None)

    def side(self, side: Side) -> Projection:
        """One side's lines without their marks, which is what DSH's browser quotes."""
        return Projection(
            (line[0][1:], line.start() + 1, line.end())
            for line in _LINE.finditer(self.hunks)
            if line[0][0] in _MARKS[side]
        )


@frozen
class TurnDiff:
    turn: int
    seq: int
    files: tuple[FileDiff, ...]


@frozen
class Section:
    """Where one file is in a `DiffText`. Its hunks begin at `body`."""

    file: FileDiff
    start: int
    body: int
    end: int


class DiffText:
    def __init__(self, diff: TurnDiff) -> None:
        self.diff = diff
        self.sections: list[Section] = []
        parts, at = [], 0
        for file in diff.files:
            path = " ".join(file.path.splitlines())
            head = f"--- a/{path}\n+++ b/{path}\n"
            body = file.hunks.removesuffix("\n") or f"({file.omitted or 'no change in its text'})"
            parts.append(f"{head}{body}\n")
            self.sections.append(Section(file, at, at + len(head), at + len(parts[-1])))
            at += len(parts[-1])
        self.text = "".join(parts)
