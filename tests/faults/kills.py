"""SIGKILLs the daemon or DSH inside a request, recovers as a user would, and audits the promises.

A kill counts only if it lands between the request and the end of its work: the answer for save and
withdraw, and the batch being queued or sent for submit and retry. The audit reads DSH's log and the
model's requests by their words alone, with none of Postil's code.
"""

import asyncio
import math
import re
import time
from collections import Counter, defaultdict
from itertools import count, product
from random import Random

from pygls.exceptions import JsonRpcException

from postil.demo.dsh import UserDsh, logged_events
from tests.harness.client import REFUSED, daemon_of
from tests.harness.dsh import Gate, install_bridge, occupy, running_dsh
from tests.harness.waiting import PATIENCE, until

VICTIMS = ("daemon", "DSH")
OPERATIONS = ("save", "submit", "withdraw", "retry")
RELEASED = {"withdrawn", "discarded"}
FINAL = {"sent", *RELEASED}
# The overall text of a batch and the text of a note, as they stand in a prompt.
BATCH = re.compile(r"This is (batch-\d+)\.")
NOTE = re.compile(r"This is note-\d+\.")


class Ordeal:
    """One session, and everything that Postil has told its user about it."""

    def __init__(self, sandbox, model, connect, seed):
        self.sandbox, self.model, self.connect = sandbox, model, connect
        self.random = Random(seed)
        # The text of each note whose save was answered, and each status that a batch has shown.
        self.saved = {}
        self.shown = defaultdict(set)
        # By victim and operation: what each kill left behind.
        self.kills = defaultdict(Counter)
        self.late_kills = 0
        self._numbers = count(1)
        # How long an operation takes, by the state that it ends in.
        self._windows = defaultdict(lambda: math.inf)
        self._unwanted = set()
        self._gate = Gate(sandbox)
        self._hold = None
        self._audited_requests = 0

    async def __aenter__(self):
        await install_bridge(self.sandbox)
        await self._start_dsh()
        self.id = await self.dsh.create("Design it.")
        await self._start_daemon()
        self.reply = (await self.session.messages())["lastReply"]
        return self

    async def __aexit__(self, *_):
        await self.dsh.kill()

    async def run(self, kills):
        """Every pair of victim and operation comes up once in each eight kills."""
        pairs = []
        for number in range(1, kills + 1):
            pairs = pairs or self.random.sample(list(product(VICTIMS, OPERATIONS)), 8)
            victim, operation = pairs.pop()
            print(f"kill {number}: {victim} in {operation}")
            while sum(each.total() for each in self.kills.values()) < number:
                await getattr(self, operation)(victim)
        # Whatever is still in DSH's queue runs ahead of this prompt.
        assert await self.dsh.ask(self.id, "Anything else?") == "completed"
        sent = {batch for batch in self.shown if self._status(batch) == "sent"}
        assert (
            set(self.audit()) == set(_found(BATCH, self.model.requests[-1].texts("user"))) == sent
        )
        for note in self.session.annotations.values():
            expected = {"sent", "processed"} if note.get("submissionId") in sent else {"draft"}
            assert note["status"] in expected, note

    def tally(self):
        def listed(counter):
            return ", ".join(f"{number} {name}" for name, number in counter.most_common())

        lines = [
            f"{victim:>6} in {operation:<8} {left.total():>3}  left: {listed(left)}"
            for (victim, operation), left in sorted(self.kills.items())
        ]
        landed = sum(each.total() for each in self.kills.values())
        return "\n".join(
            [
                f"{landed} kills inside an operation, and {self.late_kills} that came too late",
                *lines,
                f"{len(self.saved)} answered saves",
                f"{len(self.shown)} batches: {listed(Counter(map(self._status, self.shown)))}",
            ]
        )

    async def save(self, victim):
        text = f"This is note-{next(self._numbers)}."
        buffer = await self.session.begin("Scripted", messageId=self.reply)

        async def save():
            saved = await self.session.save(bufferId=buffer, text=text)
            self.saved[saved["annotation"]["annotationId"]] = text

        def left():
            return "saved" if text in self._texts().values() else "nothing"

        await self._strike(victim, "save", save(), left)
        await self._restart()
        # An editor that got no answer still has the text, and saves it again.
        await save()
        self.audit()

    async def submit(self, victim):
        batch, params = await self._new_batch()
        if busy := self.random.random() < 0.4:
            await self._occupy_dsh()

        async def submit():
            answer = await self.session.submit(**params)
            self.shown[batch].add(answer["submission"]["status"])

        end = "queued" if busy else "sent"
        await self._strike(victim, "submit", submit(), lambda: self._status(batch), end)
        await self._restart(batch)
        await submit()
        await self._settle(batch)

    async def withdraw(self, victim):
        batch = await self._queued_batch()
        if self.random.random() < 0.3:
            # The turn ends, so DSH races the withdrawal for the batch.
            self._hold.release()
        request = self._ask("withdraw", batch)
        await self._strike(victim, "withdraw", request, lambda: self._status(batch))
        await self._restart(batch)
        await self._settle(batch)

    async def retry(self, victim):
        batch = await self.random.choice((self._parked_batch, self._failed_batch))()
        request = self._ask("retry", batch)
        await self._strike(victim, "retry", request, lambda: self._status(batch), "sent")
        await self._restart(batch)
        await self._settle(batch)

    async def _strike(self, victim, operation, request, left, end=None):
        """Kill at a random moment of the request, unless its work is over by then.

        `left` names the state of the work, which is over once it is answered and at `end`.
        """
        process = self.daemon if victim == "daemon" else self.dsh.process
        delay = self.random.random() * self._windows[operation, end]
        answer, began = asyncio.create_task(request), time.monotonic()

        def is_over():
            return answer.done() and not answer.exception() and end in (None, left())

        # A save takes about as long as the event loop's shortest sleep, so this spins.
        while True:
            await asyncio.sleep(0)
            elapsed = time.monotonic() - began
            if answer.done():
                answer.result()
            if is_over():
                self._windows[operation, end] = elapsed
                return self.audit()
            assert elapsed < PATIENCE, f"{operation} is stuck at {left()}"
            if elapsed > delay:
                break
        process.kill()
        # Growing until a kill misses keeps the end of the operation within reach.
        self._windows[operation, end] *= 1.2

        await asyncio.wait([answer], timeout=PATIENCE)
        if victim == "daemon":
            assert await self.session.client.leave() != 0
            assert isinstance(answer.exception(), RuntimeError | None)
            late = is_over()
            self.audit()
            await self._start_daemon()
        else:
            assert answer.exception() is None or answer.exception().code == REFUSED
            late = False
            await self.dsh.kill()
            self._release()
            await self.session.until_activity("closed")
        print(f"  after {elapsed * 1000:.1f} ms, leaving {left()}{' (too late)' * late}")
        if late:
            self.late_kills += 1
            self._windows[operation, end] = elapsed
        else:
            self.kills[victim, operation][left()] += 1
        return self.audit()

    async def _restart(self, batch=None):
        """Bring back the user's DSH if it is dead. Now and then Postil starts its own first."""
        if self.dsh.process.returncode is None:
            return
        if batch in self.session.submissions and self.random.random() < 0.25:
            await self._conclude(batch, startAgent=True)
            await until(lambda: not running_dsh(self.sandbox), "Postil to release its DSH")
        await self._start_dsh()
        await self.dsh.resume(self.id)
        await self.dsh.wait(self.id)
        await until(lambda: self.session.state["capabilities"]["send"]["available"], "DSH")

    async def _settle(self, batch):
        await self._conclude(batch)
        await self._ask("retry", batch)
        await self.dsh.wait(self.id)
        await self.session.until_activity("idle")
        self.audit()

    async def _conclude(self, batch, **consent):
        """One request must bring a batch to an end, whatever state it is in."""
        wish = self.random.choice(("retry", "retry", "retry", "withdraw", "discard"))
        await self._ask(wish, batch, **consent)
        self._release()
        await until(lambda: self._status(batch) in FINAL, f"{batch} to end after {wish}")
        assert self._status(batch) == "sent" or batch in self._unwanted

    async def _ask(self, action, batch, **consent):
        if action != "retry":
            self._unwanted.add(batch)
        try:
            answer = await getattr(self.session, action)(submissionId=batch, **consent)
        except JsonRpcException as refusal:
            too_late = "FROZEN" if action == "retry" else "ALREADY_CLAIMED"
            if (refusal.data or {}).get("reason") != too_late:
                raise
        else:
            self.shown[batch].add(answer["submission"]["status"])
            assert action == "retry" or answer["submission"]["status"] in RELEASED

    def audit(self):
        """Returns the batches in DSH's log, which is read after all that Postil has claimed."""
        for batch, submission in self.session.submissions.items():
            self.shown[batch].update([submission["status"], *self.session.seen.get(batch, ())])
        requests = self.model.requests[self._audited_requests :]
        self._audited_requests += len(requests)
        events = logged_events(self.sandbox, self.id)
        prompts = [str(it["data"]["content"]) for it in events if it["type"] == "user/message"]
        logged = _found(BATCH, prompts)

        for said in (logged, _found(NOTE, prompts)):
            assert len(said) == len(set(said)), f"twice in the log: {Counter(said).most_common(1)}"
        for request in requests:
            seen = _found(BATCH, request.texts("user"))
            assert seen == logged[: len(seen)], "the model saw other batches than the log holds"
        for batch, statuses in self.shown.items():
            assert "sent" not in statuses or batch in logged, f"{batch} was falsely shown as sent"
            assert not (statuses & RELEASED and batch in logged), f"{batch} was taken back in vain"
            assert batch in self.session.submissions, f"the answered {batch} was lost"
            if ended := statuses & FINAL:
                assert ended == {self._status(batch)}, f"{batch} has left {ended}"
        texts = self._texts()
        assert self.saved.items() <= texts.items(), "an answered save was lost"
        assert len(texts) == len(set(texts.values())), "a save made two notes"
        return logged

    def _status(self, batch):
        return self.session.submissions.get(batch, {}).get("status", "nothing")

    def _texts(self):
        return {id: note["text"] for id, note in self.session.annotations.items()}

    async def _new_batch(self):
        """A new note and every other draft, so the notes of a withdrawn batch go in the next."""
        text, batch = f"This is note-{next(self._numbers)}.", f"batch-{next(self._numbers)}"
        note = await self.session.note("Scripted", text, messageId=self.reply)
        self.saved[note] = text
        await self.session.until(note)
        drafts = [id for id, it in self.session.annotations.items() if it["status"] == "draft"]
        overall = f"This is {batch}."
        return batch, {
            "submissionId": batch,
            "annotationIds": drafts,
            "overallRequirement": overall,
        }

    async def _queued_batch(self):
        batch, params = await self._new_batch()
        await self._occupy_dsh()
        await self.session.submit(**params)
        await self.session.until(batch, status="queued")
        return batch

    async def _parked_batch(self):
        batch = await self._queued_batch()
        await self.session.stop()
        self._release()
        await self.session.until(batch, actions=["withdraw", "retry"])
        return batch

    async def _failed_batch(self):
        batch, params = await self._new_batch()
        self._gate.close()
        await self.session.submit(**params)
        await self._gate.reached()
        await self.session.stop()
        self._gate.open()
        await self.session.until(batch, status="failed")
        return batch

    async def _occupy_dsh(self):
        self._hold = await occupy(self.dsh, self.model, self.id, "Take your time.")

    def _release(self):
        if self._hold:
            self._hold.release()

    async def _start_dsh(self):
        self.dsh = await UserDsh(self.sandbox, self.model, patches=[self._gate.patch]).start()

    async def _start_daemon(self):
        self.session = await (await self.connect()).open(f"dsh:{self.id}")
        self.daemon = daemon_of(self.sandbox)


def _found(pattern, texts):
    return [found for text in texts for found in pattern.findall(text)]
