"""Torn, foreign and damaged transcripts."""

from tests.conformance.stage import REPLY, listed, texts_of
from tests.conformance.traffic import covers
from tests.harness.client import refused
from tests.harness.waiting import until


async def test_a_torn_end_is_not_damage_and_is_read_once_it_is_whole(stage, connect):
    client = await connect()
    for name, compressed in (("zstd", True), ("plain", False)):
        log = stage.write("First.", name=name, compressed=compressed)
        log.turn("Go on.", "Second.")
        whole = log.path.read_bytes()
        cut = len(whole) - 9 if compressed else whole.index(b"Second.")
        log.path.write_bytes(whole[:cut])
        session = await client.open(f"dsh:{name}")
        assert "Second." not in await texts_of(session)
        with log.path.open("ab") as file:
            file.write(whole[cut:])
        assert await texts_of(session) == ["Design it.", "First.", "Go on.", "Second."]
        assert session.state["warnings"] == []


async def test_damage_is_reported_as_it_appears_and_the_rest_is_read(stage):
    session = await stage.open()
    for count, record in enumerate((b"{not JSON", b'"%b"' % (b"x" * (16 << 20))), 1):
        stage.log.line(record)
        stage.log.seq += 1
        await stage.turn(session, "Go on.", f"After {count}.")
        await until(lambda count=count: len(session.state["warnings"]) == count)
    assert "16 MiB" in session.state["warnings"][1]
    assert (await texts_of(session))[1::2] == [REPLY, "After 1.", "After 2."]
    assert (await stage.crash()).state["warnings"] == session.state["warnings"]


@covers("UNREADABLE")
async def test_a_foreign_log_is_refused_by_name_and_hides_no_other(stage, connect):
    sound = stage.write(REPLY)
    stage.write(name="newer", version=5)
    stage.write(name="empty").path.write_bytes(b"")
    stage.write(name="noise").path.write_bytes(bytes(range(256)))
    stage.write(name="other", compressed=False).path.write_text('{"role": "user"}\n')
    stage.write(name="copied").path.write_bytes(sound.path.read_bytes())
    client = await connect()
    with refused("UNREADABLE", match="version 5"):
        await client.open("dsh:newer")
    for name in ("empty", "noise", "other", "copied"):
        with refused("UNREADABLE", match=name):
            await client.open(f"dsh:{name}")
    assert "dsh:session-1" in await listed(client)


async def test_notes_outlive_their_transcript(stage):
    session = await stage.open()
    note = await session.note("queue", "kept")
    stage.log.path.unlink()
    session = await stage.crash()
    assert (session.annotations[note]["text"], len(session.state["warnings"])) == ("kept", 1)
    assert "kept" in (await session.export())["text"]
    with refused("UNREADABLE"):
        await session.submit(startAgent=True)
