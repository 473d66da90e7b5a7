"""The processes that belong to one sandbox."""

import contextlib

import psutil


def processes_in(box, fits=lambda process: True):
    """Detached processes included: only what this test started has the sandbox as its HOME.

    One that ends while `fits` looks at it is passed over.
    """
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("HOME") == str(box.home) and fits(process):
                found.append(process)
    return found
