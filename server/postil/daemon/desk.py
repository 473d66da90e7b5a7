"""One open session as requests see it: writing notes, and finding what they are on."""

from contextlib import suppress

from postil.core.annotation import Buffer
from postil.core.diffs import DiffText, TurnDiff
from postil.core.export import Export
from postil.core.notebook import OVERALL, OnConflict
from postil.core.refusal import Reason, Refusal
from postil.core.targets import File, Target
from postil.core.transfer import Added
from postil.core.views import NoteView
from postil.daemon import files
from postil.daemon.clients import Client
from postil.daemon.courier import Courier
from postil.daemon.session import LiveSession
from postil.hosts.port import Environment


class Desk:
    def __init__(self, session: LiveSession, env: Environment) -> None:
        self.session = session
        self.controller = session.controller
        self.courier = Courier(session, env)
        # Every connected client that has used the session, subscribed or not.
        self.users: set[Client] = set()
        self._writers: dict[str, Client] = {}
        self._diffs: dict[int, DiffText] | None = None

    def subscribe(self, client: Client) -> None:
        # A request that waited may find that its client has closed the session meanwhile.
        if client in self.users:
            self.session.audience.join(client, self.session.warnings)

    def leave(self, client: Client) -> None:
        self.users.discard(client)
        self.session.audience.leave(client)
        theirs = [buffer_id for buffer_id, writer in self._writers.items() if writer is client]
        with self.session.step("soon") as controller:
            controller.notebook.abandon(theirs)
        for buffer_id in theirs:
            del self._writers[buffer_id]
        self.session.flush()

    def capture(self, target: Target, client: Client) -> Buffer:
        with self.session.step() as controller:
            buffer = controller.notebook.capture(*target)
        return self._given_to(client, buffer)

    def edit(self, annotation_id: str, client: Client) -> Buffer:
        with self.session.step() as controller:
            buffer = controller.notebook.edit(annotation_id)
        return self._given_to(client, buffer)

    def resume(self, buffer_id: str, client: Client) -> Buffer:
        taken = self._writers.get(buffer_id, client) is not client
        with self.session.step() as controller:
            buffer = controller.notebook.resume(buffer_id, copy=taken)
        return self._given_to(client, buffer)

    def _given_to(self, client: Client, buffer: Buffer) -> Buffer:
        self._writers[buffer.id] = client
        return buffer

    def write(self, buffer_id: str, text: str, client: Client) -> None:
        with self.session.step("typed") as controller:
            controller.notebook.write(buffer_id, text)
        if buffer_id != OVERALL and buffer_id in self.controller.ledger.buffers:
            self._writers[buffer_id] = client

    def suspend(self, buffer_id: str, text: str | None, client: Client) -> None:
        if text is not None:
            self.write(buffer_id, text, client)
        with self.session.step() as controller:
            controller.notebook.suspend(buffer_id)
        self._writers.pop(buffer_id, None)

    def cancel(self, buffer_id: str) -> None:
        with self.session.step() as controller:
            controller.notebook.cancel(buffer_id)
        self._writers.pop(buffer_id, None)

    def save(
        self,
        buffer_id: str,
        text: str,
        *,
        confirm_long: bool = False,
        on_conflict: OnConflict = "refuse",
    ) -> NoteView:
        notebook = self.controller.notebook
        try:
            with self.session.step():
                notebook.hold(buffer_id, text)
                saved = notebook.save(buffer_id, confirm_long=confirm_long, on_conflict=on_conflict)
        except Refusal:
            with suppress(Refusal), self.session.step("soon"):
                notebook.hold(buffer_id, text)
            raise
        self._writers.pop(buffer_id, None)
        return self.controller.view(saved.id)

    def export(self) -> Export:
        diffs = self.session.store.diffs(self.session.key).values()
        return Export(self.session.key, self.controller.ledger.records(), list(diffs))

    def take(self, export: Export) -> Added:
        self.controller.state.require_writable()
        for diff in export.diffs:
            self._keep(diff)
        with self.session.step() as controller:
            return controller.transfer.take(export.records)

    def forget(self) -> int:
        if self.courier.working:
            raise Refusal(Reason.FROZEN, "Postil is talking to the agent. Try again in a moment.")
        with self.session.step() as controller:
            removed = controller.transfer.forget()
        self._diffs = None
        self.session.store.erase_traces(self.session.key)
        return removed

    async def file(self, name: str, content: str | None) -> File:
        limit = self.controller.state.settings.limits.file_bytes
        return await files.read_file(self.session.info.cwd, name, content, limit)

    def kept_diffs(self) -> dict[int, DiffText]:
        if self._diffs is None:
            stored = self.session.store.diffs(self.session.key)
            self._diffs = {turn: DiffText(diff) for turn, diff in stored.items()}
        return self._diffs

    def diff_turns(self) -> list[int]:
        turns = self.controller.transcript.turns.values()
        recorded = (turn.number for turn in turns if turn.diff_seq is not None)
        return sorted({*recorded, *self.kept_diffs()})

    async def diff(self, turn: int) -> DiffText:
        """A turn's diff never changes once it has been served: notes count on its offsets."""
        if turn not in self.kept_diffs():
            if turn not in self.diff_turns():
                raise Refusal(Reason.NOT_FOUND, f"The agent recorded no changes in turn {turn}.")
            self._keep(await self.session.agent.turn_diff(turn))
        return self.kept_diffs()[turn]

    def _keep(self, diff: TurnDiff) -> None:
        if diff.turn not in self.kept_diffs():
            self.session.store.keep_diff(self.session.key, diff)
            self.kept_diffs()[diff.turn] = DiffText(diff)
