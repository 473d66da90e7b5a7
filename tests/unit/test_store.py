import sqlite3
from contextlib import closing

import pytest

from postil.core.annotation import Composer, Tombstone
from postil.core.refusal import Refusal
from postil.store import schema
from postil.store.store import Store

KEPT = Composer("nul \0, emoji 😀, quote ' and \u2028")


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "store.sqlite3"
    with closing(Store(path)) as store:
        store.write("s", {("composer", KEPT.id): KEPT}, None)
    return path


def version(database):
    return database.execute("PRAGMA user_version").fetchone()[0]


def test_a_later_step_migrates_once_and_keeps_the_records(path):
    later = [*schema.MIGRATIONS, "ALTER TABLE records ADD COLUMN extra TEXT"]
    with closing(sqlite3.connect(path)) as database:
        schema.migrate(database, later)
        schema.migrate(database, later)
        assert version(database) == len(later)
        assert database.execute("SELECT id, extra FROM records").fetchall() == [(KEPT.id, None)]


def test_a_step_that_fails_half_way_leaves_the_store_as_it_was(path):
    with closing(sqlite3.connect(path)) as database:
        with pytest.raises(sqlite3.OperationalError):
            schema.migrate(database, [*schema.MIGRATIONS, "DELETE FROM records; DROP TABLE absent"])
        assert version(database) == len(schema.MIGRATIONS)
    with closing(Store(path)) as store:
        assert store.load("s") == ([KEPT], 0)


def test_a_store_from_a_newer_release_is_refused_untouched(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(Refusal, match=r"format 99.*Upgrade Postil"):
        Store(path)
    assert path.read_bytes() == before


def test_one_unreadable_record_costs_no_other_and_is_kept(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("INSERT INTO records VALUES ('s', 'annotation', 'x', '{\"note\": 1}')")
    with closing(Store(path)) as store:
        store.write("s", {("tombstone", "t"): Tombstone("t")}, None)
        assert store.load("s") == ([KEPT, Tombstone("t")], 1)
