import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from postil.rpc import framing
from postil.rpc.framing import BadFrame, BadMessage, Frames

untimed = settings(deadline=None)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
pieces = st.sampled_from(
    [
        b"Content-Length:",
        b"content-length: 2",
        b"\r\n",
        b"\n",
        b" ",
        b"0",
        b"9" * 30,
        b"{}",
        b"\xff",
    ]
)


def split(data, size):
    frames, bodies = Frames(), []
    for start in range(0, len(data), size):
        frames.feed(data[start : start + size])
        while (body := frames.pop()) is not None:
            bodies.append(body)
    frames.finish()
    return bodies


@untimed
@given(st.lists(json_values, max_size=4), st.integers(1, 60))
def test_messages_survive_any_chunking(values, size):
    sent = [{"jsonrpc": "2.0", "method": "m", "params": value} for value in values]
    data = b"".join(map(framing.encode, sent))
    assert [framing.parse(body) for body in split(data, size)] == sent
    assert min(data, default=2) >= 2, "lower bytes carry the relay's exit status"


@untimed
@given(st.lists(pieces | st.binary(max_size=4), max_size=12).map(b"".join), st.integers(1, 9))
def test_any_bytes_give_frames_or_a_reason_however_they_arrive(data, size):
    def outcome(size):
        try:
            return split(data, size)
        except BadFrame as bad:
            return bad.message

    assert outcome(size) == outcome(len(data) + 1)


@untimed
@given(
    st.fixed_dictionaries(
        {"jsonrpc": st.just("2.0") | json_values},
        optional=dict.fromkeys(["id", "method", "params", "result", "error"], json_values),
    )
)
def test_what_parses_has_a_sound_envelope(members):
    with contextlib.suppress(BadMessage):
        message = framing.parse(json.dumps(members).encode())
        assert message["jsonrpc"] == "2.0"
        if "method" in message:
            assert type(message["method"]) is str
            assert type(message.get("id", 0)) in (int, str)
        else:
            assert "result" in message or "error" in message


def test_the_size_limit_is_exact_and_needs_no_body():
    limit = framing.MAX_FRAME_BYTES
    assert split(b"Content-Length: %d\r\n\r\n" % limit + bytes(limit), 1 << 16) == [bytes(limit)]
    with pytest.raises(BadFrame, match="16 MiB"):
        split(b"Content-Length: %d\r\n" % (limit + 1), 99)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"A: b\r\n" * 2000, "8 KiB"),
        (b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n", "two different"),
        (b"Content-Length: 1_0\r\n\r\n", "whole number"),
        (b"Content-Length: " + b"9" * 5000 + b"\r\n\r\n", "16 MiB"),
    ],
    ids=range(4),
)
def test_odd_headers_are_named(data, words):
    with pytest.raises(BadFrame, match=words):
        split(data, 1000)


def test_brackets_in_a_string_are_not_nesting():
    sent = {"jsonrpc": "2.0", "method": "m", "params": {"text": "[{" * 5000}}
    assert framing.parse(json.dumps(sent).encode()) == sent


def test_a_lone_surrogate_is_never_sent():
    assert framing.encode({"result": "😀\udcb2"}).endswith('"😀\ufffd"}'.encode())
