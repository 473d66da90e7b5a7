import re
from pathlib import Path

import pytest

from postil.core.settings import Limits, Settings
from postil.daemon import config

HOSTS = ("dsh", "codex", "claude")
EVERYTHING = """\
enabled = false  # für später
autoAttach = false
locale = "zh"

[limits]
notesPerBatch = 1
batchBytes = 2
noteBytes = 3
longSelection = 4
attachmentBytes = 5
fileBytes = 9_000_000

[sources]
files = false
diffs = false

[hosts]
dsh = true
codex = false
"""
CHANGED = Settings(
    False, False, "zh", Limits(1, 2, 3, 4, 5, 9_000_000), False, False, frozenset({"codex"})
)


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "config.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        settings, problems = config.load(path, hosts=HOSTS)
        assert all(problem.startswith(str(path)) for problem in problems)
        return settings, [problem.replace(str(path), "config.toml") for problem in problems]

    return load


def test_no_file_means_defaults(tmp_path):
    assert config.load(tmp_path / "config.toml") == (Settings(), [])


def test_an_unreadable_file_is_reported(tmp_path):
    settings, (problem,) = config.load(tmp_path)
    assert settings == Settings()
    assert "cannot be read" in problem


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_key_however_the_file_was_saved(load, encoding, newline):
    assert load(EVERYTHING.replace("\n", newline).encode(encoding)) == (CHANGED, [])


def test_utf16_is_named_as_the_cause(load):
    settings, (problem,) = load(EVERYTHING.encode("utf-16"))
    assert settings == Settings()
    assert "Save it as UTF-8" in problem


def test_other_toml_spellings(load):
    text = 'limits.noteBytes = 0x10\nhosts = { "dsh" = false }\nlocale = """\nzh"""\n[ sources ] #'
    expected = Settings(
        locale="zh", limits=Limits(note_bytes=16), disabled_hosts=frozenset({"dsh"})
    )
    assert load(text) == (expected, [])


@pytest.mark.parametrize(
    ("table", "line", "fix"),
    [
        ("", 'enabled = "no"', "true or false"),
        ("", "enabled = False", "not valid TOML. Set enabled to true or false"),
        ("", "enabled: false", "not valid TOML"),
        ("", 'locale = "fr"', '"en" or "zh"'),
        ("", "locale = zh", "with the quotes"),
        ("", "locale = [", "not valid TOML"),
        ("", "auto_attach = false", "Did you mean `autoAttach`?"),
        ("", "notesPerBatch = 5", "`notesPerBatch`, under `[limits]`"),
        ("", "limits = 5", "Write `[limits]`"),
        ("[limits]", 'locale = "zh"', "`locale`, above the first table"),
        ("[limits]", "notesPerBatch = 101", "from 1 to 100"),
        ("[limits]", "batchBytes = 524289", "from 1 to 524288"),
        ("[limits]", "noteBytes = 0", "1 or more"),
        ("[limits]", "noteBytes = true", "whole number"),
        ("[limits]", "fileBytes = 4MB", "such as 4194304"),
        ("[hosts]", "codx = false", "Did you mean `codex`?"),
        ("[hosts]", "other = false", "dsh, codex, claude"),
        ("[hosts]", "dsh = 0", "true or false"),
        ("", "[limit]", "Did you mean `[limits]`?"),
        ("", "[hosts", "Did you mean `[hosts]`?"),
    ],
)
def test_a_mistake_is_named_and_the_rest_applies(load, table, line, fix):
    settings, (problem,) = load(f"autoAttach = false\n{table}\n{line}\n[sources]\ndiffs = false\n")
    assert settings == Settings(auto_attach=False, diff_sources=False)
    assert problem.startswith(f"config.toml, line 3: `{line}`")
    assert fix in problem


def test_keys_under_a_bad_header_do_not_land_in_another_table(load):
    settings, problems = load("[hosts.codex]\nenabled = false\n")
    assert (settings, len(problems)) == (Settings(), 1)


def test_a_repeated_key_names_both_lines(load):
    settings, (problem,) = load('locale = "zh"\nlocale = "en"\n')
    assert settings.locale == "zh"
    assert "line 2" in problem
    assert "Line 1" in problem


def test_a_value_over_several_lines_is_one_mistake(load):
    settings, problems = load('locale = """\nenabled = false\n"""\ncolour = 1\n')
    assert settings == Settings()
    assert [re.search(r"line (\d+)", problem)[1] for problem in problems] == ["1", "4"]


def test_control_characters_do_not_reach_the_terminal(load):
    _, (problem,) = load("locale = \x1b[2J\n")
    assert "\\x1b[2J" in problem


def test_the_manual_shows_the_real_defaults_and_a_real_message(load):
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text(encoding="utf-8")
    defaults, message = re.findall(r"```\w+\n(.*?)\n```", manual, re.DOTALL)
    assert load(defaults) == (Settings(), [])
    assert load("\nauto_attach = false\n")[1] == [message]
