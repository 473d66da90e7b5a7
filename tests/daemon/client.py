"""A client that can say anything, well-formed or not. It shares no code with the server."""

import contextlib
import itertools
import json
import subprocess

from tests.harness.waiting import PATIENCE


def frame(body):
    if not isinstance(body, bytes):
        body = json.dumps(body).encode()
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def message(method, params=None, **members):
    if params is not None:
        members["params"] = params
    return {"jsonrpc": "2.0", "method": method, **members}


class RawClient:
    def __init__(self, command, env, cwd):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=cwd
        )
        self.unasked = []
        self._ids = itertools.count(1)

    def write(self, data):
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def read(self):
        """The next message, or None at the end of the output."""
        header = self.process.stdout.readline()
        if not header:
            return None
        assert header.startswith(b"Content-Length: ")
        assert self.process.stdout.readline() == b"\r\n"
        return json.loads(self.process.stdout.read(int(header.split()[1])))

    def notify(self, method, params=None):
        self.write(frame(message(method, params)))

    def send(self, method, params=None):
        id = next(self._ids)
        self.write(frame(message(method, params, id=id)))
        return id

    def response(self):
        """The next response. What the server said before it goes to `unasked`."""
        while (received := self.read()) and "method" in received:
            self.unasked.append(received)
        assert received, f"the server left: {self.process.stderr.read()}"
        return received

    def ask(self, method, params=None):
        id = self.send(method, params)
        response = self.response()
        assert response["id"] == id
        return response

    def result(self, method, params=None):
        response = self.ask(method, params)
        assert "error" not in response
        return response["result"]

    def error(self, method, params=None):
        return self.ask(method, params)["error"]

    def initialize(self, **params):
        self.server = self.result("initialize", {"capabilities": {}, **params})
        self.notify("initialized", {})
        return self

    def is_served(self):
        return self.result("postil/sessions")["sessions"] == []

    def shown(self):
        return [m["params"]["message"] for m in self.unasked if m["method"] == "window/showMessage"]

    def status(self):
        return self.process.wait(PATIENCE)

    def leave(self):
        self.process.stdin.close()
        return self.status()

    def close(self):
        self.process.kill()
        self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout, self.process.stderr):
            with contextlib.suppress(BrokenPipeError):
                pipe.close()
