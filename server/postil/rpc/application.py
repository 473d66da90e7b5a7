"""The daemon as a language server: its methods, and its clients' comings and goings."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp

from postil.core.refusal import Refusal
from postil.daemon.daemon import Daemon
from postil.hosts.registry import builtin_hosts
from postil.rpc import present, uris
from postil.rpc.connection import Connection
from postil.rpc.converter import structure
from postil.rpc.editor import Editor
from postil.rpc.handlers import notes, outbox, passages, rewrites, sessions, standard, upkeep
from postil.rpc.router import InvalidParams, Route, Router
from postil.rpc.wire import params, results

PROTOCOL_VERSION = 1

router = Router[Editor]()
for _part in (sessions, passages, notes, outbox, rewrites, upkeep, standard):
    router.include(_part.router)


async def _note(editor: Editor, given: params.NoteParams) -> results.AnnotationResult:
    """Capture and save in one, for a client that can only run commands."""
    buffer_id = (await passages.capture(editor, given)).buffer.buffer_id
    desk = await editor.desk(given.session)
    try:
        view = desk.save(buffer_id, given.text)
    except Refusal:
        desk.suspend(buffer_id, None, editor)
        raise
    return results.AnnotationResult(annotation=present.annotation(desk.session, view))


COMMANDS = {
    method.replace("/", "."): route
    for method, route in router.routes.items()
    if route.is_request and issubclass(route.params, params.SessionParams)
} | {"postil.note": Route(_note, params.NoteParams, results.AnnotationResult, True)}


@router.request(lsp.WORKSPACE_EXECUTE_COMMAND)
async def execute(editor: Editor, given: lsp.ExecuteCommandParams) -> Any:
    route = COMMANDS.get(given.command)
    if route is None:
        raise InvalidParams(f"There is no command {given.command[:80]}.")
    if not given.arguments or len(given.arguments) != 1:
        raise InvalidParams("params.arguments must hold one object: the command's params.")
    return await route.handler(editor, structure(given.arguments[0], route.params))


@router.notification(lsp.INITIALIZED)
def initialized(editor: Editor, given: lsp.InitializedParams) -> None:
    editor.daemon.greet(editor)


class Application:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    @classmethod
    @asynccontextmanager
    async def running(cls, home: Path) -> AsyncIterator["Application"]:
        async with Daemon.running(home, builtin_hosts(home / "hosts")) as daemon:
            yield cls(daemon)

    @property
    def busy(self) -> bool:
        return self._daemon.busy

    def connect(self, connection: Connection) -> Editor:
        editor = Editor(self._daemon, connection)
        self._daemon.arrive(editor)
        return editor

    def disconnect(self, editor: Editor) -> None:
        self._daemon.depart(editor)

    def capabilities(self, editor: Editor) -> lsp.ServerCapabilities:
        commands = editor.wants("commands")
        return lsp.ServerCapabilities(
            hover_provider=True,
            definition_provider=True,
            document_symbol_provider=True,
            folding_range_provider=True,
            code_action_provider=commands,
            execute_command_provider=(
                lsp.ExecuteCommandOptions(commands=sorted(COMMANDS)) if commands else None
            ),
            workspace=lsp.WorkspaceOptions(
                text_document_content=lsp.TextDocumentContentOptions(schemes=[uris.SCHEME])
            ),
            experimental={"postil": {"version": PROTOCOL_VERSION}},
        )
