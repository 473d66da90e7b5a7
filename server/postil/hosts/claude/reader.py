"""Turns a Claude Code transcript into updates."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from attrs import Factory, define, evolve

from postil.core.prompt import submission_id
from postil.core.refusal import Reason, Refusal
from postil.core.transcript import Message, Outcome, Turn, Update
from postil.hosts import jsonl
from postil.hosts.claude import records
from postil.hosts.claude.records import Block, Body, Prompt, Record
from postil.hosts.claude.tree import ROOT, Tree

_FINAL_STOPS = frozenset({"end_turn", "stop_sequence", "max_tokens", "refusal"})
# The model's name on a reply that Claude Code made up itself.
_SYNTHETIC = "<synthetic>"


@define
class Answer:
    """The model's latest answer, which comes as one record for each block."""

    api_id: str
    message_id: str
    node: int
    reply: Message | None = None
    calls_tools: bool = False


@define
class State:
    cursor: jsonl.Cursor = Factory(jsonl.Cursor)
    line: int = 0
    tree: Tree = Factory(Tree)
    answer: Answer | None = None
    turn: int = 0
    outcome: Outcome | None = None
    # Claude Code's own number for the turn, while more prompts can still join it.
    gathering: int | None = None
    # Something other than a prompt, such as a finished task, may have set the model going.
    woken: bool = True
    named: bool = False
    # The newest user record on the live branch, shown or not. A rewind has to name it.
    last_input: str | None = None
    # What the session last ran with, for resuming it.
    model: str | None = None
    permission_mode: str | None = None
    # Where `/cd` last took it.
    moved_to: str | None = None


class ClaudeReader:
    def __init__(self, path: Path, operation_of: Callable[[str], str | None]) -> None:
        """`operation_of` names the rewrite that wrote the prompt with a given uuid."""
        self.state = State()
        self.path = path
        self._operation_of = operation_of
        self._update = Update()

    def step(self) -> tuple[Update, float | None]:
        try:
            with self.path.open("rb", buffering=256 * 1024) as file:
                size = os.fstat(file.fileno()).st_size
                if not self.state.cursor.holds(file):
                    self.state = State()
                    self._update = Update(reset=True)
                start = self.state.cursor.offset
                for line in jsonl.lines(file, self.state.cursor, size):
                    self._read(line)
        except OSError as error:
            # The cursor moves last, so it no longer says how much of the file the state holds.
            self.state = State()
            self._update = Update(reset=True)
            raise Refusal(
                Reason.UNREADABLE, f"Cannot read the transcript {self.path}: {error.strerror}."
            ) from error
        update, self._update = self._update, Update()
        offset = self.state.cursor.offset
        return update, offset / size if start < offset < size else None

    def _read(self, line: bytes | None) -> None:
        state = self.state
        state.line += 1
        if line is None:
            limit = jsonl.MAX_LINE_BYTES >> 20
            self._update.damage.append(f"Line {state.line} is over {limit} MB and was skipped.")
            return
        try:
            record = records.parse(line)
            if record.is_sidechain:
                return
            state.moved_to = record.relocated_cwd or state.moved_to
            if record.uuid:
                self._link(record, record.uuid, line)
            elif record.type in ("user", "assistant"):
                raise ValueError("a message needs a uuid")
            else:
                self._note(record)
        except ValueError:
            if not line.isspace():
                self._update.damage.append(f"Line {state.line} is damaged and was skipped.")

    def _link(self, record: Record, uuid: str, line: bytes) -> None:
        tree = self.state.tree
        if uuid in tree.node_of:
            return
        # If the parent was lost to damage, the conversation most likely just went on.
        parent = tree.node_of.get(record.parent_uuid, tree.head) if record.parent_uuid else ROOT
        kind = record.type
        if kind not in records.CONVERSATION:
            tree.node_of[uuid] = parent
            return
        if parent != tree.head:
            self._move(parent)
        if kind == "attachment":
            queued = record.attachment and record.attachment.type == "queued_command"
            if queued and (prompt := records.queued_prompt(line)):
                self._prompt(uuid, prompt)
        elif kind == "system":
            self._system(record, uuid)
        elif record.message is None:
            raise ValueError("a message needs a body")
        elif kind == "assistant":
            self._assistant(record, uuid, record.message)
        elif not records.is_tool_result(record.message.content):
            self._user(record, uuid, record.message)
        tree.node_of[uuid] = tree.head

    def _note(self, record: Record) -> None:
        state = self.state
        if record.type == "permission-mode":
            state.permission_mode = record.permission_mode
        elif record.custom_title:
            self._update.title = records.one_line(record.custom_title)
            state.named = True
        elif record.ai_title and not state.named:
            self._update.title = records.one_line(record.ai_title)
        elif record.type == "last-prompt" and record.explicit:
            # A rewind. Without `explicit` the leaf is only a hint, and often stale.
            if record.leaf_uuid is None:
                self._move(ROOT)
            elif record.leaf_uuid in state.tree.node_of:
                self._move(state.tree.node_of[record.leaf_uuid])

    def _user(self, record: Record, uuid: str, body: Body) -> None:
        state = self.state
        state.permission_mode = record.permission_mode or state.permission_mode
        if not record.is_meta:
            state.last_input = uuid
        if prompt := records.prompt_of(record):
            index = record.turn_position.turn_index if record.turn_position else None
            if index is None or index != state.gathering:
                self._begin_turn()
            state.gathering = index
            self._prompt(uuid, prompt)
            return
        text = records.text_of(body.content)
        if text.startswith(records.INTERRUPTION):
            self._notice(uuid, "Interrupted")
            self._end_turn("aborted")
        elif (record.origin or not record.is_meta) and not record.is_compact_summary:
            state.woken = state.woken or state.outcome is not None
            if command := records.command_in(text):
                self._notice(uuid, command)
                if command.split()[0] == "/model":
                    # Until the new model has answered, only Claude Code knows its name.
                    state.model = None

    def _assistant(self, record: Record, uuid: str, body: Body) -> None:
        state, tree = self.state, self.state.tree
        if body.model == _SYNTHETIC and not record.is_api_error_message:
            return
        if state.woken:
            self._begin_turn()
        state.gathering = None
        if record.is_api_error_message:
            self._notice(uuid, records.one_line(records.text_of(body.content)))
            self._end_turn("error")
            return
        state.model = record.requested_model or body.model or state.model
        answer, api_id = state.answer, body.id or uuid
        if answer is None or answer.api_id != api_id or answer.node != tree.head:
            # Some gateways give every answer the same id.
            message_id = uuid if api_id in tree.node_of else api_id
            answer = state.answer = Answer(api_id, message_id, tree.grow())
            tree.node_of[message_id] = answer.node
        answer.calls_tools = answer.calls_tools or body.stop_reason == "tool_use"
        blocks = [Block("text", body.content)] if isinstance(body.content, str) else body.content
        for index, block in enumerate(blocks):
            if block.type == "text" and block.text.strip():
                self._reply(answer, block.text)
            elif block.type.endswith("tool_use"):
                self._add(self._line(f"{uuid}.{index}", "tool", records.tool_line(block)))
                answer.calls_tools = True
                if answer.reply and not answer.reply.calls_tools:
                    answer.reply = evolve(answer.reply, calls_tools=True)
                    self._update.messages.append(answer.reply)
        # Thinking is recorded first, with the stop reason of the text that is still to come.
        self._end_turn("completed" if answer.reply and body.stop_reason in _FINAL_STOPS else None)

    def _system(self, record: Record, uuid: str) -> None:
        tree = self.state.tree
        if record.subtype == "turn_duration":
            self._end_turn(self.state.outcome or "completed")
        elif record.subtype == "compact_boundary":
            self._notice(uuid, "Conversation compacted")
            preserved = record.compact_metadata and record.compact_metadata.preserved_messages
            nodes = {tree.node_of.get(kept, ROOT) for kept in preserved.uuids} if preserved else ()
            kept = [message for node in nodes if node != ROOT for message in tree.messages[node]]
            tree.messages[tree.head] += tuple(kept)
            self._update.context.update(dict.fromkeys(kept, True))

    def _prompt(self, uuid: str, prompt: Prompt) -> None:
        state = self.state
        state.tree.grow()
        state.last_input = uuid
        self._add(
            Message(
                uuid,
                "user",
                prompt.text,
                state.line,
                state.turn or 1,
                other_parts=prompt.other_parts,
                submission_id=submission_id(prompt.text),
                operation_id=self._operation_of(uuid),
            )
        )

    def _reply(self, answer: Answer, text: str) -> None:
        if answer.reply:
            answer.reply = evolve(answer.reply, text=f"{answer.reply.text}\n\n{text}")
            self._update.messages.append(answer.reply)
        else:
            line, turn, calls_tools = self.state.line, self.state.turn, answer.calls_tools
            answer.reply = Message(
                answer.message_id, "assistant", text, line, turn, calls_tools=calls_tools
            )
            self._add(answer.reply)

    def _notice(self, uuid: str, text: str) -> None:
        self.state.tree.grow()
        self._add(self._line(uuid, "notice", text))

    def _line(self, message_id: str, role: Literal["tool", "notice"], text: str) -> Message:
        return Message(message_id, role, text, self.state.line, self.state.turn or 1)

    def _add(self, message: Message) -> None:
        tree = self.state.tree
        tree.messages[tree.head] += (message.id,)
        self._update.messages.append(message)

    def _move(self, node: int) -> None:
        self.state.gathering = self.state.last_input = None
        self._update.context.update(self.state.tree.move(node))

    def _begin_turn(self) -> None:
        state = self.state
        state.turn += 1
        state.outcome, state.woken = None, False
        self._update.turns.append(Turn(state.turn))

    def _end_turn(self, outcome: Outcome | None) -> None:
        """None takes the end back: a hook can make the model go on after its last word."""
        state = self.state
        state.gathering = None
        if state.turn and outcome != state.outcome:
            state.outcome = outcome
            self._update.turns.append(Turn(state.turn, outcome))
