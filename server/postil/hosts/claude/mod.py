"""Installing the plugin mod through which a batch enters an open terminal."""

import json
import shutil
from importlib.resources import files as package_files
from pathlib import Path

from postil.hosts import durable
from postil.hosts.claude import files

# Raise this when `handover` can no longer work with a mod that an earlier release installed.
HANDOVER_VERSION = 1

_MANIFEST = ".claude-plugin/plugin.json"
_SETTINGS = "hooks/mail.js"
_DESCRIPTION = "Delivers the notes that you send from Postil"


class Mod:
    """Claude Code loads a plugin from `skills/` by itself, so no settings file is touched.

    The files are copies. They name neither Postil's program nor its package, only its home.
    """

    def __init__(self, root: Path, home: Path) -> None:
        self.folder = root / "skills" / "postil"
        self._mail = files.mail_folder(home)

    def usable(self) -> bool:
        return self._read(_SETTINGS) == self._settings()

    def current(self) -> bool:
        return all(self._read(name) == data for name, data in self._files().items())

    def foreign(self) -> bool:
        """The folder holds something else that is called postil."""
        ours = _DESCRIPTION.encode() in (self._read(_MANIFEST) or b"")
        return not ours and any(
            path.is_file() and path.suffix != ".partial" for path in self.folder.rglob("*")
        )

    def install(self) -> None:
        for name, data in self._files().items():
            if self._read(name) != data:
                durable.write(self.folder / name, data)

    def remove(self) -> None:
        shutil.rmtree(self.folder)

    def _files(self) -> dict[str, bytes]:
        """The manifest marks the folder as ours, so it is first. The settings make it usable."""
        manifest = {"name": "postil", "description": _DESCRIPTION}
        return {
            _MANIFEST: json.dumps(manifest).encode(),
            "hooks/register.js": (package_files(__package__) / "register.js").read_bytes(),
            "hooks/hooks.json": json.dumps({"modules": ["./register.js"]}).encode(),
            _SETTINGS: self._settings(),
        }

    def _settings(self) -> bytes:
        return (
            f"// Written by `postil setup claude`, for hand-over version {HANDOVER_VERSION}.\n"
            f"export const MAIL = {json.dumps(str(self._mail))};\n"
        ).encode()

    def _read(self, name: str) -> bytes | None:
        try:
            return (self.folder / name).read_bytes()
        except OSError:
            return None
