import contextlib

import pytest

from tests.conformance.stage import Stage
from tests.conformance.traffic import TappedRawClient, Traffic


def pytest_configure(config):
    config.addinivalue_line("markers", "covers(*names): these cross the wire in this test")


@pytest.fixture(autouse=True)
def traffic():
    return Traffic()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    yield
    for mark in item.iter_markers("covers"):
        missed = set(mark.args) - item.funcargs["traffic"].seen
        assert not missed, "the test claims to cover what never crossed the wire"


@pytest.fixture
async def connect(connect, server_command, traffic):
    """A daemon in the foreground takes further clients by relay, and must outstay them."""
    relay = [word for word in server_command if word != "--standalone"]
    clients = []

    async def start(**options):
        joining = any(client._server.returncode is None for client in clients)
        clients.append(traffic.tap(await connect(relay if joining else server_command, **options)))
        return clients[-1]

    yield start
    for client in reversed(clients):
        await client.leave()


@pytest.fixture
def raw(traffic, server_command, sandbox):
    """A client that can break the rules. It has not sent `initialize`."""
    with contextlib.closing(TappedRawClient(traffic, server_command, sandbox)) as client:
        yield client


@pytest.fixture
def stage(sandbox, connect):
    return Stage(sandbox, connect)
