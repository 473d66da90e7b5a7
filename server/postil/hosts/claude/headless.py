"""A Claude Code that Postil started, spoken to in its stream-json protocol."""

import json
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import anyio.abc
from anyio.streams.buffered import BufferedByteReceiveStream

from postil.core.presence import Activity
from postil.core.refusal import Reason, Refusal
from postil.hosts.channel import CALL_TIMEOUT, MAX_MESSAGE_BYTES, NoAnswer
from postil.hosts.claude.holders import Process, start_of
from postil.hosts.claude.launch import Launch
from postil.hosts.claude.records import one_line
from postil.hosts.port import Approval, Surroundings

START_TIMEOUT = 90.0
INTERRUPT_TIMEOUT = 5.0
# Longer than the keeper takes to end an agent by force.
EXIT_TIMEOUT = 20.0

_KEEPER = Path(__file__).with_name("keeper.py")
_GONE = (
    anyio.BrokenResourceError,
    anyio.ClosedResourceError,
    anyio.DelimiterNotFound,
    anyio.IncompleteRead,
    OSError,
)

Json = dict[str, Any]


class Headless:
    def __init__(self, keeper: anyio.abc.Process, surroundings: Surroundings) -> None:
        # Known once it has answered `initialize`.
        self.process: Process | None = None
        # It will be given nothing more.
        self.leaving = False
        self.ended = anyio.Event()
        self._released = False
        self._keeper = keeper
        self._surroundings = surroundings
        self._writing = anyio.Lock()
        self._calls: dict[str, anyio.Event] = {}
        self._answers: dict[str, Json] = {}
        self._approvals: dict[str, anyio.CancelScope] = {}
        self._prompt: str | None = None
        self._tracks_prompts = False
        self._turn_over = anyio.Event()
        self._complaint = b""

    @classmethod
    async def spawn(cls, launch: Launch, surroundings: Surroundings) -> "Headless":
        try:
            keeper = await anyio.open_process(
                [sys.executable, "-I", "-S", _KEEPER, *launch.command],
                cwd=launch.cwd,
                env=launch.env,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise Refusal(Reason.UNAVAILABLE, f"Cannot start Claude Code: {error}.") from error
        agent = cls(keeper, surroundings)
        surroundings.tasks.start_soon(agent._run)
        return agent

    @property
    def activity(self) -> Activity:
        if self._approvals:
            return "needsApproval"
        return "idle" if self._turn_over.is_set() else "running"

    async def initialize(self) -> Process:
        pid = (await self.call("initialize", START_TIMEOUT)).get("pid")
        pid = pid if isinstance(pid, int) else self._keeper.pid
        self.process = Process(pid, start_of(pid))
        return self.process

    async def prompt(self, prompt_uuid: str, text: str, *, typed: bool = False) -> None:
        if self.leaving:
            raise NoAnswer("Claude Code was stopped before it took the prompt.")
        self._prompt, self._turn_over = prompt_uuid, anyio.Event()
        await self._write(
            {
                "type": "user",
                "uuid": prompt_uuid,
                "message": {"role": "user", "content": text},
                "parent_tool_use_id": None,
                "origin": {"kind": "human"},
                # Otherwise a quoted `@path` would attach that file, and a leading `/` would run.
                "text_not_typed": not typed,
            }
        )

    @property
    def answered(self) -> bool:
        return self._prompt is not None and self._turn_over.is_set()

    async def turn_over(self) -> None:
        if self._prompt:
            await self._turn_over.wait()

    async def call(self, subtype: str, timeout: float = CALL_TIMEOUT, **fields: object) -> Json:
        call_id = str(uuid.uuid4())
        answered = self._calls[call_id] = anyio.Event()
        request = {"subtype": subtype, **fields}
        try:
            with anyio.move_on_after(timeout):
                if not self.ended.is_set():
                    # If it has gone, its last words say more than the broken pipe does.
                    with suppress(NoAnswer):
                        await self._write(
                            {"type": "control_request", "request_id": call_id, "request": request}
                        )
                    await answered.wait()
        finally:
            del self._calls[call_id]
            answer = self._answers.pop(call_id, None)
        if answer is None and self.ended.is_set():
            last_words = one_line(self._complaint.decode(errors="replace")) or "it gave no reason"
            raise NoAnswer(f"Claude Code ended: {last_words}")
        if answer is None:
            raise NoAnswer(f"Claude Code did not answer within {timeout:.0f} seconds.")
        if answer.get("subtype") != "success":
            raise Refusal(Reason.UNAVAILABLE, f"Claude Code said: {answer.get('error')}")
        return _object(answer.get("response"))

    async def release(self) -> None:
        """Stop any turn, and return once the process has gone."""
        first, self._released, self.leaving = not self._released, True, True
        with anyio.move_on_after(EXIT_TIMEOUT, shield=True):
            if first and self._prompt and not self._turn_over.is_set():
                with suppress(Refusal), anyio.move_on_after(INTERRUPT_TIMEOUT):
                    await self.call("interrupt")
                    await self.turn_over()
            if first:
                await self._hang_up()
            await self.ended.wait()

    async def _run(self) -> None:
        assert self._keeper.stdout
        output = BufferedByteReceiveStream(self._keeper.stdout)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._listen_for_complaints)
                with suppress(*_GONE):
                    while True:
                        line = await output.receive_until(b"\n", MAX_MESSAGE_BYTES)
                        with suppress(ValueError, RecursionError):
                            self._hear(_object(json.loads(line)), tasks)
                await self._finish()
                tasks.cancel_scope.cancel()
        finally:
            await self._finish()
            for event in (self.ended, self._turn_over, *self._calls.values()):
                event.set()
            self._surroundings.changed()

    async def _finish(self) -> None:
        self.leaving = True
        with anyio.move_on_after(EXIT_TIMEOUT, shield=True):
            await self._hang_up()
            await self._keeper.wait()

    async def _hang_up(self) -> None:
        assert self._keeper.stdin
        with suppress(*_GONE):
            await self._keeper.stdin.aclose()

    async def _listen_for_complaints(self) -> None:
        assert self._keeper.stderr
        with suppress(*_GONE):
            async for data in self._keeper.stderr:
                self._complaint = (self._complaint + data)[-512:]

    def _hear(self, event: Json, tasks: anyio.abc.TaskGroup) -> None:
        match event:
            case {"type": "control_response", "response": {"request_id": str(call_id)}}:
                if call_id in self._calls:
                    self._answers[call_id] = event["response"]
                    self._calls[call_id].set()
            case {"type": "control_request", "request_id": str(call_id), "request": dict(request)}:
                self._approvals[call_id] = anyio.CancelScope()
                tasks.start_soon(self._serve, call_id, request)
            case {"type": "control_cancel_request", "request_id": str(call_id)}:
                if call_id in self._approvals:
                    self._approvals[call_id].cancel()
            # Unlike `result`, these name the prompt, and also come for one that was a repeat.
            case {"type": "command_lifecycle", "command_uuid": self._prompt, "state": state}:
                self._tracks_prompts = True
                if state not in ("queued", "started"):
                    self._turn_over.set()
            case {"type": "result"} if not self._tracks_prompts:
                self._turn_over.set()

    async def _serve(self, call_id: str, request: Json) -> None:
        self._surroundings.changed()
        try:
            with self._approvals[call_id], suppress(NoAnswer):
                response = {"request_id": call_id, **await self._decide(request)}
                await self._write({"type": "control_response", "response": response})
        finally:
            del self._approvals[call_id]
            self._surroundings.changed()

    async def _decide(self, request: Json) -> Json:
        if request.get("subtype") != "can_use_tool":
            return {"subtype": "error", "error": "Postil does not support this request."}
        tool, arguments = str(request.get("tool_name")), _object(request.get("input"))
        decision: Json
        if tool == "AskUserQuestion":
            decision = {"behavior": "deny", "message": "Ask the question in your reply instead."}
        elif await self._surroundings.approve(Approval(tool, _describe(arguments))):
            # For this call alone: none of the lasting rules that Claude Code suggests.
            decision = {"behavior": "allow", "updatedInput": arguments}
        else:
            decision = {"behavior": "deny", "message": "The user did not allow this."}
        return {"subtype": "success", "response": decision}

    async def _write(self, message: Json) -> None:
        assert self._keeper.stdin
        try:
            with anyio.fail_after(CALL_TIMEOUT):
                async with self._writing:
                    await self._keeper.stdin.send(json.dumps(message).encode() + b"\n")
        except _GONE as error:
            raise NoAnswer("Claude Code stopped reading what Postil sent.") from error


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _describe(arguments: Json) -> str:
    """All that the user would be allowing. The model's own description is no part of that."""
    shown = {name: value for name, value in arguments.items() if name != "description"}
    only = shown.get("command") if len(shown) == 1 else None
    text = only if isinstance(only, str) else json.dumps(shown, ensure_ascii=False)
    return text.encode(errors="replace").decode()
