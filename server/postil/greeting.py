"""What a relay and a daemon say to each other around the client's own bytes.

After an upgrade the two are of different releases, so fields may be added and nothing may change.

1. Over TCP only: the relay sends the first secret of the port file and the daemon the second.
   Neither tells a stranger anything, whoever has taken over the port.
2. The relay sends one LSP frame of NUL-separated `name=value` fields. Unknown names are ignored.
3. The daemon sends WELCOME, or hangs up if it is leaving.
4. LSP frames pass both ways. They never hold a byte below 2, so the daemon's last byte can be the
   status, 0 or 1, with which the relay is to exit. Without it the daemon has gone.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

SECRET_BYTES = 32
WELCOME = b"\x06"

# Ends a new daemon's standard error unless it failed, in which case the last line there says why.
NO_FAILURE = b"\0"


def encode(version: str, env: Mapping[str, str]) -> bytes:
    fields = [f"version={version}", *(f"env={name}={value}" for name, value in env.items())]
    body = os.fsencode("\0".join(fields))
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def decode(body: bytes) -> tuple[str, dict[str, str]]:
    """The relay's version and environment."""
    version, env = "", {}
    for field in os.fsdecode(body).split("\0"):
        kind, _, content = field.partition("=")
        if kind == "version":
            version = content
        elif kind == "env":
            name, _, value = content.partition("=")
            if name:
                env[name] = value
    return version, env
