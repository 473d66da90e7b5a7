"""Sending notes, and taking them back."""

from postil.core.outbox import Intent
from postil.core.sending import Request
from postil.daemon.courier import CommandRun
from postil.rpc import present
from postil.rpc.editor import Editor
from postil.rpc.router import Router
from postil.rpc.wire import params, results

router = Router[Editor]()


def _request(given: params.SubmitParams) -> Request:
    return Request(
        overall=given.overall_requirement,
        annotation_ids=None if given.annotation_ids is None else tuple(given.annotation_ids),
        exclude=tuple(given.exclude or ()),
        paths=None if given.attachments is None else tuple(given.attachments),
        submission_id=given.submission_id,
        literal=given.literal,
        hand_off=given.hand_off,
    )


@router.request("postil/preview")
async def preview(editor: Editor, given: params.SubmitParams) -> results.PreviewResult:
    with (await editor.desk(given.session)).session.step("soon") as controller:
        batch, text = controller.sending.preview(_request(given))
    note_ids = [note.id for note in batch.notes]
    return results.PreviewResult(text=text, submission_id=batch.id, annotation_ids=note_ids)


@router.request("postil/submit")
async def submit(editor: Editor, given: params.SubmitParams) -> results.SubmitResult:
    desk = await editor.desk(given.session)
    done = await desk.courier.submit(_request(given), editor, start_agent=given.start_agent)
    if isinstance(done, CommandRun):
        return results.SubmitResult(
            command=results.CommandResult(line=done.line, output=done.output)
        )
    submission = present.submission(done)
    return results.SubmitResult(submission=submission, prompt=submission.prompt)


@router.request("postil/retry")
async def retry(editor: Editor, given: params.SubmissionParams) -> results.SubmissionResult:
    courier = (await editor.desk(given.session)).courier
    submission = await courier.retry(
        given.submission_id, editor, start_agent=given.start_agent, force=given.force
    )
    return results.SubmissionResult(submission=present.submission(submission))


@router.request("postil/withdraw")
async def withdraw(editor: Editor, given: params.SubmissionParams) -> results.SubmissionResult:
    return await _take_back(editor, given, "withdraw")


@router.request("postil/discard")
async def discard(editor: Editor, given: params.SubmissionParams) -> results.SubmissionResult:
    return await _take_back(editor, given, "discard")


async def _take_back(
    editor: Editor, given: params.SubmissionParams, intent: Intent
) -> results.SubmissionResult:
    courier = (await editor.desk(given.session)).courier
    submission = await courier.take_back(
        given.submission_id, intent, editor, start_agent=given.start_agent, force=given.force
    )
    return results.SubmissionResult(submission=present.submission(submission))


@router.request("postil/stop")
async def stop(editor: Editor, given: params.SessionParams) -> None:
    await (await editor.desk(given.session)).courier.stop()
