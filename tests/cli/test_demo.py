"""`postil demo` passes, fails and is interrupted, and each time leaves nothing behind."""

import signal

import psutil
import pytest

from tests.cli.shell import Done, until
from tests.harness import nvim


@pytest.fixture(autouse=True)
def nothing_is_left(sandbox):
    def running():
        homes = (
            (it.info["environ"] or {}).get("HOME", "") for it in psutil.process_iter(["environ"])
        )
        return [home for home in homes if home.startswith(str(sandbox.root))]

    yield
    until(lambda: not running(), "the demo's processes to end")
    assert [*sandbox.root.glob("tmp/*"), *sandbox.home.iterdir(), *sandbox.work.iterdir()] == []


def shadow_dsh(sandbox, source):
    """Put a module in place of the package that carries DSH."""
    (sandbox.bin / "deepseek_harness_runtime.py").write_text(source)
    sandbox.env["PYTHONPATH"] = str(sandbox.bin)


def test_the_tour(postil):
    tour = postil("demo")
    position = 0
    for step in ("scripted", "draft", "queued → withdrawn", "sending → failed", "→ sent", "once"):
        position = tour.out.index(step, position)
    assert tour.out.count("processed") == tour.out.count("exact") == 2
    assert max(map(len, tour.out.splitlines())) <= 80
    assert tour.err == ""


def test_an_interruption(postil):
    demo = postil.start("demo")
    assert any(b"crashes" in line for line in demo.stdout)
    demo.send_signal(signal.SIGINT)
    assert Done(demo).expect(130).err.strip() == ""


def test_a_step_that_fails(postil, sandbox):
    shadow_dsh(sandbox, "bundled_runtime_path = lambda: '/bin/false'")
    assert "The demo failed" in postil("demo", code=1).err


def test_missing_programs_are_named(postil, sandbox):
    assert "no nvim on your PATH" in postil("demo", "--editor", "nvim", code=1).err
    shadow_dsh(sandbox, "raise ImportError")
    assert "pip install '.[dsh]'" in postil("demo", code=1).err


def test_in_neovim(postil, sandbox):
    sandbox.link("nvim", nvim.program())
    postil.terminal("demo", "--editor", "nvim").see("uploader").type(":qa!\r").end()
