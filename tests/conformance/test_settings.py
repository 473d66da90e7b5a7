"""config.toml."""

from tests.conformance.stage import notes_of
from tests.harness.client import refused


async def test_switches_apply_at_once_and_disabling_keeps_all_data(stage, sandbox):
    session = await stage.open()
    note = await session.note("queue", "kept")
    for switch in ("enabled = false", "[hosts]\ndsh = false"):
        stage.configure(switch)
        with refused("DISABLED"):
            await session.note("twice")
        with refused("DISABLED"):
            await session.submit(handOff=True)
        assert "kept" in (await session.export())["text"]
    assert await session.client.call("sessions") == {"sessions": []}

    stage.configure('autoAttach = false\nlocale = "xx"\n[sources]\nfiles = false\n')
    findings = (await session.client.call("doctor"))["findings"]
    assert any("line 2" in each["message"] and each["level"] == "problem" for each in findings)
    with refused("DISABLED"):
        await session.begin("x", uri=(sandbox.work / "a.py").as_uri(), content="x")
    later = await session.note("twice")
    selected = {key: each["selected"] for key, each in (await notes_of(session)).items()}
    assert selected == {note: True, later: False}
