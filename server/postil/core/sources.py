"""What a note is written on. Each source names content that can no longer change."""

from typing import Any, Literal

from attrs import frozen


@frozen
class MessageSource:
    """A finished reply."""

    message_id: str
    message_seq: int
    whole: bool = False


@frozen
class Lines:
    """Lines and UTF-16 columns, counted from 1. The end column is exclusive."""

    start_line: int
    start_column: int
    end_line: int
    end_column: int


@frozen
class FileSource:
    """A workspace file as it was when the note was written. No `lines` means the whole file.

    `path` has forward slashes and is relative to the session's directory when it lies inside.
    `foreign` is the source object as a browser plugin wrote it, which goes out again unchanged.
    """

    path: str
    sha256: str
    size: int
    lines: Lines | None = None
    foreign: dict[str, Any] | None = None


@frozen
class TurnDiffSource:
    """Part of one file's diff in one turn. The lines are those of the file on `side`.

    `seq` and `file_index` are the host's address for the diff; `sha256` and `size` are those of
    its unified text.
    """

    turn: int
    seq: int
    file_index: int
    path: str
    sha256: str
    size: int
    side: Literal["old", "new"] = "new"
    start_line: int | None = None
    end_line: int | None = None
    foreign: dict[str, Any] | None = None


@frozen
class GitDiffSource:
    """A record from an early browser plugin. It can be read, and nothing else."""

    path: str
    foreign: dict[str, Any]


Source = MessageSource | FileSource | TurnDiffSource | GitDiffSource
