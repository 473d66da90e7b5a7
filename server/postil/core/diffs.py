"""The files that a turn changed."""

from attrs import frozen


@frozen
class FileDiff:
    """`hunks` is unified diff text, from the first `@@` line on.

    For a file with no text diff it is empty and `omitted` says why ("binary", "too large").
    """

    index: int
    path: str
    hunks: str
    omitted: str | None = None


@frozen
class TurnDiff:
    turn: int
    seq: int
    files: tuple[FileDiff, ...]
