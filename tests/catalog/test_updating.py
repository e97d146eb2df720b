"""The catalog is a cache: it follows its sources, survives damage, and keeps nothing that they have lost."""

import os
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from chatmedia import ChatMediaWarning, FileStore, Media, Message, Snapshot
from chatmedia.catalog import Catalog
from chatmedia.catalog._writer import _SETTLE, Writer
from support import COMMAND, png
from support.agent_logs import meta, rollout, turn
from support.catalogs import PaidSession, catalog_files, count_reads, found
from support.places import KEY
from support.systems import needs_posix
from support.transcripts import append
from support.viewer import attached


def index_of(catalog):
    """Returns all that the index holds, decrypted."""
    return catalog._database.run(
        lambda db: repr(db.execute("SELECT * FROM terms_data").fetchall()), lambda _: None
    )


def test_it_follows_a_store_through_every_change(place, logs, log, monkeypatch):
    store, reads = place.open(), count_reads(monkeypatch)
    catalog = Catalog(store)
    log.user("alpha", attached(png())).reply("Yes")
    PaidSession(logs / "b.jsonl").user("beta")
    store.archive.add_all([logs])
    store.save(Snapshot(id="chat", messages=[Message("user", "gamma")]))
    assert [len(found(catalog, word)) for word in ("alpha", "beta", "gamma")] == [1, 1, 1]

    reads.clear()
    log.user("delta")
    store.archive.add_all([logs])
    store.compact(grace=timedelta())
    store.prune(grace=timedelta())
    assert (found(catalog, "delta"), found(catalog, "alpha")) == (["delta"], ["alpha"])
    assert [each for each in reads if each != "chat"] == ["archive:logs/a.jsonl"]

    store.archive.delete("logs/b.jsonl")
    store.delete("chat")
    assert [each.id for each in catalog.conversations()] == ["a"]
    assert [word in index_of(catalog) for word in ("lpha", "eta", "amma")] == [True, False, False]

    store.erase(Media(png()))
    assert catalog_files(store) == []
    assert found(catalog, "alpha") == ["alpha"]


def test_a_rotated_log_and_one_with_any_name_are_found(store, logs):
    for word in ("first", "second"):
        log = PaidSession(logs / word / "a.jsonl").user(word, sessionId=word)
        with store.archive.open("run", "wb") as file:
            file.write(log.path.read_bytes())
    append(store, "notes.txt", b"first")
    catalog = Catalog(store)
    assert [hit.source for word in ("first", "second") for hit in catalog.search(word)] == [
        "archive:run.~1~",
        "archive:run",
    ]


@pytest.mark.parametrize("is_archived", [False, True], ids=["on disk", "archived"])
def test_a_log_is_read_again_when_a_file_that_it_needs_comes_or_changes(
    store, logs, is_archived, monkeypatch
):
    catalog, base = Catalog(store if is_archived else logs), [meta("base"), *turn("early")]

    def events():
        store.archive.add_all([logs])
        return {each.id: each.events for each in catalog.conversations()}

    rollout(logs, "fork", [meta("fork", "base", base), *turn("late")], "02")
    assert events() == {"fork": 3}
    rollout(logs, "base", base)
    assert events() == {"fork": 4, "base": 2}
    reads = count_reads(monkeypatch)
    rollout(logs, "other", [meta("other"), *turn("unrelated")], "03")
    assert events() == {"fork": 4, "base": 2, "other": 2}
    assert not [each for each in reads if "base" in each]


def test_an_encrypted_stores_catalog_is_encrypted(encrypted_place, log):
    store = encrypted_place.open(key=KEY)
    store.archive.add(log.user("pangolin").path, "secretname.jsonl")
    assert found(Catalog(store), "pangolin")
    [file] = catalog_files(store)
    assert [
        word for word in (b"angolin", b"secretname", b"/work/app", b"SQLite") if word in file.read_bytes()
    ] == []
    assert store._core.cache_key() != FileStore(log.path.parent / "plain")._core.cache_key()


@pytest.mark.parametrize("seed", range(6))
def test_damage_to_it_changes_no_answer(store, log, seed):
    store.archive.add(log.user("needle").reply("Yes").path)
    catalog, chance = Catalog(store), random.Random(seed)
    before = catalog.search("needle"), catalog.conversations(), catalog.stats("tool")
    [file] = catalog_files(store)
    content = bytearray(file.read_bytes())
    for _ in range(4):
        content[chance.randrange(len(content))] ^= 1
    file.write_bytes([b"", content[:5000], b"junk" * 999][seed] if seed < 3 else content)
    file.with_name(f"{file.name.partition('-')[0]}.lock").write_bytes(b"junk" * 999)
    assert (catalog.search("needle"), catalog.conversations(), catalog.stats("tool")) == before


def test_a_newer_reader_rebuilds_it(store, log, monkeypatch):
    store.archive.add(log.user("needle").path)
    Catalog(store).conversations()
    reads = count_reads(monkeypatch)
    monkeypatch.setattr("chatmedia.catalog._database._readers_version", lambda: b"next")
    Catalog(store).conversations()
    assert (reads, len(catalog_files(store))) == (["archive:a.jsonl"], 1)


def test_it_writes_nothing_to_the_store_and_works_without_a_cache_folder(
    plain_place, log, tmp_path, monkeypatch
):
    plain_place.open().archive.add(log.user("needle").path)
    before = plain_place.files()
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda *_, **__: log.path / "no folder")
    with pytest.warns(ChatMediaWarning, match="is not kept"):
        assert found(Catalog(plain_place.open()), "needle")
    assert plain_place.files() == before


def test_a_damaged_log_is_named_each_time_and_found_once_it_is_repaired(plain_place, logs, log):
    store = plain_place.open()
    store.archive.add(log.user("needle", random.Random(0).randbytes(60_000).hex(" ", 4)).path)
    [frame] = plain_place.files("text/")
    plain_place.ruin(frame)
    for _ in range(2):
        with pytest.warns(ChatMediaWarning, match="a.jsonl"):
            assert found(Catalog(store), "needle") == []
    store.repair(log.path)
    assert found(Catalog(store), "needle")


def test_odd_names_and_texts_are_kept(logs, catalog):
    name = os.fsdecode(b"\xff.jsonl") if sys.platform == "linux" else "é.jsonl"
    log = PaidSession(logs / name, project="/\ud800").user("half \ud800 pair \0 zero")
    log.reply("Yes", input=1 << 70, model="\udc00", timestamp="9999-12-31T23:59:59Z")
    assert [hit.source for hit in catalog.search("pair zero")] == [str(log.path)]
    assert [each.models for each in catalog.conversations()] == [("\\udc00",)]
    assert len(catalog.stats(["day", "model"])) == 1


def test_credentials_and_settings_are_not_read(logs, catalog):
    for name in (".credentials.json", "sessions-index.json", "agent-1.meta.json"):
        (logs / name).write_text('{"token": "needle"}')
    assert found(catalog, "needle", format="json") == []


def test_an_interrupted_update_goes_on(logs, monkeypatch):
    for number in range(4):
        PaidSession(logs / f"{number}.jsonl").user(f"needle {number}")

    def interrupt(done, total):
        if done > total / 3:
            raise KeyboardInterrupt

    monkeypatch.setattr("chatmedia.catalog._writer._SECONDS_BETWEEN_COMMITS", -1)
    with pytest.raises(KeyboardInterrupt):
        Catalog(logs, progress=interrupt).conversations()
    reads = count_reads(monkeypatch)
    assert (len(found(Catalog(logs), "needle")), len(reads)) == (4, 2)


@pytest.mark.slow
def test_workers_give_the_same_as_one_process(place, logs, monkeypatch):
    for number in range(9):
        PaidSession(logs / f"{number}.jsonl").user(f"needle {number}", attached(png())).reply(
            "Yes", input=number
        )
    place.open().archive.add_all([logs])
    expected = Catalog(logs).stats("project")
    monkeypatch.setattr("chatmedia.catalog._workers._MIN_BYTES", 1)
    monkeypatch.setattr("chatmedia.catalog._workers._BATCH_BYTES", 1)
    monkeypatch.setattr("chatmedia.catalog._workers._cores", lambda: 2)
    reads, catalog = count_reads(monkeypatch), Catalog(place.open())
    assert (catalog.stats("project"), len(found(catalog, "needle")), reads) == (expected, 9, [])


@pytest.mark.slow
@needs_posix("signals")
def test_processes_and_threads_share_it_while_logs_grow_and_some_are_killed(logs, catalog):
    sessions = [PaidSession(logs / f"{number}.jsonl") for number in range(20)]
    command = [*COMMAND, "search", "needle", "--in", logs]
    for round in range(3):
        for each in sessions:
            each.user(f"needle {each.path.stem} {round}").reply("Yes")
        running = [
            subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(3)
        ]
        try:
            running[0].wait(0.3 + 0.1 * round)
        except subprocess.TimeoutExpired:
            running[0].kill()
        with ThreadPoolExecutor(3) as threads:
            counts = threads.map(lambda _: len(catalog.search("needle", limit=99)), range(3))
        assert list(counts) == [20 * (round + 1)] * 3
        assert [each.wait() for each in running][1:] == [0, 0]
    assert catalog.stats("tool") == []
    assert sum(each.usage.requests for each in catalog.conversations()) == 60


def test_settling_an_update_goes_through_no_whole_table(catalog):
    def plans(connection):
        Writer(connection)
        return [
            row[3] for each in _SETTLE.split(";") for row in connection.execute(f"EXPLAIN QUERY PLAN {each}")
        ]

    steps = catalog._database.run(plans, lambda _: None)
    assert any("counts_by_key (key=?)" in step for step in steps)
    assert [
        step for step in steps if re.match(r"SCAN ([ceks]|counts|events|totals|conversations)\b", step)
    ] == []
