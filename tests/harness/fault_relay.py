"""Takes the place of an agent's socket, to lose an answer."""

import asyncio
from contextlib import suppress

from tests.harness.waiting import until


class FaultRelay:
    """Connections that were made before `start` are left alone."""

    def __init__(self, socket):
        self._socket = socket
        self._real = socket.with_name("real")
        self._word = None
        self._muted = []

    async def start(self):
        self._socket.rename(self._real)
        self._server = await asyncio.start_unix_server(self._serve, self._socket)
        return self

    def close(self):
        self._server.close()
        self._real.unlink(missing_ok=True)

    def mute_at(self, word):
        """The next connection that carries `word` passes nothing more from the agent."""
        self._word = word

    async def muted(self):
        await until(lambda: self._word is None, "the call whose answer is lost")

    def cut(self):
        while self._muted:
            self._muted.pop().close()

    async def _serve(self, from_postil, to_postil):
        try:
            from_agent, to_agent = await asyncio.open_unix_connection(self._real)
        except OSError:
            return to_postil.close()

        async def copy(source, target):
            with suppress(ConnectionError):
                while data := await source.read(2**20):
                    if self._word and self._word in data:
                        self._word = None
                        self._muted.append(to_postil)
                    if target not in self._muted:
                        target.write(data)
            target.close()

        await asyncio.gather(copy(from_postil, to_agent), copy(from_agent, to_postil))
        return None
