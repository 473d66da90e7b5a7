"""The Host port: all that the daemon may ask of an agent.

A host raises `Refusal` for anything that a user can act on, including an agent that hangs or goes
away: no call waits for ever. It never writes the agent's transcript and never starts a second
writer of an open session. It takes the environment that it is given, never the daemon's own.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from anyio.abc import TaskGroup
from attrs import frozen

from postil.core.batch import AttachmentIdentity, Batch
from postil.core.diffs import TurnDiff
from postil.core.presence import Activity, Presence
from postil.core.presence import Removal as Removal
from postil.core.refusal import Reason, Refusal
from postil.core.transcript import Transcript
from postil.hosts.follower import Follower, Progress

Environment = Mapping[str, str]


@frozen
class SessionInfo:
    id: str
    title: str
    cwd: str
    updated_at: int
    # Opaque. With it the host can open the session again without any client's environment.
    location: str
    activity: Activity = "closed"
    subagent: bool = False
    archived: bool = False


@frozen
class Requester:
    """The client on whose behalf the host acts."""

    env: Environment
    # The user agreed that Postil may start the agent for a closed session.
    start_agent: bool = False


@frozen
class Approval:
    """An agent that Postil started asks to use a tool."""

    tool: str
    detail: str


@frozen
class Surroundings:
    """What the daemon lends to an open session."""

    # Background work goes here; it is cancelled after `aclose`.
    tasks: TaskGroup
    # Call whenever `refresh` might say something new. It is cheap, and bursts are merged.
    changed: Callable[[], None]
    # Asks the user. No answer is False.
    approve: Callable[[Approval], Awaitable[bool]]
    # A file of this session's own for derived data. It may vanish at any time.
    cache: Path


@frozen
class Upload:
    name: str
    data: bytes


@frozen
class Delivery:
    batch: Batch
    # What the model must get. It carries the submission id; see `core.prompt`.
    text: str
    # The bytes behind `batch.attachments`, in order.
    uploads: tuple[Upload, ...] = ()


@frozen
class Rewrite:
    """Take a turn and all later ones out of the model's context, and ask `text` instead."""

    operation_id: str
    # The first prompt of that turn.
    prompt_id: str
    # The newest message that the plan was made for; if more has been said since, `STALE`.
    last_id: str
    text: str
    # The new prompt is this batch, with all the guarantees of `deliver`.
    delivery: Delivery | None = None
    # The new prompt repeats this batch, which was delivered before. It is no second delivery.
    repeats: str | None = None


class PartialRewrite(Refusal):
    """The context was changed, but the rest could not be done."""


@frozen
class Finding:
    """One line of `postil doctor` or `postil setup`."""

    level: Literal["ok", "info", "problem"]
    message: str
    fix: str | None = None


class HostSession(ABC):
    """One session of one agent. Apart from `refresh` and `stop`, calls come one at a time."""

    follower: Follower[Any]

    @property
    def transcript(self) -> Transcript:
        return self.follower.transcript

    @abstractmethod
    async def refresh(self, progress: Progress | None = None) -> Presence:
        """Bring `transcript` up to date and say how things stand.

        Look at queue and process first and at the transcript last, so that a batch in motion is
        never reported `lost`. A transcript that cannot be read at all is `UNREADABLE`.
        """

    @abstractmethod
    async def watch(self) -> None:
        """Call `changed` as things happen, until cancelled. While nothing happens, do nothing.

        Call it once as soon as the watch is in place, to cover the time before.
        """

    @abstractmethod
    async def deliver(self, delivery: Delivery, requester: Requester) -> None:
        """Admit the batch, unless the queue, a claim or the transcript already has it.

        Returning means accepted, not sent. From then on `refresh` no longer reports that an
        earlier attempt was `lost`. A batch that is parked in the queue is set going again.
        """

    @abstractmethod
    async def withdraw(self, submission_id: str, requester: Requester) -> Removal:
        """Take a batch out of the queue. After `removed` or `absent` it never arrives."""

    async def can_repeat(self, submission_id: str, requester: Requester) -> bool:
        """Whether `deliver` is sure to make no second copy of an attempt that left no trace."""
        return True

    async def rewrite(self, rewrite: Rewrite, requester: Requester) -> None:
        """Return once the old turns are out and the new prompt is in the transcript.

        The new prompt is never asked with the old turns in context. Repeating an `operation_id`
        changes nothing. Any refusal but `PartialRewrite` means that the context is as it was.
        """
        raise _unavailable("answer again")

    async def edit_reply(
        self, operation_id: str, reply_id: str, text: str, requester: Requester
    ) -> None:
        """Replace one reply in the context, with the same guarantees as `rewrite`."""
        raise _unavailable("edit a reply")

    async def stop(self) -> None:
        """Stop the running turn, keep the queue, and return when the agent is idle."""
        raise _unavailable("be stopped from outside")

    async def run_command(self, line: str, requester: Requester) -> str:
        """Run a slash command and return what it says."""
        raise _unavailable("run commands")

    async def attach(
        self, uploads: Sequence[Upload], requester: Requester
    ) -> tuple[AttachmentIdentity, ...]:
        """Pass files through the agent's attachment service. Nothing reaches the model."""
        raise _unavailable("take attachments")

    async def turn_diff(self, turn: int) -> TurnDiff:
        raise _unavailable("show turn diffs")

    async def handed_off(self, delivery: Delivery) -> None:  # noqa: B027
        """The user took the batch to deliver by hand. Repeatable."""

    async def pasted(self, text: str) -> bool:
        """The user pasted an answer. Say whether it became a reply in `transcript`."""
        return False

    @abstractmethod
    async def aclose(self) -> None:
        """Release any agent that Postil started."""


class Host(ABC):
    """One kind of agent. `home` is a private folder, under POSTIL_HOME, that it may create."""

    # The first part of a session key.
    name: str
    # What people call the agent.
    title: str
    # No agent is in reach, so every batch is handed off.
    by_hand = False

    def __init__(self, home: Path) -> None:
        self.home = home

    @abstractmethod
    def sessions(
        self, env: Environment, wanted: Callable[[SessionInfo], bool], limit: int
    ) -> list[SessionInfo]:
        """The newest `limit` sessions that are `wanted`, newest first. Blocks.

        `wanted` looks only at `cwd` and `subagent`. Warm, this costs one `stat` per session.
        """

    @abstractmethod
    def find(self, env: Environment, session_id: str) -> SessionInfo | None:
        """Blocks. The id is whatever a client sent; it must not be able to name a path."""

    @abstractmethod
    def folders(self, env: Environment) -> list[Path]:
        """Where sessions appear and change. They need not exist yet."""

    @abstractmethod
    def open(self, info: SessionInfo, surroundings: Surroundings) -> HostSession:
        """Does no I/O; `refresh` comes next."""

    async def setup(self, env: Environment, *, undo: bool) -> list[Finding]:
        """Install what delivery needs into the agent, or remove it. Repeatable."""
        return [Finding("ok", f"{self.title} needs no set-up.")]

    @abstractmethod
    async def doctor(self, env: Environment) -> list[Finding]:
        """What was found, and what to do about the rest. Changes nothing."""


def _unavailable(what: str) -> Refusal:
    return Refusal(Reason.UNAVAILABLE, f"This agent cannot {what}.")
