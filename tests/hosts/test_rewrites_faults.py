"""Rewrites that are cut short: the prompt is never asked with the old answer still there."""

import asyncio
import contextlib
from uuid import uuid4

import pytest

from postil.demo.dsh import UserDsh
from postil.hosts.dsh.home import DshHome
from tests.harness.chat import Chat, chatting, said
from tests.harness.client import kill_daemon, refused
from tests.harness.dsh import Gate, GateAfterTheCut, install_bridge, patch, running_dsh
from tests.harness.waiting import until


class Halted:
    """A rewrite whose plan DSH has logged, and whose prompt it has not."""

    def __init__(self, chat, *request, **params):
        self.chat, self.id = chat, uuid4().hex
        self._request, self._params = request, params | {"operationId": self.id}

    def ask(self):
        return asyncio.create_task(self.chat.rewrite(*self._request, **self._params))

    async def at(self, gate):
        asked = len(self.chat.model.requests)
        gate.close()
        self.answer = self.ask()
        await gate.reached()
        cut = {"system/message"} if isinstance(gate, GateAfterTheCut) else set()
        assert set(self.logged) == {"agent/inbox/spliced", *cut}
        pending = await self.chat.session.until(self.id, status="pending")
        assert (self.answer.done(), len(self.chat.model.requests)) == (False, asked)
        self.batch = pending.get("submissionId")
        return self

    @property
    def logged(self):
        return [event["type"] for event in self.chat.events if self.id in str(event)]

    async def lose_the_daemon(self, connect):
        await kill_daemon(self.chat.sandbox)
        with pytest.raises(RuntimeError):
            await self.answer
        await self.chat.join(await connect())


@contextlib.asynccontextmanager
async def after_killing_dsh(chat, halted, gate):
    """Yields how the rewrite ended, with a fresh DSH that is yet to resume the session."""
    await chat.dsh.kill()
    gate.open()
    operation = await halted.answer
    async with UserDsh(chat.sandbox, chat.model, patches=[gate.patch]) as chat.dsh:
        yield operation


async def test_dsh_is_killed_between_plan_and_write(sandbox, model, connect):
    gate = Gate(sandbox)
    async with chatting(sandbox, model, connect, turns=2, patches=[gate.patch]) as chat:
        halted = await Halted(chat, "resend", "Q2", "Q3").at(gate)
        for second in (("regenerate", "A1"), ("editReply", "A1", "E1")):
            with refused("RUNNING", match="Another rewrite"):
                await chat.rewrite(*second, stop=True)
        await chat.dsh.kill()
    operation = await halted.answer
    assert (operation["status"], bool(operation["error"])) == ("failed", True)

    # Not even a DSH without the bridge, which would make no cut, finds the prompt waiting.
    no_bridge = patch(sandbox, {"id": "postil-bridge", "disabled": True})
    async with UserDsh(sandbox, model, patches=[no_bridge]) as fresh:
        assert await chat.resumed_by(fresh) == "Q1 A1 Q2 A2"
        assert await halted.ask() == operation
    assert len(model.requests) == 3


async def test_answering_again_with_notes_fails_then_is_retried_or_discarded(
    sandbox, model, connect
):
    gate = Gate(sandbox)
    async with chatting(sandbox, model, connect, turns=2, patches=[gate.patch]) as chat:
        session = chat.session
        note = await chat.note("N1", on="A2")
        halted = await Halted(chat, "regenerate", "A2", annotationIds=[note]).at(gate)
        async with after_killing_dsh(chat, halted, gate) as operation:
            assert operation["status"] == "failed"
            await session.until(halted.batch, status="failed", actions=["retry", "discard"])
            await session.until(note, phase="failed", inContext=True)
            await chat.dsh.resume(chat.id)
            chat.will_say("A3")
            await session.retry(submissionId=halted.batch)
            assert await chat.answered("A3") == "Q1 A1 Q2 N1"
            await session.until(halted.batch, status="sent", attempts=2, processed=[note])
            assert "error" not in await session.until(halted.id, status="done")

            # What the user has said since is not dropped by a retry that they made for less.
            note = await chat.note("N2", on="A1")
            halted = await Halted(chat, "regenerate", "A1", annotationIds=[note]).at(gate)
            await session.stop()
            gate.open()
            assert (await halted.answer)["status"] == "failed"
            assert await chat.ask("Q3", "A4") == "Q1 A1 Q2 N1 A3 Q3"
            await session.retry(submissionId=halted.batch)
            failed = await session.until(halted.batch, status="failed", attempts=2)
            assert "More has been said" in failed["error"]
            await session.discard(submissionId=halted.batch)
            await session.until(note, status="draft", inContext=True)
            assert session.state["composer"]["overallRequirement"] == ""
            assert (await halted.ask())["status"] == "failed"

    async with UserDsh(sandbox, model) as fresh:
        assert await chat.resumed_by(fresh) == "Q1 A1 Q2 N1 A3 Q3 A4"
    assert not any(said("N2") in request for request in model.requests)


async def test_a_cut_without_its_prompt_is_partial(sandbox, model, connect):
    gate = GateAfterTheCut(sandbox)
    async with chatting(sandbox, model, connect, turns=3, patches=[gate.patch]) as chat:
        session = chat.session
        note = await chat.note("N1", on="A3")
        halted = await Halted(chat, "regenerate", "A3", annotationIds=[note]).at(gate)
        await session.stop()
        gate.open()
        assert (await halted.answer)["status"] == "partial"
        await session.until(note, phase="failed", inContext=False)
        chat.will_say("A4")
        await session.retry(submissionId=halted.batch)
        assert await chat.answered("A4") == "Q1 A1 Q2 A2 Q3 N1"
        await session.until(note, status="processed")
        assert halted.logged.count("system/message") == 1

        halted = await Halted(chat, "regenerate", "A2").at(gate)
        async with after_killing_dsh(chat, halted, gate) as operation:
            assert operation["status"] == "partial"
            assert "the prompt was not asked" in operation["error"]
            assert await chat.resumed_by(chat.dsh) == "Q1 A1"
            assert await halted.ask() == operation


@pytest.mark.parametrize("with_notes", [False, True])
async def test_the_daemon_is_killed_between_plan_and_write(sandbox, model, connect, with_notes):
    gate = Gate(sandbox)
    async with chatting(sandbox, model, connect, turns=2, patches=[gate.patch]) as chat:

        async def halt(reply, note):
            notes = [await chat.note(note, on=reply)] if with_notes else []
            return await Halted(chat, "regenerate", reply, annotationIds=notes).at(gate)

        # DSH goes on by itself, and the next daemon reads what happened.
        halted = await halt("A2", "N1")
        await kill_daemon(sandbox)
        with pytest.raises(RuntimeError):
            await halted.answer
        chat.will_say("A3")
        gate.open()
        assert await chat.dsh.wait(chat.id) == "completed"
        assert chat.saw == "Q1 A1 Q2" + " N1" * with_notes
        await chat.join(await connect())
        assert chat.session.operations[halted.id]["status"] == "done"
        assert (await halted.ask())["status"] == "done"
        assert len(model.requests) == 3

        # The next daemon comes while DSH is still at it, and the client asks again.
        halted = await halt("A3", "N2")
        await halted.lose_the_daemon(connect)
        assert chat.session.operations[halted.id]["status"] == "pending"
        repeat = halted.ask()

        async def daemon_is_at_it():
            with refused("RUNNING") as caught:
                await chat.rewrite("editReply", "A1", "E1")
            return repeat.done() or "Another rewrite" in caught.value.message

        await until(daemon_is_at_it, "the repeat to be taken up")
        chat.will_say("A4")
        gate.open()
        assert (await repeat)["status"] == "done"
        context = "Q1 A1 Q2" + " N1 N2" * with_notes
        assert await chat.answered("A4") == context
        once = [kind for kind in halted.logged if kind != "system/message"]
        assert once == ["agent/inbox/spliced", "user/message"]
        assert len(model.requests) == 4
        if with_notes:
            await chat.session.until(halted.batch, status="sent", attempts=1, skipped=[])

    async with UserDsh(sandbox, model) as fresh:
        assert await chat.resumed_by(fresh) == f"{context} A4"


async def test_the_daemon_is_killed_and_with_it_the_dsh_that_it_started(sandbox, model, connect):
    gate = Gate(sandbox)
    await install_bridge(sandbox)
    with DshHome.of(sandbox.env).patch_file.open("a") as rows:
        rows.write(f"- {gate.patch.read_text()[1:-1]}\n")
    async with UserDsh(sandbox, model) as dsh:
        chat = await Chat(sandbox, model, dsh).begin(await connect(), turns=2)

    halted = await Halted(chat, "regenerate", "A2", startAgent=True).at(gate)
    await halted.lose_the_daemon(connect)
    await until(lambda: not running_dsh(sandbox), "the DSH that Postil started to end")
    gate.open()
    await chat.session.until(halted.id, status="failed")
    assert (await halted.ask())["status"] == "failed"
    assert len(model.requests) == 2
    async with UserDsh(sandbox, model) as fresh:
        assert await chat.resumed_by(fresh) == "Q1 A1 Q2 A2"
