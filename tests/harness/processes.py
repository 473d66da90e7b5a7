"""The processes that belong to one sandbox."""

import contextlib

import psutil


def processes_in(box):
    """Detached processes included: only what this test started has the sandbox as its HOME."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("HOME") == str(box.home):
                found.append(process)
    return found
