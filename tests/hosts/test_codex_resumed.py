"""The real Codex, started by Postil for a closed thread."""

import json

import pytest

from postil.core.refusal import Reason, Refusal
from postil.hosts.codex.attempts import Attempt, Attempts
from tests.harness.codex import attended, codex_agent, delivery, escalated
from tests.harness.processes import processes_in

WIDE_OPEN = """
sandbox_mode = "danger-full-access"
approval_policy = "never"
approvals_reviewer = "auto_review"
sandbox_workspace_write = {network_access = true, writable_roots = ["/opt"]}
"""
NARROW = 'sandbox_workspace_write = {writable_roots = ["/srv"], exclude_slash_tmp = true}'
PROFILE = """
default_permissions = "own"
permissions.own.filesystem = {{":root" = "read", ":workspace_roots" = "{}"}}
"""


def forget_settings(rollout):
    """Earlier versions logged a thread's settings only with each turn."""
    lines = rollout.read_bytes().splitlines(keepends=True)
    rollout.write_bytes(b"".join(line for line in lines if b"thread_settings_applied" not in line))


def turn_contexts(rollout):
    records = [json.loads(line) for line in rollout.read_bytes().splitlines()]
    return [each["payload"] for each in records if each["type"] == "turn_context"]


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
            contexts = turn_contexts(rollout)
            assert contexts[-1]["permission_profile"] == contexts[0]["permission_profile"]
            assert not processes_in(sandbox)


@pytest.mark.parametrize(
    ("config", "settings"), [("", {}), (NARROW, {"sandbox": "workspace-write"})]
)
async def test_a_writable_sandbox_keeps_its_bounds(sandbox, config, settings):
    async with codex_agent(sandbox) as agent:
        agent.configure(config)
        thread = await agent.closed_session("hello", **settings)
        agent.configure(WIDE_OPEN)
        async with attended(sandbox, thread) as session:
            await session.send("sub-a", start=True)
            await session.answered("sub-a")
        before, after = turn_contexts(*agent.rollouts(thread))
        for name in ("sandbox_policy", "approval_policy", "approvals_reviewer"):
            assert after[name] == before[name]


async def test_a_profile_that_has_been_widened_is_refused_before_the_queue_runs(sandbox):
    async with codex_agent(sandbox) as agent:
        agent.configure(PROFILE.format("read"))
        thread = await agent.closed_session("hello")
        async with agent.app_server(thread) as codex:
            await codex.enqueue("sub-a", delivery("sub-a").text)
        (rollout,) = agent.rollouts(thread)
        written = rollout.read_bytes()
        async with attended(sandbox, thread) as session:
            agent.configure(PROFILE.format("write"))
            with pytest.raises(Refusal, match="other permissions"):
                await session.send("sub-a", start=True)
            assert list(agent.home.glob("sessions/**/*.jsonl")) == [rollout]
            assert rollout.read_bytes() == written

            agent.configure(PROFILE.format("read"))
            await session.send("sub-a", start=True)
            await session.answered("sub-a")
            await session.becomes("closed")
            assert [request.batches for request in agent.model.requests] == [[], ["sub-a"]]


@pytest.mark.parametrize("record", ["damaged", "lost"])
async def test_a_batch_that_codex_starts_as_it_resumes_is_not_queued_again(sandbox, record):
    async with codex_agent(sandbox) as agent:
        thread = await agent.closed_session("hello")
        async with agent.app_server(thread) as codex:
            await codex.enqueue("sub-a", delivery("sub-a").text)
        file = sandbox.postil_home / "codex" / "attempts" / f"{thread}.json"
        await Attempts(file).record("sub-a", Attempt("lost", 1))
        if record == "damaged":
            file.write_text("{")
        gate = await agent.gate()
        gate.close()
        async with attended(sandbox, thread) as session:
            await session.send("sub-a", start=True)
            await gate.reached()
            await session.send("sub-a")
            gate.open()
            await session.answered("sub-a")
            await session.becomes("closed")
            assert [request.batches for request in agent.model.requests] == [[], ["sub-a"]]


@pytest.mark.parametrize("history", ["paginated", "legacy"])
async def test_a_note_that_names_a_skill_does_not_run_it(sandbox, history):
    async with codex_agent(sandbox) as agent:
        skill = agent.home / "skills/deploy/SKILL.md"
        skill.parent.mkdir(parents=True)
        skill.write_text("---\nname: deploy\ndescription: Ships it\n---\nPush to production.\n")
        thread = await agent.closed_session("hello", historyMode=history)
        note = f"Is $deploy like [$other]({skill}), or like $PWD here?"
        async with attended(sandbox, thread) as session:
            await session.send("sub-a", note, start=True)
            await session.answered("sub-a")
            assert session.transcript.carrying("sub-a")[0].text == delivery("sub-a", note).text
        request = agent.model.requests[-1]
        assert (request.count(note), "Push to production." in request) == (1, False)
        assert "or like $PWD here?" in json.dumps(request.body)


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
