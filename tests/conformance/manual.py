"""What protocol.md lists."""

import re

from tests.harness.programs import ROOT

TEXT = (ROOT / "protocol.md").read_text(encoding="utf-8")
METHODS = set(re.findall(r"^### (postil/\w+)$", TEXT, re.M))
NOTIFICATIONS = {"postil/type", "postil/statusChanged", "postil/sessionsChanged"}
STANDARD = set(re.findall(r"`((?:window|workspace|textDocument|\$)/[\w/]+)`", TEXT))
CODES = set(re.findall(r"^\| (-32\d{3}) \|", TEXT, re.M))
REASONS = set(re.findall(r"^\| `([A-Z_]+)` \|", TEXT, re.M))
EXAMPLES = [
    line
    for block in re.findall(r"^```example\n(.*?)^```", TEXT, re.M | re.S)
    for line in block.splitlines()
]
