"""What cannot be done with a Claude Code session as things stand, and why."""

from collections.abc import Sequence

from attrs import frozen

from postil.core.presence import Capability, Obstacle
from postil.core.refusal import Reason
from postil.hosts.claude.holders import Holder


def _unavailable(message: str) -> Obstacle:
    return Obstacle(Reason.UNAVAILABLE, message)


NEVER: dict[Capability, Obstacle] = {
    "editReply": _unavailable("Claude Code has no way to edit a reply."),
    "attachments": _unavailable("Claude Code takes no attachments from Postil. Name the file."),
    "commands": _unavailable("Type slash commands in Claude Code itself."),
    "turnDiffs": _unavailable("Claude Code does not record a diff for each turn."),
}
CLOSED = Obstacle(
    Reason.NOT_LIVE, "This session is closed. Open it in Claude Code, or let Postil resume it."
)
ANSWERING = Obstacle(Reason.RUNNING, "Claude Code is answering. Wait for it, or stop it.")
_NO_MOD = _unavailable(
    "Postil cannot reach an open Claude Code yet. Run `postil setup claude`, "
    "then type /reload-plugins in Claude Code."
)
_OPEN = _unavailable(
    "Claude Code can be rewound from outside only while it is closed. Close it, or use /rewind."
)


@frozen
class Situation:
    # The processes that have the session open, apart from one that Postil started.
    holders: Sequence[Holder]
    mod_usable: bool
    # The session's directory, if it no longer exists.
    missing_cwd: str | None

    @property
    def terminal(self) -> Holder | None:
        """The terminal that a batch can go to."""
        return self.holders[0] if self.holders and self._unreachable() is None else None

    @property
    def waiting_for(self) -> str | None:
        if not self.holders:
            return None
        if unreachable := self._unreachable():
            return unreachable.message
        if self.holders[0].status == "waiting":
            return "Claude Code is waiting for you. Answer or close its dialog."
        return None

    def obstacles(self, answering: bool) -> dict[Capability, Obstacle]:
        """`answering`: an agent that Postil started is at work."""
        found: dict[Capability, Obstacle | None]
        if self.holders:
            stop = _unavailable("Press Esc in Claude Code to stop it.")
            found = {"send": self._unreachable(), "resend": _OPEN, "stop": stop}
        elif answering:
            found = {"resend": ANSWERING}
        else:
            gone = _unavailable(f"This session's directory is gone. Restore {self.missing_cwd}.")
            closed = gone if self.missing_cwd else CLOSED
            found = {"send": closed, "resend": closed, "stop": _unavailable("Nothing is running.")}
        found["regenerate"] = found["resend"]
        return NEVER | {name: obstacle for name, obstacle in found.items() if obstacle}

    def _unreachable(self) -> Obstacle | None:
        if len(self.holders) > 1:
            pids = ", ".join(str(holder.pid) for holder in self.holders)
            return _unavailable(
                f"This session is open more than once (processes {pids}). Close all but one."
            )
        if not self.holders[0].is_terminal:
            return _unavailable(
                f"This session is open in a program (process {self.holders[0].pid}) that Postil "
                "cannot reach. Close it there, or hand the notes over yourself."
            )
        return None if self.mod_usable else _NO_MOD
