"""protocol.md, the schema, the server and this suite name the same things."""

import re
from pathlib import Path

import pytest

from tests.conformance import manual
from tests.harness.client import SCHEMA, refused

SOURCE = "\n".join(
    path.read_text(encoding="utf-8")
    for path in Path(__file__).parent.glob("test_*.py")
    if path.name != Path(__file__).name
)
# How the test client shows what the server sends.
RECEIVED_AS = {
    "postil/statusChanged": ".notifications",
    "postil/sessionsChanged": ".sessions_changed",
    "window/showMessage": ".told(",
    "window/showMessageRequest": ".asked",
    "workspace/textDocumentContent/refresh": ".refreshes",
    "textDocument/publishDiagnostics": ".diagnostics",
    "$/progress": ".progress_reports",
}


def is_used(method):
    if method in RECEIVED_AS:
        return RECEIVED_AS[method] in SOURCE
    return f'"{method}"' in SOURCE or any(x.startswith(f"--> {method} ") for x in manual.EXAMPLES)


def test_the_manual_and_the_schema_have_the_same_methods():
    assert set(SCHEMA["properties"]) == manual.METHODS


async def test_the_server_has_the_manuals_methods_and_no_other_command(connect):
    client = await connect()
    commands = client.server.capabilities.execute_command_provider.commands
    assert {name.replace(".", "/") for name in commands} - manual.METHODS == {"postil/note"}
    for method in sorted(manual.METHODS - manual.NOTIFICATIONS - {"postil/doctor"}):
        with refused(code=-32602):
            await client.protocol.send_request_async(
                method, {"session": [], "cwd": [], "force": []}
            )


@pytest.mark.parametrize(
    ("listed", "covered"),
    [
        pytest.param(manual.METHODS | manual.STANDARD, is_used, id="method"),
        pytest.param(manual.REASONS, lambda name: f'refused("{name}"' in SOURCE, id="reason"),
        # No request makes a sound server fail, and `refused` checks the code of every refusal.
        pytest.param(
            manual.CODES - {"-32603", "-32803"},
            lambda code: re.search(rf"(code=|== ){code}\b", SOURCE),
            id="code",
        ),
    ],
)
def test_the_suite_covers_every(listed, covered):
    assert listed
    assert sorted(name for name in listed if not covered(name)) == []
