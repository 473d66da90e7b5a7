"""Payloads and browser storage as DSH's annotation plugins write them, version by version.

Nothing here uses Postil's own writer, so a test of reading cannot agree with it by accident.
"""

import hashlib
import json

CREATED_AT = 1_786_000_000_000
SESSION = "session-1"
KEY_PREFIXES = ("dsh-annotation:v1:", "dsh-inline-comments:v1:", "dsh-inline-annotations:v1:")
FILE_TEXT = "import queue\n\njobs = queue.Queue(8)\n"


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def units(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def quote(exact, within=None):
    """The selector for the first `exact` in the rendered text `within`."""
    before, _, after = (within or exact).partition(exact)
    start = units(before)
    return {
        "exact": exact,
        "prefix": before[-16:],
        "suffix": after[:16],
        "start": start,
        "end": start + units(exact),
    }


def _fragment_hash(selector):
    fragment = [selector[key] for key in ("exact", "prefix", "suffix", "start", "end")]
    return sha256(json.dumps(fragment, ensure_ascii=False, separators=(",", ":")))


def on_reply(version=5, exact="bounded queue", *, within=None, message_id="reply-1", seq=7):
    reply = {"messageId": message_id, "messageSeq": seq, "responseVersion": message_id}
    target = {**reply, "quote": quote(exact, within)}
    if version >= 3:
        target["source"] = {"kind": "message", **reply}
    if version >= 6:
        target["source"]["sessionId"] = SESSION
    return target


def on_file(version=5, *, session_id=SESSION, path="src/jobs.py", whole=False):
    """`Queue(8)` in `FILE_TEXT`. Version 4 carries the file, later ones a digest of the quote."""
    selector = quote("Queue(8)", FILE_TEXT)
    snapshot = {"hash": sha256(FILE_TEXT), "bytes": len(FILE_TEXT), "format": "code"}
    if version == 4:
        snapshot |= {"version": 1, "text": FILE_TEXT}
    else:
        snapshot |= {"version": 2, "coordinateSpace": "raw"}
    source = {
        "kind": "file",
        "sessionId": session_id,
        "resourceAddress": f"dsh-resource://file/session/{session_id}/{path}",
        "path": path,
        "resourceVersion": "revision-3",
        "format": "code",
        "snapshot": snapshot,
        "wholeFile": whole,
        "entry": "body",
    }
    if whole:
        empty = {"exact": "", "prefix": "", "suffix": "", "start": 0, "end": 0}
        return {"source": source, "quote": empty}
    if version > 4:
        snapshot["fragmentHash"] = _fragment_hash(selector)
    source |= {"startLine": 3, "endLine": 3, "startColumn": 13, "endColumn": 21}
    return {"source": source, "quote": selector}


def on_turn_diff(*, session_id=SESSION, seq=12, turn=1):
    """An added line, as version 5 and later write it."""
    selector = quote("jobs = queue.Queue(8)")
    snapshot = {
        "version": 2,
        "hash": sha256("a comparison"),
        "sessionId": session_id,
        "seq": seq,
        "turn": turn,
        "fileIndex": 0,
        "path": "src/jobs.py",
        "display": "jobs.py",
        "kind": "text",
        "before": True,
        "after": True,
        "coarse": False,
        "hunks": [],
        "fragmentHash": _fragment_hash(selector),
        "contextBefore": "import queue\n",
        "contextAfter": "",
    }
    source = {
        "kind": "official-diff",
        "snapshot": snapshot,
        "side": "new",
        "startLine": 3,
        "endLine": 3,
        "wholeFile": False,
        "entry": "hover",
    }
    return {"source": source, "quote": selector}


def on_git_diff(*, session_id=SESSION):
    """The only line of an untracked file. Only version 3 has such records."""
    line = "retries = 3"
    content = line + "\n"
    snapshot = {
        "version": 1,
        "id": sha256("a snapshot"),
        "sessionId": session_id,
        "workspace": "/srv/project",
        "workspaceId": sha256("a workspace"),
        "repository": "/srv/project",
        "repositoryId": sha256("a repository"),
        "range": "worktree",
        "oldPath": None,
        "newPath": "retry.py",
        "head": None,
        "old": {"kind": "absent", "content": None, "sha256": None, "oid": None},
        "new": {"kind": "working-tree", "content": content, "sha256": sha256(content), "oid": None},
        "capturedAt": CREATED_AT,
        "seal": sha256("a seal"),
    }
    source = {
        "kind": "diff",
        "snapshot": snapshot,
        "side": "new",
        "startLine": 1,
        "endLine": 1,
        "fingerprint": sha256(line),
        "contextBefore": "",
        "contextAfter": "",
    }
    return {"source": source, "quote": quote(line, content)}


def annotation(version=5, annotation_id="ann-1", text="Why bounded?", *, on=None, **fields):
    """`on` is the result of an `on_...` function; a reply by default."""
    body = {"comment": text}
    if version > 1:
        body = {"annotation": text, "kind": "note" if text.strip() else "highlight-only"}
    target = on or on_reply(version)
    head = {"annotationId": annotation_id, "ordinal": 1, "createdAt": CREATED_AT}
    return {**head, **target, **body, **fields}


def payload(version=5, annotations=None, *, submission_id="sub-1", session_id=SESSION, **fields):
    if annotations is None:
        annotations = [annotation(version)]
    value = {
        "protocolVersion": version,
        "submissionId": submission_id,
        "sessionId": session_id,
        "delivery": "queue",
        "createdAt": CREATED_AT + 1000,
        "annotations": [{**item, "ordinal": n} for n, item in enumerate(annotations, 1)],
    }
    if version >= 2:
        value |= {"source": "dsh-annotation", "protocolLocale": "en"}
    if version >= 3:
        value["processingMode"] = "answer"
    return value | fields


def user_message(submission, field="annotationSubmission"):
    """The `data` of a logged `user/message`. Old fields: `inlineComments`, `inlineAnnotations`."""
    return {
        "id": f"dsh-inline-annotations:{submission['submissionId']}",
        "role": "user",
        "content": [{"type": "text", "text": "The plugin's own prompt."}],
        "source": {"kind": "user", field: submission},
    }


def record(item, status="draft", submission_id=None):
    """An annotation as the browser stores it."""
    link = {"submissionId": submission_id} if submission_id else {}
    return {**item, "status": status, "updatedAt": item["createdAt"], **link}


def outbox_entry(submission, status="failed", attempts=1, **fields):
    return {
        "payload": submission,
        "targetSessionId": submission["sessionId"],
        "messageId": f"dsh-inline-annotations:{submission['submissionId']}",
        "status": status,
        "attempts": attempts,
        **fields,
    }


def new_editor(text, *, on=None, **fields):
    capture = {**(on or on_reply(2)), "rect": {"top": 0, "left": 0, "bottom": 9, "right": 9}}
    return {
        "kind": "new",
        "capture": capture,
        "text": text,
        "longSelectionConfirmed": False,
        **fields,
    }


def edit_editor(annotation_id, text, **fields):
    return {"kind": "edit", "annotationId": annotation_id, "text": text, **fields}


def deletion_mark(annotation_id, state="trashed"):
    return {
        "annotationId": annotation_id,
        "deletionId": f"del-{annotation_id}",
        "revision": 1,
        "state": state,
        "updatedAt": CREATED_AT + 5000,
    }


def storage(version=6, records=(), outbox=(), *, trashed=(), purged=(), **fields):
    """One session's value. `trashed` takes records and `purged` ids; both need version 6."""
    value = {
        "storageVersion": version,
        "annotations": list(records),
        "outbox": list(outbox),
        "overallRequirementDraft": "",
    }
    if trashed or purged:
        value["trash"] = [
            {
                "annotation": item,
                "deletedAt": CREATED_AT + 5000,
                "deletionId": f"del-{item['annotationId']}",
                "editorDrafts": [],
            }
            for item in trashed
        ]
        value["deletionMarks"] = [deletion_mark(item["annotationId"]) for item in trashed]
        value["deletionMarks"] += [deletion_mark(item, "purged") for item in purged]
    return value | fields


def local_storage(value, session_id=SESSION, prefix=KEY_PREFIXES[0]):
    """What `JSON.stringify(localStorage)` parses to."""
    return {"theme": "dark", prefix + session_id: json.dumps(value)}


def journal(journal_id, after=None, *, session_id=SESSION, **changes):
    """The storage entry for one tab's unmerged changes. A row change is `(id, before, after)`."""
    entry = {"version": 2, "id": journal_id, "previousId": after, "dependencies": []}
    for name in ("annotations", "trash", "deletionMarks", "outbox", "editors"):
        rows = changes.pop(name, ())
        entry[name] = [dict(zip(("id", "before", "after"), row, strict=True)) for row in rows]
    return {f"{KEY_PREFIXES[0]}{session_id}:journal:{journal_id}": json.dumps(entry | changes)}
