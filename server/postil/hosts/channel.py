"""JSON-RPC, one message per line, with an agent's process or socket."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream
from anyio.streams.buffered import BufferedByteReceiveStream

from postil.core.refusal import Reason, Refusal

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
CALL_TIMEOUT = 30.0

_GONE = (
    anyio.BrokenResourceError,
    anyio.ClosedResourceError,
    anyio.DelimiterNotFound,
    anyio.IncompleteRead,
    OSError,
)

# Gets each request and notification from the agent. For a request, its result is the answer.
Handler = Callable[[str, Any], Awaitable[object]]


class NoAnswer(Refusal):
    """The agent hung or went away, so it may or may not have acted."""

    def __init__(self, message: str) -> None:
        super().__init__(Reason.UNAVAILABLE, message)


class AgentError(Refusal):
    """The agent answered with an error."""

    def __init__(self, agent: str, error: dict[str, Any]) -> None:
        super().__init__(Reason.UNAVAILABLE, f"{agent} said: {error.get('message')}")
        self.error = error


class Channel:
    def __init__(
        self, agent: str, receive: ByteReceiveStream, send: ByteSendStream, handle: Handler
    ) -> None:
        self.closed = False
        self._agent = agent
        self._receive = BufferedByteReceiveStream(receive)
        self._send = send
        self._handle = handle
        self._ids = count(1)
        self._writing = anyio.Lock()
        self._waiting: dict[int, anyio.Event] = {}
        self._answers: dict[int, dict[str, Any]] = {}

    async def run(self) -> None:
        """Read until the other side closes. Calls work only while this runs."""
        try:
            async with anyio.create_task_group() as tasks:
                with suppress(*_GONE):
                    while True:
                        line = await self._receive.receive_until(b"\n", MAX_MESSAGE_BYTES)
                        message = _parse(line)
                        if "method" in message:
                            tasks.start_soon(self._serve, message)
                        elif message.get("id") in self._waiting:
                            self._answers[message["id"]] = message
                            self._waiting[message["id"]].set()
                await anyio.lowlevel.checkpoint()
                tasks.cancel_scope.cancel()
        finally:
            self.closed = True
            for event in self._waiting.values():
                event.set()

    async def call(self, method: str, params: object, timeout: float = CALL_TIMEOUT) -> Any:
        call_id = next(self._ids)
        answered = self._waiting[call_id] = anyio.Event()
        try:
            with anyio.move_on_after(timeout) as waiting:
                if not self.closed:
                    await self._write({"id": call_id, "method": method, "params": params})
                    await answered.wait()
        finally:
            del self._waiting[call_id]
            answer = self._answers.pop(call_id, None)
        if answer is None and waiting.cancelled_caught:
            raise NoAnswer(f"{self._agent} did not answer within {timeout:.0f} seconds.")
        if answer is None:
            raise self._gone()
        if answer.get("error"):
            raise AgentError(self._agent, answer["error"])
        return answer.get("result")

    async def notify(self, method: str, params: object) -> None:
        await self._write({"method": method, "params": params})

    async def _serve(self, message: dict[str, Any]) -> None:
        answer: dict[str, object]
        try:
            answer = {"result": await self._handle(message["method"], message.get("params"))}
        except Refusal as refusal:
            answer = {"error": {"code": -32603, "message": refusal.message}}
        if "id" in message:
            with suppress(NoAnswer):
                await self._write({"id": message["id"], **answer})

    async def _write(self, message: dict[str, object]) -> None:
        try:
            async with self._writing:
                await self._send.send(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        except _GONE as error:
            raise self._gone() from error

    def _gone(self) -> NoAnswer:
        return NoAnswer(f"The connection to {self._agent} broke before it answered.")


def _parse(line: bytes) -> dict[str, Any]:
    """A program may print other things on the same stream; they are no concern of ours."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}
