"""The review loop over stdio on the real DSH, judged by what the model was asked."""

from postil.demo.model import answer
from tests.harness.client import refused
from tests.harness.waiting import until

REPLY = "Use a **bounded queue** and retry twice."


async def test_notes_go_from_draft_to_processed(dsh, model, connect):
    model.say(REPLY)
    session = await (await connect()).open(f"dsh:{await dsh.create('Design it.')}")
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
    assert session.annotations[first]["answer"]["text"] == "This is the scripted answer to note 1."
    assert session.annotations[second]["status"] == "sent"
    assert model.requests[-1].batches == [batch]
    assert model.requests[-1].count("why bounded?") == 1
    with refused("EMPTY"):
        await session.submit()
