import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import psutil
import pytest

from postil.demo.sandbox import Sandbox
from tests.harness import isolation
from tests.harness.processes import processes_in


def pytest_configure(config):
    home = tempfile.mkdtemp(prefix="postil-tests-")
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    isolation.clear_environment(home)
    isolation.leave_network()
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
    yield box
    started = processes_in(box)
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(box.root, ignore_errors=True)
