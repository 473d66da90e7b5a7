"""A session's notes as a file: Markdown to read, or JSON to import again."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar, get_args

from attrs import frozen

from postil.core import records
from postil.core.diffs import TurnDiff
from postil.core.ledger import KINDS, Kind, Record
from postil.core.reading import excerpt
from postil.core.refusal import Reason, Refusal
from postil.core.sources import FileSource, MessageSource, Source, TurnDiffSource
from postil.core.views import NoteView
from postil.text.markdown import fenced

T = TypeVar("T")

FORMAT = "postil-export"
EXPORT_VERSION = 1


@frozen
class Export:
    session: str
    records: list[Record]
    diffs: list[TurnDiff]


def dump(export: Export) -> dict[str, Any]:
    tables: dict[str, list[object]] = {f"{kind}s": [] for kind in get_args(Kind)}
    for record in export.records:
        tables[f"{KINDS[type(record)]}s"].append(records.dump(record))
    tables["diffs"] = [records.dump(diff) for diff in export.diffs]
    return {"format": FORMAT, "version": EXPORT_VERSION, "session": export.session, **tables}


def load(value: object) -> Export | None:
    """None if this is not one of our exports at all."""
    if not isinstance(value, dict) or value.get("format") != FORMAT:
        return None
    if value.get("version") != EXPORT_VERSION:
        message = "This export has a version that this Postil does not know. Upgrade Postil."
        raise Refusal(Reason.INVALID, message)
    if not isinstance(session := value.get("session"), str):
        raise Refusal(Reason.INVALID, "This export names no session.")
    found: list[Record] = []
    for kind in get_args(Kind):
        found += _rows(value, f"{kind}s", partial(records.load, kind))
    return Export(session, found, list(_rows(value, "diffs", records.load_diff)))


def _rows(export: dict[str, object], name: str, read: Callable[[object], T]) -> Iterator[T]:
    table = export.get(name, [])
    if not isinstance(table, list):
        raise Refusal(Reason.INVALID, f"In this export, `{name}` is not a list.")
    for index, fields in enumerate(table):
        try:
            yield read(fields)
        except ValueError as error:
            message = f"In this export, `{name}[{index}]` is {error}. Nothing was imported."
            raise Refusal(Reason.INVALID, message) from error


def markdown(title: str, notes: list[NoteView]) -> str:
    parts = [f"# Notes on “{excerpt(title)}”"]
    for number, view in enumerate(notes, 1):
        note = view.note
        parts.append(f"## {number}. {_place(note.source)} ({view.phase})")
        if note.anchor.exact:
            parts.append(fenced(note.anchor.exact))
        parts.append("*Highlight*" if note.highlight_only else _quoted(note.text))
        if view.answer:
            parts += ["Answer:", _quoted(view.answer.text)]
    return "\n\n".join(parts) + "\n"


def _place(source: Source) -> str:
    if isinstance(source, MessageSource):
        return "A whole reply" if source.whole else "A reply"
    path = excerpt(source.path, 200)
    if isinstance(source, FileSource) and source.lines:
        return f"{path}, line {source.lines.start_line}"
    return f"{path}, diff of turn {source.turn}" if isinstance(source, TurnDiffSource) else path


def _quoted(text: str) -> str:
    """In a block quote, a text's own headings and fences end where it does."""
    return "\n".join(f"> {line}".rstrip() for line in text.strip().splitlines())
