"""What really crossed the wire in one test, so that a claim to cover something can be checked."""

import attrs
import pytest

from tests.daemon.client import RawClient


def covers(*names):
    """Methods, error codes and reasons. The test fails unless each of them crosses the wire."""
    return pytest.mark.covers(*names)


class Traffic:
    """`seen` has each notification, each request that got a result, and each code and reason."""

    def __init__(self):
        self.seen = set()
        self._requests = {}

    def record(self, connection, message):
        method, key = message.get("method"), (connection, message.get("id"))
        if error := message.get("error"):
            self.seen |= {error["code"], (error.get("data") or {}).get("reason")}
        elif method and message.get("id") is not None:
            self._requests[key] = method
        else:
            self.seen.add(method or self._requests.get(key))

    def tap(self, client):
        def tapped(forward):
            def both(message):
                members = {name: getattr(message, name, None) for name in ("method", "id", "error")}
                members["error"] = members["error"] and attrs.asdict(members["error"])
                self.record(client, members)
                return forward(message)

            return both

        protocol = client.protocol
        protocol._send_data = tapped(protocol._send_data)
        protocol.handle_message = tapped(protocol.handle_message)
        return client


class TappedRawClient(RawClient):
    def __init__(self, traffic, command, sandbox):
        super().__init__(command, sandbox.env, sandbox.home)
        self._traffic = traffic

    def response(self):
        response = super().response()
        self._traffic.record(self, response)
        return response
