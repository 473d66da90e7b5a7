"""Delivery into the user's own DSH, at the Host port."""

import signal

import anyio
import pytest

from postil.core.refusal import Reason, Refusal
from postil.demo.dsh import UserDsh
from postil.hosts.dsh.home import DshHome
from postil.hosts.dsh.host import DshHost
from postil.hosts.port import Upload
from tests.harness.dsh import OPENAI_ROUTE, Gate, add_openai_route, install_bridge, opened
from tests.harness.waiting import until

PIXEL = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
    "0000000c49444154789c63f8cfc0000003010100c9fe92ef0000000049454e44ae426082"
)


def state(presence, submission_id):
    placement = presence.placements.get(submission_id)
    return placement and placement.state


async def test_a_batch_is_queued_withdrawn_parked_and_sent_once(sandbox, model):
    await install_bridge(sandbox)
    async with UserDsh(sandbox, model) as dsh, opened(sandbox, await dsh.create("Q1")) as port:
        session = port.session
        assert (port.presence.activity, list(port.presence.obstacles)) == ("idle", ["turnDiffs"])
        busy = model.hold()
        await dsh.prompt(port.id, "Q2")
        await until(lambda: busy.held)
        for name in ("gone", "kept", "kept"):
            await session.deliver(port.delivery(name), port.user)
        presence = await session.refresh()
        assert presence.activity == "running"
        assert presence.obstacles["regenerate"].reason == Reason.RUNNING
        assert (state(presence, "kept"), presence.placements["kept"].detail) == ("queued", None)

        assert await session.withdraw("gone", port.user) == "removed"
        assert await session.withdraw("gone", port.user) == "removed"
        assert await session.withdraw("never", port.user) == "absent"
        for name in ("gone", "never"):
            with pytest.raises(Refusal, match="withdrawn"):
                await session.deliver(port.delivery(name), port.user)

        await session.stop()
        presence = await session.refresh()
        assert presence.activity == "idle"
        assert "Retry" in presence.placements["kept"].detail
        await session.deliver(port.delivery("kept"), port.user)
        assert await port.answered(3) == "completed"
        await session.deliver(port.delivery("kept"), port.user)
        assert await session.withdraw("kept", port.user) == "claimed"

        await dsh.ask(port.id, "Q3")
        assert model.requests[-1].batches == ["kept"]
        (sent,) = port.transcript.carrying("kept")
        assert sent.payload["annotations"][0]["span"] == {"exact": "S", "start": 0, "end": 1}

        await dsh.exit()
        await port.until(lambda presence: presence.activity == "closed")
        assert port.presence.obstacles["send"].reason == Reason.NOT_LIVE
        assert list(DshHome.of(sandbox.env).addresses.iterdir()) == []


async def test_a_claim_is_not_repeated_and_is_lost_with_its_turn_or_process(sandbox, model):
    await install_bridge(sandbox)
    gate = Gate(sandbox)
    dsh = UserDsh(sandbox, model, patches=[gate.patch])
    async with dsh, opened(sandbox, await dsh.create("Q1")) as port:
        session, delivery = port.session, port.delivery("one")
        gate.close()
        await session.deliver(delivery, port.user)
        await gate.reached()
        await session.deliver(delivery, port.user)
        assert state(await session.refresh(), "one") == "claimed"
        assert await session.withdraw("one", port.user) == "claimed"

        await session.stop()
        assert state(await session.refresh(), "one") == "lost"
        await session.deliver(delivery, port.user)
        assert state(await session.refresh(), "one") == "claimed"

        await dsh.kill()
        await port.until(lambda presence: presence.activity == "closed")
        assert state(port.presence, "one") == "lost"
        await until(lambda: not any(DshHome.of(sandbox.env).addresses.iterdir()), "the sweep")

        await session.deliver(delivery, port.consenting)
        assert await port.answered(4) == "completed"
        assert [request.batches for request in model.requests] == [[], ["one"]]


async def test_a_dsh_without_the_bridge_is_read_and_its_death_is_noticed(sandbox, model):
    async with UserDsh(sandbox, model) as dsh, opened(sandbox, await dsh.create("Q1")) as port:
        host = DshHost(sandbox.postil_home)
        (listed,) = host.sessions(sandbox.env, lambda info: True, 10)
        assert (listed.id, listed.title, listed.activity) == (port.id, "Q1", "idle")
        assert [it.text for it in port.transcript.messages] == ["Q1", "Scripted reply 1."]
        with pytest.raises(Refusal, match="postil setup dsh"):
            await port.session.deliver(port.delivery("one"), port.consenting)

        findings = await host.setup(sandbox.env, undo=False)
        assert any(str(dsh.process.pid) in it.message and "restart" in it.fix for it in findings)
        assert "restart DSH" in (await port.session.refresh()).obstacles["send"].message

        await dsh.kill()
        await port.until(lambda presence: presence.activity == "closed")


async def test_an_outdated_or_hung_bridge_is_named(sandbox, model):
    await install_bridge(sandbox)
    with (DshHome.of(sandbox.env).bridge / "index.mjs").open("a") as code:
        code.write("// another release\n")
    async with UserDsh(sandbox, model) as dsh:
        session_id = await dsh.create("Q1")
        await install_bridge(sandbox)
        dsh.process.send_signal(signal.SIGSTOP)
        async with opened(sandbox, session_id) as port:
            message = port.presence.obstacles["send"].message
            dsh.process.send_signal(signal.SIGCONT)
            assert "not answering" in message
            await port.until(lambda it: "another version" in it.obstacles["send"].message)
            with pytest.raises(Refusal, match="restart DSH"):
                await port.session.deliver(port.delivery("one"), port.user)


async def test_looking_at_a_session_never_keeps_dsh_from_opening_it(sandbox, model):
    async with UserDsh(sandbox, model) as first:
        sessions = [await first.create("Q1") for _ in range(5)]
    host = DshHost(sandbox.postil_home)
    seen = set()

    async def keep_looking():
        while True:
            listed = await anyio.to_thread.run_sync(host.sessions, sandbox.env, bool, 10)
            seen.add(sum(info.activity == "idle" for info in listed))

    async with UserDsh(sandbox, model) as dsh, anyio.create_task_group() as tasks:
        tasks.start_soon(keep_looking)
        await until(lambda: 0 in seen)
        for session_id in sessions:
            await dsh.resume(session_id)
        await until(lambda: 5 in seen)
        tasks.cancel_scope.cancel()


async def test_attachments_and_commands_go_through_dsh(sandbox, model):
    add_openai_route(sandbox, model)
    await install_bridge(sandbox)
    dsh = UserDsh(sandbox, model, route=OPENAI_ROUTE)
    async with dsh, opened(sandbox, await dsh.create("Q1")) as port:
        session = port.session
        uploads = (Upload("notes.txt", b"alpha"), Upload("dot.png", PIXEL))
        identities = await session.attach(uploads, port.user)
        assert [(it.type, it.name) for it in identities] == [
            ("file", "notes.txt"),
            ("image", "dot.png"),
        ]
        changed = (Upload("notes.txt", b"omega"), uploads[1])
        with pytest.raises(Refusal) as refused:
            await session.deliver(port.delivery("one", identities, changed), port.user)
        assert refused.value.reason == Reason.ATTACHMENT_CHANGED

        await session.deliver(port.delivery("one", identities, uploads), port.user)
        assert await port.answered(2) == "completed"
        assert "notes.txt" in model.requests[-1]
        assert "[image_url]" in model.requests[-1]
        assert port.transcript.carrying("one")[0].other_parts == 2

        assert "Compacted" in await session.run_command("/compact", port.user)
        assert (len(model.requests), len(model.side_requests)) == (2, 1)
        with pytest.raises(Refusal, match="left the model's context"):
            await session.rewrite(port.rewrite("again", "Q1"), port.user)
        with pytest.raises(Refusal, match="no such command"):
            await session.run_command("/nonsense", port.user)
