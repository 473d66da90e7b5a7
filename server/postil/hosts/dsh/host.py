"""DeepSeek Harness, behind the Host port."""

from collections.abc import Callable
from pathlib import Path

from postil.hosts.dsh.home import DshHome
from postil.hosts.dsh.listing import Listing
from postil.hosts.dsh.session import DshSession
from postil.hosts.port import Environment, Finding, Host, SessionInfo, Surroundings


class DshHost(Host):
    name = "dsh"
    title = "DeepSeek Harness"

    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self._listing = Listing()

    def sessions(
        self, env: Environment, wanted: Callable[[SessionInfo], bool], limit: int
    ) -> list[SessionInfo]:
        return self._listing.newest(DshHome.of(env), wanted, limit)

    def find(self, env: Environment, session_id: str) -> SessionInfo | None:
        return self._listing.find(DshHome.of(env), session_id)

    def folders(self, env: Environment) -> list[Path]:
        return [DshHome.of(env).sessions]

    def open(self, info: SessionInfo, surroundings: Surroundings) -> DshSession:
        return DshSession(info, surroundings, self.home, self._listing.retitle)

    async def setup(self, env: Environment, *, undo: bool) -> list[Finding]:
        # Imported late, so that the daemon starts without a YAML parser.
        from postil.hosts.dsh import setup

        return await setup.setup(DshHome.of(env), self.home, undo=undo)

    async def doctor(self, env: Environment) -> list[Finding]:
        from postil.hosts.dsh import setup

        return await setup.doctor(DshHome.of(env), self.home, env)
