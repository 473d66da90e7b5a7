"""The examples of protocol.md, as one conversation with a real DSH."""

import json

from pygls.exceptions import JsonRpcException

from tests.conformance import manual
from tests.conformance.stage import REPLY
from tests.conformance.traffic import covers
from tests.harness.waiting import until

NEED_AN_IDLE_AGENT = {"postil/targets", "postil/previewRewrite", "postil/export"}


def filled(value, names):
    if isinstance(value, dict):
        return {key: filled(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [filled(item, names) for item in value]
    return names[value] if isinstance(value, str) and value.startswith("$") else value


def fits(expected, found, names):
    """Lists match by length and position, objects by subset. Binds new names as it goes."""
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(
            key in found and fits(item, found[key], names) for key, item in expected.items()
        )
    if isinstance(expected, list):
        return (
            isinstance(found, list)
            and len(found) == len(expected)
            and all(fits(*pair, names) for pair in zip(expected, found, strict=True))
        )
    if isinstance(expected, str) and expected.startswith("$"):
        return names.setdefault(expected, found) == found
    return expected == found


@covers(*manual.EXAMPLE_METHODS, "STALE", "NOT_FOUND")
async def test_the_examples_are_a_real_conversation(dsh, model, connect, sandbox):
    model.say(REPLY)
    agent_session = await dsh.create("Design it.")
    client = await connect()
    names = {"$cwd": str(sandbox.work)}
    for line in manual.EXAMPLES:
        arrow, rest = line.split(" ", 1)
        if arrow == "-->":
            method, params = rest.split(" ", 1)
            params = filled(json.loads(params), names)
            if method in NEED_AN_IDLE_AGENT:
                await dsh.wait(agent_session)
                await client.session(names["$session"]).until_activity("idle")
            asked, since, result, error = line, len(client.notifications), None, None
            if method in manual.NOTIFICATIONS:
                client.protocol.notify(method, params)
            elif method == "postil/open":
                result = (await client.open(params["session"])).state
            else:
                try:
                    result = await client.call(method.removeprefix("postil/"), **params)
                except JsonRpcException as refusal:
                    error = {"code": refusal.code, "message": refusal.message, "data": refusal.data}
        elif arrow == "<~~":
            expected = json.loads(rest.removeprefix("postil/statusChanged "))

            def notified(expected=expected, since=since):
                return any(fits(expected, n, dict(names)) for n in client.notifications[since:])

            await until(notified, line)
        elif rest.startswith("error "):
            assert fits(json.loads(rest[6:]), error, names), (asked, line, error or result)
        else:
            assert error is None, (asked, error)
            assert fits(json.loads(rest), result, names), (asked, line, result)
    assert max(len(request.batches) for request in model.requests) == 1
