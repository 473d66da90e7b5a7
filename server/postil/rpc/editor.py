"""One connected client: the daemon's `Client`, in LSP's terms."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import count

from lsprotocol import types as lsp

from postil.core.effects import Notice
from postil.core.reading import excerpt
from postil.daemon.clients import Change
from postil.daemon.daemon import Daemon
from postil.daemon.desk import Desk
from postil.hosts.follower import Progress
from postil.hosts.port import Approval, Environment
from postil.rpc import places, present, uris
from postil.rpc.connection import ClientGone, Connection
from postil.rpc.window import Window
from postil.rpc.wire.objects import SessionsChanged
from postil.text.positions import LineIndex
from postil.text.projection import Range

STATUS_CHANGED = "postil/statusChanged"
SESSIONS_CHANGED = "postil/sessionsChanged"
ALLOW, DENY = "Allow", "Deny"

_MESSAGE_TYPES = {
    "info": lsp.MessageType.Info,
    "warning": lsp.MessageType.Warning,
    "error": lsp.MessageType.Error,
}
_SEVERITIES = {
    "failed": lsp.DiagnosticSeverity.Error,
    "skipped": lsp.DiagnosticSeverity.Warning,
    "waiting": lsp.DiagnosticSeverity.Warning,
    "processed": lsp.DiagnosticSeverity.Hint,
}


class Editor:
    def __init__(self, daemon: Daemon, connection: Connection) -> None:
        self.daemon = daemon
        self.connection = connection
        self._windows: dict[str, Window] = {}
        # Shared by all windows, so that a version from before a close never names another text.
        self._versions = count(1)

    @property
    def env(self) -> Environment:
        return self.connection.env

    def wants(self, option: str) -> bool:
        return self.connection.options.get(option) is not False

    def _supports(self, *path: str) -> bool:
        start: object = self.connection.client_capabilities
        return bool(reduce(lambda value, name: getattr(value, name, None), path, start))

    def range(self, lines: LineIndex, place: Range) -> lsp.Range:
        return places.to_range(lines, place, self.connection.encoding)

    def place(self, lines: LineIndex, selection: lsp.Range) -> Range:
        return places.from_range(lines, selection, self.connection.encoding)

    async def desk(self, session: str, token: int | str | None = None) -> Desk:
        if session in self.daemon.desks:
            return await self.daemon.desk(session, self)
        with self._progress(token) as progress:
            return await self.daemon.desk(session, self, progress)

    def window(self, desk: Desk) -> Window:
        window = self._windows.get(desk.session.key)
        if window is None or window.session is not desk.session:
            window = self._windows[desk.session.key] = Window(desk.session, self._versions)
        return window

    def subscribe(self, desk: Desk) -> None:
        self.window(desk)
        desk.subscribe(self)

    def close(self, desk: Desk) -> None:
        desk.leave(self)
        window = self._windows.pop(desk.session.key, None)
        if window and window.on_screen():
            self._send_diagnostics(desk.session.key, [])

    def publish(self, session: str, revision: int, change: Change) -> None:
        window = self._windows[session]
        version = window.version if change.transcript_changed else None
        news = present.change(window.session, revision, change, version)
        self.connection.notify(STATUS_CHANGED, news)
        if change.transcript_changed:
            self.ask_to_refetch(window)
        if change.notes or change.removed_notes:
            self.diagnose(window)

    def ask_to_refetch(self, window: Window) -> None:
        async def ask() -> None:
            with suppress(ClientGone):
                params = lsp.TextDocumentContentRefreshParams(uri=uri)
                await self.connection.request(lsp.WORKSPACE_TEXT_DOCUMENT_CONTENT_REFRESH, params)

        uri = uris.of(uris.Address(window.session.key))
        shown = window.on_screen()
        stale = shown and shown.version != window.version
        if stale and self._supports("workspace", "text_document_content") and window.is_standard:
            self.daemon.tasks.start_soon(ask)

    def diagnose(self, window: Window) -> None:
        document = window.on_screen()
        if document is None or not self.wants("diagnostics"):
            return
        diagnostics = [
            lsp.Diagnostic(
                range=self.range(document.lines, mark.range),
                message=mark.view.note.text.strip() or "Highlight",
                severity=_SEVERITIES.get(mark.view.phase, lsp.DiagnosticSeverity.Information),
                code=mark.view.phase,
                source="postil",
                data={"annotationId": mark.view.note.id},
            )
            for mark in places.note_marks(window.session.controller, document)
        ]
        self._send_diagnostics(window.session.key, diagnostics)

    def _send_diagnostics(self, session: str, diagnostics: list[lsp.Diagnostic]) -> None:
        if self.wants("diagnostics"):
            uri = uris.of(uris.Address(session))
            params = lsp.PublishDiagnosticsParams(uri=uri, diagnostics=diagnostics)
            self.connection.notify(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS, params)

    def tell(self, notice: Notice) -> None:
        self.connection.show(notice.message, _MESSAGE_TYPES[notice.level])

    def sessions_changed(self) -> None:
        self.connection.notify(SESSIONS_CHANGED, SessionsChanged())

    async def approve(self, agent: str, approval: Approval) -> bool | None:
        # The detail goes whole: what the user does not see, they cannot have agreed to.
        question = lsp.ShowMessageRequestParams(
            type=lsp.MessageType.Warning,
            message=f"{agent} wants to use {excerpt(approval.tool)}. {approval.detail}".strip(),
            actions=[lsp.MessageActionItem(title=ALLOW), lsp.MessageActionItem(title=DENY)],
        )
        try:
            chosen = await self.connection.request(lsp.WINDOW_SHOW_MESSAGE_REQUEST, question)
        except ClientGone:
            return None
        return None if chosen is None else bool(chosen.title == ALLOW)

    @contextmanager
    def _progress(self, token: int | str | None) -> Iterator[Progress]:
        """Shown only once there is something to report, which a short transcript never has."""
        shown = -1
        asked = False

        async def ask_for_token() -> None:
            nonlocal token
            with suppress(ClientGone):
                params = lsp.WorkDoneProgressCreateParams(token=uuid.uuid4().hex)
                await self.connection.request(lsp.WINDOW_WORK_DONE_PROGRESS_CREATE, params)
                token = params.token

        def send(value: object) -> None:
            assert token is not None
            self.connection.notify(lsp.PROGRESS, lsp.ProgressParams(token=token, value=value))

        def report(fraction: float) -> None:
            nonlocal shown, asked
            percent = min(100, int(fraction * 100))
            if token is None:
                if not asked and self._supports("window", "work_done_progress"):
                    asked = True
                    self.daemon.tasks.start_soon(ask_for_token)
            elif shown < 0:
                shown = percent
                send(lsp.WorkDoneProgressBegin(title="Reading the transcript", percentage=percent))
            elif percent >= shown + 5:
                shown = percent
                send(lsp.WorkDoneProgressReport(percentage=percent))

        try:
            yield report
        finally:
            if shown >= 0:
                send(lsp.WorkDoneProgressEnd())
