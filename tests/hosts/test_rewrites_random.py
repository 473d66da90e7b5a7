"""A seeded random conversation, checked at each step against a list of the turns in context.

POSTIL_TEST_SEED picks the sequence, and with it the model route. POSTIL_TEST_STEPS is its length.
"""

import os
import random
from itertools import count

from attrs import define

from postil.demo.dsh import UserDsh
from tests.harness.chat import LABEL, chatting
from tests.harness.client import kill_daemon
from tests.harness.dsh import OPENAI_ROUTE, add_openai_route

SEED = int(os.environ.get("POSTIL_TEST_SEED", "1"))
STEPS = int(os.environ.get("POSTIL_TEST_STEPS", "60"))


@define
class Turn:
    prompt: str
    notes: list[str]
    rounds: list[str]
    reply: str

    def __str__(self):
        rounds = (f"{kind}{each[1:]}" for each in self.rounds for kind in "STR")
        return " ".join([self.prompt, *self.notes, *rounds, self.reply])


class Walk:
    def __init__(self, chat, connect, options):
        self.chat, self.connect, self.options = chat, connect, options
        self.random = random.Random(SEED)
        self.turns = [Turn("Q1", [], [], "A1")]
        # By label: the note's id, and the reply that it is on.
        self.notes = {}
        self.batches = 0
        self._numbers = count(2)

    @property
    def context(self):
        return " ".join(map(str, self.turns))

    def new(self, kind):
        return f"{kind}{next(self._numbers)}"

    def pick(self):
        """A turn's index. Late ones are likelier, or the conversation would stay short."""
        return max(self.random.choices(range(len(self.turns)), k=3))

    def add(self, prompt, notes=()):
        """Add a turn, and return what the model is to say in it."""
        rounds = [self.new("S") for _ in range(self.random.choice((0, 0, 1, 2)))]
        self.turns.append(Turn(prompt, list(notes), rounds, self.new("A")))
        return *rounds, self.turns[-1].reply

    def fall_back(self):
        index = self.pick()
        turn, self.turns = self.turns[index], self.turns[:index]
        return turn

    async def write_notes(self, *replies):
        labels = [self.new("N") for _ in replies]
        for label, reply in zip(labels, replies, strict=True):
            self.notes[label] = await self.chat.note(label, on=reply), reply
        self.batches += 1
        return labels, [self.notes[label][0] for label in labels]

    def check_request(self):
        assert f"{self.chat.saw} {self.turns[-1].reply}" == self.context

    async def ask(self):
        prompt = self.new("Q")
        await self.chat.ask(prompt, *self.add(prompt))
        self.check_request()

    async def send(self):
        turns = self.random.choices(self.turns, k=self.random.randint(1, 2))
        labels, ids = await self.write_notes(*(turn.reply for turn in turns))
        prompt = self.new("Q")
        await self.chat.send(prompt, ids, *self.add(prompt, labels))
        self.check_request()

    async def regenerate(self):
        old = self.fall_back()
        await self.chat.regenerate(old.reply, *self.add(old.prompt, old.notes))
        self.check_request()

    async def regenerate_with_notes(self):
        old = self.fall_back()
        labels, ids = await self.write_notes(old.reply)
        replies = self.add(old.prompt, old.notes + labels)
        await self.chat.regenerate(old.reply, *replies, annotationIds=ids)
        self.check_request()

    async def resend(self):
        old, prompt = self.fall_back(), self.new("Q")
        await self.chat.resend(old.prompt, prompt, *self.add(prompt, old.notes))
        self.check_request()

    async def edit_reply(self):
        turn = self.turns[self.pick()]
        old, turn.reply = turn.reply, self.new("E")
        await self.chat.edit(old, turn.reply)

    async def restart_dsh(self):
        chat = self.chat
        await chat.dsh.wait(chat.id)
        await self.random.choice((chat.dsh.kill, chat.dsh.exit))()
        chat.dsh = await UserDsh(chat.sandbox, chat.model, **self.options).start()
        await chat.dsh.resume(chat.id)
        await self.ask()

    async def restart_daemon(self):
        await kill_daemon(self.chat.sandbox)
        await self.chat.join(await self.connect())

    async def check_what_postil_shows(self):
        session = self.chat.session
        messages = (await session.messages(limit=10 * STEPS))["messages"]
        shown = [LABEL.findall(it["text"]) for it in messages if it["inContext"]]
        spoken = [label for label in self.context.split() if label[0] not in "TR"]
        assert [label for labels in shown for label in labels] == spoken
        for note, reply in self.notes.values():
            await session.until(note, status="processed", inContext=reply in spoken)
        assert (len(session.annotations), len(session.submissions)) == (
            len(self.notes),
            self.batches,
        )


async def test_any_sequence_leaves_the_context_that_it_should(sandbox, model, connect):
    add_openai_route(sandbox, model)
    options = {} if SEED % 2 else {"route": OPENAI_ROUTE}
    async with chatting(sandbox, model, connect, **options) as chat:
        walk = Walk(chat, connect, options)
        weights = {
            walk.ask: 5,
            walk.send: 4,
            walk.regenerate: 4,
            walk.regenerate_with_notes: 2,
            walk.resend: 3,
            walk.edit_reply: 4,
            walk.restart_dsh: 1,
            walk.restart_daemon: 1,
        }
        steps = walk.random.choices(list(weights), list(weights.values()), k=STEPS)
        try:
            for step in (*steps, walk.restart_dsh):
                print(f"seed {SEED}: {step.__name__} after {walk.context}")
                await step()
                await walk.check_what_postil_shows()
        finally:
            await chat.dsh.exit()

    assert all(each["attempts"] == 1 for each in chat.session.submissions.values())
    await chat.join(await connect(env=sandbox.env | {"POSTIL_HOME": str(sandbox.home / "empty")}))
    await walk.check_what_postil_shows()
