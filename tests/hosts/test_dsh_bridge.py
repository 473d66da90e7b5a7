"""The bridge from outside: who can reach it, and which payloads it lets in."""

import copy
import json
import stat
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

import anyio
import pytest

from postil.core import payload
from postil.core.batch import Batch, Note
from postil.core.refusal import Reason, Refusal
from postil.core.sources import FileSource, Lines, MessageSource, TurnDiffSource
from postil.demo.dsh import UserDsh, logged_events
from postil.hosts.dsh.home import DshHome
from postil.hosts.dsh.link import address_files
from postil.text.selectors import Anchor, CodeLines, Quote, Span
from tests.harness.dsh import bridge, install_bridge, occupy, opened

DIGEST = "ab" * 32
NOTHING = Anchor(Quote("", "", "", 0, 0))
TARGETS = [
    (
        MessageSource("r", 5),
        Anchor(Quote("😀", "", "", 0, 2), Span("😀", 4, 6), CodeLines(None, 1, 1)),
    ),
    (FileSource("src/a b.py", DIGEST, 9, Lines(2, 3, 3, 2)), Anchor(Quote("x\ny", "", "", 4, 7))),
    (TurnDiffSource(1, 7, 0, "a.py", DIGEST, 9, "new", 4, 4), Anchor(Quote("+z", "\n", "", 8, 10))),
    (FileSource("/etc/中.txt", DIGEST, 9), NOTHING),
    (TurnDiffSource(1, 7, 0, "a.py", DIGEST, 9), NOTHING),
]
# The field to spoil, which the refusal must name, and the value to spoil it with.
FAULTS = [
    ("protocolVersion", 4),
    ("source", "other"),
    ("submissionId", " "),
    ("submissionId", "x" * 257),
    ("sessionId", "another"),
    ("delivery", "steer"),
    ("processingMode", "ponder"),
    ("createdAt", 1.5),
    ("overallRequirement", None),
    ("annotations", []),
    ("annotations.0", None),
    ("annotations.1.annotationId", "ann-0"),
    ("annotations.1.ordinal", 3),
    ("annotations.0.annotation", 7),
    ("annotations.0.supplementalTo", "ann-0"),
    ("annotations.0.responseVersion", "other"),
    ("annotations.0.source.kind", "diff"),
    ("annotations.0.source.messageSeq", 6),
    ("annotations.0.quote.end", 1),
    ("annotations.0.quote.prefix", "x" * 33),
    ("annotations.0.span.end", 5),
    ("annotations.0.structure.endLine", 0),
    ("annotations.1.messageId", "r"),
    ("annotations.1.source.path", "../a.py"),
    ("annotations.1.source.resourceAddress", "dsh-resource://file/session/s/%"),
    ("annotations.1.source.endLine", 4),
    ("annotations.1.source.endColumn", 9),
    ("annotations.1.source.snapshot.hash", "short"),
    ("annotations.1.source.snapshot.fragmentHash", DIGEST),
    ("annotations.1.source.snapshot.text", "the whole file"),
    ("annotations.2.source.side", "file"),
    ("annotations.2.source.snapshot.turn", 0),
    ("annotations.2.source.snapshot.after", False),
    ("annotations.2.source.snapshot.contextAfter", "x" * 65),
    ("annotations.3.annotation", ""),
    ("annotations.4.source.startLine", 1),
    ("attachmentIdentities", [{"type": "file", "attachmentId": "a", "bytes": 1}]),
]


def spoiled(value, field, replacement):
    value = copy.deepcopy(value)
    *parents, last = (int(key) if key.isdigit() else key for key in field.split("."))
    reduce(getitem, parents, value)[last] = replacement
    return value


async def test_only_a_sound_payload_gets_in_and_only_once(sandbox, model):
    await install_bridge(sandbox)
    notes = tuple(Note(f"ann-{n}", *target, "why?", 1) for n, target in enumerate(TARGETS))
    sound = payload.dump(Batch("one", "s", notes, 1))
    async with UserDsh(sandbox, model) as dsh, bridge(sandbox, await dsh.create("Q1", "s")) as link:

        async def submit(value):
            return await link.call("submit", {"payload": value, "text": "The notes"})

        for field, replacement in FAULTS:
            with pytest.raises(Refusal) as refused:
                await submit(spoiled(sound, field, replacement))
            assert refused.value.reason == Reason.INVALID, field
            assert field in refused.value.message.replace("[", ".").replace("]", ""), field

        stray = [{"name": "stray.txt", "data": "eA=="}]
        with pytest.raises(Refusal, match="not those that this batch was made with"):
            await link.call("submit", {"payload": sound, "text": "The notes", "uploads": stray})

        async with anyio.create_task_group() as tasks:
            for _ in range(5):
                tasks.start_soon(submit, sound)
        await dsh.wait("s")
        assert await submit(sound) == "recorded"

        hold = await occupy(dsh, model, "s", "Q2")
        await submit({**sound, "submissionId": "queued"})
        assert await link.call("withdraw", {"submissionId": "queued"}) == "removed"
        assert any("outcome" in event["data"] for event in logged_events(sandbox, "s"))
        assert await link.call("withdraw", {"submissionId": "late"}) == "absent"
        for name in ("queued", "late"):
            with pytest.raises(Refusal, match="withdrawn"):
                await submit({**sound, "submissionId": name})
        hold.release()
        await dsh.wait("s")

    assert model.requests[-1].count("The notes") == 1
    sources = [it["data"]["source"] for it in logged_events(sandbox, "s") if "role" in it["data"]]
    assert [it["annotationSubmission"] for it in sources if "annotationSubmission" in it] == [sound]


@pytest.mark.parametrize("transport", ["unix", "tcp"])
async def test_only_the_user_can_reach_it_even_from_a_very_long_home(sandbox, model, transport):
    sandbox.env["DSH_HOME"] = str(sandbox.home / ("家 " * 50).strip() / ("d" * 200))
    sandbox.env["POSTIL_TRANSPORT"] = transport
    await install_bridge(sandbox)
    folder = DshHome.of(sandbox.env).addresses
    async with UserDsh(sandbox, model) as dsh, opened(sandbox, await dsh.create("Q1")) as port:
        (file,) = address_files(folder)
        address = json.loads(file.read_text())
        private = [folder, file]
        if transport == "unix":
            private += [Path(address["socket"]), Path(address["socket"]).parent]
        assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private] == [0] * len(private)

        wrong = {"id": 1, "method": "hello", "params": {"secret": "0" * 48, "sessionId": port.id}}
        for first_words in (json.dumps(wrong), '{"id":1,"method":"status"}', "null", "x" * 9000):
            if transport == "unix":
                stream = await anyio.connect_unix(address["socket"])
            else:
                stream = await anyio.connect_tcp("127.0.0.1", address["port"])
            async with stream:
                await stream.send(first_words.encode() + b"\n")
                with suppress(anyio.EndOfStream, anyio.BrokenResourceError):
                    pytest.fail(f"it answered {await stream.receive()}")

        await port.session.deliver(port.delivery("one"), port.user)
        assert await port.answered(2) == "completed"
        await dsh.kill()
        await port.until(lambda it: it.activity == "closed")
        await port.session.refresh()
        assert [path for path in private if path.exists()] == [folder]
