"""The bridge's own checks on a rewrite, which a sound daemon never trips."""

import time

import anyio
import pytest

from postil.core.refusal import Reason, Refusal
from postil.demo.dsh import UserDsh, logged_events
from tests.harness.dsh import Gate, bridge, install_bridge, plugin, resumes
from tests.harness.dsh_logs import SyntheticLog
from tests.harness.waiting import PATIENCE, until

# After `/upgrade`, DSH tells plugins that it writes a later format.
UPGRADER = """
export const inject = ['commands', 'loader']
export function apply(ctx) {
  const load = ctx.loader.import.bind(ctx.loader)
  const handler = () => {
    ctx.loader.import = async (name) => ({ ...(await load(name)), SESSION_FORMAT_VERSION: 5 })
    return { kind: 'success' }
  }
  ctx.commands.register({ name: 'upgrade', description: 'Pose as a later DSH', handler })
}
"""


def talk(request):
    """The conversation, without what DSH adds to it."""
    return [text for role, text in request.messages if role != "system" and text[0] in "QAS"]


async def refusal(action):
    with pytest.raises(Refusal) as refused:
        await action
    return refused.value


async def test_the_bridge_refuses_plans_that_would_harm_the_session(sandbox, model):
    await install_bridge(sandbox)
    log, gate = SyntheticLog(sandbox), Gate(sandbox)
    log.turn("Q1", "A1", ["output"])
    system, prompt, call, result, reply = log.surface

    def plan(operation, *runs, tail=log.surface, lifetime=90):
        shadow = {"tail": tail, "runs": runs, "expiresAt": (time.time() + lifetime) * 1000}
        return {"operationId": operation, "messageId": operation, "text": "Q new", "shadow": shadow}

    async with UserDsh(sandbox, model, patches=[gate.patch, plugin(sandbox, UPGRADER)]) as dsh:
        await dsh.resume(log.id)
        async with bridge(sandbox, log.id) as link:
            for bad, cause in (
                (plan("late", [reply], lifetime=-1), "too long"),
                (plan("moved", [prompt], tail=[prompt, call]), "changed meanwhile"),
                (plan("outside", [prompt], tail=[reply]), "outside"),
                (plan("parted", [result, reply]), "part a tool call"),
                (plan("head", [system, prompt]), "could not resume"),
                (plan("gap", [prompt, reply]), "could not resume"),
            ):
                assert cause in (await refusal(link.call("rewrite", bad))).message
                await link.call("stop")

            expiring = plan("expiring", [reply], lifetime=3)

            async def outlast_the_plan():
                await gate.reached()
                second = await refusal(link.call("rewrite", plan("second", [reply])))
                assert second.reason == Reason.RUNNING
                await until(lambda: time.time() * 1000 > expiring["shadow"]["expiresAt"])
                gate.open()

            gate.close()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(outlast_the_plan)
                assert "too long" in (await refusal(link.call("rewrite", expiring))).message
                tasks.cancel_scope.cancel()

            await link.call("stop")
            await link.call("command", {"line": "/upgrade", "timeoutMs": PATIENCE * 1000})
            for method in ("rewrite", "editReply"):
                refused = await refusal(link.call(method, plan("later", [reply])))
                assert "format version 5" in refused.message

    assert model.requests == []
    assert not any("startSeq" in it.get("surfaceOp", "") for it in logged_events(sandbox, log.id))
    assert talk(await resumes(sandbox, model, log.id)) == ["Q1", "A1", "Still there?"]
