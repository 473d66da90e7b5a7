"""The directory, model and permissions that a thread last ran with.

What Codex cannot restore on a resume it takes from today's config.toml, and then logs as the
thread's own. So the permissions are always spelled out, and the answer is checked as well.
"""

from typing import Any, Self

from attrs import frozen

from postil.core.refusal import Reason, Refusal
from postil.hosts import jsonl
from postil.hosts.codex import records

# From the narrowest to the widest, as a rollout names them and as the app-server does.
_KINDS = ("read-only", "workspace-write", "danger-full-access")
_REPORTED = ("readOnly", "workspaceWrite", "dangerFullAccess")


@frozen
class Sandbox:
    kind: str = "read-only"
    network: bool = False
    # Where it may write, besides its directory.
    roots: frozenset[str] = frozenset()
    slash_tmp: bool = False
    tmpdir: bool = False
    # It has limits that the fields above cannot express, or that something outside Codex set.
    custom: bool = False

    @classmethod
    def of_profile(cls, profile: dict[str, Any], cwd: str) -> Self:
        files, network = profile.get("file_system") or {}, profile.get("network") == "enabled"
        if profile["type"] == "disabled":
            return cls("danger-full-access")
        if profile["type"] != "managed" or files.get("type") == "unrestricted":
            return cls("danger-full-access", custom=profile["type"] != "managed" or not network)
        access = {_place(entry["path"], cwd): entry["access"] for entry in files["entries"]}
        writable = {place for place, granted in access.items() if granted == "write"}
        return cls(
            "workspace-write" if writable else "read-only",
            network,
            frozenset(place for place in writable - {cwd} if not place.startswith(":")),
            ":slash_tmp" in writable,
            ":tmpdir" in writable,
            custom=":root" not in access
            or not {*access.values()} <= {"read", "write"}
            or (bool(writable) and cwd not in writable),
        )

    @classmethod
    def of_policy(cls, policy: dict[str, Any]) -> Self:
        kind = policy.get("type") or policy.get("mode")
        return cls(
            kind if kind in _KINDS else "read-only",
            policy.get("network_access") is True,
            frozenset(policy.get("writable_roots", ())),
            not policy.get("exclude_slash_tmp"),
            not policy.get("exclude_tmpdir_env_var"),
            custom=kind not in _KINDS,
        )

    def covers(self, reported: dict[str, Any], cwd: str) -> bool:
        """Whether the sandbox that an app-server reports allows nothing more than this one."""
        kind = reported["type"]
        if self.kind == "danger-full-access":
            return True
        if kind not in _REPORTED[: _KINDS.index(self.kind) + 1]:
            return False
        if reported.get("networkAccess") and not self.network:
            return False
        return kind == "readOnly" or (
            {*reported.get("writableRoots", ())} <= {cwd, *self.roots}
            and (self.slash_tmp or bool(reported.get("excludeSlashTmp")))
            and (self.tmpdir or bool(reported.get("excludeTmpdirEnvVar")))
        )


@frozen
class ThreadSettings:
    cwd: str
    provider: str | None = None
    model: str | None = None
    effort: str | None = None
    approval: Any = "untrusted"
    reviewer: str = "user"
    sandbox: Sandbox = Sandbox()
    # The name of its permission profile, if it has one. Codex's own begin with a colon.
    profile: str | None = None
    # Codex restores the model by itself, with details that a resume request has no words for.
    restored: bool = False

    @classmethod
    def read(cls, record: bytes, cwd: str, provider: str | None, *, restored: bool) -> Self:
        """A thread whose settings cannot be read gets the narrowest permissions."""
        try:
            payload = jsonl.decode(record, records.UNTYPED).payload
            given = payload.get("thread_settings", payload)
            approval, own_cwd = given["approval_policy"], str(given.get("cwd") or cwd)
            if profile := given.get("permission_profile"):
                sandbox = Sandbox.of_profile(profile, own_cwd)
            else:
                sandbox = Sandbox.of_policy(given["sandbox_policy"])
            return cls(
                own_cwd,
                provider,
                given.get("model"),
                given.get("effort"),
                # Codex has dropped the first, and reads it as the second.
                "on-request" if approval == "on-failure" else approval,
                given.get("approvals_reviewer") or "user",
                sandbox,
                (given.get("active_permission_profile") or {}).get("id"),
                restored,
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            return cls(cwd, provider)

    @property
    def depends_on_config(self) -> bool:
        """Its profile is one that config.toml defines, perhaps in another way by now."""
        return self.profile is not None and not self.profile.startswith(":")

    def overrides(self) -> dict[str, Any]:
        """Refuses permissions that cannot be asked for."""
        sandbox = self.sandbox
        config: dict[str, Any] = {}
        asked = {
            "cwd": self.cwd,
            "approvalPolicy": self.approval,
            "approvalsReviewer": self.reviewer,
            "config": config,
        }
        if self.profile:
            asked["permissions"] = self.profile
        elif sandbox.custom:
            raise _other_permissions()
        else:
            asked["sandbox"] = sandbox.kind
            config["sandbox_workspace_write"] = {
                "network_access": sandbox.network,
                "writable_roots": sorted(sandbox.roots),
                "exclude_slash_tmp": not sandbox.slash_tmp,
                "exclude_tmpdir_env_var": not sandbox.tmpdir,
            }
        if not self.restored:
            asked |= {"model": self.model, "modelProvider": self.provider}
            config |= {"model_reasoning_effort": self.effort} if self.effort else {}
        return asked

    def check(self, resumed: dict[str, Any]) -> None:
        """Refuse a thread that came back with a wider sandbox, or other approvals or provider."""
        approval = resumed["approvalPolicy"]
        # A granular policy is an object, whose defaults are not all written down.
        same = approval == self.approval or {type(approval), type(self.approval)} == {dict}
        reviewed = (resumed.get("approvalsReviewer", "user") == "user") == (self.reviewer == "user")
        if not (same and reviewed and self.sandbox.covers(resumed["sandbox"], self.cwd)):
            raise _other_permissions()
        if self.provider not in (None, resumed["modelProvider"]):
            raise _not_as_it_was("with another model provider")


def _place(path: dict[str, Any], cwd: str) -> str:
    """A folder, or a colon and the name of a special one."""
    if path["type"] == "path":
        return str(path["path"])
    value = path.get("value") or {"kind": path["type"]}
    return cwd if value == {"kind": "project_roots"} else f":{value['kind']}"


def _other_permissions() -> Refusal:
    return _not_as_it_was("with other permissions than it had")


def _not_as_it_was(how: str) -> Refusal:
    message = (
        f"Codex would resume this session {how}. Open it with `codex resume`, then send again."
    )
    return Refusal(Reason.UNAVAILABLE, message)
