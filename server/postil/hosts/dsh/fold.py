"""What each event of a V4 log means for the transcript, the surface and the queue. Pure."""

import re
from collections.abc import Callable

from attrs import Factory, define, evolve

from postil.core import prompt
from postil.core.presence import Activity
from postil.core.transcript import Message, Outcome, Turn, Update
from postil.hosts.dsh import records
from postil.hosts.dsh.frames import Gap, Line
from postil.hosts.dsh.inbox import Inbox
from postil.hosts.dsh.records import Event, ModelMessage, Replacement, Route
from postil.hosts.dsh.surface import Node, span
from postil.hosts.jsonl import decode

_STANDING_SOURCES = ("agent-instructions", "runtime-context", "skill-catalog")
_OUTCOMES: dict[str, Outcome] = {
    "completed": "completed",
    "max-tokens": "completed",
    "aborted": "aborted",
    "blocked": "aborted",
    "interrupted": "interrupted",
}
_TOOL_LINE_LENGTH = 120
_LABEL = re.compile(r"\[[^\n]*\]\s*")


@define
class Folded:
    """All that the events so far add up to, besides the transcript itself."""

    next_seq: int = 0
    turn: Turn = Factory(lambda: Turn(0, "completed"))
    approvals_pending: int = 0
    surface: list[Node] = Factory(list)
    inbox: Inbox = Factory(Inbox)
    # The id of each edited reply, and of the message that took its place.
    edits: dict[str, str] = Factory(dict)
    # The rewrites that have cut the surface.
    cut_by: set[str] = Factory(set)
    # Every message id so far, so that a damaged log cannot overwrite a message with another.
    message_ids: set[str] = Factory(set)
    route: Route | None = None
    sandbox_mode: str | None = None
    preset: str | None = None

    @property
    def activity(self) -> Activity:
        """Given that some process holds the session."""
        if self.turn.outcome:
            return "idle"
        return "needsApproval" if self.approvals_pending else "running"


class Fold:
    """Applies lines to `state`, and gathers what they add to the transcript in `update`."""

    def __init__(self, state: Folded, update: Update) -> None:
        self.state = state
        self.update = update

    def apply(self, line: Line) -> None:
        state = self.state
        if isinstance(line, Gap):
            return self._unreadable(line.cause)
        try:
            event = records.read_event(line)
        except ValueError:
            return self._unreadable("is not a DSH event") if line.strip() else None
        if event.seq != state.next_seq:
            self.update.damage.append(
                f"Record {event.seq} of the log stands where record {state.next_seq} should."
            )
        state.next_seq = event.seq + 1
        if handle := _HANDLERS.get(event.type):
            try:
                handle(self, event)
            except ValueError as error:
                self.update.damage.append(f"Record {event.seq} of the log is damaged: {error}.")
        return None

    def _unreadable(self, cause: str) -> None:
        self.update.damage.append(f"Record {self.state.next_seq} of the log {cause}.")
        self.state.next_seq += 1

    def user_message(self, event: Event) -> None:
        message = decode(event.data, records.USER_MESSAGE)
        kind = message.source.kind
        node = Node(event.seq, standing=kind in _STANDING_SOURCES)
        replaced = self._place(node, event)
        if kind == "user" and not replaced:
            self._show(node, self._prompt(message, event.seq))
        elif kind == "model" and len(replaced) == 1:
            self._edited_reply(message, node, replaced[0])
        elif kind == "compact-checkpoint":
            text = "Earlier messages were compacted into a summary."
            self._show(node, Message(message.id, "notice", text, event.seq, self.state.turn.number))

    def _prompt(self, message: ModelMessage, seq: int) -> Message:
        texts, payload, rewrite = message.texts, message.source.payload, message.source.postil
        text = "\n\n".join(texts)
        submission_id: str | None
        if message.id.startswith(records.BATCH_PREFIX):
            submission_id = message.id.removeprefix(records.BATCH_PREFIX)
            if not self.state.inbox.recorded(submission_id):
                submission_id = payload = None
        elif payload and isinstance(payload.get("submissionId"), str):
            submission_id = payload["submissionId"]
        else:
            submission_id = (rewrite and rewrite.repeats) or prompt.submission_id(text)
        return Message(
            message.id,
            "user",
            text,
            seq,
            self.state.turn.number,
            other_parts=len(message.content) - len(texts),
            submission_id=submission_id,
            payload=payload,
            operation_id=rewrite.operation_id if rewrite else None,
        )

    def _edited_reply(self, carrier: ModelMessage, node: Node, replaced: Node) -> None:
        """An edit is a label and then the text. Other carriers only say that something is gone."""
        texts, ours = carrier.texts, carrier.source.postil
        if replaced.reply_turn is None or len(texts) < 2 or not _LABEL.fullmatch(texts[0]):
            return
        node.reply_turn = replaced.reply_turn
        original = replaced.messages[0]
        edited = Message(
            carrier.id,
            "assistant",
            texts[1] if ours else "".join(texts[1:]),
            node.seq,
            replaced.reply_turn,
            operation_id=ours.operation_id if ours else None,
            edits=original,
        )
        self._show(node, edited)
        self.state.edits[original] = node.messages[0]

    def assistant_message(self, event: Event) -> None:
        message = decode(event.data, records.STEP_MESSAGE).message
        node = Node(event.seq)
        self._place(node, event)
        text = "".join(message.texts)
        if text.strip():
            turn = node.reply_turn = self.state.turn.number
            calls = any(block.type == "tool-call" for block in message.content)
            reply = Message(message.id, "assistant", text, event.seq, turn, calls_tools=calls)
            self._show(node, reply)

    def tool_call(self, event: Event) -> None:
        line = _tool_line(decode(event.data, records.TOOL_CALL))
        call = Message(f"tool-call:{event.seq}", "tool", line, event.seq, self.state.turn.number)
        self._show(self._caller() or Node(event.seq), call)

    def tool_result(self, event: Event) -> None:
        caller = self._caller()
        node = Node(event.seq, called_by=caller.seq if caller else None)
        # DSH replaces a long result with a shorter one.
        for original in self._place(node, event):
            node.called_by = original.called_by

    def _caller(self) -> Node | None:
        for node in reversed(self.state.surface):
            if node.called_by is None and not node.standing:
                return node
        return None

    def standing_message(self, event: Event) -> None:
        if self._place(Node(event.seq, standing=True), event):
            rewrite = decode(event.data, records.STEP_MESSAGE).message.source.postil
            if rewrite:
                self.state.cut_by.add(rewrite.operation_id)

    def _place(self, node: Node, event: Event) -> list[Node]:
        """Put `node` on the surface, and return the nodes that it displaces."""
        surface, operation = self.state.surface, event.surface_op
        if not isinstance(operation, Replacement):
            surface.append(node)
            return []
        where = span(surface, operation.start_seq, operation.end_seq)
        replaced, surface[where] = surface[where], [node]
        for gone in replaced:
            self.update.context.update(dict.fromkeys(gone.messages, False))
        return replaced

    def _show(self, node: Node, message: Message) -> None:
        while message.id in self.state.message_ids:
            message = evolve(message, id=f"{message.id}+{len(self.state.message_ids)}")
        self.state.message_ids.add(message.id)
        node.messages += (message.id,)
        self.update.messages.append(message)

    def turn_start(self, event: Event) -> None:
        number = decode(event.data, records.TURN_MARK).turn
        self._set_turn(Turn(max(number, self.state.turn.number + 1)))

    def turn_end(self, event: Event) -> None:
        reason = decode(event.data, records.TURN_MARK).reason
        outcome = _OUTCOMES.get(reason.kind if reason else "", "error")
        self._set_turn(Turn(self.state.turn.number, outcome, self.state.turn.diff_seq))
        self.state.inbox.turn_ended()
        self.state.approvals_pending = 0

    def workspace_changes(self, event: Event) -> None:
        number, turn = decode(event.data, records.TURN_MARK).turn, self.state.turn
        if number == turn.number:
            self._set_turn(evolve(turn, diff_seq=event.seq))

    def _set_turn(self, turn: Turn) -> None:
        self.state.turn = turn
        self.update.turns.append(turn)

    def splice(self, event: Event) -> None:
        self.state.inbox.splice(decode(event.data, records.SPLICE))

    def approval_asked(self, event: Event) -> None:
        self.state.approvals_pending += 1

    def approval_decided(self, event: Event) -> None:
        self.state.approvals_pending = max(0, self.state.approvals_pending - 1)

    def title(self, event: Event) -> None:
        self.update.title = decode(event.data, records.TITLE).title

    def request_header(self, event: Event) -> None:
        header = decode(event.data, records.REQUEST).header
        route = self.state.route = header.config
        if header.adapter_defaults.get("reasoningEffort"):
            route.reasoning_effort = None
        if header.adapter_defaults.get("maxTokens"):
            route.max_tokens = None

    def model_selection(self, event: Event) -> None:
        self.state.route = decode(event.data, records.ROUTE)

    def sandbox_mode(self, event: Event) -> None:
        self.state.sandbox_mode = decode(event.data, records.SANDBOX_MODE).mode

    def preset(self, event: Event) -> None:
        self.state.preset = decode(event.data, records.PRESET).agent_preset


_HANDLERS: dict[str, Callable[[Fold, Event], None]] = {
    "agent-preset/selected": Fold.preset,
    "agent/inbox/spliced": Fold.splice,
    "approval/asked": Fold.approval_asked,
    "approval/decided": Fold.approval_decided,
    "assistant/message": Fold.assistant_message,
    "developer/message": Fold.standing_message,
    "model/selection": Fold.model_selection,
    "request/header": Fold.request_header,
    "sandbox/mode": Fold.sandbox_mode,
    "session/title": Fold.title,
    "system/message": Fold.standing_message,
    "tool/call": Fold.tool_call,
    "tool/result": Fold.tool_result,
    "turn/end": Fold.turn_end,
    "turn/start": Fold.turn_start,
    "user/message": Fold.user_message,
    "workspace/changes": Fold.workspace_changes,
}


def _tool_line(call: records.ToolCall) -> str:
    try:
        subject = decode(call.arguments.encode(), records.ARGUMENTS).subject
    except ValueError:
        subject = ""
    line = " ".join(f"{call.name} {subject}"[: 4 * _TOOL_LINE_LENGTH].split())
    return line if len(line) <= _TOOL_LINE_LENGTH else line[: _TOOL_LINE_LENGTH - 1] + "…"
