"""`postil demo`: one whole review, over the real protocol, with the real DSH in a throwaway home.

Only the model is scripted. Every status on screen came from the daemon, and every claim is checked.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import anyio

from postil import election
from postil.cli import display, editing, terminal
from postil.cli.client import Client
from postil.cli.failures import Failure, Json
from postil.cli.session import Session
from postil.cli.terminal import Part, say
from postil.core import markers, prompt
from postil.demo import dsh, neovim
from postil.demo.model import Request, ScriptedModel
from postil.demo.sandbox import Sandbox

QUESTION = "Uploads get lost under load. What should we do?"
REPLY = (
    "Put a **bounded queue** in front of the uploader.\n"
    "If an upload fails, retry twice and then drop it."
)
# The words, the note on them, and the scripted answer.
REVIEW = [
    ("bounded queue", "Why bounded?", "So that a slow upload cannot use up the memory."),
    ("drop it", "Never drop a user's file.", "Agreed. It goes to a folder of failed uploads."),
]
_ANY_OTHER_ANSWER = "This model is scripted. A real one would answer your note here."
# What Neovim needs from the user's own environment in order to draw.
_TERMINAL_VARIABLES = re.compile(r"(COLOR)?TERM\w*|COLORFGBG|NO_COLOR|TMUX|VIM(RUNTIME)?")


def main(editor: str | None) -> None:
    _require_programs(editor)
    say(("Postil", "bold"), " is code review for what a coding agent says.")
    say(("The agent here is the real DeepSeek Harness (DSH), in a throwaway home.", "dim"))
    say(("Its model is scripted, so there is no key and no network. Starting DSH…", "dim"))
    try:
        with _stage() as tour:
            tour.begin()
            if editor:
                tour.hand_over_to_neovim()
            else:
                tour.run()
    except (dsh.DshFailed, TimeoutError) as error:
        raise Failure("DEMO", f"The demo failed. {str(error) or 'DSH did not answer.'}") from None
    say()
    say("To do this with your own agent, begin with ", ("postil doctor", "bold"), ".")


def _require_programs(editor: str | None) -> None:
    if sys.platform == "win32":
        raise Failure("UNAVAILABLE", "The demo needs Linux or macOS. On Windows, run it in WSL.")
    try:
        dsh.executable()
    except (dsh.DshFailed, OSError):
        raise Failure(
            "UNAVAILABLE",
            "The demo needs DeepSeek Harness, which comes with Postil's `dsh` extra.",
            hint="From a checkout of Postil: pip install '.[dsh]', or uv tool install '.[dsh]'",
        ) from None
    if editor and not shutil.which(editor):
        raise Failure("UNAVAILABLE", f"There is no {editor} on your PATH.")
    if editor and not (terminal.can_ask() and sys.stdout.isatty()):
        raise Failure("UNAVAILABLE", "--editor needs a terminal.")


@contextmanager
def _stage() -> Iterator["Tour"]:
    """However the demo ends, its processes and its files go with it."""
    with ExitStack() as stack:
        stack.enter_context(editing.unwinding())
        root = stack.enter_context(tempfile.TemporaryDirectory(prefix="postil-demo-"))
        tour = Tour(Sandbox(Path(root)), stack.enter_context(ScriptedModel(_answer)))
        stack.callback(tour.end)
        yield tour


def _answer(request: Request) -> str | None:
    batch = next(filter(None, map(prompt.read, request.unanswered)), None)
    if batch is None:
        return None
    scripted = {note: answer for _, note, answer in REVIEW}
    answers = [
        f"{markers.format_reply(batch.submission_id, note.id, ordinal)}\n"
        f"{scripted.get(note.text, _ANY_OTHER_ANSWER)}"
        for ordinal, note in enumerate(batch.notes, 1)
    ]
    ids = [note.id for note in batch.notes]
    return "\n\n".join([*answers, markers.format_acknowledgement(batch.submission_id, ids)])


class Tour:
    session: Session

    def __init__(self, sandbox: Sandbox, model: ScriptedModel) -> None:
        self.sandbox = sandbox
        self.model = model
        self.agent = dsh.UserDsh(sandbox, model)
        self.client = Client(sandbox.env)
        self.agent_session = "demo"
        self.notes: list[str] = []
        self._steps = 0
        # The last status printed for each batch.
        self._shown: dict[str, str] = {}
        self._trail_is_open = False

    def begin(self) -> None:
        findings = self.client.request("setup", host="dsh")["findings"]
        problems = [each["message"] for each in findings if each["level"] == "problem"]
        _check(not problems, f"setup to succeed. {' '.join(problems)}")
        self.model.say(REPLY)
        anyio.run(self.agent.start)
        anyio.run(self.agent.create, QUESTION, self.agent_session)
        listed = self.client.request("sessions", cwd=str(self.sandbox.work))["sessions"]
        _check(len(listed) == 1, "Postil to find DSH's session")
        self.session = Session(self.client, listed[0]["session"])
        self.client.listeners.append(self._print_statuses)

    def run(self) -> None:
        self.read()
        self.write_notes()
        withdrawn = self.send_and_withdraw()
        failed = self.send_into_a_crash()
        self.retry(failed, withdrawn)
        self.locate()

    def read(self) -> None:
        self._step("The agent replies", "postil show")
        question, reply = self.session.request("messages")["messages"]
        _check(reply["text"] == REPLY, "the reply as the model wrote it")
        _row("you", question["text"])
        for position, line in enumerate(reply["text"].splitlines()):
            _row("" if position else "agent", line)

    def write_notes(self) -> None:
        self._step("Select some words, and write a note on them", "postil note")
        for words, text, _ in REVIEW:
            buffer = self.session.request("capture", target={"exact": words})["buffer"]
            note = self.session.request("save", bufferId=buffer["bufferId"], text=text)[
                "annotation"
            ]
            _check(note["status"] == "draft", "a draft")
            self.notes.append(note["annotationId"])
            self._print_note(note)

    def send_and_withdraw(self) -> str:
        self._step("Send them while the agent is busy, then take them back", "postil withdraw")
        busy = self.model.hold("The tests pass.")
        anyio.run(self.agent.prompt, self.agent_session, "Run the tests.")
        self._await("DSH to be busy", lambda: busy.held)
        batch = self._submit()
        self._await_status(batch, "queued")
        self.session.request("withdraw", submissionId=batch)
        self._await_status(batch, "withdrawn")
        self._await_notes("draft")
        _row("", "Both notes are ", ("drafts", "cyan"), " again.")
        busy.release()
        anyio.run(self.agent.wait, self.agent_session)
        return batch

    def send_into_a_crash(self) -> str:
        self._step("Send them again, just as DSH crashes", "postil send")
        # Frozen, DSH cannot take the batch before it is killed.
        self.agent.process.send_signal(signal.SIGSTOP)
        batch = self._submit()
        self._await_status(batch, "sending")
        anyio.run(self.agent.kill)
        self._await_status(batch, "failed")
        self._end_trail()
        for line in textwrap.wrap(self.session.batches[batch]["error"], 68):
            _row("", (line, "dim"))
        return batch

    def retry(self, batch: str, withdrawn: str) -> None:
        self._step("Start DSH again, and retry", "postil retry")
        self.agent = dsh.UserDsh(self.sandbox, self.model)
        anyio.run(self.agent.start)
        anyio.run(self.agent.resume, self.agent_session)
        self._await("Postil to find DSH", lambda: self._can("send"))
        self.session.request("retry", submissionId=batch)
        self._await("the turn to end", lambda: self.session.batches[batch].get("outcome"))
        self._await_notes("processed")
        for note, (_, _, answer) in zip(self.notes, REVIEW, strict=True):
            _check(self.session.notes[note]["answer"]["text"] == answer, "each note's own answer")
            self._print_note(self.session.notes[note])
        seen = [request.batches for request in self.model.requests if request.batches]
        _check(seen == [[batch]], f"the model to get {batch} once and {withdrawn} never: {seen}")
        _row("", ("✓ ", "green"), "The model got this batch once, and the withdrawn one never.")

    def locate(self) -> None:
        self._step("Each note is still on its words", "postil locate")
        for note, (words, _, _) in zip(self.notes, REVIEW, strict=True):
            place = self.session.request("locate", annotationId=note)
            _check(place["match"] == "exact", f"to find “{words}”")
            start, end = place["range"]["start"], place["range"]["end"]
            line = self.session.request("document")["text"].split("\n")[start["line"]]
            first, last = start["character"], end["character"]
            _check(line[first:last] == words, f"“{words}” at the note's range")
            _row(display.status("exact"), line[:first], (words, "reverse"), line[last:])

    def hand_over_to_neovim(self) -> None:
        self.session.close()
        program, *arguments = neovim.command(self.session.key)
        env = {name: value for name, value in os.environ.items() if _TERMINAL_VARIABLES.match(name)}
        found = os.path.abspath(shutil.which(program) or program)
        ended = subprocess.run(
            [found, *arguments], cwd=self.sandbox.work, env=env | self.sandbox.env
        )
        _check(ended.returncode == 0, "Neovim to end normally")

    def end(self) -> None:
        with editing.handling(dict.fromkeys(("SIGINT", "SIGTERM", "SIGHUP"), signal.SIG_IGN)):
            if hasattr(self.agent, "process"):
                anyio.run(self.agent.kill)
            # A relay that is still starting the daemon must finish first.
            self.client.close()
            # Nothing in this home is worth an orderly stop.
            home = str(self.sandbox.postil_home)
            while (daemon := election.holder(home)) is not None:
                if daemon:
                    with suppress(ProcessLookupError):
                        os.kill(daemon, signal.SIGKILL)
                time.sleep(0.02)
        self._end_trail()

    def _submit(self) -> str:
        return str(self.session.request("submit")["submission"]["submissionId"])

    def _can(self, capability: str) -> bool:
        return bool(self.session.state["capabilities"][capability]["available"])

    def _await(self, what: str, condition: Callable[[], object]) -> None:
        _check(self.session.until(condition, dsh.PATIENCE), what)

    def _await_status(self, batch: str, status: str) -> None:
        self._await(f"the batch to be {status}", lambda: self._shown.get(batch) == status)

    def _await_notes(self, status: str) -> None:
        notes = self.session.notes
        self._await(status, lambda: all(notes[each]["status"] == status for each in self.notes))
        self._end_trail()

    def _print_statuses(self, method: str, change: Json) -> None:
        for batch in change.get("submissions", ()) if method == "postil/statusChanged" else ():
            if self._shown.get(batch["submissionId"]) != batch["status"]:
                self._shown[batch["submissionId"]] = batch["status"]
                lead = " → " if self._trail_is_open else f"   {'batch':<11}"
                say((lead, "dim"), display.status(batch["status"]), end="")
                self._trail_is_open = True

    def _end_trail(self) -> None:
        if self._trail_is_open:
            self._trail_is_open = False
            say()

    def _print_note(self, note: Json) -> None:
        _row(display.status(note["status"]), (f"{display.passage(note)}  ", "dim"), note["text"])
        if answer := note.get("answer"):
            _row("", ("│ ", "green"), answer["text"])

    def _step(self, title: str, command: str) -> None:
        self._steps += 1
        say()
        say((f"{self._steps}  {title:<58}", "bold"), (command, "dim"))


def _row(label: Part, *parts: Part) -> None:
    text, style = (label, "dim") if isinstance(label, str) else label
    say((f"   {text:<11}", style), *parts)


def _check(fact: object, expected: str) -> None:
    if not fact:
        raise Failure("DEMO", f"The demo failed: it expected {expected}.")
