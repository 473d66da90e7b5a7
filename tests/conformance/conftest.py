import pytest

from tests.conformance.stage import Stage


@pytest.fixture
def stage(sandbox, connect):
    return Stage(sandbox, connect)
