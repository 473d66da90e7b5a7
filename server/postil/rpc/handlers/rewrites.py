"""Answer again, edit and resend, edit a reply."""

from postil.core.operation import OperationKind
from postil.core.rewrites import RewriteRequest
from postil.rpc import present
from postil.rpc.editor import Editor
from postil.rpc.router import Router
from postil.rpc.wire import objects, params, results

router = Router[Editor]()


@router.request("postil/targets")
async def list_targets(editor: Editor, given: params.SessionParams) -> results.TargetsResult:
    desk = await editor.desk(given.session)
    await desk.session.refresh()
    return results.TargetsResult(
        targets=[
            objects.RewriteTarget(
                message_id=target.message.id,
                role="user" if target.message.role == "user" else "assistant",
                turn=target.message.turn,
                prompt_count=len(target.plan.prompts) if target.plan else 0,
                omitted_parts=target.plan.omitted_parts if target.plan else 0,
                actions={kind: present.ability(why) for kind, why in target.obstacles.items()},
            )
            for target in desk.controller.rewrites.targets()
        ]
    )


@router.request("postil/previewRewrite")
async def preview(
    editor: Editor, given: params.PreviewRewriteParams
) -> results.PreviewRewriteResult:
    desk = await editor.desk(given.session)
    await desk.session.refresh()
    found = desk.controller.rewrites.preview(given.action, given.message_id)
    return results.PreviewRewriteResult(
        message_id=found.plan.message.id,
        text=found.plan.text,
        later_turns=found.later_turns,
        annotation_ids=list(found.annotation_ids),
        prompt_count=len(found.plan.prompts),
        omitted_parts=found.plan.omitted_parts,
        expected_last=found.expected_last,
        summary=found.summary,
    )


@router.request("postil/regenerate")
async def regenerate(editor: Editor, given: params.RegenerateParams) -> results.OperationResult:
    return await _rewrite(editor, given, "regenerate", None, tuple(given.annotation_ids or ()))


@router.request("postil/resend")
async def resend(editor: Editor, given: params.EditedRewriteParams) -> results.OperationResult:
    return await _rewrite(editor, given, "resend", given.text, ())


@router.request("postil/editReply")
async def edit_reply(editor: Editor, given: params.EditedRewriteParams) -> results.OperationResult:
    return await _rewrite(editor, given, "editReply", given.text, ())


async def _rewrite(
    editor: Editor,
    given: params.RewriteParams,
    kind: OperationKind,
    text: str | None,
    annotation_ids: tuple[str, ...],
) -> results.OperationResult:
    courier = (await editor.desk(given.session)).courier
    request = RewriteRequest(
        kind, given.message_id, text, annotation_ids, given.operation_id, given.expected_last
    )
    done = await courier.rewrite(request, editor, start_agent=given.start_agent, stop=given.stop)
    return results.OperationResult(operation=present.operation(done))
