"""Run as a program: `postil` with an application whose handlers misbehave on request.

Relay, election and transport are the real ones. SCRIPTED_VERSION poses as another release,
SCRIPTED_BUSY has work in hand, and SCRIPTED_REFUSAL fails the start.
"""

import logging
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from typing import Any

import anyio
import attrs
from lsprotocol import types as lsp

import postil
from postil.__main__ import main
from postil.core.refusal import Reason, Refusal
from postil.rpc.router import ContentModified, InvalidParams, Router

postil.__version__ = os.environ.get("SCRIPTED_VERSION", postil.__version__)

from postil.rpc.connection import ClientGone  # noqa: E402

router = Router()


class Application:
    def __init__(self):
        self.busy = bool(os.environ.get("SCRIPTED_BUSY"))
        self.events = []
        self.gate = anyio.Event()

    @classmethod
    @asynccontextmanager
    async def running(cls, home):
        if "SCRIPTED_REFUSAL" in os.environ:
            raise Refusal(Reason.STORE, os.environ["SCRIPTED_REFUSAL"])
        yield cls()

    def connect(self, connection):
        return Client(self, connection)

    def capabilities(self, client):
        return lsp.ServerCapabilities()

    def disconnect(self, client):
        self.events.append("disconnected")


@attrs.frozen
class Client:
    app: Any
    connection: Any


@attrs.frozen
class Params:
    text: str = ""
    count: int = 0


@router.request("events")
def events(client: Client, params: Params) -> list[str]:
    return client.app.events


@router.request("about")
def about(client: Client, params: None) -> dict[str, Any]:
    connection = client.connection
    return {"env": connection.env, "encoding": connection.encoding, "options": connection.options}


@router.request("busyUntilDeleted")
def busy_until_deleted(client: Client, params: Params) -> None:
    def check(app):
        with open(params.text + ".asked", "a") as asked:
            asked.write(".")
        return os.path.exists(params.text)

    Application.busy = property(check)


@router.request("wait")
async def wait(client: Client, params: Params) -> str:
    client.app.events.append("waiting")
    await client.app.gate.wait()
    client.app.events.append("finished")
    return "finished"


@router.request("release")
def release(client: Client, params: Params) -> None:
    client.app.gate.set()


@router.notification("record")
async def record(client: Client, params: Params) -> None:
    for _ in range(params.count):
        async with anyio.Lock():
            pass
    client.app.events.append(params.text)


@router.request("ask")
async def ask(client: Client, params: Params) -> str:
    question = lsp.ShowMessageRequestParams(
        type=lsp.MessageType.Info, message="Allow?", actions=[lsp.MessageActionItem(title="Yes")]
    )
    outcome = "cancelled"
    with anyio.move_on_after(0 if params.text == "impatiently" else None):
        try:
            outcome = (await client.connection.request("window/showMessageRequest", question)).title
        except ClientGone:
            outcome = "gone"
    client.app.events.append(outcome)
    return outcome


@router.request("flood")
def flood(client: Client, params: Params) -> None:
    for number in range(params.count):
        client.connection.notify("megabyte", {"number": number, "text": "x" * (1 << 20)})


@router.request("spawn")
def spawn(client: Client, params: Params) -> int:
    return subprocess.Popen(["tail", "-f", os.devnull], close_fds=False).pid


@router.request("log")
def log(client: Client, params: Params) -> None:
    for _ in range(params.count):
        logging.getLogger("postil.scripted").warning("%s: %s", "x" * 9999, ValueError(params.text))
        logging.getLogger("asyncio").error("Task %s", params.text)


@router.request("fail")
@router.notification("failQuietly")
def fail(client: Client, params: Params) -> Any:
    match params.text:
        case "refusal":
            raise Refusal(Reason.AMBIGUOUS, "Say which.", occurrences=[1, 2])
        case "grouped":
            raise ExceptionGroup("tasks", [Refusal(Reason.EMPTY, "Write a note.")])
        case "params":
            raise InvalidParams("No such range.")
        case "modified":
            raise ContentModified("Select again.")
        case "unwritable":
            return object()
    raise RuntimeError(params.text) from KeyError(params.text)


if __name__ == "__main__":
    sys.modules["postil.rpc.application"] = sys.modules["__main__"]
    sys.exit(main())
