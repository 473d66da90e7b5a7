"""Buffers, notes, the trash and the selection."""

from postil.daemon import files
from postil.rpc import present
from postil.rpc.editor import Editor
from postil.rpc.router import Router
from postil.rpc.wire import params, results

router = Router[Editor]()


@router.notification("postil/type")
async def type_text(editor: Editor, given: params.TypeParams) -> None:
    (await editor.desk(given.session)).write(given.buffer_id, given.text, editor)


@router.request("postil/suspend")
async def suspend(editor: Editor, given: params.SuspendParams) -> None:
    (await editor.desk(given.session)).suspend(given.buffer_id, given.text, editor)


@router.request("postil/resume")
async def resume(editor: Editor, given: params.BufferParams) -> results.BufferResult:
    desk = await editor.desk(given.session)
    buffer = desk.resume(given.buffer_id, editor)
    return results.BufferResult(buffer=present.buffer(desk.session, buffer))


@router.request("postil/save")
async def save(editor: Editor, given: params.SaveParams) -> results.AnnotationResult:
    desk = await editor.desk(given.session)
    view = desk.save(
        given.buffer_id, given.text, confirm_long=given.confirm_long, on_conflict=given.on_conflict
    )
    return results.AnnotationResult(annotation=present.annotation(desk.session, view))


@router.request("postil/edit")
async def edit(editor: Editor, given: params.AnnotationParams) -> results.BufferResult:
    desk = await editor.desk(given.session)
    buffer = desk.edit(given.annotation_id, editor)
    return results.BufferResult(buffer=present.buffer(desk.session, buffer))


@router.request("postil/cancel")
async def cancel(editor: Editor, given: params.BufferParams) -> None:
    (await editor.desk(given.session)).cancel(given.buffer_id)


@router.request("postil/delete")
async def delete(editor: Editor, given: params.AnnotationParams) -> None:
    with (await editor.desk(given.session)).session.step() as controller:
        controller.notebook.delete(given.annotation_id)


@router.request("postil/trash")
async def trash(editor: Editor, given: params.SessionParams) -> results.AnnotationsResult:
    desk = await editor.desk(given.session)
    deleted = [each.id for each in desk.controller.notebook.trash()]
    return results.AnnotationsResult(annotations=present.annotations(desk.session, deleted))


@router.request("postil/restore")
async def restore(editor: Editor, given: params.RestoreParams) -> results.AnnotationResult:
    session = (await editor.desk(given.session)).session
    with session.step() as controller:
        restored = controller.notebook.restore(given.annotation_id)
    return results.AnnotationResult(annotation=present.annotations(session, [restored.id])[0])


@router.request("postil/select")
async def select(editor: Editor, given: params.SelectParams) -> results.AnnotationsResult:
    session = (await editor.desk(given.session)).session
    with session.step() as controller:
        controller.notebook.select(given.annotation_ids, selected=given.selected)
    return results.AnnotationsResult(annotations=present.annotations(session, given.annotation_ids))


@router.request("postil/selectSkipped")
async def select_skipped(editor: Editor, given: params.SessionParams) -> results.AnnotationsResult:
    session = (await editor.desk(given.session)).session
    with session.step() as controller:
        skipped = controller.notebook.select_skipped()
    return results.AnnotationsResult(annotations=present.annotations(session, skipped))


@router.request("postil/compose")
async def compose(editor: Editor, given: params.ComposeParams) -> results.ComposerResult:
    with (await editor.desk(given.session)).session.step() as controller:
        for path in set(given.attachments or ()) - set(controller.ledger.composer.attachments):
            files.check_attachable(path, controller.state.settings.limits.attachment_bytes)
        controller.notebook.compose(given.overall_requirement, given.attachments)
    return results.ComposerResult(composer=present.composer(controller.ledger.composer))
