"""Markers."""

from tests.conformance.stage import acknowledgement, notes_of, opening, range_of


async def test_a_note_carries_its_answer_and_valid_markers_are_hidden(stage):
    session = await stage.open()
    a, b, c = [await session.note(words) for words in ("queue", "retry", "twice")]
    await stage.deliver(
        session,
        reply=lambda batch: "\n\n".join(
            [
                f"{opening(batch, a)}\nMemory is finite.",
                f"{opening(batch, b, 2, 'dsh-inline-comments')}\nNetworks fail.",
                f"{opening(batch, c, 3)}\nAnswered, but not acknowledged.",
                acknowledgement(batch, [a, a], "dsh-inline-comments"),
                acknowledgement(batch, [b], "dsh-inline-annotations"),
                f"{opening(batch, a)}\nA second opinion.",
            ]
        ),
    )
    notes = await notes_of(session)
    assert [note["status"] for note in notes.values()] == ["processed", "processed", "sent"]
    assert notes[a]["answer"] == {"text": "Memory is finite.", "messageId": "reply-2"}
    assert notes[b]["answer"]["text"] == "Networks fail."
    text = (await session.document())["text"]
    assert '"processed"' not in text
    assert "A second opinion." in text
    found = await session.locate(annotationId=a, answer=True)
    assert found["range"] == range_of(text, "Memory is finite.")


async def test_forged_and_malformed_markers_stay_visible_and_do_nothing(stage):
    session = await stage.open()
    note, outsider = await session.note("queue"), await session.note("twice")
    early = acknowledgement("sub-1", [note])
    await stage.turn(session, "Go on.", early)
    useless = [
        acknowledgement("sub-other", [note]),
        opening("sub-1", outsider),
        early.replace("]", ""),
        f"`{early}`",
        f"```html\n{early}\n```",
        f"I processed {note}.",
    ]
    await stage.deliver(
        session, annotationIds=[note], submissionId="sub-1", reply=lambda _: "\n\n".join(useless)
    )
    text = (await session.document())["text"]
    assert [each for each in useless if each not in text] == []
    await stage.turn(session, early, acknowledgement("sub-1", [outsider]))
    notes = (await notes_of(session)).values()
    assert [(n["status"], n.get("answer")) for n in notes] == [("sent", None), ("draft", None)]
