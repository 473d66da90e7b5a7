"""Everything that a client can learn from a kept `POSTIL_HOME`, with its transcripts gone."""

import shutil
from pathlib import Path

FOLDER = Path(__file__).parent


async def read(release, sessions, sandbox, connect):
    shutil.copytree(release / "home", sandbox.postil_home)
    sandbox.postil_home.chmod(0o700)
    client = await connect()
    found = {}
    for key in sessions:
        session = await client.open(key)
        parts = ("annotations", "submissions", "buffers", "operations", "composer")
        diffs = {note["source"].get("turn") for note in session.annotations.values()} - {None}
        found[key] = {
            **{part: session.state[part] for part in parts},
            "trash": (await session.trash())["annotations"],
            "diffs": [(await session.diff(turn=turn))["text"] for turn in sorted(diffs)],
            "messages": (await session.messages())["messages"],
        }
        assert not [each for each in session.state["warnings"] if "stored record" in each]
    return found
