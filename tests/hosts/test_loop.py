"""The review loop over stdio on the real DSH, judged by its log and what the model was asked."""

import asyncio
import json
import signal

import psutil

from postil.demo.dsh import UserDsh
from postil.demo.model import answer
from postil.hosts.dsh.home import DshHome
from postil.hosts.dsh.link import address_files
from tests.harness.bridge_relay import relayed
from tests.harness.client import daemon_of, kill_daemon, refused
from tests.harness.dsh import logged_payloads, occupy
from tests.harness.waiting import until

REPLY = "Use a **bounded queue** and retry twice."


async def replied(dsh, model):
    """The key of a new session with one reply."""
    model.say(REPLY)
    return f"dsh:{await dsh.create('Design it.')}"


async def delivered(dsh, model, session):
    """The notes of each batch that has arrived, by their texts, once DSH has run its queue dry."""
    session_id = session.key.removeprefix("dsh:")
    assert await dsh.ask(session_id, "Anything else?") == "completed"
    batches = logged_payloads(dsh.sandbox, session_id)
    assert model.requests[-1].batches == [it["submissionId"] for it in batches]
    logged = [[note["annotation"] for note in it["annotations"]] for it in batches]
    assert all(model.requests[-1].count(text) == 1 for texts in logged for text in texts)
    return logged


async def test_notes_go_from_draft_to_processed_over_the_windows_transports(
    sandbox, model, connect
):
    sandbox.env["POSTIL_TRANSPORT"] = "tcp"
    client = await connect()
    await client.call("setup", host="dsh")
    async with UserDsh(sandbox, model) as dsh:
        session = await client.open(await replied(dsh, model))
        first = await session.note("bounded queue", "why bounded?")
        second = await session.note("twice", "why twice?")

        hold = model.hold(lambda request: answer(request.unanswered[0], skip={2}))
        batch = await session.send(overallRequirement="Be brief.")
        await session.until(first, status="sent", phase="working")
        await until(lambda: hold.held)
        hold.release()
        done = await session.until(batch, outcome="completed")

        assert session.seen[first] == ["draft", "queued", "sent", "processed"]
        assert (done["processed"], done["skipped"], done["attempts"]) == ([first], [second], 1)
        answered = session.annotations[first]["answer"]["text"]
        assert answered == "This is the scripted answer to note 1."
        assert session.annotations[second]["status"] == "sent"
        assert await delivered(dsh, model, session) == [["why bounded?", "why twice?"]]

        (address,) = address_files(DshHome.of(sandbox.env).addresses)
        connections = daemon_of(sandbox).net_connections("tcp")
        (own,) = (it.laddr.port for it in connections if it.status == psutil.CONN_LISTEN)
        live = [it for it in connections if it.status == psutil.CONN_ESTABLISHED]
        assert own in [it.laddr.port for it in live]
        assert json.loads(address.read_text())["port"] in [it.raddr.port for it in live]
        assert [path for path in sandbox.root.rglob("*") if path.is_socket()] == []


async def test_a_batch_sent_before_a_restart_is_not_part_of_the_next(sandbox, dsh, model, connect):
    session = await (await connect()).open(await replied(dsh, model))
    await session.note("bounded queue", "note A")
    await session.until(await session.send(), outcome="completed")

    await kill_daemon(sandbox)
    session = await (await connect()).open(session.key)
    await session.note("scripted answer", "note B")
    await session.until(await session.send(), outcome="completed")
    assert await delivered(dsh, model, session) == [["note A"], ["note B"]]


async def test_two_submits_back_to_back_from_one_client_or_two_make_one_batch(dsh, model, connect):
    key = await replied(dsh, model)
    one, two = [await (await connect()).open(key) for _ in range(2)]
    reply = (await one.messages())["lastReply"]
    for text, senders in (("note A", (one, one)), ("note B", (one, two))):
        await one.note("bounded queue", text, messageId=reply)
        results = await asyncio.gather(*(it.send() for it in senders), return_exceptions=True)
        (batch,) = (it for it in results if isinstance(it, str))
        assert [it.data["reason"] for it in results if it is not batch] == ["EMPTY"]
        await two.until(batch, outcome="completed")
    assert await delivered(dsh, model, one) == [["note A"], ["note B"]]


async def test_a_batch_that_is_recorded_before_the_connection_breaks_is_sent_once(
    sandbox, dsh, model, connect
):
    key = await replied(dsh, model)
    async with relayed(sandbox) as relay:
        session = await (await connect()).open(key)
        await session.note("bounded queue", "note A")
        relay.fault = "break"
        batch = await session.send()
        await until(lambda: relay.fault is None, "the connection to break")
        await session.retry(submissionId=batch)
        await session.until(batch, status="sent", outcome="completed", attempts=1)

        await session.note("scripted answer", "note B")
        await session.until(await session.send(), outcome="completed")
    assert await delivered(dsh, model, session) == [["note A"], ["note B"]]


async def test_a_success_that_leaves_no_record_is_never_sent_and_keeps_its_payload(
    sandbox, dsh, model, connect
):
    key = await replied(dsh, model)
    async with relayed(sandbox) as relay:
        session = await (await connect()).open(key)
        note = await session.note("bounded queue", "note A")
        await session.compose(overallRequirement="Be brief.")
        frozen = (await session.preview())["text"]
        relay.fault = "swallow"
        batch = await session.send()
        await session.until(batch, status="failed", actions=["retry", "discard"])
        assert "no trace" in await session.client.told("Could not send 1 note")
        assert session.seen[batch] == ["ready", "sending", "accepted", "failed"]
        assert session.seen[note] == ["draft", "queued"]
        assert await delivered(dsh, model, session) == []

        await session.retry(submissionId=batch)
        await session.until(batch, outcome="completed", attempts=2)
    assert await delivered(dsh, model, session) == [["note A"]]
    assert frozen in model.requests[-1].texts("user")


async def test_a_new_batch_goes_through_after_withdrawing_twice(dsh, model, connect):
    session = await (await connect()).open(await replied(dsh, model))
    await session.note("bounded queue", "note A")
    hold = await occupy(dsh, model, session.key.removeprefix("dsh:"), "Take your time.")
    first = await session.send()
    await session.until(first, status="queued")
    once, twice = [await session.withdraw(submissionId=first) for _ in range(2)]
    assert (once["submission"]["status"], twice) == ("withdrawn", once)

    second = await session.send()
    hold.release()
    await session.until(second, outcome="completed")
    assert await delivered(dsh, model, session) == [["note A"]]
    assert session.submissions[first] == once["submission"]


async def test_a_note_stays_a_draft_when_the_overall_text_is_a_command(dsh, model, connect):
    session = await (await connect()).open(await replied(dsh, model))
    note = await session.note("bounded queue", "note A")
    ran = await session.submit(overallRequirement="/goal ship it")
    assert (list(ran), ran["command"]["line"]) == (["command"], "/goal ship it")
    assert "Objective: ship it" in ran["command"]["output"]
    state = await session.client.call("open", session=session.key)
    (kept,) = state["annotations"]
    assert (kept["annotationId"], kept["status"], kept["selected"]) == (note, "draft", True)
    assert state["submissions"] == []


async def test_a_dsh_that_hangs_is_named_holds_up_nothing_else_and_gets_one_copy(
    sandbox, dsh, model, connect
):
    client = await connect()
    session = await client.open(await replied(dsh, model))
    async with UserDsh(sandbox, model) as other_dsh:
        other_key = await replied(other_dsh, model)
        await session.note("bounded queue", "note A")
        dsh.process.send_signal(signal.SIGSTOP)
        batch = await session.send()

        second_client = await connect()
        await (await second_client.open(session.key)).note("twice", "note B")
        other = await second_client.open(other_key)
        await other.note("twice", "note C")
        await other.until(await other.send(), outcome="completed")
        assert await delivered(other_dsh, model, other) == [["note C"]]

    assert "DSH is not answering. Resume or restart it" in await client.told("Could not send")
    await session.until(batch, status="failed", actions=["retry", "discard"])
    dsh.process.send_signal(signal.SIGCONT)
    assert await delivered(dsh, model, session) == []
    await session.retry(submissionId=batch)
    await session.until(batch, outcome="completed", attempts=2)
    assert await delivered(dsh, model, session) == [["note A"]]


async def test_a_dsh_without_the_bridge_can_be_read_and_sending_names_the_fix(
    sandbox, model, connect
):
    client = await connect()
    async with UserDsh(sandbox, model) as dsh:
        session = await client.open(await replied(dsh, model))
        (listed,) = (await client.call("sessions"))["sessions"]
        assert (listed["title"], listed["activity"]) == ("Design it.", "idle")
        assert REPLY in (await session.document())["text"]
        note = await session.note("bounded queue", "note A")
        with refused("UNAVAILABLE", match="Run `postil setup dsh`, then restart DSH"):
            await session.submit(startAgent=True)

        findings = (await client.call("setup", host="dsh"))["findings"]
        (stale,) = (it for it in findings if str(dsh.process.pid) in it["message"])
        assert "restart" in stale["fix"]
        with refused("UNAVAILABLE", match="To load it, restart DSH"):
            await session.submit()
        assert (session.seen[note], session.submissions) == (["draft"], {})
        await dsh.kill()
        await session.until_activity("closed")

    async with UserDsh(sandbox, model) as dsh:
        await dsh.resume(session.key.removeprefix("dsh:"))
        await session.until(await session.send(), outcome="completed")
        assert await delivered(dsh, model, session) == [["note A"]]
