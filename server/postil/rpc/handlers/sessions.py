"""Listing, opening and reading sessions."""

from collections.abc import Iterable
from functools import partial

import anyio

from postil.core.refusal import Reason, Refusal
from postil.core.transcript import Message
from postil.daemon import catalog
from postil.daemon.desk import Desk
from postil.rpc import places, present, uris
from postil.rpc.document import Document
from postil.rpc.editor import Editor
from postil.rpc.router import InvalidParams, Router
from postil.rpc.wire import objects, params, results

router = Router[Editor]()


def message_in(desk: Desk, message_id: str) -> Message:
    if message := desk.controller.transcript.get(message_id):
        return message
    raise Refusal(Reason.NOT_FOUND, f"This session has no message {message_id[:64]}.")


def highlights(
    editor: Editor, document: Document, marks: Iterable[places.Mark]
) -> list[objects.Highlight]:
    return [
        objects.Highlight(
            annotation_id=mark.view.note.id,
            match=mark.match,
            range=editor.range(document.lines, mark.range),
        )
        for mark in marks
    ]


def _not_negative(**numbers: int) -> None:
    for name, number in numbers.items():
        if number < 0:
            raise InvalidParams(f"params.{name} must not be negative.")


@router.request("postil/sessions")
async def sessions(editor: Editor, given: params.SessionsParams) -> results.SessionsResult:
    _not_negative(limit=given.limit)
    daemon, hosts = editor.daemon, editor.daemon.listed_hosts()
    daemon.lookout.add(editor, hosts)
    found = await anyio.to_thread.run_sync(
        partial(
            catalog.newest, hosts, editor.env, given.cwd, given.limit, subagents=given.subagents
        )
    )
    listed = []
    for host, info in found:
        key = f"{host.name}:{info.id}"
        desk, counts = daemon.desks.get(key), daemon.store.counts(key)
        listed.append(
            objects.Session(
                session=key,
                host=host.name,
                agent=host.title,
                title=desk.session.title if desk else info.title,
                cwd=info.cwd,
                updated_at=info.updated_at,
                activity=desk.controller.state.presence.activity if desk else info.activity,
                subagent=info.subagent,
                archived=info.archived,
                by_hand=host.by_hand,
                drafts=counts.drafts,
                notes=counts.notes,
                outbox=counts.outbox,
            )
        )
    return results.SessionsResult(sessions=listed)


@router.request("postil/open")
async def open_session(editor: Editor, given: params.OpenParams) -> results.OpenResult:
    loaded = given.session in editor.daemon.desks
    desk = await editor.desk(given.session, given.work_done_token)
    session, controller = desk.session, desk.controller
    if loaded:
        await session.refresh()
    editor.subscribe(desk)
    ledger = controller.ledger
    return results.OpenResult(
        session=session.key,
        host=session.host.name,
        agent=session.host.title,
        title=session.title,
        cwd=session.info.cwd,
        uri=uris.of(uris.Address(session.key)),
        revision=session.audience.revision,
        activity=controller.state.presence.activity,
        capabilities=present.capabilities(controller.capabilities()),
        annotations=[present.annotation(session, view) for view in controller.views()],
        submissions=[
            present.submission(each)
            for each in sorted(ledger.submissions.values(), key=lambda each: each.order)
        ],
        buffers=[
            present.buffer(session, each)
            for each in sorted(ledger.buffers.values(), key=lambda each: each.created_at)
        ],
        operations=[present.operation(each) for each in ledger.operations.values()],
        composer=present.composer(ledger.composer),
        warnings=session.warnings,
    )


@router.request("postil/close")
async def close_session(editor: Editor, given: params.SessionParams) -> None:
    editor.close(await editor.desk(given.session))


@router.request("postil/messages")
async def messages(editor: Editor, given: params.MessagesParams) -> results.MessagesResult:
    _not_negative(limit=given.limit)
    desk = await editor.desk(given.session)
    await desk.session.refresh()
    reading, turns = desk.controller.reading, desk.controller.transcript.turns
    before = message_in(desk, given.before) if given.before else None
    last = desk.controller.last_reply()
    return results.MessagesResult(
        messages=[
            objects.Message(
                message_id=each.id,
                role="user" if each.role == "user" else "assistant",
                text=reading.text(each),
                in_context=each.in_context,
                turn=each.turn,
                edited=each.edits is not None,
                submission_id=each.submission_id,
                outcome=turns[each.turn].outcome if each.turn in turns else None,
            )
            for each in reading.conversation(given.limit, before)
        ],
        last_reply=last.id if last else None,
    )


@router.request("postil/document")
async def document(editor: Editor, given: params.DocumentParams) -> results.DocumentResult:
    _not_negative(older=given.older)
    desk = await editor.desk(given.session)
    window, controller = editor.window(desk), desk.controller
    if given.from_:
        window.reach(message_in(desk, given.from_).turn)
    window.extend(given.older)
    served, last = window.serve(), controller.last_reply()
    editor.diagnose(window)
    return results.DocumentResult(
        uri=uris.of(uris.Address(desk.session.key)),
        version=served.version,
        text=served.text,
        messages=[
            objects.MessageRange(
                message_id=message_id,
                role="assistant" if block.reply else "user",
                in_context=block.message.in_context,
                range=editor.range(served.lines, (block.start, block.end)),
            )
            for message_id, block in served.blocks.items()
        ],
        annotations=highlights(editor, served, places.note_marks(controller, served)),
        answers=highlights(editor, served, places.answer_marks(controller, served)),
        last_reply=last.id if last else None,
        has_older=served.has_older,
    )


@router.request("postil/diffs")
async def diffs(editor: Editor, given: params.SessionParams) -> results.DiffsResult:
    desk = await editor.desk(given.session)
    await desk.session.refresh()
    return results.DiffsResult(
        diffs=[
            results.DiffEntry(turn=turn, uri=uris.of(uris.Address(desk.session.key, turn)))
            for turn in desk.diff_turns()
        ]
    )


@router.request("postil/diff")
async def diff(editor: Editor, given: params.DiffParams) -> results.DiffResult:
    desk = await editor.desk(given.session)
    shown = await desk.diff(given.turn)
    uri = uris.of(uris.Address(desk.session.key, given.turn))
    return results.DiffResult(uri=uri, text=shown.text)
