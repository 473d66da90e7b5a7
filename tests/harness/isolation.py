"""Cuts the test run off from the user's home, variables and network."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP_LOOPBACK_RUNNING = 0x49

KEPT = ("PATH", "CI", "TERM", "COLUMNS", "TMPDIR")
KEPT_PREFIXES = ("PYTEST_", "POSTIL_TEST_")


def clear_environment(home):
    for name in list(os.environ):
        if name not in KEPT and not name.startswith(KEPT_PREFIXES):
            del os.environ[name]
    os.environ.update(HOME=str(home), LANG="C.UTF-8")


def network_is_loopback_only():
    names = [name for _, name in socket.if_nameindex()]
    routes = Path("/proc/net/route")
    return names == ["lo"] or (routes.exists() and len(routes.read_text().splitlines()) <= 1)


def leave_network():
    """Move this process and its children into a network namespace, where the system allows it."""
    if sys.platform != "linux" or network_is_loopback_only():
        return
    uid, gid = os.getuid(), os.getgid()
    flags = CLONE_NEWNET if uid == 0 else CLONE_NEWNET | CLONE_NEWUSER
    if ctypes.CDLL(None).unshare(flags) != 0:
        return
    if uid != 0:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as probe:
        fcntl.ioctl(probe, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP_LOOPBACK_RUNNING))
