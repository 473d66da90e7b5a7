"""Finding sessions and turns in VS Code, rewriting history, and a delivery that fails."""

from playwright.async_api import expect

from postil.demo.dsh import UserDsh
from tests.harness.dsh import Gate, install_bridge, occupy
from tests.harness.dsh_logs import SyntheticLog
from tests.harness.vscode import vscode


async def test_older_turns_rewrites_failures_and_approvals(sandbox, model):
    long = SyntheticLog(sandbox, "long")
    for turn in range(1, 26):
        long.turn(f"Question {turn}", f"Finding {turn}.")
    long.title("The long one")
    sandbox.env["DSH_PERMISSION_MODE"] = "read-only"
    gate = Gate(sandbox)
    await install_bridge(sandbox)
    async with vscode(sandbox) as code, UserDsh(sandbox, model, patches=[gate.patch]) as dsh:
        model.say("Use a lock.", "Use two locks.")
        session = await dsh.create("Fix the race")
        await dsh.ask(session, "Go on")

        await code.command("Postil: Open Session...")
        await code.pick("The long one")
        await code.cursor_is_before("Finding 25.")
        await code.keyboard.press("Control+Home")
        await code.click(code.editor.get_by_role("button", name="Show older turns"))
        await code.cursor_is_before("Finding 5.")

        # A new turn moves neither the cursor nor the view.
        await code.select("Finding 9.")
        before = await code.cursor.inner_text(), await code.top_line()
        height = await code.lines.evaluate("lines => lines.offsetHeight")
        long.turn("Question 26", "Finding 26.")
        await expect(code.lines).not_to_have_js_property("offsetHeight", height)
        assert (await code.cursor.inner_text(), await code.top_line()) == before

        await code.command("Postil: Focus on Sessions View")
        await code.click(code.row_of("Fix the race"))
        await code.cursor_is_before("Use two locks.")

        # Answer again, with a note. Nothing happens without a yes.
        await code.note("a lock", "which lock?")
        await code.command("Postil: Answer Again")
        assert "1 later turn" in await code.answer("Cancel")
        assert len(model.requests) == 2
        model.say("Use the queue's lock.")
        await code.command("Postil: Answer Again")
        await code.answer("Answer Again with 1 Note")
        await expect(code.lines).to_contain_text("Use the queue's lock.")
        await expect(code.thread_of("which lock?")).to_contain_text("out of context")
        assert "which lock?" in model.requests[-1]
        assert "Use two locks." not in model.requests[-1]

        await code.select("queue's lock")
        await code.command("Postil: Edit Reply")
        await code.type(" Hold it")
        await code.keyboard.press("Escape")
        await code.closed()
        await code.command("Postil: Edit Reply")
        await code.type(" briefly.")
        await code.keyboard.press("Control+Enter")
        await code.answer("Replace")
        await code.closed()
        await expect(code.lines).to_contain_text("edited by you")

        # Edit and resend, during the turn that it replaces.
        hold = await occupy(dsh, model, session, "Add tests", "Too late.")
        assert "Hold it briefly." in hold.request
        await code.see_at_end("Add tests")
        await code.select("Add tests")
        model.say("Here are the benchmarks.")
        await code.command("Postil: Edit and Resend Prompt")
        await code.type(" and benchmarks")
        await code.keyboard.press("Control+Enter")
        await code.answer("Resend")
        await code.answer("Stop and Continue")
        await code.closed()
        await dsh.wait(session)
        assert model.requests[-1].count("Add tests") == 1
        assert "Add tests and benchmarks" in model.requests[-1]

        # DSH crashes while it takes a batch. Discarding that gives the note back.
        async def crash_while_sending(agent):
            gate.close()
            await code.command("Postil: Send Notes")
            await gate.reached()
            await agent.kill()
            gate.open()
            await expect(code.status).to_contain_text("1 failed")

        await code.see_at_end("Here are the benchmarks.")
        await code.note("the benchmarks", "write them down")
        await crash_while_sending(dsh)
        await code.command("Notifications: Clear All Notifications")
        await code.press(code.thread_of("write them down"), "Discard Message")
        await expect(code.status).to_contain_text("1 draft")
        await code.command("Postil: Send Notes")
        assert "Copy to Clipboard" in await code.answer("Cancel")
        listed = code.row_of("Fix the race").filter(has_text="DeepSeek Harness")
        await expect(listed).to_contain_text("closed")

        async with UserDsh(sandbox, model, patches=[gate.patch]) as again:
            await again.resume(session)
            await expect(listed).not_to_contain_text("closed")
            await crash_while_sending(again)

        # The retry needs consent to start an agent, which needs consent to write.
        wider = {"sandbox_permissions": "workspace-write", "justification": "to save it"}
        model.call("write", {"file_path": "denied.txt", "content": "x", **wider})
        long = {"content": "word " * 250 + "the very end"}
        model.call("write", {"file_path": "allowed.txt", **wider, **long})
        await code.command("Postil: Retry Message")
        await code.answer("Start DeepSeek Harness")
        await expect(code.status).to_contain_text("needs approval")
        await code.press(code.toast_of("denied.txt"), "Deny")
        await code.press(code.toast_of("allowed.txt"), "Read It All")
        await expect(code.tab).to_contain_text("Tool request")
        await code.see_at_end("end")
        await code.press(code.toast_of("allowed.txt"), "Allow")
        await code.command("View: Close Editor")
        await expect(code.thread_of("write them down")).to_contain_text("processed")
        assert [path.name for path in sandbox.work.iterdir()] == ["allowed.txt"]
        assert model.requests[-1].count("write them down") == 1
