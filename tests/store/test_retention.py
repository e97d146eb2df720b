"""Deleting by name, folder and age, and what `collect` then leaves alone."""

from contextlib import closing
from datetime import timedelta

import pytest

from chatmedia import FileStore, generate_key
from chatmedia.transcripts import collect
from support.databases import add_session, add_turn, opencode_database
from support.homes import SESSION, append, names, own_home, statuses, write
from support.transcripts import add

ALL = ["logs/a", "logs/a.~1~", "logs/ab", "logs2/a"]


@pytest.mark.parametrize(
    ("given", "deleted"),
    [
        ("logs/a", ALL[:2]),
        ("logs/a.~1~", ALL[1:2]),
        ("logs", ALL[:3]),
        ("logs/", ALL[:3]),
        ("logs/a*", ALL[:3]),
        ("log", []),
    ],
)
def test_a_name_takes_its_numbered_copies_and_no_name_that_only_begins_like_it(store, given, deleted):
    for number, name in enumerate(["logs/a", "logs/a", *ALL[2:]]):
        add(store, name, b"%d" % number)
    assert (list(store.archive.delete_all(given, dry_run=True).names), names(store)) == (deleted, ALL)
    report = store.archive.delete_all(given)
    assert (list(report.names), report.ok) == (deleted, bool(deleted))
    assert names(store) == [name for name in ALL if name not in deleted]


def test_what_was_removed_for_its_age_is_collected_only_once_it_changes(place, tmp_path, monkeypatch):
    store, home = place.open(), own_home(tmp_path / "home", monkeypatch)
    old, _ = write(home / SESSION, days=100), write(home / SESSION.replace("s1", "s2"), days=5)
    collect(store)
    report = store.archive.delete_all("*", older_than=timedelta(days=90))
    assert [name.rpartition("/")[2] for name in report.names] == ["s1.jsonl"]
    store.prune(grace=timedelta())
    again = collect(store)
    assert (statuses(again), [each.source for each in again.skipped], store.check().ok) == (
        ["unchanged"],
        [str(old)],
        True,
    )
    append(old, {"more": 1})
    assert sorted(statuses(collect(store))) == ["new", "unchanged"]


def test_it_stays_removed_in_a_copy_with_any_key(place, tmp_path, monkeypatch):
    store, home = place.open(), own_home(tmp_path / "home", monkeypatch)
    write(home / SESSION, days=100)
    collect(store)
    store.archive.delete_all("*", older_than=timedelta(days=90))
    for number, key in enumerate([generate_key(), None]):
        copy = FileStore(tmp_path / f"copy-{number}", key=key)
        assert store.copy_to(copy, decrypt=True).ok
        assert (statuses(collect(copy)), names(copy)) == ([], [])
        store = copy


def test_a_conversation_of_a_database_stays_removed_too(store, tmp_path, monkeypatch):
    home = own_home(tmp_path / "home", monkeypatch)
    with closing(opencode_database(home / ".local/share/opencode/opencode.db")) as database:
        add_session(database)
        add_turn(database, "ses_1", 1, "Hello", "Hi")
        assert statuses(collect(store)) == ["new"]
        store.archive.delete_all("*", older_than=timedelta())
        assert statuses(collect(store)) == []
        add_turn(database, "ses_1", 2, "More", "Yes")
        assert statuses(collect(store)) == ["new"]
