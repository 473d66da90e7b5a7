"""Rewrites at the port and at the bridge, and what happens when one is cut short."""

import time

import anyio
import pytest

from postil.core.refusal import Reason, Refusal
from postil.demo.dsh import UserDsh, logged_events
from postil.hosts.port import PartialRewrite
from tests.harness.dsh import Gate, bridge, install_bridge, opened, patch, resumes
from tests.harness.dsh_logs import SyntheticLog
from tests.harness.waiting import until


def talk(request):
    """The conversation, without what DSH adds to it."""
    return [text for role, text in request.messages if role != "system" and text[0] in "QAS"]


async def refusal(action):
    with pytest.raises(Refusal) as refused:
        await action
    return refused.value


async def test_rewrites_follow_one_another_and_the_session_resumes(sandbox, model):
    await install_bridge(sandbox)
    (sandbox.work / "AGENTS.md").write_text("House rules")
    model.say("A1 old")
    async with UserDsh(sandbox, model) as dsh, opened(sandbox, await dsh.create("Q1")) as port:
        session = port.session
        model.call("read", {"file_path": "AGENTS.md"}, "A2 step")
        model.say("A2 old")
        await dsh.ask(port.id, "Q2")
        await session.refresh()
        step = next(it for it in port.transcript.messages if it.calls_tools)
        edit = session.edit_reply("no", step.id, "text", port.user)
        assert (await refusal(edit)).reason == Reason.INVALID

        first = port.rewrite("first", "Q1")
        model.say("A1")
        await session.rewrite(first, port.user)
        await session.rewrite(first, port.user)
        assert await port.answered(3) == "completed"
        assert talk(model.requests[-1]) == ["Q1"]
        assert model.requests[-1].count("House rules") == 1
        assert [it.in_context for it in port.transcript.messages] == [False] * 6 + [True] * 2
        assert port.transcript.written_by("first").turn == 3

        model.say("A notes old", "A notes")
        delivery = port.delivery("one")
        await session.deliver(delivery, port.user)
        await port.answered(4)
        await session.rewrite(port.rewrite("again", delivery.text, repeats="one"), port.user)
        await port.answered(5)
        assert (model.requests[-1].batches, talk(model.requests[-1])) == (["one"], ["Q1", "A1"])
        assert [bool(it.payload) for it in port.transcript.carrying("one")] == [True, False]

        reply = next(it for it in port.transcript.messages if it.text == "A1")
        for operation, text in (("e1", "A1 edited"), ("e1", "A1 edited"), ("e2", "A1 final")):
            await session.edit_reply(operation, reply.id, text, port.user)
        once, twice = map(port.transcript.written_by, ("e1", "e2"))
        assert (once.text, once.edits, once.in_context) == ("A1 edited", reply.id, False)
        assert (twice.role, twice.edits, twice.turn) == ("assistant", once.id, 3)

        model.say("A more")
        with_notes = port.rewrite("notes", delivery.text, delivery=port.delivery("two"))
        await session.rewrite(with_notes, port.user)
        await port.answered(6)
        assert port.transcript.carrying("two")[0].operation_id == "notes"

    request = await resumes(sandbox, model, port.id)
    assert talk(request) == ["Q1", "A1 final", "A more", "Still there?"]
    assert request.batches == ["two"]


async def test_a_rewrite_goes_ahead_of_a_kept_queue_and_dies_with_dsh(sandbox, model):
    await install_bridge(sandbox)
    gate = Gate(sandbox)
    dsh = UserDsh(sandbox, model, patches=[gate.patch])
    model.say("A1")
    async with dsh, opened(sandbox, await dsh.create("Q1")) as port:
        session, early = port.session, port.rewrite("early", "Q1")
        hold = model.hold()
        await dsh.prompt(port.id, "Q2")
        await until(lambda: hold.held)
        await dsh.prompt(port.id, "Q3")
        await session.refresh()
        rewrite = port.rewrite("edited", "Q2", "Q2 edited")
        assert (await refusal(session.rewrite(rewrite, port.user))).reason == Reason.RUNNING
        await session.stop()
        assert (await refusal(session.rewrite(early, port.user))).reason == Reason.STALE
        model.say("A2", "A3")
        await session.rewrite(rewrite, port.user)
        await port.answered(4)
        assert talk(model.requests[-1]) == ["Q1", "A1", "Q2 edited", "A2", "Q3"]

        async def kill_at_the_gate():
            await gate.reached()
            await dsh.kill()

        gate.close()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(kill_at_the_gate)
            failure = await refusal(session.rewrite(port.rewrite("cut", "Q1", "Q lost"), port.user))
        assert not isinstance(failure, PartialRewrite)

    # Not even a DSH without the bridge asks it.
    without = patch(sandbox, {"id": "postil-bridge", "disabled": True})
    request = await resumes(sandbox, model, port.id, patches=[without])
    assert talk(request) == ["Q1", "A1", "Q2 edited", "A2", "Q3", "A3", "Still there?"]


async def test_the_bridge_refuses_plans_that_would_harm_the_session(sandbox, model):
    await install_bridge(sandbox)
    log, gate = SyntheticLog(sandbox), Gate(sandbox)
    log.turn("Q1", "A1", ["output"])
    system, prompt, call, result, reply = log.surface

    def plan(operation, *runs, tail=log.surface, lifetime=90):
        shadow = {"tail": tail, "runs": runs, "expiresAt": (time.time() + lifetime) * 1000}
        return {"operationId": operation, "messageId": operation, "text": "Q new", "shadow": shadow}

    async with UserDsh(sandbox, model, patches=[gate.patch]) as dsh:
        await dsh.resume(log.id)
        async with bridge(sandbox, log.id) as link:
            for bad, cause in (
                (plan("late", [reply], lifetime=-1), "too long"),
                (plan("moved", [prompt], tail=[prompt, call]), "changed meanwhile"),
                (plan("outside", [prompt], tail=[reply]), "outside"),
                (plan("parted", [result, reply]), "part a tool call"),
                (plan("head", [system, prompt]), "could not resume"),
                (plan("gap", [prompt, reply]), "could not resume"),
            ):
                assert cause in (await refusal(link.call("rewrite", bad))).message
                await link.call("stop")

            expiring = plan("expiring", [reply], lifetime=3)

            async def outlast_the_plan():
                await gate.reached()
                second = await refusal(link.call("rewrite", plan("second", [reply])))
                assert second.reason == Reason.RUNNING
                await until(lambda: time.time() * 1000 > expiring["shadow"]["expiresAt"])
                gate.open()

            gate.close()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(outlast_the_plan)
                assert "too long" in (await refusal(link.call("rewrite", expiring))).message
                tasks.cancel_scope.cancel()

    assert model.requests == []
    assert not any("startSeq" in it.get("surfaceOp", "") for it in logged_events(sandbox, log.id))
    assert talk(await resumes(sandbox, model, log.id)) == ["Q1", "A1", "Still there?"]


async def test_a_cut_without_its_prompt_is_reported_as_partial(sandbox):
    log = SyntheticLog(sandbox)
    log.turn("Q1", "A1")
    source = {"kind": "system-prompt", "postil": {"operationId": "cut"}}
    empty = {"id": "empty", "role": "system", "content": [], "source": source}
    log.replace("system/message", {**log.place, "message": empty}, *log.surface[1:])
    log.flush()
    async with opened(sandbox, log.id) as port:
        failure = await refusal(port.session.rewrite(port.rewrite("cut", "Q1"), port.consenting))
        assert isinstance(failure, PartialRewrite)
        assert not port.presence.attending
