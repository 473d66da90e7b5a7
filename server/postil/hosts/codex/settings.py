"""The directory, model and permissions that a thread last ran with."""

from typing import Any, Self

from attrs import frozen

from postil.core.refusal import Reason, Refusal
from postil.hosts import jsonl
from postil.hosts.codex import records

# From the narrowest to the widest, as a rollout names them and as the app-server does.
_SANDBOXES = ("read-only", "workspace-write", "danger-full-access")
_REPORTED = ("readOnly", "workspaceWrite", "dangerFullAccess")


@frozen
class ThreadSettings:
    cwd: str
    model: str | None = None
    effort: str | None = None
    approval: Any = "untrusted"
    sandbox: str = "read-only"
    # Codex restores all of it by itself, with details that a resume request has no words for.
    restored: bool = False

    @classmethod
    def read(cls, record: bytes, cwd: str, *, restored: bool) -> Self:
        """A thread whose settings cannot be read gets the narrowest permissions."""
        try:
            payload = jsonl.decode(record, records.UNTYPED).payload
            given = payload.get("thread_settings", payload)
            approval = given["approval_policy"]
            return cls(
                str(given.get("cwd") or cwd),
                given.get("model"),
                given.get("effort"),
                # Codex has dropped the first, and reads it as the second.
                "on-request" if approval == "on-failure" else approval,
                _sandbox(given),
                restored,
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            return cls(cwd)

    def overrides(self) -> dict[str, Any]:
        if self.restored:
            return {"cwd": self.cwd}
        return {
            "cwd": self.cwd,
            "model": self.model,
            "approvalPolicy": self.approval,
            "sandbox": self.sandbox,
            "config": {"model_reasoning_effort": self.effort} if self.effort else None,
        }

    def check(self, resumed: dict[str, Any]) -> None:
        """Refuse a thread that came back with other approvals or a wider sandbox."""
        sandbox, approval = resumed["sandbox"]["type"], resumed["approvalPolicy"]
        width = _REPORTED.index(sandbox) if sandbox in _REPORTED else len(_REPORTED) - 1
        # A granular policy is an object, whose defaults are not all written down.
        same = approval == self.approval or {type(approval), type(self.approval)} == {dict}
        if width > _SANDBOXES.index(self.sandbox) or not same:
            raise Refusal(
                Reason.UNAVAILABLE,
                "Codex would resume this session with other permissions than it had. "
                "Open it with `codex resume`, then send again.",
            )


def _sandbox(given: dict[str, Any]) -> str:
    if profile := given.get("permission_profile"):
        files = profile.get("file_system") or {}
        if profile["type"] != "managed" or files.get("type") == "unrestricted":
            return "danger-full-access"
        writes = any(entry["access"] == "write" for entry in files.get("entries", ()))
        return "workspace-write" if writes else "read-only"
    policy = given["sandbox_policy"]
    name = policy.get("type") or policy.get("mode")
    return str(name) if name in _SANDBOXES else "read-only"
