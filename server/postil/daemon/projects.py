"""Which directories count as one project."""

import ntpath
import os
import re
import unicodedata
from collections.abc import Callable
from functools import cache
from pathlib import Path

_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")


def same_project_as(cwd: str) -> Callable[[str], bool]:
    """A test for: that directory, or any other of its Git worktree. It blocks."""
    project = _project(cwd)
    return cache(lambda other: bool(other) and _project(other) == project)


def _project(directory: str) -> str:
    if _WINDOWS_PATH.match(directory) and os.name != "nt":
        return ntpath.normcase(ntpath.normpath(directory))
    try:
        path = Path(os.path.realpath(directory))
        root = next((each for each in (path, *path.parents) if (each / ".git").exists()), path)
    except (OSError, ValueError):
        return directory
    return unicodedata.normalize("NFC", os.path.normcase(root))
