"""A WebSocket that reads and writes like a stream of lines, one for each message."""

import anyio
from anyio.abc import ByteStream
from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import ProtocolError


class WebSocketLines(ByteStream):
    def __init__(self, socket: ByteStream) -> None:
        self._socket = socket
        self._protocol = WSConnection(ConnectionType.CLIENT)
        self._writing = anyio.Lock()

    async def handshake(self) -> None:
        await self._write(events.Request(host="localhost", target="/"))
        if not isinstance(await self._next_event(), events.AcceptConnection):
            raise anyio.BrokenResourceError

    async def receive(self, max_bytes: int = 65536) -> bytes:
        while True:
            match await self._next_event():
                case events.TextMessage(data=text, message_finished=finished) if text or finished:
                    return text.encode() + b"\n" * finished
                case events.Ping() as ping:
                    await self._write(ping.response())
                case events.CloseConnection():
                    raise anyio.EndOfStream

    async def send(self, item: bytes) -> None:
        await self._write(events.TextMessage(item.decode().removesuffix("\n")))

    async def send_eof(self) -> None:
        await self._write(events.CloseConnection(code=1000))

    async def aclose(self) -> None:
        await self._socket.aclose()

    async def _next_event(self) -> events.Event:
        try:
            while (event := next(self._protocol.events(), None)) is None:
                self._protocol.receive_data(await self._socket.receive())
        except ProtocolError as error:
            raise anyio.BrokenResourceError from error
        return event

    async def _write(self, event: events.Event) -> None:
        try:
            async with self._writing:
                await self._socket.send(self._protocol.send(event))
        except ProtocolError as error:
            raise anyio.BrokenResourceError from error
