"""Puts the questions of a Codex that Postil started to the user, as yes or no."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from postil.core.refusal import Reason, Refusal
from postil.hosts.port import Approval


class Approvals:
    def __init__(self, approve: Callable[[Approval], Awaitable[bool]]) -> None:
        self._approve = approve
        # A request to change files names only its item, which was announced just before.
        self._paths: dict[str, list[str]] = {}

    async def handle(self, method: str, params: dict[str, Any]) -> object:
        match method, params:
            case "item/started", {"item": {"type": "fileChange", "id": item, "changes": changes}}:
                self._paths[item] = [change["path"] for change in changes]
            case "item/completed", {"item": {"id": item}}:
                self._paths.pop(item, None)
            case "item/commandExecution/requestApproval", _:
                network = params.get("networkApprovalContext") or {}
                extra = params.get("additionalPermissions")
                allowed = await self._ask(
                    "shell",
                    params.get("command"),
                    network and f"Network access to {network.get('host')}",
                    extra and f"With permissions {json.dumps(extra)}",
                    params.get("reason"),
                )
                return {"decision": "accept" if allowed else "decline"}
            case "item/fileChange/requestApproval", _:
                root = params.get("grantRoot")
                allowed = await self._ask(
                    "apply_patch",
                    *self._paths.get(params["itemId"], ()),
                    root and f"Write access to {root}",
                    params.get("reason"),
                )
                return {"decision": "accept" if allowed else "decline"}
            case "item/permissions/requestApproval", _:
                wanted = {name: value for name, value in params["permissions"].items() if value}
                allowed = await self._ask("permissions", json.dumps(wanted), params.get("reason"))
                return {"permissions": wanted if allowed else {}, "scope": "turn"}
            case "mcpServer/elicitation/request", _:
                # A form with no fields is how Codex asks whether an MCP tool may run.
                form = params.get("requestedSchema")
                plain = isinstance(form, dict) and not form.get("properties")
                if plain and await self._ask(params["serverName"], params["message"]):
                    return {"action": "accept", "content": {}}
                return {"action": "decline"}
            case "item/tool/requestUserInput", _:
                return {"answers": {}}
            case _:
                raise Refusal(Reason.UNAVAILABLE, f"Postil does not answer {method}.")
        return None

    async def _ask(self, tool: str, *details: object) -> bool:
        detail = "\n".join(str(line) for line in details if line)
        return await self._approve(Approval(tool, detail))
