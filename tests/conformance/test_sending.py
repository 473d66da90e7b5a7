"""The send set, the prompt, limits and hand-off."""

from tests.conformance.stage import answer, next_batch, notes_of
from tests.conformance.traffic import covers
from tests.harness import legacy
from tests.harness.client import refused


@covers("postil/discard", "FROZEN", "NOT_LIVE")
async def test_the_next_batch_is_the_selected_notes_numbered_without_gaps(stage):
    session = await stage.open()
    a, b = await session.note("twice"), await session.note("queue", "  ")
    whole = await session.note(messageId="reply-1")
    await session.select(annotationIds=[a], selected=False)
    notes = await notes_of(session)
    assert [note.get("ordinal") for note in notes.values()] == [None, 1, 2]
    assert (notes[b]["kind"], notes[whole]["source"]["whole"]) == ("highlight-only", True)
    await session.select(annotationIds=[a])
    assert await next_batch(session) == [a, b, whole]

    await session.compose(overallRequirement="Shared text.")
    params = {"annotationIds": [whole, a], "submissionId": "sub-own", "handOff": True}
    handed = await session.submit(**params)
    assert handed["submission"]["annotationIds"] == [whole, a]
    assert "Shared text." not in handed["prompt"]
    assert (await session.submit(**params))["submission"] == handed["submission"]
    with refused("CONFLICT"):
        await session.submit(**params | {"annotationIds": [b]})
    for frozen in (session.edit, session.delete):
        with refused("FROZEN"):
            await frozen(annotationId=a)
    with refused("NOT_LIVE"):
        await session.submit()
    assert await next_batch(session) == [b]
    assert "Shared text." in (await session.preview())["text"]
    await session.discard(submissionId="sub-own")
    assert {note["status"] for note in (await notes_of(session)).values()} == {"draft"}


async def test_a_skipped_note_goes_again_under_its_id_and_a_sent_one_takes_a_supplement(stage):
    session = await stage.open()
    done, skipped = await session.note("queue", "first"), await session.note("twice")
    batch = await stage.deliver(session, skip=[skipped])
    await session.until(batch, processed=[done], skipped=[skipped])
    await session.until(skipped, status="sent", phase="skipped")

    chosen = (await session.selectSkipped())["annotations"]
    assert [(note["annotationId"], note["ordinal"]) for note in chosen] == [(skipped, 1)]
    await session.discard(submissionId=await session.send(handOff=True))
    await session.until(skipped, status="sent", submissionId=batch)
    await session.selectSkipped()
    buffer = (await session.edit(annotationId=done))["buffer"]
    assert (buffer["text"], buffer["supplementalTo"]) == ("", done)
    more = (await session.save(bufferId=buffer["bufferId"], text="more"))["annotation"]
    assert more["supplementalTo"] == done
    again = await stage.deliver(session)
    await session.until(skipped, status="processed", submissionId=again, collapsed=False)
    await session.until(done, text="first", submissionId=batch, collapsed=True)
    assert list(await notes_of(session)) == [done, skipped, more["annotationId"]]


async def test_the_prompt_is_short_and_in_the_chosen_language(stage):
    session = await stage.open("x")
    sizes = []
    for _ in range(3):
        await session.note("x", "y")
        sizes.append(len((await session.preview())["text"]))
    each = sizes[2] - sizes[1]
    assert each <= 200 + len("xy")
    assert sizes[0] - each <= 900
    english = (await session.preview())["text"]
    assert ("Annotation" in english, "注解" in english) == (True, False)
    assert "/goal x" in (await session.preview(overallRequirement="/goal x", literal=True))["text"]
    stage.configure('locale = "zh"\n')
    assert "注解" in (await session.preview())["text"]


@covers("LIMIT", "LONG_SELECTION")
async def test_limits_refuse_at_once_and_leave_drafts_as_drafts(stage):
    session = await stage.open("short " + "w" * 12_000)
    buffer = (await session.capture(target={"exact": "w" * 12_000}))["buffer"]
    assert buffer["longSelection"]
    with refused("LONG_SELECTION") as caught:
        await session.save(bufferId=buffer["bufferId"], text="all this")
    assert caught.value.data["length"] == 12_000
    await session.until(buffer["bufferId"], text="all this")
    await session.save(bufferId=buffer["bufferId"], text="all this", confirmLong=True)
    with refused("LIMIT"):
        await session.note("short", "n" * (256 * 1024 + 1))
    large = [await session.note("short", "n" * 200_000) for _ in range(3)]
    with refused("LIMIT"):
        await session.submit(annotationIds=large, startAgent=True)
    for _ in range(97):
        await session.note("short")
    with refused("LIMIT", match="100"):
        await session.submit(startAgent=True)
    assert len(await next_batch(session, exclude=large)) == 98
    with refused("LIMIT"):
        await session.client.call("openText", text="t" * (4 * 2**20 + 1))
    await session.open()
    assert session.submissions == {}
    assert {note["status"] for note in session.annotations.values()} == {"draft"}


@covers("UNAVAILABLE")
async def test_any_text_is_a_session_whose_batches_are_handed_off_and_never_sent(connect):
    client = await connect()
    opened = await client.call("openText", text="Cache everything.", title="plan.md")
    assert await client.call("openText", text="Cache everything.", title="plan.md") == opened
    session = await client.open(opened["session"])
    done, skipped = await session.note("Cache"), await session.note("everything")
    preview = await session.preview()
    handed = await session.submit()
    batch = handed["submission"]["submissionId"]
    assert handed["prompt"] == preview["text"]
    await session.until(done, phase="handedOff")
    await session.paste(text=answer(batch, [done]))
    settled = await session.until(done, status="processed")
    assert settled["answer"]["text"] == "Answer 1."
    await session.until(batch, status="handedOff", processed=[done], skipped=[skipped])
    assert (await session.messages())["messages"][-1]["text"].strip() == "Answer 1."
    with refused("UNAVAILABLE"):
        await session.regenerate(messageId=(await session.messages())["lastReply"])


async def test_the_answer_to_a_hand_off_can_be_pasted_into_an_agents_session(stage):
    session = await stage.open()
    note = await session.note("queue")
    batch = await session.send(handOff=True)
    with refused("INVALID"):
        await session.paste(text="An answer whose markers were lost.")
    [settled] = (await session.paste(text=answer(batch, [note])))["annotations"]
    assert (settled["status"], settled["answer"]) == ("processed", {"text": "Answer 1."})
    assert session.submissions[batch]["status"] == "handedOff"


async def test_a_failed_batch_follows_the_evidence_in_the_log(stage):
    session = await stage.open()
    await stage.import_failed(payload := legacy.payload())
    log, message = stage.log, legacy.user_message(payload)
    log.splice(inserted=[message])
    log.flush()
    await session.until("sub-1", status="queued", actions=["withdraw", "retry"])
    await session.until("ann-1", status="queued", phase="waiting")
    log.splice(removedCount=1, outcome="canceled")
    log.flush()
    assert (await session.until("sub-1", status="withdrawn"))["cause"]
    await session.until("ann-1", status="draft", selected=True)
    await stage.turn(session, message, "Noted.")
    await session.until("ann-1", status="sent", selected=False)
    await stage.turn(session, "And the note?", answer("sub-1", ["ann-1"]))
    await session.until("sub-1", processed=["ann-1"], skipped=[])
    assert session.seen["sub-1"] == ["failed", "queued", "withdrawn", "sent"]
