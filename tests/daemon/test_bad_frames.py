import psutil
import pytest

from tests.daemon.client import frame, message

SESSIONS = b'{"jsonrpc":"2.0","id":7,"method":"postil/sessions","params":%b}'

# The body, then the id, code and some words of the answer.
BAD_MESSAGES = [
    (b'{"jsonrpc":"2.0","id":7,', None, -32700, "not valid JSON"),
    (b"", None, -32700, "not valid JSON"),
    (SESSIONS % b'{"cwd":"\xff"}', None, -32700, "UTF-8"),
    (SESSIONS % b'{"limit":NaN}', None, -32700, "number"),
    (SESSIONS % (b'{"limit":%b}' % (b"9" * 5000)), None, -32700, "number"),
    ([message("postil/sessions", id=7)], None, -32600, "Batches"),
    (b"7", None, -32600, "object"),
    ({"id": 7, "method": "postil/sessions"}, 7, -32600, "jsonrpc"),
    ({"jsonrpc": "2.0", "id": 7}, 7, -32600, "method"),
    (message(3, id=7), 7, -32600, "method"),
    *((message("postil/sessions", id=id), None, -32600, "id") for id in (None, 1.5, True, [], {})),
    (SESSIONS % (b"[" * 100 + b"]" * 100), 7, -32600, "nested"),
    (SESSIONS % (b"[" * 8_000_000), None, -32600, "nested"),
    (message("postil/nonesuch", id=7), 7, -32601, "postil/nonesuch"),
    (message("postil/type", id=7), 7, -32600, "notification"),
    (SESSIONS % b'{"limit":"7"}', 7, -32602, "params.limit must be an integer"),
    (SESSIONS % b"[1]", 7, -32602, "params must be an object"),
    (message("postil/open", id="x"), "x", -32602, "params.session is required"),
    (message("textDocument/hover", {"textDocument": 1}, id=7), 7, -32602, "params.textDocument"),
]

BAD_FRAMES = [
    (b"Content-Length: 100000000\r\n\r\n{}", "16 MiB"),
    (b"Content-Length: 1000000000000000\r\n\r\n", "16 MiB"),
    (b"Content-Length: -1\r\n\r\n", "whole number"),
    (b"Content-Type: text/plain\r\n\r\n{}", "no Content-Length"),
    (b'{"jsonrpc":"2.0","id":1,"method":"shutdown"}\n', "Expected a header"),
    (b"X-Padding: " + b"x" * 100_000, "8 KiB"),
]


def test_a_bad_message_is_answered_and_the_connection_goes_on(serve):
    client = serve().initialize()
    for body, id, code, words in BAD_MESSAGES:
        client.write(frame(body))
        response = client.response()
        assert (response["id"], response["error"]["code"]) == (id, code), words
        assert words in response["error"]["message"]
        assert client.is_served()
    assert client.shown() == []


def test_odd_but_clear_input_is_served(serve):
    client = serve().initialize()
    body = SESSIONS % b"{}"
    for data in (
        b"content-length:%d\n\n%b" % (len(body), body),
        b"Content-Type: application/vscode-jsonrpc; charset=utf8\r\n" + frame(body),
        frame(SESSIONS % b"null"),
        frame(SESSIONS % b"[]"),
        frame(SESSIONS % b'{"cwd":"/\\udcb2","limit":null}'),
        frame(SESSIONS % b'{"extra":{"jsonrpc":"2.0","id":1}}'),
        frame(SESSIONS % (b'{"extra":%b}' % (b"[" * 98 + b"]" * 98))),
        frame({"jsonrpc": "2.0", "id": "never asked", "result": 1}) + frame(body),
        frame({"jsonrpc": "2.0", "id": None, "error": 1}) + frame(body),
    ):
        client.write(data)
        assert client.response()["result"]["sessions"] == [], data


@pytest.mark.parametrize("transport", ["unix", "tcp"])
def test_a_bad_frame_is_explained_and_ends_only_that_connection(serve, transport):
    bystander = serve(POSTIL_TRANSPORT=transport).initialize()
    for data, words in BAD_FRAMES:
        client = serve().initialize()
        client.write(data)
        assert words in client.response()["error"]["message"]
        assert client.status() == 1
    assert bystander.is_served()


def test_input_that_ends_inside_a_frame_is_reported(serve):
    client = serve().initialize()
    client.write(b"Content-Length: 50\r\n\r\n{}")
    assert client.leave() == 1
    assert "ended inside a frame" in client.response()["error"]["message"]


def test_an_oversize_frame_is_not_held_in_memory(serve, daemon):
    client = serve().initialize()

    def peak_kib():
        with open(f"/proc/{daemon()}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))

    if not psutil.LINUX:
        pytest.skip("reads /proc")
    before = peak_kib()
    client.write(frame(b" " * (100 << 20)))
    assert "16 MiB" in client.response()["error"]["message"]
    assert peak_kib() - before < 10 << 10


def test_a_notification_that_cannot_be_carried_out_is_not_lost_in_silence(serve):
    client = serve().initialize()
    client.notify("postil/type", {"session": 1})
    client.notify("postil/sessions")
    assert client.is_served()
    wrong_type, no_id = client.shown()
    assert "params.session must be a string" in wrong_type
    assert "needs an id" in no_id
