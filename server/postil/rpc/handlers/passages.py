"""From a client's target to a passage, and from a note back to a range."""

import re
from contextlib import suppress

from lsprotocol import types as lsp

from postil.core import targets
from postil.core.refusal import Reason, Refusal
from postil.core.sources import FileSource, MessageSource, Source, TurnDiffSource
from postil.core.targets import Found, Target
from postil.daemon import files
from postil.daemon.desk import Desk
from postil.rpc import places, present, uris
from postil.rpc.document import Document
from postil.rpc.editor import Editor
from postil.rpc.handlers.sessions import highlights, message_in
from postil.rpc.router import ContentModified, InvalidParams, Router
from postil.rpc.wire import objects, params, results
from postil.text import anchors, markdown, plain
from postil.text.positions import LineIndex
from postil.text.projection import Range
from postil.text.selectors import Anchor

router = Router[Editor]()

_LINE_END = re.compile(r"\r\n?")
_MODIFIED = "The text has changed since it was shown. Select the passage again."

Taken = tuple[Target, lsp.Range | None]


@router.request("postil/capture")
async def capture(editor: Editor, given: params.CaptureParams) -> results.CaptureResult:
    desk = await editor.desk(given.session)
    target, taken = await _resolve(editor, desk, given.target)
    buffer = present.buffer(desk.session, desk.capture(target, editor))
    return results.CaptureResult(buffer=buffer, range=taken)


async def _resolve(editor: Editor, desk: Desk, target: params.Target) -> Taken:
    if target.range is not None and (target.uri is None or target.exact is not None):
        raise InvalidParams("params.target.range goes with uri, and without exact.")
    if target.uri is None:
        if target.message_id is None and target.exact is None:
            raise InvalidParams("params.target needs uri, messageId or exact.")
        return _by_message(desk, target), None
    if path := uris.path(target.uri):
        file = await desk.file(files.name_in(desk.session.info.cwd, path), target.content)
        if target.range is None and target.exact is None:
            return targets.on_file(file, None), None
        text = file.require_text()
        lines = LineIndex(text)
        place = _place(editor, text, lines, target, file.path)
        if target.paragraph:
            place = _required(plain.paragraph_at(text, place[0]))
        return targets.on_file(file, place), editor.range(lines, place)
    address = _own_address(desk, target.uri)
    if address.turn is None:
        return _in_document(editor, desk, target)
    diff = await desk.diff(address.turn)
    lines = LineIndex(diff.text)
    place = _place(editor, diff.text, lines, target, "this diff")
    if target.paragraph:
        section = targets.section_at(diff, place[0], place[0])
        start, end = section.file.hunk_at(place[0] - section.body)
        in_hunks = place[0] >= section.body
        place = (section.body + start, section.body + end) if in_hunks else (place[0], place[0])
    return targets.on_diff(diff, place), editor.range(lines, place)


def _own_address(desk: Desk, uri: str) -> uris.Address:
    address = uris.parse(uri)
    if address is None or address.session != desk.session.key:
        message = f"{uri[:200]} is neither a file nor a document of this session."
        raise Refusal(Reason.NOT_FOUND, message)
    return address


def _by_message(desk: Desk, target: params.Target) -> Target:
    named = target.message_id is not None
    message = message_in(desk, target.message_id or "") if named else desk.controller.last_reply()
    if message is None:
        raise Refusal(Reason.NOT_FOUND, "This session has no finished reply yet.")
    if message.role != "assistant":
        raise Refusal(Reason.OUT_OF_RANGE, "That message is not a reply. Choose a reply.")
    reply = desk.controller.reading.reply(message)
    if target.exact is None:
        return targets.on_reply(message, reply, None)
    found = anchors.occurrences(reply.source, _words(target.exact), reply.hidden)
    where = "that reply" if named else "the last reply"
    return targets.on_reply(
        message, reply, targets.choose(reply.source, found, target.occurrence, where)
    )


def _in_document(editor: Editor, desk: Desk, target: params.Target) -> Taken:
    if target.range is None:
        raise InvalidParams("params.target.range is required for a session's document.")
    document = editor.window(desk).at(target.version)
    if document is None:
        raise ContentModified(_MODIFIED)
    start, end = _place(editor, document.text, document.lines, target, "")
    block, (start, end) = document.reply_at(start, start if target.paragraph else end)
    assert block.reply
    if target.paragraph:
        low, high = _required(markdown.block_at(block.reply.shown.text, start - block.start))
        start, end = block.start + low, min(block.start + high, block.end)
    if start == end:
        raise Refusal(Reason.EMPTY, "The selection is empty. Select some words.")
    message = desk.controller.transcript.get(block.message.id)
    if message is None or not message.text.startswith(block.reply.source):
        raise ContentModified(_MODIFIED)
    reply = desk.controller.reading.reply(message)
    taken = targets.on_reply(message, reply, block.to_source(start, end))
    return taken, editor.range(document.lines, (start, end))


def _place(editor: Editor, text: str, lines: LineIndex, target: params.Target, name: str) -> Range:
    if target.exact is not None:
        found = plain.occurrences(text, _words(target.exact))
        return targets.choose(text, found, target.occurrence, name)
    if target.range is None:
        raise InvalidParams("params.target needs range or exact.")
    try:
        start, end = editor.place(lines, target.range)
    except Refusal:
        if target.text is None:
            raise
        raise ContentModified(_MODIFIED) from None
    if target.text is not None and _comparable(text[start:end]) != _comparable(target.text):
        raise ContentModified(_MODIFIED)
    return start, end


def _comparable(text: str) -> str:
    """Editors make all line ends alike, and differ on whether a selected line has one."""
    return _LINE_END.sub("\n", text).removesuffix("\n")


def _words(exact: str) -> str:
    if not exact.strip():
        raise Refusal(Reason.EMPTY, "The quote is blank. Quote some words.")
    return exact


def _required(paragraph: Range | None) -> Range:
    if paragraph is None:
        raise Refusal(Reason.EMPTY, "There is no paragraph here. Move to one, or select words.")
    return paragraph


@router.request("postil/locate")
async def locate(editor: Editor, given: params.LocateParams) -> results.LocateResult:
    desk = await editor.desk(given.session)
    controller = desk.controller
    if given.buffer_id is not None:
        buffer = controller.notebook.buffer(given.buffer_id)
        return await _locate(editor, desk, buffer.source, buffer.anchor, given.content)
    if given.annotation_id is None:
        raise InvalidParams("params.annotationId is required.")
    note = controller.state.annotation(given.annotation_id).note
    if not given.answer:
        return await _locate(editor, desk, note.source, note.anchor, given.content)
    answer = controller.view(note.id).answer
    if answer is None:
        raise Refusal(Reason.NOT_FOUND, "The agent has not answered this note.")
    document = _reaching(editor, desk, answer.message_id or "")
    return _in_session(editor, desk, document, places.find_answer(document, answer))


async def _locate(
    editor: Editor, desk: Desk, source: Source, anchor: Anchor, content: str | None
) -> results.LocateResult:
    if isinstance(source, MessageSource):
        document = _reaching(editor, desk, source.message_id)
        found = places.find_passage(document, source.message_id, anchor)
        return _in_session(editor, desk, document, found)
    desk.controller.notebook.require_current(source)
    found, text = targets.ORPHANED, ""
    with suppress(Refusal):
        if isinstance(source, FileSource):
            file = await desk.file(source.path, content)
            found, text = targets.in_file(file, source, anchor), file.text or ""
        elif isinstance(source, TurnDiffSource):
            diff = await desk.diff(source.turn)
            found, text = targets.in_diff(diff, source, anchor), diff.text
    if found.match == "orphaned":
        return results.LocateResult(match="orphaned")
    return results.LocateResult(
        match=found.match,
        uri=present.source(desk.session, source, anchor.exact).uri,
        range=editor.range(LineIndex(text), found.range) if found.range else None,
    )


def _reaching(editor: Editor, desk: Desk, message_id: str) -> Document:
    window = editor.window(desk)
    if message := desk.controller.transcript.get(message_id):
        window.reach(message.turn)
        editor.ask_to_refetch(window)
    return window.current()


def _in_session(
    editor: Editor, desk: Desk, document: Document, found: Found
) -> results.LocateResult:
    if found.range is None:
        return results.LocateResult(match="orphaned")
    return results.LocateResult(
        match=found.match,
        uri=uris.of(uris.Address(desk.session.key)),
        version=document.version,
        range=editor.range(document.lines, found.range),
    )


@router.request("postil/highlights")
async def find_highlights(
    editor: Editor, given: params.HighlightsParams
) -> results.HighlightsResult:
    desk = await editor.desk(given.session)
    controller = desk.controller
    found: dict[str, Found] = {}
    text = ""
    if path := uris.path(given.uri):
        name = files.name_in(desk.session.info.cwd, path)
        notes = [each.note for each in controller.ledger.at(("file", name))]
        found = {note.id: targets.ORPHANED for note in notes}
        if notes:
            with suppress(Refusal):
                file = await desk.file(name, given.content)
                text = file.text or ""
                found = {note.id: targets.in_file(file, note.source, note.anchor) for note in notes}
    elif (turn := _own_address(desk, given.uri).turn) is not None:
        diff = await desk.diff(turn)
        text = diff.text
        notes = [each.note for each in controller.ledger.at(("diff", turn))]
        found = {note.id: targets.in_diff(diff, note.source, note.anchor) for note in notes}
    else:
        document = editor.window(desk).current()
        return results.HighlightsResult(
            version=document.version,
            annotations=highlights(editor, document, places.note_marks(controller, document)),
            answers=highlights(editor, document, places.answer_marks(controller, document)),
        )
    lines = LineIndex(text)
    located = [
        objects.Highlight(
            annotation_id=note_id,
            match=place.match,
            range=editor.range(lines, place.range) if place.range else None,
        )
        for note_id, place in found.items()
    ]
    return results.HighlightsResult(annotations=located, answers=[])
