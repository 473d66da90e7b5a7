import subprocess
import sys
from pathlib import Path

import pytest

from postil import election
from tests.daemon.client import RawClient
from tests.harness.waiting import PATIENCE


@pytest.fixture
def serve(sandbox):
    """Starts `postil serve`, or a Python `program`. Other keywords join its environment."""
    clients = []

    def start(*options, program=None, **env):
        command = [sys.executable, "-c", program] if program else [sandbox.postil, "serve"]
        clients.append(RawClient([*command, *options], sandbox.env | env, sandbox.work))
        return clients[-1]

    yield start
    for client in clients:
        client.close()


@pytest.fixture
def scripted(sandbox):
    """Starts a daemon around the application in scripted.py, for relays to find."""

    def start(report=b"\0\n", **env):
        command = [sys.executable, "-P", Path(__file__).with_name("scripted.py"), "serve"]
        started = subprocess.run(
            [*command, "--detached"],
            env=sandbox.env | env,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            timeout=PATIENCE,
        )
        assert started.stderr == report

    return start


@pytest.fixture
def daemon(sandbox):
    """The daemon's process id at the time of the call, or None."""
    return lambda: election.holder(str(sandbox.postil_home))
