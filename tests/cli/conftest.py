import pytest

from tests.cli.shell import Shell
from tests.harness.dsh_logs import SyntheticLog

REPLY = "Use a **bounded queue**.\n\nIf it fails, retry once, then retry twice."


@pytest.fixture
def postil(sandbox):
    return Shell(sandbox)


@pytest.fixture
def log(sandbox):
    """A closed DSH session with one turn."""
    log = SyntheticLog(sandbox, "uploads")
    log.turn("What now?", REPLY)
    return log
