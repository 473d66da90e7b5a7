"""Opening long transcripts. They are synthetic and, like real ones, mostly tool output."""

import io
import json
import random
import shutil
import statistics
import threading
import time

import zstandard

from tests.bench.rig import Rig, Row, medians, peak_megabytes, timed
from tests.harness.claude import ClaudeLog
from tests.harness.codex_logs import SyntheticRollout
from tests.harness.dsh_logs import SyntheticLog

MB = 1_000_000
REPLY = "The queue is **bounded**.\n\n" + "More on it. " * 60


def _outputs():
    """The tool output of one turn: six results of 16 KB."""
    chance = random.Random(0)
    text = "".join(f'  {chance.getrandbits(200):x} = "ok"\n' for _ in range(1700))
    return [text[start : start + 16_000] for start in range(0, 96_000, 16_000)]


def dsh(sandbox, size):
    log = SyntheticLog(sandbox)
    log.grow_to(size)
    return f"dsh:{log.id}", log.path


def codex(sandbox, size):
    log, outputs = SyntheticRollout(sandbox.home / ".codex"), _outputs()
    while log.path.stat().st_size < size:
        log.turn("Go on.", REPLY, outputs)
    return f"codex:{log.thread}", log.path


def claude(sandbox, size):
    log, outputs = ClaudeLog(sandbox.home / ".claude"), _outputs()
    while not log.path.exists() or log.path.stat().st_size < size:
        log.prompt("Go on.")
        for output in outputs:
            log.call("make test")
            log.result(output)
        log.reply(REPLY)
    return f"claude:{log.path.stem}", log.path


def _parse_every_line(path):
    with path.open("rb") as file:
        if path.suffix == ".zstd":
            frames = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            file = io.BufferedReader(frames, 1 << 20)
        for line in file:
            json.loads(line)


def _open(client, key, **params):
    client.result("postil/open", {"session": key, **params})
    assert "bounded" in client.result("postil/document", {"session": key})["text"]


def opening():
    for name, write in (("DSH", dsh), ("Codex", codex), ("Claude Code", claude)):
        yield from _opening(name, write)


def _opening(name, write):
    with Rig() as rig:
        key, path = write(rig.sandbox, 100 * MB)

        def again():
            client = rig.postil()
            elapsed, _ = timed(lambda: _open(client, key))
            rig.stop(client)
            return elapsed

        def first():
            shutil.rmtree(rig.sandbox.postil_home / "cache", ignore_errors=True)
            return again()

        times = medians(5, first, again, lambda: timed(lambda: _parse_every_line(path))[0])
        yield Row.ratio(f"First open of 100 MB, {name}", times[0], times[2], 1)
        yield Row.ratio(f"Open again after a restart, {name}", times[1], times[2], 0.2)


def huge():
    with Rig() as rig:
        key, _ = dsh(rig.sandbox, 600 * MB)
        SyntheticLog(rig.sandbox, "other").turn("Design it.", REPLY)
        opener, other = rig.postil(), rig.postil()
        session = {"session": "dsh:other"}
        target = {**session, "target": {"exact": "bounded"}}
        other.result("postil/open", session)
        opening = threading.Thread(target=_open, args=(opener, key), kwargs={"workDoneToken": 1})
        opening.start()
        times = []
        while opening.is_alive():
            elapsed, captured = timed(lambda: other.result("postil/capture", target))
            save = {**session, "bufferId": captured["buffer"]["bufferId"], "text": "Why?"}
            times += elapsed, timed(lambda save=save: other.result("postil/save", save))[0]
            time.sleep(0.005)
        assert sum(each["method"] == "$/progress" for each in opener.unasked) > 2
        while not any((rig.sandbox.postil_home / "cache").glob("*")):
            time.sleep(0.05)
        # The cache is written in the background, and is part of the peak.
        time.sleep(2)
        ours, empty = peak_megabytes(rig.daemon), peak_megabytes(rig.empty_server().process.pid)
        yield Row.ratio("Peak memory on a 600 MB transcript", ours, empty, 3, "MB")
        p99 = statistics.quantiles(times, n=100, method="inclusive")[-1]
        yield Row(
            f"Another client's requests meanwhile, p99 of {len(times)}", p99, None, 50, "50 ms"
        )
