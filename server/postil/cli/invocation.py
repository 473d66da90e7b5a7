"""What every command shares: its connection, `--json`, and the questions that refusals lead to."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import click

from postil.cli import terminal
from postil.cli.client import Client
from postil.cli.failures import Declined, Exit, Failure
from postil.cli.session import Session

F = TypeVar("F", bound=Callable[..., Any])

# For a refusal that the user can overrule: the param that does it, its flag, and the question.
_CONSENTS = {
    "NOT_LIVE": ("startAgent", "--start-agent", "Start the agent? It may edit files."),
    "UNCERTAIN": ("force", "--force", "Go on? The agent may get these notes twice."),
    "RUNNING": ("stop", "--stop", "Stop the running turn and go on?"),
    "LONG_SELECTION": ("confirmLong", "--long", "Quote all of it?"),
}


class Invocation:
    def __init__(self, *, as_json: bool, named_session: str | None) -> None:
        self.json = as_json
        self.named_session = named_session
        self.interactive = not as_json and terminal.can_ask()
        self.client = Client()

    def result(self, value: object, *line: terminal.Part) -> None:
        """A result that is one line for people."""
        if self.json:
            terminal.as_json(value)
        else:
            terminal.say(*line)

    def hint(self, text: str) -> None:
        if not self.json:
            terminal.hint(text)

    def confirm(self, facts: str, question: str) -> None:
        """Go on only with the user's yes, which `--yes` gives in advance."""
        if not self.interactive:
            raise Failure("UNCONFIRMED", facts, hint="Add --yes to go on.")
        terminal.remark(facts)
        if not terminal.confirm(question):
            raise Declined

    def insist(self, session: Session, method: str, **params: object) -> Any:
        """A request. A refusal that one of its params, now False, overrules becomes a question."""
        while True:
            try:
                # Consent that was not given is left unsaid, as a script would leave it.
                given = {name: value for name, value in params.items() if value is not False}
                return session.request(method, **given)
            except Failure as refusal:
                param, flag, question = _CONSENTS.get(refusal.reason, ("", "", ""))
                if params.get(param) is not False:
                    raise
                if not self.interactive:
                    raise refusal.hinting(f"Add {flag} to go on.") from None
                terminal.remark(refusal.message)
                if not terminal.confirm(question):
                    raise Declined from None
                params[param] = True


def command(name: str, *, session: bool = True) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command of a function that takes an `Invocation` and may return an `Exit`."""

    def decorate(function: Callable[..., Exit | None]) -> click.Command:
        @functools.wraps(function)
        def invoke(as_json: bool, named_session: str | None = None, **options: object) -> Exit:
            run = Invocation(as_json=as_json, named_session=named_session)
            try:
                return function(run, **options) or Exit.OK
            finally:
                run.client.close()

        made = click.command(name)(invoke)
        if session:
            click.option(
                "-s",
                "--session",
                "named_session",
                metavar="KEY",
                envvar="POSTIL_SESSION",
                callback=filled,
                help="The session, or the start of its key.",
            )(made)
        click.option("--json", "as_json", is_flag=True, help="Print JSON, and never ask.")(made)
        return made

    return decorate


def filled(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    """An empty name, as from a variable that is not set, must not stand for the default."""
    if name == "":
        raise click.BadParameter("it is empty.")
    return name


def flag(*names: str, help: str) -> Callable[[F], F]:
    return click.option(*names, is_flag=True, help=help)


def at_most_one(**given: object) -> None:
    """Each keyword is the name of an option."""
    names = [f"--{name.replace('_', '-')}" for name, value in given.items() if value]
    if len(names) > 1:
        raise click.UsageError(f"{names[0]} and {names[1]} do not go together.")


start_agent_option = flag("--start-agent", help="Start the agent if the session is closed.")
