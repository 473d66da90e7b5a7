"""From what the user named, or left unsaid, to one session, note, batch or message."""

import os
from collections.abc import Callable, Collection, Mapping

from postil.cli import display, terminal
from postil.cli.failures import Failure, Json
from postil.cli.invocation import Invocation
from postil.cli.session import Session

EVERY = 1_000_000
_MOST_OFFERED = 15

# Picks out, from a directory's sessions, those where a command has something to do.
Preference = Callable[[Invocation, list[Json]], list[Json]]


def session(run: Invocation, *preferences: Preference) -> Session:
    """The named session, else this directory's, narrowed by the first preference that finds any."""
    if run.named_session:
        found = _named(run, run.named_session)
    else:
        found = Session(run.client, _unnamed(run, preferences)["session"])
        title = terminal.one_line(found.state["title"] or "", 50)
        terminal.hint(f"Session {found.key}  {title}".rstrip())
    for warning in found.state.get("warnings", ()):
        terminal.warn(warning)
    return found


def having(count: str) -> Preference:
    """The sessions that the list shows to have `drafts`, `notes` or an `outbox`."""
    return lambda _, sessions: [each for each in sessions if each[count]]


def holding(fits: Callable[[Session], object], count: str = "notes") -> Preference:
    """Those that `having` finds and for which, once they are opened, `fits` is true."""

    def preference(run: Invocation, sessions: list[Json]) -> list[Json]:
        def looks_right(entry: Json) -> bool:
            try:
                candidate = Session(run.client, entry["session"])
            except Failure as failure:
                if failure.reason in ("UNREADABLE", "UNKNOWN_SESSION"):
                    return False
                raise
            candidate.close()
            return bool(fits(candidate))

        return [each for each in sessions if each[count] and looks_right(each)]

    return preference


def session_of_notes(run: Invocation, *names: str) -> Session:
    return session(run, *for_notes(*names))


def for_notes(*names: str) -> list[Preference]:
    """Numbers mean the session that `postil notes` shows; an id means wherever that note is."""
    ids = [name for name in names if not _is_number(name)]
    has_them = holding(lambda at: all(matches(i, [*at.numbered(), *at.unfinished]) for i in ids))
    return [*([has_them] if ids else []), having("drafts"), having("notes")]


def note(name: str, notes: Mapping[str, Json]) -> Json:
    """One of `Session.numbered`, by number or id. Buffers may be among them."""
    if _is_number(name):
        for each in notes.values():
            if each.get("number") == int(name):
                return each
    # An id's random part may begin with digits, but a number never stands for one.
    return notes[one("note", name, () if _is_number(name) else notes, "postil notes --all")]


def one(kind: str, name: str, ids: Collection[str], listed_by: str) -> str:
    fitting = matches(name, ids)
    if not fitting:
        raise Failure("NOT_FOUND", f"There is no {kind} {name}.", hint=f"See `{listed_by}`.")
    if len(fitting) > 1:
        shown = ", ".join(fitting[:_MOST_OFFERED])
        raise Failure("AMBIGUOUS", f"More than one {kind} fits {name}: {shown}.", {"ids": fitting})
    return fitting[0]


def message(found: Session, name: str) -> str:
    ids = [each["messageId"] for each in found.request("targets")["targets"]]
    return one("message", name, ids, "postil show --last 20")


def turn_diff(found: Session, turn: int | None) -> Json:
    """That turn's diff, or the latest."""
    if turn is None:
        diffs = found.request("diffs")["diffs"]
        ability = found.state["capabilities"]["turnDiffs"]
        if not diffs:
            why = ability.get("message") or "No turn of this session has changed a file."
            raise Failure(ability.get("reason") or "NOT_FOUND", why)
        turn = diffs[-1]["turn"]
    return {"turn": turn, **found.request("diff", turn=turn)}


def pick(run: Invocation, question: str, lines: list[str], failure: Failure) -> int:
    """Ask which of several is meant. Where nobody can answer, fail with the list."""
    offered = lines[:_MOST_OFFERED]
    rest = [f"and {len(lines) - len(offered)} more"] if lines != offered else []
    if run.interactive:
        if rest:
            terminal.hint(f"These are {len(offered)} of {len(lines)}. {failure.hint}")
        return terminal.choose(question, offered)
    if not run.json:
        failure.message += "".join(f"\n  {line}" for line in offered + rest)
    raise failure


def _is_number(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) < 10


def matches(name: str, ids: Collection[str]) -> list[str]:
    """A name is an id or its start, with or without the kind in front: `ann-`, `dsh:`."""
    if name in ids:
        return [name]
    return [
        each
        for each in ids
        if name and any(each.split(mark, 1)[-1].startswith(name) for mark in ("\0", ":", "-"))
    ]


def _here(run: Invocation, *, subagents: bool = False) -> list[Json]:
    listed = run.client.request("sessions", cwd=os.getcwd(), limit=EVERY, subagents=subagents)
    return list(listed["sessions"])


def _named(run: Invocation, name: str) -> Session:
    sessions = {each["session"]: each for each in _here(run, subagents=True)}
    if name not in sessions:
        everywhere = run.client.request("sessions", limit=EVERY, subagents=True)["sessions"]
        sessions = {each["session"]: each for each in everywhere}
    fitting = [sessions[key] for key in matches(name, sessions)]
    try:
        # A session whose transcript is gone is not listed, but its notes can still be read.
        return Session(run.client, _among(run, fitting)["session"] if fitting else name)
    except Failure as failure:
        if failure.reason == "UNKNOWN_SESSION":
            failure.hint = "See `postil sessions --all`."
        raise


def _unnamed(run: Invocation, preferences: tuple[Preference, ...]) -> Json:
    sessions = _here(run)
    if not sessions:
        raise Failure(
            "UNKNOWN_SESSION",
            f"No agent has a session in {os.getcwd()}.",
            hint="See `postil sessions --all` and `postil doctor`, or try `postil open FILE`.",
        )
    newest = sessions[0]
    if len(sessions) > 1:
        sessions = next(filter(None, (prefer(run, sessions) for prefer in preferences)), sessions)
    current = [each for each in sessions if not each["archived"]] or sessions
    return _among(run, [each for each in current if _is_open(each, newest)] or current)


def _is_open(entry: Json, newest: Json) -> bool:
    """A text never closes, so it counts as open only until something newer happens."""
    return bool(entry is newest if entry["byHand"] else entry["activity"] != "closed")


def _among(run: Invocation, sessions: list[Json]) -> Json:
    if len(sessions) == 1:
        return sessions[0]
    failure = Failure(
        "AMBIGUOUS",
        "Several sessions fit.",
        {"sessions": sessions},
        "Name one with --session, or set POSTIL_SESSION.",
    )
    return sessions[pick(run, "Which session?", list(map(display.session, sessions)), failure)]
