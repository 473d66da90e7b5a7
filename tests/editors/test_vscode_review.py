"""Writing, sending and following notes in VS Code, on the real DSH. Starting is slow, so each test
is a long sitting."""

from playwright.async_api import expect

from postil.core.prompt import submission_id
from postil.demo.dsh import UserDsh
from postil.demo.model import answer
from tests.harness.dsh import Gate, WebDsh, install_bridge, occupy
from tests.harness.vscode import vscode
from tests.harness.waiting import until

REPLY = """Use a **bounded queue** and retry twice.

😀 日志保留三十天。

Cache every response."""


def skip_the_second(request):
    return answer(next(filter(submission_id, request.unanswered)), skip={2})


async def test_the_whole_loop(sandbox, model):
    (sandbox.work / "limits.txt").write_text("64 jobs\n")
    model.say(REPLY)
    gate = Gate(sandbox)
    await install_bridge(sandbox)
    async with vscode(sandbox) as code, UserDsh(sandbox, model, patches=[gate.patch]) as dsh:
        session = await dsh.create("Design the worker")
        await code.open_latest()
        await expect(code.tab).to_contain_text("DeepSeek Harness · Design the worker")
        await code.cursor_is_before("Use a ")

        # Selections, and with none the paragraph.
        await code.note("bounded queue", "why bounded")
        await code.note("三十天", "合规要求九十天")
        await code.select("every")
        await code.keyboard.press("ArrowLeft")
        await code.keyboard.press("Enter")
        await code.type("for how long?")
        await code.save()
        await expect(code.thread_of("for how long?")).to_contain_text("“Cache every response.”")
        await expect(code.lines).to_contain_text("保留三十天[2]。")
        await expect(code.status).to_contain_text("3 drafts")
        await expect(code.page.locator(".part.panel")).to_be_hidden()

        # Edit, delete, undo.
        await code.select("bounded")
        await code.keyboard.press("F2")
        await code.type(", exactly?")
        await code.save()
        await expect(code.thread_of("why bounded, exactly?")).to_contain_text("Note 1")
        await code.keyboard.press("Delete")
        await expect(code.thread_of("why bounded")).to_have_count(0)
        await code.keyboard.press("Control+z")
        await expect(code.thread_of("why bounded, exactly?")).to_contain_text("Note 1")

        # The next message: two of the notes, overall text and a file.
        await code.press(code.thread_of("for how long?"), "Detach")
        await expect(code.thread_of("for how long?")).to_contain_text("draft · detached")
        await code.command("Postil: Edit Overall Text")
        await code.type("Be brief.")
        await code.save()
        await code.row_of("limits.txt").click(button="right")
        await code.menu("Attach File to Next Message")
        await code.command("Postil: Focus on Notes View")
        await expect(code.row_of("limits.txt")).to_contain_text("attachment")
        await code.focus_editor()
        await code.command("Postil: Preview Next Message")
        await expect(code.tab).to_contain_text("Next message")
        await expect(code.lines).to_contain_text("Be brief.")
        await expect(code.lines).to_contain_text("合规要求九十天")
        await expect(code.lines).not_to_contain_text("for how long?")
        await code.command("View: Close Editor")

        # The answer arrives while a note is being typed, and disturbs nothing.
        hold = model.hold(skip_the_second)
        await code.select("retry twice")
        await code.send()
        await expect(code.status).to_contain_text("2 working")
        await code.keyboard.press("Enter")
        await code.type("back ")
        cursor = await code.cursor.inner_text()
        hold.release()
        await expect(code.thread_of("why bounded")).to_contain_text("scripted answer to note 1")
        await expect(code.lines).to_contain_text("三十天[2 skipped]")
        await code.type("off first")
        assert await code.cursor.inner_text() == cursor
        await code.save()
        sent = model.requests[-1]
        assert [sent.count(text) for text in ("why bounded, exactly?", "Be brief.")] == [1, 1]
        assert "limits.txt" in sent
        assert "for how long?" not in sent

        # From a note to its answer and back.
        await code.select("bounded")
        await code.command("Postil: Go to Note's Answer")
        await code.cursor_is_before("Annotation 1: This is the scripted answer")
        await code.command("Postil: Go to Note's Source")
        await code.cursor_is_before("bounded queue")
        await code.keyboard.press("F12")
        await code.cursor_is_before("Annotation 1: This is the scripted answer")
        await code.command("Postil: Go to Note...")
        await code.pick("合规要求")
        await code.cursor_is_before("三十天")

        # Only what was skipped goes again, and the older processed note folds away.
        # It waits to do so while a note is open, which would lose the keyboard.
        gate.close()
        await code.command("Postil: Resend Skipped Notes")
        await gate.reached()
        await code.select("retry twice")
        await code.keyboard.press("F2")
        await code.type("")
        gate.open()
        await expect(code.thread_of("合规要求")).to_contain_text("processed")
        await code.type("")
        await code.save()
        await expect(code.thread_of("why bounded")).to_have_count(0)
        assert model.requests[-1].count("合规要求九十天") == 2
        assert "back off first" not in model.requests[-1]

        # A supplement and the detached note wait behind a running turn, and are taken back.
        await code.select("三十天")
        await code.command("Postil: Supplement Note")
        await code.type("and archive them")
        await code.save()
        await expect(code.thread_of("and archive them")).to_contain_text("Supplement")
        await code.click(code.row_of("for how long?").get_by_role("checkbox"))
        await expect(code.row_of("1. for how long?")).to_be_visible()
        await code.focus_editor()
        hold = await occupy(dsh, model, session, "Think it over.", "Still thinking.")
        await code.command("Postil: Send Notes")
        await expect(code.status).to_contain_text("3 queued")
        await code.command("Postil: Withdraw Message")
        await expect(code.status).to_contain_text("3 drafts")
        await code.command("Postil: Stop the Agent's Turn")
        assert await dsh.wait(session) == "aborted"

        # An edit that was put aside must be settled before its note is sent.
        await code.select("retry twice")
        await code.keyboard.press("F2")
        await code.type(", with jitter")
        await expect(code.field).to_contain_text("with jitter")
        await code.keyboard.press("Escape")
        await code.closed()
        await expect(code.status).to_contain_text("1 unfinished")
        await code.send()
        await code.answer("Save and Send")
        await expect(code.thread_of("with jitter")).to_contain_text("processed")
        last = model.requests[-1]
        assert (len(last.batches), last.count("back off first, with jitter")) == (3, 1)

        # Sending closes a box that was only opened, which would otherwise write its text back.
        await code.note("Cache", "and the errors?")
        await code.command("Postil: Edit Overall Text")
        await code.type("/health returns 500")
        await code.save()
        await code.command("Postil: Edit Overall Text")
        await code.type("")
        await code.command("Postil: Send Notes Literally")
        await code.closed()
        await until(lambda: "/health returns 500" in model.requests[-1], "the text")
        await expect(code.row_of("/health returns 500")).to_contain_text("sent")


async def test_notes_on_diffs_files_and_any_text(sandbox, model):
    sandbox.postil_home.mkdir(mode=0o700)
    (sandbox.postil_home / "config.toml").write_text("[limits]\nlongSelection = 40\n")
    await install_bridge(sandbox)
    model.call("write", {"file_path": "worker.py", "content": "size = 10\nretries = 2\n"}, "On it.")
    model.say("I wrote the worker, and this sentence is past the limit for a passage.")
    async with vscode(sandbox) as code, WebDsh(sandbox, model) as dsh:
        await dsh.create("Write the worker")
        await code.open_latest()

        # VS Code's own way to comment, which leads to the same question about a long passage.
        gutter = code.editor.locator(".comment-range-glyph")
        await expect(gutter.first).to_be_attached()
        await code.keyboard.press("Shift+End")
        await code.command("Comments: Add Comment on Current Selection")
        await expect(code.page.locator(".comment-form .monaco-editor.focused")).to_be_visible()
        await code.keyboard.insert_text("say less")
        await code.keyboard.press("Control+Enter")
        await code.answer("Save Note")
        await expect(code.thread_of("say less")).to_contain_text("Note 1")

        # From any reply of a turn, it is the last that is answered again.
        await code.select("On it.")
        await code.command("Postil: Answer Again")
        assert "answer again?" in await code.answer("Cancel")

        await code.command("Postil: Show a Turn's Changes")
        await expect(code.tab).to_contain_text("Turn 1 changes")
        await code.note("retries = 2", "why two?")
        await expect(code.lines).to_contain_text("+retries = 2[2]")

        # A note on unsaved text follows its words.
        await code.open_file("worker.py")
        await code.keyboard.insert_text("unsaved = True\n")
        await code.note("unsaved", "is this needed?", key="Control+Alt+m")
        await code.keyboard.press("Control+Home")
        await code.keyboard.insert_text("import os\n")
        await code.command("Postil: Go to Note...")
        await code.pick("is this needed?")
        await code.cursor_is_before("unsaved[3] = True")
        await expect(gutter).to_have_count(1)
        settings = sandbox.work / ".vscode/settings.json"
        settings.parent.mkdir()
        settings.write_text('{"postil.gutterInFiles": true}')
        await expect(gutter.nth(1)).to_be_attached()
        await code.command("Postil: Add Note on Whole Reply or File")
        await code.type("add tests")
        await code.send()
        await expect(code.thread_of("add tests")).to_contain_text("scripted answer to note 4")
        notes = ("say less", "why two?", "is this needed?", "add tests")
        assert [model.requests[-1].count(note) for note in notes] == [1, 1, 1, 1]

        await code.command("Postil: Go to Note...")
        await code.pick("why two?")
        await expect(code.tab).to_contain_text("Turn 1 changes")
        await expect(code.thread_of("why two?")).to_contain_text("scripted answer to note 2")
        settings.write_text('{"postil.expandNotes": false}')
        await expect(code.thread_of("why two?")).to_have_count(0)
        settings.write_text("{}")
        await expect(code.thread_of("why two?")).to_be_visible()

        # Any other agent, through the clipboard.
        await code.copy("Shard by tenant.")
        await code.command("Postil: Review Clipboard Text")
        await expect(code.tab).to_contain_text("Clipboard")
        await code.select("tenant")
        await code.keyboard.press("Shift+F10")
        await code.menu("Add Note")
        await code.type("what about large ones?")
        await code.save()
        await code.send()
        await expect(code.toast_of("on the clipboard")).to_be_visible()
        await expect(code.status).to_contain_text("1 handed off")
        await code.copy(answer(await code.clipboard()))
        await code.press(code.thread_of("Paste the message to your agent"), "Paste Answer")
        await expect(code.thread_of("large ones")).to_contain_text("scripted answer to note 1")

        # A note on a file goes to the session that it names, whichever was looked at since.
        await code.open_file("worker.py")
        await code.select("retries")
        await code.keyboard.press("Control+Alt+m")
        await code.type("per tenant?")
        tabs = code.page.locator(".tab")
        await code.click(tabs.filter(has_text="Turn 1 changes"))
        await expect(code.status).to_contain_text("DeepSeek Harness")
        await code.click(tabs.filter(has_text="worker.py"))
        await code.click(code.field)
        await code.send()

        async def handed_off():
            return "per tenant?" in await code.clipboard()

        await until(handed_off, "the note on the clipboard")
