"""The URIs of documents. They use only characters that no editor re-encodes."""

import re
from pathlib import Path
from urllib.parse import unquote

from attrs import frozen
from pygls.uris import to_fs_path

SCHEME = "postil"

_OURS = re.compile(
    rf"{SCHEME}://(?P<host>[a-z0-9]+)/(?P<id>[^/]+)/(?:turn-(?P<turn>\d{{1,9}})\.diff|[^/]+\.md)"
)


@frozen
class Address:
    """A session's document or, with `turn`, that turn's diff."""

    session: str
    turn: int | None = None


def _escape(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", lambda m: "".join(f"~{b:02X}" for b in m[0].encode()), text)


def of(address: Address) -> str:
    host, _, session_id = address.session.partition(":")
    # Editors show the last segment as the title.
    short = _escape(session_id.removeprefix("session-")[:8])
    name = f"{host}-{short}.md" if address.turn is None else f"turn-{address.turn}.diff"
    return f"{SCHEME}://{host}/{_escape(session_id)}/{name}"


def parse(uri: str) -> Address | None:
    match = _OURS.fullmatch(unquote(uri))
    if match is None:
        return None
    session_id = unquote(match["id"].replace("~", "%"))
    return Address(f"{match['host']}:{session_id}", int(match["turn"]) if match["turn"] else None)


def path(uri: str) -> Path | None:
    local = to_fs_path(uri) if uri.startswith("file:///") else None
    return Path(local) if local and "\0" not in local else None
