"""pygls, fitted to a daemon. Every use of its private names is in this file.

On its own pygls runs handlers as loose tasks that it may cancel, ends the process on `exit`, keeps
a copy of every open file, and leaves a request unanswered if the result cannot be written.
"""

import inspect
import logging
import types
from collections.abc import Awaitable, Callable, Generator, Mapping
from concurrent.futures import Future
from typing import Any

import anyio
import attrs
from anyio.abc import TaskGroup
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcInternalError
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol

from postil import __version__
from postil.rpc import framing
from postil.rpc.converter import converter

INTERNAL_ERROR = "Postil failed unexpectedly. `postil doctor` says where its log is."

logger = logging.getLogger(__name__)


class _Server(LanguageServer):
    def report_server_error(self, error: Exception, source: Any) -> None:
        """The client has its error already; pygls would also show it as a message."""


class Protocol(LanguageServerProtocol):
    _write: Callable[[bytes], None]
    _tasks: TaskGroup
    _started: anyio.Event | None = None

    @classmethod
    def create(cls, write: Callable[[bytes], None]) -> "Protocol":
        server = _Server(
            "postil", __version__, protocol_cls=cls, converter_factory=lambda: converter
        )
        protocol = server.protocol
        assert isinstance(protocol, cls)
        protocol._write = write
        return protocol

    def route(self, handlers: Mapping[str, Callable[[Any], Any]], tasks: TaskGroup) -> None:
        """Replace pygls's built-in methods, but for `shutdown`. Async handlers run in `tasks`."""
        self.fm.builtin_features.clear()
        self.fm.add_builtin_feature(lsp.SHUTDOWN, self.lsp_shutdown)
        for method, handler in handlers.items():
            self.fm.add_builtin_feature(method, handler)
        self._tasks = tasks

    @property
    def is_shut_down(self) -> bool:
        return self._shutdown

    def negotiate(self, params: lsp.InitializeParams) -> lsp.InitializeResult:
        # The generator pauses only for a handler among the user's features, and we have none.
        try:
            next(self.lsp_initialize(params))
        except StopIteration as finished:
            result: lsp.InitializeResult = finished.value
        return result

    async def dispatch(self, message: Any) -> None:
        """Returns once the handler has finished or has to wait for something."""
        self._started = None
        self.handle_message(message)
        if self._started is not None:
            await self._started.wait()

    def answered(self, response: dict[str, Any]) -> None:
        """Settle one of our requests. An error, or a result of the wrong type, cancels it."""
        future = self._request_futures.get(response.get("id", ""))
        if future is None:
            return
        if response.get("error") is not None:
            future.cancel()
            return
        members = {"jsonrpc": "2.0", "id": response["id"], "result": response.get("result")}
        try:
            self.handle_message(self.structure_message(members))
        except Exception:
            future.cancel()

    def abandon_requests(self) -> None:
        for future in list(self._request_futures.values()):
            future.cancel()

    def send_error(self, id: int | str | None, code: int, message: str) -> None:
        self._write(framing.encode({"id": id, "error": {"code": code, "message": message}}))

    def _execute_handler(
        self,
        msg_id: int | str,
        handler: Callable[[Any], Any],
        callback: Callable[[Future[Any]], None],
        args: tuple[Any, ...] | None = None,
        kwargs: dict[str, Any] | None = None,
    ) -> None:
        if not inspect.iscoroutinefunction(handler):
            super()._execute_handler(msg_id, handler, callback, args, kwargs)
            return
        started = self._started = anyio.Event()

        async def run() -> None:
            outcome: Future[Any] = Future()
            try:
                outcome.set_result(await _telling_waits(handler(*args or ()), started.set))
            except Exception as error:
                outcome.set_exception(error)
            callback(outcome)
            started.set()

        self._tasks.start_soon(run)

    def _send_data(self, data: Any) -> None:
        members = attrs.asdict(data, recurse=False)
        if "method" in members and members["params"] is None:
            del members["params"]
        try:
            frame = framing.encode(converter.unstructure(members))
        except Exception:
            logger.exception("Could not write %s", members.get("method", "a response"))
            if "method" not in members:
                self.send_error(members["id"], JsonRpcInternalError.CODE, INTERNAL_ERROR)
            elif "id" in members:
                self._request_futures[members["id"]].cancel()
        else:
            self._write(frame)


@types.coroutine
def _telling_waits(work: Awaitable[Any], waits: Callable[[], None]) -> Generator[Any, Any, Any]:
    """`await work`, calling `waits` whenever it blocks.

    A checkpoint, such as taking a free lock, yields None to the event loop and does not count.
    """
    steps = work.__await__()
    try:
        awaited = next(steps)
        while True:
            if awaited is not None:
                waits()
            try:
                woken_with = yield awaited
            except BaseException as error:
                awaited = steps.throw(error)
            else:
                awaited = steps.send(woken_with)
    except StopIteration as finished:
        return finished.value
