"""A session's subscribers, and what they have been told."""

import anyio
from attrs import evolve

from postil.core.annotation import Buffer, Composer
from postil.core.controller import AnnotationController, Step
from postil.core.effects import Notice
from postil.core.ledger import KINDS, Key, Record
from postil.core.operation import Operation
from postil.core.outbox import Submission
from postil.daemon.clients import Change, Client
from postil.hosts.port import Approval

APPROVAL_SECONDS = 600


class Audience:
    def __init__(self, session: str, agent: str, controller: AnnotationController) -> None:
        self.revision = 0
        self.subscribers: list[Client] = []
        # Whoever last set the agent to work is asked first.
        self.submitter: Client | None = None
        self._session = session
        self._agent = agent
        self._controller = controller
        self._told: dict[object, object] = {}

    def join(self, client: Client, warnings: list[str]) -> None:
        if not self.subscribers:
            ledger = self._controller.ledger
            everything = [(KINDS[type(each)], each.id) for each in ledger.records()]
            self._told = {}
            self._news(Step(everything, set(ledger.annotations), []), warnings)
        if client not in self.subscribers:
            self.subscribers.append(client)

    def leave(self, client: Client) -> None:
        if client in self.subscribers:
            self.subscribers.remove(client)
        if self.submitter is client:
            self.submitter = None

    def publish(self, step: Step, warnings: list[str]) -> None:
        if self.subscribers and (change := self._news(step, warnings)) != Change():
            self.revision += 1
            for client in self.subscribers:
                client.publish(self._session, self.revision, change)

    def tell(self, notice: Notice) -> None:
        for client in self.subscribers:
            client.tell(notice)

    async def approve(self, approval: Approval) -> bool:
        with anyio.move_on_after(APPROVAL_SECONDS):
            for client in dict.fromkeys(filter(None, (self.submitter, *self.subscribers))):
                if (answer := await client.approve(self._agent, approval)) is not None:
                    return answer
        message = f"{self._agent} asked to use {approval.tool}. Nobody answered, so it was denied."
        self.tell(Notice("warning", message))
        return False

    def _news(self, step: Step, warnings: list[str]) -> Change:
        controller, change = self._controller, Change()
        ledger = controller.ledger
        present = [ledger.annotations[each] for each in step.touched if ledger.is_present(each)]
        for annotation in sorted(present, key=lambda each: each.rank):
            if self._differs(("annotation", annotation.id), view := controller.view(annotation.id)):
                change.notes.append(view)
        for gone in sorted(each for each in step.touched if not ledger.is_present(each)):
            if self._differs(("annotation", gone), None):
                change.removed_notes.append(gone)
        for key in step.changed:
            if key[0] not in ("annotation", "tombstone"):
                self._add_record(change, key, ledger.get(key))
        if self._differs("activity", activity := controller.state.presence.activity):
            change.activity = activity
        if self._differs("circumstances", (controller.state.presence, controller.state.settings)):
            capabilities = controller.capabilities()
            if self._differs("capabilities", capabilities):
                change.capabilities = capabilities
        if self._differs("warnings", warnings):
            change.warnings = warnings
        change.transcript_changed = self._differs("transcript", controller.transcript.version)
        return change

    def _add_record(self, change: Change, key: Key, record: Record | None) -> None:
        if key[0] == "composer":
            composer = evolve(self._controller.ledger.composer, next_submission_id=None)
            if self._differs(key, composer if composer != Composer() else None):
                change.composer = composer
        elif isinstance(record, Submission):
            if self._differs(key, evolve(record, intent=None, claimed=False, answers={})):
                change.submissions.append(record)
        elif not self._differs(key, record):
            return
        elif isinstance(record, Buffer):
            change.buffers.append(record)
        elif isinstance(record, Operation):
            change.operations.append(record)
        elif key[0] == "buffer":
            change.removed_buffers.append(key[1])
        elif key[0] == "submission":
            change.removed_submissions.append(key[1])
        elif key[0] == "operation":
            change.removed_operations.append(key[1])

    def _differs(self, key: object, value: object) -> bool:
        """Whether `value` is news, which from now on it is not. None is absence."""
        old = self._told.pop(key, None)
        if value is not None:
            self._told[key] = value
        return old != value
