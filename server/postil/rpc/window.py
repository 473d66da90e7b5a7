"""One connection's view of a session: which turns it shows, and the versions that it has had."""

from collections.abc import Iterator
from itertools import islice, takewhile

from postil.daemon.session import LiveSession
from postil.rpc.document import Document

FIRST_TURNS = 20
VERSIONS_KEPT = 8


class Window:
    def __init__(self, session: LiveSession, versions: Iterator[int]) -> None:
        self.session = session
        # The client fetches the text by `workspace/textDocumentContent`, so it must be told to.
        self.is_standard = False
        self._transcript = session.controller.transcript
        # The oldest turn shown. It stays put as the session grows, so that text is only appended.
        self._first: tuple[int, int] | None = None
        self._versions = versions
        self._version = 0
        self._stamp: object = None
        self._current: Document | None = None
        self._served: dict[int, Document] = {}

    @property
    def version(self) -> int:
        stamp = self._transcript.version, self._first_turn()
        if stamp != self._stamp:
            self._stamp, self._current = stamp, None
            self._version = next(self._versions)
        return self._version

    def _first_turn(self) -> int:
        generation = self._transcript.generation
        if self._first is None or self._first[0] != generation:
            newest = list(islice(self._transcript.turns_backwards(), FIRST_TURNS))
            self._first = generation, min(newest) if len(newest) == FIRST_TURNS else 0
        return self._first[1]

    def reach(self, turn: int) -> None:
        self._first = self._transcript.generation, min(turn, self._first_turn())

    def extend(self, turns: int) -> None:
        first = self._first_turn()
        older = (each for each in self._transcript.turns_backwards() if each < first)
        self.reach(min(islice(older, turns), default=first))

    def current(self) -> Document:
        version, first = self.version, self._first_turn()
        if self._current is None:
            turns = list(takewhile(lambda each: each >= first, self._transcript.turns_backwards()))
            older = any(each < first for each in self._transcript.turns_backwards())
            session = self.session
            self._current = Document(
                version,
                session.controller.reading,
                session.host.title,
                session.title,
                turns[::-1],
                older,
            )
        return self._current

    def serve(self) -> Document:
        """The current document, remembered as the one that the client now has."""
        document = self._served[self.version] = self.current()
        if len(self._served) > VERSIONS_KEPT:
            del self._served[min(self._served)]
        return document

    def on_screen(self) -> Document | None:
        return self._served[max(self._served)] if self._served else None

    def at(self, version: int | None) -> Document | None:
        """The document that a client's positions refer to."""
        if version is None:
            return self.on_screen() or self.current()
        return self.current() if version == self.version else self._served.get(version)
