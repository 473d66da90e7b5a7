"""The user's files: those that notes are written on, and those attached to a batch."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

import anyio

from postil.core.refusal import Reason, Refusal
from postil.core.targets import File
from postil.hosts.port import Upload


def name_in(directory: str, path: Path) -> str:
    """What a note calls a file: relative to the session's directory, if it lies inside."""
    path, root = Path(os.path.realpath(path)), Path(os.path.realpath(directory))
    inside = directory and path.is_relative_to(root)
    return (path.relative_to(root) if inside else path).as_posix()


async def read_file(directory: str, name: str, content: str | None, limit: int) -> File:
    """The file as the editor has it (`content`), else as it is on disk."""
    if content is None:
        data = await anyio.to_thread.run_sync(_read, Path(directory, name), limit)
    elif len(data := content.encode()) > limit:
        raise _too_large(name, limit)
    try:
        return File(name, data, data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        return File(name, data, None)


async def read_uploads(paths: Sequence[str], limit: int) -> tuple[Upload, ...]:
    uploads: list[Upload] = []
    for path in map(Path, paths):
        data = await anyio.to_thread.run_sync(_read, path, limit)
        uploads.append(Upload(path.name, data))
        if sum(len(upload.data) for upload in uploads) > limit:
            raise _too_large("Together, the attachments", limit)
    return tuple(uploads)


def check_attachable(path: str, limit: int) -> None:
    if not Path(path).is_absolute():
        raise Refusal(Reason.INVALID, f"Give the attachment {path} by its absolute path.")
    _read(Path(path), limit, contents=False)


def _read(path: Path, limit: int, *, contents: bool = True) -> bytes:
    try:
        found = path.stat()
        # Reading a pipe or a device could take for ever.
        if not stat.S_ISREG(found.st_mode):
            raise Refusal(Reason.INVALID, f"{path} is not a regular file.")
        if found.st_size > limit:
            raise _too_large(str(path), limit)
        return path.read_bytes() if contents else b""
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise Refusal(Reason.NOT_FOUND, f"There is no file {path}.") from error
    except OSError as error:
        raise Refusal(Reason.UNREADABLE, f"{path} cannot be read: {error.strerror}.") from error


def _too_large(what: str, limit: int) -> Refusal:
    return Refusal(Reason.LIMIT, f"{what}: over the limit of {limit:,} bytes.")
