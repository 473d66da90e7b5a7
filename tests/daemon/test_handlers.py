"""What the transport promises to handlers, shown with the application in scripted.py."""

import pytest

from postil import log
from postil.rpc.connection import MAX_PENDING_REQUESTS
from tests.daemon.client import frame, message
from tests.harness.waiting import until


@pytest.fixture
def client(scripted, serve):
    scripted()
    return serve().initialize()


def test_handlers_run_in_order_unless_one_really_waits(client):
    said = [message("record", {"text": str(n), "count": 5 - n}) for n in range(5)]
    said.insert(2, message("wait", id="slow"))
    client.write(b"".join(map(frame, [*said, message("events", id="last")])))
    assert client.response()["result"] == ["0", "1", "waiting", "2", "3", "4"]


async def test_a_handler_finishes_whatever_its_client_does(client, serve):
    other = serve().initialize()
    client.notify("$/cancelRequest", {"id": client.send("wait")})
    client.result("shutdown")
    client.close()
    assert other.result("events") == ["waiting"]
    other.result("release")
    await until(lambda: other.result("events") == ["waiting", "finished", "disconnected"])


def test_a_client_that_has_said_all_still_gets_its_answers(client, serve):
    client.send("wait")
    client.process.stdin.close()
    serve().initialize().result("release")
    assert client.response()["result"] == "finished"
    assert client.status() == 0


def test_unanswered_requests_are_bounded(client):
    for _ in range(MAX_PENDING_REQUESTS):
        client.send("wait")
    assert client.error("wait")["data"] == {"reason": "LIMIT"}


def test_errors_have_their_codes(client):
    assert client.error("fail", {"text": "refusal"}) == {
        "code": -32803,
        "message": "Say which.",
        "data": {"reason": "AMBIGUOUS", "occurrences": [1, 2]},
    }
    assert client.error("fail", {"text": "grouped"})["data"] == {"reason": "EMPTY"}
    assert client.error("fail", {"text": "params"}) == {"code": -32602, "message": "No such range."}
    assert client.error("fail", {"text": "modified"})["code"] == -32801
    assert client.error("fail", {"text": "unwritable"})["code"] == -32603
    assert client.shown() == []
    client.notify("failQuietly", {"text": "refusal"})
    client.result("events")
    assert client.shown() == ["Say which."]


def test_a_crash_shows_no_traceback_and_logs_no_note(client, sandbox):
    error = client.error("fail", {"text": "my private note"})
    assert error["code"] == -32603
    assert "private" not in str(error)
    assert ".py" not in str(error)
    client.error("fail", {"text": ["my private note"]})
    client.result("log", {"text": "my private note", "count": 1})
    written = (sandbox.postil_home / "daemon.log").read_text()
    assert all(words in written for words in ("RuntimeError", "KeyError", "scripted.py", "asyncio"))
    assert "private note" not in written


def test_the_log_is_bounded(client, sandbox):
    client.result("log", {"count": 2000})
    sizes = [path.stat().st_size for path in sandbox.postil_home.glob("daemon.log*")]
    assert len(sizes) == 2
    assert max(sizes) <= log.MAX_FILE_BYTES


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ({"result": {"title": "Yes"}}, "Yes"),
        ({"result": {"title": 1}}, "gone"),
        ({"error": {"code": -32601, "message": "What?"}}, "gone"),
    ],
)
def test_a_handler_can_ask_its_client(client, answer, outcome):
    client.send("ask")
    question = client.read()
    assert question["params"] == {"type": 3, "message": "Allow?", "actions": [{"title": "Yes"}]}
    client.write(frame({"jsonrpc": "2.0", "id": question["id"], **answer}))
    assert client.response()["result"] == outcome


async def test_a_question_ends_when_the_client_leaves(client, serve):
    client.send("ask")
    client.read()
    client.close()
    other = serve().initialize()
    await until(lambda: other.result("events") == ["gone", "disconnected"])


def test_a_question_that_is_no_longer_needed_is_cancelled(client):
    assert client.result("ask", {"text": "impatiently"}) == "cancelled"
    question, cancel = client.unasked
    assert cancel == message("$/cancelRequest", {"id": question["id"]})


def test_a_slow_reader_gets_everything_in_order(client):
    client.result("flood", {"count": 20})
    assert [each["params"]["number"] for each in client.unasked] == list(range(20))


async def test_a_client_that_stops_reading_is_dropped_and_others_go_on(client, serve):
    other = serve().initialize()
    client.send("flood", {"count": 50})
    await until(lambda: other.result("events") == ["disconnected"])
    client.process.stdout.read()
    assert client.status() == 1
