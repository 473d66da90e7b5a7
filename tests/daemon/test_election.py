import os
import shutil
import subprocess

import psutil
import pytest

import postil
from postil import election
from tests.harness.processes import processes_in
from tests.harness.waiting import PATIENCE, until


@pytest.mark.parametrize("transport", ["unix", "tcp"])
async def test_ten_relays_at_once_yield_one_daemon(serve, daemon, sandbox, transport):
    clients = [serve(POSTIL_TRANSPORT=transport) for _ in range(10)]
    for client in clients:
        assert client.initialize().is_served()
    expected = {daemon(), *(client.process.pid for client in clients)}
    await until(lambda: {each.pid for each in processes_in(sandbox)} == expected, "losers to go")
    assert (sandbox.postil_home / "daemon.log").read_text().count(" started") == 1


def test_a_loser_imports_no_server_and_leaves_the_socket_alone(serve, sandbox):
    serve().initialize()
    loser = subprocess.run(
        [sandbox.postil, "serve", "--standalone"],
        input=b"",
        env=sandbox.env | {"PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        timeout=PATIENCE,
    )
    assert loser.returncode == 1
    assert b"already running" in loser.stderr
    assert b"postil.election" in loser.stderr
    assert b"lsprotocol" not in loser.stderr
    assert serve().initialize().is_served()


@pytest.mark.parametrize(("before", "after"), [("unix", "unix"), ("unix", "tcp"), ("tcp", "unix")])
async def test_a_stale_address_is_replaced(serve, daemon, before, after):
    serve(POSTIL_TRANSPORT=before).initialize()
    psutil.Process(daemon()).kill()
    await until(lambda: daemon() is None, "the daemon to die")
    assert serve(POSTIL_TRANSPORT=after).initialize().is_served()


async def test_a_child_that_outlives_the_daemon_does_not_hold_its_lock(scripted, serve, daemon):
    scripted()
    child = psutil.Process(serve().initialize().result("spawn"))
    psutil.Process(daemon()).kill()
    assert serve().initialize().is_served()
    assert child.is_running()


def test_a_relay_waits_for_a_holder_that_is_not_listening_yet(serve, sandbox):
    sandbox.postil_home.mkdir()
    lock = election.stand(str(sandbox.postil_home))
    client = serve(PYTHONPROFILEIMPORTTIME="1")
    assert any(line.endswith(b"postil.election\n") for line in client.process.stderr)
    os.close(lock)
    assert client.initialize().is_served()


async def test_a_daemon_whose_home_was_deleted_spares_its_successors_socket(
    scripted, serve, daemon, sandbox
):
    scripted()
    old = psutil.Process(daemon())
    shutil.rmtree(sandbox.postil_home)
    serve().initialize()
    old.terminate()
    await until(lambda: old not in processes_in(sandbox), "the old daemon to go")
    assert (sandbox.postil_home / "daemon.sock").is_socket()


def test_an_unused_older_daemon_makes_way(scripted, serve):
    scripted(SCRIPTED_VERSION="0.0.9")
    client = serve().initialize()
    assert client.server["serverInfo"]["version"] == postil.__version__
    assert client.is_served()
    assert client.shown() == []


@pytest.mark.parametrize("use", ["client", "busy"])
def test_an_older_daemon_in_use_serves_on_and_says_what_to_do(scripted, serve, sandbox, use):
    scripted(SCRIPTED_VERSION="0.0.9", SCRIPTED_BUSY="1" if use == "busy" else "")
    if use == "client":
        older = "import postil; postil.__version__ = '0.0.9'; import postil.relay as r; r.main()"
        serve(program=older).initialize()
    client = serve().initialize()
    client.result("events")
    assert client.server["serverInfo"]["version"] == "0.0.9"
    [warning] = client.shown()
    assert "postil stop" in warning


def test_a_newer_daemon_serves_an_older_relay(scripted, serve):
    scripted(SCRIPTED_VERSION="10.0.0rc1")
    client = serve().initialize()
    client.result("events")
    assert client.server["serverInfo"]["version"] == "10.0.0rc1"
    assert client.shown() == []
