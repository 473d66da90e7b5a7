"""Drives the packaged extension in real VS Code: code-server, shown in Chromium."""

import json
import os
import re
import shutil
import subprocess
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlencode

import anyio
import psutil
from playwright.async_api import async_playwright, expect

from tests.harness.programs import ROOT, TOOLS, require
from tests.harness.waiting import PATIENCE, until

EXTENSION = ROOT / "editors/vscode"
REMOTE_CLI = TOOLS / "vscode/share/code-server/lib/vscode/bin/remote-cli"

SETTINGS = {
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
    "extensions.autoCheckUpdates": False,
    "extensions.autoUpdate": False,
    "workbench.enableExperiments": False,
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.reduceMotion": "on",
    "chat.disableAIFeatures": True,
    "git.enabled": False,
    "remote.autoForwardPorts": False,
    "files.autoSave": "off",
    "editor.cursorBlinking": "solid",
}
BROWSER = "chromium-headless-shell"
BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

# On the activity bar, below its icons.
_BLANK_SPOT = (20, 600)

_AFTER_CURSOR = """() => {
  const editor = document.querySelector(".editor-group-container.active .monaco-editor");
  if (!editor) return null;
  const { left, top, height } = editor.querySelector(".cursor").getBoundingClientRect();
  const line = [...editor.querySelector(".view-lines").children].find(
    (each) => Math.abs(each.getBoundingClientRect().top - top) < height / 2,
  );
  if (!line) return null;
  let rest = "";
  const nodes = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
  for (let node; (node = nodes.nextNode()); ) {
    for (let at = 0; at < node.length; at++) {
      const character = new Range();
      character.setStart(node, at);
      character.setEnd(node, at + 1);
      const { x, width } = character.getBoundingClientRect();
      if (x + width / 2 > left) rest += node.data[at];
    }
  }
  return rest.replaceAll("\\u00a0", " ");
}"""

_TOP_LINE = """(lines) => {
  const tops = [...lines.children].map((it) => [it.getBoundingClientRect().top, it.innerText]);
  return tops.sort(([one], [other]) => one - other)[0];
}"""

expect.set_options(timeout=PATIENCE * 1000)


def packaged():
    vsix = require(EXTENSION / "postil.vsix", "vscode")
    sources = [EXTENSION / "package.json", *(EXTENSION / "src").rglob("*.ts")]
    written = [path for path in sources if "generated" not in path.parts]
    stale = [path.name for path in written if path.stat().st_mtime > vsix.stat().st_mtime]
    assert not stale, f"{vsix.name} is older than {stale}: run `.ci/install vscode`"
    return vsix


def descendant(parent, argument):
    for process in parent.children(recursive=True):
        with suppress(psutil.Error):
            if argument in process.cmdline():
                return process
    return None


def assert_confined(process, sandbox):
    """It has the sandbox's home and programs, and besides them only VS Code's own command."""
    env = process.environ()
    assert env["HOME"] == str(sandbox.home)
    assert env["PATH"].split(os.pathsep) == [str(REMOTE_CLI), str(sandbox.bin)]


@asynccontextmanager
async def vscode(sandbox, settings=None):
    """A window on the sandbox's project, with the extension installed."""
    entry = require("vscode/share/code-server/out/node/entry.js", "vscode")
    chromium = require(shutil.which(BROWSER) or BROWSER, "vscode")
    data = sandbox.root / "vscode"
    # The conda wrapper would take whichever node is on PATH.
    command = [TOOLS / "vscode/bin/node", entry, "--disable-telemetry", "--disable-update-check"]
    command += ["--user-data-dir", data, "--extensions-dir", data / "extensions"]
    # Without VSCODE_CLI it asks a login shell for the environment, and gets the system's PATH.
    env = {**sandbox.env, "EXTENSIONS_GALLERY": "{}", "VSCODE_CLI": "1"}
    (data / "User").mkdir(parents=True, exist_ok=True)
    (data / "User/settings.json").write_text(json.dumps({**SETTINGS, **(settings or {})}))
    await anyio.run_process([*command, "--install-extension", packaged()], env=env)

    command += ["--auth", "none", "--bind-addr", "127.0.0.1:0"]
    command += ["--disable-workspace-trust", "--disable-proxy"]
    log = sandbox.root / "code-server.log"
    with log.open("wb") as output:
        server = await anyio.open_process(
            command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(
                executable_path=chromium, args=BROWSER_FLAGS, env=sandbox.env
            )
            page = await browser.new_page(
                viewport={"width": 1280, "height": 1000},
                permissions=["clipboard-read", "clipboard-write"],
            )
            page.set_default_timeout(PATIENCE * 1000)
            listening = await until(
                lambda: re.search(r"listening on (http://127\S+)", log.read_text()), "code-server"
            )
            window = Window(page, psutil.Process(server.pid))
            await page.goto(f"{listening[1]}?{urlencode({'folder': sandbox.work})}")
            await window.ready()
            assert_confined(await window.process("--type=extensionHost"), sandbox)
            try:
                yield window
            except Exception as failure:
                failure.add_note(f"On screen:\n{await page.inner_text('body')}")
                raise
            finally:
                await browser.close()
    finally:
        server.terminate()
        await server.wait()


class Window:
    """What a user can do and see. Properties and the `*_of` methods give Playwright locators."""

    def __init__(self, page, server):
        self.page = page
        self.keyboard = page.keyboard
        self._server = server
        self.status = page.locator('.statusbar-item[id="postil.postil.status"]')
        self.cursor = page.locator('[id="status.editor.selection"]')
        self.tab = page.locator(".editor-group-container.active .tab.active")
        self.editor = page.locator(".editor-group-container.active .monaco-editor").first
        self.lines = self.editor.locator(".view-lines").first
        self.field = page.locator(".review-widget .edit-textarea .monaco-editor")
        self.dialog = page.locator(".monaco-dialog-box")
        self.picker = page.locator(".quick-input-widget")

    def thread_of(self, text):
        return self.page.locator(".review-widget").filter(has_text=text)

    def toast_of(self, text):
        return self.page.locator(".notification-toast").filter(has_text=text)

    def row_of(self, text):
        return self.page.locator(".sidebar .monaco-list-row").filter(has_text=text)

    async def ready(self):
        await expect(self.page.locator('.activitybar [aria-label^="Postil"]').first).to_be_visible()

    async def reload(self):
        await self.page.reload()
        await self.ready()

    async def process(self, argument):
        """The process that VS Code started with this argument."""
        return await until(lambda: descendant(self._server, argument), f"VS Code's {argument}")

    async def command(self, title):
        await self.keyboard.press("F1")
        await self.pick(title, typed=f">{title}")

    async def pick(self, text, typed=None):
        await self.picker.locator("input[type=text]").fill(typed or text)
        exact = re.compile(f"^{re.escape(text)}$" if typed else re.escape(text))
        await self.click(self.picker.locator(".label-name").filter(has_text=exact).first)

    async def click(self, what):
        """Then move away, or a tooltip would cover the next target."""
        await what.click()
        await self.page.mouse.move(*_BLANK_SPOT)

    async def open_latest(self):
        await self.keyboard.press("Control+Alt+p")
        await expect(
            self.page.locator('.monaco-editor.focused[data-uri^="postil:"]')
        ).to_be_visible()

    async def open_file(self, name):
        await self.keyboard.press("Control+p")
        await self.pick(name)
        await expect(self.tab).to_contain_text(name)
        await expect(self.editor).to_contain_class("focused")

    async def focus_editor(self):
        """A tree that has the keyboard takes it back as it redraws, even from the palette."""
        await self.editor.locator(".native-edit-context, textarea.inputarea").first.focus()

    async def see_at_end(self, text):
        async def arrived():
            await self.keyboard.press("Control+End")
            return text in (await self.lines.inner_text()).replace("\u00a0", " ")

        await until(arrived, f"{text!r} at the end")

    async def select(self, words):
        """Select the first occurrence of `words`, by the editor's own search."""
        await self.focus_editor()
        await self.keyboard.press("Control+Home")
        await self.keyboard.press("Control+f")
        search = self.editor.locator(".find-widget.visible").get_by_role("textbox", name="Find")
        await search.fill("")
        await search.fill(words)
        await expect(self.cursor).to_contain_text(f"({len(words)} selected)")
        # Escape alone would go to a notification, if one is showing.
        await self.keyboard.press("Shift+Escape")
        await expect(self.editor.locator(".find-widget.visible")).to_have_count(0)

    async def type(self, text):
        """Add to the open note, once it has taken the keyboard by itself."""
        await expect(self.field).to_contain_class("focused")
        await self.keyboard.insert_text(text)

    async def save(self):
        await self.keyboard.press("Control+Enter")
        await self.closed()

    async def closed(self):
        await expect(self.field).to_have_count(0)
        await expect(self.editor).to_contain_class("focused")

    async def note(self, words, text, key="Enter"):
        await self.select(words)
        await self.keyboard.press(key)
        await self.type(text)
        await self.save()

    async def send(self):
        await self.keyboard.press("Control+Alt+Enter")

    async def answer(self, button):
        """Press a button of the dialog, and return what the dialog said."""
        choice = self.dialog.get_by_role("button", name=button, exact=True)
        await expect(choice).to_be_visible()
        said = await self.dialog.inner_text()
        await self.click(choice)
        return said

    async def press(self, where, button):
        """Press a button of a thread, a row or a notification."""
        await where.hover()
        await self.click(where.get_by_role("button", name=button).first)

    async def menu(self, title):
        # A menu ignores clicks for its first moments, but not keys.
        item = self.page.get_by_role("menuitem", name=title).first
        await item.hover()
        await self.keyboard.press("Enter")
        await self.page.mouse.move(*_BLANK_SPOT)

    async def cursor_is_before(self, words):
        async def there():
            return (await self.page.evaluate(_AFTER_CURSOR) or "").startswith(words)

        await until(there, f"the cursor to be before {words!r}")

    async def top_line(self):
        return await self.lines.evaluate(_TOP_LINE)

    async def clipboard(self):
        return await self.page.evaluate("navigator.clipboard.readText()")

    async def copy(self, text):
        await self.page.evaluate("text => navigator.clipboard.writeText(text)", text)
