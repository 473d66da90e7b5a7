"""VS Code without the program, without the daemon, after a restart, and with hostile text."""

import json

import anyio
from playwright.async_api import expect

from postil import election
from postil.demo.model import answer
from tests.harness.client import kill_daemon_of_an_editor
from tests.harness.vscode import assert_confined, vscode
from tests.harness.waiting import until

COMMAND_LINK = "[run me](command:workbench.action.quickOpen)"


async def test_it_explains_recovers_and_trusts_no_text(sandbox, model, dsh, connect):
    model.say("Use a bounded queue and retry twice.")
    session = f"dsh:{await dsh.create('Design the worker')}"
    (sandbox.bin / "postil").unlink()
    planted = sandbox.work / "planted"
    planted.write_text(f"#!/bin/sh\ntouch {sandbox.work}/ran\n")
    planted.chmod(0o755)
    (sandbox.work / ".vscode").mkdir()
    (sandbox.work / ".vscode/settings.json").write_text(json.dumps({"postil.path": str(planted)}))

    async def stop():
        await anyio.run_process([sandbox.postil, "stop"], env=sandbox.env)
        await expect(code.status).to_contain_text("stopped")

    async def stored(text):
        client = await connect()

        async def has_it():
            buffers = (await client.call("open", session=session))["buffers"]
            return [buffer["text"] for buffer in buffers] == [text]

        await until(has_it, f"the daemon to hold {text!r}")

    async with vscode(sandbox) as code:
        # The workspace's choice of program is ignored, and the user is told what to install.
        await code.keyboard.press("Control+Alt+p")
        await expect(code.toast_of('Cannot find "postil"')).to_contain_text("uv tool install")
        await code.press(code.toast_of("Cannot find"), "How to Install")
        await expect(code.page.locator(".gettingStartedContainer")).to_be_visible()
        assert not (sandbox.work / "ran").exists()
        # Not by the palette, which closes when that page takes the keyboard.
        await code.press(code.tab, "Close")
        sandbox.link("postil", sandbox.postil)
        await code.open_latest()
        assert_confined(await code.process("serve"), sandbox)

        # The daemon dies under an empty note, then under a half-typed one.
        await code.select("bounded queue")
        await code.keyboard.press("Enter")
        await code.type("")
        await kill_daemon_of_an_editor(sandbox)
        await code.type("why ")
        await stored("why ")
        await kill_daemon_of_an_editor(sandbox)
        await code.type("bounded")
        await stored("why bounded")

        # A restart brings back the tab and the text.
        await code.reload()
        await expect(code.tab).to_contain_text("Design the worker")
        await expect(code.status).to_contain_text("1 unfinished")
        await code.press(code.toast_of("1 unfinished note"), "Resume")
        await code.type("?")
        await code.save()
        await expect(code.thread_of("why bounded?")).to_contain_text("“bounded queue”")

        # So it does for a half-edited reply, which the daemon does not keep.
        await code.command("Postil: Edit Reply")
        await code.type(" Then give")
        await expect(code.field).to_contain_text("Then give")
        await code.keyboard.press("Escape")
        await code.closed()
        await code.reload()
        await expect(code.thread_of("why bounded?")).to_be_visible()
        await code.command("Postil: Edit Reply")
        await expect(code.field).to_contain_text("retry twice. Then give")
        await code.press(code.thread_of("Then give"), "Discard")
        await code.closed()

        # `postil stop` holds, even with the sessions on screen, until a command or a keystroke.
        await stop()
        await code.command("Postil: Focus on Sessions View")
        await expect(code.page.get_by_text("Postil is stopped")).to_be_visible()
        assert election.holder(str(sandbox.postil_home)) is None
        await expect(code.toast_of("")).to_have_count(0)
        await code.select("Use a")
        await code.keyboard.press("Enter")
        await code.type("")
        await expect(code.row_of("Design the worker")).to_be_visible()
        await stop()
        await code.type("typed while stopped")
        await expect(code.status).not_to_contain_text("stopped")
        await stored("typed while stopped")
        await code.press(code.thread_of("typed while stopped"), "Discard")
        await code.closed()

        # Neither a note nor an answer loads an image or offers a command.
        fetched = []
        code.page.on("request", lambda request: fetched.append(request.url))
        image = f"{model.url.replace('http:', 'https:')}/pixel.png"
        hostile = (
            f"**bold** ![inline]({image}) ![named][ref] <img src='{image}'> {COMMAND_LINK}"
            f"\n\n[ref]: {image}"
        )
        await code.note("retry twice", f"my note {hostile}")
        model.say(
            lambda request: answer(request.unanswered[-1]).replace(
                "This is the scripted answer to note 2.", f"its answer {hostile}"
            )
        )
        await code.send()
        thread = code.thread_of("my note")
        await expect(thread).to_contain_text("its answer")
        await code.select("twice")
        await code.command("Show or Focus Hover")
        hover = code.editor.locator(".monaco-hover").filter(has_text="my note")
        for shown in (
            thread.locator(".comment-body").first,
            thread.locator(".comment-body").last,
            hover,
        ):
            await expect(shown).to_contain_text("run me")
            assert await shown.locator("img, a[data-href^='command:workbench']").count() == 0
        await expect(thread.locator(".comment-body strong")).to_have_text(["bold", "bold"])
        assert [url for url in fetched if "pixel" in url] == []

        # Nor does a notification that quotes such text.
        await code.keyboard.press("Escape")
        (sandbox.work / "list.txt").write_text(COMMAND_LINK)
        await code.open_file("list.txt")
        await code.note(COMMAND_LINK, "odd", key="Control+Alt+m")
        await code.keyboard.press("Control+a")
        await code.keyboard.insert_text("gone")
        await code.command("Postil: Go to Note...")
        await code.pick("odd")
        await expect(code.toast_of("cannot find")).to_contain_text("command:workbench")
        assert await code.toast_of("cannot find").locator("a[href^='command:']").count() == 0

        await code.command("Postil: Get Started")
        await code.page.get_by_role("button", name="Check Setup", exact=True).click()
        await expect(code.tab).to_contain_text("Postil setup")
