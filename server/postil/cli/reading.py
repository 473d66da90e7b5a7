"""The commands that only look: sessions, show, notes and locate."""

import os
import re
from pathlib import Path

import click

from postil.cli import display, inputs, naming, terminal, waiting
from postil.cli.failures import Exit, Failure, Json
from postil.cli.invocation import Invocation, at_most_one, command, flag
from postil.cli.session import Session

POSITIVE = click.IntRange(1, naming.EVERY)
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


@command("sessions", session=False)
@flag("-a", "--all", "everywhere", help="In every directory.")
@flag("--subagents", help="Include subagents.")
@click.option("-n", "--limit", type=POSITIVE, default=20, metavar="N", help="At most N (20).")
def sessions(run: Invocation, everywhere: bool, subagents: bool, limit: int) -> None:
    """List the sessions of this worktree, newest first."""
    cwd = None if everywhere else os.getcwd()
    found = run.client.request("sessions", cwd=cwd, limit=limit + 1, subagents=subagents)[
        "sessions"
    ]
    if run.json:
        return terminal.as_json({"sessions": found[:limit]})
    if not found:
        advice = "`postil doctor` says where Postil looked" if everywhere else "Try --all"
        return terminal.remark(f"No sessions{'' if everywhere else ' here'}. {advice}.")
    rows: list[list[terminal.Part]] = [
        [
            (each["session"], "bold"),
            display.status("archived" if each["archived"] else each["activity"]),
            display.age(each["updatedAt"]),
            str(each["drafts"] or ""),
            *([terminal.one_line(os.path.basename(each["cwd"] or ""), 24)] if everywhere else []),
            terminal.one_line(each["title"] or "", 200),
        ]
        for each in found[:limit]
    ]
    folder = ["FOLDER"] if everywhere else []
    terminal.table(["SESSION", "STATE", "UPDATED", "DRAFTS", *folder, "TITLE"], rows)
    if len(found) > limit:
        terminal.hint("There are older ones: raise --limit.")
    return None


@command("show")
@click.argument("message", required=False)
@click.option("-n", "--last", type=POSITIVE, metavar="N", help="The last N messages, with ids.")
@flag("-a", "--all", "whole", help="The whole conversation, with its tool calls.")
@flag("--diff", help="What the agent last changed in files.")
@click.option("--turn", type=POSITIVE, metavar="N", help="What it changed in turn N.")
def show(
    run: Invocation,
    message: str | None,
    last: int | None,
    whole: bool,
    diff: bool,
    turn: int | None,
) -> None:
    """Print the last reply, or the MESSAGE with that id."""
    at_most_one(last=last, all=whole, diff=diff or turn)
    if message and (last or whole or diff or turn):
        raise click.UsageError("Name a message, or give an option, but not both.")
    session = naming.session(run)
    if diff or turn:
        _show_diff(run, naming.turn_diff(session, turn))
    elif whole:
        document = session.request("document", older=naming.EVERY)
        run.result(document, document["text"].rstrip("\n"))
    elif last:
        _show_messages(run, session.request("messages", limit=last))
    else:
        found = _message(session, naming.message(session, message) if message else None)
        run.result({"session": session.key, "message": found}, found["text"].rstrip("\r\n"))


def _message(session: Session, message_id: str | None) -> Json:
    page = session.request("messages")
    wanted = message_id or page.get("lastReply")
    while wanted and (messages := page["messages"]):
        if found := [each for each in messages if each["messageId"] == wanted]:
            return dict(found[0])
        page = session.request("messages", limit=200, before=messages[0]["messageId"])
    problem = "That message has no text." if wanted else "The agent has not finished a reply yet."
    raise Failure("NOT_FOUND", problem, hint="See `postil show --all`.")


def _show_messages(run: Invocation, page: Json) -> None:
    if run.json:
        return terminal.as_json(page)
    for position, each in enumerate(page["messages"]):
        facts = [f"turn {each['turn']}", each["messageId"]]
        facts += ["edited"] * each["edited"] + ["out of context"] * (not each["inContext"])
        speaker = ("You", "bold cyan") if each["role"] == "user" else ("Agent", "bold green")
        terminal.say("\n" if position else "", speaker, ("  " + ", ".join(facts), "dim"))
        terminal.say(each["text"].rstrip("\r\n"))
    return None


def _show_diff(run: Invocation, diff: Json) -> None:
    if run.json:
        return terminal.as_json(diff)
    terminal.hint(f"Diff of turn {diff['turn']}")
    lines = re.split(r"(?<=\n)", diff["text"].removesuffix("\n"))
    return terminal.say(*((line, _DIFF_STYLES.get(line[:1], "")) for line in lines))


@command("notes")
@flag("-a", "--all", "everything", help="Include notes that earlier batches settled.")
@flag("--trash", help="List the deleted notes instead.")
@waiting.options("Wait for the last batch, and print its answers.")
def notes(
    run: Invocation, everything: bool, trash: bool, wait: bool, timeout: float | None
) -> Exit | None:
    """List the notes, with their status and answers."""
    at_most_one(all=everything, trash=trash, wait=wait or timeout)
    if wait or timeout:
        return waiting.for_last_batch(run, timeout)
    session = naming.session_of_notes(run)
    numbered = session.numbered()
    listed = [each for each in numbered.values() if bool(each.get("deletedAt")) == trash]
    if run.json:
        terminal.as_json(
            {
                "session": session.key,
                "annotations": listed,
                "submissions": list(session.batches.values()),
                "buffers": list(session.unfinished.values()),
                "composer": session.state["composer"],
            }
        )
        return None
    shown = [each for each in listed if everything or trash or not each["collapsed"]]
    for each in shown:
        display.note(each, numbered)
    if trash:
        terminal.hint("`postil delete --undo NOTE` restores one." if shown else "No deleted notes.")
        return None
    if not listed:
        terminal.hint('No notes yet. Write one: postil note "words of the reply" "your note"')
    _show_loose_ends(session, numbered)
    if hidden := len(listed) - len(shown):
        terminal.hint(f"--all adds {display.count(hidden, 'processed note')} of earlier batches.")
    return None


def _show_loose_ends(session: Session, numbered: dict[str, Json]) -> None:
    for buffer in session.unfinished.values():
        display.buffer(buffer, numbered)
    composer = session.state["composer"]
    if composer["overallRequirement"]:
        terminal.say(("Overall", "bold"))
        display.indented(composer["overallRequirement"])
    for attachment in composer["attachments"]:
        terminal.say(("Attached  ", "bold"), display.path(attachment))
    for batch in session.batches.values():
        if ways_on := display.ways_on(batch):
            terminal.say(("Batch ", "bold"), *display.batch(batch))
            terminal.hint(ways_on)
    if session.unfinished:
        terminal.hint("`postil edit ID` resumes an unfinished note; `postil delete ID` drops it.")


@command("locate")
@click.argument("name", metavar="NOTE")
@flag("--answer", help="Find the agent's answer to it instead.")
def locate(run: Invocation, name: str, answer: bool) -> None:
    """Show where a note's words are now."""
    session = naming.session_of_notes(run, name)
    note = naming.note(name, session.numbered())
    place = session.request("locate", annotationId=note["annotationId"], answer=answer)
    source = {"kind": "message"} if answer else note["source"]
    if run.json:
        terminal.as_json(place)
    elif place["match"] == "orphaned":
        lost = "it has no answer" if answer else f"{display.passage(note)} is no longer there"
        terminal.say(("orphaned", "yellow"), f": {lost}")
    elif not place.get("range"):
        terminal.say((place["match"], "green"), f": {display.passage(note)}")
    else:
        _show_place(place, *_text_at(session, source))


def _text_at(session: Session, source: Json) -> tuple[str, str]:
    """A name for what a note is in, and its text."""
    if source["kind"] == "file":
        path = str(Path(session.state["cwd"] or "", source["path"]))
        return display.path(path), inputs.read(path)
    if source["kind"] == "turnDiff":
        diff = session.request("diff", turn=source["turn"])
        return f"diff of turn {source['turn']}", diff["text"]
    return "conversation", session.request("document")["text"]


def _show_place(place: Json, name: str, text: str) -> None:
    start, end = place["range"]["start"], place["range"]["end"]
    where = f": {name}:{start['line'] + 1}:{start['character'] + 1}"
    terminal.say((place["match"], "green"), "" if name == "conversation" else where)
    lines = terminal.LINE_END.split(text)
    for number, line in enumerate(lines[start["line"] : end["line"] + 1], start["line"]):
        first = start["character"] if number == start["line"] else 0
        last = end["character"] if number == end["line"] else len(line)
        terminal.say(("│ ", "dim"), line[:first], (line[first:last], "reverse"), line[last:])
