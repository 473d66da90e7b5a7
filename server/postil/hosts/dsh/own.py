"""A DSH that Postil starts for one closed session.

It runs the sdk profile, which exits when its input closes. The daemon holds the only other end of
that pipe, so however the daemon ends, this DSH ends with it.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec
from anyio.abc import Process
from attrs import frozen

from postil.core.refusal import Reason, Refusal
from postil.hosts.channel import Channel, NoAnswer
from postil.hosts.dsh.home import ROW_ID, DshHome
from postil.hosts.dsh.link import BRIDGE, Link, address_files
from postil.hosts.dsh.records import Route
from postil.hosts.port import Approval, Environment

START_TIME = 90.0
EXIT_TIME = 10.0
NO_PROGRAM = "There is no `dsh` on PATH, and Postil was installed without its `dsh` extra."
# The sdk profile has no presets, and its tools are those of the web profile's default one.
STOCK_PRESETS = (None, "standard")
_PATCH = "patch.yml"
_DEFAULT_ROUTE = Route("deepseek-official", "deepseek-flash")


def find_program(env: Environment) -> str | None:
    if found := shutil.which("dsh", path=env.get("PATH", "")):
        return os.path.abspath(found)
    try:
        from deepseek_harness_runtime import bundled_runtime_path

        return str(bundled_runtime_path())
    except (ImportError, OSError, ValueError):
        return None


def started_pids(scratch: Path) -> set[int]:
    """The name of a bridge's address file begins with its process id."""
    return {int(file.name.partition("-")[0]) for file in scratch.glob("dsh-*/[0-9]*-*.json")}


@frozen
class Launch:
    """How the session ran before."""

    home: DshHome
    session_id: str
    cwd: str
    route: Route | None
    sandbox_mode: str | None
    compressed: bool


class OwnDsh:
    """`run` goes into a task group; `opened` and `release` may be called from any other task."""

    def __init__(
        self,
        launch: Launch,
        scratch: Path,
        changed: Callable[[], None],
        approve: Callable[[Approval], Awaitable[bool]],
    ) -> None:
        self.link: Link | None = None
        self.ended = anyio.Event()
        self._launch = launch
        self._scratch = scratch
        self._changed = changed
        self._approve = approve
        self._scope = anyio.CancelScope()
        self._settled = anyio.Event()
        self._failure: Refusal = NoAnswer("DSH ended before it had opened the session.")
        self._keep_queue = False
        self._last_words = b""
        self._silent = anyio.Event()

    async def run(self, env: Environment) -> None:
        try:
            self._scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (
                tempfile.TemporaryDirectory(prefix="dsh-", dir=self._scratch) as folder,
                self._scope,
            ):
                process = await self._spawn(env, Path(folder))
                try:
                    await self._attend(process, Path(folder))
                finally:
                    await self._end(process)
        except Refusal as refusal:
            self._failure = refusal
        except OSError as error:
            self._failure = Refusal(Reason.UNAVAILABLE, f"Postil could not start DSH: {error}.")
        finally:
            self.ended.set()
            self._settled.set()
            self._changed()

    async def opened(self) -> Link:
        await self._settled.wait()
        if self.link:
            with anyio.move_on_after(START_TIME):
                await self.link.settled.wait()
            if self.link.status:
                return self.link
        await self.release()
        raise self._failure

    async def release(self) -> None:
        with anyio.CancelScope(shield=True):
            if self.link and self.link.status:
                with suppress(Refusal):
                    status = await self.link.call_for_status("stop", EXIT_TIME)
                    self._keep_queue = bool(status.queued)
            self._scope.cancel()
            await self.ended.wait()

    async def _spawn(self, env: Environment, folder: Path) -> Process:
        launch = self._launch
        program = find_program(env)
        if program is None:
            raise Refusal(Reason.UNAVAILABLE, f"{NO_PROGRAM} Open the session in DSH instead.")
        if not await anyio.Path(launch.cwd).is_dir():
            raise Refusal(
                Reason.UNAVAILABLE,
                f"This session's directory, {launch.cwd}, is gone. Restore it, then try again.",
            )
        bridge = {"name": str(BRIDGE / "index.mjs"), "config": {"addresses": str(folder)}}
        rows: list[dict[str, object]] = [
            # The copy that setup installed may be of another version.
            {"id": ROW_ID, "disabled": True},
            {"insert": [{"id": f"{ROW_ID}-own", **bridge}]},
        ]
        if not launch.compressed:
            plain = {"root": str(launch.home.sessions), "compression": "none"}
            rows.append({"id": "session-persistence-jsonl", "config": plain})
        patch = folder / _PATCH
        patch.write_text(json.dumps(rows))
        variables = {**env, "DSH_HOME": str(launch.home.root), "PWD": launch.cwd}
        if launch.sandbox_mode:
            variables["DSH_PERMISSION_MODE"] = launch.sandbox_mode
        return await anyio.open_process(
            [program, "--profile", "sdk", "--patch", str(patch)],
            cwd=launch.cwd,
            env=variables,
            start_new_session=True,
        )

    async def _attend(self, process: Process, folder: Path) -> None:
        assert process.stdin
        assert process.stdout
        channel = Channel("DSH", process.stdout, process.stdin, _ignore)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(channel.run)
            tasks.start_soon(self._keep_last_words, process)
            try:
                self.link = await self._resume(channel, folder)
            except Refusal as refusal:
                said = await self._dying_words() if isinstance(refusal, NoAnswer) else ""
                cause = said or refusal.message
                message = f"DSH could not open the session. {cause}"
                self._failure = Refusal(Reason.UNAVAILABLE, message)
            else:
                self._settled.set()
                await self.link.run()
            tasks.cancel_scope.cancel()

    async def _resume(self, channel: Channel, folder: Path) -> Link:
        launch = self._launch
        route = msgspec.to_builtins(launch.route or _DEFAULT_ROUTE)
        chosen = {name: value for name, value in route.items() if value is not None}
        await channel.call("initialize", {"cwd": launch.cwd, **chosen}, START_TIME)
        # So that the bridge can remove the folder if the daemon is killed.
        (folder / _PATCH).unlink()
        # Looked for first, so that a DSH that is of no use never holds the session.
        addresses = address_files(folder)
        if not addresses:
            raise Refusal(Reason.UNAVAILABLE, "It did not load Postil's bridge. Upgrade DSH.")
        await channel.call("session/resume", {"sessionId": launch.session_id}, START_TIME)
        return Link(addresses[0], launch.session_id, self._changed, self._approve)

    async def _keep_last_words(self, process: Process) -> None:
        """Only to explain a failed start. What DSH prints is not ours to log."""
        assert process.stderr
        async for data in process.stderr:
            self._last_words = (self._last_words + data)[-500:]
        self._silent.set()

    async def _dying_words(self) -> str:
        with anyio.move_on_after(EXIT_TIME):
            await self._silent.wait()
        return self._last_words.decode(errors="replace").strip().rpartition("\n")[2]

    async def _end(self, process: Process) -> None:
        assert process.stdin
        with anyio.CancelScope(shield=True):
            # A clean exit would empty the queue. All is on disk, and DSH is idle.
            if not self._keep_queue:
                with anyio.move_on_after(EXIT_TIME), suppress(OSError):
                    await process.stdin.aclose()
                    await process.wait()
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    if sys.platform == "win32":
                        process.kill()
                    else:
                        # The whole group, since `dsh` may be a script that runs the real one.
                        os.killpg(process.pid, signal.SIGKILL)
            await process.aclose()


async def _ignore(method: str, params: object) -> None:
    """The SDK repeats every event, and we read them from the log."""
