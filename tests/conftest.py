import contextlib
import os
import re
import shlex
import shutil
import signal
import tempfile
from pathlib import Path

import psutil
import pytest

from postil.demo.dsh import UserDsh
from postil.demo.model import ScriptedModel
from postil.demo.sandbox import Sandbox
from tests.harness import isolation
from tests.harness.client import Client
from tests.harness.processes import processes_in


def pytest_addoption(parser):
    parser.addoption(
        "--server",
        help="a command that serves the protocol on stdio (default: postil serve)",
    )


def pytest_configure(config):
    home = tempfile.mkdtemp(prefix="postil-tests-")
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    isolation.clear_environment(home)
    isolation.leave_network()
    # A shell's background job ignores SIGINT, and so would the programs that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.environ.get("CI") == "true" and not isolation.network_is_loopback_only():
        raise pytest.UsageError("CI must be able to create a network namespace (unshare -n)")


def pytest_report_header():
    isolated = isolation.network_is_loopback_only()
    return f"network: {'loopback only' if isolated else 'NOT isolated on this system'}"


@pytest.fixture
def sandbox():
    """A throwaway home. Whatever the test started inside it ends with the test."""
    # Not pytest's tmp_path, which is too long for the sockets that agents put under it.
    box = Sandbox(Path(tempfile.mkdtemp(prefix="pt-")))
    # Compiling once is enough for a run. What DSH unpacks is not shared, since it takes longer to
    # verify those files than to write them.
    box.env["NODE_COMPILE_CACHE"] = str(Path.home() / "node-compiled")
    yield box
    started = processes_in(box)
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(box.root, ignore_errors=True)


@pytest.fixture
def server_command(request, sandbox):
    chosen = request.config.getoption("--server")
    return shlex.split(chosen) if chosen else [str(sandbox.postil), "serve"]


@pytest.fixture
async def connect(sandbox, server_command):
    """`await connect()` is one more client of the sandbox's daemon."""
    clients = []

    async def start(command=server_command, env=None, **options):
        clients.append(await Client.start(command, env or sandbox.env, **options))
        return clients[-1]

    yield start
    for client in clients:
        await client.leave()
    assert [fault for client in clients for fault in client.faults] == []
    log = sandbox.postil_home / "daemon.log"
    logged = log.read_text() if log.exists() else ""
    assert not re.search(r" ERROR postil\S*: .* failed\n  ", logged), logged


@pytest.fixture
def model(sandbox):
    """The scripted model, which every DSH in the sandbox talks to."""
    with ScriptedModel() as scripted:
        sandbox.env["DEEPSEEK_BASE_URL"] = scripted.url
        yield scripted


@pytest.fixture
async def dsh(sandbox, model, connect):
    """The user's own DSH, with the bridge set up."""
    await (await connect()).call("setup", host="dsh")
    agent = await UserDsh(sandbox, model).start()
    yield agent
    await agent.kill()
