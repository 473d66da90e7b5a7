"""Talking to a Codex app-server about one thread: a private one, or Codex's shared daemon."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, Process

from postil import __version__
from postil.core.refusal import Reason, Refusal
from postil.hosts.channel import CALL_TIMEOUT, AgentError, Channel, Handler, NoAnswer
from postil.hosts.codex import records
from postil.hosts.codex.home import CodexHome
from postil.hosts.port import Environment

TESTED_VERSION = "0.177.3"
# Loading a thread starts its MCP servers, and a revert loads it again.
LOAD_TIMEOUT = 90.0
_EXIT_TIMEOUT = 10.0
# What follows the sign in `[$name](target)`, which can name a skill or an app.
_LINKED_MENTION = r"[\w:-]+\]\s*\("


class AppServer:
    def __init__(self, channel: Channel, thread: str) -> None:
        # The thread is loaded in this server, which alone can start, stop and revert its turns.
        self.holds_thread = False
        self.gone = anyio.Event()
        self.channel = channel
        self._thread = thread

    async def call(self, method: str, timeout: float = CALL_TIMEOUT, **params: object) -> Any:
        try:
            return await self.channel.call(method, {"threadId": self._thread, **params}, timeout)
        except AgentError as error:
            if f"unknown variant `{method}`" in error.message:
                message = f"This Codex has no {method}. Update it to {TESTED_VERSION} or later."
                raise Refusal(Reason.UNAVAILABLE, message) from error
            raise

    async def queue(self) -> dict[str, str]:
        """The id of each waiting item, by the id that its client gave it."""
        items: dict[str, str] = {}
        cursor = None
        while True:
            page = await self.call("thread/queue/list", cursor=cursor)
            items.update((item["clientUserMessageId"], item["id"]) for item in page["data"])
            if not (cursor := page["nextCursor"]):
                return items

    async def enqueue(self, client_id: str, *texts: str) -> str:
        added = await self.call("thread/queue/add", **_input(client_id, texts))
        return str(added["queuedSubmission"]["id"])

    async def dequeue(self, item: str) -> bool:
        return bool((await self.call("thread/queue/delete", queuedSubmissionId=item))["deleted"])

    async def start_queued(self, item: str | None = None) -> bool:
        """Start an item even if the queue is paused. False if the thread is busy or it is gone."""
        try:
            await self.call("thread/queue/start", queuedSubmissionId=item)
        except AgentError:
            return False
        return True

    async def start_turn(self, client_id: str, *texts: str) -> None:
        await self.call("turn/start", **_input(client_id, texts))

    async def literal(self, text: str, cwd: str) -> list[str]:
        """`text` in parts that mention nothing. Codex would run the skill that `$name` names.

        Only real mentions are cut, so that the model gets quoted code in one piece.
        """
        if "$" not in text:
            return [text]
        listed = await self.channel.call("skills/list", {"cwds": [cwd]})
        names = [re.escape(skill["name"]) for each in listed["data"] for skill in each["skills"]]
        return re.split(rf"(?<=\$)(?={'|'.join([_LINKED_MENTION, *names])})", text)

    async def is_active(self) -> bool:
        return bool((await self.call("thread/read"))["thread"]["status"]["type"] == "active")

    async def waits_for_user(self, timeout: float) -> bool:
        flags = (await self.call("thread/read", timeout))["thread"]["status"].get("activeFlags", ())
        return "waitingOnApproval" in flags or "waitingOnUserInput" in flags

    async def last_turn(self) -> str | None:
        page = await self.call("thread/turns/list", limit=1, sortDirection="desc")
        return str(page["data"][0]["id"]) if page["data"] else None


def _input(client_id: str, texts: Sequence[str]) -> dict[str, Any]:
    parts = [{"type": "text", "text": text} for text in texts]
    return {"clientUserMessageId": client_id, "input": parts}


def program(env: Environment) -> str | None:
    return shutil.which("codex", path=env.get("PATH", ""))


async def _ignore(method: str, params: object) -> None:
    """The first answer to an approval counts, even an error, and it is the terminal's to give."""
    await anyio.sleep_forever()


@asynccontextmanager
async def private_server(
    home: CodexHome, thread: str, env: Environment, handle: Handler = _ignore
) -> AsyncIterator[AppServer]:
    """It ends when its standard input closes, so it cannot outlive Postil."""
    codex = program(env)
    if codex is None:
        message = "There is no `codex` on your editor's PATH. Add it, or hand the notes off."
        raise Refusal(Reason.UNAVAILABLE, message)
    with tempfile.TemporaryFile() as errors:
        try:
            process = await anyio.open_process(
                [os.path.abspath(codex), "app-server"],
                stderr=errors,
                cwd=home.path,
                env=home.environment(env),
                start_new_session=True,
            )
        except OSError as error:
            message = f"{codex} could not be started: {error.strerror}."
            raise Refusal(Reason.UNAVAILABLE, message) from error
        assert process.stdout is not None
        assert process.stdin is not None
        ready = False
        try:
            async with _talking(process.stdout, process.stdin, thread, handle) as server:
                ready = True
                yield server
        except NoAnswer as error:
            if ready:
                raise
            errors.seek(0)
            said = records.one_line(errors.read(4096).decode(errors="replace")) or error.message
            raise Refusal(Reason.UNAVAILABLE, f"Codex did not start: {said}") from error
        finally:
            with anyio.CancelScope(shield=True):
                await _end(process)


async def _end(process: Process) -> None:
    assert process.stdin is not None
    assert process.stdout is not None
    with anyio.move_on_after(_EXIT_TIMEOUT):
        with suppress(anyio.BrokenResourceError, OSError):
            await process.stdin.aclose()
        async for _ in process.stdout:
            pass
        await process.wait()
    if process.returncode is None:
        with suppress(OSError):
            # The `codex` that npm installs is a launcher, with the real program as its child.
            if sys.platform == "win32":
                subprocess.Popen(["taskkill", "/T", "/F", "/PID", str(process.pid)])
            else:
                os.killpg(process.pid, signal.SIGKILL)
    await process.aclose()


@asynccontextmanager
async def shared_server(
    home: CodexHome, thread: str, timeout: float = CALL_TIMEOUT
) -> AsyncIterator[AppServer | None]:
    """Codex's daemon, if one is running and has the thread loaded. It is never started."""
    socket = None
    if sys.platform != "win32":
        with suppress(OSError):
            # Codex links to a short path, since a socket's own may be too long to connect to.
            socket = await anyio.connect_unix(await anyio.Path(home.control_socket).resolve())
    if socket is None:
        yield None
        return
    # Slow to import, and most daemons never get here.
    from postil.hosts.codex.websocket import WebSocketLines

    async with WebSocketLines(socket) as lines:
        try:
            with anyio.fail_after(timeout):
                await lines.handshake()
        except TimeoutError:
            raise NoAnswer("Codex's background server does not answer.") from None
        except (anyio.BrokenResourceError, anyio.EndOfStream) as error:
            message = "Codex's background server refused the connection."
            raise Refusal(Reason.UNAVAILABLE, message) from error
        async with _talking(lines, lines, thread, _ignore, timeout) as server:
            loaded = await server.channel.call("thread/loaded/list", {}, timeout)
            server.holds_thread = thread in loaded["data"]
            yield server if server.holds_thread else None


@asynccontextmanager
async def _talking(
    receive: ByteReceiveStream,
    send: ByteSendStream,
    thread: str,
    handle: Handler,
    timeout: float = CALL_TIMEOUT,
) -> AsyncIterator[AppServer]:
    channel = Channel("Codex", receive, send, handle)
    server = AppServer(channel, thread)

    async def listen() -> None:
        await channel.run()
        server.gone.set()

    refusal = None
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(listen)
        try:
            client = {"name": "postil", "title": "Postil", "version": __version__}
            hello = {"clientInfo": client, "capabilities": {"experimentalApi": True}}
            await channel.call("initialize", hello, timeout)
            await channel.notify("initialized", None)
            yield server
        except Refusal as raised:
            # The task group would wrap it.
            refusal = raised
        tasks.cancel_scope.cancel()
    if refusal:
        raise refusal
