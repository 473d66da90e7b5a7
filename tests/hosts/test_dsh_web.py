"""What only DSH's web profile does: loading plugins as it runs, and opening sessions."""

import anyio
import pytest

from postil.core.refusal import Reason, Refusal
from postil.hosts.dsh.home import DshHome
from postil.hosts.dsh.host import DshHost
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
