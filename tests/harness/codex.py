"""The real Codex in a sandbox, on the scripted model."""

import json
import os
import shutil
import subprocess
from contextlib import asynccontextmanager
from uuid import uuid4

import anyio
import pytest

from postil.core.batch import Batch
from postil.core.prompt import render
from postil.demo.dialects import Dialect, event, texts
from postil.demo.model import ScriptedModel
from postil.hosts.codex import locks
from postil.hosts.codex.appserver import private_server
from postil.hosts.codex.home import CodexHome
from postil.hosts.codex.host import CodexHost
from postil.hosts.port import Delivery, Requester, Surroundings
from tests.harness import isolation
from tests.harness.gate import HookGate
from tests.harness.programs import require
from tests.harness.waiting import PATIENCE, listening, until

CONFIG = """\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
{settings}

[analytics]
enabled = false

[features]
plugins = false
apps = false
daemon_auto_start = false
daemon_updates = false
shell_snapshot = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"

[projects.{work}]
trust_level = "trusted"
"""


class Responses(Dialect):
    path = "/responses"

    def parts(self, body):
        yield "system", body.get("instructions", "")
        for item in body["input"]:
            if item["type"] == "message":
                role = "system" if item["role"] == "developer" else item["role"]
                # Postil ends a part after a `$` that would mention a skill.
                joined = "\1".join(texts(item["content"])).replace("$\1", "$")
                yield from ((role, text) for text in joined.split("\1"))
            elif item["type"] == "function_call":
                yield "call", f"{item['name']} {item['arguments']}"
            elif item["type"] == "function_call_output":
                yield "tool", "\n".join(texts(item["output"]))

    def stream(self, reply, body):
        response = {"id": f"resp_{uuid4().hex}"}
        message = {
            "type": "message",
            "id": f"msg_{uuid4().hex}",
            "role": "assistant",
            "phase": "commentary" if reply.calls else "final_answer",
            "content": [{"type": "output_text", "text": reply.text}],
        }
        calls = [
            {
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": json.dumps(call.arguments),
            }
            for call in reply.calls
        ]
        yield event({"type": "response.created", "response": response})
        for item in [message, *calls] if reply.text else calls:
            yield event({"type": "response.output_item.done", "item": item})
        yield event({"type": "response.completed", "response": response})


class CodexAgent:
    """Drives Codex as its user would. At most one terminal UI is open at a time."""

    host = "codex"

    def __init__(self, sandbox, model):
        self.sandbox = sandbox
        self.model = model
        self.home = sandbox.home / ".codex"
        self.session = None
        self._tmux = [shutil.which("tmux"), "-f", os.devnull, "-S", str(sandbox.root / "tmux")]
        self._daemon = None

    def configure(self, settings=""):
        """`settings` are lines for the top of config.toml."""
        work = json.dumps(str(self.sandbox.work))
        self.home.mkdir(exist_ok=True)
        config = CONFIG.format(settings=settings, url=self.model.url, work=work)
        (self.home / "config.toml").write_text(config)

    async def gate(self):
        """Call this before opening a session."""
        gate = HookGate(self.sandbox)
        handler = f'{{type = "command", command = {json.dumps(gate.command)}}}'
        hook = f"hooks.UserPromptSubmit = [{{hooks = [{handler}]}}]"
        self.configure(hook)
        async with self.app_server() as server:
            listed = await server.channel.call("hooks/list", {"cwds": [str(self.sandbox.work)]})
        (found,) = listed["data"][0]["hooks"]
        trust = f'hooks.state.{json.dumps(found["key"])}.trusted_hash = "{found["currentHash"]}"'
        self.configure(f"{hook}\n{trust}")
        return gate

    async def closed_session(self, prompt, **settings):
        """`settings` are those of the app-server's `thread/start`."""
        async with self.app_server() as server:
            started = await server.channel.call(
                "thread/start", {"cwd": str(self.sandbox.work), **settings}, PATIENCE
            )
            thread = started["thread"]["id"]
            await server.call(
                "turn/start", PATIENCE, threadId=thread, input=[{"type": "text", "text": prompt}]
            )
            await until(lambda: self.events(thread, "task_complete"), "the first turn")
        return thread

    async def open_session(self, prompt, daemon=True):
        """With `daemon` the UI is a client of a shared app-server, as it is by default.

        Without, it holds the thread itself, and looks at the queue only every ten seconds.
        """
        known = self._threads()
        await self._open_ui(daemon, "--", prompt)
        (self.session,) = await self._until(lambda: self._threads() - known, "a new session")
        await self._until(lambda: self.events(self.session, "task_complete"), "the first turn")
        return self.session

    async def reopen(self, session, daemon=True):
        await self._open_ui(daemon, "resume", session)
        self.session = session
        await self._until(lambda: self._is_open(session), "the session to open")

    async def prompt(self, text):
        """Type into the UI. Returns once the text has been submitted."""
        await self._send("set-buffer", "--", text)
        await self._send("paste-buffer", "-p")
        ending = "[Pasted Content" if len(text) > 1000 else text.split()[-1][-20:]
        await self._until(lambda: self._composer_has(ending), "the text to appear")
        await self._send("send-keys", "Enter")

        async def submitted():
            return not await self._composer_has(ending)

        await self._until(submitted, "the text to be submitted")

    async def interrupt(self):
        async def working():
            return "to interrupt" in await self.screen()

        before = self.events(self.session, "turn_aborted")
        await self._until(working, "a running turn")
        await self._send("send-keys", "Escape")
        await self._until(lambda: self.events(self.session, "turn_aborted") > before, "the stop")

    async def allow(self):
        """Say yes to the tool call that the UI asks about."""

        async def asked():
            return "Yes, proceed" in await self.screen()

        await self._until(asked, "a question")
        await self._send("send-keys", "y")

    async def close(self):
        """Close the terminal, and the daemon, which would keep the session open for a while."""
        await self._send("kill-server", check=False)
        if self._daemon:
            # The first signal only asks it to leave once its turns are over.
            self._daemon.terminate()
            await until(lambda: self._daemon.terminate() or self._daemon.poll() is not None)
            self._daemon = None
        if self.session:
            await until(lambda: not self._is_open(self.session), "the session to close")
        self.session = None

    async def screen(self):
        return await self._send("capture-pane", "-p", check=False)

    def app_server(self, thread=""):
        """Another client of Codex, like its desktop app."""
        return private_server(CodexHome(self.home), thread, self.sandbox.env)

    def rollouts(self, thread):
        return sorted(self.home.glob(f"sessions/*/*/*/rollout-*-{thread}*.jsonl"))

    def events(self, thread, kind):
        marker = f'"payload":{{"type":"{kind}"'.encode()
        return sum(path.read_bytes().count(marker) for path in self.rollouts(thread))

    def _threads(self):
        start = len("rollout-2000-01-01T00-00-00-")
        return {path.name[start : start + 36] for path in self.home.glob("sessions/*/*/*/*.jsonl")}

    def _is_open(self, thread):
        return locks.held_since(self.home, thread) is not None

    async def _composer_has(self, text):
        return text in (await self.screen()).rpartition("\n›")[2]

    async def _open_ui(self, daemon, *arguments):
        codex = str(self.sandbox.bin / "codex")
        if daemon and not self._daemon:
            # Left to start the daemon itself, Codex would copy itself and start an updater.
            self._daemon = subprocess.Popen(
                [codex, "app-server", "--listen", "unix://"],
                env=self.sandbox.env,
                cwd=self.sandbox.work,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            await until(lambda: listening(CodexHome(self.home).control_socket), "Codex's daemon")
        command = [codex, *([] if daemon else ["--no-daemon"]), *arguments]
        size = ["-x", "160", "-y", "50"]
        await self._send("new-session", "-d", *size, "-c", str(self.sandbox.work), *command)

    async def _send(self, *arguments, check=True):
        env = {**self.sandbox.env, "TERM": "xterm-256color"}
        result = await anyio.run_process([*self._tmux, *arguments], env=env, check=check)
        return result.stdout.decode()

    async def _until(self, condition, what):
        try:
            return await until(condition, what)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{await self.screen()}") from None


@asynccontextmanager
async def codex_agent(sandbox):
    launcher = require("codex/node_modules/@openai/codex/bin/codex.js", "codex")
    if not isolation.network_is_loopback_only():
        pytest.skip("Codex runs only in a loopback-only network namespace")
    assert shutil.which("tmux"), "tmux is not installed: run `.ci/install codex`"
    assert sandbox.env["HOME"] == str(sandbox.home)
    sandbox.link("codex", launcher)
    with ScriptedModel(dialects=[Responses()]) as model:
        agent = CodexAgent(sandbox, model)
        sandbox.env.update(CODEX_HOME=str(agent.home), SCRIPTED_KEY="dummy")
        agent.configure()
        try:
            yield agent
        finally:
            with anyio.CancelScope(shield=True):
                await agent.close()


def escalated(command):
    """The arguments of an `exec_command` call that needs approval."""
    return {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "Why"}


def delivery(submission_id, text="Please look again."):
    batch = Batch(submission_id, "session", (), 0, overall=text)
    return Delivery(batch, render(batch))


class Attended:
    """An open session that is refreshed when it says so, and only then, as in the daemon."""

    def __init__(self, sandbox, thread, tasks):
        self.env = sandbox.env
        self.presence = None
        self.refreshes = 0
        self.allow = None
        self.approvals = []
        self._stale = anyio.Event()
        host = CodexHost(sandbox.postil_home / "codex")
        cache = sandbox.postil_home / "cache" / thread
        surroundings = Surroundings(tasks, lambda: self._stale.set(), self._approve, cache)
        self.session = host.open(host.find(sandbox.env, thread), surroundings)
        self.transcript = self.session.transcript

    async def follow(self):
        while True:
            await self._stale.wait()
            self._stale = anyio.Event()
            self.presence = await self.session.refresh()
            self.refreshes += 1

    async def send(self, submission_id, *text, start=False):
        await self.session.deliver(delivery(submission_id, *text), Requester(self.env, start))

    async def withdraw(self, submission_id):
        return await self.session.withdraw(submission_id, Requester(self.env))

    async def becomes(self, activity):
        await until(lambda: self.presence.activity == activity, f"the session to be {activity}")

    async def placed(self, submission_id, state, detail=""):
        def found():
            placement = self.presence.placements.get(submission_id)
            return placement and placement.state == state and detail in (placement.detail or "")

        await until(found, f"{submission_id} to be {state} {detail}")

    async def answered(self, submission_id):
        """The outcome of the turn that has the batch."""
        prompts = await until(lambda: self.transcript.carrying(submission_id), submission_id)
        return await until(lambda: self.transcript.turns[prompts[-1].turn].outcome, "the outcome")

    async def _approve(self, approval):
        self.approvals.append(approval)
        await until(lambda: self.allow is not None, "the user's decision")
        return self.allow


@asynccontextmanager
async def attended(sandbox, thread):
    """Each use is a new start of the daemon."""
    async with anyio.create_task_group() as tasks:
        session = Attended(sandbox, thread, tasks)
        session.presence = await session.session.refresh()
        tasks.start_soon(session.follow)
        tasks.start_soon(session.session.watch)
        try:
            yield session
        finally:
            await session.session.aclose()
            tasks.cancel_scope.cancel()
