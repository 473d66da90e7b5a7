"""Drives the packaged extension in real VS Code: code-server, shown in Chromium."""

import json
import os
import re
import shutil
import subprocess
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import anyio
import psutil
from playwright.async_api import async_playwright, expect

from tests.harness.processes import processes_in
from tests.harness.programs import ROOT, TOOLS, require
from tests.harness.waiting import PATIENCE, until

EXTENSION = ROOT / "editors/vscode"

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
    "files.autoSave": "off",
    "editor.cursorBlinking": "solid",
}
BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

_AFTER_CURSOR = """() => {
  const editor = document.querySelector(".editor-group-container.active .monaco-editor");
  const { left, top, height } = editor.querySelector(".cursor").getBoundingClientRect();
  const rest = document.caretRangeFromPoint(left + 1, top + height / 2);
  const line = rest?.startContainer.parentElement.closest(".view-line");
  if (!line) return null;
  rest.setEndAfter(line);
  return rest.toString().replaceAll("\\u00a0", " ");
}"""

expect.set_options(timeout=PATIENCE * 1000)


def packaged():
    vsix = require(EXTENSION / "postil.vsix", "vscode")
    sources = [EXTENSION / "package.json", *(EXTENSION / "src").rglob("*.ts")]
    written = [path for path in sources if "generated" not in path.parts]
    stale = [path.name for path in written if path.stat().st_mtime > vsix.stat().st_mtime]
    assert not stale, f"{vsix.name} is older than {stale}: run `.ci/install vscode`"
    return vsix


def extension_host(sandbox):
    for process in processes_in(sandbox):
        with suppress(psutil.Error):
            if "--type=extensionHost" in process.cmdline():
                return process
    return None


@asynccontextmanager
async def vscode(sandbox, settings=None):
    """A window on the sandbox's project, with the extension installed."""
    entry = require("vscode/share/code-server/out/node/entry.js", "vscode")
    chromium = require(shutil.which("chromium") or "chromium", "vscode")
    data = sandbox.root / "vscode"
    # The conda wrapper would take whichever node is on PATH.
    command = [TOOLS / "vscode/bin/node", entry, "--disable-telemetry", "--disable-update-check"]
    command += ["--user-data-dir", data, "--extensions-dir", data / "extensions"]
    # Without VSCODE_CLI it asks a login shell for the environment, and gets the system's PATH.
    env = {**sandbox.env, "EXTENSIONS_GALLERY": "{}", "VSCODE_CLI": "1"}
    (data / "User").mkdir(parents=True, exist_ok=True)
    settings_file = data / "User/settings.json"
    settings_file.write_text(json.dumps({**SETTINGS, **(settings or {})}))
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
            window = Window(page, settings_file)
            await page.goto(f"{listening[1]}?{urlencode({'folder': sandbox.work})}")
            await window.ready()
            host = await until(lambda: extension_host(sandbox), "the extension host")
            folders = [Path(folder) for folder in host.environ()["PATH"].split(os.pathsep)]
            assert [it for it in folders if not it.is_relative_to(TOOLS)] == [sandbox.bin]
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

    def __init__(self, page, settings_file):
        self.page = page
        self.keyboard = page.keyboard
        self._settings_file = settings_file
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

    def configure(self, settings):
        before = json.loads(self._settings_file.read_text())
        self._settings_file.write_text(json.dumps({**before, **settings}))

    async def command(self, title):
        await self.keyboard.press("F1")
        await self.pick(title, typed=f">{title}")

    async def pick(self, text, typed=None):
        await self.picker.locator("input[type=text]").fill(typed or text)
        exact = re.compile(f"^{re.escape(text)}$" if typed else re.escape(text))
        await self.picker.locator(".label-name").filter(has_text=exact).first.click()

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

    async def select(self, words):
        """Select the first occurrence of `words`, by the editor's own search."""
        await self.editor.locator(".native-edit-context, textarea.inputarea").first.focus()
        await self.keyboard.press("Control+Home")
        await self.keyboard.press("Control+f")
        search = self.editor.locator(".find-widget.visible").get_by_role("textbox", name="Find")
        await search.fill("")
        await search.fill(words)
        await expect(self.cursor).to_contain_text(f"({len(words)} selected)")
        await self.keyboard.press("Escape")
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
        await choice.click()
        return said

    async def press(self, where, button):
        """Press a button of a thread, a row or a notification."""
        await where.hover()
        await where.get_by_role("button", name=button).first.click()

    async def menu(self, title):
        # A menu ignores clicks for its first moments, but not keys.
        item = self.page.get_by_role("menuitem", name=title)
        await item.hover()
        await self.keyboard.press("Enter")

    async def cursor_is_before(self, words):
        async def there():
            return (await self.page.evaluate(_AFTER_CURSOR) or "").startswith(words)

        await until(there, f"the cursor to be before {words!r}")

    async def clipboard(self):
        return await self.page.evaluate("navigator.clipboard.readText()")

    async def copy(self, text):
        await self.page.evaluate("text => navigator.clipboard.writeText(text)", text)
