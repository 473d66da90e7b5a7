"""The promises, checked after every step of seeded random runs against a faulty host."""

import shutil
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from postil.core import outbox, targets
from postil.core.ledger import Ledger
from postil.core.sending import Request
from tests.faults.world import REPLY, Agent, World

who = st.integers(0, 1)
which = st.integers(0, 5)


def pick(things, index):
    things = list(things)
    return things[-1 - index % len(things)] if things else None


class Review(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.world = World(self.folder)
        self.agent = self.world.agent
        self.written = 0
        # The texts that each note may have: the last one answered, and any tried since.
        self.saved = {}
        self.sent = set()
        # How many more times the user has asked for each note to go, or accepted that it might.
        self.allowed = Counter()

    def teardown(self):
        try:
            if sys.exception() is None:
                self.play_out()
        finally:
            self.close()

    def close(self):
        self.world.stop()
        self.world.loop.close()
        shutil.rmtree(self.folder)

    def play_out(self):
        """Let all that is under way arrive, since a fault may show only then."""
        while self.agent.wire:
            self.move_a_call(0, arrives=1, answer=2)
        while self.agent.queue or self.agent.claimed or self.agent.working:
            self.agent.advance(0)
        self.look()
        self.no_note_is_lost()
        self.nothing_arrives_twice()
        self.a_status_is_evidence()
        for each in self.agent.heard:
            assert self.ledger.submissions[each.batch.id].status == "sent", "an arrival was missed"

    @property
    def desk(self):
        return self.world.desk

    @property
    def ledger(self):
        return self.desk.controller.ledger

    def in_order(self, table):
        return [each.id for each in sorted(table.values(), key=lambda each: each.order)]

    def save(self, begin, note=None):
        self.written += 1
        text = f"note {self.written}"
        if note in self.saved:
            self.saved[note].add(text)

        def answered(view):
            self.saved[view.note.id] = {text}

        self.world.run(lambda: self.desk.save(begin().id, text), answered)

    @rule(client=who, send=st.booleans())
    def write_a_note(self, client, send):
        target = targets.on_reply(REPLY, self.desk.controller.reading.reply(REPLY), (6, 19))
        self.save(lambda: self.desk.capture(target, self.world.clients[client]))
        if send:
            self.submit(client, None)

    @rule(client=who, index=which)
    def edit_a_note(self, client, index):
        if note := pick(self.in_order(self.ledger.annotations), index):
            self.save(lambda: self.desk.edit(note, self.world.clients[client]), note)

    @rule(client=who, index=st.none() | which)
    def submit(self, client, index):
        note = None if index is None else pick(self.in_order(self.ledger.annotations), index)
        # Naming a note that the agent is known to have had is a wish to send it again.
        if note and self.ledger.status(note) in ("sent", "processed"):
            self.allowed[note] += 1
        request = Request(annotation_ids=(note,) if note else None)
        self.world.run(lambda: self.desk.courier.submit(request, self.world.clients[client]))

    @precondition(lambda self: self.ledger.submissions)
    @rule(
        client=who, index=which, action=st.sampled_from(["retry", "withdraw", "discard", "force"])
    )
    def act_on_a_batch(self, client, index, action):
        batch = pick(self.in_order(self.ledger.submissions), index)
        courier, client = self.desk.courier, self.world.clients[client]
        if action == "retry":
            return self.world.run(lambda: courier.retry(batch, client))
        force = action == "force"
        if force:
            self.allowed.update(list(self.ledger.submissions[batch].notes))
        intent = "discard" if force else action
        return self.world.run(lambda: courier.take_back(batch, intent, client, force=force))

    @precondition(lambda self: self.agent.wire)
    @rule(index=which, arrives=st.sampled_from([1, 1, 1, 0, "swallowed"]), answer=st.integers(0, 3))
    def move_a_call(self, index, arrives, answer):
        """A call stays on the wire until it has ended, and sometimes after: it can come again."""
        call = pick(self.agent.wire, index)
        if arrives:
            self.agent.receive(call, swallow=arrives == "swallowed")
        if answer and not call.ended.is_set():
            call.answered = call.arrived and answer > 1
            call.ended.set()
        if call.ended.is_set() and answer != 1:
            self.agent.wire.remove(call)
        self.world.settle()

    @precondition(lambda self: self.agent.queue or self.agent.claimed or self.agent.working)
    @rule(steps=st.integers(1, 3), skip=st.integers(0, 1), noticed=st.booleans())
    def agent_works(self, steps, skip, noticed):
        for _ in range(steps):
            self.agent.advance(skip)
        if noticed:
            self.look()

    @precondition(lambda self: self.agent.queue or self.agent.claimed or self.agent.working)
    @rule(cleanly=st.booleans())
    def agent_ends(self, cleanly):
        self.agent.crash()
        if cleanly:
            self.agent.drop(self.agent.queue)

    @rule(mishap=st.sampled_from(["restart", "time", "disk", "look"]) | st.integers(0, 5))
    def life_happens(self, mishap):
        if mishap == "restart":
            self.world.restart()
        elif mishap == "time":
            self.world.loop.now += 20
            self.world.settle()
        elif mishap == "disk":
            self.world.store.full = not self.world.store.full
        elif mishap == "look":
            self.look()
        else:
            self.world.store.fuse = mishap

    def look(self):
        self.world.run(self.desk.session.refresh)
        before = self.world.store, self.ledger.records()
        self.world.run(self.desk.session.refresh)
        if self.world.store is before[0]:
            assert self.ledger.records() == before[1], "reconciling twice changed something"

    @invariant()
    def no_note_is_lost(self):
        on_disk = Ledger(self.world.store.load("fake:s")[0])
        for ledger in (on_disk, self.ledger):
            texts = {each.note.text for each in ledger.annotations.values()}
            for note, possible in self.saved.items():
                assert note in ledger.annotations, "an answered save was lost"
                assert possible & texts, "an answered save was lost"

    @invariant()
    def nothing_arrives_twice(self):
        batches = Counter(each.batch.id for each in self.agent.heard)
        assert set(batches.values()) <= {1}, "a batch arrived twice"
        notes = Counter(note.id for each in self.agent.heard for note in each.batch.notes)
        assert all(n <= 1 + self.allowed[note] for note, n in notes.items()), "a note arrived twice"

    @invariant()
    def a_status_is_evidence(self):
        heard = {each.batch.id for each in self.agent.heard}
        for submission in (*self.world.told, *self.ledger.submissions.values()):
            assert submission.status != "sent" or submission.id in heard, "a false `sent`"
            assert submission.status != "withdrawn" or submission.id not in heard, "withdrawn, sent"
            for note in submission.processed:
                assert (submission.id, note) in self.agent.acknowledged, "a false `processed`"

    @invariant()
    def sent_stays_sent(self):
        now = {each.id for each in self.ledger.submissions.values() if each.status == "sent"}
        assert self.sent <= now, "`sent` was demoted"
        self.sent = now

    @invariant()
    def no_batch_is_stuck(self):
        waiting = any(not call.ended.is_set() for call in self.agent.wire)
        for submission in self.ledger.submissions.values():
            assert submission.status != "sending" or waiting, "`sending`, with no call under way"

    @invariant()
    def clients_see_the_truth(self):
        assert self.world.faults == []
        for client in self.world.clients:
            assert client.notes == {view.note.id: view for view in self.desk.controller.views()}


def explore(examples):
    options = settings(
        max_examples=examples,
        stateful_step_count=60,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(type("Seeded", (Review,), {})), settings=options)


def test_the_promises_hold(caplog):
    explore(250)
    assert [record for record in caplog.records if record.exc_info] == []


def test_it_catches_a_host_that_does_not_deduplicate(monkeypatch):
    monkeypatch.setattr(Agent, "holds", lambda self, submission_id: False)
    with pytest.raises(AssertionError, match=r"a batch arrived twice|withdrawn, sent"):
        explore(2000)


def test_it_catches_a_controller_that_does_not_deduplicate(monkeypatch):
    monkeypatch.setattr(Ledger, "is_frozen", lambda self, annotation_id: False)
    with pytest.raises(AssertionError, match="a note arrived twice"):
        explore(2000)


def test_it_catches_a_wrong_transition(monkeypatch):
    monkeypatch.setitem(outbox.TRANSITIONS["sending"], "accept", "sent")
    with pytest.raises(AssertionError, match="a false `sent`"):
        explore(2000)


def test_it_catches_a_late_failure_that_demotes(monkeypatch):
    """These steps are spelled out, because a search takes long to come upon them."""
    monkeypatch.setitem(outbox.TRANSITIONS["sent"], "fail", "failed")
    with closing(Review()) as review:
        review.write_a_note(0, send=True)
        review.move_a_call(0, arrives=1, answer=0)
        review.agent_works(2, skip=0, noticed=True)
        review.sent_stays_sent()
        review.move_a_call(0, arrives=0, answer=1)
        with pytest.raises(AssertionError, match="was demoted"):
            review.sent_stays_sent()
