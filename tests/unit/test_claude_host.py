"""Listing, set-up, and how a session is resumed. No agent runs."""

import json
import os
import signal
import sys
from pathlib import Path

import anyio
import pytest

from postil.core.refusal import Refusal
from postil.hosts.claude import keeper, launch, listing
from postil.hosts.claude.host import ClaudeHost
from postil.hosts.port import SessionInfo
from tests.harness.claude import ClaudeLog, attended
from tests.harness.waiting import PATIENCE


@pytest.fixture
def root(sandbox):
    return sandbox.home / ".claude"


@pytest.fixture
def host(sandbox):
    return ClaudeHost(sandbox.postil_home / "claude")


def session(root, cwd, age=0):
    log = ClaudeLog(root, cwd)
    log.turn("first\nprompt", "reply")
    os.utime(log.path, (1000 - age, 1000 - age))
    return log


def everything(host, env):
    return host.sessions(env, lambda _: True, 50)


def test_sessions_are_found_by_their_recorded_directory_newest_first(sandbox, root, host):
    cwd = "C:\\dev\\проект_1\\.wt"
    logs = [session(root, cwd, age) for age in (3, 1, 2)]
    namesake = session(root, "C:\\dev\\другой_1\\.wt")
    assert namesake.path.parent == logs[0].path.parent

    found = host.sessions(sandbox.env, lambda info: info.cwd == cwd, 2)
    assert [info.id for info in found] == [logs[1].session, logs[2].session]
    assert (found[0].title, found[0].updated_at) == ("first prompt", 999_000)


def test_subagents_and_empty_files_are_left_out(sandbox, root, host):
    log = session(root, "/p")
    ClaudeLog(root, "/p")
    ClaudeLog(root, "/p", session="agent-a1").prompt("child", isSidechain=True)
    nested = log.path.with_suffix("") / "subagents" / "agent-a2.jsonl"
    nested.parent.mkdir(parents=True)
    nested.write_bytes(log.path.read_bytes())
    assert [info.id for info in everything(host, sandbox.env)] == [log.session]


def test_a_chosen_title_beats_a_generated_one_and_a_move_is_followed(sandbox, root, host):
    log = session(root, "/p")
    log.write(type="ai-title", aiTitle="Generated")
    assert host.find(sandbox.env, log.session).title == "Generated"
    log.write(type="custom-title", customTitle="Mine")
    log.write(type="ai-title", aiTitle="Generated again")
    log.write(type="relocated", relocatedCwd="/q")
    info = host.find(sandbox.env, log.session)
    assert (info.title, info.cwd) == ("Mine", "/q")


def test_a_warm_list_opens_no_transcript(sandbox, root, host, monkeypatch):
    session(root, "/p")
    cold = everything(host, sandbox.env)
    monkeypatch.setattr(listing, "_read", None)
    assert everything(host, sandbox.env) == cold != []


def test_the_folder_comes_from_the_given_environment(sandbox, root, host):
    session(root, "/p")
    other = session(sandbox.root / "other", "/p")
    env = sandbox.env | {"CLAUDE_CONFIG_DIR": str(sandbox.root / "other")}
    assert [info.id for info in everything(host, env)] == [other.session]
    assert everything(host, {}) == []


def test_an_id_cannot_name_a_path(sandbox, root, host):
    log = session(root, "/p")
    for wrong in ("*", f"../-p/{log.session}", str(log.path.with_suffix("")), "", "\0"):
        assert host.find(sandbox.env, wrong) is None


def test_a_recycled_process_id_does_not_keep_a_session_open(sandbox, root, host):
    log = session(root, "/p")
    entry = {"pid": os.getpid(), "sessionId": log.session, "status": "busy"}
    (root / "sessions").mkdir()
    (root / "sessions" / "1.json").write_text(json.dumps(entry))
    assert host.find(sandbox.env, log.session).activity == "running"
    (root / "sessions" / "1.json").write_text(json.dumps(entry | {"procStart": "1"}))
    assert host.find(sandbox.env, log.session).activity == "closed"


@pytest.mark.parametrize("fields", [{"entrypoint": "sdk-ts"}, {"status": {"new": "shape"}}])
async def test_a_session_that_another_program_holds_is_not_resumed(sandbox, root, fields):
    log = session(root, sandbox.work)
    (root / "sessions").mkdir()
    entry = {"pid": os.getpid(), "sessionId": log.session, **fields}
    (root / "sessions" / "1.json").write_text(json.dumps(entry))
    async with attended(sandbox, log.session) as attendant:
        with pytest.raises(Refusal, match="cannot reach"):
            await attendant.send("sub-a", start=True)


async def test_setup_is_repeatable_and_undo_leaves_nothing(sandbox, root, host):
    def files():
        return {path: path.stat().st_mtime_ns for path in root.rglob("*") if path.is_file()}

    async def levels():
        return [f.level for f in await host.doctor(sandbox.env) if "setup" in (f.fix or "")]

    root.mkdir()
    assert await levels() == ["problem"]
    await host.setup(sandbox.env, undo=False)
    installed = files()
    await host.setup(sandbox.env, undo=False)
    assert files() == installed
    assert await levels() == []

    (root / "skills/postil/hooks/register.js").write_text("// from an earlier release")
    assert await levels() == ["info"]
    await host.setup(sandbox.env, undo=False)
    assert await levels() == []

    for _ in range(2):
        assert [f.level for f in await host.setup(sandbox.env, undo=True)] == ["ok"]
    assert files() == {}


@pytest.mark.parametrize("undo", [False, True])
async def test_setup_leaves_a_skill_of_the_same_name_alone(sandbox, root, host, undo):
    skill = root / "skills/postil/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("mine")
    assert [f.level for f in await host.setup(sandbox.env, undo=undo)] == ["problem"]
    assert list(skill.parent.iterdir()) == [skill]


async def test_setup_says_when_hooks_are_off(sandbox, root, host):
    root.mkdir()
    (root / "settings.json").write_text('{"disableAllHooks": true}', encoding="utf-8-sig")
    assert "disableAllHooks" in (await host.setup(sandbox.env, undo=False))[-1].message


def fake_claude(sandbox, script):
    (sandbox.bin / "claude").write_text(f"#!/bin/sh\n{script}\n")
    (sandbox.bin / "claude").chmod(0o755)


@pytest.mark.parametrize(
    ("had", "gets"),
    [(None, "default"), ("new", "default"), ("plan", "plan"), ("bypassPermissions", "acceptEdits")],
)
def test_a_session_is_never_resumed_with_wider_permissions(sandbox, root, had, gets):
    fake_claude(sandbox, "")
    command = launch.resume(SessionInfo("s", "", "/p", 0, ""), root, sandbox.env, None, had).command
    assert f"--permission-mode={gets}" in command


def test_a_session_is_resumed_in_its_own_configuration_folder(sandbox, root):
    def folder(root, **env):
        resumed = launch.resume(SessionInfo("s", "", "/p", 0, ""), root, sandbox.env | env, "m", "")
        return resumed.env.get("CLAUDE_CONFIG_DIR")

    fake_claude(sandbox, "")
    assert folder(root) is None
    assert folder(root, CLAUDE_CONFIG_DIR="/other") is None
    assert folder(Path("/other")) == "/other"


@pytest.mark.parametrize(
    ("script", "start", "message"),
    [
        ("", False, "let Postil resume"),
        (None, True, "no `claude`"),
        ("echo Not logged in >&2; exit 1", True, "Not logged in"),
    ],
)
async def test_a_closed_session_says_why_it_was_not_resumed(sandbox, root, script, start, message):
    if script is not None:
        fake_claude(sandbox, script)
    async with attended(sandbox, session(root, sandbox.work).session) as attendant:
        with pytest.raises(Refusal, match=message):
            await attendant.send("sub-a", start=start)
        presence = await attendant.refresh()
        assert (presence.activity, presence.attending, presence.placements) == ("closed", False, {})


async def test_an_agent_that_reports_success_and_records_nothing_loses_the_batch(sandbox, root):
    fake_claude(
        sandbox,
        """read -r call
        id=$(echo "$call" | sed 's/.*"request_id": "\\([^"]*\\)".*/\\1/')
        echo '{"type":"control_response","response":{"subtype":"success","request_id":"'$id'"}}'
        read -r prompt; echo '{"type":"result","subtype":"success"}'; cat >/dev/null""",
    )
    async with attended(sandbox, session(root, sandbox.work).session) as attendant:
        await attendant.send("sub-a", start=True)
        await attendant.placed("sub-a", "lost")
        assert await attendant.withdraw("sub-a") == "absent"
        with pytest.raises(Refusal, match="withdrawn"):
            await attendant.send("sub-a", start=True)


async def test_an_agent_that_reads_nothing_still_ends_with_its_input():
    hung = [sys.executable, "-c", "import signal; signal.pause()"]
    with anyio.fail_after(PATIENCE):
        command = [sys.executable, keeper.__file__, *hung]
        done = await anyio.run_process(command, input=b"x" * 2**20, check=False)
    assert done.returncode == 256 - signal.SIGTERM
