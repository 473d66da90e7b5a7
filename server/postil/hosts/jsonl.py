"""Reading a growing file of JSON lines in bounded memory."""

import json
import zlib
from collections.abc import Iterator
from typing import BinaryIO, TypeVar

import msgspec
from attrs import define

T = TypeVar("T")

MAX_LINE_BYTES = 16 * 1024 * 1024
STEP_BYTES = 2 * 1024 * 1024
_SAMPLE_BYTES = 512


@define
class Cursor:
    """A place in a file that can tell whether the file is still the one it was taken in."""

    offset: int = 0
    checksum: int = 0

    def holds(self, file: BinaryIO) -> bool:
        return self.checksum == _checksum(file, self.offset)

    def move(self, file: BinaryIO, offset: int) -> None:
        self.offset = offset
        self.checksum = _checksum(file, offset)


def _checksum(file: BinaryIO, offset: int) -> int:
    size = min(offset, _SAMPLE_BYTES)
    file.seek(0)
    head = file.read(size)
    file.seek(offset - size)
    return zlib.crc32(head + file.read(size))


def lines(file: BinaryIO, cursor: Cursor, end: int) -> Iterator[bytes | None]:
    """About `STEP_BYTES` of whole lines from `cursor`, up to offset `end`; then it is moved.

    A line of more than `MAX_LINE_BYTES` is None. A last line with no newline is still being
    written, and is left for next time.
    """
    offset = cursor.offset
    file.seek(offset)
    while offset < min(end, cursor.offset + STEP_BYTES):
        piece = file.readline(MAX_LINE_BYTES + 1)
        line = piece if len(piece) <= MAX_LINE_BYTES else None
        size = len(piece)
        while piece and not piece.endswith(b"\n"):
            piece = file.readline(STEP_BYTES)
            size += len(piece)
        if not piece:
            break
        offset += size
        yield line
    cursor.move(file, offset)


def decode(line: bytes | msgspec.Raw, decoder: msgspec.json.Decoder[T]) -> T:
    """Decode one record, or raise ValueError.

    Agents written in JavaScript can log half a surrogate pair, which msgspec, SQLite and the
    Markdown parser all refuse. It becomes U+FFFD, which keeps every UTF-16 offset.
    """
    try:
        try:
            return decoder.decode(line)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            text = json.dumps(json.loads(bytes(line)), ensure_ascii=False)
            whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            return decoder.decode(whole)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(str(error)) from error
