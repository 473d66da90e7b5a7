"""The real Codex's queue: its pause, and the gap between it and the transcript."""

import os
from contextlib import asynccontextmanager

import pytest

from postil.core.refusal import Reason, Refusal
from postil.hosts.channel import NoAnswer
from postil.hosts.codex.appserver import AppServer
from tests.harness.codex import attended, codex_agent, delivery, escalated
from tests.harness.processes import processes_in
from tests.harness.waiting import until


@asynccontextmanager
async def held_elsewhere(agent, thread):
    """A Codex that has the thread open and that Postil can reach only through the queue."""
    async with agent.app_server(thread) as server:
        await server.call("thread/resume", excludeTurns=True)
        yield server


async def test_a_batch_behind_a_question_in_the_terminal_says_so(sandbox):
    async with codex_agent(sandbox) as agent:
        thread = await agent.open_session("hello")
        async with attended(sandbox, thread) as session:
            agent.model.call("exec_command", escalated("touch made"))
            hold = agent.model.hold()
            await agent.prompt("make a file")
            await session.becomes("needsApproval")
            for _ in range(2):
                await session.send("sub-a")
            await session.placed("sub-a", "queued", "waiting for you")
            assert session.approvals == []

            await agent.allow()
            await session.becomes("running")
            assert session.presence.placements["sub-a"].detail is None
            hold.release()
            await session.answered("sub-a")
            assert agent.model.requests[-1].batches == ["sub-a"]
            assert (sandbox.work / "made").exists()


async def test_a_terminal_without_the_daemon_is_reached_only_through_the_queue(sandbox):
    async with codex_agent(sandbox) as agent:
        thread = await agent.open_session("hello", daemon=False)
        hold = agent.model.hold()
        await agent.prompt("take your time")
        # Stopped before it has asked the model, the turn would leave the hold to the next one.
        await until(lambda: hold.held, "the model to be asked")
        await agent.interrupt()
        async with attended(sandbox, thread) as session:
            assert {"regenerate", "resend", "stop"} <= set(session.presence.obstacles)
            before = processes_in(sandbox)
            await session.send("sub-a")
            await session.send("sub-b")
            assert set(processes_in(sandbox)) <= set(before)
            await session.placed("sub-a", "queued", "Type a prompt there")
            assert await session.withdraw("sub-b") == "removed"
            await agent.prompt("go on")
            await session.answered("sub-a")

            # Killed, it leaves its lock file behind.
            for process in processes_in(sandbox):
                if process.name() == "codex":
                    process.kill()
            await session.becomes("closed")

        async with attended(sandbox, thread) as session:
            with pytest.raises(Refusal) as refused:
                await session.send("sub-b", start=True)
            assert refused.value.reason == Reason.CONFLICT
            assert agent.model.requests[-1].batches == ["sub-a"]


async def test_a_batch_that_another_client_removes_is_dropped(sandbox):
    async with codex_agent(sandbox) as agent:
        thread = await agent.closed_session("hello")
        hold = agent.model.hold()
        async with held_elsewhere(agent, thread) as codex, attended(sandbox, thread) as session:
            await codex.start_turn("typed", "take your time")
            await until(lambda: hold.held)
            await session.send("sub-a")
            await session.placed("sub-a", "queued")
            assert await codex.dequeue((await codex.queue())["sub-a"])
            await session.placed("sub-a", "dropped")
        async with attended(sandbox, thread) as session:
            assert session.presence.placements["sub-a"].state == "dropped"


async def test_a_batch_between_queue_and_transcript_is_not_sent_again(sandbox, monkeypatch):
    enqueue = AppServer.enqueue

    async def lose_the_answer(*arguments):
        await enqueue(*arguments)
        raise NoAnswer("lost")

    async with codex_agent(sandbox) as agent:
        thread = await agent.closed_session("hello")
        gate = await agent.gate()
        gate.close()
        async with held_elsewhere(agent, thread) as codex:
            async with attended(sandbox, thread) as session:
                with monkeypatch.context() as patch:
                    patch.setattr(AppServer, "enqueue", lose_the_answer)
                    with pytest.raises(NoAnswer):
                        await session.send("sub-a")
            await codex.start_queued()

            async with attended(sandbox, thread) as session:
                await session.placed("sub-a", "claimed")
                await session.send("sub-a")
                assert await codex.queue() == {}
                assert await session.withdraw("sub-a") == "claimed"

                # As it is for a moment after Codex has started an item.
                await codex.enqueue("sub-a", delivery("sub-a").text)
                assert await session.withdraw("sub-a") == "claimed"

                gate.open()
                await session.answered("sub-a")
                assert agent.model.requests[-1].batches == ["sub-a"]


async def test_a_transcript_that_loses_records_causes_no_second_copy(sandbox):
    async with codex_agent(sandbox) as agent:
        thread = await agent.closed_session("hello")
        (rollout,) = agent.rollouts(thread)
        size = rollout.stat().st_size
        async with attended(sandbox, thread) as session:
            await session.send("sub-a", start=True)
            await session.answered("sub-a")
            await session.becomes("closed")
        os.truncate(rollout, size)
        async with attended(sandbox, thread) as session:
            await session.send("sub-a", start=True)
            assert await session.withdraw("sub-a") == "claimed"
            assert not processes_in(sandbox)
