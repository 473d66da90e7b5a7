"""The real controller, courier and store around a faulty agent, on a clock that a test moves."""

import asyncio
from itertools import count
from types import SimpleNamespace

import anyio
from attrs import Factory, define

from postil.core import markers, payload
from postil.core.presence import Placement, Presence
from postil.core.refusal import Reason, Refusal
from postil.core.settings import Settings
from postil.core.transcript import Message, Transcript, Turn, Update
from postil.daemon.desk import Desk
from postil.daemon.session import LiveSession
from postil.hosts.port import HostSession, SessionInfo
from postil.store.store import Store

REPLY = Message("reply", "assistant", "Use a bounded queue and retry twice.", 0, 1)


class Loop(asyncio.SelectorEventLoop):
    now = 0.0

    def time(self):
        return self.now

    def settle(self):
        """Run until every task waits for something that only the test can cause."""
        while True:
            self.call_soon(self.stop)
            self.run_forever()
            if not self._ready:
                return


@define(eq=False)
class Call:
    """A request to the agent. It may arrive late, twice or never, and its answer may be lost."""

    kind: str
    submission_id: str
    delivery: object = None
    result: object = None
    arrived: bool = False
    ended: anyio.Event = Factory(anyio.Event)
    answered: bool = False


class Agent:
    """Keeps the Host port's contract, and nothing else: the wire to it is as bad as can be."""

    def __init__(self):
        self.updates = [Update(messages=[REPLY], turns=[Turn(1, "completed")])]
        self.wire = []
        self.queue = []
        self.claimed = None
        self.working = None
        self.turn = 1
        self.dropped = set()
        self.barred = set()
        self.lost = set()
        # Every batch that the model was ever given, and every note that it acknowledged.
        self.heard = []
        self.acknowledged = set()

    def holds(self, submission_id):
        held = [*self.queue, *filter(None, [self.claimed]), *self.heard]
        return any(each.batch.id == submission_id for each in held)

    def receive(self, call, *, swallow=False):
        call.arrived, name = True, call.submission_id
        queued = [each for each in self.queue if each.batch.id == name]
        if call.kind == "deliver":
            self.lost.discard(name)
            if not (swallow or self.holds(name) or name in self.barred):
                self.queue.append(call.delivery)
        elif self.holds(name) and not queued:
            call.result = "claimed"
        else:
            call.result = "removed" if queued else "absent"
            self.barred.add(name)
            self.drop(queued)

    def drop(self, deliveries):
        for delivery in list(deliveries):
            self.queue.remove(delivery)
            self.dropped.add(delivery.batch.id)
            self.barred.add(delivery.batch.id)

    def advance(self, skip):
        """One step of a turn: claim a batch, record it, or answer it."""
        if self.working:
            batch, self.working = self.working.batch, None
            dealt = [note.id for note in batch.notes][skip:]
            self.acknowledged.update((batch.id, note) for note in dealt)
            text = f"Done.\n\n{markers.format_acknowledgement(batch.id, dealt)}"
            reply = Message(f"reply-{self.turn}", "assistant", text, 0, self.turn)
            self.updates.append(Update(messages=[reply], turns=[Turn(self.turn, "completed")]))
        elif self.claimed:
            self.working, self.claimed = self.claimed, None
            self.heard.append(self.working)
            self.turn += 1
            batch = self.working.batch
            carried = {"submission_id": batch.id, "payload": payload.dump(batch)}
            prompt = Message(f"p-{self.turn}", "user", self.working.text, 0, self.turn, **carried)
            self.updates.append(Update(messages=[prompt], turns=[Turn(self.turn)]))
        elif self.queue:
            self.claimed = self.queue.pop(0)

    def crash(self):
        if self.claimed:
            self.lost.add(self.claimed.batch.id)
        if self.working:
            self.updates.append(Update(turns=[Turn(self.turn, "interrupted")]))
        self.claimed = self.working = None

    def presence(self):
        placements = {name: Placement("lost", "It crashed.") for name in self.lost}
        placements |= {name: Placement("dropped", "It was dropped.") for name in self.dropped}
        placements |= {each.batch.id: Placement("queued") for each in self.queue}
        if self.claimed:
            placements[self.claimed.batch.id] = Placement("claimed")
        return Presence("running" if self.claimed or self.working else "idle", {}, placements)


class FaultyHost(HostSession):
    def __init__(self, world, life):
        self.follower = SimpleNamespace(transcript=Transcript(), save=anyio.lowlevel.checkpoint)
        self._agent = world.agent
        self._life = life
        self._read = 0

    async def refresh(self, progress=None):
        presence = self._agent.presence()
        await anyio.lowlevel.checkpoint()
        for update in self._agent.updates[self._read :]:
            self.transcript.apply(update)
        self._read = len(self._agent.updates)
        return presence

    async def _call(self, *request):
        call = Call(*request)
        if self._life.alive:
            self._agent.wire.append(call)
        await call.ended.wait()
        if not call.answered:
            raise Refusal(Reason.UNAVAILABLE, "The connection broke.")
        return call.result

    async def deliver(self, delivery, requester):
        await self._call("deliver", delivery.batch.id, delivery)

    async def withdraw(self, submission_id, requester):
        return await self._call("withdraw", submission_id)

    async def watch(self):
        """The test says when a change is noticed."""

    async def aclose(self):
        """There is no process to release."""


class MortalStore(Store):
    """Its daemon can die just before or just after any commit; from then on it is a ghost."""

    def __init__(self, path):
        super().__init__(path)
        self.alive = True
        self.full = False
        # Twice the commits left to live, plus one if the last of them reaches the disk.
        self.fuse = None

    def write(self, *arguments):
        if self.full:
            raise Refusal(Reason.STORE, "The disk is full.")
        if self.alive and self.fuse != 0:
            super().write(*arguments)
        if self.fuse is not None:
            self.alive &= self.fuse > 1
            self.fuse = max(0, self.fuse - 2)


class Mirror:
    """A client that knows only what it was told."""

    env = property(lambda self: {})

    def __init__(self, life, told):
        self._life = life
        self._told = told

    def open(self, desk):
        desk.users.add(self)
        desk.subscribe(self)
        self.revision = desk.session.audience.revision
        self.notes = {view.note.id: view for view in desk.controller.views()}

    def publish(self, session, revision, change):
        assert revision == self.revision + 1
        self.revision = revision
        self.notes.update((view.note.id, view) for view in change.notes)
        for gone in change.removed_notes:
            del self.notes[gone]
        if self._life.alive:
            self._told.extend(change.submissions)

    def tell(self, notice):
        assert notice.message


class World:
    def __init__(self, folder):
        self.path = folder / "store.sqlite3"
        self.agent = Agent()
        self.loop = Loop()
        # Every state of a submission that a client has seen.
        self.told = []
        self.faults = []
        self._ids = count()
        self._start()

    def _start(self):
        store = self.store = MortalStore(self.path)
        self.clients = [Mirror(store, self.told), Mirror(store, self.told)]
        host = SimpleNamespace(name="fake", title="Fake", open=lambda *_: FaultyHost(self, store))
        info = SessionInfo("s", "", "", 0, "")

        async def live():
            async with anyio.create_task_group() as self._tasks:
                session = LiveSession(host, info, store, Settings(), self.path, self._tasks)
                session.controller.state.new_id = lambda prefix: f"{prefix}-{next(self._ids)}"
                self.desk = Desk(session, {})
                await session.start(None)
                for client in self.clients:
                    client.open(self.desk)

        self._daemon = self.loop.create_task(live())
        self.loop.settle()

    def run(self, work, then=lambda result: None):
        """Start a request. `then` gets its answer, if the daemon lives to give one."""
        store = self.store

        async def request():
            try:
                result = work()
                result = await result if asyncio.iscoroutine(result) else result
            except Refusal:
                return
            except Exception as fault:
                self.faults.append(fault)
            else:
                if store.alive:
                    then(result)

        self.loop.call_soon(self._tasks.start_soon, request)
        self.settle()

    def settle(self):
        self.loop.settle()
        if not self.store.alive:
            self.restart()

    def restart(self):
        self.stop()
        self._start()

    def stop(self):
        self.store.alive = False
        self.store.full = False
        self._daemon.cancel()
        self.loop.settle()
        self.store.close()
        for call in self.agent.wire:
            call.ended.set()
