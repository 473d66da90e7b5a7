"""What only DSH's web profile does: hot loading, opening sessions, forks, queue edits, presets."""

import signal
from uuid import uuid4

import anyio
import pytest

from postil.core.refusal import Reason, Refusal
from postil.demo.dsh import logged_events
from postil.hosts.dsh.home import DshHome
from postil.hosts.dsh.host import DshHost
from postil.hosts.dsh.link import address_files
from tests.harness.client import refused
from tests.harness.dsh import Gate, WebDsh, install_bridge, opened, running_dsh
from tests.harness.dsh_logs import SyntheticLog
from tests.harness.waiting import until


async def test_the_bridge_comes_and_goes_in_a_running_dsh(sandbox, model):
    host, home, gate = DshHost(sandbox.postil_home), DshHome.of(sandbox.env), Gate(sandbox)
    log = SyntheticLog(sandbox)
    log.turn("Q1", "A1")
    async with WebDsh(sandbox, model, [gate.patch]) as web, opened(sandbox, log.id) as port:
        assert port.presence.obstacles["send"].reason == Reason.NOT_LIVE
        for turn, name in enumerate(("one", "two"), 2):
            await install_bridge(sandbox)
            await port.until(lambda it: "send" not in it.obstacles, "the bridge to load")
            await port.session.deliver(port.delivery("one"), port.user)
            await port.session.deliver(port.delivery(name), port.user)
            assert await port.answered(turn) == "completed"
            await host.setup(sandbox.env, undo=True)
            await port.until(lambda it: "send" in it.obstacles, "the bridge to unload")
            await until(lambda: not (home.root / "postil").exists(), "nothing to be left")
        assert model.requests[-1].batches == ["one", "two"]
        assert [it.pid for it in running_dsh(sandbox)] == [web.process.pid]
        assert not home.patch_file.exists()

        async def unload_at_the_gate():
            await gate.reached()
            await host.setup(sandbox.env, undo=True)

        await install_bridge(sandbox)
        await port.until(lambda it: "send" not in it.obstacles, "the bridge to load")
        gate.close()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(unload_at_the_gate)
            with pytest.raises(Refusal):
                await port.session.rewrite(port.rewrite("cut", "Q1", "Q lost"), port.user)
        gate.open()
        assert await port.answered(4) == "aborted"
        await web.ask(log.id, "Q2")
        assert "Q lost" not in model.requests[-1]
        assert "A1" in model.requests[-1]


async def test_a_fork_or_an_edit_in_the_queue_delivers_no_batch(sandbox, model, connect):
    await install_bridge(sandbox)
    async with WebDsh(sandbox, model) as web:
        session_id = await web.create("Q1")
        session = await (await connect()).open(f"dsh:{session_id}")
        note = await session.note("Scripted", "note A")

        def turn_ends():
            events = logged_events(sandbox, session_id)
            return [it["seq"] for it in events if it["type"] == "turn/end"]

        async def queue_a_batch():
            hold = model.hold()
            prompt = {"requestId": uuid4().hex, "content": [{"type": "text", "text": "Go on."}]}
            await web.call("session/prompt", sessionId=session_id, mode="queue", **prompt)
            await until(lambda: hold.held)
            batch = await session.send()
            await session.until(batch, status="queued")
            return batch, hold

        async def talk_in_a_fork(at):
            fork = (await web.call("session/fork", sessionId=session_id, atSeq=at))["sessionId"]
            await web.ask(fork, "In the fork")
            assert model.requests[-1].count("In the fork") == 1

        batch, hold = await queue_a_batch()
        await session.stop()
        await session.withdraw(submissionId=batch)
        await talk_in_a_fork(turn_ends()[-1])

        batch, hold = await queue_a_batch()
        edit = {"kind": "edit", "content": [{"type": "text", "text": "Never mind."}]}
        item = {"itemId": f"dsh-inline-annotations:{batch}", "action": edit}
        await web.call("session/updateQueue", sessionId=session_id, **item)
        hold.release()
        await until(lambda: len(turn_ends()) == 4)
        assert "Never mind." in model.requests[-1]
        await session.until_activity("idle")

        prompt = (await session.previewRewrite(action="resend"))["messageId"]
        await session.resend(messageId=prompt, text="Only here.")
        await until(lambda: len(turn_ends()) == 5)
        await talk_in_a_fork(turn_ends()[-2])
        assert "Only here." not in model.requests[-1]

    assert "edited in DSH" in (await session.until(batch, status="withdrawn"))["cause"]
    assert session.annotations[note]["status"] == "draft"
    assert not any("note A" in request for request in model.requests)


async def test_a_session_with_a_preset_is_opened_only_by_a_web_dsh_that_answers(
    sandbox, model, connect
):
    await install_bridge(sandbox)
    client = await connect()
    async with WebDsh(sandbox, model) as web:
        usual = await web.create("Q1")
        created = await web.call("session/create", cwd=str(sandbox.work), agentPreset="minimal")
        await web.ask(created["sessionId"], "Q1")
    tools = model.requests[-1].body["tools"]
    capabilities = (await client.open(f"dsh:{usual}")).state["capabilities"]
    assert capabilities["send"]["reason"] == "NOT_LIVE"

    session = await client.open(f"dsh:{created['sessionId']}")
    await session.note("Scripted")
    assert "preset" in session.state["capabilities"]["send"]["message"]
    with refused("UNAVAILABLE", match="web DSH"):
        await session.submit(startAgent=True)

    async with WebDsh(sandbox, model) as first:
        await until(lambda: session.state["capabilities"]["send"]["available"])
        async with WebDsh(sandbox, model):
            await until(lambda: len(address_files(DshHome.of(sandbox.env).addresses)) == 2)
            first.process.send_signal(signal.SIGSTOP)
            try:
                await session.until(await session.send(), outcome="completed")
            finally:
                first.process.send_signal(signal.SIGCONT)
    assert model.requests[-1].body["tools"] == tools
