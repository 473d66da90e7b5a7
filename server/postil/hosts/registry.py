"""The hosts that ship with Postil."""

from pathlib import Path

from postil.hosts.claude.host import ClaudeHost
from postil.hosts.codex.host import CodexHost
from postil.hosts.dsh.host import DshHost
from postil.hosts.manual.host import ManualHost
from postil.hosts.port import Host


def builtin_hosts(home: Path) -> list[Host]:
    return [host(home / host.name) for host in (DshHost, CodexHost, ClaudeHost, ManualHost)]
