"""Text sessions, import and export, set-up and the doctor."""

import json

import anyio

from postil.core import export
from postil.core.reading import excerpt
from postil.core.refusal import Reason, Refusal
from postil.daemon import doctor, importing
from postil.hosts.manual.host import ManualHost
from postil.hosts.port import Finding
from postil.rpc import present
from postil.rpc.editor import Editor
from postil.rpc.router import Router
from postil.rpc.wire import objects, params, results

router = Router[Editor]()


def _reply_text(editor: Editor, text: str) -> str:
    limit = editor.daemon.settings().limits.file_bytes
    if len(text.encode()) > limit:
        raise Refusal(Reason.LIMIT, f"The text is over the limit of {limit:,} bytes.")
    if not text.removeprefix("\ufeff").strip():
        raise Refusal(Reason.EMPTY, "The text is empty.")
    return text.removeprefix("\ufeff")


@router.request("postil/openText")
async def open_text(editor: Editor, given: params.OpenTextParams) -> results.OpenTextResult:
    host = editor.daemon.hosts[ManualHost.name]
    assert isinstance(host, ManualHost)
    text = _reply_text(editor, given.text)
    title = excerpt(given.title or text.strip().splitlines()[0].lstrip("# "))
    session_id = await anyio.to_thread.run_sync(host.create, text, title, given.cwd or "")
    return results.OpenTextResult(session=f"{host.name}:{session_id}")


@router.request("postil/paste")
async def paste(editor: Editor, given: params.PasteParams) -> results.AnnotationsResult:
    desk = await editor.desk(given.session)
    settled = await desk.courier.paste(_reply_text(editor, given.text))
    return results.AnnotationsResult(annotations=present.annotations(desk.session, settled))


@router.request("postil/export")
async def export_notes(editor: Editor, given: params.ExportParams) -> results.ExportResult:
    desk = await editor.desk(given.session)
    if given.format == "markdown":
        text = export.markdown(desk.session.title, desk.controller.views())
    else:
        text = json.dumps(export.dump(desk.export()), ensure_ascii=False, indent=1) + "\n"
    return results.ExportResult(format=given.format, text=text)


@router.request("postil/import")
async def import_notes(editor: Editor, given: params.ImportParams) -> results.ImportResult:
    report = await importing.import_data(editor.daemon, editor, given.data, given.session)
    return results.ImportResult(
        sessions=[
            results.Imported(
                session=key, annotations=each.annotations, submissions=each.submissions
            )
            for key, each in report.added.items()
        ],
        warnings=report.warnings,
    )


@router.request("postil/forget")
async def forget(editor: Editor, given: params.SessionParams) -> results.ForgetResult:
    return results.ForgetResult(removed=(await editor.desk(given.session)).forget())


@router.request("postil/doctor")
async def examine(editor: Editor, given: params.NoParams) -> results.FindingsResult:
    return _findings(await doctor.examine(editor.daemon, editor.env))


@router.request("postil/setup")
async def setup(editor: Editor, given: params.SetupParams) -> results.FindingsResult:
    hosts = editor.daemon.hosts
    host = hosts.get(given.host)
    if host is None:
        message = f"There is no host {given.host[:40]}. Choose from: {', '.join(hosts)}."
        raise Refusal(Reason.NOT_FOUND, message)
    findings = await host.setup(editor.env, undo=given.undo)
    return _findings([(host.title, finding) for finding in findings])


def _findings(findings: list[tuple[str, Finding]]) -> results.FindingsResult:
    return results.FindingsResult(
        findings=[
            objects.Finding(topic=topic, level=each.level, message=each.message, fix=each.fix)
            for topic, each in findings
        ]
    )
