"""The real Codex, started by Postil for a closed thread."""

import json

import pytest

from postil.core.refusal import Reason, Refusal
from tests.harness.codex import attended, codex_agent, escalated
from tests.harness.processes import processes_in

WIDE_OPEN = 'sandbox_mode = "danger-full-access"\napproval_policy = "never"'


def forget_settings(rollout):
    """Earlier versions logged a thread's settings only with each turn."""
    lines = rollout.read_bytes().splitlines(keepends=True)
    rollout.write_bytes(b"".join(line for line in lines if b"thread_settings_applied" not in line))


@pytest.mark.parametrize("history", ["paginated", "legacy"])
async def test_it_runs_as_the_thread_did_whatever_the_config_now_says(sandbox, history):
    async with codex_agent(sandbox) as agent:
        thread = await agent.closed_session(
            "hello", model="own", sandbox="read-only", historyMode=history
        )
        (rollout,) = agent.rollouts(thread)
        if history == "legacy":
            forget_settings(rollout)
        agent.configure(WIDE_OPEN)
        async with attended(sandbox, thread) as session:
            with pytest.raises(Refusal) as refused:
                await session.send("sub-a")
            assert refused.value.reason == Reason.NOT_LIVE

            for submission, allow in (("sub-a", False), ("sub-b", True)):
                session.allow = None
                agent.model.call("exec_command", escalated("touch made"))
                await session.send(submission, start=True)
                await session.becomes("needsApproval")
                assert session.presence.attending
                session.allow = allow
                assert await session.answered(submission) == "completed"
                assert (sandbox.work / "made").exists() == allow
            await session.becomes("closed")

            assert not session.presence.attending
            assert all("touch made" in approval.detail for approval in session.approvals)
            assert agent.model.requests[-1].body["model"] == "own"
            records = [json.loads(line) for line in rollout.read_bytes().splitlines()]
            contexts = [each["payload"] for each in records if each["type"] == "turn_context"]
            assert contexts[-1]["permission_profile"] == contexts[0]["permission_profile"]
            assert not processes_in(sandbox)


async def test_a_codex_that_cannot_start_says_why(sandbox):
    async with codex_agent(sandbox) as agent:
        thread = await agent.closed_session("hello")
        async with attended(sandbox, thread) as session:
            agent.configure("not toml")
            with pytest.raises(Refusal, match=r"config\.toml"):
                await session.send("sub-a", start=True)
            (sandbox.bin / "codex").unlink()
            with pytest.raises(Refusal, match="PATH"):
                await session.send("sub-a", start=True)
            assert await session.withdraw("sub-a") == "absent"
