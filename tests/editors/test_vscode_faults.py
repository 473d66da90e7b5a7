"""VS Code without the program, without the daemon, after a restart, and with hostile text."""

import json

import psutil
from playwright.async_api import expect

from postil import election
from postil.demo.model import answer
from tests.harness.vscode import vscode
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

    def kill_daemon():
        daemon = psutil.Process(election.holder(str(sandbox.postil_home)))
        daemon.kill()
        return daemon.pid

    async def restarted(after):
        await until(
            lambda: election.holder(str(sandbox.postil_home)) not in (None, 0, after),
            "VS Code to start a daemon",
        )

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
        await expect(code.page.get_by_text("Install the postil program").first).to_be_visible()
        assert not (sandbox.work / "ran").exists()
        await code.command("View: Close All Editors")
        sandbox.link("postil", sandbox.postil)
        await code.open_latest()

        # The daemon dies under an empty note, then under a half-typed one.
        await code.select("bounded queue")
        await code.keyboard.press("Enter")
        await code.type("")
        await restarted(after=kill_daemon())
        await code.type("why ")
        await stored("why ")
        await restarted(after=kill_daemon())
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
