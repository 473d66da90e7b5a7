"""The one way in which Postil says no."""

from enum import StrEnum


class Reason(StrEnum):
    ALREADY_CLAIMED = "ALREADY_CLAIMED"
    AMBIGUOUS = "AMBIGUOUS"
    ATTACHMENT_CHANGED = "ATTACHMENT_CHANGED"
    CONFLICT = "CONFLICT"
    DISABLED = "DISABLED"
    EMPTY = "EMPTY"
    FROZEN = "FROZEN"
    INVALID = "INVALID"
    LIMIT = "LIMIT"
    LONG_SELECTION = "LONG_SELECTION"
    NOT_FOUND = "NOT_FOUND"
    NOT_LIVE = "NOT_LIVE"
    OUT_OF_RANGE = "OUT_OF_RANGE"
    READ_ONLY = "READ_ONLY"
    RUNNING = "RUNNING"
    STALE = "STALE"
    STORE = "STORE"
    UNAVAILABLE = "UNAVAILABLE"
    UNCERTAIN = "UNCERTAIN"
    UNFINISHED_EDIT = "UNFINISHED_EDIT"
    UNKNOWN_SESSION = "UNKNOWN_SESSION"
    UNREADABLE = "UNREADABLE"


class Refusal(Exception):
    """A request that cannot be carried out.

    The message is a sentence for the user: the cause, then what to do. It never quotes a note,
    since it may be logged. `details` are JSON values for clients, under camelCase names.
    """

    def __init__(self, reason: Reason, message: str, **details: object) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.details = details
