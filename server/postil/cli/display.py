"""How sessions, notes and batches read."""

import os
import re
import time
from collections.abc import Mapping

from postil.cli.failures import Json
from postil.cli.terminal import LINE_END, Part, one_line, say

_STYLES = {
    "draft": "cyan",
    "sending": "blue",
    "queued": "blue",
    "sent": "magenta",
    "working": "magenta",
    "running": "magenta",
    "processed": "green",
    "exact": "green",
    "idle": "green",
    "skipped": "yellow",
    "waiting": "yellow",
    "handedOff": "yellow",
    "withdrawn": "yellow",
    "discarded": "yellow",
    "needsApproval": "yellow",
    "failed": "red",
    "closed": "dim",
}
_INDENT = "     "


def status(name: str) -> tuple[str, str]:
    return re.sub("[A-Z]", lambda capital: f" {capital[0].lower()}", name), _STYLES.get(name, "")


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("ch") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def age(milliseconds: int) -> str:
    minutes = int(time.time() - milliseconds / 1000) // 60
    for unit, length in (("d", 24 * 60), ("h", 60), ("min", 1)):
        if minutes >= length:
            return f"{minutes // length} {unit} ago"
    return "just now"


def path(absolute: str) -> str:
    return absolute.removeprefix(os.getcwd() + os.sep)


def session(entry: Json) -> str:
    drafts = [count(entry["drafts"], "draft")] if entry["drafts"] else []
    facts = ", ".join([status(entry["activity"])[0], age(entry["updatedAt"]), *drafts])
    return f"{entry['session']}  {one_line(entry['title'] or '', 40)} ({facts})"


def passage(holder: Json) -> str:
    """What a note or a buffer is on."""
    source = holder["source"]
    words = f"“{one_line((holder.get('span') or holder['quote'])['exact'], 60)}”"
    if source["kind"] == "message":
        return f"the whole reply {words}" if source["whole"] else words
    place = one_line(path(source["path"]), 200)
    if line := source.get("startLine"):
        place += f":{line}"
    if source["kind"] != "file":
        place += f" (diff of turn {source['turn']})" if source.get("turn") else " (diff)"
    return place if source["whole"] else f"{place} {words}"


def note(shown: Json, notes: Mapping[str, Json]) -> None:
    """`shown` is one of `notes`, which are numbered."""
    remarks = [shown["annotationId"]]
    if shown.get("deletedAt"):
        remarks.append(f"deleted {age(shown['deletedAt'])}")
    elif shown["selected"] != (shown["status"] == "draft"):
        remarks.append("goes again" if shown["selected"] else "held back")
    if original := notes.get(shown.get("supplementalTo", "")):
        remarks.append(f"adds to {original['number']}")
    if not shown["inContext"]:
        remarks.append("its reply is out of context")
    heading = (f"{shown['number']:>3}  ", "bold"), status(shown["phase"]), "  ", passage(shown)
    say(*heading, ("  " + ", ".join(remarks), "dim"))
    if shown["text"].strip():
        indented(shown["text"])
    if answer := shown.get("answer"):
        indented(answer["text"].strip(), ("│ ", "green"))


def buffer(shown: Json, notes: Mapping[str, Json]) -> None:
    edited = notes.get(shown.get("annotationId", ""))
    remark = f"  {shown['bufferId']}" + (f", an edit of {edited['number']}" if edited else "")
    say(_INDENT, ("unfinished", "yellow"), "  ", passage(shown), (remark, "dim"))
    indented(shown["text"])


def batch(shown: Json) -> list[Part]:
    why = shown.get("error") or shown.get("waitingOn") or shown.get("cause")
    notes = count(len(shown["annotationIds"]), "note")
    return [
        f"{shown['submissionId']} ({notes}): ",
        status(shown["status"]),
        f". {why or ''}".strip(),
    ]


def ways_on(shown: Json) -> str | None:
    if shown["status"] == "handedOff" and shown["actions"]:
        return "Give that prompt to the agent, and its answer to `postil open --answer`."
    commands = " or ".join(f"`postil {action}`" for action in shown["actions"])
    return f"You can {commands} it." if commands else None


def indented(text: str, margin: Part = "") -> None:
    for line in LINE_END.split(text):
        say(_INDENT, margin, line)
