"""A disk that is full, read-only or damaged, under the real executable."""

import contextlib
import os
import shutil
import sqlite3
import subprocess

import pytest

from tests.harness.client import daemon_of, kill_daemon, refused
from tests.harness.dsh_logs import SyntheticLog
from tests.harness.waiting import until

KEY = "dsh:synthetic"


@pytest.fixture(autouse=True)
def log(sandbox):
    written = SyntheticLog(sandbox)
    written.turn("Design it.", "Use a bounded queue and retry twice.")
    return written


@pytest.fixture
def disk(sandbox):
    """POSTIL_HOME on a small file system of its own, which really fills up."""
    home = sandbox.postil_home
    home.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", home]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a file system needs root")
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


def fill(disk):
    with contextlib.suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


async def stop(client, sandbox):
    await client.call("quit")
    await until(lambda: daemon_of(sandbox) is None, "the daemon to stop")


async def test_a_full_disk_refuses_the_save_keeps_the_text_and_recovers(disk, sandbox, connect):
    writer, reader = await (await connect()).open(KEY), await (await connect()).open(KEY)
    earlier = await writer.note("twice", "saved in time")
    buffer = await writer.begin("bounded")
    fill(disk)

    with refused("STORE", match="disk is full"):
        await writer.save(bufferId=buffer, text="precious")
    await reader.until(buffer, text="precious")
    assert list(reader.annotations) == [earlier]
    assert (await reader.locate(annotationId=earlier))["match"] == "exact"
    findings = (await reader.client.call("doctor"))["findings"]
    assert [each["level"] for each in findings if each["topic"] == "Store"] == ["problem"]

    (disk / "filler").unlink()
    await writer.save(bufferId=buffer, text="precious")
    await kill_daemon(sandbox)
    notes = (await (await connect()).open(KEY)).annotations.values()
    assert [note["text"] for note in notes] == ["saved in time", "precious"]


async def test_a_read_only_home_is_named_and_nothing_is_lost(disk, sandbox, connect):
    client = await connect()
    note = await client.session(KEY).note("twice")
    await stop(client, sandbox)

    def remount(mode):
        return not subprocess.run(["mount", "-o", f"remount,{mode}", disk]).returncode

    await until(lambda: remount("ro"), "the daemon's files to close")
    with pytest.raises(Exception, match="Read-only file system"):
        await connect()
    assert remount("rw")
    assert list((await (await connect()).open(KEY)).annotations) == [note]


async def test_a_store_that_another_program_has_locked_refuses_and_recovers(sandbox, connect):
    session = await (await connect()).open(KEY)
    buffer = await session.begin("bounded")
    with contextlib.closing(sqlite3.connect(sandbox.postil_home / "store.sqlite3")) as other:
        other.execute("BEGIN IMMEDIATE")
        with refused("STORE", match="locked"):
            await session.save(bufferId=buffer, text="precious")
    assert session.buffers[buffer]["text"] == "precious"
    assert (await session.save(bufferId=buffer, text="precious"))["annotation"]["status"] == "draft"


@pytest.mark.parametrize("at", [0, 4096 * 2], ids=["header", "page"])
async def test_a_damaged_store_is_set_aside_and_the_user_is_told(at, sandbox, connect):
    client = await connect()
    await client.session(KEY).note("twice")
    await stop(client, sandbox)
    store = sandbox.postil_home / "store.sqlite3"
    damaged = bytearray(store.read_bytes())
    damaged[at : at + 200] = b"\xff" * 200
    store.write_bytes(damaged)

    client = await connect()
    message = await client.told("damaged")
    (kept,) = sandbox.postil_home.glob("damaged-*/store.sqlite3")
    assert str(kept) in message
    assert await client.session(KEY).note("bounded")
    assert any(str(kept) in each["message"] for each in (await client.call("doctor"))["findings"])
    assert kept.read_bytes() == damaged


async def test_a_session_is_followed_when_the_system_has_no_watches_left(sandbox, connect, log):
    starved = 'echo 0 >/proc/sys/user/max_inotify_instances && exec "$@"'
    unshare = [shutil.which("unshare"), "--map-root-user"]
    if not unshare[0] or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this needs a user namespace")
    client = await connect([*unshare, "sh", "-c", starved, "-", sandbox.postil, "serve"])
    session = await client.open(KEY)
    for _ in range(2):
        told = len(client.notifications)
        reply = log.turn("Go on.", "Done.")
        await until(lambda told=told: client.notifications[told:], "a notification")
        assert (await session.messages())["lastReply"] == reply


async def test_an_old_copy_of_a_transcript_is_removed(sandbox, connect):
    sandbox.postil_home.mkdir(mode=0o700)
    (cache := sandbox.postil_home / "cache").mkdir()
    for name in ("old", "new"):
        (cache / name).touch()
    os.utime(cache / "old", (0, 0))
    await connect()
    await until(lambda: [path.name for path in cache.iterdir()] == ["new"], "the old one to go")
