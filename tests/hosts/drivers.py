"""The user's side of each agent, in the same words for all, for the contract suite."""

import json
import os
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import psutil

from postil.demo.dsh import UserDsh
from postil.demo.model import ScriptedModel
from postil.hosts.codex.home import CodexHome
from postil.hosts.dsh.home import DshHome
from tests.harness.claude import ClaudeLog, claude_agent
from tests.harness.client import daemon_of
from tests.harness.codex import codex_agent, escalated
from tests.harness.codex_logs import SyntheticRollout
from tests.harness.dsh import Gate
from tests.harness.dsh_logs import SyntheticLog
from tests.harness.fault_relay import FaultRelay
from tests.harness.processes import processes_in
from tests.harness.waiting import until

ONLY_IN_DSH = {"editReply", "attachments", "commands", "turnDiffs"}


class Driver:
    """An agent with at most one session open. A new host needs a subclass with:

    - `write(client, cwd, reply)`, which makes a session without the agent and returns its key;
    - `start()`, which sets `model` and the sandbox's environment;
    - `open(prompt)` and `closed(prompt)`, which make a session of one turn and return its key;
    - `reopen(key)`, `say(text)`, `interrupt(session)` and `close()`, as its user would;
    - `use_tool(name)`, after which the model asks to create that file, which needs approval;
    - `add_gate()`, to halt the agent between taking a prompt and recording it.
    """

    host: str
    title: str
    # How the name of its executable begins.
    program: str
    needs_setup = True
    # The capabilities that are UNAVAILABLE while a session is open, and while it is closed.
    lacks_open: frozenset
    lacks_closed: frozenset
    # Occurs in the call that delivers a batch, or in its answer.
    delivery_word: bytes

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.exits = AsyncExitStack()

    def processes(self):
        """Every process of the agent's, whoever started it."""
        return processes_in(self.sandbox, lambda it: Path(it.exe()).name.startswith(self.program))

    async def kill(self):
        assert self.processes()
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        await until(lambda: not self.processes(), "the agent to die")

    async def out_of_reach(self, prompt):
        """Like `open`. It is enough that nothing has been set up."""
        return await self.open(prompt)

    async def go_on(self, session, batch):
        """Do what `waitingOn` asks after an interrupt."""
        assert "Retry" in session.submissions[batch]["waitingOn"]
        await session.retry(submissionId=batch)

    async def tap(self):
        """Prepare for `send_unheard`, before Postil opens the session."""
        self._relay = await FaultRelay(self.socket()).start()
        self.exits.callback(self._relay.close)

    async def send_unheard(self, session):
        """The agent gets the next batch, and Postil is left waiting for the answer."""
        self._relay.mute_at(self.delivery_word)
        batch = await session.send()
        await self._relay.muted()
        return batch

    def hang_up(self):
        """The answer will never come."""
        self._relay.cut()


class Dsh(Driver):
    host = "dsh"
    title = "DeepSeek Harness"
    program = "deepseek-harness"
    lacks_open = frozenset({"turnDiffs"})
    lacks_closed = frozenset({"turnDiffs", "stop"})
    delivery_word = b'"submit"'

    async def write(self, client, cwd, reply):
        log = SyntheticLog(self.sandbox, cwd=cwd)
        log.turn("Design it.", reply)
        return f"dsh:{log.id}"

    async def start(self):
        self.model = self.exits.enter_context(ScriptedModel())
        self.sandbox.env.update(DEEPSEEK_BASE_URL=self.model.url, DSH_PERMISSION_MODE="read-only")
        self._patches = []

    async def open(self, prompt):
        await self._launch()
        self._session = await self._dsh.create(prompt)
        return f"dsh:{self._session}"

    async def closed(self, prompt):
        key = await self.open(prompt)
        await self.close()
        return key

    async def reopen(self, key):
        await self._launch()
        self._session = key.removeprefix("dsh:")
        await self._dsh.resume(self._session)

    async def say(self, text):
        await self._dsh.prompt(self._session, text)

    async def interrupt(self, session):
        await session.stop()

    async def close(self):
        await self._dsh.exit()

    def use_tool(self, name):
        wider = {"sandbox_permissions": "workspace-write", "justification": "To save it"}
        self.model.call("write", {"file_path": name, "content": "x", **wider})

    async def add_gate(self):
        gate = Gate(self.sandbox)
        self._patches.append(gate.patch)
        return gate

    def socket(self):
        (address,) = DshHome.of(self.sandbox.env).addresses.glob("*.json")
        return Path(json.loads(address.read_text())["socket"])

    async def _launch(self):
        self._dsh = await UserDsh(self.sandbox, self.model, patches=self._patches).start()
        self.exits.push_async_callback(self._dsh.kill)


class Codex(Driver):
    host = program = "codex"
    title = "Codex"
    needs_setup = False
    lacks_open = frozenset(ONLY_IN_DSH)
    lacks_closed = frozenset({*ONLY_IN_DSH, "stop"})
    delivery_word = b'"queuedSubmission"'

    async def write(self, client, cwd, reply):
        """A revert has left two rollouts with one thread id."""
        log = SyntheticRollout(self.sandbox.home / ".codex", cwd)
        log.turn("Design it.", reply)
        log.revert(log.turn("Reverted.", "Gone."))
        return f"codex:{log.thread}"

    async def start(self):
        self._codex = await self.exits.enter_async_context(codex_agent(self.sandbox))
        self.model = self._codex.model

    async def open(self, prompt):
        return f"codex:{await self._codex.open_session(prompt)}"

    async def closed(self, prompt):
        return f"codex:{await self._codex.closed_session(prompt, sandbox='read-only')}"

    async def out_of_reach(self, prompt):
        thread = await self._codex.open_session(prompt, daemon=False)
        (self.sandbox.bin / "codex").unlink()
        return f"codex:{thread}"

    async def reopen(self, key):
        await self._codex.reopen(key.removeprefix("codex:"))

    async def say(self, text):
        await self._codex.prompt(text)

    async def interrupt(self, session):
        await self._codex.interrupt()

    async def close(self):
        await self._codex.close()

    def use_tool(self, name):
        self.model.call("exec_command", escalated(f"touch {name}"))

    async def add_gate(self):
        return await self._codex.gate()

    def socket(self):
        return CodexHome(self._codex.home).control_socket.resolve()


class Claude(Driver):
    host = program = "claude"
    title = "Claude Code"
    lacks_open = frozenset({*ONLY_IN_DSH, "regenerate", "resend", "stop"})
    lacks_closed = frozenset({*ONLY_IN_DSH, "stop"})

    async def write(self, client, cwd, reply):
        """A rewind has left a dead branch, and the last record has no uuid."""
        log = ClaudeLog(self.sandbox.home / ".claude", cwd)
        log.turn("Rewound.", "Gone.")
        dead, log.leaf = log.leaf, None
        log.turn("Design it.", reply)
        log.write(type="last-prompt", leafUuid=dead)
        return f"claude:{log.session}"

    async def start(self):
        self._claude = await self.exits.enter_async_context(claude_agent(self.sandbox, setup=False))
        self.model = self._claude.model

    async def open(self, prompt):
        return f"claude:{await self._claude.open_session(prompt)}"

    async def closed(self, prompt):
        return f"claude:{await self._claude.closed_session(prompt)}"

    async def reopen(self, key):
        await self._claude.resume(key.removeprefix("claude:"))

    async def say(self, text):
        await self._claude.prompt(text)

    async def interrupt(self, session):
        await self._claude.interrupt()

    async def go_on(self, session, batch):
        assert "/postil" in session.submissions[batch]["waitingOn"]
        await self._claude.shows("Type /postil")
        await self._claude.prompt("/postil")

    async def close(self):
        await self._claude.close()

    def use_tool(self, name):
        self.model.call("Bash", {"command": f"touch {name}"})

    async def add_gate(self):
        return self._claude.gate()

    async def tap(self):
        """There is no socket: Postil offers a file, and the mod answers with another."""

    async def send_unheard(self, session):
        mail = self.sandbox.postil_home / "hosts/claude/mail" / session.key.removeprefix("claude:")
        offer, self._daemon = mail / "offer.json", daemon_of(self.sandbox)
        await self._claude.idle()
        self._claude.process.suspend()
        batch = await session.send()
        await until(offer.exists, "the offer")
        self._daemon.suspend()
        os.utime(offer)
        self._claude.process.resume()
        answers = await until(
            lambda: [each for each in mail.iterdir() if each.read_bytes() == b"submitted"],
            "the mod to take it",
        )
        answers[0].unlink()
        return batch

    def hang_up(self):
        with suppress(psutil.NoSuchProcess):
            self._daemon.resume()


class Text(Driver):
    """Any other agent. The user carries the text there and back, so there is nothing to start."""

    host = "text"
    title = "Text"
    lacks_closed = frozenset({*ONLY_IN_DSH, "regenerate", "resend", "stop", "withdraw"})

    async def write(self, client, cwd, reply):
        return (await client.call("openText", text=reply, cwd=cwd))["session"]


AGENTS = (Dsh, Codex, Claude)
HOSTS = (*AGENTS, Text)
