"""Standard LSP on a session's document, for editors that know nothing of Postil."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby

from attrs import frozen
from lsprotocol import types as lsp

from postil.core.presence import Capability
from postil.core.reading import excerpt
from postil.core.refusal import Reason, Refusal
from postil.core.state import count
from postil.core.views import NoteView
from postil.daemon.desk import Desk
from postil.rpc import places, uris
from postil.rpc.converter import converter
from postil.rpc.document import Document
from postil.rpc.editor import Editor
from postil.rpc.handlers.passages import locate
from postil.rpc.router import Router
from postil.rpc.wire import params
from postil.text.markdown import fenced

router = Router[Editor]()


@frozen
class _Shown:
    """A session's document as this client has it."""

    editor: Editor
    desk: Desk
    document: Document

    def touching(self, marks: Iterable[places.Mark], selection: lsp.Range) -> list[places.Mark]:
        try:
            start, end = self.editor.place(self.document.lines, selection)
        except Refusal:
            return []
        return [mark for mark in marks if mark.range[0] <= end and start <= mark.range[1]]

    def notes(self, selection: lsp.Range) -> list[places.Mark]:
        return self.touching(places.note_marks(self.desk.controller, self.document), selection)

    def answers(self, selection: lsp.Range) -> list[places.Mark]:
        return self.touching(places.answer_marks(self.desk.controller, self.document), selection)

    def rows(self, selection: lsp.Range) -> list[places.Mark]:
        return self.touching(places.row_marks(self.desk.controller, self.document), selection)

    def range(self, start: int, end: int) -> lsp.Range:
        return self.editor.range(self.document.lines, (start, end))


async def _shown(editor: Editor, document: lsp.TextDocumentIdentifier) -> _Shown | None:
    address = uris.parse(document.uri)
    if address is None or address.turn is not None:
        return None
    desk = await editor.desk(address.session)
    window = editor.window(desk)
    return _Shown(editor, desk, window.on_screen() or window.current())


@router.request(lsp.WORKSPACE_TEXT_DOCUMENT_CONTENT)
async def content(
    editor: Editor, given: lsp.TextDocumentContentParams
) -> lsp.TextDocumentContentResult:
    address = uris.parse(given.uri)
    if address is None:
        raise Refusal(Reason.NOT_FOUND, f"{given.uri[:200]} is not a document of Postil's.")
    desk = await editor.desk(address.session)
    if address.turn is not None:
        return lsp.TextDocumentContentResult(text=(await desk.diff(address.turn)).text)
    editor.subscribe(desk)
    window = editor.window(desk)
    window.is_standard = True
    text = window.serve().text
    editor.diagnose(window)
    return lsp.TextDocumentContentResult(text=text)


@router.request(lsp.TEXT_DOCUMENT_HOVER)
async def hover(editor: Editor, given: lsp.HoverParams) -> lsp.Hover | None:
    shown = await _shown(editor, given.text_document)
    if shown is None:
        return None
    here = lsp.Range(given.position, given.position)
    notes = shown.notes(here)
    marks = notes or shown.answers(here)
    if not marks:
        return None
    text = "\n\n---\n\n".join(_card(mark.view, on_answer=not notes) for mark in marks)
    return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, text), shown.range(*marks[0].range))


def _card(view: NoteView, *, on_answer: bool) -> str:
    """What is not under the cursor. Fenced, so that no editor follows a link or loads an image."""
    parts = [f"**{_name(view)}** · {view.phase}"]
    if not view.note.highlight_only:
        parts.append(fenced(view.note.text.strip(), "text"))
    if on_answer and view.note.anchor.exact:
        parts += ["On:", fenced(excerpt(view.note.anchor.exact, 400), "markdown")]
    elif view.answer and not on_answer:
        parts += ["Answer:", fenced(view.answer.text, "markdown")]
    return "\n\n".join(parts)


def _name(view: NoteView) -> str:
    kind = "Highlight" if view.note.highlight_only else "Note"
    return f"{kind} {view.ordinal}" if view.ordinal else kind


@router.request(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
async def symbols(editor: Editor, given: lsp.DocumentSymbolParams) -> list[lsp.DocumentSymbol]:
    shown = await _shown(editor, given.text_document)
    if shown is None:
        return []
    found = []
    for turn, group in groupby(shown.document.blocks.values(), lambda each: each.message.turn):
        blocks = list(group)
        first = blocks[0]
        found.append(
            lsp.DocumentSymbol(
                name=f"{turn}. {excerpt(shown.document.text[first.start : first.end], 60)}",
                kind=lsp.SymbolKind.String,
                range=shown.range(first.heading, blocks[-1].end),
                selection_range=shown.range(first.heading, first.heading),
            )
        )
    return found


@router.request(lsp.TEXT_DOCUMENT_FOLDING_RANGE)
async def folds(editor: Editor, given: lsp.FoldingRangeParams) -> list[lsp.FoldingRange]:
    shown = await _shown(editor, given.text_document)
    if shown is None:
        return []
    ranges = (shown.range(block.heading, block.end) for block in shown.document.blocks.values())
    return [
        lsp.FoldingRange(start_line=each.start.line, end_line=each.end.line, kind="region")
        for each in ranges
        if each.start.line < each.end.line
    ]


@router.request(lsp.TEXT_DOCUMENT_DEFINITION)
async def definition(editor: Editor, given: lsp.DefinitionParams) -> list[lsp.Location]:
    shown = await _shown(editor, given.text_document)
    if shown is None:
        return []
    here = lsp.Range(given.position, given.position)
    wanted = [(mark.view, True) for mark in shown.notes(here) if mark.view.answer]
    if not wanted:
        wanted = [(mark.view, False) for mark in shown.answers(here) + shown.rows(here)]
    found = []
    for view, answer in wanted:
        with suppress(Refusal):
            question = params.LocateParams(
                session=shown.desk.session.key, annotation_id=view.note.id, answer=answer
            )
            place = await locate(editor, question)
            if place.uri and place.range:
                found.append(lsp.Location(place.uri, place.range))
    return found


@router.request(lsp.TEXT_DOCUMENT_CODE_ACTION)
async def code_actions(editor: Editor, given: lsp.CodeActionParams) -> list[lsp.Command]:
    shown = await _shown(editor, given.text_document)
    if shown is None or shown.desk.controller.state.writing_obstacle():
        return []
    session: dict[str, object] = {"session": shown.desk.session.key}
    return [
        lsp.Command(title=title, command=f"postil.{name}", arguments=[session | arguments])
        for title, name, arguments in (*_on_selection(shown, given), *_on_outbox(shown.desk))
    ]


Offer = tuple[str, str, dict[str, object]]


def _on_selection(shown: _Shown, given: lsp.CodeActionParams) -> Iterator[Offer]:
    try:
        start, end = shown.editor.place(shown.document.lines, given.range)
        shown.document.reply_at(start, end)
    except Refusal:
        return
    target = params.Target(
        uri=given.text_document.uri,
        range=given.range,
        version=shown.document.version,
        paragraph=start == end,
    )
    title = f"Highlight this {'paragraph' if start == end else 'passage'}"
    yield title, "note", {"target": converter.unstructure(target)}
    for mark in shown.notes(given.range):
        view, name = mark.view, _name(mark.view).lower()
        if not shown.desk.controller.ledger.is_frozen(view.note.id):
            title = f"Leave {name} out of" if view.selected else f"Add {name} to"
            toggle = {"annotationIds": [view.note.id], "selected": not view.selected}
            yield f"{title} the next batch", "select", toggle
            yield f"Delete {name}", "delete", {"annotationId": view.note.id}


def _on_outbox(desk: Desk) -> Iterator[Offer]:
    ledger = desk.controller.ledger
    if selected := len(ledger.selection()):
        yield _through_agent(desk, "send", (f"send {count(selected, 'note')}", "submit", {}))
    for submission in map(ledger.submissions.__getitem__, sorted(ledger.holding)):
        by_hand = submission.status == "handedOff"
        for action in submission.actions:
            title = f"{action} the {'handed-off' if by_hand else submission.status} batch"
            arguments: dict[str, object] = {"submissionId": submission.id}
            if by_hand:
                yield title.capitalize(), action, arguments
            else:
                needed: Capability = "send" if action == "retry" else "withdraw"
                yield _through_agent(desk, needed, (title, action, arguments))


def _through_agent(desk: Desk, needed: Capability, offer: Offer) -> Offer:
    """Such a client cannot be asked afterwards, so choosing the action is the user's consent."""
    title, name, arguments = offer
    obstacle = desk.controller.state.obstacle(needed)
    if obstacle and obstacle.reason is Reason.NOT_LIVE:
        title = f"Start {desk.session.host.title} and {title}"
        return title, name, arguments | {"startAgent": True}
    return title.capitalize(), name, arguments
