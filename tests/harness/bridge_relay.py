"""Stands between the daemon and a running bridge, to spoil one call."""

import json
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from postil.hosts.dsh.home import DshHome
from postil.hosts.dsh.link import address_files
from tests.harness.waiting import until

_HUNG_UP = (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError)


class BridgeRelay:
    """The next `submit` meets `fault`, which is None again once it has struck.

    - "break": DSH gets the batch and answers, and the connection breaks in place of that answer.
    - "swallow": DSH gets nothing, and the daemon is told that all is well.

    While `muted`, what the bridge announces is held back.
    """

    def __init__(self, socket):
        self.fault = None
        self.muted = False
        self._socket = socket

    async def serve(self, daemon):
        doomed = set()

        async def requests(message):
            if message.get("method") == "submit" and self.fault == "swallow":
                self.fault = None
                return await _send(daemon, {"id": message["id"], "result": "admitted"})
            if message.get("method") == "submit" and self.fault == "break":
                doomed.add(message["id"])
            return await _send(bridge, message)

        async def answers(message):
            if message.get("method") == "status":
                await until(lambda: not self.muted, "the relay to be unmuted")
            if message.get("id") in doomed:
                self.fault = None
                return tasks.cancel_scope.cancel()
            return await _send(daemon, message)

        async def pump(stream, handle):
            lines = BufferedByteReceiveStream(stream)
            with suppress(*_HUNG_UP):
                while True:
                    await handle(json.loads(await lines.receive_until(b"\n", 2**24)))
            tasks.cancel_scope.cancel()

        bridge = await anyio.connect_unix(self._socket)
        async with daemon, bridge, anyio.create_task_group() as tasks:
            tasks.start_soon(pump, daemon, requests)
            tasks.start_soon(pump, bridge, answers)


async def _send(stream, message):
    await stream.send(json.dumps(message).encode() + b"\n")


@asynccontextmanager
async def relayed(sandbox):
    """Sessions that the daemon opens inside this block reach the only bridge through a relay."""
    (file,) = address_files(DshHome.of(sandbox.env).addresses)
    address, socket = json.loads(file.read_text()), str(sandbox.root / "relay.sock")
    relay = BridgeRelay(address["socket"])
    async with await anyio.create_unix_listener(socket) as listener:
        file.write_text(json.dumps(address | {"socket": socket}))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listener.serve, relay.serve)
            yield relay
            tasks.cancel_scope.cancel()
