"""The commands about Postil itself: serve, setup, doctor, stop and demo."""

import os
import time

import click

from postil import election, home, relay
from postil.cli import naming, terminal
from postil.cli.failures import Declined, Disconnected, Exit, Failure, Json
from postil.cli.invocation import Invocation, at_most_one, command, flag

_MARKS = {"ok": ("✓", "green"), "info": ("·", "dim"), "problem": ("✗", "red")}


@click.command()
@flag("--standalone", help="Be the daemon, in the foreground.")
def serve(standalone: bool) -> None:
    """Speak the protocol on standard input and output, for editors."""
    # Every valid form is routed by `postil.__main__` before click is imported.
    raise click.UsageError("Run `postil serve` or `postil serve --standalone`, and nothing else.")


@command("setup", session=False)
@click.argument("host")
@flag("--undo", help="Take it out again.")
def setup(run: Invocation, host: str, undo: bool) -> Exit:
    """Let Postil reach an agent's open sessions.

    HOST is dsh, claude or codex. No other command changes an agent's settings.
    """
    return _report(run, run.client.request("setup", host=host, undo=undo)["findings"])


@command("doctor", session=False)
def doctor(run: Invocation) -> Exit:
    """Say what was found, and what to do about the rest."""
    try:
        findings = run.client.request("doctor")["findings"]
    except Failure as failure:
        log = home.log_path(home.directory(os.environ))
        cause = failure.message.removesuffix(f" Its log is {log}")
        findings = [
            {"topic": "daemon", "level": "problem", "message": cause},
            {"topic": "log", "level": "info", "message": log},
        ]
    return _report(run, findings)


def _report(run: Invocation, findings: list[Json]) -> Exit:
    if run.json:
        terminal.as_json({"findings": findings})
    else:
        width = max((len(each["topic"]) for each in findings), default=0)
        for each in findings:
            mark = _MARKS.get(each["level"], _MARKS["info"])
            terminal.say(mark, (f" {each['topic']:<{width}}  ", "bold"), each["message"])
            if fix := each.get("fix"):
                terminal.say(" " * (width + 4), (fix, "cyan"))
    return Exit.REFUSED if any(each["level"] == "problem" for each in findings) else Exit.OK


@command("stop")
@flag("--force", help="Even while it is delivering, or running an agent.")
@flag("--turn", help="Stop the agent's running turn instead.")
@click.pass_context
def stop(context: click.Context, /, run: Invocation, force: bool, turn: bool) -> None:
    """Stop the daemon, or with --turn the agent's turn.

    The daemon starts again when it is needed, and loses nothing.
    """
    at_most_one(force=force, turn=turn)
    if turn:
        session = naming.session(run, _busy)
        busy = session.state["activity"] in ("running", "needsApproval")
        session.request("stop")
        said = "Stopped the turn." if busy else "No turn was running."
        return run.result({"session": session.key, "stopped": busy}, said)
    if context.get_parameter_source("named_session") is click.core.ParameterSource.COMMANDLINE:
        raise click.UsageError("--session needs --turn.")
    directory = home.directory(os.environ)
    if (daemon := election.holder(directory)) is None:
        return run.result({"stopped": False}, "Postil is not running.")
    _quit(run, force)
    deadline = time.monotonic() + relay.PATIENCE_SECONDS
    # An editor may start the next daemon at once, so wait for this one only.
    while election.holder(directory) == daemon:
        if time.monotonic() > deadline:
            raise Failure("RUNNING", f"The daemon (process {daemon}) has not stopped.")
        time.sleep(0.02)
    return run.result({"stopped": True}, "Stopped.")


def _busy(_: Invocation, sessions: list[Json]) -> list[Json]:
    return [each for each in sessions if each["activity"] in ("running", "needsApproval")]


def _quit(run: Invocation, force: bool) -> None:
    try:
        run.client.request("quit", force=force)
    except Disconnected:
        pass
    except Failure as refusal:
        if refusal.reason != "RUNNING" or force or not run.interactive:
            raise
        terminal.remark(refusal.message)
        if not terminal.confirm("Stop it anyway?"):
            raise Declined from None
        _quit(run, force=True)


@click.command()
@click.option("--editor", type=click.Choice(["nvim"]), help="Try it yourself, in this editor.")
def demo(editor: str | None) -> None:
    """Watch a whole review, with no key and no network.

    It runs the real DeepSeek Harness against a scripted model, in a throwaway home.
    """
    from postil.demo import tour

    tour.main(editor)
