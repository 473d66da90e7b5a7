"""The DSH that Postil starts for a closed session."""

import subprocess
import sys

import pytest

from postil.core.refusal import Reason, Refusal
from postil.demo.dsh import UserDsh, executable, logged_events
from postil.hosts.dsh.home import DshHome
from tests.harness.dsh import OPENAI_ROUTE, add_openai_route, install_bridge, opened, running_dsh
from tests.harness.dsh_logs import SyntheticLog, batch_message, user_message
from tests.harness.programs import ROOT
from tests.harness.waiting import until


def closed_session(sandbox, **options):
    log = SyntheticLog(sandbox, **options)
    log.turn("Q1", "A1")
    return log


def put_on_path(sandbox, script):
    program = sandbox.bin / "dsh"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)


async def released(port):
    await port.until(lambda it: it.activity == "closed" and not it.attending, "the release")


async def test_it_runs_as_the_session_did_asks_for_approval_and_is_released(sandbox, model):
    add_openai_route(sandbox, model)
    sandbox.env["DSH_PERMISSION_MODE"] = "read-only"
    async with UserDsh(sandbox, model, route=OPENAI_ROUTE) as dsh:
        session_id = await dsh.create("Q1")
    del sandbox.env["DSH_PERMISSION_MODE"]

    async with opened(sandbox, session_id) as port:
        with pytest.raises(Refusal) as refused:
            await port.session.deliver(port.delivery("one"), port.user)
        assert (refused.value.reason, running_dsh(sandbox)) == (Reason.NOT_LIVE, [])

        wider = {"sandbox_permissions": "workspace-write", "justification": "to save it"}
        model.call("write", {"file_path": "unasked.txt", "content": "x"})
        model.call("write", {"file_path": "denied.txt", "content": "x", **wider})
        model.call("write", {"file_path": "allowed.txt", "content": "x", **wider})
        await port.session.deliver(port.delivery("one"), port.consenting)
        await port.until(lambda it: it.activity == "needsApproval" and it.attending)
        port.verdicts.put_nowait(False)
        port.verdicts.put_nowait(True)
        assert await port.answered(2) == "completed"
        await released(port)

    assert [it.tool for it in port.approvals] == ["write", "write"]
    assert "denied.txt" in port.approvals[0].detail
    assert [path.name for path in sandbox.work.iterdir()] == ["allowed.txt"]
    assert model.requests[-1].body["model"] == OPENAI_ROUTE[1]
    assert model.requests[-1].batches == ["one"]
    assert running_dsh(sandbox) == []
    assert not (DshHome.of(sandbox.env).root / "postil").exists()
    assert list((sandbox.postil_home / "dsh").iterdir()) == []


async def test_withdrawing_from_a_crashed_session_keeps_the_rest_of_its_queue(sandbox, model):
    await install_bridge(sandbox)
    log = closed_session(sandbox, compressed=False)
    log.splice(inserted=[batch_message(name, "notes") for name in ("one", "two")])
    log.splice(inserted=[user_message("mine", "My steering")], target="next-step")
    log.flush()
    put_on_path(sandbox, f'touch "$HOME/ran"; "{executable()}" "$@"')
    async with opened(sandbox, log.id) as port:
        assert "Retry" in port.presence.placements["one"].detail
        assert await port.session.withdraw("other", port.user) == "absent"
        for name in ("one", "two"):
            assert await port.session.withdraw(name, port.consenting) == "removed"
            await released(port)
    await until(lambda: not running_dsh(sandbox))
    splices = [it["data"] for it in logged_events(sandbox, log.id) if "outcome" in it["data"]]
    assert [(it["target"], it["removedCount"]) for it in splices] == [("next-turn", 1)] * 2
    assert model.requests == []
    assert (sandbox.home / "ran").exists()


async def test_it_ends_with_the_process_that_started_it(sandbox, model):
    log = closed_session(sandbox)
    hold = model.hold()
    script = f"""
import anyio, os, pathlib
from postil.demo.sandbox import Sandbox
from tests.harness.dsh import opened
async def main():
    sandbox = Sandbox(pathlib.Path({str(sandbox.root)!r}))
    sandbox.env = dict(os.environ)
    async with opened(sandbox, {log.id!r}) as port:
        await port.session.deliver(port.delivery("one"), port.consenting)
        await anyio.sleep_forever()
anyio.run(main)
"""
    daemon = subprocess.Popen([sys.executable, "-c", script], env=sandbox.env, cwd=ROOT)
    await until(lambda: hold.held)
    assert len(running_dsh(sandbox)) == 1
    daemon.kill()
    daemon.wait()
    await until(lambda: not running_dsh(sandbox), "DSH to end")
    assert list((sandbox.postil_home / "dsh").iterdir()) == []


async def test_a_start_that_fails_says_why(sandbox):
    put_on_path(sandbox, "echo 'no such profile' >&2; exit 2")
    closed_session(sandbox, session="here")
    closed_session(sandbox, session="moved", cwd=sandbox.root / "gone")
    for session_id, cause in (("here", "no such profile"), ("moved", "gone")):
        async with opened(sandbox, session_id) as port:
            with pytest.raises(Refusal, match=cause):
                await port.session.deliver(port.delivery("one"), port.consenting)
            await released(port)
