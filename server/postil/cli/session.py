"""One session's state as the daemon last told it."""

import time
from collections.abc import Callable
from typing import Any

from postil.cli.client import Client
from postil.cli.failures import Disconnected, Json

_MOST_RECONNECTS = 5
_COLLECTIONS = {
    "annotations": ("annotationId", "removed"),
    "submissions": ("submissionId", "removedSubmissions"),
    "buffers": ("bufferId", "removedBuffers"),
}


class Session:
    def __init__(self, client: Client, key: str) -> None:
        self.client = client
        self.key = key
        self.state: Json = {}
        self._by_id: dict[str, dict[str, Json]] = {}
        self._early: list[Json] | None = []
        client.listeners.append(self._changed)
        self.open()

    @property
    def notes(self) -> dict[str, Json]:
        return self._by_id["annotations"]

    @property
    def batches(self) -> dict[str, Json]:
        return self._by_id["submissions"]

    @property
    def unfinished(self) -> dict[str, Json]:
        """The buffers that hold text."""
        return {key: buffer for key, buffer in self._by_id["buffers"].items() if buffer["text"]}

    def request(self, method: str, **params: object) -> Any:
        return self.client.request(method, session=self.key, **params)

    def repeatable(self, method: str, **params: object) -> Any:
        """A request that is safe to make twice, and so need not fail with the daemon."""
        try:
            return self.request(method, **params)
        except Disconnected:
            return self.request(method, **params)

    def open(self) -> None:
        # A change may overtake the answer that it follows.
        self._early = []
        self.state = self.request("open")
        for name, (id_field, _) in _COLLECTIONS.items():
            self._by_id[name] = {each[id_field]: each for each in self.state.pop(name)}
        early, self._early = self._early, None
        for change in early:
            self._apply(change)

    def close(self) -> None:
        """Stop following, so that approvals go to a client that can answer them."""
        self.request("close")

    def numbered(self) -> dict[str, Json]:
        """Every note by id, oldest first, with the `number` that people call it by.

        The trash is counted, so deleting a note renumbers no other.
        """
        trash = {each["annotationId"]: each for each in self.repeatable("trash")["annotations"]}
        notes = sorted((self.notes | trash).items(), key=lambda at: (at[1]["createdAt"], at[0]))
        return {key: {"number": number, **note} for number, (key, note) in enumerate(notes, 1)}

    def until(self, condition: Callable[[], object], seconds: float | None) -> bool:
        """Follow the session, through the daemon's death if need be. False if time ran out."""
        deadline = None if seconds is None else time.monotonic() + seconds
        deaths, connected = 0, True
        while True:
            try:
                if not connected:
                    self.open()
                    connected = True
                if condition():
                    return True
                left = None if deadline is None else deadline - time.monotonic()
                if left is not None and left <= 0:
                    return False
                # In short waits, since Windows does not interrupt one for Ctrl-C.
                self.client.listen(1 if left is None else min(left, 1))
            except Disconnected as lost:
                deaths, connected = deaths + 1, False
                if lost.on_purpose or deaths > _MOST_RECONNECTS:
                    raise

    def _changed(self, method: str, change: Json) -> None:
        if method == "postil/statusChanged" and change["session"] == self.key:
            if self._early is None:
                self._apply(change)
            else:
                self._early.append(change)

    def _apply(self, change: Json) -> None:
        if change["revision"] <= self.state["revision"]:
            return
        for name, (id_field, removed) in _COLLECTIONS.items():
            self._by_id[name].update({each[id_field]: each for each in change.get(name, ())})
            for key in change.get(removed, ()):
                self._by_id[name].pop(key, None)
        for name in ("revision", "composer", "activity", "capabilities", "warnings"):
            if change.get(name) is not None:
                self.state[name] = change[name]
