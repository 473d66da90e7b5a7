"""Changes that a browser tab saved beside a session's value and has not yet merged into it.

Merging needs Web Locks, which a page served over plain HTTP to another machine lacks. There,
every note that was ever written is in a journal.
"""

import graphlib
from collections.abc import Callable, Sequence
from typing import Any

from postil.core.json_fields import MAX_ID, Fields, invalid
from postil.core.payload_selectors import Json


def _editor_key(row: Fields) -> str:
    kind = row.get("kind")
    return f"{kind}:{row.get('annotationId' if kind == 'edit' else 'draftId')}"


def _submission_id(row: Fields) -> str:
    return (row.child("payload") if "payload" in row else row).id("submissionId")


_IDENTITIES: dict[str, Callable[[Fields], str]] = {
    "annotations": lambda row: row.id("annotationId"),
    "trash": lambda row: row.child("annotation").id("annotationId"),
    "deletionMarks": lambda row: row.id("annotationId"),
    "outbox": _submission_id,
}
_DURABLE = ("sent", "processed")
_VALUES = ("overallRequirementDraft", "selectionMode", "selectedAnnotationIds")


def replay(state: Fields, journals: Sequence[Fields]) -> Fields:
    """The session's value with the journals merged in."""
    merged = state.copy()
    tables = {
        name: {identity(row): row.copy() for row in state.children(name, optional=True)}
        for name, identity in _IDENTITIES.items()
    }
    editors = [merged.pop("editorDraft", None), *_listed(merged.get("editorDrafts"))]
    tables["editors"] = {
        _editor_key(Fields(row, "")) if isinstance(row, dict) else f"damaged:{index}": row
        for index, row in enumerate(editors)
        if row is not None
    }
    for journal in _in_order(journals):
        for name, table in tables.items():
            for change in journal.children(name, optional=True):
                _apply(name, table, change, journal.id("id"))
        for name in _VALUES:
            if journal.get(name) is not None:
                merged[name] = journal.child(name).get("after")
    tables["editorDrafts"] = tables.pop("editors")
    merged |= {name: list(table.values()) for name, table in tables.items()}
    return Fields({key: value for key, value in merged.items() if value is not None}, state.path)


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _in_order(journals: Sequence[Fields]) -> list[Fields]:
    by_id = {journal.id("id"): journal for journal in journals}
    graph: dict[str, list[str]] = {}
    for journal_id, journal in sorted(by_id.items()):
        journal.choice("version", (1, 2))
        earlier = [journal.get("previousId"), *_listed(journal.get("dependencies"))]
        graph[journal_id] = [item for item in earlier if isinstance(item, str) and item in by_id]
    try:
        return [by_id[item] for item in graphlib.TopologicalSorter(graph).static_order()]
    except graphlib.CycleError as error:
        raise invalid(by_id[error.args[1][0]].path, "depends on itself") from None


def _apply(name: str, table: dict[str, Json], change: Fields, journal_id: str) -> None:
    key = change.string("id")
    before, after = (
        None if change.get(side) is None else change.child(side).copy()
        for side in ("before", "after")
    )
    current = table.get(key)
    if current is not None:
        # Two tabs changed one record. Text from either survives, and evidence is not undone.
        rival = f"{key[: MAX_ID // 2]}-{journal_id[: MAX_ID // 4]}"
        if after is not None and _outranks(name, current, after):
            if name == "annotations" and _has_own_text(after, current, before):
                table[rival] = {**after, "annotationId": rival}
            return
        if name == "annotations" and _has_own_text(current, before, after):
            table[rival] = {**current, "annotationId": rival}
        elif name == "editors" and _has_own_text(current, before, after):
            table[rival] = current
    if after is None:
        table.pop(key, None)
    else:
        table[key] = after


def _outranks(name: str, current: Json, after: Json) -> bool:
    if name == "deletionMarks":
        return current.get("state") == "purged"
    return current.get("status") in _DURABLE and after.get("status") not in _DURABLE


def _has_own_text(row: Json, *others: Json | None) -> bool:
    def text(item: Json) -> object:
        return item.get("annotation", item.get("comment", item.get("text")))

    unsent = row.get("status", "draft") == "draft"
    return unsent and all(other is None or text(other) != text(row) for other in others)
