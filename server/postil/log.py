"""The daemon's log: bounded, and free of what people and agents wrote.

Libraries quote their input in log records and in the text of exceptions. So only Postil's own
messages are written, and an exception is reduced to its type and the places that it passed through.
"""

import logging
import traceback
from logging.handlers import RotatingFileHandler

from postil import home
from postil.core.refusal import Refusal

MAX_FILE_BYTES = 1 << 20
_MAX_MESSAGE = 2_000
_MAX_RECORD = 20_000


def start(directory: str) -> logging.Logger:
    handler = RotatingFileHandler(
        home.log_path(directory),
        maxBytes=MAX_FILE_BYTES,
        backupCount=1,
        encoding="utf-8",
        errors="replace",
    )
    handler.setFormatter(_Discreet())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    # Otherwise a record that cannot be written goes to stderr with its arguments.
    logging.raiseExceptions = False
    logging.captureWarnings(True)
    # It reports every refused request as an error.
    logging.getLogger("pygls").setLevel(logging.CRITICAL)
    logger = logging.getLogger("postil")
    logger.setLevel(logging.INFO)
    return logger


def cause(error: BaseException) -> str:
    """As much about an exception as is sure to quote no note or transcript."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(cause(inner) for inner in error.exceptions)
    if isinstance(error, Refusal):
        return error.message
    name = type(error).__name__
    if isinstance(error, ImportError):
        return f"{name}: {error}"
    if isinstance(error, OSError) and error.strerror:
        return f"{name}: {error.strerror}"
    if code := getattr(error, "sqlite_errorname", None):
        return f"{name}: {code}"
    return name


class _Discreet(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        heading = f"{self.formatTime(record)} {record.process} {record.levelname} {record.name}"
        lines = [f"{heading}: {_message(record)[:_MAX_MESSAGE]}"]
        if record.exc_info and record.exc_info[1]:
            lines += _trace(record.exc_info[1], set())
        return "\n".join(lines)[:_MAX_RECORD]


def _message(record: logging.LogRecord) -> str:
    if record.name.partition(".")[0] != "postil":
        return f"a message from {record.filename}:{record.lineno}"
    if record.args and isinstance(record.args, tuple):
        return str(record.msg) % tuple(
            cause(argument) if isinstance(argument, BaseException) else argument
            for argument in record.args
        )
    return record.getMessage()


def _trace(error: BaseException, seen: set[int]) -> list[str]:
    seen.add(id(error))
    lines = [f"  {cause(error)}"]
    lines += (
        f"    {frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    )
    grouped = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for inner in (*grouped, error.__cause__ or error.__context__):
        if inner is not None and id(inner) not in seen:
            lines += _trace(inner, seen)
    return lines
